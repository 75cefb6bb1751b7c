//! The cache of each sink's load records.

use foldhash::HashMap;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{Ledger, Result, from_word, timestamp, to_word};
use crate::sink::{Delivery, Load, Mode, Removal};

#[derive(Clone, Debug)]
pub struct SinkState {
    pub id: i64,
    pub last_load: u64,
    pub last_token: String,
    pub last_delivery: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    /// Its rows are in the sink.
    Live,
    Replaced,
    Unloaded,
}

#[derive(Clone, Debug)]
pub struct Delivered {
    pub delivery: Delivery,
    pub load: u64,
    pub loaded_at: Timestamp,
    pub fate: Fate,
}

/// What a poll needs to know of a name's latest delivery: its stamp, as a hash since there can be millions.
#[derive(Clone, Debug)]
pub struct LastDelivery([u8; 16]);

impl LastDelivery {
    pub fn new(stamp: Option<&str>) -> Self {
        Self(stamp.map_or(0, |stamp| xxh3_128(stamp.as_bytes())).to_ne_bytes())
    }

    pub fn has_stamp(&self, stamp: &str) -> bool {
        self.0 == Self::new(Some(stamp)).0
    }
}

const COLUMNS: &str =
    "id, url, size, hash, stamp, identity, part, first_row, rows, rows_rejected, load, loaded_at, fate, partitions";

fn delivered(row: &Row) -> Result<Delivered> {
    let count = |index| row.get::<_, i64>(index).map(i64::unsigned_abs);
    let delivery = Delivery {
        id: count(0)?,
        url: row.get(1)?,
        size: count(2)?,
        hash: row.get(3)?,
        stamp: row.get(4)?,
        identity: row.get(5)?,
        part: row.get(6)?,
        first_row: count(7)?,
        rows: count(8)?,
        rows_rejected: count(9)?,
        partitions: serde_json::from_str(&row.get::<_, String>(13)?)?,
    };
    Ok(Delivered { delivery, load: count(10)?, loaded_at: timestamp(row.get(11)?), fate: from_word(row.get(12)?)? })
}

impl Ledger {
    pub fn sink(&self, identity: &str) -> Result<SinkState> {
        let query = "SELECT id, last_load, last_token, last_delivery FROM sinks WHERE identity = ?";
        let state = |row: &Row| {
            let count = |index| row.get::<_, i64>(index).map(i64::unsigned_abs);
            Ok(SinkState { id: row.get(0)?, last_load: count(1)?, last_token: row.get(2)?, last_delivery: count(3)? })
        };
        if let Some(known) = self.connection.query_row(query, [identity], state).optional()? {
            return Ok(known);
        }
        self.connection.execute("INSERT OR IGNORE INTO sinks (identity) VALUES (?)", [identity])?;
        Ok(self.connection.query_row(query, [identity], state)?)
    }

    /// Drops what the ledger believed of a sink that has turned out otherwise.
    pub fn forget_loads(&self, sink: i64) -> Result<()> {
        let transaction = self.write()?;
        transaction.execute("DELETE FROM deliveries WHERE sink = ?", [sink])?;
        transaction.execute("DELETE FROM files WHERE state NOT IN ('skipped', 'outside') AND job IN (SELECT id FROM jobs WHERE sink = ?)", [sink])?;
        transaction
            .execute("UPDATE sinks SET last_load = 0, last_token = '', last_delivery = 0 WHERE id = ?", [sink])?;
        Ok(transaction.commit()?)
    }

