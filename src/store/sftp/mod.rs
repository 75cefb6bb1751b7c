//! SFTP.

mod login;
mod lookup;
mod relay;
mod session;

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use russh_sftp::protocol::{FileAttributes, OpenFlags};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::location::Address;
use super::server::{Consumed, Folder, Health, Lease, Pool, Server, ServerStore};
use super::{ByteStream, Connection, Entry, Payload, Result, StoreError, path};
use login::SftpDialer;

/// The largest read or write that every server must take.
const BLOCK: usize = 32 << 10;
/// Requests sent ahead of their replies, so that a distant server is not waited for block by block.
const IN_FLIGHT: usize = 32;

/// Small files are fetched side by side in one session, this many at a time: each is mostly round trips.
const SHARED_FILES: usize = 32;
const SMALL_FILE: u64 = 4 * BLOCK as u64;

pub struct Sftp {
    pool: Arc<Pool<SftpDialer>>,
    shared: Mutex<Weak<Lease<SftpDialer>>>,
    turns: Arc<Semaphore>,
}

impl Sftp {
    /// A session to download a file of this size in, and its turn there if the session is shared.
    async fn session_for(&self, size: u64) -> Result<(Arc<Lease<SftpDialer>>, Option<OwnedSemaphorePermit>)> {
        if size > SMALL_FILE {
            return Ok((Arc::new(self.pool.lease().await?), None));
        }
        let turn = self.turns.clone().acquire_owned().await.ok();
        let mut shared = self.shared.lock().await;
        if let Some(session) = shared.upgrade().filter(|session| session.health() != Health::Broken) {
            return Ok((session, turn));
        }
        let session = Arc::new(self.pool.lease().await?);
        *shared = Arc::downgrade(&session);
        Ok((session, turn))
    }
}

pub fn open(address: &Address, connection: &Connection) -> Result<ServerStore<Sftp>> {
    let login = address.login(connection, &[crate::connect::ssh::known_hosts(connection)]);
    let pool = Pool::new(SftpDialer::new(address, connection)?, address.origin(), login, connection)?;
    let turns = Arc::new(Semaphore::new(SHARED_FILES));
    Ok(ServerStore::new(Sftp { pool, shared: Mutex::default(), turns }, address))
}

#[async_trait]
impl Server for Sftp {
    async fn list(&self, folder: &str) -> Result<Folder> {
        let session = self.pool.lease().await?;
        let handle = session.open_folder(folder).await?;
        let mut listed = Folder::default();
        while let Some(batch) = session.next_names(folder, &handle).await? {
            for file in batch.files {
                let (name, kind) = (file.filename, file.attrs.file_type());
                let mut attributes = file.attrs;
                if matches!(name.as_str(), "." | "..") {
                    continue;
                }
                let is_vague = kind.is_symlink() || !(kind.is_dir() || session::is_complete(&attributes));
                if is_vague && path::fault(&name).is_none() {
                    match session.attributes(&path::join(folder, &name)).await {
                        Err(StoreError::Refused(reason)) if kind.is_symlink() => {
                            listed.files.push(Entry::closed_link(name, &reason));
                            continue;
                        }
                        Err(StoreError::Refused(_)) => {}
                        found => match found? {
                            Some(found) => attributes = found,
                            None => continue,
                        },
                    }
                }
                if attributes.file_type().is_dir() && !kind.is_symlink() {
                    listed.subfolders.push(name);
                } else {
                    listed.files.extend(session::describe(&name, &attributes));
                }
            }
        }
        session.close(folder, &handle).await?;
        Ok(listed)
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        self.pool.lease().await?.stat(path).await
    }

    async fn download(&self, path: &str, entry: &Entry, offset: u64, consumed: Arc<Consumed>) -> Result<ByteStream> {
        let (session, _turn) = self.session_for(entry.size).await?;
        let (before, handle) = futures::join!(session.stat(path), session.open(path, Some(OpenFlags::READ)));
        entry.confirm(before?.as_ref(), &session.address.url(path))?;
        let path = path.to_owned();
        let download =
            Arc::new(Download { handle: handle?, session, consumed, path, entry: entry.clone(), offset, _turn });
        let starts = stream::iter((offset..entry.size).step_by(BLOCK));
        let blocks = starts.zip(stream::repeat(download.clone())).map(|(start, download)| download.block(start));
        Ok(blocks.buffered(IN_FLIGHT).chain(stream::once(download.finish())).boxed())
    }

    async fn upload(&self, path: &str, payload: &Payload) -> Result<()> {
        let (_, blocks) = payload.pieces(|_| BLOCK).await?;
        let session = &self.pool.lease().await?;
        let handle = &session.open(path, Some(OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::TRUNCATE)).await?;
        let writes = blocks.enumerate().map(|(index, block)| async move {
            session.call(path, session.sftp.write(handle, (index * BLOCK) as u64, block?.to_vec())).await.map(drop)
        });
        writes.buffered(IN_FLIGHT).boxed().try_collect::<()>().await?;
        session.sync(path, handle).await?;
        session.close(path, handle).await
    }

    async fn make_folder(&self, path: &str) -> Result<()> {
        let session = self.pool.lease().await?;
        session.call(path, session.sftp.mkdir(path, FileAttributes::empty())).await.map(drop)
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.pool.lease().await?.rename(from, to).await
    }

    async fn rename_to_new(&self, from: &str, to: &str) -> Result<()> {
        self.pool.lease().await?.rename_to_new(from, to).await
    }

    async fn remove(&self, path: &str) -> Result<()> {
        let session = self.pool.lease().await?;
        session.call(path, session.sftp.remove(path)).await.map(drop)
    }
}

struct Download {
    session: Arc<Lease<SftpDialer>>,
    consumed: Arc<Consumed>,
    handle: String,
    path: String,
    entry: Entry,
    offset: u64,
    _turn: Option<OwnedSemaphorePermit>,
}

impl Download {
    /// A server may send less than it was asked for, so this asks until the block is full.
    async fn block(self: Arc<Self>, start: u64) -> Result<Bytes> {
        let Self { session, handle, path, entry, .. } = &*self;
        let length = (entry.size - start).min(BLOCK as u64) as usize;
        let mut block = Vec::with_capacity(length);
        while block.len() < length {
            let request = session.sftp.read(handle, start + block.len() as u64, (length - block.len()) as u32);
            match session.next(path, request).await? {
                Some(reply) if !reply.data.is_empty() => block.extend_from_slice(&reply.data),
                _ => return Err(StoreError::Changed(session.address.url(path))),
            }
        }
        Ok(block.into())
    }

    async fn finish(self: Arc<Self>) -> Result<Bytes> {
        let Self { session, handle, path, entry, .. } = &*self;
        // A mailbox removes a file at its last read or when it is closed, and may then fail any of these requests.
        // A failed close takes nothing from the bytes that are here.
        let (named, open, _, after_close) = futures::join!(
            session.stat_once(path),
            session.stat_open(path, handle),
            session.close(path, handle),
            session.stat_once(path)
        );
        let seen = match named {
            Ok(named) => named.or(open),
            Err(StoreError::Refused(_)) if open.is_some() => open,
            Err(StoreError::Refused(_)) => session.stat(path).await.ok().flatten(),
            Err(error) => return Err(error),
        };
        match seen {
            // It has gone, but every byte came from one handle.
            None if self.offset == 0 => {}
            seen => entry.confirm(seen.as_ref(), &session.address.url(path))?,
        }
        self.consumed.record(path, !matches!(after_close, Ok(Some(current)) if current.stamp == entry.stamp));
        Ok(Bytes::new())
    }
}
