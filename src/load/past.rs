//! Gives a late or corrected file its place in a dated history, by replaying all files in the order of their dates.

use foldhash::HashSet;
use tracing::{info, warn};

use super::loader::Loader;
use super::rebuild::rebuild_with;
use super::unit::{Failure, Item};
use crate::context::{Error, Result};
use crate::history::History;
use crate::select::Candidate;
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
    let is_asked_for = |file: &Candidate| is_backfill || history.is_asked_for(&file.url);
    let mut suspects = Vec::new();
    for &file in due.iter() {
        let may_replace = history.has_delivered(&file.url) || !history.live_with_identity_of(file)?.is_empty();
        suspects.extend((may_replace || options.full_dumps || is_asked_for(file)).then_some((file, may_replace)));
    }
    let Some(end) = (if suspects.is_empty() { None } else { last_step(history)? }) else {
        return warn_of_late(history, options, due);
    };
    suspects.retain(|(file, may_replace)| *may_replace || order.precedes(&file.url, &end));
    let may_fail = suspects.iter().any(|(file, _)| is_asked_for(file));

    let (mut taken, mut items) = (HashSet::default(), Vec::new());
    for (file, _) in suspects {
        let fetched = loader.source.fetcher.fetch(&file.entry)?;
        match loader.triage().admit(file.clone(), fetched)? {
            Some(item) if item.replaces.is_empty() && !order.precedes(&file.url, &end) => continue,
            // A backfill may have more files than fit in memory.
            item => items.extend(item.map(|item| Item { fetched: None, ..item })),
        }
        taken.insert(&file.url);
    }
    due.retain(|file| !taken.contains(&file.url));
    warn_of_late(loader.history, options, due)?;
    if items.is_empty() { Ok(()) } else { replay(loader, items, may_fail) }
}

/// Unless an operator waits for the answer, a replay that is refused holds its files.
fn replay(loader: &mut Loader, items: Vec<Item>, may_fail: bool) -> Result<()> {
    info!("replaying the history, to give {} of earlier dates a place in it", counted(items.len(), "file"));
    let files = Vec::from_iter(items.iter().map(|item| item.file.clone()));
    let replaced = HashSet::from_iter(items.iter().flat_map(|item| &item.replaces).map(|old| old.id));
    let mut others = loader.history.live_deliveries()?;
    others.retain(|own| !replaced.contains(&own.delivery.id));
    match rebuild_with(loader, others, Vec::new(), items) {
        Err(Error::Refused(reason)) if !may_fail => files.into_iter().try_for_each(|file| {
            let hash = loader.source.fetcher.fetch(&file.entry)?.and_then(|fetched| fetched.hash())?;
            let failure = Some(Failure::Held(reason.clone().within("the history cannot be replayed with it")));
            loader.triage().deal_with_failure(&mut Item { hash: Some(hash), failure, ..Item::new(file, None) })
        }),
        replayed => replayed,
    }
}

/// The URL of the file with the latest date.
fn last_step(history: &History) -> Result<Option<String>> {
    let steps = history.live_deliveries()?.into_iter().map(|own| own.delivery);
    let last =
        steps.max_by(|one, other| one.valid_from.cmp(&other.valid_from).then(natural_order(&one.url, &other.url)));
    Ok(last.map(|last| last.url))
}

/// Without `order_by`, the sink holds such a file if it matters.
fn warn_of_late(history: &History, options: &MergeOptions, due: &[&Candidate]) -> Result<()> {
    let Some(first) = due.first().filter(|_| options.order_by.is_some()) else { return Ok(()) };
    let (select, last) = (&history.job.select, history.ledger.last_url(history.sink.id, history.state.id)?);
    let start = |file: &Candidate| file.date.map(|date| select.span_of(date).start);
    if last.and_then(|url| select.at_own_date(select.path(&url)?)).is_some_and(|last| start(first) < start(&last)) {
        warn!("{} has come late; `ingestd rebuild` adds its versions of keys that have changed since", first.path);
    }
    Ok(())
}
