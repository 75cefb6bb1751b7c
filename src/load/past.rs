//! Gives a late or corrected file its place in a dated history, by replaying all files in the order of their dates.

use foldhash::HashSet;
use tracing::{info, warn};

use super::loader::Loader;
use super::rebuild::rebuild_with;
use super::unit::{Failure, Item};
use crate::context::{Error, Result};
use crate::select::{Candidate, SelectOptions};
use crate::sink::MergeOptions;
use crate::values::{counted, natural_order};

/// Loads those of the `due` files that belong before the history's end, and leaves the others there.
///
/// Among files that are no dumps, lateness is common and mostly harmless, so those need a backfill or a `reload`.
pub(super) fn insert(
    loader: &mut Loader,
    options: &MergeOptions,
    due: &mut Vec<&Candidate>,
    is_backfill: bool,
) -> Result<()> {
    let (history, order) = (&*loader.history, loader.job.file_order());
    let last =
        if due.is_empty() { Vec::new() } else { history.ledger.last_steps(history.sink.id, history.state.id)? };
    let Some(end) = last.into_iter().max_by(|one, other| natural_order(one, other)) else { return Ok(()) };
    // With another job's rows in the table there can be no replay, and a late file must do without one.
    let is_alone = history.others().all(|other| other.files == 0);
    let is_late = |file: &Candidate| is_alone && order.precedes(&file.url, &end);
    let is_asked_for = |file: &Candidate| is_backfill || history.is_asked_for(&file.url);
    let mut suspects = Vec::new();
    for &file in due.iter() {
        let may_replace = history.has_delivered(&file.url) || !history.live_with_identity_of(file)?.is_empty();
        suspects.extend((may_replace || (options.full_dumps || is_asked_for(file)) && is_late(file)).then_some(file));
    }
    let may_fail = suspects.iter().any(|file| is_asked_for(file));

    let (mut taken, mut items) = (HashSet::default(), Vec::new());
    for file in suspects {
        let fetched = loader.source.fetcher.fetch(&file.entry)?;
        match loader.triage().admit(file.clone(), fetched)? {
            Some(item) if item.replaces.is_empty() && !is_late(file) => continue,
            // A backfill may have more files than fit in memory.
            item => items.extend(item.map(|item| Item { fetched: None, ..item })),
        }
        taken.insert(&file.url);
    }
    due.retain(|file| !taken.contains(&file.url));
    // Without `order_by`, the sink holds such a file if it matters.
    due.first().filter(|_| options.order_by.is_some()).inspect(|first| warn_if_late(&loader.job.select, first, &end));
    if items.is_empty() {
        return Ok(());
    }
    info!("replaying the history, to give {} of earlier dates a place in it", counted(items.len(), "file"));
    if may_fail { replay(loader, &items) } else { replay_or_hold(loader, &items) }
}

fn replay(loader: &mut Loader, items: &[Item]) -> Result<()> {
    let replaced = HashSet::from_iter(items.iter().flat_map(|item| &item.replaces).map(|old| old.id));
    let mut others = loader.history.live_deliveries()?;
    others.retain(|own| !replaced.contains(&own.delivery.id));
    let unread = |item: &Item| Item {
        replaces: item.replaces.clone(),
        hash: item.hash.clone(),
        ..Item::new(item.file.clone(), None)
    };
    rebuild_with(loader, others, Vec::new(), items.iter().map(unread).collect())
}

/// Files that cannot load together are tried one by one, so that only those at fault are held.
fn replay_or_hold(loader: &mut Loader, items: &[Item]) -> Result<()> {
    match (replay(loader, items), items) {
        (Err(Error::Refused(reason)), [Item { file, .. }]) => {
            let hash = loader.source.fetcher.fetch(&file.entry)?.and_then(|fetched| fetched.hash())?;
            let failure = Some(Failure::Held(reason.within("the history cannot be replayed with it")));
            loader.triage().deal_with_failure(&mut Item { hash: Some(hash), failure, ..Item::new(file.clone(), None) })
        }
        (Err(Error::Refused(_)), _) => items.chunks(1).try_for_each(|item| replay_or_hold(loader, item)),
        (replayed, _) => replayed,
    }
}

fn warn_if_late(select: &SelectOptions, file: &Candidate, end: &str) {
    let start = |file: &Candidate| file.date.map(|date| select.span_of(date).start);
    if select.path(end).and_then(|path| select.at_own_date(path)).is_some_and(|last| start(file) < start(&last)) {
        warn!("{} has come late; `ingestd rebuild` adds its versions of keys that have changed since", file.path);
    }
}
