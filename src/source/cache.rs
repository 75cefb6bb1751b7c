//! Local copies of a snapshot's remote files, so that a change of one does not download them all.
//!
//! A copy is named by the hash of its bytes, and checked against that whenever it is used. So the folder may be lost,
//! or damaged by a crash, at the cost of a download.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::Xxh3;

use super::fetched::hex;
use super::room;
use crate::sink::Checksum;
use crate::store::{self, Abilities, ByteStream, Entry, Pages, ReadStore, Scope, Store, StoreError};

/// The ledger and the downloads need the disk more than the copies do.
const KEPT_FREE: u64 = 1 << 30;
const PIECE_BYTES: u64 = 1 << 20;

/// A source whose unchanged files are read from their copies.
pub struct Cache {
    source: Arc<dyn Store>,
    folder: PathBuf,
    /// The hash of each file that is known not to have changed, by path.
    unchanged: HashMap<String, String>,
}

impl Cache {
    pub fn new(source: Arc<dyn Store>, folder: PathBuf, unchanged: HashMap<String, String>) -> Self {
        Self { source, folder, unchanged }
    }

    /// Deletes the copies in `folder` that have none of these hashes.
    pub fn prune(folder: &Path, wanted: &HashSet<&str>) {
        for file in fs::read_dir(folder).into_iter().flatten().flatten() {
            if file.file_name().to_str().is_none_or(|name| !wanted.contains(name)) {
                let _ = fs::remove_file(file.path());
            }
        }
    }

    async fn read_copy(&self, entry: &Entry) -> Option<ByteStream> {
        let hash = self.unchanged.get(&entry.path)?;
        let (path, hash) = (self.folder.join(hash), hash.clone());
        let open = move || Checksum::of(&path).ok().filter(|own| own.hash == hash).and_then(|_| File::open(path).ok());
        let (mut file, name) = (tokio::task::spawn_blocking(open).await.ok()??, self.folder.clone());
        let pieces = std::iter::from_fn(move || {
            let mut piece = Vec::new();
            match (&mut file).take(PIECE_BYTES).read_to_end(&mut piece) {
                Ok(0) => None,
                read => Some(read.map(|_| piece.into()).map_err(|error| StoreError::from_disk(&name, &error))),
            }
        });
        Some(stream::iter(pieces).boxed())
    }

    /// `None` unless the disk would have as much room left again.
    fn start_copy(&self, size: u64) -> Option<Copy> {
        room::check(&self.folder, size.saturating_mul(2).saturating_add(KEPT_FREE)).ok()?;
        fs::create_dir_all(&self.folder).ok()?;
        Some(Copy { file: NamedTempFile::new_in(&self.folder).ok()?, hasher: Xxh3::new(), folder: self.folder.clone() })
    }
}

struct Copy {
    file: NamedTempFile,
    hasher: Xxh3,
    folder: PathBuf,
}

impl Copy {
    fn add(mut self, bytes: &[u8]) -> io::Result<Self> {
        self.hasher.update(bytes);
        self.file.write_all(bytes).map(|()| self)
    }

    fn finish(self) -> io::Result<File> {
        Ok(self.file.persist(self.folder.join(hex(self.hasher.digest128())))?)
    }
}

#[async_trait]
impl ReadStore for Cache {
    fn abilities(&self) -> Abilities {
        self.source.abilities()
    }

    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        self.source.pages(scope)
    }

    async fn stat(&self, path: &str) -> store::Result<Option<Entry>> {
        self.source.stat(path).await
    }

    async fn read(&self, entry: &Entry, offset: u64) -> store::Result<ByteStream> {
        if offset > 0 {
            return self.source.read(entry, offset).await;
        } else if let Some(bytes) = self.read_copy(entry).await {
            return Ok(bytes);
        }
        let download = (self.source.read(entry, 0).await?, self.start_copy(entry.size));
        let next = async |(mut download, copy): (ByteStream, Option<Copy>)| {
            let Some(bytes) = download.try_next().await? else {
                let _ = copy.map(Copy::finish);
                return Ok::<_, StoreError>(None);
            };
            let copy = copy.and_then(|copy| copy.add(&bytes).ok());
            Ok(Some((bytes, (download, copy))))
        };
        Ok(stream::try_unfold(download, next).boxed())
    }
}

impl Store for Cache {}
