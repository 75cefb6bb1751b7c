//! A fresh place for the table `orders` in each database, and a connection of the test's own to it.

use std::path::Path;
use std::sync::{LazyLock, Mutex};

use mysql_async::prelude::Queryable;
use rusqlite::types::ValueRef;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_postgres::SimpleQueryMessage;

use crate::servers::{Folder, Server};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

enum Client {
    Postgres(tokio_postgres::Client),
    Mysql(mysql_async::Conn),
    Sqlite(rusqlite::Connection, #[expect(dead_code)] Option<TempDir>),
}

/// Names are in double quotes everywhere, and a lock is waited for for 30 seconds.
pub struct Sql {
    pub server: Server,
    /// The keys of a `[sink]` that loads into `orders`.
    pub sink: Folder,
    client: Mutex<Client>,
}

fn with_login(database: &Folder) -> String {
    database.url.replace("://", &format!("://{}:{}@", database.key("user").unwrap(), database.key("password").unwrap()))
}

/// On PostgreSQL, in a session of its own.
pub fn run_script(database: &Folder, script: &str) {
    let (client, driver) =
        RUNTIME.block_on(tokio_postgres::connect(&with_login(database), tokio_postgres::NoTls)).unwrap();
    RUNTIME.spawn(driver);
    RUNTIME.block_on(client.batch_execute(script)).unwrap();
}

impl Sql {
    pub fn on(server: Server) -> Self {
        if server != Server::Sqlite {
            return Self::in_database(server, server.database());
        }
        let folder = TempDir::new().unwrap();
        Self::on_sqlite(&folder.path().join("sink.db"), Some(folder))
    }

    pub fn in_file(path: &Path) -> Self {
        Self::on_sqlite(path, None)
    }

    fn on_sqlite(path: &Path, folder: Option<TempDir>) -> Self {
        let client = rusqlite::Connection::open(path).unwrap();
        let sink = Folder::at(&format!("sqlite:{}", path.display())).with("table", "orders");
        Self { server: Server::Sqlite, sink, client: Mutex::new(Client::Sqlite(client, folder)) }
    }

    pub fn in_database(server: Server, mut sink: Folder) -> Self {
        let (name, url) = (format!("t{:016x}", fastrand::u64(..)), with_login(&sink));
        let (client, setup) = if server == Server::Postgres {
            let (client, driver) = RUNTIME.block_on(tokio_postgres::connect(&url, tokio_postgres::NoTls)).unwrap();
            RUNTIME.spawn(driver);
            sink = sink.with("table", format!("{name}.orders"));
            let settings = "SET lock_timeout = '30s'; SET timezone = 'UTC'";
            (Client::Postgres(client), format!("CREATE SCHEMA {name}; SET search_path = {name}; {settings}"))
        } else {
            let client = RUNTIME.block_on(mysql_async::Conn::from_url(url + "?prefer_socket=false")).unwrap();
            sink.url = format!("{}/{name}", sink.url.rsplit_once('/').unwrap().0);
            sink = sink.with("table", "orders");
            let settings = "SET NAMES utf8mb4, sql_mode = 'ANSI_QUOTES', lock_wait_timeout = 30, time_zone = '+00:00'";
            (Client::Mysql(client), format!("CREATE DATABASE {name} CHARACTER SET utf8mb4; USE {name}; {settings}"))
        };
        let this = Self { server, sink, client: Mutex::new(client) };
        this.run(&setup);
        this
    }

    #[track_caller]
    pub fn run(&self, statements: &str) {
        statements.split("; ").for_each(|statement| drop(self.rows(statement)));
    }

    /// Each row's values, joined by `|`.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).unwrap_or_else(|error| panic!("{:?}: {sql}: {error}", self.server))
    }

    pub fn try_rows(&self, sql: &str) -> Result<Vec<String>, String> {
        let line = |values: Vec<Option<String>>| {
            values.into_iter().map(|value| value.unwrap_or("NULL".into())).collect::<Vec<_>>().join("|")
        };
        match &mut *self.client.lock().unwrap() {
            Client::Postgres(client) => {
                let row = |message| match message {
                    SimpleQueryMessage::Row(row) => {
                        Some(line((0..row.len()).map(|at| row.get(at).map(Into::into)).collect()))
                    }
                    _ => None,
                };
                let messages = RUNTIME.block_on(client.simple_query(sql)).map_err(|error| format!("{error:?}"))?;
                Ok(messages.into_iter().filter_map(row).collect())
            }
            Client::Mysql(client) => {
                let rows: Vec<mysql_async::Row> =
                    RUNTIME.block_on(client.query(sql)).map_err(|error| error.to_string())?;
                Ok(rows
                    .into_iter()
                    .map(|row| line(row.unwrap().into_iter().map(mysql_async::from_value).collect()))
                    .collect())
            }
            Client::Sqlite(client, _) => {
                let text = |value: ValueRef| match value {
                    ValueRef::Null => None,
                    ValueRef::Integer(number) => Some(number.to_string()),
                    ValueRef::Real(number) => Some(number.to_string()),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
                };
                let mut statement = client.prepare(sql).map_err(|error| error.to_string())?;
                let count = statement.column_count();
                let rows = statement
                    .query_map([], |row| Ok(line((0..count).map(|at| text(row.get_ref_unwrap(at))).collect())));
                rows.and_then(Iterator::collect).map_err(|error| error.to_string())
            }
        }
    }

    /// In order, and none before the table exists.
    pub fn ids(&self) -> Vec<String> {
        let is_missing = |error: &String| {
            ["does not exist", "doesn't exist", "no such table"].iter().any(|words| error.contains(words))
        };
        let mut ids = match self.try_rows("SELECT id FROM orders") {
            Err(error) if is_missing(&error) => Vec::new(),
            ids => ids.unwrap(),
        };
        ids.sort();
        ids
    }
}
