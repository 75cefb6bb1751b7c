//! Typed loops for the operators. Each gives `None` unless it can give what the operator gives for every row.

use arrow::array::{Array, BooleanArray, Float64Array, Int64Array, StringArray, StringBuilder};
use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::compare::Comparison;
use super::number::{Arithmetic, float_order, width_of};
use crate::recipe::data::{Precision, Value, Vector, Width};
use crate::recipe::limits::VALUE_BYTES;

/// Evaluates `$body` with `$at` as a function from a row to the value of `$vector`, compiled for each kind of vector.
macro_rules! with {
    (integers $vector:expr, |$at:ident| $body:expr) => {
        with!($vector, $at, $body;
            Vector::Integer(array, _) => { let values: &[i64] = array.values(); move |row: usize| values[row] },
            Vector::Constant(Value::Integer(value, _), _) => { let value = *value; move |_: usize| value })
    };
    (floats $vector:expr, |$at:ident| $body:expr) => {
        with!($vector, $at, $body;
            Vector::Float(array, Precision::Double) => { let values: &[f64] = array.values(); move |row: usize| values[row] },
            Vector::Integer(array, _) => { let values: &[i64] = array.values(); move |row: usize| values[row] as f64 },
            Vector::Constant(value, _) => { let value = double(value)?; move |_: usize| value })
    };
    (texts $vector:expr, |$at:ident| $body:expr) => {
        with!($vector, $at, $body;
            Vector::Text(array) => move |row: usize| StringArray::value(array, row),
            Vector::Constant(Value::Text(text), _) => move |_: usize| &**text)
    };
    ($vector:expr, $at:ident, $body:expr; $($kind:pat => $getter:expr),*) => {
        match $vector {
            $($kind => { let $at = $getter; $body })*
            _ => return None,
        }
    };
}

fn double(value: &Value) -> Option<f64> {
    match value {
        Value::Integer(value, _) => Some(*value as f64),
        Value::Float(value, Precision::Double) => Some(*value),
        _ => None,
    }
}

fn width(vector: &Vector) -> Option<Width> {
    match vector {
        Vector::Integer(_, width) | Vector::Constant(Value::Integer(_, width), _) => Some(*width),
        _ => None,
    }
}

fn is_text(vector: &Vector) -> bool {
    matches!(vector, Vector::Text(_) | Vector::Constant(Value::Text(_), _))
}

/// Of the vectors that these loops take.
fn nulls(vector: &Vector) -> Option<&NullBuffer> {
    let nulls = match vector {
        Vector::Text(array) => array.nulls(),
        Vector::Integer(array, _) => array.nulls(),
        Vector::Float(array, _) => array.nulls(),
        _ => None,
    };
    nulls.filter(|nulls| nulls.null_count() > 0)
}

/// Has no early exit, so that the compiler can use vector instructions.
#[inline(always)]
fn all<T: Default>(len: usize, make: impl Fn(usize) -> Option<T>) -> Option<Vec<T>> {
    let mut is_whole = true;
    let values = (0..len).map(make).map(|value| {
        is_whole &= value.is_some();
        value.unwrap_or_default()
    });
    let values: Vec<T> = values.collect();
    is_whole.then_some(values)
}

pub(super) fn arithmetic(operator: Arithmetic, left: &Vector, right: &Vector) -> Option<Vector> {
    let len = left.len();
    if nulls(left).or(nulls(right)).is_some() {
        return None;
    }
    if let (Some(first), Some(second)) = (width(left), width(right)) {
        let width = width_of(0, first.max(second));
        let apply = |left, right| operator.integers(left, right).filter(|result| width_of(*result, width) == width);
        let values =
            with!(integers left, |left| with!(integers right, |right| all(len, |row| apply(left(row), right(row)))));
        return Some(Vector::Integer(Int64Array::from(values?), width));
    }
    if operator == Arithmetic::Add && is_text(left) {
        return with!(texts left, |left| with!(texts right, |right| joined(len, |row| [left(row), right(row)])));
    }
    let values =
        with!(floats left, |left| with!(floats right, |right| all(len, |row| operator.floats(left(row), right(row)))));
    Some(Vector::Float(Float64Array::from(values?), Precision::Double))
}

