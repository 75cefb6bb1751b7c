//! Parquet output. Rows are encoded in waves, each column on its own task, while the next wave is being decoded and
//! the last row group is being written.

mod bounds;
mod chunk;
mod dictionary;
mod groups;
mod packing;
mod plain;
mod steps;
#[cfg(test)]
mod tests;

use std::io::{self, BufWriter, Write};
use std::thread::JoinHandle;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::errors::{ParquetError, Result};
use parquet::file::writer::SerializedFileWriter;

use super::Encoder;
use super::synced::EagerFile;
use crate::cpu::Ordered;
use groups::{Group, Groups};

/// Of Arrow data. With more threads, a wave has more pages of each column.
const WAVE_BYTES_PER_THREAD: usize = 3 << 20;
const MOST_WAVE_BYTES: usize = 48 << 20;
const BUFFER_BYTES: usize = 256 << 10;

type FileWriter = Box<SerializedFileWriter<BufWriter<EagerFile>>>;

fn to_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast::<io::Error>().map_or_else(io::Error::other, |error| *error),
        other => io::Error::other(other),
    }
}

fn failed_before() -> ParquetError {
    ParquetError::General("the writing has failed before".into())
}

enum Output {
    /// Many outputs are dropped unused, and starting one costs time for each column.
    Unstarted(EagerFile),
    /// On a thread of its own, so that a slow disk holds up no thread of the CPU pool.
    Writing(JoinHandle<Result<FileWriter>>),
}

pub(super) struct ParquetEncoder {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    bytes: usize,
    wave: Ordered<Result<(Box<Groups>, Vec<Group>)>>,
    /// `None` once it has failed.
    output: Option<Output>,
}

impl ParquetEncoder {
    pub fn new(file: EagerFile, schema: SchemaRef) -> Self {
        Self { schema, batches: Vec::new(), bytes: 0, wave: Ordered::new(0), output: Some(Output::Unstarted(file)) }
    }

    fn take_writer(&mut self) -> Result<FileWriter> {
        match self.output.take().ok_or_else(failed_before)? {
            Output::Unstarted(file) => {
                let file = BufWriter::with_capacity(BUFFER_BYTES, file);
                let writer = ArrowWriter::try_new(file, self.schema.clone(), Some(groups::properties().build()))?;
                Ok(Box::new(writer.into_serialized_writer()?.0))
            }
            Output::Writing(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        }
    }

    /// Waits for the wave before, starts the next, and gives the row groups that the one before has ended.
    fn start_wave(&mut self, is_last: bool) -> Result<Vec<Group>> {
        let (mut groups, ended) = match self.wave.pop() {
            Some(wave) => wave.inspect_err(|_| self.output = None)?,
            None => (Box::new(Groups::new(self.schema.clone())?), Vec::new()),
        };
        let batches = std::mem::take(&mut self.batches);
        let encode = move || groups.add(batches, is_last).map(|ended| (groups, ended));
        self.wave.push(std::mem::take(&mut self.bytes), encode);
        Ok(ended)
    }

    fn start_writing(&mut self, groups: Vec<Group>) -> Result<()> {
        if !groups.is_empty() {
            let writer = self.take_writer()?;
            self.output = Some(Output::Writing(std::thread::Builder::new().spawn(move || append(writer, groups))?));
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let ended = self.start_wave(true)?;
        let writer = append(self.take_writer()?, ended)?;
        let mut writer = append(writer, self.wave.pop().ok_or_else(failed_before)??.1)?;
        writer.finish()?;
        writer.inner_mut().flush()?;
        let leaves = writer.schema_descr().num_columns();
        state_usual_column_orders(writer.inner_mut().get_mut(), leaves)?;
        Ok(writer.inner_mut().get_mut().finish()?)
    }
}

fn append(mut writer: FileWriter, groups: Vec<Group>) -> Result<FileWriter> {
    groups.into_iter().try_for_each(|group| group.append_to(&mut writer))?;
    Ok(writer)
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
        self.batches.extend((batch.num_rows() > 0).then_some(batch));
        if self.bytes < (WAVE_BYTES_PER_THREAD * rayon::current_num_threads()).min(MOST_WAVE_BYTES) {
            return Ok(());
        }
        self.start_wave(false).and_then(|ended| self.start_writing(ended)).map_err(to_io)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.close().map_err(to_io)
    }
}
