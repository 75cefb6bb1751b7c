//! Gets one version of each file, ahead of its turn, as bytes that can be read more than once.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::TryStreamExt;
use rayon::prelude::*;
use tempfile::TempPath;
use tokio::task::JoinHandle;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::mailbox::Mailbox;
use super::remote_blob::RemoteBlob;
use super::room;
use crate::config::Job;
use crate::context::{Context, Error, Progress, Result, open_spool};
use crate::decode::{Blob, BlobReader, FileBlob};
use crate::diagnostic::{Code, Diagnostic};
use crate::store::{self, Entry, Payload, Store, StoreError};
use crate::sync::lock;

/// Up to this size a file is fetched into memory, and shares a load with others.
pub const SMALL_BYTES: u64 = 8 << 20;
const AHEAD_BYTES: u64 = 16 << 20;
/// On an object store each is a connection.
const AHEAD_FILES: usize = 64;
const AHEAD_LOCAL_FILES: usize = 512;

pub fn hex(hash: u128) -> String {
    format!("{hash:032x}")
}

/// A store, and what it takes to fetch from it.
#[derive(Clone)]
pub struct Fetcher<'a> {
    pub store: Arc<dyn Store>,
    /// The same store, if it is a server that may allow only one download.
    pub mailbox: Option<Arc<Mailbox>>,
    pub context: &'a Context,
    pub scratch: PathBuf,
    /// Only the start of each file is wanted, so large ones stay where they are.
    pub lazy: bool,
}

pub struct Fetched {
    pub entry: Entry,
    content: Content,
}

enum Content {
    Memory(Arc<Bytes>, u128),
    /// The file itself, or a download of it.
    Disk {
        blob: Arc<HashingBlob>,
        path: PathBuf,
        download: Option<TempPath>,
    },
    Remote(Arc<RemoteBlob>),
}

impl Fetched {
    fn in_memory(entry: Entry, bytes: Bytes) -> Self {
        let hash = xxh3_128(&bytes);
        Self { entry, content: Content::Memory(Arc::new(bytes), hash) }
    }

    pub fn blob(&self) -> Arc<dyn Blob> {
        match &self.content {
            Content::Memory(bytes, _) => bytes.clone(),
            Content::Disk { blob, .. } => blob.clone(),
            Content::Remote(blob) => blob.clone(),
        }
    }

    /// Reads whatever decoding has not. Empty for a file of which only the start is wanted.
    pub fn hash(&self) -> store::Result<String> {
        match &self.content {
            Content::Memory(_, hash) => Ok(hex(*hash)),
            Content::Disk { blob, path, .. } => {
                blob.digest().map(hex).map_err(|error| StoreError::from_disk(path, &error))
            }
            Content::Remote(_) => Ok(String::new()),
        }
    }

    /// Passes the first `length` bytes to `update`.
    pub fn read_start(&self, length: u64, mut update: impl FnMut(&[u8])) -> store::Result<()> {
        let (mut reader, mut buffer) =
            (BlobReader::new(self.blob(), 0).take(length), vec![0; length.min(256 << 10) as usize]);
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
            Content::Disk { path, .. } => Payload::File(path.clone()),
            Content::Remote(_) => Payload::Bytes(Bytes::new()),
        }
    }
}

impl<'a> Fetcher<'a> {
    /// Wraps the job's `store` in a mailbox, if a download may remove a file from it.
    pub fn new(job: &Job, store: Arc<dyn Store>, context: &'a Context, scratch: PathBuf) -> Result<Self> {
        let plain = Self { store, mailbox: None, context, scratch, lazy: false };
        if job.source.location.abilities().keeps_downloaded_files || job.policy.version.is_some() {
            return Ok(plain);
        }
        let spool = open_spool(context).map_err(Error::Spool)?;
        let opening = Mailbox::open(plain.store.clone(), &job.source.identity, spool, context.settings.state.clone());
        let mailbox = Arc::new(context.runtime.block_on(opening).map_err(Error::Spool)?);
        Ok(Self { store: mailbox.clone(), mailbox: Some(mailbox), ..plain })
    }

