//! The checks at work on one delivery. Batches are tested side by side, and only `unique` takes them in order.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;

use super::Plan;
use super::keys::{KeySet, Keys};
use crate::cpu::Ordered;
use crate::decode::{Reject, Rows};
use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::limits::MEMORY_BYTES;

#[derive(Default)]
pub struct Tally {
    /// The records that fail a check, without those that were bad already.
    pub bad_rows: u64,
    /// A recipe may have made several rows of each.
    pub rows_lost: u64,
    /// The first record that fails a check.
    pub first_bad_row: Option<Reject>,
}

pub struct Run {
    plan: Option<Arc<Plan>>,
    tasks: Ordered<Result<Tested, Diagnostic>>,
    /// For each unique column, the keys of the rows that have passed.
    seen: Vec<KeySet>,
    tally: Result<Tally, Diagnostic>,
}

/// A batch that has had the checks which judge each row by itself.
struct Tested {
    rows: Rows,
    /// The rows that are among the rejects already, for values that do not fit their types. They are back in the batch,
    /// so that they get their other reasons too.
    misfits: Vec<usize>,
    /// By row.
    faults: BTreeMap<usize, Vec<Diagnostic>>,
    /// Of each unique column.
    keys: Vec<Keys>,
}

type Out<'a> = &'a mut dyn FnMut(Rows);

impl Run {
    /// Without a plan, rows pass straight through.
    pub fn new(plan: Option<Arc<Plan>>) -> Self {
        let seen = plan.iter().flat_map(|plan| &plan.unique).map(|_| KeySet::default()).collect();
        Self { plan, tasks: Ordered::per_thread(2 << 20, 12 << 20), seen, tally: Ok(Tally::default()) }
    }

    /// Takes rows in the schema that the plan was made for.
    pub fn push(&mut self, rows: Rows, out: Out) {
        let Some(plan) = self.plan.clone() else { return out(rows) };
        self.tasks.push(rows.batch.get_array_memory_size().max(256 << 10), move || Tested::new(rows, &plan));
        while let Some(tested) = self.tasks.pop_due() {
            self.absorb(tested, out);
        }
    }

    /// Fails if the checks could not be made, so that the file must be held.
    pub fn finish(mut self, out: Out) -> Result<Tally, Diagnostic> {
        while let Some(tested) = self.tasks.pop() {
            self.absorb(tested, out);
        }
        self.tally
    }

    fn absorb(&mut self, tested: Result<Tested, Diagnostic>, out: Out) {
        let (Some(plan), Ok(tally)) = (&self.plan, &mut self.tally) else { return };
        let passed = tested.and_then(|mut tested| {
            tested.find_repeats(plan, &mut self.seen)?;
            tested.without_failures(tally)
        });
        match passed {
            Ok(rows) => out(rows),
            Err(reason) => self.tally = Err(reason),
        }
    }
}

fn bug() -> Diagnostic {
    Diagnostic::new(Code::Bug, "the checks could not be made, which is a fault of ingestd").advise("please report it")
}

/// The same for the rows that stem from one record of the file. Those follow each other, and fail together.
#[inline(always)]
fn record_of(rows: &Rows, row: usize) -> usize {
    rows.origins.as_ref().map_or(row, |origins| origins.record(row))
}

impl Tested {
    fn new(mut rows: Rows, plan: &Plan) -> Result<Self, Diagnostic> {
        let (mut misfits, mut faults) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        if let Some(restored) = rows.origins.as_mut().and_then(|origins| origins.restore_misfits()) {
            (rows.batch, misfits) = restored;
        }
        for (target, test) in &plan.tests {
            for row in test.failures(rows.batch.column(target.position)).ok_or_else(bug)?.set_indices() {
                faults.entry(row).or_default().push(target.explain(&rows.batch, row));
            }
        }
        let keys = plan.unique.iter().map(|target| Keys::of(rows.batch.column(target.position)).ok_or_else(bug));
        Ok(Self { keys: keys.collect::<Result<_, _>>()?, rows, misfits, faults })
    }

