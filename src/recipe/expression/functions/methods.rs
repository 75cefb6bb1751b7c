//! Java's methods of a string, and a few of a list and of the row. The receiver is the first argument.

use super::call::{Call, Result, fields, list_of, maybe, or, wrong};
use super::operators::{contains, element};
use super::table::Param::{Any, Header, Text};
use super::table::{Function, Param, prepared, table};
use super::text::{self, REGEX, WHOLE_REGEX, folded};
use crate::recipe::cast::{Charset, charset};
use crate::recipe::data::Value;
use crate::recipe::expression::compare::Comparison;
use crate::recipe::expression::utf16;
use crate::recipe::regex::{JavaRegex, Replacement};

const CHARSET: Param = Param::Prepared(|name, _| prepared(charset(name)));
const REPLACEMENT: Param = Param::Prepared(|source, before| {
    let regex = before.last().and_then(|regex| regex.as_deref()?.downcast_ref());
    regex.map_or(Ok(None), |regex| prepared(Replacement::parse(source, regex)))
});

pub(super) const TABLE: &[Function] = table! { |call|
    Text, Error {
        trim(Text) => text::trim(call.text(0)?);
        toUpperCase(Text) => call.text(0)?.to_uppercase();
        toLowerCase(Text) => call.text(0)?.to_lowercase();
        substring(Text, Any; Any) => {
            substring(call.text(0)?, call.index(1)?, (call.count() > 2).then(|| call.index(2)).transpose()?)?
        };
        charAt(Text, Any) => substring(call.text(0)?, call.index(1)?, Some(call.index(1)? + 1))?;
        concat(Text, Text) => [call.text(0)?, call.text(1)?].concat();
        replace(Text, Text, Text) => text::replace(call.text(0)?, call.text(1)?, call.text(2)?, usize::MAX)?;
        replaceAll(Text, REGEX, REPLACEMENT) => replace_matches(call, usize::MAX)?;
        replaceFirst(Text, REGEX, REPLACEMENT) => replace_matches(call, 1)?;
        toString(Any) => call.present(0)?.text().into_owned();
    }
    Int, Error {
        length(Text) => size(&call.value(0))?;
        size(Text) => size(&call.value(0))?;
        width(Header) => width(call)?;
        indexOf(Text, Text; Any) => utf16::find(call.text(0)?, call.text(1)?, or(call.index(2), 0)?);
        lastIndexOf(Text, Text; Any) => utf16::find_last(call.text(0)?, call.text(1)?, or(call.index(2), i64::MAX)?);
        compareTo(Text, Text) => difference(call.text(0)?, call.text(1)?);
        compareToIgnoreCase(Text, Text) => difference(&folded(call.text(0)?), &folded(call.text(1)?));
    }
    Bool, Error {
        isEmpty(Text) => size(&call.value(0))? == 0;
        contains(Text, Text) => match call.value(0) {
            list @ Value::List(_) => contains(&list, &call.value(1)),
            _ => call.text(0)?.contains(call.text(1)?),
        };
        startsWith(Text, Text; Any) => {
            let (text, from) = (call.text(0)?, or(call.index(2), 0)?);
            (0..=utf16::len(text)).contains(&from) && utf16::slice(text, from, i64::MAX).starts_with(call.text(1)?)
        };
        endsWith(Text, Text) => call.text(0)?.ends_with(call.text(1)?);
        equals(Text, Text) => {
            let (own, other) = (call.present(0)?, call.value(1));
            own.as_str().is_some() == other.as_str().is_some() && Comparison::EQUAL.values(&own, &other) == Ok(true)
        };
        equalsIgnoreCase(Text, Text) => Some(folded(call.text(0)?)) == maybe(call.text(1))?.map(folded);
        matches(Text, WHOLE_REGEX) => call.prepared::<JavaRegex>(1)?.is_match(call.text(0)?)?;
    }
    Bytes, Error {
        getBytes(Text; CHARSET) => match call.count() {
            1 => call.text(0)?.as_bytes().to_vec(),
            _ => call.prepared::<Charset>(1)?.encode(call.text(0)?),
        };
    }
    Json, Error {
        split(Text, REGEX; Any) => split(call)?;
    }
    Untyped, Error {
        get(Any, Any) => element(&call.present(0)?, &call.present(1)?)?;
        getValue(Any, Any) => element(&call.present(0)?, &call.present(1)?)?;
    }
};

pub(super) fn size(value: &Value) -> Result<i32> {
    let size = match value {
        Value::Text(text) => Some(utf16::len(text) as usize),
        Value::Bytes(bytes) => Some(bytes.len()),
        _ => value.items().map(|items| items.len()).or_else(|| fields(value).map(|fields| fields.len())),
    };
    size.map(|size| size as i32).ok_or_else(|| wrong(value, "text or a list"))
}

pub(super) fn width(call: &Call) -> Result<i32> {
    match call.value(0) {
        Value::Record(fields) => Ok(fields.len() as i32),
        other => Err(wrong(&other, "the row, `this`")),
    }
}

fn substring(text: &str, start: i64, end: Option<i64>) -> Result<&str> {
    let length = utf16::len(text);
    match end.unwrap_or(length) {
        end if 0 <= start && start <= end && end <= length => Ok(utf16::slice(text, start, end)),
        end => {
            let cause = format!("{} has no characters from {start} to {end}", Value::from(text).described());
            Err(format!("{cause}; `string:substring` takes what there is").into())
        }
    }
}

fn replace_matches(call: &Call, most: usize) -> Result<String> {
    let mut out = String::new();
    call.prepared::<JavaRegex>(1)?.replace(call.text(0)?, call.prepared::<Replacement>(2)?, 0..most, &mut out)?;
    Ok(out)
}

fn split(call: &Call) -> Result<Value<'static>> {
    let (text, regex, mut pieces) = (call.text(0)?, call.prepared::<JavaRegex>(1)?, Vec::new());
    // With a limit, the last piece takes the rest, and empty ones at the end stay.
    let (limit, mut from, mut start) = (or(call.index(2), 0)?, 0, 0);
    if limit == 0 {
        regex.split(text, &mut pieces)?;
        return list_of(pieces);
    }
    while pieces.len() as i64 + 1 != limit
        && let Some(found) = regex.find_next(text, &mut from, None)?
    {
        pieces.extend((found.end > 0).then(|| &text[start..found.start]));
        start = found.end;
    }
    list_of(pieces.into_iter().chain([&text[start..]]))
}

/// Of the first units that differ, or else of the lengths.
fn difference(left: &str, right: &str) -> i32 {
    let differences =
        left.encode_utf16().zip(right.encode_utf16()).map(|(left, right)| i32::from(left) - i32::from(right));
    differences.into_iter().find(|difference| *difference != 0).unwrap_or((utf16::len(left) - utf16::len(right)) as i32)
}
