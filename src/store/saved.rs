//! Content that had to be fetched whole before its size and version were known. It stays until its store is closed.

use std::io::SeekFrom;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt};
use tempfile::TempPath;
use tokio::io::AsyncSeekExt;
use tokio_util::io::ReaderStream;

use super::{ByteStream, Entry, Result, StoreError};
use crate::sync::lock;

pub(super) struct Saved {
    scratch: PathBuf,
    files: Mutex<HashMap<String, (Entry, Arc<TempPath>)>>,
}

impl Saved {
    pub fn new(scratch: &Path) -> Self {
        Self { scratch: scratch.to_owned(), files: Mutex::default() }
    }

    /// Only its owner may read it.
    pub fn new_file(&self) -> Result<(std::fs::File, TempPath)> {
        let file = tempfile::NamedTempFile::new_in(&self.scratch).map_err(|error| self.failed(&error))?;
        Ok(file.into_parts())
    }

    pub fn failed(&self, error: &std::io::Error) -> StoreError {
        let cause = format!("cannot write to {}: {error}", self.scratch.display());
        StoreError::coded(crate::diagnostic::Code::of_io(error), cause)
    }

    pub fn add(&self, entry: &Entry, file: TempPath) {
        lock(&self.files).insert(entry.path.clone(), (entry.clone(), Arc::new(file)));
    }

    pub fn get(&self, path: &str) -> Option<(Entry, Arc<TempPath>)> {
        lock(&self.files).get(path).cloned()
    }

    /// `None` unless exactly this version is saved.
    pub async fn read(&self, entry: &Entry, offset: u64) -> Result<Option<ByteStream>> {
        let is_same = |(own, _): &(Entry, _)| own.stamp == entry.stamp && own.size == entry.size;
        let Some((_, path)) = self.get(&entry.path).filter(is_same) else { return Ok(None) };
        let mut file = tokio::fs::File::open(&*path).await.map_err(|error| StoreError::from_disk(&path, &error))?;
        file.seek(SeekFrom::Start(offset)).await.map_err(|error| StoreError::from_disk(&path, &error))?;
        let stream = ReaderStream::with_capacity(file, 256 << 10);
        Ok(Some(stream.map_err(move |error| StoreError::from_disk(&path, &error)).boxed()))
    }
}
