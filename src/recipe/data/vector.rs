//! One column's values. Cells keep their own types until the output, so no result depends on where a batch ends.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, StringArray, UInt32Array};
use arrow::compute::{FilterPredicate, take};
use arrow::datatypes::Date32Type;
use arrow::error::ArrowError;
use jiff::tz::TimeZone;

use super::arrays::{date, value_at};
use super::{Builder, Precision, Value, Width};
use crate::schema::{Column, Type};
use crate::values::moment::{Moment, MomentKind};

/// A clone shares the values.
#[derive(Clone, Debug)]
pub enum Vector {
    /// One value, so many times.
    Constant(Value<'static>, usize),
    Text(StringArray),
    Integer(Int64Array, Width),
    Float(Float64Array, Precision),
    Bool(BooleanArray),
    /// In microseconds.
    Moment(Int64Array, MomentKind, Option<TimeZone>),
    /// Any other type, as a file gave it.
    Read(Arc<Column>, ArrayRef),
    Mixed(Arc<[Value<'static>]>),
}

impl Vector {
    pub fn nulls(len: usize) -> Self {
        Self::Constant(Value::Null, len)
    }

    /// Gives a column of nothing but nulls the type that its values would have had.
    pub fn or_typed(self, kind: Type) -> Self {
        match self {
            Self::Constant(Value::Null, len) => {
                let column = Column::new("", kind);
                super::from_array(&column, &arrow::array::new_null_array(&column.data_type(), len))
            }
            typed => typed,
        }
    }

    fn array(&self) -> Option<&dyn Array> {
        Some(match self {
            Self::Text(array) => array,
            Self::Integer(array, _) | Self::Moment(array, ..) => array,
            Self::Float(array, _) => array,
            Self::Bool(array) => array,
            Self::Read(_, array) => array,
            Self::Constant(..) | Self::Mixed(_) => return None,
        })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Constant(_, len) => *len,
            Self::Mixed(values) => values.len(),
            _ => self.array().map_or(0, Array::len),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn has_values(&self) -> bool {
        match self.array() {
            Some(array) => array.logical_null_count() < array.len(),
            None => self.iter().any(|value| !value.is_null()),
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'_> {
        match self {
            Self::Text(array) if array.is_valid(row) => Value::Text(array.value(row).into()),
            Self::Integer(array, width) if array.is_valid(row) => Value::Integer(array.value(row), *width),
            Self::Float(array, precision) if array.is_valid(row) => Value::Float(array.value(row), *precision),
            Self::Bool(array) if array.is_valid(row) => Value::Bool(array.value(row)),
            Self::Moment(array, kind, zone) if array.is_valid(row) => {
                Value::Moment(Moment::from_ticks(*kind, array.value(row), 1_000_000), zone.clone())
            }
            Self::Constant(value, _) => value.borrowed(),
            Self::Mixed(values) => values[row].borrowed(),
            Self::Read(column, array) => value_at(column, array, row),
            _ => Value::Null,
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Value<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// Passes on the values of these rows, each with its row's companion. It is much quicker than `get` for each.
    #[inline(always)]
    pub fn visit<T>(&self, rows: impl Iterator<Item = (usize, T)>, mut visit: impl FnMut(Value, T)) {
        macro_rules! each {
            ($array:expr, $value:expr) => {
                for (row, companion) in rows {
                    match $array.is_valid(row) {
                        true => visit($value($array.value(row)), companion),
                        false => visit(Value::Null, companion),
                    }
                }
            };
        }
        match self {
            Self::Text(array) => each!(array, Value::from),
            Self::Integer(array, width) => each!(array, |value| Value::Integer(value, *width)),
            Self::Float(array, precision) => each!(array, |value| Value::Float(value, *precision)),
            Self::Bool(array) => each!(array, Value::Bool),
            Self::Read(_, array) if let Some(dates) = array.as_primitive_opt::<Date32Type>() => each!(dates, date),
            _ => rows.for_each(|(row, companion)| visit(self.get(row), companion)),
        }
    }

    /// These rows, in this order.
    pub fn take(&self, rows: &UInt32Array) -> Self {
        let picked = || rows.values().iter().map(|row| *row as usize);
        self.select(rows.len(), picked, |array| take(array, rows, None))
    }

    pub(super) fn filter(&self, mask: &BooleanArray, predicate: &FilterPredicate) -> Self {
        self.select(predicate.count(), || mask.values().set_indices(), |array| predicate.filter(array))
    }

    fn select<Rows: Iterator<Item = usize>>(
        &self,
        count: usize,
        rows: impl FnOnce() -> Rows,
        kernel: impl FnOnce(&dyn Array) -> Result<ArrayRef, ArrowError>,
    ) -> Self {
        match (self, self.array().and_then(|array| kernel(array).ok())) {
            (Self::Constant(value, _), _) => Self::Constant(value.clone(), count),
            (Self::Text(_), Some(array)) => Self::Text(array.as_string().clone()),
            (Self::Integer(_, width), Some(array)) => Self::Integer(array.as_primitive().clone(), *width),
            (Self::Float(_, precision), Some(array)) => Self::Float(array.as_primitive().clone(), *precision),
            (Self::Bool(_), Some(array)) => Self::Bool(array.as_boolean().clone()),
            (Self::Moment(_, kind, zone), Some(array)) => {
                Self::Moment(array.as_primitive().clone(), *kind, zone.clone())
            }
            (Self::Read(column, _), Some(array)) => Self::Read(column.clone(), array),
            _ => rows().map(|row| self.get(row)).collect(),
        }
    }

    /// About the memory that it takes once it is written out.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Constant(value, len) => value.bytes() * len,
            Self::Mixed(values) => values.iter().map(|value| 24 + value.bytes()).sum(),
            _ => self.array().map_or(0, Array::get_buffer_memory_size),
        }
    }
}

impl<'a> FromIterator<Value<'a>> for Vector {
    fn from_iter<Values: IntoIterator<Item = Value<'a>>>(values: Values) -> Self {
        let values = values.into_iter();
        let mut builder = Builder::with_capacity(values.size_hint().0);
        values.for_each(|value| builder.push(value));
        builder.finish()
    }
}
