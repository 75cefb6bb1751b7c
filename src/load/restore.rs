//! In a merge, reads earlier files again, so that a key which a removed file wrote last falls back to theirs.

use super::pass;
use super::reader::Reader;
use super::staging::Staging;
use super::unit::{Failure, Item, Plans, reason_to_hold};
use super::writer::Writer;
use crate::context::{Error, Result};
use crate::diagnostic::some_of;
use crate::history::History;
use crate::ledger::Delivered;
use crate::select::{Candidate, Window};
use crate::sink::SinkError;
use crate::source::{Fetcher, Source, archive_folder, reach};
use crate::store::StoreError;

/// A file's bytes, and whether they are in the spool rather than the source.
type Found = (Candidate, bool);

pub(super) struct Restorer<'s, 'a> {
    pub source: Source<'a>,
    pub writer: Writer<'a>,
    pub history: &'s History<'a>,
}

impl<'a> Restorer<'_, 'a> {
    /// Stages the rows of the deliveries with these ids, and after them those of `items`.
    /// `None` if one of those has changed meanwhile.
    pub fn stage(&self, ids: &[u64], items: &mut [Item], plans: &Plans) -> Result<Option<Staging<'a>>> {
        let (mut copies, mut gone) = (Vec::new(), Vec::new());
        for earlier in self.history.ledger.live_among(self.history.sink.id, ids)? {
            if let Some(other) = self
                .history
                .others()
                .find(|other| other.id == earlier.job && !self.source.job.select.may_take(&earlier.delivery.url))
            {
                return Err(refusal_for_other_job(&earlier.delivery.url, &other.name));
            }
            match self.find_copy(&earlier)? {
                Some(copy) => copies.push((earlier.delivery, copy)),
                None => gone.push(self.source.job.select.name(&earlier.delivery.url).to_owned()),
            }
        }
        if !gone.is_empty() {
            let gone = some_of(&Vec::from_iter(gone.iter().map(String::as_str)));
            return Err(refusal(&gone, "which is in neither the source nor the spool as it was loaded"));
        }
        let spool =
            Fetcher { store: self.source.spool.store()?, mailbox: None, seat: None, ..self.source.fetcher.clone() };
        let readers = [
            Reader::for_load(self.source, self.history, self.writer.sink)?,
            Reader::for_load(Source { fetcher: &spool, ..self.source }, self.history, self.writer.sink)?,
        ];
        let mut staging = self.writer.stage(self.history, 0, plans)?;
        for (delivery, (file, is_kept)) in copies {
            let (reader, name) = (&readers[usize::from(is_kept)], file.path.clone());
            // A database may give the same rows in another order.
            let hash = Some(delivery.hash).filter(|_| !reader.reading.fetcher.store.abilities().stamps_content);
            let mut item = [Item { hash, ..Item::new(file, None) }];
            staging.restore(Some(delivery.id));
            let staged = pass::read_all(&reader.reading, &mut item, plans, staging)?;
            let [item] = item;
            let is_fit = |outcome| reason_to_hold(outcome, item.tally(), reader.reading.options.max_bad_rows).is_none();
            staging = match (item.outcome().is_some_and(is_fit), staged, item.failure) {
                (true, Some(staging), _) => staging,
                (.., Some(Failure::Unfetched(error))) => return Err(error.into()),
                _ => return Err(refusal(&name, "which no longer loads under the job's settings")),
            };
        }
        staging.restore(None);
        let staged = pass::read_all(&readers[0].reading, items, plans, staging)?;
        Ok(staged.filter(|_| items.iter().all(|item| item.failure.is_none())))
    }

    /// Looks in the spool, in the source, and where `after` would have moved it.
    fn find_copy(&self, earlier: &Delivered) -> Result<Option<Found>> {
        let (select, delivery) = (&self.source.job.select, &earlier.delivery);
        if let Some(kept) = self.source.spool.find(&delivery.url, &delivery.hash)? {
            return Ok(Some((self.source.spool.candidate(kept.number)?, true)));
        }
        let windows = [
            reach(self.source.job, &self.history.state, self.source.time),
            Window::last(10_000, self.source.time, select),
        ];
        let recognised = |path| windows.into_iter().find_map(|window| select.recogniser(window)(path));
        let Some(file) = select.path(&delivery.url).and_then(recognised) else { return Ok(None) };
        let archived = archive_folder(self.source.job, &file, earlier.loaded_at).map(|folder| file.path_below(&folder));
        for path in [file.path.clone()].into_iter().chain(archived).filter(|_| self.source.job.policy.version.is_none())
        {
            let found = self.source.wait(self.source.store().stat(&path))?;
            let abilities = self.source.store().abilities();
            if let Some(entry) =
                found.clone().filter(|own| abilities.stamps_content && delivery.stamp.as_ref() == Some(&own.stamp))
            {
                return Ok(Some((Candidate { entry, ..file }, false)));
            }
            let Some(entry) = found.filter(|entry| entry.size == delivery.size) else { continue };
            match self.source.fetcher.fetch(&entry)?.and_then(|fetched| fetched.hash()) {
                Ok(hash) if hash == delivery.hash => return Ok(Some((Candidate { entry, ..file }, false))),
                Ok(_) | Err(StoreError::Changed(_) | StoreError::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }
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
