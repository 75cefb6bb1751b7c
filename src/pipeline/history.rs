//! Records runs, and prunes what has grown old. Deliveries and notes are never pruned: they keep files from loading again.

use jiff::{SignedDuration, Timestamp};
use tracing::{info, warn};

use super::session::Session;
use super::{Error, Report, Request, Result, periods};
use crate::config::Job;
use crate::ledger::{JobState, LastRun, Ledger, Run};
use crate::values::counted;

const PRUNE_EVERY: SignedDuration = SignedDuration::from_hours(1);

/// Leaves out a run that went well and did nothing. `before` is the job's state at the run's start.
pub(super) fn record(ledger: &Ledger, before: &JobState, report: &Report, at: Timestamp) -> Result<()> {
    let run = Run {
        at,
        seconds: report.seconds,
        files_loaded: report.files_loaded as u64,
        files_held: report.newly_held,
        rows: report.rows,
        rows_rejected: report.rows_rejected,
        rows_removed: report.rows_removed,
        bytes: report.bytes,
        error: report.failure().filter(|_| !report.was_stopped()),
        times: 1,
    };
    // A poll that only waits out a refused login has tried nothing.
    let has_waited = report.fault.is_some_and(|fault| (fault.stage, fault.kind) == ("run", "login"));
    let is_repeat = before.last_run.as_ref().is_some_and(|last| last.error == run.error);
    if run.did_something() || run.error.is_some() && !(has_waited && is_repeat) {
        ledger.add_run(before.id, &run, before.last_run.as_ref().is_some_and(|last| last.error.is_some()))?;
    }
    Ok(())
}

/// Of a run that could not open its source or sink, as when a secret is not set.
pub(super) fn record_failure_to_open(job: &Job, ledger: &Ledger, state: &mut JobState, error: &Error) -> Result<()> {
    let now = Timestamp::now();
    record(ledger, state, &Report::default().ended(Some(error), 0.0), now)?;
    state.last_run = Some(LastRun { at: now, error: Some(error.diagnostic()) });
    periods::begin(job, state, now);
    periods::judge(job, ledger, state, now, now)?;
    Ok(ledger.save_job(state)?)
}

impl Session<'_> {
    /// A failure here loses nothing, so it does not fail the run.
    pub fn prune(&mut self, request: Request, now: Timestamp) {
        let is_recent = self.state.last_pruned.is_some_and(|last| now.duration_since(last).abs() < PRUNE_EVERY);
        if self.job.policy.version.is_none() && (request.wait || !is_recent) {
            self.state.last_pruned = Some(now);
            self.prune_all(now).unwrap_or_else(|error| warn!("cannot prune: {error}"));
        }
    }

    fn prune_all(&self, now: Timestamp) -> Result<()> {
        let ago = |age| now.checked_sub(age).unwrap_or_default();
        let before = ago(self.context.settings.keep_history);
        self.ledger.prune_runs(self.state.id, before)?;
        let needed_from = self.state.expecting.as_ref().map_or(before, |expecting| expecting.needed_from);
        self.ledger.prune_periods(self.state.id, before.min(needed_from))?;
        self.spool.forget_pruned()?;
        if let Some(age) = self.job.keep_rejects {
            let count = self.sink.prune_rejects(&self.job.name, ago(age))?;
            if count > 0 {
                info!("deleted {} of rejects, as [sink] keep_rejects asks", counted(count, "file"));
            }
        }
        Ok(())
    }
}
