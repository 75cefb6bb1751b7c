//! One run of one job: the only place that knows the order of the stages.
//!
//! These calls block. They run on a thread of their own, and hand network calls to the runtime.

mod actions;
mod after;
mod append;
mod arrivals;
mod backfill;
mod cluster;
mod column_checks;
mod commit;
mod coverage;
mod dated_pattern;
mod dates;
mod fetch;
mod history;
mod inspect;
mod listed_source;
mod logins;
mod look;
mod losses;
mod mailbox;
mod merge;
mod name_pattern;
mod notes;
mod outputs;
mod overdue;
mod overlap;
mod pass;
mod periods;
mod poll;
mod probe;
mod reader;
mod records;
mod remote_blob;
mod report;
mod restore;
mod room;
mod session;
mod share;
mod snapshot;
mod spool;
mod suggest;
mod triage;
mod turn;
mod twins;
mod unit;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use tokio::runtime::Handle;

pub use actions::{Action, act, reset_schema};
pub use backfill::{backfill, check_backfill, reload_dates};
pub use cluster::calls;
pub use coverage::covered_until;
pub use dated_pattern::selection_of;
pub use inspect::{FILE_STATES, FileLine, files, passed_over_because, versions};
pub use listed_source::ListedSource;
pub use logins::allow_logins;
pub use look::{FileRead, Files, Look, Sample, look, matching_files, subfolders};
pub use name_pattern::{generalise, same_shape};
pub use notes::log as log_note;
pub use periods::outstanding;
pub use poll::run;
pub use probe::{probe, probe_database};
pub use records::{SchemaHistory, rejects, schema_history};
pub use report::{Fault, Progress, Report};
pub(crate) use session::{create_private_folder, ledger_of};
pub use suggest::{agreed, is_data_file, suggested_setting};
pub use turn::Turn;
pub use unit::Output;

use crate::config::{BrokenJob, Job, Settings};
pub use crate::diagnostic::Problem;
use crate::diagnostic::{Code, Diagnostic};
use crate::ledger::{Ledger, LedgerError};
use crate::select::Window;
use crate::sink::SinkError;
use crate::store::StoreError;

/// What a run has from its surroundings.
#[derive(Clone)]
pub struct Context {
    pub settings: Arc<Settings>,
    pub runtime: Handle,
    pub progress: Arc<Progress>,
    /// Set to end the run at the next batch, without committing what is under way.
    pub stop: Arc<AtomicBool>,
    /// The other jobs of the same config, which `after` waits for.
    pub siblings: Arc<[Arc<Job>]>,
    pub broken_siblings: Arc<[BrokenJob]>,
    /// Without one, a run loads all that is due.
    pub turn: Option<Arc<dyn Turn>>,
    /// Kept from one run to the next, since opening one is a good part of a poll that finds nothing.
    pub idle_ledgers: Arc<Mutex<Vec<Ledger>>>,
}

impl Context {
    pub fn new(settings: Arc<Settings>, runtime: Handle) -> Self {
        let (progress, stop, siblings, broken_siblings, turn, idle_ledgers) = Default::default();
        Self { settings, runtime, progress, stop, siblings, broken_siblings, turn, idle_ledgers }
    }

    fn check_stop(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(Error::Stopped) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    /// Cover this one logical time, rather than the job's window.
    pub at: Option<Timestamp>,
    /// Wait once for files that are settling.
    pub wait: bool,
    /// Cover these logical times instead.
    pub dates: Option<Window>,
    /// A daemon's run, which another machine's poll may have made needless.
    pub is_scheduled: bool,
    /// It is needless only if that poll began at this time or later.
    pub asked_at: Option<Timestamp>,
}

impl Request {
    /// What it covers, if that is not the job's own window.
    fn other_window(&self) -> Option<Window> {
        self.dates.or(self.at.map(Window::at))
    }
}

/// Why a run ended early. None of these holds a file: the next run tries again.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    Source(#[from] StoreError),
    Sink(#[from] SinkError),
    Spool(StoreError),
    Ledger(#[from] LedgerError),
    State(std::io::Error),
    /// The source or the sink has refused the login, which is not being tried for now.
    LoginPaused {
        stage: &'static str,
        reason: Diagnostic,
    },
    /// In a merge, a load would pass a file that has just failed.
    OutOfOrder,
    /// A panic, with its message.
    Bug(String),
    Stopped,
    Refused(Diagnostic),
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.diagnostic().fmt(f)
    }
}

impl Error {
    pub fn diagnostic(&self) -> Diagnostic {
        match self {
            Self::Source(error) => error.diagnostic().within("the source"),
            Self::Sink(error) => error.diagnostic(),
            Self::Spool(error) => error.diagnostic().within("the spool"),
            Self::Ledger(error) => error.diagnostic(),
            Self::State(error) => Diagnostic::new(Code::StateFolder, error.to_string()).within("the state folder"),
            Self::LoginPaused { reason, .. } | Self::Refused(reason) => reason.clone(),
            Self::OutOfOrder => Diagnostic::new(Code::Refused, "an earlier file has not loaded"),
            Self::Bug(panic) => {
                Diagnostic::new(Code::Bug, format!("ingestd has failed by a fault of its own ({panic})"))
                    .advise("nothing is lost, so please report it")
            }
            Self::Stopped => Diagnostic::new(Code::Other, "stopped"),
        }
    }

    /// The remedy may be empty.
    fn refused(cause: impl Into<String>, remedy: &'static str) -> Self {
        Self::Refused(Diagnostic::new(Code::Refused, cause).instruct(remedy))
    }

    /// Turns a panic in `work` into an error, so that it is recorded and told like any other failure.
    fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Self::Bug(message.unwrap_or("a panic").to_owned()))
        })
    }

    fn fault(&self) -> Fault {
        let of_store = |error: &StoreError| match error {
            StoreError::LoginRefused(_) => "login",
            StoreError::Unavailable(_) => "unavailable",
            StoreError::NotFound(_) => "not_found",
            StoreError::Refused(_) | StoreError::Diagnosed(_) => "refused",
            StoreError::Changed(_) | StoreError::AlreadyExists(_) => "other",
        };
        let (stage, kind) = match self {
            Self::Source(error) => ("source", of_store(error)),
            Self::Sink(SinkError::Store(error)) => ("sink", of_store(error)),
            Self::Sink(_) => ("sink", "other"),
            Self::Spool(error) => ("spool", of_store(error)),
            Self::Ledger(_) | Self::State(_) => ("state", "other"),
            Self::LoginPaused { stage, .. } => (*stage, "login"),
            Self::Refused(_) | Self::OutOfOrder => ("run", "refused"),
            Self::Bug(_) => ("run", "other"),
            Self::Stopped => ("run", "stopped"),
        };
        Fault { stage, kind }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
