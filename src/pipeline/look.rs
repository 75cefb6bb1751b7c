//! The pipeline without a sink or a ledger, for `preview`, `schema`, `profile` and `init`.

use std::sync::Arc;

use jiff::Timestamp;
use tracing::warn;

use super::commit::log_note;
use super::fetch::Source;
use super::session::{open_sink, open_store};
use super::unit::{Failure, Item, Output, Reader, Unit};
use super::{Context, Error, Problem, Result};
use crate::config::Job;
use crate::decode::Detected;
use crate::schema::{Schema, Survey};
use crate::select::{self, Candidate, Listing, Narrowing, PassedOver, Window};
use crate::sink::{Mode, Sink};

pub struct FileRead {
    pub path: String,
    pub detected: Detected,
    pub survey: Survey,
}

/// What the job's files hold.
pub struct Look<O> {
    pub output: O,
    pub schema: Schema,
    pub files: Vec<FileRead>,
    pub files_matched: usize,
    pub rows_rejected: u64,
    /// Not every value has been seen, so a load may find other types.
    pub sampled: bool,
    pub held: Vec<Problem>,
}

fn list(job: &Job, source: &Source, at: Option<Timestamp>) -> Result<Listing> {
    let now = Timestamp::now();
    let from = job.select.start.unwrap_or(now.checked_sub(job.select.lookback).unwrap_or(now));
    let window = at.map_or(Window { from, to: now }, Window::at);
    Ok(source.context.runtime.block_on(select::list(&*source.store, &job.select, window, Narrowing::Literal))?)
}

pub fn matching_files(job: &Job, context: &Context) -> Result<Vec<Candidate>> {
    let source =
        Source { store: open_store(&job.source, context)?, context, scratch: std::env::temp_dir(), lazy: true };
    Ok(list(job, &source, None)?.candidates)
}

/// Reads the matching files, or with `sample` only as many rows, into what `open` makes.
pub fn look<O: Output>(
    job: &Job,
    context: &Context,
    at: Option<Timestamp>,
    sample: Option<usize>,
    open: impl Fn(&Schema) -> O,
) -> Result<Look<O>> {
    let source = Source {
        store: open_store(&job.source, context)?,
        context,
        scratch: std::env::temp_dir(),
        lazy: sample.is_some(),
    };
    let listing = list(job, &source, at)?;
    let memory = remembered_schema(job, context);
    if listing.candidates.is_empty() && (sample.is_some() || memory.columns.is_empty()) {
        let dates = Some(listing.count(PassedOver::OtherDate)).filter(|count| *count > 0);
        let hint = dates.map(|count| format!("; {count} differ only by date, which --at reaches")).unwrap_or_default();
        return Err(Error::Refused(format!("no file in {} matches{hint}", job.source.location)));
    }
    let total: u64 = listing.candidates.iter().map(|file| file.entry.size).sum();
    context.progress.total.store(total, std::sync::atomic::Ordering::Relaxed);
    let reader = Reader { source: &source, options: job.read_options()?, memory, sample };
    let files_matched = listing.candidates.len();
    let mut waiting = listing.candidates.into_iter().map(item);
    let mut units = [Unit::new(waiting.by_ref().take(if sample.is_some() { 1 } else { files_matched }).collect())];
    let mut plan = reader.guess(&mut units[0].items)?;
    loop {
        plan = reader
            .settle(&mut units, &Survey::default(), Arc::clone(&plan), true, &mut |_, plan| Ok(open(plan.schema())))?;
        let items = &mut units[0].items;
        let rows: u64 = items.iter().filter_map(Item::outcome).map(|outcome| outcome.rows_read).sum();
        if waiting.len() == 0 || sample.is_none_or(|sample| rows >= sample as u64) {
            break;
        }
        items.extend(waiting.by_ref().take(items.len()).collect::<Vec<_>>());
    }

    let [Unit { items, output }] = units;
    let (schema, sampled) = (plan.schema().clone(), waiting.len() > 0);
    let output = output.map_or_else(|| open(&schema), |(output, _)| output);
    let mut look =
        Look { output, schema, files: Vec::new(), files_matched, rows_rejected: 0, sampled, held: Vec::new() };
    for item in items {
        let file = item.file.path;
        match (item.failure, item.read) {
            (Some(Failure::Unfetched(error)), _) => return Err(error.into()),
            (Some(Failure::Held(reason)), _) => look.held.push(Problem { file, reason }),
            (Some(Failure::Empty), _) | (None, None) => warn!("{file}: the file is empty"),
            (None, Some((_, outcome))) => {
                outcome.notes.iter().for_each(|note| log_note(&file, note));
                look.sampled |= outcome.partial;
                look.rows_rejected += outcome.bad_rows;
                look.files.push(FileRead { path: file, detected: outcome.detected, survey: outcome.survey });
            }
        }
    }
    super::commit::log_doubts(&look.schema);
    Ok(look)
}

fn item(file: Candidate) -> Item {
    let failure = file.entry.unreadable.clone().map(Failure::Held);
    let mut item = Item::new(file, None);
    item.failure = failure;
    item
}

fn remembered_schema(job: &Job, context: &Context) -> Schema {
    if job.is_bare || job.sink_options.mode == Mode::Snapshot {
        return Schema::default();
    }
    let last = open_sink(job, context, &std::env::temp_dir()).and_then(|sink| Ok(sink.load(sink.last_number()?)?));
    last.inspect_err(|error| warn!("going by the files alone, without the types that the job remembers: {error}"))
        .ok()
        .flatten()
        .map(|load| load.schema)
        .unwrap_or_default()
}
