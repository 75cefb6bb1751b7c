//! Which dates a poll covers, and what it says of them. Once a day it sweeps all that the job has reached.

use std::sync::OnceLock;

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};
use tracing::warn;

use super::Request;
use super::session::Session;
use crate::config::{After, Job};
use crate::ledger::{FileNote, FileState, JobState};
use crate::select::{Listing, Pick, Standing, Window};
use crate::sink::Mode;
use crate::values::counted;

const SWEEP_EVERY: SignedDuration = SignedDuration::from_hours(24);
const MOST_NAMED_DATES: usize = 10;

/// When this process first polled on a schedule. A sweep from before then is not its own.
static SERVING_SINCE: OnceLock<Timestamp> = OnceLock::new();

/// Where only the latest file counts, an old one has had its turn.
pub(super) fn takes_late_files(job: &Job) -> bool {
    job.select.is_dated() && job.select.pick == Pick::All && job.sink_options.mode != Mode::Snapshot
}

/// The dates whose files the job will load by itself, in a sweep if not before.
pub(super) fn reach(job: &Job, state: &JobState, now: Timestamp) -> Window {
    (if takes_late_files(job) { Window::swept } else { Window::until })(now, &job.select, state)
}

/// The dates that were looked at, if the job has any. `has_left_out` files that have never loaded.
pub(super) fn describe(job: &Job, window: Window, listing: &Listing, has_left_out: bool) -> Option<String> {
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

impl Session<'_> {
    /// It stays so until a poll has seen the sweep through.
    pub fn is_sweeping(&self, request: Request) -> bool {
        let serving_since = request.is_scheduled.then(|| *SERVING_SINCE.get_or_init(|| self.time));
        let is_old = |last| self.time.duration_since(last).abs() >= SWEEP_EVERY || Some(last) < serving_since;
        request.other_window().is_none()
            && self.job.policy.version.is_none()
            && self.state.last_wide_poll.is_none_or(is_old)
    }

    pub fn window(&self, request: Request) -> Window {
        match request.other_window() {
            Some(window) => window,
            None if self.is_sweeping(request) => reach(self.job, &self.state, self.time),
            None => Window::until(self.time, &self.job.select, &self.state),
        }
    }

    /// Whether a file is settling that the next poll would not come back to, unless it swept too.
    pub fn awaits_late_file(&self, listing: &Listing) -> bool {
        let from = self.time.checked_sub(self.job.select.lookback).unwrap_or_default();
        let mut late = listing.candidates.iter().filter(|file| file.date.is_some_and(|date| date <= from));
        late.any(|file| matches!(self.standing(file), Standing::Settling(_)))
    }

    pub fn dates_covered(&self, listing: &Listing, request: Request) -> Option<String> {
        let is_new = |path| !self.known.deliveries.contains_key(&self.job.select.url(path));
        describe(self.job, self.window(request), listing, listing.of_other_dates().any(is_new))
    }

    pub fn report_other_dates(&mut self, listing: &Listing) {
        let (job, mut new) = (self.job, Vec::new());
        for path in listing.of_other_dates() {
            let url = job.select.url(path);
            let is_known = |note: &FileNote| note.state != FileState::Seen || self.may_be_backfilling(note);
            if !self.known.notes.get(&url).is_some_and(is_known)
                && self.ledger.can_hold(&url)
                && !self.known.deliveries.contains_key(&url)
            {
                self.set_note(&url, Some(FileNote::new(FileState::Outside, "", self.listed_at)));
                new.push(path);
            }
        }
        if new.is_empty() || self.state.last_good_poll.is_none() {
            return;
        }
        let recognise = job.select.recogniser(reach(job, &self.state, self.time));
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
    pub fn dates_without_files(&self, listing: &Listing, window: Window) -> Option<String> {
        let select = &self.job.select;
        let mut found: HashSet<_> = listing.candidates.iter().filter_map(|file| file.date).collect();
        if !matches!(self.job.policy.after, After::Keep) {
            let recognise = select.recogniser(window);
            found.extend(self.known.deliveries.keys().filter_map(|url| recognise(select.path(url)?)?.date));
        }
        let mut dates = select.dates_in(window);
        dates.retain(|date| *date <= self.time);
        let empty: Vec<_> = dates.iter().filter(|date| !found.contains(date)).collect();
        let named: Vec<_> = empty.iter().take(MOST_NAMED_DATES).map(|date| select.label(**date)).collect();
        let more =
            if empty.len() > named.len() { format!(" and {} more", empty.len() - named.len()) } else { "".into() };
        (!empty.is_empty()).then(|| {
            format!("{} of {} had no files: {}{more}", empty.len(), counted(dates.len(), "date"), named.join(", "))
        })
    }
}
