//! A large remote file on its way to the local disk, whose start can be read while the rest is coming.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use futures::TryStreamExt;
use tempfile::TempPath;
use tokio_util::task::AbortOnDropHandle;

use super::mailbox::Mailbox;
use super::room;
use crate::context::{Context, Error, Result};
use crate::diagnostic::{Code, Diagnostic};
use crate::store::{self, ByteStream, Entry, Payload, Store, StoreError};
use crate::sync::lock;

const LOOK_FOR_STOP: Duration = Duration::from_millis(100);

/// Dropping it ends the download and deletes the file.
pub(super) struct Download {
    /// The server may allow only this one, so it is not given up.
    must_finish: bool,
    _task: AbortOnDropHandle<()>,
    pub path: TempPath,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    written: u64,
    end: Option<store::Result<()>>,
}

/// Tells the readers when the task is over, even if it has panicked or the runtime has dropped it.
struct Writer {
    progress: Arc<Progress>,
    end: store::Result<()>,
}

impl Drop for Writer {
    fn drop(&mut self) {
        lock(&self.progress.state).end = Some(std::mem::replace(&mut self.end, Ok(())));
        self.progress.changed.notify_all();
    }
}

/// Smaller files may still fit, so this is the file's failure and not the run's.
fn does_not_fit(folder: &Path, why: impl std::fmt::Display) -> StoreError {
    let remedy = "free space on that disk, or dismiss the file with `ingestd skip`";
    let cause = format!("it cannot be downloaded into {}: {why}", folder.display());
    StoreError::Refused(Diagnostic::new(Code::DiskFull, cause).instruct(remedy))
}

impl Download {
    /// Returns once the store has begun to send, with the file opened for reading.
    pub async fn start(
        (store, mailbox): (&dyn Store, Option<Arc<Mailbox>>),
        entry: &Entry,
        folder: &Path,
        context: &Context,
    ) -> Result<(Self, File)> {
        let (file, path) = tempfile::NamedTempFile::new_in(folder).map_err(Error::State)?.into_parts();
        room::check(folder, entry.size).map_err(|error| does_not_fit(folder, error))?;
        context.progress.total.fetch_add(entry.size, Ordering::Relaxed);
        let (stream, copy) = (store.read(entry, 0).await?, file.try_clone().map_err(Error::State)?);
        let (progress, must_finish) = (Arc::<Progress>::default(), mailbox.is_some());
        let mut writer = Writer { progress: progress.clone(), end: Err(StoreError::Changed(entry.path.clone())) };
        let (entry, folder, whole, context) = (entry.clone(), folder.to_owned(), path.to_path_buf(), context.clone());
        let task = tokio::spawn(async move {
            writer.write(stream, copy, folder, context).await;
            if let Some(mailbox) = mailbox.filter(|_| writer.end.is_ok()) {
                mailbox.keep_if_consumed(&entry, Payload::File(whole)).await;
            }
        });
        Ok((Self { must_finish, _task: AbortOnDropHandle::new(task), path, progress }, file))
    }

    /// Blocks until the file has so many bytes, or else until the download is over.
    pub fn wait_for(&self, bytes: u64) -> store::Result<()> {
        let is_pending = |state: &mut State| state.written < bytes && state.end.is_none();
        let state = self.progress.changed.wait_while(lock(&self.progress.state), is_pending);
        state.unwrap_or_else(PoisonError::into_inner).end.clone().unwrap_or(Ok(()))
    }

    /// Only the end of the stream proves that all bytes were of one version.
    pub fn wait_for_end(&self) -> store::Result<()> {
        self.wait_for(u64::MAX)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let _ = self.wait_for(if self.must_finish { u64::MAX } else { 0 });
    }
}

impl Writer {
    /// A run that is stopping leaves the download as one that must be tried again.
    async fn write(&mut self, mut stream: ByteStream, mut file: File, folder: PathBuf, context: Context) {
        while context.check_stop().is_ok() {
            let Ok(next) = tokio::time::timeout(LOOK_FOR_STOP, stream.try_next()).await else { continue };
            let written = next.and_then(|bytes| {
                let write = |bytes: bytes::Bytes| file.write_all(&bytes).map(|()| bytes.len() as u64);
                bytes.map(write).transpose().map_err(|error| does_not_fit(&folder, error))
            });
            let Ok(Some(count)) = written else { return self.end = written.map(drop) };
            context.progress.done.fetch_add(count, Ordering::Relaxed);
            lock(&self.progress.state).written += count;
            self.progress.changed.notify_all();
        }
    }
}
