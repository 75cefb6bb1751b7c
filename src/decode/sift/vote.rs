//! Settles the rows that may be totals by those of the same shape. One row may add up by chance, but a series does not.

use foldhash::{HashMap, HashSet};

use super::suspect::Verdict;
use crate::decode::labels::Label;

/// How a row's numbers compare with the rows above.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Proof {
    Refuted,
    /// It equals one row or comes close to a sum, or its group starts in an earlier piece.
    Possible,
    /// With a weight, of which each unit makes chance about ten times less likely.
    Sum(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    /// A bit for each filled column.
    pub filled: u64,
    pub label: Option<Label>,
    /// It starts with text that a record could have too.
    pub is_named: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub row: usize,
    pub shape: Shape,
    pub proof: Proof,
    /// The verdict if no other row has its shape.
    pub alone: Verdict,
    pub has_gap: bool,
    pub is_in_tail: bool,
}

#[derive(Default)]
struct Tally {
    sums: usize,
    weight: usize,
    possible: usize,
    refuted: usize,
    reaches_tail: bool,
}

/// The candidates of one piece.
#[derive(Default)]
pub(super) struct Vote {
    /// The totals that earlier rounds have found, in order.
    totals: Vec<Candidate>,
    open: Vec<Candidate>,
    acquitted: HashSet<usize>,
}

impl Vote {
    pub fn is_total(&self, row: usize) -> bool {
        self.totals.binary_search_by_key(&row, |own| own.row).is_ok()
    }

    /// Candidates come in order.
    pub fn add(&mut self, candidate: Candidate) {
        self.open.extend((!self.acquitted.contains(&candidate.row)).then_some(candidate));
    }

    /// The candidates from this row on are records, since a total has them among its terms.
    pub fn acquit_from(&mut self, row: usize) {
        let first = self.open.partition_point(|own| own.row < row);
        self.acquitted.extend(self.open.drain(first..).map(|own| own.row));
    }

    /// Ends a round, and gives the verdict on each of its candidates.
    pub fn count(&mut self) -> Vec<(usize, Verdict)> {
        let mut tallies = HashMap::<_, Tally>::default();
        // A grand total adds up only once the subtotals are out of the way, so it does not count against them.
        let last = self.open.last().filter(|own| own.is_in_tail).map(|own| own.row);
        let objects = |own: &Candidate| own.proof == Proof::Refuted && Some(own.row) != last;
        for own in self.totals.iter().chain(&self.open) {
            let tally = tallies.entry(own.shape).or_default();
            match own.proof {
                Proof::Sum(weight) => (tally.sums, tally.weight) = (tally.sums + 1, tally.weight + weight),
                Proof::Possible => tally.possible += 1,
                Proof::Refuted => tally.refuted += usize::from(objects(own)),
            }
            tally.reaches_tail |= own.is_in_tail && own.proof != Proof::Refuted;
        }
        let mut verdicts = Vec::new();
        for own in std::mem::take(&mut self.open) {
            let verdict = tallies[&own.shape].verdict(&own);
            self.totals.extend((verdict == Verdict::Total).then_some(own));
            verdicts.push((own.row, verdict));
        }
        self.totals.sort_by_key(|own| own.row);
        verdicts
    }
}

impl Tally {
    fn verdict(&self, own: &Candidate) -> Verdict {
        let covers_table = self.refuted == 0 && self.reaches_tail && !own.shape.is_named;
        // Among the many records of a firm called Total, some add up, and more come close.
        let is_usual =
            !own.shape.is_named || self.sums >= 4 * self.refuted && (own.has_gap || self.sums >= self.possible);
        let is_series = is_usual
            && self.sums > 0
            && self.sums + self.possible > 1
            && (self.weight > 2 + 2 * self.refuted || covers_table);
        match own.proof {
            Proof::Sum(_) | Proof::Possible if is_series => Verdict::Total,
            Proof::Refuted if is_series && self.sums > 1 && own.has_gap => Verdict::Doubtful,
            _ if self.refuted <= self.sums && (is_usual || self.sums + self.possible == 1) => own.alone,
            _ if own.is_in_tail && own.alone == Verdict::Total => Verdict::Doubtful,
            _ => Verdict::Record,
        }
    }
}
