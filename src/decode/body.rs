//! A table's body: what its columns hold by the clear majority of its first rows, and how well another row fits that.

use std::sync::Arc;

use super::head::{Class, Head, LOOK_AHEAD, Value};
use super::labels;
use crate::values::amount::has_digit;

#[derive(Clone, Copy, Default)]
struct Column {
    /// That of more than half of its values.
    class: Option<Class>,
    blanks: usize,
}

pub(super) struct Body {
    head: Arc<Head>,
    /// The head's rows that it was learnt from.
    pub rows: Vec<usize>,
    columns: Vec<Column>,
}

/// Counts of a row's cells.
#[derive(Clone, Copy, Default)]
pub(super) struct Fit {
    pub filled: usize,
    pub typed: usize,
    /// Typed cells in columns of their type.
    pub fitting: usize,
    /// Text in typed columns, as names would be.
    pub naming: usize,
    /// Typed cells in columns of text or of another type.
    pub odd: usize,
    /// Blank cells in columns that are mostly filled, and in those that always are.
    pub gaps: usize,
    pub sure_gaps: usize,
}

impl Fit {
    pub fn is_perfect(&self) -> bool {
        self.naming + self.odd + self.gaps == 0
    }
}

/// A value's runs of capitals, small letters and digits, with its punctuation: `Aa-0` for `Bolt-12`.
fn shape(text: &[u8]) -> impl Iterator<Item = u8> {
    let kind = |byte: &u8| match byte {
        b'A'..=b'Z' => b'A',
        b'a'..=b'z' | 0x80.. => b'a',
        b'0'..=b'9' => b'0',
        other => *other,
    };
    text.chunk_by(move |one, next| kind(one) == kind(next)).map(move |run| kind(&run[0]))
}

/// The rows from `first` on that are most likely records of one table.
fn sample(head: &Head, first: usize) -> Vec<usize> {
    let is_wide = head.widest(first.saturating_sub(1)) > 1;
    let is_labelled = |row| {
        let filled = (0..head.extent(row)).map(|column| head.cell(row, column)).filter(|text| !text.is_empty());
        filled.take(3).any(|text| labels::total(text).is_some())
    };
    let (mut rows, mut typed) = (Vec::new(), 0);
    for row in (first..head.rows.len()).take(LOOK_AHEAD) {
        let may_start_another = head.follows_blank_row(row) && !head.has_typed_cell(row);
        if may_start_another && (typed > 0 || rows.len() > 1) {
            break;
        }
        let is_lone_text = is_wide && head.filled(row) == 1 && !head.has_typed_cell(row);
        if !is_lone_text && !is_labelled(row) {
            typed += usize::from(head.has_typed_cell(row));
            rows.push(row);
        }
    }
    // The rows above the first number or date may be more names.
    let untyped = rows.iter().take_while(|row| !head.has_typed_cell(**row)).count();
    rows.drain(..if untyped <= typed { untyped } else { 0 });
    let fields = |row: &usize| head.rows[*row].cells.len();
    let most = rows.iter().map(fields).max().unwrap_or(0);
    if 2 * rows.iter().filter(|row| fields(row) == most).count() >= rows.len() {
        rows.retain(|row| fields(row) == most);
    }
    rows
}

impl Body {
    /// Of the table whose records start at the head's row `first`.
    pub fn new(head: &Arc<Head>, first: usize) -> Self {
        const CLASSES: [Class; 4] = [Class::Text, Class::Number, Class::Moment, Class::Bool];
        let rows = sample(head, first);
        let mut counts = vec![[0; 6]; rows.iter().map(|row| head.extent(*row)).max().unwrap_or(0)];
        for row in &rows {
            counts.iter_mut().zip(head.classes(*row)).for_each(|(counts, class)| counts[*class as usize] += 1);
        }
        let column = |counts: &[usize; 6]| {
            let values: usize = CLASSES.iter().map(|class| counts[*class as usize]).sum();
            let class = CLASSES.into_iter().find(|class| 2 * counts[*class as usize] > values);
            Column { class, blanks: rows.len() - values - counts[Class::Missing as usize] }
        };
        Self { head: head.clone(), columns: counts.iter().map(column).collect(), rows }
    }

