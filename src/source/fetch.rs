//! Gets one version of each file, ahead of its turn.

use std::collections::VecDeque;
use std::fs::File;
use std::iter::Peekable;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use tokio::task::JoinHandle;

use super::download::Download;
use super::fetched::Fetched;
use super::mailbox::Mailbox;
use super::remote_blob::RemoteBlob;
use super::room;
use super::share::Seat;
use crate::config::Job;
use crate::context::{Context, Error, Result, open_spool};
use crate::decode::is_compressed;
use crate::store::{self, Entry, Payload, Store, StoreError};

/// Up to this size a file is decoded whole on one thread, beside others, before any of its rows is written.
pub const WHOLE_BYTES: u64 = 1 << 20;
/// Up to this size a file is fetched into memory, and shares a load with others.
pub const SMALL_BYTES: u64 = 8 << 20;
const AHEAD_BYTES: u64 = 16 << 20;
/// On an object store each is a connection.
const AHEAD_FILES: usize = 64;
const AHEAD_LOCAL_FILES: usize = 512;
/// Unpacking a file takes a core, and keeps about three others busy with its rows.
const THREADS_PER_UNPACKING: usize = 4;
const MOST_UNPACKING: usize = 8;
const MOST_UNPACKED_AHEAD: u64 = 1 << 30;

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
    /// Set while the job's other branches run too.
    pub seat: Option<&'a Seat>,
}

impl<'a> Fetcher<'a> {
    /// Wraps the job's `store` in a mailbox, if a download may remove a file from it.
    pub fn new(job: &Job, store: Arc<dyn Store>, context: &'a Context, scratch: PathBuf) -> Result<Self> {
        let plain = Self { store, mailbox: None, context, scratch, lazy: false, seat: None };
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
        self.seat.inspect(|seat| seat.keep_pace());
        let runtime = &self.context.runtime;
        if self.is_small(entry) {
            return Ok(runtime.block_on(self.fetch_small(entry.clone())));
        } else if self.lazy {
            let blob = RemoteBlob::new(self.store.clone(), entry.clone(), runtime.clone());
            return Ok(Ok(Fetched::remote(entry.clone(), blob)));
        }
        let shared = self.seat.and_then(|seat| seat.download(entry)).unwrap_or_default();
        match runtime.block_on(shared.get_or_try_init(|| self.fetch_large(entry))) {
            Ok(fetched) => Ok(Ok(fetched.clone())),
            Err(Error::Source(error)) => Ok(Err(error)),
            Err(error) => Err(error),
        }
    }

    fn is_small(&self, entry: &Entry) -> bool {
        // Such a store has each file in memory anyway.
        self.store.abilities().estimates_sizes || entry.size <= if self.lazy { 256 << 10 } else { SMALL_BYTES }
    }

    fn fetch_small(&self, entry: Entry) -> impl Future<Output = store::Result<Fetched>> + use<> {
        let (store, mailbox) = (self.store.clone(), self.mailbox.clone());
        let shared = self.seat.and_then(|seat| seat.download(&entry)).unwrap_or_default();
        let fetch = async move || {
            let bytes = store::read_all(&*store, &entry).await?;
            if let Some(mailbox) = mailbox {
                mailbox.keep_if_consumed(&entry, Payload::Bytes(bytes.clone())).await;
            }
            crate::crash::panic_point("fetched a file");
            Ok(Fetched::in_memory(entry, bytes))
        };
        async move { shared.get_or_try_init(fetch).await.cloned() }
    }

    async fn fetch_large(&self, entry: &Entry) -> Result<Fetched> {
        let (file, path, download) = match self.store.local_path(&entry.path) {
            Some(path) => (File::open(&path).map_err(|error| StoreError::from_disk(&path, &error))?, path, None),
            None => {
                let from = (&*self.store, self.mailbox.clone());
                let (download, file) = Download::start(from, entry, &self.scratch, self.context).await?;
                (file, download.path.to_path_buf(), Some(download))
            }
        };
        Ok(Fetched::on_disk(entry.clone(), file, path, download, self.context.progress.clone()))
    }

