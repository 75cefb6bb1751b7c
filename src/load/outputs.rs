//! Output files that have gone from a sink: finding them, and proving that their rows may be loaded again.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::config::Job;
use crate::context::Result;
use crate::diagnostic::{Code, Diagnostic, some_of};
use crate::ledger::{Delivered, Fate, Ledger, SinkState};
use crate::sink::{Delivery, Load, MissingOutput, Mode, Moved, Part, Sink, SinkError, Written};
use crate::store::file_name;
use crate::values::counted;

/// A data file that is gone, and the live deliveries that had rows in it.
pub struct Missing {
    pub path: String,
    pub deliveries: Vec<Delivery>,
}

fn add_missing(
    sink: &dyn Sink,
    live: &[Delivery],
    last: u64,
    found: &mut BTreeMap<String, Vec<Delivery>>,
) -> Result<()> {
    let by_id: HashMap<_, _> = live.iter().map(|delivery| (delivery.id, delivery)).collect();
    for MissingOutput { path, deliveries } in sink.missing_outputs(live, last)? {
        found.entry(path).or_default().extend(deliveries.iter().filter_map(|id| by_id.get(id).copied().cloned()));
    }
    Ok(())
}

fn into_list(found: BTreeMap<String, Vec<Delivery>>) -> Vec<Missing> {
    found.into_iter().map(|(path, deliveries)| Missing { path, deliveries }).collect()
}

/// Of the `job` with this id, or of the whole sink.
pub fn missing(sink: &dyn Sink, ledger: &Ledger, state: &SinkState, job: Option<i64>) -> Result<Vec<Missing>> {
    let mut found = BTreeMap::new();
    for page in ledger.delivery_pages(state.id).filter(|_| state.last_load > 0) {
        let live: Vec<_> = page?
            .into_iter()
            .filter(|own| own.fate == Fate::Live && job.is_none_or(|job| own.job == job))
            .map(|own| own.delivery)
            .collect();
        add_missing(sink, &live, state.last_load, &mut found)?;
    }
    Ok(into_list(found))
}

/// Every delivery of the loads up to `last`, oldest first, with whether its rows are still in the sink.
pub fn recorded_deliveries(sink: &dyn Sink, last: u64) -> Result<Vec<(Delivery, bool)>> {
    let mut all = BTreeMap::<u64, (Delivery, bool)>::new();
    let is_whole = |load: &Load| load.mode == Mode::Snapshot && load.carried.is_none();
    let mut number = if sink.load(last)?.as_ref().is_some_and(is_whole) { last } else { 1 };
    while number <= last {
        let loads = sink.loads_from(number)?;
        if loads.is_empty() {
            return Err(SinkError::lacks_record(number, last).into());
        }
        number += loads.len() as u64;
        for load in loads.into_iter().filter(|load| load.number <= last) {
            if is_whole(&load) {
                all.clear();
            }
            load.carried.iter().flat_map(|carried| &carried.dropped).for_each(|id| _ = all.remove(id));
            load.removed
                .iter()
                .for_each(|removed| _ = all.entry(removed.id).and_modify(|(_, is_live)| *is_live = false));
            for Moved { id, first_row, part } in load.moved {
                all.entry(id).and_modify(|(own, _)| (own.first_row, own.part) = (first_row, part.or(own.part.take())));
            }
            all.extend(load.added.into_iter().map(|added| (added.id, (added, true))));
        }
    }
    Ok(all.into_values().collect())
}

pub fn missing_by_records(sink: &dyn Sink, last: u64) -> Result<Vec<Missing>> {
    let live: Vec<_> =
        recorded_deliveries(sink, last)?.into_iter().filter_map(|(own, is_live)| is_live.then_some(own)).collect();
    let mut found = BTreeMap::new();
    add_missing(sink, &live, last, &mut found)?;
    Ok(into_list(found))
}

/// What follows the first one's path in a message.
pub fn explain(job: &Job, missing: &[Missing]) -> Diagnostic {
    let others = missing.len().checked_sub(1).filter(|count| *count > 0);
    let others = others.map(|count| format!(", like {}", counted(count, "other"))).unwrap_or_default();
    if job.sink_options.mode == Mode::Snapshot {
        let cause = format!("this file of the snapshot is missing{others}");
        return Diagnostic::new(Code::OutputMissing, cause).advise("a run writes it again once its files can load");
    }
    let urls = missing.iter().flat_map(|missing| &missing.deliveries).map(|delivery| &delivery.url);
    let mut names: Vec<_> = urls.map(|url| job.select.name(url)).collect();
    names.sort_unstable();
    names.dedup();
    let cause = format!("this output file is missing from the sink{others}, with rows of {}", some_of(&names));
    Diagnostic::new(Code::OutputMissing, cause).instruct(
        "put it back, or load those files again with `ingestd reload` (`ingestd files --only missing` lists them). If \
         another program moves or compacts the output, set [sink] check_output = false",
    )
}

/// Every output file that a load has written, also if its rows have all gone.
pub fn written(ledger: &Ledger, state: &SinkState) -> Result<BTreeMap<String, Written>> {
    let mut written = BTreeMap::<String, Written>::new();
    for page in ledger.delivery_pages(state.id) {
        for own in page? {
            for (path, rows) in own.delivery.outputs() {
                written.entry(path).or_default().rows += if own.fate == Fate::Live { rows } else { 0 };
            }
        }
    }
    for (path, checksum) in ledger.checksums(state.id)? {
        written.entry(path).or_default().checksum = Some(checksum);
    }
    Ok(written)
}

/// A folder's output files with their deliveries, in load order. The files of one part have one name in all partitions.
pub fn parts(ledger: &Ledger, state: &SinkState) -> Result<Vec<Part>> {
    let mut parts = BTreeMap::<String, Part>::new();
    for (path, file) in written(ledger, state)? {
        parts.entry(file_name(&path).to_owned()).or_default().files.insert(path, file);
    }
    for page in ledger.delivery_pages(state.id) {
        for Delivered { delivery, fate, .. } in page? {
            let Some(name) = delivery.part.clone() else { continue };
            let part = parts.entry(file_name(&name).to_owned()).or_default();
            part.name = name;
            part.deliveries.extend((fate == Fate::Live).then_some(delivery));
        }
    }
    parts.values_mut().for_each(|part| part.deliveries.sort_by_key(|delivery| delivery.first_row));
    Ok(parts.into_values().filter(|part| !part.name.is_empty()).collect())
}

/// The output files that an operator's removal of these deliveries must do without.
///
/// A file may have gone because its rows were compacted into another. They would then stay in the sink, so this fails
/// unless all that is left there is as the loads wrote it.
pub fn to_do_without(
    sink: &dyn Sink,
    ledger: &Ledger,
    state: &SinkState,
    removed: &[Delivery],
) -> Result<Vec<MissingOutput>> {
    let Some(gone) = sink.missing_outputs(removed, state.last_load)?.pop() else { return Ok(Vec::new()) };
    if let Some(foreign) = sink.foreign_output(&written(ledger, state)?)? {
        let cause = format!(
            "{} is no longer in the sink, and its rows may be in {foreign}, which another program has written",
            gone.path
        );
        let remedy = "put the sink's own files back in that one's place, or dismiss this file with `ingestd skip`";
        return Err(SinkError::cannot_replace(cause, remedy).into());
    }
    let ids = |deliveries: Vec<Delivery>| deliveries.iter().map(|delivery| delivery.id).collect();
    let all = missing(sink, ledger, state, None)?.into_iter();
    Ok(all.map(|Missing { path, deliveries }| MissingOutput { path, deliveries: ids(deliveries) }).collect())
}
