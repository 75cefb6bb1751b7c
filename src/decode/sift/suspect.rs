//! A row that is being judged, and the verdicts on it.

use crate::decode::body::{Body, Fit};
use crate::decode::grid::Grid;
use crate::decode::head::Value;
use crate::schema::{Origin, Spelling};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Record,
    /// A rule line or a blank row, which is dropped without a word.
    Decoration,
    RepeatedHeader,
    Total,
    Trailer,
    Note,
    /// It fits badly, but to drop it could lose data.
    Doubtful,
    SecondTable,
    /// It and the next rows are parts of one record.
    Split,
    /// It is a whole line in one cell.
    Quoted,
}

pub(super) struct Suspect<'a> {
    pub row: usize,
    pub values: Vec<Value<'a>>,
    pub grid: &'a Grid,
    pub fit: Fit,
    /// How many it has, if that is too few.
    pub short_fields: Option<usize>,
    /// It has too many fields, or too few and no line break.
    pub is_malformed: bool,
    /// A blank line or a row that is no record comes before it.
    pub is_apart: bool,
    /// A total or a note comes just before it.
    pub follows_stray: bool,
    /// No row that fits perfectly comes after it.
    pub is_in_tail: bool,
}

impl<'a> Suspect<'a> {
    pub fn new(grid: &'a Grid, row: usize, body: &Body, spelling: &Spelling) -> Self {
        let cells = || (0..grid.width).map(|column| grid.column(column).get(row));
        let values: Vec<_> = cells().map(|cell| Value::of(cell, spelling)).collect();
        let is_short = cells().any(|(_, origin)| origin == Origin::Short);
        Self {
            row,
            grid,
            fit: body.fit(&values),
            values,
            short_fields: cells()
                .rposition(|(_, origin)| origin != Origin::Absent)
                .filter(|_| is_short)
                .map(|last| last + 1),
            is_malformed: grid.malformed.binary_search_by_key(&row, |(row, _)| *row).is_ok(),
            is_apart: false,
            follows_stray: false,
            is_in_tail: false,
        }
    }

    /// The cells that are not blank, with their columns.
    pub fn filled(&self) -> impl Iterator<Item = (usize, Value<'a>)> + Clone {
        self.values.iter().copied().enumerate().filter(|(_, value)| value.is_filled())
    }

    /// Whether a cell repeats that of the row above, as the key of a group does. The first row has the one below.
    pub fn repeats(&self, column: usize) -> bool {
        let neighbour = self.row.checked_sub(1).or((self.grid.rows.len() > 1).then_some(1));
        neighbour.is_some_and(|row| self.grid.cell_text(row, column).trim_ascii() == self.values[column].text)
    }

    /// Whether it lacks something that the body's rows have, or has something that they do not.
    pub fn is_irregular(&self) -> bool {
        !self.fit.is_perfect() || self.short_fields.is_some() || self.is_malformed || self.fit.filled == 0
    }
}
