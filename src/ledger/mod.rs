//! The state of every job, in SQLite. Its loads are a cache of the sinks' own records.

mod alerts;
mod files;
mod jobs;
mod loads;
mod migrations;
mod periods;
mod runs;
mod versions;

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Transaction, TransactionBehavior};

pub use alerts::{Backlog, Queued};
pub use files::{FileNote, FileState};
pub use jobs::{Expecting, JobState, LastRun};
pub use loads::{Delivered, Fate, LastDelivery, SinkState};
pub use periods::{Arrival, Period, PeriodState};
pub use runs::Run;
pub use versions::{KeptFor, Version};

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("the ledger: {0}{advice}", advice = advice(.0))]
    Sqlite(#[from] rusqlite::Error),
    #[error("the ledger holds a value that cannot be read: {0}")]
    Value(#[from] serde_json::Error),
    #[error("the ledger has format {0}, which is from a newer ingestd; upgrade this one")]
    TooNew(usize),
}

fn advice(error: &rusqlite::Error) -> &'static str {
    use rusqlite::ErrorCode::*;
    match error.sqlite_error_code() {
        Some(SystemIoFailure | DiskFull | CannotOpen | ReadOnly) => {
            "; check that the state folder has room and is writable"
        }
        Some(DatabaseCorrupt | NotADatabase) => {
            "; remove ledger.sqlite* from the state folder, and the sinks restore it"
        }
        _ => "",
    }
}

pub type Result<T> = std::result::Result<T, LedgerError>;

pub struct Ledger {
    connection: Connection,
}

impl Ledger {
    pub fn open(state_folder: &Path) -> Result<Self> {
        let connection = Connection::open(state_folder.join("ledger.sqlite"))?;
        connection.busy_timeout(Duration::from_secs(60))?;
        // A power cut may lose the last changes, but never the file's integrity, and the sinks restore the loads.
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        let ledger = Self { connection };
        ledger.migrate()?;
        Ok(ledger)
    }

    /// Takes the write lock at once, so that what the transaction reads stays true.
    fn write(&self) -> Result<Transaction<'_>> {
        Ok(Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?)
    }
}

fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}

/// An enum's name in the ledger is its name in JSON.
fn to_word(value: impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_value(value)?.as_str().unwrap_or_default().to_owned())
}

fn from_word<T: serde::de::DeserializeOwned>(word: String) -> Result<T> {
    Ok(serde_json::from_value(word.into())?)
}

/// The value in a row's first column.
fn from_json<T: serde::de::DeserializeOwned>(row: &rusqlite::Row) -> Result<T> {
    Ok(serde_json::from_str(&row.get::<_, String>(0)?)?)
}
