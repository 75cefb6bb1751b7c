//! Columns and their types.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::values::moment::{DateOrder, MomentKind};
use crate::values::number::{DECIMAL_DIGITS, Mark};
use crate::values::render::JSON_EXTENSION;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    /// No value has been seen yet.
    #[default]
    Untyped,
    Text,
    Int,
    Uint,
    Float,
    Decimal(u8, u8),
    Bool,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Duration,
    Bytes,
    Json,
    List,
    Struct,
    Map,
}

const NAMES: [(&str, Type); 16] = [
    ("text", Type::Text),
    ("int", Type::Int),
    ("uint", Type::Uint),
    ("float", Type::Float),
    ("bool", Type::Bool),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::Timestamp),
    ("timestamptz", Type::Timestamptz),
    ("duration", Type::Duration),
    ("bytes", Type::Bytes),
    ("json", Type::Json),
    ("untyped", Type::Untyped),
    ("list", Type::List),
    ("struct", Type::Struct),
    ("map", Type::Map),
];

impl Type {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Uint | Self::Float | Self::Decimal(..))
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::List | Self::Struct | Self::Map)
    }

    pub fn can_be_declared(self) -> bool {
        self != Self::Untyped && !self.is_nested()
    }

    /// Apart from decimals, whose names have their sizes in them.
    pub fn declarable_names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().filter(|(_, kind)| kind.can_be_declared()).map(|(name, _)| *name)
    }

    pub fn moment_kind(self) -> Option<MomentKind> {
        Some(match self {
            Self::Date => MomentKind::Date,
            Self::Time => MomentKind::Time,
            Self::Timestamp => MomentKind::Timestamp,
            Self::Timestamptz => MomentKind::Instant,
            Self::Duration => MomentKind::Duration,
            _ => return None,
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            _ => f.write_str(NAMES.iter().find(|(_, kind)| kind == self).map_or("", |(name, _)| name)),
        }
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(rest) = text.strip_prefix("decimal") {
            let sizes = rest.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')?.split_once(','));
            return match sizes.map(|(precision, scale)| (precision.trim().parse(), scale.trim().parse())) {
                Some((Ok(precision @ 1..), Ok(scale)))
                    if u32::from(precision) <= DECIMAL_DIGITS && scale <= precision =>
                {
                    Ok(Self::Decimal(precision, scale))
                }
                _ => Err("a decimal needs its digits in all, at most 38, and after the mark: `decimal(12,2)`".into()),
            };
        }
        NAMES.iter().find(|(name, kind)| *name == text && kind.can_be_declared()).map(|(_, kind)| *kind).ok_or_else(
            || {
                let names: Vec<_> = Self::declarable_names().map(|name| format!("`{name}`")).collect();
                format!("unknown type `{text}`, expected one of {}, `decimal(p,s)`", names.join(", "))
            },
        )
    }
}

/// Why a column of dates or numbers could not be read as such.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    DateOrder,
    TwoDigitYear,
    DecimalMark,
}

impl Doubt {
    pub fn advice(self) -> String {
        let (cause, remedy) = self.cause_and_remedy();
        format!("{cause}; {remedy}")
    }

