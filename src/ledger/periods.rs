//! For jobs that expect deliveries: when each file came, and how each period went.

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sql::Value;
use super::{Event, Ledger, Result, from_json, params, to_word};

/// One version of one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub url: String,
    pub stamp: String,
    /// Empty until it has loaded. A name has at most one such version.
    pub hash: String,
    pub arrived_at: Timestamp,
    /// The logical time that selected it, if the job selects by date.
    pub date: Option<Timestamp>,
    pub groups: Vec<(String, Option<String>)>,
    pub identity: Option<String>,
    /// `None` while its rows are not in the sink.
    pub rows: Option<u64>,
    pub is_held: bool,
    /// When it loaded, if it had been held.
    pub freed_at: Option<Timestamp>,
    /// The load that brought its rows, and the id of its delivery. Each is 0 until then.
    #[serde(default)]
    pub load: u64,
    #[serde(default)]
    pub delivery: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PeriodState {
    /// Not complete, and no poll has looked since its deadline.
    Pending,
    OnTime,
    Late,
    Missing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub deadline: Timestamp,
    pub state: PeriodState,
    pub files: u64,
    pub rows: u64,
    /// The last load that brought one of its files, or 0.
    #[serde(default)]
    pub load: u64,
    pub completed_at: Option<Timestamp>,
    /// What it lacks, in words.
    pub lacks: Option<String>,
    /// The first of the values of `each` that have no file.
    pub absent: Vec<String>,
}

impl Ledger {
    fn arrivals_where(&self, condition: &str, values: &[Value]) -> Result<Vec<Arrival>> {
        let query = format!("SELECT arrival FROM arrivals WHERE job = ? AND {condition} ORDER BY arrived_at, url");
        self.database.query(&query, values, from_json)
    }

    /// Those that came, or are dated, at this time or later. Oldest first, as are those of the next two.
    pub fn arrivals_since(&self, job: i64, time: Timestamp) -> Result<Vec<Arrival>> {
        self.arrivals_where("latest >= ?", &params![job, time])
    }

    /// Those of many files, in few queries.
    pub fn arrivals_of_each(&self, job: i64, urls: &[&str]) -> Result<HashMap<String, Vec<Arrival>>> {
        let mut found = HashMap::<_, Vec<_>>::default();
        let query = |marks: &str| {
            format!("SELECT arrival, url FROM arrivals WHERE job = ? AND url IN ({marks}) ORDER BY arrived_at")
        };
        self.database.for_each_in(query, job, urls.iter().copied(), |row| {
            found.entry(row.get(1)?).or_default().push(from_json(row)?);
            Ok(())
        })?;
        Ok(found)
    }

    pub fn arrivals_not_loaded(&self, job: i64) -> Result<Vec<Arrival>> {
        self.arrivals_where("hash = ''", &params![job])
    }

    pub fn save_arrivals(&self, job: i64, remove: &[Arrival], add: &[Arrival]) -> Result<()> {
        if remove.is_empty() && add.is_empty() {
            return Ok(());
        }
        let mut rows = Vec::new();
        for new in add {
            let latest = new.arrived_at.max(new.date.unwrap_or_default());
            rows.push(params![job, &new.url, &new.hash, new.arrived_at, latest, serde_json::to_string(new)?]);
        }
        let transaction = self.write_job(job)?;
        transaction.execute_each(
            "DELETE FROM arrivals WHERE job = ? AND url = ? AND hash = ? AND arrived_at = ?",
            remove.iter().chain(add).map(|old| params![job, &old.url, &old.hash, old.arrived_at]),
        )?;
        transaction.execute_each("INSERT INTO arrivals VALUES (?,?,?,?,?,?) ON CONFLICT DO NOTHING", rows)?;
        transaction.commit()
    }

    fn periods_where(&self, condition: &str, values: &[Value]) -> Result<Vec<Period>> {
        let query = format!("SELECT period FROM periods WHERE job = ? AND {condition}");
        self.database.query(&query, values, from_json)
    }

    /// Newest first, as are the next two.
    pub fn last_periods(&self, job: i64, most: u32) -> Result<Vec<Period>> {
        self.periods_where("deadline >= 0 ORDER BY deadline DESC LIMIT ?", &params![job, most])
    }

    pub fn periods_since(&self, job: i64, time: Timestamp) -> Result<Vec<Period>> {
        self.periods_where("deadline >= ? ORDER BY deadline DESC", &params![job, time])
    }

    pub fn missing_since(&self, job: i64, time: Timestamp) -> Result<Vec<Period>> {
        self.periods_where("deadline >= ? AND state = 'missing' ORDER BY deadline DESC", &params![job, time])
    }

    pub fn save_periods(&self, job: i64, remove: &[Timestamp], add: &[Period], events: &[Event]) -> Result<()> {
        if remove.is_empty() && add.is_empty() {
            return Ok(());
        }
        let mut rows = Vec::new();
        for new in add {
            rows.push(params![job, new.deadline, to_word(new.state)?, serde_json::to_string(new)?]);
        }
        let transaction = self.write_job(job)?;
        transaction.execute_each(
            "DELETE FROM periods WHERE job = ? AND deadline = ?",
            remove.iter().chain(add.iter().map(|period| &period.deadline)).map(|deadline| params![job, *deadline]),
        )?;
        transaction.execute_each("INSERT INTO periods VALUES (?,?,?,?)", rows)?;
        events.iter().try_for_each(|event| self.queue_event(job, event, 0))?;
        transaction.commit()
    }

    pub fn prune_periods(&self, job: i64, before: Timestamp) -> Result<()> {
        let values = params![job, before];
        self.database.execute("DELETE FROM periods WHERE job = ? AND deadline < ?", &values)?;
        self.database.execute("DELETE FROM arrivals WHERE job = ? AND latest < ? AND hash <> ''", &values)?;
        Ok(())
    }
}
