//! The cache of each sink's load records.

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::sql::{VALUES_PER_QUERY, Value};
use super::{Ledger, LedgerError, Result, Row, from_word, params, to_word};
use crate::sink::{Checksum, Delivery, Load, Mode, Removal};

#[derive(Clone, Debug, Default)]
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
    /// Set once `after` has begun to remove the file from the source. It tells that copy from a later one with the same
    /// bytes, and is empty when the copy has gone.
    pub removed_copy: Option<String>,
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

/// What deliveries are looked up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum By {
    Url,
    Hash,
    Identity,
    Part,
}

impl By {
    fn column(self) -> &'static str {
        match self {
            Self::Url => "url",
            Self::Hash => "hash",
            Self::Identity => "identity",
            Self::Part => "part",
        }
    }

    /// Each gives the value, then a delivery.
    fn query(self, values: usize) -> String {
        let (column, marks) = (self.column(), vec!["?"; values].join(","));
        let from = format!("deliveries INDEXED BY deliveries_by_{column} WHERE sink = ? AND {column} IN ({marks})");
        match self {
            Self::Url => format!("SELECT {column}, {COLUMNS} FROM {from} ORDER BY id"),
            Self::Identity => format!("SELECT {column}, {COLUMNS} FROM {from} AND fate = 'live' ORDER BY id"),
            Self::Part => format!("SELECT {column}, {COLUMNS} FROM {from} AND fate = 'live' ORDER BY first_row"),
            // One is enough, and a file that never changes may have thousands of twins.
            Self::Hash if values == 1 => format!("SELECT {column}, {COLUMNS} FROM {from} AND fate = 'live' LIMIT 1"),
            Self::Hash => format!(
                "SELECT {column}, {COLUMNS} FROM deliveries
                 WHERE (sink, id) IN (SELECT sink, min(id) FROM {from} AND fate = 'live' GROUP BY sink, hash)"
            ),
        }
    }
}

/// Answers that are good until the deliveries next change.
pub(super) type ReadAhead = HashMap<(i64, By), HashMap<String, Vec<Delivered>>>;

const PAGE: usize = 50_000;
const COLUMNS: &str = "id, url, size, hash, stamp, identity, part, first_row, rows, rows_rejected, load, loaded_at, fate, partitions, \
     ends_mid_line, replayed, removed_copy";

/// The delivery follows a first column of the query's own.
fn delivered(row: &Row) -> Result<Delivered> {
    let delivery = Delivery {
        id: row.get(1)?,
        url: row.get(2)?,
        size: row.get(3)?,
        hash: row.get(4)?,
        stamp: row.get(5)?,
        identity: row.get(6)?,
        part: row.get(7)?,
        first_row: row.get(8)?,
        rows: row.get(9)?,
        rows_rejected: row.get(10)?,
        partitions: serde_json::from_str(row.get(14)?)?,
        mark: None,
        ends_mid_line: row.get(15)?,
        replayed: row.get(16)?,
    };
    let (fate, removed_copy) = (from_word(row.get(13)?)?, row.get(17)?);
    Ok(Delivered { delivery, load: row.get(11)?, loaded_at: row.get(12)?, fate, removed_copy })
}

impl SinkState {
    /// Moves on to the next load.
    pub fn advance(&mut self, load: &Load) {
        (self.last_load, self.last_token) = (load.number, load.token.clone());
        self.last_delivery = load.added.iter().map(|delivery| delivery.id).fold(self.last_delivery, u64::max);
    }
}

impl Ledger {
    pub fn sink(&self, identity: &str) -> Result<SinkState> {
        let query = "SELECT id, last_load, last_token, last_delivery FROM sinks WHERE identity = ?";
        let state = |row: &Row| {
            Ok(SinkState {
                id: row.get(0)?,
                last_load: row.get(1)?,
                last_token: row.get(2)?,
                last_delivery: row.get(3)?,
            })
        };
        loop {
            if let Some(known) = self.database.find(query, params![identity], state)? {
                return Ok(known);
            }
            self.database
                .execute("INSERT INTO sinks (identity) VALUES (?) ON CONFLICT DO NOTHING", params![identity])?;
        }
    }

    /// Drops what the ledger believed of a sink that has turned out otherwise, unless another process has.
    pub fn forget_loads(&self, believed: &SinkState) -> Result<()> {
        self.read_ahead.take();
        let (sink, transaction) = (believed.id, self.database.write(("sink", believed.id))?);
        let reset =
            "UPDATE sinks SET last_load = 0, last_token = '', last_delivery = 0 WHERE id = ? AND last_token = ?";
        if transaction.execute(reset, params![sink, &believed.last_token])? > 0 {
            transaction.execute("DELETE FROM deliveries WHERE sink = ?", params![sink])?;
            transaction.execute("DELETE FROM outputs WHERE sink = ?", params![sink])?;
            let notes = "DELETE FROM files
                WHERE state NOT IN ('skipped', 'outside') AND job IN (SELECT id FROM jobs WHERE sink = ?)";
            transaction.execute(notes, params![sink])?;
        }
        transaction.commit()
    }

