//! A database as a folder, in which the result of a table or query is an Arrow file. Asking for the file runs the query.

mod bigquery;
mod column;
mod mysql;
mod postgres;
mod postgres_values;
mod result;
mod sqlite;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

pub use result::SETTLED_TYPE;

use super::location::Database;
use super::request::{ByPath, Request, Statement};
use super::saved::Saved;
use super::{ByteStream, Connection, Entry, Pages, ReadStore, Result, Scope, Store, StoreError, one_page};
use crate::connect::Deadline;
use crate::connect::database::Engine;
use result::{Failure, Target};

/// A query may well think for longer than a server may keep silent in any other call.
const USUAL_PATIENCE: Duration = Duration::from_secs(3600);

pub struct QueryStore {
    database: Database,
    connection: Connection,
    statements: ByPath<Statement>,
    request: Request,
    /// Each query runs once while the store is open.
    saved: Saved,
    /// A poll of many dates asks the database one thing at a time.
    turn: Mutex<()>,
}

impl QueryStore {
    pub fn new(
        database: &Database,
        connection: &Connection,
        statements: &ByPath<Statement>,
        request: &Request,
    ) -> Self {
        Self {
            database: database.clone(),
            connection: connection.clone(),
            statements: statements.clone(),
            request: request.clone(),
            saved: Saved::new(&request.scratch),
            turn: Mutex::default(),
        }
    }

    /// Gives the stamp.
    async fn run(&self, statement: &Statement, target: Target) -> result::Result<String> {
        let (connection, patience) = (&self.connection, Deadline(self.connection.timeout.unwrap_or(USUAL_PATIENCE)));
        let writer = match &self.database {
            Database::Server(url) if url.engine == Engine::Postgres => {
                // The connection is a task of the runtime, and only another task takes its rows without waking a thread.
                let (url, connection, statement) = (url.clone(), connection.clone(), statement.clone());
                let read = async move { postgres::read(&url, &connection, &statement, target, patience).await };
                AbortOnDropHandle::new(tokio::spawn(read)).await.map_err(|failure| {
                    match failure.try_into_panic() {
                        Ok(panic) => std::panic::resume_unwind(panic),
                        Err(_) => StoreError::unavailable("the query was stopped"),
                    }
                })??
            }
            Database::Server(url) => mysql::read(url, connection, statement, target, patience).await?,
            Database::Sqlite(file) => sqlite::read(file, statement, target).await?,
            Database::BigQuery { project, dataset } => {
                let client =
                    bigquery::BigQuery::new(project, dataset, connection, self.request.most_billed_bytes, patience)?;
                client.read(statement, target).await?
            }
        };
        writer.finish()
    }
}

/// The SQL of a statement, with each value's place as `marker` writes it, and names between `quote`s.
fn sql(statement: &Statement, quote: char, marker: impl Fn(usize) -> String) -> String {
    match statement {
        Statement::Table { name, .. } => {
            let quoted = |part: &str| format!("{quote}{}{quote}", part.replace(quote, &format!("{quote}{quote}")));
            format!("SELECT * FROM {}", Vec::from_iter(name.splitn(2, '.').map(quoted)).join("."))
        }
        Statement::Query { texts, .. } => {
            let piece =
                |(index, text): (usize, &String)| if index == 0 { text.clone() } else { marker(index) + text.as_str() };
            texts.iter().enumerate().map(piece).collect()
        }
    }
}

#[async_trait]
impl ReadStore for QueryStore {
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        one_page(async { Ok(vec![Entry::named(scope.prefix.clone())]) })
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        let _turn = self.turn.lock().await;
        if let Some((entry, _)) = self.saved.get(path) {
            return Ok(Some(entry));
        }
        let Some(statement) = (self.statements)(path) else { return Ok(None) };
        let (file, place) = self.saved.new_file()?;
        let entry = match self.run(&statement, Target { file, most_rows: self.request.most_rows }).await {
            Ok(stamp) => {
                let size = place.metadata().map_err(|error| self.saved.failed(&error))?.len();
                Entry { size, stamp, quiet_for: Some(Duration::MAX), ..Entry::named(path.into()) }
            }
            Err(Failure::Misfit(reason)) => Entry { unreadable: Some(reason), ..Entry::named(path.into()) },
            Err(Failure::NoSuchTable(_)) if matches!(statement, Statement::Table { is_dated: true, .. }) => {
                return Ok(None);
            }
            Err(Failure::NoSuchTable(error) | Failure::Store(error)) => return Err(error),
            Err(Failure::Disk(error)) => return Err(self.saved.failed(&error)),
        };
        self.saved.add(&entry, place);
        Ok(Some(entry))
    }

    async fn read(&self, entry: &Entry, offset: u64) -> Result<ByteStream> {
        self.stat(&entry.path).await?;
        self.saved.read(entry, offset).await?.ok_or_else(|| StoreError::Changed(entry.path.clone()))
    }

    fn local_path(&self, path: &str) -> Option<PathBuf> {
        self.saved.get(path).map(|(_, place)| place.to_path_buf())
    }
}

impl Store for QueryStore {}
