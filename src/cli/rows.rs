//! Rows for a person or a script to look at.

use std::io::IsTerminal;

use arrow::array::RecordBatch;
use comfy_table::{Cell, CellAlignment};
use serde_json::json;
use serde_json::value::RawValue;

use super::terminal::{cell, print_json, print_table, printable, shortened};
use crate::diagnostic::Problem;
use crate::explore::Look;
use crate::schema::{Column, Schema};
use crate::values::{counted, render};

const CELL_WIDTH: usize = 40;

pub(super) fn columns_json(schema: &Schema) -> Vec<serde_json::Value> {
    schema.columns.iter().map(|column| json!({ "name": column.name, "type": column.type_name() })).collect()
}

fn first_rows(batches: &[RecordBatch], most: usize) -> impl Iterator<Item = (&RecordBatch, usize)> + Clone {
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row))).take(most)
}

/// "120 rows from 2 of 3 files".
pub(super) fn summary<O>(look: &Look<O>, rows: u64) -> String {
    let files = counted(look.files_matched, "file");
    let files = if look.files.len() < look.files_matched { format!("{} of {files}", look.files.len()) } else { files };
    let left_out = [(look.rows_rejected, "rejected row"), (look.rows_filtered, "filtered row")];
    let left_out: Vec<_> =
        left_out.iter().filter(|(count, _)| *count > 0).map(|(count, what)| counted(*count, what)).collect();
    let without = if left_out.is_empty() { String::new() } else { format!(", without {}", left_out.join(" and ")) };
    format!("{} from {files}{without}", counted(rows, "row"))
}

pub(super) fn print_rows_json<O>(look: &Look<O>, batches: &[RecordBatch], most: usize) {
    #[derive(serde::Serialize)]
    struct Preview<'a> {
        columns: Vec<serde_json::Value>,
        rows: Vec<Box<RawValue>>,
        rows_rejected: u64,
        rows_filtered: u64,
        sampled: bool,
        held: &'a [Problem],
    }
    let as_json = |(batch, row)| RawValue::from_string(render::at(&render::row(batch), row)).ok();
    print_json(&Preview {
        columns: columns_json(&look.schema),
        rows: first_rows(batches, most).filter_map(as_json).collect(),
        rows_rejected: look.rows_rejected,
        rows_filtered: look.rows_filtered,
        sampled: look.sampled,
        held: &look.held,
    });
}

/// Gives the number of rows shown.
pub(super) fn print_rows(schema: &Schema, batches: &[RecordBatch], most: usize) -> u64 {
    let heading = |column: &Column| {
        Cell::new(format!("{}\n{}", printable(&column.name), printable(&shortened(&column.type_name(), CELL_WIDTH))))
    };
    let cells = |(batch, row): (&RecordBatch, usize)| {
        let value = |(index, column): (usize, &Column)| {
            let text = render::at(&render::text(batch.schema_ref().field(index), batch.column(index)), row);
            let alignment = if column.kind.is_number() { CellAlignment::Right } else { CellAlignment::Left };
            cell(shortened(&text, CELL_WIDTH)).set_alignment(alignment)
        };
        schema.columns.iter().enumerate().map(value).collect()
    };
    let (rows, wraps) = (first_rows(batches, most), schema.columns.len() <= 8 && std::io::stdout().is_terminal());
    print_table(schema.columns.iter().map(heading), rows.clone().map(cells), wraps);
    rows.count() as u64
}
