//! MySQL 8 and MariaDB, through `LOAD DATA LOCAL`, or `INSERT` where the server forbids that.

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error, Row, Value};
use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_64;

use super::mysql_client::{classify, open, wait};
use super::{
    Database, Dialect, LOCK_WAIT_SECONDS, MARK, Pieces, Table, TableColumn, long_deadline, mysql_types as types,
};
use crate::connect::Deadline;
use crate::connect::database::{DatabaseUrl, FROZEN_SECONDS};
use crate::connect::kept::LONGEST_IDLE;
use crate::schema::Type;
use crate::sink::table::kind::Kind;
use crate::sink::table::rows::Wire;
use crate::sink::table::spill::PIECE_BYTES;
use crate::sink::table::{DELIVERY, TableOptions};
use crate::sink::{Result, SinkError, unfit};
use crate::store::{Connection, StoreError};

const NO_SUCH_TABLE: u16 = 1146;
/// In `LOAD DATA`, MariaDB sits out this timeout more than once before it gives up on a client.
const READ_SECONDS: u64 = 8;
/// How long the server keeps a connection that has no transaction, so that it is the daemon that closes it.
const IDLE_SECONDS: u64 = 2 * LONGEST_IDLE.as_secs();
/// Room for the names of as many columns as a table can have.
const INSERT_BYTES: usize = 256 << 10;
/// So many of our types always fit in a row on MariaDB.
const SAFE_COLUMNS: usize = 370;
const NAME_CHARS: usize = 64;
const INNODB_COLUMNS: [&str; 4] = ["db_row_id", "db_trx_id", "db_roll_ptr", "fts_doc_id"];
/// About the binary log and old syntax, not about the rows.
const HARMLESS_WARNINGS: [&str; 3] = ["1592", "1287", "1681"];

pub struct Mysql {
    conn: Conn,
    url: DatabaseUrl,
    connection: Connection,
    runtime: Handle,
    name: String,
    is_mariadb: bool,
    loads_local_data: bool,
    needs_primary_keys: bool,
    packet_bytes: usize,
}

impl Mysql {
    pub fn connect(url: &DatabaseUrl, options: &TableOptions, runtime: &Handle) -> Result<Self> {
        let connection = options.connection.clone();
        let conn = open(url, &connection, runtime)?;
        let (url, runtime, name) = (url.clone(), runtime.clone(), options.table.clone());
        let mut this = Self {
            conn,
            url,
            connection,
            runtime,
            name,
            is_mariadb: false,
            loads_local_data: false,
            needs_primary_keys: false,
            packet_bytes: usize::MAX,
        };
        this.query(&format!(
            "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, sql_notes = 1, sql_safe_updates = 0, \
             sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', wait_timeout = {IDLE_SECONDS}, \
             net_read_timeout = {READ_SECONDS}, net_write_timeout = {FROZEN_SECONDS}, \
             lock_wait_timeout = {LOCK_WAIT_SECONDS}, innodb_lock_wait_timeout = {LOCK_WAIT_SECONDS}"
        ))?;
        this.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")?;
        if let [version, local, folds, packet] = &this
            .query("SELECT version(), @@local_infile, @@lower_case_table_names, @@max_allowed_packet")?
            .concat()[..]
        {
            this.packet_bytes = packet.parse().unwrap_or(usize::MAX);
            (this.is_mariadb, this.loads_local_data) = (version.contains("MariaDB"), local == "1");
            if folds != "0" {
                this.name = this.name.to_lowercase();
            }
        }
        let rules = "SHOW VARIABLES WHERE variable_name IN ('sql_require_primary_key', 'innodb_force_primary_key')";
        this.needs_primary_keys = this.query(rules)?.concat().iter().any(|value| value == "ON");
        Ok(this)
    }

    fn run(&mut self, deadline: Deadline, sql: &[u8]) -> Result<Vec<Vec<String>>> {
        let rows: Vec<Row> = wait(&self.runtime, &self.url, deadline, self.conn.query(sql))?;
        let text = |value: Option<Value>| match value {
            Some(Value::Bytes(bytes)) => String::from_utf8_lossy(&bytes).into_owned(),
            _ => String::new(),
        };
        Ok(rows.into_iter().map(|row| row.unwrap_raw().into_iter().map(text).collect()).collect())
    }

