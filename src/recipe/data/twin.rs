//! A file's column that goes through the steps twice over: typed for those that compute, and spelled for those that
//! need text. So neither kind of step changes what the other sees.

use std::sync::Arc;

use super::{Named, Value, Vector};
use crate::recipe::definition::Use;
use crate::schema::{Spelling, Type};

/// The form of a column that the steps do not see at present.
#[derive(Clone, Debug)]
pub struct Twin {
    pub values: Vector,
    /// These are the file's spellings, since no step has asked for text yet. Afterwards they are the typed values.
    pub is_spelling: bool,
    pub notation: Notation,
}

/// How the files write a column's values.
#[derive(Clone, Debug)]
pub struct Notation {
    pub spelling: Arc<Spelling>,
    /// `1.200` may be twelve hundred.
    pub dot_is_doubtful: bool,
    /// The files store its dates as dates, so there is no spelling to parse.
    pub is_stored_date: bool,
}

impl Notation {
    pub fn needs_text(&self, used: Use) -> bool {
        used == Use::Text || (used == Use::TextOrDate && !self.is_stored_date)
    }
}

impl Named {
    /// From here on, steps see the spelling.
    pub fn turn_to_text(&mut self) {
        if let Some(twin) = self.twin.as_mut().filter(|twin| twin.is_spelling) {
            std::mem::swap(&mut self.values, &mut twin.values);
            twin.is_spelling = false;
        }
    }

    /// Whether `values` are the spellings of a column that has typed values too.
    pub fn shows_spelling(&self) -> bool {
        self.twin.as_ref().is_some_and(|twin| !twin.is_spelling)
    }

    pub fn typed(&self) -> &Vector {
        self.twin.as_ref().filter(|twin| !twin.is_spelling).map_or(&self.values, |twin| &twin.values)
    }

    pub fn spelled(&self) -> &Vector {
        self.twin.as_ref().filter(|twin| twin.is_spelling).map_or(&self.values, |twin| &twin.values)
    }

    /// For an output column of this type. One of text gets a filler as the recipe writes it, and not as its number prints.
    pub fn output(&self, kind: Type) -> Vector {
        let Some((before, filler)) = self.unfilled.as_ref().filter(|_| kind == Type::Text) else {
            return self.values.clone();
        };
        let value = |row| if before.get(row).is_null() { Value::from(filler.as_str()) } else { self.values.get(row) };
        (0..self.values.len()).map(value).collect()
    }

    pub(super) fn vectors_mut(&mut self) -> impl Iterator<Item = &mut Vector> {
        let unfilled = self.unfilled.as_mut().map(|(values, _)| values);
        [&mut self.values].into_iter().chain(self.twin.as_mut().map(|twin| &mut twin.values)).chain(unfilled)
    }
}
