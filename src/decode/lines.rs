//! Formats without delimiters: text, fixed width and blob.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use indicatif::HumanBytes;

use super::blob::read_up_to;
use super::body::Body;
use super::chunks::{Chunk, Chunks, last_line_end};
use super::feed::Feed;
use super::grid::{Cell, Grid, Row};
use super::head::Head;
use super::sift::{Judge, Sifter};
use super::text::{check_utf8, is_blank, line_break};
use super::unpack::Content;
use super::{Format, Header, Result, limits, line_filter, unreadable};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Origin, name_key};

/// Of a fixed-width file, to learn its body from.
const HEAD_BYTES: usize = 16 << 10;

/// Each line's place in the text, without its line break.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = text.get(start..).filter(|rest| !rest.is_empty())?;
        let line = start..start + memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        start = line.end + line_break(&text[line.end..]);
        Some(line)
    })
}

pub(super) fn read(content: Content, format: Format, feed: &mut Feed) -> Result<()> {
    let options = feed.options();
    let declared = &options.rules.declared;
    let positioned =
        || declared.iter().filter_map(|declared| Some((declared.sources().next()?.to_owned(), declared.at.clone()?)));
    let (names, positions): (Vec<_>, Vec<_>) = positioned().filter(|_| format == Format::Fixed).unzip();
    let names = if format == Format::Fixed {
        names
    } else {
        let is_declared =
            |name| declared.iter().flat_map(|declared| declared.sources()).any(|source| name_key(source) == name);
        vec![if is_declared("body") && !is_declared("text") { "body" } else { "text" }.to_owned()]
    };
    let header_lines = match &options.header {
        Header::Detect | Header::None => 0,
        Header::First => 1,
        Header::AboveData(count) => *count as u64,
        Header::Rows(numbers) => numbers.last().copied().unwrap_or(0),
    };
    let (mut chunks, skipped) = line_filter::apply(Chunks::new(content, feed)?, Box::new(|_| None), header_lines, feed);
    let (width, mut judge) = (names.len(), None);
    if !positions.is_empty() {
        let start = chunks.peek(HEAD_BYTES)?.0;
        let text = start[..last_line_end(&start[..start.len().min(HEAD_BYTES)]).unwrap_or(0)].to_vec();
        let grid = split(Chunk { text, first_line: 1, lines: 0, first: true, last: false }, &positions, header_lines);
        let body = Body::new(&Arc::new(Head::of_grid(grid, &options.rules.spelling)), 0);
        judge = Some(Judge::new(body, width, Vec::new(), header_lines + 1, None));
    }
    let sifter = Arc::new(Sifter { names: Arc::new(names), margin: 0, judge, format, options: options.clone() });
    let positions = Arc::new(positions);
    while let Some(chunk) = chunks.next(feed.width(width), last_line_end)? {
        let (sifter, positions, gaps) = (sifter.clone(), positions.clone(), chunks.take_gaps());
        feed.push(chunk.text.len(), move || {
            let (place, checked) = (chunk.place(), check_utf8(&chunk.text, chunk.first_line));
            [checked.and_then(|()| gaps.table(&sifter, split(chunk, &positions, header_lines), place))]
        })?;
    }
    skipped.report(feed);
    feed.end_part()
}

/// Without `positions`, each line is one cell.
fn split(chunk: Chunk, positions: &[Range<usize>], header_lines: u64) -> Grid {
    let mut grid = Grid { width: positions.len().max(1), ..Grid::default() };
    let full_length = positions.iter().map(|position| position.end).max().unwrap_or(0);
    for (line, raw) in (chunk.first_line..).zip(lines(&chunk.text)).filter(|(line, _)| *line > header_lines) {
        let text = &chunk.text[raw.clone()];
        if positions.is_empty() {
            grid.cells.push(Cell::new(raw.clone(), Origin::Verbatim));
        } else if is_blank(text) {
            continue;
        } else {
            // Positions count characters, which are bytes in most files.
            let starts: Option<Vec<_>> =
                (!text.is_ascii()).then(|| (0..text.len()).filter(|at| text[*at] & 0xc0 != 0x80).collect());
            let length = starts.as_ref().map_or(text.len(), Vec::len);
            let offset = |character: usize| {
                starts
                    .as_ref()
                    .map_or(Some(character), |starts| starts.get(character).copied())
                    .unwrap_or(usize::MAX)
                    .min(text.len())
            };
            // Many writers drop the spaces that end a line, so a short last field says little unless no other is.
            let lacks_a_field = || positions.iter().any(|position| position.start >= length);
            let others_are_full = || grid.rows.len() >= 3 && grid.rows.iter().all(|row| row.raw.len() >= full_length);
            if length < full_length && raw.end == chunk.text.len() && (lacks_a_field() || others_are_full()) {
                let reason = Diagnostic::new(
                    Code::Damaged,
                    "the last line is short and has no line break, so the file may be cut off",
                );
                grid.reject(line, reason.advise("if it is a footer, set [read] skip_footer"), text);
                continue;
            }
            grid.cells.extend(positions.iter().map(|position| {
                let field = &text[offset(position.start)..offset(position.end)];
                let start = raw.start + offset(position.end) - field.trim_ascii_start().len();
                Cell::new(start..start + field.trim_ascii().len(), Origin::Plain)
            }));
        }
        grid.rows.push(Row { line, raw: raw.start as u32..raw.end as u32 });
    }
    Grid { text: chunk.text, ..grid }
}

pub(super) fn read_whole(content: Content, feed: &mut Feed) -> Result<()> {
    let too_large = || {
        unreadable(
            Code::Limit,
            format!("it is larger than {}, which is the limit for a blob", HumanBytes(limits::BLOB_BYTES)),
            "",
        )
    };
    if content.size() > Some(limits::BLOB_BYTES) {
        return Err(too_large());
    }
    let bytes = read_up_to(&mut content.into_reader(), limits::BLOB_BYTES + 1)?;
    if bytes.len() as u64 > limits::BLOB_BYTES {
        return Err(too_large());
    }
    let size = bytes.len();
    let body: ArrayRef = Arc::new(BinaryArray::new(OffsetBuffer::from_lengths([size]), bytes.into(), None));
    let batch = RecordBatch::try_from_iter([("body", body)])
        .map_err(|error| unreadable(Code::Damaged, error.to_string(), ""))?;
    feed.push_batches(batch.schema(), [Ok(batch)])
}
