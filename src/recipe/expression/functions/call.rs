//! One row's arguments to a function, each taken as the type that the function needs.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use jiff::Timestamp;

use crate::recipe::data::{Value, Vector};
use crate::recipe::expression::number::Number;
use crate::recipe::limits::VALUE_BYTES;
use crate::values::json::Scanner;

/// A regex, pattern or path, compiled from its text.
pub type Prepared = Option<Arc<dyn Any + Send + Sync>>;

/// Why a function gives no value of its own.
pub enum Stop {
    /// An argument is null, or was left out.
    Null,
    Error(String),
}

pub type Result<T> = std::result::Result<T, Stop>;

impl<Cause: std::fmt::Display> From<Cause> for Stop {
    fn from(cause: Cause) -> Self {
        Self::Error(cause.to_string())
    }
}

pub fn too_long() -> String {
    format!("it makes a value of more than {} MiB, which is the limit", VALUE_BYTES >> 20)
}

/// To be asked before the memory is taken.
pub(super) fn room_for(bytes: usize) -> Result<()> {
    if bytes > VALUE_BYTES { Err(too_long().into()) } else { Ok(()) }
}

/// Lets an argument be null or left out.
pub(super) fn maybe<T>(argument: Result<T>) -> Result<Option<T>> {
    match argument {
        Err(Stop::Null) => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn or<T>(argument: Result<T>, default: T) -> Result<T> {
    Ok(maybe(argument)?.unwrap_or(default))
}

pub(super) fn wrong(value: &Value, wanted: &str) -> Stop {
    if value.is_null() { Stop::Null } else { value.is_not(wanted).into() }
}

pub(super) fn list_of<'v>(items: impl IntoIterator<Item = impl Into<Value<'v>>>) -> Result<Value<'static>> {
    let mut bytes = 0;
    let items = items.into_iter().map(Into::into).map(|item: Value| {
        bytes += 24 + item.bytes();
        room_for(bytes).map(|()| item.into_owned())
    });
    items.collect::<Result<_>>().map(Value::List)
}

/// The fields of a record or of a JSON object.
pub(super) fn fields(value: &Value) -> Option<Arc<[(String, Value<'static>)]>> {
    match value {
        Value::Record(fields) => Some(fields.clone()),
        Value::Json(text) => {
            let mut fields = Vec::new();
            let scanned = Scanner::new(text.as_bytes(), 0).object(|key, value| {
                let key = Value::from_json(text, &key)?.text().into_owned();
                Value::from_json(text, &value).map(|value| fields.push((key, value.into_owned())))
            });
            scanned.ok().map(|()| fields.into())
        }
        _ => None,
    }
}

pub struct Call<'a> {
    pub operands: &'a [Vector],
    pub prepared: &'a [Prepared],
    pub row: usize,
    pub now: Timestamp,
}

impl<'a> Call<'a> {
    pub(super) fn count(&self) -> usize {
        self.operands.len()
    }

    #[inline]
    pub(super) fn value(&self, index: usize) -> Value<'a> {
        self.operands.get(index).map_or(Value::Null, |operand| operand.get(self.row))
    }

    pub(super) fn values(&self) -> impl DoubleEndedIterator<Item = Value<'a>> {
        self.operands.iter().map(|operand| operand.get(self.row))
    }

    pub(super) fn present(&self, index: usize) -> Result<Value<'a>> {
        Some(self.value(index)).filter(|value| !value.is_null()).ok_or(Stop::Null)
    }

    #[inline]
    pub fn text(&self, index: usize) -> Result<&'a str> {
        match self.value(index) {
            // A vector always lends its text.
            Value::Text(Cow::Borrowed(text)) => Ok(text),
            other => Err(wrong(&other, "text")),
        }
    }

    #[inline]
    pub(super) fn int(&self, index: usize) -> Result<i64> {
        match self.value(index) {
            Value::Integer(value, _) => Ok(value),
            other => Err(wrong(&other, "a whole number")),
        }
    }

    /// A position or a length. Java's have 32 bits, and so sums of them cannot overflow here.
    pub(super) fn index(&self, index: usize) -> Result<i64> {
        Ok(self.int(index)?.clamp(i32::MIN.into(), i32::MAX.into()))
    }

    #[inline]
    pub(super) fn number(&self, index: usize) -> Result<Number> {
        let value = self.value(index);
        Number::of(&value).ok_or_else(|| wrong(&value, "a number; convert it with `toDouble` or `set-type`"))
    }

    #[inline]
    pub(super) fn float(&self, index: usize) -> Result<f64> {
        self.number(index).map(|number| number.float())
    }

    pub(super) fn decimal(&self, index: usize) -> Result<BigDecimal> {
        Ok(self.number(index)?.decimal()?)
    }

    pub(super) fn list(&self, index: usize) -> Result<Arc<[Value<'static>]>> {
        let value = self.value(index);
        value.items().ok_or_else(|| wrong(&value, "a list"))
    }

    pub(super) fn prepared<T: 'static>(&self, index: usize) -> Result<&'a T> {
        let prepared = self.prepared.get(index).and_then(|prepared| prepared.as_deref()?.downcast_ref());
        prepared.ok_or_else(|| wrong(&self.value(index), "text"))
    }
}
