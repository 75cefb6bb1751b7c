//! Sends the queued alerts, in order. One is taken off the queue only once its webhook has accepted it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use tokio::runtime::Handle;
use tracing::warn;

use super::causes::Cause;
use super::keys::{home, job_key, route};
use super::message::{Item, Message, Phase};
use super::raise::Trigger;
use super::records::Monitor;
use super::webhook::{Failure, Webhook};
use crate::config::{AlertKind, AlertOptions, Job, Overrides};
use crate::context::{Report, Result};
use crate::diagnostic::{Code, Diagnostic};
use crate::ledger::Backlog;
use crate::values::counted;

const OLDEST_MESSAGE: Duration = Duration::from_secs(7 * 24 * 3600);

/// The webhook of each queue.
pub type Routes = BTreeMap<String, AlertOptions>;

fn open(options: &AlertOptions) -> std::result::Result<Webhook, Failure> {
    let none = || Diagnostic::new(Code::Webhook, "no webhook is set").advise("add [alerts] webhook");
    Webhook::open(options.webhook.as_ref().ok_or_else(none)?, options.format)
}

impl Monitor {
    /// Lists every job, since one that no longer has a webhook of its own may still have messages queued.
    pub(super) fn routes<'a>(&self, jobs: impl IntoIterator<Item = &'a Job>) -> Routes {
        let settings = self.settings();
        let own = jobs.into_iter().map(|job| (job_key(&settings, job), job.alerts.clone()));
        own.chain([(String::new(), settings.alerts.clone())]).collect()
    }

    /// The queues that have messages. It drops those that are over a week old.
    pub(super) fn backlogs(&self, now: Timestamp) -> Result<Vec<Backlog>> {
        self.with_ledger(|ledger, settings| {
            let (home, oldest) = (home(settings), now.checked_sub(OLDEST_MESSAGE).unwrap_or_default());
            let backlogs = ledger.backlogs(&home)?;
            if backlogs.iter().all(|backlog| backlog.since >= oldest) {
                return Ok(backlogs);
            }
            warn!("dropped {} that no webhook took for a week", counted(ledger.drop_messages(&home, oldest)?, "alert"));
            Ok(ledger.backlogs(&home)?)
        })
    }

    pub(super) fn backlog_of(&self, job: &Job, now: Timestamp) -> Result<Option<Backlog>> {
        let (settings, mut backlogs) = (self.settings(), self.backlogs(now)?.into_iter());
        let key = job_key(&settings, job);
        Ok(backlogs.find(|backlog| backlog.route == route(&settings, &key, &job.alerts)))
    }

    /// Sends until the queue is empty, another process is sending it, or the webhook fails.
    pub(super) fn send(&self, route: &str, options: &AlertOptions, runtime: &Handle) -> Result<Option<Failure>> {
        let (home, webhook) = (home(&self.settings()), open(options));
        let most = webhook.as_ref().map_or(1, Webhook::messages_at_once);
        loop {
            let now = Timestamp::now();
            let until = now.checked_add(Webhook::TIMEOUT + Duration::from_secs(2)).unwrap_or(now);
            let queued =
                self.with_ledger(|ledger, _| Ok(ledger.claim_messages((&home, route), most, now, until)?))?;
            let (ids, messages): (Vec<_>, Vec<Message>) = queued.into_iter().unzip();
            let (Some(&first), Some(&last)) = (ids.first(), ids.last()) else { return Ok(None) };
            let sent = match &webhook {
                Ok(webhook) => runtime.block_on(webhook.send(&messages)),
                Err(failure) => Err(failure.reason.clone().into()),
            };
            if let Err(failure) = sent {
                self.with_ledger(|ledger, _| Ok(ledger.message_failed(first, &failure.reason)?))?;
                return Ok(Some(failure));
            }
            self.with_ledger(|ledger, _| Ok(ledger.messages_sent((&home, route), last)?))?;
        }
    }

    /// Raises, clears and sends alerts for a process that is about to end. What cannot be sent waits for the next one.
    pub fn alert_after_run(&self, job: &Job, report: &Report, trigger: Trigger, runtime: &Handle) {
        let _span = tracing::error_span!("job", name = %job.name).entered();
        let sent = self.polled(job, report, trigger, Timestamp::now()).and_then(|_| self.send_once(Some(job), runtime));
        if let Some(error) = sent.err().filter(|_| job.alerts.webhook.is_some() && trigger == Trigger::Once) {
            let sent = self.send_past_the_queue(&job.alerts, Some(&error.diagnostic()), runtime);
            sent.unwrap_or_else(|failure| warn!("an alert is lost: {}", failure.reason));
        }
    }

    /// The same for a job file that may be broken. It does nothing if the file loads.
    pub fn alert_if_broken(&self, file: &Path, overrides: &Overrides, runtime: &Handle) {
        let settings = self.settings();
        let error = Job::load(file, overrides, &settings).err().filter(|_| settings.alerts.sends(AlertKind::Config));
        let Some(error) = error else { return };
        let problems: Vec<_> = error.problems.iter().map(|problem| problem.diagnostic()).collect();
        let queued = self.config_problems(file, None, &problems, Timestamp::now());
        queued.and_then(|_| self.send_once(None, runtime)).unwrap_or_else(|error| warn!("an alert is lost: {error}"));
    }

    pub(super) fn send_once(&self, job: Option<&Job>, runtime: &Handle) -> Result<()> {
        let routes = self.routes(job);
        for backlog in self.backlogs(Timestamp::now())? {
            let Some(options) = routes.get(&backlog.route).filter(|options| options.webhook.is_some()) else {
                continue;
            };
            if let Some(failure) = self.send(&backlog.route, options, runtime)? {
                warn!("alerts stay queued: {}", failure.reason);
            }
        }
        Ok(())
    }

    /// Sends word that the ledger has failed, or with `None` that it works again. The queue is in the ledger, so this
    /// bypasses it.
    pub(super) fn send_past_the_queue(
        &self,
        options: &AlertOptions,
        error: Option<&Diagnostic>,
        runtime: &Handle,
    ) -> std::result::Result<(), Failure> {
        if !options.sends(AlertKind::Failing) {
            return Ok(());
        }
        let (phase, item) = match error {
            Some(error) => (Phase::Firing, Item::of("", Cause::of_failure(error, Path::new(""), &self.settings()))),
            None => (Phase::Resolved, Item::plain(String::new(), "the state folder works again".into())),
        };
        let message =
            Message::new("ingestd", AlertKind::Failing, phase, vec![item], error.iter().len(), Timestamp::now());
        runtime.block_on(open(options)?.send(&[message]))
    }
}
