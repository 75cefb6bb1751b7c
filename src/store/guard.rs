//! What every backend gets, written once: path checks, retries, resumed downloads and a check of their length.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::sync::OnceCell;

use super::location::Kind;
use super::{ByteStream, Entry, Location, Payload, Result, Scope, Store, StoreError, create_only, path};

/// Short, because a job that fails is tried again later anyway.
const PAUSES: [Duration; 3] = [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1600)];

pub struct Guard {
    backend: Arc<dyn Store>,
    url: String,
    /// What the probe of a bucket found. `None` for other stores, which know without one.
    honours_create_only: Option<OnceCell<bool>>,
}

impl Guard {
    pub fn new(backend: Box<dyn Store>, location: &Location) -> Self {
        let honours_create_only = matches!(location.kind, Kind::Bucket(_)).then(OnceCell::new);
        Self { backend: backend.into(), url: location.to_string(), honours_create_only }
    }

    fn check(&self, path: &str) -> Result<()> {
        match path::fault(path) {
            Some(fault) => Err(StoreError::Refused(format!("{}: cannot use the path {path:?}: {fault}", self.url))),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Store for Guard {
    async fn list(&self, scope: &Scope) -> Result<Vec<Entry>> {
        if !scope.folder.is_empty() {
            self.check(&scope.folder)?;
        }
        let mut entries = retry(|| self.backend.list(scope)).await?;
        for entry in &mut entries {
            if let Some(fault) = path::fault(&entry.path) {
                entry.unreadable = Some(format!("its name is not safe to use, as {fault}; rename it"));
            }
        }
        Ok(entries)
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
            return Err(StoreError::Refused(format!("{name}: {reason}")));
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

    fn has_consumed(&self, path: &str) -> bool {
        self.backend.has_consumed(path)
    }

    fn local_path(&self, path: &str) -> Option<PathBuf> {
        self.check(path).ok().and_then(|()| self.backend.local_path(path))
    }
}

struct Backoff {
    failures: usize,
    started: std::time::Instant,
}

impl Backoff {
    fn new() -> Self {
        Self { failures: 0, started: std::time::Instant::now() }
    }

    /// Pauses if `error` is worth another try, and otherwise hands it back.
    async fn after(&mut self, error: StoreError) -> Result<()> {
        let (StoreError::Unavailable(_), Some(pause)) = (&error, PAUSES.get(self.failures)) else {
            return Err(error);
        };
        self.failures += 1;
        // With its repeats, a server that hangs takes minutes to fail the run.
        if self.failures == 1 && self.started.elapsed().as_secs() >= 1 {
            tracing::warn!("trying again: {error}");
        } else {
            tracing::debug!("trying again: {error}");
        }
        // The jitter keeps throttled requests from coming back together.
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        Ok(())
    }
}

pub async fn retry<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> Result<T> {
    let mut backoff = Backoff::new();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => backoff.after(error).await?,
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
        let mut backoff = Backoff::new();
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
            return Err(StoreError::Unavailable(format!("{name}: the download ended after {offset} of {size} bytes")));
        }
        Ok(None)
    }
}
