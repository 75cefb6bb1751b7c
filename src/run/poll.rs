//! One poll: list, work out what is due, load it, tidy up.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tracing::info;

use super::arrivals::Arrivals;
use super::cluster::share;
use super::logins::logging_in;
use super::overlap::{OtherShards, commit_among_others};
use super::session::Session;
use super::{compaction, periods, rename, runs};
use crate::context::{Context, Error, Request, Result};
use crate::diagnostic::{Code, Diagnostic, Problem};
use crate::history::Neighbours;
use crate::ledger::LastRun;
use crate::load::outputs::{self, Missing};
use crate::load::{Append, merge, snapshot};
use crate::select::{Candidate, Listing, Narrowing, PassedOver, Standing};
use crate::sink::Mode;
use crate::source::{
    Cleanup, Dates, Detail, note_oversights, note_removals, refuse_files_of_paused, refuse_renamed_results,
    refuse_shared_files, sort_out, takes_late_files, warn_of_near_misses,
};
use crate::values::counted;

/// How often a run starts over without having loaded anything, for lost races and files that keep changing.
const MOST_FRUITLESS_LOOKS: usize = 5;
const CHECK_OUTPUTS_EVERY: SignedDuration = SignedDuration::from_hours(24);

const SOON: Duration = Duration::from_secs(5);

pub(super) fn poll(session: &mut Session, request: Request) -> Result<()> {
    let now = session.history.opened_at;
    session.source.time = request.at.unwrap_or(now);
    periods::begin(session.job, &mut session.history.state, now);
    let result = logging_in(session, |session| Poll { session, request }.load_all_due());
    let result = result.and_then(|()| rename::warn_of_orphans(&session.history, session.context));
    if matches!(result, Err(Error::Stopped)) {
        return result;
    }
    let concluded = Poll { session, request }.conclude(now, &result);
    result.and(concluded)
}

struct Poll<'s, 'a> {
    session: &'s mut Session<'a>,
    request: Request,
}

/// Tells when more looks at the source are of no use.
struct Patience {
    fruitless_looks: usize,
    fewest_deferred: usize,
}

impl Patience {
    const FULL: Self = Self { fruitless_looks: 0, fewest_deferred: usize::MAX };

    fn note_look(&mut self, has_loaded: bool, deferred: usize) {
        let is_fruitful = has_loaded || deferred < self.fewest_deferred;
        self.fruitless_looks = if is_fruitful { 0 } else { self.fruitless_looks + 1 };
        self.fewest_deferred = if is_fruitful { deferred } else { self.fewest_deferred };
    }

    fn is_spent(&self) -> bool {
        self.fruitless_looks >= MOST_FRUITLESS_LOOKS
    }
}

impl Poll<'_, '_> {
    /// Looks at the source again and again, until a look leaves nothing for the next.
    fn load_all_due(&mut self) -> Result<()> {
        let (mut may_wait, mut patience) = (self.request.wait, Patience::FULL);
        loop {
            self.session.report.start_look();
            self.session.catch_up()?;
            self.session.history.follow_identity()?;
            let dates = Dates::new(&self.session.history, self.session.source.time, self.request);
            let listing = self.list(&dates)?;
            let due = sort_out(&mut self.session.history, &listing, &dates, &mut self.session.report)?;
            Arrivals::of(self.session).follow(&listing, &dates)?;
            if let Some(wait) = self.longest_wait(&listing).filter(|_| std::mem::take(&mut may_wait)) {
                wait_to_settle(wait, self.session.report.files_waiting, self.session.context)?;
                continue;
            }

            let last_load = self.session.history.sink.last_load;
            let deferred = match self.load(&listing, &dates, due) {
                Err(Error::Sink(error)) if error.is_conflict() && !patience.is_spent() => 1,
                loaded => loaded?,
            };
            Arrivals::of(self.session).follow(&listing, &dates)?;
            if self.session.report.unfinished {
                return if self.session.report.files_loaded > 0 { self.clean_up(&listing).map(drop) } else { Ok(()) };
            }

            let is_last_look = patience.is_spent();
            let left = deferred + if deferred == 0 || is_last_look { self.clean_up(&listing)? } else { 0 };
            let has_loaded = self.session.history.sink.last_load > last_load;
            if left == 0 || is_last_look && !has_loaded {
                return self.finish(&listing, &dates, left);
            }
            patience.note_look(has_loaded, left);
        }
    }

