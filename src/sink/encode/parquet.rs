//! Parquet output: row groups are encoded side by side, and each one's columns too.

use std::io;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use foldhash::HashSet;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use rayon::prelude::*;

use super::Encoder;
use super::synced::EagerFile;
use crate::cpu::Ordered;

/// Of Arrow data. Two or three groups are in memory at a time.
const GROUP_BYTES: usize = 16 << 20;
const SAMPLE_ROWS: usize = 2048;

fn to_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast::<io::Error>().map_or_else(io::Error::other, |error| *error),
        other => io::Error::other(other),
    }
}

enum Output {
    /// The first rows choose the encodings.
    Waiting(Option<EagerFile>),
    Open(Box<(SerializedFileWriter<EagerFile>, ArrowRowGroupWriterFactory)>),
}

pub(super) struct ParquetEncoder {
    output: Output,
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    bytes: usize,
    groups: usize,
    encoding: Ordered<Result<Vec<ArrowColumnChunk>>>,
}

impl ParquetEncoder {
    pub fn new(file: EagerFile, schema: SchemaRef) -> Self {
        let encoding = Ordered::per_thread(GROUP_BYTES, 3 * GROUP_BYTES);
        Self { output: Output::Waiting(Some(file)), schema, batches: Vec::new(), bytes: 0, groups: 0, encoding }
    }

    fn open(&mut self) -> Result<&mut (SerializedFileWriter<EagerFile>, ArrowRowGroupWriterFactory)> {
        if let Output::Waiting(file) = &mut self.output
            && let Some(file) = file.take()
        {
            let writer =
                ArrowWriter::try_new(file, self.schema.clone(), Some(properties(&self.schema, &self.batches)))?;
            self.output = Output::Open(Box::new(writer.into_serialized_writer()?));
        }
        match &mut self.output {
            Output::Open(open) => Ok(open),
            Output::Waiting(_) => Err(ParquetError::General("the file could not be started".into())),
        }
    }

    fn start_group(&mut self) -> Result<()> {
        let index = self.groups;
        let writers = self.open()?.1.create_column_writers(index)?;
        let (schema, batches) = (self.schema.clone(), std::mem::take(&mut self.batches));
        self.encoding.push(std::mem::take(&mut self.bytes), move || encode_group(&schema, batches, writers));
        self.groups += 1;
        Ok(())
    }

    fn append(&mut self, chunks: Vec<ArrowColumnChunk>) -> Result<()> {
        let mut group = self.open()?.0.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close().map(drop)
    }

    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        self.bytes += batch.get_array_memory_size();
        self.batches.push(batch);
        if self.bytes >= GROUP_BYTES {
            self.start_group()?;
        }
        while let Some(chunks) = self.encoding.pop_due() {
            self.append(chunks?)?;
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        if !self.batches.is_empty() {
            self.start_group()?;
        }
        while let Some(chunks) = self.encoding.pop() {
            self.append(chunks?)?;
        }
        let (writer, _) = self.open()?;
        writer.finish()?;
        Ok(writer.inner_mut().finish()?)
    }
}

impl Encoder for ParquetEncoder {
    fn write(&mut self, batch: RecordBatch) -> io::Result<()> {
        self.add(batch).map_err(to_io)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.close().map_err(to_io)
    }
}

fn leaf_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| leaf_count(field.data_type())).sum(),
        DataType::List(item) | DataType::Map(item, _) => leaf_count(item.data_type()),
        _ => 1,
    }
}

fn encode_group(
    schema: &Schema,
    batches: Vec<RecordBatch>,
    writers: Vec<ArrowColumnWriter>,
) -> Result<Vec<ArrowColumnChunk>> {
    let mut writers = writers.into_iter();
    let column = |(index, field): (usize, _)| {
        let arrays: Vec<_> = batches.iter().map(|batch| batch.column(index).clone()).collect();
        (field, arrays, writers.by_ref().take(leaf_count(Field::data_type(field))).collect::<Vec<_>>())
    };
    let columns: Vec<(&Field, _, _)> = schema.fields().iter().map(AsRef::as_ref).enumerate().map(column).collect();
    // Each array is now freed as soon as it is encoded.
    drop(batches);
    let encode = |(field, arrays, mut writers): (&Field, Vec<ArrayRef>, Vec<ArrowColumnWriter>)| {
        for array in arrays {
            writers
                .iter_mut()
                .zip(compute_leaves(field, &array)?)
                .try_for_each(|(writer, leaf)| writer.write(&leaf))?;
        }
        writers.into_iter().map(ArrowColumnWriter::close).collect::<Result<Vec<_>>>()
    };
    Ok(columns.into_par_iter().with_max_len(1).map(encode).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// Dictionaries only where values repeat, since building one that is then given up is the slowest way to write.
fn properties(schema: &Schema, batches: &[RecordBatch]) -> WriterProperties {
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_write_batch_size(8192)
        .set_data_page_row_count_limit(1 << 16);
    for (index, field) in schema.fields().iter().enumerate() {
        let path = ColumnPath::new(vec![field.name().clone()]);
        let is_integer = field.data_type().is_integer() || field.data_type().is_temporal();
        if is_integer {
            builder = builder.set_column_encoding(path.clone(), Encoding::DELTA_BINARY_PACKED);
        }
        let useful = !is_integer && values_repeat(batches.iter().map(|batch| batch.column(index)));
        builder = builder.set_column_dictionary_enabled(path, useful);
    }
    builder.build()
}

fn values_repeat<'a>(arrays: impl Iterator<Item = &'a ArrayRef>) -> bool {
    let (mut distinct, mut count) = (HashSet::default(), 0);
    for array in arrays {
        for row in (0..array.len()).filter(|row| array.is_valid(*row)).take(SAMPLE_ROWS - count) {
            let value = match array.data_type() {
                DataType::Utf8 => array.as_string::<i32>().value(row).as_bytes(),
                DataType::Float64 => {
                    &array.as_primitive::<arrow::datatypes::Float64Type>().values().inner()[8 * row..8 * row + 8]
                }
                _ => return false,
            };
            distinct.insert(value);
            count += 1;
        }
    }
    distinct.len() * 10 <= count * 9
}
