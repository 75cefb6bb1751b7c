//! Untyped rows: cells that point into one buffer of text.

use std::ops::Range;

use super::Reject;
use super::labels::Label;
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
        use Origin::{Absent, Nested, Plain, SheetString, Short, String, Typed, Verbatim};
        static ORIGINS: [Origin; 8] = [Absent, Plain, Short, Typed, String, Verbatim, Nested, SheetString];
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

/// Which piece of its table a grid is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub first: bool,
    pub last: bool,
    /// Where it starts, with any blank lines.
    pub first_line: u64,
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
    /// The rows that have the wrong number of fields, in order. They are bad rows unless they prove to be notes.
    pub malformed: Vec<(usize, Diagnostic)>,
    /// The lines of a sheet that have a word for a total outside the columns that are read, in order.
    pub labels_beside: Vec<(u64, Label)>,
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

    /// The row as a reject, with its cells from the column `first` on under these `names`.
    pub fn reject_of(&self, row: usize, names: &[String], first: usize, reason: Diagnostic) -> Reject {
        let cell = |column| String::from_utf8_lossy(self.cell_text(row, column)).into_owned();
        let cells = names.iter().cloned().zip((first..self.width).map(cell)).collect();
        Reject { line: self.rows[row].line, record: self.record(row), cells, ..Reject::because(reason) }
    }

    /// Moves the second column's cells to the first in the records that lack that, and says whether all have moved.
    /// Only the records of JSON and XML can lack a column.
    pub fn coalesce(&mut self, [first, second]: [usize; 2]) -> bool {
        let Some(length) = self.column_length else { return false };
        for row in 0..length {
            if self.cells[first * length + row].is_from(Origin::Absent) {
                self.cells.swap(first * length + row, second * length + row);
            }
        }
        self.cells[second * length..][..length].iter().all(|cell| cell.is_from(Origin::Absent))
    }

    /// `rows` are in order, and the cells are row after row.
    pub fn remove_rows(&mut self, rows: impl Iterator<Item = usize>) {
        let (mut kept, mut next, width) = (0, 0, self.width);
        for row in rows.chain([self.rows.len()]) {
            self.cells.copy_within(next * width..row * width, kept * width);
            (next..row).for_each(|from| self.rows.swap(kept + from - next, from));
            (kept, next) = (kept + row - next, row + 1);
        }
        self.rows.truncate(kept);
        self.cells.truncate(kept * width);
    }

    pub fn reject(&mut self, line: u64, reason: Diagnostic, record: &[u8]) {
        let record = String::from_utf8_lossy(record).into_owned();
        self.rejects.push(Reject { line, record, ..Reject::because(reason) });
    }
}
