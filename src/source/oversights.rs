//! Notes what a listing shows that no poll will act on, so that the job does not pass for healthy.

use std::cell::LazyCell;

use super::dates::{Dates, reach, takes_late_files};
use crate::config::OnChange;
use crate::context::Result;
use crate::history::History;
use crate::ledger::{Fate, FileState};
use crate::select::{Listing, PassedOver};
use crate::store::Entry;

/// The job's state remembers so many. The next take their place once these are dealt with.
const MOST_CHANGED: usize = 100;

/// A listing that `is_narrowed` to some dates can end a finding, but cannot show that there is none.
pub fn note_oversights(history: &mut History, listing: &Listing, dates: &Dates, is_narrowed: bool) -> Result<()> {
    if dates.is_own_window() && !is_narrowed {
        history.state.unmatched_files = unmatched_files(history, listing)?;
        history.state.changed_files = changed_files(history, listing, dates)?;
    } else if listing.matched() > 0 {
        history.state.unmatched_files = 0;
        history.state.changed_files.retain(|path| listing.candidates.iter().all(|file| file.path != *path));
    }
    Ok(())
}

fn unmatched_files(history: &History, listing: &Listing) -> Result<usize> {
    let unmatched = listing.count(PassedOver::NoMatch) + listing.count(PassedOver::NearMatch);
    if unmatched == 0 || listing.matched() + listing.count(PassedOver::OtherDate) > 0 {
        return Ok(0);
    }
    // Between deliveries, `after` leaves only the files of others.
    let (job, last) = (history.job, history.ledger.last_url(history.sink.id, history.state.id)?);
    Ok(if last.is_some_and(|url| job.select.may_take(&url) || job.is_for_other_params(&url)) { 0 } else { unmatched })
}

fn changed_files(history: &History, listing: &Listing, dates: &Dates) -> Result<Vec<String>> {
    let (job, state, mut changed) = (history.job, &history.state, Vec::new());
    if !takes_late_files(job) || job.policy.on_change == OnChange::Ignore {
        return Ok(changed);
    }
    let recognise = LazyCell::new(|| job.select.recogniser(reach(job, state, history.listed_at)));
    for (entry, _) in listing.passed_over.iter().filter(|(_, why)| *why == PassedOver::OtherDate) {
        // Only a sweep asks the ledger about old files.
        let is_news =
            dates.is_sweep || entry.modified >= state.last_wide_poll || state.changed_files.contains(&entry.path);
        if is_news && changed.len() < MOST_CHANGED && has_changed(history, entry)? && recognise(&entry.path).is_none() {
            changed.push(entry.path.clone());
        }
    }
    Ok(changed)
}

/// Goes by its size and time, since its bytes are not fetched.
fn has_changed(history: &History, entry: &Entry) -> Result<bool> {
    let url = history.job.select.url(&entry.path);
    let last = history.known.deliveries.get(&url);
    let is_suspect = last.is_some_and(|last| last.job == history.state.id && !last.has_stamp(&entry.stamp));
    let note = history.known.notes.get(&url).filter(|note| note.stamp.starts_with(&entry.stamp));
    if !is_suspect || note.is_some_and(|note| !matches!(note.state, FileState::Seen | FileState::Outside)) {
        return Ok(false);
    }
    Ok(history.latest_of(&url)?.pop().is_some_and(|last| {
        last.fate == Fate::Live && (last.delivery.size != entry.size || entry.modified > Some(last.loaded_at))
    }))
}
