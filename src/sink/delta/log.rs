//! A table's `_delta_log`: its newest checkpoint and the commits since.

use std::collections::BTreeMap;
use std::fmt::Display;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::actions::{self, Action, Add, Domain, Metadata, Protocol, Remove, Transaction, from_uri};
use super::{checkpoint, retention};
use crate::crash;
use crate::sink::folder::{FolderSink, StagedFile, file_name};
use crate::sink::{Result, SinkError};
use crate::store::{Entry, Scope, StoreError};

pub(super) const FOLDER: &str = "_delta_log";
const HINT: &str = "_delta_log/_last_checkpoint";
/// A larger checkpoint is written less often: after one more commit for each `BYTES_PER_COMMIT` that it has.
const CHECKPOINT_EVERY: std::ops::RangeInclusive<u64> = 10..=100;
const BYTES_PER_COMMIT: usize = 4 << 10;

pub(super) fn commit_path(version: u64) -> String {
    format!("{FOLDER}/{version:020}.json")
}

fn damaged(what: &str, error: impl Display) -> SinkError {
    SinkError::inconsistent(format!("{what} of the Delta table cannot be read ({error})"), "restore it from a backup")
}

#[derive(Serialize, Deserialize)]
struct Hint {
    version: u64,
    #[serde(default)]
    size: u64,
}

#[derive(Default)]
pub(super) struct Log {
    /// Of the next commit, so 0 where there is no table.
    pub next_version: u64,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    pub transactions: BTreeMap<String, Transaction>,
    domains: BTreeMap<String, Domain>,
    /// Its parts. The files in them are read only by a load that needs them.
    checkpoint: Vec<Bytes>,
    checkpoint_version: u64,
    /// The files added and removed since.
    changes: Vec<(String, FileAction)>,
}

#[derive(Clone)]
enum FileAction {
    Add(Add),
    Remove(Remove),
}

fn file_action(action: Action) -> Option<(String, FileAction)> {
    let added = action.add.map(|add| (from_uri(&add.path), FileAction::Add(add)));
    added.or_else(|| action.remove.map(|remove| (from_uri(&remove.path), FileAction::Remove(remove))))
}

impl Log {
    /// Catches up with the store, without listing the log if it can.
    pub fn refresh(&mut self, folder: &FolderSink) -> Result<()> {
        if self.next_version == 0
            && let Some(hint) = folder.read(HINT)?.and_then(|json| serde_json::from_slice::<Hint>(&json).ok())
        {
            self.start_at_checkpoint(folder, &list(folder, &format!("{:020}.checkpoint", hint.version))?)?;
        }
        if let Some(known) = self.next_version.checked_sub(1) {
            self.read_commits(folder)?;
            // A clean-up takes the oldest commits first, so it has made no gap after one that is still there.
            if folder.stat(&commit_path(known))?.is_some() {
                return Ok(());
            }
        }
        *self = Self::default();
        let names = list(folder, "")?;
        self.start_at_checkpoint(folder, &names)?;
        self.read_commits(folder)?;
        let missing = self.next_version;
        if names.iter().filter_map(|name| version_of(name)).any(|version| version >= missing) {
            *self = Self::default();
            return Err(SinkError::inconsistent(
                format!(
                    "the Delta table lacks {}, or has only V2 checkpoints after it, which ingestd cannot read",
                    commit_path(missing)
                ),
                "restore the log, or use another table",
            ));
        }
        Ok(())
    }

