//! Takes the lines that `skip_lines` and `preamble` match out of a text, before it is cut into chunks.
//!
//! It reads forwards on one thread, since only that tells a line in a quoted value from a comment with a quote.

use std::cell::{Cell, RefCell};
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::chunks::Chunks;
use super::feed::Feed;
use super::gaps::{Gap, Gaps};
use super::limits::{PREAMBLE_VALUE_BYTES, RECORD_BYTES};
use super::text::{count_lines, is_blank, line_break};
use super::{ReadOptions, Result, Stop};
use crate::diagnostic::{Code, Diagnostic};
use crate::values::counted;

/// Of the record that a text starts with, unless it is one line: its length with its line break, and whether more text
/// could change that.
pub(super) type LongRecord = Box<dyn Fn(&[u8]) -> Option<(usize, bool)>>;

/// The first line that `skip_lines` has matched, and how many it has.
#[derive(Clone, Default)]
pub(super) struct Skipped(Rc<Cell<(u64, u64)>>);

impl Skipped {
    pub fn is_any(&self) -> bool {
        self.0.get().1 > 0
    }

    pub fn report(&self, feed: &mut Feed) {
        if let (first, count @ 1..) = self.0.get() {
            let cause = format!("left out {} for [read] skip_lines, from line {first} on", counted(count, "line"));
            feed.info(Diagnostic::new(Code::SkippedLines, cause));
        }
    }

    fn add(&self, lines: Range<u64>) {
        if !lines.is_empty() {
            let (first, count) = self.0.get();
            self.0
                .set((if count == 0 { lines.start } else { first.min(lines.start) }, count + lines.end - lines.start));
        }
    }
}

/// The first `header_lines` stay for the reader to pass over, though they may give the preamble's values.
pub(super) fn apply<'a>(
    chunks: Chunks<'a>,
    long_record: LongRecord,
    header_lines: u64,
    feed: &Feed,
) -> (Chunks<'a>, Skipped) {
    let (options, skipped) = (feed.options().clone(), Skipped::default());
    if !options.leaves_out_lines() {
        return (chunks, skipped);
    }
    let columns = Vec::from_iter(options.preamble_columns().into_iter().map(str::to_owned));
    let gap = Gap { values: Arc::new(vec![None; columns.len()]), ..Gap::default() };
    let filtered = chunks.through(|source, gaps| {
        gaps.borrow_mut().add(&gap);
        let sorter = Sorter {
            line: source.line(),
            skipped: skipped.clone(),
            kept: Vec::new(),
            ends_in_return: false,
            closing: None,
            options,
            columns,
            header_lines,
            gap,
            gaps,
        };
        let (step, ready) = (feed.chunk_bytes(), Cursor::default());
        Box::new(LineFilter { source, long_record, sorter, step, ready, at_end: false })
    });
    (filtered, skipped)
}

/// About `bytes` of the first lines that match neither regex, whatever their quotes, and whether they are all.
pub(super) fn sample(chunks: &mut Chunks, bytes: usize, options: &ReadOptions) -> Result<(Vec<u8>, bool)> {
    let mut size = bytes;
    loop {
        let (mut text, whole) = chunks.whole_lines(size)?;
        let mut kept = Vec::new();
        while !text.is_empty() && kept.len() < bytes {
            let (line, length) = first_line(text);
            if !options.skip_lines.iter().chain(&options.preamble).any(|regex| regex.is_match(line)) {
                kept.extend_from_slice(&text[..length]);
            }
            text = &text[length..];
        }
        if whole || 2 * kept.len() >= bytes || size >= RECORD_BYTES {
            return Ok((kept, whole && text.is_empty()));
        }
        size = (size * 4).min(RECORD_BYTES);
    }
}

/// Without its line break and what joined files leave before it, and its length with them. The text is valid UTF-8.
fn first_line(text: &[u8]) -> (&str, usize) {
    let end = memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len());
    let line = simdutf8::basic::from_utf8(&text[..end]).unwrap_or_default();
    (line.trim_start_matches(['\u{feff}', '\0', '\x1a']), end + line_break(&text[end..]))
}

struct LineFilter<'a> {
    source: Chunks<'a>,
    long_record: LongRecord,
    sorter: Sorter,
    step: usize,
    ready: Cursor<Vec<u8>>,
    at_end: bool,
}

