//! Where `skip_lines` and `preamble` have taken lines out of a text, and what those lines said.
//!
//! The readers see the text without them. From the gaps, their rows get back their lines in the file, and gain the
//! preamble's columns.

use std::sync::Arc;

use super::grid::{Cell, Grid, Place};
use super::sift::Sifter;
use super::table::{Contents, Table};
use super::{ReadOptions, Reject, Result};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Origin, match_key};

/// One for each column of the preamble: `None` until a line has given it a value, which may be empty.
pub(super) type Values = Arc<Vec<Option<String>>>;

#[derive(Clone, Default)]
pub(super) struct Gap {
    /// The line below it, counted in the text that is left.
    pub below: u64,
    /// The lines in this gap and in all before it.
    pub left_out: u64,
    pub values: Values,
}

/// In order. Empty unless the job leaves lines out, and otherwise the first is above all lines that are yet to be read.
#[derive(Default)]
pub(super) struct Gaps(Vec<Gap>);

impl Gaps {
    pub fn add(&mut self, gap: &Gap) {
        self.0.pop_if(|last| last.below == gap.below);
        self.0.push(gap.clone());
    }

    /// Gives those that bear on the lines before `end`, and keeps those that bear on the rest.
    pub fn split_off_before(&mut self, end: u64) -> Self {
        let count = self.0.partition_point(|gap| gap.below <= end);
        let before = Self(self.0[..count].to_vec());
        self.0.drain(..count.saturating_sub(1));
        before
    }

    pub fn left_out_above(&self, line: u64) -> u64 {
        self.0[..self.0.partition_point(|gap| gap.below <= line)].last().map_or(0, |gap| gap.left_out)
    }

    /// Makes a table of the piece that has these gaps.
    pub fn table(&self, sifter: &Sifter, mut grid: Grid, mut place: Place) -> Result<Table> {
        if self.0.is_empty() {
            return sifter.table(grid, place);
        }
        let rows = grid.rows.iter_mut().map(|row| &mut row.line);
        for line in rows.chain(grid.rejects.iter_mut().map(|reject| &mut reject.line)).chain([&mut place.first_line]) {
            *line += self.left_out_above(*line);
        }
        let (mut table, columns) = (sifter.table(grid, place)?, sifter.options.preamble_columns());
        if let (Contents::Grid(grid), false) = (&mut table.contents, columns.is_empty()) {
            table.names = Arc::new(names_with(&table.names, &columns)?);
            self.reject_rows_without_preamble(grid, &columns, &sifter.options);
            self.add_columns(grid, columns.len());
        }
        Ok(table)
    }

    /// The gap that is nearest above a line of the file.
    fn above(&self, line: u64) -> usize {
        self.0.partition_point(|gap| gap.below + gap.left_out <= line).saturating_sub(1)
    }

    fn reject_rows_without_preamble(&self, grid: &mut Grid, columns: &[&str], options: &ReadOptions) {
        let is_optional = |name: &str| {
            let optional = options.rules.declared.iter().filter(|declared| declared.optional);
            optional.flat_map(|declared| declared.sources()).any(|source| match_key(source) == match_key(name))
        };
        let needed = Vec::from_iter((0..columns.len()).filter(|column| !is_optional(columns[*column])));
        let reject = |row: usize| {
            let line = grid.rows[row].line;
            let values = &self.0[self.above(line)].values;
            let name = columns[*needed.iter().find(|column| values[**column].is_none())?];
            let cause = format!("no line above this row matches [read] preamble, so it has no {name:?}");
            let remedy = "correct the regex, or mark the column `optional = true` in [columns] if it may be null";
            let reason = Diagnostic::new(Code::Preamble, cause).in_column(name).advise(remedy);
            Some(Reject { line, record: grid.record(row), ..Reject::because(reason) })
        };
        // A column that has had a value always has one, so these rows come first.
        let rejects: Vec<_> = (0..grid.rows.len()).map_while(reject).collect();
        if !rejects.is_empty() {
            grid.remove_rows(0..rejects.len());
            grid.rejects.extend(rejects);
            grid.rejects.sort_by_key(|reject| reject.line);
        }
    }

    fn add_columns(&self, grid: &mut Grid, count: usize) {
        let mut cells = Vec::with_capacity(grid.rows.len() * (grid.width + count));
        let (mut current, mut added) = (None, Vec::new());
        for (row, own) in grid.rows.iter().zip(grid.cells.chunks_exact(grid.width)) {
            let values = &self.0[self.above(row.line)].values;
            if current.replace(values) != Some(values) {
                let append = |value: &Option<String>| {
                    Cell::append(&mut grid.text, 0, Origin::Plain, |text| {
                        text.extend(value.iter().flat_map(|value| value.bytes()))
                    })
                };
                added = values.iter().map(append).collect();
            }
            cells.extend_from_slice(own);
            cells.extend_from_slice(&added);
        }
        (grid.cells, grid.width) = (cells, grid.width + count);
    }
}

fn names_with(own: &[String], preamble: &[&str]) -> Result<Vec<String>> {
    let keys = Vec::from_iter(preamble.iter().map(|name| match_key(name)));
    if let Some(name) = own.iter().find(|name| keys.contains(&match_key(name))) {
        let cause = format!("it has a column {name:?}, and [read] preamble has a group of that name");
        return Err(Diagnostic::new(Code::Preamble, cause)
            .in_column(name)
            .advise("give the group another name")
            .into());
    }
    Ok(own.iter().cloned().chain(preamble.iter().map(|name| (*name).to_owned())).collect())
}
