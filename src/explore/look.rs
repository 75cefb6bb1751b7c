//! The pipeline without writing anything, for `preview`, `schema`, `profile`, `init` and the console.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use jiff::Timestamp;
use tracing::warn;

use crate::config::{Job, Settings};
use crate::context::{Context, Error, Result, existing_ledger, open_sink, open_source, with_tables};
use crate::decode::{Detected, MaxBadRows, Note, Reject, Rows};
use crate::diagnostic::{Diagnostic, Problem, by_cause};
use crate::history::{remembered, state_of};
use crate::ledger::JobState;
use crate::load::{Failure, Findings, Item, Lineage, Output, Plans, Reader, Unit, notes};
use crate::schema::{Schema, Survey};
use crate::select::{self, Candidate, Listing, Narrowing, PassedOver, Window};
use crate::sink::{Mode, Remembered};
use crate::source::{Fetched, Fetcher, Mailbox, reach};
use crate::store::Store;

/// Keeps the rows, and each reject with its file.
#[derive(Default)]
pub struct Sample {
    pub batches: Vec<RecordBatch>,
    pub rejects: Vec<(String, Reject)>,
}

impl Output for Sample {
    fn write(&mut self, file: &Candidate, rows: Rows) -> Result<()> {
        self.batches.push(rows.batch);
        self.rejects.extend(rows.rejects.into_iter().map(|reject| (file.path.clone(), reject)));
        Ok(())
    }
}

pub struct FileRead {
    pub path: String,
    /// The named groups of its name.
    pub groups: Vec<(String, Option<String>)>,
    pub detected: Detected,
    pub survey: Survey,
    /// Why a load would hold it, though this look ignores bad rows.
    pub too_many_bad_rows: Option<Diagnostic>,
}

/// What the job's files hold.
pub struct Look<O> {
    pub output: O,
    pub schema: Schema,
    /// With the lineage, as the sink gets the rows.
    pub sink_schema: SchemaRef,
    pub files: Vec<FileRead>,
    pub files_matched: usize,
    pub rows_rejected: u64,
    pub rows_filtered: u64,
    /// Not every value has been seen, so a load may find other types.
    pub sampled: bool,
    pub held: Vec<Problem>,
    /// Those of `files` that a load would hold for their columns, unless the rows past the sample have others.
    pub may_be_held: Vec<Problem>,
    pub files_with_rows: usize,
    /// What a load would log.
    pub notes: Vec<Note>,
}

/// What the ledger knows of the job, if there is one.
pub fn known_state(job: &Job, settings: &Settings) -> JobState {
    let state = existing_ledger(settings).and_then(|ledger| state_of(job, settings, &ledger).ok());
    state.map(|(state, _)| state).unwrap_or_default()
}

/// The dates that the job covers from this state on. Of those since its first run, the ones that only a sweep goes back
/// to are left out.
pub fn next_window(job: &Job, state: &JobState) -> Window {
    let now = Timestamp::now();
    let window =
        if job.select.start.is_some() { reach(job, state, now) } else { Window::until(now, &job.select, state) };
    affordable(job, window)
}

/// The dates since `start` or within `lookback`, for a look at the source that is not about the next load.
fn recent_window(job: &Job) -> Window {
    let now = Timestamp::now();
    let from = job.select.start.unwrap_or(now.checked_sub(job.select.lookback).unwrap_or(now));
    affordable(job, Window { from, to: now, is_chosen: false })
}

/// Each date of a database costs a query. The present one may have no rows yet.
fn affordable(job: &Job, window: Window) -> Window {
    let least = if job.is_query() { Window::last(2, window.to, &job.select).from } else { Timestamp::MIN };
    Window { from: window.from.max(least), ..window }
}

pub fn matching_files(job: &Job, context: &Context) -> Result<Vec<Candidate>> {
    let store = open_source(job, context, &std::env::temp_dir(), Some(0))?;
    Ok(context.runtime.block_on(select::list(&*store, &job.select, recent_window(job), Narrowing::Literal))?.candidates)
}

pub fn subfolders(job: &Job, context: &Context) -> Result<Vec<String>> {
    Ok(context.runtime.block_on(open_source(job, context, &std::env::temp_dir(), Some(0))?.subfolders())?)
}

/// A job's matching files. What has been fetched of them is kept, so that a second look is quick.
pub struct Files {
    store: Arc<dyn Store>,
    mailbox: Option<Arc<Mailbox>>,
    context: Context,
    files_matched: usize,
    files: Vec<(Candidate, Option<Arc<Fetched>>)>,
    memory: Remembered,
    time: Timestamp,
    sample: Option<usize>,
    /// Gives a file's good rows however many are bad.
    pub ignores_bad_rows: bool,
}

