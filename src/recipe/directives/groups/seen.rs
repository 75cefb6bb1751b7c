//! The keys that `deduplicate` has seen: the latest in memory, and the others in sorted files.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;

use super::keys::ByKey;
use crate::recipe::definition::Room;

/// So many keys are read to find one.
const BLOCK_KEYS: usize = 128;
const KEY_BYTES: usize = size_of::<u128>();
const BUFFER_BYTES: usize = 128 << 10;

pub(super) struct Seen {
    latest: HashSet<u128, ByKey>,
    /// Each is at least twice as long as the next, so there are few.
    files: Vec<SortedKeys>,
    room: Room,
}

impl Seen {
    pub fn new(room: Room) -> Self {
        Self { latest: HashSet::default(), files: Vec::new(), room }
    }

    /// Says whether the key is new.
    #[inline]
    pub fn insert(&mut self, key: u128) -> io::Result<bool> {
        // The table is then full, and together with its keys in order it takes all the room.
        if self.latest.len() >= self.room.memory_bytes / (2 * KEY_BYTES) * 7 / 8 {
            self.set_aside()?;
        }
        for file in &self.files {
            if file.contains(key)? {
                return Ok(false);
            }
        }
        Ok(self.latest.insert(key))
    }

    fn set_aside(&mut self) -> io::Result<()> {
        let mut keys = Vec::from_iter(self.latest.drain());
        rayon::slice::ParallelSliceMut::par_sort_unstable(&mut keys[..]);
        let mut new = SortedKeys::write(keys.len(), keys.into_iter().map(Ok), &self.room)?;
        while let Some(old) = self.files.pop_if(|old| old.count <= new.count) {
            let count = old.count + new.count;
            let [mut first, mut second] = [old.read()?.peekable(), new.read()?.peekable()];
            let merged = std::iter::from_fn(|| match (first.peek(), second.peek()) {
                (Some(Ok(own)), Some(Ok(other))) if own > other => second.next(),
                (None, _) | (_, Some(Err(_))) => second.next(),
                _ => first.next(),
            });
            new = SortedKeys::write(count, merged, &self.room)?;
        }
        self.files.push(new);
        Ok(())
    }
}

struct SortedKeys {
    file: File,
    count: usize,
    /// Of each block.
    first_keys: Vec<u128>,
    /// A Bloom filter of a byte for each key, which saves the reading for 97 in 100 of the keys that are not there.
    filter: Vec<u64>,
}

impl SortedKeys {
    fn write(count: usize, keys: impl Iterator<Item = io::Result<u128>>, room: &Room) -> io::Result<Self> {
        let file = tempfile::tempfile_in(&room.scratch)?;
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, file.try_clone()?);
        let mut own = Self { file, count, first_keys: Vec::new(), filter: vec![0; count / 8 + 1] };
        for (index, key) in keys.enumerate() {
            let key = key?;
            let (word, bits) = own.place_in_filter(key);
            own.filter[word] |= bits;
            own.first_keys.extend(index.is_multiple_of(BLOCK_KEYS).then_some(key));
            out.write_all(&key.to_le_bytes())?;
        }
        out.flush().map(|()| own)
    }

    fn read(mut self) -> io::Result<impl Iterator<Item = io::Result<u128>>> {
        self.file.rewind()?;
        let (mut reader, mut bytes) = (BufReader::with_capacity(BUFFER_BYTES, self.file), [0; KEY_BYTES]);
        Ok((0..self.count).map(move |_| reader.read_exact(&mut bytes).map(|()| u128::from_le_bytes(bytes))))
    }

    #[inline(always)]
    fn place_in_filter(&self, key: u128) -> (usize, u64) {
        let bits = [0, 6, 12, 18].into_iter().fold(0, |bits, shift| bits | 1 << (key as u64 >> shift & 63));
        ((((key >> 64) * self.filter.len() as u128) >> 64) as usize, bits)
    }

    #[inline]
    fn contains(&self, key: u128) -> io::Result<bool> {
        let (word, bits) = self.place_in_filter(key);
        if self.filter[word] & bits != bits {
            return Ok(false);
        }
        let start = self.first_keys.partition_point(|first| *first <= key).saturating_sub(1) * BLOCK_KEYS;
        let block = &mut [[0; KEY_BYTES]; BLOCK_KEYS][..BLOCK_KEYS.min(self.count - start)];
        self.file.read_exact_at(block.as_flattened_mut(), (start * KEY_BYTES) as u64)?;
        Ok(block.binary_search_by_key(&key, |own| u128::from_le_bytes(*own)).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_on_disk_are_found_as_those_in_memory_are() {
        let (mut random, scratch) = (fastrand::Rng::with_seed(1), tempfile::tempdir().unwrap());
        let (mut seen, mut truth) =
            (Seen::new(Room { memory_bytes: 9000, ..Room::new(scratch.path()) }), HashSet::new());
        for _ in 0..30_000 {
            let key = xxhash_rust::xxh3::xxh3_128(&random.u16(..9000).to_le_bytes());
            assert_eq!(seen.insert(key).unwrap(), truth.insert(key));
        }
        assert!((2..=5).contains(&seen.files.len()) && seen.latest.len() < 300);
    }
}
