//! Reads any dialect byte by byte, and says what is wrong with a record rather than guessing.

use std::ops::Range;

use super::Dialect;
use super::rows::{Fault, RowBuilder, debris};
use crate::decode::grid::Cell;
use crate::decode::text::{count_lines, line_break};
use crate::schema::Origin;

pub(super) struct Record {
    /// Without its line break.
    pub raw: Range<usize>,
    pub line: u64,
    pub terminated: bool,
    pub fault: Option<Fault>,
}

pub(super) struct Records<'a> {
    text: &'a [u8],
    dialect: &'a Dialect,
    at: usize,
    line: u64,
    /// The bytes at which an unquoted field may end or need rewriting.
    stops: [bool; 256],
    /// The record has had a quote or an escape, so it may span lines.
    may_span_lines: bool,
}

pub(super) fn split(text: &[u8], first_line: u64, dialect: &Dialect, rows: &mut RowBuilder) {
    let mut records = Records::new(text, first_line, dialect);
    while let Some(record) = records.next(&mut rows.grid.cells, &mut rows.unescaped) {
        match record.fault {
            Some(fault) => rows.reject(text, record.raw, record.line, fault),
            None => {
                rows.unwrap_formulas(text);
                rows.end_row(text, record.raw, record.line, record.terminated);
            }
        }
    }
}

/// Resolves escapes and, where `quote` is given, doubled quotes.
pub(super) fn unescape(mut text: &[u8], quote: Option<u8>, escape: Option<u8>, out: &mut Vec<u8>) {
    let Some(either) = quote.or(escape) else { return out.extend_from_slice(text) };
    while let Some(at) = memchr::memchr2(either, escape.unwrap_or(either), text).filter(|at| at + 1 < text.len()) {
        out.extend_from_slice(&text[..at]);
        out.push(match text[at + 1] {
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            other => other,
        });
        text = &text[at + 2..];
    }
    out.extend_from_slice(text);
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], line: u64, dialect: &'a Dialect) -> Self {
        let mut stops = [false; 256];
        for byte in [b'\n', b'\r', dialect.delimiter[0]].into_iter().chain(dialect.escape) {
            stops[usize::from(byte)] = true;
        }
        Self { text, dialect, at: 0, line, stops, may_span_lines: false }
    }

    /// Carries on from the middle of an unquoted field, to the end of its record.
    pub fn resume(text: &'a [u8], at: usize, dialect: &'a Dialect) -> (Self, Record) {
        let mut records = Self { at, ..Self::new(text, 0, dialect) };
        let record = records.record(false, &mut Vec::new(), &mut Vec::new());
        (records, record)
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// Appends the next record's cells. Rewritten text goes to `unescaped`, which is to follow the text.
    pub fn next(&mut self, cells: &mut Vec<Cell>, unescaped: &mut Vec<u8>) -> Option<Record> {
        self.at += debris(&self.text[self.at..]);
        (self.at < self.text.len()).then(|| self.record(true, cells, unescaped))
    }

    fn record(&mut self, mut may_open: bool, cells: &mut Vec<Cell>, unescaped: &mut Vec<u8>) -> Record {
        let (start, line) = (self.at, self.line);
        let mut fault = None;
        self.may_span_lines = false;
        loop {
            if may_open && self.dialect.quote.is_some() && self.text.get(self.at).copied() == self.dialect.quote {
                match self.quoted(unescaped) {
                    Ok(cell) => cells.push(cell),
                    Err(found) => fault = Some(found),
                }
            } else {
                cells.push(self.unquoted(unescaped));
            }
            may_open = true;
            if !self.at_delimiter() {
                break;
            }
            self.at += self.dialect.delimiter.len();
            self.at += usize::from(self.dialect.skip_space && self.text.get(self.at) == Some(&b' '));
        }
        let raw = start..self.at;
        self.at += line_break(&self.text[self.at..]);
        // Counted with the record's own line break, whose CR may have been escaped.
        self.line += if self.may_span_lines && raw.clone().any(|at| matches!(self.text[at], b'\n' | b'\r')) {
            count_lines(&self.text[start..self.at])
        } else {
            1
        };
        Record { terminated: self.at > raw.end, raw, line, fault }
    }

    #[inline(always)]
    fn at_delimiter(&self) -> bool {
        let delimiter = &self.dialect.delimiter;
        self.text.len() - self.at >= delimiter.len()
            && self.text[self.at..].iter().zip(delimiter).all(|(byte, wanted)| byte == wanted)
    }

    #[inline(always)]
    fn at_field_end(&self) -> bool {
        self.at_delimiter() || matches!(self.text.get(self.at), None | Some(b'\n' | b'\r'))
    }

    /// Moves to the end of the field, and says whether it has an escape.
    #[inline(always)]
    fn skip_unquoted(&mut self) -> bool {
        let mut escaped = false;
        loop {
            self.at += self.text[self.at..].iter().take_while(|byte| !self.stops[usize::from(**byte)]).count();
            if self.at_field_end() {
                return escaped;
            }
            if Some(self.text[self.at]) == self.dialect.escape {
                (escaped, self.may_span_lines) = (true, true);
                self.at += usize::from(self.at + 1 < self.text.len());
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    fn unquoted(&mut self, unescaped: &mut Vec<u8>) -> Cell {
        let start = self.at;
        if !self.skip_unquoted() {
            return Cell::new(start..self.at, Origin::Plain);
        }
        match &self.text[start..self.at] {
            // How MySQL and PostgreSQL write a null, which is never the letter N.
            b"\\N" if self.dialect.escape == Some(b'\\') => Cell::ABSENT,
            field => Cell::append(unescaped, self.text.len(), Origin::Plain, |out| {
                unescape(field, None, self.dialect.escape, out)
            }),
        }
    }

    fn quoted(&mut self, unescaped: &mut Vec<u8>) -> Result<Cell, Fault> {
        let (text, start) = (self.text, self.at + 1);
        let quote = text[self.at];
        let (mut end, mut rewrite) = (start, false);
        self.may_span_lines = true;
        loop {
            let Some(skipped) =
                text.get(end..).and_then(|rest| memchr::memchr2(quote, self.dialect.escape.unwrap_or(quote), rest))
            else {
                return Err(self.give_up_line(start, text.len()).unwrap_or(Fault::Unclosed));
            };
            end += skipped;
            if text[end] == quote && text.get(end + 1) != Some(&quote) {
                break;
            }
            (end, rewrite) = (end + 2, true);
        }
        self.at = end + 1;
        while !self.at_field_end() && text[self.at] == b' ' {
            self.at += 1;
        }
        if !self.at_field_end() {
            if self.give_up_line(start, end).is_some() {
                return Err(Fault::Stray);
            }
            self.at = end + 1;
            self.skip_unquoted();
            return Err(Fault::TextAfterQuote);
        }
        Ok(match rewrite {
            true => Cell::append(unescaped, text.len(), Origin::Plain, |out| {
                unescape(&text[start..end], Some(quote), self.dialect.escape, out)
            }),
            false => Cell::new(start..end, Origin::Plain),
        })
    }

    /// A quote that does not close properly spoils its own line only: the lines after it are read afresh.
    fn give_up_line(&mut self, start: usize, end: usize) -> Option<Fault> {
        let line_end = memchr::memchr2(b'\n', b'\r', &self.text[start..end]);
        self.at = line_end.map_or(end, |length| start + length);
        line_end.map(|_| Fault::Unclosed)
    }
}
