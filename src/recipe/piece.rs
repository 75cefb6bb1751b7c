//! One batch on its way from step to step, with what has been rejected of it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use foldhash::HashMap;

use super::data::{Frame, Vector, Verdict, to_array};
use super::definition::Use;
use super::widen::Made;
use super::{Plan, Step, Tally};
use crate::decode::{Origins, Reject, Rows};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::name_key;
use crate::values::closest;

enum Records {
    File(Option<Box<Origins>>),
    /// Rows that a step has made of many.
    Made(Box<Frame>),
}

pub(super) struct Piece {
    frame: Frame,
    records: Records,
    rejects: Vec<Reject>,
    pub tally: Tally,
}

impl Piece {
    pub fn from_file(Rows { batch, rejects, origins }: Rows, plan: &Plan) -> Self {
        let mut frame = Frame::new(batch.num_rows(), plan.now);
        plan.inputs.fill(&mut frame, &plan.input, &batch);
        Self { frame, records: Records::File(origins.map(Box::new)), rejects, tally: Tally::default() }
    }

    pub fn from_gathered(frame: Frame) -> Self {
        Self { records: Records::Made(Box::new(frame.clone())), frame, rejects: Vec::new(), tally: Tally::default() }
    }

    /// About the memory that its columns take.
    pub fn bytes(&self) -> usize {
        self.frame.columns().map(|column| column.values.bytes()).sum()
    }

    /// Runs the step at `index`, whose action is `apply`.
    pub fn step(&mut self, index: usize, step: &Step, plan: &Plan, apply: impl FnOnce(&mut Frame)) {
        if self.tally.hold.is_some() {
            return;
        }
        if !self.frame.is_empty() {
            self.tally.steps_reached = index + 1;
            self.warn_of_missing_columns(step);
        }
        self.frame.prepare_for(&step.uses);
        self.frame.planned_type = plan.layout().type_at(index);
        // Directives lean on libraries, and one value must not end the daemon.
        if catch_unwind(AssertUnwindSafe(|| apply(&mut self.frame))).is_err() {
            let reason =
                Diagnostic::new(Code::Bug, "the step crashed, which is a fault of ingestd and not of the file")
                    .advise("please report it");
            self.tally.hold = Some(Reject { directive: Some(step.text.clone()), ..Reject::because(reason) });
            return;
        }
        self.put_found(index, plan);
        self.tally.seen.types.extend(self.frame.asked_about.take().map(|values| (index, Made::of("", &values))));
        let warnings = self.frame.take_warnings().into_iter();
        self.tally.warnings.extend(warnings.map(|warning| format!("`{}`: {warning}", step.text)));
        for (record, fault) in self.frame.take_faults() {
            let reject = Reject { directive: Some(step.text.clone()), ..self.reject(record as usize, fault.reason) };
            match fault.verdict {
                Verdict::SentToError => self.tally.sent_to_error += 1,
                Verdict::Bad => {
                    self.tally.bad_rows += 1;
                    self.tally.first_bad_row.take_if(|first| first.line > reject.line);
                    self.tally.first_bad_row.get_or_insert_with(|| reject.clone());
                }
                Verdict::HoldFile => return self.tally.hold = Some(reject),
            }
            self.rejects.push(reject);
        }
    }

    fn reject(&self, record: usize, reason: Diagnostic) -> Reject {
        match &self.records {
            Records::File(Some(origins)) => origins.reject(record, reason),
            Records::File(None) => Reject::because(reason),
            Records::Made(frame) => Reject { record: frame.row(record).json(), ..Reject::because(reason) },
        }
    }

    fn warn_of_missing_columns(&mut self, step: &Step) {
        let frame = &self.frame;
        let is_missing = |(name, used): &&(String, Use)| {
            *used != Use::Writes && frame.named(name).is_none() && !frame.variables.contains_key(name)
        };
        for (name, _) in step.uses.iter().filter(is_missing) {
            let keys: Vec<_> = frame.columns().map(|column| name_key(&column.name)).collect();
            let similar = closest(name, keys.iter().map(String::as_str)).and_then(|key| frame.named(key));
            let hint = match name.split_once('.').filter(|(record, _)| frame.named(record).is_some()) {
                Some((record, _)) => format!("; `parse-as-json :{record} 2` makes columns of that one's fields"),
                None => similar.map(|column| format!("; did you mean {:?}?", column.name)).unwrap_or_default(),
            };
            self.tally.warnings.insert(format!("`{}`: there is no column {name:?}{hint}", step.text));
        }
    }

    fn put_found(&mut self, index: usize, plan: &Plan) {
        let found = self.frame.take_found();
        let names: Vec<_> = found.iter().map(|(name, _)| name.clone()).collect();
        let mut found: HashMap<_, _> = found.into_iter().map(|(name, values)| (name_key(&name), values)).collect();
        for name in plan.layout().found.get(&index).into_iter().flatten().chain(&names) {
            match (found.remove(&name_key(name)), self.frame.named(name).is_some()) {
                (None, true) => {}
                (Some(new), true) => self.frame.overwrite(name, |row| Some(new.get(row)).filter(|new| !new.is_null())),
                (new, false) => {
                    let values = new.unwrap_or_else(|| Vector::nulls(self.frame.len()));
                    self.frame.put(name, values);
                }
            }
        }
        if !names.is_empty() {
            self.tally.seen.found.insert(index, names);
        }
    }

    /// The rows in the plan's schema, unless they disprove it or the file is held. Without `has_output`, a step has
    /// kept the rows back.
    pub fn finish(mut self, plan: &Plan, has_output: bool) -> (Option<Rows>, Tally) {
        let (frame, tally) = (&mut self.frame, &mut self.tally);
        (tally.filtered, tally.counters) = (frame.filtered, std::mem::take(&mut frame.counters));
        if tally.hold.is_some() {
            return (None, self.tally);
        }
        if has_output {
            frame.prepare_for_output();
            tally.seen.note_output(frame);
            tally.rows = frame.len() as u64;
        }
        tally.disproved = !plan.holds(&tally.seen);
        if tally.disproved {
            return (None, self.tally);
        }
        let rows = tally.rows as usize;
        let array = |column: &crate::schema::Column| match frame.named(&column.name).filter(|_| rows > 0) {
            Some(named) => to_array(&named.output(column.kind), column)
                .ok_or_else(|| format!("a value does not fit the {} column {:?}", column.type_name(), column.name)),
            None => Ok(new_null_array(&column.data_type(), rows)),
        };
        let batch = plan.schema().columns.iter().map(array).collect::<Result<Vec<_>, _>>().and_then(|arrays| {
            if arrays.is_empty() && rows > 0 {
                return Err("the recipe leaves its rows no columns".to_owned());
            }
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            RecordBatch::try_new_with_options(plan.arrow().clone(), arrays, &options).map_err(|error| error.to_string())
        });
        self.rejects.sort_by_key(|reject| reject.line);
        let origins = match self.records {
            Records::File(origins) => origins.map(|origins| origins.through(self.frame.records())),
            Records::Made(_) => None,
        };
        match batch {
            Ok(batch) => (Some(Rows { batch, rejects: self.rejects, origins }), self.tally),
            Err(reason) => {
                (None, Tally { hold: Some(Reject::because(Diagnostic::new(Code::Recipe, reason))), ..self.tally })
            }
        }
    }
}
