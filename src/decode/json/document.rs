//! Streams the records out of JSON documents of any size.

use std::ops::Range;

use super::explain::explain;
use super::records::{Records, edge_records};
use super::{arrays, non_finite};
use crate::decode::chunks::Chunks;
use crate::decode::feed::Feed;
use crate::decode::text::count_lines;
use crate::decode::{Result, Stop, limits, unreadable};
use crate::diagnostic::{Code, Diagnostic};
use crate::values::json::{self, Error, Scanner};

/// Reads documents to the end of the file. Each is an array of records, one record, or has them at `records`.
pub(super) fn read(chunks: &mut Chunks, out: &mut Records, feed: &mut Feed) -> Result<()> {
    let pointer = feed.options().records.as_deref().unwrap_or_default();
    let mut stream = Stream { chunks, out, feed, at: 0, records: Vec::new(), kept_back: None };
    let mut documents = 0;
    while stream.has_more()? {
        if documents == 0 && pointer.is_empty() && stream.scan(|scanner| scanner.peek())? == b'{' {
            stream.hint_at_envelope()?;
        }
        if !stream.descend(pointer)? {
            return Err(unreadable(
                Code::WrongFormat,
                format!("it has nothing at \"/{}\", where [read] records points", pointer.join("/")),
                "",
            ));
        }
        documents += 1;
    }
    if documents > 0 {
        stream.feed.found_table();
    }
    stream.flush(0, true)
}

struct Stream<'a, 'b, 'c> {
    chunks: &'a mut Chunks<'b>,
    out: &'a mut Records,
    feed: &'a mut Feed<'c>,
    /// How much of the unread text has been scanned.
    at: usize,
    records: Vec<Range<usize>>,
    /// How many records must stay for the last chunk, once the first has shown whether there can be a footer.
    kept_back: Option<usize>,
}

