//! `parse-as-excel`

use std::collections::BTreeMap;

use arrow::array::Int64Array;
use bytes::Bytes;

use crate::decode::{Displayed, DisplayedCell as Cell, column_letters, displayed_cells};
use crate::recipe::data::{Found, Frame, Value, Vector, Width};
use crate::recipe::definition::{Action, Definition, Kind, Slot, Use};
use crate::schema::UniqueNames;

const COUNTERS: [&str; 2] = ["fwd", "bkd"];

pub(super) fn definition() -> Definition {
    Definition::new(
        "parse-as-excel",
        [
            Slot::column("column", Use::Reads),
            Slot::text("sheet").optional(),
            Slot::new("header", Kind::Boolean).optional(),
        ],
        "Replaces the bytes of an xlsx by a sheet's rows, as text, counted in `fwd` and `bkd`. `sheet` is a name, or an index from 0.",
        "parse-as-excel :body 'Stock' true",
        |args| {
            let (column, sheet) = (args.string("column"), args.optional("sheet").unwrap_or("0".into()));
            let has_header = args.flag("header") == Some(true);
            Action::each(move |frame| parse(frame, &column, &sheet, has_header))
        },
    )
}

fn parse(frame: &mut Frame, column: &str, sheet: &str, has_header: bool) {
    let Some(values) = frame.remove(column) else { return };
    let (mut found, mut rows, mut counters) = (Found::default(), Vec::new(), Vec::new());
    for (row, value) in values.iter().enumerate() {
        let cells = match value {
            Value::Bytes(bytes) => displayed_cells(Bytes::copy_from_slice(&bytes), sheet),
            Value::Null => {
                rows.push(row as u32);
                counters.push([None; 2]);
                continue;
            }
            other => Err(other.is_not("bytes; set [read] format = \"blob\"")),
        };
        let Ok(cells) = cells.map_err(|message| frame.bad(row, message)) else { continue };
        if cells.iter().any(|(_, cell)| matches!(cell, Displayed::Computed)) {
            frame.warn(
                "formulas and errors read as empty text; [read] format = \"excel\" gives a formula's value".into(),
            );
        }
        let count = add_sheet(&cells, has_header, rows.len(), &mut found);
        if count == 0 {
            frame.warn("the sheet has no rows".into());
        }
        rows.resize(rows.len() + count as usize, row as u32);
        counters.extend((0..count).map(|index| [Some(index + i64::from(has_header)), Some(count - 1 - index)]));
    }
    frame.repeat_rows(rows);
    move_behind(frame, &mut found);
    for (index, name) in COUNTERS.into_iter().enumerate() {
        frame.put(name, Vector::Integer(Int64Array::from_iter(counters.iter().map(|pair| pair[index])), Width::Int));
    }
    frame.add_found(found);
}

fn text_of(cell: &Displayed) -> Value<'_> {
    match cell {
        Displayed::Text(text) => text.as_str().into(),
        Displayed::Number(number) => Value::from(*number).text().into_owned().into(),
        Displayed::Computed => "".into(),
    }
}

/// Gives the number of rows.
fn add_sheet(cells: &[Cell], has_header: bool, first_row: usize, found: &mut Found) -> i64 {
    let is_blank = |(_, cell): &Cell| matches!(cell, Displayed::Text(text) if text.trim().is_empty());
    let mut rows = cells.chunk_by(|first, second| first.0.0 == second.0.0).filter(|row| !row.iter().all(is_blank));
    let mut names: BTreeMap<_, _> = rows.clone().flatten().map(|((_, column), _)| (*column, String::new())).collect();
    let header = if has_header { rows.next() } else { None };
    names.extend(header.into_iter().flatten().map(|((_, column), cell)| (*column, text_of(cell).text().into_owned())));
    for (column, name) in names.iter_mut().filter(|(_, name)| name.trim().is_empty()) {
        *name = column_letters(*column);
    }
    let unique = UniqueNames::for_header(COUNTERS.into_iter().chain(names.values().map(String::as_str)));
    let columns: BTreeMap<_, _> =
        names.keys().zip(&unique[COUNTERS.len()..]).map(|(at, name)| (*at, found.column(name))).collect();
    let add = |(row, cells): (usize, &[Cell])| {
        cells.iter().for_each(|((_, column), cell)| found.set(row, columns[column], text_of(cell)))
    };
    (first_row..).zip(rows).map(add).count() as i64
}

/// The frame's own columns follow the sheet's. One that the sheet also has stays, to fill that column's gaps.
fn move_behind(frame: &mut Frame, found: &mut Found) {
    for own in frame.columns().cloned().collect::<Vec<_>>() {
        let width = found.width();
        if !COUNTERS.iter().any(|name| own.name.eq_ignore_ascii_case(name)) && found.column(&own.name) == width {
            own.values.iter().enumerate().for_each(|(row, value)| found.set(row, width, value));
            frame.remove(&own.name);
        }
    }
}
