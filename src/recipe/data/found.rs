//! Columns whose names come from the data, such as the keys of JSON or the pieces of a split.

use indexmap::IndexMap;

use super::{Builder, Value, Vector};
use crate::decode::limits::COLUMNS;
use crate::recipe::limits::BATCH_BYTES;
use crate::schema::name_key;

/// Give the rows in rising order, and hand it to `Frame::add_found`.
#[derive(Default)]
pub struct Found {
    /// By the name's key.
    columns: IndexMap<String, (String, Builder), foldhash::fast::RandomState>,
    /// Rows mostly have their names in the same order.
    expected: usize,
    bytes: usize,
}

impl Found {
    /// The number of the column, which is made if it is new.
    pub fn column(&mut self, name: &str) -> usize {
        let is_at = |index: &usize| self.columns.get_index(*index).is_some_and(|(_, (known, _))| known == name);
        let index = [self.expected, 0].into_iter().find(is_at).unwrap_or_else(|| {
            let entry = self.columns.entry(name_key(name));
            let index = entry.index();
            entry.or_insert_with(|| (name.trim().to_owned(), Builder::default()));
            index
        });
        self.expected = index + 1;
        index
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// A second value for a name in one row goes to `name_1`, as a repeated header does.
    #[inline]
    pub fn set(&mut self, row: usize, mut column: usize, value: Value) {
        if self.is_too_large() {
            return;
        }
        if self.columns[column].1.len() > row {
            column = self.spare_column(row, column);
        }
        let values = &mut self.columns[column].1;
        self.bytes += 8 * (row - values.len()) + value.bytes();
        values.pad_to(row);
        values.push(value);
    }

    #[cold]
    fn spare_column(&mut self, row: usize, mut column: usize) -> usize {
        let name = self.columns[column].0.clone();
        for suffix in 1.. {
            column = self.column(&format!("{name}_{suffix}"));
            if self.columns[column].1.len() <= row {
                break;
            }
        }
        column
    }

    pub fn set_named(&mut self, row: usize, name: &str, value: Value) {
        if !self.is_too_large() {
            let column = self.column(name);
            self.set(row, column, value);
        }
    }

    /// For the columns `stem_1`, `stem_2`, … of a `Found` that has no others. `index` counts from 0.
    #[inline]
    pub fn set_numbered(&mut self, row: usize, stem: &str, index: usize, value: Value) {
        while self.width() <= index.min(COLUMNS) {
            self.column(&format!("{stem}_{}", self.width() + 1));
        }
        self.set(row, index, value);
    }

    /// Once it is, it takes no more values and the file is held.
    #[inline]
    pub fn is_too_large(&self) -> bool {
        self.columns.len() > COLUMNS || self.bytes > BATCH_BYTES
    }

    pub(super) fn finish(self, rows: usize) -> Option<Vec<(String, Vector)>> {
        let fits = !self.is_too_large() && 8 * rows * self.width() <= BATCH_BYTES;
        let finish = |(name, mut values): (String, Builder)| {
            values.pad_to(rows);
            (name, values.finish())
        };
        fits.then(|| self.columns.into_values().map(finish).collect())
    }
}
