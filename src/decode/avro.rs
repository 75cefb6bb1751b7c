//! Avro container files. The blocks are framed here, because the library's reader takes a file that is cut off
//! for a shorter one, and so that they unpack within a limit and in parallel.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow_avro::compression::CompressionCodec;
use arrow_avro::reader::{Decoder, DecoderMode, HeaderInfo, ReaderBuilder, read_header_info};
use arrow_avro::schema::{Fingerprint, FingerprintAlgorithm, SchemaStore};
use indicatif::HumanBytes;

use super::feed::Feed;
use super::table::Table;
use super::unpack::Content;
use super::{Result, Stop, limits, unreadable};
use crate::diagnostic::{Code, Diagnostic};

/// Packed bytes per task: they unpack to several times that.
const TASK_BYTES: usize = 256 << 10;

struct Block {
    rows: u64,
    bytes: Vec<u8>,
}

fn damaged(error: impl std::fmt::Display) -> Stop {
    Stop::Unreadable(Diagnostic::with_detail(Code::Damaged, "it is not a whole Avro file", error))
}

fn too_large() -> Stop {
    unreadable(
        Code::Limit,
        format!("an Avro block is larger than {}, which is the limit", HumanBytes(limits::BLOB_BYTES)),
        "",
    )
}

pub(super) fn read(content: Content, feed: &mut Feed) -> Result<()> {
    let mut source = BufReader::with_capacity(64 << 10, content.into_reader());
    let header = read_header_info(&mut source).map_err(damaged)?;
    let schema = decoder(&header, 1)?.schema();
    let batch_rows = feed.batch_rows(schema.fields().len());
    let names = feed.push_columns(schema)?;
    let mut next_row = 1u64;
    while !source.fill_buf().map_err(damaged)?.is_empty() {
        let (mut blocks, mut bytes, first_row) = (Vec::new(), 0, next_row);
        while bytes < TASK_BYTES
            && next_row - first_row < batch_rows as u64
            && !source.fill_buf().map_err(damaged)?.is_empty()
        {
            let block = read_block(&mut source, &header)?;
            (bytes, next_row) = (bytes + block.bytes.len(), next_row + block.rows);
            blocks.push(block);
        }
        let (header, names) = (header.clone(), Arc::clone(&names));
        feed.push(4 * bytes, move || match decode(&header, blocks, batch_rows) {
            Ok(batches) => {
                let starts = (first_row..).step_by(batch_rows);
                batches
                    .into_iter()
                    .zip(starts)
                    .map(|(batch, start)| Ok(Table::from_batch(names.clone(), batch, start)))
                    .collect()
            }
            Err(error) => vec![Err(error)],
        })?;
    }
    feed.end_part()
}

fn decoder(header: &HeaderInfo, batch_rows: usize) -> Result<Decoder> {
    let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
    store.set(Fingerprint::Id(0), header.writer_schema().map_err(damaged)?).map_err(damaged)?;
    let builder = ReaderBuilder::new().with_writer_schema_store(store).with_decoder_mode(DecoderMode::UnframedDatum);
    builder.with_batch_size(batch_rows).build_decoder().map_err(damaged)
}

fn read_block(source: &mut impl Read, header: &HeaderInfo) -> Result<Block> {
    let (rows, length) = (read_count(source)?, read_count(source)?);
    if length.max(rows) > limits::BLOB_BYTES {
        return Err(too_large());
    }
    let (mut bytes, mut marker) = (Vec::with_capacity(length.min(1 << 20) as usize), [0; 16]);
    source.take(length).read_to_end(&mut bytes).map_err(damaged)?;
    if source.read_exact(&mut marker).is_err() || marker != header.sync() {
        return Err(damaged("a block is cut off"));
    }
    Ok(Block { rows, bytes })
}

/// A zigzag varint that is not negative.
fn read_count(source: &mut impl Read) -> Result<u64> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let mut byte = [0];
        source.read_exact(&mut byte).map_err(|_| damaged("a block is cut off"))?;
        value |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 && value % 2 == 0 {
            return Ok(value / 2);
        }
    }
    Err(damaged("a block has no valid size"))
}

fn decode(header: &HeaderInfo, blocks: Vec<Block>, batch_rows: usize) -> Result<Vec<RecordBatch>> {
    let (mut decoder, mut batches) = (decoder(header, batch_rows)?, Vec::new());
    for block in blocks {
        let bytes = unpack(header.compression().map_err(damaged)?, block.bytes)?;
        let mut rest = &bytes[..];
        for _ in 0..block.rows {
            rest = &rest[decoder.decode(rest).map_err(damaged)?..];
            if decoder.batch_is_full() {
                batches.extend(decoder.flush().map_err(damaged)?);
            }
        }
        if !rest.is_empty() {
            return Err(damaged("a block holds more than the records that it counts"));
        }
    }
    batches.extend(decoder.flush().map_err(damaged)?);
    Ok(batches)
}

fn unpack(codec: Option<CompressionCodec>, packed: Vec<u8>) -> Result<Vec<u8>> {
    let stream: Box<dyn Read> = match codec {
        None => return Ok(packed),
        Some(CompressionCodec::Snappy) => return unpack_snappy(&packed),
        Some(CompressionCodec::Deflate) => Box::new(flate2::bufread::DeflateDecoder::new(&packed[..])),
        Some(CompressionCodec::ZStandard) => Box::new(zstd::Decoder::with_buffer(&packed[..]).map_err(damaged)?),
        Some(CompressionCodec::Bzip2) => Box::new(bzip2::bufread::BzDecoder::new(&packed[..])),
        Some(CompressionCodec::Xz) => Box::new(liblzma::bufread::XzDecoder::new(&packed[..])),
    };
    let mut bytes = Vec::with_capacity(4 * packed.len());
    stream.take(limits::BLOB_BYTES + 1).read_to_end(&mut bytes).map_err(damaged)?;
    if bytes.len() as u64 > limits::BLOB_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn unpack_snappy(packed: &[u8]) -> Result<Vec<u8>> {
    let (packed, checksum) = packed.split_last_chunk::<4>().ok_or_else(|| damaged("a block is cut off"))?;
    if snap::raw::decompress_len(packed).map_err(damaged)? as u64 > limits::BLOB_BYTES {
        return Err(too_large());
    }
    let bytes = snap::raw::Decoder::new().decompress_vec(packed).map_err(damaged)?;
    let mut crc = flate2::Crc::new();
    crc.update(&bytes);
    if crc.sum() == u32::from_be_bytes(*checksum) { Ok(bytes) } else { Err(damaged("a block's checksum is wrong")) }
}
