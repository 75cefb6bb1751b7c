//! Values to a vector, which stays a plain array as long as they have one type.

use arrow::array::{BooleanBuilder, Float64Builder, Int64Builder, StringBuilder};
use jiff::tz::TimeZone;

use super::{Precision, Value, Vector, Width};
use crate::values::moment::MomentKind;

/// The most that one Arrow array of text can hold.
const TEXT_BYTES: usize = i32::MAX as usize;

#[derive(Default)]
pub struct Builder {
    values: Values,
    len: usize,
    capacity: usize,
    bytes: usize,
}

#[derive(Default)]
enum Values {
    #[default]
    Nulls,
    Text(StringBuilder),
    Integer(Int64Builder, Width),
    Float(Float64Builder, Precision),
    Bool(BooleanBuilder),
    Moment(Int64Builder, MomentKind, Option<TimeZone>),
    Mixed(Vec<Value<'static>>),
}

impl Builder {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The memory of its values, where they are not numbers.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value) {
        match (&mut self.values, &value) {
            (Values::Text(values), Value::Text(text)) if self.bytes + text.len() <= TEXT_BYTES => {
                self.bytes += text.len();
                values.append_value(text)
            }
            (Values::Integer(values, own), Value::Integer(value, width)) if own == width => values.append_value(*value),
            (Values::Float(values, own), Value::Float(value, precision)) if own == precision => {
                values.append_value(*value)
            }
            (Values::Bool(values), Value::Bool(value)) => values.append_value(*value),
            (Values::Moment(values, kind, own), Value::Moment(moment, zone))
                if *kind == moment.kind
                    && own == zone
                    && let Some(ticks) = moment.ticks(false) =>
            {
                values.append_value(ticks)
            }
            (_, Value::Null) => return self.pad_to(self.len + 1),
            _ => return self.push_other(value),
        }
        self.len += 1;
    }

    /// Adds nulls until it has `len` values.
    pub fn pad_to(&mut self, len: usize) {
        let count = len.saturating_sub(self.len);
        match &mut self.values {
            _ if count == 0 => {}
            Values::Nulls => {}
            Values::Text(values) => values.append_nulls(count),
            Values::Integer(values, _) | Values::Moment(values, ..) => values.append_nulls(count),
            Values::Float(values, _) => values.append_nulls(count),
            Values::Bool(values) => values.append_nulls(count),
            Values::Mixed(values) => values.resize(len, Value::Null),
        }
        self.len += count;
    }

    /// The first value, or one of another type than those before it.
    #[inline(never)]
    fn push_other(&mut self, value: Value) {
        let (len, capacity) = (self.len, self.capacity);
        match &mut self.values {
            Values::Mixed(values) => {
                self.bytes += value.bytes();
                self.len += 1;
                return values.push(value.into_owned());
            }
            Values::Nulls => {
                self.values = match &value {
                    Value::Text(_) => Values::Text(StringBuilder::with_capacity(capacity, 16 * capacity)),
                    Value::Integer(_, width) => Values::Integer(Int64Builder::with_capacity(capacity), *width),
                    Value::Float(_, precision) => Values::Float(Float64Builder::with_capacity(capacity), *precision),
                    Value::Bool(_) => Values::Bool(BooleanBuilder::with_capacity(capacity)),
                    Value::Moment(moment, zone) => {
                        Values::Moment(Int64Builder::with_capacity(capacity), moment.kind, zone.clone())
                    }
                    _ => Values::Mixed(Vec::with_capacity(capacity)),
                };
                self.len = 0;
                self.pad_to(len);
            }
            typed => {
                let so_far = Self { values: std::mem::take(typed), len, ..Self::default() }.finish();
                self.values = Values::Mixed(so_far.iter().map(Value::into_owned).collect());
            }
        }
        self.push(value)
    }

    pub fn finish(self) -> Vector {
        match self.values {
            Values::Nulls => Vector::nulls(self.len),
            Values::Text(mut values) => Vector::Text(values.finish()),
            Values::Integer(mut values, width) => Vector::Integer(values.finish(), width),
            Values::Float(mut values, precision) => Vector::Float(values.finish(), precision),
            Values::Bool(mut values) => Vector::Bool(values.finish()),
            Values::Moment(mut values, kind, zone) => Vector::Moment(values.finish(), kind, zone),
            Values::Mixed(values) => Vector::Mixed(values.into()),
        }
    }
}
