//! What a job carries from one poll to the next.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Ledger, Result, from_json, params};
use crate::diagnostic::Diagnostic;
use crate::schema::ColumnHistory;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobState {
    #[serde(skip)]
    pub id: i64,
    /// Its files whose rows are in the sink, and those rows.
    #[serde(skip)]
    pub totals: (u64, u64),
    /// Where its job file was at its last poll.
    pub file: Option<PathBuf>,
    /// Its earlier load records have these names.
    pub former_names: Vec<String>,
    /// Stands for the `query` that it had at its last poll.
    pub query_hash: Option<String>,
    /// The logical time of its first run.
    pub first_run: Option<Timestamp>,
    /// When a daemon first had it on a cron schedule.
    pub first_scheduled: Option<Timestamp>,
    pub last_good_poll: Option<Timestamp>,
    /// The `start` that the last good poll had.
    pub covered_start: Option<Timestamp>,
    /// The earliest date among the files that a merge has yet to get to. The window reaches back that far.
    pub merge_waits_from: Option<Timestamp>,
    /// The logical times that backfills have covered, in order and apart from each other.
    pub backfilled: Vec<std::ops::Range<Timestamp>>,
    /// When the last sweep of all the job's dates was seen through.
    pub last_wide_poll: Option<Timestamp>,
    pub last_loaded: Option<Timestamp>,
    pub last_run: Option<LastRun>,
    /// The settings that the last snapshot was read with.
    pub snapshot_settings: Option<String>,
    /// Stands for the files and settings of a snapshot that was held for losing too many rows.
    pub shrunk_snapshot: Option<String>,
    /// When the sink was last found to have all its output files. It is unset while it does not.
    pub last_output_check: Option<Timestamp>,
    /// The rows of a snapshot that the sink has lost, which the next one is still measured against.
    pub lost_snapshot_rows: u64,
    /// A rebuild has made some of its loads, and not the last.
    pub is_half_rebuilt: bool,
    /// The `[source] identity` that the ledger has the identities of the job's deliveries under.
    pub identity: Vec<String>,
    /// The ledger knows which of the loaded files have left the source. The sink's records do not tell.
    pub knows_removals: bool,
    /// The hashes of the names that nearly match and that it has warned of, in order.
    pub near_misses: Vec<u64>,
    /// The number of files in the source, while `match` fits none of them and none that has loaded.
    pub unmatched_files: usize,
    /// The paths of loaded files that have changed, and whose dates no poll covers.
    pub changed_files: Vec<String>,
    pub last_pruned: Option<Timestamp>,
    pub expecting: Option<Expecting>,
    /// The columns that its files have had, if it has a recipe. A sink can forget them, and the steps that protect the
    /// sink must not.
    pub columns: Option<ColumnHistory>,
}

/// How far a job's `[expect]` has been followed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Expecting {
    /// Changes with what is expected, and `since` with it: new terms do not judge the past.
    pub terms: String,
    pub since: Timestamp,
    /// Changes with `except_dates`.
    pub exceptions: String,
    /// The sink's last load and delivery that have been matched with arrivals.
    pub last_load: u64,
    pub last_delivery: u64,
    /// Arrivals from this time on bear on periods that are still judged.
    pub needed_from: Timestamp,
    /// Until then the periods stand as they are, unless a file comes.
    pub next_deadline: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastRun {
    pub at: Timestamp,
    pub error: Option<Diagnostic>,
}

impl Ledger {
    /// Jobs of one name are different jobs if they have another source or sink.
    pub fn job(&self, name: &str, source: &str, sink: i64) -> Result<JobState> {
        let key = params![name, source, sink];
        let query = "SELECT state, id, files, rows FROM jobs WHERE name = ? AND source = ? AND sink = ?";
        loop {
            if let Some(found) = self.database.find(query, &key, |row| {
                Ok(JobState { id: row.get(1)?, totals: (row.get(2)?, row.get(3)?), ..from_json(row)? })
            })? {
                return Ok(found);
            }
            self.database
                .execute("INSERT INTO jobs (name, source, sink) VALUES (?,?,?) ON CONFLICT DO NOTHING", &key)?;
        }
    }

    /// The columns that a job of this name and source has had under the sink that it loaded last.
    pub fn columns_under_any_sink(&self, name: &str, source: &str) -> Result<Option<ColumnHistory>> {
        let query = "SELECT state FROM jobs WHERE name = ? AND source = ? ORDER BY id";
        let states: Vec<JobState> = self.database.query(query, params![name, source], from_json)?;
        let known = states.into_iter().filter(|state| state.columns.is_some());
        Ok(known.max_by_key(|state| state.last_loaded).and_then(|state| state.columns))
    }

    /// Leaves the rest of the stored state alone, since another machine may be in charge of that.
    pub fn save_columns(&self, state: &JobState) -> Result<()> {
        let transaction = self.write_job(state.id)?;
        let stored = transaction.find("SELECT state FROM jobs WHERE id = ?", params![state.id], from_json)?;
        write_state(
            transaction,
            &JobState { id: state.id, columns: state.columns.clone(), ..stored.unwrap_or_default() },
        )
    }

    /// The key of each paused job. The monitor makes the keys, and matches them with jobs.
    pub fn pauses(&self) -> Result<Vec<String>> {
        self.database.query("SELECT file FROM pauses", [], |row| row.get(0))
    }

    pub fn set_paused(&self, file: &str, is_paused: bool) -> Result<()> {
        let change = if is_paused {
            "INSERT INTO pauses VALUES (?) ON CONFLICT DO NOTHING"
        } else {
            "DELETE FROM pauses WHERE file = ?"
        };
        self.database.execute(change, params![file]).map(drop)
    }

    /// The number that the last file archived at this path has in its name, or 0.
    pub fn last_archived(&self, job: i64, path: &str) -> Result<u64> {
        let query = "SELECT number FROM archives WHERE job = ? AND path = ?";
        Ok(self.database.find(query, params![job, path], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn set_last_archived(&self, job: i64, path: &str, number: u64) -> Result<()> {
        let save = "INSERT INTO archives VALUES (?,?,?) ON CONFLICT (job, path) DO UPDATE SET number = ?3";
        self.database.execute(save, params![job, path, number]).map(drop)
    }

    pub fn save_job(&self, state: &JobState) -> Result<()> {
        write_state(self.write_job(state.id)?, state)
    }
}

fn write_state(transaction: super::sql::Transaction, state: &JobState) -> Result<()> {
    transaction.execute("UPDATE jobs SET state = ? WHERE id = ?", params![serde_json::to_string(state)?, state.id])?;
    transaction.commit()
}
