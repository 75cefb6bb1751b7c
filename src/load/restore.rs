//! In a merge, reads earlier files again, so that a key which a removed file wrote last falls back to theirs.

use super::pass;
use super::reader::Reader;
use super::staging::Staging;
use super::unit::{Failure, Item, Plans, reason_to_hold};
use super::writer::Writer;
use crate::context::{Error, Result};
use crate::diagnostic::some_of;
use crate::history::History;
use crate::select::Candidate;
use crate::sink::{Extent, FileKey, SinkError, Which};
use crate::source::{Originals, Source};

pub(super) struct Restorer<'s, 'a> {
    pub source: Source<'a>,
    pub writer: Writer<'a>,
    pub history: &'s History<'a>,
}

/// A stage that has the rows of earlier deliveries too.
pub(super) struct Restored<'a> {
    pub staging: Staging<'a>,
    pub earlier: Vec<(FileKey, u64)>,
}

impl<'a> Restorer<'_, 'a> {
    /// Stages the rows of the deliveries with these ids, and after them those of `items`.
    /// `None` if one of those has changed meanwhile. A load without files of its own has no `plans`.
    pub fn stage(&self, ids: &[u64], items: &mut [Item], plans: Option<&Plans>) -> Result<Option<Restored<'a>>> {
        let Self { source, writer, history } = *self;
        let deliveries = history.ledger.live_among(history.sink.id, Which::Ids(ids))?;
        for earlier in deliveries.iter().filter(|earlier| !source.job.select.may_take(&earlier.delivery.url)) {
            if let Some(other) = history.others().find(|other| other.id == earlier.job) {
                return Err(refusal_for_other_job(&earlier.delivery.url, &other.name));
            }
        }
        let Originals { files, gone, fetcher } = Originals::find(source, &history.state, &deliveries)?;
        if !gone.is_empty() {
            let gone = some_of(&Vec::from_iter(gone.iter().map(String::as_str)));
            return Err(refusal(&gone, "which is in neither the source nor the spool as it was loaded"));
        }
        let reader = Reader::for_load(Source { fetcher: &fetcher, ..source }, history, writer.sink)?;
        let plans = &plans.cloned().map_or_else(|| plans_for(&reader, &files), Ok)?;
        let earlier = files.iter().zip(&deliveries).map(|(file, own)| (file.key(), own.delivery.id)).collect();
        let mut staging = writer.stage(history, 0, plans, Extent::Some)?;
        staging.restores = true;
        for (file, earlier) in files.into_iter().zip(&deliveries) {
            let mut item = [Item::again(file, &earlier.delivery, &fetcher)];
            let staged = pass::read_all(&reader.reading, &mut item, plans, staging)?;
            let [item] = item;
            let is_fit = |outcome| reason_to_hold(outcome, item.tally(), reader.reading.options.max_bad_rows).is_none();
            staging = match (item.outcome().is_some_and(is_fit), staged, item.failure) {
                (true, Some(staging), _) => staging,
                (.., Some(Failure::Unfetched(error))) => return Err(error.into()),
                _ => return Err(refusal(&item.file.path, "which no longer loads under the job's settings")),
            };
        }
        let staged = pass::read_all(&reader.reading, items, plans, staging)?;
        let staged = staged.filter(|_| items.iter().all(|item| item.failure.is_none()));
        Ok(staged.map(|staging| Restored { staging, earlier }))
    }
}

/// What the job remembers is not enough: a recipe that has been edited since its last load has yet to show its columns.
fn plans_for(reader: &Reader, files: &[Candidate]) -> Result<Plans> {
    let foreseen = files.first().zip(files.last()).map(|ends| reader.foresee(ends.into())).transpose()?.flatten();
    foreseen.map_or_else(|| reader.guess(&mut []), |(plans, _)| Ok(plans))
}

fn refusal(files: &str, why: &str) -> Error {
    let remedy = "put that back or delete this file's rows from the table, and try again, a held file with `ingestd retry`. \
                  Under [sink] delete_when, take that setting out for the try";
    let cause = format!("taking out its rows would delete keys that may also be in {files}, {why}");
    SinkError::cannot_replace(cause, remedy).into()
}

fn refusal_for_other_job(url: &str, job: &str) -> Error {
    let cause =
        format!("taking out its rows would delete keys that may also be in {url}, which only job {job} can read");
    let remedy = "delete this file's rows from the table and try again, then reload that file in its own job";
    SinkError::cannot_replace(cause, remedy).into()
}