    /// Without the cells that are beyond the header.
    pub fn within(mut self, width: usize) -> Self {
        self.columns.truncate(width);
        self
    }

    /// The number of columns up to the last that has a value.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn class(&self, column: usize) -> Option<Class> {
        self.columns.get(column)?.class
    }

    pub fn is_typed(&self, column: usize) -> bool {
        self.class(column).is_some_and(Class::is_typed)
    }

    pub fn is_mostly_filled(&self, column: usize) -> bool {
        self.columns.get(column).is_some_and(|column| 2 * column.blanks < self.rows.len().max(1))
    }

    pub fn has_numbers(&self) -> bool {
        self.columns.iter().any(|column| column.class.is_none_or(Class::is_typed))
    }

    /// Whether its values are single words with digits in them, as `A-12` is.
    pub fn has_codes(&self, column: usize) -> bool {
        self.values(column).count() > 1 && self.values(column).all(|text| has_digit(text) && !text.contains(&b' '))
    }

    /// The column's values, without the blank ones.
    pub fn values(&self, column: usize) -> impl Iterator<Item = &[u8]> + Clone {
        self.rows.iter().map(move |row| self.head.cell(*row, column)).filter(|text| !text.is_empty())
    }

    /// Whether another of the column's values is written like this text, as `B2` is like `A1`. If they are all the
    /// same, only that value is. The row that is asked about may be one of the body's, so its text counts once less.
    pub fn has_like(&self, column: usize, text: &[u8]) -> bool {
        let mut others = self.values(column).filter(|other| *other != text);
        let is_constant = others.clone().count() > 2 && others.clone().min() == others.clone().max();
        others.clone().next().is_none()
            || self.values(column).filter(|other| *other == text).count() > 1
            || !is_constant && others.any(|other| shape(other).eq(shape(text)))
    }

    /// Whether it has several values, and all are written alike or are addresses.
    pub fn has_one_shape(&self, column: usize) -> bool {
        let mut values = self.values(column);
        let Some(first) = values.next().filter(|_| values.clone().count() > 0) else { return false };
        values.all(|other| shape(other).eq(shape(first)) || first.contains(&b'@') && other.contains(&b'@'))
    }

    /// Whether the row has text in some columns of text, and all of it is written like their values.
    pub fn has_like_text(&self, values: &[Value]) -> bool {
        let in_text_column =
            |(column, value): &(usize, &Value)| value.is_filled() && self.class(*column) == Some(Class::Text);
        let mut texts = values.iter().enumerate().filter(in_text_column).peekable();
        texts.peek().is_some() && texts.all(|(column, value)| self.has_like(column, value.text))
    }

    /// Whether the row has a code such as the records have, which no header would.
    pub fn has_like_code(&self, values: &[Value]) -> bool {
        let is_code = |(column, value): (usize, &Value)| {
            value.class == Class::Text && has_digit(value.text) && !self.is_typed(column) && self.has_codes(column)
        };
        values.iter().enumerate().any(is_code) && self.has_like_text(values)
    }

    pub fn fit(&self, values: &[Value]) -> Fit {
        let mut fit = Fit::default();
        for column in 0..values.len().max(self.width()) {
            let own = values.get(column).map_or(Class::Blank, |value| value.class);
            fit.filled += usize::from(own != Class::Blank);
            fit.typed += usize::from(own.is_typed());
            match (own, self.class(column)) {
                (Class::Blank, _) => {
                    fit.gaps += usize::from(self.is_mostly_filled(column));
                    fit.sure_gaps += usize::from(self.columns.get(column).is_some_and(|column| column.blanks == 0));
                }
                (Class::Missing, _) | (_, None) => {}
                (Class::Text, Some(usual)) => fit.naming += usize::from(usual.is_typed()),
                (own, Some(usual)) if own == usual => fit.fitting += 1,
                _ => fit.odd += 1,
            }
        }
        fit
    }
}
