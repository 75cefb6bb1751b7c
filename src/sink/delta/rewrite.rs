//! Writes files of the table again: without the rows that leave, with a merge's edits, and in the columns' new types.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{filter, filter_record_batch};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use arrow::error::ArrowError;
use foldhash::HashSet;
use jiff::tz::TimeZone;

use super::actions::{Add, from_uri, is_inside};
use super::columns::{self, DELIVERY, Shape, TableColumn, times, with_column};
use super::files::{COPY, DataFile, FRESH, FileWriter};
use super::statistics::Statistics;
use super::stored::StoredFile;
use crate::sink::folder::FolderSink;
use crate::sink::merge::{VALID_FROM, VALID_TO};
use crate::sink::{FileKey, Result, SinkError};
use crate::store::file_name;

/// What a merge does to the rows of one file.
pub(super) struct Edits {
    pub dropped: BooleanBuffer,
    /// In a history: the rows that end at `time`, and those that the delivery with this `mark` has had unchanged.
    pub closed: BooleanBuffer,
    pub confirmed: BooleanBuffer,
    pub time: i64,
    pub mark: u64,
}

impl Edits {
    fn changes_values(&self) -> bool {
        self.closed.count_set_bits() + self.confirmed.count_set_bits() > 0
    }

    /// `rows` are those that `keep` has chosen of the file's from `first` on.
    fn apply(
        &self,
        mut rows: RecordBatch,
        first: usize,
        keep: &BooleanArray,
    ) -> std::result::Result<RecordBatch, ArrowError> {
        let chosen = |bits: &BooleanBuffer| filter(&BooleanArray::from(bits.slice(first, keep.len())), keep);
        let column = |rows: &RecordBatch, name| rows.schema_ref().index_of(name).map(|at| rows.column(at).clone());
        let (closed, confirmed) = (chosen(&self.closed)?, chosen(&self.confirmed)?);
        let starts = column(&rows, VALID_FROM)?;
        let starts = starts.as_primitive::<TimestampMicrosecondType>().iter();
        let ends = times(starts.map(|start| start.max(Some(self.time))));
        rows = with_column(&rows, VALID_TO, zip(closed.as_boolean(), &ends, &column(&rows, VALID_TO)?)?)?;
        let marks: ArrayRef = Arc::new(Int64Array::from_value(self.mark as i64, rows.num_rows()));
        with_column(&rows, DELIVERY, zip(confirmed.as_boolean(), &marks, &column(&rows, DELIVERY)?)?)
    }
}

/// What a load changes about the files that a table has.
pub(super) struct Rewrite<'a, 'b> {
    pub folder: &'a FolderSink,
    timezone: &'a TimeZone,
    pub number: u64,
    before: &'b [TableColumn],
    pub after: &'b [TableColumn],
    pub retyped: Vec<&'b TableColumn>,
    /// The marks of the deliveries that leave.
    pub removed: &'b HashSet<u64>,
}

impl<'a, 'b> Rewrite<'a, 'b> {
    pub fn new(
        (folder, timezone): (&'a FolderSink, &'a TimeZone),
        number: u64,
        (before, after): (&'b [TableColumn], &'b [TableColumn]),
        removed: &'b HashSet<u64>,
    ) -> Self {
        Self { folder, timezone, number, before, after, retyped: columns::retyped(before, after), removed }
    }

    /// By what the log says of it.
    pub fn may_touch(&self, file: &Add) -> bool {
        let has_only_typed_columns = file_name(&file.path).contains(FRESH);
        self.retyped.iter().any(|column| !(column.is_untyped() && has_only_typed_columns)) || self.may_lose_rows(file)
    }

    pub fn may_lose_rows(&self, file: &Add) -> bool {
        let marks = std::cell::LazyCell::new(|| Statistics::of(file).marks());
        self.removed.iter().any(|mark| marks.contains(mark))
    }

    fn refuse(&self, path: &str, why: impl Display) -> SinkError {
        match self.retyped.first() {
            Some(column) => SinkError::cannot_replace(
                format!("column {:?} cannot change its type in {path}: {why}", column.name),
                "declare its present type in [columns], or if ingestd wrote those rows, run `ingestd rebuild`",
            ),
            None if self.removed.is_empty() => SinkError::cannot_replace(format!("{path} cannot be read: {why}"), ""),
            None => SinkError::cannot_replace(format!("its earlier rows cannot be taken out of {path}: {why}"), ""),
        }
    }

