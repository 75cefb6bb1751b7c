//! Untyped rows: cells that point into one buffer of text.

use std::ops::Range;

use super::Reject;
use crate::diagnostic::Diagnostic;
use crate::schema::Origin;

/// Bytes kept after the text, so that short cells can be copied in one fixed-size move.
pub(super) const PADDING: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cell {
    start: u32,
    /// The length, with the origin in the low bits.
    packed: u32,
}

impl Cell {
    pub const ABSENT: Self = Self { start: 0, packed: 0 };

    #[inline(always)]
    pub fn new(span: Range<usize>, origin: Origin) -> Self {
        Self { start: span.start as u32, packed: ((span.end - span.start) as u32) << 3 | origin as u32 }
    }

    /// Appends to `buffer`, which will follow `offset` bytes of other text, and points at what was appended.
    #[inline(always)]
    pub fn append(buffer: &mut Vec<u8>, offset: usize, origin: Origin, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let start = buffer.len();
        write(buffer);
        Self::new(offset + start..offset + buffer.len(), origin)
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        (self.packed >> 3) as usize
    }

    #[inline(always)]
    pub fn span(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len()
    }

    #[inline(always)]
    pub fn is_from(self, origin: Origin) -> bool {
        self.packed & 7 == origin as u32
    }

    #[inline(always)]
    pub fn origin(self) -> Origin {
        use Origin::{Absent, Nested, Plain, Short, String, Typed, Verbatim};
        static ORIGINS: [Origin; 8] = [Absent, Plain, Short, Typed, String, Verbatim, Nested, Absent];
        ORIGINS[self.packed as usize & 7]
    }
}

/// One column's cells.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    pub text: &'a [u8],
    pub cells: &'a [Cell],
    /// From one row's cell to the next. 0 repeats one cell.
    pub step: usize,
    pub len: usize,
}

impl<'a> Cells<'a> {
    pub fn new(text: &'a [u8], cells: &'a [Cell]) -> Self {
        Self { text, cells, step: 1, len: cells.len() }
    }

    #[inline(always)]
    pub fn cell(&self, row: usize) -> Cell {
        self.cells[row * self.step]
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> (&'a [u8], Origin) {
        let cell = self.cell(row);
        (&self.text[cell.span()], cell.origin())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub line: u64,
    /// The record as the file has it. Empty for a sheet's row.
    pub raw: Range<u32>,
}

#[derive(Default)]
pub(super) struct Grid {
    pub text: Vec<u8>,
    pub cells: Vec<Cell>,
    pub width: usize,
    /// The number of rows per column if `cells` holds column after column, rather than row after row.
    pub column_length: Option<usize>,
    pub rows: Vec<Row>,
    /// Records that are no rows at all, in order.
    pub rejects: Vec<Reject>,
}

impl Grid {
    pub fn column(&self, index: usize) -> Cells<'_> {
        let (first, step) = self.column_length.map_or((index, self.width), |length| (index * length, 1));
        Cells { text: &self.text, cells: self.cells.get(first..).unwrap_or_default(), step, len: self.rows.len() }
    }

    pub fn cell_text(&self, row: usize, column: usize) -> &[u8] {
        self.column(column).get(row).0
    }

    pub fn record(&self, row: usize) -> String {
        let raw = &self.rows[row].raw;
        if raw.is_empty() {
            let cells: Vec<_> =
                (0..self.width).map(|column| String::from_utf8_lossy(self.cell_text(row, column))).collect();
            return cells.join(",").trim_end_matches(',').to_owned();
        }
        String::from_utf8_lossy(&self.text[raw.start as usize..raw.end as usize]).into_owned()
    }

    pub fn reject(&mut self, line: u64, reason: Diagnostic, record: &[u8]) {
        let record = String::from_utf8_lossy(record).into_owned();
        self.rejects.push(Reject { line, record, ..Reject::because(reason) });
    }
}
