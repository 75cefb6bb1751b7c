//! The ledger of one machine.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{CachedStatement, Connection, ErrorCode, ToSql, params_from_iter};

use super::dialect::for_sqlite;
use super::{Row, Value};
use crate::ledger::Result;

pub struct Sqlite(Connection);

impl Sqlite {
    pub fn open(file: &Path) -> Result<Self> {
        let connection = Connection::open(file)?;
        connection.busy_timeout(Duration::from_secs(60))?;
        connection.set_prepared_statement_cache_capacity(64);
        // A power cut may lose the last changes, but never the file's integrity, and the sinks restore the loads.
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(Self(connection))
    }

    fn prepare(&self, sql: &str) -> Result<CachedStatement<'_>> {
        Ok(self.0.prepare_cached(&for_sqlite(sql))?)
    }

    pub fn execute(&self, sql: &str, values: &[Value]) -> Result<u64> {
        Ok(self.prepare(sql)?.execute(params_from_iter(values))? as u64)
    }

    pub fn execute_each<'a>(&self, sql: &str, rows: impl Iterator<Item = impl AsRef<[Value<'a>]>>) -> Result<()> {
        let mut statement = self.prepare(sql)?;
        for row in rows {
            statement.execute(params_from_iter(row.as_ref()))?;
        }
        Ok(())
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        Ok(self.0.execute_batch(sql)?)
    }

    pub fn for_each(&self, sql: &str, values: &[Value], take: &mut impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let mut statement = self.prepare(sql)?;
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            take(&Row::Sqlite(row))?;
        }
        Ok(())
    }

    /// There is one write lock for all scopes.
    pub fn begin(&self, _scope: &str) -> Result<()> {
        self.script("BEGIN IMMEDIATE")
    }

    pub fn end(&self, how: &str) -> Result<()> {
        if self.0.is_autocommit() { Ok(()) } else { self.script(how) }
    }

    pub fn format(&self) -> Result<usize> {
        Ok(self.0.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
    }

    pub fn set_format(&self, format: usize) -> Result<()> {
        Ok(self.0.pragma_update(None, "user_version", format as u32)?)
    }

    /// SQLite does not wait for the lock that this change needs, and two first runs can start together.
    pub fn prepare_for_tables(&self) -> Result<()> {
        let mut tries = 0;
        loop {
            match self.0.pragma_update(None, "journal_mode", "WAL") {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && tries < 500 => tries += 1,
                changed => return Ok(changed?),
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(assign)
    }
}

pub(super) fn value<'a>(row: &'a rusqlite::Row, index: usize) -> Option<Value<'a>> {
    match row.get_ref(index).ok()? {
        ValueRef::Null => Some(Value::Null),
        ValueRef::Integer(number) => Some(number.into()),
        ValueRef::Text(text) => str::from_utf8(text).ok().map(Value::from),
        ValueRef::Blob(bytes) => Some(bytes.into()),
        ValueRef::Real(_) => None,
    }
}