    /// Only object stores list less for a prefix. A sweep lists them wider, to find files of other dates.
    fn list(&mut self, dates: &Dates) -> Result<Listing> {
        let (Session { job, context, source, history, report, .. }, request) = (&mut *self.session, self.request);
        let narrows = job.source.location.abilities().lists_by_prefix;
        let is_dated = job.select.pattern.as_ref().is_some_and(|pattern| pattern.is_dated());
        let wide = if narrows { Narrowing::Literal } else { Narrowing::None };
        let narrow = narrows && is_dated && !dates.is_sweep;
        let detail = if request.dates.is_some() { Detail::AllFiles } else { Detail::OpenFiles };
        let mut listing = source.list(history, dates.window, if narrow { Narrowing::Dates } else { wide }, detail)?;
        if narrow && listing.matched() == 0 && request.wait {
            listing = source.list(history, dates.window, wide, detail)?;
        }
        (report.files_listed, report.files_matched) = (listing.listed(), listing.matched());
        let other_dates = listing.count(PassedOver::OtherDate);
        report.passed_over = (listing.matched() == 0 || other_dates > 0).then(|| {
            let dates = if other_dates > 0 { format!("; {other_dates} differ only by date") } else { String::new() };
            format!("{} listed, {} matched{dates}", listing.listed(), listing.matched())
        });
        report.dates = dates.covered(history, &listing);
        if request.dates.is_some() {
            report.empty_dates = dates.without_files(history, &listing)?;
        } else if request.at.is_none() {
            dates.report_others(history, &listing);
        }
        refuse_shared_files(history, &listing, Neighbours::of(job, context))?;
        refuse_files_of_paused(history, &listing, context)?;
        refuse_renamed_results(history, &listing)?;
        rename::refuse_results_of_gone(history, &listing, context)?;
        note_removals(history, &listing, dates)?;
        warn_of_near_misses(history, &listing)?;
        note_oversights(history, &listing, dates, narrow)?;
        Ok(listing)
    }

    fn longest_wait(&self, listing: &Listing) -> Option<Duration> {
        let wait =
            |file| if let Standing::Settling(wait) = self.session.history.standing(file) { Some(wait) } else { None };
        self.session.report.next_ready.and_then(|_| listing.candidates.iter().filter_map(wait).max())
    }

    /// Leaves out the files that the session is not about, as far as the sink's mode allows.
    fn confine(&self, due: &mut Vec<&Candidate>) {
        let Session { job, confined_to: Some(urls), .. } = &*self.session else { return };
        if job.sink_options.merge.is_some() {
            // A merge must not pass over an earlier file.
            let order = job.file_order();
            let last = due.iter().filter(|file| urls.contains(&file.url)).map(|file| order.rank(file)).max();
            due.retain(|file| last.as_ref().is_some_and(|last| order.rank(file) <= *last));
        } else if job.sink_options.mode != Mode::Snapshot {
            due.retain(|file| urls.contains(&file.url));
        }
    }

    /// Gives the number of files that are left for another look.
    fn load(&mut self, listing: &Listing, dates: &Dates, mut due: Vec<&Candidate>) -> Result<usize> {
        let (job, request) = (self.session.job, self.request);
        self.confine(&mut due);
        self.session.context.progress.total.fetch_add(due.iter().map(|file| file.entry.size).sum(), Ordering::Relaxed);
        let takes_all = dates.is_own_window() && !request.is_confined;
        if self.session.history.ledger.is_shared() && takes_all && share::is_possible(job) {
            return share::lead(self.session, listing, dates, due);
        }
        let (seat, history) = (self.session.source.fetcher.seat, &self.session.history);
        if let Some(seat) = seat {
            let reads_all = job.sink_options.mode == Mode::Snapshot && !due.is_empty();
            let files = if reads_all { listing.candidates.iter().collect() } else { due.clone() };
            seat.announce(files.into_iter().map(|file| (&file.entry, history.is_sure(file))));
        }
        let mut loader = self.session.loader();
        match (&job.sink_options.merge, job.sink_options.mode) {
            (Some(options), _) => merge(&mut loader, options, listing, due, request)?,
            (None, Mode::Snapshot) => snapshot(&mut loader, listing, due)?,
            (None, _) if request.is_shard => {
                _ = Append::new(&mut loader, true).committing_with(commit_among_others::<OtherShards>).run(due)?
            }
            (None, _) => drop(Append::new(&mut loader, request.dates.is_some()).run(due)?),
        }
        // What `after` fetches must be the file as it is then.
        seat.inspect(|seat| seat.announce(std::iter::empty()));
        Ok(loader.setbacks.deferred)
    }

