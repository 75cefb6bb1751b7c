//! What a run did, and its progress.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use serde::Serialize;

use super::error::{Error, Fault};
use crate::diagnostic::{Code, Diagnostic, Problem};
use crate::ledger::LedgerError;

/// 16 seconds.
const LAST_QUICK_STEP: u32 = 4;

/// What a run did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub job: String,
    pub files_listed: usize,
    pub files_matched: usize,
    pub files_loaded: usize,
    /// All that are held now, also from earlier runs.
    pub files_held: usize,
    /// Settling, or waiting for a marker.
    pub files_waiting: usize,
    /// Left out by this run, because their bytes have loaded before.
    pub files_duplicate: usize,
    pub rows: u64,
    pub rows_rejected: u64,
    /// Removed by the recipe's filters.
    pub rows_filtered: u64,
    /// Taken out by replacing or unloading.
    pub rows_removed: u64,
    pub bytes: u64,
    /// The output files that `compact` has joined, and those that they have become.
    #[serde(skip_serializing_if = "is_zero")]
    pub files_joined: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub joined_into: u64,
    /// The files that were written.
    pub outputs: Vec<String>,
    /// What the recipe's `send-to-error` steps counted, by their metric.
    pub counters: BTreeMap<String, u64>,
    /// How the columns changed.
    #[serde(serialize_with = "crate::diagnostic::json::texts")]
    pub drift: Vec<Diagnostic>,
    /// The numbers of the loads that it committed.
    #[serde(skip)]
    pub loads: Vec<u64>,
    pub held: Vec<Problem>,
    /// Files that could not be fetched or removed, and will be tried again.
    pub failed: Vec<Problem>,
    #[serde(flatten, serialize_with = "crate::diagnostic::json::error")]
    pub error: Option<Diagnostic>,
    pub seconds: f64,
    #[serde(skip)]
    pub fault: Option<Fault>,
    /// The poll was another machine's. This run did nothing, or loaded some of its files.
    #[serde(skip)]
    pub is_elsewhere: bool,
    #[serde(skip)]
    pub newly_held: u64,
    #[serde(skip)]
    pub loaded: Vec<(String, u64)>,
    /// What the listing had that the job passed over, if it matched nothing.
    #[serde(skip)]
    pub passed_over: Option<String>,
    /// The dates that it covered, and those of a backfill that had no files, in words.
    #[serde(skip)]
    pub dates: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub empty_dates: Option<String>,
    /// When a file will next be ready to read.
    #[serde(skip)]
    pub next_ready: Option<Duration>,
    /// Its turn ended while files were still due.
    #[serde(skip)]
    pub unfinished: bool,
    /// It failed for something that a person is about to mend, and another try troubles no server much.
    #[serde(skip)]
    pub retries_soon: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Report {
    /// What this run and an `earlier` one did together, and how things stand after this one.
    pub(crate) fn after(mut self, earlier: Self) -> Self {
        for (metric, count) in earlier.counters {
            *self.counters.entry(metric).or_default() += count;
        }
        Self {
            files_loaded: earlier.files_loaded + self.files_loaded,
            files_duplicate: earlier.files_duplicate + self.files_duplicate,
            newly_held: earlier.newly_held + self.newly_held,
            rows: earlier.rows + self.rows,
            rows_rejected: earlier.rows_rejected + self.rows_rejected,
            rows_filtered: earlier.rows_filtered + self.rows_filtered,
            rows_removed: earlier.rows_removed + self.rows_removed,
            bytes: earlier.bytes + self.bytes,
            outputs: [earlier.outputs, self.outputs].concat(),
            drift: [earlier.drift, self.drift].concat(),
            loads: [earlier.loads, self.loads].concat(),
            loaded: [earlier.loaded, self.loaded].concat(),
            ..self
        }
    }

    /// Drops what it says of the files as they stood at the last look.
    pub(crate) fn start_look(&mut self) {
        (self.next_ready, self.files_waiting) = (None, 0);
        self.held.clear();
        self.failed.clear();
    }

    pub fn has_failed(&self) -> bool {
        self.error.is_some() || !self.failed.is_empty()
    }

    /// The error, or else that of the first file that failed.
    pub fn failure(&self) -> Option<Diagnostic> {
        let of_a_file = || self.failed.first().map(|problem| problem.reason.clone().within(&problem.file));
        self.error.clone().or_else(of_a_file)
    }

    /// How far the pause has grown, if this run was the last of so many `failures` in a row.
    pub fn backoff_step(&self, failures: u32) -> u32 {
        if self.retries_soon { failures.min(LAST_QUICK_STEP) } else { failures }
    }

    /// It ended because it was told to, which is no failure of the job.
    pub fn was_stopped(&self) -> bool {
        self.fault.is_some_and(|fault| fault.kind == "stopped")
    }

    pub(crate) fn ended(self, error: Option<&Error>, seconds: f64) -> Self {
        let of_a_file = self.failed.first().map(|_| Fault { stage: "source", kind: "file" });
        let retries_soon = error.is_some_and(|error| {
            matches!(error, Error::LoginPaused { .. } | Error::State(_) | Error::Ledger(LedgerError::Sqlite(_)))
                || error.diagnostic().code == Code::DiskFull
        });
        Self {
            retries_soon,
            error: error.map(Error::diagnostic),
            fault: error.map(Error::fault).or(of_a_file),
            seconds,
            ..self
        }
    }

    /// Turns a panic in `work` into the report of a failed run.
    pub fn catch(job: &str, work: impl FnOnce() -> Self) -> Self {
        Error::catch(|| Ok(work()))
            .unwrap_or_else(|bug| Self { job: job.into(), ..Self::default() }.ended(Some(&bug), 0.0))
    }

    pub fn needs_attention(&self) -> bool {
        self.has_failed() || self.files_held > 0
    }
}

/// Bytes of the files that are due, for a progress bar to watch.
#[derive(Debug, Default)]
pub struct Progress {
    pub total: AtomicU64,
    pub done: AtomicU64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_stays_short_for_a_full_disk_and_a_paused_login() {
        let step = |error| Report::default().ended(Some(&error), 0.0).backoff_step(9);
        assert_eq!(step(Error::Sink(std::io::Error::from(std::io::ErrorKind::StorageFull).into())), LAST_QUICK_STEP);
        assert_eq!(step(Error::LoginPaused { stage: "run", reason: Diagnostic::default() }), LAST_QUICK_STEP);
        assert_eq!(step(Error::refused("no space left.csv", "")), 9);
    }
}
