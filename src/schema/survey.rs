use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::evidence::{Evidence, Seen};
use super::names::{match_key, name_key};
use crate::values::moment::DateOrder;
use crate::values::number::Mark;

/// What the delimiter says about numbers such as `3.480`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MarkHint {
    /// Writers that separate by commas use the decimal dot.
    Dot,
    /// Tabs and bars say nothing of the writer, so only another column can settle the mark.
    Nearby,
    #[default]
    Unknown,
    /// Writers that separate by semicolons often use the decimal comma.
    Either,
}

/// The evidence about one column. Short rows are kept apart, because the full rows decide the type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Findings {
    pub full: Evidence,
    pub short: Evidence,
    /// It is a column of its own, though another may have a name that matches its own.
    pub is_distinct: bool,
}

impl Findings {
    pub fn merge(&mut self, other: &Self) {
        self.full.merge(&other.full);
        self.short.merge(&other.short);
        self.is_distinct |= other.is_distinct;
    }

    /// Whether some value reads differently under another decimal mark, date order, currency or precision.
    pub fn depends_on_column(&self) -> bool {
        self.full.depends_on_column() || self.short.depends_on_column()
    }

    pub fn file_mark(&self) -> Option<Mark> {
        self.full.file_mark().or(self.short.file_mark())
    }
}

/// The columns of a file or of several, under their final names, in order of appearance.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    columns: Vec<Arc<(String, Findings)>>,
    positions: Arc<HashMap<String, usize>>,
}

/// Thousands of files wait for one decision on their types, and most of their columns show the same few things.
/// Through this their surveys share whatever is equal, so that each costs a pointer per column.
#[derive(Default)]
pub struct SharedSurveys {
    columns: HashSet<Arc<(String, Findings)>>,
    last_positions: Arc<HashMap<String, usize>>,
}

impl SharedSurveys {
    pub fn share(&mut self, survey: &mut Survey) {
        survey.columns.shrink_to_fit();
        for column in &mut survey.columns {
            match self.columns.get(column) {
                Some(equal) => *column = equal.clone(),
                None => drop(self.columns.insert(column.clone())),
            }
        }
        if survey.positions == self.last_positions {
            survey.positions = self.last_positions.clone();
        } else {
            self.last_positions = survey.positions.clone();
        }
    }
}

impl Survey {
    pub fn columns(&self) -> &[Arc<(String, Findings)>] {
        &self.columns
    }

    pub fn get(&self, name: &str) -> Option<&Findings> {
        self.positions.get(&name_key(name)).map(|position| &self.columns[*position].1)
    }

