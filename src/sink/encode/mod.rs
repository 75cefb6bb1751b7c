//! Batches to the bytes of an output file, encoded on the CPU pool.

mod dictionary;
mod parquet;
mod parquet_splice;
mod synced;
mod text;
mod text_splice;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::Format;
use crate::schema::Schema;

pub(super) trait Encoder {
    fn write(&mut self, batch: RecordBatch) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

pub(super) fn encoder(format: Format, file: File, schema: SchemaRef) -> io::Result<Box<dyn Encoder>> {
    let file = synced::EagerFile::new(file);
    Ok(match format {
        Format::Parquet => Box::new(parquet::ParquetEncoder::new(file, schema)),
        Format::Csv | Format::Jsonl => Box::new(text::TextEncoder::new(format, file, &schema)?),
    })
}

/// Rows of the old output file, or of the new rows.
pub(super) struct Segment {
    pub is_new: bool,
    pub rows: Range<u64>,
}

pub(super) struct Splice<'a> {
    pub old: &'a Path,
    /// How many rows the load records say that `old` has.
    pub old_rows: u64,
    pub new: Option<&'a Path>,
    pub segments: &'a [Segment],
    /// The schema of the new rows, and the job's columns among it.
    pub schema: &'a SchemaRef,
    pub columns: &'a Schema,
}

/// Writes the segments in order. The error is `InvalidData` if the old file is not as it was written.
pub(super) fn splice(format: Format, splice: &Splice, out: File) -> io::Result<()> {
    match format {
        Format::Parquet => parquet_splice::splice(splice, synced::EagerFile::new(out)),
        Format::Csv | Format::Jsonl => text_splice::splice(format, splice, out),
    }
}

fn invalid(reason: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

fn check_row_count(found: u64, splice: &Splice) -> io::Result<()> {
    if found == splice.old_rows {
        Ok(())
    } else {
        Err(invalid(format!("it has {found} rows where {} were written", splice.old_rows)))
    }
}
