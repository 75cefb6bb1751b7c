//! The first rows of a delimited file or a sheet, with what each of their cells looks like.

use std::ops::Range;

use super::Header;
use super::grid::{Cell, Grid};
use crate::schema::{Origin, Spelling};
use crate::values::amount::has_digit;
use crate::values::moment::has_two_digit_year;
use crate::values::parse_bool;
use crate::values::plain::Plain;

/// How many rows below the header are looked at.
pub(super) const LOOK_AHEAD: usize = 30;
/// The same where those may all be titles.
const LONG_LOOK_AHEAD: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Blank,
    /// `NA`, a dash or the like.
    Missing,
    Text,
    Number,
    Moment,
    Bool,
}

impl Class {
    pub fn is_typed(self) -> bool {
        matches!(self, Self::Number | Self::Moment | Self::Bool)
    }
}

/// A cell's trimmed text, and what it looks like.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub text: &'a [u8],
    pub class: Class,
}

impl<'a> Value<'a> {
    pub fn of((text, origin): (&'a [u8], Origin), spelling: &Spelling) -> Self {
        let (text, origin) = (text.trim_ascii(), if origin == Origin::Typed { origin } else { Origin::Plain });
        let is_moment = || spelling.moments(text, origin).iter().any(Option::is_some) || has_two_digit_year(text);
        // The commonest numbers and dates need none of the slower readings. Each small file pays for those.
        let is_plain_number = || {
            spelling.mark().is_none()
                && spelling.thousands.is_none()
                && Plain::parse(text, text.len(), Some(b'.')).is_some()
        };
        let class = match () {
            () if text.is_empty() => Class::Blank,
            () if spelling.is_missing(text, origin) => Class::Missing,
            () if text.iter().all(u8::is_ascii_digit) || is_plain_number() => Class::Number,
            () if matches!(text, [b'0'..=b'9', _, _, _, b'-', b'0'..=b'9', ..]) && is_moment() => Class::Moment,
            () if parse_bool(text).is_some() => Class::Bool,
            () if !has_digit(text) => Class::Text,
            () if spelling.numbers(text, origin).iter().any(Option::is_some) => Class::Number,
            () if is_moment() => Class::Moment,
            () => Class::Text,
        };
        Self { text, class }
    }

    pub fn is_filled(&self) -> bool {
        self.class != Class::Blank
    }
}

/// Whether these cells only draw a line, as sqlcmd and Markdown do below a header.
pub(super) fn is_rule<'a>(cells: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut longest = 0;
    for text in cells {
        let strokes = |letter: char| matches!(letter, '-' | '=' | '_' | '─' | '═');
        let Ok(text) = str::from_utf8(text) else { return false };
        if !text.chars().all(|letter| strokes(letter) || matches!(letter, ' ' | '+' | ':' | '|')) {
            return false;
        }
        longest = longest.max(text.matches(strokes).count());
    }
    longest >= 3
}

/// A row that is not blank.
pub(super) struct HeadRow {
    /// Counted from 1, blank rows included.
    pub number: u64,
    pub cells: Vec<Cell>,
    /// Its place in a delimited file, with its line break.
    pub raw: Range<usize>,
}

/// Whether these rows are enough to find the header in.
pub(super) fn has_enough(header: &Header, rows: &[HeadRow]) -> bool {
    let last_header_row = if let Header::Rows(numbers) = header { numbers.last().copied().unwrap_or(0) } else { 0 };
    let is_plain_table = || {
        let continues =
            |pair: &[HeadRow]| pair[1].number == pair[0].number + 1 && pair[1].cells.len() == pair[0].cells.len();
        rows[0].cells.len() > 2 && rows.windows(2).all(continues)
    };
    rows.len() >= LOOK_AHEAD
        && rows[rows.len() - LOOK_AHEAD].number > last_header_row
        && (rows.len() >= LONG_LOOK_AHEAD || is_plain_table())
}

pub(super) struct Head {
    text: Vec<u8>,
    /// Without rule lines.
    pub rows: Vec<HeadRow>,
    /// Of each row, up to its last value.
    classes: Vec<Vec<Class>>,
    /// Of each row, whether one that is blank or a rule line comes before it.
    follows_blank: Vec<bool>,
}

impl Head {
    pub fn new(text: Vec<u8>, mut rows: Vec<HeadRow>, spelling: &Spelling) -> Self {
        rows.retain(|row| !is_rule(row.cells.iter().map(|cell| &text[cell.span()])));
        let classify = |row: &HeadRow| {
            let class = |cell: &Cell| Value::of((&text[cell.span()], cell.origin()), spelling).class;
            let mut classes: Vec<_> = row.cells.iter().map(class).collect();
            classes.truncate(classes.iter().rposition(|class| *class != Class::Blank).map_or(0, |last| last + 1));
            classes
        };
        let follows_blank = (0..rows.len()).map(|row| row > 0 && rows[row].number > rows[row - 1].number + 1).collect();
        Self { classes: rows.iter().map(classify).collect(), follows_blank, text, rows }
    }

    pub fn of_grid(grid: Grid, spelling: &Spelling) -> Self {
        let rows = grid.rows.iter().zip(grid.cells.chunks(grid.width)).take(LOOK_AHEAD);
        let rows = rows.map(|(row, cells)| HeadRow { number: row.line, cells: cells.to_vec(), raw: 0..0 }).collect();
        Self::new(grid.text, rows, spelling)
    }

    pub fn line(&self, row: usize) -> &[u8] {
        self.text[self.rows[row].raw.clone()].trim_ascii_end()
    }

    pub fn cell(&self, row: usize, column: usize) -> &[u8] {
        self.rows[row].cells.get(column).map_or(&[], |cell| self.text[cell.span()].trim_ascii())
    }

    /// Up to the row's last value.
    pub fn classes(&self, row: usize) -> &[Class] {
        &self.classes[row]
    }

    pub fn values(&self, row: usize) -> Vec<Value<'_>> {
        let value = |(column, class): (usize, &Class)| Value { text: self.cell(row, column), class: *class };
        self.classes[row].iter().enumerate().map(value).collect()
    }

    /// The number of columns up to the row's last value.
    pub fn extent(&self, row: usize) -> usize {
        self.classes[row].len()
    }

    pub fn filled(&self, row: usize) -> usize {
        self.classes[row].iter().filter(|class| **class != Class::Blank).count()
    }

    pub fn has_typed_cell(&self, row: usize) -> bool {
        self.classes[row].iter().any(|class| class.is_typed())
    }

    pub fn widest(&self, from: usize) -> usize {
        (from..self.rows.len()).map(|row| self.extent(row)).max().unwrap_or(0)
    }

    pub fn follows_blank_row(&self, row: usize) -> bool {
        row > 0 && self.follows_blank[row]
    }
}
