//! A load's new data files: those of its own rows, and those that take the place of files in the table.

use std::fs::File;
use std::io;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::{CastOptions, cast, cast_with_options, filter_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Int64Type, Schema, TimeUnit};
use foldhash::HashSet;
use jiff::tz::TimeZone;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as PhysicalType;

use super::actions::{Add, Texts, from_uri};
use super::columns::{DELIVERY, Shape, TableColumn};
use super::statistics;
use crate::schema::name_key;
use crate::sink::folder::{FolderSink, Output, StagedFile};
use crate::sink::{Result, SinkError};
use crate::store::file_name;

/// In the name of a file with a load's own rows, as opposed to one that was written again.
pub(super) const FRESH: &str = ".ingestd-new-";

pub(super) struct DataFile<'a> {
    pub staged: StagedFile<'a>,
    pub folder: String,
    pub partition_values: Texts,
    pub size: u64,
    pub statistics: String,
}

/// Ends the writing, and takes the files.
pub(super) fn finish<'a>(output: &mut Output<'a>, shape: &Shape) -> Result<Vec<DataFile<'a>>> {
    output.finish()?;
    let value = |(name, text): (&String, &Option<String>)| {
        let is_zoneless = |field: &Field| matches!(field.data_type(), DataType::Timestamp(_, None));
        let text = match shape.schema.field_with_name(name).is_ok_and(is_zoneless) {
            true => text.as_ref().map(|text| text.replacen('T', " ", 1)),
            false => text.clone(),
        };
        (name.clone(), text)
    };
    let mut files = Vec::new();
    for (staged, partition) in std::mem::take(&mut output.files).into_iter().zip(&output.partitions.all) {
        files.push(DataFile {
            folder: partition.folder.clone(),
            partition_values: output.partitions.names.iter().zip(&partition.values).map(value).collect(),
            size: staged.path().metadata()?.len(),
            statistics: statistics::of_file(staged.path(), &output.schema).map_err(io::Error::other)?,
            staged,
        });
    }
    Ok(files)
}

