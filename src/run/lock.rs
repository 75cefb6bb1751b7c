//! Taking turns: at a sink with other processes, and at a daemon's limits with other jobs.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tracing::info;

use super::session::Session;
use super::{Context, Error, Result, cluster};

/// Given to a run whose caller runs it again if it ends `unfinished`.
pub trait Turn: Send + Sync {
    /// Whether it may now load files of so many bytes.
    fn may_load(&self, _bytes: u64) -> bool {
        true
    }

    /// Whether other work waits for it to end. So does a run that waits for its sink.
    fn is_wanted(&self) -> bool {
        false
    }

    /// How long it loads before it gives way. The next turn lists again, so this bounds what turns cost.
    fn length(&self, listing: Duration) -> Duration {
        (listing * 4).max(Duration::from_secs(2))
    }
}

impl Session<'_> {
    /// If not, the run is marked unfinished.
    pub fn may_load(&mut self, bytes: u64) -> bool {
        self.report.unfinished = self.context.turn.as_ref().is_some_and(|turn| !turn.may_load(bytes));
        !self.report.unfinished
    }

    /// If so, the run is marked unfinished. A turn always loads something, so the work comes to an end.
    pub fn gives_way(&mut self) -> bool {
        let Some(turn) = self.context.turn.as_ref().filter(|_| self.report.files_loaded > 0) else { return false };
        let listing = self.listed_at.duration_since(self.opened_at).unsigned_abs();
        let is_over = self.ledger.now().duration_since(self.listed_at).unsigned_abs() >= turn.length(listing);
        self.report.unfinished = is_over && (turn.is_wanted() || self.is_awaited());
        self.report.unfinished
    }

    fn is_awaited(&self) -> bool {
        match self.ledger.is_shared() {
            true => matches!(self.ledger.leased_for(&cluster::queue_name(self.sink_state.id)), Ok(Some(_))),
            false => self.lock.is_some_and(SinkLock::is_awaited),
        }
    }
}

/// One writer per sink and state folder. The sink's numbered records keep apart any others.
pub(super) struct SinkLock {
    _held: File,
    /// Whoever is next holds this while it waits, so a run that gives way cannot take the sink straight back.
    queue: Option<File>,
}

impl SinkLock {
    pub fn take(scratch: &Path, context: &Context) -> Result<Self> {
        let mut tries = 0;
        let mut lock = |extension| {
            let file = File::create(scratch.with_extension(extension)).map_err(Error::State)?;
            loop {
                match file.try_lock() {
                    Ok(()) => return Ok(file),
                    Err(TryLockError::Error(error)) => return Err(Error::State(error)),
                    Err(TryLockError::WouldBlock) if tries == 40 => {
                        info!("waiting for another run that writes to this sink")
                    }
                    Err(TryLockError::WouldBlock) => context.check_stop()?,
                }
                tries += 1;
                std::thread::sleep(Duration::from_millis(25));
            }
        };
        let (queue, held) = (lock("queue")?, lock("lock")?);
        queue.unlock().map_err(Error::State)?;
        Ok(Self { _held: held, queue: Some(queue) })
    }

    /// Where a lease guards the sink, a run needs only a scratch folder to itself. It takes the first that is free.
    pub fn take_any(scratch: &mut PathBuf) -> Result<Self> {
        let stem = scratch.file_name().unwrap_or_default().display().to_string();
        let mut number = 0;
        loop {
            scratch.set_file_name(format!("{stem}-{number}"));
            let file = File::create(scratch.with_extension("lock")).map_err(Error::State)?;
            match file.try_lock() {
                Ok(()) => return Ok(Self { _held: file, queue: None }),
                Err(TryLockError::Error(error)) => return Err(Error::State(error)),
                Err(TryLockError::WouldBlock) => number += 1,
            }
        }
    }

    fn is_awaited(&self) -> bool {
        let is_taken =
            |queue: &File| matches!(queue.try_lock().map(|()| queue.unlock()), Err(TryLockError::WouldBlock));
        self.queue.as_ref().is_some_and(is_taken)
    }
}
