//! Whether a row is a total. A label, a poor fit and numbers that add up are each evidence, and it takes two.

use super::sums::{Agreement, Sums};
use super::suspect::{Suspect, Verdict};
use super::vote::{Candidate, Proof, Shape, Vote};
use crate::decode::body::Body;
use crate::decode::grid::Place;
use crate::decode::head::{Class, Value};
use crate::decode::labels::{self, Label};

/// Fewer rows than this may well be outweighed by one row of data.
const FEWEST_PARTIAL_TERMS: usize = 50;
/// With fewer, a full row of data may equal their sums by chance.
const FEWEST_UNLABELLED_TERMS: usize = 8;

/// What a row shows by itself.
pub(super) enum Finding {
    Settled(Verdict),
    /// The vote will tell.
    Open(Proof),
}

/// One round through the suspects of a piece.
pub(super) struct Totals<'a> {
    pub body: &'a Body,
    pub place: Place,
    pub sums: Sums<'a>,
    pub vote: &'a mut Vote,
}

/// A number, or hours and minutes.
fn is_figure(value: Value) -> bool {
    matches!(value.class, Class::Number | Class::Missing)
        || value.text.iter().all(|byte| byte.is_ascii_digit() || *byte == b':')
}

impl Totals<'_> {
    /// `outside` is a label in the same row of the sheet, beside the columns that are read.
    pub fn judge(&mut self, own: &Suspect, outside: Option<Label>) -> Finding {
        if self.vote.is_total(own.row) {
            return Finding::Settled(Verdict::Total);
        }
        let texts = own.filled().filter(|(_, value)| value.class == Class::Text).take(3);
        let labels = texts.filter_map(|(column, value)| Some((labels::total(value.text)?, Some(column))));
        match labels.chain(outside.map(|label| (label, None))).max() {
            Some((label, column)) => self.labelled(own, label, column),
            None => self.unlabelled(own),
        }
    }

    fn is_first_of_whole(&self, own: &Suspect) -> bool {
        own.row == 0 && self.place.first && self.place.last && !own.is_in_tail
    }

    /// With the rows above, or in the first row of a whole table with those below. `column` has its label, if any.
    fn add_up(&mut self, own: &Suspect, column: Option<usize>) -> Agreement {
        if let Some(column) = column.filter(|_| self.is_first_of_whole(own)) {
            return self.sums.below(own.row, column, usize::MAX);
        }
        let sums = self.sums.above(own.row);
        if sums.adds_up() && (sums.digits > 2 || sums.digits > 0 && sums.first_row == 0 && own.is_in_tail) {
            self.vote.acquit_from(sums.first_row);
        }
        sums
    }

    fn put_to_vote(&mut self, own: &Suspect, label: Option<Label>, is_named: bool, case: (Proof, Verdict)) -> Finding {
        let filled = own.filled().fold(0, |bits, (column, _)| bits | 1 << (column % 64));
        let ((proof, alone), shape) = (case, Shape { filled, label, is_named });
        let has_gap = own.fit.gaps > 0;
        self.vote.add(Candidate { row: own.row, shape, proof, alone, has_gap, is_in_tail: own.is_in_tail });
        self.sums.end_possible_group(own.row);
        Finding::Open(proof)
    }

    fn labelled(&mut self, own: &Suspect, label: Label, column: Option<usize>) -> Finding {
        let others = || own.filled().filter(|(other, _)| Some(*other) != column).map(|(_, value)| value);
        let first = own.filled().next().filter(|(first, _)| Some(*first) == column);
        let has_date = others().any(|value| value.class == Class::Moment && !is_figure(value));
        let (has_gap, has_only_figures) = (own.fit.sure_gaps > 0 && !has_date, others().all(is_figure));
        let is_last_word = own.is_in_tail && label == Label::Whole;
        let is_no_value = first.is_some_and(|(column, value)| match self.body.is_typed(column) {
            true => label > Label::Mention || has_gap || own.is_in_tail,
            false if is_last_word && !has_date => {
                self.body.has_codes(column) || has_only_figures && !labels::may_be_name(value.text)
            }
            false => false,
        });
        // A number or date of its own before the label is a record's key.
        let has_key = own
            .filled()
            .take_while(|(other, _)| Some(*other) < column)
            .any(|(other, value)| value.class.is_typed() && !own.repeats(other));
        if own.fit.is_perfect() && has_key
            || !self.body.has_numbers() && own.fit.filled == 1 && !own.is_apart && !is_no_value
        {
            return Finding::Settled(Verdict::Record);
        }
        let sums = self.add_up(own, column.filter(|_| label == Label::Whole && first.is_some()));
        let fits_badly = (has_gap || own.fit.gaps > 0) && label > Label::Mention && !has_date;
        let may_add_up = !self.place.first && (sums.exceeds || sums.has_both_signs) && !has_date;
        if is_no_value || sums.is_beyond_chance() && own.is_in_tail || fits_badly && (sums.adds_up() || sums.is_near) {
            return Finding::Settled(Verdict::Total);
        }
        // Excel can put each subtotal above its group.
        let heads_group = |(column, _)| {
            let below = self.sums.below(own.row, column, 1);
            below.adds_up() || below.is_near && below.rows == 1
        };
        if fits_badly && has_only_figures && first.is_some_and(heads_group) {
            return Finding::Settled(Verdict::Total);
        }
        // The tax above an invoice's total has the same gaps, and may have been taken for a record of the body.
        let closes = own.is_in_tail && own.is_apart && fits_badly;
        if label == Label::Whole && (has_gap || closes) && has_only_figures {
            let is_sure = own.is_in_tail || may_add_up || sums.figures == 0 || own.row == 0;
            return Finding::Settled(if is_sure { Verdict::Total } else { Verdict::Doubtful });
        }
        let is_named =
            label == Label::Mention || column.is_some_and(|column| labels::may_be_name(own.values[column].text));
        let is_distinct = !is_named || has_gap || own.is_in_tail;
        let case = match () {
            // One small sum in several may be chance, as when an identifier is the sum of two before it.
            () if sums.adds_up() || sums.digits > 2 => (
                Proof::Sum(sums.digits + 1),
                if is_distinct || sums.digits > 4 { Verdict::Total } else { Verdict::Record },
            ),
            () if sums.is_near && !has_date => match () {
                () if is_last_word || has_gap && sums.rows > 1 => (Proof::Possible, Verdict::Total),
                () if has_gap && own.is_in_tail => (Proof::Possible, Verdict::Doubtful),
                () => (Proof::Possible, Verdict::Record),
            },
            () if may_add_up
                && (is_last_word
                    || label == Label::Ending && has_gap
                    || sums.exceeds && sums.rows >= FEWEST_PARTIAL_TERMS) =>
            {
                (Proof::Possible, Verdict::Total)
            }
            () if may_add_up && (sums.exceeds || sums.is_first_group) => {
                let is_odd = has_gap || sums.exceeds && is_distinct;
                (Proof::Possible, if is_odd { Verdict::Doubtful } else { Verdict::Record })
            }
            () if label == Label::Ending && has_gap && has_only_figures => (Proof::Possible, Verdict::Doubtful),
            () => (Proof::Refuted, Verdict::Record),
        };
        self.put_to_vote(own, Some(label), is_named, case)
    }

    /// Nothing but numbers, or a label in any language and then numbers.
    fn unlabelled(&mut self, own: &Suspect) -> Finding {
        let Some((first, label)) = own.filled().next() else { return Finding::Settled(Verdict::Record) };
        let has_label = label.class == Class::Text;
        let is_in_place = |(column, value): (usize, Value)| {
            matches!(value.class, Class::Number | Class::Missing) && self.body.class(column) != Some(Class::Text)
                || own.repeats(column)
        };
        let lacks_first = (0..first).any(|column| self.body.is_mostly_filled(column));
        let fits_badly = own.fit.gaps + own.fit.naming > 0;
        let is_candidate = own.fit.typed > 0
            && own.filled().skip(usize::from(has_label)).all(is_in_place)
            && (has_label || lacks_first || own.fit.gaps > 0 && own.repeats(first))
            && (fits_badly || own.is_in_tail && self.sums.stands_out(own.row));
        if !is_candidate {
            return Finding::Settled(Verdict::Record);
        }
        // SAP marks its totals with asterisks.
        let is_starred = label.text.iter().all(|byte| *byte == b'*');
        let is_named = if has_label { own.fit.naming == 0 && !is_starred } else { !lacks_first };
        let sums = self.add_up(own, Some(first).filter(|_| !has_label || !is_named));
        let is_at_edge = own.is_in_tail || self.is_first_of_whole(own);
        let is_cut = !self.place.first && (fits_badly || sums.figures > 1);
        let outweighs = is_cut && sums.exceeds && sums.rows >= FEWEST_PARTIAL_TERMS;
        if own.is_in_tail && (sums.is_beyond_chance() && fits_badly || outweighs && !is_named) {
            return Finding::Settled(Verdict::Total);
        }
        let is_misfit = own.fit.sure_gaps + own.fit.naming > 0 && !is_named;
        let case = if sums.adds_up() {
            let is_strong = sums.digits > 3 || sums.sums > 1;
            let alone = match (is_named, fits_badly, is_at_edge) {
                (false, _, true) if own.is_in_tail => Verdict::Total,
                (false, ..) if sums.digits > 2 => Verdict::Total,
                (false, ..) if is_misfit && sums.digits > 1 => Verdict::Doubtful,
                (true, true, true) if is_strong => Verdict::Total,
                (true, true, _) if is_strong || own.is_in_tail && sums.digits > 2 => Verdict::Doubtful,
                (true, false, _) if sums.digits > 4 || sums.sums > 1 && sums.rows >= FEWEST_UNLABELLED_TERMS => {
                    Verdict::Total
                }
                _ => Verdict::Record,
            };
            (Proof::Sum(sums.digits), alone)
        } else if is_cut && (sums.exceeds || sums.has_both_signs && sums.is_first_group) {
            let is_odd = outweighs && (own.is_in_tail || is_misfit) || is_misfit && own.is_in_tail;
            (Proof::Possible, if is_odd { Verdict::Doubtful } else { Verdict::Record })
        } else if own.is_in_tail && !is_named && sums.exceeding > 1 && sums.exceeding == sums.figures && sums.rows > 2 {
            // The total of more rows than the file lists.
            (Proof::Possible, Verdict::Doubtful)
        } else {
            (if sums.is_near { Proof::Possible } else { Proof::Refuted }, Verdict::Record)
        };
        self.put_to_vote(own, None, is_named, case)
    }
}
