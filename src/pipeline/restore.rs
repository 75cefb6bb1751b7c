//! In a merge, reads earlier files again, so that a key which a removed file wrote last falls back to theirs.

use super::commit::Staging;
use super::fetch::Source;
use super::reader::Reader;
use super::session::Session;
use super::unit::{Failure, Item, Plans, reason_to_hold};
use super::{Error, Result, pass};
use crate::diagnostic::{Code, Diagnostic, some_of};
use crate::ledger::Delivered;
use crate::select::{Candidate, Window};
use crate::sink::SinkError;
use crate::store::StoreError;

/// A file's bytes, and whether they are in the spool rather than the source.
type Found = (Candidate, bool);

impl<'a> Session<'a> {
    /// Stages the rows of the deliveries with these ids, and after them those of `items`.
    pub fn stage_with_overlapping(&self, ids: &[u64], items: &mut [Item], plans: &Plans) -> Result<Staging<'a>> {
        let (mut copies, mut gone) = (Vec::new(), Vec::new());
        for page in self.ledger.delivery_pages(self.sink_state.id) {
            for earlier in page?.into_iter().filter(|earlier| ids.binary_search(&earlier.delivery.id).is_ok()) {
                match self.find_copy(&earlier)? {
                    Some(copy) => copies.push((earlier.delivery, copy)),
                    None => gone.push(self.short_name(&earlier.delivery.url).to_owned()),
                }
            }
        }
        if !gone.is_empty() {
            let gone = some_of(&Vec::from_iter(gone.iter().map(String::as_str)));
            return Err(refusal(&gone, "which is in neither the source nor the spool as it was loaded"));
        }
        let spool = Source { store: self.spool.store()?, mailbox: None, ..self.source.clone() };
        let readers = [
            self.reader()?,
            Reader::new(self.job, &spool, &self.memory, self.time, self.opened_at)?.for_sink(self.sink)?,
        ];
        let mut staging = self.staging(0, plans)?;
        for (delivery, (file, is_kept)) in copies {
            let (reader, name) = (&readers[usize::from(is_kept)], file.path.clone());
            let mut item = [Item { hash: Some(delivery.hash), ..Item::new(file, None) }];
            staging.restore(Some(delivery.id));
            let staged = pass::read_all(reader, &mut item, plans, staging)?;
            let [item] = item;
            let is_fit = |outcome| reason_to_hold(outcome, item.tally(), reader.options.max_bad_rows).is_none();
            staging = match (item.outcome().is_some_and(is_fit), staged, item.failure) {
                (true, Some(staging), _) => staging,
                (.., Some(Failure::Unfetched(error))) => return Err(error.into()),
                _ => return Err(refusal(&name, "which no longer loads under the job's settings")),
            };
        }
        staging.restore(None);
        let staged = pass::read_all(&readers[0], items, plans, staging)?;
        // A file that has changed meanwhile is looked at again.
        staged.filter(|_| items.iter().all(|item| item.failure.is_none())).ok_or(SinkError::LostRace.into())
    }

    /// Looks in the spool, in the source, and where `after` would have moved it.
    fn find_copy(&self, earlier: &Delivered) -> Result<Option<Found>> {
        let (select, delivery) = (&self.job.select, &earlier.delivery);
        if let Some(kept) = self.spool.versions(Some(&delivery.url))?.iter().find(|kept| kept.hash == delivery.hash) {
            return Ok(Some((self.spool.candidate(kept.number)?, true)));
        }
        let windows = [super::dates::reach(self.job, &self.state, self.time), Window::last(10_000, self.time, select)];
        let recognised = |path| windows.into_iter().find_map(|window| select.recogniser(window)(path));
        let Some(file) = select.path(&delivery.url).and_then(recognised) else { return Ok(None) };
        let archived = self.archive(&file, earlier.loaded_at).map(|folder| file.path_below(&folder));
        for path in [file.path.clone()].into_iter().chain(archived).filter(|_| self.job.policy.version.is_none()) {
            let found = self.context.runtime.block_on(self.source.store.stat(&path))?;
            let Some(entry) = found.filter(|entry| entry.size == delivery.size) else { continue };
            match self.source.fetch(&entry)?.and_then(|fetched| fetched.hash()) {
                Ok(hash) if hash == delivery.hash => return Ok(Some((Candidate { entry, ..file }, false))),
                Ok(_) | Err(StoreError::Changed(_) | StoreError::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }
}

fn refusal(files: &str, why: &str) -> Error {
    let remedy = "put that back and try again, or first delete from the table the rows that should go";
    let cause = format!("taking out its rows would delete keys that may also be in {files}, {why}");
    SinkError::CannotReplace(Diagnostic::new(Code::CannotReplace, cause).advise(remedy)).into()
}
