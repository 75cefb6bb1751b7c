//! The thread that sends alerts, and tries again while a webhook is down. It also starts the delivery of events.

use std::collections::BTreeMap;
use std::sync::Weak;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use jiff::Timestamp;
use tokio::runtime::Handle;
use tracing::{error, info, warn};

use super::causes::Cause;
use super::shared::Shared;
use super::webhook::{Failure, Outage};
use crate::config::AlertOptions;
use crate::sync::lock;

/// Other commands queue alerts too, and cannot wake this thread.
const CHECK_EVERY: Duration = Duration::from_secs(2);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);

struct Sender {
    runtime: Handle,
    /// One for each webhook, however many jobs name it.
    outages: Vec<(AlertOptions, Outage)>,
    /// The webhook that got the alert of a failing ledger, and so gets its all-clear.
    ledger_webhook: Option<AlertOptions>,
}

pub(super) fn start(shared: Weak<Shared>, woken: Receiver<()>, runtime: Handle) -> std::io::Result<()> {
    let mut sender = Sender { runtime, outages: Vec::new(), ledger_webhook: None };
    let run = move || {
        while woken.recv_timeout(CHECK_EVERY) != Err(RecvTimeoutError::Disconnected) {
            let Some(shared) = shared.upgrade() else { return };
            let is_stopped = lock(&shared.is_stopped);
            if *is_stopped {
                return;
            }
            if lock(&shared.presence).was_nudged() {
                shared.nudged.notify_one();
            }
            shared.dispatch_events(&sender.runtime);
            sender.report_ledger_state(&shared);
            sender.send_queued(&shared);
            drop(is_stopped);
            // A short wait lets alerts that come up together go out in one call.
            std::thread::sleep(Duration::from_millis(50));
        }
    };
    std::thread::Builder::new().name("alerts".into()).spawn(run).map(drop)
}

impl Sender {
    fn send_queued(&mut self, shared: &Shared) {
        shared.record_due_problems(Timestamp::now());
        // A ledger that fails is reported by the polls.
        let Ok(backlogs) = shared.monitor.backlogs(Timestamp::now()) else { return };
        let mut queued: BTreeMap<_, _> = backlogs.iter().map(|backlog| (&backlog.route, backlog.messages)).collect();
        for backlog in &backlogs {
            let options = shared.state().routes.get(&backlog.route).cloned();
            let Some(options) = options.filter(|options| self.may_try(options)) else { continue };
            let sent = shared.monitor.send(&backlog.route, &options, &self.runtime);
            if self.record_attempt(&options, sent.unwrap_or_else(|error| Some(error.diagnostic().into()))) {
                queued.remove(&backlog.route);
            }
        }
        lock(&shared.metrics).alerts_queued = queued.values().sum();
    }

    fn report_ledger_state(&mut self, shared: &Shared) {
        let (error, options) = {
            let state = shared.state();
            let error = state.unrecorded.values().next().cloned();
            if error.is_some() == lock(&shared.presence).owes_all_clear() || !shared.is_ready.load(Ordering::Relaxed) {
                return;
            }
            let first_webhook = || state.routes.values().find(|options| options.webhook.is_some()).cloned();
            (error, self.ledger_webhook.clone().or_else(first_webhook).unwrap_or_default())
        };
        // After a restart no poll may have tried the ledger yet.
        let works = || {
            Cause::of_state_folder(&shared.monitor.settings()).is_none()
                && shared.monitor.backlogs(Timestamp::now()).is_ok()
        };
        if self.may_try(&options) && (error.is_some() || works()) {
            let sent = shared.monitor.send_past_the_queue(&options, error.as_ref(), &self.runtime);
            if self.record_attempt(&options, sent.err()) {
                error.iter().for_each(|_| error!("alerts cannot be recorded until the ledger works again"));
                lock(&shared.presence).set_owes_all_clear(error.is_some());
                self.ledger_webhook = error.map(|_| options);
            }
        }
    }

    fn may_try(&self, options: &AlertOptions) -> bool {
        self.outages.iter().all(|(down, outage)| !down.has_webhook_of(options) || outage.may_try())
    }

    /// Starts, extends or ends the webhook's outage. Returns whether the attempt went well.
    fn record_attempt(&mut self, options: &AlertOptions, failure: Option<Failure>) -> bool {
        let before = self.outages.extract_if(.., |(down, _)| down.has_webhook_of(options)).next().map(|(_, own)| own);
        let Some(failure) = failure else {
            before.inspect(|_| info!("the webhook takes alerts again"));
            return true;
        };
        if before.as_ref().is_none_or(|before| before.reason != failure.reason) {
            warn!("alerts stay queued: {}", failure.reason);
        }
        self.outages.push((options.clone(), Outage::after(before, failure, SLOWEST_RETRY)));
        false
    }
}
