//! When each file of a job with `[expect]` came. Loads are read back from the ledger, so that a crash loses none.

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::Timestamp;

use super::periods;
use super::session::Session;
use crate::config::Job;
use crate::context::Result;
use crate::history::History;
use crate::ledger::{Arrival, Delivered, Fate, FileState};
use crate::select::{Candidate, Listing, Standing, Window};
use crate::sink::Mode;
use crate::source::{Dates, Source};

/// By a local disk's word or else by the store's clock, which the caller must bound by its own.
fn changed_at(file: &Candidate, listed_at: Timestamp, is_first_look: bool) -> Timestamp {
    let time = |entry: &crate::store::Entry| match entry.quiet_for.and_then(|quiet| listed_at.checked_sub(quiet).ok()) {
        // What a new job finds may have been copied there just now.
        Some(changed) if is_first_look => changed.min(entry.modified.unwrap_or(changed)),
        changed => changed.or(entry.modified).unwrap_or(listed_at),
    };
    file.marker_entry().map(time).unwrap_or_default().max(time(&file.entry)).min(listed_at)
}

pub(super) struct Arrivals<'s, 'a> {
    job: &'a Job,
    source: Source<'a>,
    history: &'s mut History<'a>,
}

impl<'s, 'a> Arrivals<'s, 'a> {
    pub fn of(session: &'s mut Session<'a>) -> Self {
        Self { job: session.job, source: session.source, history: &mut session.history }
    }

    fn arrival(&self, file: &Candidate, arrived_at: Timestamp) -> Arrival {
        Arrival {
            url: file.url.clone(),
            stamp: file.stamp().into_owned(),
            arrived_at,
            date: file.date,
            groups: file.groups.clone(),
            identity: file.identity(&self.job.select),
            ..Arrival::default()
        }
    }

    /// Records the files that have loaded, and those that are there and have not.
    pub fn follow(&mut self, listing: &Listing, dates: &Dates) -> Result<()> {
        if self.history.state.expecting.is_none() {
            return Ok(());
        }
        let by_url = |arrival: Arrival| (arrival.url.clone(), arrival);
        let mut waiting: HashMap<_, _> =
            self.history.ledger.arrivals_not_loaded(self.history.state.id)?.into_iter().map(by_url).collect();
        let (mut remove, mut add) = (Vec::new(), Vec::new());
        let new = self.new_deliveries(listing)?;
        let urls = BTreeSet::from_iter(new.iter().map(|(_, file)| &*file.url));
        let earlier = self.history.ledger.arrivals_of_each(self.history.state.id, &Vec::from_iter(urls))?;
        for (loaded, file) in new {
            let before = waiting.remove(&file.url);
            remove.extend(before.clone());
            add.push(self.loaded_arrival(&loaded, &file, before, earlier.get(&file.url).cloned().unwrap_or_default()));
        }
        let is_whole = dates.is_own_window();
        let not_before = self.history.state.last_good_poll.filter(|_| is_whole);
        for file in listing.candidates.iter().filter(|_| self.job.policy.version.is_none()) {
            let is_held = match self.history.standing(file) {
                Standing::Done(FileState::Held) => true,
                Standing::Due | Standing::Settling(_) => false,
                _ => continue,
            };
            let before = waiting.remove(&file.url);
            let mut arrival = before.clone().filter(|before| before.stamp == file.stamp()).unwrap_or_else(|| {
                let changed = changed_at(file, self.history.listed_at, not_before.is_none());
                self.arrival(file, changed.max(not_before.unwrap_or(changed)).min(self.history.listed_at))
            });
            arrival.is_held |= is_held;
            if before.as_ref() != Some(&arrival) {
                remove.extend(before);
                add.push(arrival);
            }
        }
        remove.extend(waiting.into_values().filter(|_| is_whole));
        self.history.ledger.save_arrivals(self.history.state.id, &remove, &add)?;
        if let Some(expecting) = &mut self.history.state.expecting {
            expecting.last_delivery = self.history.sink.last_delivery;
            expecting.last_load = self.history.sink.last_load;
            expecting.next_deadline.take_if(|_| !remove.is_empty() || !add.is_empty());
        }
        Ok(())
    }

