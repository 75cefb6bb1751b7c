//! Batches to encoded row groups.

use std::io::{self, Write};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::basic::Encoding;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, ColumnPath};
use rayon::prelude::*;

use super::chunk::{ChunkWriter, zstd};
use super::plain::Kind;
use super::steps::Steps;

/// A row group ends at this much encoded data in memory, or at this many rows.
const GROUP_BYTES: usize = 48 << 20;
const GROUP_ROWS: usize = 1 << 19;
/// A column that did not repeat is tried again after so many row groups, in case its data has changed.
const GROUPS_PER_TRIAL: usize = 16;
/// A wider table is mostly nulls, which the library keeps in less memory. Text needs its dictionary all the same.
const MOST_DENSE_COLUMNS: usize = 2048;

pub(super) fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(zstd())
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
        .set_data_page_row_count_limit(1 << 16)
}

pub(super) struct Group(Vec<Chunk>);

enum Chunk {
    Own(Bytes, ColumnCloseResult),
    Library(ArrowColumnChunk),
}

impl Group {
    pub fn append_to(self, file: &mut SerializedFileWriter<impl Write + Send>) -> Result<()> {
        let mut group = file.next_row_group()?;
        for chunk in self.0 {
            match chunk {
                Chunk::Own(bytes, result) => group.append_column(&bytes, result)?,
                Chunk::Library(chunk) => chunk.append_to_row_group(&mut group)?,
            }
        }
        group.close().map(drop)
    }
}

enum Column {
    Own(Box<OwnColumn>),
    /// With a writer for each leaf.
    Library(FieldRef, Vec<ArrowColumnWriter>),
}

struct OwnColumn {
    descriptor: ColumnDescPtr,
    kind: Kind,
    /// Set while the column is written as steps.
    steps: Option<Steps>,
    /// Its last chunk kept its dictionary.
    repeats: bool,
    chunk: Option<ChunkWriter>,
}

impl Column {
    /// Gives whether these rows end the writing as steps.
    fn gives_up_steps(&mut self, arrays: &[ArrayRef]) -> bool {
        let Self::Own(own) = self else { return false };
        own.steps.take_if(|steps| !arrays.iter().all(|array| steps.add(array))).is_some()
    }

    fn add(&mut self, mut arrays: Vec<ArrayRef>, is_trial: bool) -> Result<()> {
        match self {
            Self::Own(own) => {
                // Text has no encoding but the plain one that Spark 3.3 and fastparquet both read.
                let encoding = if own.steps.is_some() { Encoding::DELTA_BINARY_PACKED } else { Encoding::PLAIN };
                let start = || ChunkWriter::new(own.descriptor.clone(), own.kind, encoding, own.repeats || is_trial);
                own.chunk.get_or_insert_with(start).add(arrays)
            }
            Self::Library(field, writers) => {
                // The library's cost per call would outweigh the rows of small files and wide ones.
                if arrays.len() > 1 && arrays.iter().map(|array| array.len()).sum::<usize>() < 1024 * arrays.len() {
                    arrays = vec![arrow::compute::concat(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)))?];
                }
                arrays.into_iter().try_for_each(|array| {
                    writers.iter_mut().zip(compute_leaves(field, &array)?).try_for_each(|(to, leaf)| to.write(&leaf))
                })
            }
        }
    }

    fn memory_size(&self) -> usize {
        match self {
            Self::Own(own) => own.chunk.as_ref().map_or(0, ChunkWriter::memory_size),
            Self::Library(_, writers) => writers.iter().map(ArrowColumnWriter::memory_size).sum(),
        }
    }

    fn close(&mut self) -> Result<Vec<Chunk>> {
        match self {
            Self::Own(own) => {
                let closed = own.chunk.take().map(ChunkWriter::close).transpose()?;
                own.repeats = closed.iter().any(|(_, result)| result.metadata.dictionary_page_offset().is_some());
                Ok(Vec::from_iter(closed.map(|(bytes, result)| Chunk::Own(bytes, result))))
            }
            Self::Library(_, writers) => writers.drain(..).map(|writer| writer.close().map(Chunk::Library)).collect(),
        }
    }
}

