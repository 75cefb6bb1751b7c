//! Makes the rows of earlier deliveries afresh, under the job's present settings. Each stays the delivery that it was.

use foldhash::{HashMap, HashSet};

use super::loader::Loader;
use super::notes;
use super::outputs;
use super::reader::Reader;
use super::staging::Staging;
use super::unit::{Failure, Findings, Item, Plans, Unit};
use crate::context::{Error, Result};
use crate::diagnostic::{Code, Diagnostic, some_of};
use crate::history::History;
use crate::ledger::Delivered;
use crate::sink::{Delivery, Extent, Memory, Part, Placement, Remembered, Removal, Removed, SinkError, too_few};
use crate::source::{Originals, Source};
use crate::values::counted;

/// Of input. A folder gets one output file for this much, or for each of its files that was larger.
const FILE_BYTES: u64 = 1 << 30;

/// What one load of a rebuild does besides adding its rows.
#[derive(Default)]
struct Batch {
    folder: String,
    superseded: Vec<String>,
    bytes: u64,
}

/// Rebuilds the `chosen` of the job's live deliveries, and takes out the rows of those that are `unloading`.
/// Nothing changes unless all of them can load.
pub fn rebuild(loader: &mut Loader, chosen: Vec<Delivered>, unloading: Vec<Delivery>) -> Result<()> {
    rebuild_with(loader, chosen, unloading, Vec::new())
}

/// The same, with files `arriving` that have not loaded yet.
pub(super) fn rebuild_with(
    loader: &mut Loader,
    mut chosen: Vec<Delivered>,
    unloading: Vec<Delivery>,
    mut arriving: Vec<Item>,
) -> Result<()> {
    let Loader { job, source, writer, history, .. } = &mut *loader;
    let count = (chosen.len() + unloading.len() + arriving.iter().flat_map(|item| &item.replaces).count()) as u64;
    let (is_all_own, is_all) = (history.own().is_some_and(|own| own.files == count), history.files_in_sink() == count);
    if job.sink_options.mode.is_keyed() && !is_all {
        let cause =
            "the table also has the rows of another job, or of other parameters, which may share keys with these";
        return Err(Error::refused(cause, "load all of them afresh into a new table"));
    }
    // There are several only if they loaded before the job had `full_dumps`.
    let only_last_counts = job.sink_options.merge.as_ref().is_some_and(|merge| !merge.needs_every_file());
    let outdated = Vec::from_iter(chosen.drain(..if only_last_counts { chosen.len().saturating_sub(1) } else { 0 }));
    let deliveries = Vec::from_iter(chosen.iter().map(|own| own.delivery.clone()));
    outputs::to_do_without(writer.sink, history.ledger, &history.sink, &deliveries)?;
    let Originals { files, gone, fetcher } = Originals::find(*source, &history.state, &chosen)?;
    if !gone.is_empty() {
        return Err(refusal_for_gone(&gone));
    }
    source
        .context
        .progress
        .total
        .fetch_add(deliveries.iter().map(|own| own.size).sum(), std::sync::atomic::Ordering::Relaxed);
    let item = |(file, old): (_, Delivery)| {
        let item = Item::again(file, &old, &fetcher);
        Item { replaces: vec![old], ..item }
    };
    let mut items = Vec::from_iter(files.into_iter().zip(deliveries).map(item));
    items.last_mut().into_iter().for_each(|last| last.replaces.extend(outdated.iter().map(|old| old.delivery.clone())));
    let first_new = history.sink.last_delivery + 1;
    arriving.iter_mut().zip(first_new..).for_each(|(item, id)| item.file.earlier = Some(id));
    let has_arrivals = !arriving.is_empty();
    items.append(&mut arriving);
    if job.has_dated_history() {
        let order = job.file_order();
        items.sort_by_cached_key(|item| order.rank(&item.file));
    }
    let (mut units, batches) = split(loader, items, is_all_own)?;

    let Loader { source, writer, history, .. } = &*loader;
    let afresh = Remembered { own: Memory::default(), others: history.columns.others.clone() };
    // A new file has no more say in the types than it has in any other load.
    let columns = if is_all_own && !has_arrivals { &afresh } else { &history.columns };
    let reader = Reader::remembering(columns, Source { fetcher: &fetcher, ..*source }, history, writer.sink)?;
    let extent = if is_all { Extent::All } else { Extent::Some };
    let plans = read(&reader, &mut units, &mut |position, plans| writer.stage(history, position, plans, extent))?;
    let items = || units.iter().flat_map(|unit| &unit.items);
    let memory = reader.memory_after(&plans, items());
    check_losses(loader.history, items())?;
    check_arrivals(loader.history, &Vec::from_iter(items()), first_new)?;
    let urls = HashSet::from_iter(items().map(|item| item.file.url.clone()));
    let asked_for = std::mem::replace(&mut loader.history.reloading, urls.clone());
    let committed = commit(loader, units.into_iter().zip(batches).collect(), &memory, unloading);
    loader.history.reloading = asked_for;
    committed?;
    loader.history.reloading.retain(|url| !urls.contains(url));
    loader.history.state.is_half_rebuilt &= !is_all_own;
    loader.history.save_state()
}

