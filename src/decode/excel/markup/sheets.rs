//! Sheets that are built in memory from markup.

use std::ops::Range;

use crate::decode::limits::{COLUMNS, LOADED_CELLS};

/// A row and a column, counted from 0.
pub type Position = (u32, u32);

/// How the markup holds a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// Text that may be anything, as in a CSV file.
    Plain,
    String,
    /// A number, boolean or time, as SpreadsheetML writes it.
    Number,
    Boolean,
    DateTime,
    /// A date as its serial number.
    Days,
    Duration,
    Error,
}

#[derive(Debug, PartialEq)]
pub enum TooLarge {
    Cells,
    Columns,
}

#[derive(Default)]
pub struct Sheet {
    pub name: String,
    pub is_hidden: bool,
    /// The first and last position of each range.
    pub merged: Vec<(Position, Position)>,
    text: String,
    /// Each with the end of its text.
    cells: Vec<(Position, Content, u32)>,
}

impl Sheet {
    pub fn named(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    /// The caller adds cells row by row, from left to right.
    pub fn push(&mut self, position: Position, content: Content, text: &str) {
        if !text.is_empty() || content == Content::Error {
            self.text.push_str(text);
            self.cells.push((position, content, self.text.len() as u32));
        }
    }

    /// Puts these rows below the others, of which there are `count` in all.
    pub fn move_to_end(&mut self, rows: Range<u32>, count: u32) {
        let moved = |(row, column): Position| match row {
            _ if rows.contains(&row) => (row + count - rows.end, column),
            _ if row >= rows.end => (row - rows.len() as u32, column),
            _ => (row, column),
        };
        let mut cells: Vec<_> =
            self.cells().map(|(position, content, text)| (moved(position), content, text)).collect();
        cells.sort_by_key(|(position, ..)| *position);
        let merged =
            self.merged.iter().map(|(first, last)| (moved(*first), (moved(*first).0 + last.0 - first.0, last.1)));
        let mut sheet = Self { merged: merged.collect(), ..Self::named(self.name.clone()) };
        cells.into_iter().for_each(|(position, content, text)| sheet.push(position, content, text));
        *self = sheet;
    }

    pub fn cells(&self) -> impl Iterator<Item = (Position, Content, &str)> {
        self.cells.iter().scan(0, |start, &(position, content, end)| {
            Some((position, content, &self.text[std::mem::replace(start, end as usize)..end as usize]))
        })
    }
}

/// Counts what a whole workbook takes. A few bytes can span or skip many cells, so those count too.
#[derive(Default)]
pub struct Budget(u64);

impl Budget {
    /// Roughly what an empty sheet takes in memory, in cells.
    pub const SHEET: u64 = 16;

    pub fn spend(&mut self, cells: u64) -> Result<(), TooLarge> {
        self.0 += cells;
        if self.0 > LOADED_CELLS { Err(TooLarge::Cells) } else { Ok(()) }
    }

    /// For a cell that is `width` columns wide.
    pub fn place(&mut self, column: u32, width: u32) -> Result<(), TooLarge> {
        if u64::from(column) + u64::from(width) > COLUMNS as u64 {
            Err(TooLarge::Columns)
        } else {
            self.spend(width.into())
        }
    }
}
