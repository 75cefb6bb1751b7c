//! Which period a file counts for.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use super::{Expect, plain};
use crate::ledger::Arrival;

/// A week, less a change of the clocks.
const WEEKLY: SignedDuration = SignedDuration::from_hours(7 * 24 - 2);

/// What has come for one deadline.
#[derive(Default)]
pub(super) struct Tally<'a> {
    /// Each file, by its name or identity, and by its bytes if those add to the earlier ones.
    files: HashMap<(&'a str, &'a str), &'a Arrival>,
    pub rows: u64,
    /// The combinations of `each` that have a file, by their place in the order of its lists.
    pub senders: HashSet<usize>,
    pub completed_at: Option<Timestamp>,
    /// When the last of the files that it took loaded, of those that had been held.
    pub freed_at: Option<Timestamp>,
    pub not_loaded: Vec<&'a Arrival>,
}

impl<'a> Tally<'a> {
    pub fn loaded(&self) -> Vec<&'a Arrival> {
        self.files.values().copied().collect()
    }

    pub fn files(&self) -> u64 {
        self.files.len() as u64
    }
}

pub(super) struct Tallies<'a> {
    expect: &'a Expect,
    deadlines: &'a [Timestamp],
    /// For each group of `each`, the place of each value.
    places: Vec<HashMap<&'a str, usize>>,
    pub tallies: Vec<Tally<'a>>,
    /// The last period that each name counted for, and when it first came for that one.
    names: HashMap<&'a str, (usize, Timestamp)>,
    /// The name and period that each sender's bytes last came under.
    contents: HashMap<(&'a str, Option<usize>), (&'a str, usize)>,
}

impl<'a> Tallies<'a> {
    /// The first deadline only bounds the second one's period.
    pub fn new(expect: &'a Expect, deadlines: &'a [Timestamp]) -> Self {
        let places = |values: &'a [String]| values.iter().map(|value| plain(value)).zip(0..).collect();
        Self {
            expect,
            deadlines,
            places: expect.each.iter().map(|(_, values)| places(values)).collect(),
            tallies: deadlines.iter().map(|_| Tally::default()).collect(),
            names: HashMap::default(),
            contents: HashMap::default(),
        }
    }

    pub fn senders_wanted(&self) -> usize {
        if self.places.is_empty() { 0 } else { self.places.iter().map(HashMap::len).product() }
    }

    fn sender(&self, file: &Arrival) -> Option<usize> {
        let mut groups = self.expect.each.iter().zip(&self.places).peekable();
        groups.peek()?;
        groups.try_fold(0, |place, ((group, _), places)| {
            let value = file.groups.iter().find(|(name, _)| name == group)?.1.as_deref()?;
            Some(place * places.len() + places.get(plain(value))?)
        })
    }

    /// Files must be added in the order in which they came. `span` is the time that a dated name stands for.
    pub fn add(&mut self, file: &'a Arrival, span: Option<Range<Timestamp>>) {
        let (name, sender) = (file.identity.as_deref().unwrap_or(&file.url), self.sender(file));
        let by_arrival = self.by_arrival(file.arrived_at, name, sender);
        let choices = span.map(|span| self.by_date(&span));
        let period = match &choices {
            Some(choices) if choices.is_empty() => return,
            Some(choices) => by_arrival.clamp(choices.start, choices.end - 1),
            None => by_arrival,
        };
        if period >= self.deadlines.len() {
            return;
        }
        let Some(rows) = file.rows else { return self.tallies[period].not_loaded.push(file) };
        // Days without rows all look alike. Otherwise old bytes under a new name are news only if their date says so.
        if let Some(&(earlier_name, earlier)) = self.contents.get(&(file.hash.as_str(), sender))
            && rows > 0
            && earlier_name != name
            && (earlier == period || choices.is_none_or(|choices| choices.contains(&earlier)))
        {
            return;
        }
        self.contents.insert((&file.hash, sender), (name, period));
        if self.names.get(name).is_none_or(|(earlier, _)| *earlier != period) {
            self.names.insert(name, (period, file.arrived_at));
        }
        let (expect, wanted, tally) = (self.expect, self.senders_wanted(), &mut self.tallies[period]);
        let version = if expect.appends && file.identity.is_none() { &file.hash } else { "" };
        tally.rows =
            tally.rows + rows - tally.files.insert((name, version), file).and_then(|old| old.rows).unwrap_or(0);
        tally.senders.extend(sender);
        tally.freed_at = tally.freed_at.max(file.freed_at.filter(|_| tally.completed_at.is_none()));
        let is_complete =
            tally.files() >= expect.files && tally.rows >= expect.min_rows && tally.senders.len() == wanted;
        tally.completed_at = is_complete.then(|| tally.completed_at.unwrap_or(file.arrived_at));
    }

    /// The next deadline, or the last one if that is nearer and still lacks the file, or had it only just now.
    fn by_arrival(&self, time: Timestamp, name: &str, sender: Option<usize>) -> usize {
        let next = self.deadlines.partition_point(|deadline| *deadline < time);
        let (Some(last), Some(deadline)) = (next.checked_sub(1), self.deadlines.get(next)) else { return next };
        let (half, tally) = (deadline.duration_since(self.deadlines[last]) / 2, &self.tallies[last]);
        let is_sent_again =
            self.names.get(name).is_some_and(|(period, first)| *period == last && time.duration_since(*first) < half);
        let is_lacking = !self.expect.is_excepted(self.deadlines[last])
            && (sender.is_some_and(|sender| !tally.senders.contains(&sender))
                || tally.files() < self.expect.files
                || tally.rows < self.expect.min_rows);
        if is_sent_again || (is_lacking && time.duration_since(self.deadlines[last]) < half) { last } else { next }
    }

    /// The deadlines that a name with this span can be meant for.
    fn by_date(&self, span: &Range<Timestamp>) -> Range<usize> {
        let [first, end] =
            [span.start, span.end].map(|time| self.deadlines.partition_point(|deadline| *deadline < time));
        let is_that_day = |index: &usize| {
            self.deadlines.get(*index).is_some_and(|deadline| self.expect.day(*deadline) == self.expect.day(span.start))
        };
        // A Saturday's file must not stand in for Monday's, but a weekly file may bear any day of its week.
        let ends_a_week = |index: &usize| {
            let pair = index.checked_sub(1).and_then(|before| self.deadlines.get(before..=*index));
            pair.is_some_and(|pair| pair[1].duration_since(pair[0]) >= WEEKLY)
        };
        if first < end {
            return first..end;
        }
        let nearest = [Some(first), first.checked_sub(1)].into_iter().flatten().find(is_that_day);
        nearest.or(Some(first).filter(ends_a_week)).map_or(0..0, |index| index..index + 1)
    }
}
