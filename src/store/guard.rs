//! What every backend gets, written once: path checks, retries, resumed downloads and a check of their length.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::location::Kind;
use super::retry::{Backoff, retry};
use super::{
    Abilities, ByteStream, Entry, Envelope, Location, Pages, Payload, ReadStore, Result, Scope, Store, StoreError,
    create_only, path, unreadable,
};

pub struct Guard {
    backend: Arc<dyn Store>,
    url: String,
    abilities: Abilities,
    /// What the probe of a bucket found. `None` for other stores, which know without one.
    honours_create_only: Option<OnceCell<bool>>,
}

impl Guard {
    pub fn new(backend: Box<dyn Store>, location: &Location) -> Self {
        let honours_create_only = matches!(location.kind, Kind::Bucket(_)).then(OnceCell::new);
        Self {
            backend: backend.into(),
            url: location.to_string(),
            abilities: location.abilities(),
            honours_create_only,
        }
    }

    fn check(&self, path: &str) -> Result<()> {
        match path::fault(path) {
            Some(fault) => Err(StoreError::refused(format!("{}: cannot use the path {path:?}: {fault}", self.url))),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl ReadStore for Guard {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    /// Each backend retries the page that failed, since starting over here would deliver entries twice.
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        if !scope.folder.is_empty()
            && let Err(error) = self.check(&scope.folder)
        {
            return stream::iter([Err(error)]).boxed();
        }
        let mark_unsafe_names = |mut page: Vec<Entry>| {
            for entry in &mut page {
                if let Some(fault) = path::fault(&entry.path) {
                    entry.unreadable = unreadable(format!("its name is not safe to use, as {fault}"), "rename it");
                }
            }
            page
        };
        self.backend.pages(scope).map_ok(mark_unsafe_names).boxed()
    }

    async fn subfolders(&self) -> Result<Vec<String>> {
        retry(|| self.backend.subfolders()).await
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        self.check(path)?;
        retry(|| self.backend.stat(path)).await
    }

    async fn read(&self, entry: &Entry, offset: u64) -> Result<ByteStream> {
        self.check(&entry.path)?;
        let name = path::join(&self.url, &entry.path);
        if let Some(reason) = &entry.unreadable {
            return Err(StoreError::Refused(reason.clone().within(name)));
        }
        if self.abilities.estimates_sizes {
            return retry(|| self.backend.read(entry, offset)).await;
        }
        let offset = offset.min(entry.size);
        let body = Some(retry(|| self.backend.read(entry, offset)).await?);
        let download = Download { backend: self.backend.clone(), entry: entry.clone(), name, offset, body };
        let chunks = stream::try_unfold(download, |mut download| async move {
            Ok(download.next().await?.map(|chunk| (chunk, download)))
        });
        Ok(chunks.fuse().boxed())
    }

    fn read_blocking(&self, entry: &Entry) -> Option<Result<Bytes>> {
        // `read` reports what is wrong with the entry.
        self.check(&entry.path)
            .ok()
            .filter(|()| entry.unreadable.is_none())
            .and_then(|()| self.backend.read_blocking(entry))
    }

    fn has_consumed(&self, path: &str) -> bool {
        self.backend.has_consumed(path)
    }

    fn envelope(&self, path: &str) -> Option<Envelope> {
        self.backend.envelope(path)
    }

    fn local_path(&self, path: &str) -> Option<PathBuf> {
        self.check(path).ok().and_then(|()| self.backend.local_path(path))
    }
}

#[async_trait]
impl Store for Guard {
    async fn write(&self, path: &str, payload: Payload) -> Result<()> {
        self.check(path)?;
        retry(|| self.backend.write(path, payload.clone())).await
    }

    async fn create(&self, path: &str, content: Bytes) -> Result<()> {
        self.check(path)?;
        if self.honours_create_only.as_ref().and_then(OnceCell::get) != Some(&false) {
            return retry(|| self.backend.create(path, content.clone())).await;
        }
        retry(|| async {
            match self.backend.stat(path).await? {
                Some(_) => Err(StoreError::AlreadyExists(path::join(&self.url, path))),
                None => self.backend.write(path, Payload::Bytes(content.clone())).await,
            }
        })
        .await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.check(from)?;
        self.check(to)?;
        if from == to {
            // A copy and a delete would lose the file.
            return self.stat(from).await?.map(drop).ok_or_else(|| StoreError::NotFound(path::join(&self.url, from)));
        }
        retry(|| self.backend.rename(from, to)).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.check(path)?;
        retry(|| self.backend.delete(path)).await
    }

    async fn delete_version(&self, entry: &Entry) -> Option<Result<()>> {
        if let Err(error) = self.check(&entry.path) {
            return Some(Err(error));
        }
        retry(|| async { self.backend.delete_version(entry).await.transpose() }).await.transpose()
    }

    async fn creates_atomically(&self, probe: &str) -> Result<bool> {
        self.check(probe)?;
        match &self.honours_create_only {
            Some(known) => {
                known.get_or_try_init(|| create_only::probe(&*self.backend, &self.url, probe)).await.copied()
            }
            None => self.backend.creates_atomically(probe).await,
        }
    }
}

struct Download {
    backend: Arc<dyn Store>,
    entry: Entry,
    name: String,
    offset: u64,
    /// `None` after a break.
    body: Option<ByteStream>,
}

impl Download {
    /// Each chunk starts a fresh count of failures, so a download that keeps advancing is never given up.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut backoff = Backoff::start();
        loop {
            match self.try_next().await {
                Ok(chunk) => return Ok(chunk),
                Err(StoreError::NotFound(name)) => return Err(StoreError::Changed(name)),
                Err(error) => backoff.after(error).await?,
            }
        }
    }

    async fn try_next(&mut self) -> Result<Option<Bytes>> {
        let mut body = match self.body.take() {
            Some(body) => body,
            None => self.backend.read(&self.entry, self.offset).await?,
        };
        while let Some(chunk) = body.next().await.transpose()? {
            self.offset += chunk.len() as u64;
            if self.offset > self.entry.size {
                return Err(StoreError::Changed(self.name.clone()));
            }
            if !chunk.is_empty() {
                self.body = Some(body);
                return Ok(Some(chunk));
            }
        }
        if self.offset < self.entry.size {
            let (name, offset, size) = (&self.name, self.offset, self.entry.size);
            return Err(StoreError::unavailable(format!("{name}: the download ended after {offset} of {size} bytes")));
        }
        Ok(None)
    }
}
