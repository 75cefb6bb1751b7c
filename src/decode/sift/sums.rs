//! Running sums of a piece's columns of numbers, to tell whether a row adds up those above it.

use std::collections::VecDeque;

use crate::decode::body::Body;
use crate::decode::grid::Grid;
use crate::decode::head::Class;
use crate::decode::labels;
use crate::schema::{Origin, Spelling};
use crate::values::number::Form;

const MOST_COLUMNS: usize = 32;
/// A total may cover so many of the groups above it, or else all.
const MOST_GROUPS: usize = 200;

#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    magnitude: f64,
    /// Zeros do not count.
    terms: usize,
}

/// For each column, under each decimal mark.
#[derive(Clone)]
struct Totals {
    /// The first row that is not in them.
    end: usize,
    rows: usize,
    sums: Vec<[Sum; 2]>,
}

/// How a row's numbers compare with the sums of some rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Agreement {
    /// The numbers that it has, and those that are the sum of two or more.
    pub figures: usize,
    pub sums: usize,
    /// The digits of those sums, without zeros at their ends. Each makes chance ten times less likely.
    pub digits: usize,
    /// Some number is near the sum or the mean, of even one row, or is the number of rows.
    pub is_near: bool,
    /// Some number is at least as large as all its column's together, as it is if more rows came before the piece.
    pub exceeds: bool,
    /// How many do.
    pub exceeding: usize,
    /// Some column has numbers of both signs, so that part of it says nothing about its sum.
    pub has_both_signs: bool,
    /// No total or candidate comes before it in the piece.
    pub is_first_group: bool,
    /// Of the group that agrees best, or else of all the rows above.
    pub first_row: usize,
    pub rows: usize,
}

impl Agreement {
    pub fn adds_up(&self) -> bool {
        2 * self.sums >= self.figures.max(1) && self.digits > 0
    }

    pub fn is_beyond_chance(&self) -> bool {
        self.adds_up() && self.digits > 2 && self.rows > 2
    }
}

/// Why a group starts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Break {
    BlankLine,
    /// The row is no record.
    Stray,
    /// The row above may be a total.
    Possible,
}

pub(super) struct Sums<'a> {
    grid: &'a Grid,
    spelling: &'a Spelling,
    columns: Vec<usize>,
    /// Adding is put off until a row is asked about, which in most pieces none is.
    running: Totals,
    /// The rows at which groups start that have not been reached.
    breaks: VecDeque<(usize, Break)>,
    /// What had been added up at the start of each group.
    starts: VecDeque<(Totals, Break)>,
}

impl<'a> Sums<'a> {
    pub fn new(grid: &'a Grid, body: &Body, spelling: &'a Spelling) -> Self {
        let may_have_numbers = |column: &usize| body.class(*column).is_none_or(|class| class == Class::Number);
        let columns: Vec<_> = (0..grid.width).filter(may_have_numbers).take(MOST_COLUMNS).collect();
        let running = Totals { end: 0, rows: 0, sums: vec![Default::default(); columns.len()] };
        let starts = [(running.clone(), Break::BlankLine)].into();
        Self { grid, spelling, columns, starts, running, breaks: VecDeque::new() }
    }

    pub fn start_group(&mut self, row: usize) {
        self.breaks.push_back((row, Break::BlankLine));
    }

    /// The row is no record, so a group starts after it.
    pub fn leave_out(&mut self, row: usize) {
        self.breaks.retain(|(at, _)| *at <= row);
        self.breaks.push_back((row, Break::Stray));
    }

    /// The row counts as a record, but a group may start after it.
    pub fn end_possible_group(&mut self, row: usize) {
        self.breaks.push_back((row + 1, Break::Possible));
    }

    fn numbers(&self, row: usize, column: usize) -> [Option<f64>; 2] {
        let (text, origin) = self.grid.column(column).get(row);
        let readings =
            self.spelling.numbers(text.trim_ascii(), if origin == Origin::Typed { origin } else { Origin::Plain });
        readings.map(|number| number.filter(|own| !matches!(own.form, Form::NonFinite(_))).map(|own| own.to_f64()))
    }

    fn add(&self, totals: &mut Totals, row: usize) {
        totals.rows += 1;
        for (sums, column) in totals.sums.iter_mut().zip(&self.columns) {
            for (sum, term) in sums.iter_mut().zip(self.numbers(row, *column).map(Option::unwrap_or_default)) {
                (sum.total, sum.magnitude) = (sum.total + term, sum.magnitude + term.abs());
                sum.terms += usize::from(term != 0.0);
            }
        }
    }

