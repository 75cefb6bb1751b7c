//! Exact sets of a column's values.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, UInt64Type};
use foldhash::HashMap;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

static HASHER: LazyLock<foldhash::fast::RandomState> = LazyLock::new(Default::default);

/// An array's values, in a form that is equal where they are. Only keys of one type may be compared.
pub(super) enum Keys {
    Numbers(Int64Array),
    /// With the hash of each.
    Bytes(BinaryArray, Vec<u32>),
}

#[derive(Clone, Copy)]
pub(super) enum Key<'a> {
    Number(i64),
    Bytes(&'a [u8], u32),
}

impl Keys {
    /// `None` for nested values.
    pub fn of(array: &ArrayRef) -> Option<Self> {
        Some(match array.data_type() {
            DataType::Utf8 => Self::hashed(array.as_string::<i32>().clone().into()),
            DataType::Binary => Self::hashed(array.as_binary().clone()),
            DataType::UInt64 => Self::Numbers(array.as_primitive::<UInt64Type>().unary(u64::cast_signed)),
            // Adding zero turns -0 into 0.
            DataType::Float64 => {
                Self::Numbers(array.as_primitive::<Float64Type>().unary(|value| (value + 0.0).to_bits().cast_signed()))
            }
            DataType::Decimal128(..=18, _) => {
                Self::Numbers(array.as_primitive::<Decimal128Type>().unary(|value| value as i64))
            }
            DataType::Decimal128(..) => {
                let values = array.as_primitive::<Decimal128Type>().iter();
                Self::hashed(values.map(|value| value.map(i128::to_le_bytes)).collect())
            }
            nested if nested.is_nested() => return None,
            _ => Self::Numbers(cast(array, &DataType::Int64).ok()?.as_primitive::<Int64Type>().clone()),
        })
    }

    fn hashed(values: BinaryArray) -> Self {
        let hasher = &*HASHER;
        let hashes = (0..values.len()).map(|row| hasher.hash_one(values.value(row)) as u32).collect();
        Self::Bytes(values, hashes)
    }

    /// `None` for a null.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<Key<'_>> {
        match self {
            Self::Numbers(values) => values.is_valid(row).then(|| Key::Number(values.value(row))),
            Self::Bytes(values, hashes) => values.is_valid(row).then(|| Key::Bytes(values.value(row), hashes[row])),
        }
    }
}

#[derive(Default)]
pub(super) struct KeySet {
    /// A bit for each of 64 neighbours, so that millions of ids that count up stay in a core's cache.
    numbers: HashMap<i64, u64>,
    /// Each key's hash, and its place in `bytes`. With the hash at hand, the table grows without reading a key.
    entries: HashTable<(u32, u32)>,
    /// Each key, after its length.
    bytes: Vec<u8>,
}

/// The table takes its buckets from a hash's low bits, and its tags from the high ones.
#[inline(always)]
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

#[inline(always)]
fn is_entry_of<'a>(bytes: &'a [u8], key: &'a [u8], hash: u32) -> impl Fn(&(u32, u32)) -> bool + 'a {
    move |&(own_hash, start)| {
        let is_key = |(length, rest): (&[u8; 4], &[u8])| rest[..u32::from_le_bytes(*length) as usize] == *key;
        own_hash == hash && bytes[start as usize..].split_first_chunk().is_some_and(is_key)
    }
}

impl KeySet {
    #[inline(always)]
    pub fn contains(&self, key: Key) -> bool {
        match key {
            Key::Number(number) => self.numbers.get(&(number >> 6)).is_some_and(|bits| bits >> (number & 63) & 1 == 1),
            Key::Bytes(key, hash) => self.entries.find(widened(hash), is_entry_of(&self.bytes, key, hash)).is_some(),
        }
    }

    /// Says whether the key is new. The caller keeps [`Self::size`] below 4 GiB.
    #[inline(always)]
    pub fn insert(&mut self, key: Key) -> bool {
        match key {
            Key::Number(number) => {
                let bits = self.numbers.entry(number >> 6).or_default();
                std::mem::replace(bits, *bits | 1 << (number & 63)) != *bits
            }
            Key::Bytes(key, hash) => {
                let entry =
                    self.entries.entry(widened(hash), is_entry_of(&self.bytes, key, hash), |own| widened(own.0));
                let Entry::Vacant(entry) = entry else { return false };
                entry.insert((hash, self.bytes.len() as u32));
                self.bytes.extend_from_slice(&(key.len() as u32).to_le_bytes());
                self.bytes.extend_from_slice(key);
                true
            }
        }
    }

    pub fn remove(&mut self, key: Key) {
        match key {
            Key::Number(number) => *self.numbers.entry(number >> 6).or_default() &= !(1 << (number & 63)),
            Key::Bytes(key, hash) => {
                if let Ok(entry) = self.entries.find_entry(widened(hash), is_entry_of(&self.bytes, key, hash)) {
                    entry.remove();
                }
            }
        }
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        self.numbers.capacity() * 20 + self.entries.allocation_size() + self.bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_is_exact_even_where_hashes_are_equal() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut set, mut numbers, mut texts) =
            (KeySet::default(), foldhash::HashSet::default(), foldhash::HashSet::default());
        for _ in 0..20_000 {
            let number = random.i64(-200..200).wrapping_add(random.choice([0, i64::MAX]).unwrap());
            let text: Vec<_> = (0..random.usize(0..6)).map(|_| random.u8(0..3)).collect();
            let keys = [Key::Number(number), Key::Bytes(&text, text.len() as u32 % 2)];
            assert_eq!(keys.map(|key| set.contains(key)), [numbers.contains(&number), texts.contains(&text)]);
            if random.bool() {
                assert_eq!(keys.map(|key| set.insert(key)), [numbers.insert(number), texts.insert(text.clone())]);
            } else {
                keys.into_iter().for_each(|key| set.remove(key));
                _ = (numbers.remove(&number), texts.remove(&text));
            }
        }
    }
}
