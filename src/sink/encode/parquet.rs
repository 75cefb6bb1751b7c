//! Parquet output. Rows are encoded in waves, each column on its own task, while the next wave is being decoded.

use std::io;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Float64Type, Schema, SchemaRef};
use bytes::Bytes;
use foldhash::HashSet;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, ColumnPath};
use rayon::prelude::*;

use super::Encoder;
use super::dictionary::DictionaryColumn;
use super::steps::Steps;
use super::synced::EagerFile;
use crate::cpu::Ordered;

/// Of Arrow data.
const WAVE_BYTES: usize = 6 << 20;
/// A row group ends at this much encoded data in memory, or at this many rows.
const GROUP_BYTES: usize = 60 << 20;
const GROUP_ROWS: usize = 1 << 19;
const ZSTD_LEVEL: i32 = 1;
const SAMPLE_ROWS: usize = 2048;

fn compression() -> Compression {
    Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL).unwrap_or_default())
}

fn to_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast::<io::Error>().map_or_else(io::Error::other, |error| *error),
        other => io::Error::other(other),
    }
}

/// One column of the row group that is being written.
struct Column {
    field: FieldRef,
    /// One for each leaf.
    writers: Vec<ArrowColumnWriter>,
    /// Takes text for as long as it repeats enough.
    dictionary: Option<(DictionaryColumn, ColumnDescPtr)>,
}

enum Chunk {
    Library(ArrowColumnChunk),
    Dictionary(Bytes, ColumnCloseResult),
}

enum Wave {
    Open(Vec<Column>),
    Closed(Vec<Vec<Chunk>>),
}

