//! SQLite, through one prepared `INSERT`.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, ErrorCode, OpenFlags};

use super::{Database, Dialect, LOCK_WAIT_SECONDS, MARK, Pieces, Table, TableColumn};
use crate::diagnostic::Code;
use crate::schema::Type;
use crate::sink::table::DELIVERY;
use crate::sink::table::kind::{Kind, Text, split_type};
use crate::sink::table::rows::{Wire, take_sqlite_value};
use crate::sink::{Result, SinkError, unfit};
use crate::store::StoreError;
use crate::values::moment::MomentKind;

pub struct Sqlite {
    path: PathBuf,
    name: String,
    /// Opened on first use, since only a commit may create the file.
    connection: Option<Connection>,
    definition: Definition,
}

/// What it takes to make the table again, since SQLite cannot change a column's type in place.
#[derive(Default)]
struct Definition {
    create: String,
    /// Of its indexes and triggers.
    dependents: Vec<String>,
    /// The names and types of the columns that are not generated.
    stored: Vec<(String, String)>,
}

impl Definition {
    /// Where the statement has the type of the column with this `quoted` name, if it is spelled as ingestd spells it.
    fn place_of_type(&self, quoted: &str, sql_type: &str) -> Option<Range<usize>> {
        let start =
            ["(", " "].into_iter().find_map(|before| self.create.find(&format!("{before}{quoted} {sql_type}")))?;
        Some(start + quoted.len() + 2..start + quoted.len() + 2 + sql_type.len())
    }
}

impl Sqlite {
    pub fn new(path: &Path, table: &str) -> Self {
        Self { path: path.to_owned(), name: table.to_owned(), connection: None, definition: Definition::default() }
    }

    /// A query for the tables whose foreign keys to ours meet the `condition`, and whether each is ours.
    fn foreign_keys(&self, condition: &str) -> String {
        let ours = self.literal(&self.name) + " COLLATE NOCASE";
        format!(
            "SELECT s.name, s.name = {ours} FROM sqlite_schema s, pragma_foreign_key_list(s.name) k
             WHERE s.type = 'table' AND k.\"table\" = {ours} AND {condition}"
        )
    }

    fn with<T>(&mut self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let open = || {
            let is_new = !self.path.exists();
            let connection =
                Connection::open_with_flags(&self.path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
            connection.busy_timeout(Duration::from_secs(LOCK_WAIT_SECONDS))?;
            connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
            if is_new {
                // So that readers go on during a load. It can fail only against another writer who does the same.
                let _ = connection.pragma_update(None, "journal_mode", "WAL");
            }
            Ok(connection)
        };
        let result = self
            .connection
            .take()
            .map_or_else(open, Ok)
            .and_then(|connection| work(self.connection.insert(connection)));
        result.map_err(|error: Error| {
            let cause = match &error {
                Error::SqlInputError { msg, .. } => msg.clone(),
                other => other.to_string(),
            };
            let message = format!("{}: {cause}", self.path.display());
            match error.sqlite_error_code() {
                Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => {
                    SinkError::Unfit(unfit(cause, ""))
                }
                Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => StoreError::unavailable(message).into(),
                Some(ErrorCode::DiskFull) => StoreError::coded(Code::DiskFull, message).into(),
                _ if cause.starts_with("too many columns") => SinkError::Unfit(unfit(cause, "")),
                _ => StoreError::refused(message).into(),
            }
        })
    }
}

impl Database for Sqlite {
    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        let text = |value: ValueRef| match value {
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned(),
            _ => String::new(),
        };
        self.with(|connection| {
            let mut statement = connection.prepare(sql)?;
            let count = statement.column_count();
            statement.query_map([], |row| (0..count).map(|index| row.get_ref(index).map(text)).collect())?.collect()
        })
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        self.with(|connection| connection.execute_batch(sql))
    }

    fn begin(&mut self) -> Result<()> {
        self.path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        self.execute("BEGIN IMMEDIATE")
    }

    /// A transaction has the whole file.
    fn lock(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT")
    }

    fn exist(&mut self, tables: &[&str]) -> Result<bool> {
        let names = tables.iter().map(|name| self.literal(name)).collect::<Vec<_>>().join(", ");
        let sql = format!("SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name COLLATE NOCASE IN ({names})");
        Ok(self.query(&sql)?.len() == tables.len())
    }

    fn describe(&mut self) -> Result<Option<Table>> {
        let name = self.literal(&self.name);
        let found = self.query(&format!(
            "SELECT type, sql FROM sqlite_schema WHERE type <> 'trigger' AND name = {name} COLLATE NOCASE"
        ))?;
        let [relation, sql] = &found.concat()[..] else { return Ok(None) };
        if relation != "table" {
            return Err(StoreError::refused(format!("{name} is not a table"))
                .advise("name one in [sink] table")
                .into());
        }
        let mut table = Table { columns: Vec::new(), is_ours: sql.contains(MARK), has_unique_index: true };
        let of_ours = format!("tbl_name = {name} COLLATE NOCASE AND type <> 'table' AND sql IS NOT NULL");
        let dependents = self.query(&format!("SELECT sql FROM sqlite_schema WHERE {of_ours}"))?.concat();
        self.definition = Definition { create: sql.clone(), dependents, stored: Vec::new() };
        // Dropping the table would set off the actions of such keys.
        let is_referred_to = !self.query(&self.foreign_keys("1 = 1"))?.is_empty();
        for row in self.query(&format!(
            "SELECT name, type, \"notnull\", dflt_value IS NOT NULL OR (pk AND upper(type) = 'INTEGER'), hidden
             FROM pragma_table_xinfo({name})"
        ))? {
            let [name, sql_type, not_null, default, hidden] = &row[..] else { continue };
            self.definition.stored.extend((hidden == "0").then(|| (name.clone(), sql_type.clone())));
            table.columns.push(TableColumn {
                name: name.clone(),
                sql_type: sql_type.clone(),
                kind: self.kind_of(sql_type),
                is_nullable: not_null == "0",
                has_default: default == "1",
                is_generated: hidden != "0",
                is_pinned: is_referred_to || self.definition.place_of_type(&self.quoted(name), sql_type).is_none(),
            });
        }
        Ok(Some(table))
    }

