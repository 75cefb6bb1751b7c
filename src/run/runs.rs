//! Records runs, and prunes what has grown old. Deliveries and notes are never pruned: they keep files from loading again.

use jiff::{SignedDuration, Timestamp};
use tracing::{info, warn};

use super::periods;
use crate::config::Job;
use crate::context::{Error, Report, Result};
use crate::history::History;
use crate::ledger::{JobState, LastRun, Ledger, Run};
use crate::sink::Sink;
use crate::source::Source;
use crate::values::counted;

const PRUNE_EVERY: SignedDuration = SignedDuration::from_hours(1);

/// Leaves out a run that went well and did nothing. `before` is the run before it.
pub(super) fn record(
    ledger: &Ledger,
    job: i64,
    before: Option<&LastRun>,
    report: &Report,
    at: Timestamp,
) -> Result<()> {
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
    let is_repeat = before.is_some_and(|last| last.error == run.error);
    if run.did_something() || run.error.is_some() && !(has_waited && is_repeat) {
        ledger.add_run(job, &run, before.is_some_and(|last| last.error.is_some()), &report.loads)?;
    }
    Ok(())
}

/// Of a run that could not open its source or sink, as when a secret is not set.
pub(super) fn record_failure_to_open(job: &Job, ledger: &Ledger, state: &mut JobState, error: &Error) -> Result<()> {
    let now = Timestamp::now();
    record(ledger, state.id, state.last_run.as_ref(), &Report::default().ended(Some(error), 0.0), now)?;
    state.last_run = Some(LastRun { at: now, error: Some(error.diagnostic()) });
    periods::begin(job, state, now);
    periods::judge(job, ledger, state, now, now)?;
    Ok(ledger.save_job(state)?)
}

/// Once an hour, and in each run that `is_command`. A failure here loses nothing, so it does not fail the run.
pub(super) fn prune(history: &mut History, source: Source, sink: &dyn Sink, is_command: bool, now: Timestamp) {
    let is_recent = history.state.last_pruned.is_some_and(|last| now.duration_since(last).abs() < PRUNE_EVERY);
    if history.job.policy.version.is_none() && (is_command || !is_recent) {
        history.state.last_pruned = Some(now);
        prune_all(history, source, sink, now).unwrap_or_else(|error| warn!("cannot prune: {error}"));
    }
}

fn prune_all(history: &History, source: Source, sink: &dyn Sink, now: Timestamp) -> Result<()> {
    let ago = |age| now.checked_sub(age).unwrap_or_default();
    let before = ago(source.context.settings.keep_history);
    history.ledger.prune_runs(history.state.id, before)?;
    let needed_from = history.state.expecting.as_ref().map_or(before, |expecting| expecting.needed_from);
    history.ledger.prune_periods(history.state.id, before.min(needed_from))?;
    source.spool.forget_pruned()?;
    if let Some(age) = history.job.keep_rejects {
        let names = history.state.former_names.iter().chain([&history.job.name]);
        let count = names.map(|name| sink.prune_rejects(name, ago(age))).sum::<crate::sink::Result<usize>>()?;
        if count > 0 {
            info!("deleted {} of rejects, as [sink] keep_rejects asks", counted(count, "file"));
        }
    }
    Ok(())
}
