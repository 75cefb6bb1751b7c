//! CSV, TSV and other delimited text.

mod boundary;
mod detect;
mod fast;
mod fields;
mod forgiving;
mod rows;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use super::chunks::{Chunk, Chunks};
use super::feed::Feed;
use super::footer::{self, Place};
use super::grid::Grid;
use super::header::{self, Head, HeadRow};
use super::text::{check_utf8, count_lines};
use super::unpack::Content;
use super::{Format, Header, Result, limits};
use crate::schema::MarkHint;
pub use fields::{Fields, Splitter};
use forgiving::Records;
use rows::Fault;
use rows::{RowBuilder, Shape};

const HEAD_BYTES: usize = 16 << 10;

#[derive(Clone, Debug)]
struct Dialect {
    delimiter: Vec<u8>,
    quote: Option<u8>,
    escape: Option<u8>,
    /// A space after a delimiter belongs to it.
    skip_space: bool,
}

pub(super) fn read(content: Content, format: Format, feed: &mut Feed) -> Result<()> {
    let options = feed.options();
    let mut chunks = Chunks::new(content, feed)?;
    let stated = detect::sep_line(chunks.peek(HEAD_BYTES)?.0);
    feed.detected().has_sep_line = stated.is_some();
    let stated = stated.map(|(delimiter, length)| {
        chunks.skip(length);
        delimiter
    });
    let Some((dialect, head, ends)) = read_head(&mut chunks, stated, format, feed)? else { return feed.end_part() };
    feed.detected().skips_spaces = dialect.skip_space;

    let layout = head.layout(false, feed)?;
    let named = layout.header.iter().map(|row| head.extent(*row)).max();
    // Empty names at the end are a trailing delimiter, unless there are values below them.
    let fields = layout.header.iter().map(|row| head.rows[*row].cells.len()).max().unwrap_or(head.rows[0].cells.len());
    let width = match named {
        Some(named) => head.widest(layout.data).clamp(named, fields),
        None => head.widest(0).min(detect::usual_field_count(&head.rows).max(fields)),
    };
    let names = Arc::new(head.names(&layout, width, feed, |row, column| head.cell(row, column))?);
    if let (Some(row), None) = (layout.header.first(), &options.delimiter) {
        detect::check_delimiter(&head, *row, &dialect)?;
    }
    feed.detected().delimiter.get_or_insert_with(|| String::from_utf8_lossy(&dialect.delimiter).into_owned());
    feed.hint_marks(match &dialect.delimiter[..] {
        b"," if width > 1 => MarkHint::Dot,
        b";" => MarkHint::Either,
        _ if width > 1 => MarkHint::Nearby,
        _ => MarkHint::Unknown,
    });
    chunks.skip(layout.header.last().map_or(0, |row| ends[*row]));

    let header = layout.header.last().map(|row| (0..width).map(|column| head.cell(*row, column).to_vec()).collect());
    let shape = Arc::new(Shape { width, header: header.filter(|_| width > 1).unwrap_or_default(), dialect });
    while let Some(chunk) = chunks.next(feed.width(width), |text| boundary::last_record_end(text, &shape.dialect))? {
        let (shape, names, options) = (shape.clone(), names.clone(), options.clone());
        feed.push(chunk.text.len(), move || {
            let place = Place { first: chunk.first, last: chunk.last };
            [check_utf8(&chunk.text, chunk.first_line)
                .and_then(|()| footer::table(split(chunk, &shape), names, place, &options))]
        })?;
    }
    feed.end_part()
}

/// Regular text takes the fast reader, and anything else the forgiving one.
fn split(chunk: Chunk, shape: &Shape) -> Grid {
    let mut rows = RowBuilder::new(&chunk, shape);
    if !fast::split(&chunk.text, chunk.first_line, &shape.dialect, &mut rows) {
        rows = RowBuilder::new(&chunk, shape);
        forgiving::split(&chunk.text, chunk.first_line, &shape.dialect, &mut rows);
    }
    rows.finish(chunk.text)
}

/// The dialect, the first rows, and where each of them ends. `None` for a file without rows.
fn read_head(
    chunks: &mut Chunks,
    stated: Option<Vec<u8>>,
    format: Format,
    feed: &Feed,
) -> Result<Option<(Dialect, Head, Vec<usize>)>> {
    let (options, first_line) = (feed.options(), chunks.line());
    let delimiter = options.delimiter.clone().map(String::into_bytes).or(stated);
    let mut size = HEAD_BYTES;
    loop {
        let (text, at_end) = chunks.peek(size)?;
        let whole = at_end && text.len() <= size;
        let text = if whole { text } else { &text[..super::chunks::last_line_end(&text[..size]).unwrap_or(0)] };
        check_utf8(text, first_line)?;
        let dialect = detect::dialect(text, whole, delimiter.clone(), format, options);
        let (head, ends, fault) = first_rows(text, whole, &dialect, &options.header);
        if whole
            || header::has_enough(&options.header, &head.rows)
            || (size >= limits::RECORD_BYTES && !head.rows.is_empty())
        {
            return match fault {
                Some((start, fault)) if options.header != Header::None || head.rows.is_empty() => {
                    Err(fault.diagnostic().at_line(first_line + count_lines(&text[..start])).into())
                }
                _ => Ok((!head.rows.is_empty()).then_some((dialect, head, ends))),
            };
        }
        if size >= limits::RECORD_BYTES {
            return Err(chunks.record_too_long());
        }
        size = (size * 4).min(limits::RECORD_BYTES);
    }
}

/// Also gives the start of a row that cannot be read and may be the header.
fn first_rows(
    text: &[u8],
    whole: bool,
    dialect: &Dialect,
    header: &Header,
) -> (Head, Vec<usize>, Option<(usize, Fault)>) {
    let mut records = Records::new(text, 1, dialect);
    let (mut rows, mut ends, mut unescaped, mut cells) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut faults = Vec::new();
    for number in 1.. {
        cells.clear();
        let Some(record) = records.next(&mut cells, &mut unescaped) else { break };
        if header::has_enough(header, &rows) || (!whole && record.fault == Some(Fault::Unclosed)) {
            break;
        }
        if let Some(fault) = record.fault {
            faults.push((number, record.raw, fault));
        } else if !rows::is_blank(&cells, text, &unescaped) {
            // One value past the limit is enough for the file to be refused.
            let (within, beyond) = cells.split_at(cells.len().min(limits::COLUMNS));
            let excess = beyond.iter().find(|cell| !rows::is_blank(&[**cell], text, &unescaped));
            rows.push(HeadRow { number, cells: within.iter().chain(excess).copied().collect() });
            ends.push(records.position());
        }
    }
    let head = Head { text: [text, &unescaped].concat(), rows };
    let first_wide = (0..head.rows.len()).find(|row| head.filled(*row) > 1);
    let may_be_header = |(number, raw, _): &(u64, Range<usize>, Fault)| match (header, first_wide) {
        (Header::Rows(numbers), _) => numbers.contains(number),
        // A line without a delimiter above a wide table is a title, whatever its quotes.
        (_, Some(row)) => {
            *number < head.rows[row].number && memchr::memmem::find(&text[raw.clone()], &dialect.delimiter).is_some()
        }
        (_, None) => head.rows.first().is_none_or(|first| *number < first.number),
    };
    let fault = faults.into_iter().find(may_be_header).map(|(_, raw, fault)| (raw.start, fault));
    (head, ends, fault)
}