    /// `LOAD DATA LOCAL` cuts or skips what does not fit whatever the SQL mode, and only warns.
    fn check_warnings(&mut self) -> Result<()> {
        let count = usize::from(self.conn.get_warnings());
        if count == 0 {
            return Ok(());
        }
        let is_about_rows =
            |warning: &Vec<String>| warning.get(1).is_none_or(|code| !HARMLESS_WARNINGS.contains(&&**code));
        let shown = self.query("SHOW WARNINGS")?;
        let hidden =
            (shown.len() < count).then(|| "the server has warnings about them, which its max_error_count hides".into());
        let first = shown.into_iter().find(is_about_rows).map(|mut warning| warning.pop().unwrap_or_default());
        first.or(hidden).map_or(Ok(()), |warning| Err(SinkError::Unfit(unfit(warning, ""))))
    }

    /// The catalogue also hides a table that we have no rights to, whose records must not be forgotten.
    fn check_is_missing(&mut self) -> Result<()> {
        let sql = format!("SELECT 1 FROM {} LIMIT 0", self.table());
        let probe = async {
            match self.conn.query_drop(sql).await {
                Err(Error::Server(reply)) if reply.code == NO_SUCH_TABLE => Ok(()),
                other => other,
            }
        };
        wait(&self.runtime, &self.url, Deadline(self.connection.timeout()), probe)
    }

    fn load_data(&mut self, table: &str, columns: &[(String, Kind)], pieces: Pieces) -> Result<()> {
        let (mut targets, mut sets) = (Vec::new(), Vec::new());
        for (index, (name, kind)) in columns.iter().enumerate() {
            let value = match kind {
                Kind::Bytes(_) => Some(format!("UNHEX(@v{index})")),
                Kind::Bits(_) => Some(format!("CAST(@v{index} AS UNSIGNED)")),
                _ => None,
            };
            targets.push(if value.is_some() { format!("@v{index}") } else { self.quoted(name) });
            sets.extend(value.map(|value| format!("{} = {value}", self.quoted(name))));
        }
        let set = if sets.is_empty() { String::new() } else { format!(" SET {}", sets.join(", ")) };
        let sql = format!(
            "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table} CHARACTER SET utf8mb4 ({}){set}",
            targets.join(", ")
        );
        let (mut sender, receiver) = futures::channel::mpsc::channel::<Bytes>(0);
        // It serves this one statement, and never learns what name the server asked for.
        self.conn.set_infile_handler(async move { Ok(receiver.map(Ok).boxed()) });
        let (url, deadline, conn) = (&self.url, long_deadline(&self.connection), &mut self.conn);
        self.runtime.block_on(async {
            let load = async { conn.query_drop(sql).await.map_err(|error| classify(url, error)) };
            let mut load = std::pin::pin!(load);
            for piece in pieces {
                tokio::select! {
                    ended = &mut load => return ended.and(Err(StoreError::refused(format!("{url} did not take the rows")).into())),
                    sent = deadline.wait(url, sender.send(piece?)) => if sent?.is_err() { break },
                }
            }
            drop(sender);
            deadline.wait(url, load).await?
        })?;
        self.check_warnings()
    }
}

