//! FTP and FTPS.

mod browse;
mod download;
mod listing;
mod login;
mod pipelined_download;
mod pipelining;
mod reply;
mod session;

use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;

use super::location::Address;
use super::server::{Consumed, Folder, Pool, Server, ServerStore};
use super::{ByteStream, Connection, Entry, Payload, Result, StoreError};
use download::{Download, Pins};
use login::FtpDialer;

/// Each piece of an upload must leave within the timeout.
const PIECE: usize = 128 << 10;

pub struct Ftp {
    pool: Arc<Pool<FtpDialer>>,
    pins: Arc<Pins>,
}

pub fn open(address: &Address, connection: &Connection) -> Result<ServerStore<Ftp>> {
    let login = address.login(connection, &[]);
    let pool = Pool::new(FtpDialer::new(address, connection)?, address.origin(), login, connection)?;
    Ok(ServerStore::new(Ftp { pool, pins: Arc::default() }, address))
}

impl Ftp {
    async fn order(&self, verb: &str, path: &str) -> Result<()> {
        let mut session = self.pool.lease().await?;
        session.ask_about(verb, path).await?.done(&session.address.url(path)).map(drop)
    }
}

#[async_trait]
impl Server for Ftp {
    async fn list(&self, folder: &str) -> Result<Folder> {
        self.pool.lease().await?.list(folder).await
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        self.pool.lease().await?.stat(path).await
    }

    async fn download(&self, path: &str, entry: &Entry, offset: u64, consumed: Arc<Consumed>) -> Result<ByteStream> {
        Download::start(self, path, entry, offset, consumed).await
    }

    async fn upload(&self, path: &str, payload: &Payload) -> Result<()> {
        let (size, mut pieces) = payload.pieces(|_| PIECE).await?;
        let mut session = self.pool.lease().await?;
        let name = session.address.url(path);
        let mut transfer = session.start_upload(path, &name).await?;
        while let Some(piece) = pieces.try_next().await? {
            transfer = session.send(transfer, &piece).await?;
        }
        session.finish(transfer).await?;
        // To the server, a cut connection looks like the end of the file.
        match session.size(path).await? {
            Some(stored) if stored != size => {
                Err(StoreError::unavailable(format!("{name}: the server stored {stored} of {size} bytes")))
            }
            _ => Ok(()),
        }
    }

    async fn make_folder(&self, path: &str) -> Result<()> {
        self.order("MKD", path).await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let mut session = self.pool.lease().await?;
        let reply = session.ask_about("RNFR", from).await?;
        if reply.code != 350 {
            return Err(reply.error(&session.address.url(from)));
        }
        session.ask_about("RNTO", to).await?.done(&session.address.url(to)).map(drop)
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.order("DELE", path).await
    }
}