pub(super) struct Groups {
    columns: Vec<Column>,
    /// Makes the library's writers, for the columns that have them and no others.
    factory: ArrowRowGroupWriterFactory,
    /// The column of each of those writers.
    owners: Vec<usize>,
    /// In the open row group.
    rows: usize,
    ended: usize,
}

/// The library gives writers only for a file, so this starts one that goes nowhere.
fn factory(schema: SchemaRef) -> Result<ArrowRowGroupWriterFactory> {
    // Building a dictionary that is then given up is the slowest way to write.
    let flat = schema.fields().iter().filter(|field| !field.data_type().is_nested());
    let properties = flat.fold(properties(), |properties, field| {
        let path = ColumnPath::new(vec![field.name().clone()]);
        properties.set_column_encoding(path.clone(), Encoding::PLAIN).set_column_dictionary_enabled(path, false)
    });
    let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true).with_properties(properties.build());
    Ok(ArrowWriter::try_new_with_options(io::sink(), schema, options)?.into_serialized_writer()?.1)
}

impl Groups {
    pub fn new(schema: SchemaRef) -> Result<Self> {
        let mut columns =
            Vec::from_iter(schema.fields().iter().map(|field| Column::Library(field.clone(), Vec::new())));
        let (leaves, mut owners) = (parquet::arrow::ArrowSchemaConverter::new().convert(&schema)?, Vec::new());
        for (leaf, descriptor) in leaves.columns().iter().cloned().enumerate() {
            let root = leaves.get_column_root_idx(leaf);
            let is_own = |kind: &Kind| *kind == Kind::Text || columns.len() <= MOST_DENSE_COLUMNS;
            match Kind::of(schema.field(root).data_type(), &descriptor).filter(is_own) {
                Some(kind) => {
                    let own = OwnColumn { descriptor, kind, steps: Steps::of(kind), repeats: true, chunk: None };
                    columns[root] = Column::Own(Box::new(own));
                }
                None => owners.push(root),
            }
        }
        let roots = Vec::from_iter(owners.chunk_by(usize::eq).map(|leaves| leaves[0]));
        Ok(Self { columns, factory: factory(schema.project(&roots)?.into())?, owners, rows: 0, ended: 0 })
    }

    /// Gives the row groups that have ended.
    pub fn add(&mut self, batches: Vec<RecordBatch>, is_last: bool) -> Result<Vec<Group>> {
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let of_column = |index| Vec::from_iter(batches.iter().map(|batch| batch.column(index).clone()));
        let arrays = Vec::from_iter((0..self.columns.len()).map(of_column));
        // Each array is now freed as soon as it is encoded.
        drop(batches);
        let mut ended = Vec::new();
        let columns = self.columns.par_iter_mut().zip(&arrays);
        if columns.map(|(column, arrays)| column.gives_up_steps(arrays)).reduce(|| false, |one, other| one | other) {
            ended.extend(self.end_group()?);
        }
        if self.rows == 0 && rows > 0 {
            for (writer, owner) in self.factory.create_column_writers(self.ended)?.into_iter().zip(&self.owners) {
                if let Column::Library(_, writers) = &mut self.columns[*owner] {
                    writers.push(writer);
                }
            }
        }
        if rows > 0 {
            let (is_trial, per_task) = (self.ended.is_multiple_of(GROUPS_PER_TRIAL), self.columns_per_task());
            let columns = self.columns.par_iter_mut().zip(arrays).with_max_len(per_task);
            columns.try_for_each(|(column, arrays)| column.add(arrays, is_trial))?;
            self.rows += rows;
        }
        if is_last
            || self.rows >= GROUP_ROWS
            || self.columns.iter().map(Column::memory_size).sum::<usize>() >= GROUP_BYTES
        {
            ended.extend(self.end_group()?);
        }
        Ok(ended)
    }

    fn columns_per_task(&self) -> usize {
        self.columns.len().div_ceil(64)
    }

    fn end_group(&mut self) -> Result<Option<Group>> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(None);
        }
        self.ended += 1;
        let per_task = self.columns_per_task();
        let chunks =
            self.columns.par_iter_mut().with_max_len(per_task).map(Column::close).collect::<Result<Vec<_>>>()?;
        Ok(Some(Group(chunks.into_iter().flatten().collect())))
    }
}