    /// The inner error is about this file alone.
    pub fn fetch(&self, entry: &Entry) -> Result<store::Result<Fetched>> {
        if self.is_small(entry) {
            return Ok(self.context.runtime.block_on(self.fetch_small(entry.clone())));
        }
        let on_disk = |file, path, download| {
            let blob = HashingBlob {
                file: FileBlob { file, size: entry.size },
                state: Mutex::default(),
                progress: self.context.progress.clone(),
            };
            Content::Disk { blob: Arc::new(blob), path, download }
        };
        let content = match self.store.local_path(&entry.path) {
            _ if self.lazy => Ok(Content::Remote(Arc::new(RemoteBlob::new(
                self.store.clone(),
                entry.clone(),
                self.context.runtime.clone(),
            )))),
            Some(path) => File::open(&path)
                .map_err(|error| StoreError::from_disk(&path, &error))
                .map(|file| on_disk(file, path, None)),
            None => self.download(entry)?.map(|(file, path)| on_disk(file, path.to_path_buf(), Some(path))),
        };
        Ok(content.map(|content| Fetched { entry: entry.clone(), content }))
    }

    fn is_small(&self, entry: &Entry) -> bool {
        entry.size <= if self.lazy { 256 << 10 } else { SMALL_BYTES }
    }

    fn fetch_small(&self, entry: Entry) -> impl Future<Output = store::Result<Fetched>> + use<> {
        let (store, mailbox) = (self.store.clone(), self.mailbox.clone());
        async move {
            let bytes = store::read_all(&*store, &entry).await?;
            if let Some(mailbox) = mailbox {
                mailbox.keep_if_consumed(&entry, Payload::Bytes(bytes.clone())).await;
            }
            crate::crash::panic_point("fetched a file");
            Ok(Fetched::in_memory(entry, bytes))
        }
    }

    fn download(&self, entry: &Entry) -> Result<store::Result<(File, TempPath)>> {
        let (mut file, path) = tempfile::NamedTempFile::new_in(&self.scratch).map_err(Error::State)?.into_parts();
        // Smaller files may still fit, so this is the file's failure and not the run's.
        let does_not_fit = |why: &dyn std::fmt::Display| {
            let folder = self.scratch.display();
            let remedy = "free space on that disk, or dismiss the file with `ingestd skip`";
            let cause = format!("it cannot be downloaded into {folder}: {why}");
            StoreError::Refused(Diagnostic::new(Code::DiskFull, cause).instruct(remedy))
        };
        let copied = self.context.runtime.block_on(async {
            room::check(&self.scratch, entry.size).map_err(|error| does_not_fit(&error))?;
            self.context.progress.total.fetch_add(entry.size, Ordering::Relaxed);
            let mut stream = self.store.read(entry, 0).await?;
            while let Some(bytes) = stream.try_next().await? {
                self.context.check_stop()?;
                file.write_all(&bytes).map_err(|error| does_not_fit(&error))?;
                self.context.progress.done.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            }
            if let Some(mailbox) = &self.mailbox {
                mailbox.keep_if_consumed(entry, Payload::File(path.to_path_buf())).await;
            }
            Ok(())
        });
        match copied {
            Ok(()) => Ok(Ok((file, path))),
            Err(Error::Source(error)) => Ok(Err(error)),
            Err(error) => Err(error),
        }
    }

    /// Says whether all that has been read of the file was read well, and was of its one version.
    pub fn confirm(&self, fetched: &Fetched) -> store::Result<()> {
        match &fetched.content {
            Content::Memory(..) => Ok(()),
            Content::Remote(blob) => blob.take_failure().map_or(Ok(()), Err),
            Content::Disk { blob, path, download } => {
                let now = if download.is_some() {
                    Some(fetched.entry.clone())
                } else {
                    self.context.runtime.block_on(self.store.stat(&fetched.entry.path))?
                };
                if now.is_none_or(|now| now.stamp != fetched.entry.stamp) {
                    return Err(StoreError::Changed(fetched.entry.path.clone()));
                }
                lock(&blob.state).failure.take().map_or(Ok(()), |error| Err(StoreError::from_disk(path, &error)))
            }
        }
    }

