//! Cuts a text stream at record boundaries into pieces that decode independently.

use std::cell::RefCell;
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::rc::Rc;

use encoding_rs::Encoding;
use indicatif::HumanBytes;

use super::Result;
use super::feed::{Feed, Spares};
use super::gaps::Gaps;
use super::grid::Place;
use super::limits::{BATCH_CELLS, RECORD_BYTES};
use super::text::{check_no_zero_bytes, check_utf8, count_lines, utf8_reader};
use super::unpack::Content;
use crate::diagnostic::{Code, Diagnostic};

/// The last chunk has at least this much of the file, so that it holds the whole footer.
const TAIL_BYTES: usize = 32 << 10;
const TAIL_BYTES_PER_FOOTER_ROW: usize = 1 << 10;
/// Spare capacity for unescaped text, which saves moving the chunk when that is appended.
const SPARE_SHARE: usize = 8;

pub(super) struct Chunk {
    pub text: Vec<u8>,
    pub first_line: u64,
    pub lines: usize,
    pub first: bool,
    pub last: bool,
}

impl Chunk {
    pub fn place(&self) -> Place {
        Place { first: self.first, last: self.last, first_line: self.first_line }
    }

    /// Numbers the lines of records, given by their places in the text.
    pub fn numbered(&self, records: Vec<Range<usize>>) -> Vec<(u64, Range<usize>)> {
        let (mut line, mut counted) = (self.first_line, 0);
        let number = |record: Range<usize>| {
            line += count_lines(&self.text[counted..record.start]);
            counted = record.start;
            (line, record)
        };
        records.into_iter().map(number).collect()
    }
}

pub(super) struct Chunks<'a> {
    reader: Box<dyn Read + 'a>,
    /// Its first `filled` bytes are the unread text.
    buffer: Vec<u8>,
    filled: usize,
    spares: Spares,
    line: u64,
    at_end: bool,
    started: bool,
    /// How much to ask for at once: small files get small buffers.
    step: usize,
    size: usize,
    footer_rows: usize,
    /// Noted by a reader that leaves lines out. `line` does not count those.
    pub gaps: Rc<RefCell<Gaps>>,
}

impl<'a> Chunks<'a> {
    pub fn new(content: Content<'a>, feed: &Feed) -> Result<Self> {
        Self::in_encoding(content, feed.options().encoding, feed)
    }

    pub fn in_encoding(content: Content<'a>, encoding: &'static Encoding, feed: &Feed) -> Result<Self> {
        let size = feed.chunk_bytes();
        let step = content.size().map_or(64 << 10, |length| length.min(2 * size as u64) as usize + 64);
        let reader = utf8_reader(content.into_reader(), encoding)?;
        let mut chunks = Self::unread(reader, step, size, feed.options().footer.rows(), feed.spares());
        check_no_zero_bytes(chunks.peek(1024)?.0)?;
        Ok(chunks)
    }

    fn unread(reader: Box<dyn Read + 'a>, step: usize, size: usize, footer_rows: usize, spares: Spares) -> Self {
        let (buffer, filled, at_end, started, gaps) = Default::default();
        Self { reader, buffer, filled, spares, line: 1, at_end, started, step, size, footer_rows, gaps }
    }

    /// The chunks of what a `filter` leaves of the unread text.
    pub fn through(self, filter: impl FnOnce(Self, Rc<RefCell<Gaps>>) -> Box<dyn Read + 'a>) -> Self {
        let Self { line, step, size, footer_rows, .. } = self;
        let (gaps, spares) = (Rc::<RefCell<Gaps>>::default(), self.spares.clone());
        let reader = filter(self, gaps.clone());
        Self { line, gaps, ..Self::unread(reader, step, size, footer_rows, spares) }
    }

    /// Of the chunk that has just been taken.
    pub fn take_gaps(&mut self) -> Gaps {
        self.gaps.borrow_mut().split_off_before(self.line)
    }

    /// At least `bytes` of what is unread, and whether that is all of it.
    pub fn peek(&mut self, bytes: usize) -> Result<(&[u8], bool)> {
        const LEAST_ROOM: usize = 32;
        while self.filled < bytes && !self.at_end {
            let mut filled = self.filled;
            let end = filled + (bytes - filled).max(4096).min(self.step) + LEAST_ROOM;
            self.buffer.resize(end.max(self.buffer.len()), 0);
            while end - filled >= LEAST_ROOM && !self.at_end {
                let count = self.reader.read(&mut self.buffer[filled..end]).map_err(|error| {
                    let problem =
                        super::carried_by(&error).unwrap_or_else(|| Diagnostic::new(Code::Damaged, error.to_string()));
                    match error.kind() {
                        ErrorKind::InvalidData => problem.at_line(self.line + count_lines(&self.buffer[..filled])),
                        _ => problem,
                    }
                })?;
                self.at_end = count == 0;
                filled += count;
            }
            (self.filled, self.step) = (filled, self.step.max(filled));
            if self.at_end {
                self.trim_end()?;
            }
        }
        Ok((&self.buffer[..self.filled], self.at_end))
    }

