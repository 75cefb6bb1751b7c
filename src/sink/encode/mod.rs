//! Batches to the bytes of an output file, encoded on the CPU pool.

mod join;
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

pub(super) use self::join::{Heading, heading, join};
pub(super) use self::parquet_splice::is_narrower;
use self::synced::EagerFile;
use super::{Format, SinkOptions};
use crate::diagnostic::Diagnostic;
use crate::schema::Schema;

pub(super) trait Encoder {
    fn write(&mut self, batch: RecordBatch) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

pub(super) fn encoder(
    options: &SinkOptions,
    file: File,
    schema: SchemaRef,
    scratch: &Path,
) -> io::Result<Box<dyn Encoder>> {
    Ok(match options.format {
        Format::Parquet | Format::Delta => Box::new(parquet::ParquetEncoder::new(EagerFile::new(file), schema)),
        Format::Csv | Format::Jsonl => Box::new(text::TextEncoder::new(options, EagerFile::new(file), &schema)?),
        Format::Xlsx => Box::new(xlsx::Sheet::new(file, &schema, scratch)?),
    })
}

/// Why no file of this format can hold these rows.
pub(super) fn check(format: Format, batch: &RecordBatch) -> Result<(), Diagnostic> {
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
    pub new: Option<&'a Path>,
    pub segments: &'a [Segment],
    /// The schema of the new rows, and the job's columns among it.
    pub schema: &'a SchemaRef,
    pub columns: &'a Schema,
    pub scratch: &'a Path,
}

impl Splice<'_> {
    /// The columns of the result. Those of the `old` file that the job no longer has stay, for the rows that stay.
    fn names(&self, old: &[String]) -> Vec<String> {
        let new: Vec<_> =
            self.new.iter().flat_map(|_| self.schema.fields()).map(|field| field.name().clone()).collect();
        new.iter().chain(old.iter().filter(|name| position(&new, name).is_none())).cloned().collect()
    }
}

fn position<'a>(names: impl IntoIterator<Item = &'a String>, name: &str) -> Option<usize> {
    names.into_iter().position(|other| crate::schema::name_key(other) == crate::schema::name_key(name))
}

/// Writes the segments in order. The error is `InvalidData` if the old file's rows cannot be copied.
pub(super) fn splice(options: &SinkOptions, splice: &Splice, out: File) -> io::Result<()> {
    match options.format {
        Format::Parquet | Format::Delta => parquet_splice::splice(splice, EagerFile::new(out)),
        Format::Csv | Format::Jsonl => text_splice::splice(options, splice, out),
        Format::Xlsx => xlsx_splice::splice(splice, out),
    }
}

pub(super) const CHANGED: &str = "another program has changed it since it was written";

pub(super) fn invalid(reason: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

/// The error is `InvalidData` if the file is damaged, or shows that another program has written it.
pub(super) fn count_rows(format: Format, file: &Path) -> io::Result<u64> {
    match format {
        Format::Parquet | Format::Delta => parquet_splice::count_rows(file),
        Format::Csv | Format::Jsonl => text_splice::count_rows(format, file),
        Format::Xlsx => xlsx_splice::count_rows(file),
    }
}
