use foldhash::HashMap;

use super::evidence::{Evidence, Seen};
use super::names::name_key;
use crate::values::number::Mark;

/// What the delimiter says about numbers such as `3.480`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MarkHint {
    /// Writers that separate by commas use the decimal dot.
    Dot,
    #[default]
    Unknown,
    /// Writers that separate by semicolons often use the decimal comma.
    Either,
}

/// The evidence about one column. Short rows are kept apart, because the full rows decide the type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    pub full: Evidence,
    pub short: Evidence,
}

impl Findings {
    pub fn merge(&mut self, other: &Self) {
        self.full.merge(&other.full);
        self.short.merge(&other.short);
    }

    /// Whether some value reads differently under another decimal mark or date order.
    pub fn depends_on_locale(&self) -> bool {
        [&self.full, &self.short].iter().any(|evidence| evidence.depends_on_mark() || evidence.depends_on_order())
    }

    pub fn file_mark(&self) -> Option<Mark> {
        self.full.file_mark().or(self.short.file_mark())
    }
}

/// The columns of a file or of several, under their final names, in order of appearance.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    columns: Vec<(String, Findings)>,
    positions: HashMap<String, usize>,
}

impl Survey {
    pub fn columns(&self) -> &[(String, Findings)] {
        &self.columns
    }

    pub fn get(&self, name: &str) -> Option<&Findings> {
        self.positions.get(&name_key(name)).map(|position| &self.columns[*position].1)
    }

    pub fn add(&mut self, name: &str, findings: &Findings) {
        let position = *self.positions.entry(name_key(name)).or_insert(self.columns.len());
        match self.columns.get_mut(position) {
            Some((_, known)) => known.merge(findings),
            None => self.columns.push((name.to_owned(), findings.clone())),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (position, (name, findings)) in other.columns.iter().enumerate() {
            match self.columns.get_mut(position) {
                // Most files repeat the header before them, which needs no look-up.
                Some((known_name, known)) if known_name == name => known.merge(findings),
                _ => self.add(name, findings),
            }
        }
    }

    /// Fixes each column's decimal mark, as far as this one file proves it.
    pub fn settle_marks(&mut self, hint: MarkHint) {
        let proves = |mark| {
            self.columns
                .iter()
                .any(|(_, findings)| !findings.full.is_text() && findings.full.proven_mark() == Some(mark))
        };
        let (dot_nearby, comma_nearby) = (proves(Mark::Dot), proves(Mark::Comma));
        for evidence in self.columns.iter_mut().flat_map(|(_, findings)| [&mut findings.full, &mut findings.short]) {
            let ambiguous = evidence.seen & Seen::AMBIGUOUS_MARK;
            let conflict = evidence.seen.contains(Seen::ONLY_DOT | Seen::ONLY_COMMA);
            let dot_is_likely = !comma_nearby && !conflict && (ambiguous == Seen::AMBIGUOUS_DOT || dot_nearby);
            match evidence.proven_mark() {
                Some(mark) => evidence.settle_mark(mark),
                None if ambiguous.is_empty() => {}
                None if dot_is_likely && hint == MarkHint::Dot => evidence.settle_mark(Mark::Dot),
                None if dot_is_likely && hint == MarkHint::Unknown => {}
                None => evidence.seen |= Seen::DOUBTFUL_MARK,
            }
        }
    }
}