    /// Fetches the files in order, the small ones side by side.
    pub fn fetch_all<I: IntoIterator<Item = Entry>>(&self, entries: I) -> Fetches<'_, I::IntoIter> {
        Fetches {
            fetcher: self,
            waiting: entries.into_iter().peekable(),
            started: VecDeque::new(),
            started_bytes: 0,
            read: VecDeque::new(),
            failures: 0,
        }
    }
}

pub struct Fetches<'a, I: Iterator> {
    fetcher: &'a Fetcher<'a>,
    waiting: Peekable<I>,
    started: VecDeque<(u64, JoinHandle<store::Result<Fetched>>)>,
    started_bytes: u64,
    /// Local files. One that could not be read is left for `fetch`, which retries and says why.
    read: VecDeque<std::result::Result<Fetched, Box<Entry>>>,
    /// In a row.
    failures: usize,
}

impl<I: Iterator<Item = Entry>> Fetches<'_, I> {
    /// The next file. A source that fails several in a row is down, which ends the run.
    pub fn next(&mut self) -> Result<store::Result<Fetched>> {
        let fetcher = self.fetcher;
        fetcher.context.check_stop()?;
        if fetcher.store.abilities().reads_blocking {
            return self.next_local();
        }
        while self.started.len() < AHEAD_FILES
            && self.started_bytes < AHEAD_BYTES
            && let Some(entry) = self.waiting.next_if(|entry| fetcher.is_small(entry))
        {
            self.started_bytes += entry.size;
            self.started.push_back((entry.size, fetcher.context.runtime.spawn(fetcher.fetch_small(entry))));
        }
        let fetched = match self.started.pop_front() {
            Some((size, task)) => {
                self.started_bytes -= size;
                fetcher.context.runtime.block_on(task).map_err(|failure| match failure.try_into_panic() {
                    Ok(panic) => std::panic::resume_unwind(panic),
                    Err(_) => Error::Stopped,
                })?
            }
            None => fetcher.fetch(&self.next_waiting()?)?,
        };
        self.failures = if matches!(fetched, Err(StoreError::Unavailable(_))) { self.failures + 1 } else { 0 };
        match fetched {
            Err(error) if self.failures == 3 || matches!(error, StoreError::LoginRefused(_)) => Err(error.into()),
            fetched => Ok(fetched),
        }
    }

    fn next_waiting(&mut self) -> Result<Entry> {
        self.waiting.next().ok_or_else(|| Error::Bug("more files were asked for than were due".into()))
    }

    /// Reads local files many at a time on the CPU pool: handing each to the runtime would cost more than the read.
    fn next_local(&mut self) -> Result<store::Result<Fetched>> {
        let fetcher = self.fetcher;
        if self.read.is_empty() {
            let (store, mut entries, mut bytes) = (&fetcher.store, Vec::new(), 0);
            while entries.len() < AHEAD_LOCAL_FILES
                && bytes < AHEAD_BYTES
                && let Some(entry) = self.waiting.next_if(|entry| fetcher.is_small(entry))
            {
                bytes += entry.size;
                entries.push(entry);
            }
            let read = |entry: Entry| match store.read_blocking(&entry) {
                Some(Ok(bytes)) => Ok(Fetched::in_memory(entry, bytes)),
                _ => Err(Box::new(entry)),
            };
            self.read = entries.into_par_iter().with_min_len(16).map(read).collect();
        }
        match self.read.pop_front() {
            Some(Ok(fetched)) => Ok(Ok(fetched)),
            Some(Err(entry)) => fetcher.fetch(&entry),
            None => fetcher.fetch(&self.next_waiting()?),
        }
    }
}

impl<I: Iterator> Drop for Fetches<'_, I> {
    fn drop(&mut self) {
        // A download that is given up could be the only one that the server allows.
        let must_finish = self.fetcher.mailbox.as_ref().is_some_and(|mailbox| !mailbox.is_empty());
        for (_, task) in self.started.drain(..) {
            if must_finish { drop(self.fetcher.context.runtime.block_on(task)) } else { task.abort() }
        }
    }
}

/// Hashes a file as it is decoded, so that nothing is read twice.
struct HashingBlob {
    file: FileBlob,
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
