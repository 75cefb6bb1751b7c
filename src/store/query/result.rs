//! Writes the rows of a query to an Arrow file, and gives them a stamp that does not depend on their order.

use std::fs::File;
use std::io::{self, BufWriter};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::FileWriter;
use xxhash_rust::xxh3::xxh3_128;

use super::column::{Column, Kind, row_hashes};
use crate::diagnostic::{Code, Diagnostic};
use crate::store::StoreError;

/// In the file's footer, this and a column's number give the type that its text is to be read as.
pub const SETTLED_TYPE: &str = "ingestd.type.";
const BATCH_BYTES: usize = 1 << 20;
const BATCH_ROWS: usize = 32 << 10;

pub(super) enum Failure {
    Store(StoreError),
    /// A value cannot arrive as it is, so the delivery is held.
    Misfit(Diagnostic),
    NoSuchTable(StoreError),
    Disk(io::Error),
}

pub(super) type Result<T> = std::result::Result<T, Failure>;

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Self::Disk(if let ArrowError::IoError(_, error) = error { error } else { io::Error::other(error) })
    }
}

/// Where the rows go, before their columns are known.
pub(super) struct Target {
    pub file: File,
    pub most_rows: Option<u64>,
}

pub(super) struct Writer {
    file: FileWriter<BufWriter<File>>,
    schema: SchemaRef,
    columns: Vec<Column>,
    most_rows: u64,
    pub rows: u64,
    rows_in_batch: usize,
    /// The hash of the columns, plus that of each row. In a sum, a repeated row counts each time.
    digest: u128,
}

impl Target {
    pub fn start(self, columns: &[(String, Kind)]) -> Result<Writer> {
        if columns.is_empty() {
            return Err(StoreError::refused("the query gives no rows").advise("write a SELECT").into());
        }
        let schema = Arc::new(Schema::new(Vec::from_iter(columns.iter().map(|(name, kind)| kind.field(name)))));
        Ok(Writer {
            file: FileWriter::try_new_buffered(self.file, &schema)?,
            digest: xxh3_128(outline(columns).as_bytes()),
            columns: columns.iter().map(|(_, kind)| Column::new(kind)).collect(),
            most_rows: self.most_rows.unwrap_or(u64::MAX),
            rows: 0,
            rows_in_batch: 0,
            schema,
        })
    }
}

/// The names and types in words that stay the same from release to release.
fn outline(columns: &[(String, Kind)]) -> String {
    let one = |(name, kind): &(String, Kind)| format!("{name:?} {}", outline_of(kind));
    Vec::from_iter(columns.iter().map(one)).join(",")
}

fn outline_of(kind: &Kind) -> String {
    match kind {
        Kind::List(item) => format!("[{}]", outline_of(item)),
        Kind::Struct(members) => format!("({})", outline(members)),
        Kind::Decimal(precision, scale) => format!("{precision}.{scale}"),
        Kind::Bool => "bool".into(),
        Kind::Int | Kind::Uint => "int".into(),
        Kind::Float => "float".into(),
        Kind::Date => "date".into(),
        Kind::Time | Kind::Duration | Kind::Interval => "time".into(),
        Kind::Timestamp => "timestamp".into(),
        Kind::Instant => "instant".into(),
        Kind::Text | Kind::Json | Kind::Bytes | Kind::Digits | Kind::Any => "text".into(),
    }
}

impl Writer {
    pub fn is_full(&self) -> bool {
        self.rows >= self.most_rows
    }

    /// `fill` gives each column its value, or says why that cannot arrive.
    #[inline]
    pub fn add_row(
        &mut self,
        mut fill: impl FnMut(usize, &mut Column) -> std::result::Result<(), String>,
    ) -> Result<()> {
        let mut size = 0;
        for (index, column) in self.columns.iter_mut().enumerate() {
            fill(index, column).map_err(|why| misfit(self.schema.field(index).name(), &why))?;
            size += column.size();
        }
        (self.rows, self.rows_in_batch) = (self.rows + 1, self.rows_in_batch + 1);
        if size >= BATCH_BYTES || self.rows_in_batch == BATCH_ROWS { self.write_batch() } else { Ok(()) }
    }

    fn write_batch(&mut self) -> Result<()> {
        let count = std::mem::take(&mut self.rows_in_batch);
        self.digest = row_hashes(&self.columns, count).into_iter().fold(self.digest, u128::wrapping_add);
        let take = |(index, column): (usize, &mut Column)| {
            column.take().map_err(|_| misfit(self.schema.field(index).name(), "it has text that is not UTF-8"))
        };
        let arrays = self.columns.iter_mut().enumerate().map(take).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(self.file.write(&RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)?)
    }

    /// Gives the stamp.
    pub fn finish(mut self) -> Result<String> {
        self.write_batch()?;
        for (index, column) in self.columns.iter().enumerate() {
            if let Some(settled) = column.settled_type().map_err(|why| misfit(self.schema.field(index).name(), &why))? {
                self.file.write_metadata(format!("{SETTLED_TYPE}{index}"), settled.to_string());
            }
        }
        self.file.finish()?;
        Ok(format!("{} rows {:032x}", self.rows, self.digest))
    }
}

#[cold]
pub(super) fn misfit(name: &str, why: &str) -> Failure {
    let reason = Diagnostic::new(Code::TypeMismatch, format!("the column {name:?} cannot arrive exactly: {why}"));
    Failure::Misfit(reason.in_column(name).advise("cast it to text or make such values NULL in a [source] query"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(rows: &[[Option<&str>; 2]]) -> String {
        let target = Target { file: tempfile::tempfile().unwrap(), most_rows: None };
        let mut writer = target.start(&[("a".into(), Kind::Text), ("b".into(), Kind::Text)]).ok().unwrap();
        for row in rows {
            let fill = |index: usize, column: &mut Column| {
                row[index].iter().for_each(|text| column.push_bytes(text.as_bytes()));
                row[index].is_none().then(|| column.push_null());
                Ok(())
            };
            writer.add_row(fill).ok().unwrap();
        }
        writer.finish().ok().unwrap()
    }

    #[test]
    fn stamps_are_equal_exactly_where_the_rows_are_in_some_order() {
        let (mut random, values) = (fastrand::Rng::with_seed(1), [None, Some(""), Some("a"), Some("aa")]);
        let mut rows = || Vec::from_iter((0..2).map(|_| [(); 2].map(|()| random.choice(values).unwrap())));
        for _ in 0..1000 {
            let (mut first, mut second) = (rows(), rows());
            let are_equal = stamp(&first) == stamp(&second);
            _ = (first.sort(), second.sort());
            assert_eq!(are_equal, first == second, "{first:?} {second:?}");
        }
    }
}