    /// Takes in the sink's next load. One that another process has taken in already changes nothing.
    pub fn apply(&self, sink: i64, load: &Load) -> Result<()> {
        self.read_ahead.take();
        let transaction = self.database.write(("sink", sink))?;
        let last_delivery = load.added.iter().map(|delivery| delivery.id).max().unwrap_or(0);
        let advance = "UPDATE sinks SET last_load = ?1, last_token = ?2,
            last_delivery = CASE WHEN last_delivery > ?3 THEN last_delivery ELSE ?3 END
            WHERE id = ?4 AND last_load = ?1 - 1";
        if transaction.execute(advance, params![load.number, &load.token, last_delivery, sink])? == 0 {
            return self.check_has_load(sink, load.number).map(drop);
        }
        if load.mode == Mode::Snapshot {
            transaction.execute("DELETE FROM deliveries WHERE sink = ?", params![sink])?;
        }
        let (unloaded, replaced) = (to_word(Fate::Unloaded)?, to_word(Fate::Replaced)?);
        let removed = load.removed.iter().map(|removed| {
            params![if removed.why == Removal::Unloaded { &unloaded } else { &replaced }, sink, removed.id]
        });
        transaction.execute_each("UPDATE deliveries SET fate = ? WHERE sink = ? AND id = ?", removed)?;
        let moved = load.moved.iter().map(|moved| params![moved.first_row, sink, moved.id]);
        transaction.execute_each("UPDATE deliveries SET first_row = ? WHERE sink = ? AND id = ?", moved)?;
        let added = load.added.iter().map(|new| {
            let Delivery {
                id,
                url,
                size,
                hash,
                stamp,
                identity,
                part,
                first_row,
                rows,
                rows_rejected,
                partitions,
                ends_mid_line,
                replayed,
                mark: _,
            } = new;
            let (number, at, partitions) = (load.number, load.at, serde_json::json!(partitions).to_string());
            params![
                sink,
                *id,
                url,
                *size,
                hash,
                stamp,
                identity,
                part,
                *first_row,
                *rows,
                *rows_rejected,
                number,
                at,
                partitions,
                *ends_mid_line,
                *replayed
            ]
        });
        let insert =
            format!("INSERT INTO deliveries (sink, {COLUMNS}) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,'live',?,?,?,NULL)");
        transaction.execute_each(&insert, added)?;
        let outputs = load.publish.iter().filter_map(|file| {
            file.checksum.as_ref().map(|checksum| params![sink, &file.path, checksum.size, &checksum.hash])
        });
        let save = "INSERT INTO outputs VALUES (?,?,?,?) ON CONFLICT (sink, path) DO UPDATE SET size = ?3, hash = ?4";
        transaction.execute_each(save, outputs)?;
        crate::crash::freeze_point("in a ledger transaction");
        transaction.commit()
    }

    /// Gives the ledger's last load of the sink. A standby that has taken over may lack some that we have seen, and
    /// would then make their files look new.
    pub fn check_has_load(&self, sink: i64, number: u64) -> Result<u64> {
        let last = self.database.number("SELECT last_load FROM sinks WHERE id = ?", params![sink])?.unsigned_abs();
        if last < number { Err(LedgerError::WentBack) } else { Ok(last) }
    }

    pub fn last_deliveries(&self, sink: i64) -> Result<HashMap<String, LastDelivery>> {
        self.read_ahead.take();
        // On an object store, the same bytes have the same stamp when they come again.
        let query =
            "SELECT url, CASE WHEN removed_copy IS NULL THEN stamp END FROM deliveries WHERE sink = ? ORDER BY id";
        // A table that grows row by row hashes each name again and again.
        let rows =
            self.database.query(query, params![sink], |row| Ok((row.get(0)?, LastDelivery::new(row.get(1)?))))?;
        Ok(rows.into_iter().collect())
    }

