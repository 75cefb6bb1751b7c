//! A column chunk of text, floats, integers or times, which most columns are. Writing it here is quicker than the
//! library is, since it works on whole arrays and finishes its pages side by side.

use std::cell::RefCell;

use arrow::array::ArrayRef;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::bounds::Bounds;
use super::dictionary::Dictionary;
use super::packing::{count_ones, push_levels};
use super::plain::{Kind, PlainRows};
use super::steps::push_steps;

const ZSTD_LEVEL: i32 = 1;
/// A page ends with the array that brings it to either size.
const PAGE_BYTES: usize = 480 << 10;
const PAGE_ROWS: usize = 1 << 16;
const SAMPLE_BYTES: usize = 16 << 10;

pub(super) fn zstd() -> Compression {
    Compression::ZSTD(parquet::basic::ZstdLevel::try_new(ZSTD_LEVEL).unwrap_or_default())
}

fn compress(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    thread_local!(static COMPRESSOR: RefCell<Option<zstd::bulk::Compressor<'static>>> = const { RefCell::new(None) });
    COMPRESSOR.with_borrow_mut(|kept| {
        let compressor = kept.take().map_or_else(|| zstd::bulk::Compressor::new(ZSTD_LEVEL), Ok)?;
        kept.insert(compressor).compress(bytes)
    })
}

pub(super) struct ChunkWriter {
    descriptor: ColumnDescPtr,
    kind: Kind,
    /// Of the pages that use no dictionary. Some readers fail where that changes within a chunk.
    encoding: Encoding,
    /// Takes the rows for as long as their values repeat enough.
    dictionary: Option<Dictionary>,
    open: PlainRows,
    full: Vec<PlainRows>,
    /// The first page decides.
    is_compressed: Option<bool>,
    pages: Vec<CompressedPage>,
    bounds: Bounds,
    rows: usize,
    nulls: usize,
}

fn stored(body: Vec<u8>, is_compressed: bool, page: impl FnOnce(Bytes) -> Page) -> Result<CompressedPage> {
    let size = body.len();
    let mut bytes = if is_compressed { compress(&body)? } else { body };
    bytes.shrink_to_fit();
    Ok(CompressedPage::new(page(bytes.into()), size))
}

fn data_page(body: Vec<u8>, rows: usize, encoding: Encoding, is_compressed: bool) -> Result<CompressedPage> {
    stored(body, is_compressed, |buf| Page::DataPage {
        buf,
        num_values: rows as u32,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })
}

impl ChunkWriter {
    pub fn new(descriptor: ColumnDescPtr, kind: Kind, encoding: Encoding, may_repeat: bool) -> Self {
        let (open, full, pages, bounds) = Default::default();
        let dictionary = may_repeat.then(|| Dictionary::new(kind));
        Self {
            descriptor,
            kind,
            encoding,
            dictionary,
            open,
            full,
            is_compressed: None,
            pages,
            bounds,
            rows: 0,
            nulls: 0,
        }
    }

    pub fn memory_size(&self) -> usize {
        let open = self.open.values.capacity() + self.open.valid.len() / 8;
        self.dictionary.as_ref().map_or(0, Dictionary::memory_size) + open + self.page_bytes()
    }

    fn page_bytes(&self) -> usize {
        self.pages.iter().map(|page| page.data().len()).sum()
    }

    pub fn add(&mut self, arrays: Vec<ArrayRef>) -> Result<()> {
        let rows = arrays.iter().map(|array| array.len()).sum();
        self.rows += rows;
        self.dictionary.iter().for_each(|dictionary| dictionary.warm(rows));
        for array in arrays {
            self.nulls += array.null_count();
            if !self.dictionary.as_mut().is_some_and(|dictionary| dictionary.add(&array)) {
                self.give_up_dictionary();
                self.open.add(self.kind, &array);
                self.end_page_if_full();
            }
        }
        self.finish_full_pages()
    }

    fn end_page_if_full(&mut self) {
        if self.open.values.len() >= PAGE_BYTES || self.open.valid.len() >= PAGE_ROWS {
            // The next page will be about as large.
            let values = Vec::with_capacity(self.open.values.len().min(PAGE_BYTES) * 9 / 8);
            self.full.push(std::mem::replace(&mut self.open, PlainRows { values, ..PlainRows::default() }));
        }
    }

    fn give_up_dictionary(&mut self) {
        let Some(dictionary) = self.dictionary.take() else { return };
        for value in dictionary.rows() {
            self.open.valid.append(value.is_some());
            self.open.values.extend_from_slice(value.unwrap_or_default());
            self.end_page_if_full();
        }
    }

    fn body(&self, rows: &PlainRows) -> Vec<u8> {
        let mut body = Vec::with_capacity(rows.values.len() + rows.valid.len() / 8 + 64);
        push_levels(rows.valid.len(), rows.valid.as_slice(), &mut body);
        match self.encoding {
            Encoding::PLAIN => body.extend_from_slice(&rows.values),
            _ => push_steps(self.kind, &rows.values, &mut body),
        }
        body
    }

    fn finish_full_pages(&mut self) -> Result<()> {
        let full = std::mem::take(&mut self.full);
        let Some(first) = full.first() else { return Ok(()) };
        let is_compressed = self.is_compressed.map_or_else(|| compresses(&self.body(first)), Ok)?;
        self.is_compressed = Some(is_compressed);
        let finish = |rows: PlainRows| {
            let page = data_page(self.body(&rows), rows.valid.len(), self.encoding, is_compressed)?;
            Ok((page, Bounds::of(self.kind, &rows.values)))
        };
        for (page, bounds) in full.into_par_iter().map(finish).collect::<Result<Vec<_>>>()? {
            self.pages.push(page);
            self.bounds = std::mem::take(&mut self.bounds).merge(bounds);
        }
        Ok(())
    }

    fn finish_dictionary(&mut self, dictionary: Dictionary) -> Result<()> {
        (self.is_compressed, self.encoding) = (Some(true), Encoding::RLE_DICTIONARY);
        self.bounds = Bounds::of(self.kind, dictionary.values());
        let num_values = dictionary.count() as u32;
        let page = |buf| Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        self.pages.push(stored(dictionary.values().to_vec(), true, page)?);
        let (valid, mut keys) = dictionary.keys();
        for (start, valid) in (0..self.rows).step_by(2 * PAGE_ROWS).zip(valid.chunks(2 * PAGE_ROWS / 8)) {
            let (rows, mut body) = ((self.rows - start).min(2 * PAGE_ROWS), Vec::new());
            push_levels(rows, valid, &mut body);
            dictionary.push_keys(keys.split_off(..count_ones(valid)).unwrap_or_default(), &mut body);
            self.pages.push(data_page(body, rows, self.encoding, true)?);
        }
        Ok(())
    }

    pub fn close(mut self) -> Result<(Bytes, ColumnCloseResult)> {
        if let Some(dictionary) = self.dictionary.take_if(|dictionary| dictionary.is_worthwhile()) {
            self.finish_dictionary(dictionary)?;
        }
        self.give_up_dictionary();
        self.full.extend(Some(std::mem::take(&mut self.open)).filter(|rows| !rows.valid.is_empty()));
        self.finish_full_pages()?;

        let mut out = TrackedWrite::new(Vec::with_capacity(self.page_bytes() + 64 * self.pages.len()));
        let mut writer = SerializedPageWriter::new(&mut out);
        let written = self.pages.into_iter().map(|page| writer.write_page(page)).collect::<Result<Vec<_>>>()?;
        let (bytes, has_dictionary) = (Bytes::from(out.into_inner()?), self.encoding == Encoding::RLE_DICTIONARY);
        let first_data_page = written.get(usize::from(has_dictionary));
        let encodings = [self.encoding, Encoding::RLE].into_iter().chain(has_dictionary.then_some(Encoding::PLAIN));
        let metadata = ColumnChunkMetaData::builder(self.descriptor)
            .set_compression(if self.is_compressed == Some(false) { Compression::UNCOMPRESSED } else { zstd() })
            .set_encodings(encodings.collect())
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(written.iter().map(|page| page.uncompressed_size as i64).sum())
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(first_data_page.map_or(0, |page| page.offset as i64))
            .set_statistics(self.bounds.into_statistics(self.kind, self.nulls as u64))
            .build()?;
        let (bytes_written, rows_written) = (bytes.len() as u64, self.rows as u64);
        let (bloom_filter, column_index, offset_index) = (None, None, None);
        Ok((
            bytes,
            ColumnCloseResult { bytes_written, rows_written, metadata, bloom_filter, column_index, offset_index },
        ))
    }
}

/// By a fifth or more, to judge by its end. Measurements with all their digits are little but noise.
fn compresses(body: &[u8]) -> Result<bool> {
    let Some(sample) = body.last_chunk::<SAMPLE_BYTES>() else { return Ok(true) };
    Ok(compress(sample)?.len() * 5 <= sample.len() * 4)
}
