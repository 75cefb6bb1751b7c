//! A small file read into memory, with the types that all its values call for.

use std::ops::ControlFlow;
use std::sync::Arc;

use indicatif::HumanBytes;

use super::{Blob, Input, Plan, ReadOptions, Rows, decode};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Declared, Rules, Schema, Survey, unite};

/// One to survey the values, one to read them, and a few in which reading may correct the survey.
const PASSES: usize = 5;
const HEAD_ROWS: usize = 1000;

pub struct Whole {
    pub schema: Schema,
    /// Has the columns that the file has, where the schema also has those that are only declared.
    pub survey: Survey,
    pub rows: Vec<Rows>,
}

/// Fails at any bad row, and when the values take more than `most_bytes`.
pub fn read_whole(
    name: &str,
    blob: Arc<dyn Blob>,
    options: ReadOptions,
    most_bytes: usize,
) -> Result<Whole, Diagnostic> {
    let (options, memory, scratch) = (Arc::new(options), Schema::default(), std::env::temp_dir());
    let input = Input { name, blob, constants: &[], scratch: &scratch, sample: None };
    let plan_for = |survey: &Survey, tentative| {
        let schema = unite(&options.rules, &memory, survey);
        Arc::new(Plan::new(options.clone(), &memory, schema, tentative)).for_file(survey)
    };
    // The head's types usually hold, so that the file is read only once. Any fault in it shows again below.
    let (head, blank) = (Input { blob: input.blob.clone(), sample: Some(HEAD_ROWS), ..input }, Survey::default());
    let guessed = decode(&head, &plan_for(&blank, true), &mut |_| ControlFlow::Continue(()));
    let mut plan = plan_for(&guessed.map_or(blank, |outcome| outcome.survey), true);
    for _ in 0..PASSES {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        let mut keep = |next: Rows| {
            bytes += next.batch.get_array_memory_size();
            rows.push(next);
            if bytes > most_bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let outcome = decode(&input, &plan, &mut keep).map_err(|error| match error {
            super::DecodeError::Unreadable(reason) => reason,
            other => Diagnostic::new(Code::StateFolder, other.to_string()),
        })?;
        if bytes > most_bytes {
            let cause = format!("its values take more than {}, which is the limit", HumanBytes(most_bytes as u64));
            return Err(Diagnostic::new(Code::Limit, cause));
        }
        let next = plan_for(&outcome.survey, false);
        if plan.reads_like(&next, &outcome) {
            let whole = Whole { schema: next.schema().clone(), survey: outcome.survey, rows };
            return outcome.first_bad_row.map_or(Ok(whole), Err);
        }
        plan = next;
    }
    Err(Diagnostic::new(Code::Limit, "the types of its columns do not settle"))
}

/// Whether a constant column's value fits its type. It is tried on a file of one row, as a load would read it.
pub fn check_constant(constant: &Declared) -> bool {
    let rules = Rules { declared: vec![constant.clone()], ..Rules::default() };
    let file = Arc::new(bytes::Bytes::from_static(b"{\"row\":1}\n"));
    read_whole("row.jsonl", file, ReadOptions { rules, ..ReadOptions::default() }, usize::MAX).is_ok()
}
