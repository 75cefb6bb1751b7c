//! What differs between databases.

mod mysql;
mod mysql_client;
mod mysql_types;
mod postgres;
mod postgres_types;
mod sqlite;

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use tokio::runtime::Handle;

use super::kind::Kind;
use super::rows::Wire;
use super::{Address, TableOptions};
use crate::connect::Deadline;
use crate::connect::database::Engine;
use crate::schema::Type;
use crate::sink::Result;
use crate::store::Connection;

/// On `_delivery` in a table that ingestd has created. Only such a table is ever altered.
const MARK: &str = "ingestd keeps the columns of this table up to date";
/// Long enough to outlast a frozen writer.
const LOCK_WAIT_SECONDS: u64 = 45;

pub struct Table {
    pub columns: Vec<TableColumn>,
    pub is_ours: bool,
    /// A new row can clash with one that it replaces.
    pub has_unique_index: bool,
}

pub struct TableColumn {
    pub name: String,
    pub sql_type: String,
    pub kind: Kind,
    pub is_nullable: bool,
    /// A row that leaves it out is given a value.
    pub has_default: bool,
    pub is_generated: bool,
    /// A view, an index or a foreign key keeps its type from changing.
    pub is_pinned: bool,
}

/// Rows in the connection's [`Wire`] format, cut at row ends.
pub type Pieces<'a> = &'a mut dyn Iterator<Item = Result<Bytes>>;

/// One connection, to one table. The calls block. Rows that the database turns down give `SinkError::Unfit`.
pub trait Database: Dialect + Send {
    /// Runs a short statement within `timeout`, and gives its rows. Values come as text, and a null is empty.
    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>>;

    /// Like `query`, with time to read a whole table.
    fn scan(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.query(sql)
    }

    /// Runs a statement that gives no rows, with time to change a whole table.
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.scan(sql).map(drop)
    }

    /// Starts a transaction. Dropping the connection before `commit` rolls it back.
    fn begin(&mut self) -> Result<()>;

    /// Waits until no other transaction has a lock of this name. Later statements see what those committed.
    fn lock(&mut self, name: &str) -> Result<()>;

    /// Makes the transaction durable, and gives up its locks. After an error it may have committed all the same.
    fn commit(&mut self) -> Result<()>;

    /// Whether all these tables exist, in the schema of ours.
    fn exist(&mut self, tables: &[&str]) -> Result<bool>;

    /// The table as it is now, or `None` if it does not exist. It fails for one that cannot be a sink.
    fn describe(&mut self) -> Result<Option<Table>>;

    /// A key for each name, the same for those that a table cannot have together.
    fn name_keys(&mut self, names: &[String]) -> Result<Vec<String>>;

    /// Adds rows in bulk, within the open transaction. `table` is SQL, and the columns are plain names.
    fn copy(&mut self, table: &str, columns: &[(String, Kind)], wire: Wire, pieces: Pieces) -> Result<()>;
}

/// Whether any row of our table meets the SQL `condition`.
pub fn has_any(database: &mut dyn Database, condition: &str) -> Result<bool> {
    Ok(!database.scan(&format!("SELECT 1 FROM {} WHERE {condition} LIMIT 1", database.table()))?.is_empty())
}

/// Spelling. Arguments are plain names unless a method says otherwise, and results are SQL.
pub trait Dialect {
    /// Without its schema.
    fn table_name(&self) -> &str;

    /// A table in the schema of ours.
    fn qualified(&self, table: &str) -> String {
        self.quoted(table)
    }

    /// Our table, with its schema.
    fn table(&self) -> String {
        self.qualified(self.table_name())
    }

    /// A name that is taken as it is spelled.
    fn quoted(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// A text value, escaped.
    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    /// Whether a column can have this name.
    fn is_valid_name(&self, name: &str) -> bool;

    /// The type of a new column.
    /// `key_columns` is the size of the primary key if the column is part of it, and otherwise 0.
    fn type_for(&self, kind: Type, key_columns: usize) -> String;

    /// What a column of this type can hold.
    fn kind_of(&self, sql_type: &str) -> Kind;

    /// The format in which `copy` takes columns of these kinds.
    fn wire(&self, kinds: &[&Kind]) -> Wire;

    /// Whether others can write while a transaction is open.
    fn has_many_writers(&self) -> bool {
        true
    }

    /// The size of the largest row that the server takes, in the [`Wire`] format.
    fn most_row_bytes(&self) -> usize {
        usize::MAX
    }

    /// The definition of a hidden primary key, if the server makes no table without one.
    fn required_key(&self) -> Option<&'static str> {
        None
    }

