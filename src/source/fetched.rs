//! One version of a file, as bytes that can be read more than once.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::download::Download;
use super::remote_blob::RemoteBlob;
use crate::context::Progress;
use crate::decode::{Blob, BlobReader, FileBlob, HeadStart};
use crate::store::{self, Entry, Payload, StoreError};
use crate::sync::lock;

pub fn hex(hash: u128) -> String {
    format!("{hash:032x}")
}

#[derive(Clone)]
pub struct Fetched {
    pub entry: Entry,
    content: Content,
    /// The same bytes, while they are being unpacked.
    head_start: Option<Arc<HeadStart>>,
}

#[derive(Clone)]
enum Content {
    Memory(Arc<Bytes>, u128),
    /// The file itself, or a download of it.
    Disk {
        blob: Arc<HashingBlob>,
        path: PathBuf,
    },
    Remote(Arc<RemoteBlob>),
}

impl Fetched {
    pub(super) fn in_memory(entry: Entry, bytes: Bytes) -> Self {
        let hash = xxh3_128(&bytes);
        Self {
            entry: Entry { size: bytes.len() as u64, ..entry },
            content: Content::Memory(Arc::new(bytes), hash),
            head_start: None,
        }
    }

    /// `download` is set if the file is a copy, which goes with the last user of its bytes.
    pub(super) fn on_disk(
        entry: Entry,
        file: File,
        path: PathBuf,
        download: Option<Download>,
        progress: Arc<Progress>,
    ) -> Self {
        let blob = Arc::new(HashingBlob {
            file: FileBlob { file, size: entry.size },
            download,
            state: Mutex::default(),
            progress,
        });
        Self { entry, content: Content::Disk { blob, path }, head_start: None }
    }

    pub(super) fn remote(entry: Entry, blob: RemoteBlob) -> Self {
        Self { entry, content: Content::Remote(Arc::new(blob)), head_start: None }
    }

    /// Starts to unpack it. Where that cannot be done, it is unpacked in its turn.
    pub(super) fn with_head_start(self, scratch: &Path, most_bytes: u64) -> Self {
        Self { head_start: HeadStart::new(self.blob(), scratch, most_bytes).ok().map(Arc::new), ..self }
    }

    /// Whether both surely have the same bytes.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (&self.content, &other.content) {
            (Content::Memory(_, own), Content::Memory(_, other)) => own == other,
            (Content::Disk { blob: own, .. }, Content::Disk { blob: other, .. }) => Arc::ptr_eq(own, other),
            _ => false,
        }
    }

    /// Whether its bytes are read from the source's own file, which may change meanwhile.
    pub(super) fn is_in_place(&self) -> bool {
        matches!(&self.content, Content::Disk { blob, .. } if blob.download.is_none())
    }

    /// Fails if any read of it has.
    pub(super) fn check_reads(&self) -> store::Result<()> {
        match &self.content {
            Content::Memory(..) => Ok(()),
            Content::Remote(blob) => blob.take_failure().map_or(Ok(()), Err),
            Content::Disk { blob, path } => {
                blob.wait_for_download()?;
                lock(&blob.state).failure.as_ref().map_or(Ok(()), |error| Err(StoreError::from_disk(path, error)))
            }
        }
    }

    pub fn blob(&self) -> Arc<dyn Blob> {
        match &self.content {
            _ if let Some(head_start) = &self.head_start => head_start.clone(),
            Content::Memory(bytes, _) => bytes.clone(),
            Content::Disk { blob, .. } => blob.clone(),
            Content::Remote(blob) => blob.clone(),
        }
    }

    /// Reads whatever decoding has not. Empty for a file of which only the start is wanted.
    pub fn hash(&self) -> store::Result<String> {
        match &self.content {
            Content::Memory(_, hash) => Ok(hex(*hash)),
            Content::Disk { blob, path } => {
                blob.wait_for_download()?;
                blob.digest().map(hex).map_err(|error| StoreError::from_disk(path, &error))
            }
            Content::Remote(_) => Ok(String::new()),
        }
    }

    /// Passes the first `length` bytes to `update`.
    pub fn read_start(&self, length: u64, mut update: impl FnMut(&[u8])) -> store::Result<()> {
        let (mut reader, mut buffer) =
            (BlobReader::new(self.blob(), 0).take(length), vec![0; length.min(256 << 10) as usize]);
        if let Content::Disk { blob, .. } = &self.content {
            blob.wait_for_download()?;
        }
        loop {
            match reader
                .read(&mut buffer)
                .map_err(|error| StoreError::from_disk(Path::new(&self.entry.path), &error))?
            {
                0 => return Ok(()),
                count => update(&buffer[..count]),
            }
        }
    }

    pub fn payload(&self) -> Payload {
        match &self.content {
            Content::Memory(bytes, _) => Payload::Bytes(Bytes::clone(bytes)),
            Content::Disk { blob, path } => {
                // `hash` tells of a failure.
                let _ = blob.wait_for_download();
                Payload::File(path.clone())
            }
            Content::Remote(_) => Payload::Bytes(Bytes::new()),
        }
    }
}

/// Hashes a file as it is decoded, so that nothing is read twice.
struct HashingBlob {
    file: FileBlob,
    download: Option<Download>,
    state: Mutex<HashState>,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct HashState {
    hasher: Xxh3,
    hashed: u64,
    /// A reader would take a failed read for a damaged file.
    failure: Option<io::Error>,
}

impl HashingBlob {
    fn wait_for_download(&self) -> store::Result<()> {
        self.download.as_ref().map_or(Ok(()), Download::wait_for_end)
    }

    fn digest(&self) -> io::Result<u128> {
        let mut buffer = vec![0; 256 << 10];
        loop {
            let hashed = lock(&self.state).hashed;
            if self.read_at(&mut buffer, hashed)? == 0 {
                return Ok(lock(&self.state).hasher.digest128());
            }
        }
    }
}

impl Blob for HashingBlob {
    fn size(&self) -> u64 {
        self.file.size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let end = self.file.size.min(offset.saturating_add(buffer.len() as u64));
        self.download.iter().try_for_each(|download| download.wait_for(end)).map_err(io::Error::other)?;
        let count = self
            .file
            .read_at(buffer, offset)
            .inspect_err(|error| lock(&self.state).failure = Some(io::Error::other(error.to_string())))?;
        let mut state = lock(&self.state);
        if let Some(new) = state.hashed.checked_sub(offset).and_then(|known| buffer[..count].get(known as usize..)) {
            state.hasher.update(new);
            state.hashed += new.len() as u64;
            self.progress.done.fetch_add(new.len() as u64, Ordering::Relaxed);
        }
        Ok(count)
    }
}
