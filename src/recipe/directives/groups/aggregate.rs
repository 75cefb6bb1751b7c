//! `count`, `sum`, `min`, `max` and `mean` over one group. All leave out nulls.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, ToPrimitive};

use crate::recipe::arguments::unknown;
use crate::recipe::data::{Precision, Value, Width};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    Count,
    Sum,
    Min,
    Max,
    Mean,
}

impl std::str::FromStr for Function {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        Ok(match word.to_lowercase().as_str() {
            "count" => Self::Count,
            "sum" => Self::Sum,
            "min" => Self::Min,
            "max" => Self::Max,
            "mean" | "avg" => Self::Mean,
            _ => return Err(unknown("function", word, &["count", "sum", "min", "max", "mean"])),
        })
    }
}

impl Function {
    pub fn needs_numbers(self) -> bool {
        matches!(self, Self::Sum | Self::Mean)
    }
}

/// A number, or text that spells one. Blank text is null.
pub(super) fn number(value: Value) -> Result<Value, String> {
    match &value {
        Value::Null | Value::Integer(..) | Value::Float(..) | Value::Decimal(_) => Ok(value),
        Value::Text(text) if text.trim().is_empty() => Ok(Value::Null),
        Value::Text(text) if let Some(number) = Value::from_number(text.trim()) => Ok(number),
        _ => Err(value.is_not("a number")),
    }
}

#[derive(Default)]
pub(super) struct Total {
    count: i64,
    /// The sum, or the least or greatest value.
    value: Value<'static>,
    /// What rounding has lost of a sum of floats, so that a million cents still add up.
    lost: f64,
}

fn exact(value: &Value) -> Option<BigDecimal> {
    match value {
        Value::Integer(value, _) => Some((*value).into()),
        Value::Decimal(value) => Some(BigDecimal::clone(value)),
        _ => None,
    }
}

fn float(value: &Value) -> Option<f64> {
    match value {
        Value::Float(value, _) => Some(*value),
        Value::Integer(value, _) => Some(*value as f64),
        Value::Decimal(value) => value.to_f64(),
        _ => None,
    }
}

/// Adds to `lost` what the sum's rounding loses.
#[inline(always)]
fn add_floats(before: f64, value: f64, lost: &mut f64) -> f64 {
    let sum = before + value;
    if sum.is_finite() {
        *lost += if before.abs() >= value.abs() { (before - sum) + value } else { (value - sum) + before };
    }
    sum
}

pub(super) fn compare(first: &Value, second: &Value) -> Option<Ordering> {
    match (first, second) {
        (Value::Integer(first, _), Value::Integer(second, _)) => Some(first.cmp(second)),
        (Value::Text(first), Value::Text(second)) => Some(first.cmp(second)),
        (Value::Bool(first), Value::Bool(second)) => Some(first.cmp(second)),
        (Value::Moment(first, _), Value::Moment(second, _)) if first.kind == second.kind => {
            Some((first.seconds, first.nanos).cmp(&(second.seconds, second.nanos)))
        }
        (Value::Float(..), _) | (_, Value::Float(..)) => Some(float(first)?.total_cmp(&float(second)?)),
        _ => Some(exact(first)?.cmp(&exact(second)?)),
    }
}

impl Total {
    /// Does what `add` would for the commonest values, and says whether this is one.
    #[inline(always)]
    pub fn add_quickly(&mut self, function: Function, value: &Value) -> bool {
        use Function::{Count, Max, Mean, Min, Sum};
        match (function, &mut self.value, value) {
            (_, _, Value::Null) => return true,
            (Count, ..) => {}
            (Sum | Mean, Value::Integer(sum, width), Value::Integer(value, _)) if sum.checked_add(*value).is_some() => {
                (*sum, *width) = (*sum + value, Width::Long);
            }
            (Sum | Mean, Value::Float(sum, precision), Value::Float(value, _)) => {
                (*sum, *precision) = (add_floats(*sum, *value, &mut self.lost), Precision::Double);
            }
            (Min, Value::Integer(least, _), Value::Integer(value, _)) if *value >= *least => {}
            (Max, Value::Integer(most, _), Value::Integer(value, _)) if *value <= *most => {}
            (Min, Value::Float(least, _), Value::Float(value, _)) if *value > *least => {}
            (Max, Value::Float(most, _), Value::Float(value, _)) if *value < *most => {}
            _ => return false,
        }
        self.count += 1;
        true
    }

    #[inline]
    pub fn add(&mut self, function: Function, value: Value) -> Result<(), String> {
        if value.is_null() {
            return Ok(());
        }
        self.count += 1;
        match function {
            Function::Count => {}
            _ if self.count == 1 => self.value = value.into_owned(),
            Function::Sum | Function::Mean => self.value = self.plus(&value).unwrap_or_default(),
            Function::Min | Function::Max => {
                let order = compare(&value, &self.value).ok_or_else(|| {
                    format!(
                        "{} cannot be compared with {}; give the column one type with `set-type`",
                        value.described(),
                        self.value.described()
                    )
                })?;
                if order == if function == Function::Min { Ordering::Less } else { Ordering::Greater } {
                    self.value = value.into_owned();
                }
            }
        }
        Ok(())
    }

    fn plus(&mut self, value: &Value) -> Option<Value<'static>> {
        Some(match (&self.value, value) {
            (Value::Integer(sum, _), Value::Integer(value, _)) if let Some(sum) = sum.checked_add(*value) => sum.into(),
            (Value::Float(..), _) | (_, Value::Float(..)) => {
                add_floats(float(&self.value)?, float(value)?, &mut self.lost).into()
            }
            _ => (exact(&self.value)? + exact(value)?).into(),
        })
    }

    /// Beyond its own size.
    pub fn bytes(&self) -> usize {
        self.value.bytes() - Value::Null.bytes()
    }

    pub fn result(self, function: Function) -> Value<'static> {
        match (function, self.value) {
            (Function::Count, _) => self.count.into(),
            (Function::Mean, sum) => float(&sum).map(|sum| (sum + self.lost) / self.count as f64).into(),
            (Function::Sum, Value::Float(sum, _)) => (sum + self.lost).into(),
            (_, value) => value,
        }
    }
}
