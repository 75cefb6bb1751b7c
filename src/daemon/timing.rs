//! When one job runs next. The clock and the dice are passed in.

use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use crate::config::{Job, Limits};
use crate::context::Report;
use crate::run::next_poll;

/// Lets a burst of events wake the job once.
pub(super) const EVENT_PAUSE: Duration = Duration::from_millis(50);

pub(super) fn later(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// The job's first time after `time`.
pub(super) fn scheduled(job: &Job, time: Timestamp, limits: &Limits, dice: &mut Rng) -> Timestamp {
    draw(job.schedule.span_after(time, &job.select.timezone, limits.jitter), dice)
}

fn draw((earliest, latest): (Timestamp, Timestamp), dice: &mut Rng) -> Timestamp {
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
    // A run that has failed makes up for none of them.
    let began = if report.error.is_some() { now } else { started };
    let last = next_poll::ended(report, (began, now), failures, limits, dice.f64());
    draw(next_poll::span(job, limits, last), dice)
}
