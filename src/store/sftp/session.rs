//! One SFTP session: requests under a deadline, with their failures classed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use jiff::Timestamp;
use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error;
use russh_sftp::protocol::{FileAttributes, OpenFlags, Packet, StatusCode};

use super::relay::as_field;
use crate::connect::{Deadline, if_found, ssh};
use crate::store::location::Address;
use crate::store::server::{Health, SECOND_TICK};
use crate::store::{Entry, Result, StoreError, path, unreadable};

/// Replaces its target in one step, which the standard rename refuses to do.
const POSIX_RENAME: &str = "posix-rename@openssh.com";

pub struct Session {
    /// Keeps the connection open.
    ssh: Arc<dyn ssh::Session>,
    pub sftp: RawSftpSession,
    pub address: Address,
    deadline: Deadline,
    extensions: HashMap<String, String>,
    broken: AtomicBool,
    /// A session that is abandoned with a handle open is dropped, which is what closes the handle.
    open_handles: AtomicUsize,
}

impl Session {
    pub async fn start(
        ssh: Arc<dyn ssh::Session>,
        sftp: RawSftpSession,
        address: &Address,
        deadline: Deadline,
    ) -> Result<Self> {
        // The library counts whole seconds. Our own deadline comes first.
        sftp.set_timeout(deadline.0.saturating_add(Duration::from_secs(2)).as_secs());
        let mut session = Self {
            ssh,
            sftp,
            address: address.clone(),
            deadline,
            extensions: HashMap::new(),
            broken: AtomicBool::new(false),
            open_handles: AtomicUsize::new(0),
        };
        session.extensions = session.call("/", session.sftp.init()).await?.extensions;
        Ok(session)
    }

    pub fn health(&self) -> Health {
        match (self.broken.load(SeqCst) || self.ssh.is_closed(), self.open_handles.load(SeqCst) > 0) {
            (true, _) => Health::Broken,
            (false, true) => Health::Busy,
            (false, false) => Health::Ready,
        }
    }

    pub async fn call<T>(&self, path: &str, request: impl Future<Output = std::result::Result<T, Error>>) -> Result<T> {
        let name = || self.address.url(path);
        let error = match tokio::time::timeout(self.deadline.0, request).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(Error::Status(status))) => match status.status_code {
                StatusCode::NoSuchFile => return Err(StoreError::NotFound(name())),
                StatusCode::NoConnection | StatusCode::ConnectionLost => {
                    StoreError::unavailable(format!("{}: {}", name(), status.status_code))
                }
                code => {
                    let words =
                        Some(status.error_message).filter(|words| !words.is_empty()).unwrap_or(code.to_string());
                    return Err(StoreError::refused(format!("{}: the server answered {words:?}", name())));
                }
            },
            Ok(Err(error)) => StoreError::unavailable(format!("{}: the connection failed: {error}", name())),
            Err(_) => self.deadline.missed(name()),
        };
        self.broken.store(true, SeqCst);
        Err(error)
    }

    /// Like `call`, with `None` at the end of a file or folder.
    pub async fn next<T>(
        &self,
        path: &str,
        request: impl Future<Output = std::result::Result<T, Error>>,
    ) -> Result<Option<T>> {
        let until_end = async {
            match request.await {
                Err(Error::Status(status)) if status.status_code == StatusCode::Eof => Ok(None),
                other => other.map(Some),
            }
        };
        self.call(path, until_end).await
    }

    /// Opens a file, or with no flags a folder.
    pub async fn open(&self, path: &str, flags: Option<OpenFlags>) -> Result<String> {
        self.open_handles.fetch_add(1, SeqCst);
        let opened = match flags {
            Some(flags) => self.call(path, self.sftp.open(path, flags, FileAttributes::empty())).await,
            None => self.call(path, self.sftp.opendir(if path.is_empty() { "." } else { path })).await,
        };
        self.open_handles.fetch_sub(usize::from(opened.is_err()), SeqCst);
        Ok(opened?.handle)
    }

    pub async fn close(&self, path: &str, handle: &str) -> Result<()> {
        let closed = self.call(path, self.sftp.close(handle)).await;
        // The handle is spent whatever the server answers.
        self.open_handles.fetch_sub(1, SeqCst);
        closed.map(drop)
    }

    pub async fn sync(&self, path: &str, handle: &str) -> Result<()> {
        if self.extensions.contains_key(russh_sftp::extensions::FSYNC) {
            self.call(path, self.sftp.fsync(handle)).await?;
        }
        Ok(())
    }

    /// Follows links.
    pub async fn attributes(&self, path: &str) -> Result<Option<FileAttributes>> {
        Ok(if_found(self.call(path, self.sftp.stat(path)).await)?.map(|found| found.attrs))
    }

    /// One request, which some servers refuse for a missing file.
    pub async fn stat_once(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.attributes(path).await?.and_then(|found| describe(path::split(path).1, &found)))
    }

    /// The open file, whatever has become of its name. `None` if the server will not say.
    pub async fn stat_open(&self, path: &str, handle: &str) -> Option<Entry> {
        let found = self.call(path, self.sftp.fstat(handle)).await.ok()?.attrs;
        describe(path::split(path).1, &found).filter(|_| is_complete(&found))
    }

    pub async fn rename_to_new(&self, from: &str, to: &str) -> Result<()> {
        self.call(to, self.sftp.rename(from, to)).await.map(drop)
    }

    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        if !self.extensions.contains_key(POSIX_RENAME) {
            return self.rename_to_new(from, to).await;
        }
        let paths = [as_field(from.as_bytes()), as_field(to.as_bytes())].concat();
        let renamed = async {
            match self.sftp.extended(POSIX_RENAME, paths).await? {
                Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(()),
                Packet::Status(status) => Err(Error::Status(status)),
                _ => Err(Error::UnexpectedPacket),
            }
        };
        self.call(to, renamed).await
    }
}

/// A server may leave out any attribute. These two make a stamp.
pub fn is_complete(attributes: &FileAttributes) -> bool {
    attributes.size.is_some() && attributes.mtime.is_some()
}

/// The entry for a regular file. Some servers give no type at all for those.
pub fn describe(name: &str, attributes: &FileAttributes) -> Option<Entry> {
    let typed = attributes.permissions.is_some_and(|mode| mode & 0o170_000 != 0);
    if typed && !attributes.file_type().is_file() {
        return None;
    }
    let modified = attributes.mtime.and_then(|seconds| Timestamp::from_second(seconds.into()).ok());
    let version = attributes.mtime.unwrap_or_default().to_string();
    let unreadable = match attributes.size {
        _ if name.contains(char::REPLACEMENT_CHARACTER) => unreadable("its name is not UTF-8", "rename it"),
        None => unreadable("the server does not say its size", ""),
        Some(_) => None,
    };
    Some(Entry { tick: SECOND_TICK, unreadable, ..Entry::new(name.to_owned(), attributes.len(), modified, &version) })
}
