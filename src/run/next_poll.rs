//! When a job is polled next, on one machine or on several.

use std::time::Duration;

use jiff::Timestamp;

use crate::config::{Job, Limits, Schedule};
use crate::context::Report;
use crate::ledger::Poll;

/// Makes sure that a file has settled when it is looked at again.
const MARGIN: Duration = Duration::from_millis(50);

/// Sums up a poll that lasted from `began` until `now`, and was the last of so many `failures` in a row. `luck` is from 0
/// to 1, and keeps jobs that failed together from coming back together.
pub fn ended(report: &Report, (began, now): (Timestamp, Timestamp), failures: u32, limits: &Limits, luck: f64) -> Poll {
    let (shortest, longest) = limits.backoff(report.backoff_step(failures));
    let retry = report.has_failed().then(|| shortest + (longest - shortest).mul_f64(luck));
    // One file's trouble does not slow the job's other files.
    let ready = if report.unfinished { Some(Duration::ZERO) } else { report.next_ready.map(|wait| wait + MARGIN) };
    let wait = [retry, ready.filter(|_| report.error.is_none())].into_iter().flatten().min();
    let again = wait.and_then(|wait| now.checked_add(wait).ok()).unwrap_or(Timestamp::MAX);
    Poll { began, again, failures: failures.into(), has_error: report.error.is_some() }
}

/// The earliest and the latest time for the poll after `last`.
pub fn span(job: &Job, limits: &Limits, last: Poll) -> (Timestamp, Timestamp) {
    let (earliest, latest) = job.schedule.span_after(last.began, &job.select.timezone, limits.jitter);
    match job.schedule {
        Schedule::Every(_) if last.has_error => (last.again, last.again),
        _ => (earliest.min(last.again), latest.min(last.again)),
    }
}
