//! A store on a server that one logs in to. FTP and SFTP supply the single steps, and share everything else.

mod consumed;
mod pool;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

pub use consumed::Consumed;
pub use pool::{Dialer, Health, Lease, Pool};

use super::location::Address;
use super::retry::retry;
use super::{ByteStream, Entry, Pages, Payload, ReadStore, Result, Scope, Store, StoreError, paged, path};
use crate::connect::if_found;
use crate::diagnostic::Code;

/// Some servers show a link to a folder as a folder, so a loop would have no end.
const DEEPEST: usize = 32;
/// The tick of a server that gives times to the second.
pub const SECOND_TICK: Duration = Duration::from_secs(1);

/// What one folder holds, by name.
#[derive(Default)]
pub struct Folder {
    pub files: Vec<Entry>,
    pub subfolders: Vec<String>,
}

/// The single steps of a protocol, each tried once. Paths are absolute, or relative to the login folder.
/// A step that the server declines fails with `NotFound` or `Refused`, and [`ServerStore`] finds out why.
#[async_trait]
pub trait Server: Send + Sync {
    /// What is directly in `folder`, each by its name alone. A missing folder is `NotFound`.
    async fn list(&self, folder: &str) -> Result<Folder>;
    /// The file, with the stamp that `list` gives it. The entry's `path` is not used.
    async fn stat(&self, path: &str) -> Result<Option<Entry>>;
    /// The bytes from `offset` on. The stream ends in `Changed` unless they were all of `entry`'s version.
    /// A whole download records in `consumed` whether its file went from the server.
    async fn download(&self, path: &str, entry: &Entry, offset: u64, consumed: Arc<Consumed>) -> Result<ByteStream>;
    /// Creates or overwrites a file in a folder that exists, and fails unless every byte was stored.
    async fn upload(&self, path: &str, payload: &Payload) -> Result<()>;
    /// Makes one folder. The server may decline if it exists, or if the one above it does not.
    async fn make_folder(&self, path: &str) -> Result<()>;
    /// Moves a file, and replaces `to` if the server is willing.
    async fn rename(&self, from: &str, to: &str) -> Result<()>;
    /// Moves a file, and declines if `to` exists, where the protocol has a way to ask for that.
    async fn rename_to_new(&self, from: &str, to: &str) -> Result<()> {
        self.rename(from, to).await
    }
    /// Deletes a file. The server may decline if it is missing.
    async fn remove(&self, path: &str) -> Result<()>;
}

pub struct ServerStore<S> {
    server: S,
    address: Address,
    consumed: Arc<Consumed>,
}

/// Servers are vague about why they said no, so both kinds of no are looked into alike.
fn declined(result: &Result<()>) -> bool {
    matches!(result, Err(StoreError::NotFound(_) | StoreError::Refused(_)))
}

impl<S: Server> ServerStore<S> {
    pub fn new(server: S, address: &Address) -> Self {
        Self { server, address: address.clone(), consumed: Arc::default() }
    }

    fn full(&self, path: &str) -> String {
        path::join(&self.address.folder, path)
    }

    /// The wanted files of the folder at this path below the scope's. Its wanted subfolders join `pending`.
    async fn list_folder(&self, scope: &Scope, below: &str, pending: &mut Vec<String>) -> Result<Vec<Entry>> {
        let folder = path::join(&scope.folder, below);
        let full = self.full(&folder);
        let Folder { mut files, subfolders } = match retry(|| self.server.list(&full)).await {
            Err(StoreError::NotFound(name)) if !below.is_empty() => {
                tracing::warn!("the subfolder {name} has gone");
                return Ok(Vec::new());
            }
            Err(StoreError::Refused(reason)) if !below.is_empty() && reason.code == Code::Refused => {
                return Ok(vec![Entry::closed_folder(folder, reason)]);
            }
            other => other?,
        };
        files.retain(|file| file.is_gap || scope.wants(&path::join(below, &file.path)));
        files.iter_mut().for_each(|file| file.path = path::join(&folder, &file.path));
        for name in subfolders.iter().filter(|name| !matches!(name.as_str(), "" | "." | "..")) {
            let below = path::join(below, name);
            let too_deep = (below.matches('/').count() >= DEEPEST).then_some("it is nested too deeply");
            match path::fault(name).or(too_deep) {
                _ if !scope.enters(&below) => {}
                Some(fault) => {
                    files.push(Entry::closed_folder(path::join(&folder, name), format!("{below:?}: {fault}")));
                }
                None => pending.push(below),
            }
        }
        Ok(files)
    }

