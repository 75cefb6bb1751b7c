//! The functions without a namespace.

use super::call::{Call, Result, Stop, maybe, or};
use super::methods::size;
use super::printf::{FORMAT, Format};
use super::table::Param::{Any, More, Text};
use super::table::{Function, table};
use super::text::{pad, repeat};
use crate::recipe::cast;
use crate::recipe::data::{Precision, Value, Width};
use crate::recipe::expression::number::Number;

pub(super) const TABLE: &[Function] = table! { |call|
    Int, Error {
        toInteger(Text) => cast::to_integer(&call.present(0)?, Width::Int)?;
        toLong(Text) => cast::to_integer(&call.present(0)?, Width::Long)?;
    }
    Float, Error {
        toFloat(Text) => cast::to_float(&call.present(0)?, Precision::Single)?;
        toDouble(Text) => cast::to_float(&call.present(0)?, Precision::Double)?;
    }
    Bytes, Error {
        toBytes(Text) => cast::to_bytes(&call.present(0)?)?.into_owned();
    }
    Text, Error {
        concat(Text, Text; Text) => concat(call)?;
        format(FORMAT; Any, More) => call.prepared::<Format>(0)?.write(call)?;
        padAtStart(Text, Any, Text) => pad(call.text(0)?, call.index(1)?, call.text(2)?, |all| all)?;
        padAtEnd(Text, Any, Text) => pad(call.text(0)?, call.index(1)?, call.text(2)?, |_| 0)?;
        repeat(Text, Any) => match call.int(1)? {
            ..0 => return Err("the count is negative".into()),
            times => repeat(call.text(0)?, times)?,
        };
        unquote(Text) => maybe(call.text(0))?.map(|text| {
            ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
        });
    }
    Bool, True {
        IsNull(Any) => call.value(0).is_null();
        IsNotNull(Any) => !call.value(0).is_null();
        empty(Text) => is_empty(&call.present(0)?);
    }
    Int, Zero {
        size(Text) => size(&call.value(0))?;
    }
    Untyped, Null {
        coalesce(; Any, More) => call.values().find(|value| !value.is_null());
        rcoalesce(; Any, More) => call.values().rfind(|value| !value.is_null());
        NullToEmpty(Any) => or(call.present(0), "".into())?;
        NullToZero(Any) => or(call.present(0), 0.into())?;
        NullToValue(Any, Any) => or(call.present(0), call.value(1))?;
    }
};

fn concat(call: &Call) -> Result<Option<String>> {
    let (first, last) = (maybe(call.text(0))?, maybe(call.text(call.count() - 1))?);
    let between = if call.count() == 3 { call.text(1)? } else { "" };
    match (first, last) {
        (None, None) if call.count() == 3 => Err(Stop::Null),
        (None, None) => Ok(None),
        _ => Ok(Some([first.unwrap_or(""), between, last.unwrap_or("")].concat())),
    }
}

fn is_empty(value: &Value) -> bool {
    match Number::of(value).map(|number| number.float()) {
        Some(number) => number == 0.0 || number.is_nan(),
        None => matches!(size(value), Ok(0)),
    }
}