impl Database for Mysql {
    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.run(Deadline(self.connection.timeout()), sql.as_bytes())
    }

    fn scan(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.run(long_deadline(&self.connection), sql.as_bytes())
    }

    /// DDL commits what came before it. This way another transaction follows, and the locks stay.
    fn begin(&mut self) -> Result<()> {
        self.query(&format!("SET autocommit = 0, wait_timeout = {FROZEN_SECONDS}")).map(drop)
    }

    fn lock(&mut self, name: &str) -> Result<()> {
        let key = xxh3_64(format!("{}.{name}", self.url.database).as_bytes());
        let sql = format!("SELECT GET_LOCK('ingestd-{key:x}', {LOCK_WAIT_SECONDS})");
        match self.scan(&sql)?.concat() == ["1"] {
            true => Ok(()),
            false => Err(StoreError::unavailable(format!("{}: another writer is busy with {name}", self.url)).into()),
        }
    }

    fn commit(&mut self) -> Result<()> {
        self.query("COMMIT AND NO CHAIN NO RELEASE")?;
        self.query(&format!("SET autocommit = 1, @released = RELEASE_ALL_LOCKS(), wait_timeout = {IDLE_SECONDS}"))
            .map(drop)
    }

    fn exist(&mut self, tables: &[&str]) -> Result<bool> {
        let find = |name: &&str| {
            let name = self.literal(name);
            format!("SELECT 1 FROM information_schema.tables WHERE table_schema = database() AND table_name = {name}")
        };
        let sql = tables.iter().map(find).collect::<Vec<_>>().join(" UNION ALL ");
        Ok(self.query(&sql)?.len() == tables.len())
    }

    fn describe(&mut self) -> Result<Option<Table>> {
        let ours = format!("table_schema = database() AND table_name = {}", self.literal(&self.name));
        let found = self.query(&format!(
            "SELECT transactions, (SELECT count(*) FROM information_schema.statistics WHERE {ours} AND non_unique = 0) \
             FROM information_schema.tables LEFT JOIN information_schema.engines USING (engine) WHERE {ours}"
        ))?;
        let [transactions, unique] = &found.concat()[..] else { return self.check_is_missing().map(|()| None) };
        if transactions != "YES" {
            let cause = format!("{} is not a table with transactions", self.table());
            return Err(StoreError::refused(cause).advise("use one with ENGINE=InnoDB").into());
        }
        let mut table = Table { columns: Vec::new(), is_ours: false, has_unique_index: unique != "0" };
        for row in self.query(&format!(
            "SELECT column_name, column_type, character_set_name, is_nullable, column_default IS NOT NULL, lower(extra), \
             column_key, column_comment FROM information_schema.columns WHERE {ours} ORDER BY ordinal_position"
        ))? {
            let [name, sql_type, charset, nullable, default, extra, index, comment] = &row[..] else { continue };
            table.is_ours |= name == DELIVERY && comment == MARK;
            table.columns.push(TableColumn {
                name: name.clone(),
                sql_type: sql_type.clone(),
                kind: types::kind_of(sql_type, charset),
                is_nullable: nullable == "YES",
                has_default: default == "1" || extra.contains("auto_increment"),
                is_generated: extra.contains(" generated"),
                is_pinned: !index.is_empty(),
            });
        }
        Ok(Some(table))
    }

    /// In places the server compares names without their accents.
    fn name_keys(&mut self, names: &[String]) -> Result<Vec<String>> {
        if names.iter().all(|name| name.is_ascii()) {
            return Ok(names.iter().map(|name| name.to_ascii_lowercase()).collect());
        }
        let key = |name: &String| {
            format!("HEX(WEIGHT_STRING(LOWER(_utf8mb4{} COLLATE utf8mb4_general_ci)))", self.literal(name))
        };
        let sql = format!("SELECT {}", names.iter().map(key).collect::<Vec<_>>().join(", "));
        Ok(self.query(&sql)?.concat())
    }

    fn copy(&mut self, table: &str, columns: &[(String, Kind)], wire: Wire, pieces: Pieces) -> Result<()> {
        if wire == Wire::MysqlFile {
            return self.load_data(table, columns, pieces);
        }
        let start =
            format!("INSERT INTO {table} ({}) VALUES ", self.list(&mut columns.iter().map(|(name, _)| &**name)));
        for piece in pieces {
            let piece = piece?;
            let sql = [start.as_bytes(), piece.strip_suffix(b",").unwrap_or(&piece)].concat();
            self.run(long_deadline(&self.connection), &sql)?;
            self.check_warnings()?;
        }
        Ok(())
    }
}

impl Dialect for Mysql {
    fn table_name(&self) -> &str {
        &self.name
    }

    fn quoted(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
    }