    fn name_keys(&mut self, names: &[String]) -> Result<Vec<String>> {
        Ok(names.iter().map(|name| name.to_ascii_lowercase()).collect())
    }

    fn copy(&mut self, table: &str, columns: &[(String, Kind)], _: Wire, pieces: Pieces) -> Result<()> {
        let (names, count) = (self.list(&mut columns.iter().map(|(name, _)| name.as_str())), columns.len());
        // `OR ABORT` overrules a table that would skip or replace a row on conflict.
        let sql = format!("INSERT OR ABORT INTO {table} ({names}) VALUES ({})", vec!["?"; count].join(", "));
        for piece in pieces {
            let piece = piece?;
            self.with(|connection| {
                let (mut insert, mut rest) = (connection.prepare_cached(&sql)?, &piece[..]);
                while !rest.is_empty() {
                    for position in 1..=count {
                        let value = take_sqlite_value(&mut rest).ok_or(Error::InvalidQuery)?;
                        insert.raw_bind_parameter(position, value)?;
                    }
                    insert.raw_execute()?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl Dialect for Sqlite {
    fn table_name(&self) -> &str {
        &self.name
    }

    fn is_valid_name(&self, name: &str) -> bool {
        !name.contains('\0')
    }

    /// Only text keeps every digit of a decimal.
    fn type_for(&self, kind: Type, _: usize) -> String {
        let name = match kind {
            Type::Int => "INTEGER",
            Type::Float => "REAL",
            Type::Bool => "BOOLEAN",
            Type::Date => "DATE",
            Type::Time => "TIME",
            Type::Timestamp => "TIMESTAMP",
            Type::Timestamptz => "TIMESTAMPTZ",
            Type::Bytes => "BLOB",
            _ => "TEXT",
        };
        name.to_owned()
    }

    /// By SQLite's rules of affinity, and then by what the name promises to readers.
    fn kind_of(&self, sql_type: &str) -> Kind {
        let (name, _) = split_type(sql_type);
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let moment = |kind| Kind::moment(kind, 9);
        match name.trim() {
            _ if has(&["int"]) => Kind::signed(8),
            _ if has(&["char", "clob", "text"]) => Kind::Text(Text::UNLIMITED),
            _ if has(&["blob"]) => Kind::Bytes(usize::MAX),
            _ if has(&["real", "floa", "doub"]) => {
                Kind::Float { is_single: false, takes_nan: false, takes_infinity: true }
            }
            "bool" | "boolean" => Kind::Bool,
            "date" => moment(MomentKind::Date),
            "time" => moment(MomentKind::Time),
            "datetime" | "timestamp" => moment(MomentKind::Timestamp),
            "timestamptz" => moment(MomentKind::Instant),
            "" | "any" => Kind::Any,
            "uuid" => Kind::Uuid,
            "json" => Kind::Json { is_parsed: false, rounds: false },
            _ => Kind::Number,
        }
    }

    fn wire(&self, _: &[&Kind]) -> Wire {
        Wire::Sqlite
    }

    fn has_many_writers(&self) -> bool {
        false
    }

    fn marked_delivery(&self) -> (String, Option<String>) {
        (format!("{DELIVERY} INTEGER CONSTRAINT \"{MARK}\" NULL"), None)
    }

    fn add_columns(&self, columns: &[String], _: usize) -> Vec<String> {
        columns.iter().map(|column| format!("ALTER TABLE {} ADD {column}", self.table())).collect()
    }

    fn cascades(&self) -> String {
        self.foreign_keys("on_delete NOT IN ('NO ACTION', 'RESTRICT')")
    }

    fn retype(&mut self, column: &str, sql_type: &str, _: bool) -> Vec<String> {
        let (table, quoted) = (self.table(), self.quoted(column));
        let names = self.list(&mut self.definition.stored.iter().map(|(name, _)| name.as_str()));
        let old = self.definition.stored.iter().find(|(name, _)| name == column);
        if let Some(place) = old.and_then(|(_, old)| self.definition.place_of_type(&quoted, old)) {
            self.definition.create.replace_range(place, sql_type);
        }
        // A full-text index may refer to the rows by their ids.
        let remake = [
            format!("CREATE TEMPORARY TABLE _ingestd_old AS SELECT _rowid_, {names} FROM {table}"),
            format!("DROP TABLE {table}"),
            self.definition.create.clone(),
            format!("INSERT INTO {table} (_rowid_, {names}) SELECT * FROM temp._ingestd_old"),
            self.drop_temporary("_ingestd_old"),
        ];
        remake.into_iter().chain(self.definition.dependents.iter().cloned()).collect()
    }

    fn index_temporary(&self, table: &str, key: &[String]) -> Option<String> {
        Some(format!("CREATE INDEX temp.{table}_by_key ON {table} ({})", key.join(", ")))
    }

    /// Always with six digits, so that times sort as text.
    fn instant(&self, time: jiff::Timestamp) -> String {
        format!("'{time:.6}'")
    }

    fn exact(&self, value: String, _: &Kind) -> String {
        format!("{value} COLLATE BINARY")
    }

    fn drop_temporary(&self, table: &str) -> String {
        format!("DROP TABLE IF EXISTS temp.{table}")
    }
}
