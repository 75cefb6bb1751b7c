//! Merge mode: files load in name order, and none passes one that cannot load yet.

use foldhash::HashSet;
use tracing::{info, warn};

use super::append::Append;
use super::loader::Loader;
use super::triage::Step;
use crate::context::{Request, Result};
use crate::ledger::FileState;
use crate::select::{Candidate, Listing, Standing};
use crate::values::{counted, natural_order};

pub fn merge(loader: &mut Loader, listing: &Listing, mut due: Vec<&Candidate>, request: Request) -> Result<()> {
    due.sort_by(|first, second| natural_order(&first.path, &second.path));
    let blocks = |file: &&Candidate| {
        matches!(
            loader.history.standing(file),
            Standing::Done(FileState::Held) | Standing::Settling(_) | Standing::AwaitingMarker
        )
    };
    let blocker =
        listing.candidates.iter().filter(blocks).min_by(|first, second| natural_order(&first.path, &second.path));
    if request.other_window().is_none() {
        let waiting =
            due.iter().copied().filter(|_| blocker.is_some() || loader.history.state.merge_waits_from.is_some());
        loader.history.state.merge_waits_from = waiting.filter_map(|file| file.date).min();
    }
    if let Some(blocker) = blocker {
        let waiting = cut_after(&mut due, &blocker.path);
        loader.report.files_waiting += waiting;
        match loader.history.standing(blocker) {
            _ if waiting == 0 => {}
            Standing::Done(_) => {
                warn!("the merge waits at {}, which is held, with {} behind it", blocker.path, counted(waiting, "file"))
            }
            _ => info!("the merge waits for {} to be complete", blocker.path),
        }
    }
    // What failed in the last look gets another try, and what comes before it loads whatever becomes of that.
    let mut deferred = loader.setbacks.obstacle.take().map_or(0, |obstacle| cut_after(&mut due, &obstacle));
    let mut identities = HashSet::default();
    let is_repeat = |file: &&Candidate| file.identity(&loader.job.select).is_some_and(|own| !identities.insert(own));
    deferred += due.iter().position(is_repeat).map_or(0, |repeat| due.split_off(repeat).len());
    let step = Append::new(loader, request.dates.is_some()).run(due)?;
    // A file that could not be fetched would only fail again in this poll.
    if step == Step::Continue && (loader.setbacks.obstacle.is_none() || !loader.report.held.is_empty()) {
        loader.setbacks.deferred += deferred;
    }
    Ok(())
}

/// Leaves out the files whose names come after `path`, and counts them.
fn cut_after(sorted: &mut Vec<&Candidate>, path: &str) -> usize {
    sorted.split_off(sorted.partition_point(|file| natural_order(&file.path, path).is_le())).len()
}
