//! Rewrites output files without the rows of removed deliveries, and with the rows that replace them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use arrow::datatypes::SchemaRef;
use foldhash::HashMap;

use super::{FolderSink, StagedFile, audit};
use crate::sink::encode::{self, Segment};
use crate::sink::load::path_in;
use crate::sink::{Delivery, Load, Moved, Placement, Removal, Result, SinkError, Written};

/// Each file keeps its name, so one rename swaps the old rows for the new.
/// `added` has the rows of `load.added`, by partition. Without it, rows are only taken out.
pub(super) fn rewrite<'a>(
    sink: &'a FolderSink,
    load: &mut Load,
    placement: &Placement,
    added: Option<BTreeMap<String, StagedFile<'a>>>,
    schema: &SchemaRef,
) -> Result<Vec<(StagedFile<'a>, String)>> {
    let (mut rewritten, columns) = (Vec::new(), load.memory.output());
    let (takes_new, mut added) = (added.is_some(), added.unwrap_or_default());
    let parts: Vec<_> = placement.neighbours.chunk_by(|first, second| first.part == second.part).collect();
    let removals = HashMap::from_iter(load.removed.iter().map(|removed| (removed.id, removed.why)));
    let superseded = BTreeSet::from_iter(&placement.superseded);
    for (index, deliveries) in parts.iter().enumerate() {
        let part = deliveries[0].part.clone().unwrap_or_default();
        let order = arrange(load, &removals, deliveries, &part, takes_new, index + 1 == parts.len());
        let leaving = deliveries.iter().filter(|old| removals.contains_key(&old.id));
        let coming = load.added.iter().filter(|new| new.part.as_ref() == Some(&part));
        for partition in leaving.chain(coming).flat_map(Delivery::folders).collect::<BTreeSet<_>>() {
            let path = path_in(&part, partition);
            if superseded.contains(&path) || placement.missing.iter().any(|missing| missing.path == path) {
                continue;
            }
            let [(old_ranges, old_rows), (new_ranges, _)] =
                [ranges(deliveries, partition), ranges(&load.added, partition)];
            let refuse = |error: io::Error| match error.kind() {
                io::ErrorKind::InvalidData => SinkError::cannot_replace(
                    format!("its earlier rows cannot be taken out of {path}: {error}"),
                    "put that file back as it was and run \
                     `ingestd retry`, or dismiss this one with `ingestd skip`",
                ),
                _ => sink.write_failed(error),
            };
            let copy = sink.local_copy(&path)?;
            let written = Written { rows: old_rows, checksum: placement.checksums.get(&path).cloned() };
            match &copy {
                Some(copy) => audit::verify(sink, &copy.path, &written).map_err(refuse)?,
                None if old_rows == 0 => {}
                None => {
                    return Err(SinkError::cannot_replace(
                        format!("its earlier rows cannot be taken out, because {path} is no longer in the sink"),
                        "put that file back \
                         and run `ingestd retry`, or if its rows are gone for good, run `ingestd reload`",
                    ));
                }
            }
            let segment = |id| {
                let (is_new, rows) = (new_ranges.contains_key(id), new_ranges.get(id).or(old_ranges.get(id))?);
                Some(Segment { is_new, rows: rows.clone() })
            };
            let segments: Vec<_> = order.iter().filter_map(segment).collect();
            let is_all_new = segments.len() == new_ranges.len()
                && segments.iter().all(|segment| segment.is_new)
                && segments.is_sorted_by_key(|segment| segment.rows.start);
            if let Some(added) = is_all_new.then(|| added.remove(partition)).flatten() {
                rewritten.push((added, path));
                continue;
            }
            let new = added.get(partition).map(StagedFile::path);
            let Some(old) = copy.as_ref().filter(|_| old_rows > 0).map(|copy| &*copy.path).or(new) else { continue };
            let (staged, file) = StagedFile::create(sink, load.number)?;
            let (segments, columns, scratch) = (&segments, &columns, &sink.scratch);
            let splice = encode::Splice { old, new, segments, schema, columns, scratch };
            encode::splice(&sink.options, &splice, file).map_err(refuse)?;
            rewritten.push((staged, path));
        }
    }
    Ok(rewritten)
}

/// The rows of each delivery in a partition's file that has them in this order, and the count of all.
fn ranges(deliveries: &[Delivery], partition: &str) -> (HashMap<u64, Range<u64>>, u64) {
    let (mut ranges, mut end) = (HashMap::default(), 0);
    for (id, rows) in deliveries.iter().map(|each| (each.id, each.rows_in(partition))).filter(|(_, rows)| *rows > 0) {
        ranges.insert(id, end..end + rows);
        end += rows;
    }
    (ranges, end)
}

/// If it `takes_new` deliveries, puts each where the one that it replaces was, or else at the end of the `last` part.
/// Gives the part's deliveries in their new order.
fn arrange(
    load: &mut Load,
    removals: &HashMap<u64, Removal>,
    deliveries: &[Delivery],
    part: &str,
    takes_new: bool,
    last: bool,
) -> Vec<u64> {
    let (mut order, mut next_row) = (Vec::new(), 0);
    let mut place = |delivery: &Delivery| {
        order.push(delivery.id);
        next_row += delivery.rows;
        next_row - delivery.rows
    };
    for old in deliveries.iter().map(Some).chain(last.then_some(None)) {
        let removal = old.and_then(|old| removals.get(&old.id).copied());
        if let (Some(old), None) = (old, removal) {
            let first_row = place(old);
            load.moved.extend((first_row != old.first_row).then_some(Moved { id: old.id, first_row, part: None }));
            continue;
        }
        let belongs_here = |new: &&mut Delivery| {
            new.part.is_none() && new.rows > 0 && (old.is_none() || removal == Some(Removal::Replaced { by: new.id }))
        };
        for new in load.added.iter_mut().filter(|new| takes_new && belongs_here(new)) {
            new.first_row = place(new);
            new.part = Some(part.to_owned());
        }
    }
    order
}
