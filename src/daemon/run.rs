//! One scheduled run, on a thread that it has only meanwhile.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::{error, info, warn};

use super::OnReport;
use super::watch::Watcher;
use crate::config::Job;
use crate::context::{Context, Report, Request};
use crate::diagnostic::{Diagnostic, Problem, by_cause};
use crate::monitor::{Cause, Service};
use crate::run;
use crate::source::Seat;
use crate::values::counted;

/// Files that trickle in and are held for a cause that the log has just had are gathered for this long.
const GATHER_HELD: Duration = Duration::from_secs(60);

pub(super) struct Run {
    pub job: Arc<Job>,
    pub context: Context,
    pub ignores_pause: bool,
    pub asked_at: Option<Timestamp>,
    pub logged: Option<Logged>,
    pub watcher: Arc<Watcher>,
    pub monitor: Service,
    pub on_report: OnReport,
}

/// The problems that the log has already.
#[derive(Default)]
pub(super) struct Logged {
    held: Vec<Problem>,
    held_at: Option<Instant>,
    failed: Vec<Problem>,
    error: Option<Diagnostic>,
}

pub(super) struct Ran {
    pub report: Report,
    pub next_extra_poll: Option<Timestamp>,
    pub logged: Option<Logged>,
}

impl Run {
    /// Blocks. A panic fails this run and no more.
    pub fn run(self, seat: Option<Seat>) -> Ran {
        if !self.ignores_pause && self.monitor.is_paused(&self.job) {
            let report = Report { job: self.job.name.clone(), ..Report::default() };
            return Ran { report, next_extra_poll: None, logged: self.logged };
        }
        let monitor = self.monitor.clone();
        let context = Context { is_paused: Some(Arc::new(move |job| monitor.is_paused(job))), ..self.context.clone() };
        let poll = || {
            self.watcher.watch(&self.job);
            // A regex keeps a cache for each thread that has used it. Those of a copy end with the run.
            run::run_beside(
                &Job::clone(&self.job),
                &context,
                Request { is_scheduled: true, asked_at: self.asked_at, ..Request::default() },
                seat,
            )
        };
        let mut report = Report::catch(&self.job.name, poll);
        let is_stopped = report.was_stopped();
        report.error.take_if(|_| is_stopped);
        if report.is_elsewhere {
            self.log_help(&report);
            self.monitor.polled(&self.job, &report);
            return Ran { report, next_extra_poll: self.monitor.next_extra_poll(&self.job), logged: self.logged };
        }
        if report.files_loaded == 0 && (is_stopped || report.unfinished && !report.has_failed()) {
            return Ran { report, next_extra_poll: None, logged: self.logged };
        }
        let logged = self.log_news(&report);
        self.monitor.polled(&self.job, &report);
        Ran { report, next_extra_poll: self.monitor.next_extra_poll(&self.job), logged: Some(logged) }
    }

    /// Logs a share of another machine's poll. That machine logs the held and failed files.
    fn log_help(&self, report: &Report) {
        let _span = tracing::error_span!("job", name = %self.job.name).entered();
        report.error.iter().for_each(|cause| warn!("{cause}"));
        if report.files_loaded > 0 {
            let (rows, files) = (counted(report.rows, "row"), counted(report.files_loaded, "file"));
            info!("loaded {rows} from {files} in {:.2} s, for another node's poll", report.seconds);
            (self.on_report)(report);
        }
    }

    /// Logs what is new since the run before.
    fn log_news(&self, report: &Report) -> Logged {
        let _span = tracing::error_span!("job", name = %self.job.name).entered();
        let nothing = Logged::default();
        let last = self.logged.as_ref().unwrap_or(&nothing);
        // Both are in name order.
        let is_new = |problem: &&Problem| {
            last.held
                .binary_search_by(|logged| logged.file.cmp(&problem.file))
                .map_or(true, |at| last.held[at] != **problem)
        };
        let (mut newly_held, known): (Vec<_>, Vec<_>) = report.held.iter().partition(is_new);
        let is_gathering = !newly_held.is_empty()
            && last.held_at.is_some_and(|at| at.elapsed() < GATHER_HELD)
            && by_cause(known.iter().copied()).len() == by_cause(&report.held).len();
        let held = if is_gathering { known.into_iter().cloned().collect() } else { report.held.clone() };
        newly_held.retain(|_| !is_gathering);
        Cause::of_held_files(newly_held.iter().copied(), &self.job.argument())
            .iter()
            .for_each(|cause| warn!("{cause}"));
        let failure_is_new = (&report.error, &report.failed) != (&last.error, &last.failed);
        if failure_is_new {
            Cause::of_run(report, &self.job.argument(), &self.context.settings)
                .iter()
                .for_each(|cause| error!("{cause}"));
            if !report.has_failed() {
                info!("working again");
            }
        }
        if report.files_loaded > 0 {
            info!(
                "loaded {} from {} in {:.2} s",
                counted(report.rows, "row"),
                counted(report.files_loaded, "file"),
                report.seconds
            );
        } else if let Some(passed_over) = report.passed_over.as_ref().filter(|_| self.logged.is_none()) {
            info!("{passed_over}");
        }
        if report.files_loaded > 0 || failure_is_new || !newly_held.is_empty() {
            (self.on_report)(report);
        }
        let held_at = if newly_held.is_empty() { last.held_at } else { Some(Instant::now()) };
        Logged { held, held_at, failed: report.failed.clone(), error: report.error.clone() }
    }
}