impl Files {
    /// With `sample`, a look reads only as many rows.
    pub fn open(job: &Job, context: &Context, at: Option<Timestamp>, sample: Option<usize>) -> Result<Self> {
        let window = match at {
            Some(at) => Window::at(at),
            None if job.is_bare || job.is_query() || !job.select.is_dated() => recent_window(job),
            None => next_window(job, &known_state(job, &context.settings)),
        };
        Self::within(job, context, window, sample)
    }

    pub fn within(job: &Job, context: &Context, window: Window, sample: Option<usize>) -> Result<Self> {
        let store = open_source(job, context, &std::env::temp_dir(), sample.map(|rows| rows as u64 + 1))?;
        // Whoever looks may have no access to the spool.
        let fetcher = Fetcher::new(job, store.clone(), context, std::env::temp_dir());
        let (store, mailbox) = fetcher.map_or((store, None), |fetcher| (fetcher.store, fetcher.mailbox));
        let listing = context.runtime.block_on(select::list(&*store, &job.select, window, Narrowing::Literal))?;
        let memory = if job.is_bare { Ok(Remembered::default()) } else { remembered_columns(job, context) };
        let memory = memory
            .inspect_err(|error| warn!("going by the files alone, without the types that the job remembers: {error}"))
            .unwrap_or_default();
        let has_columns = !memory.own.schema.columns.is_empty() && job.sink_options.mode != Mode::Snapshot;
        if listing.candidates.is_empty() && (sample.is_some() || !has_columns) {
            let dates = Some(listing.count(PassedOver::OtherDate)).filter(|count| *count > 0);
            let hint = dates
                .map(|count| format!("; {count} differ only by date, which --at or an earlier [source] start reaches"))
                .unwrap_or_default();
            return Err(Error::refused(format!("no file in {} matches{hint}", job.source.location), ""));
        }
        let total: u64 = listing.candidates.iter().map(|file| file.entry.size).sum();
        context.progress.total.store(total, std::sync::atomic::Ordering::Relaxed);
        let files: Vec<_> = listing.candidates.into_iter().map(|file| (file, None)).collect();
        let (context, files_matched, time) = (context.clone(), files.len(), window.to);
        Ok(Self { store, mailbox, context, files_matched, files, memory, time, sample, ignores_bad_rows: false })
    }

    /// These files, to be read whole as in the first load of a job.
    pub(super) fn of(files: Vec<Candidate>, store: Arc<dyn Store>, context: &Context, time: Timestamp) -> Self {
        let (files_matched, files) = (files.len(), files.into_iter().map(|file| (file, None)).collect());
        let (context, memory) = (context.clone(), Remembered::default());
        Self {
            store,
            mailbox: None,
            context,
            files_matched,
            files,
            memory,
            time,
            sample: None,
            ignores_bad_rows: false,
        }
    }

    /// Leaves out all but the first `most` of the files that are `wanted` and that no later one replaces, and gives those.
    pub fn narrow(&mut self, job: &Job, most: usize, wanted: impl Fn(&Candidate) -> bool) -> Vec<&Candidate> {
        let candidates = std::mem::take(&mut self.files).into_iter().map(|(file, _)| file).filter(wanted).collect();
        let mut listing = Listing { candidates, ..Listing::default() };
        if !job.select.identity.is_empty() {
            listing.keep_latest(|file| file.identity(&job.select));
            self.files_matched -= listing.passed_over.len();
        }
        self.files = listing.candidates.into_iter().take(most).map(|file| (file, None)).collect();
        self.files.iter().map(|(file, _)| file).collect()
    }

