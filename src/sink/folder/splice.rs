//! Rewrites output files without the rows of removed deliveries, and with the rows that replace them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use arrow::datatypes::SchemaRef;
use foldhash::HashMap;

use super::{FolderSink, StagedFile};
use crate::sink::encode::{self, Segment};
use crate::sink::{Delivery, Load, Moved, Removal, Result, SinkError};
use crate::store::join;

/// Where the file called `part` is in a partition's folder.
pub(super) fn path_in(part: &str, partition: &str) -> String {
    let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
    join(&join(folder, partition), name)
}

/// Each file keeps its name, so one rename swaps the old rows for the new.
/// `added` has the rows of `load.added`, by partition.
pub(super) fn rewrite<'a>(
    sink: &'a FolderSink,
    load: &mut Load,
    neighbours: &[Delivery],
    mut added: BTreeMap<String, StagedFile<'a>>,
    schema: &SchemaRef,
) -> Result<Vec<(StagedFile<'a>, String)>> {
    let (mut rewritten, columns) = (Vec::new(), load.memory.output());
    let parts: Vec<_> = neighbours.chunk_by(|first, second| first.part == second.part).collect();
    for (index, deliveries) in parts.iter().enumerate() {
        let part = deliveries[0].part.clone().unwrap_or_default();
        let order = arrange(load, deliveries, &part, index + 1 == parts.len());
        let leaving = deliveries.iter().filter(|old| load.removed.iter().any(|removed| removed.id == old.id));
        let coming = load.added.iter().filter(|new| new.part.as_ref() == Some(&part));
        for partition in leaving.chain(coming).flat_map(Delivery::folders).collect::<BTreeSet<_>>() {
            let path = path_in(&part, partition);
            let [(old_ranges, old_rows), (new_ranges, new_rows)] =
                [ranges(deliveries, partition), ranges(&load.added, partition)];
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
            let copy = (old_rows > 0).then(|| sink.local_copy(&path)).transpose()?.flatten();
            let (old, old_rows) = match (&copy, new) {
                (Some(copy), _) => (copy.path(), old_rows),
                (None, Some(new)) if old_rows == 0 => (new, new_rows),
                _ => {
                    let why = format!("its earlier rows cannot be taken out, because {path} is no longer in the sink");
                    return Err(SinkError::CannotReplace(why));
                }
            };
            let (staged, file) = StagedFile::create(sink, load.number)?;
            let (segments, columns, scratch) = (&segments, &columns, &sink.scratch);
            let splice = encode::Splice { old, old_rows, new, segments, schema, columns, scratch };
            encode::splice(sink.options.format, &splice, file).map_err(|error| match error.kind() {
                std::io::ErrorKind::InvalidData => {
                    SinkError::CannotReplace(format!("its earlier rows cannot be taken out of {path}: {error}"))
                }
                _ => sink.write_failed(error),
            })?;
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

/// Puts each new delivery where the one that it replaces was, or else at the end of the `last` part.
/// Gives the part's deliveries in their new order.
fn arrange(load: &mut Load, deliveries: &[Delivery], part: &str, last: bool) -> Vec<u64> {
    let (mut order, mut next_row) = (Vec::new(), 0);
    let mut place = |delivery: &Delivery| {
        order.push(delivery.id);
        next_row += delivery.rows;
        next_row - delivery.rows
    };
    for old in deliveries.iter().map(Some).chain(last.then_some(None)) {
        let removal =
            old.and_then(|old| load.removed.iter().find(|removed| removed.id == old.id)).map(|removed| removed.why);
        if let (Some(old), None) = (old, removal) {
            let first_row = place(old);
            load.moved.extend((first_row != old.first_row).then_some(Moved { id: old.id, first_row }));
            continue;
        }
        let belongs_here = |new: &&mut Delivery| {
            new.part.is_none() && new.rows > 0 && (old.is_none() || removal == Some(Removal::Replaced { by: new.id }))
        };
        for new in load.added.iter_mut().filter(belongs_here) {
            new.first_row = place(new);
            new.part = Some(part.to_owned());
        }
    }
    order
}
