//! Each job's part in a sink. A load belongs to the job with the name and source in its record.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::{JobState, Ledger, Result, Row, params};
use crate::sink::{Load, Memory, Mode};
use crate::values::natural_order;

/// The tables whose rows go with their job.
const JOB_TABLES: [&str; 6] = ["files", "runs", "arrivals", "periods", "polls", "archives"];

/// A job that writes to a sink, or has done so.
#[derive(Clone, Debug, Default)]
pub struct Owner {
    pub id: i64,
    pub name: String,
    pub source: String,
    /// Its state, as JSON. Few questions need it.
    state: String,
    /// The number of its last load, or 0.
    pub last_load: u64,
    pub first_loaded: Option<Timestamp>,
    pub last_loaded: Option<Timestamp>,
    /// Of all that it has loaded, the last in name order.
    pub greatest_url: Option<String>,
    /// Its live deliveries, and their rows.
    pub files: u64,
    pub rows: u64,
}

impl Owner {
    pub fn state(&self) -> JobState {
        serde_json::from_str(&self.state).unwrap_or_default()
    }

    pub fn has_run(&self) -> bool {
        self.state().last_run.is_some()
    }
}

/// Who made the loads that a ledger of the first release has taken in without asking.
#[derive(Default)]
pub struct Attribution {
    /// By name and source.
    jobs: BTreeMap<(String, String), Loads>,
    last_delivery: u64,
}

struct Loads {
    first_at: Timestamp,
    last: Load,
    delivery_ids: Vec<RangeInclusive<u64>>,
}

impl Attribution {
    /// Takes loads in order. Each stands for those that were left out before it too.
    pub fn add(&mut self, mut load: Load) {
        let first = self.last_delivery + 1;
        self.last_delivery = load.added.drain(..).map(|added| added.id).fold(self.last_delivery, u64::max);
        let key = (load.job.clone(), load.source.clone());
        let earlier = self.jobs.remove(&key).map(|earlier| (earlier.first_at, earlier.delivery_ids));
        let (first_at, mut delivery_ids) = earlier.unwrap_or((load.at, Vec::new()));
        delivery_ids.push(first..=self.last_delivery);
        self.jobs.insert(key, Loads { first_at, last: load, delivery_ids });
    }

    /// Gives the last job that was added all deliveries up to this one.
    pub fn extend_to(&mut self, last_delivery: u64) {
        let latest = self.jobs.values_mut().max_by_key(|loads| loads.last.number);
        latest.into_iter().for_each(|loads| loads.delivery_ids.push(self.last_delivery + 1..=last_delivery));
    }
}

fn greatest<'a>(urls: impl IntoIterator<Item = &'a String>) -> Option<String> {
    urls.into_iter().max_by(|first, second| natural_order(first, second)).cloned()
}

impl Ledger {
    /// In the order of their last loads.
    pub fn owners(&self, sink: i64) -> Result<Vec<Owner>> {
        let query = "SELECT id, name, source, state, last_load, first_loaded, last_loaded, greatest_url, files, rows
            FROM jobs WHERE sink = ? ORDER BY last_load, id";
        self.database.query(query, params![sink], |row| {
            Ok(Owner {
                id: row.get(0)?,
                name: row.get(1)?,
                source: row.get(2)?,
                state: row.get(3)?,
                last_load: row.get(4)?,
                first_loaded: row.get(5)?,
                last_loaded: row.get(6)?,
                greatest_url: row.get(7)?,
                files: row.get(8)?,
                rows: row.get(9)?,
            })
        })
    }

    /// What each job of the sink remembers of its columns, by id and in the order of their last loads.
    pub fn memories(&self, sink: i64) -> Result<Vec<(i64, Memory)>> {
        let query = "SELECT id, memory FROM jobs WHERE sink = ? AND memory IS NOT NULL ORDER BY last_load";
        self.database.query(query, params![sink], |row| Ok((row.get(0)?, serde_json::from_str(row.get(1)?)?)))
    }

    /// Counts a load for its job, and gives that job's id. It belongs in the transaction that applies the load, before
    /// the removed deliveries are marked.
    pub(super) fn credit_owner(&self, sink: i64, load: &Load) -> Result<i64> {
        let job = self.job(&load.job, &load.source, sink)?.id;
        if load.mode == Mode::Snapshot {
            self.database.execute("UPDATE jobs SET files = 0, rows = 0 WHERE sink = ?", params![sink])?;
        }
        let debit = "UPDATE jobs SET files = jobs.files - 1, rows = jobs.rows - gone.rows FROM deliveries gone
            WHERE gone.sink = ? AND gone.id = ? AND gone.fate = 'live' AND jobs.id = gone.job";
        self.database.execute_each(debit, load.removed.iter().map(|removed| params![sink, removed.id]))?;
        let before =
            self.database.find("SELECT greatest_url FROM jobs WHERE id = ?", params![job], |row| row.get(0))?;
        let before: Option<String> = before.flatten();
        let url = greatest(load.added.iter().map(|new| &new.url).chain(&before));
        self.save_last_load(job, load, load.at, url)?;
        let (files, rows, _) = load.totals();
        self.database
            .execute("UPDATE jobs SET files = files + ?, rows = rows + ? WHERE id = ?", params![files, rows, job])?;
        Ok(job)
    }

