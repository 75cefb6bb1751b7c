//! `json:`. Only objects and arrays stay JSON: anything else in it becomes a value of its own type.

use std::borrow::Cow;
use std::sync::Arc;

use super::call::{Call, Result, Stop, fields, list_of, maybe, wrong};
use super::string_edits::join;
use super::table::Param::{Any, More, Text};
use super::table::{Function, Param, prepared, table};
use crate::recipe::data::Value;
use crate::recipe::json_path::{JsonPath, whole_value};
use crate::values::json::{self, Scanner};

const PATH: Param = Param::Prepared(|source, _| prepared(JsonPath::parse(source)));

pub(super) const TABLE: &[Function] = table! { |call|
    Bool, False {
        IsValid(Text) => is_valid(&call.present(0)?);
        IsNull(Any) => call.value(0).is_null() || matches!(call.value(0), Value::Json(text) if text == "null");
        IsObject(Any) => fields(&parsed(call)?).is_some();
        IsArray(Any) => parsed(call)?.items().is_some();
    }
    Int, Zero {
        ArrayLength(Any) => array(call)?.len() as i32;
    }
    Text, Null {
        Stringify(Any) => call.value(0).json();
        stringify(Any) => call.value(0).json();
        join(Any, Text) => join(&array(call)?, call.text(1)?)?;
    }
    Untyped, Null {
        Parse(Text) => parsed(call)?;
        Select(Any, PATH; More) => select(call, &parsed(call)?.json(), 1)?;
        parse(Text; Any) => rewritten(call, call.value(1) == true.into(), &[])?;
        select(Any, PATH; More) => {
            let has_flag = matches!(call.value(1), Value::Bool(_));
            select(call, &rewritten(call, call.value(1) != false.into(), &[])?.json(), 1 + usize::from(has_flag))?
        };
        drop(Any, Text; More) => {
            rewritten(call, false, &(1..call.count()).map(|index| call.text(index)).collect::<Result<Vec<_>>>()?)?
        };
        keysToLower(Any) => rewritten(call, true, &[])?;
    }
};

fn is_valid(value: &Value) -> bool {
    value.as_str().is_none_or(|text| json::is_valid(text.as_bytes()))
}

/// The first argument, and of text what it says. Bad text counts as null.
fn parsed<'a>(call: &Call<'a>) -> Result<Value<'a>> {
    match call.present(0)? {
        Value::Text(Cow::Borrowed(text)) => {
            whole_value(text).and_then(|found| Value::from_json(text, &found)).map_err(|_| Stop::Null)
        }
        other => Ok(other),
    }
}

fn array(call: &Call) -> Result<Arc<[Value<'static>]>> {
    call.present(0)?;
    maybe(parsed(call))?.unwrap_or_default().items().ok_or_else(|| wrong(&call.value(0), "a JSON array"))
}

/// A path that finds nothing gives null.
fn select(call: &Call, json: &str, first: usize) -> Result<Value<'static>> {
    let found = |index| Ok(call.prepared::<JsonPath>(index)?.select(json).unwrap_or_default());
    if call.count() <= first + 1 {
        return found(first);
    }
    let all = (first..call.count()).map(found).collect::<Result<Vec<_>>>()?;
    Ok(Value::Json(list_of(all)?.json().into()))
}

/// The first argument without some keys, and perhaps with the others in lower case, at every depth.
fn rewritten(call: &Call, lowers: bool, dropped: &[&str]) -> Result<Value<'static>> {
    fn copy(scanner: &mut Scanner, lowers: bool, dropped: &[&str], out: &mut Vec<u8>) -> json::Result<()> {
        let (text, open) = (scanner.text, scanner.peek()?);
        let close = match open {
            b'{' => b'}',
            b'[' => b']',
            _ => return scanner.value().map(|value| out.extend_from_slice(&text[value.span])),
        };
        out.push(open);
        scanner.sequence(open, close, |scanner| {
            if open == b'{' {
                let key = scanner.key()?.string(text)?;
                let key = String::from_utf8_lossy(&key);
                if dropped.contains(&&*key) {
                    return scanner.value().map(drop);
                }
                json::push_string(if lowers { key.to_lowercase().into() } else { key }.as_bytes(), out);
                out.push(b':');
            }
            copy(scanner, lowers, dropped, out).map(|()| out.push(b','))
        })?;
        out.pop_if(|last| *last == b',');
        out.push(close);
        Ok(())
    }
    let not_json = || wrong(&call.value(0), "JSON");
    let (value, mut out) = (maybe(parsed(call))?.ok_or_else(not_json)?, Vec::new());
    if !matches!(value, Value::Json(_) | Value::List(_) | Value::Record(_)) {
        return Ok(value.into_owned());
    }
    copy(&mut Scanner::new(value.json().as_bytes(), 0), lowers, dropped, &mut out).map_err(|_| not_json())?;
    Ok(Value::Json(String::from_utf8(out)?.into()))
}