    async fn require_absent(&self, file: &str) -> Result<()> {
        match self.server.stat(file).await? {
            Some(_) => Err(StoreError::AlreadyExists(self.address.url(file))),
            None => Ok(()),
        }
    }

    /// Most of the folders exist already. If one cannot be made, the next step says so.
    async fn make_folders_above(&self, file: &str) -> Result<()> {
        for (end, _) in file.match_indices('/').filter(|(end, _)| *end > 0) {
            let made = self.server.make_folder(&file[..end]).await;
            if !declined(&made) {
                made?;
            }
        }
        Ok(())
    }

    /// For servers that never rename onto a file. The old one is set aside, not removed, until the new one is in place.
    async fn replace_in_steps(&self, from: &str, to: &str) -> Result<()> {
        let aside = path::temporary_beside(to);
        self.server.rename(to, &aside).await?;
        let renamed = self.server.rename(from, to).await;
        if declined(&renamed) {
            self.server.rename(&aside, to).await?;
        }
        renamed?;
        self.server.remove(&aside).await
    }
}

#[async_trait]
impl<S: Server> ReadStore for ServerStore<S> {
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        paged(vec![String::new()], move |mut pending| async move {
            let below = pending.pop().unwrap_or_default();
            let page = self.list_folder(scope, &below, &mut pending).await?;
            Ok((page, (!pending.is_empty()).then_some(pending)))
        })
    }

    async fn subfolders(&self) -> Result<Vec<String>> {
        let names = self.server.list(&self.full("")).await?.subfolders;
        Ok(names.into_iter().filter(|name| path::fault(name).is_none()).collect())
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.server.stat(&self.full(path)).await?.map(|entry| Entry { path: path.to_owned(), ..entry }))
    }

    async fn read(&self, entry: &Entry, offset: u64) -> Result<ByteStream> {
        self.server.download(&self.full(&entry.path), entry, offset, self.consumed.clone()).await
    }

    fn has_consumed(&self, path: &str) -> bool {
        self.consumed.contains(&self.full(path))
    }
}

#[async_trait]
impl<S: Server> Store for ServerStore<S> {
    async fn write(&self, path: &str, payload: Payload) -> Result<()> {
        let path = self.full(path);
        let uploaded = self.server.upload(&path, &payload).await;
        if !declined(&uploaded) {
            return uploaded;
        }
        self.make_folders_above(&path).await?;
        self.server.upload(&path, &payload).await.map_err(|error| match error {
            StoreError::NotFound(name) => StoreError::refused(format!("{name}: this account cannot create its folder")),
            other => other,
        })
    }

    async fn create(&self, path: &str, content: Bytes) -> Result<()> {
        let staged = path::temporary_beside(path);
        let target = self.full(path);
        let created = async {
            self.write(&staged, Payload::Bytes(content)).await?;
            // The check comes last, to keep the gap before the rename short.
            self.require_absent(&target).await?;
            let renamed = self.server.rename_to_new(&self.full(&staged), &target).await;
            if declined(&renamed) {
                self.require_absent(&target).await?;
            }
            renamed
        };
        let created = created.await;
        if created.is_err()
            && let Err(error) = self.delete(&staged).await
        {
            tracing::debug!("a temporary file may be left behind: {error}");
        }
        created
    }

    async fn creates_atomically(&self, _probe: &str) -> Result<bool> {
        Ok(false)
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let (from, to) = (self.full(from), self.full(to));
        let renamed = self.server.rename(&from, &to).await;
        if !declined(&renamed) {
            return renamed;
        }
        if self.server.stat(&from).await?.is_none() {
            return Err(StoreError::NotFound(self.address.url(&from)));
        }
        let renamed = match self.server.stat(&to).await? {
            Some(_) => self.replace_in_steps(&from, &to).await,
            None => {
                self.make_folders_above(&to).await?;
                self.server.rename(&from, &to).await
            }
        };
        // `NotFound` would tell the caller that `from` is gone.
        if_found(renamed)?.ok_or_else(|| {
            StoreError::refused(format!("{}: this account cannot create its folder", self.address.url(&to)))
        })
    }

    async fn delete(&self, path: &str) -> Result<()> {
        let path = self.full(path);
        let removed = self.server.remove(&path).await;
        if declined(&removed) && self.server.stat(&path).await?.is_none() { Ok(()) } else { removed }
    }
}
