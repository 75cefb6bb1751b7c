//! BigQuery's schemas and values, as its REST API writes them in JSON.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::civil;
use serde_json::Value;

use crate::store::query::column::{Column, Kind, days_since_1970};

/// From the `fields` of a schema or a record.
pub(super) fn columns(fields: &Value) -> Vec<(String, Kind)> {
    let column = |field: &Value| {
        let kind = if field["mode"] == "REPEATED" { Kind::List(Box::new(kind(field))) } else { kind(field) };
        (field["name"].as_str().unwrap_or_default().to_owned(), kind)
    };
    fields.as_array().into_iter().flatten().map(column).collect()
}

/// Whether the field or one of its members has times to the picosecond, which the API would cut to microseconds.
pub(super) fn is_too_precise(field: &Value) -> bool {
    number(&field["timestampPrecision"]).is_some_and(|digits| digits > 6)
        || field["fields"].as_array().is_some_and(|members| members.iter().any(is_too_precise))
}

/// Whole numbers come as text.
pub(super) fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn kind(field: &Value) -> Kind {
    let declared =
        number(&field["precision"]).map(|precision| Kind::decimal(precision, number(&field["scale"]).unwrap_or(0)));
    match field["type"].as_str().unwrap_or_default() {
        "BOOLEAN" | "BOOL" => Kind::Bool,
        "INTEGER" | "INT64" => Kind::Int,
        "FLOAT" | "FLOAT64" => Kind::Float,
        "NUMERIC" => declared.unwrap_or(Kind::Decimal(38, 9)),
        "BIGNUMERIC" => declared.unwrap_or(Kind::Digits),
        "DATE" => Kind::Date,
        "TIME" => Kind::Time,
        "DATETIME" => Kind::Timestamp,
        "TIMESTAMP" => Kind::Instant,
        "BYTES" => Kind::Bytes,
        "JSON" => Kind::Json,
        "RECORD" | "STRUCT" => Kind::Struct(columns(&field["fields"])),
        _ => Kind::Text,
    }
}

/// A cell is `{"v": value}`. A record's value is `{"f": [cells]}`, and a repeated one is a list of cells.
pub(super) fn push(cell: &Value, column: &mut Column) -> Result<(), String> {
    let unknown = || "BigQuery sent a value in an unknown form".to_owned();
    match (cell.get("v").ok_or_else(unknown)?, &column.kind) {
        (Value::Null, _) => column.push_null(),
        (Value::Array(items), Kind::List(_)) => {
            items.iter().try_for_each(|item| push(item, &mut column.children[0]))?;
            column.end_value();
        }
        (record, Kind::Struct(_)) => {
            column.children.iter_mut().enumerate().try_for_each(|(index, member)| push(&record["f"][index], member))?;
            column.end_value();
        }
        (Value::String(text), Kind::Decimal(..) | Kind::Digits) => column.push_digits(text)?,
        (Value::String(text), _) => push_text(text, column).ok_or_else(unknown)?,
        _ => return Err(unknown()),
    }
    Ok(())
}

fn push_text(text: &str, column: &mut Column) -> Option<()> {
    match column.kind {
        Kind::Bool => column.push(u8::from(text.parse::<bool>().ok()?)),
        // A timestamp is in microseconds, as `useInt64Timestamp` asks.
        Kind::Int | Kind::Instant => column.push(text.parse::<i64>().ok()?),
        Kind::Float => column.push(text.parse::<f64>().ok()?),
        Kind::Date => column.push(days_since_1970(text.parse().ok()?)),
        Kind::Time => {
            column.push(text.parse::<civil::Time>().ok()?.duration_since(civil::Time::MIN).as_micros() as i64)
        }
        Kind::Timestamp => {
            let since_1970 = text.parse::<civil::DateTime>().ok()?.duration_since(civil::date(1970, 1, 1).into());
            column.push(since_1970.as_micros() as i64);
        }
        Kind::Bytes => column.push_bytes(&BASE64_STANDARD.decode(text).ok()?),
        Kind::Text | Kind::Json => column.push_bytes(text.as_bytes()),
        _ => return None,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn picoseconds_are_found_at_any_depth() {
        let record = |digits| json!({ "fields": [{ "type": "TIMESTAMP", "timestampPrecision": digits }] });
        assert_eq!(["6", "12"].map(|digits| super::is_too_precise(&record(digits))), [false, true]);
    }
}