    pub fn cause_and_remedy(self) -> (&'static str, &'static str) {
        match self {
            Self::DateOrder => (
                "the values do not prove whether the day or the month comes first",
                "set [read] date_format, such as \"dd/MM/yyyy\" or \"MM/dd/yyyy\"",
            ),
            Self::TwoDigitYear => ("the dates have two-digit years", "set [read] date_format, such as \"dd/MM/yy\""),
            Self::DecimalMark => (
                "the values do not prove which mark is the decimal one and which separates thousands",
                "set [read] decimal to \".\" or \",\"",
            ),
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A column's type and all that is remembered about it. Load records store this, so its form is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
    /// Times are held in nanoseconds rather than microseconds.
    #[serde(skip_serializing_if = "is_default")]
    pub nanos: bool,
    /// It has had times that nanoseconds cannot span, so digits past the microsecond are cut.
    #[serde(skip_serializing_if = "is_default")]
    pub far: bool,
    /// The sign that its amounts may have.
    #[serde(skip_serializing_if = "is_default")]
    pub currency: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub mark: Option<Mark>,
    #[serde(skip_serializing_if = "is_default")]
    pub order: Option<DateOrder>,
    /// The most digits seen before the decimal mark, which tells whether widening would lose any.
    #[serde(skip_serializing_if = "is_default")]
    pub digits: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub doubt: Option<Doubt>,
    /// A list's item, a struct's fields, or a map's key and value.
    #[serde(skip_serializing_if = "is_default")]
    pub children: Vec<Column>,
}

impl Column {
    pub const ITEM: &str = "item";
    pub const KEY: &str = "key";
    pub const VALUE: &str = "value";

    pub fn new(name: &str, kind: Type) -> Self {
        Self { name: name.to_owned(), kind, ..Self::default() }
    }

    pub fn field(&self) -> Field {
        let field = Field::new(&self.name, self.data_type(), true);
        match self.kind {
            Type::Json => field.with_metadata([(JSON_EXTENSION.0.to_owned(), JSON_EXTENSION.1.to_owned())]),
            _ => field,
        }
    }

    pub fn child_fields(&self) -> Fields {
        let is_key = |index| self.kind == Type::Map && index == 0;
        self.children.iter().enumerate().map(|(index, child)| child.field().with_nullable(!is_key(index))).collect()
    }

    pub fn data_type(&self) -> DataType {
        let unit = if self.nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        match self.kind {
            Type::Untyped => DataType::Null,
            Type::Text | Type::Json => DataType::Utf8,
            Type::Int => DataType::Int64,
            Type::Uint => DataType::UInt64,
            Type::Float => DataType::Float64,
            Type::Decimal(precision, scale) => DataType::Decimal128(precision, scale as i8),
            Type::Bool => DataType::Boolean,
            Type::Date => DataType::Date32,
            Type::Time => DataType::Time64(unit),
            Type::Timestamp => DataType::Timestamp(unit, None),
            Type::Timestamptz => DataType::Timestamp(unit, Some("+00:00".into())),
            Type::Duration => DataType::Duration(unit),
            Type::Bytes => DataType::Binary,
            Type::List => DataType::List(Arc::new(self.children.first().cloned().unwrap_or_default().field())),
            Type::Struct => DataType::Struct(self.child_fields()),
            Type::Map => DataType::Map(Arc::new(Field::new_struct("entries", self.child_fields(), false)), false),
        }
    }

    /// What is known of how its values are written, in words.
    pub fn reading(&self) -> String {
        match (self.doubt, self.order, self.mark) {
            (Some(doubt), ..) => return doubt.advice(),
            (_, Some(DateOrder::DayFirst), _) => "day first",
            (_, Some(DateOrder::MonthFirst), _) => "month first",
            (.., Some(Mark::Comma)) => "decimal comma",
            _ => "",
        }
        .into()
    }

    /// The type with its nested parts, such as `list<struct<id: int>>`.
    pub fn type_name(&self) -> String {
        let child = |child: &Self| match self.kind {
            Type::Struct => format!("{}: {}", child.name, child.type_name()),
            _ => child.type_name(),
        };
        match &self.children[..] {
            [] if self.nanos => format!("{}(ns)", self.kind),
            [] => self.kind.to_string(),
            children => format!("{}<{}>", self.kind, children.iter().map(child).collect::<Vec<_>>().join(", ")),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    pub columns: Vec<Column>,
}

impl Schema {
    pub fn arrow(&self) -> SchemaRef {
        Arc::new(arrow::datatypes::Schema::new(self.columns.iter().map(Column::field).collect::<Fields>()))
    }

    /// Gives each column the type of its namesake among `others`, if it has one.
    pub fn with_types_of(mut self, others: &[Column]) -> Self {
        for column in &mut self.columns {
            if let Some(other) = others.iter().find(|other| other.name == column.name) {
                (column.kind, column.nanos) = (other.kind, other.nanos);
            }
        }
        self
    }
}