impl Column {
    fn add(&mut self, arrays: Vec<ArrayRef>) -> Result<()> {
        self.dictionary
            .iter()
            .for_each(|(dictionary, _)| dictionary.warm(arrays.iter().map(|array| array.len()).sum()));
        let taken = self
            .dictionary
            .as_mut()
            .map_or(0, |(dictionary, _)| arrays.iter().take_while(|array| dictionary.add(array.as_string())).count());
        let rest = &arrays[taken..];
        if !rest.is_empty() {
            self.give_up_dictionary()?;
        }
        // The library's cost per call would outweigh the rows of small files and wide ones.
        if rest.len() > 1 && rest.iter().map(|array| array.len()).sum::<usize>() < 1024 * rest.len() {
            return self.write(&arrow::compute::concat(&rest.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
        }
        rest.iter().try_for_each(|array| self.write(array))
    }

    fn write(&mut self, array: &ArrayRef) -> Result<()> {
        self.writers
            .iter_mut()
            .zip(compute_leaves(&self.field, array)?)
            .try_for_each(|(writer, leaf)| writer.write(&leaf))
    }

    fn give_up_dictionary(&mut self) -> Result<()> {
        let Some((dictionary, _)) = self.dictionary.take() else { return Ok(()) };
        dictionary.rows().try_for_each(|rows| self.write(&(std::sync::Arc::new(rows) as ArrayRef)))
    }

    fn memory_size(&self) -> usize {
        self.dictionary.as_ref().map_or_else(
            || self.writers.iter().map(ArrowColumnWriter::memory_size).sum(),
            |(dictionary, _)| dictionary.memory_size(),
        )
    }

    fn close(mut self) -> Result<Vec<Chunk>> {
        if let Some((dictionary, descriptor)) = self.dictionary.take_if(|(dictionary, _)| dictionary.is_worthwhile()) {
            return dictionary
                .close(descriptor, compression(), ZSTD_LEVEL)
                .map(|(bytes, result)| vec![Chunk::Dictionary(bytes, result)]);
        }
        self.give_up_dictionary()?;
        self.writers.into_iter().map(|writer| writer.close().map(Chunk::Library)).collect()
    }
}

fn encode(mut columns: Vec<Column>, batches: Vec<RecordBatch>, ends_group: bool) -> Result<Wave> {
    let arrays: Vec<Vec<_>> =
        (0..columns.len()).map(|index| batches.iter().map(|batch| batch.column(index).clone()).collect()).collect();
    // Each array is now freed as soon as it is encoded.
    drop(batches);
    let per_task = columns.len().div_ceil(64);
    columns.par_iter_mut().zip(arrays).with_max_len(per_task).try_for_each(|(column, arrays)| column.add(arrays))?;
    if !ends_group && columns.iter().map(Column::memory_size).sum::<usize>() < GROUP_BYTES {
        return Ok(Wave::Open(columns));
    }
    columns.into_par_iter().with_max_len(per_task).map(Column::close).collect::<Result<_>>().map(Wave::Closed)
}

enum Output {
    Waiting(Option<EagerFile>),
    Open(Box<SerializedFileWriter<EagerFile>>),
}

pub(super) struct ParquetEncoder {
    output: Output,
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    bytes: usize,
    group_rows: usize,
    /// For each column, whether a dictionary is worth trying.
    repeats: Vec<bool>,
    /// Of each column that is still written as steps.
    steps: Vec<Option<Steps>>,
    wave: Ordered<Result<Wave>>,
}

impl ParquetEncoder {
    pub fn new(file: EagerFile, schema: SchemaRef) -> Self {
        Self {
            output: Output::Waiting(Some(file)),
            batches: Vec::new(),
            bytes: 0,
            group_rows: 0,
            repeats: schema.fields().iter().map(|field| *field.data_type() == DataType::Utf8).collect(),
            steps: schema.fields().iter().map(|field| Steps::of(field.data_type())).collect(),
            wave: Ordered::new(0),
            schema,
        }
    }

    fn open(&mut self) -> Result<&mut SerializedFileWriter<EagerFile>> {
        if let Output::Waiting(file) = &mut self.output
            && let Some(file) = file.take()
        {
            let writer = ArrowWriter::try_new(file, self.schema.clone(), Some(common_properties().build()))?;
            self.output = Output::Open(Box::new(writer.into_serialized_writer()?.0));
        }
        match &mut self.output {
            Output::Open(open) => Ok(open),
            Output::Waiting(_) => Err(ParquetError::General("the file could not be started".into())),
        }
    }

    /// Its first rows choose its encodings. The library takes those from a file, so it is given one that goes nowhere.
    fn start_group(&mut self) -> Result<Vec<Column>> {
        let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true);
        let options = options.with_properties(properties(&self.schema, &self.batches, &self.steps));
        let (file, factory) =
            ArrowWriter::try_new_with_options(io::sink(), self.schema.clone(), options)?.into_serialized_writer()?;
        let leaves = file.schema_descr();
        let column = |field: &FieldRef| Column { field: field.clone(), writers: Vec::new(), dictionary: None };
        let mut columns: Vec<_> = self.schema.fields().iter().map(column).collect();
        for (leaf, writer) in factory.create_column_writers(0)?.into_iter().enumerate() {
            let root = leaves.get_column_root_idx(leaf);
            columns[root].writers.push(writer);
            columns[root].dictionary = self.repeats[root].then(|| (DictionaryColumn::new(), leaves.column(leaf)));
        }
        self.group_rows = 0;
        Ok(columns)
    }

    /// Gives whether a column of the waiting rows can no longer be written as steps.
    fn gives_up_steps(&mut self) -> bool {
        let give_up = |(index, steps): (usize, &mut Option<Steps>)| {
            steps.take_if(|steps| !self.batches.iter().all(|batch| steps.add(batch.column(index))))
        };
        self.steps.iter_mut().enumerate().filter_map(give_up).count() > 0
    }

    fn append(&mut self, columns: Vec<Vec<Chunk>>) -> Result<()> {
        // A column that did not repeat is tried again now and then, in case its data has changed.
        let try_all = self.open()?.flushed_row_groups().len() % 16 == 15;
        for ((repeats, chunks), field) in self.repeats.iter_mut().zip(&columns).zip(self.schema.fields()) {
            *repeats =
                matches!(chunks[..], [Chunk::Dictionary(..)]) || (try_all && *field.data_type() == DataType::Utf8);
        }
        let mut group = self.open()?.next_row_group()?;
        for chunk in columns.into_iter().flatten() {
            match chunk {
                Chunk::Library(chunk) => chunk.append_to_row_group(&mut group)?,
                Chunk::Dictionary(bytes, result) => group.append_column(&bytes, result)?,
            }
        }
        group.close().map(drop)
    }

    /// Waits for the wave before, and starts the next.
    fn start_wave(&mut self, last: bool) -> Result<()> {
        let needs_new_group = self.gives_up_steps();
        let before = match self.wave.pop().transpose()? {
            Some(Wave::Open(columns)) if needs_new_group => Some(encode(columns, Vec::new(), true)?),
            before => before,
        };
        let (open, closed) = match before {
            Some(Wave::Open(columns)) => (Some(columns), None),
            Some(Wave::Closed(chunks)) => (None, Some(chunks)),
            None => (None, None),
        };
        closed.map(|chunks| self.append(chunks)).transpose()?;
        if open.is_some() || !self.batches.is_empty() {
            let columns = open.map_or_else(|| self.start_group(), Ok)?;
            self.group_rows += self.batches.iter().map(RecordBatch::num_rows).sum::<usize>();
            let (batches, ends_group) = (std::mem::take(&mut self.batches), last || self.group_rows >= GROUP_ROWS);
            self.wave.push(std::mem::take(&mut self.bytes), move || encode(columns, batches, ends_group));
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        // The second call only collects the first one's wave.
        self.start_wave(true)?;
        self.start_wave(true)?;
        let writer = self.open()?;
        writer.finish()?;
        let leaves = writer.schema_descr().num_columns();
        state_usual_column_orders(writer.inner_mut(), leaves)?;
        Ok(writer.inner_mut().finish()?)
    }
}

/// The library gives floats a new column order, and has no option against it. Polars up to 1.42 and deltalake up to 1.1
/// refuse a file that has it. The orders end the footer, and all take three bytes, so they can be written over.
fn state_usual_column_orders(file: &mut EagerFile, leaves: usize) -> io::Result<()> {
    const TYPE_ORDER: [u8; 3] = [0x1c, 0, 0];
    /// The footer's last byte, its length and the magic number.
    const AFTER_ORDERS: usize = 9;
    file.overwrite(leaves * TYPE_ORDER.len() + AFTER_ORDERS, &TYPE_ORDER.repeat(leaves))
}

impl Encoder for ParquetEncoder {
    fn write(&mut self, batch: RecordBatch) -> io::Result<()> {
        // A column of nulls takes no bytes in Arrow, but each of its rows takes some while it is encoded.
        self.bytes += batch.get_array_memory_size().max(batch.num_rows() * batch.num_columns());
        self.batches.push(batch);
        if self.bytes >= WAVE_BYTES { self.start_wave(false).map_err(to_io) } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.close().map_err(to_io)
    }
}

fn common_properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(compression())
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
        .set_data_page_row_count_limit(1 << 16)
}

/// Dictionaries only where values repeat, since building one that is then given up is the slowest way to write.
/// Text is otherwise plain, as Spark 3.3 and fastparquet need it.
fn properties(schema: &Schema, batches: &[RecordBatch], steps: &[Option<Steps>]) -> WriterProperties {
    let mut builder = common_properties();
    for (index, field) in schema.fields().iter().enumerate().filter(|(_, field)| !field.data_type().is_nested()) {
        let path = ColumnPath::new(vec![field.name().clone()]);
        let encoding = if steps[index].is_some() { Encoding::DELTA_BINARY_PACKED } else { Encoding::PLAIN };
        let floats = first_floats(batches.iter().map(|batch| batch.column(index)));
        let repeats = floats.iter().collect::<HashSet<_>>().len() * 10 < floats.len() * 9;
        if floats.len() == SAMPLE_ROWS && !repeats && !compresses(floats.as_flattened()) {
            builder = builder.set_column_compression(path.clone(), Compression::UNCOMPRESSED);
        }
        builder = builder.set_column_encoding(path.clone(), encoding).set_column_dictionary_enabled(path, repeats);
    }
    builder.build()
}

fn first_floats<'a>(arrays: impl Iterator<Item = &'a ArrayRef>) -> Vec<[u8; 8]> {
    let floats =
        arrays.map_while(|array| array.as_primitive_opt::<Float64Type>()).flat_map(|floats| floats.iter().flatten());
    floats.take(SAMPLE_ROWS).map(f64::to_le_bytes).collect()
}