    fn is_valid_name(&self, name: &str) -> bool {
        name.chars().count() <= NAME_CHARS
            && name.chars().all(|letter| ('\u{1}'..='\u{ffff}').contains(&letter))
            && !name.ends_with(char::is_whitespace)
            && !INNODB_COLUMNS.contains(&name.to_ascii_lowercase().as_str())
    }

    fn type_for(&self, kind: Type, key_columns: usize) -> String {
        types::type_for(kind, key_columns)
    }

    fn kind_of(&self, sql_type: &str) -> Kind {
        types::kind_of(sql_type, "utf8mb4")
    }

    fn wire(&self, _: &[&Kind]) -> Wire {
        if self.loads_local_data { Wire::MysqlFile } else { Wire::MysqlValues }
    }

    /// A row shares its packet with those before it in its piece, and with the start of an `INSERT`.
    fn most_row_bytes(&self) -> usize {
        self.packet_bytes.saturating_sub(PIECE_BYTES + INSERT_BYTES)
    }

    fn required_key(&self) -> Option<&'static str> {
        self.needs_primary_keys.then_some("_ingestd_row bigint INVISIBLE AUTO_INCREMENT PRIMARY KEY")
    }

    /// In place, MariaDB lets a table grow too wide to be altered or restored. It checks the width of a copy.
    fn add_columns(&self, columns: &[String], before: usize) -> Vec<String> {
        let how = if self.is_mariadb && before + columns.len() > SAFE_COLUMNS { ", ALGORITHM = COPY" } else { "" };
        vec![format!("ALTER TABLE {} ADD {}{how}", self.table(), columns.join(", ADD "))]
    }

    fn cascades(&self) -> String {
        format!(
            "SELECT table_name, constraint_schema = database() AND table_name = referenced_table_name \
             FROM information_schema.referential_constraints WHERE unique_constraint_schema = database() \
             AND referenced_table_name = {} AND delete_rule NOT IN ('NO ACTION', 'RESTRICT')",
            self.literal(&self.name)
        )
    }

    fn marked_delivery(&self) -> (String, Option<String>) {
        (format!("{DELIVERY} bigint COMMENT '{MARK}'"), None)
    }

    /// Keys that differ by case, accent or a trailing space stay apart.
    fn table_options(&self) -> String {
        let collation = if self.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
        format!(" ENGINE=InnoDB CHARACTER SET utf8mb4 COLLATE {collation}")
    }

    fn retype(&mut self, column: &str, sql_type: &str, _: bool) -> Vec<String> {
        vec![format!("ALTER TABLE {} MODIFY {} {sql_type}", self.table(), self.quoted(column))]
    }

    fn drop_temporary(&self, table: &str) -> String {
        format!("DROP TEMPORARY TABLE IF EXISTS {table}")
    }

    fn rolls_back_ddl(&self) -> bool {
        false
    }

    fn instant(&self, time: jiff::Timestamp) -> String {
        format!("TIMESTAMP '{}'", time.strftime("%F %T%.6f"))
    }

    fn exact(&self, value: String, kind: &Kind) -> String {
        if matches!(kind, Kind::Text(_) | Kind::Json { .. }) { format!("CAST({value} AS BINARY)") } else { value }
    }

    fn differs(&self, first: &str, second: &str) -> String {
        format!("NOT (({first}) <=> ({second}))")
    }

    /// In this form the server indexes the subquery by itself.
    fn is_lacking_from(&self, from: &str, key: &[String]) -> String {
        format!("({0}) NOT IN (SELECT {0} FROM {from})", key.join(", "))
    }

    fn update_from(&self, from: &str, columns: &[(String, String)], condition: &str) -> String {
        let sets: Vec<_> = columns.iter().map(|(own, other)| format!("t.{own} = s.{other}")).collect();
        format!("UPDATE {} AS t JOIN {from} AS s ON {condition} SET {}", self.table(), sets.join(", "))
    }

    fn delete_matching(&self, from: &str, _: &[String], condition: &str) -> String {
        format!("DELETE t FROM {} AS t JOIN {from} AS s ON {condition}", self.table())
    }
}
