//! The end of a file: its trailer, its footer rows and totals that are no data.

use std::sync::Arc;

use super::grid::{Cell, Grid};
use super::table::{Body, Table};
use super::{ReadOptions, Reject, Result, unreadable};
use crate::schema::Origin;
use crate::values::number::Form;
use crate::values::quoted;

/// A total is looked for among this many last rows.
pub(super) const TOTAL_ROWS: usize = 5;

/// Fewer rows than this may well be outweighed by one row of data.
const FEWEST_PARTIAL_TERMS: usize = 50;

const TOTAL_WORDS: [&str; 20] = [
    "total",
    "totals",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "insgesamt",
    "totale",
    "totaal",
    "totalt",
    "totales",
    "suma",
    "somme",
    "razem",
    "итого",
    "всего",
    "合计",
    "总计",
    "合計",
    "總計",
];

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
        for _ in 0..options.skip_footer.unwrap_or(0) {
            if pop_record(&mut grid).is_none() {
                if place.first {
                    break;
                }
                return Err(unreadable(
                    "the rows that [read] skip_footer drops are longer than 1 KiB each, which is the limit",
                ));
            }
        }
        if options.skip_footer != Some(0) {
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
        unreadable(format!(
            "its last line, {}, does not match [read] trailer; the file may be incomplete",
            quoted(last.as_bytes())
        ))
    };
    let groups = trailer.captures(last.trim_end()).ok_or_else(mismatch)?;
    groups
        .name("rows")
        .map(|rows| rows.as_str().trim().replace([',', '.'], "").parse().map_err(|_| mismatch()))
        .transpose()
}

fn words(text: &[u8]) -> Vec<String> {
    let label = String::from_utf8_lossy(&text[..text.len().min(64)]).to_lowercase();
    label.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn is_total_word(word: &str) -> bool {
    TOTAL_WORDS.contains(&word.strip_prefix("sub").unwrap_or(word))
}

/// Whether a label is a word for "total", alone or as in `Grand total:` and `Total (3 rows)`.
fn is_total_label(text: &[u8]) -> bool {
    let beside =
        ["grand", "sub", "overall", "general", "général", "geral", "rows", "records", "count", "amount", "of", "all"];
    let words = words(text);
    words.iter().any(|word| is_total_word(word))
        && words.iter().all(|word| is_total_word(word) || beside.contains(&word.as_str()))
}

/// The text of a row of a wide table that has nothing but its first cell.
fn lone_text(grid: &Grid, row: usize) -> Option<&[u8]> {
    let text = |column| grid.cell_text(row, column).trim_ascii();
    (grid.width > 1 && (1..grid.width).all(|column| text(column).is_empty())).then(|| text(0))
}

/// As in `*** End of report ***` and `(12 rows affected)`.
fn is_end_marker(text: &[u8]) -> bool {
    let words = words(text);
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["eof"] | ["end", "of", "report" | "file" | "data" | "export"] => true,
        ["row" | "rows" | "records"] | ["row" | "rows" | "record", "affected" | "selected" | "count"] => {
            text.iter().any(u8::is_ascii_digit)
        }
        _ => false,
    }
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
    for row in (grid.rows.len().saturating_sub(TOTAL_ROWS)..grid.rows.len()).rev() {
        let is_marker = lone_text(grid, row).is_some_and(is_end_marker);
        if is_marker || is_total(grid, row, whole_file, options) {
            let reason = format!(
                "this row is {}, not data; set [read] skip_footer to the number of rows to drop, or to 0 if it is data",
                if is_marker { "a footer" } else { "a total" }
            );
            let reject = Reject { line: grid.rows[row].line, reason, record: grid.record(row), ..Reject::default() };
            let at = grid.rejects.partition_point(|earlier| earlier.line < reject.line);
            grid.rejects.insert(at, reject);
            grid.rows.remove(row);
            grid.cells.drain(row * grid.width..(row + 1) * grid.width);
        }
    }
}

/// A label and then numbers alone, or numbers that add up the rows above.
fn is_total(grid: &Grid, row: usize, whole_file: bool, options: &ReadOptions) -> bool {
    let text = |row, column| grid.cell_text(row, column).trim_ascii();
    let mut filled = (0..grid.width).filter(|column| !text(row, *column).is_empty());
    let Some(first) = filled.clone().next().filter(|_| grid.width > 1) else { return false };
    let labelled = is_total_label(text(row, first));
    let number = |row, column, mark: usize| {
        let origin = if grid.column(column).get(row).1 == Origin::Typed { Origin::Typed } else { Origin::Plain };
        let digits = String::from_utf8_lossy(text(row, column));
        let digits = digits.trim_matches(['$', '€', '£', '¥', '%', ' ']).as_bytes();
        options.rules.spelling.numbers(digits, origin)[mark]
            .filter(|number| !matches!(number.form, Form::NonFinite(_)))
            .map(|number| number.to_f64())
    };
    let is_figure = |column| number(row, column, 0).or(number(row, column, 1)).is_some() || text(row, column) == b"-";
    // A clear label needs less proof: the sum may be rounded or of one row, or be the number of rows.
    let adds_up = |column, lenient: bool| {
        (0..2).any(|mark| {
            let terms = || (0..row).filter_map(|above| number(above, column, mark)).filter(|term| *term != 0.0);
            if !whole_file {
                // Only the last rows of a large file are here, and a total is at least their sum.
                let least = terms().map(f64::abs).sum::<f64>();
                return terms().count() >= FEWEST_PARTIAL_TERMS
                    && number(row, column, mark).is_some_and(|total| total.abs() >= least);
            }
            let tolerance = if lenient { 0.01 } else { 1e-9 };
            let near = |total: f64| {
                (terms().sum::<f64>() - total).abs() <= tolerance * total.abs() || (lenient && total == row as f64)
            };
            number(row, column, mark).is_some_and(near) && (lenient || terms().count() >= 2)
        })
    };
    let names_above =
        || (0..row).all(|above| text(above, first).first().is_some_and(|letter| !letter.is_ascii_digit()));
    if labelled && filled.clone().skip(1).all(is_figure) {
        // A full row under a column of names may be a company called Total, unless its numbers say otherwise.
        let could_be_a_name =
            filled.clone().count() == grid.width && text(row, first).iter().all(u8::is_ascii_alphabetic);
        return !(could_be_a_name && whole_file && names_above()) || filled.any(|column| adds_up(column, true));
    }
    let digits_above = || row > 1 && (0..row).all(|above| text(above, first).first().is_some_and(u8::is_ascii_digit));
    if labelled && digits_above() {
        return true;
    }
    if row < 2 {
        return false;
    }
    // As in `Total for March,EUR,12.50`.
    let mentions_total = |column| words(text(row, column)).iter().any(|word| is_total_word(word));
    if let Some(label) = filled.clone().take(2).position(mentions_total) {
        return filled.skip(label + 1).any(|column| adds_up(column, false));
    }
    first > 0
        && row + 1 == grid.rows.len()
        && (0..row).all(|above| !text(above, 0).is_empty())
        && filled.all(|column| adds_up(column, false))
}
