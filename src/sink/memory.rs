//! What a job remembers of its columns from one load to the next. Load records store it, so it is a stored format.

use std::borrow::Cow;

use foldhash::HashSet;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::Layout;
use crate::schema::{Column, ColumnHistory, Schema, Type, drift, name_key};
use crate::values::number::DECIMAL_DIGITS;

const ANY_INTEGER: Type = Type::Decimal(20, 0);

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
    /// The columns that it writes in a wider type than it makes, because other files of the sink have them so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub widened: Vec<Column>,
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
        let made = self.recipe.as_ref().map_or_else(|| self.schema.clone(), |recipe| recipe.layout.schema());
        made.with_types_of(&self.widened)
    }

    /// For a job that takes over the files of one with an `other` memory. Either spelling may come from then on.
    pub fn forget_spellings_unlike(&mut self, other: &Self) {
        fn differ<T: PartialEq>(own: Option<T>, other: Option<T>) -> bool {
            own.zip(other).is_some_and(|(own, other)| own != other)
        }
        let is_unlike = |own: &Column| {
            let mut same_name =
                other.schema.columns.iter().filter(|other| name_key(&other.name) == name_key(&own.name));
            same_name.any(|other| differ(own.mark, other.mark) || differ(own.order, other.order))
        };
        self.schema.columns.iter_mut().filter(|own| is_unlike(own)).for_each(forget_spelling);
    }

    /// Forgets the date orders and decimal marks.
    pub fn forget_spellings(&mut self) {
        self.schema.columns.iter_mut().for_each(forget_spelling);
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
    pub others: Vec<Column>,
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
            own.forget_spellings();
        }
        let mut others = widest(others.iter().filter(|_| !was_reset).flat_map(|other| other.output().columns));
        others.iter_mut().for_each(forget_spelling);
        Self { own, others }
    }

    /// The columns that the job starts from. One without a recipe writes what it reads, so it takes on the sink's.
    pub fn to_read(&self, has_recipe: bool) -> Cow<'_, Schema> {
        if has_recipe || self.others.is_empty() {
            return Cow::Borrowed(&self.own.schema);
        }
        let own = self.own.schema.columns.iter().cloned();
        Cow::Owned(Schema { columns: widest(own.chain(self.others.iter().cloned())) })
    }

    /// Those of the columns that the job has `made` that the sink has in a wider type, in one that holds both.
    pub fn widened(&self, made: &Schema) -> Vec<Column> {
        let written = std::cell::LazyCell::new(|| self.own.output().columns);
        let widened = |own: &Column| {
            let is_same = |old: &&Column| name_key(&old.name) == name_key(&own.name);
            let wider = match (own.kind, self.others.iter().find(is_same)) {
                (Type::Int | Type::Uint | Type::Decimal(..), Some(other @ Column { kind: Type::Float, .. }))
                | (Type::Date, Some(other @ Column { kind: Type::Timestamp, .. })) => other.clone(),
                (Type::Int | Type::Uint, Some(&Column { kind: kind @ Type::Decimal(..), .. })) => {
                    Column::new("", wider_decimal(kind, [ANY_INTEGER].into_iter()).unwrap_or(kind))
                }
                (Type::Decimal(..), _) => {
                    let kinds = written.iter().chain(&self.others).filter(is_same).map(|old| old.kind);
                    Column::new("", wider_decimal(own.kind, kinds)?)
                }
                _ => return None,
            };
            Some(Column { nanos: wider.nanos, ..Column::new(&own.name, wider.kind) })
        };
        made.columns.iter().filter_map(widened).collect()
    }

    /// How the columns of the job's `later` load differ: as they are read, as they are written, and from the sink's.
    pub fn drift_to(&self, later: &Memory) -> Vec<Diagnostic> {
        let (written, mut writes) = (self.own.output(), later.output());
        let mut changes = Vec::new();
        if !self.own.schema.columns.is_empty() {
            changes = drift(&self.to_read(later.recipe.is_some()), &later.schema);
        }
        if later.recipe.is_some() || self.own.recipe.is_some() {
            changes.extend(drift(&written, &writes));
        }
        let is_in =
            |columns: &[Column], name: &str| columns.iter().any(|column| name_key(&column.name) == name_key(name));
        writes.columns.retain(|column| is_in(&self.others, &column.name) && !is_in(&written.columns, &column.name));
        changes.extend(drift(&Schema { columns: self.others.clone() }, &writes));
        let missing = later.history.iter().filter(|_| later.history != self.own.history).flat_map(|own| &own.missing);
        changes.extend(missing.map(|name| {
            let cause = format!("column {name:?} is missing, though the earlier files had it");
            Diagnostic::new(Code::ColumnMissing, cause).in_column(name)
        }));
        let mut seen = HashSet::default();
        changes.retain(|change| seen.insert(change.cause.clone()));
        changes
    }
}

/// The decimal that holds `own` and the decimals among `others`, if it is wider.
fn wider_decimal(own: Type, others: impl Iterator<Item = Type>) -> Option<Type> {
    let digits =
        |kind| if let Type::Decimal(precision, scale) = kind { Some((precision - scale, scale)) } else { None };
    let (whole, scale) =
        others.filter_map(digits).fold(digits(own)?, |most, old| (most.0.max(old.0), most.1.max(old.1)));
    Some(Type::Decimal(whole + scale, scale))
        .filter(|wider| *wider != own && u32::from(whole + scale) <= DECIMAL_DIGITS)
}

/// Of each name, the first column with the widest type among them.
fn widest(columns: impl Iterator<Item = Column>) -> Vec<Column> {
    let mut by_name = IndexMap::<_, Column>::new();
    for column in columns {
        let known = by_name.entry(name_key(&column.name)).or_insert_with(|| column.clone());
        if is_narrower(known, &column) {
            *known = Column { name: std::mem::take(&mut known.name), mark: known.mark, order: known.order, ..column };
        }
    }
    by_name.into_values().collect()
}

fn forget_spelling(column: &mut Column) {
    (column.mark, column.order, column.currency) = (None, None, None);
    column.children.iter_mut().for_each(forget_spelling);
}

fn is_narrower(column: &Column, other: &Column) -> bool {
    if let (Type::Decimal(digits, scale), Type::Decimal(other_digits, other_scale)) = (column.kind, other.kind) {
        return column.kind != other.kind && scale <= other_scale && digits - scale <= other_digits - other_scale;
    }
    matches!(
        (column.kind, other.kind),
        (Type::Untyped, _) | (Type::Int, Type::Float | Type::Decimal(..)) | (Type::Date, Type::Timestamp)
    )
}
