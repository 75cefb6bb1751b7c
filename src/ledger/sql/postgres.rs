//! The ledger that several machines share.

use std::cell::RefCell;
use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use bytes::BytesMut;
use futures::{StreamExt, TryStreamExt, future};
use tokio_postgres::types::{IsNull, ToSql, Type};
use xxhash_rust::xxh3::xxh3_64;

use super::dialect::for_postgres;
use super::pool::{Borrowed, Lane, Link, Pool, Server};
use super::{Row, Value, params};
use crate::connect::Deadline;
use crate::connect::database::postgres::classify;
use crate::ledger::{LedgerError, Result};
use crate::store::StoreError;

/// The rows that are sent before a reply is awaited, or received before one is looked at.
const ROWS_AT_ONCE: usize = 4096;

/// Ends the sessions of ours that are silent in a transaction and keep another waiting. The server's own timeout
/// misses a client that froze between two messages of a statement, or while a reply was on its way.
const EVICT: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = 'ingestd' AND usename = current_user AND wait_event_type = 'Client'
    AND state_change < now() - $1 * interval '1 second'
    AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
        WHERE application_name = 'ingestd' AND datname = current_database() AND wait_event_type = 'Lock')
    AND pid IN (SELECT pid FROM pg_locks JOIN pg_class ON oid = relation WHERE relnamespace = to_regnamespace($2)
        UNION SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND CAST(classid AS BIGINT) = $3)";

pub struct Postgres {
    pool: Arc<Pool>,
    lane: Lane,
    /// The connection of the open transaction.
    transaction: RefCell<Option<Borrowed>>,
}

/// Half of an advisory lock's key.
fn lock_number(name: &str) -> i64 {
    (xxh3_64(name.as_bytes()) >> 33) as i64
}

impl Postgres {
    pub fn new(server: &Server, lane: Lane) -> Result<Self> {
        Ok(Self { pool: Pool::of(server)?, lane, transaction: RefCell::default() })
    }

    /// Waits for one reply, and sees to it that a frozen node is not the reason for a long wait.
    async fn reply<T>(
        &self,
        link: &Link,
        request: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let Server { lease, timeout, schema, .. } = &self.pool.server;
        // A renewal that comes later is of no use, and a new connection may do better.
        let timeout = if let Lane::Renewal = self.lane { *lease / 3 } else { *timeout };
        let (mut request, started) = (pin!(request), Instant::now());
        while started.elapsed() < timeout {
            if let Ok(reply) = tokio::time::timeout(*lease / 4, &mut request).await {
                return Ok(reply.map_err(|error| classify(&link.address, &error))?);
            }
            let (silence, key) = (lease.as_secs_f64() / 2.0, lock_number(schema));
            let values: [(&(dyn ToSql + Sync), _); 3] =
                [(&silence, Type::FLOAT8), (schema, Type::TEXT), (&key, Type::INT8)];
            let evict = async { self.pool.connect().await.ok()?.client.query_typed(EVICT, &values).await.ok() };
            let _ = tokio::time::timeout(*lease / 4, evict).await;
        }
        Err(Deadline(timeout).missed(&link.address).into())
    }

    /// Gives back the connection that did the work. Work that is safe to `repeat` gets another try if the server has
    /// closed an idle connection.
    fn on_a_connection<T>(&self, repeat: bool, mut work: impl AsyncFnMut(&Link) -> Result<T>) -> Result<(T, Borrowed)> {
        self.pool.block_on(async {
            let mut may_repeat = repeat;
            loop {
                let borrowed = self.pool.borrow(self.lane).await?;
                match work(&borrowed.link).await {
                    Err(error @ LedgerError::Server(StoreError::Unavailable(_))) => {
                        self.pool.close_idle();
                        if !(std::mem::take(&mut may_repeat) && borrowed.was_idle && borrowed.link.client.is_closed()) {
                            return Err(error);
                        }
                    }
                    result => return result.map(|value| (value, borrowed)),
                }
            }
        })
    }

    fn run<T>(&self, repeat: bool, mut work: impl AsyncFnMut(&Link) -> Result<T>) -> Result<T> {
        if let Some(borrowed) = &*self.transaction.borrow() {
            return self.pool.block_on(work(&borrowed.link));
        }
        let (value, borrowed) = self.on_a_connection(repeat, work)?;
        self.pool.give_back(borrowed);
        Ok(value)
    }

    pub fn execute(&self, sql: &str, values: &[Value]) -> Result<u64> {
        let (sql, values) = (for_postgres(sql), typed(values));
        self.run(false, async |link| self.reply(link, link.client.execute_typed(&sql, &values)).await)
    }

