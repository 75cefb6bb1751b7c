//! Numbered copies of a job's files: held ones, deleted ones and those that `keep_versions` asks for.
//!
//! Version N is `<job>/N.data` with `N.json` beside it, from which a lost ledger is restored.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

use super::fetch::{Fetched, Source};
use super::session::open_store;
use super::{Context, Error, Result, room};
use crate::config::{Job, Keep};
use crate::crash;
use crate::diagnostic::Diagnostic;
use crate::ledger::{KeptFor, Ledger, LedgerSpool, Version};
use crate::select::Candidate;
use crate::store::{self, Payload, Scope, Store, StoreError};

/// So long after its number was given out, a copy that is not described never will be.
const LONGEST_COPY: SignedDuration = SignedDuration::from_hours(24);

pub(super) fn open_spool(context: &Context) -> store::Result<Arc<dyn Store>> {
    match &context.settings.shared_ledger {
        Some(server) if context.settings.spool_is_in_ledger => Ok(Arc::new(LedgerSpool(server.clone()))),
        _ => open_store(&context.settings.spool, context),
    }
}

pub(super) struct Spool<'a> {
    job: &'a Job,
    context: &'a Context,
    ledger: &'a Ledger,
    /// The job's folder in the spool.
    owner: String,
    store: OnceCell<Arc<dyn Store>>,
    restored: Cell<bool>,
    /// Copies are dated no earlier than this.
    not_before: Option<Timestamp>,
}

fn owner(job: &Job) -> String {
    let name = job.name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    format!("{name}-{:08x}", xxh3_64(format!("{}\n{}", job.name, job.source_identity()).as_bytes()) as u32)
}

/// Where in the spool a job's bad rows go, if not into its sink.
pub(super) fn rejects_folder(job: &Job) -> String {
    format!("rejects/{}", owner(job))
}

impl<'a> Spool<'a> {
    pub fn new(job: &'a Job, context: &'a Context, ledger: &'a Ledger) -> Self {
        Self {
            job,
            context,
            ledger,
            owner: owner(job),
            store: OnceCell::new(),
            restored: Cell::new(false),
            not_before: None,
        }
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
        format!("{}/{number:010}.{extension}", self.owner)
    }

