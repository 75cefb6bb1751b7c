//! What a merge knows of each row, sorted by key in flat memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;

use crate::sink::MergeOptions;
use crate::sink::delta::columns::{self, TableColumn};
use crate::sink::merge::{RowHasher, push_rank};
use crate::sink::value::Reader;

/// Each is sorted by itself, so this many times the memory of one can be merged.
const BUCKETS: usize = 256;
const BUFFERED_BYTES: usize = 32 << 20;
/// Of a row that no delivery has written.
pub const NO_MARK: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// A row of the load, and one that deletes its key.
    #[default]
    New,
    Deletion,
    /// A row of the table, and in a history one that is no longer current.
    Current,
    Closed,
    Tombstone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Version<'r> {
    pub key: u128,
    pub kind: Kind,
    /// Which staged delivery or which file of the table it is from, and which row it is among the load's or that file's.
    pub source: usize,
    pub row: usize,
    /// Its value of `_delivery`, if it is in the table.
    pub mark: u64,
    /// In a history: a hash of its values, and the last time that it has, in microseconds.
    pub digest: u64,
    pub since: i64,
    pub rank: &'r [u8],
}

impl<'r> Version<'r> {
    pub fn is_new(&self) -> bool {
        matches!(self.kind, Kind::New | Kind::Deletion)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.key.to_le_bytes());
        let Self { kind, source, row, mark, digest, since, rank, .. } = *self;
        for mut number in [kind as u64, source as u64, row as u64, mark, digest, since as u64, rank.len() as u64] {
            while number >= 0x80 {
                out.push(number as u8 | 0x80);
                number >>= 7;
            }
            out.push(number as u8);
        }
        out.extend_from_slice(rank);
    }

    fn read(bytes: &mut &'r [u8]) -> Option<Self> {
        let key = u128::from_le_bytes(bytes.split_off(..size_of::<u128>())?.try_into().ok()?);
        let mut numbers = [0; 7];
        for number in &mut numbers {
            for shift in (0..u64::BITS).step_by(7) {
                let byte = *bytes.split_off_first()?;
                *number |= u64::from(byte & 0x7f) << shift;
                if byte < 0x80 {
                    break;
                }
            }
        }
        let [kind, source, row, mark, digest, since, length] = numbers;
        let kind = *[Kind::New, Kind::Deletion, Kind::Current, Kind::Closed, Kind::Tombstone].get(kind as usize)?;
        let (source, row, rank) = (source as usize, row as usize, bytes.split_off(..length as usize)?);
        Some(Self { key, kind, source, row, mark, digest, since: since as i64, rank })
    }
}

/// The columns of the table that a version is made of: the key, then `order_by`, then those that a history compares.
pub struct Probe {
    pub columns: Vec<TableColumn>,
    keys: usize,
    compared_from: usize,
}

impl Probe {
    /// `job` has the names of the job's columns.
    pub fn new(options: &MergeOptions, job: &[&String], table: &[TableColumn]) -> Self {
        let compared = &job[..if options.keeps_history { options.compared(job.len()) } else { 0 }];
        let names = options.key.iter().chain(&options.order_by).chain(compared.iter().copied());
        let columns = Vec::from_iter(names.filter_map(|name| columns::find(table, name).cloned()));
        let keys = options.key.len().min(columns.len());
        Self { keys, compared_from: (keys + options.order_by.iter().len()).min(columns.len()), columns }
    }

    pub fn key(&self) -> &[TableColumn] {
        &self.columns[..self.keys]
    }

    /// Gives `each` the rows whose keys are `wanted`, with their positions. The batch starts with the probe's columns.
    pub fn versions(
        &self,
        options: &MergeOptions,
        batch: &RecordBatch,
        wanted: impl Fn(usize, u128) -> bool,
        mut each: impl FnMut(usize, Version),
    ) {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns()).take(self.columns.len());
        let readers = Vec::from_iter(columns.map(|(field, array)| Reader::new(field, array)));
        let (key, order_by, compared) =
            (&readers[..self.keys], &readers[self.keys..self.compared_from], &readers[self.compared_from..]);
        let (mut hasher, mut rank, mut scratch) = (RowHasher::for_keys(options), Vec::new(), Vec::new());
        for row in 0..batch.num_rows() {
            let key = hasher.hash(key, row);
            if wanted(row, key) {
                rank.clear();
                order_by.iter().for_each(|column| push_rank(column.get(row, &mut scratch), &mut rank));
                let digest = if compared.is_empty() { 0 } else { hasher.hash(compared, row) as u64 };
                each(row, Version { key, digest, rank: &rank, ..Version::default() });
            }
        }
    }
}

pub struct Versions {
    folder: PathBuf,
    buffers: Vec<Vec<u8>>,
    buffered: usize,
    file: Option<File>,
    length: u64,
    /// For each bucket, where its earlier pieces start in the file, and their lengths.
    pieces: Vec<Vec<(u64, usize)>>,
    pub count: usize,
}