    /// Gives the number of uploads that may have come to light.
    fn clean_up(&mut self, listing: &Listing) -> Result<usize> {
        let Session { source, history, writer, report, .. } = &mut *self.session;
        let cleared = Cleanup::new(*source, history, writer.sink).run(listing)?;
        report.failed.extend(cleared.failed);
        Ok(cleared.uncovered)
    }

    /// After the last look, which has `left` so many files for the next poll.
    fn finish(&mut self, listing: &Listing, dates: &Dates, left: usize) -> Result<()> {
        let Session { source, history, report, .. } = &mut *self.session;
        let has_left_none = left == 0 && report.failed.is_empty() && !self.request.is_confined;
        if has_left_none && dates.is_sweep && !dates.awaits_late_file(history, listing) {
            history.state.last_wide_poll = Some(source.time);
        }
        report.next_ready = report.next_ready.or((left > 0).then_some(SOON));
        if history.state.is_half_rebuilt {
            let reason = Diagnostic::new(Code::SinkInconsistent, "a rebuild was cut short, so only some rows are new");
            report.failed.push(Problem {
                file: history.job.sink.to_string(),
                reason: reason.instruct("run `ingestd rebuild` again"),
            });
        }
        self.check_outputs()?;
        compaction::tidy(self.session);
        self.session.source.spool.prune(|copy| self.session.history.has_loaded(copy))
    }

    /// Once a day, and at each poll while some are missing. A snapshot checks its own at every poll.
    fn check_outputs(&mut self) -> Result<()> {
        let Session { job, history, writer, report, .. } = &mut *self.session;
        let is_recent = |last| history.listed_at.duration_since(last).abs() < CHECK_OUTPUTS_EVERY;
        let is_wanted = job.check_output && job.sink_options.mode == Mode::Append;
        if !is_wanted || job.policy.version.is_some() || history.state.last_output_check.is_some_and(is_recent) {
            return Ok(());
        }
        let missing = outputs::missing(writer.sink, history.ledger, &history.sink, Some(history.state.id))?;
        history.state.last_output_check = missing.is_empty().then_some(history.listed_at);
        let problem = |first: &Missing| Problem { file: first.path.clone(), reason: outputs::explain(job, &missing) };
        report.failed.extend(missing.first().map(problem));
        Ok(())
    }

    /// Records how far the poll that began at `now` has got, and judges the expected deliveries by that.
    fn conclude(&mut self, now: Timestamp, result: &Result<()>) -> Result<()> {
        let (Session { job, source, history, writer, report, .. }, request) = (&mut *self.session, self.request);
        let state = &mut history.state;
        let error = result.as_ref().err().map(Error::diagnostic).or(report.failure());
        // Neither one date nor a kept copy tells what the source has in the window.
        if request.other_window().is_none() && job.policy.version.is_none() {
            state.first_run.get_or_insert(now);
            // The window must not move past files that are still due.
            if error.is_none() && !report.unfinished && !request.is_confined {
                (state.last_good_poll, state.covered_start) = (Some(now), job.select.start);
            }
        }
        if let Some(dates) = request.dates.filter(|_| error.is_none() && !report.unfinished)
            && takes_late_files(job)
        {
            dates.record(&job.select, state);
        }
        let is_conclusive = state.last_good_poll == Some(now) && report.next_ready.is_none();
        let grace = periods::GRACE + job.select.settle;
        let as_of = if is_conclusive { now } else { now.checked_sub(grace).unwrap_or(now) };
        // A poll of one date has not seen what else has come, and a confined one has not loaded it.
        let is_partial = request.other_window().is_some() || request.is_confined;
        let as_of = if is_partial { as_of.min(state.last_good_poll.unwrap_or_default()) } else { as_of };
        // JSON takes only paths that are text.
        state.file = std::path::absolute(&job.path).ok().filter(|file| file.to_str().is_some());
        state.query_hash.clone_from(&job.query_hash);
        state.last_run = Some(LastRun { at: now, error });
        let judged = periods::judge(job, history.ledger, state, as_of, history.ledger.now());
        if result.is_ok() {
            runs::prune(history, *source, writer.sink, request.wait, now);
        }
        judged.and(history.save_state())
    }
}

pub(super) fn wait_to_settle(wait: Duration, files: usize, context: &Context) -> Result<()> {
    if wait >= Duration::from_secs(1) {
        info!("waiting {:.0} s for {} to settle", wait.as_secs_f64().ceil(), counted(files, "file"));
    }
    // The ledger keeps times in whole milliseconds.
    let end = Instant::now() + wait + Duration::from_millis(2);
    while let Some(rest) = end.checked_duration_since(Instant::now()) {
        context.check_stop()?;
        std::thread::sleep(rest.min(Duration::from_millis(100)));
    }
    Ok(())
}