    /// Takes in the copies that the ledger does not know: after it was lost, or after a crash.
    fn restore(&self) -> Result<()> {
        if self.restored.replace(true) {
            return Ok(());
        }
        let (store, known) = (self.store()?, self.ledger.last_version(&self.owner)?);
        let entries = match self.wait(store.list(&Scope { folder: self.owner.clone(), ..Scope::default() })) {
            Err(Error::Spool(StoreError::NotFound(_))) => Vec::new(),
            listed => listed?,
        };
        let reserved = self.ledger.reserved_versions(&self.owner)?;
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
            self.ledger.save_version(&self.owner, &version, !is_there)?;
        }
        for (number, since) in self.ledger.reserved_versions(&self.owner)? {
            if self.ledger.now().duration_since(since) > LONGEST_COPY {
                self.wait(store.delete(&self.path(number, "data")))?;
                self.ledger.give_up_version(&self.owner, number)?;
            }
        }
        Ok(())
    }

    pub fn versions(&self, url: Option<&str>) -> Result<Vec<Version>> {
        self.restore()?;
        Ok(self.ledger.versions(&self.owner, url)?)
    }

    /// Says whether these bytes are kept already, and if so keeps them for this reason too.
    pub fn keep_again(&self, url: &str, hash: &str, kept_for: KeptFor) -> Result<bool> {
        let Some(version) = self.versions(Some(url))?.into_iter().find(|version| version.hash == hash) else {
            return Ok(false);
        };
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
        source: &Source,
    ) -> Result<()> {
        if self.keep_again(&file.url, hash, kept_for)? {
            return Ok(());
        }
        let number = self.ledger.next_version(&self.owner)?;
        let (store, data) = (self.store()?, self.path(number, "data"));
        store.local_path(&data).map_or(Ok(()), |path| room::check(&path, fetched.entry.size)).map_err(Error::Spool)?;
        let copy = || {
            self.wait(store.write(&data, fetched.payload()))?;
            if fetched.hash()? != hash {
                return Err(StoreError::Changed(file.path.clone()).into());
            }
            Ok(source.confirm(fetched)?)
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
        Ok(self.ledger.save_version(&self.owner, version, false)?)
    }

    /// Keeps the copy of these bytes for good, if there is one, since the sink has lost their rows.
    pub fn hold(&self, url: &str, hash: &str) -> Result<()> {
        self.keep_again(url, hash, KeptFor::Held).map(drop)
    }

    /// A held copy whose bytes have been skipped is no longer precious.
    pub fn release(&self, url: &str, hash: &str) -> Result<()> {
        let held = self
            .ledger
            .versions(&self.owner, Some(url))?
            .into_iter()
            .find(|version| version.hash == hash && version.kept_for == KeptFor::Held);
        held.map_or(Ok(()), |version| self.save(&Version { kept_for: KeptFor::Replay, ..version }))
    }

    pub fn prune(&self, has_loaded: impl Fn(&Version) -> Result<bool>) -> Result<()> {
        let (policy, now) = (&self.job.policy, Timestamp::now());
        // A pinned job or a replay, which may have another sink, has no say in what the job itself has kept.
        if policy.version.is_some() {
            return Ok(());
        }
        let mut versions = self.ledger.versions(&self.owner, None)?;
        for version in &mut versions {
            if version.kept_for == KeptFor::Held && has_loaded(version)? {
                version.kept_for = KeptFor::Replay;
                self.save(version)?;
            }
        }
        let last = self.ledger.last_version(&self.owner)?;
        for (newer, version) in versions.iter().rev().filter(|version| version.kept_for != KeptFor::Held).enumerate() {
            // It is in the future if the clock has been set back.
            let age = now.duration_since(version.kept_at).try_into().unwrap_or(Duration::ZERO);
            let wanted = match policy.keep_versions {
                None => false,
                Some(Keep::For(time)) => age < time,
                Some(Keep::Last(count)) => newer < count,
            };
            if wanted || (version.kept_for == KeptFor::Deleted && age < policy.keep_deleted) {
                continue;
            }
            let store = self.store()?;
            self.wait(store.delete(&self.path(version.number, "data")))?;
            crash::point("pruned a copy");
            // The highest number stays on record, so that it is never given out again.
            if version.number < last {
                self.wait(store.delete(&self.path(version.number, "json")))?;
            }
            self.ledger.save_version(&self.owner, version, true)?;
        }
        Ok(())
    }

    pub fn forget_pruned(&self) -> Result<()> {
        Ok(self.ledger.forget_pruned_versions(&self.owner)?)
    }

    /// A kept version as a file to load, with the spool as its store.
    pub fn candidate(&self, number: u64) -> Result<Candidate> {
        let missing =
            || Error::refused(format!("version {number} is not kept"), "`ingestd versions` lists those that are");
        let version = self.versions(None)?.into_iter().find(|version| version.number == number).ok_or_else(missing)?;
        let entry = self
            .wait(self.store()?.stat(&self.path(number, "data")))?
            .filter(|entry| entry.size == version.size)
            .ok_or_else(missing)?;
        let path = self.job.select.path(&version.url).unwrap_or(&version.url).to_owned();
        Ok(Candidate {
            entry,
            path,
            url: version.url,
            folder_length: 0,
            groups: version.groups,
            date: version.date,
            marker: None,
        })
    }
}

/// The spool has refused the copy of a file. The caller adds the remedy.
pub(super) fn not_kept(why: &StoreError) -> Diagnostic {
    Diagnostic::new(why.diagnostic().code, format!("no copy of it could be kept in the spool: {why}"))
}
