//! Which jobs are paused. A pause outlasts an edit of the job, a rename of its file and a swap of a link to its folder.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::records::Monitor;
use crate::config::{Job, Settings};
use crate::context::Result;

/// A paused job as it was last seen. The first release stored the file alone, as plain text.
#[derive(Default, Serialize, Deserialize)]
struct Pause {
    file: PathBuf,
    source: String,
    sink: String,
    /// These include `match`.
    reading_settings: String,
}

impl Pause {
    fn of(job: &Job, settings: &Settings) -> Self {
        // Several configs can share a state folder, while each machine of a shared ledger may keep its own elsewhere.
        let name = job.path.file_name().filter(|_| settings.shared_ledger.is_some());
        let file = name.unwrap_or(job.path.as_os_str()).to_string_lossy().into_owned().into();
        let reading_settings = job.reading_settings.clone();
        Self { file, source: job.source_identity(), sink: job.sink_identity(), reading_settings }
    }

    fn from_key(key: &str) -> Self {
        serde_json::from_str(key).unwrap_or_else(|_| Self { file: key.into(), ..Self::default() })
    }

    fn key(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Jobs may share a source and a sink, so a file of another name counts only once the paused one is gone.
    fn is_of(&self, job: &Job, now: &Self) -> bool {
        let name = self.file.file_name().unwrap_or_default();
        let is_renamed = || self.reading_settings == now.reading_settings && !job.path.with_file_name(name).exists();
        let has_same_ends = self.source == now.source && self.sink == now.sink;
        self.file == now.file || has_same_ends && (job.path.ends_with(name) || is_renamed())
    }
}

impl Monitor {
    /// The keys of the job's pauses in the ledger, and the key that a new one would get.
    fn pause_keys(&self, job: &Job) -> Result<(Vec<String>, String)> {
        self.with_ledger(|ledger, settings| {
            let (now, mut keys) = (Pause::of(job, settings), ledger.pauses()?);
            keys.retain(|key| Pause::from_key(key).is_of(job, &now));
            Ok((keys, now.key()))
        })
    }

    pub fn is_paused(&self, job: &Job) -> Result<bool> {
        Ok(!self.pause_keys(job)?.0.is_empty())
    }

    pub fn set_paused(&self, job: &Job, is_paused: bool) -> Result<()> {
        let (old, new) = self.pause_keys(job)?;
        self.with_ledger(|ledger, _| {
            // The new key comes first, so that a crash cannot end a pause.
            ledger.set_paused(&new, is_paused)?;
            Ok(old.iter().filter(|old| **old != new).try_for_each(|old| ledger.set_paused(old, false))?)
        })
    }

    /// Brings the pause of an edited or renamed job up to date, so that it also outlasts the next change.
    pub(super) fn refresh_pause(&self, job: &Job) -> Result<()> {
        let (old, new) = self.pause_keys(job)?;
        if old.iter().any(|old| *old != new) { self.set_paused(job, true) } else { Ok(()) }
    }
}
