//! What the daemon's polls, its HTTP server and the thread that sends alerts have in common.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tracing::error;

use super::causes::Cause;
use super::couriers::Couriers;
use super::metrics::Metrics;
use super::outbox::Routes;
use super::presence::Presence;
use super::records::Monitor;
use crate::config::Job;
use crate::diagnostic::Diagnostic;
use crate::sync::lock;

pub(super) struct Shared {
    pub monitor: Monitor,
    pub metrics: Arc<Mutex<Metrics>>,
    pub is_ready: AtomicBool,
    /// Locked while alerts are being sent.
    pub is_stopped: Mutex<bool>,
    pub couriers: Mutex<Couriers>,
    pub presence: Mutex<Presence>,
    /// A command has asked for the failing jobs to be tried again.
    pub nudged: Notify,
    pub state: Mutex<State>,
    pub wake_sender: mpsc::SyncSender<()>,
}

#[derive(Default)]
pub(super) struct State {
    /// By name, each with the time of its next extra poll.
    pub jobs: BTreeMap<String, (Arc<Job>, Option<Timestamp>)>,
    /// The broken config files. Each has its problems, and when to record them again if that has failed or their alert
    /// is being delayed.
    pub broken: BTreeMap<PathBuf, (Vec<Diagnostic>, Option<Timestamp>)>,
    /// It keeps the routes of removed jobs, whose last alerts may still be queued.
    pub routes: Routes,
    /// The jobs whose last poll could not be recorded, and why.
    pub unrecorded: BTreeMap<String, Diagnostic>,
}

impl Shared {
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn wake(&self) {
        // A full channel has woken it already.
        let _ = self.wake_sender.try_send(());
    }

    fn jobs(&self) -> Vec<Arc<Job>> {
        self.state().jobs.values().map(|(job, _)| job.clone()).collect()
    }

    pub fn dispatch_events(&self, runtime: &Handle) {
        let waiting = lock(&self.couriers).dispatch(&self.monitor, &self.jobs(), runtime, &self.wake_sender);
        lock(&self.metrics).events_queued = waiting;
    }

    pub fn record_problems(&self, file: &Path, problems: &[Diagnostic]) {
        let (now, job) =
            (Timestamp::now(), self.jobs().into_iter().find(|job| job.path.file_name() == file.file_name()));
        let again = self.monitor.config_problems(file, job.as_deref(), problems, now);
        if let Some((_, record_at)) = self.state().broken.get_mut(file) {
            *record_at = again.unwrap_or(Some(now));
        }
        self.wake();
    }

    /// The sender calls this, since a broken file may have no job whose poll would raise its alert.
    pub fn record_due_problems(&self, now: Timestamp) {
        let mut due = self.state().broken.clone();
        due.retain(|_, (_, at)| at.is_some_and(|at| at <= now));
        due.iter().for_each(|(file, (problems, _))| self.record_problems(file, problems));
    }

    pub fn close_obsolete_alerts(&self, mut known: Vec<Arc<Job>>) {
        known.extend(self.jobs());
        let broken: Vec<_> = self.state().broken.keys().cloned().collect();
        let closed = self.monitor.close_obsolete_alerts(
            &known,
            &broken.iter().map(PathBuf::as_path).collect::<Vec<_>>(),
            Timestamp::now(),
        );
        if let Err(error) = closed {
            let cause = Cause::of_failure(&error.diagnostic(), Path::new(""), &self.monitor.settings());
            error!("cannot close old alerts: {cause}");
        }
        self.wake();
    }
}
