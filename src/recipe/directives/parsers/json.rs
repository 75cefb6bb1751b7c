//! `parse-as-json` and `json-path`

use std::borrow::Cow;

use super::spread::{Spreader, depth, depth_slot};
use crate::recipe::data::{Frame, Value};
use crate::recipe::definition::{Action, Definition, Slot, Use};
use crate::recipe::json_path::{JsonPath, not_json, whole_value};
use crate::values::json::Scanner;

pub(super) fn definition() -> Definition {
    Definition::new(
        "parse-as-json",
        [Slot::column("column", Use::Text), depth_slot()],
        "Replaces a JSON object by the columns `column_key`, down to a depth, and an array by a row for each element.",
        "parse-as-json :body 1",
        |args| {
            let (column, depth) = (args.string("column"), depth(args)?);
            Action::each(move |frame| parse(frame, &column, depth))
        },
    )
}

pub(super) fn path_definition() -> Definition {
    Definition::new(
        "json-path",
        [Slot::column("source", Use::Text), Slot::column("target", Use::Writes), Slot::text("path")],
        "Puts what a JSONPath selects: one value, or a JSON array where the path could match several.",
        "json-path :body :first_sku '$.items[0].sku'",
        |args| {
            let (source, target) = (args.string("source"), args.string("target"));
            let path = JsonPath::parse(&args.string("path"))?;
            Action::each(move |frame| {
                let values = frame.get_or_nulls(&source);
                let selected =
                    frame.map(&values, |value| document(value)?.map_or(Ok(Value::Null), |text| path.select(&text)));
                frame.put(&target, selected);
            })
        },
    )
}

/// Lists and records count as JSON, since that is what the reader makes of a JSON file's nested values.
fn document(value: Value<'_>) -> Result<Option<Cow<'_, str>>, String> {
    match value {
        Value::Null => Ok(None),
        Value::Text(text) | Value::Json(text) => Ok(Some(text)),
        Value::List(_) | Value::Record(_) => Ok(Some(value.json().into())),
        other => Err(other.is_not("text or JSON")),
    }
}

fn parse(frame: &mut Frame, column: &str, depth: usize) {
    let Some(values) = frame.remove(column) else { return };
    let (mut spreader, mut rows, mut has_scalar) = (Spreader::new(depth), Vec::with_capacity(frame.len()), false);
    for (row, value) in values.iter().enumerate() {
        let first = rows.len();
        let opened = document(value).and_then(|text| {
            let Some(text) = text else { return Ok(()) };
            let mut scanner = Scanner::new(text.as_bytes(), 0);
            match scanner.peek() {
                Err(_) => Ok(()),
                Ok(b'{') => return spreader.spread(first, column, &text),
                Ok(b'[') => whole_value(&text).and_then(|_| {
                    scanner.array(|element| {
                        spreader.found.set_named(rows.len(), column, Value::from_json(&text, &element)?);
                        rows.push(row as u32);
                        Ok(())
                    })
                }),
                Ok(_) => whole_value(&text).map(|_| has_scalar |= text.trim() != "null"),
            }
            .map_err(|error| not_json(&text, error))
        });
        if let Err(message) = opened {
            frame.bad(row, message);
        }
        rows.extend((rows.len() == first).then_some(row as u32));
    }
    if has_scalar {
        frame.warn("a value is neither an object nor an array, so it gave nulls".into());
    }
    frame.repeat_rows(rows);
    frame.add_found(spreader.found);
}