    fn save_last_load(&self, job: i64, load: &Load, first: Timestamp, greatest_url: Option<String>) -> Result<()> {
        let save = "UPDATE jobs SET last_load = ?, first_loaded = coalesce(first_loaded, ?),
            last_loaded = coalesce(?, last_loaded), greatest_url = ?, memory = ? WHERE id = ?";
        // A rebuild says nothing of what the source has sent lately.
        let (memory, last) = (serde_json::to_string(&load.memory)?, (!load.rebuilds).then_some(load.at));
        self.database.execute(save, params![load.number, first, last, &greatest_url, memory, job]).map(drop)
    }

    pub(super) fn forget_owners(&self, sink: i64) -> Result<()> {
        let reset = "UPDATE jobs SET last_load = 0, first_loaded = NULL, last_loaded = NULL, greatest_url = NULL,
            memory = NULL, files = 0, rows = 0 WHERE sink = ?";
        self.database.execute(reset, params![sink]).map(drop)
    }

    /// Does nothing if another process has come first.
    pub fn attribute(&self, sink: i64, attribution: Attribution) -> Result<()> {
        let transaction = self.database.write(("sink", sink))?;
        if self.owners(sink)?.iter().any(|owner| owner.last_load > 0) {
            return Ok(());
        }
        self.forget_owners(sink)?;
        for ((name, source), Loads { first_at, last, delivery_ids }) in attribution.jobs {
            let job = self.job(&name, &source, sink)?.id;
            let ranges = delivery_ids.iter().map(|ids| params![job, sink, *ids.start(), *ids.end()]);
            transaction.execute_each("UPDATE deliveries SET job = ? WHERE sink = ? AND id >= ? AND id <= ?", ranges)?;
            let (mut url, mut files, mut rows) = (None, 0u64, 0u64);
            let own = "SELECT url, rows, fate FROM deliveries WHERE sink = ? AND job = ?";
            transaction.for_each(own, params![sink, job], |row: &Row| {
                url = greatest([&row.get(0)?].into_iter().chain(&url));
                if row.get::<&str>(2)? == "live" {
                    (files, rows) = (files + 1, rows + row.get::<u64>(1)?);
                }
                Ok(())
            })?;
            self.save_last_load(job, &last, first_at, url)?;
            transaction.execute("UPDATE jobs SET files = ?, rows = ? WHERE id = ?", params![files, rows, job])?;
        }
        transaction.commit()
    }

    /// Makes one job of two, with the state and the notes of `kept` and the loads of both.
    pub fn merge_owners(&self, sink: i64, kept: &Owner, other: &Owner, name: &str) -> Result<()> {
        self.read_ahead.take();
        let transaction = self.database.write(("sink", sink))?;
        if other.last_load > 0 {
            let hand_over = "UPDATE deliveries SET job = ? WHERE sink = ? AND job = ?";
            transaction.execute(hand_over, params![kept.id, sink, other.id])?;
            let mut memories = self.memories(sink)?;
            memories.retain(|(id, _)| [kept.id, other.id].contains(id));
            let (_, mut memory) = memories.pop().unwrap_or_default();
            memories.iter().for_each(|(_, earlier)| memory.forget_spellings_unlike(earlier));
            let merge =
                "UPDATE jobs SET last_load = ?, first_loaded = ?, last_loaded = ?, memory = ?, greatest_url = ?,
                files = files + ?, rows = rows + ? WHERE id = ?";
            let first = kept.first_loaded.into_iter().chain(other.first_loaded).min().unwrap_or_default();
            let (number, last) =
                (kept.last_load.max(other.last_load), kept.last_loaded.max(other.last_loaded).unwrap_or_default());
            let (memory, url) =
                (serde_json::to_string(&memory)?, greatest(kept.greatest_url.iter().chain(&other.greatest_url)));
            transaction.execute(merge, params![number, first, last, memory, &url, other.files, other.rows, kept.id])?;
        }
        for table in ["events", "drift"] {
            transaction.execute(&format!("UPDATE {table} SET job = ? WHERE job = ?"), params![kept.id, other.id])?;
        }
        for table in JOB_TABLES {
            transaction.execute(&format!("DELETE FROM {table} WHERE job = ?"), params![other.id])?;
        }
        transaction.execute("DELETE FROM jobs WHERE id = ?", params![other.id])?;
        transaction.execute("UPDATE jobs SET name = ? WHERE id = ?", params![name, kept.id])?;
        transaction.commit()
    }
}