    /// Takes in the sink's next load. One that another process has taken in already changes nothing.
    pub fn apply(&self, sink: i64, load: &Load) -> Result<()> {
        let transaction = self.write()?;
        let last_delivery = load.added.iter().map(|delivery| delivery.id as i64).max().unwrap_or(0);
        let advance = "UPDATE sinks SET last_load = ?1, last_token = ?2, last_delivery = max(last_delivery, ?3) WHERE id = ?4 AND last_load = ?1 - 1";
        if transaction.execute(advance, params![load.number as i64, load.token, last_delivery, sink])? == 0 {
            return Ok(());
        }
        if load.mode == Mode::Snapshot {
            transaction.execute("DELETE FROM deliveries WHERE sink = ?", [sink])?;
        }
        for removed in &load.removed {
            let fate = to_word(if removed.why == Removal::Unloaded { Fate::Unloaded } else { Fate::Replaced })?;
            transaction
                .prepare_cached("UPDATE deliveries SET fate = ? WHERE sink = ? AND id = ?")?
                .execute(params![fate, sink, removed.id as i64])?;
        }
        for moved in &load.moved {
            let mut update =
                transaction.prepare_cached("UPDATE deliveries SET first_row = ? WHERE sink = ? AND id = ?")?;
            update.execute(params![moved.first_row as i64, sink, moved.id as i64])?;
        }
        {
            let mut insert = transaction.prepare(&format!(
                "INSERT INTO deliveries (sink, {COLUMNS}) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,'live',?)"
            ))?;
            for new in &load.added {
                let [id, size, first_row, rows, rejected, number] =
                    [new.id, new.size, new.first_row, new.rows, new.rows_rejected, load.number]
                        .map(|count| count as i64);
                let at = load.at.as_millisecond();
                insert.execute(params![
                    sink,
                    id,
                    new.url,
                    size,
                    new.hash,
                    new.stamp,
                    new.identity,
                    new.part,
                    first_row,
                    rows,
                    rejected,
                    number,
                    at,
                    serde_json::to_string(&new.partitions)?
                ])?;
            }
        }
        Ok(transaction.commit()?)
    }

    pub fn last_deliveries(&self, sink: i64) -> Result<HashMap<String, LastDelivery>> {
        let mut query = self.connection.prepare("SELECT url, stamp FROM deliveries WHERE sink = ? ORDER BY id")?;
        let rows =
            query.query_map([sink], |row| Ok((row.get(0)?, LastDelivery::new(row.get_ref(1)?.as_str_or_null()?))))?;
        // A table that grows row by row hashes each name again and again.
        let rows = rows.collect::<rusqlite::Result<Vec<_>>>()?;
        Ok(rows.into_iter().collect())
    }

    /// Oldest first.
    pub fn deliveries_of(&self, sink: i64, url: &str) -> Result<Vec<Delivered>> {
        self.deliveries_where("INDEXED BY deliveries_by_url WHERE sink = ? AND url = ? ORDER BY id", sink, url)
    }

    pub fn live_with_hash(&self, sink: i64, hash: &str) -> Result<Option<Delivered>> {
        Ok(self
            .deliveries_where(
                "INDEXED BY deliveries_by_hash WHERE sink = ? AND hash = ? AND fate = 'live' LIMIT 1",
                sink,
                hash,
            )?
            .pop())
    }

    pub fn live_with_identity(&self, sink: i64, identity: &str) -> Result<Vec<Delivered>> {
        self.deliveries_where(
            "INDEXED BY deliveries_by_identity WHERE sink = ? AND identity = ? AND fate = 'live' ORDER BY id",
            sink,
            identity,
        )
    }

    /// In row order.
    pub fn live_in_part(&self, sink: i64, part: &str) -> Result<Vec<Delivered>> {
        self.deliveries_where(
            "INDEXED BY deliveries_by_part WHERE sink = ? AND part = ? AND fate = 'live' ORDER BY first_row",
            sink,
            part,
        )
    }

    /// Those with a higher id that loaded at this time or later, oldest first.
    pub fn deliveries_after(&self, sink: i64, id: u64, since: Timestamp) -> Result<Vec<Delivered>> {
        let query =
            format!("SELECT {COLUMNS} FROM deliveries WHERE sink = ? AND id > ? AND loaded_at >= ? ORDER BY id");
        self.connection.prepare(&query)?.query_and_then([sink, id as i64, since.as_millisecond()], delivered)?.collect()
    }

    fn deliveries_where(&self, condition: &str, sink: i64, value: &str) -> Result<Vec<Delivered>> {
        let mut query = self.connection.prepare_cached(&format!("SELECT {COLUMNS} FROM deliveries {condition}"))?;
        query.query_and_then(params![sink, value], delivered)?.collect()
    }

    /// The number of live deliveries, and of their rows.
    pub fn totals(&self, sink: i64) -> Result<(u64, u64)> {
        let query = "SELECT count(*), coalesce(sum(rows), 0) FROM deliveries WHERE sink = ? AND fate = 'live'";
        Ok(self.connection.query_row(query, [sink], |row| {
            Ok((row.get::<_, i64>(0)?.unsigned_abs(), row.get::<_, i64>(1)?.unsigned_abs()))
        })?)
    }
}
