//! A server that removes each file once it has been downloaded.
//!
//! The download is then the only copy, so it goes to the spool at once. Until the job has dealt with it, that copy
//! stands in for the file: it is listed and read as if the server still had it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::warn;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::store::{self, ByteStream, Entry, Pages, Payload, ReadStore, Scope, Store, StoreError, if_found};
use crate::sync::lock;

/// Lies beside its copy in the spool, so this is a stored format.
#[derive(Clone, Serialize, Deserialize)]
struct Download {
    path: String,
    size: u64,
    modified: Option<Timestamp>,
    stamp: String,
    downloaded_at: Timestamp,
    /// The server has another file of this name by now.
    #[serde(skip)]
    hides_another: bool,
}

impl Download {
    fn entry(&self) -> Entry {
        let entry = Entry::new(self.path.clone(), self.size, self.modified, "");
        Entry { stamp: self.stamp.clone(), quiet_for: Some(Duration::MAX), ..entry }
    }
}

pub struct Mailbox {
    server: Arc<dyn Store>,
    spool: Arc<dyn Store>,
    /// In the spool. It goes by the source alone, so that a job finds what `init` or `preview` has downloaded.
    folder: String,
    state_folder: PathBuf,
    /// By path.
    downloads: Mutex<HashMap<String, Download>>,
}

impl Mailbox {
    pub async fn open(
        server: Arc<dyn Store>,
        identity: &str,
        spool: Arc<dyn Store>,
        state_folder: PathBuf,
    ) -> store::Result<Self> {
        let folder = format!("mailbox/{:016x}", xxh3_64(identity.as_bytes()));
        let listed = if_found(spool.list(&Scope { folder: folder.clone(), ..Scope::default() }).await)?;
        let mut found = Vec::<Download>::new();
        for entry in listed.iter().flatten().filter(|entry| entry.path.ends_with(".json")) {
            let Some(json) = if_found(store::read_all(&*spool, entry).await)? else { continue };
            let damaged = |error| StoreError::refused(format!("{} is damaged: {error}", entry.path));
            found.push(serde_json::from_slice(&json).map_err(damaged)?);
        }
        // Of two with one name, the earlier goes first.
        found.sort_by_key(|download| std::cmp::Reverse(download.downloaded_at));
        let downloads = Mutex::new(found.into_iter().map(|download| (download.path.clone(), download)).collect());
        Ok(Self { server, spool, folder, state_folder, downloads })
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.downloads).is_empty()
    }

    /// Whether this file is a copy in the spool.
    pub fn has(&self, path: &str) -> bool {
        self.download(path).is_some()
    }

    /// Whether this copy keeps a newer file of its name from being listed.
    pub fn hides_another(&self, path: &str) -> bool {
        self.download(path).is_some_and(|download| download.hides_another)
    }

    fn download(&self, path: &str) -> Option<Download> {
        lock(&self.downloads).get(path).cloned()
    }

    fn path_of(&self, download: &Download, extension: &str) -> String {
        let name = xxh3_128(format!("{}\n{}", download.path, download.stamp).as_bytes());
        format!("{}/{name:032x}.{extension}", self.folder)
    }

    /// Call this with each whole download. If the copy fails, the bytes at hand can still load.
    pub async fn keep_if_consumed(&self, entry: &Entry, content: Payload) {
        if self.server.has_consumed(&entry.path)
            && !self.has(&entry.path)
            && let Err(error) = self.keep(entry, content).await
        {
            warn!("{}: the server has removed it, and no copy could be kept in the spool: {error}", entry.path);
        }
    }

    async fn keep(&self, entry: &Entry, content: Payload) -> store::Result<()> {
        let Entry { path, size, modified, stamp, .. } = entry.clone();
        let download = Download { path, size, modified, stamp, downloaded_at: Timestamp::now(), hides_another: false };
        let refused = |error: &dyn std::error::Error| StoreError::refused(error.to_string());
        crate::context::create_private_folder(&self.state_folder).map_err(|error| refused(&error))?;
        let [data, unfinished, described] = ["data", "tmp", "json"].map(|extension| self.path_of(&download, extension));
        if let Err(error) = self.spool.write(&data, content).await {
            let _ = self.spool.delete(&data).await;
            return Err(error);
        }
        let json = serde_json::to_vec(&download).map_err(|error| refused(&error))?;
        self.spool.write(&unfinished, Payload::Bytes(json.into())).await?;
        self.spool.rename(&unfinished, &described).await?;
        lock(&self.downloads).insert(download.path.clone(), download);
        crate::crash::point("kept a download");
        Ok(())
    }

    async fn discard(&self, download: &Download) -> store::Result<()> {
        self.spool.delete(&self.path_of(download, "json")).await?;
        lock(&self.downloads).remove(&download.path);
        self.spool.delete(&self.path_of(download, "data")).await
    }
}

#[async_trait]
impl ReadStore for Mailbox {
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        let folder = if scope.folder.is_empty() { String::new() } else { format!("{}/", scope.folder) };
        let is_wanted = |download: &&Download| download.path.strip_prefix(&folder).is_some_and(|it| scope.wants(it));
        let copies: Vec<_> = lock(&self.downloads).values().filter(is_wanted).map(Download::entry).collect();
        if copies.is_empty() {
            return self.server.pages(scope);
        }
        let without_copies = |page: store::Result<Vec<Entry>>| {
            let (mut page, mut downloads) = (if_found(page)?.unwrap_or_default(), lock(&self.downloads));
            page.retain(|entry| downloads.get_mut(&entry.path).map(|download| download.hides_another = true).is_none());
            Ok(page)
        };
        stream::iter([Ok(copies)]).chain(self.server.pages(scope).map(without_copies)).boxed()
    }

    async fn stat(&self, path: &str) -> store::Result<Option<Entry>> {
        match self.download(path) {
            Some(download) => Ok(Some(download.entry())),
            None => self.server.stat(path).await,
        }
    }

    async fn read(&self, entry: &Entry, offset: u64) -> store::Result<ByteStream> {
        let Some(download) = self.download(&entry.path) else { return self.server.read(entry, offset).await };
        let data = self.path_of(&download, "data");
        let copy = self.spool.stat(&data).await?.filter(|copy| copy.size == download.size);
        let lost = || StoreError::refused(format!("its copy {data} is missing from the spool"));
        self.spool.read(&copy.ok_or_else(lost)?, offset).await
    }
}

#[async_trait]
impl Store for Mailbox {
    async fn write(&self, path: &str, payload: Payload) -> store::Result<()> {
        self.server.write(path, payload).await
    }

    async fn create(&self, path: &str, content: Bytes) -> store::Result<()> {
        self.server.create(path, content).await
    }

    async fn rename(&self, from: &str, to: &str) -> store::Result<()> {
        self.server.rename(from, to).await
    }

    async fn delete(&self, path: &str) -> store::Result<()> {
        match self.download(path) {
            Some(download) => self.discard(&download).await,
            None => self.server.delete(path).await,
        }
    }
}
