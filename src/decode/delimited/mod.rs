//! CSV, TSV and other delimited text.

mod boundary;
mod detect;
mod doubts;
mod fast;
mod fields;
mod forgiving;
mod rows;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use super::body::Body;
use super::chunks::{Chunk, Chunks};
use super::feed::Feed;
use super::grid::Grid;
use super::head::{self, Head, HeadRow};
use super::header::Layout;
use super::sift::{Judge, Sifter};
use super::text::{check_utf8, count_lines};
use super::unpack::Content;
use super::{Format, Header, ReadOptions, Result, limits};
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
    let Some((dialect, head)) = read_head(&mut chunks, stated, format, feed)? else { return feed.end_part() };
    feed.detected().skips_spaces = dialect.skip_space;

    let head = Arc::new(head);
    let layout = Layout::find(&head, false, feed)?;
    let body = Body::new(&head, layout.data);
    if options.delimiter.is_none() {
        doubts::check_delimiter(&head, layout.header.first().copied().unwrap_or(0), &dialect)?;
    }
    let row_names = usize::from(doubts::has_row_names(&head, &layout, &body, &dialect, feed.plan()));
    let width = width(&head, &layout) + row_names;
    let name = |row, column: usize| column.checked_sub(row_names).map_or(&[][..], |column| head.cell(row, column));
    let heading = layout.heading(&head, width, feed, name)?;
    feed.detected().delimiter.get_or_insert_with(|| String::from_utf8_lossy(&dialect.delimiter).into_owned());
    feed.hint_marks(match &dialect.delimiter[..] {
        b"," if width > 1 => MarkHint::Dot,
        b";" => MarkHint::Either,
        _ if width > 1 => MarkHint::Nearby,
        _ => MarkHint::Unknown,
    });
    chunks.skip(layout.header.last().map_or(0, |row| head.rows[*row].raw.end));

    let shape = Arc::new(Shape { width, dialect: dialect.clone() });
    let judge =
        Judge::new(body, width, heading.cells, chunks.line(), Some(Box::new(move |line| fields_of(line, &dialect))));
    let (names, margin) = (Arc::new(heading.names), heading.unnamed);
    let sifter = Arc::new(Sifter { names, margin, judge: Some(judge), format, options: options.clone() });
    while let Some(chunk) = chunks.next(feed.width(width), |text| boundary::chunk_end(text, &shape.dialect, width))? {
        let (shape, sifter) = (shape.clone(), sifter.clone());
        feed.push(chunk.text.len(), move || {
            let place = chunk.place();
            [check_utf8(&chunk.text, chunk.first_line).and_then(|()| sifter.table(split(chunk, &shape), place))]
        })?;
    }
    feed.end_part()
}

fn width(head: &Head, layout: &Layout) -> usize {
    // Empty names at the end are a trailing delimiter, unless there are values below them.
    let fields = layout.header.iter().map(|row| head.rows[*row].cells.len()).max().unwrap_or(head.rows[0].cells.len());
    match layout.header.iter().map(|row| head.extent(*row)).max() {
        Some(named) => head.widest(layout.data).clamp(named, fields),
        None => head.widest(0).min(detect::usual_field_count(&head.rows).max(fields)),
    }
}

fn fields_of(line: &[u8], dialect: &Dialect) -> Vec<Vec<u8>> {
    let (mut cells, mut unescaped) = (Vec::new(), Vec::new());
    Records::new(line, 1, dialect).next(&mut cells, &mut unescaped);
    cells.into_iter().map(|cell| rows::cell_text(cell, line, &unescaped).to_vec()).collect()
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

/// The dialect and the first rows. `None` for a file without rows.
fn read_head(
    chunks: &mut Chunks,
    stated: Option<Vec<u8>>,
    format: Format,
    feed: &Feed,
) -> Result<Option<(Dialect, Head)>> {
    let (options, first_line) = (feed.options(), chunks.line());
    let delimiter = options.delimiter.clone().map(String::into_bytes).or(stated);
    let mut size = HEAD_BYTES;
    loop {
        let (text, at_end) = chunks.peek(size)?;
        let whole = at_end && text.len() <= size;
        let text = if whole { text } else { &text[..super::chunks::last_line_end(&text[..size]).unwrap_or(0)] };
        check_utf8(text, first_line)?;
        let dialect = detect::dialect(text, whole, delimiter.clone(), format, options);
        let (head, has_enough, fault) = first_rows(text, whole, &dialect, options);
        if whole || has_enough || (size >= limits::RECORD_BYTES && !head.rows.is_empty()) {
            return match fault {
                Some((start, fault)) if options.header != Header::None || head.rows.is_empty() => {
                    Err(fault.diagnostic().at_line(first_line + count_lines(&text[..start])).into())
                }
                _ => Ok((!head.rows.is_empty()).then_some((dialect, head))),
            };
        }
        if size >= limits::RECORD_BYTES {
            return Err(chunks.record_too_long());
        }
        size = (size * 4).min(limits::RECORD_BYTES);
    }
}

/// Also says whether they are enough, and gives the start of a row that cannot be read and may be the header.
fn first_rows(
    text: &[u8],
    whole: bool,
    dialect: &Dialect,
    options: &ReadOptions,
) -> (Head, bool, Option<(usize, Fault)>) {
    let mut records = Records::new(text, 1, dialect);
    let (mut rows, mut faults, mut unescaped, mut cells) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let header = &options.header;
    for number in 1.. {
        cells.clear();
        let Some(record) = records.next(&mut cells, &mut unescaped) else { break };
        if head::has_enough(header, &rows) || (!whole && record.fault == Some(Fault::Unclosed)) {
            break;
        }
        if let Some(fault) = record.fault {
            faults.push((number, record.raw, fault));
        } else if !rows::is_blank(&cells, text, &unescaped) {
            // One value past the limit is enough for the file to be refused.
            let (within, beyond) = cells.split_at(cells.len().min(limits::COLUMNS));
            let excess = beyond.iter().find(|cell| !rows::is_blank(&[**cell], text, &unescaped));
            let cells =
                within.iter().chain(excess).map(|cell| rows::without_formula(*cell, text, &unescaped)).collect();
            rows.push(HeadRow { number, cells, raw: record.raw.start..records.position() });
        }
    }
    let has_enough = head::has_enough(header, &rows);
    let head = Head::new([text, &unescaped].concat(), rows, &options.rules.spelling);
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
    (head, has_enough, fault)
}
