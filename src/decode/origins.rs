//! Where in its file a row was, and how it was written there.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;

use super::Reject;
use super::table::Contents;
use crate::diagnostic::Diagnostic;
use crate::values::render;

/// Of the rows of one batch.
#[derive(Clone)]
pub struct Origins {
    body: Arc<Contents>,
    /// Of the body's columns, as the file spells them.
    names: Arc<Vec<String>>,
    /// How many of the first of those are an empty margin.
    margin: usize,
    pub(super) part: Option<String>,
    pub(super) sheet: Option<String>,
    /// The body's row that each row of the batch stems from. `None` while they are the same.
    records: Option<Vec<u32>>,
    /// The batch as it was with the rows whose values do not fit their types, and those rows.
    with_misfits: Option<(RecordBatch, Vec<usize>)>,
}

impl Origins {
    pub(super) fn new(body: Contents, names: Arc<Vec<String>>, margin: usize) -> Self {
        Self { body: body.into(), names, margin, part: None, sheet: None, records: None, with_misfits: None }
    }

    pub(super) fn into_text(self) -> Option<Vec<u8>> {
        if let Contents::Grid(grid) = Arc::into_inner(self.body)? { Some(grid.text) } else { None }
    }

    /// For another batch, whose rows stem from these `rows` of this one.
    pub fn through(mut self, rows: &[u32]) -> Self {
        self.follow(rows.iter().map(|row| *row as usize));
        self
    }

    fn follow(&mut self, rows: impl Iterator<Item = usize>) {
        self.records = Some(rows.map(|row| self.record(row) as u32).collect());
        self.with_misfits = None;
    }

    /// Takes rows out of the batch, and goes on to describe what is left. `keep` has no nulls.
    pub fn filter(&mut self, batch: &RecordBatch, keep: &BooleanArray) -> arrow::error::Result<RecordBatch> {
        self.follow(keep.values().set_indices());
        filter_record_batch(batch, keep)
    }

    /// `misfits` are in order.
    pub(super) fn leave_out_misfits(
        &mut self,
        all: RecordBatch,
        misfits: Vec<usize>,
    ) -> arrow::error::Result<RecordBatch> {
        if misfits.is_empty() {
            return Ok(all);
        }
        let keep = (0..all.num_rows()).map(|row| Some(misfits.binary_search(&row).is_err())).collect();
        let rest = self.filter(&all, &keep)?;
        self.with_misfits = Some((all, misfits));
        Ok(rest)
    }

    /// Goes back to the batch as it was read, which has nulls for the values that do not fit their types. Gives that
    /// batch and the rows with such values, if there are any and no recipe has come between.
    pub fn restore_misfits(&mut self) -> Option<(RecordBatch, Vec<usize>)> {
        let restored = self.with_misfits.take()?;
        self.records = None;
        Some(restored)
    }

    /// The same for the rows that stem from one record of the file.
    #[inline]
    pub fn record(&self, row: usize) -> usize {
        self.records.as_ref().map_or(row, |records| records[row] as usize)
    }

    pub fn reject(&self, row: usize, reason: Diagnostic) -> Reject {
        let (row, names) = (self.record(row), &self.names[self.margin..]);
        let reject = match &*self.body {
            Contents::Grid(grid) => grid.reject_of(row, names, self.margin, reason),
            Contents::Arrow(batch, first_row) => {
                Reject { line: first_row + row as u64, ..Reject::of_row(batch, row, reason) }
            }
        };
        Reject { part: self.part.clone(), sheet: self.sheet.clone(), ..reject }
    }
}

impl Reject {
    /// For a row that has no text of its own. Its record is JSON.
    pub fn of_row(batch: &RecordBatch, row: usize, reason: Diagnostic) -> Self {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let cells = columns.map(|(field, array)| (field.name().clone(), render::at(&render::text(field, array), row)));
        Self { record: render::at(&render::row(batch), row), cells: cells.collect(), ..Self::because(reason) }
    }
}
