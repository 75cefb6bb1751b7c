//! The listing minus the ledger.

use std::borrow::Cow;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use super::{Candidate, SelectOptions};
use crate::ledger::{FileNote, FileState, LastDeliveries};

/// What the ledger knows of a job's files.
#[derive(Default)]
pub struct Known {
    /// Of the files that are listed.
    pub deliveries: LastDeliveries,
    pub notes: HashMap<String, FileNote>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// To be read: new, changed, or held under other settings.
    Due,
    /// To be read if it stays as it is for this long.
    Settling(Duration),
    AwaitingMarker,
    /// This version has been dealt with.
    Done(FileState),
}

impl Candidate {
    /// With a checksum beside it, a new checksum is a reason to look again too.
    pub fn stamp(&self) -> Cow<'_, str> {
        match self.marker_entry().filter(|_| self.has_checksum()) {
            Some(marker) => format!("{}+{}", self.entry.stamp, marker.stamp).into(),
            None => self.entry.stamp.as_str().into(),
        }
    }

    pub fn has_checksum(&self) -> bool {
        let extension =
            self.marker.as_ref().and_then(|marker| marker.0.rsplit_once('.')).map_or("", |(_, extension)| extension);
        extension.eq_ignore_ascii_case("md5") || extension.eq_ignore_ascii_case("sha256")
    }
}

impl Known {
    /// The note about this version of the file.
    pub fn note(&self, candidate: &Candidate) -> Option<&FileNote> {
        self.notes.get(&candidate.url).filter(|note| note.stamp == candidate.stamp())
    }

    /// How long the file is known not to have changed: by a local disk's word, or by our own clock.
    pub fn quiet_for(&self, candidate: &Candidate, now: Timestamp) -> Duration {
        let watched = self.note(candidate).and_then(|note| now.duration_since(note.since).try_into().ok());
        watched.max(candidate.entry.quiet_for).unwrap_or_default()
    }

    /// Whether the file was read so soon after a change that another could hide behind its stamp, and that time is over.
    pub fn needs_second_hash(&self, candidate: &Candidate, now: Timestamp) -> bool {
        self.note(candidate).is_some_and(|note| !note.sure) && self.quiet_for(candidate, now) >= candidate.entry.tick
    }

    pub fn standing(&self, candidate: &Candidate, options: &SelectOptions, settings: &str, now: Timestamp) -> Standing {
        let delivery = self.deliveries.get(&candidate.url);
        match self.note(candidate) {
            Some(note) if matches!(note.state, FileState::Seen | FileState::Outside) => {}
            Some(note) => {
                let outdated = match note.state {
                    FileState::Delivered => delivery.is_none(),
                    FileState::Skipped => false,
                    _ => note.settings.as_deref() != Some(settings),
                };
                return if outdated { Standing::Due } else { Standing::Done(note.state) };
            }
            None => {}
        }
        if delivery.is_some_and(|delivery| delivery.has_stamp(&candidate.stamp())) {
            return Standing::Done(FileState::Delivered);
        }
        match (&candidate.marker, candidate.marker_entry()) {
            (Some(_), None) if !candidate.is_claimed() => return Standing::AwaitingMarker,
            // A marker older than its file is left from the upload before. Both times are by the store's clock.
            (_, Some(marker)) if marker.modified >= candidate.entry.modified => return Standing::Due,
            _ => {}
        }
        match options.settle.saturating_sub(self.quiet_for(candidate, now)) {
            Duration::ZERO => Standing::Due,
            rest => Standing::Settling(rest),
        }
    }
}