/// A wrong setting can cost a file its rows just as a cut does.
fn check_losses<'i>(history: &History, items: impl Iterator<Item = &'i Item>) -> Result<()> {
    let loss = |item: &'i Item| {
        let (before, after) =
            (item.replaces.iter().find(|old| Some(old.id) == item.file.earlier)?.rows, item.counts().0);
        let is_accepted = history.job.max_shrink.allows(before, after) || history.is_asked_for(&item.file.url);
        let name = history.job.select.name(&item.file.url);
        (!is_accepted).then(|| format!("{name} would go from {} to {after}", counted(before, "row")))
    };
    let losses = Vec::from_iter(items.filter_map(loss));
    if losses.is_empty() {
        return Ok(());
    }
    let losses = some_of(&Vec::from_iter(losses.iter().map(String::as_str)));
    Err(Error::Refused(
        Diagnostic::new(Code::Shrunk, format!("{losses}, which is more loss than [sink] max_shrink allows"))
            .advise("correct the job, or if that is right, raise max_shrink for one rebuild"),
    ))
}

/// The sink sees only where a replay ends, so it cannot tell that a new file on the way was cut short.
fn check_arrivals(history: &History, items: &[&Item], first_new: u64) -> Result<()> {
    let are_dumps = history.job.sink_options.merge.as_ref().is_some_and(|merge| merge.full_dumps);
    let is_unasked = |item: &Item| item.file.earlier >= Some(first_new) && !history.is_asked_for(&item.file.url);
    for (at, item) in items.iter().enumerate().filter(|(_, item)| is_unasked(item)) {
        let neighbour = items.get(at.checked_sub(1).unwrap_or(1)).filter(|_| are_dumps);
        let others = [
            ("would replace", item.replaces.iter().map(|old| old.rows).sum()),
            ("the dump beside it", neighbour.map_or(0, |other| other.counts().0)),
        ];
        let own = item.counts().0;
        if let Some((what, rows)) = others.iter().find(|(_, rows)| !history.job.max_shrink.allows(*rows, own)) {
            let cause = format!("{} has {}, and {what} {rows}", item.file.path, counted(own, "row"));
            return Err(Error::Refused(too_few(&cause)));
        }
    }
    Ok(())
}

fn refusal_for_gone(names: &[String]) -> Error {
    let cause = format!(
        "{} ({}) cannot be read again: neither the source, its archive folder nor the spool has the bytes that loaded \
         under a name that the job takes",
        counted(names.len(), "file"),
        some_of(&Vec::from_iter(names.iter().map(String::as_str)))
    );
    let remedy = "put them back, load them as they are now in one `ingestd reload`, or take their rows out with `ingestd unload`";
    Error::Refused(Diagnostic::new(Code::NotFound, cause).advise(remedy))
}

/// One load for a sink that swaps all at once. In a folder each output file's deliveries stay together, so that a load
/// can withdraw that file as a whole.
fn split<'a>(loader: &Loader, items: Vec<Item>, is_all_own: bool) -> Result<(Vec<Unit<Staging<'a>>>, Vec<Batch>)> {
    let History { job, ledger, sink, .. } = &*loader.history;
    if job.sink_abilities().swaps_several_files {
        return Ok((vec![Unit::new(items)], vec![Batch::default()]));
    }
    let mut by_part = HashMap::<_, Vec<_>>::default();
    items.into_iter().for_each(|item| by_part.entry(item.replaces[0].part.clone()).or_default().push(item));
    let (mut groups, mut emptied) = (Vec::new(), Vec::new());
    for Part { name, deliveries, files } in outputs::parts(ledger, sink)? {
        let Some(mut items) = by_part.remove(&Some(name.clone())) else {
            // They have the earlier types.
            emptied.extend(files.into_keys().filter(|_| is_all_own && deliveries.is_empty()));
            continue;
        };
        items.sort_by_key(|item| item.replaces[0].first_row);
        let superseded = if items.len() == deliveries.len() { files.into_keys().collect() } else { Vec::new() };
        groups.push((name.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned(), superseded, items));
    }
    // These gave no rows, and may now.
    groups.extend(by_part.into_values().flatten().map(|item| (loader.sink_folder(&item.file), Vec::new(), vec![item])));

    let (mut units, mut batches) = (Vec::<Unit<_>>::new(), Vec::<Batch>::new());
    let most_bytes = FILE_BYTES.min(job.sink_abilities().most_shared_bytes);
    for (folder, superseded, items) in groups {
        let bytes = items.iter().map(|item| item.file.entry.size).sum();
        match units.last_mut().zip(batches.last_mut()) {
            Some((unit, batch)) if batch.folder == folder && batch.bytes + bytes <= most_bytes => {
                unit.items.extend(items);
                batch.superseded.extend(superseded);
                batch.bytes += bytes;
            }
            _ => {
                units.push(Unit::new(items));
                batches.push(Batch { folder, superseded, bytes });
            }
        }
    }
    batches.iter_mut().take(1).for_each(|first| first.superseded.append(&mut emptied));
    Ok((units, batches))
}

