//! Why a run ends early.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::diagnostic::{Code, Diagnostic};
use crate::ledger::LedgerError;
use crate::sink::SinkError;
use crate::store::StoreError;

/// Where and how a run failed, in words that are few enough to label a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub stage: &'static str,
    pub kind: &'static str,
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
            Self::Bug(panic) => {
                Diagnostic::new(Code::Bug, format!("ingestd has failed by a fault of its own ({panic})"))
                    .advise("nothing is lost, so please report it")
            }
            Self::Stopped => Diagnostic::new(Code::Other, "stopped"),
        }
    }

    /// The remedy may be empty.
    pub(crate) fn refused(cause: impl Into<String>, remedy: &'static str) -> Self {
        Self::Refused(Diagnostic::new(Code::Refused, cause).instruct(remedy))
    }

    /// Turns a panic in `work` into an error, so that it is recorded and told like any other failure.
    pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Self::Bug(message.unwrap_or("a panic").to_owned()))
        })
    }

    pub(super) fn fault(&self) -> Fault {
        let of_store = |error: &StoreError| match error {
            StoreError::LoginRefused(_) => "login",
            StoreError::Unavailable(_) => "unavailable",
            StoreError::NotFound(_) => "not_found",
            StoreError::Refused(_) => "refused",
            StoreError::Changed(_) | StoreError::AlreadyExists(_) => "other",
        };
        let (stage, kind) = match self {
            Self::Source(error) => ("source", of_store(error)),
            Self::Sink(SinkError::Store(error)) => ("sink", of_store(error)),
            Self::Sink(_) => ("sink", "other"),
            Self::Spool(error) => ("spool", of_store(error)),
            Self::Ledger(_) | Self::State(_) => ("state", "other"),
            Self::LoginPaused { stage, .. } => (*stage, "login"),
            Self::Refused(_) => ("run", "refused"),
            Self::Bug(_) => ("run", "other"),
            Self::Stopped => ("run", "stopped"),
        };
        Fault { stage, kind }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
