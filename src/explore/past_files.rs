//! The deliveries that a listing of the source does not show.

use std::ops::Range;

use jiff::Timestamp;

use super::file_line::{FileLine, explain_delivery};
use crate::config::Job;
use crate::context::{Context, Result, open_ledger};
use crate::history::state_of;
use crate::ledger::Delivered;

/// Up to `most` of the job's deliveries that loaded within `times` and are `wanted`, newest first, and whether there are
/// more.
pub fn past_files(
    job: &Job,
    context: &Context,
    times: Range<Timestamp>,
    most: usize,
    wanted: impl Fn(&FileLine) -> bool,
) -> Result<(Vec<FileLine>, bool)> {
    let ledger = open_ledger(&context.settings)?;
    let (sink, state) = (ledger.sink(&job.sink_identity())?, state_of(job, &context.settings, &ledger)?.0);
    let mut lines = Vec::new();
    for page in ledger.newest_deliveries(sink.id, state.id, times) {
        lines.extend(page?.into_iter().map(|own| line(job, own)).filter(&wanted));
        if lines.len() > most {
            lines.truncate(most);
            return Ok((lines, true));
        }
    }
    Ok((lines, false))
}

fn line(job: &Job, own: Delivered) -> FileLine {
    let (state, reason, load) = explain_delivery(job, &own, None);
    // The folders of other dates are not listed.
    let place = if job.select.is_dated() { "the source or the window" } else { "the source" };
    FileLine {
        file: job.select.name(&own.delivery.url).into(),
        state,
        reason: format!("{reason}; this version has left {place}"),
        problem: None,
        size: own.delivery.size,
        modified: None,
        load,
        is_listed: false,
        url: own.delivery.url,
        stamp: own.delivery.stamp.unwrap_or_default(),
    }
}
