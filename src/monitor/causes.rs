//! Each thing that is wrong, with what to do about it, in the same words for `status`, the log, alerts and the console.

use std::fmt;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde::Serialize;

use crate::config::{AlertKind, Settings};
use crate::context::Report;
use crate::diagnostic::{Code, Diagnostic, Problem, SameCause, Target, by_cause, with_arguments};

const SEND_AGAIN: &str = "have it sent again under the same name";

/// A diagnostic as it is shown: with a remedy where one is known, and with its commands completed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Cause {
    /// An alert's kind, or `stalled`, `attention`, `state`, `rejects` or `webhook`.
    pub kind: &'static str,
    pub code: Code,
    pub cause: String,
    pub remedy: String,
}

impl Cause {
    pub(super) fn new(kind: &'static str, problem: &Diagnostic, target: Option<Target>) -> Self {
        let (cause, remedy) = problem.cause_and_remedy(target);
        Self { kind, code: problem.code, cause, remedy }
    }

    /// Gives it this remedy, unless it has one.
    pub(super) fn or(self, remedy: impl Into<String>) -> Self {
        if self.remedy.is_empty() { Self { remedy: remedy.into(), ..self } } else { self }
    }

    /// Of an open alert, whose `subject` is a file, a deadline or a change of columns.
    pub(super) fn of(kind: AlertKind, subject: &str, detail: &Diagnostic, job_file: &Path) -> Self {
        let target = (job_file, None);
        let shown = |kind, problem: &Diagnostic| Self::new(kind, problem, Some(target));
        match kind {
            AlertKind::Config => {
                shown("config", detail).or(with_arguments("`ingestd check` shows every problem", target))
            }
            AlertKind::Failing => shown("failing", detail).or(detail.code.usual_remedy()),
            AlertKind::Events => shown("events", detail).or("they are delivered in order once that is mended"),
            AlertKind::Held => Self::of_held(detail, (job_file, Some(subject))),
            AlertKind::Missing => {
                let cause = format!("the delivery due {subject} is missing: {detail}");
                let remedy = "ask the sender, after a look at `ingestd files`; to excuse one sender take it out of \
                              [expect] each, and to excuse the day add it to except_dates";
                shown("missing", &Diagnostic::new(Code::DeliveryMissing, cause).instruct(remedy))
            }
            AlertKind::Drift => {
                let change =
                    Diagnostic::new(detail.code, format!("the columns changed: {subject} {detail}").trim_end());
                shown("drift", &change).or("the rows have loaded; check that the sink's readers cope")
            }
        }
    }

    /// One for each cause, however many files have it.
    pub fn of_held_files<'a>(held: impl IntoIterator<Item = &'a Problem>, job_file: &Path) -> Vec<Self> {
        let of_group = |alike: &SameCause| {
            let only = alike.files.first().copied().filter(|_| alike.files.len() == 1);
            Self::of_held(&alike.reason.clone().within(alike.subject(" is held")), (job_file, only))
        };
        by_cause(held).iter().map(of_group).collect()
    }

    fn of_held(reason: &Diagnostic, target: Target) -> Self {
        let mut held = Self::new("held", reason, Some(target));
        if reason.exceeds_max_bad_rows {
            let or = if held.remedy.is_empty() { "" } else { ". Or " };
            held.remedy += &format!("{or}{SEND_AGAIN}, or raise [read] max_bad_rows to load its other rows");
        }
        held = held.or(SEND_AGAIN);
        // A copy under another name leaves this one held, to load as well once the job allows it.
        if !reason.commands().any(|verb| verb == "skip") {
            let skip = ". If it is not wanted, or comes again under another name, run `ingestd skip`";
            held.remedy += &with_arguments(skip, target);
        }
        held
    }

    /// Why its files, and the run itself, have failed.
    pub fn of_run(report: &Report, job_file: &Path, settings: &Settings) -> Vec<Self> {
        let of_files = by_cause(&report.failed).into_iter().map(|alike| alike.reason.clone().within(alike.subject("")));
        of_files.chain(report.error.clone()).map(|error| Self::of_failure(&error, job_file, settings)).collect()
    }

    /// SQLite names neither its folder nor, always, that the disk is full, so this adds both.
    pub fn of_failure(error: &Diagnostic, job_file: &Path, settings: &Settings) -> Self {
        let is_of_ledger = error.code == Code::Ledger && settings.shared_ledger.is_none();
        let trouble = (is_of_ledger || error.code == Code::StateFolder).then(|| Self::of_state_folder(settings));
        trouble.flatten().unwrap_or_else(|| {
            let mut error = error.clone();
            if is_of_ledger {
                error.place.context = vec![format!("the ledger in {}", settings.state.display())];
            }
            Self::of(AlertKind::Failing, "", &error, job_file)
        })
    }

    /// Where no remedy is known, a way to find one.
    pub(super) fn or_check(self, job_file: &Path) -> Self {
        self.or(with_arguments("`ingestd check --connect` tries the source and the sink", (job_file, None)))
    }

    /// A full state folder cannot record its own failure, so this tries a write.
    pub fn of_state_folder(settings: &Settings) -> Option<Self> {
        let error = try_write(&settings.state).err().filter(|error| error.kind() != ErrorKind::NotFound)?;
        Some(Self::of_folder("the state folder", &settings.state, &error))
    }

    /// Tries a write into a local sink. Only a full disk counts, since the user who asks may have other rights than
    /// the daemon.
    pub fn of_full_sink(folder: &Path) -> Option<Self> {
        let error = try_write(folder).err().filter(|error| Code::of_io(error) == Code::DiskFull)?;
        Some(Self::of_folder("the sink", folder, &error))
    }

    fn of_folder(name: &str, folder: &Path, error: &io::Error) -> Self {
        let (code, folder) = (Code::of_io(error), folder.display());
        let cause = match error.kind() {
            ErrorKind::StorageFull => format!("{name} {folder} is full"),
            _ => format!("{name} {folder} cannot be written: {error}"),
        };
        Self::new("state", &Diagnostic::new(code, cause), None).or(code.usual_remedy()).or("check its disk")
    }
}

impl From<Cause> for Diagnostic {
    fn from(cause: Cause) -> Self {
        Self::new(cause.code, cause.cause).advise(cause.remedy)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.cause, if self.remedy.is_empty() { "" } else { "; " }, self.remedy)
    }
}

fn try_write(folder: &Path) -> io::Result<()> {
    tempfile::tempfile_in(folder)?.write_all(&[1; 64 << 10])
}
