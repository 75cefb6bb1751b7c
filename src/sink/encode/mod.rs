//! Batches to the bytes of an output file, encoded on the CPU pool.

mod dictionary;
mod parquet;
mod parquet_splice;
mod synced;
mod text;
mod text_splice;
mod xlsx;
mod xlsx_splice;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use self::synced::EagerFile;
use super::Format;
use crate::schema::Schema;

pub(super) trait Encoder {
    fn write(&mut self, batch: RecordBatch) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

pub(super) fn encoder(format: Format, file: File, schema: SchemaRef, scratch: &Path) -> io::Result<Box<dyn Encoder>> {
    Ok(match format {
        Format::Parquet => Box::new(parquet::ParquetEncoder::new(EagerFile::new(file), schema)),
        Format::Csv | Format::Jsonl => Box::new(text::TextEncoder::new(format, EagerFile::new(file), &schema)?),
        Format::Xlsx => Box::new(xlsx::Sheet::new(file, &schema, scratch)?),
    })
}

/// Why no file of this format can hold these rows.
pub(super) fn check(format: Format, batch: &RecordBatch) -> Result<(), String> {
    if format == Format::Xlsx { xlsx::check(batch) } else { Ok(()) }
}

pub(super) fn most_rows(format: Format) -> u64 {
    if format == Format::Xlsx { xlsx::MOST_ROWS } else { u64::MAX }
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
    pub scratch: &'a Path,
}

/// Writes the segments in order. The error is `InvalidData` if the old file is not as it was written.
pub(super) fn splice(format: Format, splice: &Splice, out: File) -> io::Result<()> {
    match format {
        Format::Parquet => parquet_splice::splice(splice, EagerFile::new(out)),
        Format::Csv | Format::Jsonl => text_splice::splice(format, splice, out),
        Format::Xlsx => xlsx_splice::splice(splice, out),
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
