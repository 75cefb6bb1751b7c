//! Gives a verdict on each suspect row of a piece, in order.

use super::screen::{Screen, Sign, is_apart};
use super::sums::Sums;
use super::suspect::{Suspect, Verdict};
use super::totals::{Finding, Totals};
use super::vote::{Proof, Vote};
use super::{breaks, notes};
use crate::decode::body::Body;
use crate::decode::grid::{Grid, Place};
use crate::decode::head::is_rule;
use crate::decode::{Footer, ReadOptions, labels};
use crate::schema::Spelling;

/// The rows at the end of a file that get a closer look.
pub(in crate::decode) const TAIL_ROWS: usize = 50;
/// Once so many rows with one sign have been records, the sign is usual in this piece.
const USUAL_AFTER: usize = 64;
const MOST_PARTS: usize = 10;
/// Each round finds one more level of subtotals.
const MOST_ROUNDS: usize = 6;

/// What is known of a table from its head.
pub(in crate::decode) struct Judge {
    body: Body,
    screen: Screen,
    header: Vec<Vec<u8>>,
    /// The line on which the records start.
    first_line: u64,
    /// Where the table is delimited text.
    splits: Option<breaks::Split>,
}

impl Judge {
    pub fn new(body: Body, width: usize, header: Vec<Vec<u8>>, first_line: u64, splits: Option<breaks::Split>) -> Self {
        let body = body.within(width);
        Self { screen: Screen::new(&body, width, &header), body, header, first_line, splits }
    }

    /// The rows that are no records, in order.
    pub(super) fn verdicts(&self, grid: &Grid, place: Place, options: &ReadOptions) -> Vec<(usize, Verdict)> {
        let spelling = &options.rules.spelling;
        let tail = if place.last { self.start_of_tail(grid, spelling) } else { grid.rows.len() };
        let labelled =
            grid.labels_beside.iter().filter_map(|(line, _)| grid.rows.binary_search_by_key(line, |row| row.line).ok());
        let marked = labelled.chain(grid.malformed.iter().map(|(row, _)| *row)).chain(tail..grid.rows.len());
        // Statistics and dashboards put their total first.
        let marked = marked.chain((0..grid.rows.len()).take(place.first.into()));
        let mut suspects: Vec<_> = marked.map(|row| (row, Sign::Marked)).collect();
        suspects.extend(self.screen.suspects(grid, place.first_line, spelling));
        suspects.sort_by_key(|(row, _)| *row);
        suspects.dedup_by_key(|(row, _)| *row);

        let (mut vote, mut verdicts) = (Vote::default(), Vec::new());
        for _ in 0..MOST_ROUNDS {
            let totals =
                Totals { body: &self.body, place, sums: Sums::new(grid, &self.body, spelling), vote: &mut vote };
            verdicts = self.round(grid, &suspects, tail, totals, options);
            let voted = vote.count();
            let is_settled = voted.iter().all(|(_, verdict)| *verdict != Verdict::Total);
            verdicts.extend(voted.into_iter().filter(|(_, verdict)| *verdict != Verdict::Record));
            if is_settled {
                break;
            }
        }
        verdicts.sort_by_key(|(row, _)| *row);
        verdicts.dedup_by_key(|(row, _)| *row);
        // As the tax is, between an invoice's subtotal and its total.
        for at in 1..verdicts.len().saturating_sub(1) {
            let ((row, verdict), around) = (verdicts[at], [verdicts[at - 1], verdicts[at + 1]]);
            if verdict == Verdict::Doubtful
                && row >= tail
                && around == [row - 1, row + 1].map(|row| (row, Verdict::Total))
            {
                verdicts[at].1 = Verdict::Note;
            }
        }
        verdicts
    }

