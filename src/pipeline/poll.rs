//! One poll: list, work out what is due, load it, tidy up.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use jiff::SignedDuration;
use tracing::info;

use super::dates::takes_late_files;
use super::outputs::Missing;
use super::session::{Access, Session, with_session};
use super::{Context, Error, Problem, Report, Request, Result, cluster, history, outputs, periods};
use crate::config::Job;
use crate::diagnostic::{Code, Diagnostic};
use crate::ledger::{FileNote, FileState, LONGEST_SHARED_URL, LastRun};
use crate::select::{self, Candidate, Listing, Narrowing, PassedOver, Standing, Window};
use crate::sink::{Mode, SinkError};
use crate::values::counted;

/// How long after its files have settled a backfill may take to come back to them.
const BACKFILL_RETURNS: Duration = Duration::from_secs(600);
/// How often a run starts over without having loaded anything, for lost races and files that keep changing.
const MOST_FRUITLESS_LOOKS: usize = 5;
const CHECK_OUTPUTS_EVERY: SignedDuration = SignedDuration::from_hours(24);

/// Polls once. Whatever goes wrong is in the report.
pub fn run(job: &Job, context: &Context, request: Request) -> Report {
    if context.settings.shared_ledger.is_some() && request.other_window().is_none() {
        return cluster::run(job, context, request);
    }
    run_with(job, context, |session| session.poll(request))
}

pub(super) fn run_with(job: &Job, context: &Context, work: impl FnOnce(&mut Session) -> Result<()>) -> Report {
    run_as(job, context, Access::Write, work)
}

pub(super) fn run_as(
    job: &Job,
    context: &Context,
    access: Access,
    work: impl FnOnce(&mut Session) -> Result<()>,
) -> Report {
    let started = Instant::now();
    let mut report = Report::default();
    let result = with_session(job, context, access, |session| {
        let before = session.state.clone();
        let result = work(session);
        report = std::mem::take(&mut session.report).ended(result.as_ref().err(), started.elapsed().as_secs_f64());
        result.and(history::record(session.ledger, &before, &report, session.opened_at))
    });
    report.held.sort_by(|first, second| first.file.cmp(&second.file));
    let report = report.ended(result.as_ref().err(), started.elapsed().as_secs_f64());
    Report { job: job.name.clone(), files_held: report.held.len(), ..report }
}

