//! Questions about a sink's deliveries. Each costs what its answer does, however many deliveries there have been.

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{Ledger, Result, Row, SinkState, from_word, params};
use crate::sink::{Delivery, Which};

const PAGE: usize = 50_000;
/// For a reader that is likely to stop early.
const SHORT_PAGE: usize = 2000;
/// A look-up costs about as much as reading this many deliveries in a row.
const SCANNED_PER_LOOK_UP: u64 = 8;
pub(super) const COLUMNS: &str = "id, url, size, hash, stamp, identity, part, first_row, rows, rows_rejected, load, \
    loaded_at, fate, partitions, ends_mid_line, replayed, removed_copy, job, mark, valid_from";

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
    /// The id of the job that loaded it.
    pub job: i64,
    pub load: u64,
    pub loaded_at: Timestamp,
    pub fate: Fate,
    /// Set once `after` has begun to remove the file from the source. It tells that copy from a later one with the same
    /// bytes, and is empty when the copy has gone.
    pub removed_copy: Option<String>,
}

/// What a poll needs to know of a name's latest delivery.
#[derive(Clone, Copy, Debug)]
pub struct LastDelivery {
    stamp_hash: u64,
    pub job: i64,
}

impl LastDelivery {
    pub fn has_stamp(&self, stamp: &str) -> bool {
        self.stamp_hash == xxh3_64(stamp.as_bytes())
    }
}

/// The latest delivery of each URL that has been [looked up](Ledger::look_up_last). It holds hashes, since there can be
/// millions.
#[derive(Default)]
pub struct LastDeliveries {
    by_url: HashMap<[u8; 16], LastDelivery>,
    looked_up: u64,
    /// It has all of the sink's URLs.
    is_complete: bool,
}

impl LastDeliveries {
    pub fn get(&self, url: &str) -> Option<&LastDelivery> {
        self.by_url.get(&xxh3_128(url.as_bytes()).to_ne_bytes())
    }

    pub fn contains(&self, url: &str) -> bool {
        self.get(url).is_some()
    }

    pub fn insert(&mut self, url: &str, stamp: Option<&str>, job: i64) {
        let stamp_hash = stamp.map_or(0, |stamp| xxh3_64(stamp.as_bytes()));
        self.by_url.insert(xxh3_128(url.as_bytes()).to_ne_bytes(), LastDelivery { stamp_hash, job });
    }
}

/// What deliveries are looked up by. A URL has one history in a sink, and the others are those of the job with this id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum By {
    Url,
    Hash(i64),
    Identity(i64),
    Part,
}

impl By {
    /// Each row has the value, then a delivery.
    fn query(self, marks: &str) -> String {
        let (column, rest) = match self {
            Self::Url => ("url", "superseded = 0 ORDER BY id".to_owned()),
            Self::Identity(job) => ("identity", format!("fate = 'live' AND job = {job} ORDER BY id")),
            Self::Part => ("part", "fate = 'live' ORDER BY first_row".to_owned()),
            // One is enough, and a file that never changes may have thousands of twins.
            Self::Hash(job) if marks == "?" => ("hash", format!("fate = 'live' AND job = {job} LIMIT 1")),
            Self::Hash(job) => ("hash", format!("fate = 'live' AND job = {job} GROUP BY sink, hash")),
        };
        let from =
            format!("deliveries INDEXED BY deliveries_by_{column} WHERE sink = ? AND {column} IN ({marks}) AND {rest}");
        match self {
            Self::Hash(_) if marks != "?" => {
                format!("SELECT hash, {COLUMNS} FROM deliveries WHERE (sink, id) IN (SELECT sink, min(id) FROM {from})")
            }
            _ => format!("SELECT {column}, {COLUMNS} FROM {from}"),
        }
    }
}

/// Answers that are good until the deliveries next change.
pub(super) type ReadAhead = HashMap<(i64, By), HashMap<String, Vec<Delivered>>>;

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
        mark: row.get(19)?,
        valid_from: row.get(20)?,
        ends_mid_line: row.get(15)?,
        replayed: row.get(16)?,
    };
    let (fate, removed_copy) = (from_word(row.get(13)?)?, row.get(17)?);
    Ok(Delivered { delivery, job: row.get(18)?, load: row.get(11)?, loaded_at: row.get(12)?, fate, removed_copy })
}

