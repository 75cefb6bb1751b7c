//! The columns that a recipe makes, as far as the values have shown them.

use std::collections::BTreeMap;

use arrow::datatypes::SchemaRef;
use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Inputs;
use super::data::Frame;
use super::widen::Made;
use crate::schema::{Column, Schema, Type, name_key};

/// Load records store this, so its form is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// By step, the columns whose names came from the data. Every batch gets them all, so that later steps see the
    /// same columns in each.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) found: BTreeMap<usize, Vec<String>>,
    /// By step, the type of the column that it has asked about with `Frame::settled_type`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) types: BTreeMap<usize, Made>,
    pub(super) columns: Vec<Made>,
}

impl Layout {
    pub(super) fn note_output(&mut self, frame: &Frame) {
        self.columns = frame.columns().map(|column| Made::of(&column.name, &column.values)).collect();
    }

    /// Takes in what later rows have shown.
    pub fn merge(&mut self, later: &Self) {
        for (step, names) in &later.found {
            merge_by_name(self.found.entry(*step).or_default(), names, String::as_str, |_, _| {});
        }
        for (step, made) in &later.types {
            self.types.entry(*step).and_modify(|known| known.merge(made)).or_insert_with(|| made.clone());
        }
        merge_by_name(&mut self.columns, &later.columns, |made| &made.column.name, Made::merge);
    }

    /// Widens its columns to those of the same names, so that its files agree with others in the sink.
    pub fn widen_to(&mut self, columns: &[Column]) {
        let by_name: HashMap<_, _> = columns.iter().map(|column| (name_key(&column.name), column)).collect();
        for made in self.columns.iter_mut().filter(|_| !by_name.is_empty()) {
            by_name.get(&name_key(&made.column.name)).into_iter().for_each(|wider| made.widen_to(wider));
        }
    }

    /// The names that steps have taken from the data.
    pub fn found_names(&self) -> impl Iterator<Item = &String> {
        self.found.values().flatten()
    }

    pub(super) fn type_at(&self, step: usize) -> Type {
        self.types.get(&step).map_or(Type::Untyped, |made| made.column.kind)
    }

    /// Whether the steps are told the same of the other batches under both.
    fn tells_like(&self, other: &Self) -> bool {
        let kind = |layout: &Self, step: usize| std::mem::discriminant(&layout.type_at(step));
        self.found == other.found
            && self.types.keys().chain(other.types.keys()).all(|step| kind(self, *step) == kind(other, *step))
    }

    pub fn schema(&self) -> Schema {
        Schema { columns: self.columns.iter().map(|made| made.column.clone()).collect() }
    }
}

/// A new name goes before the next known one that followed it.
fn merge_by_name<T: Clone>(known: &mut Vec<T>, later: &[T], name: fn(&T) -> &str, merge: fn(&mut T, &T)) {
    if known.iter().map(name).eq(later.iter().map(name)) {
        return known.iter_mut().zip(later).for_each(|(known, later)| merge(known, later));
    }
    let places: HashMap<_, _> = known.iter().enumerate().map(|(place, item)| (name_key(name(item)), place)).collect();
    let (mut before, mut waiting) = (vec![Vec::new(); known.len()], Vec::new());
    for item in later {
        match places.get(&name_key(name(item))) {
            Some(place) => {
                merge(&mut known[*place], item);
                before[*place].append(&mut waiting);
            }
            None => waiting.push(item.clone()),
        }
    }
    let old = std::mem::take(known).into_iter().zip(before);
    *known = old.flat_map(|(item, new)| new.into_iter().chain([item])).chain(waiting).collect();
}

/// The layout that a run writes its rows in.
pub struct Plan {
    pub(super) input: Schema,
    pub(super) inputs: Inputs,
    layout: Layout,
    schema: Schema,
    arrow: SchemaRef,
    pub(super) now: Timestamp,
}

impl Plan {
    /// `input` is the schema that the files are read as, and `now` the time that the recipe's clock shows.
    pub fn new(input: Schema, layout: Layout, now: Timestamp) -> Self {
        let schema = layout.schema();
        Self { input, inputs: Inputs::default(), arrow: schema.arrow(), schema, layout, now }
    }

    pub fn with_inputs(self, inputs: Inputs) -> Self {
        Self { inputs, ..self }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn arrow(&self) -> &SchemaRef {
        &self.arrow
    }

    /// Whether the same input gives the same rows under both.
    pub fn runs_like(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|plan| plan.input.columns.iter().filter(|column| column.doubt.is_some()));
        let doubts_alike =
            own.map(|column| (&column.name, column.doubt)).eq(others.map(|column| (&column.name, column.doubt)));
        self.arrow == other.arrow && self.finds_like(other) && self.inputs.is_like(&other.inputs) && doubts_alike
    }

    /// Whether the steps see the same columns under both.
    pub fn finds_like(&self, other: &Self) -> bool {
        self.layout.tells_like(&other.layout)
    }

    /// Whether rows that showed `seen` need no other plan.
    pub(super) fn holds(&self, seen: &Layout) -> bool {
        let mut merged = self.layout.clone();
        merged.merge(seen);
        let same_type = |(one, other): (&Made, &Made)| one.column.field() == other.column.field();
        merged.tells_like(&self.layout)
            && merged.columns.len() == self.layout.columns.len()
            && merged.columns.iter().zip(&self.layout.columns).all(same_type)
    }
}
