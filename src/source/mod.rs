//! Finds a job's input: which files are due, their bytes, what they are to the sink, and what becomes of them after.

mod after;
mod cache;
mod compare;
mod dates;
mod download;
mod due;
mod fetch;
mod fetched;
mod mailbox;
mod near_misses;
mod originals;
mod oversights;
mod remote_blob;
mod remove;
mod retention;
mod room;
mod share;
mod spool;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use jiff::Timestamp;

pub use after::Cleanup;
pub use cache::Cache;
pub use compare::{Comparison, Verdict, has_grown};
pub use dates::{Dates, describe as describe_dates, reach, takes_late_files};
pub use due::{note_removals, refuse_files_of_paused, refuse_renamed_results, refuse_shared_files, sort_out};
pub use fetch::{Fetcher, SMALL_BYTES, WHOLE_BYTES};
pub use fetched::{Fetched, hex};
pub use mailbox::Mailbox;
pub use near_misses::warn_of_near_misses;
pub use originals::Originals;
pub use oversights::note_oversights;
pub use retention::Retention;
pub use share::Seat;
pub use spool::{Spool, not_kept};

use crate::config::{After, Job};
use crate::context::{Context, Result};
use crate::history::History;
use crate::ledger::{FileState, KeptFor};
use crate::select::{Listing, Narrowing, PassedOver, Pick, Search, Window};
use crate::sink::Mode;
use crate::store::{self, Store};

/// A job's source and spool, as of one run.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub job: &'a Job,
    pub context: &'a Context,
    pub fetcher: &'a Fetcher<'a>,
    pub spool: &'a Spool<'a>,
    /// The logical time of the run.
    pub time: Timestamp,
}

/// How much of a listing is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    AllFiles,
    /// Files that need nothing done may be only counted.
    OpenFiles,
}

impl Source<'_> {
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.fetcher.store
    }

    /// Waits for a call to the source's store.
    pub fn wait<T>(&self, call: impl Future<Output = store::Result<T>>) -> Result<T> {
        Ok(self.context.runtime.block_on(call)?)
    }

    /// Whether the server has removed this file, and a copy in the spool stands in for it.
    pub fn is_download(&self, path: &str) -> bool {
        self.fetcher.mailbox.as_ref().is_some_and(|mailbox| mailbox.has(path))
    }

    /// Lists the window, and has `history` look up the files that it finds.
    pub fn list(&self, history: &mut History, window: Window, narrowing: Narrowing, detail: Detail) -> Result<Listing> {
        let (select, store, mut listing) = (&self.job.select, &**self.store(), Listing::default());
        if let Some(number) = self.job.policy.version {
            listing.candidates.push(self.spool.candidate(number)?);
            history.look_up(&[&listing.candidates[0].url])?;
        } else {
            let (search, omits) = (Search::new(select, window, narrowing)?, self.may_omit(history, detail));
            let mut pages = search.pages(store);
            while let Some(mut page) = self.wait(pages.try_next())? {
                let of_other_dates: Vec<_> = page.of_other_dates().map(|path| select.url(path)).collect();
                let urls = page.candidates.iter().map(|file| &file.url).chain(&of_other_dates);
                history.look_up(&Vec::from_iter(urls.map(String::as_str)))?;
                if store.abilities().lists_only_names && !window.is_chosen {
                    self.pass_over_swept(&mut page, history);
                }
                if omits {
                    omit_settled(&mut page, history);
                }
                listing.append(page);
            }
            self.wait(listing.finish(store, select, window))?;
            if !window.is_chosen && takes_late_files(self.job) {
                self.add_held_of_other_dates(history, &mut listing)?;
            }
        }
        history.listed_at = history.ledger.now();
        if self.job.sink_options.mode == Mode::Snapshot && !select.identity.is_empty() {
            listing.keep_latest(|file| file.identity(select));
        }
        Ok(listing)
    }

    /// Where each file costs a request or a query, a sweep asks only for those that have never loaded.
    fn pass_over_swept(&self, page: &mut Listing, history: &History) {
        let select = &self.job.select;
        let usual_start = select.span_of(Window::until(self.time, select, &history.state).from).start;
        page.pass_over(PassedOver::OtherDate, |file| {
            file.date.is_some_and(|date| date < usual_start)
                && history.has_delivered(&file.url)
                && !history.is_asked_for(&file.url)
                && history.known.notes.get(&file.url).is_none_or(|note| note.state != FileState::Held)
        });
    }

    /// Whether a file that has loaded and not changed has no part in the poll.
    fn may_omit(&self, history: &History, detail: Detail) -> bool {
        let has_followed_arrivals =
            history.state.expecting.as_ref().is_none_or(|own| own.last_load == history.sink.last_load);
        detail == Detail::OpenFiles
            && has_followed_arrivals
            && history.reloading.is_empty()
            && matches!(self.job.policy.after, After::Keep)
            && self.job.select.pick == Pick::All
            && self.job.sink_options.mode != Mode::Snapshot
            && self.fetcher.mailbox.as_ref().is_none_or(|mailbox| mailbox.is_empty())
    }

    /// Held files stay held when their dates leave the window, and load once they or the job are mended.
    fn add_held_of_other_dates(&self, history: &mut History, listing: &mut Listing) -> Result<()> {
        let select = &self.job.select;
        // A held file is `Seen` while it waits for another try.
        let unsettled =
            history.known.notes.iter().filter(|(_, note)| matches!(note.state, FileState::Held | FileState::Seen));
        let mut missing: HashSet<_> = unsettled.map(|(url, _)| url.as_str()).collect();
        if !missing.is_empty() {
            listing.candidates.iter().for_each(|file| _ = missing.remove(file.url.as_str()));
        }
        if missing.is_empty() {
            return Ok(());
        }
        let copies = self.spool.versions(None)?;
        let held = copies.iter().filter(|copy| copy.kept_for == KeptFor::Held && missing.contains(copy.url.as_str()));
        let dates: HashMap<_, _> = held.filter_map(|copy| Some((select.path(&copy.url)?, copy.date?))).collect();
        let files: Vec<_> =
            dates.into_iter().filter_map(|(path, date)| select.recogniser(Window::at(date))(path)).collect();
        history.look_up(&Vec::from_iter(files.iter().map(|file| file.url.as_str())))?;
        self.wait(listing.add(&**self.store(), files))
    }
}

/// Keeps only the counts of the job's own unchanged files, and of those that are none of its business.
fn omit_settled(page: &mut Listing, history: &History) {
    let (known, omitted) = (&history.known, &mut page.omitted);
    page.candidates.retain(|file| {
        let is_unchanged = known.deliveries.get(&file.url).is_some_and(|last| {
            last.job == history.state.id
                && last.has_stamp(&file.entry.stamp)
                && !file.has_checksum()
                && !file.is_claimed()
        });
        let is_settled = is_unchanged && !known.notes.contains_key(&file.url);
        omitted.matched += usize::from(is_settled);
        !is_settled
    });
    page.passed_over.retain(|(entry, why)| {
        let count = match why {
            PassedOver::OtherDate => {
                let url = history.job.select.url(&entry.path);
                let is_unchanged = known.deliveries.get(&url).is_some_and(|last| last.has_stamp(&entry.stamp));
                (is_unchanged && !known.notes.contains_key(&url)).then_some(&mut omitted.other_dates)
            }
            PassedOver::NoMatch => Some(&mut omitted.unmatched),
            PassedOver::Temporary | PassedOver::OwnFile => Some(&mut omitted.no_input),
            _ => None,
        };
        count.map(|count| *count += 1).is_none()
    });
}
