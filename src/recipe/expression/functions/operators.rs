//! The operators that are neither arithmetic nor comparison, and the literals of lists and maps.

use indexmap::IndexMap;

use super::call::{Call, Result, fields, list_of, room_for, wrong};
use super::table::Param::{Any, More, Searched, Text};
use super::table::{Function, table};
use super::text::WHOLE_REGEX;
use crate::recipe::data::Value;
use crate::recipe::expression::compare::Comparison;
use crate::recipe::expression::number::Number;
use crate::recipe::regex::JavaRegex;
use crate::schema::name_key;
use crate::values::json::MAX_DEPTH;

pub(super) const TABLE: &[Function] = table! { |call|
    Bool, False {
        "=~"(Searched, WHOLE_REGEX) => is_in(call)?;
        "=^"(Text, Any) => call.present(0)?.text().starts_with(&*call.present(1)?.text());
        "=$"(Text, Any) => call.present(0)?.text().ends_with(&*call.present(1)?.text());
    }
    Int, Error {
        "&"(Any, Any) => bits(call, 0)? & bits(call, 1)?;
        "|"(Any, Any) => bits(call, 0)? | bits(call, 1)?;
        "^"(Any, Any) => bits(call, 0)? ^ bits(call, 1)?;
        "~"(Any) => !bits(call, 0)?;
    }
    Untyped, Error {
        "-"(Any) => negated(&call.present(0)?)?;
        "[i]"(Any, Any) => element(&call.present(0)?, &call.present(1)?)?;
        "[]"(; Any, More) => shallow(list_of(call.values())?)?;
        "{}"(; Any, More) => shallow(map(call)?)?;
    }
};

fn is_in(call: &Call) -> Result<bool> {
    let (sought, place) = (call.present(0)?, call.present(1)?);
    if place.as_str().is_some() {
        return Ok(call.prepared::<JavaRegex>(1)?.is_match(&sought.text())?);
    }
    Ok(contains(&place, &sought))
}

/// Among the items of a list or the keys of a map. A single value stands for a list of one.
pub(super) fn contains(place: &Value, sought: &Value) -> bool {
    let is_sought = |item: &Value| Comparison::EQUAL.values(sought, item) == Ok(true);
    let in_items = place.items().map(|items| items.iter().any(is_sought));
    let in_keys = || fields(place).map(|fields| fields.iter().any(|(key, _)| *key == sought.text()));
    in_items.or_else(in_keys).unwrap_or_else(|| is_sought(place))
}

fn bits(call: &Call, index: usize) -> Result<i64> {
    let value = call.present(index)?;
    match Number::beside(&value, &Value::Null)? {
        Number::Integer(bits, _) => Ok(bits),
        _ => Err(wrong(&value, "a whole number")),
    }
}

fn negated(value: &Value) -> Result<Value<'static>> {
    Ok(match value {
        Value::Float(value, precision) => Value::Float(-value, *precision),
        _ => Number::beside(value, &Value::Null)?.negated().into_value(),
    })
}

pub(super) fn element(whole: &Value, key: &Value) -> Result<Value<'static>> {
    if let Some(fields) = fields(whole) {
        let key = key.text();
        let in_any_case = || fields.iter().find(|(name, _)| name_key(name) == name_key(&key));
        let field = fields.iter().find(|(name, _)| *name == key);
        let field = field.or_else(|| matches!(whole, Value::Record(_)).then(in_any_case).flatten());
        return Ok(field.map(|(_, value)| value.clone()).unwrap_or_default());
    }
    let items = whole.items().ok_or_else(|| wrong(whole, "a list or a record; a method needs `()`"))?;
    match key {
        Value::Text(name) if name == "length" => Ok((items.len() as i32).into()),
        Value::Integer(index, _) => {
            let item = usize::try_from(*index).ok().and_then(|index| items.get(index));
            item.cloned().ok_or_else(|| format!("a list of {} has no item {index}", items.len()).into())
        }
        _ => Err(wrong(key, "a whole number")),
    }
}

fn map(call: &Call) -> Result<Value<'static>> {
    room_for(call.values().map(|value| value.bytes()).sum())?;
    let field = |at| Ok((call.present(at)?.text().into_owned(), call.value(at + 1).into_owned()));
    let fields: IndexMap<_, _> = (0..call.count()).step_by(2).map(field).collect::<Result<_>>()?;
    Ok(Value::Record(fields.into_iter().collect()))
}

/// Values are walked by recursion, and `var` could nest them without end.
fn shallow(value: Value) -> Result<Value> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::List(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Record(fields) => 1 + fields.iter().map(|(_, value)| depth(value)).max().unwrap_or(0),
            _ => 0,
        }
    }
    match depth(&value) > MAX_DEPTH {
        true => Err(format!("it nests more than {MAX_DEPTH} levels deep, which is the limit").into()),
        false => Ok(value),
    }
}
