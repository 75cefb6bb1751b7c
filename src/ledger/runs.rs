//! The runs that did something or failed. Nothing that decides what loads depends on them.

use jiff::Timestamp;
use serde::Serialize;

use super::{Ledger, Result, Row, params};
use crate::diagnostic::Diagnostic;

/// Bounds the history of a busy job, whatever its age.
const MOST_RUNS: i64 = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Run {
    pub at: Timestamp,
    pub seconds: f64,
    pub files_loaded: u64,
    /// By this run.
    pub files_held: u64,
    pub rows: u64,
    pub rows_rejected: u64,
    pub rows_removed: u64,
    pub bytes: u64,
    #[serde(flatten, serialize_with = "crate::diagnostic::json::error")]
    pub error: Option<Diagnostic>,
    /// How many runs in a row failed in this way and did nothing else. `at` is then the last one's.
    pub times: u64,
}

impl Run {
    pub fn did_something(&self) -> bool {
        self.files_loaded + self.files_held + self.rows_removed > 0
    }

    fn millis(&self) -> i64 {
        (self.seconds * 1000.0) as i64
    }
}

const COLUMNS: &str = "at, millis, files_loaded, files_held, rows, rows_rejected, rows_removed, bytes, error, times";

fn run(row: &Row) -> Result<Run> {
    Ok(Run {
        at: row.get(0)?,
        seconds: row.get::<u64>(1)? as f64 / 1000.0,
        files_loaded: row.get(2)?,
        files_held: row.get(3)?,
        rows: row.get(4)?,
        rows_rejected: row.get(5)?,
        rows_removed: row.get(6)?,
        bytes: row.get(7)?,
        error: row.get(8)?,
        times: row.get(9)?,
    })
}

impl Ledger {
    /// `repeats` says that the run before this one failed too. It takes the place of the rows that its `loads` have
    /// had since their commits, which stay only if their run dies.
    pub fn add_run(&self, job: i64, run: &Run, repeats: bool, loads: &[u64]) -> Result<()> {
        let sink = self.database.number("SELECT sink FROM jobs WHERE id = ?", params![job])?;
        let transaction = self.database.write(("sink", sink))?;
        let own = loads.iter().map(|load| params![job, *load]);
        transaction.execute_each("DELETE FROM runs WHERE job = ? AND load = ?", own)?;
        let last = self.last_run_number(job)?;
        let again = "UPDATE runs SET at = ?, millis = ?, times = times + 1
            WHERE job = ? AND number = ? AND error = ? AND files_loaded + files_held + rows_removed = 0";
        if !repeats
            || run.did_something()
            || transaction.execute(again, params![run.at, run.millis(), job, last, &run.error])? == 0
        {
            self.insert_run(job, run, 0)?;
            transaction
                .execute("DELETE FROM runs WHERE job = ? AND number <= ?", params![job, last + 1 - MOST_RUNS])?;
        }
        transaction.commit()
    }

    fn last_run_number(&self, job: i64) -> Result<i64> {
        self.database.number("SELECT coalesce(max(number), 0) FROM runs WHERE job = ?", params![job])
    }

    /// It belongs in a transaction on the job's sink. `load` is the one load that the row stands for, or 0.
    pub(super) fn insert_run(&self, job: i64, run: &Run, load: u64) -> Result<()> {
        let (number, at, millis) = (self.last_run_number(job)? + 1, run.at, run.millis());
        let [loaded, held, rows, rejected, removed, bytes] =
            [run.files_loaded, run.files_held, run.rows, run.rows_rejected, run.rows_removed, run.bytes];
        let values = params![job, number, load, at, millis, loaded, held, rows, rejected, removed, bytes, &run.error];
        let insert = format!("INSERT INTO runs (job, number, load, {COLUMNS}) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,1)");
        self.database.execute(&insert, values).map(drop)
    }

    /// Newest first.
    pub fn runs(&self, job: i64, most: u32) -> Result<Vec<Run>> {
        let query = format!("SELECT {COLUMNS} FROM runs WHERE job = ? ORDER BY number DESC LIMIT ?");
        self.database.query(&query, params![job, most], run)
    }

    pub fn prune_runs(&self, job: i64, before: Timestamp) -> Result<()> {
        self.database.execute("DELETE FROM runs WHERE job = ? AND at < ?", params![job, before])?;
        Ok(())
    }
}
