//! One value of an Arrow array, on its way to a database or into a key.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, DecimalType, DurationMicrosecondType, DurationNanosecondType, Field,
    Float64Type, Int64Type, Time64MicrosecondType, Time64NanosecondType, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType, UInt64Type,
};
use base64::Engine;

use crate::schema::{Column, Type};
use crate::values::calendar::SECONDS_PER_DAY;
use crate::values::moment::{Moment, MomentKind, NANOS_PER_SECOND};
use crate::values::render::{self, Renderer, is_json, push_float, push_integer, push_moment};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    /// Units of `10^-scale`, and the scale.
    Decimal(i128, u32),
    /// UTF-8.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Moment(Moment),
}

impl Value<'_> {
    /// As a CSV sink would write it.
    pub fn push_text(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => {}
            Self::Bool(flag) => out.extend_from_slice(if flag { b"true" } else { b"false" }),
            Self::Int(number) => match i64::try_from(number) {
                Ok(small) => push_integer(small, out),
                Err(_) => push_integer(number, out),
            },
            Self::Float(number) => push_float(number, out),
            Self::Decimal(units, scale) => {
                out.extend_from_slice(Decimal128Type::format_decimal(units, u8::MAX, scale as i8).as_bytes())
            }
            Self::Text(text) => out.extend_from_slice(text),
            Self::Bytes(bytes) => {
                out.extend_from_slice(base64::engine::general_purpose::STANDARD.encode(bytes).as_bytes())
            }
            Self::Moment(moment) => push_moment(moment, out),
        }
    }
}

pub struct Reader<'a> {
    nulls: Option<NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Text(&'a StringArray),
    Bytes(&'a BinaryArray),
    Bool(&'a BooleanArray),
    Int(&'a [i64]),
    Uint(&'a [u64]),
    Float(&'a [f64]),
    Decimal(&'a [i128], u32),
    Days(&'a [i32]),
    Micros(MomentKind, &'a [i64]),
    Nanos(MomentKind, &'a [i64]),
    Rendered(Renderer<'a>),
}

impl<'a> Reader<'a> {
    pub fn new(field: &Field, array: &'a ArrayRef) -> Self {
        use TimeUnit::{Microsecond, Nanosecond};
        let stamp = |zone: &Option<_>| if zone.is_some() { MomentKind::Instant } else { MomentKind::Timestamp };
        macro_rules! values {
            ($type:ty) => {
                array.as_primitive::<$type>().values()
            };
        }
        let values = match array.data_type() {
            DataType::Utf8 => Values::Text(array.as_string()),
            DataType::Binary => Values::Bytes(array.as_binary()),
            DataType::Boolean => Values::Bool(array.as_boolean()),
            DataType::Int64 => Values::Int(values!(Int64Type)),
            DataType::UInt64 => Values::Uint(values!(UInt64Type)),
            DataType::Float64 => Values::Float(values!(Float64Type)),
            DataType::Decimal128(_, scale @ 0..) => Values::Decimal(values!(Decimal128Type), *scale as u32),
            DataType::Date32 => Values::Days(values!(Date32Type)),
            DataType::Time64(Microsecond) => Values::Micros(MomentKind::Time, values!(Time64MicrosecondType)),
            DataType::Time64(Nanosecond) => Values::Nanos(MomentKind::Time, values!(Time64NanosecondType)),
            DataType::Timestamp(Microsecond, zone) => Values::Micros(stamp(zone), values!(TimestampMicrosecondType)),
            DataType::Timestamp(Nanosecond, zone) => Values::Nanos(stamp(zone), values!(TimestampNanosecondType)),
            DataType::Duration(Microsecond) => Values::Micros(MomentKind::Duration, values!(DurationMicrosecondType)),
            DataType::Duration(Nanosecond) => Values::Nanos(MomentKind::Duration, values!(DurationNanosecondType)),
            _ => Values::Rendered(render::text(field, array)),
        };
        Self { nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0), values }
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(always)]
    pub fn get<'s>(&'s self, row: usize, scratch: &'s mut Vec<u8>) -> Value<'s> {
        if self.is_null(row) {
            return Value::Null;
        }
        match &self.values {
            Values::Text(array) => Value::Text(array.value(row).as_bytes()),
            Values::Bytes(array) => Value::Bytes(array.value(row)),
            Values::Bool(array) => Value::Bool(array.value(row)),
            Values::Int(values) => Value::Int(values[row].into()),
            Values::Uint(values) => Value::Int(values[row].into()),
            Values::Float(values) => Value::Float(values[row]),
            Values::Decimal(values, scale) => Value::Decimal(values[row], *scale),
            Values::Days(days) => Value::Moment(Moment {
                kind: MomentKind::Date,
                seconds: i64::from(days[row]) * SECONDS_PER_DAY,
                nanos: 0,
            }),
            Values::Micros(kind, ticks) => Value::Moment(Moment::from_ticks(*kind, ticks[row], 1_000_000)),
            Values::Nanos(kind, ticks) => Value::Moment(Moment::from_ticks(*kind, ticks[row], NANOS_PER_SECOND)),
            Values::Rendered(render) => {
                scratch.clear();
                render(row, scratch);
                Value::Text(scratch)
            }
        }
    }
}

/// The job's column that a field stands for. A nested value is stored as its JSON.
pub fn column_of(field: &Field) -> Column {
    let (kind, unit) = match field.data_type() {
        DataType::Null => (Type::Untyped, None),
        nested if nested.is_nested() || is_json(field) => (Type::Json, None),
        DataType::Int64 => (Type::Int, None),
        DataType::UInt64 => (Type::Uint, None),
        DataType::Float64 => (Type::Float, None),
        &DataType::Decimal128(precision, scale) => (Type::Decimal(precision, scale.unsigned_abs()), None),
        DataType::Boolean => (Type::Bool, None),
        DataType::Binary => (Type::Bytes, None),
        DataType::Date32 => (Type::Date, None),
        DataType::Time64(unit) => (Type::Time, Some(unit)),
        DataType::Timestamp(unit, None) => (Type::Timestamp, Some(unit)),
        DataType::Timestamp(unit, Some(_)) => (Type::Timestamptz, Some(unit)),
        DataType::Duration(unit) => (Type::Duration, Some(unit)),
        _ => (Type::Text, None),
    };
    Column { nanos: unit == Some(&TimeUnit::Nanosecond), ..Column::new(field.name(), kind) }
}