fn joined<'a>(len: usize, parts: impl Fn(usize) -> [&'a str; 2]) -> Option<Vector> {
    use std::fmt::Write;
    // With all of them below the limit, each one is.
    let bytes = (0..len).flat_map(&parts).map(str::len).sum();
    let mut out = (bytes <= VALUE_BYTES).then(|| StringBuilder::with_capacity(len, bytes))?;
    for [left, right] in (0..len).map(parts) {
        out.write_str(left).ok()?;
        out.append_value(right);
    }
    Some(Vector::Text(out.finish()))
}

pub(super) fn compare(operator: Comparison, left: &Vector, right: &Vector) -> Option<Vector> {
    let len = left.len();
    let mut holds = if width(left).and(width(right)).is_some() {
        with!(integers left, |left| with!(integers right, |right| {
            BooleanBuffer::collect_bool(len, |row| operator.holds(left(row).cmp(&right(row))))
        }))
    } else if is_text(left) && is_text(right) {
        with!(texts left, |left| with!(texts right, |right| {
            BooleanBuffer::collect_bool(len, |row| operator.texts(left(row), right(row)))
        }))
    } else if let Vector::Constant(Value::Null, _) = right {
        let holds = BooleanBuffer::collect_bool(len, |row| operator.holds_for_null(left.get(row).is_null()));
        return Some(Vector::Bool(BooleanArray::new(holds, None)));
    } else {
        with!(floats left, |left| with!(floats right, |right| {
            BooleanBuffer::collect_bool(len, |row| operator.holds(float_order(left(row), right(row))))
        }))
    };
    let (left, right) = (nulls(left), nulls(right));
    let mut overrule = |present: &BooleanBuffer, both| {
        holds = if operator.holds_for_null(both) { &holds | &!present } else { &holds & present };
    };
    left.into_iter().chain(right).for_each(|nulls| overrule(nulls.inner(), false));
    if let Some((left, right)) = left.zip(right) {
        overrule(&(left.inner() | right.inner()), true);
    }
    Some(Vector::Bool(BooleanArray::new(holds, None)))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn vector(random: &mut Rng) -> Vector {
        let (kind, has_nulls, is_constant) = (random.u8(..5), random.bool(), random.u8(..3) == 0);
        let mut value = || match kind {
            _ if has_nulls && random.u8(..3) == 0 => Value::Null,
            0 => [0, 1, -7, 3, i32::MAX][random.usize(..5)].into(),
            1 => [0, -1, 5, 12, i64::MIN][random.usize(..5)].into(),
            2 => [0.0, -0.0, 2.5, 5.0, f64::NAN][random.usize(..5)].into(),
            3 => [0.1f32, 3.0][random.usize(..2)].into(),
            _ => ["", "5", "a", "😀", "\u{ff21}"][random.usize(..5)].into(),
        };
        if is_constant { Vector::Constant(value(), 3) } else { (0..3).map(|_| value()).collect() }
    }

    #[test]
    fn the_loops_give_what_the_operators_give() {
        let (mut random, mut taken) = (Rng::with_seed(1), 0);
        for _ in 0..3000 {
            let (left, right) = (vector(&mut random), vector(&mut random));
            let mut check = |fast: Option<Vector>, slow: &dyn Fn(&Value, &Value) -> Result<Value<'static>, String>| {
                for (row, value) in fast.iter().flat_map(Vector::iter).enumerate() {
                    let expected = slow(&left.get(row), &right.get(row));
                    assert_eq!(format!("Ok({value:?})"), format!("{expected:?}"), "{left:?} {right:?}");
                    taken += 1;
                }
            };
            for operator in ["+", "-", "*", "/", "%"].into_iter().filter_map(Arithmetic::of) {
                check(arithmetic(operator, &left, &right), &|left, right| operator.values(left, right));
            }
            for operator in ["==", "!=", "<", "<=", ">", ">="].into_iter().filter_map(Comparison::of) {
                check(compare(operator, &left, &right), &|left, right| operator.values(left, right).map(Value::from));
            }
        }
        assert!(taken > 10_000, "{taken}");
    }
}
