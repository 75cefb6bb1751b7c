//! Rewrites output files without the rows of removed deliveries, and with the rows that replace them.

use arrow::datatypes::SchemaRef;

use super::FolderSink;
use super::stage::StagedFile;
use crate::sink::encode::{self, Segment};
use crate::sink::{Delivery, Load, Moved, Removal, Result, SinkError};

/// Each file keeps its name, so one rename swaps the old rows for the new. `added` has the rows of `load.added`.
pub(super) fn rewrite<'a>(
    sink: &'a FolderSink,
    load: &mut Load,
    neighbours: &[Delivery],
    mut added: Option<StagedFile<'a>>,
    schema: &SchemaRef,
) -> Result<Vec<(StagedFile<'a>, String)>> {
    let (mut rewritten, columns) = (Vec::new(), load.memory.output());
    let parts: Vec<_> = neighbours.chunk_by(|first, second| first.part == second.part).collect();
    for (index, deliveries) in parts.iter().enumerate() {
        let path = deliveries[0].part.clone().unwrap_or_default();
        let segments = arrange(load, deliveries, &path, index + 1 == parts.len());
        let keeps_rows = segments.iter().any(|segment| !segment.is_new);
        let in_order = segments.windows(2).all(|pair| pair[0].rows.end == pair[1].rows.start);
        if let Some(added) = added.take_if(|_| parts.len() == 1 && !keeps_rows && in_order) {
            rewritten.push((added, path));
            continue;
        }
        let missing = || {
            SinkError::CannotReplace(format!(
                "its earlier rows cannot be taken out, because {path} is no longer in the sink"
            ))
        };
        let (copy, old);
        match sink.store.local_path(&path) {
            Some(local) => old = Some(local).filter(|local| local.exists()).ok_or_else(missing)?,
            None => {
                copy = sink.download(&path)?.ok_or_else(missing)?;
                old = copy.path().to_owned();
            }
        }
        let (staged, file) = StagedFile::create(sink, load.number)?;
        let splice = encode::Splice {
            old: &old,
            old_rows: deliveries.iter().map(|delivery| delivery.rows).sum(),
            new: added.as_ref().map(StagedFile::path),
            segments: &segments,
            schema,
            columns: &columns,
        };
        encode::splice(sink.options.format, &splice, file).map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => {
                SinkError::CannotReplace(format!("its earlier rows cannot be taken out of {path}: {error}"))
            }
            _ => sink.write_failed(error),
        })?;
        rewritten.push((staged, path));
    }
    Ok(rewritten)
}

/// Puts each new delivery where the one that it replaces was, or else at the end of the `last` file.
fn arrange(load: &mut Load, deliveries: &[Delivery], path: &str, last: bool) -> Vec<Segment> {
    let (mut segments, mut next_row) = (Vec::new(), 0);
    let mut place = |delivery: &Delivery, is_new| {
        segments.push(Segment { is_new, rows: delivery.first_row..delivery.first_row + delivery.rows });
        next_row += delivery.rows;
        next_row - delivery.rows
    };
    for old in deliveries.iter().map(Some).chain(last.then_some(None)) {
        let removal =
            old.and_then(|old| load.removed.iter().find(|removed| removed.id == old.id)).map(|removed| removed.why);
        if let (Some(old), None) = (old, removal) {
            let first_row = place(old, false);
            load.moved.extend((first_row != old.first_row).then_some(Moved { id: old.id, first_row }));
            continue;
        }
        let belongs_here = |new: &&mut Delivery| {
            new.part.is_none() && new.rows > 0 && (old.is_none() || removal == Some(Removal::Replaced { by: new.id }))
        };
        for new in load.added.iter_mut().filter(belongs_here) {
            new.first_row = place(new, true);
            new.part = Some(path.to_owned());
        }
    }
    segments
}
