//! The ledger's format is the number of migrations that it has had. Add to the list; never edit a released entry.

use super::{Ledger, LedgerError, Result};

const MIGRATIONS: &[&str] = &["
    CREATE TABLE sinks (
        id INTEGER PRIMARY KEY,
        identity TEXT NOT NULL UNIQUE,
        last_load INTEGER NOT NULL DEFAULT 0,
        last_token TEXT NOT NULL DEFAULT '',
        last_delivery INTEGER NOT NULL DEFAULT 0
    ) STRICT;
    CREATE TABLE deliveries (
        sink INTEGER NOT NULL, id INTEGER NOT NULL, load INTEGER NOT NULL, loaded_at INTEGER NOT NULL,
        url TEXT NOT NULL, size INTEGER NOT NULL, hash TEXT NOT NULL, stamp TEXT, identity TEXT,
        part TEXT, first_row INTEGER NOT NULL, rows INTEGER NOT NULL, rows_rejected INTEGER NOT NULL,
        fate TEXT NOT NULL, partitions TEXT NOT NULL,
        PRIMARY KEY (sink, id)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX deliveries_by_url ON deliveries (sink, url);
    CREATE INDEX deliveries_by_hash ON deliveries (sink, hash);
    CREATE INDEX deliveries_by_part ON deliveries (sink, part);
    CREATE INDEX deliveries_by_identity ON deliveries (sink, identity) WHERE identity IS NOT NULL;
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL, source TEXT NOT NULL, sink INTEGER NOT NULL,
        state TEXT NOT NULL DEFAULT '{}',
        UNIQUE (name, source, sink)
    ) STRICT;
    CREATE TABLE files (
        job INTEGER NOT NULL, url TEXT NOT NULL,
        state TEXT NOT NULL, stamp TEXT NOT NULL, since INTEGER NOT NULL, sure INTEGER NOT NULL,
        hash TEXT, settings TEXT, reason TEXT,
        PRIMARY KEY (job, url)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE versions (
        owner TEXT NOT NULL, number INTEGER NOT NULL,
        url TEXT NOT NULL, hash TEXT NOT NULL, pruned INTEGER NOT NULL DEFAULT 0, version TEXT NOT NULL,
        PRIMARY KEY (owner, number)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX versions_by_url ON versions (owner, url);
    CREATE TABLE runs (
        job INTEGER NOT NULL, number INTEGER NOT NULL, at INTEGER NOT NULL, millis INTEGER NOT NULL,
        files_loaded INTEGER NOT NULL, files_held INTEGER NOT NULL,
        rows INTEGER NOT NULL, rows_rejected INTEGER NOT NULL, rows_removed INTEGER NOT NULL, bytes INTEGER NOT NULL,
        error TEXT, times INTEGER NOT NULL,
        PRIMARY KEY (job, number)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE arrivals (
        job INTEGER NOT NULL, url TEXT NOT NULL, hash TEXT NOT NULL, arrived_at INTEGER NOT NULL,
        latest INTEGER NOT NULL, arrival TEXT NOT NULL,
        PRIMARY KEY (job, url, hash, arrived_at)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX arrivals_by_time ON arrivals (job, latest);
    CREATE INDEX arrivals_by_hash ON arrivals (job, hash);
    CREATE TABLE periods (
        job INTEGER NOT NULL, deadline INTEGER NOT NULL, state TEXT NOT NULL, period TEXT NOT NULL,
        PRIMARY KEY (job, deadline)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE alerts (
        home TEXT NOT NULL, job TEXT NOT NULL, alerts TEXT NOT NULL,
        PRIMARY KEY (home, job)
    ) STRICT;
    CREATE TABLE pauses (file TEXT NOT NULL PRIMARY KEY) STRICT;
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        home TEXT NOT NULL, route TEXT NOT NULL, queued_at INTEGER NOT NULL, message TEXT NOT NULL,
        claimed_until INTEGER NOT NULL DEFAULT 0, error TEXT
    ) STRICT;
    CREATE INDEX outbox_by_route ON outbox (home, route, id);
"];

impl Ledger {
    pub(super) fn migrate(&self) -> Result<()> {
        let format = || {
            self.connection
                .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
                .map(|format| format as usize)
        };
        if format()? == MIGRATIONS.len() {
            return Ok(());
        }
        self.use_write_ahead_log()?;
        let transaction = self.write()?;
        let found = format()?;
        for migration in MIGRATIONS.get(found..).ok_or(LedgerError::TooNew(found))? {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        Ok(transaction.commit()?)
    }

    /// SQLite does not wait for the lock that this change needs, and two first runs can start together.
    fn use_write_ahead_log(&self) -> Result<()> {
        let mut tries = 0;
        loop {
            match self.connection.pragma_update(None, "journal_mode", "WAL") {
                Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy) && tries < 500 => {
                    tries += 1
                }
                changed => return Ok(changed?),
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reopens_its_own_format_and_refuses_a_newer_one() {
        let folder = tempfile::tempdir().unwrap();
        let id = Ledger::open(folder.path()).unwrap().sink("out").unwrap().id;
        let ledger = Ledger::open(folder.path()).unwrap();
        assert_eq!(ledger.sink("out").unwrap().id, id);
        ledger.connection.pragma_update(None, "user_version", 99).unwrap();
        assert!(matches!(Ledger::open(folder.path()), Err(LedgerError::TooNew(99))));
    }
}
