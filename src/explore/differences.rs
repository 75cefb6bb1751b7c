//! How the rows that a job gives differ from the expected ones. The order of rows and columns does not count.

use std::collections::{BTreeMap, VecDeque};

use bigdecimal::BigDecimal;
use foldhash::HashMap;
use serde::Serialize;
use serde_json::value::RawValue;

use super::expected::{Notation, Row, Table};

/// How many of the unexpected rows are looked at for a changed version of a missing one.
const MOST_CANDIDATES: usize = 50;
/// Deeper JSON is compared as text.
const DEEPEST: usize = 32;

/// Each value is JSON. Against a CSV file, that is a string.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Difference {
    MissingColumn { column: String },
    UnexpectedColumn { column: String },
    ChangedRow { line: usize, file: String, cells: Vec<ChangedCell> },
    MissingRow { line: usize, row: Box<RawValue> },
    UnexpectedRow { file: String, row: Box<RawValue> },
}

#[derive(Serialize)]
pub struct ChangedCell {
    pub column: String,
    pub expected: Box<RawValue>,
    pub found: Box<RawValue>,
}

/// A column that both tables have, and its place in each.
struct Shared<'a> {
    name: &'a str,
    places: [usize; 2],
    is_number: bool,
}

pub(super) struct Comparison<'a> {
    pub notation: Notation,
    pub ignored: &'a [String],
    /// The names of the columns that the job gives as numbers.
    pub numbers: Vec<&'a str>,
}

impl Comparison<'_> {
    pub fn differences(&self, expected: &Table, found: &Table) -> Vec<Difference> {
        let (mut differences, mut shared) = (Vec::new(), Vec::<Shared>::new());
        for (place, name) in expected.columns.iter().enumerate().filter(|(_, name)| !self.ignored.contains(name)) {
            match found.columns.iter().position(|own| own == name) {
                Some(own) => {
                    shared.push(Shared { name, places: [place, own], is_number: self.numbers.contains(&&**name) })
                }
                None => differences.push(Difference::MissingColumn { column: name.clone() }),
            }
        }
        // Without a row, JSON Lines name no columns.
        let names_columns = self.notation == Notation::Csv || !expected.rows.is_empty();
        let is_new = |name: &&String| names_columns && !self.ignored.contains(name) && !expected.columns.contains(name);
        let new = found.columns.iter().filter(is_new);
        differences.extend(new.map(|name| Difference::UnexpectedColumn { column: name.clone() }));

        shared.sort_by_key(|column| column.places[1]);
        let key = |row: &Row, side: usize| {
            Vec::from_iter(shared.iter().map(|own| self.meaning(&row.cells[own.places[side]], own.is_number)))
        };
        let mut waiting = HashMap::<_, VecDeque<_>>::default();
        found.rows.iter().enumerate().for_each(|(index, row)| waiting.entry(key(row, 1)).or_default().push_back(index));
        let is_missing = |row: &&Row| waiting.get_mut(&key(row, 0)).and_then(VecDeque::pop_front).is_none();
        let missing: Vec<_> = expected.rows.iter().filter(is_missing).collect();
        let mut unexpected: BTreeMap<_, _> =
            waiting.iter().flat_map(|(key, rows)| rows.iter().map(move |index| (*index, key))).collect();

        for row in missing {
            let (own, line) = (key(row, 0), row.origin.parse().unwrap_or(0));
            let changed = |other: &[String]| Vec::from_iter((0..own.len()).filter(|at| own[*at] != other[*at]));
            let candidates = unexpected.iter().take(MOST_CANDIDATES).map(|(index, other)| (*index, changed(other)));
            let nearest =
                candidates.min_by_key(|(_, cells)| cells.len()).filter(|(_, cells)| 2 * cells.len() <= own.len());
            let Some((index, cells)) = nearest else {
                differences.push(Difference::MissingRow { line, row: self.notation.object(expected, row) });
                continue;
            };
            unexpected.remove(&index);
            let cell = |column: &Shared| ChangedCell {
                column: column.name.to_owned(),
                expected: self.notation.json(&row.cells[column.places[0]]),
                found: self.notation.json(&found.rows[index].cells[column.places[1]]),
            };
            let cells = cells.into_iter().map(|at| cell(&shared[at])).collect();
            differences.push(Difference::ChangedRow { line, file: found.rows[index].origin.clone(), cells });
        }
        let rows = unexpected.into_keys().map(|index| &found.rows[index]);
        differences.extend(
            rows.map(|row| Difference::UnexpectedRow {
                file: row.origin.clone(),
                row: self.notation.object(found, row),
            }),
        );
        differences
    }

    /// The same for all ways to write one value, such as `3.5` and `3.50`.
    fn meaning(&self, cell: &str, is_number: bool) -> String {
        match self.notation {
            Notation::JsonLines => json_meaning(cell.trim(), DEEPEST),
            Notation::Csv if is_number => number_meaning(cell),
            Notation::Csv => cell.to_owned(),
        }
    }
}

fn number_meaning(text: &str) -> String {
    // A long exponent could overflow the scale.
    let is_modest = text.split_once(['e', 'E']).is_none_or(|(_, exponent)| exponent.len() < 6);
    let number = text
        .parse::<BigDecimal>()
        .ok()
        .filter(|_| is_modest)
        .map(|number| number.normalized().into_bigint_and_exponent());
    number.map_or_else(|| text.to_owned(), |(digits, scale)| format!("{digits}e{}", -scale))
}

fn json_meaning(json: &str, depth: usize) -> String {
    let inner = |value: &RawValue| json_meaning(value.get(), depth - 1);
    let meaning = match json.as_bytes().first().filter(|_| depth > 0) {
        Some(b'"') => serde_json::from_str::<String>(json).map(|text| format!("{text:?}")),
        Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(json)
            .map(|items| format!("[{}]", Vec::from_iter(items.into_iter().map(inner)).join(","))),
        Some(b'{') => serde_json::from_str::<BTreeMap<String, &RawValue>>(json).map(|members| {
            let members = members.into_iter().map(|(name, value)| format!("{name:?}:{}", inner(value)));
            format!("{{{}}}", Vec::from_iter(members).join(","))
        }),
        _ => Ok(number_meaning(json)),
    };
    meaning.unwrap_or_else(|_| json.to_owned())
}
