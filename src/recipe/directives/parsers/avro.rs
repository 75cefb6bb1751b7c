//! `parse-as-avro-file`

use std::sync::Arc;

use bytes::Bytes;

use crate::decode::{Format, ReadOptions, Whole, read_whole};
use crate::recipe::data::{Found, Frame, Value, from_array};
use crate::recipe::definition::{Definition, Slot, Use};
use crate::recipe::limits::BATCH_BYTES;
use crate::schema::{Column, Rules, Type};

pub(super) fn definition() -> Definition {
    Definition::on_column(
        "parse-as-avro-file",
        Slot::column("column", Use::Reads),
        "Replaces the whole row by the records in the bytes of an Avro file. Nested fields are named `outer_inner`.",
        "parse-as-avro-file :body",
        parse,
    )
}

fn parse(frame: &mut Frame, column: &str) {
    let Some(values) = frame.get(column) else { return };
    let (mut found, mut rows) = (Found::default(), Vec::new());
    for (row, value) in values.iter().enumerate() {
        let file = match value {
            Value::Bytes(bytes) => read(&bytes),
            Value::Null => {
                rows.push(row as u32);
                continue;
            }
            other => Err(other.is_not("bytes; set [read] format = \"blob\"")),
        };
        let Ok(file) = file.map_err(|message| frame.bad(row, message)) else { continue };
        if file.rows.iter().all(|piece| piece.batch.num_rows() == 0) {
            frame.warn("the Avro file has no records".into());
        }
        for batch in file.rows.iter().map(|piece| &piece.batch) {
            let columns = file.schema.columns.iter().zip(batch.columns());
            let columns: Vec<_> = columns.map(|(column, array)| (column, from_array(column, array))).collect();
            for index in 0..batch.num_rows() {
                let mut set = |name: &str, value: Value| found.set_named(rows.len(), name, value);
                columns.iter().for_each(|(column, values)| flatten(column, &column.name, values.get(index), &mut set));
                rows.push(row as u32);
            }
        }
    }
    frame.retain_columns(|_| false);
    frame.repeat_rows(rows);
    frame.add_found(found);
}

fn read(bytes: &[u8]) -> Result<Whole, String> {
    let rules = Rules { infer: false, ..Rules::default() };
    let options = ReadOptions { format: Some(Format::Avro), rules, ..ReadOptions::default() };
    if !bytes.starts_with(b"Obj\x01") {
        return Err("the bytes are not an Avro file".into());
    }
    read_whole("value.avro", Arc::new(Bytes::copy_from_slice(bytes)), options, BATCH_BYTES)
        .map_err(|reason| reason.to_string())
}

fn flatten(column: &Column, name: &str, value: Value, set: &mut dyn FnMut(&str, Value)) {
    match (column.kind, &value) {
        (Type::Struct, _) => {
            let fields = if let Value::Record(fields) = &value { &fields[..] } else { &[] };
            for (index, child) in column.children.iter().enumerate() {
                let value = fields.get(index).map(|(_, value)| value.borrowed()).unwrap_or_default();
                flatten(child, &format!("{name}_{}", child.name), value, set);
            }
        }
        (_, Value::List(_) | Value::Record(_)) => set(name, value.json().into()),
        _ => set(name, value),
    }
}
