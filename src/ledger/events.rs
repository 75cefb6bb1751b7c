//! Each job's events that wait for its `[on_load]`, in order. One leaves only when it has been delivered.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{JobState, Ledger, Result, Row, from_json, params};
use crate::diagnostic::Diagnostic;
use crate::sink::Load;

/// The ledger stores it as JSON, so its keys must stay as they are.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub id: String,
    pub load: u64,
    pub at: Timestamp,
    /// Of the period that is complete, if that is what the event is about.
    pub deadline: Option<Timestamp>,
    pub urls: Vec<String>,
    pub rows: u64,
    pub rows_rejected: u64,
    pub rows_removed: u64,
    /// The files that were written, below the sink.
    pub paths: Vec<String>,
}

impl Event {
    /// It follows from the record alone, so whoever takes that in makes the same one. The token differs by sink.
    pub(super) fn of(load: &Load) -> Self {
        Self {
            id: format!("load-{}-{}", load.number, load.token),
            load: load.number,
            at: load.at,
            deadline: None,
            urls: load.added.iter().map(|new| new.url.clone()).collect(),
            rows: load.totals().1,
            rows_rejected: load.added.iter().map(|new| new.rows_rejected).sum(),
            rows_removed: load.rows_removed,
            paths: load.publish.iter().map(|publication| publication.path.clone()).collect(),
        }
    }
}

/// One job's events that can be delivered.
#[derive(Clone, Debug)]
pub struct EventQueue {
    pub job: i64,
    pub name: String,
    pub source: String,
    pub sink: String,
    /// Where the job's file was at its last poll.
    pub file: Option<PathBuf>,
    pub events: u64,
    pub since: Timestamp,
    /// The place of the newest.
    pub end: i64,
    /// Why the last attempt failed.
    pub error: Option<Diagnostic>,
}

/// An event waits until readers can see its load, which after a crash takes a run that finishes it.
const READY: &str = "events JOIN jobs ON jobs.id = events.job JOIN sinks ON sinks.id = jobs.sink
    WHERE awaited_load <= finished_load";

impl Ledger {
    /// It belongs in the transaction that records what the event is about.
    pub(super) fn queue_event(&self, job: i64, event: &Event, awaited_load: u64) -> Result<()> {
        let insert = "INSERT INTO events (job, awaited_load, queued_at, event) VALUES (?,?,NOW,?)";
        self.database.execute(insert, params![job, awaited_load, serde_json::to_string(event)?]).map(drop)
    }

    /// The one that has waited longest comes first.
    pub fn event_queues(&self) -> Result<Vec<EventQueue>> {
        let query = format!(
            "SELECT jobs.state, jobs.id, name, source, identity, count(*), min(queued_at), max(events.id), max(error)
            FROM {READY} GROUP BY jobs.id, sinks.id ORDER BY min(events.id)"
        );
        self.database.query(&query, [], |row: &Row| {
            Ok(EventQueue {
                file: from_json::<JobState>(row)?.file,
                job: row.get(1)?,
                name: row.get(2)?,
                source: row.get(3)?,
                sink: row.get(4)?,
                events: row.get(5)?,
                since: row.get(6)?,
                end: row.get(7)?,
                error: row.get(8)?,
            })
        })
    }

    /// The first one with its place, unless all that the queue had when it was read are gone.
    pub fn next_event(&self, queue: &EventQueue) -> Result<Option<(i64, Event)>> {
        let query =
            format!("SELECT event, events.id FROM {READY} AND job = ? AND events.id <= ? ORDER BY events.id LIMIT 1");
        self.database.find(&query, params![queue.job, queue.end], |row| Ok((row.get(1)?, from_json(row)?)))
    }

    pub fn event_delivered(&self, place: i64) -> Result<()> {
        self.database.execute("DELETE FROM events WHERE id = ?", params![place]).map(drop)
    }

    pub fn event_failed(&self, place: i64, error: &Diagnostic) -> Result<()> {
        self.database.execute("UPDATE events SET error = ? WHERE id = ?", params![error.to_stored(), place]).map(drop)
    }
}