    pub fn execute_each<'a>(&self, sql: &str, mut rows: impl Iterator<Item = impl AsRef<[Value<'a>]>>) -> Result<()> {
        self.run(false, async |link| {
            let statement = self.reply(link, link.client.prepare(&for_postgres(sql))).await?;
            loop {
                let some: Vec<_> = rows.by_ref().take(ROWS_AT_ONCE).collect();
                if some.is_empty() {
                    return Ok(());
                }
                let requests = some.iter().map(|row| link.client.execute_raw(&statement, row.as_ref()));
                let replies = futures::stream::iter(requests).buffered(ROWS_AT_ONCE);
                self.reply(link, replies.try_for_each(|_| future::ok(()))).await?;
            }
        })
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        let sql = for_postgres(sql);
        self.run(false, async |link| self.reply(link, link.client.batch_execute(&sql)).await)
    }

    pub fn for_each(&self, sql: &str, values: &[Value], take: &mut impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let (sql, values, mut has_begun) = (for_postgres(sql), typed(values), false);
        self.run(sql.starts_with("SELECT"), async |link| {
            if has_begun {
                return Err(StoreError::unavailable(format!("{}: the connection was lost", link.address)).into());
            }
            let rows = self.reply(link, link.client.query_typed_raw(&sql, values.iter().cloned())).await?;
            has_begun = true;
            let mut chunks = pin!(rows.ready_chunks(ROWS_AT_ONCE));
            while let Some(chunk) = self.reply(link, async { Ok(chunks.next().await) }).await? {
                for row in chunk {
                    take(&Row::Postgres(&row.map_err(|error| classify(&link.address, &error))?))?;
                }
            }
            Ok(())
        })
    }

    pub fn begin(&self, scope: &str) -> Result<()> {
        let [ledger, scope] = [&*self.pool.server.schema, scope].map(lock_number);
        let begin = format!("BEGIN; SELECT pg_advisory_xact_lock({ledger}, {scope})");
        let ((), borrowed) =
            self.on_a_connection(true, async |link| self.reply(link, link.client.batch_execute(&begin)).await)?;
        self.transaction.replace(Some(borrowed));
        Ok(())
    }

    pub fn end(&self, how: &str) -> Result<()> {
        let Some(borrowed) = self.transaction.take() else { return Ok(()) };
        self.pool.block_on(self.reply(&borrowed.link, borrowed.link.client.batch_execute(how)))?;
        self.pool.give_back(borrowed);
        Ok(())
    }

    fn count(&self, sql: &str, values: &[Value]) -> Result<usize> {
        let mut count = 0;
        self.for_each(sql, values, &mut |row| row.get::<u64>(0).map(|found| count = found as usize))?;
        Ok(count)
    }

    fn has_format(&self) -> Result<bool> {
        let query = "SELECT count(*) FROM pg_tables WHERE schemaname = ? AND tablename = 'ingestd_format'";
        Ok(self.count(query, &params![&self.pool.server.schema])? > 0)
    }

    pub fn format(&self) -> Result<usize> {
        if self.has_format()? { self.count("SELECT format FROM ingestd_format", &[]) } else { Ok(0) }
    }

    pub fn set_format(&self, format: usize) -> Result<()> {
        self.script(&format!("DELETE FROM ingestd_format; INSERT INTO ingestd_format VALUES ({format})"))
    }

    /// `IF NOT EXISTS` would neither wait for a rival nor do without the right to create schemas.
    pub fn prepare_for_tables(&self) -> Result<()> {
        let schema = &self.pool.server.schema;
        self.begin("schema")?;
        let created = (|| {
            if self.count("SELECT count(*) FROM pg_namespace WHERE nspname = ?", &params![schema])? == 0 {
                self.script(&format!("CREATE SCHEMA \"{schema}\""))?;
            }
            if self.has_format()? {
                return Ok(());
            }
            self.script(&format!("CREATE TABLE \"{schema}\".ingestd_format (format INTEGER NOT NULL)"))
        })();
        let ended = self.end(if created.is_ok() { "COMMIT" } else { "ROLLBACK" });
        created.and(ended)
    }
}

/// With its types given, a statement takes one round trip.
fn typed<'a>(values: &'a [Value]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    let kind = |value: &Value| match value {
        Value::Integer(_) => Type::INT8,
        Value::Null | Value::Text(_) => Type::TEXT,
        Value::Blob(_) => Type::BYTEA,
    };
    values.iter().map(|value| (value as _, kind(value))).collect()
}

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> std::result::Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(number) => number.to_sql_checked(kind, out),
            // PostgreSQL's text has no NUL, and the reason for holding a file can quote one.
            Self::Text(text) if text.contains('\0') => text.replace('\0', "\u{2400}").to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Blob(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    tokio_postgres::types::to_sql_checked!();
}

pub(super) fn value(row: &tokio_postgres::Row, index: usize) -> Option<Value<'_>> {
    let value = match *row.columns().get(index)?.type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(index).ok()?.map(Value::from),
        Type::INT4 => row.try_get::<_, Option<i32>>(index).ok()?.map(|number| i64::from(number).into()),
        Type::BOOL => row.try_get::<_, Option<bool>>(index).ok()?.map(Value::from),
        Type::BYTEA => row.try_get::<_, Option<&[u8]>>(index).ok()?.map(Value::from),
        _ => row.try_get::<_, Option<&str>>(index).ok()?.map(Value::from),
    };
    Some(value.unwrap_or(Value::Null))
}
