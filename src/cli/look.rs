//! `preview`, `schema` and `profile`, which write nothing.

use std::io::IsTerminal;

use arrow::array::RecordBatch;
use comfy_table::{Cell, CellAlignment};
use serde_json::json;
use serde_json::value::RawValue;
use tracing::warn;

use super::args::Target;
use super::terminal::{self, cell, number, print, print_json, print_table, printable, shortened};
use super::{App, Failure, Result};
use crate::decode::Rows;
use crate::pipeline::{self, Look, Output};
use crate::profile::{ColumnProfile, Profile};
use crate::schema::{Column, Schema};
use crate::select::Candidate;
use crate::values::{counted, render};

const CELL_WIDTH: usize = 40;

impl Output for Vec<RecordBatch> {
    fn write(&mut self, _: &Candidate, rows: Rows) -> pipeline::Result<()> {
        self.push(rows.batch);
        Ok(())
    }
}

impl Output for Profile {
    fn write(&mut self, _: &Candidate, rows: Rows) -> pipeline::Result<()> {
        self.add(&rows.batch);
        Ok(())
    }
}

/// Only counts the rows.
impl Output for u64 {
    fn write(&mut self, _: &Candidate, rows: Rows) -> pipeline::Result<()> {
        *self += rows.batch.num_rows() as u64;
        Ok(())
    }
}

fn columns_json(schema: &Schema) -> Vec<serde_json::Value> {
    schema.columns.iter().map(|column| json!({ "name": column.name, "type": column.type_name() })).collect()
}

fn rendered(render: &render::Renderer, row: usize) -> String {
    let mut text = Vec::new();
    render(row, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// "120 rows from 2 of 3 files".
fn summary<O>(look: &Look<O>, rows: u64) -> String {
    let files = counted(look.files_matched, "file");
    let files = if look.files.len() < look.files_matched { format!("{} of {files}", look.files.len()) } else { files };
    let left_out = [(look.rows_rejected, "rejected row"), (look.rows_filtered, "filtered row")];
    let left_out: Vec<_> =
        left_out.iter().filter(|(count, _)| *count > 0).map(|(count, what)| counted(*count, what)).collect();
    let without = if left_out.is_empty() { String::new() } else { format!(", without {}", left_out.join(" and ")) };
    format!("{} from {files}{without}", counted(rows, "row"))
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
            pipeline::look(&loaded.job, &context, at, sample, open)
        })?;
        look.held.iter().for_each(|problem| warn!("{} would be held: {}", problem.file, problem.reason));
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
                let rows =
                    look.output.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row))).take(most);
                if self.global.json {
                    #[derive(serde::Serialize)]
                    struct Preview<'a> {
                        columns: Vec<serde_json::Value>,
                        rows: Vec<Box<RawValue>>,
                        sampled: bool,
                        held: &'a [pipeline::Problem],
                    }
                    let rows = rows
                        .filter_map(|(batch, row)| RawValue::from_string(rendered(&render::row(batch), row)).ok())
                        .collect();
                    return print_json(&Preview {
                        columns: columns_json(&look.schema),
                        rows,
                        sampled: look.sampled,
                        held: &look.held,
                    });
                }
                let heading = |column: &Column| {
                    Cell::new(format!(
                        "{}\n{}",
                        printable(&column.name),
                        printable(&shortened(&column.type_name(), CELL_WIDTH))
                    ))
                };
                let cells = |(batch, row): (&RecordBatch, usize)| {
                    let value = |(index, column): (usize, &Column)| {
                        let text = rendered(&render::text(batch.schema_ref().field(index), batch.column(index)), row);
                        cell(shortened(&text, CELL_WIDTH)).set_alignment(if column.kind.is_number() {
                            CellAlignment::Right
                        } else {
                            CellAlignment::Left
                        })
                    };
                    look.schema.columns.iter().enumerate().map(value).collect()
                };
                let count = rows.clone().count() as u64;
                print_table(
                    look.schema.columns.iter().map(heading),
                    rows.map(cells),
                    look.schema.columns.len() <= 8 && std::io::stdout().is_terminal(),
                );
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
