//! What every stage of a run shares: its surroundings, its report and its error.

mod error;
mod open;
mod report;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tokio::runtime::Handle;

pub use error::{Error, Fault, Result};
pub(crate) use open::{
    create_folder, create_private_folder, existing_ledger, given_tables, open_ledger, open_rejects, open_sink,
    open_source, open_spool, open_store, rejects_folder, spool_folder, with_tables,
};
pub use report::{Progress, Report};

use crate::config::{BrokenJob, Job, Settings};
use crate::ledger::Ledger;
use crate::select::Window;

/// What a run has from its surroundings.
#[derive(Clone)]
pub struct Context {
    pub settings: Arc<Settings>,
    pub runtime: Handle,
    pub progress: Arc<Progress>,
    /// Set to end the run at the next batch, without committing what is under way.
    pub stop: Arc<AtomicBool>,
    /// The other jobs of the same config, which `after` waits for.
    pub siblings: Arc<[Arc<Job>]>,
    pub broken_siblings: Arc<[BrokenJob]>,
    /// A command has yet to do for other branches what it does for this one, so `after` must leave them the files.
    pub has_branches_to_come: bool,
    /// Only a daemon heeds pauses.
    pub is_paused: Option<Arc<JobTest>>,
    /// Without one, a run loads all that is due.
    pub turn: Option<Arc<dyn Turn>>,
    /// Kept from one run to the next, since opening one is a good part of a poll that finds nothing.
    pub idle_ledgers: Arc<Mutex<Vec<Ledger>>>,
}

type JobTest = dyn Fn(&Job) -> bool + Send + Sync;

impl Context {
    pub fn new(settings: Arc<Settings>, runtime: Handle) -> Self {
        let (progress, stop, siblings, broken_siblings, is_paused, turn, idle_ledgers) = Default::default();
        Self {
            settings,
            runtime,
            progress,
            stop,
            siblings,
            broken_siblings,
            has_branches_to_come: false,
            is_paused,
            turn,
            idle_ledgers,
        }
    }

    pub(crate) fn check_stop(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(Error::Stopped) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    /// Cover this one logical time, rather than the job's window.
    pub at: Option<Timestamp>,
    /// Wait once for files that are settling.
    pub wait: bool,
    /// Cover these logical times instead.
    pub dates: Option<Window>,
    /// Other processes load other dates at the same time.
    pub is_shard: bool,
    /// An action loads the files that it is about, and leaves the others that are due.
    pub is_confined: bool,
    /// A daemon's run, which another machine's poll may have made needless.
    pub is_scheduled: bool,
    /// It is needless only if that poll began at this time or later.
    pub asked_at: Option<Timestamp>,
}

impl Request {
    /// What it covers, if that is not the job's own window.
    pub(crate) fn other_window(&self) -> Option<Window> {
        self.dates.or(self.at.map(Window::at))
    }
}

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
