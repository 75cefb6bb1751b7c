//! Numbered copies of a job's files: held ones, deleted ones and those that `keep_versions` asks for.
//!
//! Version N is `<job>/N.data` with `N.json` beside it, from which a lost ledger is restored.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::fetch::Fetcher;
use super::fetched::Fetched;
use super::room;
use crate::config::{Job, Keep};
use crate::context::{Context, Error, Result, open_spool, rejects_folder, spool_folder};
use crate::crash;
use crate::diagnostic::Diagnostic;
use crate::history::state_of;
use crate::ledger::{KeptFor, Ledger, Version};
use crate::select::Candidate;
use crate::store::{self, Entry, Payload, Scope, Store, StoreError, file_name, if_found};

/// So long after its number was given out, a copy that is not described never will be.
const LONGEST_COPY: SignedDuration = SignedDuration::from_hours(24);

pub struct Spool<'a> {
    job: &'a Job,
    context: &'a Context,
    ledger: &'a Ledger,
    /// The job's folder in the spool.
    folder: String,
    store: OnceCell<Arc<dyn Store>>,
    /// Copies are dated no earlier than this.
    not_before: Option<Timestamp>,
}

impl<'a> Spool<'a> {
    /// `name` is the one that the job's state is stored under.
    pub fn new(job: &'a Job, name: &str, context: &'a Context, ledger: &'a Ledger) -> Self {
        let folder = spool_folder(name, &job.source_identity());
        Self { job, context, ledger, folder, store: OnceCell::new(), not_before: None }
    }

