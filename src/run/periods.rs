//! Keeps the ledger's periods up to date with a job's arrivals and the clock.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use tracing::{info, warn};
use xxhash_rust::xxh3::xxh3_64;

use crate::config::{Job, When};
use crate::context::Result;
use crate::expect::{self, Expect};
use crate::ledger::{Arrival, Event, Expecting, JobState, Ledger, Period, PeriodState};
use crate::sink::{Delivery, Format};

/// How long a verdict waits for a file that is settling, or for a source that fails just then.
pub(super) const GRACE: Duration = Duration::from_secs(120);

/// Called before each poll. Only the deadlines after a job's first poll under its present terms are judged.
pub(super) fn begin(job: &Job, state: &mut JobState, now: Timestamp) {
    let before = state.expecting.take().unwrap_or_default();
    state.expecting = job.expect.as_ref().map(|expect| {
        let (terms, exceptions) = (expect.terms(), expect.exceptions());
        let since = if terms == before.terms { before.since } else { now };
        let next_deadline = before.next_deadline.filter(|_| terms == before.terms && exceptions == before.exceptions);
        Expecting { terms, exceptions, since, next_deadline, ..before }
    });
}

/// The missing periods that are still waited for, newest first.
pub fn outstanding(expect: &Expect, ledger: &Ledger, job: i64, now: Timestamp) -> Result<Vec<Period>> {
    let mut latest = ledger.last_periods(job, 3)?.into_iter();
    let latest = latest.find(|period| period.deadline <= now && period.state != PeriodState::Pending);
    let from = now.checked_sub(expect.give_up_after).unwrap_or_default();
    Ok(ledger.missing_since(job, latest.map_or(from, |latest| latest.deadline.min(from)))?)
}

/// The source is known up to `as_of`.
pub(super) fn judge(job: &Job, ledger: &Ledger, state: &mut JobState, as_of: Timestamp, now: Timestamp) -> Result<()> {
    let (Some(expect), Some(expecting)) = (&job.expect, &mut state.expecting) else { return Ok(()) };
    if expecting.next_deadline.is_some_and(|deadline| as_of < deadline) {
        return Ok(());
    }
    // Besides the recent periods, those that are outstanding, and those that ended while the job was not running.
    let open = outstanding(expect, ledger, state.id, now)?.into_iter().chain(ledger.last_periods(state.id, 2)?);
    let recent = now.checked_sub(expect.give_up_after).unwrap_or_default().max(expecting.since);
    let deadlines = expect.deadlines(open.map(|period| period.deadline).fold(recent, Timestamp::min), now);
    let [first, second, ..] = deadlines[..] else { return Ok(()) };
    let arrivals = ledger.arrivals_since(state.id, first)?;
    let by_deadline = |period: Period| (period.deadline, period);
    let mut stored: HashMap<_, _> = ledger.periods_since(state.id, second)?.into_iter().map(by_deadline).collect();
    let (mut changed, mut events) = (Vec::new(), Vec::new());
    // The earliest ones are there for the sake of those after them.
    let judged_from = deadlines.get(3).copied().unwrap_or(second);
    for (mut period, files) in expect::judge(expect, &job.select, &deadlines, &arrivals, as_of) {
        let before = stored.remove(&period.deadline);
        let was = before.as_ref().map(|before| before.state);
        let is_open = matches!(was, Some(PeriodState::Missing | PeriodState::Pending));
        if period.deadline < judged_from || (period.deadline <= expecting.since && !is_open) {
            continue;
        }
        if (was, period.state) == (Some(PeriodState::Missing), PeriodState::Pending) {
            period.state = PeriodState::Missing;
        }
        // A held file that loads later takes nothing from a period that was complete without it.
        if (was, period.state) == (Some(PeriodState::OnTime), PeriodState::Late) {
            (period.state, period.completed_at) =
                (PeriodState::OnTime, before.as_ref().and_then(|before| before.completed_at));
        }
        log_change(expect, was, &period);
        // A correction or a further file makes what was done with the period out of date.
        let is_known = before.as_ref().is_some_and(|old| old.completed_at.is_some() && old.load >= period.load);
        let is_awaited = job.on_load.as_ref().is_some_and(|on_load| on_load.when == When::Complete);
        if is_awaited && period.completed_at.is_some() && !is_known {
            events.push(completion(job, ledger, &period, files, now)?);
        }
        changed.extend((before.as_ref() != Some(&period)).then_some(period));
    }
    // What is left is no deadline any more.
    stored.retain(|_, period| period.completed_at.is_none() || period.deadline > now);
    ledger.save_periods(state.id, &stored.into_keys().collect::<Vec<_>>(), &changed, &events)?;
    (expecting.next_deadline, expecting.needed_from) = (expect.deadline_after(as_of), first);
    Ok(())
}

/// The event of a complete period. Its id does not depend on the ledger, which may be rebuilt.
fn completion(job: &Job, ledger: &Ledger, period: &Period, mut files: Vec<&Arrival>, now: Timestamp) -> Result<Event> {
    files.sort_by_key(|file| (file.delivery, &file.url));
    let (sink, ids) = (job.sink_identity(), Vec::from_iter(files.iter().map(|file| file.delivery)));
    let live = ledger.live_among(ledger.sink(&sink)?.id, crate::sink::Which::Ids(&ids))?;
    // A Delta table's log alone knows which files have a delivery's rows now.
    let with_files = live.iter().map(|own| &own.delivery).filter(|_| job.sink_options.format != Format::Delta);
    let paths: BTreeSet<_> = with_files.flat_map(Delivery::outputs).map(|(path, _)| path).collect();
    let owner = xxh3_64(format!("{}\n{}\n{sink}", job.name, job.source_identity()).as_bytes());
    Ok(Event {
        id: format!("period-{}-{}-{owner:016x}", period.deadline.as_second(), period.load),
        load: period.load,
        at: now,
        deadline: Some(period.deadline),
        urls: files.iter().map(|file| file.url.clone()).collect(),
        rows: period.rows,
        rows_rejected: live.iter().map(|own| own.delivery.rows_rejected).sum(),
        rows_removed: 0,
        paths: paths.into_iter().collect(),
    })
}

fn log_change(expect: &Expect, was: Option<PeriodState>, period: &Period) {
    let name = || expect.name(period.deadline);
    match period.state {
        state if was == Some(state) => {}
        PeriodState::Missing => {
            warn!("the delivery due {} is missing: {}", name(), period.lacks.as_deref().unwrap_or_default())
        }
        PeriodState::Late => info!("the delivery due {} is complete, but late", name()),
        PeriodState::OnTime | PeriodState::Pending => {}
    }
}
