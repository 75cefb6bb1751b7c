//! Tells whether files have changed, without reading them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

/// File times lag the clock by up to a tick of the kernel's.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// Of the file that a path leads to, so a swapped link counts as a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    file: (u64, u64),
    size: u64,
    changed: Timestamp,
}

/// `None` for a file that is missing.
pub(super) fn stamp(path: &Path) -> Option<Stamp> {
    let about = path.metadata().ok()?;
    let changed = Timestamp::new(about.ctime(), about.ctime_nsec() as i32).unwrap_or_default();
    Some(Stamp { file: (about.dev(), about.ino()), size: about.len(), changed })
}

/// The files that something was read from.
#[derive(Default)]
pub(super) struct Inputs {
    pub files: Vec<PathBuf>,
    /// Empty if a file may have changed while it was read.
    stamps: Vec<Option<Stamp>>,
}

impl Inputs {
    /// Which files a job reads is known only afterwards, so their times must show that they were at rest.
    pub fn read_since(began: Timestamp, mut files: Vec<PathBuf>) -> Self {
        files.sort();
        files.dedup();
        let mut inputs = Self { files, stamps: Vec::new() };
        let stamps = inputs.now();
        let meanwhile = began.checked_sub(CLOCK_TICK).unwrap_or(began)..=Timestamp::now();
        if !stamps.iter().flatten().any(|stamp| meanwhile.contains(&stamp.changed)) {
            inputs.stamps = stamps;
        }
        inputs
    }

    pub fn now(&self) -> Vec<Option<Stamp>> {
        self.files.iter().map(|file| stamp(file)).collect()
    }

    /// The stamps that they have now, if those are new.
    pub fn changed(&self) -> Option<Vec<Option<Stamp>>> {
        Some(self.now()).filter(|now| *now != self.stamps)
    }

    /// Makes them count as changed.
    pub fn forget(&mut self) {
        self.stamps.clear();
    }

    pub fn is_forgotten(&self) -> bool {
        self.stamps.is_empty()
    }
}