    /// The job's own among those that the sink has gained, each with what its name says.
    fn new_deliveries(&self, listing: &Listing) -> Result<Vec<(Delivered, Candidate)>> {
        let (select, sink) = (&self.job.select, &self.history.sink);
        let Some(expecting) = self.history.state.expecting.as_ref().filter(|known| known.last_load != sink.last_load)
        else {
            return Ok(Vec::new());
        };
        let last = if expecting.last_delivery <= sink.last_delivery { expecting.last_delivery } else { 0 };
        let since = self.history.listed_at.checked_sub(self.source.context.settings.keep_history).unwrap_or_default();
        let mut new = self.history.ledger.deliveries_after(sink.id, last, since)?;
        new.retain(|loaded| loaded.fate != Fate::Unloaded && loaded.job == self.history.state.id);
        let listed: HashMap<_, _> = listing.candidates.iter().map(|file| (file.url.as_str(), file)).collect();
        // `after` may have removed the file before the job had `[expect]`, or before the state was lost.
        let window = Window {
            from: self.source.time.checked_sub(select.lookback).unwrap_or(self.source.time),
            to: self.source.time,
            is_chosen: false,
        };
        let recognise = std::cell::LazyCell::new(|| select.recogniser(window));
        let with_file = |loaded: Delivered| {
            let url = loaded.delivery.url.as_str();
            let file = listed.get(url).map(|file| (*file).clone()).or_else(|| recognise(select.path(url)?))?;
            Some((loaded, file))
        };
        Ok(new.into_iter().filter_map(with_file).collect())
    }

    fn loaded_arrival(
        &self,
        loaded: &Delivered,
        file: &Candidate,
        waiting: Option<Arrival>,
        mut earlier: Vec<Arrival>,
    ) -> Arrival {
        let (hash, rows) = (&loaded.delivery.hash, Some(loaded.delivery.rows));
        let (load, delivery) = (loaded.load, loaded.delivery.id);
        earlier.retain(|earlier| !earlier.hash.is_empty());
        // A reload, a replay or a snapshot loads bytes again that came only once.
        let is_replay = self.job.policy.version.is_some();
        let mut same = earlier.into_iter().rev().take(if is_replay { usize::MAX } else { 1 });
        if let Some(same) = same.find(|earlier| earlier.hash == *hash) {
            // A snapshot loads all its files again, which is no news for the periods of the old ones.
            let load = if self.job.sink_options.mode == Mode::Snapshot { same.load } else { load };
            return Arrival { rows, load, delivery, ..same };
        }
        let arrival = waiting.unwrap_or_else(|| {
            self.arrival(file, changed_at(file, self.history.listed_at, true).min(loaded.loaded_at))
        });
        let freed_at = (arrival.is_held || is_replay).then_some(loaded.loaded_at);
        Arrival { hash: hash.clone(), rows, load, delivery, freed_at, is_held: false, ..arrival }
    }

    pub fn unload(&mut self, urls: &[String]) -> Result<()> {
        let Some(expecting) = &mut self.history.state.expecting else { return Ok(()) };
        expecting.next_deadline = None;
        let (ledger, job) = (self.history.ledger, self.history.state.id);
        let unloaded =
            ledger.arrivals_of_each(job, &Vec::from_iter(urls.iter().map(String::as_str)))?.into_values().flatten();
        ledger.save_arrivals(job, &[], &Vec::from_iter(unloaded.map(|arrival| Arrival { rows: None, ..arrival })))?;
        let as_of = self.history.state.last_good_poll.unwrap_or_default();
        periods::judge(self.job, self.history.ledger, &mut self.history.state, as_of, self.source.time)?;
        self.history.save_state()
    }
}
