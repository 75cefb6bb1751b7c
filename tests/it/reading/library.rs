//! Reads files through the library, where a test chooses the chunk size.

use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;
use ingestd::decode::{Input, Outcome, Plan, ReadOptions, Reject, decode};
use ingestd::schema::{Schema, Survey, unite};
use ingestd::values::render;
use serde_json::Value;

#[derive(Debug, Default, PartialEq)]
pub struct Table {
    /// Each column as `name: type`.
    pub columns: Vec<String>,
    /// Each row as a JSON object.
    pub lines: Vec<String>,
    pub rejects: Vec<Reject>,
    pub rows_read: u64,
}

impl Table {
    pub fn rows(&self) -> Vec<Value> {
        self.lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn add(&mut self, name: &str, bytes: &[u8], plan: &Arc<Plan>) -> Result<Outcome, String> {
        let (blob, scratch) = (Arc::new(Bytes::copy_from_slice(bytes)), std::env::temp_dir());
        let input = Input { name, blob, constants: &[], scratch: &scratch, sample: None };
        let outcome = decode(&input, plan, &mut |rows| {
            let render = render::row(&rows.batch);
            for row in 0..rows.batch.num_rows() {
                let mut line = Vec::new();
                render(row, &mut line);
                self.lines.push(String::from_utf8(line).unwrap());
            }
            self.rejects.extend(rows.rejects);
            ControlFlow::Continue(())
        });
        outcome.inspect(|outcome| self.rows_read += outcome.rows_read).map_err(|error| error.to_string())
    }
}

pub const UNSETTLED: &str = "the types do not settle";

/// Reads the files, each called `name`, until their types settle. The error is why one is held.
pub fn read(name: &str, files: &[impl AsRef<[u8]>], options: &ReadOptions) -> Result<Table, String> {
    let (options, memory) = (Arc::new(options.clone()), Schema::default());
    let plan = |survey: &Survey, tentative| {
        Arc::new(Plan::new(options.clone(), &memory, unite(&options.rules, &memory, survey), tentative))
    };
    let mut plans = vec![plan(&Survey::default(), true); files.len()];
    for _ in 0..8 {
        let (mut table, mut survey) = (Table::default(), Survey::default());
        let outcomes = files.iter().zip(&plans).map(|(file, plan)| table.add(name, file.as_ref(), plan));
        let outcomes = outcomes.collect::<Result<Vec<_>, _>>()?;
        outcomes.iter().for_each(|outcome| survey.merge(&outcome.survey));
        let (united, mut settled) = (plan(&survey, false), true);
        for (used, outcome) in plans.iter_mut().zip(&outcomes) {
            let next = united.for_file(&outcome.survey);
            settled &= used.reads_like(&next, outcome);
            *used = next;
        }
        if settled {
            let columns = united.schema().columns.iter();
            table.columns = columns.map(|column| format!("{}: {}", column.name, column.type_name())).collect();
            return Ok(table);
        }
    }
    Err(UNSETTLED.into())
}

#[test]
fn a_panic_of_whoever_takes_the_rows_is_not_blamed_on_the_file() {
    let schema = Schema { columns: vec![ingestd::schema::Column::new("a", ingestd::schema::Type::Int)] };
    let plan = Arc::new(Plan::new(Arc::default(), &Schema::default(), schema, false));
    let (blob, scratch) = (Arc::new(Bytes::from("a\n1\n")), std::env::temp_dir());
    let input = Input { name: "a.csv", blob, constants: &[], scratch: &scratch, sample: None };
    let read = || decode(&input, &plan, &mut |_| panic!("the sink's own fault"));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)).is_err());
}