    /// Reads the files as `job` says, into what `open` makes.
    pub fn look<O: Output>(&mut self, job: &Job, open: impl Fn(&Schema) -> O) -> Result<Look<O>> {
        let (sample, files_matched, scratch) = (self.sample, self.files_matched, std::env::temp_dir());
        let job = &*with_tables(job, &self.context, &scratch)?;
        let fetcher = Fetcher {
            store: self.store.clone(),
            mailbox: self.mailbox.clone(),
            context: &self.context,
            scratch,
            lazy: sample.is_some(),
            seat: None,
        };
        let mut reader = Reader::new(job, &fetcher, &self.memory, self.time, Timestamp::now())?;
        let limit = reader.reading.options.max_bad_rows;
        reader.reading.sample = sample;
        let options = Arc::make_mut(&mut reader.reading.options);
        // Whoever looks at the rows may see the values that are at fault.
        options.hides_values = false;
        if self.ignores_bad_rows {
            options.max_bad_rows = MaxBadRows::Percent(100.0);
        }
        let mut waiting = self.files.iter().cloned().map(item);
        let mut units = [Unit::new(waiting.by_ref().take(if sample.is_some() { 1 } else { files_matched }).collect())];
        let mut plans = reader.guess(&mut units[0].items)?;
        loop {
            plans = reader
                .settle(&mut units, &Findings::default(), plans, true, &mut |_, plans| Ok(open(plans.schema())))?;
            let items = &mut units[0].items;
            let rows: u64 = items.iter().filter_map(Item::outcome).map(|outcome| outcome.rows_read).sum();
            if waiting.len() == 0 || sample.is_none_or(|sample| rows >= sample as u64) {
                break;
            }
            items.extend(waiting.by_ref().take(items.len()).collect::<Vec<_>>());
        }
        let [Unit { items, output }] = units;
        self.files.iter_mut().zip(&items).for_each(|((_, fetched), item)| fetched.clone_from(&item.fetched));
        let output = output.map_or_else(|| open(plans.schema()), |(output, _)| output);
        let reasons = items.iter().zip(reader.reasons_for_columns(items.iter(), &plans));
        let would_hold: Vec<_> = reasons
            .filter_map(|(item, reason)| Some(Problem { file: item.file.path.clone(), reason: reason? }))
            .collect();
        let mut look = sum_up(job, items, output, &plans, files_matched, limit)?;
        let warnings =
            by_cause(&would_hold).into_iter().map(|alike| alike.line(" would be held, going by this sample"));
        look.notes.extend(warnings.map(Note::Warning));
        look.may_be_held = would_hold;
        Ok(look)
    }
}

/// Reads the matching files once.
pub fn look<O: Output>(
    job: &Job,
    context: &Context,
    at: Option<Timestamp>,
    sample: Option<usize>,
    open: impl Fn(&Schema) -> O,
) -> Result<Look<O>> {
    Files::open(job, context, at, sample)?.look(job, open)
}

fn sum_up<O>(
    job: &Job,
    items: Vec<Item>,
    output: O,
    plans: &Plans,
    files_matched: usize,
    limit: MaxBadRows,
) -> Result<Look<O>> {
    let notes =
        notes::of_recipe(&items).chain(notes::of_doubts(plans.read.schema())).chain(notes::of_files(&items)).collect();
    let (schema, sampled) = (plans.schema().clone(), items.len() < files_matched);
    let sink_schema = Lineage::new(plans, job.lineage).schema;
    let (files, held, may_be_held, files_with_rows, rows_rejected, rows_filtered) = Default::default();
    let mut look = Look {
        output,
        schema,
        sink_schema,
        files,
        files_matched,
        rows_rejected,
        rows_filtered,
        sampled,
        held,
        may_be_held,
        files_with_rows,
        notes,
    };
    for item in items {
        look.rows_rejected += item.counts().1;
        look.rows_filtered += item.tally().map_or(0, |tally| tally.filtered);
        let (file, groups) = (item.file.path, item.file.groups);
        match (item.failure, item.read) {
            (Some(Failure::Unfetched(error)), _) => return Err(error.into()),
            (Some(Failure::Held(reason)), _) => look.held.push(Problem { file, reason }),
            (Some(Failure::Empty), _) | (None, None) => {
                look.notes.push(Note::Warning(format!("{file}: the file is empty")))
            }
            (None, Some((_, outcome))) => {
                look.sampled |= outcome.partial;
                look.files_with_rows += usize::from(outcome.rows_read > 0);
                let too_many_bad_rows = outcome.too_many_bad_rows(limit);
                look.files.push(FileRead {
                    path: file,
                    groups,
                    detected: outcome.detected,
                    survey: outcome.survey,
                    too_many_bad_rows,
                });
            }
        }
    }
    Ok(look)
}

fn item((file, fetched): (Candidate, Option<Arc<Fetched>>)) -> Item {
    let failure = file.entry.unreadable.clone().map(Failure::Held);
    let mut item = Item::new(file, fetched);
    item.failure = failure;
    item
}

/// Goes by the ledger if that is up to date, and otherwise by the sink's last record.
fn remembered_columns(job: &Job, context: &Context) -> Result<Remembered> {
    let sink = open_sink(job, context, &std::env::temp_dir())?;
    let Some(last) = sink.load(sink.last_number()?)? else { return Ok(Remembered::default()) };
    if let Some(ledger) = existing_ledger(&context.settings) {
        let known = ledger.sink(&job.sink_identity())?;
        if known.last_token == last.token && ledger.owners(known.id)?.iter().any(|owner| owner.last_load > 0) {
            return remembered(&ledger, known.id, state_of(job, &context.settings, &ledger)?.0.id);
        }
    }
    let is_own = last.source == job.source_identity() && last.added.iter().all(|added| job.select.may_take(&added.url));
    Ok(if is_own { Remembered::new(Some(last.memory), Vec::new()) } else { Remembered::new(None, vec![last.memory]) })
}
