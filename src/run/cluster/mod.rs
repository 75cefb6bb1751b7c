//! Which machine polls a job, when several share a ledger. The others skip the poll, or help with its files.

mod nodes;
pub(super) mod share;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;

use super::lock::{Lock, SinkLocks};
use super::next_poll;
use super::poll::poll;
use super::session::{Access, run_as};
use crate::config::{Job, Settings};
use crate::context::{Context, Error, Report, Request, Result, open_ledger};
use crate::history::state_of;
use crate::ledger::{Call, Lease, Ledger, LedgerError, Poll};
use crate::sync::lock;

/// By job, the last round in which this process has found nothing more to do.
static HELPED: Mutex<BTreeMap<i64, String>> = Mutex::new(BTreeMap::new());

/// The jobs that a daemon should run now, whatever its own timers say.
pub fn calls(settings: &Settings) -> Result<Vec<Call>> {
    Ok(open_ledger(settings)?.calls()?)
}

pub(super) fn run(job: &Job, context: &Context, request: Request) -> Report {
    let mut helped = Report::default();
    let report = take_part(job, context, request, &mut helped)
        .unwrap_or_else(|error| Report::default().ended(Some(&error), 0.0));
    Report { job: job.name.clone(), seconds: report.seconds + helped.seconds, ..report.after(helped) }
}

/// A command goes on until it has polled, and gathers in `helped` what it has loaded for others' polls meanwhile.
fn take_part(job: &Job, context: &Context, request: Request, helped: &mut Report) -> Result<Report> {
    let span = tracing::error_span!("job", name = %job.name);
    let ledger = open_ledger(&context.settings)?;
    let sink = ledger.sink(&job.sink_identity())?.id;
    let id = state_of(job, &context.settings, &ledger)?.0.id;
    if let Some(since) = request.asked_at {
        ledger.ask_for_poll(id, ledger.its_time(since))?;
    }
    let skipped = |next_ready| Report { is_elsewhere: true, next_ready, ..Report::default() };
    let wait = |ledger: &Ledger| -> Result<_> {
        let last = request.is_scheduled.then(|| ledger.last_poll(id)).transpose()?;
        Ok(last.and_then(|last| time_to_wait(job, context, last, ledger.now())))
    };
    // A replay is no poll of the source.
    let poll = if job.policy.version.is_none() || request.is_scheduled { id } else { 0 };
    let mut queue = SinkLocks::new(job, context, sink);
    let lease = loop {
        let all_helped = || lock(&HELPED);
        if let Some(round) = ledger.round(id)?.filter(|round| poll > 0 && all_helped().get(&id) != Some(round)) {
            queue = SinkLocks::new(job, context, sink);
            let report = help(job, context, &ledger, &round)?;
            if !report.unfinished && report.error.is_none() {
                all_helped().insert(id, round);
            }
            if request.is_scheduled || report.error.is_some() {
                return Ok(Report { is_elsewhere: true, ..report });
            }
            *helped = Report { seconds: report.seconds + helped.seconds, ..report.after(std::mem::take(helped)) };
        }
        if request.is_scheduled && queue.leased_for(&ledger)? == Some(id) {
            return Ok(skipped(None));
        }
        if let Some(wait) = wait(&ledger)? {
            return Ok(skipped(Some(wait)));
        }
        if let Some(Lock::Lease(lease)) = span.in_scope(|| queue.try_take(&ledger, poll, context))? {
            break lease;
        }
    };
    match wait(&ledger)? {
        Some(wait) => Ok(skipped(Some(wait))),
        None => lead(job, context, request, (ledger, id), &lease),
    }
}

fn help(job: &Job, context: &Context, ledger: &Ledger, round: &str) -> Result<Report> {
    let lease = ledger
        .take_lease(&format!("helper {}", uuid::Uuid::new_v4()), 0, Duration::MAX)?
        .ok_or(LedgerError::LeaseLost)?;
    Ok(run_as(job, context, Access::Help(&lease), |session| share::help(session, round)))
}

fn lead(
    job: &Job,
    context: &Context,
    request: Request,
    (mut ledger, id): (Ledger, i64),
    lease: &Lease,
) -> Result<Report> {
    let run = || run_as(job, context, Access::Lead(lease), |session| poll(session, request));
    if !request.is_scheduled {
        return Ok(run());
    }
    ledger.write_under(lease);
    let (began, failures) = (ledger.now(), ledger.last_poll(id)?.failures);
    ledger.begin_poll(id, began)?;
    let mut report = run();
    if report.was_stopped() {
        return Ok(report);
    }
    let (limits, failures) = (&context.settings.limits, if report.has_failed() { failures as u32 + 1 } else { 0 });
    // Each machine's own timer draws its luck, so the ledger has the earliest time.
    let last = next_poll::ended(&report, (began, ledger.now()), failures, limits, 0.0);
    match ledger.end_poll(id, last, next_poll::span(job, limits, last).1) {
        // Another machine has taken over, and speaks for the job.
        Err(LedgerError::LeaseLost) => report.is_elsewhere = true,
        Err(error) if report.error.is_none() => {
            report = report.clone().ended(Some(&Error::Ledger(error)), report.seconds)
        }
        _ => {}
    }
    Ok(report)
}

/// `None` if the job is due. Each machine draws its own time, so that jobs spread over them.
fn time_to_wait(job: &Job, context: &Context, last: Poll, now: Timestamp) -> Option<Duration> {
    let (earliest, latest) = next_poll::span(job, &context.settings.limits, last);
    let rest = Duration::try_from(earliest.duration_since(now)).ok()?;
    // A poll in the future is from before the clock was set back.
    (last.began.duration_since(now).as_secs() < 1)
        .then(|| rest + latest.duration_since(earliest).unsigned_abs().mul_f64(fastrand::f64()))
}