    /// The whole lines among the next `bytes`, which are valid UTF-8, and whether they are the last.
    pub fn whole_lines(&mut self, bytes: usize) -> Result<(&[u8], bool)> {
        let first_line = self.line;
        let (text, at_end) = self.peek(bytes)?;
        let whole = at_end && text.len() <= bytes;
        let text = if whole { text } else { &text[..last_line_end(&text[..bytes]).unwrap_or(0)] };
        check_utf8(text, first_line)?;
        Ok((text, whole))
    }

    /// Old programs end a file with Ctrl-Z, and some pad it to a block with zero bytes.
    fn trim_end(&mut self) -> Result<()> {
        self.buffer.truncate(self.filled);
        let end = self.buffer.iter().rposition(|byte| !matches!(byte, 0 | 0x1a)).map_or(0, |last| last + 1);
        let (text, padding) = self.buffer.split_at(end);
        // A file with nothing else, or with zero bytes among its letters, is not text in this encoding.
        if text.contains(&0) && self.line == 1 || text.is_empty() && self.line == 1 && padding.contains(&0) {
            return Ok(());
        }
        if padding.first() == Some(&0) && !matches!(text.last(), None | Some(b'\n' | b'\r')) {
            let problem =
                Diagnostic::new(Code::Damaged, "zero bytes start in the middle of a line, so the file may be cut off");
            return Err(problem.advise("have it sent again").at_line(self.line + count_lines(text)).into());
        }
        self.filled = end;
        Ok(())
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn skip(&mut self, bytes: usize) {
        self.line += count_lines(&self.buffer[..bytes]);
        self.buffer.copy_within(bytes..self.filled, 0);
        self.filled -= bytes;
    }

    /// Takes the next `bytes`, which have been peeked at.
    pub fn take(&mut self, bytes: usize) -> Chunk {
        let lines = count_lines(&self.buffer[..bytes]);
        self.split(bytes, lines)
    }

    fn split(&mut self, bytes: usize, lines: u64) -> Chunk {
        let (last, unread) = (self.at_end && bytes == self.filled, &self.buffer[bytes..self.filled]);
        let new = || Vec::with_capacity(if last { 0 } else { self.size + self.size / SPARE_SHARE + 2 * TAIL_BYTES });
        let mut rest = self.spares.borrow_mut().pop().unwrap_or_else(new);
        rest.resize(rest.len().max(unread.len()), 0);
        rest[..unread.len()].copy_from_slice(unread);
        self.filled = unread.len();
        let mut text = std::mem::replace(&mut self.buffer, rest);
        text.truncate(bytes);
        let chunk = Chunk { text, first_line: self.line, lines: lines as usize + 1, first: !self.started, last };
        self.line += lines;
        self.started = true;
        chunk
    }

    /// The next chunk of rows that are `width` columns wide. `boundary` gives the end of the last whole record in
    /// some text. The last chunk comes even if it is empty.
    pub fn next(&mut self, width: usize, boundary: impl Fn(&[u8]) -> Option<usize>) -> Result<Option<Chunk>> {
        if self.at_end && self.started && self.filled == 0 {
            return Ok(None);
        }
        let tail = TAIL_BYTES + self.footer_rows * TAIL_BYTES_PER_FOOTER_ROW;
        let most_lines = (BATCH_CELLS / width.max(1)).max(64 + 4 * self.footer_rows) as u64;
        let (mut size, mut shrunk) = (self.size, false);
        loop {
            let (text, at_end) = self.peek(size + tail)?;
            let whole = at_end && text.len() <= size + tail && (!shrunk || size >= text.len());
            let Some(end) = (if whole { Some(text.len()) } else { boundary(&text[..size]) }) else {
                if size >= RECORD_BYTES {
                    return Err(self.record_too_long());
                }
                size = (size * 2).min(RECORD_BYTES);
                continue;
            };
            let lines = count_lines(&text[..end]);
            if lines <= most_lines || shrunk {
                return Ok(Some(self.split(end, lines)));
            }
            (size, shrunk) = ((end as u64 * most_lines / lines).min(end as u64 / 2).max(1) as usize, true);
        }
    }

    pub fn record_too_long(&self) -> super::Stop {
        let cause = format!("a record is longer than {}, which is the limit", HumanBytes(RECORD_BYTES as u64));
        let remedy = "if a quote never closes, check [read] quote and escape";
        Diagnostic::new(Code::Limit, cause)
            .advise(remedy)
            .at_line(self.line + self.gaps.borrow().left_out_above(self.line))
            .into()
    }
}

/// The end of the last line that is known to be whole: a final CR may yet be followed by an LF.
pub(super) fn last_line_end(text: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map(|at| at + 1)
}
