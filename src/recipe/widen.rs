//! The one type that holds a column's values: integers widen to floats or decimals, dates to timestamps, and other mixtures to text.

use std::mem::discriminant;

use arrow::compute::{max, min};
use serde::{Deserialize, Serialize};

use super::data::{Value, Vector};
use crate::schema::{Column, Type};
use crate::values::moment::MomentKind;
use crate::values::number::{DECIMAL_DIGITS, FLOAT_DIGITS};

/// A column of a recipe's output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Made {
    #[serde(flatten)]
    pub column: Column,
    /// It has had only nulls, so any value overrules its type.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub empty: bool,
}

impl Made {
    pub fn of(name: &str, values: &Vector) -> Self {
        let column = match values {
            Vector::Text(_) => Column::new("", Type::Text),
            Vector::Integer(array, _) => integer(min(array).into_iter().chain(max(array))),
            Vector::Float(..) => Column::new("", Type::Float),
            Vector::Bool(_) => Column::new("", Type::Bool),
            Vector::Moment(_, kind, _) => Column::new("", moment_type(*kind)),
            Vector::Read(column, _) => match column.kind {
                Type::Decimal(precision, scale) => {
                    decimal(precision.saturating_sub(scale).into(), scale.into(), precision)
                }
                _ => Column::clone(column),
            },
            Vector::Constant(value, _) => type_of(value),
            Vector::Mixed(values) => {
                values.iter().fold(Column::default(), |so_far, value| widen(&so_far, &type_of(value)))
            }
        };
        Self { column: Column { name: name.to_owned(), ..column }, empty: !values.has_values() }
    }

    pub fn merge(&mut self, other: &Self) {
        let column = match (self.empty, other.empty) {
            (_, true) if self.column.kind != Type::Untyped => return,
            (true, _) => other.column.clone(),
            _ => widen(&self.column, &other.column),
        };
        self.column = Column { name: std::mem::take(&mut self.column.name), ..column };
        self.empty &= other.empty;
    }

    /// Takes the type of `wider`, if that holds its values.
    pub fn widen_to(&mut self, wider: &Column) {
        let column = if self.empty { wider.clone() } else { widen(&self.column, wider) };
        if wider.kind != Type::Untyped && discriminant(&column.kind) == discriminant(&wider.kind) {
            self.column = Column { name: std::mem::take(&mut self.column.name), ..column };
        }
    }
}

fn moment_type(kind: MomentKind) -> Type {
    match kind {
        MomentKind::Date => Type::Date,
        MomentKind::Time => Type::Time,
        MomentKind::Timestamp => Type::Timestamp,
        MomentKind::Instant => Type::Timestamptz,
        MomentKind::Duration => Type::Duration,
    }
}

fn integer(values: impl Iterator<Item = i64>) -> Column {
    let digits = values.map(|value| value.unsigned_abs().checked_ilog10().map_or(1, |log| log + 1)).max();
    Column { digits: digits.unwrap_or(0), ..Column::new("", Type::Int) }
}

/// Text, if no decimal holds so many digits.
fn decimal(digits: u64, scale: u64, precision: u8) -> Column {
    match digits.saturating_add(scale) <= DECIMAL_DIGITS.into() {
        true => Column { digits: digits as u32, ..Column::new("", Type::Decimal(precision, scale as u8)) },
        false => Column::new("", Type::Text),
    }
}

fn type_of(value: &Value) -> Column {
    let kind = match value {
        Value::Null => Type::Untyped,
        Value::Bool(_) => Type::Bool,
        Value::Integer(value, _) => return integer([*value].into_iter()),
        Value::Float(..) => Type::Float,
        Value::Decimal(value) => {
            let scale = value.fractional_digit_count();
            let digits = value.digits().saturating_add_signed(scale.saturating_neg());
            return decimal(digits, scale.max(0) as u64, DECIMAL_DIGITS as u8);
        }
        Value::Text(_) => Type::Text,
        Value::Bytes(_) => Type::Bytes,
        Value::Moment(moment, _) if moment.ticks(moment.needs_nanos()).is_none() => Type::Text,
        Value::Moment(moment, _) => {
            return Column { nanos: moment.needs_nanos(), ..Column::new("", moment_type(moment.kind)) };
        }
        Value::Json(_) | Value::List(_) | Value::Record(_) => Type::Json,
    };
    Column::new("", kind)
}

fn widen(first: &Column, second: &Column) -> Column {
    let digits = first.digits.max(second.digits);
    let is_json = |kind: Type| kind == Type::Json || kind.is_nested();
    let exact = |column: &Column| match column.kind {
        Type::Int => Some((column.digits, 0)),
        Type::Uint => Some((20, 0)),
        Type::Decimal(_, scale) => Some((column.digits, scale)),
        _ => None,
    };
    match (first.kind, second.kind) {
        (Type::Untyped, _) => second.clone(),
        (_, Type::Untyped) => first.clone(),
        (one, other) if one == other && one.is_nested() => widen_nested(first, second),
        (one, other) if one == other => Column { digits, nanos: first.nanos || second.nanos, ..Column::new("", one) },
        (Type::Int, Type::Float) | (Type::Float, Type::Int) if digits <= FLOAT_DIGITS => Column::new("", Type::Float),
        (Type::Date, Type::Timestamp) => second.clone(),
        (Type::Timestamp, Type::Date) => first.clone(),
        (one, other) if is_json(one) && is_json(other) => Column::new("", Type::Json),
        _ => match exact(first).zip(exact(second)) {
            Some((one, other)) => decimal(one.0.max(other.0).into(), one.1.max(other.1).into(), DECIMAL_DIGITS as u8),
            None => Column::new("", Type::Text),
        },
    }
}

/// Only a file's own columns are nested, and those change only by drift, so the later type holds the earlier.
fn widen_nested(first: &Column, second: &Column) -> Column {
    fn grew(first: &Column, second: &Column) -> bool {
        let child_grew = |(one, other): (&Column, &Column)| one.name == other.name && grew(one, other);
        first.kind == Type::Untyped
            || (first.kind.is_number() && second.kind.is_number())
            || (first.kind == second.kind
                && first.children.len() <= second.children.len()
                && first.children.iter().zip(&second.children).all(child_grew))
    }
    if grew(first, second) { second.clone() } else { Column::new("", Type::Json) }
}
