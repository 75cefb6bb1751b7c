//! Commits a load while other machines commit theirs. It keeps all of its work that theirs does not overlap.

use foldhash::HashSet;
use tracing::debug;

use crate::config::Duplicates;
use crate::context::{Error, Result};
use crate::ledger::Lease;
use crate::load::{Findings, Item, Loader, Plans, Staging, Step, Unit};
use crate::sink::{Load, SinkError};
use crate::values::counted;

/// After so many, the poll looks at the source again.
const MOST_RACES: usize = 5;

/// How a writer gets on with the others.
pub(super) trait Others {
    /// What to hold during a commit, if the writers take turns.
    fn wait_for_turn(loader: &Loader) -> Result<Option<Lease>>;

    /// Whether any may have rows staged, which a commit must then leave alone.
    fn are_staging(loader: &Loader) -> Result<bool>;
}

/// The other shards of a backfill, of which nothing is known but their loads.
pub(super) struct OtherShards;

impl Others for OtherShards {
    fn wait_for_turn(_: &Loader) -> Result<Option<Lease>> {
        Ok(None)
    }

    fn are_staging(_: &Loader) -> Result<bool> {
        Ok(true)
    }
}

/// Moves on to the sink's last load, and gives those that were new to this machine.
pub(super) fn take_in_new_loads(loader: &mut Loader) -> Result<Vec<Load>> {
    let mut news = Vec::new();
    loader.writer.follow(loader.history, None, 0, |load| news.push(load.clone()))?;
    if !news.is_empty() {
        let before = loader.history.columns.clone();
        loader.history.refresh_owners()?;
        loader.report.drift.extend(before.drift_to(&loader.history.columns.own));
    }
    Ok(news)
}

pub(super) fn commit_among_others<'a, O: Others>(
    loader: &mut Loader<'_, 'a>,
    mut unit: Unit<Staging<'a>>,
    plans: &Plans,
) -> Result<Step> {
    if !loader.prepare(&mut unit)? {
        return Ok(Step::Continue);
    }
    let mut plans = plans.clone();
    unit.output.iter_mut().try_for_each(|(staging, _)| staging.seal())?;
    crate::crash::freeze_point("staged a claimed batch");
    let _turn = O::wait_for_turn(loader)?;
    for _ in 0..MOST_RACES {
        loader.history.ledger.check_lease()?;
        let (memory, count, news) = (loader.history.columns.clone(), unit.items.len(), take_in_new_loads(loader)?);
        drop_overlap(loader, &mut unit.items, &news);
        loader.setbacks.deferred += count - unit.items.len();
        // A load that is not shared sweeps away what others have staged.
        if unit.items.len() < count || news.iter().any(|load| !load.shared) {
            debug!("staging again, without {} that another node has loaded", counted(count - unit.items.len(), "file"));
            unit.output = None;
        }
        if !unit.items.is_empty() && (unit.output.is_none() || memory != loader.history.columns) {
            let (units, open) =
                (std::slice::from_mut(&mut unit), &mut |position, plans: &_| loader.stage(position, plans));
            plans = loader.reader()?.settle(units, &Findings::default(), plans, true, open)?;
            loader.triage().set_failures_aside(&mut unit.items)?;
        }
        match loader.commit_unit(&mut unit, &plans, O::are_staging(loader)?) {
            Err(Error::Sink(error)) if error.is_conflict() => {}
            committed => return committed,
        }
    }
    Err(SinkError::LostRace.into())
}

/// What is dropped stays due, unless it has loaded.
fn drop_overlap(loader: &Loader, items: &mut Vec<Item>, news: &[Load]) {
    let added = || news.iter().flat_map(|load| &load.added);
    let urls: HashSet<_> = added().map(|new| &new.url).collect();
    let skips_twins = loader.job.policy.duplicates == Some(Duplicates::Skip);
    let hashes: HashSet<_> = added().filter(|_| skips_twins).map(|new| &new.hash).collect();
    items.retain(|item| {
        !urls.contains(&item.file.url)
            && item.hash.as_ref().is_none_or(|hash| !hashes.contains(hash))
            && (item.replaces.is_empty() || news.is_empty())
    });
}
