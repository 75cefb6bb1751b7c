//! Rows of many partitions, sorted into one scratch file, so that neither memory nor open files grow with their number.
//!
//! The file is a sequence of pieces, each with some rows of one partition. A piece starts with its length and with
//! the place of that partition's piece before it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use crate::cpu::Ordered;

/// So much is sorted at a time: little enough to stay in the CPU's cache, unless the pieces would be tiny.
const RUN_BYTES: std::ops::RangeInclusive<usize> = 2 << 20..=16 << 20;
const PIECE_BYTES: usize = 32 << 10;
const NO_PIECE: u64 = u64::MAX;

type Run = Vec<(usize, Vec<u8>)>;

pub(in crate::sink) struct Spill {
    file: BufWriter<File>,
    length: u64,
    last_pieces: Vec<u64>,
    batches: Vec<RecordBatch>,
    /// The partition of each row of `batches`.
    numbers: Vec<u32>,
    bytes: usize,
    sorting: Ordered<Result<Run, ArrowError>>,
}

impl Spill {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let file = BufWriter::with_capacity(64 << 10, tempfile::tempfile_in(folder)?);
        let (last_pieces, batches, numbers) = Default::default();
        Ok(Self {
            file,
            length: 0,
            last_pieces,
            batches,
            numbers,
            bytes: 0,
            sorting: Ordered::per_thread(4 << 20, 16 << 20),
        })
    }

    /// Rows that `numbers` leaves out are in the first of the `partitions` so far.
    pub fn push(&mut self, batch: RecordBatch, numbers: &[u32], partitions: usize) -> io::Result<()> {
        self.last_pieces.resize(partitions, NO_PIECE);
        let end = self.numbers.len() + batch.num_rows();
        self.numbers.extend(numbers);
        self.numbers.resize(end, 0);
        self.bytes += batch.get_array_memory_size() + 8 * batch.num_rows();
        self.batches.push(batch);
        if self.bytes >= (partitions * PIECE_BYTES).clamp(*RUN_BYTES.start(), *RUN_BYTES.end()) {
            self.start_run();
        }
        while let Some(run) = self.sorting.pop_due() {
            self.append(run.map_err(io::Error::other)?)?;
        }
        Ok(())
    }

    fn start_run(&mut self) {
        let (batches, numbers) = (std::mem::take(&mut self.batches), std::mem::take(&mut self.numbers));
        let partitions = self.last_pieces.len();
        self.sorting.push(std::mem::take(&mut self.bytes), move || sort(batches, &numbers, partitions));
    }

    fn append(&mut self, run: Run) -> io::Result<()> {
        for (partition, piece) in run {
            let before = std::mem::replace(&mut self.last_pieces[partition], self.length);
            self.file.write_all([(piece.len() as u64).to_le_bytes(), before.to_le_bytes()].as_flattened())?;
            self.file.write_all(&piece)?;
            self.length += 16 + piece.len() as u64;
        }
        Ok(())
    }

    /// The rows of each partition.
    pub fn finish(mut self) -> io::Result<Vec<Spilled>> {
        self.start_run();
        while let Some(run) = self.sorting.pop() {
            self.append(run.map_err(io::Error::other)?)?;
        }
        let file = Arc::new(self.file.into_inner()?);
        Ok(self.last_pieces.into_iter().map(|last_piece| Spilled { file: file.clone(), last_piece }).collect())
    }
}

fn sort(batches: Vec<RecordBatch>, numbers: &[u32], partitions: usize) -> Result<Run, ArrowError> {
    let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(Run::new()) };
    let all = concat_batches(&schema, &batches)?;
    drop(batches);
    let mut rows = vec![Vec::new(); partitions];
    (0u32..).zip(numbers).for_each(|(row, number)| rows[*number as usize].push(row));
    let piece = |(partition, rows): (usize, Vec<u32>)| {
        let batch = take_record_batch(&all, &UInt32Array::from(rows))?;
        let mut writer = StreamWriter::try_new(Vec::with_capacity(batch.get_array_memory_size()), &schema)?;
        writer.write(&batch)?;
        Ok((partition, writer.into_inner()?))
    };
    rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()).map(piece).collect()
}

/// The rows of one partition.
pub(in crate::sink) struct Spilled {
    file: Arc<File>,
    last_piece: u64,
}

impl Spilled {
    /// In the order in which they came.
    pub fn read(&self, mut each: impl FnMut(RecordBatch) -> io::Result<()>) -> io::Result<()> {
        let (mut pieces, mut at) = (Vec::new(), self.last_piece);
        while at != NO_PIECE {
            let mut head = [[0; 8]; 2];
            self.file.read_exact_at(head.as_flattened_mut(), at)?;
            let [length, before] = head.map(u64::from_le_bytes);
            pieces.push((at + 16, length as usize));
            at = before;
        }
        for (at, length) in pieces.into_iter().rev() {
            let mut piece = MutableBuffer::from_len_zeroed(length);
            self.file.read_exact_at(&mut piece, at)?;
            StreamDecoder::new()
                .decode(&mut Buffer::from(piece))
                .map_err(io::Error::other)?
                .map(&mut each)
                .transpose()?;
        }
        Ok(())
    }
}