    /// Says whether all that has been read of the file was read well, and was of its one version.
    pub fn confirm(&self, fetched: &Fetched) -> store::Result<()> {
        let is_other = |now: Option<Entry>| now.is_none_or(|now| now.stamp != fetched.entry.stamp);
        if fetched.is_in_place() && is_other(self.context.runtime.block_on(self.store.stat(&fetched.entry.path))?) {
            return Err(StoreError::Changed(fetched.entry.path.clone()));
        }
        fetched.check_reads()
    }

    /// Fetches the files in order, the small ones side by side.
    pub fn fetch_all<I: IntoIterator<Item = Entry>>(&self, entries: I) -> Fetches<'_, I::IntoIter> {
        Fetches {
            fetcher: self,
            waiting: entries.into_iter().peekable(),
            started: VecDeque::new(),
            started_bytes: 0,
            read: VecDeque::new(),
            unpacking: VecDeque::new(),
            failures: 0,
        }
    }
}

pub struct Fetches<'a, I: Iterator> {
    fetcher: &'a Fetcher<'a>,
    waiting: Peekable<I>,
    started: VecDeque<(Entry, JoinHandle<store::Result<Fetched>>)>,
    started_bytes: u64,
    /// Local files. One that could not be read is left for `fetch`, which retries and says why.
    read: VecDeque<std::result::Result<Fetched, Box<Entry>>>,
    /// The next files, if they are compressed and there are cores to spare.
    unpacking: VecDeque<store::Result<Fetched>>,
    /// In a row.
    failures: usize,
}

impl<I: Iterator<Item = Entry>> Fetches<'_, I> {
    /// The next file. A source that fails several in a row is down, which ends the run.
    pub fn next(&mut self) -> Result<store::Result<Fetched>> {
        self.fetcher.context.check_stop()?;
        let fetched = self.unpacking.pop_front().map_or_else(|| self.fetch_next(), Ok)?;
        let at_once = (rayon::current_num_threads() / THREADS_PER_UNPACKING).min(MOST_UNPACKING);
        while self.unpacking.len() + 1 < at_once
            && let Some(most_bytes) = self.room_to_unpack(at_once)
        {
            let ahead = self.fetch_next()?;
            self.unpacking.push_back(ahead.map(|own| own.with_head_start(&self.fetcher.scratch, most_bytes)));
        }
        Ok(fetched)
    }

    /// How much of the next file to unpack before its turn. Smaller files are decoded side by side anyway.
    fn room_to_unpack(&mut self, at_once: usize) -> Option<u64> {
        let Fetcher { mailbox: None, seat: None, lazy: false, scratch, .. } = self.fetcher else { return None };
        let read = self.read.front().map(|read| read.as_ref().map_or_else(|entry| &**entry, |own| &own.entry));
        let next = read.or(self.started.front().map(|(entry, _)| entry)).or(self.waiting.peek())?;
        let most = next.size.saturating_mul(20).min(MOST_UNPACKED_AHEAD);
        let has_room = || room::check(scratch, 2 * at_once as u64 * (next.size + most)).is_ok();
        (next.size > WHOLE_BYTES && is_compressed(&next.path) && has_room()).then_some(most)
    }

    fn fetch_next(&mut self) -> Result<store::Result<Fetched>> {
        let fetcher = self.fetcher;
        if fetcher.store.abilities().reads_blocking {
            return self.next_local();
        }
        fetcher.seat.inspect(|seat| seat.keep_pace());
        while self.started.len() < AHEAD_FILES
            && self.started_bytes < AHEAD_BYTES
            && let Some(entry) = self.waiting.next_if(|entry| fetcher.is_small(entry))
        {
            self.started_bytes += entry.size;
            self.started.push_back((entry.clone(), fetcher.context.runtime.spawn(fetcher.fetch_small(entry))));
        }
        let fetched = match self.started.pop_front() {
            Some((entry, task)) => {
                self.started_bytes -= entry.size;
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
