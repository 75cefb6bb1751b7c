//! JSON and JSON Lines. Each record is an object, and each of its keys a column; or an array below a header.

mod arrays;
mod columns;
mod document;
mod explain;
mod non_finite;
mod records;

pub(super) use columns::{ObjectColumns, json_cell};

use super::chunks::{Chunk, Chunks, last_line_end};
use super::feed::Feed;
use super::lines::lines;
use super::unpack::Content;
use super::{Format, Result};
use crate::values::json::Scanner;
use records::Records;

/// Enough for the first line, if that is a header.
const HEAD_BYTES: usize = 256 << 10;
/// The columns that a batch's records lack take no memory, so it may have this many times as many cells as others.
const SPARSENESS: usize = 8;

pub(super) fn read(content: Content, format: Format, feed: &mut Feed) -> Result<()> {
    let (mut chunks, mut records) = (Chunks::new(content, feed)?, Records::default());
    let read = if feed.options().records.is_none() && has_a_record_per_line(&mut chunks, format)? {
        read_lines(&mut chunks, &mut records, feed)
    } else {
        document::read(&mut chunks, &mut records, feed)
    };
    let result = read.and_then(|()| feed.end_part());
    records.nans.warning().into_iter().for_each(|warning| feed.warn(warning));
    result
}

/// A list of records or an indented object is one document, whatever the file is called.
fn has_a_record_per_line(chunks: &mut Chunks, format: Format) -> Result<bool> {
    let is_array = chunks.peek(1024)?.0.trim_ascii_start().starts_with(b"[");
    let head = chunks.peek(if is_array { HEAD_BYTES } else { 0 })?.0;
    let mut lines = lines(head).map(|line| head[line].trim_ascii()).filter(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let Some(items) = first.strip_prefix(b"[") else { return Ok(format == Format::Jsonl && first != b"{") };
    let has_values = !matches!(items.trim_ascii_start().first(), None | Some(b'{' | b'[' | b']'));
    let is_whole = || non_finite::value(&mut Scanner::new(first, 0)).is_ok();
    Ok(has_values && is_whole() && (format == Format::Jsonl || lines.next().is_some()))
}

fn read_lines(chunks: &mut Chunks, records: &mut Records, feed: &mut Feed) -> Result<()> {
    let filled_lines = |chunk: &Chunk| {
        let all = (chunk.first_line..).zip(lines(&chunk.text));
        all.filter(|(_, line)| !chunk.text[line.clone()].trim_ascii().is_empty()).collect()
    };
    while let Some(chunk) = chunks.next(feed.width(1).div_ceil(SPARSENESS), last_line_end)? {
        let is_last = chunk.last;
        records.push(chunk, is_last, filled_lines, feed)?;
    }
    Ok(())
}