    /// At the newest among these files that has all its parts.
    fn start_at_checkpoint(&mut self, folder: &FolderSink, names: &[String]) -> Result<()> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for name in names {
            let count = match name.split('.').collect::<Vec<_>>()[..] {
                [_, "checkpoint", "parquet"] => Some(1),
                [_, "checkpoint", _, count, "parquet"] => count.parse().ok(),
                _ => None,
            };
            version_of(name).zip(count).into_iter().for_each(|key| parts.entry(key).or_default().push(name));
        }
        let Some(((version, _), names)) = parts.into_iter().rfind(|((_, count), names)| names.len() == *count) else {
            return Ok(());
        };
        let mut log = Self { next_version: version + 1, checkpoint_version: version, ..Self::default() };
        for name in names {
            let path = format!("{FOLDER}/{name}");
            let part = folder.read(&path)?.ok_or_else(|| StoreError::NotFound(path.clone()))?;
            checkpoint::read(&part, &["protocol", "metaData", "txn", "domainMetadata"], |action| log.apply(action))
                .map_err(|error| damaged(&path, error))?;
            log.checkpoint.push(part);
        }
        *self = log;
        Ok(())
    }

    fn read_commits(&mut self, folder: &FolderSink) -> Result<()> {
        while let Some(lines) = folder.read(&commit_path(self.next_version))? {
            let actions =
                actions::from_lines(&lines).map_err(|error| damaged(&commit_path(self.next_version), error))?;
            actions.into_iter().for_each(|action| self.apply(action));
            self.next_version += 1;
        }
        Ok(())
    }

    fn apply(&mut self, mut action: Action) {
        self.protocol = action.protocol.take().or(self.protocol.take());
        self.metadata = action.meta_data.take().map(|metadata| *metadata).or(self.metadata.take());
        self.transactions.extend(action.txn.take().map(|txn| (txn.app_id.clone(), txn)));
        self.domains.extend(action.domain_metadata.take().map(|domain| (domain.domain.clone(), domain)));
        self.changes.extend(file_action(action));
    }

    fn replay(&self, kinds: &[&str]) -> Result<impl Iterator<Item = FileAction>> {
        let mut files = BTreeMap::new();
        for part in &self.checkpoint {
            checkpoint::read(part, kinds, |action| files.extend(file_action(action)))
                .map_err(|error| damaged("the checkpoint", error))?;
        }
        files.extend(self.changes.iter().cloned());
        Ok(files.into_values())
    }

    /// Those that make up the table now, by path.
    pub fn files(&self) -> Result<Vec<Add>> {
        Ok(self
            .replay(&["add"])?
            .filter_map(|file| if let FileAction::Add(add) = file { Some(add) } else { None })
            .collect())
    }

    /// Writes a checkpoint if one is due or `is_wanted`, and then removes what has expired. `number` is the last load's.
    pub fn tidy(&mut self, folder: &FolderSink, number: u64, now: Timestamp, is_wanted: bool) -> Result<()> {
        let (Some(metadata), Some(version)) = (self.metadata.clone(), self.next_version.checked_sub(1)) else {
            return Ok(());
        };
        let by_size = (self.checkpoint.iter().map(Bytes::len).sum::<usize>() / BYTES_PER_COMMIT) as u64;
        let every = metadata.setting("delta.checkpointInterval").and_then(|every| every.parse().ok());
        let every = every.unwrap_or(by_size.clamp(*CHECKPOINT_EVERY.start(), *CHECKPOINT_EVERY.end()));
        // A table that wants another form of statistics is left to the writer that set it up so.
        let is_for_others = metadata.is_on("delta.checkpoint.writeStatsAsStruct")
            || metadata.setting("delta.checkpoint.writeStatsAsJson") == Some("false");
        if is_for_others || !is_wanted && version - self.checkpoint_version < every.max(1) {
            return Ok(());
        }
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        for file in self.replay(&["add", "remove"])? {
            match file {
                FileAction::Add(add) => added.push(Add { data_change: false, ..add }),
                FileAction::Remove(remove) => removed.push(Remove { data_change: false, ..remove }),
            }
        }
        let removed = retention::delete_dead_files(folder, &metadata, removed, now)?;
        if version > self.checkpoint_version {
            self.write_checkpoint(folder, number, (&metadata, version), added, removed)?;
        }
        let numbered = |entry: Entry| Some((file_name(&entry).get(..20)?.parse().ok()?, entry));
        let entries = folder.list_in(&Scope { folder: FOLDER.into(), ..Scope::default() })?;
        retention::expire_log(folder, &metadata, entries.into_iter().filter_map(numbered).collect())
    }

    fn write_checkpoint(
        &mut self,
        folder: &FolderSink,
        number: u64,
        (metadata, version): (&Metadata, u64),
        added: Vec<Add>,
        removed: Vec<Remove>,
    ) -> Result<()> {
        let blank = Action::default;
        let mut state = vec![
            Action { protocol: self.protocol.clone(), ..blank() },
            Action { meta_data: Some(Box::new(metadata.clone())), ..blank() },
        ];
        state.extend(self.transactions.values().map(|txn| Action { txn: Some(txn.clone()), ..blank() }));
        let domains = self.domains.values().filter(|domain| !domain.removed);
        state.extend(domains.map(|domain| Action { domain_metadata: Some(domain.clone()), ..blank() }));
        state.extend(added.into_iter().map(|add| Action { add: Some(add), ..blank() }));
        state.extend(removed.into_iter().map(|remove| Action { remove: Some(remove), ..blank() }));
        let part = checkpoint::write(&state).map_err(|error| std::io::Error::other(error.to_string()))?;
        match folder.create(&format!("{FOLDER}/{version:020}.checkpoint.parquet"), part.clone()) {
            Ok(()) | Err(StoreError::AlreadyExists(_)) => crash::point("wrote a checkpoint"),
            Err(error) => return Err(error.into()),
        }
        (self.checkpoint, self.checkpoint_version, self.changes) = (vec![part], version, Vec::new());
        // By way of a staged file, so that no reader finds it half written.
        let (mut hint, file) = StagedFile::create(folder, number + 1)?;
        serde_json::to_writer(file, &Hint { version, size: state.len() as u64 }).map_err(std::io::Error::from)?;
        StagedFile::make_durable([&mut hint])?;
        Ok(folder.rename(&hint.name, HINT)?)
    }
}

fn list(folder: &FolderSink, prefix: &str) -> Result<Vec<String>> {
    let entries = folder.list_in(&Scope { folder: FOLDER.into(), prefix: prefix.into(), recursive: false })?;
    Ok(entries.iter().map(|entry| file_name(entry).to_owned()).collect())
}

/// Of a commit or a checkpoint.
fn version_of(name: &str) -> Option<u64> {
    let (version, rest) = name.split_once('.')?;
    version.parse().ok().filter(|_| version.len() == 20 && (rest == "json" || rest.starts_with("checkpoint.")))
}
