//! A Parquet column chunk of text that repeats. Writing it here takes a third of the library's time, because each
//! value is looked up as one integer and the statistics come from the dictionary alone.

use arrow::array::{Array, BooleanBufferBuilder, StringArray};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use xxhash_rust::xxh3::xxh3_64;

const MOST_VALUES: usize = u16::MAX as usize;
const MOST_BYTES: usize = 1 << 20;
/// A multiple of 8, so that each page's validity bits start a byte.
const PAGE_ROWS: usize = 1 << 17;
const STATISTIC_BYTES: usize = 64;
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

pub(super) struct DictionaryColumn {
    /// The dictionary page: each value after its length.
    page: Vec<u8>,
    starts: Vec<u32>,
    fingerprints: Vec<u128>,
    /// Open addressing; a key plus one, or 0.
    slots: Vec<u16>,
    /// Of the rows that are not null.
    keys: Vec<u16>,
    valid: BooleanBufferBuilder,
}

impl DictionaryColumn {
    pub fn new() -> Self {
        Self {
            page: Vec::new(),
            starts: Vec::new(),
            fingerprints: Vec::new(),
            slots: vec![0; 64],
            keys: Vec::new(),
            valid: BooleanBufferBuilder::new(0),
        }
    }

    pub fn memory_size(&self) -> usize {
        self.page.len() + 20 * self.starts.len() + 2 * (self.slots.len() + self.keys.len()) + self.valid.len() / 8
    }

    /// Whether enough values repeat for the dictionary to pay.
    pub fn is_worthwhile(&self) -> bool {
        self.starts.len() * 4 <= self.keys.len() * 3
    }

    /// Adds all the rows, or none if the dictionary has no room for their values.
    pub fn add(&mut self, array: &StringArray) -> bool {
        let (before, text) = (self.keys.len(), array.value_data());
        let mut keys = std::mem::take(&mut self.keys);
        let offsets = array.value_offsets();
        keys.resize(before + array.len() - array.null_count(), 0);
        let added = match array.nulls() {
            Some(nulls) => {
                self.look_up(text, nulls.valid_indices().map(|row| &offsets[row..row + 2]), &mut keys[before..])
            }
            None => self.look_up(text, offsets.windows(2), &mut keys[before..]),
        };
        self.keys = keys;
        match (added, array.nulls()) {
            (None, _) => self.keys.truncate(before),
            (_, Some(nulls)) => self.valid.append_buffer(nulls.inner()),
            (_, None) => self.valid.append_n(array.len(), true),
        }
        added.is_some()
    }

