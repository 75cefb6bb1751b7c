//! The end of a file: its trailer, its footer rows and totals that are no data.

use std::sync::Arc;

use super::grid::{Cell, Grid};
use super::table::{Body, Table};
use super::totals::{TOTAL_ROWS, is_footer, is_footer_line, is_total, lone_text};
use super::{Footer, ReadOptions, Reject, Result, Stop, unreadable};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::Origin;
use crate::values::quoted;

/// Which piece of its file a grid is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub first: bool,
    pub last: bool,
}

/// Makes a table of the grid, without the footer if it is the last one.
pub(super) fn table(mut grid: Grid, names: Arc<Vec<String>>, place: Place, options: &ReadOptions) -> Result<Table> {
    let mut stated_rows = None;
    if place.last {
        stated_rows = take_trailer(&mut grid, options)?;
        for _ in 0..options.footer.rows() {
            if pop_record(&mut grid).is_none() {
                if place.first {
                    break;
                }
                return Err(unreadable(
                    Code::Limit,
                    "the rows that [read] skip_footer drops are longer than 1 KiB each, which is the limit",
                    "",
                ));
            }
        }
        if options.footer != Footer::Rows(0) {
            reject_totals(&mut grid, place.first, options);
            mark_notes(&mut grid);
        }
    }
    Ok(Table { stated_rows, ..Table::new(names, Body::Grid(grid)) })
}

fn pop_record(grid: &mut Grid) -> Option<String> {
    if grid.rejects.last().map(|reject| reject.line) > grid.rows.last().map(|row| row.line) {
        return grid.rejects.pop().map(|reject| reject.record);
    }
    let record = grid.record(grid.rows.len().checked_sub(1)?);
    grid.rows.pop();
    Some(record)
}

fn take_trailer(grid: &mut Grid, options: &ReadOptions) -> Result<Option<u64>> {
    let Some(trailer) = &options.trailer else { return Ok(None) };
    let last = std::iter::from_fn(|| pop_record(grid)).find(|record| !record.trim().is_empty()).unwrap_or_default();
    let mismatch = || {
        let cause = format!("its last line, {}, does not match [read] trailer", quoted(last.as_bytes()));
        let problem = Diagnostic::with_values(Code::Trailer, cause, "its last line does not match [read] trailer");
        Stop::from(problem.advise("the file may be incomplete"))
    };
    let groups = trailer.captures(last.trim_end()).ok_or_else(mismatch)?;
    groups
        .name("rows")
        .map(|rows| rows.as_str().trim().replace([',', '.'], "").parse().map_err(|_| mismatch()))
        .transpose()
}

/// A sheet pads a note below its table to a full row. As a short row, it cannot turn a column of numbers into text.
fn mark_notes(grid: &mut Grid) {
    for row in (0..grid.rows.len()).rev().take(TOTAL_ROWS) {
        let Some(text) = lone_text(grid, row) else { return };
        let cell = grid.cells[row * grid.width];
        if text.contains(&b' ') && text.iter().any(u8::is_ascii_alphabetic) && cell.origin() != Origin::Typed {
            grid.cells[row * grid.width] = Cell::new(cell.span(), Origin::Short);
        }
    }
}

fn reject_totals(grid: &mut Grid, whole_file: bool, options: &ReadOptions) {
    let drops = options.footer == Footer::Totals;
    let last_line = grid.rows.last().map(|row| row.line);
    grid.rejects.retain(|reject| !(drops && Some(reject.line) > last_line && is_footer_line(&reject.record)));
    for row in (grid.rows.len().saturating_sub(TOTAL_ROWS)..grid.rows.len()).rev() {
        let what = match is_footer(grid, row) {
            true => "a footer",
            false if is_total(grid, row, whole_file, options) => "a total",
            false => continue,
        };
        if !drops {
            let reason = Diagnostic::new(Code::TotalRow, format!("this row is {what}, not data"))
                .advise("set [read] skip_footer = \"totals\" to drop such rows, or to 0 if it is data")
                .suggest("skip_footer", "totals");
            let reject = Reject { line: grid.rows[row].line, record: grid.record(row), ..Reject::because(reason) };
            let at = grid.rejects.partition_point(|earlier| earlier.line < reject.line);
            grid.rejects.insert(at, reject);
        }
        grid.rows.remove(row);
        grid.cells.drain(row * grid.width..(row + 1) * grid.width);
    }
}
