//! Copies a machine's own ledger into a shared one.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

use super::spool::{unreadable, write_file};
use super::sql::Value;
use super::{FILE, Ledger, LedgerError, Result, params};

const ROWS_AT_ONCE: usize = 10_000;
/// The tables that number their own rows.
const NUMBERED: [&str; 4] = ["sinks", "jobs", "outbox", "events"];
/// A shared ledger does not tell config folders apart.
const ONE_HOME: &str =
    "DELETE FROM alerts USING alerts other WHERE alerts.job = other.job AND alerts.home > other.home;
    UPDATE alerts SET home = ''; UPDATE outbox SET home = ''";

#[derive(Debug, Default, Serialize)]
pub struct Transferred {
    /// This very ledger had been copied before, so nothing was.
    pub repeated: bool,
    /// By table.
    pub rows: BTreeMap<String, u64>,
    pub spool_files: u64,
}

impl Ledger {
    /// Copies the ledger of a state folder into this one, and its spool if asked, all or nothing.
    pub fn transfer_from(&self, state_folder: &Path, with_spool: bool) -> Result<Transferred> {
        if !state_folder.join(FILE).is_file() {
            return Err(LedgerError::refused(
                format!("{} has no {FILE}", state_folder.display()),
                "name a state folder",
            ));
        }
        let source = Self::open(state_folder)?;
        let _standing_still = source.database.write(("transfer", ""))?;
        let query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name";
        let tables: Vec<String> = source.database.query(query, [], |row| row.get(0))?;
        let mut hasher = Xxh3::new();
        for table in &tables {
            source.rows_of(table, |rows| {
                rows.iter().for_each(|row| hasher.update(format!("{row:?}").as_bytes()));
                Ok(())
            })?;
        }
        let fingerprint = format!("{:032x}", hasher.digest128());

        let transaction = self.database.write(("transfer", ""))?;
        if transaction.number("SELECT count(*) FROM transfers WHERE fingerprint = ?", params![&fingerprint])? > 0 {
            return Ok(Transferred { repeated: true, ..Transferred::default() });
        }
        transaction.script(&format!("LOCK TABLE {} IN EXCLUSIVE MODE", tables.join(", ")))?;
        let mut transferred = Transferred::default();
        for table in &tables {
            self.clear_unused(table)?;
            let count = transferred.rows.entry(table.clone()).or_default();
            source.rows_of(table, |rows| {
                *count += rows.len() as u64;
                let marks = vec!["?"; rows.first().map_or(0, Vec::len)].join(",");
                transaction.execute_each(&format!("INSERT INTO {table} VALUES ({marks})"), rows)
            })?;
        }
        transferred.rows.retain(|_, count| *count > 0);
        for table in NUMBERED {
            transaction
                .script(&format!("SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}"))?;
        }
        transaction.script(ONE_HOME)?;
        if with_spool && state_folder.join("spool").is_dir() {
            transferred.spool_files = self.copy_spool(&state_folder.join("spool"), "")?;
        }
        transaction.execute("INSERT INTO transfers VALUES (?)", params![&fingerprint])?;
        transaction.script(&format!("ANALYZE {}", tables.join(", ")))?;
        transaction.commit().map(|()| transferred)
    }

    /// A mere look at a job, as by `status`, leaves rows that say nothing. Any other row is someone's state.
    fn clear_unused(&self, table: &str) -> Result<()> {
        let used = match table {
            "sinks" => "WHERE last_load > 0",
            "jobs" => "WHERE state <> '{}'",
            _ => "",
        };
        if self.database.number(&format!("SELECT EXISTS (SELECT 1 FROM {table} {used})"), [])? > 0 {
            return Err(LedgerError::refused(
                "the shared ledger is in use already, and is never overwritten",
                "move into an empty [state] schema or database",
            ));
        }
        self.database.script(&format!("DELETE FROM {table}"))
    }

    fn rows_of(&self, table: &str, mut take: impl FnMut(&[Vec<Value<'static>>]) -> Result<()>) -> Result<()> {
        let columns = self.database.number("SELECT count(*) FROM pragma_table_info(?)", params![table])? as usize;
        let mut rows = Vec::new();
        self.database.for_each(&format!("SELECT * FROM {table}"), [], |row| {
            rows.push((0..columns).map(|index| row.value(index).map(Value::into_owned)).collect::<Result<_>>()?);
            if rows.len() == ROWS_AT_ONCE { take(&std::mem::take(&mut rows)) } else { Ok(()) }
        })?;
        take(&rows)
    }

    fn copy_spool(&self, folder: &Path, prefix: &str) -> Result<u64> {
        let mut count = 0;
        for entry in std::fs::read_dir(folder).map_err(|error| unreadable(folder.display(), &error))? {
            let entry = entry.map_err(|error| unreadable(folder.display(), &error))?;
            let (file, path) = (entry.path(), format!("{prefix}{}", entry.file_name().display()));
            if file.is_dir() {
                count += self.copy_spool(&file, &format!("{path}/"))?;
            } else {
                write_file(&self.database, &path, &crate::store::Payload::File(file))?;
                count += 1;
            }
        }
        Ok(count)
    }
}
