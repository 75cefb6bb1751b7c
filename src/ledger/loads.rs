//! The cache of each sink's load records.

use super::deliveries::{COLUMNS, Fate};
use super::sql::Transaction;
use super::{Ledger, LedgerError, Result, Row, params, to_word};
use crate::sink::{Checksum, Delivery, Load, Mode, Removal};

#[derive(Clone, Debug, Default)]
pub struct SinkState {
    pub id: i64,
    pub last_load: u64,
    pub last_token: String,
    pub last_delivery: u64,
    /// The last load that readers are known to see. A crash can leave the one after it unfinished.
    pub finished_load: u64,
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
        let query = "SELECT id, last_load, last_token, last_delivery, finished_load FROM sinks WHERE identity = ?";
        let state = |row: &Row| {
            Ok(SinkState {
                id: row.get(0)?,
                last_load: row.get(1)?,
                last_token: row.get(2)?,
                last_delivery: row.get(3)?,
                finished_load: row.get(4)?,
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
            "UPDATE sinks SET last_load = 0, last_token = '', last_delivery = 0, past_loads = 0, finished_load = 0
            WHERE id = ? AND last_token = ?";
        if transaction.execute(reset, params![sink, &believed.last_token])? > 0 {
            transaction.execute("DELETE FROM deliveries WHERE sink = ?", params![sink])?;
            transaction.execute("DELETE FROM outputs WHERE sink = ?", params![sink])?;
            self.forget_owners(sink)?;
            let free = "UPDATE events SET awaited_load = 0 WHERE job IN (SELECT id FROM jobs WHERE sink = ?)";
            transaction.execute(free, params![sink])?;
            let notes = "DELETE FROM files
                WHERE state NOT IN ('skipped', 'outside') AND job IN (SELECT id FROM jobs WHERE sink = ?)";
            transaction.execute(notes, params![sink])?;
        }
        transaction.commit()
    }

    /// Takes in the sink's next load. One that another process has taken in already changes nothing.
    pub fn apply(&self, sink: i64, load: &Load, is_finished: bool) -> Result<()> {
        self.read_ahead.take();
        let transaction = self.database.write(("sink", sink))?;
        self.take_in(&transaction, sink, load)?;
        if is_finished {
            self.set_finished(sink, load.number)?;
        }
        transaction.commit()
    }

    fn take_in(&self, transaction: &Transaction, sink: i64, load: &Load) -> Result<()> {
        let last_delivery = load.added.iter().map(|delivery| delivery.id).max().unwrap_or(0);
        let advance = "UPDATE sinks SET last_load = ?1, last_token = ?2,
            last_delivery = CASE WHEN last_delivery > ?3 THEN last_delivery ELSE ?3 END
            WHERE id = ?4 AND last_load = ?1 - 1";
        if transaction.execute(advance, params![load.number, &load.token, last_delivery, sink])? == 0 {
            return self.check_has_load(sink, load.number).map(drop);
        }
        let moved = load.moved.iter().map(|moved| params![moved.first_row, &moved.part, sink, moved.id]);
        let update = "UPDATE deliveries SET first_row = ?, part = coalesce(?, part) WHERE sink = ? AND id = ?";
        transaction.execute_each(update, moved)?;
        let withdrawn = load.withdraw.iter().map(|path| params![sink, path]);
        transaction.execute_each("DELETE FROM outputs WHERE sink = ? AND path = ?", withdrawn)?;
        let outputs = load.publish.iter().filter_map(|file| {
            file.checksum.as_ref().map(|checksum| params![sink, &file.path, checksum.size, &checksum.hash])
        });
        let save = "INSERT INTO outputs VALUES (?,?,?,?) ON CONFLICT (sink, path) DO UPDATE SET size = ?3, hash = ?4";
        transaction.execute_each(save, outputs)?;
        if !load.compacts {
            let job = self.credit_owner(sink, load)?;
            take_out(transaction, sink, job, load)?;
            let removed = foldhash::HashSet::from_iter(load.removed.iter().map(|old| old.id));
            let (rebuilt, new): (Vec<_>, Vec<_>) = load.added.iter().partition(|own| removed.contains(&own.id));
            put_back(transaction, sink, load, &rebuilt)?;
            add(transaction, (sink, job), load, &new)?;
            self.record_news(sink, job, load)?;
        }
        crate::crash::freeze_point("in a ledger transaction");
        Ok(())
    }

    /// Gives the ledger's last load of the sink. A standby that has taken over may lack some that we have seen, and
    /// would then make their files look new.
    pub fn check_has_load(&self, sink: i64, number: u64) -> Result<u64> {
        let last = self.database.number("SELECT last_load FROM sinks WHERE id = ?", params![sink])?.unsigned_abs();
        if last < number { Err(LedgerError::WentBack) } else { Ok(last) }
    }

    /// Of the output file at this path, unless its last load recorded none.
    pub fn checksum(&self, sink: i64, path: &str) -> Result<Option<Checksum>> {
        let query = "SELECT size, hash FROM outputs WHERE sink = ? AND path = ?";
        self.database.find(query, params![sink, path], |row| Ok(Checksum { size: row.get(0)?, hash: row.get(1)? }))
    }

    /// Of all output files that have one, by path.
    pub fn checksums(&self, sink: i64) -> Result<Vec<(String, Checksum)>> {
        self.database.query("SELECT path, size, hash FROM outputs WHERE sink = ?", params![sink], |row| {
            Ok((row.get(0)?, Checksum { size: row.get(1)?, hash: row.get(2)? }))
        })
    }
}

fn take_out(transaction: &Transaction, sink: i64, job: i64, load: &Load) -> Result<()> {
    if let Some(carried) = &load.carried {
        let dropped = carried.dropped.iter().map(|id| params![sink, *id]);
        transaction.execute_each("DELETE FROM deliveries WHERE sink = ? AND id = ?", dropped)?;
        transaction.execute("UPDATE deliveries SET job = ?1 WHERE sink = ?2 AND job <> ?1", params![job, sink])?;
    } else if load.mode == Mode::Snapshot {
        transaction.execute("DELETE FROM deliveries WHERE sink = ?", params![sink])?;
    }
    let (unloaded, replaced) = (to_word(Fate::Unloaded)?, to_word(Fate::Replaced)?);
    let removed = load
        .removed
        .iter()
        .map(|removed| params![if removed.why == Removal::Unloaded { &unloaded } else { &replaced }, sink, removed.id]);
    transaction.execute_each("UPDATE deliveries SET fate = ? WHERE sink = ? AND id = ?", removed)
}

fn add(transaction: &Transaction, (sink, job): (i64, i64), load: &Load, added: &[&Delivery]) -> Result<()> {
    let supersede = "UPDATE deliveries INDEXED BY deliveries_by_url SET superseded = 1 WHERE sink = ? AND url = ? AND superseded = 0";
    let from_source = added.iter().filter(|new| !new.replayed && load.number > 1);
    transaction.execute_each(supersede, from_source.map(|new| params![sink, &new.url]))?;
    let added = added.iter().map(|new| {
        let (number, at, partitions) = (load.number, load.at, serde_json::json!(new.partitions).to_string());
        params![
            sink,
            new.id,
            &new.url,
            new.size,
            &new.hash,
            &new.stamp,
            &new.identity,
            &new.part,
            new.first_row,
            new.rows,
            new.rows_rejected,
            number,
            at,
            partitions,
            new.ends_mid_line,
            new.replayed,
            job,
            new.mark,
            new.valid_from
        ]
    });
    let values = "?,?,?,?,?,?,?,?,?,?,?,?,?,'live',?,?,?,NULL,?,?,?";
    transaction.execute_each(&format!("INSERT INTO deliveries (sink, {COLUMNS}) VALUES ({values})"), added)
}

/// A rebuilt delivery has new rows, and keeps all that is known of its file.
fn put_back(transaction: &Transaction, sink: i64, load: &Load, rebuilt: &[&Delivery]) -> Result<()> {
    let update = "UPDATE deliveries SET fate = 'live', load = ?, identity = ?, part = ?, first_row = ?, rows = ?,
        rows_rejected = ?, partitions = ?, mark = ? WHERE sink = ? AND id = ?";
    let rebuilt = rebuilt.iter().map(
        |Delivery { id, identity, part, first_row, rows, rows_rejected, partitions, mark, .. }| {
            let partitions = serde_json::json!(partitions).to_string();
            params![load.number, identity, part, *first_row, *rows, *rows_rejected, partitions, *mark, sink, *id]
        },
    );
    transaction.execute_each(update, rebuilt)
}
