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
use super::gaps::Gaps;
use super::grid::Grid;
use super::head::{self, Head, HeadRow};
use super::header::Layout;
use super::line_filter::{self, Skipped};
use super::sift::{Judge, Sifter};
use super::table::{Contents, Table};
use super::text::check_utf8;
use super::trailer::Stated;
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
    let mut delimiter = options.delimiter.clone().map(String::into_bytes).or(stated);
    let mut skipped = Skipped::default();
    if options.leaves_out_lines() {
        let (sample, whole) = line_filter::sample(&mut chunks, HEAD_BYTES, options)?;
        let dialect = detect::dialect(&sample, whole, delimiter.clone(), format, options);
        delimiter = delimiter.or((!sample.is_empty()).then(|| dialect.delimiter.clone()));
        (chunks, skipped) = line_filter::apply(chunks, Box::new(move |text| long_record(text, &dialect)), 0, feed);
    }
    let Some((dialect, head)) = read_head(&mut chunks, delimiter, format, feed)? else {
        return end_without_rows(&mut chunks, &skipped, feed);
    };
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
        let (shape, sifter, gaps) = (shape.clone(), sifter.clone(), chunks.take_gaps());
        feed.push(chunk.text.len(), move || {
            let place = chunk.place();
            [check_utf8(&chunk.text, chunk.first_line).and_then(|()| gaps.table(&sifter, split(chunk, &shape), place))]
        })?;
    }
    skipped.report(feed);
    feed.end_part()
}

/// A file with neither a header nor rows needs its trailer all the same, unless it is empty.
fn end_without_rows(chunks: &mut Chunks, skipped: &Skipped, feed: &mut Feed) -> Result<()> {
    let text = String::from_utf8_lossy(chunks.peek(0)?.0.trim_ascii_end());
    if let Some(trailer) = feed.options().trailer.as_ref().filter(|_| !text.is_empty() || skipped.is_any()) {
        let stated = Some(Stated::in_line(text.rsplit(['\n', '\r']).next().unwrap_or_default(), trailer)?);
        feed.push(0, move || [Ok(Table { stated, ..Table::new(Arc::default(), Contents::Grid(Grid::default())) })])?;
    }
    skipped.report(feed);
    feed.end_part()
}

/// As [`line_filter::LongRecord`] asks.
fn long_record(text: &[u8], dialect: &Dialect) -> Option<(usize, bool)> {
    let special = dialect.quote.or(dialect.escape)?;
    let line = &text[..memchr::memchr2(b'\n', b'\r', text)?];
    memchr::memchr2(special, dialect.escape.unwrap_or(special), line)?;
    let mut records = Records::new(text, 0, dialect);
    let record = records.next(&mut Vec::new(), &mut Vec::new())?;
    Some((records.position(), !record.terminated || record.fault == Some(Fault::Unclosed)))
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
    delimiter: Option<Vec<u8>>,
    format: Format,
    feed: &Feed,
) -> Result<Option<(Dialect, Head)>> {
    let (options, first_line) = (feed.options(), chunks.line());
    let (mut size, gaps) = (HEAD_BYTES, chunks.gaps.clone());
    loop {
        let (text, whole) = chunks.whole_lines(size)?;
        let dialect = detect::dialect(text, whole, delimiter.clone(), format, options);
        let (head, has_enough, fault) = first_rows(text, whole, &dialect, options, first_line, &gaps.borrow());
        if whole || has_enough || (size >= limits::RECORD_BYTES && !head.rows.is_empty()) {
            return match fault {
                Some((line, fault)) if options.header != Header::None || head.rows.is_empty() => {
                    Err(fault.diagnostic().at_line(line).into())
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

/// Also says whether they are enough, and gives the line of a row that cannot be read and may be the header.
fn first_rows(
    text: &[u8],
    whole: bool,
    dialect: &Dialect,
    options: &ReadOptions,
    first_line: u64,
    gaps: &Gaps,
) -> (Head, bool, Option<(u64, Fault)>) {
    let mut records = Records::new(text, first_line, dialect);
    // How many lines have been left out above the row that starts at each place.
    let mut left_out = foldhash::HashMap::default();
    let (mut rows, mut faults, mut unescaped, mut cells) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let header = &options.header;
    for number in 1.. {
        cells.clear();
        let Some(record) = records.next(&mut cells, &mut unescaped) else { break };
        if head::has_enough(header, &rows) || (!whole && record.fault == Some(Fault::Unclosed)) {
            break;
        }
        let above = gaps.left_out_above(record.line);
        left_out.extend((above > 0).then_some((record.raw.start, above)));
        if let Some(fault) = record.fault {
            faults.push((number + above, record.raw, (record.line + above, fault)));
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
    // In a short file the trailer would weigh as much as the records, or be taken for the header.
    if let Some(trailer) =
        options.trailer.as_ref().filter(|_| whole && !has_enough && (rows.len() > 1 || *header == Header::None))
    {
        let is_last = |row: &HeadRow| text[row.raw.end..].trim_ascii().is_empty();
        rows.pop_if(|row| is_last(row) && trailer.is_match(String::from_utf8_lossy(&text[row.raw.clone()]).trim_end()));
    }
    let mut head = Head::new([text, &unescaped].concat(), rows, &options.rules.spelling);
    head.rows.iter_mut().for_each(|row| row.number += left_out.get(&row.raw.start).unwrap_or(&0));
    let first_wide = (0..head.rows.len()).find(|row| head.filled(*row) > 1);
    let may_be_header = |(number, raw, _): &(u64, Range<usize>, _)| match (header, first_wide) {
        (Header::Rows(numbers), _) => numbers.contains(number),
        // A line without a delimiter above a wide table is a title, whatever its quotes.
        (_, Some(row)) => {
            *number < head.rows[row].number && memchr::memmem::find(&text[raw.clone()], &dialect.delimiter).is_some()
        }
        (_, None) => head.rows.first().is_none_or(|first| *number < first.number),
    };
    let fault = faults.into_iter().find(may_be_header).map(|(.., fault)| fault);
    (head, has_enough, fault)
}
