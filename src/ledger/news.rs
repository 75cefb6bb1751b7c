//! What a load's record has to tell: its row in the history, its drift and its event. These enter the ledger in one
//! transaction with the load, whoever takes that in, so a crash after the sink's commit loses none of them.

use super::{Event, Ledger, Result, Run, from_json, params};
use crate::sink::{Drift, Load};

impl Ledger {
    /// Says that the sink had so many loads before the ledger knew of any, so that they are not news.
    pub fn set_past_loads(&self, sink: i64, count: u64) -> Result<()> {
        let set = "UPDATE sinks SET past_loads = ? WHERE id = ? AND last_load = 0";
        self.database.execute(set, params![count, sink]).map(drop)
    }

    /// Says that readers can see every load up to this one, which frees their events.
    pub fn set_finished(&self, sink: i64, load: u64) -> Result<()> {
        let set = "UPDATE sinks SET finished_load = ?1 WHERE id = ?2 AND finished_load < ?1 AND last_load >= ?1";
        self.database.execute(set, params![load, sink]).map(drop)
    }

    pub(super) fn record_news(&self, sink: i64, job: i64, load: &Load) -> Result<()> {
        let past_loads = self.database.number("SELECT past_loads FROM sinks WHERE id = ?", params![sink])?;
        let (is_past, mut event) = (load.number <= past_loads.unsigned_abs(), Event::of(load));
        if load.has_event {
            if load.carried.is_some() {
                let all = "SELECT url FROM deliveries WHERE sink = ? ORDER BY url";
                event.urls = self.database.query(all, params![sink], |row| row.get(0))?;
            }
            // Nothing says which events of the past were delivered. Repeating the job's last one wakes its recipient.
            if is_past {
                self.database.execute("DELETE FROM events WHERE job = ? AND awaited_load > 0", params![job])?;
            }
            self.queue_event(job, &event, load.number)?;
        }
        if is_past {
            return Ok(());
        }
        let (files_loaded, _, bytes) = load.totals();
        let run = Run {
            at: load.at,
            files_loaded,
            rows: event.rows,
            rows_rejected: event.rows_rejected,
            rows_removed: load.rows_removed,
            bytes,
            ..Run::default()
        };
        if run.did_something() {
            self.insert_run(job, &run, load.number)?;
        }
        if !load.drift.is_empty() {
            let changes = serde_json::to_string(&load.drift)?;
            self.database.execute("INSERT INTO drift VALUES (?,?,?)", params![job, load.number, changes])?;
        }
        Ok(())
    }

    /// By load, the drift that the job's alerts have yet to take in.
    pub fn new_drift(&self, job: i64) -> Result<Vec<(u64, Vec<Drift>)>> {
        let query = "SELECT changes, load FROM drift WHERE job = ? ORDER BY load";
        self.database.query(query, params![job], |row| Ok((row.get(1)?, from_json(row)?)))
    }

    pub fn clear_drift(&self, job: i64, loads: impl Iterator<Item = u64>) -> Result<()> {
        self.database.execute_each("DELETE FROM drift WHERE job = ? AND load = ?", loads.map(|load| params![job, load]))
    }
}
