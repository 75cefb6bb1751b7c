//! The state of every job, in SQLite or in a PostgreSQL that machines share. Its loads are a cache of the sinks' own
//! records.

mod alerts;
mod claims;
mod deliveries;
mod events;
mod files;
mod jobs;
mod leases;
mod loads;
mod migrations;
mod news;
mod owners;
mod periods;
mod polls;
mod refusals;
mod runs;
mod spool;
mod sql;
mod transfer;
mod versions;

use std::cell::RefCell;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};

pub use alerts::Backlog;
pub use claims::Claim;
pub use deliveries::{By, Delivered, Fate, LastDeliveries, LastDelivery};
pub use events::{Event, EventQueue};
pub use files::{FileNote, FileState};
pub use jobs::{Expecting, JobState, LastRun};
pub use leases::Lease;
pub use loads::SinkState;
pub use owners::{Attribution, Owner};
pub use periods::{Arrival, Period, PeriodState};
pub use polls::{Call, Poll};
pub use runs::Run;
pub use spool::LedgerSpool;
pub use sql::Server;
use sql::{Database, Lane, Row, params};
pub use transfer::Transferred;
pub use versions::{KeptFor, Version};

use crate::diagnostic::{Code, Diagnostic};
use crate::store::StoreError;

pub const LONGEST_SHARED_URL: usize = 2000;
const FILE: &str = "ledger.sqlite";

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("the ledger: {0}")]
    Server(#[from] StoreError),
    #[error("the ledger holds a value of the wrong type in column {0}")]
    Column(usize),
    #[error("the ledger has lost its last changes")]
    WentBack,
    #[error("this node's lease ran out, so its work is left to others")]
    LeaseLost,
    #[error("{0}")]
    Refused(Diagnostic),
    #[error("the ledger holds a value that cannot be read: {0}")]
    Value(#[from] serde_json::Error),
    #[error("the ledger has format {0}, which is from a newer ingestd")]
    TooNew(usize),
}

impl LedgerError {
    fn refused(cause: impl Into<String>, remedy: &str) -> Self {
        Self::Refused(Diagnostic::new(Code::Ledger, cause).advise(remedy))
    }

    pub fn diagnostic(&self) -> Diagnostic {
        use rusqlite::ErrorCode::*;
        let remedy = match self {
            Self::Server(error) => return error.diagnostic().within("the ledger"),
            Self::Refused(reason) => return reason.clone(),
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(SystemIoFailure | DiskFull | CannotOpen | ReadOnly) => Code::StateFolder.usual_remedy(),
                Some(DatabaseCorrupt | NotADatabase) => {
                    "remove ledger.sqlite* from the state folder, and the sinks restore it"
                }
                _ => "",
            },
            Self::WentBack => "the next run restores them from the sink",
            Self::LeaseLost => "if that recurs, raise [state] lease",
            Self::TooNew(_) => "upgrade this one",
            Self::Column(_) | Self::Value(_) => "",
        };
        let problem = Diagnostic::new(Code::Ledger, self.to_string()).advise(remedy);
        if matches!(self, Self::Sqlite(_)) { problem.within("the ledger") } else { problem }
    }
}

pub type Result<T> = std::result::Result<T, LedgerError>;

pub struct Ledger {
    database: Database,
    /// Where it is, if it is shared.
    server: Option<Server>,
    /// How far the database's clock is ahead of ours.
    skew: SignedDuration,
    /// Of the lease that it writes under.
    holder: Option<String>,
    read_ahead: RefCell<deliveries::ReadAhead>,
}

impl Ledger {
    pub fn open(state_folder: &Path) -> Result<Self> {
        let ledger = Self::on(Database::open(&state_folder.join(FILE))?, None);
        ledger.migrate()?;
        Ok(ledger)
    }

    pub fn connect(server: &Server) -> Result<Self> {
        let ledger = Self::on(Database::connect(server, Lane::Work)?, Some(server.clone()));
        ledger.migrate()?;
        let now = ledger.database.find("SELECT NOW", [], |row| row.get::<Timestamp>(0))?;
        Ok(Self { skew: now.unwrap_or_default().duration_since(Timestamp::now()), ..ledger })
    }

    /// Logs in, and changes nothing.
    pub fn probe(server: &Server) -> Result<()> {
        Database::connect(server, Lane::Work)?.format().map(drop)
    }

    fn on(database: Database, server: Option<Server>) -> Self {
        Self { database, server, skew: SignedDuration::ZERO, holder: None, read_ahead: RefCell::default() }
    }

    pub fn is_shared(&self) -> bool {
        self.server.is_some()
    }

    /// The time by the database's clock, for what one machine notes and another compares.
    pub fn now(&self) -> Timestamp {
        self.its_time(Timestamp::now())
    }

    pub fn its_time(&self, ours: Timestamp) -> Timestamp {
        ours.checked_add(self.skew).unwrap_or(ours)
    }

    /// PostgreSQL indexes no value of more than about 2,700 bytes.
    pub fn can_hold(&self, url: &str) -> bool {
        url.len() <= LONGEST_SHARED_URL || !self.is_shared()
    }
}

/// An enum's name in the ledger is its name in JSON.
fn to_word(value: impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_value(value)?.as_str().unwrap_or_default().to_owned())
}

fn from_word<T: serde::de::DeserializeOwned>(word: String) -> Result<T> {
    Ok(serde_json::from_value(word.into())?)
}

/// The value in a row's first column.
fn from_json<T: serde::de::DeserializeOwned>(row: &Row) -> Result<T> {
    Ok(serde_json::from_str(row.get(0)?)?)
}