    pub fn add(&mut self, name: &str, findings: &Findings) {
        let position = *Arc::make_mut(&mut self.positions).entry(name_key(name)).or_insert(self.columns.len());
        match self.columns.get_mut(position) {
            Some(known) => Arc::make_mut(known).1.merge(findings),
            None => self.columns.push(Arc::new((name.to_owned(), findings.clone()))),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (position, (name, findings)) in other.columns.iter().map(Arc::as_ref).enumerate() {
            match self.columns.get_mut(position) {
                // Most files repeat the header before them, which needs no look-up.
                Some(known) if known.0 == *name => Arc::make_mut(known).1.merge(findings),
                _ => self.add(name, findings),
            }
        }
    }

    /// Only for a first plan from the head of a file. Sorted dates are ambiguous for twelve days and then settle
    /// their order, so a bet on it saves a pass whenever it is right.
    pub fn bet_on_date_orders(&mut self) {
        let nearby = self.columns.iter().find_map(|column| column.1.full.proven_order());
        for column in self.columns.iter_mut().filter(|column| column.1.full.proven_order().is_none()) {
            let seen = &mut Arc::make_mut(column).1.full.seen;
            if seen.contains(Seen::OPEN_ORDER) {
                let usual = if seen.contains(Seen::SLASHED) { DateOrder::MonthFirst } else { DateOrder::DayFirst };
                *seen |= Seen::only_order(nearby.unwrap_or(usual));
            }
        }
    }

    /// Draws the conclusions that take one whole table.
    pub fn settle(&mut self, hint: MarkHint) {
        self.keep_matching_names_apart();
        self.refuse_mixed_notation();
        self.settle_marks(hint);
    }

    fn keep_matching_names_apart(&mut self) {
        let mut firsts = HashMap::default();
        for position in 0..self.columns.len() {
            if let Some(first) = firsts.insert(match_key(&self.columns[position].0), position) {
                [first, position].into_iter().for_each(|at| Arc::make_mut(&mut self.columns[at]).1.is_distinct = true);
            }
        }
    }

    /// Where fractions follow a dot, `1.234.567` is a code. And `$5` beside `7` may be in another currency.
    fn refuse_mixed_notation(&mut self) {
        let has_fractions =
            Mark::BOTH.map(|mark| self.columns.iter().any(|column| column.1.full.mark_of_fractions() == Some(mark)));
        for (_, Findings { full, .. }) in self.columns.iter_mut().map(Arc::make_mut) {
            let is_disproved = |mark: Mark| has_fractions[mark.other() as usize] && !has_fractions[mark as usize];
            if full.currency.is_none() && full.proven_mark().is_some_and(is_disproved) {
                full.seen |= Seen::NOT_NUMBER;
            }
            full.settle_currency();
        }
    }

    /// Fixes each column's decimal mark, as far as this one file proves it.
    fn settle_marks(&mut self, hint: MarkHint) {
        let proves = |mark| {
            self.columns
                .iter()
                .map(Arc::as_ref)
                .any(|(_, findings)| !findings.full.is_text() && findings.full.proven_mark() == Some(mark))
        };
        let (dot_nearby, comma_nearby) = (proves(Mark::Dot), proves(Mark::Comma));
        let columns = self.columns.iter_mut().map(Arc::make_mut);
        for evidence in columns.flat_map(|(_, findings)| [&mut findings.full, &mut findings.short]) {
            let ambiguous = evidence.seen & Seen::AMBIGUOUS_MARK;
            let conflict = evidence.seen.contains(Seen::ONLY_DOT | Seen::ONLY_COMMA);
            // Money seldom has three decimals.
            let has_only_dots = ambiguous == Seen::AMBIGUOUS_DOT && evidence.currency.is_none();
            let dot_is_likely = !comma_nearby && !conflict && (has_only_dots || dot_nearby);
            match evidence.proven_mark() {
                Some(mark) => evidence.settle_mark(mark),
                None if ambiguous.is_empty() => {}
                None if dot_is_likely && hint == MarkHint::Dot => evidence.settle_mark(Mark::Dot),
                None if dot_is_likely && hint == MarkHint::Unknown => {}
                None if dot_is_likely && hint == MarkHint::Nearby && dot_nearby => {}
                None => evidence.seen |= Seen::DOUBTFUL_MARK,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survey(columns: &[(&str, Seen)]) -> Survey {
        let mut survey = Survey::default();
        for (name, seen) in columns {
            let full = Evidence { seen: *seen, ..Evidence::default() };
            survey.add(name, &Findings { full, ..Findings::default() });
        }
        survey
    }

    #[test]
    fn surveys_share_what_is_equal_and_still_change_apart() {
        let mut shared = SharedSurveys::default();
        let mut first = survey(&[("a", Seen::DATE), ("b", Seen::DATE)]);
        let mut second = survey(&[("a", Seen::DATE), ("b", Seen::TIME)]);
        let mut swapped = survey(&[("b", Seen::TIME), ("a", Seen::DATE)]);
        [&mut first, &mut second, &mut swapped].into_iter().for_each(|survey| shared.share(survey));
        assert!(Arc::ptr_eq(&first.columns[0], &second.columns[0]) && Arc::ptr_eq(&first.positions, &second.positions));

        first.merge(&survey(&[("a", Seen::NANOS), ("c", Seen::JSON)]));
        let seen = |survey: &Survey| ["a", "b", "c"].map(|name| survey.get(name).map(|findings| findings.full.seen));
        assert_eq!(seen(&first), [Some(Seen::DATE | Seen::NANOS), Some(Seen::DATE), Some(Seen::JSON)]);
        assert_eq!([seen(&second), seen(&swapped)], [[Some(Seen::DATE), Some(Seen::TIME), None]; 2]);
    }
}
