//! Whether a row is like the body below it, or like names for it.

use std::sync::Arc;

use foldhash::HashSet;

use crate::decode::body::{Body, Fit};
use crate::decode::head::{Class, Head, Value};

/// One of the head's rows, beside the body below it.
pub(super) struct Candidate<'a> {
    pub values: Vec<Value<'a>>,
    pub below: Body,
    pub fit: Fit,
    /// Its cells that could be year headings.
    pub years: usize,
}

fn is_year(text: &[u8]) -> bool {
    matches!(text, [b'1', b'9', b'0'..=b'9', b'0'..=b'9'] | [b'2', b'0', b'0'..=b'9', b'0'..=b'9'])
}

/// Whether two cells are equal, both addresses, or codes of one pattern such as `SKU-104` and `SKU-230`.
fn are_alike(first: &[u8], second: &[u8]) -> bool {
    let both_have = |mark: &[u8]| [first, second].iter().all(|text| memchr::memmem::find(text, mark).is_some());
    let pattern = |byte: &u8| if byte.is_ascii_digit() { b'0' } else { *byte };
    let is_code = first.iter().filter(|byte| byte.is_ascii_digit()).count() > 2;
    first == second
        || is_code && first.iter().map(pattern).eq(second.iter().map(pattern))
        || first.iter().any(|byte| b"@:".contains(byte)) && (both_have(b"@") || both_have(b"://"))
}

impl<'a> Candidate<'a> {
    pub fn new(head: &'a Arc<Head>, row: usize) -> Self {
        let (values, below) = (head.values(row), Body::new(head, row + 1));
        let mut fit = below.fit(&values);
        if below.rows.is_empty() {
            fit.fitting = fit.typed;
        }
        let is_heading = |(column, value): &(usize, &Value)| {
            let has_other_numbers =
                below.class(*column) == Some(Class::Number) && !below.values(*column).take(3).all(is_year);
            is_year(value.text) && (below.rows.is_empty() || has_other_numbers)
        };
        Self { years: values.iter().enumerate().filter(is_heading).count(), values, below, fit }
    }

    pub fn is_data(&self) -> bool {
        self.fit.fitting - self.years >= self.fit.naming.max(1)
    }

    /// Whether it has nothing but text, and some of that over numbers or dates.
    pub fn is_names(&self) -> bool {
        self.fit.typed == 0 && self.fit.naming > 0
    }

    /// Whether its numbers rise in even steps, as sizes and hours do.
    pub fn is_series(&self) -> bool {
        let number = |value: &Value| str::from_utf8(value.text).ok()?.parse::<i32>().ok().map(i64::from);
        let numbers: Vec<_> = self.values.iter().filter_map(number).collect();
        let steps: HashSet<_> = numbers.windows(2).map(|pair| pair[1] - pair[0]).collect();
        numbers.len() > 2 && numbers.len() < self.values.len() && steps.len() == 1 && numbers[1] > numbers[0]
    }

    /// A cell that hints at a missing header, in a row that has no numbers or dates to prove it.
    pub fn value_among_names(&self, head: &Head, row: usize) -> Option<usize> {
        let repeats_row = |other| self.values.iter().enumerate().all(|(at, own)| head.cell(other, at) == own.text);
        let is_like_below = |(column, own): (usize, &Value)| {
            let mut below = (row + 1..head.rows.len()).filter(|other| are_alike(own.text, head.cell(*other, column)));
            own.class == Class::Missing && own.text != b"-"
                || own.class == Class::Text && below.any(|other| !repeats_row(other))
        };
        if self.fit.naming > 0 { None } else { self.values.iter().enumerate().position(is_like_below) }
    }

    /// Whether some of its names are repeated, or blank after the first, as where a heading spans a group of columns.
    pub fn has_spans(&self) -> bool {
        let names = Vec::from_iter(self.values.iter().skip_while(|value| !value.is_filled()).map(|value| value.text));
        names.contains(&&[][..]) || HashSet::from_iter(&names).len() < names.len() || self.fit.gaps > 0
    }
}
