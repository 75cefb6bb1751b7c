//! XML. The calling thread finds where the records start and end, and the CPU pool parses them.

mod choose;
mod columns;
mod explain;
mod outline;
mod path;
mod record;
pub(super) mod syntax;
mod walk;

use std::ops::Range;
use std::sync::Arc;

pub(super) use explain::explain;

use super::chunks::{Chunk, Chunks};
use super::feed::Feed;
use super::text::{check_utf8, count_lines, markup_encoding};
use super::unpack::Content;
use super::{Result, limits};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::MarkHint;
use columns::Columns;
use path::RecordPath;
use walk::{Step, Walker};

/// The record and its shape are learnt from this much of the file, whatever the size of its chunks.
const START_BYTES: usize = 256 << 10;

pub(super) fn read(content: Content, feed: &mut Feed) -> Result<()> {
    let (head, content) = content.peek()?;
    let mut chunks = Chunks::in_encoding(content, markup_encoding(&head, feed.options())?, feed)?;
    let start = chunks.peek(START_BYTES).map(|(text, _)| text[..text.len().min(START_BYTES)].to_vec())?;
    if start.trim_ascii().is_empty() {
        return feed.end_part();
    } else if !start.trim_ascii_start().starts_with(b"<") {
        let problem = Diagnostic::new(Code::WrongFormat, "it is not XML, whatever its name says");
        return Err(problem.advise("if it is data, set [read] format to its format").into());
    }
    // The library stops at a bad byte, which would look like a document without records.
    if simdutf8::compat::from_utf8(&start).is_err_and(|error| error.error_len().is_some()) {
        check_utf8(&start, 1)?;
    }
    let path = RecordPath::find(&mut chunks, START_BYTES, feed)?;
    let columns = Arc::new(Columns::new(&whole_records(&start, &path), feed.plan()));
    path.check_columns(&columns.first_names(), feed)?;
    // XML Schema's numbers have a decimal dot.
    feed.hint_marks(MarkHint::Dot);
    feed.found_table();

    let (mut walker, mut records, mut at, mut wanted) = (Walker::new(path.names.clone()), Vec::new(), 0, 1);
    loop {
        let first_line = chunks.line();
        let (text, at_end) = chunks.peek(wanted)?;
        let line = || first_line + count_lines(&text[..at]);
        match walker.step(text, at, at_end).map_err(|fault| explain(fault).at_line(line()))? {
            Step::Record(record) => {
                at = record.end;
                records.push(record);
            }
            Step::Passed(end) => at = end,
            Step::NeedsMore if text.len() - at > limits::RECORD_BYTES => {
                let problem = Diagnostic::new(Code::Limit, "an XML record is longer than 32 MiB, which is the limit");
                return Err(problem.advise("if it wraps the records, set [read] records").at_line(line()).into());
            }
            Step::NeedsMore => wanted = text.len() + (text.len() - at).clamp(64 << 10, limits::RECORD_BYTES / 4),
            Step::End => break,
        }
        if at >= feed.chunk_bytes() || records.len() * feed.width(1) >= limits::BATCH_CELLS {
            push(chunks.take(at), std::mem::take(&mut records), &columns, feed)?;
            (at, wanted) = (0, 1);
        }
    }
    push(chunks.take(at), records, &columns, feed)?;
    path.confirm(&walker, &start, feed)?;
    feed.end_part()
}

/// The records that end within the start of a document.
fn whole_records<'a>(start: &'a [u8], path: &RecordPath) -> Vec<&'a [u8]> {
    let (mut walker, mut records, mut at) = (Walker::new(path.names.clone()), Vec::new(), 0);
    loop {
        at = match walker.step(start, at, true) {
            Ok(Step::Record(record)) => {
                records.push(&start[record.clone()]);
                record.end
            }
            Ok(Step::Passed(end)) => end,
            _ => return records,
        }
    }
}

fn push(chunk: Chunk, records: Vec<Range<usize>>, columns: &Arc<Columns>, feed: &mut Feed) -> Result<()> {
    let columns = columns.clone();
    feed.push(chunk.text.len(), move || {
        let checked = check_utf8(&chunk.text, chunk.first_line);
        let mut records = chunk.numbered(records).into_iter();
        let tables = std::iter::from_fn(move || (records.len() > 0).then(|| columns.table(&chunk.text, &mut records)));
        checked.err().map(Err).into_iter().chain(tables)
    })
}