impl Ledger {
    /// Adds these URLs to `known`. Once that has been asked for a good part of the sink's, it reads them all at once.
    pub fn look_up_last(&self, sink: &SinkState, urls: &[&str], known: &mut LastDeliveries) -> Result<()> {
        if known.is_complete || urls.is_empty() {
            return Ok(());
        }
        known.looked_up += urls.len() as u64;
        known.is_complete = known.looked_up * SCANNED_PER_LOOK_UP >= sink.last_delivery;
        let is_scan = known.is_complete;
        // On an object store, the same bytes have the same stamp when they come again.
        let select = "SELECT url, CASE WHEN removed_copy IS NULL THEN stamp END, job FROM deliveries";
        let add = |row: &Row| {
            known.insert(row.get(0)?, row.get(1)?, row.get(2)?);
            Ok(())
        };
        if is_scan {
            let all = format!("{select} WHERE sink = ? AND superseded = 0 ORDER BY id");
            self.database.for_each(&all, params![sink.id], add)?;
        } else {
            let some = |marks: &str| {
                format!(
                    "{select} INDEXED BY deliveries_by_url WHERE sink = ? AND url IN ({marks}) AND superseded = 0 ORDER BY id"
                )
            };
            self.database.for_each_in(some, sink.id, urls.iter().copied(), add)?;
        }
        self.check_has_load(sink.id, sink.last_load).map(drop)
    }

    /// Asks a shared ledger about many values at once, so that the look-ups that follow need no round trip each.
    pub fn read_ahead(&self, sink: i64, by: By, values: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        if !self.is_shared() {
            return Ok(());
        }
        let mut answers: HashMap<String, _> = values.into_iter().map(|value| (value.into(), Vec::new())).collect();
        self.database.for_each_in(
            |marks| by.query(marks),
            sink,
            Vec::from_iter(answers.keys().cloned()),
            |row| {
                answers.entry(row.get(0)?).or_default().push(delivered(row)?);
                Ok(())
            },
        )?;
        self.read_ahead.borrow_mut().insert((sink, by), answers);
        Ok(())
    }

    fn look_up(&self, sink: i64, by: By, value: &str) -> Result<Vec<Delivered>> {
        let ahead = self.read_ahead.borrow().get(&(sink, by)).and_then(|answers| answers.get(value)).cloned();
        ahead.map_or_else(|| self.database.query(&by.query("?"), params![sink, value], delivered), Ok)
    }

    /// The URL's last delivery from the source, followed by the kept copies that have been replayed since.
    pub fn latest_of(&self, sink: i64, url: &str) -> Result<Vec<Delivered>> {
        self.look_up(sink, By::Url, url)
    }

    /// The URL's deliveries whose rows are in the sink, oldest first.
    pub fn live_of(&self, sink: i64, url: &str) -> Result<Vec<Delivery>> {
        let query = format!(
            "SELECT url, {COLUMNS} FROM deliveries INDEXED BY deliveries_by_url
             WHERE sink = ? AND url = ? AND superseded IN (0, 1) AND fate = 'live' ORDER BY id"
        );
        self.database.query(&query, params![sink, url], |row| Ok(delivered(row)?.delivery))
    }

    /// The last time that these bytes loaded under this URL.
    pub fn last_with_bytes(&self, sink: i64, url: &str, hash: &str) -> Result<Option<Delivered>> {
        let query = format!(
            "SELECT url, {COLUMNS} FROM deliveries INDEXED BY deliveries_by_hash
             WHERE sink = ? AND hash = ? AND url = ? ORDER BY id DESC LIMIT 1"
        );
        self.database.find(&query, params![sink, hash, url], delivered)
    }

    /// Of the job's last delivery.
    pub fn last_url(&self, sink: i64, job: i64) -> Result<Option<String>> {
        let query = "SELECT url FROM deliveries WHERE sink = ? AND job = ? ORDER BY id DESC LIMIT 1";
        self.database.find(query, params![sink, job], |row| row.get(0))
    }

    /// By id.
    pub fn set_identities(&self, sink: i64, identities: &[(u64, String)]) -> Result<()> {
        self.read_ahead.take();
        let transaction = self.database.write(("sink", sink))?;
        let rows = identities.iter().map(|(id, identity)| params![identity, sink, *id]);
        transaction.execute_each("UPDATE deliveries SET identity = ? WHERE sink = ? AND id = ?", rows)?;
        transaction.commit()
    }

    /// In a history, the URLs of the job's deliveries that hold from the latest time.
    pub fn last_steps(&self, sink: i64, job: i64) -> Result<Vec<String>> {
        let own = "sink = ?1 AND job = ?2 AND fate = 'live' AND valid_from IS NOT NULL";
        let query = format!(
            "SELECT url FROM deliveries WHERE {own}
             AND valid_from = (SELECT valid_from FROM deliveries WHERE {own} ORDER BY valid_from DESC LIMIT 1)"
        );
        self.database.query(&query, params![sink, job], |row| row.get(0))
    }

    pub fn live_with_hash(&self, sink: i64, job: i64, hash: &str) -> Result<Option<Delivered>> {
        Ok(self.look_up(sink, By::Hash(job), hash)?.pop())
    }

