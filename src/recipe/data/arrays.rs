//! Arrow arrays to vectors and back.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array,
    StringArray, new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{
    Date32Type, Decimal128Type, DurationMicrosecondType, DurationNanosecondType, Time64MicrosecondType,
    Time64NanosecondType, TimestampMicrosecondType, TimestampNanosecondType, UInt64Type,
};
use bigdecimal::{BigDecimal, ToPrimitive};

use super::{Precision, Value, Vector, Width};
use crate::schema::{Column, Type};
use crate::values::calendar::SECONDS_PER_DAY;
use crate::values::moment::{Moment, MomentKind, NANOS_PER_SECOND};

/// Takes an array of the column's type.
pub fn from_array(column: &Column, array: &ArrayRef) -> Vector {
    match column.kind {
        Type::Untyped => Vector::nulls(array.len()),
        Type::Text => Vector::Text(array.as_string().clone()),
        Type::Int => Vector::Integer(array.as_primitive().clone(), Width::Long),
        Type::Float => Vector::Float(array.as_primitive().clone(), Precision::Double),
        Type::Bool => Vector::Bool(array.as_boolean().clone()),
        kind => {
            let bare = Column { nanos: column.nanos, children: column.children.clone(), ..Column::new("", kind) };
            Vector::Read(Arc::new(bare), array.clone())
        }
    }
}

#[inline(always)]
pub(super) fn date(days: i32) -> Value<'static> {
    Moment { kind: MomentKind::Date, seconds: i64::from(days) * SECONDS_PER_DAY, nanos: 0 }.into()
}

pub(super) fn value_at<'a>(column: &Column, array: &'a ArrayRef, row: usize) -> Value<'a> {
    macro_rules! moment {
        ($kind:expr, $micros:ty, $nanos:ty) => {
            Value::from(if column.nanos {
                Moment::from_ticks($kind, array.as_primitive::<$nanos>().value(row), NANOS_PER_SECOND)
            } else {
                Moment::from_ticks($kind, array.as_primitive::<$micros>().value(row), 1_000_000)
            })
        };
    }
    let child = |index: usize, array: &ArrayRef, row| value_at(&column.children[index], array, row).into_owned();
    let span = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
    match column.kind {
        _ if array.is_null(row) => Value::Null,
        Type::Untyped => Value::Null,
        Type::Text => array.as_string::<i32>().value(row).into(),
        Type::Json => Value::compact_json(array.as_string::<i32>().value(row)),
        Type::Int => array.as_primitive::<arrow::datatypes::Int64Type>().value(row).into(),
        Type::Uint => {
            let value = array.as_primitive::<UInt64Type>().value(row);
            i64::try_from(value).map_or_else(|_| BigDecimal::from(value).into(), Value::from)
        }
        Type::Float => array.as_primitive::<arrow::datatypes::Float64Type>().value(row).into(),
        Type::Decimal(_, scale) => {
            BigDecimal::new(array.as_primitive::<Decimal128Type>().value(row).into(), scale.into()).into()
        }
        Type::Bool => array.as_boolean().value(row).into(),
        Type::Bytes => Value::Bytes(array.as_binary::<i32>().value(row).into()),
        Type::Date => date(array.as_primitive::<Date32Type>().value(row)),
        Type::Time => moment!(MomentKind::Time, Time64MicrosecondType, Time64NanosecondType),
        Type::Timestamp => moment!(MomentKind::Timestamp, TimestampMicrosecondType, TimestampNanosecondType),
        Type::Timestamptz => moment!(MomentKind::Instant, TimestampMicrosecondType, TimestampNanosecondType),
        Type::Duration => moment!(MomentKind::Duration, DurationMicrosecondType, DurationNanosecondType),
        Type::List => {
            let lists = array.as_list::<i32>();
            Value::List(span(lists.value_offsets()).map(|item| child(0, lists.values(), item)).collect())
        }
        Type::Struct => {
            let fields = column.children.iter().zip(array.as_struct().columns()).enumerate();
            Value::Record(
                fields.map(|(index, (field, array))| (field.name.clone(), child(index, array, row))).collect(),
            )
        }
        Type::Map => {
            let maps = array.as_map();
            let entry = |at| (child(0, maps.keys(), at).text().into_owned(), child(1, maps.values(), at));
            Value::Record(span(maps.value_offsets()).map(entry).collect())
        }
    }
}

