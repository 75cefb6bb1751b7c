//! Whether a row is a total. A label, a poor fit and numbers that add up are each evidence, and it takes two.

use super::sums::Sums;
use super::suspect::{Suspect, Verdict};
use crate::decode::body::Body;
use crate::decode::head::Class;
use crate::decode::labels::{self, Label};

/// Fewer rows than this may well be outweighed by one row of data.
const FEWEST_PARTIAL_TERMS: usize = 50;
/// With fewer, a full row of data may equal their sums by chance.
const FEWEST_UNLABELLED_TERMS: usize = 8;

pub(super) struct Totals<'a> {
    pub body: &'a Body,
    pub sums: Sums<'a>,
    /// The piece is the first of its table, so all the rows above are in it.
    pub has_start: bool,
    pub has_end: bool,
    /// How many of the piece's labelled rows have added up, and how many were records.
    pub proven: usize,
    pub refuted: usize,
}

impl Totals<'_> {
    /// `outside` is a label in the same row of the sheet, beside the columns that are read.
    pub fn judge(&mut self, own: &Suspect, outside: Option<Label>) -> Verdict {
        let texts = own.filled().filter(|(_, value)| value.class == Class::Text).take(3);
        let labels = texts.filter_map(|(column, value)| Some((labels::total(value.text)?, Some(column))));
        let Some((label, column)) = labels.chain(outside.map(|label| (label, None))).max() else {
            return self.unlabelled(own);
        };
        let verdict = self.labelled(own, label, column);
        self.refuted += usize::from(verdict == Verdict::Record);
        verdict
    }

    fn labelled(&mut self, own: &Suspect, label: Label, column: Option<usize>) -> Verdict {
        let others = || own.filled().filter(|(other, _)| Some(*other) != column).map(|(_, value)| value.class);
        let is_first = own.filled().next().map(|(first, _)| first) == column;
        let has_date = others().any(|class| class == Class::Moment);
        let is_in_typed_column = is_first && column.is_some_and(|column| self.body.is_typed(column));
        let has_gap = own.fit.sure_gaps > 0 && !has_date;
        if is_in_typed_column && (label > Label::Mention || has_gap || own.is_in_tail) {
            return Verdict::Total;
        }
        let is_first_of_whole = own.row == 0 && self.has_start && self.has_end && label == Label::Whole && is_first;
        let sums = match self.sums.above(own.row) {
            _ if is_first_of_whole && !own.is_in_tail => self.sums.below(own.row),
            above => above,
        };
        let needs_less_proof =
            has_gap || own.fit.gaps > 0 && label > Label::Mention || own.is_in_tail && label == Label::Whole;
        // One small sum in several may be chance, as when an identifier is the sum of two before it.
        if (2 * sums.sums >= sums.figures.max(1) || sums.digits > 2) || sums.is_near && needs_less_proof && !has_date {
            self.proven += 1;
            return Verdict::Total;
        }
        let has_only_figures = others().all(|class| matches!(class, Class::Number | Class::Missing));
        let may_add_up = !self.has_start && (sums.exceeds || sums.has_both_signs);
        match label {
            Label::Whole
                if has_gap
                    && has_only_figures
                    && (own.is_in_tail || may_add_up || sums.figures == 0 || own.row == 0) =>
            {
                Verdict::Total
            }
            Label::Whole if has_gap && has_only_figures => Verdict::Doubtful,
            _ if !may_add_up || has_date => Verdict::Record,
            Label::Whole if own.is_in_tail => Verdict::Total,
            Label::Ending if has_gap => Verdict::Total,
            _ if sums.exceeds && sums.rows >= FEWEST_PARTIAL_TERMS => Verdict::Total,
            _ if sums.exceeds || has_gap => Verdict::UnprovenTotal,
            _ => Verdict::Record,
        }
    }

    /// Nothing but numbers, or a label in any language and then numbers.
    fn unlabelled(&mut self, own: &Suspect) -> Verdict {
        let is_figure = |(column, class): (usize, Class)| {
            matches!(class, Class::Number | Class::Missing) && self.body.class(column) != Some(Class::Text)
        };
        let Some((first, label)) = own.filled().next() else { return Verdict::Record };
        let is_named = label.class == Class::Text;
        let lacks_first = (0..first).any(|column| self.body.is_mostly_filled(column));
        let fits_badly = own.fit.gaps + own.fit.naming > 0;
        let is_candidate = own.fit.typed > 0
            && own.filled().skip(usize::from(is_named)).all(|(column, value)| is_figure((column, value.class)))
            && if is_named {
                self.body.values(first).filter(|other| *other == label.text).count() < 2
            } else {
                lacks_first
            }
            && (fits_badly || own.is_in_tail && self.sums.stands_out(own.row));
        if !is_candidate {
            return Verdict::Record;
        }
        let sums = self.sums.above(own.row);
        let is_unlike = !is_named || own.fit.naming > 0;
        let adds_up = match (is_unlike, fits_badly) {
            _ if 2 * sums.sums < sums.figures.max(1) => false,
            (true, _) => own.is_in_tail || own.fit.sure_gaps + own.fit.naming > 0 || sums.digits > 1,
            (false, true) => sums.digits > 2 || sums.sums > 1,
            (false, false) => sums.digits > 4 || sums.sums > 1 && sums.rows >= FEWEST_UNLABELLED_TERMS,
        };
        let outweighs = !self.has_start && sums.exceeds && (fits_badly || own.is_in_tail && sums.figures > 1);
        self.proven += usize::from(adds_up);
        match () {
            () if adds_up || outweighs && is_unlike && own.is_in_tail && sums.rows >= FEWEST_PARTIAL_TERMS => {
                Verdict::Total
            }
            () if outweighs && sums.rows >= FEWEST_PARTIAL_TERMS && own.is_in_tail => Verdict::Doubtful,
            () if outweighs && own.fit.sure_gaps > 0 => Verdict::UnprovenTotal,
            () => Verdict::Record,
        }
    }

    /// What an unproven total is, once the whole piece has been judged.
    pub fn settle(&self, own: &Suspect) -> Verdict {
        let is_labelled = own.filled().any(|(_, value)| labels::total(value.text).is_some());
        match () {
            () if self.proven > 0 => Verdict::Total,
            () if is_labelled && self.refuted == 0 => Verdict::Doubtful,
            () => Verdict::Record,
        }
    }
}
