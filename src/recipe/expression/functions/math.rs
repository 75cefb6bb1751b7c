//! `math:`, which is Java's `Math`.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};

use super::call::{Call, Result, wrong};
use super::numbers::extreme;
use super::table::Param::Any;
use super::table::{Function, table};
use crate::recipe::data::{Precision, Value, Width};
use crate::recipe::expression::number::Number;

pub(super) const TABLE: &[Function] = table! { |call|
    Untyped, Error {
        abs(Any) => match (call.value(0), call.number(0)?) {
            (Value::Float(float, precision), _) => Value::Float(float.abs(), precision),
            (_, number) if number.order(&Number::small(0))?.is_lt() => number.negated().into_value(),
            (value, _) => value,
        };
        min(Any, Any) => extreme(call, Ordering::Less)?;
        max(Any, Any) => extreme(call, Ordering::Greater)?;
    }
    Int, Error {
        round(Any) => round(call)?;
        floorDiv(Any, Any) => floor_division(call)?.0;
        floorMod(Any, Any) => floor_division(call)?.1;
    }
    Float, Error {
        ceil(Any) => call.float(0)?.ceil();
        floor(Any) => call.float(0)?.floor();
        rint(Any) => call.float(0)?.round_ties_even();
        signum(Any) => Some(call.float(0)?).filter(|float| *float != 0.0).map_or(0.0, f64::signum);
        pow(Any, Any) => call.float(0)?.powf(call.float(1)?);
        sqrt(Any) => call.float(0)?.sqrt();
        cbrt(Any) => call.float(0)?.cbrt();
        hypot(Any, Any) => call.float(0)?.hypot(call.float(1)?);
        exp(Any) => call.float(0)?.exp();
        expm1(Any) => call.float(0)?.exp_m1();
        log(Any) => call.float(0)?.ln();
        log10(Any) => call.float(0)?.log10();
        log1p(Any) => call.float(0)?.ln_1p();
        sin(Any) => call.float(0)?.sin();
        cos(Any) => call.float(0)?.cos();
        tan(Any) => call.float(0)?.tan();
        asin(Any) => call.float(0)?.asin();
        acos(Any) => call.float(0)?.acos();
        atan(Any) => call.float(0)?.atan();
        atan2(Any, Any) => call.float(0)?.atan2(call.float(1)?);
        sinh(Any) => call.float(0)?.sinh();
        cosh(Any) => call.float(0)?.cosh();
        tanh(Any) => call.float(0)?.tanh();
        toDegrees(Any) => call.float(0)?.to_degrees();
        toRadians(Any) => call.float(0)?.to_radians();
        random() => fastrand::f64();
    }
};

/// A half goes up. Where Java would give 0 for NaN, or the largest long, this fails.
fn round(call: &Call) -> Result<Value<'static>> {
    let (value, mut width) = (call.value(0), Width::Long);
    let rounded = match value {
        Value::Integer(..) => return Ok(value.into_owned()),
        Value::Float(float, precision) => {
            width = if precision == Precision::Single && float.abs() < 2e9 { Width::Int } else { width };
            (float.floor() + f64::from(float - float.floor() >= 0.5)).to_i64()
        }
        _ => (call.decimal(0)? + BigDecimal::new(5.into(), 1)).with_scale_round(0, RoundingMode::Floor).to_i64(),
    };
    rounded.map(|rounded| Value::Integer(rounded, width)).ok_or_else(|| wrong(&value, "in the range of a long"))
}

/// The remainder has the divisor's sign.
fn floor_division(call: &Call) -> Result<(i64, i64)> {
    let (dividend, divisor) = (call.int(0)?, call.int(1)?);
    let quotient = dividend.checked_div(divisor).ok_or_else(|| format!("{dividend} cannot be divided by {divisor}"))?;
    Ok(match dividend % divisor {
        rest if rest != 0 && (rest < 0) != (divisor < 0) => (quotient - 1, rest + divisor),
        rest => (quotient, rest),
    })
}
