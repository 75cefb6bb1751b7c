//! PostgreSQL 14 or later, through `COPY`.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures::SinkExt;
use tokio::runtime::Handle;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error, SimpleQueryMessage};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Database, Dialect, LOCK_WAIT_SECONDS, MARK, Pieces, Table, TableColumn, long_deadline, postgres_types as types,
};
use crate::connect::Deadline;
use crate::connect::database::postgres::{self, Lasting};
use crate::connect::database::{DatabaseUrl, FROZEN_SECONDS};
use crate::schema::Type;
use crate::sink::table::kind::{Charset, Kind};
use crate::sink::table::rows::Wire;
use crate::sink::table::{DELIVERY, TableOptions};
use crate::sink::{Result, SinkError, unfit};
use crate::store::{Connection, StoreError};

const NAME_BYTES: usize = 63;
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];
const BINARY_START: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const BINARY_END: &[u8] = b"\xff\xff";

pub struct Postgres {
    client: Client,
    url: DatabaseUrl,
    connection: Connection,
    runtime: Handle,
    schema: String,
    name: String,
    charset: Charset,
    /// `money` counts hundredths, as in the locale that we spell it in.
    has_cents: bool,
    /// A second connection, and whether it is watching this transaction.
    watchdog: Option<Arc<Client>>,
    is_watched: bool,
}

impl Postgres {
    pub fn connect(url: &DatabaseUrl, options: &TableOptions, runtime: &Handle) -> Result<Self> {
        let (schema, name) = options.table.split_once('.').unwrap_or(("", &options.table));
        let mut this = Self {
            client: runtime.block_on(postgres::connect(url, &options.connection))?,
            url: url.clone(),
            connection: options.connection.clone(),
            runtime: runtime.clone(),
            schema: schema.to_owned(),
            name: name.to_owned(),
            charset: Charset::Unicode,
            has_cents: true,
            watchdog: None,
            is_watched: false,
        };
        let settings = "SELECT current_setting('server_encoding'), scale(1::money::numeric) = 2, \
                        current_setting('server_version_num')::int < 140000";
        if let [encoding, has_cents, is_old] = &this.query(settings)?.concat()[..] {
            if is_old == "t" {
                return Err(StoreError::refused(format!("{url} is older than PostgreSQL 14"))
                    .advise("upgrade it")
                    .into());
            }
            (this.charset, this.has_cents) = (types::charset(encoding), has_cents == "t");
        }
        if schema.is_empty()
            && let [found, is_ledgers] = &this.query(&types::find_schema(&this.literal(name)))?.concat()[..]
        {
            if is_ledgers == "t" {
                return Err(StoreError::refused(format!("{name:?} is a table in the ledger's schema {found:?}"))
                    .advise(format!(
                        "name the schema that you mean, as in [sink] \
                     table = \"public.{name}\""
                    ))
                    .into());
            }
            this.schema.clone_from(found);
        }
        Ok(this)
    }

    fn wait<T>(&self, deadline: Deadline, call: impl Future<Output = std::result::Result<T, Error>>) -> Result<T> {
        self.runtime.block_on(deadline.wait(&self.url, call))?.map_err(|error| match error.as_db_error() {
            Some(reply) if *reply.code() == SqlState::T_R_DEADLOCK_DETECTED => SinkError::StaleStage,
            // Bad data, a constraint, a row past a limit, a trigger's own error.
            Some(reply) if matches!(reply.code().code().get(..2), Some("22" | "23" | "54" | "P0")) => {
                let detail = reply.detail().map(|detail| format!(" ({detail:.200})")).unwrap_or_default();
                SinkError::Unfit(unfit(format!("{:.300}{detail}", reply.message()), ""))
            }
            _ => postgres::classify(&self.url, &error).into(),
        })
    }

