//! Copies ranges of rows from Parquet files into a new one.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Field, Schema};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};

use super::parquet::ParquetEncoder;
use super::synced::EagerFile;
use super::{CHANGED, Encoder, Splice, invalid};
use crate::schema::{Column, name_key};
use crate::sink::widening::{any_widens, widens};

pub(super) fn open(path: &Path) -> io::Result<ParquetRecordBatchReaderBuilder<File>> {
    ParquetRecordBatchReaderBuilder::try_new(File::open(path)?).map_err(invalid)
}

pub(super) fn count_rows(path: &Path) -> io::Result<u64> {
    let reader = open(path)?;
    let footer = reader.metadata().file_metadata();
    let is_ours = footer.created_by().is_some_and(|writer| writer.starts_with("parquet-rs"));
    is_ours.then(|| footer.num_rows().unsigned_abs()).ok_or_else(|| invalid(CHANGED))
}

/// Whether the file has a column that is wider in `columns`.
pub(in crate::sink) fn is_narrower(path: &Path, columns: &Schema) -> io::Result<bool> {
    Ok(any_widens(open(path)?.schema().fields(), columns.fields()))
}

pub(super) fn splice(splice: &Splice, out: EagerFile) -> io::Result<()> {
    let old = open(splice.old)?;
    let position =
        |schema: &Schema, name: &str| schema.fields().iter().position(|field| name_key(field.name()) == name_key(name));
    // Columns that the job no longer has stay, for the rows that stay.
    let schema = if splice.new.is_some() { splice.schema } else { old.schema() };
    let old_only = old.schema().fields().iter().filter(|field| position(schema, field.name()).is_none());
    let column =
        |field: &Field| splice.columns.columns.iter().find(|own| name_key(&own.name) == name_key(field.name()));
    let widened = |field: &Arc<Field>| {
        let wider = column(field).map(Column::field).filter(|new| widens(field.data_type(), new.data_type()));
        wider.map_or_else(|| field.clone(), |new| Arc::new(new.with_name(field.name())))
    };
    let schema = Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().chain(old_only).map(widened))));

    let conform = |batch: &RecordBatch, field: &Field| {
        let Some(index) = position(batch.schema_ref(), field.name()) else {
            return Ok(new_null_array(field.data_type(), batch.num_rows()));
        };
        let (from, array) = (batch.schema_ref().field(index), batch.column(index));
        let differs = from.data_type() != field.data_type() || from.metadata() != field.metadata();
        match differs.then(|| column(field)).flatten() {
            Some(column) => crate::decode::conform(from, array, column).map_err(invalid),
            None => Ok(array.clone()),
        }
    };
    let mut encoder = Box::new(ParquetEncoder::new(out, schema.clone()));
    let start = |path| {
        Ok::<_, io::Error>(Rows {
            reader: open(path)?.with_batch_size(8192).build().map_err(invalid)?,
            batch: None,
            start: 0,
        })
    };
    let mut readers = [None, None];
    for segment in splice.segments {
        let reader = &mut readers[usize::from(segment.is_new)];
        let mut rows = match reader.take().filter(|rows: &Rows| rows.start <= segment.rows.start) {
            Some(rows) => rows,
            None => start(splice.new.filter(|_| segment.is_new).unwrap_or(splice.old))?,
        };
        let mut next = segment.rows.start;
        while next < segment.rows.end {
            let batch = rows.slice(next, segment.rows.end)?;
            let arrays = schema.fields().iter().map(|field| conform(&batch, field)).collect::<io::Result<_>>()?;
            encoder.write(RecordBatch::try_new(schema.clone(), arrays).map_err(invalid)?)?;
            next += batch.num_rows() as u64;
        }
        *reader = Some(rows);
    }
    encoder.finish()
}

/// A file's rows, read forwards.
struct Rows {
    reader: ParquetRecordBatchReader,
    batch: Option<RecordBatch>,
    /// The number of the batch's first row.
    start: u64,
}

impl Rows {
    /// Some rows from `from` on, and none from `to` on.
    fn slice(&mut self, from: u64, to: u64) -> io::Result<RecordBatch> {
        loop {
            let end = self.start + self.batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
            match &self.batch {
                Some(batch) if from < end => {
                    return Ok(batch.slice((from - self.start) as usize, (to.min(end) - from) as usize));
                }
                _ => {
                    (self.start, self.batch) =
                        (end, Some(self.reader.next().ok_or_else(|| invalid("it ends early"))?.map_err(invalid)?))
                }
            }
        }
    }
}