impl Versions {
    pub fn new(scratch: &Path) -> Self {
        let (buffers, pieces) = (vec![Vec::new(); BUCKETS], vec![Vec::new(); BUCKETS]);
        Self { folder: scratch.to_owned(), buffers, buffered: 0, file: None, length: 0, pieces, count: 0 }
    }

    /// Call `relieve` now and then.
    pub fn push(&mut self, version: &Version) {
        let buffer = &mut self.buffers[version.key as usize % BUCKETS];
        let before = buffer.len();
        version.write(buffer);
        (self.buffered, self.count) = (self.buffered + buffer.len() - before, self.count + 1);
    }

    /// Takes versions that another thread has written.
    pub fn extend(&mut self, mut written: &[u8]) -> io::Result<()> {
        std::iter::from_fn(|| Version::read(&mut written)).for_each(|version| self.push(&version));
        self.relieve()
    }

    /// Moves to the disk what is in memory, if that is much.
    pub fn relieve(&mut self) -> io::Result<()> {
        if self.buffered >= BUFFERED_BYTES { self.spill() } else { Ok(()) }
    }

    pub fn spill(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok)?;
        for (buffer, pieces) in self.buffers.iter_mut().map(std::mem::take).zip(&mut self.pieces) {
            file.write_all_at(&buffer, self.length)?;
            pieces.push((self.length, buffer.len()));
            self.length += buffer.len() as u64;
        }
        (self.file, self.buffered) = (Some(file), 0);
        Ok(())
    }

    /// Gives `each` some of the versions at a time, in the order in which they came. Those of a key are together.
    fn for_buckets(&self, mut each: impl FnMut(Vec<Version>)) -> io::Result<()> {
        let mut bytes = Vec::new();
        for (buffer, pieces) in self.buffers.iter().zip(&self.pieces) {
            bytes.clear();
            for ((start, length), file) in pieces.iter().zip(self.file.iter().cycle()) {
                let end = bytes.len();
                bytes.resize(end + length, 0);
                file.read_exact_at(&mut bytes[end..], *start)?;
            }
            bytes.extend_from_slice(buffer);
            let mut rest = &bytes[..];
            each(std::iter::from_fn(|| Version::read(&mut rest)).collect());
        }
        Ok(())
    }

    /// Gives `each` the versions of one key at a time, in the order in which they came.
    pub fn for_keys(&self, mut each: impl FnMut(&[Version])) -> io::Result<()> {
        self.for_buckets(|mut versions| {
            versions.sort_by_key(|version| version.key);
            versions.chunk_by(|first, next| first.key == next.key).for_each(&mut each);
        })
    }

    pub fn filter(&self) -> io::Result<KeyFilter> {
        let mut filter = KeyFilter(vec![0; (self.count / 4).next_power_of_two().min(KeyFilter::MOST_WORDS)]);
        self.for_buckets(|versions| versions.iter().for_each(|version| filter.add(version.key)))?;
        Ok(filter)
    }
}

/// A Bloom filter, by which most of a table's rows are passed over.
pub struct KeyFilter(Vec<u64>);

impl KeyFilter {
    const MOST_WORDS: usize = 4 << 20;

    fn place(&self, key: u128) -> (usize, u64) {
        let bits = [8, 14, 20, 26].into_iter().fold(0, |bits, shift| bits | 1 << (key >> shift & 63));
        ((key >> 64) as usize & (self.0.len() - 1), bits)
    }

    fn add(&mut self, key: u128) {
        let (word, bits) = self.place(key);
        self.0[word] |= bits;
    }

    pub fn may_have(&self, key: u128) -> bool {
        let (word, bits) = self.place(key);
        self.0[word] & bits == bits
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn versions_come_back_by_key_and_in_order_whether_spilled_or_not() {
        let (mut random, folder) = (fastrand::Rng::with_seed(7), tempfile::tempdir().unwrap());
        let (keys, ranks) = (Vec::from_iter((0..500).map(|_| random.u128(..))), [&b""[..], b"a", &[0xff; 300]]);
        let (mut versions, mut expected) = (Versions::new(folder.path()), BTreeMap::<_, Vec<_>>::new());
        for row in 0..5000 {
            let (key, rank) = (keys[random.usize(..keys.len())], ranks[random.usize(..ranks.len())]);
            let kind =
                random.choice([Kind::New, Kind::Deletion, Kind::Current, Kind::Closed, Kind::Tombstone]).unwrap();
            let (mark, since) = (random.u64(..) >> random.u32(..64), random.i64(..));
            let version =
                Version { key, kind, source: random.usize(..9), row, mark, digest: random.u64(..), since, rank };
            versions.push(&version);
            expected.entry(key).or_default().push(version);
            if random.u32(..1500) == 0 {
                versions.spill().unwrap();
            }
        }
        let filter = versions.filter().unwrap();
        assert!(expected.keys().all(|key| filter.may_have(*key)));
        assert!((0..10_000).filter(|_| filter.may_have(random.u128(..))).count() < 100);
        versions.for_keys(|found| assert_eq!(found, expected.remove(&found[0].key).unwrap())).unwrap();
        assert!(expected.is_empty() && versions.file.is_some());
    }
}
