//! Loads the files of past dates. The ledger knows which have loaded, so to resume is to run it again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use foldhash::HashSet;

use super::logins::logging_in;
use super::poll::{poll, wait_to_settle};
use super::reload::start_reloading_dates;
use super::session::{Access, run_as};
use crate::config::Job;
use crate::context::{Context, Error, Report, Request, Turn};
use crate::select::Window;
use crate::sink::Mode;

/// Gives way only to a run that waits for the sink.
struct Beside;

impl Turn for Beside {}

/// Fails with the reason if the job cannot be backfilled. Whatever else goes wrong is in the report.
pub fn backfill(job: &Job, context: &Context, dates: Window) -> Result<Report, String> {
    load_dates(job, context, dates, Some(HashSet::default()), false)
}

/// One of the equal stretches of a backfill's dates.
#[derive(Clone, Copy)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse::<u16>().ok()));
        let shard = numbers.map(|(index, count)| Self { index, count: count.into() });
        shard.filter(|shard| shard.index < shard.count).ok_or("write 0/4, 1/4, 2/4 and 3/4 for four shards")
    }
}

/// Backfills the shard's stretch of the `dates`, while other processes load theirs into the same sink.
pub fn backfill_shard(job: &Job, context: &Context, dates: Window, shard: Shard) -> Result<Report, String> {
    check_backfill(job, dates)?;
    if job.sink_options.mode != Mode::Append || !job.select.identity.is_empty() {
        return Err(format!("in job {}, the order of the files decides the result; leave out --shard", job.name));
    }
    let all = job.select.dates_in(dates);
    let [start, end] = [shard.index, shard.index + 1].map(|index| all.len() * index / shard.count);
    match all[start..end].first().zip(all[start..end].last()) {
        Some((from, to)) => load_dates(job, context, Window::each_date(*from, *to), Some(HashSet::default()), true),
        None => Ok(Report { job: job.name.clone(), ..Report::default() }),
    }
}

/// A backfill that also loads afresh the files that have rows in the sink.
pub fn reload_dates(job: &Job, context: &Context, dates: Window) -> Result<Report, String> {
    let merge = job.sink_options.merge.as_ref();
    if merge.is_some_and(|merge| merge.goes_by_file_order() && !merge.keeps_history)
        && dates.to < jiff::Timestamp::now()
    {
        let remedy = "reload up to today, or set [sink] order_by";
        return Err(format!(
            "job {} merges, so these dates' rows would overwrite those of later files; {remedy}",
            job.name
        ));
    }
    load_dates(job, context, dates, None, false)
}

/// `to_reload` has the URLs that are still to load afresh. Without it, the first turn finds them.
fn load_dates(
    job: &Job,
    context: &Context,
    dates: Window,
    mut to_reload: Option<HashSet<String>>,
    is_shard: bool,
) -> Result<Report, String> {
    check_backfill(job, dates)?;
    let context = Context { turn: context.turn.clone().or(Some(Arc::new(Beside))), ..context.clone() };
    let (started, request) = (Instant::now(), Request { dates: Some(dates), is_shard, ..Request::default() });
    let (mut report, mut may_wait) = (Report::default(), true);
    loop {
        // Each turn adds what is still due.
        context.progress.total.store(context.progress.done.load(Relaxed), Relaxed);
        let turn = run_as(job, &context, Access::Write, |session| {
            if is_shard && !session.writer.sink.allows_several_writers()? {
                return Err(Error::refused("the sink takes one writer at a time", "leave out --shard"));
            }
            session.history.reloading =
                to_reload.take().map_or_else(|| logging_in(session, |own| start_reloading_dates(own, request)), Ok)?;
            let polled = poll(session, request);
            to_reload = Some(std::mem::take(&mut session.history.reloading));
            polled
        });
        report = turn.after(report);
        let _span = tracing::error_span!("job", name = %job.name).entered();
        let is_settling = report.next_ready.is_some() && may_wait;
        if report.error.is_some() || !(report.unfinished || is_settling) {
            report.empty_dates.iter().for_each(|dates| tracing::warn!("{dates}"));
            return Ok(Report { seconds: started.elapsed().as_secs_f64(), ..report });
        }
        // Between runs the sink is free for others.
        if !report.unfinished {
            may_wait = false;
            // The next run reports a stop.
            let _ = wait_to_settle(job.select.settle, report.files_waiting, &context);
        }
    }
}

pub fn check_backfill(job: &Job, dates: Window) -> Result<(), String> {
    let name = &job.name;
    if job.sink_options.mode == Mode::Snapshot {
        Err(format!("job {name} is a snapshot, which holds one date at a time; `run --at` switches it to another"))
    } else if !job.select.is_dated() {
        Err(format!("job {name} has no ${{date:…}} in [source] url or match, so `run` loads all of its files already"))
    } else if job.policy.version.is_some() {
        Err(format!("job {name} is pinned to a kept copy; remove [source] version"))
    } else if dates.from > dates.to {
        Err("the first date is after the last; swap them".into())
    } else {
        dates.check_length(&job.select)
    }
}