/// Stages all units under the types that they decide together, and fails for any file that would be held.
fn read<'a>(
    reader: &Reader,
    units: &mut [Unit<Staging<'a>>],
    open: &mut dyn FnMut(usize, &Plans) -> Result<Staging<'a>>,
) -> Result<Plans> {
    let (mut plans, mut findings) = (reader.guess(&mut units[0].items)?, Findings::default());
    let sealed = units.len() - 1;
    for (position, unit) in units[..sealed].iter_mut().enumerate() {
        plans = reader
            .settle(std::slice::from_mut(unit), &findings, plans, false, &mut |_, plans| open(position, plans))?;
        unit.add_findings_to(&mut findings);
        unit.set_aside()?;
    }
    let plans = reader.settle(units, &Findings::default(), plans, true, open)?;
    units.iter().flat_map(|unit| notes::of_recipe(&unit.items)).for_each(|note| notes::log(&note));
    let failure = |item: &Item| {
        let reason = match item.failure.as_ref()? {
            Failure::Held(reason) => reason.clone(),
            Failure::Unfetched(error) => error.diagnostic(),
            Failure::Empty => Diagnostic::new(Code::Refused, "it now reads as empty"),
        };
        Some((item.file.path.clone(), reason))
    };
    let failures = Vec::from_iter(units.iter().flat_map(|unit| &unit.items).filter_map(failure));
    if failures.is_empty() { Ok(plans) } else { Err(refusal_for_held(failures)) }
}

fn refusal_for_held(held: Vec<(String, Diagnostic)>) -> Error {
    let names = some_of(&Vec::from_iter(held.iter().map(|(name, _)| name.as_str())));
    let (first, mut reason) = held.first().cloned().unwrap_or_default();
    reason.cause = format!("{names} cannot load under the job's settings; {first}: {}", reason.cause);
    reason.place = Default::default();
    let first_way = if reason.remedy.is_empty() { "change the job" } else { "" };
    Error::Refused(
        reason
            .advise(first_way)
            .advise("; or leave such a file out with `ingestd unload`, or `ingestd skip` if it is new"),
    )
}

fn commit<'a>(
    loader: &mut Loader<'_, 'a>,
    loads: Vec<(Unit<Staging<'a>>, Batch)>,
    memory: &Memory,
    mut unloading: Vec<Delivery>,
) -> Result<()> {
    let (was_half_rebuilt, count) = (loader.history.state.is_half_rebuilt, loads.len());
    loader.history.state.is_half_rebuilt |= count > 1;
    loader.history.save_state()?;
    for (Unit { mut items, output }, Batch { folder, superseded, .. }) in loads {
        let (staging, plans) = output.ok_or_else(|| Error::Bug("a rebuild has settled without its rows".into()))?;
        let mut load = loader.committer().record_of(&items, memory.clone());
        load.removed.extend(unloading.iter().map(|old| Removed { id: old.id, why: Removal::Unloaded }));
        let removed = items.iter().flat_map(|item| &item.replaces).cloned().chain(unloading.drain(..)).collect();
        let placement = Placement { folder, superseded, removed, ..Placement::default() };
        match loader.committer().commit(staging, &mut load, placement, &mut items, Some(&plans)) {
            Err(Error::Sink(SinkError::Hold(held))) => {
                let named = held.into_iter().map(|(url, reason)| (loader.job.select.name(&url).to_owned(), reason));
                return Err(refusal_for_held(named.collect()));
            }
            committed => drop(committed?),
        }
        for (item, delivery) in items.iter().zip(&load.added) {
            match item.replaces.iter().any(|old| old.id == delivery.id) {
                true => loader.triage().count_delivery(item, delivery),
                false => loader.triage().record_delivery(item, delivery),
            }
        }
    }
    loader.history.state.is_half_rebuilt = was_half_rebuilt;
    Ok(())
}
