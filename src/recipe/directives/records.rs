//! Directives that put columns together as a record, as CSV or as JSON.

use std::fmt::Write;

use super::cells::written_by_row;
use crate::recipe::data::{Found, Frame, Value, Vector};
use crate::recipe::definition::Use::{Reads, Writes};
use crate::recipe::definition::{Action, Definition, Slot};
use crate::recipe::limits::VALUE_BYTES;
use crate::schema::{Type, name_key};

pub(super) fn definitions() -> Vec<Definition> {
    let target_and_columns = || [Slot::column("target", Writes), Slot::columns("column", Reads)];
    vec![
        Definition::new(
            "create-record",
            target_and_columns(),
            "Puts a record of the columns, without those that are null.",
            "create-record :address :street,:town",
            |args| {
                let (target, names) = (args.string("target"), args.list("column"));
                Action::each(move |frame| {
                    let columns = listed(frame, &names);
                    let records = frame.build(|row| record(&columns, row, |_| true));
                    frame.put(&target, records);
                })
            },
        ),
        Definition::on_column(
            "flatten-record",
            Slot::columns("column", Reads),
            "Adds `column_field` for each field of a record.",
            "flatten-record :address",
            flatten,
        ),
        Definition::on_column(
            "write-as-csv",
            Slot::column("target", Writes),
            "Puts the whole row as a line of CSV.",
            "write-as-csv :line",
            |frame, target| write_rows(frame, target, push_csv),
        ),
        Definition::on_column(
            "write-as-json-map",
            Slot::column("target", Writes),
            "Puts the whole row as JSON text, without its nulls.",
            "write-as-json-map :json",
            |frame, target| write_rows(frame, target, push_json),
        ),
        Definition::new(
            "write-as-json-object",
            target_and_columns(),
            "Puts a JSON object of those of the columns that are numbers, text or JSON.",
            "write-as-json-object :item :sku,:quantity",
            |args| {
                let (target, names) = (args.string("target"), args.list("column"));
                Action::each(move |frame| write_object(frame, &target, &names))
            },
        ),
    ]
}

type Columns = [(String, Vector)];

/// Those that exist, each once.
fn listed(frame: &Frame, names: &[String]) -> Vec<(String, Vector)> {
    let mut seen = foldhash::HashSet::default();
    let names = names.iter().filter(|name| seen.insert(name_key(name)));
    names.filter_map(|name| Some((name.clone(), frame.get(name)?))).collect()
}

fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > VALUE_BYTES {
        return Err(format!("the value is larger than {} MiB, which is the limit", VALUE_BYTES >> 20));
    }
    Ok(())
}

fn record(columns: &Columns, row: usize, mut takes: impl FnMut(&Value) -> bool) -> Result<Value<'static>, String> {
    let fields = columns.iter().map(|(name, values)| (name, values.get(row)));
    let fields = fields.filter(|(_, value)| !value.is_null() && takes(value));
    let record = Value::Record(fields.map(|(name, value)| (name.clone(), value.into_owned())).collect());
    check_size(record.bytes()).map(|()| record)
}

fn flatten(frame: &mut Frame, column: &str) {
    let (values, mut found) = (frame.get_or_nulls(column), Found::default());
    for (row, value) in values.iter().enumerate() {
        match value {
            Value::Record(fields) => fields
                .iter()
                .for_each(|(name, value)| found.set_named(row, &format!("{column}_{name}"), value.borrowed())),
            Value::Null => {}
            other => frame.bad(row, other.is_not("a record")),
        }
    }
    frame.add_found(found);
}

fn write_rows(frame: &mut Frame, target: &str, write: fn(&Columns, usize, &mut String) -> Result<(), String>) {
    let columns: Vec<_> = frame.columns().map(|column| (column.name.clone(), column.values.clone())).collect();
    let lines =
        written_by_row(frame, |row, out| write(&columns, row, out).and_then(|()| check_size(out.len())).map(|()| true));
    frame.put(target, lines);
}

fn push_csv(columns: &Columns, row: usize, out: &mut String) -> Result<(), String> {
    for (index, (_, values)) in columns.iter().enumerate() {
        out.extend((index > 0).then_some(','));
        let value = values.get(row);
        match value.text() {
            _ if value.is_null() => {}
            text if text.contains([',', '"', '\r', '\n']) => out.extend(["\"", &text.replace('"', "\"\""), "\""]),
            text => out.push_str(&text),
        }
    }
    Ok(())
}

/// Wrangler also escapes what has a meaning in HTML or JavaScript. In JSON, that occurs only inside strings.
fn push_json(columns: &Columns, row: usize, out: &mut String) -> Result<(), String> {
    record(columns, row, |_| true)?
        .json()
        .chars()
        .try_for_each(|letter| match letter {
            '<' | '>' | '&' | '=' | '\'' | '\u{2028}' | '\u{2029}' => write!(out, "\\u{:04x}", u32::from(letter)),
            _ => out.write_char(letter),
        })
        .map_err(|error| error.to_string())
}

fn write_object(frame: &mut Frame, target: &str, names: &[String]) {
    let (columns, mut left_out) = (listed(frame, names), None);
    let mut takes = |value: &Value| {
        let is_taken = matches!(
            value,
            Value::Integer(..) | Value::Float(..) | Value::Decimal(_) | Value::Text(_) | Value::Json(_)
        );
        left_out = left_out.or((!is_taken).then(|| value.type_name()));
        is_taken
    };
    let objects = frame.build(|row| Ok(Value::Json(record(&columns, row, &mut takes)?.json().into())));
    frame.put(target, objects.or_typed(Type::Json));
    if let Some(kind) = left_out {
        frame.warn(format!("values of the type {kind} are left out; use `set-type` to make them strings first"));
    }
}
