//! A checkpoint: the actions that make up a table's state, as rows of Parquet.

use std::error::Error;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::writer::LineDelimited;
use arrow::json::{ReaderBuilder, WriterBuilder};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::actions::{self, Action};
use super::types::{list_of, map_of};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn schema() -> Schema {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let fields = |fields: &[(&str, DataType)]| {
        fields.iter().map(|(name, kind)| Field::new(*name, kind.clone(), true)).collect::<Vec<_>>()
    };
    let record = |parts: &[(&str, DataType)]| DataType::Struct(fields(parts).into());
    let (texts, names) = (|| map_of(Utf8, Utf8, true), || list_of(Utf8, true));
    let protocol = [
        ("minReaderVersion", Int32),
        ("minWriterVersion", Int32),
        ("readerFeatures", names()),
        ("writerFeatures", names()),
    ];
    let metadata = [
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("format", record(&[("provider", Utf8), ("options", texts())])),
        ("schemaString", Utf8),
        ("partitionColumns", names()),
        ("createdTime", Int64),
        ("configuration", texts()),
    ];
    let file = [("path", Utf8), ("partitionValues", texts()), ("size", Int64), ("dataChange", Boolean)];
    let add = [("modificationTime", Int64), ("stats", Utf8), ("tags", texts())];
    let remove = [("deletionTimestamp", Int64), ("extendedFileMetadata", Boolean)];
    Schema::new(fields(&[
        ("protocol", record(&protocol)),
        ("metaData", record(&metadata)),
        ("txn", record(&[("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)])),
        ("add", record(&[&file[..], &add].concat())),
        ("remove", record(&[&file[..], &remove].concat())),
        ("domainMetadata", record(&[("domain", Utf8), ("configuration", Utf8), ("removed", Boolean)])),
    ]))
}

pub(super) fn write(actions: &[Action]) -> Result<Bytes> {
    let schema = Arc::new(schema());
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?;
    for some in actions.chunks(1024) {
        for batch in ReaderBuilder::new(schema.clone()).build(&actions::to_lines(some)?[..])? {
            writer.write(&batch?)?;
        }
    }
    Ok(writer.into_inner()?.into())
}

/// Gives `each` the actions of these kinds.
pub(super) fn read(part: &Bytes, kinds: &[&str], mut each: impl FnMut(Action)) -> Result<()> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(part.clone(), options)?;
    let columns = reader.parquet_schema();
    // Some writers repeat the statistics and partition values in typed columns.
    let is_wanted = |leaf: &usize| match columns.column(*leaf).path().parts() {
        [kind, field, ..] => kinds.contains(&kind.as_str()) && !field.ends_with("_parsed"),
        _ => false,
    };
    let wanted = ProjectionMask::leaves(columns, (0..columns.num_columns()).filter(is_wanted));
    for batch in reader.with_projection(wanted).build()? {
        let batch = batch?;
        if batch.columns().iter().any(|kind| kind.null_count() < kind.len()) {
            let mut json = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
            json.write(&batch)?;
            actions::from_lines(&json.into_inner())?.into_iter().for_each(&mut each);
        }
    }
    Ok(())
}
