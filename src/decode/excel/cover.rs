//! A first sheet that is empty or only a note, while the table is on another.

use std::ops::ControlFlow;

use super::cells::Kind;
use super::sheet::has_cells;
use super::workbook::Workbook;
use crate::decode::{Plan, Result};
use crate::diagnostic::{Code, Diagnostic};

/// No note has more rows than this.
const NOTE_ROWS: usize = 60;
/// What people call such a sheet. The name alone never makes a table a note.
const COVER_NAMES: &str = "note notes readme read cover info information about instructions contents index help \
                           parameters metadata disclaimer hinweis hinweise deckblatt notas 说明";

/// The values of a sheet's first rows, each with whether the workbook has typed it.
struct Glance(Vec<Vec<(String, bool)>>);

/// Holds the workbook if its first sheet is not the data, and another one seems to be.
pub(super) fn check(workbook: &mut Workbook, sheets: &[String], plan: &Plan) -> Result<()> {
    let [first, others @ ..] = sheets else { return Ok(()) };
    if others.is_empty() {
        return Ok(());
    }
    let own = Glance::of(workbook, first)?;
    let (is_empty, known) = (own.0.is_empty(), own.known(plan));
    if !is_empty && (2 * known > own.width() || !own.is_note(first)) {
        return Ok(());
    }
    let mut best = None;
    for other in others {
        let glance = Glance::of(workbook, other)?;
        let is_table = glance.0.len() > 1 && !glance.is_note(other);
        let rank = (is_table, glance.known(plan));
        if (is_table || (is_empty && has_cells(workbook, other)?)) && best.is_none_or(|(most, _)| rank > most) {
            best = Some((rank, other));
        }
    }
    let Some((_, table)) = best else { return Ok(()) };
    let what = if is_empty { "is empty" } else { "is only a note" };
    let problem =
        Diagnostic::new(Code::Sheet, format!("its first sheet, {first:?}, {what}, and it also has {others:?}"));
    let remedy = format!("set [read] sheet = {table:?} if the data is there, or else to the sheet that has it");
    Err(problem.advise(remedy).suggest("sheet", table.as_str()).into())
}

impl Glance {
    fn of(workbook: &mut Workbook, sheet: &str) -> Result<Self> {
        let (mut rows, mut last) = (Vec::<Vec<_>>::new(), None);
        workbook.each_cell(sheet, |(row, _), value| {
            let text = value.text.trim_ascii();
            if !text.is_empty() {
                rows.extend((last.replace(row) != Some(row)).then(Vec::new));
                let start = String::from_utf8_lossy(&text[..text.len().min(200)]).into_owned();
                rows.last_mut().into_iter().for_each(|cells| cells.push((start.clone(), value.kind == Kind::Typed)));
            }
            Ok(if rows.len() > NOTE_ROWS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(Self(rows))
    }

    fn width(&self) -> usize {
        self.0.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// The most names of the job's columns in one row.
    fn known(&self, plan: &Plan) -> usize {
        self.0.iter().map(|row| row.iter().filter(|(text, _)| plan.knows(text)).count()).max().unwrap_or(0)
    }

    fn is_note(&self, name: &str) -> bool {
        let (rows, name) = (&self.0, name.to_lowercase());
        let mut words = name.split(|letter: char| !letter.is_alphabetic());
        let is_named_so = words.any(|word| COVER_NAMES.split_whitespace().any(|own| own == word));
        let pairs: Vec<_> = rows.iter().filter(|row| row.len() == 2).collect();
        match (&pairs[..], rows.first().and_then(|row| row.first())) {
            _ if rows.len() > NOTE_ROWS || self.width() > 2 => false,
            (_, None) => true,
            // One column. A list of codes or numbers below a name is a table.
            ([], Some((first, _))) => {
                let prose = rows.iter().filter(|row| is_prose(&row[0].0)).count();
                let has_numbers = 2 * rows.iter().filter(|row| row[0].1).count() >= rows.len();
                let is_stamped = rows.iter().any(|row| is_stamp(&row[0].0));
                is_prose(first)
                    || rows.len() == 1
                    || (!has_numbers && (is_named_so || is_stamped || 2 * prose >= rows.len()))
            }
            // Two columns: labels and their values, such as "Printed:" and a date, or else names above records.
            ([names, records @ ..], _) => {
                let labels = pairs.iter().filter(|pair| pair[0].0.ends_with([':', '：'])).count();
                let is_typed = |column: usize| records.iter().filter(|pair| pair[column].1).count();
                let is_table = !names[1].1
                    && !records.is_empty()
                    && (is_typed(0) == records.len() || is_typed(1) == records.len());
                let is_among_prose = 2 * pairs.len() < rows.len() && records.is_empty() && names[1].1;
                2 * labels > pairs.len() || is_among_prose || (is_named_so && !is_table)
            }
        }
    }
}

fn is_prose(text: &str) -> bool {
    let (spaces, is_wide) =
        (text.matches(' ').count(), text.chars().filter(|letter| letter.len_utf8() > 2).count() >= 10);
    spaces >= 3
        || is_wide
        || text.ends_with('。')
        || (spaces > 0 && text.ends_with(['.', '!', ':']))
        || text.contains(": ")
}

/// A line such as "Generated 2026-03-01".
fn is_stamp(text: &str) -> bool {
    let verb = text.split_once(' ').map_or("", |(first, _)| first).to_lowercase();
    matches!(verb.as_str(), "generated" | "exported" | "printed" | "prepared" | "see" | "copyright" | "©")
}
