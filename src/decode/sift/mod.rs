//! Sorts a table's records from the rows that do not belong: totals, notes, trailers, rule lines and other tables.
//!
//! The table's head shows its [`Body`](super::body::Body). In each piece of the file, the screen picks the rows that
//! may not fit that body, and the judge gives a verdict on each.

mod breaks;
mod footer;
mod judge;
mod notes;
mod screen;
mod sums;
mod suspect;
mod totals;
mod vote;

use std::sync::Arc;

use super::grid::{Grid, Place};
use super::table::{Contents, Table};
use super::trailer::Sums;
use super::{Footer, Format, ReadOptions, Result};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::Origin;
pub(super) use judge::{Judge, TAIL_ROWS};
use suspect::Verdict;

/// Makes tables of the pieces of one delimited file, fixed-width file or sheet.
pub(super) struct Sifter {
    pub names: Arc<Vec<String>>,
    /// How many of the first columns may be an empty margin.
    pub margin: usize,
    /// Lines of text have none, since each is a row.
    pub judge: Option<Judge>,
    pub format: Format,
    pub options: Arc<ReadOptions>,
}

impl Sifter {
    pub fn table(&self, mut grid: Grid, place: Place) -> Result<Table> {
        let stated = if place.last { footer::take(&mut grid, place, &self.options)? } else { None };
        let verdicts = self.judge.as_ref().map(|judge| judge.verdicts(&grid, place, &self.options)).unwrap_or_default();
        let mut removed: std::collections::BTreeMap<_, _> =
            grid.malformed.drain(..).map(|(row, why)| (row, Some(why))).collect();
        let mut dropped = Vec::new();
        for (index, &(row, verdict)) in verdicts.iter().enumerate() {
            // The rows that a number for `skip_footer` would have to drop.
            let strays_above =
                verdicts[..index].iter().rev().zip((0..row).rev()).take_while(|(own, above)| own.0 == *above);
            let to_end = || grid.rows.len() - row + strays_above.count() + self.options.footer.rows();
            let is_at_end = verdict == Verdict::SecondTable || grid.rows.len() - row == verdicts.len() - index;
            let mut reason = reason(verdict, (place.last && is_at_end).then(to_end));
            // Unless it is part of a footer, the advice for a row that may be a record is the one that loses nothing.
            let is_in_footer = verdicts.len() > 1 || grid.column(0).get(row).1 == Origin::Short;
            if verdict == Verdict::Doubtful && !is_in_footer {
                reason = reason.map(|reason| reason.suggest("skip_footer", 0));
            }
            match (verdict, reason) {
                (Verdict::SecondTable | Verdict::Split | Verdict::Quoted, Some(mut reason)) => {
                    reason.place.line = Some((self.format.position_word().into(), grid.rows[row].line));
                    return Err(reason.into());
                }
                (Verdict::Doubtful, reason) => _ = removed.entry(row).or_insert(reason),
                (_, Some(_)) if self.options.footer == Footer::Totals => {
                    dropped.push(grid.rows[row].line);
                    removed.insert(row, None);
                }
                (_, reason) => _ = removed.insert(row, reason),
            }
        }
        let sums = Sums::of(&grid, &self.names, &self.options, |row| !matches!(removed.get(&row), Some(None)))?;
        if !removed.is_empty() {
            let reject = |(row, reason): (&usize, &Option<Diagnostic>)| {
                Some(grid.reject_of(*row, &self.names, 0, reason.clone()?))
            };
            let rejects: Vec<_> = removed.iter().filter_map(reject).collect();
            grid.rejects.extend(rejects);
            grid.rejects.sort_by_key(|reject| reject.line);
            grid.remove_rows(removed.into_keys());
        }
        Ok(Table { stated, sums, dropped, margin: self.margin, ..Table::new(self.names.clone(), Contents::Grid(grid)) })
    }
}

/// `to_end` is the number of rows from this one to the end of the file, if a footer could start here.
fn reason(verdict: Verdict, to_end: Option<usize>) -> Option<Diagnostic> {
    let droppable = |code, cause: &str| {
        let remedy = "set [read] skip_footer = \"totals\" to drop such rows, or to 0 if it is data";
        Diagnostic::new(code, cause).advise(remedy).suggest("skip_footer", "totals")
    };
    let or_data = "[read] skip_footer = 0 if it is data";
    Some(match (verdict, to_end) {
        (Verdict::Record | Verdict::Decoration, _) => return None,
        (Verdict::RepeatedHeader, _) => {
            Diagnostic::new(Code::Header, "the row repeats the header, as when files are joined")
                .advise("set [read] skip_footer = \"totals\" to drop such rows")
                .suggest("skip_footer", "totals")
        }
        (Verdict::Total, _) => droppable(Code::TotalRow, "this row is a total, not data"),
        (Verdict::Note, _) => droppable(Code::TotalRow, "this row is a note, not data"),
        (Verdict::Trailer, _) => droppable(Code::TotalRow, "this row is a trailer record, not data")
            .advise("; [read] trailer also checks its count"),
        (Verdict::Doubtful, Some(count)) => Diagnostic::new(Code::StrayRow, "this row is unlike the table's records")
            .advise(format!("set [read] skip_footer = {count} if every file ends with such rows, or {or_data}"))
            .suggest("skip_footer", count),
        (Verdict::Doubtful, None) => Diagnostic::new(Code::StrayRow, "this row is unlike the table's records")
            .advise(format!("have it corrected, or set {or_data}"))
            .suggest("skip_footer", 0),
        (Verdict::SecondTable, to_end) => {
            let problem = Diagnostic::new(Code::StrayRow, "a second table with its own header starts here");
            let problem = match to_end {
                Some(count) => problem
                    .advise(format!("set [read] skip_footer = {count} to read the first alone, "))
                    .suggest("skip_footer", count),
                None => problem.advise("have each sent as a file of its own, "),
            };
            problem.advise(format!("or set [read] header to this row to read the second, or {or_data}"))
        }
        (Verdict::Split, _) => Diagnostic::new(
            Code::StrayRow,
            "this line and the next are parts of one record, split by a line break without quotes",
        )
        .advise("have it sent again with quotes around such values, or set [read] skip_footer = 0 if each is a record"),
        (Verdict::Quoted, _) => Diagnostic::new(
            Code::Quote,
            "the whole line is quoted as one cell, as a spreadsheet saves a line that it did not split",
        )
        .advise("have the file sent again as it was exported"),
    })
}
