//! The order in which a merge or a history takes a job's files.

use std::cmp::Ordering;

use jiff::Timestamp;

use super::{Candidate, SelectOptions};
use crate::values::natural_order;

/// Times at which the text of a date goes back, if its pattern does not begin with the largest unit.
const TURNS: [&str; 8] = [
    "2001-12-31T23:59Z",
    "2002-01-01T00:00Z",
    "2002-01-31T09:59Z",
    "2002-01-31T10:00Z",
    "2002-01-31T12:59Z",
    "2002-01-31T13:00Z",
    "2002-02-01T00:00Z",
    "2002-04-01T00:00Z",
];

#[derive(Clone, Copy)]
pub struct FileOrder<'a> {
    select: &'a SelectOptions,
    /// Otherwise the names alone decide.
    pub is_by_date: bool,
}

/// Where a file stands in a [`FileOrder`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rank {
    date: Option<Timestamp>,
    path: String,
}

impl Ord for Rank {
    fn cmp(&self, other: &Self) -> Ordering {
        self.date.cmp(&other.date).then_with(|| natural_order(&self.path, &other.path))
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<'a> FileOrder<'a> {
    /// Dates go before names if the sink `prefers_dates`, or if names such as `31012027` would not sort by them.
    pub fn new(select: &'a SelectOptions, prefers_dates: bool) -> Self {
        let texts = TURNS.iter().filter_map(|time| time.parse().ok()).map(|time| select.date_texts(time).join(" "));
        let names_sort = || texts.is_sorted_by(|first, second| natural_order(first, second).is_le());
        Self { select, is_by_date: select.is_dated() && (prefers_dates || !names_sort()) }
    }

    pub fn rank(self, file: &Candidate) -> Rank {
        let date = file.date.filter(|_| self.is_by_date).map(|date| self.select.span_of(date).start);
        Rank { date, path: file.path.clone() }
    }

    /// For two URLs. A file from another source comes neither before nor after.
    pub fn precedes(self, first: &str, second: &str) -> bool {
        let Some((first, second)) = self.select.path(first).zip(self.select.path(second)) else { return false };
        let dated = |path| self.is_by_date.then(|| self.select.at_own_date(path)).flatten();
        match dated(first).zip(dated(second)) {
            Some((first, second)) => self.rank(&first) < self.rank(&second),
            None => natural_order(first, second).is_lt(),
        }
    }
}