/// The values in a type that holds them all. `None` if it does not.
pub fn to_array(vector: &Vector, column: &Column) -> Option<ArrayRef> {
    fn each<'a, T, A: FromIterator<Option<T>>>(
        vector: &'a Vector,
        convert: impl Fn(Value<'a>) -> Option<T>,
    ) -> Option<A> {
        vector.iter().map(|value| if value.is_null() { Some(None) } else { convert(value).map(Some) }).collect()
    }
    let wanted = column.data_type();
    Some(match (vector, column.kind) {
        (Vector::Text(array), Type::Text) => Arc::new(array.clone()),
        (Vector::Integer(array, _), Type::Int) => Arc::new(array.clone()),
        (Vector::Float(array, Precision::Double), Type::Float) => Arc::new(array.clone()),
        (Vector::Bool(array), Type::Bool) => Arc::new(array.clone()),
        (Vector::Read(own, array), kind) if own.kind == kind && *array.data_type() == wanted => array.clone(),
        (Vector::Moment(array, own, _), kind)
            if kind.moment_kind() == Some(*own) && kind != Type::Date && !column.nanos =>
        {
            cast(array, &wanted).ok()?
        }
        _ if !vector.has_values() => new_null_array(&wanted, vector.len()),
        (_, Type::Text) => Arc::new(each::<_, StringArray>(vector, |value| Some(output_text(&value)))?),
        (_, Type::Json) => Arc::new(each::<_, StringArray>(vector, |value| Some(value.json()))?),
        (_, Type::Int) => Arc::new(each::<_, Int64Array>(vector, |value| match value {
            Value::Integer(value, _) => Some(value),
            _ => None,
        })?),
        (_, Type::Float) => Arc::new(each::<_, Float64Array>(vector, |value| match value {
            Value::Integer(value, _) => Some(value as f64),
            Value::Float(value, Precision::Double) => Some(value),
            // By its digits, or 0.1 would become 0.10000000149.
            Value::Float(value, Precision::Single) => (value as f32).to_string().parse().ok(),
            _ => None,
        })?),
        (_, Type::Decimal(_, scale)) => {
            let scaled = |exact: &BigDecimal| exact.with_scale(scale.into()).as_bigint_and_scale().0.to_i128();
            let array: Decimal128Array = each(vector, |value| match value {
                Value::Integer(value, _) => scaled(&value.into()),
                Value::Decimal(value) => scaled(&value),
                _ => None,
            })?;
            Arc::new(array.with_data_type(wanted))
        }
        (_, Type::Bool) => Arc::new(each::<_, BooleanArray>(vector, |value| match value {
            Value::Bool(value) => Some(value),
            _ => None,
        })?),
        (_, Type::Bytes) => Arc::new(each::<_, BinaryArray>(vector, |value| match value {
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        })?),
        (_, Type::Date) => Arc::new(each::<_, Date32Array>(vector, |value| match value {
            Value::Moment(moment, _) => moment.seconds.div_euclid(SECONDS_PER_DAY).try_into().ok(),
            _ => None,
        })?),
        (_, Type::Time | Type::Timestamp | Type::Timestamptz | Type::Duration) => {
            let ticks: Int64Array = each(vector, |value| match value {
                Value::Moment(moment, _) => moment.ticks(column.nanos),
                _ => None,
            })?;
            cast(&ticks, &wanted).ok()?
        }
        (Vector::Read(own, array), _) => crate::decode::conform(&own.field(), array, column).ok()?,
        _ => return None,
    })
}

/// In a column of mixed types, bytes and lists are written so that they can be read back.
fn output_text(value: &Value) -> String {
    match value {
        Value::Bytes(_) => value.json().trim_matches('"').to_owned(),
        Value::List(_) => value.json(),
        _ => value.text().into_owned(),
    }
}
