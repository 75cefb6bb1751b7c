//! Commits a load while other machines commit theirs. It keeps all of its work that theirs does not overlap.

use std::time::{Duration, Instant};

use foldhash::HashSet;
use tracing::debug;

use super::commit::Staging;
use super::session::Session;
use super::unit::{Findings, Item, Plans, Unit};
use super::{Error, Result};
use crate::config::Duplicates;
use crate::ledger::{LastDelivery, Lease};
use crate::sink::{Load, SinkError};
use crate::values::counted;

/// A machine that dies in a commit keeps the others waiting for no longer than this.
const TURN: Duration = Duration::from_secs(3);
/// The one whose turn it is may itself be waiting, to alter a table that our staged rows have a lock on.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_millis(5);
/// With turns, a race is lost only to a writer that has none.
const MOST_RACES: usize = 5;

impl<'a> Session<'a> {
    /// Moves on to the sink's last load, and gives those that were new to this session.
    pub fn take_in_new_loads(&mut self) -> Result<Vec<Load>> {
        let mut news = Vec::new();
        let applied = self.ledger.check_has_load(self.sink_state.id, self.sink_state.last_load)?;
        while let Some(load) = self.sink.load(self.sink_state.last_load + 1 + news.len() as u64)? {
            self.check_fits(&load)?;
            news.push(load);
        }
        // Only the last can be unfinished, because each writer does this before it commits.
        news.last().map_or(Ok(()), |last| self.sink.recover(last))?;
        for load in &news {
            if load.number > applied {
                self.ledger.apply(self.sink_state.id, load)?;
            }
            self.sink_state.advance(load);
            for new in &load.added {
                self.known.deliveries.insert(new.url.clone(), LastDelivery::new(new.stamp.as_deref()));
            }
            self.remember(&load.memory);
        }
        Ok(news)
    }

    /// Taking turns spares the losers of a race from staging their rows again.
    fn wait_for_turn(&self) -> Result<Option<Lease>> {
        let (name, started) = (format!("commit {}", self.sink_state.id), Instant::now());
        loop {
            let turn = self.ledger.take_short_lease(&name, TURN)?;
            if turn.is_some() || started.elapsed() > LONGEST_WAIT {
                return Ok(turn);
            }
            self.context.check_stop()?;
            std::thread::sleep((started.elapsed() / 8).clamp(LOOK_AGAIN, LOOK_AGAIN * 20));
        }
    }

    pub fn commit_among_others(&mut self, mut unit: Unit<Staging<'a>>, mut plans: Plans) -> Result<()> {
        unit.output.iter_mut().try_for_each(|(staging, _)| staging.seal())?;
        crate::crash::freeze_point("staged a claimed batch");
        let _turn = self.wait_for_turn()?;
        for _ in 0..MOST_RACES {
            self.ledger.check_lease()?;
            let (memory, count, news) = (self.memory.clone(), unit.items.len(), self.take_in_new_loads()?);
            self.drop_overlap(&mut unit.items, &news);
            self.look_again |= unit.items.len() < count;
            // A load that is not shared sweeps away what others have staged.
            if unit.items.len() < count || news.iter().any(|load| !load.shared) {
                debug!(
                    "staging again, without {} that another node has loaded",
                    counted(count - unit.items.len(), "file")
                );
                unit.output = None;
            }
            if !unit.items.is_empty() && (unit.output.is_none() || memory != self.memory) {
                let (units, open) =
                    (std::slice::from_mut(&mut unit), &mut |position, plans: &_| self.staging(position, plans));
                plans = self.reader()?.settle(units, &Findings::default(), plans, true, open)?;
                self.set_failures_aside(&mut unit.items)?;
            }
            match self.commit_unit(&mut unit, &plans) {
                Err(Error::Sink(error)) if error.is_conflict() => {}
                committed => return committed,
            }
        }
        Err(SinkError::LostRace.into())
    }

    /// What is dropped stays due, unless it has loaded.
    fn drop_overlap(&self, items: &mut Vec<Item>, news: &[Load]) {
        let added = || news.iter().flat_map(|load| &load.added);
        let urls: HashSet<_> = added().map(|new| &new.url).collect();
        let skips_twins = self.job.policy.duplicates == Some(Duplicates::Skip);
        let hashes: HashSet<_> = added().filter(|_| skips_twins).map(|new| &new.hash).collect();
        items.retain(|item| {
            !urls.contains(&item.file.url)
                && item.hash.as_ref().is_none_or(|hash| !hashes.contains(hash))
                && (item.replaces.is_empty() || news.is_empty())
        });
    }

    /// Whether another machine has rows staged for this job, or may soon have.
    pub fn others_are_staging(&self) -> Result<bool> {
        let is_staging = |claim: &crate::ledger::Claim| !claim.is_own && !claim.is_done;
        Ok(self.is_sharing
            && (self.ledger.round(self.state.id)?.is_some()
                || self.ledger.claims(self.state.id)?.iter().any(is_staging)))
    }
}
