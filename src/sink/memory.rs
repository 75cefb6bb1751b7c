//! What a job remembers of its columns from one load to the next. Load records store it, so it is a stored format.

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::Layout;
use crate::schema::{Column, ColumnHistory, Schema, Type, drift, name_key};

/// What a job knows of its columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// As the files are read.
    pub schema: Schema,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<RecipeMemory>,
    /// Which columns its files have had. The first release recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<ColumnHistory>,
}

/// What a recipe has made, which holds only while the job's settings stay the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecipeMemory {
    pub settings: String,
    pub layout: Layout,
}

impl Memory {
    /// As the rows are written.
    pub fn output(&self) -> Schema {
        self.recipe.as_ref().map_or_else(|| self.schema.clone(), |recipe| recipe.layout.schema())
    }

    pub fn layout_under(&self, settings: &str) -> Option<&Layout> {
        self.recipe.as_ref().filter(|recipe| recipe.settings == settings).map(|recipe| &recipe.layout)
    }
}

/// A job's own memory, and the columns that other jobs have written to its sink.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Remembered {
    pub own: Memory,
    /// Without date orders and decimal marks, since one job's files say nothing about another's.
    others: Vec<Column>,
}

impl Remembered {
    /// `others` are in the order of their last loads.
    pub fn new(own: Option<Memory>, others: Vec<Memory>) -> Self {
        // An empty memory was reset, so that the next files alone decide.
        let was_reset = own.as_ref().is_some_and(|own| own.schema.columns.is_empty());
        let mut own = own.unwrap_or_default();
        if own.history.is_none() && others.is_empty() {
            let latest = own.schema.columns.iter().map(|column| column.name.clone()).collect();
            own.history = Some(ColumnHistory { latest, ..ColumnHistory::default() });
        } else if own.history.is_none() {
            // In the first release the jobs of a sink had one memory, so it may be that of another's files.
            own.schema.columns.iter_mut().for_each(forget_spelling);
        }
        let mut columns = indexmap::IndexMap::<_, Column>::new();
        for mut column in others.iter().filter(|_| !was_reset).flat_map(|other| other.output().columns) {
            forget_spelling(&mut column);
            let known = columns.entry(name_key(&column.name)).or_insert_with(|| column.clone());
            if is_narrower(known, &column) {
                *known = column;
            }
        }
        Self { own, others: columns.into_values().collect() }
    }

    pub fn is_shared(&self) -> bool {
        !self.others.is_empty()
    }

    /// The columns to start from, so that the sink's files agree. A job without a recipe writes what it reads, so it
    /// takes on all of the sink's columns. A job with one gives the columns that it reads `alone`, and only widens the
    /// numbers among them.
    pub fn start(&self, alone: Option<&Schema>) -> Schema {
        let mut columns: indexmap::IndexMap<_, _> =
            self.own.schema.columns.iter().map(|column| (name_key(&column.name), column.clone())).collect();
        for other in &self.others {
            let key = name_key(&other.name);
            let is_read_as_int = |alone: &Schema| {
                alone
                    .columns
                    .iter()
                    .any(|own| own.kind == Type::Int && is_narrower(own, other) && name_key(&own.name) == key)
            };
            match columns.get(&key) {
                _ if alone.is_some_and(|alone| !is_read_as_int(alone)) => {}
                Some(own) if !is_narrower(own, other) => {}
                own => {
                    let name = own.map_or(&other.name, |own| &own.name).clone();
                    columns.insert(key, Column { name, mark: own.and_then(|own| own.mark), ..other.clone() });
                }
            }
        }
        Schema { columns: columns.into_values().collect() }
    }

    /// How the columns of the job's `later` load differ, as they are read and as they are written.
    pub fn drift_to(&self, later: &Memory) -> Vec<Diagnostic> {
        if self.own.schema.columns.is_empty() {
            return Vec::new();
        }
        let read = self.start(later.recipe.as_ref().map(|_| &self.own.schema));
        let mut changes = drift(&read, &later.schema);
        if later.recipe.is_some() || self.own.recipe.is_some() {
            let written = drift(&self.own.output(), &later.output());
            changes.extend(written.into_iter().filter(|change| !changes.contains(change)).collect::<Vec<_>>());
        }
        let missing = later.history.iter().filter(|_| later.history != self.own.history).flat_map(|own| &own.missing);
        changes.extend(missing.map(|name| {
            Diagnostic::new(Code::ColumnMissing, format!("column {name:?} is missing, though the earlier files had it"))
                .in_column(name)
        }));
        changes
    }
}

fn forget_spelling(column: &mut Column) {
    (column.mark, column.order) = (None, None);
    column.children.iter_mut().for_each(forget_spelling);
}

fn is_narrower(column: &Column, other: &Column) -> bool {
    matches!((column.kind, other.kind), (Type::Untyped, _) | (Type::Int, Type::Float | Type::Decimal(..)))
}
