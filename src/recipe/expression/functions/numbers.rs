//! `arithmetic:`, `decimal:`, `number:` and `logical:`.

use std::cmp::Ordering;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};

use super::call::{Call, Result, Stop, wrong};
use super::table::Param::{Any, More, Text};
use super::table::{Function, table};
use crate::recipe::cast;
use crate::recipe::data::{Precision, Value, Width};
use crate::recipe::expression::compare::truth;
use crate::recipe::expression::number::Arithmetic::{self, Add, Divide, Multiply, Remainder, Subtract};
use crate::recipe::expression::number::{MAX_DIGITS, Number, limited, too_many_digits, width_of};

pub(super) const ARITHMETIC: &[Function] = table! { |call|
    Untyped, Null {
        add(Any; More) => in_widest(call, fold(call, Add)?)?;
        minus(Any, Any) => in_widest(call, fold(call, Subtract)?)?;
        multiply(Any; More) => in_widest(call, fold(call, Multiply)?)?;
        divideq(Any, Any) => match (call.number(0)?, divisor(call)?) {
            (left, right) if left.is_decimal() || right.is_decimal() => Value::from(quotient(call)?.normalized()),
            (left, right) => (left.float() / right.float()).into(),
        };
        divider(Any, Any) => in_widest(call, match (call.number(0)?, divisor(call)?) {
            // Unlike `%`, it has the dividend's sign.
            (Number::Integer(left, _), Number::Integer(right, _)) => Number::small(left.wrapping_rem(right)),
            (left, right) => Remainder.numbers(&left, &right)?,
        })?;
        lcm(Any, Any) => in_widest(call, least_common_multiple(call)?)?;
        min(Any; More) => extreme(call, Ordering::Less)?;
        max(Any; More) => extreme(call, Ordering::Greater)?;
        average(Any; More) => Divide.numbers(&fold(call, Add)?, &Number::Float(call.count() as f64))?.into_value();
    }
    Bool, Null {
        equal(Any; More) => {
            let numbers = numbers(call)?;
            numbers.iter().all(|number| number.order(&numbers[0]) == Ok(Ordering::Equal))
        };
    }
};

pub(super) const DECIMAL: &[Function] = table! { |call|
    Untyped, Null {
        add(Any, Any) => Add.decimals(&call.decimal(0)?, &call.decimal(1)?)?;
        subtract(Any, Any) => Subtract.decimals(&call.decimal(0)?, &call.decimal(1)?)?;
        multiply(Any, Any) => Multiply.decimals(&call.decimal(0)?, &call.decimal(1)?)?;
        divideq(Any, Any) => quotient(call)?;
        divider(Any, Any) => Remainder.decimals(&call.decimal(0)?, &divisor(call)?.decimal()?)?;
        pow(Any, Any) => power(&call.decimal(0)?, call.int(1)?)?;
        abs(Any) => call.decimal(0)?.abs();
        negate(Any) => -call.decimal(0)?;
        strip_zero(Any) => call.decimal(0)?.normalized();
        decimal_left(Any, Any) => shifted(call.decimal(0)?, call.index(1)?)?.normalized();
        decimal_right(Any, Any) => shifted(call.decimal(0)?, -call.index(1)?)?;
        unscaled(Any) => Number::whole(call.decimal(0)?.into_bigint_and_scale().0, Width::Long).into_value();
    }
    Int, Null {
        sign(Any) => call.decimal(0)?.cmp(&BigDecimal::zero()) as i32;
        precision(Any) => call.decimal(0)?.digits() as i32;
        scale(Any) => call.decimal(0)?.fractional_digit_count() as i32;
    }
};

pub(super) const NUMBER: &[Function] = table! { |call|
    Float, Null {
        AsDouble(Any) => call.float(0)?;
        AsFloat(Any) => cast::to_float(&call.float(0)?.into(), Precision::Single)?;
        Mantissa(Any) => Number::Decimal(Remainder.decimals(&call.decimal(0)?, &1.into())?.into()).float();
    }
    Int, Null {
        AsInteger(Any) => cast::to_integer(&call.number(0)?.into_value(), Width::Int)?;
    }
};

