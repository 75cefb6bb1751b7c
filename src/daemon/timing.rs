//! When one job runs next. The clock and the dice are passed in.

use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use crate::config::{Job, Limits, Schedule};
use crate::context::Report;

/// Lets a burst of events wake the job once.
pub(super) const EVENT_PAUSE: Duration = Duration::from_millis(50);

pub(super) fn later(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// The job's first time after `time`.
pub(super) fn scheduled(job: &Job, time: Timestamp, limits: &Limits, dice: &mut Rng) -> Timestamp {
    let (earliest, latest) = job.schedule.span_after(time, &job.select.timezone, limits.jitter);
    later(earliest, latest.duration_since(earliest).unsigned_abs().mul_f64(dice.f64()))
}

/// The run after one that lasted from `started` until `now`, and was the last of so many `failures` in a row.
/// Times that passed meanwhile lie before `now`, and so give one run at once.
pub(super) fn after_run(
    job: &Job,
    report: &Report,
    (started, now): (Timestamp, Timestamp),
    failures: u32,
    limits: &Limits,
    dice: &mut Rng,
) -> Timestamp {
    let scheduled = scheduled(job, started, limits, dice);
    let settled = report.next_ready.map_or(Timestamp::MAX, |wait| later(now, wait + EVENT_PAUSE));
    let (shortest, longest) = limits.backoff(report.backoff_step(failures));
    // Jobs that failed together do not come back together.
    let retry = later(now, shortest + (longest - shortest).mul_f64(dice.f64()));
    match job.schedule {
        Schedule::Every(_) if report.error.is_some() => retry,
        Schedule::Cron(_) if report.error.is_some() => retry.min(self::scheduled(job, now, limits, dice)),
        _ if report.unfinished => now,
        // One file's trouble does not slow the job's other files.
        _ if report.has_failed() => scheduled.min(settled).min(retry),
        _ => scheduled.min(settled),
    }
}
