//! The spool of a shared ledger, unless the settings give it a folder. A held file's copy may be the only one, so it
//! cannot stay on the machine that happened to read it.

use std::io::Read;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};

use super::sql::{Database, Lane};
use super::{LedgerError, Result, Server, params};
use crate::store::{self, ByteStream, Entry, Pages, Payload, ReadStore, Scope, Store, StoreError};

/// A file is a row for each piece of this size, and at least one.
const PIECE_BYTES: u64 = 1 << 20;

pub struct LedgerSpool(pub Server);

/// Belongs in a transaction.
pub(super) fn write_file(database: &Database, path: &str, payload: &Payload) -> Result<()> {
    let mut content: Box<dyn Read> = match payload {
        Payload::Bytes(bytes) => Box::new(&bytes[..]),
        Payload::File(file) => Box::new(std::fs::File::open(file).map_err(|error| unreadable(file.display(), &error))?),
    };
    database.execute("DELETE FROM spool WHERE path = ?", params![path])?;
    let (stamp, mut piece) = (uuid::Uuid::new_v4().to_string(), Vec::new());
    for start in (0u64..).step_by(PIECE_BYTES as usize) {
        piece.clear();
        let length =
            content.by_ref().take(PIECE_BYTES).read_to_end(&mut piece).map_err(|error| unreadable(path, &error))?;
        database.execute("INSERT INTO spool VALUES (?,?,?,?)", params![path, start, &stamp, &piece[..]])?;
        if (length as u64) < PIECE_BYTES {
            break;
        }
    }
    Ok(())
}

pub(super) fn unreadable(name: impl std::fmt::Display, error: &std::io::Error) -> LedgerError {
    StoreError::refused(format!("cannot read {name}: {error}")).into()
}

/// Those whose path lies between the two.
fn entries(database: &Database, first: &str, last: &str) -> Result<Vec<Entry>> {
    let query = "SELECT path, CAST(sum(length(bytes)) AS BIGINT), min(stamp) FROM spool
        WHERE path >= ? AND path <= ? GROUP BY path";
    database.query(query, params![first, last], |row| Ok(Entry::new(row.get(0)?, row.get(1)?, None, row.get(2)?)))
}

async fn call<T: Send + 'static>(
    server: Server,
    work: impl FnOnce(&Database) -> Result<T> + Send + 'static,
) -> store::Result<T> {
    match tokio::task::spawn_blocking(move || work(&Database::connect(&server, Lane::Work)?)).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(LedgerError::Server(error))) => Err(error),
        Ok(Err(error)) => Err(StoreError::Refused(error.diagnostic())),
        Err(error) => Err(StoreError::unavailable(error.to_string())),
    }
}

impl LedgerSpool {
    async fn put(&self, path: &str, payload: Payload, may_overwrite: bool) -> store::Result<()> {
        let path = path.to_owned();
        call(self.0.clone(), move |database| {
            let transaction = database.write(("spool", &path))?;
            if !may_overwrite && !entries(database, &path, &path)?.is_empty() {
                return Err(StoreError::AlreadyExists(path).into());
            }
            write_file(database, &path, &payload)?;
            transaction.commit()
        })
        .await
    }
}

#[async_trait]
impl ReadStore for LedgerSpool {
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        store::one_page(async move {
            let folder = if scope.folder.is_empty() { String::new() } else { format!("{}/", scope.folder) };
            let first = format!("{folder}{}", scope.prefix);
            let last = format!("{first}{}", char::MAX);
            let mut found = call(self.0.clone(), move |database| entries(database, &first, &last)).await?;
            found.retain(|entry| scope.recursive || !entry.path[folder.len()..].contains('/'));
            Ok(found)
        })
    }

    async fn stat(&self, path: &str) -> store::Result<Option<Entry>> {
        let path = path.to_owned();
        call(self.0.clone(), move |database| Ok(entries(database, &path, &path)?.pop())).await
    }

    async fn read(&self, entry: &Entry, offset: u64) -> store::Result<ByteStream> {
        let (server, entry) = (self.0.clone(), entry.clone());
        let starts = (offset - offset % PIECE_BYTES..entry.size).step_by(PIECE_BYTES as usize);
        let piece = move |start: u64| {
            let entry = entry.clone();
            call(server.clone(), move |database| {
                let query = "SELECT stamp, bytes FROM spool WHERE path = ? AND start = ?";
                let read = |row: &super::Row| Ok((row.get::<String>(0)?, row.get::<Vec<u8>>(1)?));
                let found = database.find(query, params![&entry.path, start], read)?;
                let (_, bytes) =
                    found.filter(|(stamp, _)| entry.stamp.ends_with(stamp)).ok_or(StoreError::Changed(entry.path))?;
                let skipped = (offset.saturating_sub(start) as usize).min(bytes.len());
                Ok(Bytes::from(bytes).slice(skipped..))
            })
        };
        Ok(stream::iter(starts).then(piece).boxed())
    }
}

#[async_trait]
impl Store for LedgerSpool {
    async fn write(&self, path: &str, payload: Payload) -> store::Result<()> {
        self.put(path, payload, true).await
    }

    async fn create(&self, path: &str, content: Bytes) -> store::Result<()> {
        self.put(path, Payload::Bytes(content), false).await
    }

    async fn rename(&self, from: &str, to: &str) -> store::Result<()> {
        let (from, to) = (from.to_owned(), to.to_owned());
        call(self.0.clone(), move |database| {
            let transaction = database.write(("spool", &to))?;
            transaction.execute("DELETE FROM spool WHERE path = ?", params![&to])?;
            match transaction.execute("UPDATE spool SET path = ? WHERE path = ?", params![&to, &from])? {
                0 => Err(StoreError::NotFound(from).into()),
                _ => transaction.commit(),
            }
        })
        .await
    }

    async fn delete(&self, path: &str) -> store::Result<()> {
        let path = path.to_owned();
        call(self.0.clone(), move |database| {
            database.execute("DELETE FROM spool WHERE path = ?", params![&path]).map(drop)
        })
        .await
    }
}