    fn look_up<'a>(&mut self, text: &[u8], ends: impl Iterator<Item = &'a [i32]>, keys: &mut [u16]) -> Option<()> {
        for (ends, key) in ends.zip(keys) {
            *key = self.key(text, ends[0] as usize, (ends[1] - ends[0]) as usize)?;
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
    fn key(&mut self, text: &[u8], start: usize, length: usize) -> Option<u16> {
        let value = &text[start..start + length];
        let short = |block: [u8; 16]| u128::from_le_bytes(block) & MASKS[length % 16] | (length as u128) << 120;
        let fingerprint = match text[start..].first_chunk::<16>() {
            _ if length > 15 => HASHED | u128::from(xxh3_64(value)),
            Some(block) => short(*block),
            None => short(std::array::from_fn(|index| value.get(index).copied().unwrap_or(0))),
        };
        let mut slot = self.first_slot(fingerprint);
        loop {
            let Some(key) = self.slots[slot].checked_sub(1) else { return self.insert(slot, fingerprint, value) };
            if self.fingerprints[usize::from(key)] == fingerprint && (length <= 15 || self.value(key) == value) {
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
        if self.starts.len() == MOST_VALUES || self.page.len() + value.len() > MOST_BYTES {
            return None;
        }
        self.starts.push(self.page.len() as u32);
        self.page.extend_from_slice(&(value.len() as u32).to_le_bytes());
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

    fn value(&self, key: u16) -> &[u8] {
        let end = self.starts.get(usize::from(key) + 1).map_or(self.page.len(), |next| *next as usize);
        &self.page[self.starts[usize::from(key)] as usize + 4..end]
    }

    /// The rows again, a few at a time, for another encoding.
    pub fn rows(&self) -> impl Iterator<Item = StringArray> {
        let mut keys = self.keys.iter();
        let step = (MOST_BYTES
            / (0..self.starts.len()).map(|key| self.value(key as u16).len()).max().unwrap_or(0).max(128))
        .max(1);
        (0..self.valid.len()).step_by(step).map(move |first| {
            let value =
                |row| self.valid.get_bit(row).then(|| std::str::from_utf8(self.value(*keys.next()?)).ok()).flatten();
            (first..self.valid.len().min(first + step)).map(value).collect()
        })
    }

    pub fn close(
        self,
        descriptor: ColumnDescPtr,
        compression: Compression,
        level: i32,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let mut out = TrackedWrite::new(Vec::new());
        let (mut pages, mut compressor) = (SerializedPageWriter::new(&mut out), zstd::bulk::Compressor::new(level)?);
        let (buf, num_values) = (compressor.compress(&self.page)?.into(), self.starts.len() as u32);
        let dictionary = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        let first = pages.write_page(CompressedPage::new(dictionary, self.page.len()))?;
        let mut uncompressed = first.uncompressed_size;

        let (rows, mut keys) = (self.valid.len(), &self.keys[..]);
        for (start, valid) in (0..rows).step_by(PAGE_ROWS).zip(self.valid.as_slice().chunks(PAGE_ROWS / 8)) {
            let page_keys;
            (page_keys, keys) = keys.split_at(valid.iter().map(|bits| bits.count_ones() as usize).sum());
            let count = PAGE_ROWS.min(rows - start);
            let body = data_page(count, valid, page_keys, (num_values.max(2) - 1).ilog2() + 1);
            let (buf, levels) = (compressor.compress(&body)?.into(), Encoding::RLE);
            let page = Page::DataPage {
                buf,
                num_values: count as u32,
                encoding: Encoding::RLE_DICTIONARY,
                def_level_encoding: levels,
                rep_level_encoding: levels,
                statistics: None,
            };
            uncompressed += pages.write_page(CompressedPage::new(page, body.len()))?.uncompressed_size;
        }
        let bytes = Bytes::from(out.into_inner()?);
        let values = || (0..num_values).map(|key| self.value(key as u16));
        let extremes =
            values().min().zip(values().max()).filter(|(least, most)| least.len().max(most.len()) <= STATISTIC_BYTES);
        let (least, most) = extremes.map(|(least, most)| (least.into(), most.into())).unzip();
        let metadata = ColumnChunkMetaData::builder(descriptor)
            .set_compression(compression)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(first.bytes_written as i64)
            .set_statistics(Statistics::byte_array(least, most, None, Some((rows - self.keys.len()) as u64), false))
            .build()?;
        let (bytes_written, rows_written) = (bytes.len() as u64, rows as u64);
        Ok((
            bytes,
            ColumnCloseResult {
                bytes_written,
                rows_written,
                metadata,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            },
        ))
    }
}

/// The definition levels after their length, then the keys after their width, both in the RLE and bit-packed hybrid.
fn data_page(rows: usize, valid: &[u8], keys: &[u16], width: u32) -> Vec<u8> {
    let mut page = Vec::with_capacity(valid.len() + 2 * keys.len() + 64);
    page.extend_from_slice(&[0; 4]);
    if keys.len() == rows {
        push_varint(rows << 1, &mut page);
        page.push(1);
    } else {
        push_varint(valid.len() << 1 | 1, &mut page);
        page.extend_from_slice(valid);
    }
    let length = (page.len() as u32 - 4).to_le_bytes();
    page[..4].copy_from_slice(&length);
    page.push(width as u8);
    // Some readers unpack a whole run at once, so runs stay short.
    for run in keys.chunks(504) {
        push_varint(run.len().div_ceil(8) << 1 | 1, &mut page);
        for group in run.chunks(8) {
            let bits = group.iter().rev().fold(0u128, |bits, key| bits << width | u128::from(*key));
            page.extend_from_slice(&bits.to_le_bytes());
            page.truncate(page.len() - 16 + width as usize);
        }
    }
    page
}

fn push_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
