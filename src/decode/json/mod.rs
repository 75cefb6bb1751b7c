//! JSON and JSON Lines. Each record is an object, and each of its keys a column.

mod columns;
mod document;

use std::ops::Range;
use std::sync::Arc;

pub(super) use columns::{ObjectColumns, json_cell};

use super::chunks::{Chunk, Chunks, last_line_end};
use super::feed::Feed;
use super::grid::Row;
use super::lines::lines;
use super::table::{Body, Table};
use super::text::{check_utf8, count_lines};
use super::unpack::Content;
use super::{Format, Reject, Result, Stop, limits};
use crate::diagnostic::{Code, Diagnostic};
use crate::values::json::{Error, Scanner};

pub(super) fn read(content: Content, format: Format, feed: &mut Feed) -> Result<()> {
    let mut chunks = Chunks::new(content, feed)?;
    let head = chunks.peek(1024)?.0;
    let first_line = lines(head).map(|line| head[line].trim_ascii()).find(|line| !line.is_empty()).unwrap_or_default();
    // An array or an indented object is one document, whatever the file is called.
    if format == Format::Json || feed.options().records.is_some() || first_line.starts_with(b"[") || first_line == b"{"
    {
        document::read(&mut chunks, feed)?;
    } else {
        while let Some(chunk) = chunks.next(feed.width(1), last_line_end)? {
            feed.push(chunk.text.len(), move || {
                let records = (chunk.first_line..)
                    .zip(lines(&chunk.text))
                    .filter(|(_, line)| !chunk.text[line.clone()].trim_ascii().is_empty());
                let records = records.collect();
                tables(chunk, records)
            })?;
        }
    }
    feed.end_part()
}

/// Numbers the lines of records, given by their places in the chunk.
fn numbered(chunk: &Chunk, records: Vec<Range<usize>>) -> Vec<(u64, Range<usize>)> {
    let (mut line, mut counted) = (chunk.first_line, 0);
    let number = |record: Range<usize>| {
        line += count_lines(&chunk.text[counted..record.start]);
        counted = record.start;
        (line, record)
    };
    records.into_iter().map(number).collect()
}

/// Usually one table; more if the records have so many different keys that one would be huge.
fn tables(chunk: Chunk, records: Vec<(u64, Range<usize>)>) -> impl Iterator<Item = Result<Table>> {
    let mut checked = Some(check_utf8(&chunk.text, chunk.first_line));
    let (mut text, mut records) = (chunk.text, records.into_iter());
    std::iter::from_fn(move || {
        if let Some(Err(error)) = checked.take() {
            records = Vec::new().into_iter();
            return Some(Err(error));
        }
        (records.len() > 0).then(|| table(&mut text, &mut records))
    })
}

fn table(text: &mut Vec<u8>, records: &mut impl ExactSizeIterator<Item = (u64, Range<usize>)>) -> Result<Table> {
    let mut objects = ObjectColumns::records(text.len(), records.len());
    let (mut rows, mut rejects) = (Vec::with_capacity(records.len()), Vec::new());
    while rows.len() * objects.width() < limits::BATCH_CELLS
        && let Some((line, raw)) = records.next()
    {
        let record = &text[raw.clone()];
        match objects.push(&mut Scanner::new(&text[..raw.end], raw.start)) {
            Ok(()) => rows.push(Row { line, raw: raw.start as u32..raw.end as u32 }),
            Err(Error::TooDeep) => return Err(Stop::Unreadable(explain(Error::TooDeep, text).at_line(line))),
            Err(error) => {
                let reason = match record.trim_ascii_start().first() {
                    Some(b'{') => explain(error, &text[..raw.end]),
                    Some(b'[') => Diagnostic::new(Code::InvalidJson, "the record is an array, not an object")
                        .advise("if it holds the records, set [read] format = \"json\""),
                    _ => Diagnostic::new(Code::InvalidJson, "the record is not a JSON object"),
                };
                let record = String::from_utf8_lossy(record).into_owned();
                rejects.push(Reject { line, record, ..Reject::because(reason) });
            }
        }
        limits::check_columns(objects.width())?;
    }
    let (names, mut grid) = objects.finish(if records.len() == 0 { std::mem::take(text) } else { text.clone() });
    (grid.rows, grid.rejects) = (rows, rejects);
    Ok(Table::new(Arc::new(names), Body::Grid(grid)))
}

fn explain(error: Error, text: &[u8]) -> Diagnostic {
    match error {
        Error::Incomplete => {
            Diagnostic::new(Code::InvalidJson, "the JSON ends in the middle of a value, so it may be cut off")
        }
        Error::Unexpected(at) => Diagnostic::about(Code::InvalidJson, text.get(at..).unwrap_or_default(), |rest| {
            format!("the JSON is not valid at {rest}")
        }),
        Error::TooDeep => Diagnostic::new(
            Code::Limit,
            format!("the JSON is nested more than {} deep, which is the limit", limits::JSON_DEPTH),
        ),
    }
}
