//! Directives that remove rows for their nulls, or make rows of lists.

use arrow::array::BooleanArray;

use crate::recipe::data::{Builder, Frame, Value, Vector};
use crate::recipe::definition::Use::{Passes, Reads};
use crate::recipe::definition::{Definition, Slot};

pub(super) fn definitions() -> Vec<Definition> {
    vec![
        Definition::on_columns(
            "drop-nulls",
            Slot::columns("column", Reads).optional(),
            "Removes the rows that have a null in any of the columns, or in any column at all.",
            "drop-nulls :sku,:quantity",
            |frame, names| {
                let columns = chosen(frame, names);
                keep_rows(frame, |row| columns.iter().all(|values| !values.get(row).is_null()));
            },
        ),
        Definition::on_columns(
            "filter-empty-or-null",
            Slot::columns("column", Reads),
            "Removes the rows in which all of the columns are null. Empty text is a value.",
            "filter-empty-or-null :phone,:email",
            |frame, names| {
                let columns: Vec<_> = names.iter().filter_map(|name| frame.get(name)).collect();
                if !columns.is_empty() {
                    keep_rows(frame, |row| columns.iter().any(|values| !values.get(row).is_null()));
                }
            },
        ),
        Definition::on_columns(
            "flatten",
            Slot::columns("column", Passes),
            "Makes a row of each item of lists and JSON arrays, which go side by side.",
            "flatten :sizes,:prices",
            flatten,
        ),
    ]
}

/// All columns if none is named. A missing one makes the rows bad, since a slip in its name would remove them.
pub(super) fn chosen(frame: &mut Frame, names: &[String]) -> Vec<Vector> {
    match names {
        [] => frame.columns().map(|column| column.values.clone()).collect(),
        _ => names.iter().map(|name| frame.require(name)).collect(),
    }
}

pub(super) fn keep_rows(frame: &mut Frame, keep: impl FnMut(usize) -> bool) {
    frame.retain_rows(&BooleanArray::new(arrow::buffer::BooleanBuffer::collect_bool(frame.len(), keep), None));
}

fn flatten(frame: &mut Frame, names: &[String]) {
    let mut columns: Vec<(&String, Vector)> = Vec::new();
    for name in names {
        // A column with a twin has no lists, so it is repeated like the others.
        columns.extend(frame.named(name).filter(|own| own.twin.is_none()).map(|own| (name, own.values.clone())));
    }
    let (mut rows, mut flat) = (Vec::new(), columns.iter().map(|_| Builder::default()).collect::<Vec<_>>());
    for row in 0..frame.len() {
        let cells: Vec<_> = columns.iter().map(|(_, values)| values.get(row)).collect();
        let lists: Vec<_> = cells.iter().map(Value::items).collect();
        let count = lists.iter().flatten().map(|items| items.len()).max().unwrap_or(0).max(1);
        let repeated: usize =
            cells.iter().zip(&lists).filter(|(_, list)| list.is_none()).map(|(cell, _)| cell.bytes()).sum();
        if repeated * count + flat.iter().map(Builder::bytes).sum::<usize>() > crate::recipe::limits::BATCH_BYTES {
            return frame.hold(row, crate::recipe::limits::too_large());
        }
        rows.extend(std::iter::repeat_n(row as u32, count));
        for ((cell, list), out) in cells.iter().zip(lists).zip(&mut flat) {
            match list {
                Some(items) => items.iter().for_each(|item| out.push(item.borrowed())),
                None => (0..count).for_each(|_| out.push(cell.borrowed())),
            }
            out.pad_to(rows.len());
        }
    }
    for (name, _) in &columns {
        frame.pass_on(name, |frame, _, _| Vector::nulls(frame.len()));
    }
    frame.repeat_rows(rows);
    for ((name, _), values) in columns.iter().zip(flat) {
        let values = values.finish();
        frame.pass_on(name, |_, _, _| values.clone());
    }
}