    fn run(&self, deadline: Deadline, sql: &str) -> Result<Vec<Vec<String>>> {
        let values = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|index| row.get(index).unwrap_or_default().to_owned()).collect())
            }
            _ => None,
        };
        Ok(self.wait(deadline, self.client.simple_query(sql))?.into_iter().filter_map(values).collect())
    }

    /// No timeout of the server's interrupts a `COPY` that waits for its client. So a loop on the server, which
    /// goes on when this process is frozen, ends the transaction if that lasts.
    fn watch(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_watched, true) {
            return Ok(());
        }
        let ours = "SELECT format('pid = %s AND extract(epoch FROM xact_start) = %s', pg_backend_pid(), extract(epoch FROM now()))";
        let ours = self.query(ours)?.concat().concat();
        let watchdog = match self.watchdog.take().filter(|client| !client.is_closed()) {
            Some(client) => client,
            None => Arc::new(self.runtime.block_on(postgres::connect(&self.url, &self.connection))?),
        };
        let sql = format!(
            "SET LOCAL statement_timeout = 0;
             DO $$ DECLARE backend int; waiting text; before text; since timestamptz; BEGIN LOOP
                 PERFORM pg_sleep(0.2);
                 SELECT pid, CASE WHEN wait_event = 'ClientRead' THEN concat(query_start, bytes_processed) END
                     INTO backend, waiting FROM pg_stat_activity LEFT JOIN pg_stat_progress_copy USING (pid) WHERE {ours};
                 EXIT WHEN NOT FOUND;
                 IF waiting IS NULL OR waiting IS DISTINCT FROM before THEN
                     before := waiting; since := clock_timestamp();
                 ELSIF clock_timestamp() > since + interval '{FROZEN_SECONDS} s' THEN
                     PERFORM pg_terminate_backend(backend);
                 END IF;
                 PERFORM pg_stat_clear_snapshot();
             END LOOP; END $$"
        );
        self.watchdog = Some(watchdog.clone());
        self.runtime.spawn(async move {
            if let Err(error) = watchdog.batch_execute(&sql).await {
                tracing::debug!("the watch over a COPY has ended: {error}");
            }
        });
        Ok(())
    }
}

impl Database for Postgres {
    fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.run(Deadline(self.connection.timeout()), sql)
    }

    fn scan(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.run(long_deadline(&self.connection), sql)
    }

    /// Nothing is set for the session, because a pooler may give each transaction another.
    fn begin(&mut self) -> Result<()> {
        self.is_watched = false;
        let sql = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'; \
             SET LOCAL statement_timeout = 0; SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; \
             SET LOCAL lc_monetary = 'C'; {}",
            postgres::safeguards(Lasting::Transaction)
        );
        self.query(&sql).map(drop)
    }

    fn lock(&mut self, name: &str) -> Result<()> {
        self.execute(&format!("SELECT pg_advisory_xact_lock({})", xxh3_64(self.qualified(name).as_bytes()) >> 1))
    }

    fn commit(&mut self) -> Result<()> {
        self.query("COMMIT").map(drop)
    }

    fn exist(&mut self, tables: &[&str]) -> Result<bool> {
        let names: Vec<_> = tables.iter().map(|name| self.literal(name)).collect();
        let found = self.query(&format!(
            "SELECT 1 FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = {} AND relname IN ({})",
            self.literal(&self.schema),
            names.join(", ")
        ))?;
        Ok(found.len() == tables.len())
    }

    fn describe(&mut self) -> Result<Option<Table>> {
        let rows = self.query(&types::describe(&self.literal(&self.schema), &self.literal(&self.name)))?;
        let mut table = None;
        for row in &rows {
            let [relation, unique, name, sql_type, labels, not_null, default, generated, pinned, comment] = &row[..]
            else {
                continue;
            };
            if relation != "r" && relation != "p" {
                let (cause, remedy) = match relation.as_str() {
                    "unlogged" => (
                        "is UNLOGGED, or has a partition that is, so a crash of the server would lose rows that count as loaded",
                        "run ALTER TABLE with SET LOGGED",
                    ),
                    _ => ("is not a plain table", "name one in [sink] table"),
                };
                return Err(StoreError::refused(format!("{} {cause}", self.table())).advise(remedy).into());
            }
            let table =
                table.get_or_insert(Table { columns: Vec::new(), is_ours: false, has_unique_index: unique == "t" });
            table.is_ours |= name == DELIVERY && comment == MARK;
            table.columns.push(TableColumn {
                name: name.clone(),
                sql_type: sql_type.clone(),
                kind: serde_json::from_str(labels).map_or_else(|_| self.kind_of(sql_type), Kind::Enum),
                is_nullable: not_null != "t",
                has_default: default == "t",
                is_generated: generated == "t",
                is_pinned: pinned == "t",
            });
        }
        Ok(table)
    }

    fn name_keys(&mut self, names: &[String]) -> Result<Vec<String>> {
        Ok(names.to_vec())
    }

    fn copy(&mut self, table: &str, columns: &[(String, Kind)], wire: Wire, pieces: Pieces) -> Result<()> {
        self.watch()?;
        let (format, start, end) = match wire {
            Wire::PostgresBinary => ("binary", BINARY_START, BINARY_END),
            _ => ("text", &[][..], &[][..]),
        };
        let columns = self.list(&mut columns.iter().map(|(name, _)| name.as_str()));
        let (sql, deadline) =
            (format!("COPY {table} ({columns}) FROM STDIN (FORMAT {format})"), long_deadline(&self.connection));
        let mut copy = pin!(self.wait(deadline, self.client.copy_in(&sql))?);
        for piece in [Ok(Bytes::from_static(start))].into_iter().chain(pieces).chain([Ok(Bytes::from_static(end))]) {
            self.wait(deadline, copy.send(piece?))?;
        }
        self.wait(deadline, copy.finish()).map(drop)
    }
}

