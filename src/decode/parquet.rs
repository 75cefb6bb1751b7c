//! Parquet files, streamed page by page with their checksums verified. Columns are decoded side by side.

use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType};
use bytes::Bytes;
use indicatif::HumanBytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetStatisticsPolicy::SkipAll;
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use parquet::file::reader::{ChunkReader, Length};
use rayon::prelude::*;

use super::feed::Feed;
use super::unpack::{too_large, unpacked_limit};
use super::{Blob, BlobReader, Result, Stop, limits};
use crate::cpu::Ordered;
use crate::diagnostic::{Code, Diagnostic};

const BATCH_BYTES: i64 = 1 << 20;
/// How many batches are decoded at a time, for each thread and at most.
const BATCHES_PER_THREAD: usize = 2;
const MOST_BATCHES: usize = 16;
const MOST_READERS: usize = 64;

fn damaged(error: impl std::fmt::Display) -> Stop {
    Stop::Unreadable(Diagnostic::with_detail(Code::Damaged, "it is not a whole Parquet file", error))
}

pub(super) fn read(blob: Arc<dyn Blob>, feed: &mut Feed) -> Result<()> {
    let limit = unpacked_limit(feed.options(), blob.size());
    let source = Source(blob);
    let metadata = load_metadata(&source).map_err(damaged)?;
    let groups = metadata.metadata().row_groups();
    let size = groups
        .iter()
        .flat_map(|group| group.columns())
        .fold(0u64, |sum, column| sum.saturating_add(column.uncompressed_size().unsigned_abs()));
    if size > limit {
        return Err(too_large(limit).into());
    }
    let row_bytes =
        groups.iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max().unwrap_or(1).max(1);
    let rows = feed.batch_rows(metadata.parquet_schema().num_columns()).min((BATCH_BYTES / row_bytes).max(1) as usize);
    let metadata = widen_old_timestamps(&source, metadata).map_err(damaged)?;
    let (schema, stated) = (metadata.schema().clone(), metadata.metadata().file_metadata().num_rows());
    let (roots, is_small) = (Vec::from_iter(0..schema.fields().len()), size <= BATCH_BYTES.unsigned_abs());
    let reader = |roots: &[usize]| {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(source.clone(), metadata.clone());
        let columns = ProjectionMask::roots(metadata.parquet_schema(), roots.iter().copied());
        builder.with_projection(columns).with_batch_size(rows).build().map_err(damaged)
    };
    let readers = match roots.len().div_ceil(if is_small { 1 } else { MOST_READERS }) {
        0 => vec![reader(&[])?],
        per_reader => roots.chunks(per_reader).map(reader).collect::<Result<_>>()?,
    };
    // A sample is soon over, and its file may still be on the server.
    let count =
        if feed.is_sampling() { 1 } else { (BATCHES_PER_THREAD * rayon::current_num_threads()).min(MOST_BATCHES) };
    let mut decoding = Decoding { schema: schema.clone(), count, next: Ordered::new(0), ready: Vec::new().into_iter() };
    decoding.start(readers);
    let mut found = 0;
    let batches = std::iter::from_fn(|| match decoding.next() {
        Some(batch) => Some(batch.inspect(|batch| found += batch.num_rows() as i64)),
        None => (found != stated).then(|| Err(damaged(format!("it counts {stated} rows and holds {found}")))),
    });
    feed.push_batches(schema, batches)
}

/// Each has some of the columns.
type Readers = Vec<ParquetRecordBatchReader>;

/// Decodes the next `count` batches on the CPU pool, while those before are taken.
struct Decoding {
    schema: SchemaRef,
    count: usize,
    next: Ordered<(Readers, Result<Vec<RecordBatch>>)>,
    ready: std::vec::IntoIter<RecordBatch>,
}

impl Decoding {
    fn start(&mut self, mut readers: Readers) {
        let (schema, count) = (self.schema.clone(), self.count);
        self.next.push(0, move || {
            let batches = decode_batches(&mut readers, &schema, count);
            (readers, batches)
        });
    }

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        if self.ready.len() == 0 {
            match self.next.pop()? {
                (_, Err(error)) => return Some(Err(error)),
                (readers, Ok(batches)) => {
                    if batches.len() == self.count {
                        self.start(readers);
                    }
                    self.ready = batches.into_iter();
                }
            }
        }
        self.ready.next().map(Ok)
    }
}

