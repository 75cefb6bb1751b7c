//! One job's runs, one after another.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::watch::Watcher;
use crate::config::{Job, Schedule};
use crate::pipeline::{self, Context, Report, Request};
use crate::values::counted;

const FIRST_RETRY: Duration = Duration::from_secs(2);
const SLOWEST_RETRY: Duration = Duration::from_secs(300);
/// Lets a burst of events wake the job once.
const EVENT_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct JobLoop {
    pub job: Arc<Job>,
    pub context: Context,
    pub wake: Arc<Notify>,
    pub watcher: Arc<Watcher>,
    pub slots: Arc<Semaphore>,
    pub stopping: CancellationToken,
    pub on_report: Arc<dyn Fn(&Report) + Send + Sync>,
}

impl JobLoop {
    pub async fn run(self) {
        let schedule = &self.job.schedule;
        let after = |time| schedule.next_after(time, &self.job.select.timezone).unwrap_or(Timestamp::MAX);
        let mut next = if let Schedule::Cron(_) = schedule { after(Timestamp::now()) } else { Timestamp::now() };
        let (mut last, mut retry) = (Report::default(), FIRST_RETRY);
        while self.stopping.run_until_cancelled(self.wait_until(next, last.has_failed())).await.is_some() {
            let Some(Ok(slot)) = self.stopping.run_until_cancelled(self.slots.acquire()).await else { return };
            let (started, job, context, watcher) =
                (Timestamp::now(), self.job.clone(), self.context.clone(), self.watcher.clone());
            let run = tokio::task::spawn_blocking(move || {
                watcher.watch(&job);
                pipeline::run(&job, &context, Request::default())
            });
            let crashed = |panic| Report {
                job: self.job.name.clone(),
                error: Some(format!("the run crashed: {panic}")),
                ..Report::default()
            };
            let report = run.await.unwrap_or_else(crashed);
            drop(slot);
            if report.files_loaded > 0 || !self.stopping.is_cancelled() {
                self.tell(&report, &last);
            }
            let sooner = if report.has_failed() { Some(retry) } else { report.next_ready };
            retry = if report.has_failed() { (retry * 2).min(SLOWEST_RETRY) } else { FIRST_RETRY };
            next = after(started).min(
                sooner.and_then(|wait| Timestamp::now().checked_add(wait + EVENT_PAUSE).ok()).unwrap_or(Timestamp::MAX),
            );
            last = report;
        }
    }

    /// Looks at the clock again now and then, since it can be set and the machine can sleep.
    /// A failing job is not woken, or its own attempts could keep waking it.
    async fn wait_until(&self, time: Timestamp, failing: bool) {
        while let Ok(rest) = Duration::try_from(time.duration_since(Timestamp::now())) {
            tokio::select! {
                () = tokio::time::sleep(rest.min(Duration::from_secs(30))) => {}
                () = self.wake.notified(), if !failing => return tokio::time::sleep(EVENT_PAUSE).await,
            }
        }
    }

    /// Says what is new since the run before.
    fn tell(&self, report: &Report, last: &Report) {
        let _span = tracing::error_span!("job", name = %self.job.name).entered();
        let newly_held: Vec<_> = report.held.iter().filter(|problem| !last.held.contains(problem)).collect();
        newly_held.iter().for_each(|problem| warn!("{} is held: {}", problem.file, problem.reason));
        let failure_is_new = (&report.error, &report.failed) != (&last.error, &last.failed);
        if failure_is_new && !self.stopping.is_cancelled() {
            report.failed.iter().for_each(|problem| error!("{}: {}", problem.file, problem.reason));
            match &report.error {
                Some(cause) => error!("{cause}; trying again"),
                None if !report.has_failed() => info!("working again"),
                None => {}
            }
        }
        if report.files_loaded > 0 {
            info!(
                "loaded {} from {} in {:.2} s",
                counted(report.rows, "row"),
                counted(report.files_loaded, "file"),
                report.seconds
            );
        } else if let Some(passed_over) = report.passed_over.as_ref().filter(|_| last.job.is_empty()) {
            info!("{passed_over}");
        }
        if report.files_loaded > 0 || failure_is_new || !newly_held.is_empty() {
            (self.on_report)(report);
        }
    }
}
