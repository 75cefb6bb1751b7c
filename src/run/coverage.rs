//! How far each job's polls have got, so that a daemon can catch up after downtime.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::config::Job;
use crate::context::{Context, Result, open_ledger};
use crate::history::state_of;
use crate::ledger::FileState;

/// By name, the time up to which each job owes no poll. A job whose last poll failed, or left files settling, owes one
/// now and is left out. One that has never polled is covered until it was first asked about, which is recorded.
pub fn covered_until<'a>(
    jobs: impl IntoIterator<Item = &'a Job>,
    context: &Context,
    now: Timestamp,
) -> Result<BTreeMap<String, Timestamp>> {
    let (mut jobs, mut covered) = (jobs.into_iter().peekable(), BTreeMap::new());
    if jobs.peek().is_none() {
        return Ok(covered);
    }
    let ledger = open_ledger(&context.settings)?;
    for job in jobs {
        let (mut state, _) = state_of(job, &context.settings, &ledger)?;
        if state.last_good_poll.is_none() && state.first_scheduled.is_none() {
            state.first_scheduled = Some(now);
            ledger.save_job(&state)?;
        }
        let has_failed = state.last_run.is_some_and(|run| run.error.is_some());
        if !has_failed && !ledger.notes(state.id)?.values().any(|note| note.state == FileState::Seen) {
            covered.insert(job.name.clone(), state.last_good_poll.or(state.first_scheduled).unwrap_or(now));
        }
    }
    Ok(covered)
}
