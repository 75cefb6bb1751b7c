//! Batches to staged files, one for each partition.

use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::{FolderSink, StagedFile};
use crate::cpu::Ordered;
use crate::diagnostic::Diagnostic;
use crate::sink::encode::{self, Encoder};
use crate::sink::partition::{Letters, Partitions, Spill};
use crate::sink::{FileKey, Format, Result, SinkError};

/// So many partitions are encoded at once, each with a row group in memory.
const MOST_ENCODERS: usize = 3;

pub(in crate::sink) struct Output<'a> {
    sink: &'a FolderSink,
    number: u64,
    /// Of the files, and where its columns are in the batches.
    pub schema: SchemaRef,
    columns: Vec<usize>,
    pub partitions: Partitions,
    /// Why the columns cannot be partitioned. They are only a guess until the commit, which is where this is said.
    fault: Option<String>,
    /// One for each partition, once the writing has ended.
    pub files: Vec<StagedFile<'a>>,
    /// The first partition's. Rows go straight to it until another partition has one.
    encoder: Option<Box<dyn Encoder>>,
    spill: Option<Spill>,
    pub rows: u64,
    /// It gets a file even without rows.
    needs_file: bool,
    /// A file was refused, so the output will be made again without it.
    spoiled: bool,
}

impl<'a> Output<'a> {
    pub fn new(sink: &'a FolderSink, number: u64, schema: &SchemaRef) -> Result<Self> {
        let wanted = &sink.options.partition_by;
        let letters = if wanted.is_empty() { Letters::All } else { sink.letters(number)? };
        let (mut partitions, fault) = match Partitions::new(wanted, schema, letters) {
            Ok(partitions) => (partitions, None),
            Err(fault) => (Partitions::default(), Some(fault)),
        };
        // A sink of the first release may have such folders already.
        partitions.refuses_empty_text = sink.options.format == Format::Parquet && letters == Letters::All;
        let columns: Vec<_> = (0..schema.fields().len()).filter(|column| !partitions.has_column(*column)).collect();
        let schema = Arc::new(schema.project(&columns).map_err(io::Error::other)?);
        let (files, encoder, spill, rows, needs_file, spoiled) = Default::default();
        Ok(Self { sink, number, schema, columns, partitions, fault, files, encoder, spill, rows, needs_file, spoiled })
    }

    /// `file` is the source file that the rows are from.
    pub fn write(&mut self, file: &FileKey, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows() as u64;
        if batch.num_rows() == 0 || self.fault.is_some() {
            return Ok(());
        }
        let (format, rows) = (self.sink.options.format, batch.project(&self.columns).map_err(io::Error::other)?);
        let assigned =
            encode::check(format, &rows).and_then(|()| self.partitions.assign(file, batch, encode::most_rows(format)));
        let numbers = assigned.map_err(|reason| self.refuse(file, reason))?;
        if self.spoiled {
            return Ok(());
        }
        let written = if numbers.is_empty() && self.spill.is_none() {
            self.first_encoder()?.write(rows)
        } else {
            self.set_aside(rows, &numbers)
        };
        written.map_err(|error| self.sink.write_failed(error))
    }

    pub fn refuse(&mut self, file: &FileKey, reason: Diagnostic) -> SinkError {
        self.partitions.forget(file);
        self.spoiled = true;
        SinkError::Unfit(reason)
    }

    fn set_aside(&mut self, rows: RecordBatch, numbers: &[u32]) -> io::Result<()> {
        let spill = self.spill.take().map_or_else(|| Spill::new(&self.sink.scratch), Ok);
        let pushed = spill.and_then(|spill| self.spill.insert(spill).push(rows, numbers, self.partitions.all.len()));
        pushed.map_err(|error| self.scratch_failed(error))
    }

    fn scratch_failed(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("while sorting rows in {}: {error}", self.sink.scratch.display()))
    }

    fn first_encoder(&mut self) -> Result<&mut Box<dyn Encoder>> {
        let encoder = match self.encoder.take() {
            Some(encoder) => encoder,
            None => {
                let (staged, file) = StagedFile::create(self.sink, self.number)?;
                self.files.push(staged);
                encode::encoder(&self.sink.options, file, self.schema.clone(), &self.sink.scratch)?
            }
        };
        Ok(self.encoder.insert(encoder))
    }

    /// Makes sure of a file, so that readers find the columns even where there are no rows.
    pub fn ensure_file(&mut self) -> Result<()> {
        if self.partitions.all.is_empty() {
            self.needs_file = true;
            self.partitions.null().map_err(SinkError::Inconsistent)?;
            self.first_encoder()?;
        }
        Ok(())
    }

    /// Ends the writing.
    pub fn finish(&mut self) -> Result<()> {
        let (sink, failed) = (self.sink, |error| self.sink.write_failed(error));
        let spilled = self.spill.take().filter(|_| !self.spoiled).map(Spill::finish).transpose();
        let mut spilled = spilled.map_err(|error| self.scratch_failed(error))?.unwrap_or_default().into_iter();
        if let Some(mut encoder) = self.encoder.take() {
            spilled.next().map_or(Ok(()), |rows| rows.read(|batch| encoder.write(batch))).map_err(failed)?;
            encoder.finish().map_err(failed)?;
        }
        let mut encoding = Ordered::per_thread(1, MOST_ENCODERS);
        for rows in spilled {
            let (staged, file) = StagedFile::create(sink, self.number)?;
            self.files.push(staged);
            let (options, schema, scratch) = (sink.options.clone(), self.schema.clone(), sink.scratch.clone());
            encoding.push(1, move || {
                let mut encoder = encode::encoder(&options, file, schema, &scratch)?;
                rows.read(|batch| encoder.write(batch)).and_then(|()| encoder.finish())
            });
            std::iter::from_fn(|| encoding.pop_due()).try_for_each(|encoded| encoded.map_err(failed))?;
        }
        std::iter::from_fn(|| encoding.pop()).try_for_each(|encoded| encoded.map_err(failed))
    }

    /// Whether what was written may be committed.
    pub fn check(&self) -> Result<()> {
        match &self.fault {
            Some(fault) if self.rows > 0 || self.needs_file => Err(SinkError::inconsistent(fault, "")),
            _ if self.spoiled => Err(SinkError::inconsistent("the output has rows of a file that was refused", "")),
            _ => Ok(()),
        }
    }
}