    /// Goes through the suspects, and gives the verdicts that need no vote. `tail` is the first row of the tail.
    fn round(
        &self,
        grid: &Grid,
        suspects: &[(usize, Sign)],
        tail: usize,
        mut totals: Totals,
        options: &ReadOptions,
    ) -> Vec<(usize, Verdict)> {
        let spelling = &options.rules.spelling;
        let (mut verdicts, mut acquitted, mut lone_row) = (Vec::<(usize, Verdict)>::new(), [0; 6], None);
        for &(row, sign) in suspects {
            if sign != Sign::Marked && acquitted[sign as usize] >= USUAL_AFTER {
                continue;
            }
            let follows_blank = is_apart(grid, row, totals.place.first_line);
            let above = verdicts.last().filter(|(above, _)| above + 1 == row).map(|(_, verdict)| *verdict);
            let own = Suspect {
                is_apart: follows_blank || above.is_some() || lone_row.is_some_and(|lone| lone + 1 == row),
                follows_stray: matches!(above, Some(Verdict::Total | Verdict::Note | Verdict::Trailer)),
                is_in_tail: row >= tail,
                ..Suspect::new(grid, row, &self.body, spelling)
            };
            // It may be the title of a second table.
            lone_row = (own.is_apart && own.fit.filled == 1 && grid.width > 1).then_some(row);
            if follows_blank {
                totals.sums.start_group(row);
            }
            let finding = match self.by_itself(&own) {
                Verdict::Record if options.footer != Footer::Rows(0) => {
                    self.among_others(grid, &own, &mut totals, verdicts.len(), spelling)
                }
                verdict => Finding::Settled(verdict),
            };
            let count = &mut acquitted[sign as usize];
            match finding {
                Finding::Settled(Verdict::Record) | Finding::Open(Proof::Refuted) => *count += 1,
                Finding::Open(_) => *count = count.saturating_sub(1),
                Finding::Settled(verdict) => {
                    *count = 0;
                    totals.sums.leave_out(row);
                    verdicts.push((row, verdict));
                }
            }
        }
        verdicts
    }

    /// The last row that fits perfectly and has no label, or else the first row.
    fn start_of_tail(&self, grid: &Grid, spelling: &Spelling) -> usize {
        let first = grid.rows.len().saturating_sub(TAIL_ROWS);
        let is_plain = |row: &usize| {
            let own = Suspect::new(grid, *row, &self.body, spelling);
            !own.is_irregular() && own.filled().take(2).all(|(_, value)| labels::total(value.text).is_none())
        };
        (first..grid.rows.len()).rev().find(is_plain).unwrap_or(first)
    }

    fn by_itself(&self, own: &Suspect) -> Verdict {
        let is_wide = own.values.len() > 1;
        let is_header = |(name, value): (&Vec<u8>, &crate::decode::head::Value)| name.eq_ignore_ascii_case(value.text);
        let may_be_rule = is_wide || own.row == 0 || self.body.is_typed(0);
        match () {
            () if own.fit.filled == 0 && is_wide && !own.is_malformed => Verdict::Decoration,
            () if may_be_rule && is_rule(own.values.iter().map(|value| value.text)) => Verdict::Decoration,
            () if (is_wide || own.fit.naming > 0)
                && !self.header.is_empty()
                && !own.is_malformed
                && self.header.iter().zip(&own.values).all(is_header) =>
            {
                Verdict::RepeatedHeader
            }
            () => Verdict::Record,
        }
    }

    fn among_others(
        &self,
        grid: &Grid,
        own: &Suspect,
        totals: &mut Totals,
        strays: usize,
        spelling: &Spelling,
    ) -> Finding {
        let (body, line) = (&self.body, grid.rows[own.row].line);
        let below = || (own.row + 1..grid.rows.len()).map(|row| Suspect::new(grid, row, body, spelling));
        if self.splits.as_ref().is_some_and(|split| breaks::is_quoted_line(body, own, split, spelling)) {
            return Finding::Settled(Verdict::Quoted);
        }
        let is_untyped = own.fit.typed == 0 && own.fit.filled > 1;
        if is_untyped && breaks::starts_second_table(body, own, below().next().as_ref(), &self.header) {
            return Finding::Settled(Verdict::SecondTable);
        }
        let beside = grid.labels_beside.binary_search_by_key(&line, |(line, _)| *line).ok();
        let total = totals.judge(own, beside.map(|at| grid.labels_beside[at].1));
        if matches!(total, Finding::Settled(verdict) if verdict != Verdict::Record) {
            return total;
        }
        let counts = [line.saturating_sub(self.first_line), (own.row - strays) as u64];
        Finding::Settled(match notes::judge(body, own, &|| below().next(), counts) {
            Verdict::Record | Verdict::Doubtful if self.is_split(grid, own, spelling) => Verdict::Split,
            Verdict::Record => return total,
            verdict => verdict,
        })
    }

    /// Each line break in a record makes one field two.
    fn is_split(&self, grid: &Grid, own: &Suspect, spelling: &Spelling) -> bool {
        let (mut parts, mut fields) = (Vec::new(), 1);
        for row in (own.row..grid.rows.len()).take(if own.short_fields.is_some() { MOST_PARTS } else { 0 }) {
            let part = Suspect::new(grid, row, &self.body, spelling);
            let Some(count) = part.short_fields else { break };
            fields += count - 1;
            parts.push(part);
            if fields >= grid.width {
                return fields == grid.width && breaks::are_one_record(&self.body, &parts);
            }
        }
        false
    }
}
