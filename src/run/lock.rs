//! One writer at a time for each sink, taken in turn. The sink's numbered records keep apart any that this misses.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tracing::info;
use xxhash_rust::xxh3::xxh3_64;

use crate::config::{Job, Settings};
use crate::context::{Context, Error, Result, create_folder};
use crate::ledger::{Lease, Ledger};

/// Lets go when it is dropped.
pub enum Lock {
    File { _open: File },
    Lease(Lease),
}

/// The two locks of a sink: the `sink` itself, and the `queue`, which whoever is next holds while it waits. So a run
/// that gives way cannot take the sink straight back. They are leases in a shared ledger, and otherwise files.
pub struct SinkLocks {
    sink: i64,
    scratch: PathBuf,
    tries: u32,
    place: Option<Lock>,
}

fn try_lock(path: &Path) -> Result<Option<Lock>> {
    let file = File::create(path).map_err(Error::State)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(Lock::File { _open: file })),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(Error::State(error)),
    }
}

impl Lock {
    /// One that keeps apart all who use this ledger. `None` while another has it.
    pub fn try_take(name: &str, ledger: &Ledger, settings: &Settings) -> Result<Option<Self>> {
        if ledger.is_shared() {
            return Ok(ledger.take_lease(name, 0, Duration::MAX)?.map(Self::Lease));
        }
        let folder = settings.state.join("work");
        create_folder(&folder)?;
        try_lock(&folder.join(format!("{name}.lock")))
    }
}

impl SinkLocks {
    pub fn new(job: &Job, context: &Context, sink: i64) -> Self {
        let scratch = context.settings.state.join(format!("work/{:016x}", xxh3_64(job.sink_identity().as_bytes())));
        Self { sink, scratch, tries: 0, place: None }
    }

    fn try_one(&self, ledger: &Ledger, name: &str, poll: i64) -> Result<Option<Lock>> {
        match ledger.is_shared() {
            true => Ok(ledger.take_lease(&format!("{name} {}", self.sink), poll, Duration::MAX)?.map(Lock::Lease)),
            false => try_lock(&self.scratch.with_extension(if name == "sink" { "lock" } else { name })),
        }
    }

    /// The id of the job whose poll has the sink's lease.
    pub fn leased_for(&self, ledger: &Ledger) -> Result<Option<i64>> {
        Ok(ledger.leased_for(&format!("sink {}", self.sink))?)
    }

    /// Whether a run is waiting for the sink.
    pub fn is_awaited(&self, ledger: &Ledger) -> Result<bool> {
        match ledger.is_shared() {
            true => Ok(ledger.leased_for(&format!("queue {}", self.sink))?.is_some()),
            false => Ok(self.try_one(ledger, "queue", 0)?.is_none()),
        }
    }

    /// Takes the sink for the `poll` of the job with this id, or for other work if that is 0. It pauses before it gives
    /// `None`.
    pub fn try_take(&mut self, ledger: &Ledger, poll: i64, context: &Context) -> Result<Option<Lock>> {
        if (self.place.is_some() || !self.is_awaited(ledger)?)
            && let Some(lock) = self.try_one(ledger, "sink", poll)?
        {
            self.place = None;
            return Ok(Some(lock));
        }
        if self.place.is_none() {
            self.place = self.try_one(ledger, "queue", 0)?;
        }
        self.tries += 1;
        if self.tries == 30 {
            info!("waiting for another run that writes to this sink");
        }
        // Each try is a few queries to a shared ledger, so a long wait asks less often.
        let steps = if ledger.is_shared() { 2 * self.tries.div_ceil(20).min(5) } else { 1 };
        std::thread::sleep(Duration::from_millis(25) * steps);
        context.check_stop().map(|()| None)
    }

    pub fn take(&mut self, ledger: &Ledger, context: &Context) -> Result<Lock> {
        loop {
            if let Some(lock) = self.try_take(ledger, 0, context)? {
                return Ok(lock);
            }
        }
    }

    /// The scratch folder of a run that only reads.
    pub fn scratch(&self) -> PathBuf {
        self.scratch.clone()
    }

    /// An empty scratch folder for a run that writes. Under a lease several may be at work on one machine, so each
    /// locks the first folder that is free.
    pub fn claim_scratch(&self, ledger: &Ledger) -> Result<(PathBuf, Option<Lock>)> {
        let (mut folder, mut lock) = (self.scratch(), None);
        let stem = folder.file_name().unwrap_or_default().display().to_string();
        for number in (0..).take_while(|_| ledger.is_shared()) {
            folder.set_file_name(format!("{stem}-{number}"));
            lock = try_lock(&folder.with_extension("lock"))?;
            if lock.is_some() {
                break;
            }
        }
        // What a killed run left behind.
        if std::fs::read_dir(&folder).ok().is_none_or(|mut entries| entries.next().is_some()) {
            let _ = std::fs::remove_dir_all(&folder);
            create_folder(&folder)?;
        }
        Ok((folder, lock))
    }
}
