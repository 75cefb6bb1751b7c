//! What is told of one file.

use jiff::Timestamp;
use serde::Serialize;

use crate::config::Job;
use crate::diagnostic::{Diagnostic, with_arguments};
use crate::ledger::{Delivered, Fate};
use crate::values::counted;

pub const FILE_STATES: [&str; 15] = [
    "due",
    "settling",
    "waiting",
    "loaded",
    "changed",
    "missing",
    "held",
    "kept",
    "replaced",
    "unloaded",
    "skipped",
    "ignored",
    "duplicate",
    "empty",
    "passed over",
];

#[derive(Clone, Debug, Serialize)]
pub struct FileLine {
    pub file: String,
    pub state: &'static str,
    pub reason: String,
    /// Why it was held or left out, if it was.
    #[serde(flatten, serialize_with = "crate::diagnostic::json::code_and_commands")]
    pub problem: Option<Diagnostic>,
    pub size: u64,
    pub modified: Option<Timestamp>,
    #[serde(flatten)]
    pub load: FileLoad,
    /// The listing has it.
    pub is_listed: bool,
    pub url: String,
    /// Changes when the file does.
    pub stamp: String,
}

/// Empty for a version that has not loaded.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct FileLoad {
    #[serde(skip)]
    pub delivery: Option<u64>,
    pub loaded_at: Option<Timestamp>,
    /// Unless they have been taken out.
    pub rows: Option<u64>,
    pub rows_rejected: Option<u64>,
}

/// A state, its reason, and the load that it is about.
pub(super) type Explanation = (&'static str, String, FileLoad);

/// `other_job` has loaded it, if this one has not.
pub(super) fn explain_delivery(job: &Job, own: &Delivered, other_job: Option<&str>) -> Explanation {
    let delivery = &own.delivery;
    let load = FileLoad {
        delivery: Some(delivery.id),
        loaded_at: Some(own.loaded_at),
        rows: (own.fate == Fate::Live).then_some(delivery.rows),
        rows_rejected: Some(delivery.rows_rejected),
    };
    match own.fate {
        Fate::Unloaded => {
            let target = (&*job.argument(), Some(job.select.name(&delivery.url)));
            ("unloaded", with_arguments("its rows were taken out; `ingestd reload` loads it again", target), load)
        }
        Fate::Replaced => ("replaced", "a later version, or a file of the same identity, took its place".into(), load),
        Fate::Live => {
            let place = match (&delivery.part, delivery.partitions.len()) {
                (None, _) if delivery.rows == 0 => "with no rows".into(),
                (None, _) => format!("into {}", job.sink),
                (Some(part), 0) => format!("into {part}"),
                (Some(part), count) => format!("into {part} of {}", counted(count, "partition")),
            };
            let rejected = match delivery.rows_rejected {
                0 => String::new(),
                count => format!(", rejecting {}", counted(count, "row")),
            };
            let by = other_job.map(|name| format!(" by job {name}")).unwrap_or_default();
            ("loaded", format!("at {:.0}{by} {place}{rejected}", own.loaded_at), load)
        }
    }
}