    /// Asks a shared ledger about many values at once, so that the look-ups that follow need no round trip each.
    pub fn read_ahead(&self, sink: i64, by: By, values: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let mut answers: HashMap<String, _> = values.into_iter().map(|value| (value.into(), Vec::new())).collect();
        for some in Vec::from_iter(answers.keys().cloned()).chunks(VALUES_PER_QUERY) {
            let values: Vec<_> = [sink.into()].into_iter().chain(some.iter().map(Value::from)).collect();
            self.database.for_each(&by.query(some.len()), values, |row| {
                answers.entry(row.get(0)?).or_default().push(delivered(row)?);
                Ok(())
            })?;
        }
        self.read_ahead.borrow_mut().insert((sink, by), answers);
        Ok(())
    }

    fn look_up(&self, sink: i64, by: By, value: &str) -> Result<Vec<Delivered>> {
        let ahead = self.read_ahead.borrow().get(&(sink, by)).and_then(|answers| answers.get(value)).cloned();
        ahead.map_or_else(|| self.database.query(&by.query(1), params![sink, value], delivered), Ok)
    }

    /// Oldest first.
    pub fn deliveries_of(&self, sink: i64, url: &str) -> Result<Vec<Delivered>> {
        self.look_up(sink, By::Url, url)
    }

    pub fn live_with_hash(&self, sink: i64, hash: &str) -> Result<Option<Delivered>> {
        Ok(self.look_up(sink, By::Hash, hash)?.pop())
    }

    pub fn live_with_identity(&self, sink: i64, identity: &str) -> Result<Vec<Delivered>> {
        self.look_up(sink, By::Identity, identity)
    }

    /// In row order.
    pub fn live_in_part(&self, sink: i64, part: &str) -> Result<Vec<Delivered>> {
        self.look_up(sink, By::Part, part)
    }

    /// Those with a higher id that loaded at this time or later, oldest first.
    pub fn deliveries_after(&self, sink: i64, id: u64, since: Timestamp) -> Result<Vec<Delivered>> {
        let query =
            format!("SELECT sink, {COLUMNS} FROM deliveries WHERE sink = ? AND id > ? AND loaded_at >= ? ORDER BY id");
        self.database.query(&query, params![sink, id, since], delivered)
    }

    /// All of a sink's deliveries, oldest first and a page at a time, since there can be millions.
    pub fn delivery_pages(&self, sink: i64) -> impl Iterator<Item = Result<Vec<Delivered>>> {
        let query =
            format!("SELECT sink, {COLUMNS} FROM deliveries WHERE sink = ? AND id > ? ORDER BY id LIMIT {PAGE}");
        let mut after = Some(0);
        std::iter::from_fn(move || {
            let page = self.database.query(&query, params![sink, after.take()?], delivered);
            after = page.as_ref().ok().and_then(|page| page.get(PAGE - 1)).map(|last| last.delivery.id);
            Some(page)
        })
    }

    /// Whether each of the last `count` whole files from below `base_url` ended without a line break, before this one.
    /// A file that grew after it loaded was not whole.
    pub fn earlier_endings(&self, sink: i64, before: &Delivered, base_url: &str, count: u64) -> Result<Vec<bool>> {
        let query = "SELECT ends_mid_line FROM deliveries WHERE sink = ?1 AND id < ?2 AND load < ?3
            AND substr(url, 1, length(?4)) = ?4 AND (fate = 'live' OR removed_copy IS NOT NULL) ORDER BY id DESC LIMIT ?5";
        self.database.query(query, params![sink, before.delivery.id, before.load, base_url, count], |row| row.get(0))
    }

    /// See [`Delivered::removed_copy`]. The sink's records do not have it, so a ledger that is rebuilt forgets it.
    pub fn set_removed_copy(&self, sink: i64, delivery: &Delivery, copy: &str) -> Result<()> {
        self.read_ahead.borrow_mut().entry((sink, By::Url)).or_default().remove(&delivery.url);
        let update = "UPDATE deliveries SET removed_copy = ? WHERE sink = ? AND id = ?";
        self.database.execute(update, params![copy, sink, delivery.id]).map(drop)
    }

    /// Of the output file at this path, unless its last load recorded none.
    pub fn checksum(&self, sink: i64, path: &str) -> Result<Option<Checksum>> {
        let query = "SELECT size, hash FROM outputs WHERE sink = ? AND path = ?";
        self.database.find(query, params![sink, path], |row| Ok(Checksum { size: row.get(0)?, hash: row.get(1)? }))
    }

    /// The number of live deliveries, and of their rows.
    pub fn totals(&self, sink: i64) -> Result<(u64, u64)> {
        let query =
            "SELECT count(*), CAST(coalesce(sum(rows), 0) AS BIGINT) FROM deliveries WHERE sink = ? AND fate = 'live'";
        Ok(self.database.find(query, params![sink], |row| Ok((row.get(0)?, row.get(1)?)))?.unwrap_or_default())
    }
}