pub(super) const LOGICAL: &[Function] = table! { |call|
    Int, Error {
        BitAnd(Any, Any) => call.int(0)? & call.int(1)?;
        BitOr(Any, Any) => call.int(0)? | call.int(1)?;
        BitXor(Any, Any) => call.int(0)? ^ call.int(1)?;
        BitCompress(Text) => {
            u64::from_str_radix(call.text(0)?, 2).map_err(|_| wrong(&call.value(0), "up to 64 ones and zeros"))? as i64
        };
        SetBit(Any, Any, Any) => {
            let mask = call.list(1)?.iter().try_fold(0i64, |mask, position| match position {
                Value::Integer(position @ 1..=64, _) => Ok(mask | 1 << (position - 1)),
                _ => Err(wrong(position, "a position from 1 to 64")),
            })?;
            if call.int(2)? > 0 { call.int(0)? | mask } else { call.int(0)? & !mask }
        };
        Not(Any) => i32::from(truth(&call.present(0)?) == Some(false));
    }
    Text, Error {
        BitExpand(Any) => format!("{:b}", call.int(0)?);
    }
};

fn numbers(call: &Call) -> Result<Vec<Number>> {
    (0..call.count()).map(|index| call.number(index)).collect()
}

fn fold(call: &Call, operator: Arithmetic) -> Result<Number> {
    (1..call.count()).try_fold(call.number(0)?, |so_far, index| Ok(operator.numbers(&so_far, &call.number(index)?)?))
}

/// The result in the widest of the arguments' types, or in a wider one if it would overflow.
fn in_widest(call: &Call, result: Number) -> Result<Value<'static>> {
    let has = |wanted| call.values().any(|value| value.type_name() == wanted);
    Ok(match result {
        _ if has("decimal") => result.decimal()?.into(),
        _ if has("double") => result.float().into(),
        _ if has("float") => cast::to_float(&result.float().into(), Precision::Single).unwrap_or(result.float().into()),
        Number::Integer(whole, _) if !has("long") && !has("int") && i16::try_from(whole).is_ok() => {
            Value::Integer(whole, Width::Short)
        }
        Number::Integer(whole, _) => {
            Value::Integer(whole, width_of(whole, if has("long") { Width::Long } else { Width::Int }))
        }
        _ => result.into_value(),
    })
}

/// NaN wins either way.
pub(super) fn extreme(call: &Call, wanted: Ordering) -> Result<Value<'static>> {
    let is_nan = |number: &Number| matches!(number, Number::Float(float) if float.is_nan());
    let mut best = call.number(0)?;
    for index in 1..call.count() {
        let next = call.number(index)?;
        if is_nan(&next) || (!is_nan(&best) && next.order(&best)? == wanted) {
            best = next;
        }
    }
    in_widest(call, best)
}

/// Zero counts as null.
fn divisor(call: &Call) -> Result<Number> {
    let divisor = call.number(1)?;
    if divisor.order(&Number::small(0))?.is_eq() { Err(Stop::Null) } else { Ok(divisor) }
}

/// With as many places as the dividend has, if that is a decimal.
fn quotient(call: &Call) -> Result<BigDecimal> {
    let (dividend, divisor) = (call.decimal(0)?, divisor(call)?.decimal()?);
    if !call.number(0)?.is_decimal() {
        return Ok(Divide.decimals(&dividend, &divisor)?);
    }
    Ok(limited((&dividend / divisor).with_scale_round(dividend.fractional_digit_count(), RoundingMode::HalfEven))?)
}

fn least_common_multiple(call: &Call) -> Result<Number> {
    let pair = [call.decimal(0)?, call.decimal(1)?];
    let scale = pair.iter().map(BigDecimal::fractional_digit_count).fold(0, i64::max);
    let [first, second] = pair.map(|number| number.with_scale(scale).into_bigint_and_scale().0.abs());
    let (mut divisor, mut rest) = (first.clone(), second.clone());
    while !rest.is_zero() {
        (divisor, rest) = (rest.clone(), divisor % rest);
    }
    let multiple = if divisor.is_zero() { BigInt::zero() } else { first * second / divisor };
    let multiple = limited(BigDecimal::new(multiple, scale))?;
    Ok(multiple.to_i64().filter(|_| scale == 0).map_or(Number::Decimal(multiple.into()), Number::small))
}

fn power(base: &BigDecimal, exponent: i64) -> Result<BigDecimal> {
    let exponent = u32::try_from(exponent).map_err(|_| wrong(&exponent.into(), "an exponent from 0 up"))?;
    let (digits, scale) = base.as_bigint_and_scale();
    // A digit is worth less than four bits.
    if digits.bits().saturating_sub(1) * u64::from(exponent) > 4 * MAX_DIGITS {
        return Err(too_many_digits().into());
    }
    Ok(limited(BigDecimal::new(digits.pow(exponent), scale * i64::from(exponent)))?)
}

fn shifted(decimal: BigDecimal, places: i64) -> Result<BigDecimal> {
    let (digits, scale) = decimal.into_bigint_and_scale();
    Ok(limited(BigDecimal::new(digits, scale + places))?.with_scale((scale + places).max(0)))
}
