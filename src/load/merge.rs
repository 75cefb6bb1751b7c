//! The keyed modes: files load in order, and none passes one that cannot load yet.

use foldhash::HashSet;
use tracing::{info, warn};

use super::append::Append;
use super::loader::Loader;
use super::past;
use super::triage::Step;
use crate::context::{Error, Request, Result};
use crate::history::History;
use crate::ledger::FileState;
use crate::select::{Candidate, FileOrder, Listing, Rank, Standing};
use crate::sink::MergeOptions;
use crate::values::counted;

pub fn merge(
    loader: &mut Loader,
    options: &MergeOptions,
    listing: &Listing,
    mut due: Vec<&Candidate>,
    request: Request,
) -> Result<()> {
    if options.full_dumps && !due.is_empty() {
        check_has_table_to_itself(loader.history)?;
    }
    let order = loader.job.file_order();
    due.sort_by_cached_key(|file| order.rank(file));
    loader.setbacks.loads_singly |= options.goes_file_by_file();
    let blocks = |file: &&Candidate| {
        matches!(
            loader.history.standing(file),
            Standing::Done(FileState::Held) | Standing::Settling(_) | Standing::AwaitingMarker
        )
    };
    let blockers = listing.candidates.iter().filter(|_| options.needs_every_file()).filter(blocks);
    let blocker = blockers.min_by_key(|file| order.rank(file));
    if request.other_window().is_none() {
        let waiting =
            due.iter().copied().filter(|_| blocker.is_some() || loader.history.state.merge_waits_from.is_some());
        loader.history.state.merge_waits_from = waiting.filter_map(|file| file.date).min();
    }
    if let Some(blocker) = blocker {
        let waiting = cut_after(&mut due, order, &order.rank(blocker));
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
    let mut deferred = loader.setbacks.obstacle.take().map_or(0, |obstacle| cut_after(&mut due, order, &obstacle));
    let mut identities = HashSet::default();
    let is_repeat = |file: &&Candidate| file.identity(&loader.job.select).is_some_and(|own| !identities.insert(own));
    deferred += due.iter().position(is_repeat).map_or(0, |repeat| due.split_off(repeat).len());
    if loader.job.has_dated_history() {
        past::insert(loader, options, &mut due, request.dates.is_some())?;
    }
    let step = Append::new(loader, request.dates.is_some()).run(due)?;
    // A file that could not be fetched would only fail again in this poll.
    if step == Step::Continue && (loader.setbacks.obstacle.is_none() || !loader.report.held.is_empty()) {
        loader.setbacks.deferred += deferred;
    }
    Ok(())
}

/// Leaves out the files that come after `rank`, and counts them.
fn cut_after(sorted: &mut Vec<&Candidate>, order: FileOrder, rank: &Rank) -> usize {
    sorted.split_off(sorted.partition_point(|file| order.rank(file) <= *rank)).len()
}

/// A dump would end the keys of every other sender.
fn check_has_table_to_itself(history: &History) -> Result<()> {
    let last = history.ledger.last_url(history.sink.id, history.state.id)?;
    let other = match history.others().find(|other| other.files > 0) {
        Some(other) => format!("job {}", other.name),
        None if last.is_some_and(|url| history.job.is_for_other_params(&url)) => {
            "this job under other parameters".into()
        }
        None => return Ok(()),
    };
    let cause = format!("under [sink] full_dumps, this job's files would delete the rows of {other}");
    Err(Error::refused(cause, "give each a table of its own"))
}