/// Spark's INT96 times are read as microseconds, as Delta defines them. Nanoseconds would wrap around after 2262.
fn read_metadata(file: &File) -> parquet::errors::Result<ArrowReaderMetadata> {
    fn in_micros(field: &FieldRef, are_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
        let kind = match field.data_type() {
            DataType::Struct(fields) => {
                DataType::Struct(fields.iter().map(|field| in_micros(field, are_int96)).collect())
            }
            DataType::List(item) => DataType::List(in_micros(item, are_int96)),
            DataType::Map(entry, is_sorted) => DataType::Map(in_micros(entry, are_int96), *is_sorted),
            _ if are_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            other => other.clone(),
        };
        Arc::new(Field::clone(field).with_data_type(kind))
    }
    let plain = ArrowReaderMetadata::load(file, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    let mut are_int96 = plain.parquet_schema().columns().iter().map(|leaf| leaf.physical_type() == PhysicalType::INT96);
    let fields: Fields = plain.schema().fields().iter().map(|field| in_micros(field, &mut are_int96)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(plain.metadata().clone(), options)
}

/// What a load changes about the files that a table has.
pub(super) struct Rewrite<'a, 'b> {
    pub folder: &'a FolderSink,
    pub timezone: &'a TimeZone,
    pub number: u64,
    pub before: &'b [TableColumn],
    pub after: &'b [TableColumn],
    pub retyped: Vec<&'b TableColumn>,
    /// The marks of the deliveries that leave.
    pub removed: &'b HashSet<u64>,
}

impl<'a> Rewrite<'a, '_> {
    /// By what the log says of it.
    pub fn may_touch(&self, file: &Add) -> bool {
        let deliveries = statistics::deliveries_in(file);
        let has_only_typed_columns = file_name(&file.path).contains(FRESH);
        self.retyped.iter().any(|column| !(column.is_untyped() && has_only_typed_columns))
            || self.removed.iter().any(|id| deliveries.contains(id))
    }

    /// The files that take its place, unless it can stay.
    pub fn replace(&self, file: &Add) -> Result<Option<Vec<DataFile<'a>>>> {
        let path = from_uri(&file.path);
        let refuse = |why: &dyn std::fmt::Display| match self.retyped.first() {
            Some(column) => SinkError::cannot_replace(
                format!("column {:?} cannot change its type in {path}: {why}", column.name),
                "declare its present type in [columns], or use a new table",
            ),
            None => SinkError::cannot_replace(format!("its earlier rows cannot be taken out of {path}: {why}"), ""),
        };
        let is_inside = crate::store::fault(&path).is_none() && !path.contains(":/");
        let copy = is_inside.then(|| self.folder.local_copy(&path)).transpose()?.flatten();
        let copy = copy.ok_or_else(|| refuse(&"the file is not in the table's folder"))?;
        let metadata = read_metadata(&File::open(&copy.path)?).map_err(|error| refuse(&error))?;
        let open = || {
            let reader = |file| ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone());
            File::open(&copy.path).map(|file| reader(file).with_batch_size(8192))
        };
        let reader = open()?;
        let stored = reader.schema().clone();
        let position = |name: &str| stored.fields().iter().position(|field| name_key(field.name()) == name_key(name));
        let mut keeps = Vec::new();
        if let Some(column) = position(DELIVERY).filter(|_| !self.removed.is_empty()) {
            let only = ProjectionMask::roots(reader.parquet_schema(), [column]);
            for batch in reader.with_projection(only).build().map_err(|error| refuse(&error))? {
                let ids =
                    batch.and_then(|batch| cast(batch.column(0), &DataType::Int64)).map_err(|error| refuse(&error))?;
                let stays = |id: Option<i64>| Some(!id.is_some_and(|id| self.removed.contains(&(id as u64))));
                keeps.push(ids.as_primitive::<Int64Type>().iter().map(stays).collect::<BooleanArray>());
            }
        }
        let has = |column: &&TableColumn| {
            position(&column.name).is_some() || file.partition_values.get(&column.name).is_some_and(Option::is_some)
        };
        if !self.retyped.iter().any(has) && keeps.iter().all(|keep| keep.false_count() == 0) {
            return Ok(None);
        } else if !keeps.is_empty() && keeps.iter().all(|keep| keep.true_count() == 0) {
            return Ok(Some(Vec::new()));
        }

        // The partition's values come last, so that they count even if the file has such columns too.
        let constants =
            self.before.iter().filter_map(|column| Some((column, file.partition_values.get(&column.name)?)));
        let constants =
            constants.map(|(column, text)| Ok((column.field()?, text.as_deref().filter(|text| !text.is_empty()))));
        let constants = constants.collect::<std::result::Result<Vec<_>, String>>().map_err(|why| refuse(&why))?;
        let fields = stored.fields().iter().cloned().chain(constants.iter().map(|(field, _)| Arc::new(field.clone())));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let shape = Shape::new(self.after, &self.folder.options.partition_by, &schema).map_err(|why| refuse(&why))?;
        let mut output = Output::new(self.folder, self.number, &shape.schema)?;
        let mut keeps = keeps.iter();
        // In a column that had a zone all along, times are in UTC even where their file does not say so.
        let zone_of = |column: &TableColumn| match self.retyped.iter().any(|old| old.name == column.name) {
            true => self.timezone.clone(),
            false => TimeZone::UTC,
        };
        for batch in open()?.build().map_err(|error| refuse(&error))? {
            let kept = batch.and_then(|batch| {
                let batch = keeps.next().map_or(Ok(batch.clone()), |keep| filter_record_batch(&batch, keep))?;
                let constant = |(field, text): &(Field, Option<&str>)| {
                    let texts: StringArray = std::iter::repeat_n(*text, batch.num_rows()).collect();
                    cast_with_options(&texts, field.data_type(), &CastOptions { safe: false, ..Default::default() })
                };
                let arrays = batch.columns().iter().cloned().map(Ok).chain(constants.iter().map(constant));
                RecordBatch::try_new(schema.clone(), arrays.collect::<std::result::Result<Vec<ArrayRef>, _>>()?)
            });
            let rows = shape.apply(&kept.map_err(|error| refuse(&error))?, zone_of).map_err(|why| refuse(&why))?;
            match output.write(&path, &rows) {
                Err(SinkError::Unfit(why)) => return Err(refuse(&why)),
                written => written?,
            }
        }
        output.check()?;
        let mut files = finish(&mut output, &shape)?;
        StagedFile::make_durable(files.iter_mut().map(|file| &mut file.staged))?;
        Ok(Some(files))
    }
}