    /// Those of the job's other branches. Whichever branch deletes a file keeps its copy.
    pub fn of_fellows(&self) -> Result<Vec<Self>> {
        let spool = |fellow: &'a Arc<Job>| {
            let (_, name) = state_of(fellow, &self.context.settings, self.ledger)?;
            Ok(Self::new(fellow, &name, self.context, self.ledger))
        };
        self.context.siblings.iter().filter(|other| other.is_fellow_of(self.job)).map(spool).collect()
    }

    /// Give the time of the run before. A copy dated by a clock that has been set back would soon look old.
    pub fn not_before(self, not_before: Option<Timestamp>) -> Self {
        Self { not_before, ..self }
    }

    fn now(&self) -> Timestamp {
        Timestamp::now().max(self.not_before.unwrap_or_default())
    }

    pub fn store(&self) -> Result<Arc<dyn Store>> {
        if let Some(store) = self.store.get() {
            return Ok(store.clone());
        }
        let store = open_spool(self.context).map_err(Error::Spool)?;
        Ok(self.store.get_or_init(|| store).clone())
    }

    fn wait<T>(&self, call: impl Future<Output = store::Result<T>>) -> Result<T> {
        self.context.runtime.block_on(call).map_err(Error::Spool)
    }

    fn path(&self, number: u64, extension: &str) -> String {
        format!("{}/{number:010}.{extension}", self.folder)
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let (store, scope) = (self.store()?, Scope { folder: folder.to_owned(), ..Scope::default() });
        Ok(self.wait(async { if_found(store.list(&scope).await) })?.unwrap_or_default())
    }

    /// Lists the spool only on a sign that the ledger is behind it: the highest number is always described, and the
    /// next one is not.
    fn restore_if_behind(&self) -> Result<()> {
        let (store, known) = (self.store()?, self.ledger.last_version(&self.folder)?);
        let is_described = |number| self.wait(store.stat(&self.path(number, "json"))).map(|found| found.is_some());
        let is_behind = !is_described(known)?
            || is_described(known + 1)?
            || !self.ledger.reserved_versions(&self.folder)?.is_empty();
        if is_behind { self.restore() } else { Ok(()) }
    }

    /// Takes in the copies that the ledger does not know: after it was lost, or after a crash.
    fn restore(&self) -> Result<()> {
        let (store, known, entries) =
            (self.store()?, self.ledger.last_version(&self.folder)?, self.list(&self.folder)?);
        let reserved = self.ledger.reserved_versions(&self.folder)?;
        let is_unknown = |path: &str| {
            path > &*self.path(known, "json") || reserved.iter().any(|(number, _)| path == self.path(*number, "json"))
        };
        let mut unknown: Vec<_> =
            entries.iter().filter(|entry| entry.path.ends_with(".json") && is_unknown(&entry.path)).collect();
        unknown.sort_by_key(|entry| &entry.path);
        for entry in unknown {
            let version: Version = serde_json::from_slice(&self.wait(store::read_all(&*store, entry))?)
                .map_err(|error| Error::refused(format!("{} in the spool is damaged: {error}", entry.path), ""))?;
            let data = self.path(version.number, "data");
            // Another machine may have made the copy while we listed.
            let is_there = entries.iter().any(|entry| entry.path == data) || self.wait(store.stat(&data))?.is_some();
            self.ledger.save_version(&self.folder, &version, !is_there)?;
        }
        for (number, since) in self.ledger.reserved_versions(&self.folder)? {
            if self.ledger.now().duration_since(since) > LONGEST_COPY {
                self.wait(store.delete(&self.path(number, "data")))?;
                self.ledger.give_up_version(&self.folder, number)?;
            }
        }
        Ok(())
    }

    /// Oldest first; of one file, or of all. It lists the whole spool.
    pub fn versions(&self, url: Option<&str>) -> Result<Vec<Version>> {
        self.restore()?;
        Ok(self.ledger.versions(&self.folder, url)?)
    }

    pub fn find(&self, url: &str, hash: &str) -> Result<Option<Version>> {
        self.restore_if_behind()?;
        Ok(self.ledger.version_with(&self.folder, url, hash)?)
    }

    /// Says whether these bytes are kept already, and if so keeps them for this reason too.
    pub fn keep_again(&self, url: &str, hash: &str, kept_for: KeptFor) -> Result<bool> {
        let Some(version) = self.find(url, hash)? else { return Ok(false) };
        if kept_for == KeptFor::Deleted || (kept_for == KeptFor::Held && version.kept_for != kept_for) {
            self.save(&Version { kept_for, kept_at: self.now(), ..version })?;
        }
        Ok(true)
    }

    pub fn keep(
        &self,
        file: &Candidate,
        fetched: &Fetched,
        hash: &str,
        kept_for: KeptFor,
        fetcher: &Fetcher,
    ) -> Result<()> {
        if self.keep_again(&file.url, hash, kept_for)? {
            return Ok(());
        }
        let number = self.ledger.next_version(&self.folder)?;
        let (store, data) = (self.store()?, self.path(number, "data"));
        store.local_path(&data).map_or(Ok(()), |path| room::check(&path, fetched.entry.size)).map_err(Error::Spool)?;
        let copy = || {
            self.wait(store.write(&data, fetched.payload()))?;
            if fetched.hash()? != hash {
                return Err(StoreError::Changed(file.path.clone()).into());
            }
            Ok(fetcher.confirm(fetched)?)
        };
        // Half a copy would keep the disk full.
        copy().inspect_err(|_: &Error| drop(self.wait(store.delete(&data))))?;
        crash::point("copied a file to the spool");
        let (url, size, groups) = (file.url.clone(), fetched.entry.size, file.groups.clone());
        self.save(&Version {
            number,
            url,
            size,
            hash: hash.to_owned(),
            kept_at: self.now(),
            kept_for,
            groups,
            date: file.date,
        })
    }

    fn save(&self, version: &Version) -> Result<()> {
        let (store, json) = (self.store()?, serde_json::to_vec(version).map_err(|error| Error::State(error.into()))?);
        let unfinished = self.path(version.number, "tmp");
        self.wait(store.write(&unfinished, Payload::Bytes(json.into())))?;
        self.wait(store.rename(&unfinished, &self.path(version.number, "json")))?;
        crash::point("described a copy in the spool");
        Ok(self.ledger.save_version(&self.folder, version, false)?)
    }

    /// A held copy whose bytes have been skipped is no longer precious.
    pub fn release(&self, url: &str, hash: &str) -> Result<()> {
        let held = self.find(url, hash)?.filter(|version| version.kept_for == KeptFor::Held);
        held.map_or(Ok(()), |version| self.save(&Version { kept_for: KeptFor::Replay, ..version }))
    }

    pub fn prune(&self, has_loaded: impl Fn(&Version) -> Result<bool>) -> Result<()> {
        let (policy, now) = (&self.job.policy, Timestamp::now());
        // A pinned job or a replay, which may have another sink, has no say in what the job itself has kept.
        if policy.version.is_some() {
            return Ok(());
        }
        for held in self.ledger.versions_kept_for(&self.folder, KeptFor::Held, Timestamp::MAX)? {
            if has_loaded(&held)? {
                self.save(&Version { kept_for: KeptFor::Replay, ..held })?;
            }
        }
        let (wanted_for, newest_unwanted) = match policy.keep_versions {
            None => (Duration::ZERO, u64::MAX),
            Some(Keep::For(time)) => (time, u64::MAX),
            Some(Keep::Last(count)) => (Duration::ZERO, self.ledger.version_behind(&self.folder, count as u64)?),
        };
        let expired_until = |kept_for| match wanted_for.max(if kept_for == KeptFor::Deleted {
            policy.keep_deleted
        } else {
            Duration::ZERO
        }) {
            // Even one that is dated in the future, because the clock has been set back.
            Duration::ZERO => Timestamp::MAX,
            time => now.checked_sub(time).unwrap_or_default(),
        };
        let last = self.ledger.last_version(&self.folder)?;
        for kept_for in [KeptFor::Replay, KeptFor::Deleted] {
            for version in self.ledger.versions_kept_for(&self.folder, kept_for, expired_until(kept_for))? {
                if version.kept_at > expired_until(version.kept_for) {
                    self.ledger.save_version(&self.folder, &version, false)?;
                } else if version.number <= newest_unwanted {
                    self.delete(&version, last)?;
                }
            }
        }
        Ok(())
    }

    fn delete(&self, version: &Version, last: u64) -> Result<()> {
        let store = self.store()?;
        self.wait(store.delete(&self.path(version.number, "data")))?;
        crash::point("pruned a copy");
        // The highest number stays on record, so that it is never given out again.
        if version.number < last {
            self.wait(store.delete(&self.path(version.number, "json")))?;
        }
        Ok(self.ledger.save_version(&self.folder, version, true)?)
    }

    /// Moves here the copies and rejects that the job has under an `earlier` name. A copy keeps its number if that is
    /// free. After a crash, a second call finishes the move.
    pub fn take_over(&self, earlier: &str) -> Result<()> {
        let (store, old) = (self.store()?, Self::new(self.job, earlier, self.context, self.ledger));
        let rename = |from: &str, to: &str| self.wait(async { if_found(store.rename(from, to).await) });
        self.restore()?;
        for version in old.versions(None)? {
            if self.keep_again(&version.url, &version.hash, version.kept_for)? {
                continue;
            }
            let number = version.number.max(self.ledger.last_version(&self.folder)? + 1);
            let data = self.path(number, "data");
            rename(&old.path(version.number, "data"), &data)?;
            crash::point("moved a copy to the job's new name");
            if self.wait(store.stat(&data))?.is_some() {
                self.save(&Version { number, ..version })?;
            }
        }
        let [from, to] = [earlier, &self.job.name].map(|name| rejects_folder(name, &self.job.source_identity()));
        for rejects in self.list(&from)? {
            rename(&rejects.path, &format!("{to}/{}", file_name(&rejects.path)))?;
        }
        self.list(&old.folder)?.iter().try_for_each(|left| self.wait(store.delete(&left.path)))?;
        Ok(self.ledger.forget_versions(&old.folder)?)
    }

    pub fn forget_pruned(&self) -> Result<()> {
        Ok(self.ledger.forget_pruned_versions(&self.folder)?)
    }

    /// A kept version as a file to load, with the spool as its store.
    pub fn candidate(&self, number: u64) -> Result<Candidate> {
        let missing =
            || Error::refused(format!("version {number} is not kept"), "`ingestd versions` lists those that are");
        let version = self.versions(None)?.into_iter().find(|version| version.number == number).ok_or_else(missing)?;
        self.open(&version)?.ok_or_else(missing)
    }

    /// The same, unless its bytes have gone.
    pub fn open(&self, version: &Version) -> Result<Option<Candidate>> {
        let entry = self.wait(self.store()?.stat(&self.path(version.number, "data")))?;
        Ok(entry.filter(|entry| entry.size == version.size).map(|entry| Candidate {
            entry,
            path: self.job.select.name(&version.url).to_owned(),
            url: version.url.clone(),
            folder_length: 0,
            groups: version.groups.clone(),
            date: version.date,
            marker: None,
            earlier: None,
        }))
    }
}

/// The spool has refused the copy of a file. The caller adds the remedy.
pub fn not_kept(why: &StoreError) -> Diagnostic {
    Diagnostic::new(why.diagnostic().code, format!("no copy of it could be kept in the spool: {why}"))
}
