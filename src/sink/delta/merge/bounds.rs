//! Tells by a file's statistics that it has none of a load's keys.

use std::collections::BTreeSet;

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use serde_json::Value as Json;

use crate::sink::delta::actions::Add;
use crate::sink::delta::columns::TableColumn;
use crate::sink::delta::statistics::Statistics;
use crate::sink::value::{Reader, Value};

/// Of more values, only the least and the greatest are kept.
const MOST_VALUES: usize = 10_000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Bound {
    Integer(i128),
    /// Also a date, whose text sorts as it does.
    Text(Vec<u8>),
}

/// What a load has in one column of its key.
pub struct KeyValues {
    name: String,
    is_integer: bool,
    values: BTreeSet<Bound>,
    has_all: bool,
}

impl KeyValues {
    /// `None` for a type whose statistics writers round.
    pub fn new(column: &TableColumn) -> Option<Self> {
        let is_integer = match column.kind.as_str()? {
            "long" | "integer" | "short" | "byte" => true,
            "string" | "date" => false,
            _ => return None,
        };
        Some(Self { name: column.name.clone(), is_integer, values: BTreeSet::new(), has_all: true })
    }

    pub fn add(&mut self, field: &Field, array: &ArrayRef) {
        let (reader, mut scratch, mut text) = (Reader::new(field, array), Vec::new(), Bound::Text(Vec::new()));
        for row in 0..array.len() {
            match (reader.get(row, &mut scratch), &mut text) {
                (Value::Null, _) | (_, Bound::Integer(_)) => {}
                (Value::Int(number), _) => self.insert(&Bound::Integer(number)),
                (value, Bound::Text(bytes)) => {
                    bytes.clear();
                    value.push_text(bytes);
                    // Narrower integers come as text.
                    let number = self.is_integer.then(|| str::from_utf8(bytes).ok()?.parse().ok()).flatten();
                    self.insert(number.map(Bound::Integer).as_ref().unwrap_or(&text));
                }
            }
        }
    }

    fn insert(&mut self, value: &Bound) {
        if self.has_all || self.values.first() > Some(value) || self.values.last() < Some(value) {
            self.values.insert(value.clone());
        }
        if self.values.len() > if self.has_all { MOST_VALUES } else { 64 } {
            self.values = [self.values.pop_first(), self.values.pop_last()].into_iter().flatten().collect();
            self.has_all = false;
        }
    }

    pub fn may_be_in(&self, file: &Add, statistics: &Statistics) -> bool {
        let of_text = |text: &str| match self.is_integer {
            true => text.parse().ok().map(Bound::Integer),
            false => Some(Bound::Text(text.into())),
        };
        let of_json = |json: &Json| match self.is_integer {
            true => json.as_i64().map(|number| Bound::Integer(number.into())),
            false => json.as_str().map(|text| Bound::Text(text.into())),
        };
        let bounds = match file.partition_values.get(&self.name) {
            Some(text) => [text; 2].map(|text| text.as_deref().and_then(of_text)),
            None => statistics.bounds(&self.name).map(of_json),
        };
        let [Some(least), Some(most)] = bounds else { return true };
        // A writer may have cut a long text short.
        let is_below = |value: &Bound| match (value, &most) {
            (Bound::Text(value), Bound::Text(most)) if value.starts_with(most) => true,
            _ => *value <= most,
        };
        match self.has_all {
            true => self.values.range(least..).next().is_some_and(is_below),
            false => self.values.last() >= Some(&least) && self.values.first().is_some_and(is_below),
        }
    }
}