fn decode_batches(readers: &mut Readers, schema: &SchemaRef, count: usize) -> Result<Vec<RecordBatch>> {
    let decode =
        |reader: &mut ParquetRecordBatchReader| reader.take(count).map(|batch| batch.map_err(damaged)).collect();
    let parts: Vec<Vec<RecordBatch>> = readers.par_iter_mut().with_max_len(1).map(decode).collect::<Result<_>>()?;
    let join = |index: usize| {
        let own = Vec::from_iter(parts.iter().filter_map(|batches| batches.get(index)));
        let columns = own.iter().flat_map(|batch| batch.columns()).cloned().collect();
        let options = RecordBatchOptions::new().with_row_count(own.first().map(|batch| batch.num_rows()));
        RecordBatch::try_new_with_options(schema.clone(), columns, &options)
            .map_err(|_| damaged("its columns differ in their numbers of rows"))
    };
    (0..parts.iter().map(Vec::len).max().unwrap_or(0)).map(join).collect()
}

fn load_metadata(source: &Source) -> std::result::Result<ArrowReaderMetadata, ParquetError> {
    // Statistics are never used, and some writers get them wrong.
    let options = ArrowReaderOptions::new()
        .with_column_stats_policy(SkipAll)
        .with_encoding_stats_policy(SkipAll)
        .with_size_stats_policy(SkipAll);
    let metadata = ArrowReaderMetadata::load(source, options.clone())?;
    let (file, groups) = (metadata.metadata().file_metadata(), metadata.metadata().row_groups());
    let rows = groups.iter().map(|group| group.num_rows()).fold(0, i64::saturating_add);
    if file.num_rows() >= rows {
        return Ok(metadata);
    }
    // Old writers leave the file's own count at 0, and the library would then read nothing.
    let file = FileMetaData::new(
        file.version(),
        rows,
        None,
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        None,
    );
    ArrowReaderMetadata::try_new(Arc::new(ParquetMetaData::new(file, groups.to_vec())), options)
}

/// INT96 timestamps are read as nanoseconds, which wrap around silently outside the years 1678 to 2261.
/// A column with such a value is read as microseconds instead.
fn widen_old_timestamps(
    source: &Source,
    metadata: ArrowReaderMetadata,
) -> std::result::Result<ArrowReaderMetadata, ParquetError> {
    let leaves = metadata.parquet_schema();
    let with_micros = |roots: &[usize]| {
        let field = |(index, field): (usize, &Arc<Field>)| match field.data_type() {
            DataType::Timestamp(_, zone) if roots.contains(&index) => {
                Field::clone(field).with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
            }
            _ => Field::clone(field),
        };
        let schema = Schema::new(metadata.schema().fields().iter().enumerate().map(field).collect::<Vec<_>>());
        ArrowReaderMetadata::try_new(
            metadata.metadata().clone(),
            ArrowReaderOptions::new().with_schema(Arc::new(schema)),
        )
    };
    let mut wide = Vec::new();
    for leaf in (0..leaves.num_columns()).filter(|leaf| {
        leaves.column(*leaf).physical_type() == PhysicalType::INT96 && leaves.get_column_root(*leaf).is_primitive()
    }) {
        let root = leaves.get_column_root_idx(leaf);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(source.clone(), with_micros(&[root])?);
        for batch in builder.with_projection(ProjectionMask::leaves(leaves, [leaf])).build()? {
            let batch = batch?;
            let micros = batch.column(0).as_primitive_opt::<TimestampMicrosecondType>();
            if micros.is_some_and(|micros| micros.iter().flatten().any(|value| value.checked_mul(1000).is_none())) {
                wide.push(root);
                break;
            }
        }
    }
    if wide.is_empty() { Ok(metadata) } else { with_micros(&wide) }
}

#[derive(Clone)]
struct Source(Arc<dyn Blob>);

impl Length for Source {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Source {
    type T = BufReader<BlobReader>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(1024, BlobReader::new(self.0.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if length as u64 > self.len().saturating_sub(start).min(limits::IN_MEMORY_BYTES) {
            return Err(ParquetError::EOF(format!(
                "a page of {} runs past the end of the file or the limit",
                HumanBytes(length as u64)
            )));
        }
        let mut bytes = vec![0; length];
        BlobReader::new(self.0.clone(), start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
