use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub file: String,
    pub reason: String,
}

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
    pub rows: u64,
    pub rows_rejected: u64,
    /// Removed by the recipe's filters.
    pub rows_filtered: u64,
    /// Taken out by replacing or unloading.
    pub rows_removed: u64,
    pub bytes: u64,
    /// The files that were written.
    pub outputs: Vec<String>,
    /// What the recipe's `send-to-error` steps counted, by their metric.
    pub counters: BTreeMap<String, u64>,
    /// How the columns changed.
    pub drift: Vec<String>,
    pub held: Vec<Problem>,
    /// Files that could not be fetched or removed, and will be tried again.
    pub failed: Vec<Problem>,
    pub error: Option<String>,
    pub seconds: f64,
    #[serde(skip)]
    pub loaded: Vec<(String, u64)>,
    /// What the listing had that the job passed over, if it matched nothing.
    #[serde(skip)]
    pub passed_over: Option<String>,
    /// When a file will next be ready to read.
    #[serde(skip)]
    pub next_ready: Option<Duration>,
}

impl Report {
    pub fn has_failed(&self) -> bool {
        self.error.is_some() || !self.failed.is_empty()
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
