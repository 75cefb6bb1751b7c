//! One column's values into the planned type, gathering evidence on the way.

mod arrays;
mod cells;
mod nested;
mod normalise;
mod scalars;

use arrow::array::ArrayRef;
use arrow::datatypes::Field;

pub(super) use arrays::from_array;
pub(super) use cells::from_cells;
pub(super) use normalise::normalise;
pub(super) use scalars::why_misfit;

use crate::schema::{Column, Evidence, Spelling};
use crate::values::number::{Mark, Rounding};

/// How to read one column of one file.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    pub column: &'a Column,
    pub mark: Option<Mark>,
    pub spelling: &'a Spelling,
    pub round: Option<Rounding>,
    /// The job names the type, so spellings that would not prove it are accepted: `007`, `yes`.
    pub declared: bool,
    /// The type is declared or remembered.
    pub fixed: bool,
    pub infer: bool,
    /// How many more levels of JSON become structs and lists.
    pub nesting: usize,
}

static MACHINE_SPELLING: Spelling =
    Spelling { decimal: None, thousands: None, date_format: None, locale: None, null_values: None };

impl<'a> Reading<'a> {
    pub const MAX_NESTING: usize = 16;

    /// For values that a program has written, whose type is settled.
    pub fn machine(column: &'a Column) -> Self {
        Self {
            column,
            mark: None,
            spelling: &MACHINE_SPELLING,
            round: None,
            declared: false,
            fixed: true,
            infer: false,
            nesting: Self::MAX_NESTING,
        }
    }

    /// Strings inside nested values stay strings.
    fn child(&self, column: &'a Column) -> Self {
        Self { fixed: false, nesting: self.nesting.saturating_sub(1), ..Self::machine(column) }
    }
}

/// The values in the column's type, with null for each that it cannot hold as it is. Text has a decimal point.
pub fn conform_or_null(field: &Field, array: &ArrayRef, column: &Column) -> ArrayRef {
    let reading = Reading { mark: Some(Mark::Dot), ..Reading::machine(column) };
    from_array(field, array, &reading, &mut Evidence::default(), &mut Vec::new())
}

/// Earlier output in a column's present type, or the reason that one of its values cannot be.
pub fn conform(field: &Field, array: &ArrayRef, column: &Column) -> Result<ArrayRef, String> {
    let mut misfits = Vec::new();
    let conformed = from_array(field, array, &Reading::machine(column), &mut Evidence::default(), &mut misfits);
    if misfits.is_empty() {
        Ok(conformed)
    } else {
        Err(format!("its other rows do not fit the {} column {:?}", column.type_name(), column.name))
    }
}

/// The list that holds the item at `index`.
fn owning_row(offsets: &[i32], index: usize) -> Option<usize> {
    offsets.partition_point(|offset| *offset as usize <= index).checked_sub(1).filter(|row| row + 1 < offsets.len())
}
