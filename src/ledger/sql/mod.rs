//! One way to run SQL on SQLite and PostgreSQL.
//!
//! Statements are written in what the two share, with SQLite's `?` and `?1`. Columns are `INTEGER`, `TEXT` or `BLOB`,
//! a truth is 0 or 1, and `sum` needs a cast to `BIGINT`. `dialect.rs` lists the few words that it translates.

mod dialect;
mod pool;
mod postgres;
mod sqlite;
mod value;

use std::ops::Deref;
use std::path::Path;

pub(super) use pool::Lane;
pub use pool::Server;
pub(super) use value::{Row, Value, params};

use super::Result;

const VALUES_PER_QUERY: usize = 1024;

pub(super) enum Database {
    Sqlite(sqlite::Sqlite),
    Postgres(Box<postgres::Postgres>),
}

macro_rules! on_either {
    ($database:expr, $method:ident($($argument:expr),*)) => {
        match $database {
            Database::Sqlite(sqlite) => sqlite.$method($($argument),*),
            Database::Postgres(postgres) => postgres.$method($($argument),*),
        }
    };
}

impl Database {
    pub fn open(file: &Path) -> Result<Self> {
        sqlite::Sqlite::open(file).map(Self::Sqlite)
    }

    /// Takes a connection from the process's pool for each statement or transaction, and so costs nothing to keep.
    pub fn connect(server: &Server, lane: Lane) -> Result<Self> {
        postgres::Postgres::new(server, lane).map(Box::new).map(Self::Postgres)
    }

    /// Gives the number of rows changed.
    pub fn execute<'a>(&self, sql: &str, values: impl AsRef<[Value<'a>]>) -> Result<u64> {
        on_either!(self, execute(sql, values.as_ref()))
    }

    /// Runs a statement once for each row, in order, without waiting for one before sending the next.
    pub fn execute_each<'a, R: AsRef<[Value<'a>]>>(&self, sql: &str, rows: impl IntoIterator<Item = R>) -> Result<()> {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_none() { Ok(()) } else { on_either!(self, execute_each(sql, rows)) }
    }

    /// Statements without parameters.
    pub fn script(&self, sql: &str) -> Result<()> {
        on_either!(self, script(sql))
    }

    /// `take` must not use this database.
    pub fn for_each<'a>(
        &self,
        sql: &str,
        values: impl AsRef<[Value<'a>]>,
        mut take: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        on_either!(self, for_each(sql, values.as_ref(), &mut take))
    }

    pub fn query<'a, T>(
        &self,
        sql: &str,
        values: impl AsRef<[Value<'a>]>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.for_each(sql, values, |row| read(row).map(|value| found.push(value)))?;
        Ok(found)
    }

    /// Runs a query for a list of any length, a part at a time. `sql` is given the marks for a part, which come after
    /// that for `first`.
    pub fn for_each_in<'a>(
        &self,
        sql: impl Fn(&str) -> String,
        first: i64,
        list: impl IntoIterator<Item = impl Into<Value<'a>>>,
        mut take: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let mut list = list.into_iter().map(Into::into).peekable();
        while list.peek().is_some() {
            let values: Vec<_> = [first.into()].into_iter().chain(list.by_ref().take(VALUES_PER_QUERY)).collect();
            self.for_each(&sql(&vec!["?"; values.len() - 1].join(",")), values, &mut take)?;
        }
        Ok(())
    }

    /// For a query of at most one row.
    pub fn find<'a, T>(
        &self,
        sql: &str,
        values: impl AsRef<[Value<'a>]>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.query(sql, values, read)?.pop())
    }

    /// The one number that a query gives, or 0.
    pub fn number<'a>(&self, sql: &str, values: impl AsRef<[Value<'a>]>) -> Result<i64> {
        Ok(self.find(sql, values, |row| row.get(0))?.unwrap_or_default())
    }

    /// Waits for every other transaction of this `scope`, so that what this one reads in the scope stays true.
    /// All statements on this database are part of it until it ends.
    pub fn write(&self, scope: (&str, impl std::fmt::Display)) -> Result<Transaction<'_>> {
        on_either!(self, begin(&format!("{} {}", scope.0, scope.1)))?;
        Ok(Transaction(self))
    }

    /// The number of migrations that it has had.
    pub fn format(&self) -> Result<usize> {
        on_either!(self, format())
    }

    pub fn set_format(&self, format: usize) -> Result<()> {
        on_either!(self, set_format(format))
    }

    /// What must be done once before the first migration.
    pub fn prepare_for_tables(&self) -> Result<()> {
        on_either!(self, prepare_for_tables())
    }
}

/// Dropping it rolls it back.
pub(super) struct Transaction<'a>(&'a Database);

impl Transaction<'_> {
    pub fn commit(self) -> Result<()> {
        on_either!(self.0, end("COMMIT"))
    }
}

impl Deref for Transaction<'_> {
    type Target = Database;

    fn deref(&self) -> &Database {
        self.0
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let _ = on_either!(self.0, end("ROLLBACK"));
    }
}