/// By a tenth or more. Measurements with all their digits are little but noise.
fn compresses(sample: &[u8]) -> bool {
    zstd::bulk::compress(sample, ZSTD_LEVEL).is_ok_and(|packed| packed.len() * 10 <= sample.len() * 9)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::StringArray;
    use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

    use super::*;

    #[test]
    fn every_column_has_the_order_that_old_readers_know() {
        for width in [1, 14, 15, 200] {
            let floats: ArrayRef = Arc::new(arrow::array::Float64Array::from(vec![1.5, f64::NAN, -0.0]));
            let batch = RecordBatch::try_from_iter((0..width).map(|at| (at.to_string(), floats.clone()))).unwrap();
            let file = tempfile::tempfile().unwrap();
            let mut encoder = Box::new(ParquetEncoder::new(EagerFile::new(file.try_clone().unwrap()), batch.schema()));
            encoder.write(batch.clone()).and_then(|()| encoder.finish()).unwrap();
            let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
            let orders = reader.metadata().file_metadata().column_orders().unwrap();
            let is_usual = |order| matches!(order, &parquet::basic::ColumnOrder::TYPE_DEFINED_ORDER(_));
            assert!(orders.len() == width && orders.iter().all(is_usual));
            assert_eq!(reader.build().unwrap().map(Result::unwrap).collect::<Vec<_>>(), [batch]);
        }
    }

    #[test]
    fn steps_are_written_only_while_they_are_small() {
        let batch = |values: Vec<i64>| {
            RecordBatch::try_from_iter([("n", Arc::new(arrow::array::Int64Array::from(values)) as ArrayRef)]).unwrap()
        };
        let (file, (first, second)) = (tempfile::tempfile().unwrap(), (Vec::from_iter(0..800_000), vec![1 << 29, 0]));
        let mut encoder =
            Box::new(ParquetEncoder::new(EagerFile::new(file.try_clone().unwrap()), batch(vec![]).schema()));
        // As if each row were wide, so that the first wave leaves its row group open.
        encoder.write(batch(first).slice(0, 1000)).unwrap();
        encoder.write(batch(second.clone())).and_then(|()| encoder.finish()).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let groups = reader.metadata().row_groups().iter();
        let has_steps = groups.map(|group| group.column(0).encodings().any(|own| own == Encoding::DELTA_BINARY_PACKED));
        assert_eq!(Vec::from_iter(has_steps), [true, false]);
        let read = Vec::from_iter(reader.with_batch_size(2000).build().unwrap().map(Result::unwrap));
        assert_eq!(read, [batch((0..1000).chain(second).collect())]);
    }

    #[test]
    fn text_reads_back_the_same_however_often_it_repeats() {
        let mut random = fastrand::Rng::with_seed(9);
        // Rows, distinct values, nulls in a hundred, and padding.
        for (rows, distinct, nulls, pad) in [
            (9, 1, 0, 0),
            (9, 1, 100, 0),
            (140_001, 3, 30, 1),
            (5000, 300, 0, 15),
            (5000, 5000, 5, 20),
            (90_000, 1 << 30, 1, 0),
            (3000, 500, 9, 4000),
        ] {
            let value = |random: &mut fastrand::Rng| {
                (random.u8(..100) >= nulls)
                    .then(|| format!("{:é<1$}", random.u32(..distinct), random.usize(0..2) * pad))
            };
            let text: ArrayRef = Arc::new((0..rows).map(|_| value(&mut random)).collect::<StringArray>());
            let batch = RecordBatch::try_from_iter_with_nullable([("text", text, true)]).unwrap();
            let file = tempfile::tempfile().unwrap();
            let mut encoder = Box::new(ParquetEncoder::new(EagerFile::new(file.try_clone().unwrap()), batch.schema()));
            (0..rows)
                .step_by(1001)
                .for_each(|start| encoder.write(batch.slice(start, 1001.min(rows - start))).unwrap());
            encoder.finish().unwrap();
            let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap().with_batch_size(rows).build().unwrap();
            assert_eq!(reader.map(Result::unwrap).collect::<Vec<_>>(), [batch], "{rows} rows of {distinct}");
        }
    }
}