impl LineFilter<'_> {
    /// Sorts at least one more record, unless there is none.
    fn advance(&mut self) -> Result<()> {
        let mut size = self.step;
        loop {
            let (text, whole) = self.source.whole_lines(size)?;
            let mut used = 0;
            while used < text.len() {
                let (line, length) = first_line(&text[used..]);
                let (length, may_grow) = (self.long_record)(&text[used..]).unwrap_or((length, false));
                // A quote that has not closed within the limit never will.
                if may_grow && !whole && (used > 0 || size < RECORD_BYTES) {
                    break;
                }
                self.sorter.sort(line, &text[used..used + length])?;
                used += length;
            }
            if used > 0 || whole {
                self.source.skip(used);
                self.at_end = whole;
                self.ready = Cursor::new(self.sorter.take(whole));
                return Ok(());
            }
            if size >= RECORD_BYTES {
                return Err(self.source.record_too_long());
            }
            size = (size * 2).min(RECORD_BYTES);
        }
    }
}

impl Read for LineFilter<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.position() == self.ready.get_ref().len() as u64 && !self.at_end {
            self.advance().map_err(|stop| match stop {
                Stop::Unreadable(reason) => io::Error::other(reason),
                Stop::Scratch(error) => error,
                Stop::Enough => io::ErrorKind::Other.into(),
            })?;
        }
        self.ready.read(buffer)
    }
}

/// Keeps each record, or notes the gap that it leaves.
struct Sorter {
    options: Arc<ReadOptions>,
    columns: Vec<String>,
    header_lines: u64,
    /// Of the next record, in the file.
    line: u64,
    kept: Vec<u8>,
    ends_in_return: bool,
    gap: Gap,
    gaps: Rc<RefCell<Gaps>>,
    skipped: Skipped,
    /// A line that was left out, but goes to the trailer's check if no row follows it: one that matches the trailer
    /// too, or a preamble, which shows that the file is cut off. With the lines to count as skipped if it does not.
    closing: Option<(String, Range<u64>)>,
}

impl Sorter {
    /// The record's first `line` decides, so a quoted value goes or stays whole.
    fn sort(&mut self, line: &str, record: &[u8]) -> Result<()> {
        let lines = if record.len() <= line.len() + 1 { 1 } else { count_lines(record).max(1) };
        let is_preamble = self.take_values(line)?;
        let is_skipped = !is_preamble && self.options.skip_lines.as_ref().is_some_and(|regex| regex.is_match(line));
        if (is_preamble || is_skipped) && self.line > self.header_lines {
            let counted = self.line..self.line + if is_skipped { lines } else { 0 };
            self.gap.left_out += lines;
            if self.options.trailer.as_ref().is_some_and(|trailer| is_preamble || trailer.is_match(line.trim_end())) {
                self.give_up_closing();
                self.closing = Some((line.to_owned(), counted));
            } else {
                self.skipped.add(counted);
            }
            // Or an empty line below the gap would join it as one line break.
            self.kept.extend(std::mem::take(&mut self.ends_in_return).then_some(b'\n'));
        } else {
            self.kept.extend_from_slice(record);
            self.ends_in_return = record.ends_with(b"\r");
            if !is_blank(line.as_bytes()) {
                self.give_up_closing();
            }
        }
        self.line += lines;
        if is_preamble || is_skipped {
            self.gap.below = self.line - self.gap.left_out;
            self.gaps.borrow_mut().add(&self.gap);
        }
        Ok(())
    }

    fn give_up_closing(&mut self) {
        if let Some((_, counted)) = self.closing.take() {
            self.skipped.add(counted);
        }
    }

    /// Says whether the line is a preamble.
    fn take_values(&mut self, line: &str) -> Result<bool> {
        let mut is_preamble = false;
        for regex in self.options.preamble.iter().filter(|regex| regex.is_match(line)) {
            is_preamble = true;
            let groups = regex.captures(line);
            for (name, value) in self.columns.iter().zip(Arc::make_mut(&mut self.gap.values)) {
                if regex.capture_names().flatten().all(|own| own != name) {
                    continue;
                }
                let text = groups.as_ref().and_then(|groups| groups.name(name)).map_or("", |text| text.as_str().trim());
                if text.len() > PREAMBLE_VALUE_BYTES {
                    let cause = format!(
                        "the preamble's {name:?} has more than {PREAMBLE_VALUE_BYTES} bytes, which is the limit"
                    );
                    return Err(Diagnostic::new(Code::Limit, cause).at_line(self.line).into());
                }
                *value = Some(text.to_owned());
            }
        }
        Ok(is_preamble)
    }

    /// The text that has been kept since the last call.
    fn take(&mut self, is_last: bool) -> Vec<u8> {
        if let Some((line, _)) = self.closing.take_if(|_| is_last) {
            self.kept.extend(line.bytes().chain([b'\n']));
        }
        std::mem::take(&mut self.kept)
    }
}
