//! Takes one version of a file out of the source, and never another.
//!
//! Where a rename is atomic the file is first claimed under another name, so that a new upload cannot slip in between
//! the check and the removal. A claimed file that turns out to be new is loaded from there by the next poll.

use jiff::Timestamp;

use super::Source;
use super::fetched::Fetched;
use crate::config::{After, Job};
use crate::context::Result;
use crate::crash;
use crate::ledger::Ledger;
use crate::select::{CLAIM_SUFFIX, Candidate};
use crate::store::{Entry, StoreError, join};

/// The folder that `after` moves the file to in a run at this `time`.
pub fn archive_folder(job: &Job, file: &Candidate, time: Timestamp) -> Option<String> {
    let After::Move(folder) = &job.policy.after else { return None };
    let time = file.date.unwrap_or(time).to_zoned_datetime(job.select.timezone.clone());
    Some(join(&file.path[..file.folder_length], folder.render(&time, "").trim_end_matches('/')))
}

#[derive(Clone, Copy)]
pub(super) struct Remover<'a> {
    pub source: Source<'a>,
    pub ledger: &'a Ledger,
    /// The job's id.
    pub job: i64,
}

impl Remover<'_> {
    /// Gives the version that may be removed, where it now is.
    pub fn claim(&self, file: &Candidate) -> Result<Entry> {
        let store = self.source.store();
        if file.is_claimed()
            || self.source.is_download(&file.path)
            || !self.source.job.source.location.abilities().renames_in_place
        {
            return Ok(file.entry.clone());
        }
        let (claim, changed) = (format!("{}{CLAIM_SUFFIX}", file.path), || StoreError::Changed(file.path.clone()));
        // An upload that has begun since the listing must find its file where it left it.
        self.source.wait(store.stat(&file.path))?.filter(|now| now.stamp == file.entry.stamp).ok_or_else(changed)?;
        if self.source.wait(store.stat(&claim))?.is_some() {
            return Err(changed().into());
        }
        self.source.wait(store.rename(&file.path, &claim))?;
        crash::point("claimed a loaded file");
        Ok(self.source.wait(store.stat(&claim))?.ok_or_else(changed)?)
    }

    pub fn delete_version(&self, entry: &Entry) -> Result<()> {
        let store = self.source.store();
        if let Some(deleted) = self.source.context.runtime.block_on(store.delete_version(entry)) {
            return Ok(deleted?);
        }
        self.source
            .wait(store.stat(&entry.path))?
            .filter(|now| now.stamp == entry.stamp)
            .ok_or_else(|| StoreError::Changed(entry.path.clone()))?;
        self.source.wait(store.delete(&entry.path))
    }

    /// Never overwrites: a name that is taken gets `.1`, `.2` before its extension.
    pub fn move_to(&self, wanted: &str, fetched: &Fetched, hash: &str) -> Result<()> {
        let (store, renames) = (self.source.store(), self.source.job.source.location.abilities().renames_in_place);
        let name_start = wanted.rfind('/').map_or(0, |slash| slash + 1);
        let (stem, extension) =
            wanted.split_at(wanted[name_start..].rfind('.').map_or(wanted.len(), |dot| name_start + dot));
        let name = |number| if number == 0 { wanted.to_owned() } else { format!("{stem}.{number}{extension}") };
        let last = match self.source.wait(store.stat(wanted))? {
            None => None,
            Some(first) => {
                let hint = self.ledger.last_archived(self.job, wanted)?;
                Some(last_taken(first, hint, |number| self.source.wait(store.stat(&name(number))))?)
            }
        };
        let number = last.as_ref().map_or(0, |(number, _)| number + 1);
        if renames {
            self.source.wait(store.rename(&fetched.entry.path, &name(number)))?;
        } else {
            // A run may have been killed between the copy and the deletion.
            let same_size = last.map(|(_, entry)| entry).filter(|entry| entry.size == fetched.entry.size);
            let copy = same_size.map(|entry| self.source.fetcher.fetch(&entry)).transpose()?.transpose()?;
            if copy.map(|copy| copy.hash()).transpose()?.is_none_or(|copied| copied != hash) {
                self.source.wait(store.write(&name(number), fetched.payload()))?;
            }
            crash::point("copied a loaded file to the archive");
            self.delete_version(&fetched.entry)?;
        }
        if number > 0 {
            self.ledger.set_last_archived(self.job, wanted, number)?;
        }
        Ok(())
    }

    /// A file's own marker goes with it, or it would vouch for the next upload.
    pub fn remove_marker(&self, file: &Candidate, archive: Option<&str>) -> Result<()> {
        let Some(marker) = file
            .marker_entry()
            .filter(|_| self.source.job.select.ready.as_ref().is_some_and(|ready| ready.names_one_file()))
        else {
            return Ok(());
        };
        // The marker may be that of an upload which has come since the claim.
        if self.source.wait(self.source.store().stat(&file.path))?.is_some() {
            return Ok(());
        }
        let Some(archive) = archive else { return self.delete_version(marker) };
        let fetched = self.source.fetcher.fetch(marker)??;
        self.move_to(&join(archive, &marker.path[file.folder_length..]), &fetched, &fetched.hash()?)
    }
}

/// A number that is taken while the next is free, with its file. `first` has number 0. With the right `hint` it takes
/// two questions, and otherwise twice the logarithm of the count.
fn last_taken<T>(first: T, hint: u64, find: impl Fn(u64) -> Result<Option<T>>) -> Result<(u64, T)> {
    let hinted = if hint > 0 { find(hint)? } else { None };
    let (mut taken, mut step) = (hinted.map_or((0, first), |found| (hint, found)), 1);
    while let Some(found) = find(taken.0 + step)? {
        (taken, step) = ((taken.0 + step, found), step * 2);
    }
    let mut free = taken.0 + step;
    while free - taken.0 > 1 {
        let middle = taken.0.midpoint(free);
        match find(middle)? {
            Some(found) => taken = (middle, found),
            None => free = middle,
        }
    }
    Ok(taken)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn finds_the_last_archived_number_with_any_hint() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (last, questions) = (random.u64(..5000), Cell::new(0));
            let hint = if random.bool() { last } else { random.u64(..6000) };
            let find = |number| {
                questions.set(questions.get() + 1);
                Ok((number <= last).then_some(number))
            };
            assert_eq!(last_taken(0, hint, find).unwrap(), (last, last));
            assert!(questions.get() <= if hint == last { 2 } else { 27 }, "{last} with the hint {hint}");
        }
    }
}
