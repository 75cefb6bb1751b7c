//! The quick look at every row, which picks the few that are worth judging. It reads some bytes of a few cells.

use crate::decode::body::Body;
use crate::decode::grid::{Cell, Grid};
use crate::decode::head::Class;
use crate::decode::labels::{self, TotalFilter};
use crate::decode::text::count_lines;
use crate::schema::{Origin, Spelling};

/// Why a row is worth judging.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sign {
    /// A word for a total, the start of the header, or a rule line.
    Marked,
    /// A blank line comes before it.
    Apart,
    /// It has too few fields.
    Short,
    /// It has text where numbers or dates are usual.
    Word,
    /// It has one value.
    Lone,
    /// It has little but numbers and what the row above has.
    Gap,
}

pub(super) struct Screen {
    /// The first column that has values, and its name.
    lead: usize,
    lead_name: Vec<u8>,
    /// The first two columns of text.
    labelled: [usize; 2],
    /// Columns that are mostly filled: two without numbers, and the last.
    filled: Vec<usize>,
    /// The first typed column, and the bytes that its values end in.
    typed: Option<(usize, [bool; 256])>,
    has_numbers: Vec<bool>,
    totals: &'static TotalFilter,
}

/// Whether a blank line comes before the row. The piece starts at `first_line`.
pub(super) fn is_apart(grid: &Grid, row: usize, first_line: u64) -> bool {
    let own = &grid.rows[row];
    let Some(above) = row.checked_sub(1).map(|above| &grid.rows[above]) else { return own.line > first_line };
    // A quoted value or a rejected record takes lines too. A sheet's rows have no text between them.
    let between = grid.text.get(above.raw.end as usize..own.raw.start as usize).unwrap_or_default();
    own.line > above.line + 1 && count_lines(between) != 1 && !between.iter().any(u8::is_ascii_alphanumeric)
}

impl Screen {
    pub fn new(body: &Body, width: usize, header: &[Vec<u8>]) -> Self {
        let columns = || 0..width;
        let lead = columns().find(|column| body.values(*column).next().is_some()).unwrap_or(0);
        let mut texts = columns().filter(|column| body.class(*column) == Some(Class::Text));
        let first_text = texts.next().unwrap_or(lead);
        let has_numbers: Vec<_> = columns().map(|column| body.class(column) == Some(Class::Number)).collect();
        let filled = || columns().filter(|column| body.is_mostly_filled(*column));
        let endings = |column| {
            let mut endings = std::array::from_fn(|byte| (byte as u8).is_ascii_digit());
            let lasts = body
                .values(column)
                .filter(|text| text.iter().any(u8::is_ascii_digit) || body.class(column) == Some(Class::Bool));
            lasts.filter_map(|text| text.last()).for_each(|last| endings[usize::from(*last)] = true);
            (column, endings)
        };
        Self {
            lead,
            lead_name: header.get(lead).cloned().unwrap_or_default(),
            labelled: [first_text, texts.next().unwrap_or(first_text)],
            filled: filled().filter(|column| !has_numbers[*column]).take(2).chain(filled().next_back()).collect(),
            typed: columns().find(|column| body.is_typed(*column)).map(endings),
            has_numbers,
            totals: TotalFilter::get(),
        }
    }

    /// In order. Those that `Sign` does not cover fit well enough to be records.
    pub fn suspects(&self, grid: &Grid, first_line: u64, spelling: &Spelling) -> Vec<(usize, Sign)> {
        let (mut suspects, mut next_line) = (Vec::new(), first_line);
        let ends = self.typed.as_ref().map(|(column, endings)| (*column, endings));
        for (index, (row, cells)) in grid.rows.iter().zip(grid.cells.chunks_exact(grid.width)).enumerate() {
            let text = |column: usize| &grid.text[cells[column].span()];
            let is_odd = (row.line != std::mem::replace(&mut next_line, row.line + 1))
                | self.is_marked(text(self.lead))
                | cells[self.lead].is_from(Origin::Short)
                | self.totals.passes(text(self.labelled[0]))
                | self.totals.passes(text(self.labelled[1]))
                | self.filled.iter().any(|column| cells[*column].len() == 0)
                | ends.is_some_and(|(column, endings)| {
                    text(column).last().is_some_and(|last| !endings[usize::from(*last)])
                });
            if is_odd && let Some(sign) = self.sign(grid, index, cells, first_line, spelling) {
                suspects.push((index, sign));
            }
        }
        suspects
    }

    #[inline(always)]
    fn is_marked(&self, lead: &[u8]) -> bool {
        let name = &self.lead_name;
        matches!(lead, [b'-' | b'=' | b'_' | b'+' | b':' | b' ' | 0xe2, b'-' | b'=' | b'_' | 0x94 | 0x95, ..])
            || lead.len() == name.len()
                && lead.last() == name.last()
                && !name.is_empty()
                && lead.eq_ignore_ascii_case(name)
    }

    #[inline(never)]
    fn sign(&self, grid: &Grid, row: usize, cells: &[Cell], first_line: u64, spelling: &Spelling) -> Option<Sign> {
        let text = |column: usize| grid.text[cells[column].span()].trim_ascii();
        let has_label = |column: &usize| self.totals.passes(text(*column)) && labels::total(text(*column)).is_some();
        let has_word = |(column, endings): &(usize, [bool; 256])| {
            let text = text(*column);
            text.last().is_some_and(|last| !endings[usize::from(*last)]) && !spelling.is_missing(text, Origin::Plain)
        };
        let filled = || (0..cells.len()).filter(|column| cells[*column].len() > 0);
        let repeats = |column: usize| row > 0 && grid.cell_text(row - 1, column) == grid.cell_text(row, column);
        let mut own_texts = filled().filter(|column| !self.has_numbers[*column] && !repeats(*column));
        let has_gap = self.filled.iter().any(|column| cells[*column].len() == 0);
        Some(match () {
            () if self.is_marked(text(self.lead)) || self.labelled.iter().any(has_label) => Sign::Marked,
            () if is_apart(grid, row, first_line) => Sign::Apart,
            () if has_gap && filled().nth(1).is_none() => Sign::Lone,
            () if self.typed.as_ref().is_some_and(has_word) => Sign::Word,
            () if cells[self.lead].is_from(Origin::Short) => Sign::Short,
            () if has_gap && own_texts.nth(1).is_none() => Sign::Gap,
            () => return None,
        })
    }
}
