//! The ledger's format is the number of migrations that it has had. Add to the list; never edit a released entry.

use super::{Ledger, LedgerError, Result};

const MIGRATIONS: &[&str] = &[FIRST, SECOND];

const FIRST: &str = "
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
    CREATE TABLE refusals (login TEXT NOT NULL PRIMARY KEY, ends INTEGER NOT NULL, cause TEXT NOT NULL) STRICT;
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        home TEXT NOT NULL, route TEXT NOT NULL, queued_at INTEGER NOT NULL, message TEXT NOT NULL,
        claimed_until INTEGER NOT NULL DEFAULT 0, error TEXT
    ) STRICT;
    CREATE INDEX outbox_by_route ON outbox (home, route, id);
    CREATE TABLE spool (
        path TEXT NOT NULL, start INTEGER NOT NULL, stamp TEXT NOT NULL, bytes BLOB NOT NULL,
        PRIMARY KEY (path, start)
    ) STRICT;
    CREATE TABLE transfers (fingerprint TEXT NOT NULL) STRICT;
    CREATE TABLE leases (
        name TEXT NOT NULL PRIMARY KEY, holder TEXT NOT NULL UNIQUE, poll INTEGER NOT NULL, expires INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE polls (
        job INTEGER NOT NULL PRIMARY KEY,
        began INTEGER NOT NULL DEFAULT 0, again INTEGER NOT NULL DEFAULT 0, due INTEGER NOT NULL,
        failures INTEGER NOT NULL DEFAULT 0, has_error INTEGER NOT NULL DEFAULT 0, asked INTEGER NOT NULL DEFAULT 0
    ) STRICT;
    CREATE TABLE rounds (job INTEGER NOT NULL PRIMARY KEY, round TEXT NOT NULL, holder TEXT NOT NULL) STRICT;
    CREATE TABLE claims (
        job INTEGER NOT NULL, first_path TEXT NOT NULL, last_path TEXT NOT NULL,
        holder TEXT NOT NULL, done INTEGER NOT NULL
    ) STRICT;
    CREATE INDEX claims_by_job ON claims (job);
";

const SECOND: &str = "
    ALTER TABLE deliveries ADD COLUMN ends_mid_line INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE deliveries ADD COLUMN replayed INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE deliveries ADD COLUMN removed_copy TEXT;
    CREATE TABLE outputs (
        sink INTEGER NOT NULL, path TEXT NOT NULL, size INTEGER NOT NULL, hash TEXT NOT NULL,
        PRIMARY KEY (sink, path)
    ) STRICT, WITHOUT ROWID;

    ALTER TABLE deliveries ADD COLUMN job INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE deliveries ADD COLUMN superseded INTEGER NOT NULL DEFAULT 0;
    UPDATE deliveries SET superseded = 1
        FROM (SELECT sink, url, max(id) AS id FROM deliveries GROUP BY sink, url HAVING count(*) > 1) latest
        WHERE deliveries.sink = latest.sink AND deliveries.url = latest.url AND deliveries.id < latest.id;
    DROP INDEX deliveries_by_url;
    CREATE INDEX deliveries_by_url ON deliveries (sink, url, superseded, fate);

    ALTER TABLE jobs ADD COLUMN last_load INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE jobs ADD COLUMN first_loaded INTEGER;
    ALTER TABLE jobs ADD COLUMN last_loaded INTEGER;
    ALTER TABLE jobs ADD COLUMN greatest_url TEXT;
    ALTER TABLE jobs ADD COLUMN memory TEXT;
    ALTER TABLE jobs ADD COLUMN files INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE jobs ADD COLUMN rows INTEGER NOT NULL DEFAULT 0;
    UPDATE jobs SET (files, rows) = (
        SELECT count(*), coalesce(sum(own.rows), 0) FROM deliveries own WHERE own.sink = jobs.sink AND fate = 'live'
    );

    ALTER TABLE versions ADD COLUMN kept_for TEXT NOT NULL DEFAULT 'replay';
    ALTER TABLE versions ADD COLUMN kept_at INTEGER NOT NULL DEFAULT 0;
    UPDATE versions SET kept_for = 'held' WHERE version LIKE '%\"kept_for\":\"held\"%';
    DROP INDEX versions_by_url;
    CREATE INDEX versions_by_url ON versions (owner, url, hash);
    CREATE INDEX versions_by_age ON versions (owner, pruned, kept_for, kept_at);

    ALTER TABLE sinks ADD COLUMN past_loads INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE sinks ADD COLUMN finished_load INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN load INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX runs_by_load ON runs (job, load);
    CREATE TABLE drift (job INTEGER NOT NULL, load INTEGER NOT NULL, changes TEXT NOT NULL) STRICT;
    CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        job INTEGER NOT NULL, awaited_load INTEGER NOT NULL, queued_at INTEGER NOT NULL, event TEXT NOT NULL, error TEXT
    ) STRICT;
    CREATE INDEX events_by_job ON events (job, id);

    ALTER TABLE deliveries ADD COLUMN mark INTEGER;
    ALTER TABLE deliveries ADD COLUMN valid_from INTEGER;
    CREATE INDEX deliveries_by_mark ON deliveries (sink, mark) WHERE mark IS NOT NULL;
    CREATE INDEX deliveries_by_time ON deliveries (sink, valid_from) WHERE valid_from IS NOT NULL;

    CREATE TABLE archives (
        job INTEGER NOT NULL, path TEXT NOT NULL, number INTEGER NOT NULL,
        PRIMARY KEY (job, path)
    ) STRICT, WITHOUT ROWID;
";

impl Ledger {
    /// Processes that start together take turns, and all but the first find nothing to do.
    pub(super) fn migrate(&self) -> Result<()> {
        if self.database.format()? == MIGRATIONS.len() {
            return Ok(());
        }
        self.database.prepare_for_tables()?;
        let transaction = self.database.write(("migrations", ""))?;
        let found = transaction.format()?;
        for migration in MIGRATIONS.get(found..).ok_or(LedgerError::TooNew(found))? {
            transaction.script(migration)?;
        }
        transaction.set_format(MIGRATIONS.len())?;
        transaction.commit()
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
        ledger.database.set_format(99).unwrap();
        assert!(matches!(Ledger::open(folder.path()), Err(LedgerError::TooNew(99))));
    }
}