    /// Whether one of the row's numbers outweighs those of the three rows above, which is quick to tell.
    pub fn stands_out(&self, row: usize) -> bool {
        let size = |row, column| self.numbers(row, column).into_iter().flatten().next().map_or(0.0, f64::abs);
        let outweighs = |column: &usize| size(row, *column) >= (row - 3..row).map(|above| size(above, *column)).sum();
        row >= 3 && self.columns.iter().any(outweighs)
    }

    /// The best agreement with the groups above the row. Rows must be asked about in order.
    pub fn above(&mut self, row: usize) -> Agreement {
        let mut running = self.running.clone();
        for next in running.end..row {
            let mut is_record = true;
            while let Some((_, kind)) = self.breaks.pop_front_if(|(at, _)| *at <= next) {
                is_record &= kind != Break::Stray;
                self.starts.push_back((running.clone(), kind));
                if self.starts.len() > MOST_GROUPS {
                    self.starts.remove(1);
                }
            }
            if is_record {
                self.add(&mut running, next);
            }
            running.end = next + 1;
        }
        self.running = running;
        let own: Vec<_> = self.columns.iter().map(|column| self.numbers(row, *column)).collect();
        let all = agreement(&own, &self.running, &self.starts[0].0);
        let mut best = all;
        for (age, (start, kind)) in self.starts.iter().rev().enumerate() {
            if best.sums == best.figures {
                break;
            }
            let mut group = agreement(&own, &self.running, start);
            // Each further place where the group might start is another chance to agree.
            if age > 0 && *kind == Break::Possible {
                (group.digits, group.is_near) = (group.digits.saturating_sub(1), false);
            }
            best = if (group.sums, group.is_near) > (best.sums, best.is_near) { group } else { best };
        }
        let is_first_group = self.starts.iter().all(|(_, kind)| *kind == Break::BlankLine);
        Agreement {
            exceeds: all.exceeds,
            exceeding: all.exceeding,
            has_both_signs: all.has_both_signs,
            is_first_group,
            ..best
        }
    }

    /// The agreement with the rows below, up to one of the next `most` that have a label in the same `column`.
    pub fn below(&self, row: usize, column: usize, most: usize) -> Agreement {
        let (none, _) = &self.starts[0];
        let (mut totals, mut labels) = (none.clone(), 0);
        let own = Vec::from_iter(self.columns.iter().map(|column| self.numbers(row, *column)));
        for below in row + 1..self.grid.rows.len() {
            if labels::total(self.grid.cell_text(below, column)).is_none() {
                self.add(&mut totals, below);
                continue;
            }
            labels += 1;
            if labels == most || agreement(&own, &totals, none).adds_up() {
                break;
            }
        }
        agreement(&own, &totals, none)
    }
}

fn agreement(own: &[[Option<f64>; 2]], end: &Totals, start: &Totals) -> Agreement {
    let mut found = Agreement { first_row: start.end, rows: end.rows - start.rows, ..Agreement::default() };
    for ((own, end), start) in own.iter().zip(&end.sums).zip(&start.sums) {
        let (mut digits, mut exceeds) = (None, false);
        for (figure, end, start) in (0..2).filter_map(|mark| Some((own[mark]?, end[mark], start[mark]))) {
            let (total, magnitude, terms) =
                (end.total - start.total, end.magnitude - start.magnitude, end.terms - start.terms);
            let is_within =
                |other: f64, share: f64| (figure - other).abs() <= share * figure.abs() + 1e-12 * end.magnitude;
            if terms > 1 && figure != 0.0 && is_within(total, 0.0) {
                digits = Some(figure.abs().to_string().replace('.', "").trim_matches('0').len());
            }
            let count = found.rows as f64;
            found.is_near |=
                terms > 0 && is_within(total, 0.01) || terms > 1 && is_within(total / count, 0.001) || figure == count;
            exceeds |= figure != 0.0 && figure.abs() >= magnitude * (1.0 - 1e-9) && (terms > 0 || found.rows == 0);
            found.has_both_signs |= total.abs() < magnitude * (1.0 - 1e-9);
        }
        (found.exceeds, found.exceeding) = (found.exceeds || exceeds, found.exceeding + usize::from(exceeds));
        found.figures += usize::from(own.iter().any(Option::is_some));
        found.sums += usize::from(digits.is_some());
        found.digits += digits.unwrap_or(0);
    }
    found
}