impl Stream<'_, '_, '_> {
    /// Runs `step` where scanning stands, with more text for as long as it needs more.
    fn scan<T>(&mut self, step: impl Fn(&mut Scanner) -> json::Result<T>) -> Result<T> {
        let mut wanted = self.at + 1;
        loop {
            let first_line = self.chunks.line();
            let (text, at_end) = self.chunks.peek(wanted)?;
            let mut scanner = Scanner::new(text, self.at);
            // A number at the very end of the text may go on.
            match step(&mut scanner)
                .and_then(|value| if at_end || scanner.at < text.len() { Ok(value) } else { Err(Error::Incomplete) })
            {
                Ok(value) => {
                    self.at = scanner.at;
                    return Ok(value);
                }
                Err(Error::Incomplete) if !at_end && text.len() - self.at > limits::RECORD_BYTES => {
                    let problem =
                        Diagnostic::new(Code::Limit, "a JSON record is longer than 32 MiB, which is the limit")
                            .advise("if it wraps the records, set [read] records");
                    return Err(problem.at_line(first_line + count_lines(&text[..self.at])).into());
                }
                Err(Error::Incomplete) if !at_end => wanted = text.len() + (text.len() - self.at).max(64 << 10),
                Err(error) => {
                    let line = first_line + count_lines(&text[..scanner.at.min(text.len())]);
                    return Err(Stop::Unreadable(explain(error, text).at_line(line)));
                }
            }
        }
    }

    fn has_more(&mut self) -> Result<bool> {
        loop {
            let (text, at_end) = self.chunks.peek(self.at + 1)?;
            self.at = text.len() - text[self.at..].trim_ascii_start().len();
            if self.at < text.len() || at_end {
                return Ok(self.at < text.len());
            }
            self.flush_if_full()?;
        }
    }

    /// Reads one value, and says whether the records were in it.
    fn descend(&mut self, pointer: &[String]) -> Result<bool> {
        let first = self.scan(|scanner| scanner.peek())?;
        let Some((step, rest)) = pointer.split_first() else {
            if first == b'[' {
                self.each_item(b']', |stream, _| stream.record())?
            } else {
                self.record()?
            }
            return Ok(true);
        };
        let mut found = false;
        self.walk(first, 0, |stream, name| {
            if name != step.as_bytes() {
                return stream.skip(1);
            }
            found |= stream.descend(rest)?;
            Ok(())
        })?;
        Ok(found)
    }

    /// Passes over a value without holding all of it.
    fn skip(&mut self, depth: usize) -> Result<()> {
        let first = self.scan(|scanner| scanner.peek())?;
        self.walk(first, depth, |stream, _| stream.skip(depth + 1))?;
        self.flush_if_full()
    }

    /// Calls `visit` before each value of an object or array, with its key or index. Passes over any other value.
    fn walk(&mut self, first: u8, depth: usize, mut visit: impl FnMut(&mut Self, &[u8]) -> Result<()>) -> Result<()> {
        match first {
            _ if depth > limits::JSON_DEPTH => Err(Stop::Unreadable(explain(Error::TooDeep, b""))),
            b'[' => self.each_item(b']', |stream, index| visit(stream, index.to_string().as_bytes())),
            b'{' => self.each_item(b'}', |stream, _| {
                let key = stream.scan(|scanner| Ok(scanner.key()?.string(scanner.text)?.into_owned()))?;
                visit(stream, &key)
            }),
            _ => self.scan(non_finite::value).map(drop),
        }
    }

    fn each_item(&mut self, close: u8, mut item: impl FnMut(&mut Self, usize) -> Result<()>) -> Result<()> {
        self.at += 1;
        let mut more = !self.scan(|scanner| scanner.eat(close))?;
        for index in 0.. {
            if !more {
                break;
            }
            item(self, index)?;
            more =
                self.scan(|scanner| if scanner.eat(b',')? { Ok(true) } else { scanner.expect(close).map(|()| false) })?;
        }
        Ok(())
    }

    fn record(&mut self) -> Result<()> {
        let record = self.scan(non_finite::value)?;
        if self.kept_back.is_none() {
            let is_row = arrays::is_row(&self.chunks.peek(0)?.0[record.clone()]);
            self.kept_back = Some(if is_row { edge_records(self.feed.options()) } else { 0 });
        }
        self.records.push(record);
        self.flush_if_full()
    }

    fn flush_if_full(&mut self) -> Result<()> {
        let full = self.at >= self.feed.chunk_bytes() || self.records.len() * self.feed.width(1) >= limits::BATCH_CELLS;
        match self.kept_back.unwrap_or(0) {
            _ if self.at > 2 * limits::RECORD_BYTES => self.flush(0, false),
            kept if full && self.records.len() >= 2 * kept => self.flush(kept, false),
            _ => Ok(()),
        }
    }

    /// Passes on all records but the last `kept`.
    fn flush(&mut self, kept: usize, is_last: bool) -> Result<()> {
        let rest = self.records.split_off(self.records.len() - kept);
        let end = rest.first().map_or(self.at, |record| record.start);
        let rest = rest.into_iter().map(|record| record.start - end..record.end - end).collect();
        let (chunk, records) = (self.chunks.take(end), std::mem::replace(&mut self.records, rest));
        self.at -= end;
        self.out.push(chunk, is_last, move |chunk| chunk.numbered(records.clone()), self.feed)
    }

    /// A lone object is one row, but one that holds an array of objects is usually an envelope.
    fn hint_at_envelope(&mut self) -> Result<()> {
        let object = self.scan(non_finite::value)?;
        self.at = object.start;
        let (text, at_end) = self.chunks.peek(object.end + 1024)?;
        if at_end
            && text[object.end..].trim_ascii().is_empty()
            && let Some((_, pointer)) = records_pointer(text, object.start, 3)
        {
            self.feed.detected().records = Some(pointer.clone());
            let note = Diagnostic::new(Code::WrongFormat, "the file is one object and loads as one row");
            let remedy = format!("if its rows are in the array, set [read] records = {pointer:?}");
            self.feed.warn(note.advise(remedy).suggest("records", pointer));
        }
        Ok(())
    }
}

/// The longest array of objects or of arrays, with its length in bytes.
fn records_pointer(text: &[u8], at: usize, depth: usize) -> Option<(usize, String)> {
    let mut pointer = None;
    let member = |scanner: &mut Scanner| {
        let (key, value) = (scanner.key()?, non_finite::value(scanner)?);
        let inner = match text[value.start] {
            b'[' => text[value.start + 1..]
                .trim_ascii_start()
                .first()
                .is_some_and(|first| matches!(first, b'{' | b'['))
                .then(|| (value.len(), String::new())),
            b'{' if depth > 1 => records_pointer(text, value.start, depth - 1),
            _ => None,
        };
        let name = String::from_utf8_lossy(&key.string(text)?).replace('~', "~0").replace('/', "~1");
        pointer = pointer.take().max(inner.map(|(length, inner)| (length, format!("/{name}{inner}"))));
        Ok(())
    };
    Scanner::new(text, at).sequence(b'{', b'}', member).ok()?;
    pointer
}
