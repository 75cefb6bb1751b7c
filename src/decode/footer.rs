//! The end of a file: its trailer, its footer rows and totals that are no data.

use std::sync::Arc;

use super::grid::Grid;
use super::table::{Body, Table};
use super::{ReadOptions, Reject, Result, unreadable};
use crate::schema::Origin;
use crate::values::number::Form;
use crate::values::quoted;

/// A total is looked for among this many last rows.
pub(super) const TOTAL_ROWS: usize = 5;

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

/// Whether a label is a word for "total", alone or as in `Grand total:` and `Total (3 rows)`.
fn is_total_label(text: &[u8]) -> bool {
    let label = String::from_utf8_lossy(&text[..text.len().min(64)]).to_lowercase();
    let mut words = label.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty());
    let beside =
        ["grand", "sub", "overall", "general", "général", "geral", "rows", "records", "count", "amount", "of", "all"];
    let is_total = |word: &str| TOTAL_WORDS.contains(&word.strip_prefix("sub").unwrap_or(word));
    words.clone().any(is_total) && words.all(|word| is_total(word) || beside.contains(&word))
}

fn reject_totals(grid: &mut Grid, whole_file: bool, options: &ReadOptions) {
    for row in (grid.rows.len().saturating_sub(TOTAL_ROWS)..grid.rows.len()).rev() {
        if is_total(grid, row, whole_file, options) {
            let reason = "this row is a total, not data; set [read] skip_footer to the number of rows to drop, or to 0 if it is data".into();
            let reject = Reject { part: None, line: grid.rows[row].line, reason, record: grid.record(row) };
            let at = grid.rejects.partition_point(|earlier| earlier.line < reject.line);
            grid.rejects.insert(at, reject);
            grid.rows.remove(row);
            grid.cells.drain(row * grid.width..(row + 1) * grid.width);
        }
    }
}

/// A label and then numbers alone, or numbers without a label that add up the rows above.
fn is_total(grid: &Grid, row: usize, whole_file: bool, options: &ReadOptions) -> bool {
    let text = |row, column| grid.cell_text(row, column).trim_ascii();
    let mut filled = (0..grid.width).filter(|column| !text(row, *column).is_empty());
    let Some(first) = filled.clone().next().filter(|_| grid.width > 1) else { return false };
    let labelled = is_total_label(text(row, first));
    if !labelled && (first == 0 || !whole_file || row < 2 || row + 1 < grid.rows.len()) {
        return false;
    }
    let number = |row, column, mark: usize| {
        let origin = if grid.column(column).get(row).1 == Origin::Typed { Origin::Typed } else { Origin::Plain };
        let digits = String::from_utf8_lossy(text(row, column));
        let digits = digits.trim_matches(['$', '€', '£', '¥', '%', ' ']).as_bytes();
        options.rules.spelling.numbers(digits, origin)[mark]
            .filter(|number| !matches!(number.form, Form::NonFinite(_)))
            .map(|number| number.to_f64())
    };
    if labelled {
        filled.next();
    }
    if !filled
        .clone()
        .all(|column| number(row, column, 0).or(number(row, column, 1)).is_some() || text(row, column) == b"-")
    {
        return false;
    }
    let adds_up = |column, tolerance: f64| {
        (0..2).any(|mark| {
            let terms = || (0..row).filter_map(|above| number(above, column, mark)).filter(|term| *term != 0.0);
            let near = |total: f64| {
                (terms().sum::<f64>() - total).abs() <= tolerance * total.abs() || (labelled && total == row as f64)
            };
            number(row, column, mark).is_some_and(near) && (labelled || terms().count() >= 2)
        })
    };
    if !labelled {
        return (0..row).all(|above| !text(above, 0).is_empty()) && filled.all(|column| adds_up(column, 1e-9));
    }
    // A full row under a column of names may be a company called Total, unless its numbers say otherwise.
    let could_be_a_name =
        filled.clone().count() + 1 == grid.width && text(row, first).iter().all(u8::is_ascii_alphabetic);
    let names_above = (0..row).all(|above| text(above, first).first().is_some_and(|letter| !letter.is_ascii_digit()));
    !(could_be_a_name && names_above && whole_file) || filled.any(|column| adds_up(column, 0.01))
}
