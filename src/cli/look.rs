//! `preview`, `schema` and `profile`, which write nothing.

use arrow::array::RecordBatch;
use comfy_table::{Cell, CellAlignment};
use serde_json::json;
use tracing::warn;

use super::args::Target;
use super::rows::{columns_json, print_rows, print_rows_json, summary};
use super::terminal::{self, cell, number, print, print_json, print_table, printable, shortened};
use super::{App, Failure, Result};
use crate::context;
use crate::decode::Rows;
use crate::diagnostic::by_cause;
use crate::explore::{self, Look, Output};
use crate::profile::{ColumnProfile, Profile};
use crate::schema::Schema;
use crate::select::Candidate;

impl Output for Vec<RecordBatch> {
    fn write(&mut self, _: &Candidate, rows: Rows) -> context::Result<()> {
        self.push(rows.batch);
        Ok(())
    }
}

impl Output for Profile {
    fn write(&mut self, _: &Candidate, rows: Rows) -> context::Result<()> {
        self.add(&rows.batch);
        Ok(())
    }
}

/// Only counts the rows.
impl Output for u64 {
    fn write(&mut self, _: &Candidate, rows: Rows) -> context::Result<()> {
        *self += rows.batch.num_rows() as u64;
        Ok(())
    }
}

impl App {
    fn look<O: Output>(
        &self,
        target: &Target,
        sample: Option<usize>,
        open: impl Fn(&Schema) -> O,
        show: impl FnOnce(Look<O>),
    ) -> Result {
        let loaded = self.load_target(target)?;
        let (context, at) = (self.context(loaded.settings.clone()), target.when.request(&loaded.job)?.at);
        let look = terminal::with_progress("reading", &context.progress, || {
            explore::look(&loaded.job, &context, at, sample, open)
        })?;
        look.notes.iter().for_each(explore::log_note);
        by_cause(&look.held).iter().for_each(|alike| warn!("{}", alike.line(" would be held")));
        let any_held = !look.held.is_empty();
        if self.global.json || !any_held || !look.files.is_empty() {
            show(look);
        }
        if any_held { Err(Failure::Reported) } else { Ok(()) }
    }

    pub fn preview(&self, target: &Target, most: usize) -> Result {
        self.look(
            target,
            Some(most.max(1)),
            |_| Vec::<RecordBatch>::new(),
            |look| {
                if self.global.json {
                    return print_rows_json(&look, &look.output, most);
                }
                let count = print_rows(&look.schema, &look.output, most);
                let caveat = if look.sampled {
                    "; the types come from this sample, and `ingestd schema` reads every value"
                } else {
                    ""
                };
                print(format!("{}{caveat}", summary(&look, count)));
            },
        )
    }

    pub fn schema(&self, target: &Target) -> Result {
        self.look(target, None, |_| 0u64, |look| {
            if self.global.json {
                return print_json(&json!({ "columns": columns_json(&look.schema), "rows": look.output, "files": look.files.len(), "held": look.held }));
            }
            print_table(["Column", "Type", "Read as"], look.schema.columns.iter().map(|column| vec![cell(&column.name), cell(column.type_name()), cell(column.reading())]), true);
            print(summary(&look, look.output));
        })
    }

    pub fn profile(&self, target: &Target) -> Result {
        self.look(target, None, Profile::new, |look| {
            let (rows, summary) = (look.output.rows, summary(&look, look.output.rows));
            let columns = look.output.finish();
            if self.global.json {
                return print_json(
                    &json!({ "rows": rows, "files": look.files.len(), "columns": columns, "held": look.held }),
                );
            }
            let header = ["Column", "Type", "Null", "Blank", "Distinct", "Range", "Top values", "Histogram"];
            print_table(header, columns.iter().map(|column| profile_row(column, rows)), true);
            print(summary);
        })
    }
}

fn profile_row(column: &ColumnProfile, rows: u64) -> Vec<Cell> {
    let share = |count: u64| {
        let text = match count as f64 * 100.0 / rows as f64 {
            _ if count == 0 => String::new(),
            ..0.1 => "<0.1%".into(),
            percent if count < rows && percent > 99.9 => ">99.9%".into(),
            percent => format!("{percent:.1}%"),
        };
        cell(text).set_alignment(CellAlignment::Right)
    };
    let short = |text: &str| printable(&shortened(text, 24)).into_owned();
    let about = if column.exact { "" } else { "~" };
    let top: Vec<_> = column
        .top
        .iter()
        .filter(|top| top.count > 1 || column.distinct <= 5)
        .take(3)
        .map(|top| format!("{} ({about}{})", short(&top.value), indicatif::HumanCount(top.count)))
        .collect();
    let range: Vec<_> = [&column.min, &column.max].into_iter().flatten().map(|extreme| short(extreme)).collect();
    let tallest = column.histogram.iter().max().copied().unwrap_or(1).max(1);
    let bars: String = column
        .histogram
        .iter()
        .map(|count| ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(count * 8).div_ceil(tallest) as usize])
        .collect();
    let of_lengths = if column.type_name == "text" && !bars.is_empty() { "\nof lengths" } else { "" };
    vec![
        cell(&column.name),
        cell(shortened(&column.type_name, 24)),
        share(column.nulls),
        share(column.blanks),
        if column.exact {
            number(column.distinct)
        } else {
            cell(format!("~{}", indicatif::HumanCount(column.distinct))).set_alignment(CellAlignment::Right)
        },
        Cell::new(range.join("\n")),
        Cell::new(top.join("\n")),
        Cell::new(format!("{bars}{of_lengths}")),
    ]
}
