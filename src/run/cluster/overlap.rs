//! Commits a load while other machines commit theirs. It keeps all of its work that theirs does not overlap.

use std::time::{Duration, Instant};

use foldhash::HashSet;
use tracing::debug;

use crate::config::Duplicates;
use crate::context::{Error, Result};
use crate::ledger::{Claim, Lease};
use crate::load::{Findings, Item, Loader, Plans, Staging, Step, Unit};
use crate::sink::{Load, SinkError};
use crate::values::counted;

/// A machine that dies in a commit keeps the others waiting for no longer than this.
const TURN: Duration = Duration::from_secs(3);
/// The one whose turn it is may itself be waiting, to alter a table that our staged rows have a lock on.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_millis(5);
/// With turns, a race is lost only to a writer that has none.
const MOST_RACES: usize = 5;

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

/// Taking turns spares the losers of a race from staging their rows again.
fn wait_for_turn(loader: &Loader) -> Result<Option<Lease>> {
    let (name, started) = (format!("commit {}", loader.history.sink.id), Instant::now());
    loop {
        let turn = loader.history.ledger.take_lease(&name, 0, TURN)?;
        if turn.is_some() || started.elapsed() > LONGEST_WAIT {
            return Ok(turn);
        }
        loader.source.context.check_stop()?;
        std::thread::sleep((started.elapsed() / 8).clamp(LOOK_AGAIN, LOOK_AGAIN * 20));
    }
}

pub(super) fn commit_among_others<'a>(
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
    let _turn = wait_for_turn(loader)?;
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
        match loader.commit_unit(&mut unit, &plans, others_are_staging(loader)?) {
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

/// Whether another machine has rows staged for this job, or may soon have.
fn others_are_staging(loader: &Loader) -> Result<bool> {
    let (ledger, job) = (loader.history.ledger, loader.history.state.id);
    let is_staging = |claim: &Claim| !claim.is_own && !claim.is_done;
    Ok(ledger.round(job)?.is_some() || ledger.claims(job)?.iter().any(is_staging))
}