impl Dialect for Postgres {
    fn table_name(&self) -> &str {
        &self.name
    }

    fn qualified(&self, table: &str) -> String {
        format!("{}.{}", self.quoted(&self.schema), self.quoted(table))
    }

    /// This form means the same under every setting.
    fn literal(&self, text: &str) -> String {
        format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
    }

    fn is_valid_name(&self, name: &str) -> bool {
        name.len() <= NAME_BYTES && !name.contains('\0') && !SYSTEM_COLUMNS.contains(&name) && self.charset.has(name)
    }

    fn type_for(&self, kind: Type, _: usize) -> String {
        types::type_for(kind)
    }

    fn kind_of(&self, sql_type: &str) -> Kind {
        types::kind_of(sql_type, self.charset, self.has_cents)
    }

    fn wire(&self, kinds: &[&Kind]) -> Wire {
        if kinds.iter().any(|kind| matches!(kind, Kind::Money | Kind::Other)) {
            Wire::PostgresText
        } else {
            Wire::PostgresBinary
        }
    }

    fn marked_delivery(&self) -> (String, Option<String>) {
        (format!("{DELIVERY} bigint"), Some(format!("COMMENT ON COLUMN {}.{DELIVERY} IS '{MARK}'", self.table())))
    }

    fn retype(&mut self, column: &str, sql_type: &str, has_values: bool) -> Vec<String> {
        let column = self.quoted(column);
        let using = if has_values { format!("{column}::{sql_type}") } else { "NULL".to_owned() };
        vec![format!("ALTER TABLE {} ALTER {column} TYPE {sql_type} USING {using}", self.table())]
    }

    fn cascades(&self) -> String {
        format!(
            "SELECT conrelid::regclass, (ours IN (conrelid, pg_partition_root(conrelid)))::int FROM to_regclass({}) AS ours JOIN pg_constraint
                 ON confrelid = ours OR confrelid IN (SELECT relid FROM pg_partition_tree(ours))
             WHERE confdeltype IN ('c', 'n', 'd')",
            self.literal(&self.table())
        )
    }

    /// `COPY` does the same without being told.
    fn insert_options(&self) -> &'static str {
        " OVERRIDING SYSTEM VALUE"
    }

    fn analyze(&self, table: &str) -> Option<String> {
        Some(format!("ANALYZE {table}"))
    }

    fn empty_temporary(&self, table: &str) -> String {
        format!("TRUNCATE pg_temp.{table}")
    }

    fn instant(&self, time: jiff::Timestamp) -> String {
        format!("TIMESTAMPTZ '{time:.6}'")
    }

    /// `json` and some other types have no `=`, and `citext` has one that ignores case.
    fn exact(&self, value: String, kind: &Kind) -> String {
        if matches!(kind, Kind::Text(_) | Kind::Json { .. } | Kind::Other) { format!("{value}::text") } else { value }
    }

    fn drop_temporary(&self, table: &str) -> String {
        format!("DROP TABLE IF EXISTS pg_temp.{table}")
    }
}
