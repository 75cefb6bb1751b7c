//! In the daemon, each job that has events gets a thread to deliver them. So a command that runs for an hour delays no
//! load, no alert and no other recipient.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::Handle;
use tracing::{error, error_span};

use super::events::Attempt;
use super::raise::Trigger;
use super::records::{Monitor, is_queue_of};
use super::webhook::Outage;
use crate::config::Job;
use crate::context::Context;
use crate::diagnostic::{Code, Diagnostic};
use crate::ledger::EventQueue;

/// Slower than for alerts, since each attempt may start a long piece of work.
const SLOWEST_RETRY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Couriers {
    /// By the ledger's id of the job.
    all: BTreeMap<i64, Courier>,
    stop: Arc<AtomicBool>,
}

struct Courier {
    /// As it was at the last attempt.
    job: Arc<Job>,
    thread: Option<JoinHandle<Attempt>>,
    outage: Option<Outage>,
}

impl Courier {
    fn collect(&mut self) {
        let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) else { return };
        let failure = match thread.join() {
            Ok(Attempt::Delivered) => return self.outage = None,
            Ok(Attempt::Busy) => return,
            Ok(Attempt::Failed(failure)) => failure,
            Err(_) => Diagnostic::new(Code::Bug, "the delivery crashed").into(),
        };
        if self.outage.as_ref().is_none_or(|outage| outage.reason != failure.reason) {
            error_span!("job", name = %self.job.name).in_scope(|| error!("events stay queued: {}", failure.reason));
        }
        self.outage = Some(Outage::after(self.outage.take(), failure, SLOWEST_RETRY));
    }

    /// An edit of `[on_load]` may have mended it, and so ends the wait.
    fn is_due(&self, job: &Job) -> bool {
        self.thread.is_none() && (self.job.on_load != job.on_load || self.outage.as_ref().is_none_or(Outage::may_try))
    }
}

impl Couriers {
    /// Starts the attempts that are due, and gives the number of events that the `jobs` have waiting.
    pub fn dispatch(&mut self, monitor: &Monitor, jobs: &[Arc<Job>], runtime: &Handle, wake: &SyncSender<()>) -> u64 {
        self.all.values_mut().for_each(Courier::collect);
        let jobs: Vec<_> = jobs.iter().filter(|job| job.on_load.is_some()).collect();
        let read = || monitor.with_ledger(|ledger, _| Ok(ledger.event_queues()?));
        // A ledger that fails is reported by the polls.
        let queues = if jobs.is_empty() { Vec::new() } else { read().unwrap_or_default() };
        self.all.retain(|id, courier| courier.thread.is_some() || queues.iter().any(|queue| queue.job == *id));
        let mut waiting = 0;
        for queue in queues {
            let Some(&job) = jobs.iter().find(|job| is_queue_of(job, &queue)) else { continue };
            waiting += queue.events;
            let courier = self.all.entry(queue.job).or_insert(Courier { job: job.clone(), thread: None, outage: None });
            if courier.is_due(job) && !self.stop.load(Ordering::Relaxed) {
                let context = Context { stop: self.stop.clone(), ..Context::new(monitor.settings(), runtime.clone()) };
                (courier.job, courier.thread) = (job.clone(), start(job.clone(), queue, context, wake.clone()));
            }
        }
        waiting
    }

    /// Ends the commands that are running, whose events the next start delivers again.
    pub fn stop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.all.values_mut().filter_map(|courier| courier.thread.take()).for_each(|thread| drop(thread.join()));
    }
}

fn start(job: Arc<Job>, queue: EventQueue, context: Context, wake: SyncSender<()>) -> Option<JoinHandle<Attempt>> {
    let deliver = move || {
        let _span = error_span!("job", name = %job.name).entered();
        let attempt = Monitor::new(context.settings.clone()).attempt(&job, &queue, Trigger::Daemon, &context);
        if !matches!(attempt, Attempt::Busy) {
            let _ = wake.try_send(());
        }
        attempt
    };
    let thread = std::thread::Builder::new().name("events".into()).spawn(deliver);
    thread.inspect_err(|error| error!("events stay queued: cannot start a thread: {error}")).ok()
}
