//! Writes output files again in which a column is narrower than it has become.

use std::io;

use foldhash::HashSet;
use tracing::{info, warn};

use super::{FolderSink, StagedFile, audit};
use crate::sink::encode::{self, Segment};
use crate::sink::{Load, Placement, Result, SinkError};
use crate::values::counted;

/// Each file keeps its name and the order of its rows. Those in `placed` are being written anyway.
pub(super) fn rewrite<'a>(
    sink: &'a FolderSink,
    load: &Load,
    placement: &Placement,
    placed: &[(StagedFile, String)],
) -> Result<Vec<(StagedFile<'a>, String)>> {
    let (mut rewritten, placed) =
        (Vec::new(), HashSet::from_iter(placed.iter().map(|(_, path)| path).chain(&load.withdraw)));
    let columns = load.memory.output();
    let schema = columns.arrow();
    for (path, written) in placement.narrow.iter().filter(|(path, _)| !placed.contains(path)) {
        // The check of the output reports a file that has gone.
        let Some(copy) = sink.local_copy(path)? else { continue };
        match audit::verify(sink, &copy.path, written).and_then(|()| encode::is_narrower(&copy.path, &schema)) {
            Ok(true) => {}
            Ok(false) => continue,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                warn!("{path} keeps its narrower types, because {error}");
                continue;
            }
            Err(error) => return Err(error.into()),
        }
        let (mut staged, file) = StagedFile::create(sink, load.number)?;
        let (segments, scratch) = (&[Segment { is_new: false, rows: 0..written.rows }], &sink.scratch);
        let splice =
            encode::Splice { old: &copy.path, new: None, segments, schema: &schema, columns: &columns, scratch };
        encode::splice(&sink.options, &splice, file).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => SinkError::cannot_replace(
                format!("it widens a column, which {path} cannot follow: {error}"),
                "declare a type in [columns] that holds the values of both, such as a decimal or text",
            ),
            _ => sink.write_failed(error),
        })?;
        // Now, so that a remote sink's files do not pile up on this machine.
        StagedFile::make_durable([&mut staged])?;
        rewritten.push((staged, path.clone()));
    }
    if !rewritten.is_empty() {
        info!("writing {} again, because a column has a wider type", counted(rewritten.len(), "output file"));
    }
    Ok(rewritten)
}