impl Session<'_> {
    pub fn poll(&mut self, request: Request) -> Result<()> {
        let now = self.time;
        self.time = request.at.unwrap_or(now);
        periods::begin(self.job, &mut self.state, now);
        let result = self.logging_in(|session| session.load_all_due(request));
        let state = &mut self.state;
        if matches!(result, Err(Error::Stopped)) {
            return result;
        }
        let error = result.as_ref().err().map(Error::diagnostic).or(self.report.failure());
        // Neither one date nor a kept copy tells what the source has in the window.
        if request.other_window().is_none() && self.job.policy.version.is_none() {
            state.first_run.get_or_insert(now);
            // The window must not move past files that are still due.
            if error.is_none() && !self.report.unfinished {
                (state.last_good_poll, state.covered_start) = (Some(now), self.job.select.start);
            }
        }
        if let Some(dates) = request.dates.filter(|_| error.is_none() && !self.report.unfinished)
            && takes_late_files(self.job)
        {
            dates.record(&self.job.select, state);
        }
        let is_conclusive = state.last_good_poll == Some(now) && self.report.next_ready.is_none();
        let grace = periods::GRACE + self.job.select.settle;
        let as_of = if is_conclusive { now } else { now.checked_sub(grace).unwrap_or(now) };
        // A poll of one date has not seen what else has come.
        let as_of =
            if request.other_window().is_some() { as_of.min(state.last_good_poll.unwrap_or_default()) } else { as_of };
        state.last_run = Some(LastRun { at: now, error });
        let judged = periods::judge(self.job, self.ledger, state, as_of, self.ledger.now());
        if result.is_ok() {
            self.prune(request, now);
        }
        let saved = self.ledger.save_job(&self.state);
        result.and(judged).and(saved.map_err(Error::from))
    }

    fn load_all_due(&mut self, request: Request) -> Result<()> {
        let (mut may_wait, mut fruitless, mut put_off_before) = (request.wait, 0, usize::MAX);
        loop {
            let progress_before = self.sink_state.last_load;
            self.look_again = false;
            self.start_look()?;
            let listing = self.list(request)?;
            let due = self.sort_out(&listing, request)?;
            self.follow_arrivals(&listing, request)?;
            if let Some(wait) = self.longest_wait(&listing).filter(|_| std::mem::take(&mut may_wait)) {
                wait_to_settle(wait, self.report.files_waiting, self.context)?;
                continue;
            }
            self.context.progress.total.fetch_add(due.iter().map(|file| file.entry.size).sum(), Ordering::Relaxed);
            let loaded = match self.job.sink_options.mode {
                Mode::Merge => self.merge(&listing, due, request),
                Mode::Append => self.append_with_help(&listing, due, request),
                Mode::Snapshot => self.snapshot(&listing, due),
            };
            match loaded {
                Err(Error::Sink(SinkError::LostRace)) if fruitless < MOST_FRUITLESS_LOOKS => self.look_again = true,
                other => other?,
            }
            self.follow_arrivals(&listing, request)?;
            if self.report.unfinished {
                return if self.report.files_loaded > 0 { self.after(&listing) } else { Ok(()) };
            }
            let put_off = std::mem::take(&mut self.put_off);
            self.look_again |= put_off > 0;
            fruitless = if self.sink_state.last_load > progress_before || put_off < put_off_before && put_off > 0 {
                0
            } else {
                fruitless + 1
            };
            put_off_before = put_off;
            if !self.look_again || fruitless > MOST_FRUITLESS_LOOKS {
                self.after(&listing)?;
            }
            if !self.look_again || fruitless > MOST_FRUITLESS_LOOKS {
                let is_through = !self.look_again && self.report.failed.is_empty();
                if is_through && self.is_sweeping(request) && !self.awaits_late_file(&listing) {
                    self.state.last_wide_poll = Some(self.time);
                }
                self.check_outputs()?;
                self.report.next_ready = self.report.next_ready.or(self.look_again.then_some(Duration::from_secs(5)));
                return self.spool.prune(|copy| self.has_loaded(copy));
            }
        }
    }

    /// Once a day, and at each poll while some are missing. A snapshot checks its own at every poll.
    fn check_outputs(&mut self) -> Result<()> {
        let is_recent = |last| self.listed_at.duration_since(last).abs() < CHECK_OUTPUTS_EVERY;
        let is_wanted = self.job.check_output && self.job.sink_options.mode == Mode::Append;
        if !is_wanted || self.job.policy.version.is_some() || self.state.last_output_check.is_some_and(is_recent) {
            return Ok(());
        }
        let missing = outputs::missing(self.sink, self.ledger, &self.sink_state)?;
        self.state.last_output_check = missing.is_empty().then_some(self.listed_at);
        let problem =
            |first: &Missing| Problem { file: first.path.clone(), reason: outputs::explain(self.job, &missing) };
        self.report.failed.extend(missing.first().map(problem));
        Ok(())
    }

    /// Drops what the report says of the files as they stood.
    pub fn start_look(&mut self) -> Result<()> {
        (self.report.next_ready, self.report.files_waiting) = (None, 0);
        self.report.held.clear();
        self.report.failed.clear();
        self.catch_up()
    }

    pub fn list_with(&mut self, window: Window, narrowing: Narrowing) -> Result<Listing> {
        let mut listing = match self.job.policy.version {
            Some(number) => Listing { candidates: vec![self.spool.candidate(number)?], passed_over: Vec::new() },
            None => {
                self.context.runtime.block_on(select::list(&*self.source.store, &self.job.select, window, narrowing))?
            }
        };
        if !window.is_chosen && self.job.policy.version.is_none() {
            self.add_held_of_other_dates(&mut listing)?;
        }
        self.listed_at = self.ledger.now();
        if self.job.sink_options.mode == Mode::Snapshot && !self.job.select.identity.is_empty() {
            listing.keep_latest(|file| file.identity(&self.job.select));
        }
        Ok(listing)
    }

    /// Only object stores list less for a prefix. A sweep lists them wider, to find files of other dates.
    fn list(&mut self, request: Request) -> Result<Listing> {
        let window = self.window(request);
        let narrows = self.job.source.location.writes_whole_files();
        let is_dated = self.job.select.pattern.as_ref().is_some_and(|pattern| pattern.is_dated());
        let wide = if narrows { Narrowing::Literal } else { Narrowing::None };
        let narrow = narrows && is_dated && !self.is_sweeping(request);
        let mut listing = self.list_with(window, if narrow { Narrowing::Dates } else { wide })?;
        if narrow && listing.candidates.is_empty() && request.wait {
            listing = self.list_with(window, wide)?;
        }
        (self.report.files_listed, self.report.files_matched) = (listing.listed(), listing.candidates.len());
        let other_dates = listing.count(PassedOver::OtherDate);
        self.report.passed_over = (listing.candidates.is_empty() || other_dates > 0).then(|| {
            let dates = if other_dates > 0 { format!("; {other_dates} differ only by date") } else { String::new() };
            format!("{} listed, {} matched{dates}", listing.listed(), listing.candidates.len())
        });
        self.report.dates = self.dates_covered(&listing, request);
        self.report.empty_dates = request.dates.and_then(|dates| self.dates_without_files(&listing, dates));
        if request.other_window().is_none() {
            self.report_other_dates(&listing);
        }
        Ok(listing)
    }

    /// Gives the files that are due, and reports the others.
    pub fn sort_out<'l>(&mut self, listing: &'l Listing, request: Request) -> Result<Vec<&'l Candidate>> {
        let mut due = Vec::new();
        let gaps = listing.passed_over.iter().filter(|(_, why)| *why == PassedOver::Gap);
        self.report
            .failed
            .extend(gaps.map(|(gap, _)| Problem { file: gap.path.clone(), reason: gap.refusal().unwrap_or_default() }));
        for file in &listing.candidates {
            if !self.ledger.can_hold(&file.url) {
                let reason = Diagnostic::new(
                    Code::Limit,
                    format!("a shared ledger takes no URL of over {LONGEST_SHARED_URL} bytes"),
                )
                .advise("shorten its path");
                self.report.failed.push(Problem { file: file.path.clone(), reason });
                continue;
            }
            let standing = self.standing(file);
            let is_dealt_with = matches!(standing, Standing::Done(FileState::Delivered | FileState::Skipped));
            if let Some(reason) = file.entry.refusal().filter(|_| !is_dealt_with) {
                // Without settings, the note stops holding the file as soon as it can be read.
                let note = FileNote::new(
                    FileState::Held,
                    &file.stamp(),
                    self.known.note(file).map_or(self.listed_at, |note| note.since),
                );
                self.set_note(&file.url, Some(FileNote { reason: Some(reason.clone()), ..note }));
                self.report.held.push(Problem { file: file.path.clone(), reason });
                continue;
            }
            match standing {
                Standing::Due => due.push(file),
                Standing::Done(_) if self.known.needs_second_hash(file, self.listed_at) => due.push(file),
                Standing::Settling(wait) => {
                    self.note_seen(file);
                    self.report.files_waiting += 1;
                    self.report.next_ready = Some(self.report.next_ready.map_or(wait, |other| other.min(wait)));
                }
                Standing::AwaitingMarker => self.report.files_waiting += 1,
                Standing::Done(FileState::Held) => {
                    let reason = self.known.note(file).and_then(|note| note.reason.clone()).unwrap_or_default();
                    self.report.held.push(Problem { file: file.path.clone(), reason });
                }
                // A note about other bytes, as a replay leaves one, would go on counting as held.
                Standing::Done(_) if self.known.note(file).is_none() => self.set_note(&file.url, None),
                Standing::Done(_) => {}
            }
        }
        let is_whole = request.other_window().is_none() && listing.count(PassedOver::Gap) == 0;
        if self.job.policy.version.is_none() && is_whole && !self.known.notes.is_empty() {
            let listed: HashSet<_> = listing.candidates.iter().map(|file| file.url.as_str()).collect();
            // What is noted of earlier dates saves the next sweep from fetching their files again.
            let has_seen_all = !takes_late_files(self.job) || self.is_sweeping(request);
            let is_stale = |(url, note): &(&String, &FileNote)| {
                !matches!(note.state, FileState::Skipped | FileState::Outside)
                    && (has_seen_all || matches!(note.state, FileState::Held | FileState::Seen))
                    && !listed.contains(url.as_str())
                    && !self.may_be_backfilling(note)
            };
            let stale: Vec<_> = self.known.notes.iter().filter(is_stale).map(|(url, _)| url.clone()).collect();
            stale.iter().for_each(|url| self.set_note(url, None));
        }
        self.save_notes()?;
        Ok(due)
    }

    /// Whether a backfill may be waiting for this file to settle, by a clock that the note keeps.
    pub fn may_be_backfilling(&self, note: &FileNote) -> bool {
        let age = self.listed_at.duration_since(note.since).unsigned_abs();
        note.state == FileState::Seen && self.job.select.is_dated() && age < self.job.select.settle + BACKFILL_RETURNS
    }

    pub fn standing(&self, file: &Candidate) -> Standing {
        match self.known.standing(file, &self.job.select, &self.job.settings, self.listed_at) {
            Standing::Done(_) if self.reloading.contains(&file.url) => Standing::Due,
            Standing::Settling(_) if self.job.policy.version.is_some() => Standing::Due,
            standing => standing,
        }
    }

    /// Starts our own clock on a version of a file. Of the note before, only a skipped file's hash matters still.
    fn note_seen(&mut self, file: &Candidate) {
        if self.known.note(file).is_none() {
            let skipped = self
                .known
                .notes
                .get(&file.url)
                .filter(|note| matches!(note.state, FileState::Skipped | FileState::Seen));
            let hash = skipped.and_then(|note| note.hash.clone());
            self.set_note(
                &file.url,
                Some(FileNote { hash, ..FileNote::new(FileState::Seen, &file.stamp(), self.listed_at) }),
            );
        }
    }

    fn longest_wait(&self, listing: &Listing) -> Option<Duration> {
        let wait = |file| if let Standing::Settling(wait) = self.standing(file) { Some(wait) } else { None };
        self.report.next_ready.and_then(|_| listing.candidates.iter().filter_map(wait).max())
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
