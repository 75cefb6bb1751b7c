//! Merge mode: files load in name order, and none passes one that cannot load yet.

use foldhash::HashSet;
use tracing::{info, warn};

use super::session::Session;
use super::unit::Item;
use super::{Error, Request, Result};
use crate::config::Destination;
use crate::ledger::FileState;
use crate::select::{Candidate, Listing, Standing, natural_order};
use crate::sink::{LateFiles, Load, Mode};
use crate::values::counted;

impl Session<'_> {
    pub fn merge(&mut self, listing: &Listing, mut due: Vec<&Candidate>, request: Request) -> Result<()> {
        due.sort_by(|first, second| natural_order(&first.path, &second.path));
        let blocks = |file: &&Candidate| {
            matches!(
                self.standing(file),
                Standing::Done(FileState::Held) | Standing::Settling(_) | Standing::AwaitingMarker
            )
        };
        let blocker =
            listing.candidates.iter().filter(blocks).min_by(|first, second| natural_order(&first.path, &second.path));
        if request.other_window().is_none() {
            let waiting = due.iter().copied().filter(|_| blocker.is_some() || self.state.merge_waits_from.is_some());
            self.state.merge_waits_from = waiting.filter_map(|file| file.date).min();
        }
        if let Some(blocker) = blocker {
            let waiting = cut_after(&mut due, &blocker.path);
            self.report.files_waiting += waiting;
            match self.standing(blocker) {
                _ if waiting == 0 => {}
                Standing::Done(_) => warn!(
                    "the merge waits at {}, which is held, with {} behind it",
                    blocker.path,
                    counted(waiting, "file")
                ),
                _ => info!("the merge waits for {} to be complete", blocker.path),
            }
        }
        // What failed in the last look gets another try, and what comes before it loads whatever becomes of that.
        let mut put_off = self.obstacle.take().map_or(0, |obstacle| cut_after(&mut due, &obstacle));
        let mut identities = HashSet::default();
        let is_repeat = |file: &&Candidate| file.identity(&self.job.select).is_some_and(|own| !identities.insert(own));
        put_off += due.iter().position(is_repeat).map_or(0, |repeat| due.split_off(repeat).len());
        match self.append(due, request) {
            Err(Error::OutOfOrder) => self.look_again = true,
            Ok(()) if self.obstacle.is_none() || !self.report.held.is_empty() => self.put_off += put_off,
            other => other?,
        }
        Ok(())
    }

    /// Only the sink can tell whether they touch a later file's rows. With `order_by` the rows decide, and with
    /// `reload` the operator has.
    pub fn late_files(&self, load: &Load) -> Option<LateFiles> {
        let (Destination::Table(table), select) = (&self.job.sink, &self.job.select) else { return None };
        table.merge.as_ref().filter(|merge| merge.order_by.is_none())?;
        let loaded = self.known.deliveries.keys().filter_map(|url| select.path(url));
        let last = loaded.max_by(|first, second| natural_order(first, second))?;
        let is_late = |url: &&String| {
            !self.reloading.contains(*url) && select.path(url).is_some_and(|path| natural_order(path, last).is_lt())
        };
        let urls = load.added.iter().map(|added| &added.url).filter(is_late).cloned().collect();
        Some(LateFiles { urls, base_url: select.url(""), name_order: natural_order })
    }

    /// Notes a file that has turned out not to load.
    pub fn stop_merge_at(&mut self, path: &str) {
        if self.job.sink_options.mode == Mode::Merge
            && self.obstacle.as_ref().is_none_or(|old| natural_order(path, old).is_lt())
        {
            self.obstacle = Some(path.to_owned());
        }
    }

    pub fn check_order(&self, items: &[Item]) -> Result<()> {
        let is_passed = |obstacle: &String| items.iter().any(|item| natural_order(&item.file.path, obstacle).is_gt());
        if self.obstacle.as_ref().is_some_and(is_passed) { Err(Error::OutOfOrder) } else { Ok(()) }
    }
}

/// Leaves out the files whose names come after `path`, and counts them.
fn cut_after(sorted: &mut Vec<&Candidate>, path: &str) -> usize {
    sorted.split_off(sorted.partition_point(|file| natural_order(&file.path, path).is_le())).len()
}
