//! Reads a data file of the table, whoever wrote it.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as PhysicalType;
use parquet::errors::Result;

use super::actions::Add;
use super::columns::TableColumn;
use crate::schema::name_key;
use crate::sink::folder::LocalCopy;

pub(super) struct StoredFile {
    pub path: String,
    copy: LocalCopy,
    metadata: ArrowReaderMetadata,
    /// The values of its partition, as text.
    constants: Vec<(FieldRef, Option<String>)>,
    /// With the partition's columns last, so that they count even if the file has such columns too.
    pub schema: SchemaRef,
}

impl StoredFile {
    /// `columns` are the table's.
    pub fn open(file: &Add, path: String, copy: LocalCopy, columns: &[TableColumn]) -> Result<Self> {
        let (metadata, mut constants) = (read_metadata(&File::open(&copy.path)?)?, Vec::new());
        for (column, text) in columns.iter().filter_map(|own| Some((own, file.partition_values.get(&own.name)?))) {
            let field = column.field().map_err(std::io::Error::other)?;
            constants.push((Arc::new(field), text.clone().filter(|text| !text.is_empty())));
        }
        let fields = metadata.schema().fields().iter().chain(constants.iter().map(|(field, _)| field));
        let schema = Arc::new(Schema::new(fields.cloned().collect::<Fields>()));
        Ok(Self { path, copy, metadata, constants, schema })
    }

    pub fn rows(&self) -> usize {
        self.metadata.metadata().file_metadata().num_rows() as usize
    }

    /// Whether it may have values in this column.
    pub fn has(&self, name: &str) -> bool {
        let is_it = |field: &FieldRef| name_key(field.name()) == name_key(name);
        self.metadata.schema().fields().iter().any(is_it)
            || self.constants.iter().any(|(field, value)| is_it(field) && value.is_some())
    }

    /// The columns of its `schema` that are among the `wanted` ones, and its rows in them.
    pub fn read(&self, wanted: &Schema) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + use<>)> {
        let keys = foldhash::HashSet::from_iter(wanted.fields().iter().map(|field| name_key(field.name())));
        let is_wanted = |field: &FieldRef| keys.contains(&name_key(field.name()));
        let schema = Arc::new(Schema::new(
            self.schema.fields().iter().filter(|own| is_wanted(own)).cloned().collect::<Fields>(),
        ));
        let roots = self.metadata.schema().fields().iter().enumerate().filter(|(_, field)| is_wanted(field));
        let only = ProjectionMask::roots(self.metadata.parquet_schema(), roots.map(|(at, _)| at));
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(&self.copy.path)?, self.metadata.clone());
        let constants = Vec::from_iter(self.constants.iter().filter(|(field, _)| is_wanted(field)).cloned());
        let whole = schema.clone();
        let with_constants = move |batch: RecordBatch| {
            let constant = |(field, text): &(FieldRef, Option<String>)| {
                let texts: StringArray = std::iter::repeat_n(text.as_deref(), batch.num_rows()).collect();
                cast_with_options(&texts, field.data_type(), &CastOptions { safe: false, ..Default::default() })
            };
            let arrays = batch.columns().iter().cloned().map(Ok).chain(constants.iter().map(constant));
            let arrays = arrays.collect::<std::result::Result<Vec<ArrayRef>, _>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(whole.clone(), arrays, &options)?)
        };
        let batches = reader.with_batch_size(8192).with_projection(only).build()?;
        Ok((schema, batches.map(move |batch| with_constants(batch?))))
    }
}

/// Spark's INT96 times are read as microseconds, as Delta defines them. Nanoseconds would wrap around after 2262.
fn read_metadata(file: &File) -> Result<ArrowReaderMetadata> {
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