    pub fn open(&self, file: &Add) -> Result<StoredFile> {
        let path = from_uri(&file.path);
        let copy = is_inside(&path).then(|| self.folder.local_copy(&path)).transpose()?.flatten();
        let copy = copy.ok_or_else(|| self.refuse(&path, "the file is not in the table's folder"))?;
        StoredFile::open(file, path.clone(), copy, self.before).map_err(|error| self.refuse(&path, error))
    }

    /// In a column that had a zone all along, times are in UTC even where their file does not say so.
    fn zone_of(&self, column: &TableColumn) -> TimeZone {
        if self.retyped.iter().any(|old| old.name == column.name) { self.timezone.clone() } else { TimeZone::UTC }
    }

    /// Gives `each` the file's rows in these of the table's columns, with the number of the first.
    pub fn read(
        &self,
        file: &StoredFile,
        columns: &[TableColumn],
        mut each: impl FnMut(usize, RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let refuse = |why: &dyn Display| self.refuse(&file.path, why);
        let wanted = Shape::whole(columns, &file.schema).map_err(|why| refuse(&why))?.schema;
        let (schema, batches) = file.read(&wanted).map_err(|error| refuse(&error))?;
        let (shape, mut first) = (Shape::whole(columns, &schema).map_err(|why| refuse(&why))?, 0);
        for batch in batches {
            let batch = batch.map_err(|error| refuse(&error))?;
            each(first, shape.apply(&batch, |column| self.zone_of(column)).map_err(|why| refuse(&why))?)?;
            first += batch.num_rows();
        }
        Ok(())
    }

    /// Gives `each` the mark of every row.
    pub fn read_marks(&self, file: &StoredFile, mut each: impl FnMut(Option<u64>)) -> Result<()> {
        self.read(file, &[TableColumn::delivery()], |_, rows| {
            rows.column(0).as_primitive::<Int64Type>().iter().for_each(|mark| each(mark.map(|mark| mark as u64)));
            Ok(())
        })
    }

    /// The files that take its place, unless it can stay.
    pub fn replace(&self, file: &StoredFile, edits: Option<&Edits>) -> Result<Option<Vec<DataFile<'a>>>> {
        let mut keeps = edits.map_or_else(|| BooleanBuffer::new_set(file.rows()), |edits| !&edits.dropped);
        if !self.removed.is_empty() {
            let mut stays = BooleanBufferBuilder::new(file.rows());
            self.read_marks(file, |mark| stays.append(mark.is_none_or(|mark| !self.removed.contains(&mark))))?;
            keeps = &keeps & &stays.finish();
        }
        let (kept, edits) = (keeps.count_set_bits(), edits.filter(|edits| edits.changes_values()));
        if kept == file.rows() && edits.is_none() && !self.retyped.iter().any(|column| file.has(&column.name)) {
            return Ok(None);
        } else if kept == 0 {
            return Ok(Some(Vec::new()));
        }
        let refuse = |why: &dyn Display| self.refuse(&file.path, why);
        let (schema, batches) = file.read(&file.schema).map_err(|error| refuse(&error))?;
        let shape = Shape::new(self.after, &self.folder.options.partition_by, &schema).map_err(|why| refuse(&why))?;
        let (mut writer, mut first) = (FileWriter::new(self.folder, self.number, &shape.schema, COPY)?, 0);
        let key = FileKey::new(&file.path);
        for batch in batches {
            let batch = batch.map_err(|error| refuse(&error))?;
            let keep = BooleanArray::from(keeps.slice(first, batch.num_rows()));
            // The rows that leave need not fit the new types.
            let rows = filter_record_batch(&batch, &keep).map_err(|error| refuse(&error))?;
            let mut rows = shape.apply(&rows, |column| self.zone_of(column)).map_err(|why| refuse(&why))?;
            if let Some(edits) = edits {
                rows = edits.apply(rows, first, &keep).map_err(|error| refuse(&error))?;
            }
            match writer.roll().and_then(|()| writer.write(&key, &rows)) {
                Err(SinkError::Unfit(why)) => return Err(refuse(&why)),
                written => written?,
            }
            first += batch.num_rows();
        }
        writer.take_files().map(Some)
    }
}
