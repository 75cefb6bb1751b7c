//! The dictionary of a column chunk whose values repeat. Each value is looked up as one integer.

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use xxhash_rust::xxh3::xxh3_64;

use super::packing::{push_bits, push_varint};
use super::plain::{Kind, add_validity, words};

const MOST_VALUES: usize = u16::MAX as usize;
/// Steps take about one bit more than keys, which counts only where there are few values.
const MOST_INTEGERS: usize = 16;
const MOST_BYTES: usize = 1 << 20;
/// If next to none of so many rows repeat a value, there will be too many.
const TRIAL_ROWS: usize = 8192;
/// Marks the fingerprint of a value that is too long to be its own.
const HASHED: u128 = 0xff << 120;

/// Keeps the first so many bytes.
static MASKS: [u128; 16] = {
    let (mut masks, mut length) = ([0; 16], 0);
    while length < 16 {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

pub(super) struct Dictionary {
    kind: Kind,
    /// The values, in the plain encoding.
    page: Vec<u8>,
    starts: Vec<u32>,
    fingerprints: Vec<u128>,
    /// Open addressing; a key plus one, or 0.
    slots: Vec<u16>,
    /// Of the rows that are not null.
    keys: Vec<u16>,
    valid: BooleanBufferBuilder,
}

impl Dictionary {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            page: Vec::new(),
            starts: Vec::new(),
            fingerprints: Vec::new(),
            slots: vec![0; 256],
            keys: Vec::new(),
            valid: BooleanBufferBuilder::new(0),
        }
    }

    pub fn memory_size(&self) -> usize {
        self.page.len() + 20 * self.starts.len() + 2 * (self.slots.len() + self.keys.len()) + self.valid.len() / 8
    }

    /// Whether enough values repeat for the dictionary to pay.
    pub fn is_worthwhile(&self) -> bool {
        self.count() * 4 <= self.keys.len() * 3 && (self.count() > 0 || self.kind == Kind::Text)
    }

    /// Adds all the rows, or none if the dictionary has no room for their values, or is not likely to.
    pub fn add(&mut self, array: &ArrayRef) -> bool {
        let before = self.keys.len();
        if before >= TRIAL_ROWS && self.count() * 100 > before * 97 {
            return false;
        }
        let mut keys = std::mem::take(&mut self.keys);
        keys.resize(before + array.len() - array.null_count(), 0);
        let added = match array.nulls() {
            Some(nulls) => self.look_up(array, nulls.valid_indices(), &mut keys[before..]),
            None => self.look_up(array, 0..array.len(), &mut keys[before..]),
        };
        self.keys = keys;
        match added {
            Some(()) => add_validity(array, &mut self.valid),
            None => self.keys.truncate(before),
        }
        added.is_some()
    }

    fn look_up(&mut self, array: &ArrayRef, rows: impl Iterator<Item = usize>, keys: &mut [u16]) -> Option<()> {
        match self.kind {
            Kind::Int32 => self.look_up_numbers::<4>(array, rows, keys),
            Kind::Int64 | Kind::Float => self.look_up_numbers::<8>(array, rows, keys),
            Kind::Text => {
                let (text, offsets) = (array.as_string::<i32>().value_data(), array.as_string::<i32>().value_offsets());
                for (row, key) in rows.zip(keys) {
                    *key = self.text_key(text, offsets[row] as usize, (offsets[row + 1] - offsets[row]) as usize)?;
                }
                Some(())
            }
        }
    }

    fn look_up_numbers<const WIDTH: usize>(
        &mut self,
        array: &ArrayRef,
        rows: impl Iterator<Item = usize>,
        keys: &mut [u16],
    ) -> Option<()> {
        let data = array.to_data();
        let values = words::<WIDTH>(&data);
        for (row, key) in rows.zip(keys) {
            let mut fingerprint = [0; 16];
            fingerprint[..WIDTH].copy_from_slice(&values[row]);
            *key = self.key(u128::from_le_bytes(fingerprint), &values[row])?;
        }
        Some(())
    }

    /// Reads the tables through, if `rows` will touch most of them. With many columns they have left the cache since
    /// their last turn, and reading in order is far quicker than missing at random.
    pub fn warm(&self, rows: usize) {
        if rows > self.fingerprints.len() / 4 {
            let slots = self.slots.iter().step_by(32).fold(0, |sum, slot| sum ^ slot);
            std::hint::black_box((
                slots,
                self.fingerprints.iter().step_by(4).fold(0, |sum, fingerprint| sum ^ *fingerprint as u64),
            ));
        }
    }

    #[inline(always)]
    fn text_key(&mut self, text: &[u8], start: usize, length: usize) -> Option<u16> {
        let value = &text[start..start + length];
        let short = |block: [u8; 16]| u128::from_le_bytes(block) & MASKS[length % 16] | (length as u128) << 120;
        let fingerprint = match text[start..].first_chunk::<16>() {
            _ if length > 15 => HASHED | u128::from(xxh3_64(value)),
            Some(block) => short(*block),
            None => short(std::array::from_fn(|index| value.get(index).copied().unwrap_or(0))),
        };
        self.key(fingerprint, value)
    }

    #[inline(always)]
    fn key(&mut self, fingerprint: u128, value: &[u8]) -> Option<u16> {
        let mut slot = self.first_slot(fingerprint);
        loop {
            let Some(key) = self.slots[slot].checked_sub(1) else { return self.insert(slot, fingerprint, value) };
            if self.fingerprints[usize::from(key)] == fingerprint
                && (value.len() <= 15 || self.plain(key)[4..] == *value)
            {
                return Some(key);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
    }

    #[inline(always)]
    fn first_slot(&self, fingerprint: u128) -> usize {
        let product = u128::from(fingerprint as u64 ^ 0x9e37_79b9_7f4a_7c15)
            * u128::from((fingerprint >> 64) as u64 ^ 0xd6e8_feb8_6659_fd93);
        ((product as u64 ^ (product >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
            & (self.slots.len() - 1)
    }

    #[inline(never)]
    fn insert(&mut self, slot: usize, fingerprint: u128, value: &[u8]) -> Option<u16> {
        let most = if matches!(self.kind, Kind::Int32 | Kind::Int64) { MOST_INTEGERS } else { MOST_VALUES };
        if self.starts.len() == most || self.page.len() + value.len() > MOST_BYTES {
            return None;
        }
        self.starts.push(self.page.len() as u32);
        if self.kind == Kind::Text {
            self.page.extend_from_slice(&(value.len() as u32).to_le_bytes());
        }
        self.page.extend_from_slice(value);
        self.fingerprints.push(fingerprint);
        self.slots[slot] = self.starts.len() as u16;
        // A table that is mostly empty finds nearly every value at the first try.
        if self.starts.len() * 6 > self.slots.len() {
            self.slots = vec![0; self.slots.len() * 4];
            for (key, fingerprint) in self.fingerprints.iter().enumerate() {
                let mut slot = self.first_slot(*fingerprint);
                while self.slots[slot] != 0 {
                    slot = (slot + 1) & (self.slots.len() - 1);
                }
                self.slots[slot] = key as u16 + 1;
            }
        }
        Some(self.starts.len() as u16 - 1)
    }

    /// A value in the plain encoding.
    fn plain(&self, key: u16) -> &[u8] {
        let end = self.starts.get(usize::from(key) + 1).map_or(self.page.len(), |next| *next as usize);
        &self.page[self.starts[usize::from(key)] as usize..end]
    }

    pub fn count(&self) -> usize {
        self.starts.len()
    }

    /// All of them, in the plain encoding.
    pub fn values(&self) -> &[u8] {
        &self.page
    }

    /// A bit for each row, and a key for each bit that is set.
    pub fn keys(&self) -> (&[u8], &[u16]) {
        (self.valid.as_slice(), &self.keys)
    }

    /// The rows again, in the plain encoding.
    pub fn rows(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut keys = self.keys.iter();
        (0..self.valid.len()).map(move |row| Some(self.plain(*self.valid.get_bit(row).then(|| keys.next())??)))
    }

    /// Appends keys after their width, as bit-packed runs.
    pub fn push_keys(&self, keys: &[u16], out: &mut Vec<u8>) {
        // Some readers unpack a whole run at once, so runs stay short.
        const RUN: usize = 504;
        let width = (self.count().max(2) - 1).ilog2() + 1;
        out.push(width as u8);
        for run in keys.chunks(RUN) {
            let mut padded = [0; RUN];
            padded.iter_mut().zip(run).for_each(|(slot, key)| *slot = u32::from(*key));
            push_varint((run.len().div_ceil(8) as u64) << 1 | 1, out);
            push_bits(&padded[..run.len().next_multiple_of(8)], width, out);
        }
    }
}