    pub fn live_with_identity(&self, sink: i64, job: i64, identity: &str) -> Result<Vec<Delivered>> {
        self.look_up(sink, By::Identity(job), identity)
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

    /// The job's rows in the sink by the day on which they loaded, with the days counted from `since`.
    pub fn rows_per_day(&self, sink: i64, job: i64, since: Timestamp) -> Result<Vec<(u64, u64)>> {
        // Ids rise with time, so no older delivery is read.
        let older = "SELECT id FROM deliveries WHERE sink = ?2 AND loaded_at < ?1 ORDER BY id DESC LIMIT 1";
        let query = format!(
            "SELECT (loaded_at - ?1) / 86400000, CAST(sum(rows) AS BIGINT) FROM deliveries
             WHERE sink = ?2 AND id > coalesce(({older}), 0) AND job = ?3 AND fate = 'live' GROUP BY 1"
        );
        self.database.query(&query, params![since, sink, job], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The job's deliveries that loaded within these times, newest first and a page at a time.
    pub fn newest_deliveries(
        &self,
        sink: i64,
        job: i64,
        times: std::ops::Range<Timestamp>,
    ) -> impl Iterator<Item = Result<Vec<Delivered>>> {
        let query = format!(
            "SELECT sink, {COLUMNS} FROM deliveries WHERE sink = ? AND id < ? AND job = ?
             AND loaded_at >= ? AND loaded_at < ? ORDER BY id DESC LIMIT {SHORT_PAGE}"
        );
        let mut before = Some(i64::MAX.unsigned_abs());
        std::iter::from_fn(move || {
            let page =
                self.database.query(&query, params![sink, before.take()?, job, times.start, times.end], delivered);
            before = page.as_ref().ok().and_then(|page| page.get(SHORT_PAGE - 1)).map(|last| last.delivery.id);
            Some(page)
        })
    }

    /// Of the chosen deliveries, those whose rows are in the sink.
    pub fn live_among(&self, sink: i64, which: Which) -> Result<Vec<Delivered>> {
        let mut live = Vec::new();
        let (column, values) = match which {
            Which::Ids(ids) => ("id", ids),
            Which::Marks(marks) => ("mark", marks),
            Which::All => {
                for page in self.delivery_pages(sink) {
                    live.extend(page?.into_iter().filter(|own| own.fate == Fate::Live));
                }
                return Ok(live);
            }
        };
        let query = |marks: &str| {
            format!(
                "SELECT sink, {COLUMNS} FROM deliveries WHERE sink = ? AND {column} IN ({marks}) AND fate = 'live' ORDER BY id"
            )
        };
        self.database
            .for_each_in(query, sink, values.iter().copied(), |row| delivered(row).map(|one| live.push(one)))?;
        Ok(live)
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

    /// Whether each of the job's last `count` whole files before this one ended without a line break. A file that grew
    /// after it loaded was not whole.
    pub fn earlier_endings(&self, sink: i64, before: &Delivered, count: u64) -> Result<Vec<bool>> {
        let query = "SELECT ends_mid_line FROM deliveries WHERE sink = ? AND id < ? AND load < ? AND job = ?
            AND (fate = 'live' OR removed_copy IS NOT NULL) ORDER BY id DESC LIMIT ?";
        self.database.query(query, params![sink, before.delivery.id, before.load, before.job, count], |row| row.get(0))
    }

    /// See [`Delivered::removed_copy`]. The sink's records do not have it, so a ledger that is rebuilt forgets it.
    pub fn set_removed_copy(&self, sink: i64, delivery: &Delivery, copy: &str) -> Result<()> {
        self.read_ahead.borrow_mut().entry((sink, By::Url)).or_default().remove(&delivery.url);
        let update = "UPDATE deliveries SET removed_copy = ? WHERE sink = ? AND id = ?";
        self.database.execute(update, params![copy, sink, delivery.id]).map(drop)
    }

    /// Notes that all of the job's loaded files have left the source, except those with these URLs.
    pub fn set_removed_except(&self, sink: i64, job: i64, listed: &[&str]) -> Result<()> {
        self.read_ahead.take();
        let transaction = self.database.write(("sink", sink))?;
        let latest = "WHERE sink = ? AND job = ? AND superseded = 0 AND removed_copy";
        // No copy has this name, and it tells these rows from those that `after` has marked.
        transaction
            .execute(&format!("UPDATE deliveries SET removed_copy = '-' {latest} IS NULL"), params![sink, job])?;
        let undo = format!(
            "UPDATE deliveries INDEXED BY deliveries_by_url SET removed_copy = NULL {latest} = '-' AND url = ?"
        );
        transaction.execute_each(&undo, listed.iter().map(|url| params![sink, job, *url]))?;
        transaction.commit()
    }
}