    /// The definition of `_delivery` in a new table, and any statement that is needed to put the mark on it.
    fn marked_delivery(&self) -> (String, Option<String>);

    /// Ends a `CREATE TABLE`.
    fn table_options(&self) -> String {
        String::new()
    }

    /// All or none, since MySQL cannot roll back the first few. Each column is a definition, and `before` counts
    /// those that the table has.
    fn add_columns(&self, columns: &[String], _before: usize) -> Vec<String> {
        vec![format!("ALTER TABLE {} ADD {}", self.table(), columns.join(", ADD "))]
    }

    /// A query for the tables whose rows go or change when one of ours is deleted, each with 1 if it is ours.
    fn cascades(&self) -> String;

    /// Follows the columns of an `INSERT`.
    fn insert_options(&self) -> &'static str {
        ""
    }

    /// The statements that give a column of our table another type. They follow those of earlier calls since the table
    /// was last described.
    fn retype(&mut self, column: &str, sql_type: &str, has_values: bool) -> Vec<String>;

    /// The statement that drops a temporary table without ending the transaction.
    fn drop_temporary(&self, table: &str) -> String;

    /// Tells the planner about a temporary table, if it needs telling.
    fn analyze(&self, _table: &str) -> Option<String> {
        None
    }

    /// The statement that empties a temporary table without ending the transaction.
    fn empty_temporary(&self, table: &str) -> String {
        format!("DELETE FROM {table}")
    }

    /// The statement that indexes a temporary table, if `is_lacking_from` needs that. The columns are SQL.
    fn index_temporary(&self, _table: &str, _key: &[String]) -> Option<String> {
        None
    }

    /// Whether a rollback undoes a change of the table's columns.
    fn rolls_back_ddl(&self) -> bool {
        true
    }

    /// A time as a value, to the microsecond.
    fn instant(&self, time: Timestamp) -> String;

    /// An SQL value of this kind, in a form that equals another only if both are spelled alike.
    fn exact(&self, value: String, kind: &Kind) -> String;

    /// Whether two SQL lists of values differ. Nulls equal each other.
    fn differs(&self, first: &str, second: &str) -> String {
        format!("({first}) IS DISTINCT FROM ({second})")
    }

    /// Whether `from` has no row with the key of our table's, which goes by no alias. The columns are SQL.
    fn is_lacking_from(&self, from: &str, key: &[String]) -> String {
        let same: Vec<_> = key.iter().map(|name| format!("s.{name} = {}.{name}", self.table())).collect();
        format!("NOT EXISTS (SELECT 1 FROM {from} AS s WHERE {})", same.join(" AND "))
    }

    /// Sets each column of our table, as `t`, to the one that it is paired with in `from`, as `s`. The columns are SQL.
    fn update_from(&self, from: &str, columns: &[(String, String)], condition: &str) -> String {
        let sets: Vec<_> = columns.iter().map(|(own, other)| format!("{own} = s.{other}")).collect();
        format!("UPDATE {} AS t SET {} FROM {from} AS s WHERE {condition}", self.table(), sets.join(", "))
    }

    /// Deletes the rows of our table, as `t`, that match one in `from`, as `s`, under `condition`. The `key` is SQL.
    fn delete_matching(&self, from: &str, key: &[String], condition: &str) -> String {
        let columns = |alias| key.iter().map(|name| format!("{alias}{name}")).collect::<Vec<_>>();
        let (table, own, aliased) = (self.table(), columns("").join(", "), columns("t.").join(", "));
        format!(
            "DELETE FROM {table} WHERE ({own}) IN (SELECT {aliased} FROM {from} AS s JOIN {table} AS t ON {condition})"
        )
    }

    /// The names, quoted and with commas between them.
    fn list(&self, names: &mut dyn Iterator<Item = &str>) -> String {
        names.map(|name| self.quoted(name)).collect::<Vec<_>>().join(", ")
    }
}

pub fn connect(options: &Arc<TableOptions>, runtime: &Handle) -> Result<Box<dyn Database>> {
    Ok(match &options.address {
        Address::Server(url) if url.engine == Engine::Postgres => {
            Box::new(postgres::Postgres::connect(url, options, runtime)?)
        }
        Address::Server(url) => Box::new(mysql::Mysql::connect(url, options, runtime)?),
        Address::Sqlite(path) => Box::new(sqlite::Sqlite::new(path, &options.table)),
    })
}

/// The limit on a statement that works through a whole table, and says nothing meanwhile.
fn long_deadline(connection: &Connection) -> Deadline {
    Deadline(connection.timeout().saturating_mul(60))
}
