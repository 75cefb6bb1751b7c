//! Sorts out the rows that a sink cannot take, and finds those that delete their key.

use std::ops::Range;

use arrow::array::RecordBatch;

use crate::decode::{Reject, Rows};
use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::Condition;
use crate::sink::value::column_of;
use crate::sink::{BadRows, FileKey};

/// For each row, whether it deletes its key, or why that cannot be told.
pub(in crate::sink) fn deletions(condition: &Condition, batch: &RecordBatch) -> Vec<Result<bool, Diagnostic>> {
    let columns: Vec<_> = batch.schema_ref().fields().iter().map(|field| column_of(field)).collect();
    let named = |cause| Diagnostic::unvetted(Code::SinkRejected, format!("[sink] delete_when: {cause}"));
    condition.test(&columns, batch).into_iter().map(|answer| answer.map_err(named)).collect()
}

/// What a batch leaves behind.
#[derive(Default)]
pub(in crate::sink) struct Refused {
    /// Those that came with the batch, and those that the sink adds, by line.
    pub rejects: Vec<Reject>,
    rows_lost: u64,
    records: u64,
    first: Option<Reject>,
}

impl Refused {
    /// Counts what the sink has added among the `bad` rows of this file.
    pub fn add_to(self, bad: &mut Option<BadRows>, file: &FileKey) {
        let Some(first) = self.first else { return };
        let bad = bad.get_or_insert(BadRows { file: file.clone(), first, count: 0, rows_lost: 0 });
        (bad.count, bad.rows_lost) = (bad.count + self.records, bad.rows_lost + self.rows_lost);
    }
}

/// Offers `take` the rows of each record together, since those that a recipe has made of one fail as one.
#[inline]
pub(in crate::sink) fn screen(
    Rows { batch, rejects, origins }: Rows,
    mut take: impl FnMut(Range<usize>) -> Result<(), Diagnostic>,
) -> Refused {
    let (mut refused, mut first) = (Refused { rejects, ..Refused::default() }, 0);
    let record_of = |row| origins.as_ref().map_or(row, |origins| origins.record(row));
    while first < batch.num_rows() {
        let end =
            (first + 1..batch.num_rows()).find(|row| record_of(*row) != record_of(first)).unwrap_or(batch.num_rows());
        if let Err(reason) = take(first..end) {
            let reject = match &origins {
                Some(origins) => origins.reject(first, reason),
                None => Reject::of_row(&batch, first, reason),
            };
            (refused.rows_lost, refused.records) = (refused.rows_lost + (end - first) as u64, refused.records + 1);
            refused.first.get_or_insert_with(|| reject.clone());
            refused.rejects.push(reject);
        }
        first = end;
    }
    refused.rejects.sort_by_key(|reject| reject.line);
    refused
}