    /// A record that fails for any reason gives its keys back, so that a later one can have them.
    fn find_repeats(&mut self, plan: &Plan, seen: &mut [KeySet]) -> Result<(), Diagnostic> {
        if seen.is_empty() {
            return Ok(());
        }
        let count = self.rows.batch.num_rows();
        let mut has_failed = vec![false; count];
        self.faults.keys().chain(&self.misfits).for_each(|row| has_failed[*row] = true);
        let (mut taken, mut record_fails) = (Vec::new(), false);
        for (row, has_failed) in has_failed.into_iter().enumerate() {
            record_fails |= has_failed;
            for (column, keys) in self.keys.iter().enumerate() {
                match keys.get(row) {
                    None => {}
                    Some(key) if seen[column].insert(key) => taken.push((column, key)),
                    Some(_) => {
                        self.faults.entry(row).or_default().push(plan.unique[column].explain(&self.rows.batch, row));
                        record_fails = true;
                    }
                }
            }
            if row + 1 == count || record_of(&self.rows, row + 1) != record_of(&self.rows, row) {
                if std::mem::take(&mut record_fails) {
                    taken.iter().for_each(|(column, key)| seen[*column].remove(*key));
                }
                taken.clear();
            }
        }
        if seen.iter().map(KeySet::size).sum::<usize>() > MEMORY_BYTES {
            let cause = format!("its unique keys take more than {} MiB, which is the limit", MEMORY_BYTES >> 20);
            return Err(Diagnostic::new(Code::Limit, cause).advise("have it split, or take `unique` out of [checks]"));
        }
        Ok(())
    }

    /// Moves the records that fail from the batch to the rejects.
    fn without_failures(self, tally: &mut Tally) -> Result<Rows, Diagnostic> {
        let Self { mut rows, misfits, mut faults, .. } = self;
        if faults.is_empty() && misfits.is_empty() {
            return Ok(rows);
        }
        let mut first: Option<Reject> = None;
        let of_misfits = rows.rejects.iter_mut().filter(|reject| reject.reason.code == Code::TypeMismatch);
        for (row, reject) in misfits.iter().zip(of_misfits) {
            let mut more = faults.remove(row).unwrap_or_default();
            // A value that does not fit is null here, though the file has it.
            more.retain(|fault| reject.reasons().all(|reason| reason.place.column != fault.place.column));
            reject.other_reasons.extend(more);
            first.get_or_insert_with(|| reject.clone());
        }
        // By record, its first row that fails and all its reasons.
        let mut failed = BTreeMap::<_, (_, Vec<_>)>::new();
        for (row, reasons) in faults {
            let (_, all) = failed.entry(record_of(&rows, row)).or_insert((row, Vec::new()));
            all.extend(reasons);
            all.dedup();
        }
        let passes = |row| !failed.contains_key(&record_of(&rows, row)) && misfits.binary_search(&row).is_err();
        let keep: BooleanArray = (0..rows.batch.num_rows()).map(|row| Some(passes(row))).collect();
        tally.bad_rows += failed.len() as u64;
        tally.rows_lost += (keep.false_count() - misfits.len()) as u64;
        for (row, reasons) in failed.into_values() {
            let reject = Reject::for_all(reasons, |reason| match &rows.origins {
                Some(origins) => origins.reject(row, reason),
                None => Reject::of_row(&rows.batch, row, reason),
            });
            first.take_if(|first| first.line > reject.line);
            first.get_or_insert_with(|| reject.clone());
            rows.rejects.push(reject);
        }
        tally.first_bad_row = tally.first_bad_row.take().or(first);
        rows.rejects.sort_by_key(|reject| reject.line);
        let batch = match &mut rows.origins {
            Some(origins) => origins.filter(&rows.batch, &keep),
            None => filter_record_batch(&rows.batch, &keep),
        };
        Ok(Rows { batch: batch.map_err(|_| bug())?, ..rows })
    }
}
