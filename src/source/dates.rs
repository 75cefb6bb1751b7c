//! Which dates a poll covers, and what it says of them. Once a day it sweeps all that the job has reached.

use std::sync::OnceLock;
use std::time::Duration;

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};
use tracing::warn;

use crate::config::{After, Job};
use crate::context::{Request, Result};
use crate::history::History;
use crate::ledger::{FileNote, FileState, JobState};
use crate::select::{Listing, Pick, Standing, Window};
use crate::sink::Mode;
use crate::values::counted;

/// How long after its files have settled a backfill may take to come back to them.
const BACKFILL_RETURNS: Duration = Duration::from_secs(600);
const SWEEP_EVERY: SignedDuration = SignedDuration::from_hours(24);
const MOST_NAMED_DATES: usize = 10;

/// When this process first polled on a schedule. A sweep from before then is not its own.
static SERVING_SINCE: OnceLock<Timestamp> = OnceLock::new();

/// Where only the latest file counts, an old one has had its turn.
pub fn takes_late_files(job: &Job) -> bool {
    job.select.is_dated() && job.select.pick == Pick::All && job.sink_options.mode != Mode::Snapshot
}

/// The dates whose files the job will load by itself, in a sweep if not before.
pub fn reach(job: &Job, state: &JobState, now: Timestamp) -> Window {
    (if takes_late_files(job) { Window::swept } else { Window::until })(now, &job.select, state)
}

/// The dates that were looked at, if the job has any. `has_left_out` files that have never loaded.
pub fn describe(job: &Job, window: Window, listing: &Listing, has_left_out: bool) -> Option<String> {
    let [from, to] = [window.from, window.to].map(|time| job.select.label(time));
    let dates = match window.from > window.to {
        true => format!("covered no date, as it starts at {from}"),
        false if from == to => format!("covered {to}"),
        false => format!("covered {from} to {to}"),
    };
    // The folders of other dates are not even listed.
    let may_be_more = has_left_out || listing.listed() == 0 && job.select.start.is_none();
    let remedy = if may_be_more && !window.is_chosen {
        "; [source] start or `ingestd backfill` takes earlier dates"
    } else {
        ""
    };
    job.select.is_dated().then(|| dates + remedy)
}

/// Whether a backfill may be waiting for this file to settle, by a clock that the note keeps.
pub fn may_be_backfilling(history: &History, note: &FileNote) -> bool {
    let age = history.listed_at.duration_since(note.since).unsigned_abs();
    note.state == FileState::Seen && history.job.select.is_dated() && age < history.job.select.settle + BACKFILL_RETURNS
}

/// The dates of one look at the source.
pub struct Dates<'a> {
    job: &'a Job,
    time: Timestamp,
    pub window: Window,
    /// A poll sweeps until one has seen the sweep through.
    pub is_sweep: bool,
    is_own_window: bool,
}

impl<'a> Dates<'a> {
    pub fn new(history: &History<'a>, time: Timestamp, request: Request) -> Self {
        let (job, state) = (history.job, &history.state);
        let serving_since = request.is_scheduled.then(|| *SERVING_SINCE.get_or_init(|| time));
        let is_old = |last| time.duration_since(last).abs() >= SWEEP_EVERY || Some(last) < serving_since;
        let is_own_window = request.other_window().is_none() && job.policy.version.is_none();
        let is_sweep = is_own_window && state.last_wide_poll.is_none_or(is_old);
        let window = match request.other_window() {
            Some(window) => window,
            None if is_sweep => reach(job, state, time),
            None => Window::until(time, &job.select, state),
        };
        Self { job, time, window, is_sweep, is_own_window }
    }

    /// Whether the listing tells what the source has for the job. Neither chosen dates nor a kept copy do.
    pub fn is_own_window(&self) -> bool {
        self.is_own_window
    }

    /// Whether a file is settling that the next poll would not come back to, unless it swept too.
    pub fn awaits_late_file(&self, history: &History, listing: &Listing) -> bool {
        let from = self.time.checked_sub(self.job.select.lookback).unwrap_or_default();
        let mut late = listing.candidates.iter().filter(|file| file.date.is_some_and(|date| date <= from));
        late.any(|file| matches!(history.standing(file), Standing::Settling(_)))
    }

    pub fn covered(&self, history: &History, listing: &Listing) -> Option<String> {
        let is_new = |path| !history.has_delivered(&self.job.select.url(path));
        describe(self.job, self.window, listing, listing.of_other_dates().any(is_new))
    }

    /// Warns once of each new file that is dated outside the window.
    pub fn report_others(&self, history: &mut History, listing: &Listing) {
        let (job, mut new) = (self.job, Vec::new());
        for path in listing.of_other_dates() {
            let url = job.select.url(path);
            let is_known = |note: &FileNote| note.state != FileState::Seen || may_be_backfilling(history, note);
            if !history.known.notes.get(&url).is_some_and(is_known)
                && history.ledger.can_hold(&url)
                && !history.has_delivered(&url)
            {
                history.set_note(&url, Some(FileNote::new(FileState::Outside, "", history.listed_at)));
                new.push(path);
            }
        }
        if new.is_empty() || history.state.last_good_poll.is_none() {
            return;
        }
        let recognise = job.select.recogniser(reach(job, &history.state, self.time));
        let (swept, beyond): (Vec<_>, Vec<_>) = new.into_iter().partition(|path| recognise(path).is_some());
        let others =
            "`run --at`, `backfill` or an earlier [source] start loads a past date, and a future one loads in its time";
        for (files, fate) in [(swept, "the daily sweep will load it, or `run --at` does now"), (beyond, others)] {
            if let Some(first) = files.iter().min() {
                warn!("{} dated outside the window, such as {first}; {fate}", counted(files.len(), "new file"));
            }
        }
    }

    /// Names the dates of a backfill that have no file, and have had none that `after` removed.
    pub fn without_files(&self, history: &History, listing: &Listing) -> Result<Option<String>> {
        let (select, window) = (&self.job.select, self.window);
        let mut found: HashSet<_> = listing.candidates.iter().filter_map(|file| file.date).collect();
        if !matches!(self.job.policy.after, After::Keep) {
            let recognise = select.recogniser(window);
            for page in history.ledger.delivery_pages(history.sink.id) {
                found.extend(page?.iter().filter_map(|own| recognise(select.path(&own.delivery.url)?)?.date));
            }
        }
        let mut dates = select.dates_in(window);
        dates.retain(|date| *date <= self.time);
        let empty: Vec<_> = dates.iter().filter(|date| !found.contains(date)).collect();
        let named: Vec<_> = empty.iter().take(MOST_NAMED_DATES).map(|date| select.label(**date)).collect();
        let more =
            if empty.len() > named.len() { format!(" and {} more", empty.len() - named.len()) } else { "".into() };
        Ok((!empty.is_empty()).then(|| {
            format!("{} of {} had no files: {}{more}", empty.len(), counted(dates.len(), "date"), named.join(", "))
        }))
    }
}
