//! A typed format's arrays into the planned type. Most are right as they are; the rest go through their text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, new_null_array};
use arrow::compute::{max, min};
use arrow::datatypes::{DataType, Field, Int64Type, TimeUnit, UInt64Type};

use super::normalise::with_entries;
use super::{Reading, from_cells, owning_row};
use crate::decode::grid::{Cell, Cells};
use crate::schema::{Evidence, Findings, Origin, Seen, Type};
use crate::values::moment::MomentKind;
use crate::values::render;

/// Takes a normalised array. Values that do not fit become null, and their rows are added to `misfits`.
pub(in crate::decode) fn from_array(
    field: &Field,
    array: &ArrayRef,
    reading: &Reading,
    evidence: &mut Evidence,
    misfits: &mut Vec<usize>,
) -> ArrayRef {
    observe(field, array, evidence);
    conform(field, array, reading, evidence, misfits)
}

fn children(array: &ArrayRef) -> Vec<(&Field, &ArrayRef)> {
    let structure = match array.data_type() {
        DataType::List(item) => return vec![(item, array.as_list::<i32>().values())],
        DataType::Struct(_) => array.as_struct(),
        DataType::Map(..) => array.as_map().entries(),
        _ => return Vec::new(),
    };
    structure.fields().iter().map(AsRef::as_ref).zip(structure.columns()).collect()
}

fn observe(field: &Field, array: &ArrayRef, evidence: &mut Evidence) {
    let moment = |kind, unit: &TimeUnit| {
        Seen::moment(kind, *unit == TimeUnit::Nanosecond) | Seen::CLEAR_MOMENT | Seen::NOT_NUMBER
    };
    let mut integers = |least: Option<i128>, most: Option<i128>| {
        evidence.add_integers(least.unwrap_or(0), most.unwrap_or(0));
        Seen::empty()
    };
    let seen = match array.data_type() {
        DataType::Null => Seen::empty(),
        DataType::Int64 => integers(
            min(array.as_primitive::<Int64Type>()).map(i128::from),
            max(array.as_primitive::<Int64Type>()).map(i128::from),
        ),
        DataType::UInt64 => integers(None, max(array.as_primitive::<UInt64Type>()).map(i128::from)),
        DataType::Float64 => return evidence.add_floats(),
        &DataType::Decimal128(precision, scale) => {
            return evidence.add_decimals(precision.into(), scale.unsigned_abs().into());
        }
        DataType::Boolean => (Seen::TEXT | Seen::BARE) - Seen::NOT_BOOL,
        DataType::Binary => Seen::TEXT | Seen::BYTES,
        DataType::Date32 => moment(MomentKind::Date, &TimeUnit::Second),
        DataType::Time64(unit) => moment(MomentKind::Time, unit),
        DataType::Duration(unit) => moment(MomentKind::Duration, unit),
        DataType::Timestamp(unit, None) => moment(MomentKind::Timestamp, unit),
        DataType::Timestamp(unit, Some(_)) => moment(MomentKind::Instant, unit),
        DataType::List(_) => Seen::LIST,
        DataType::Struct(_) => Seen::STRUCT,
        DataType::Map(..) => Seen::MAP,
        _ if render::is_json(field) => Seen::JSON,
        _ => Seen::TEXT,
    };
    evidence.seen |= seen;
    for (field, child) in children(array) {
        observe(field, child, evidence.child(field.name()));
    }
}

fn conform(
    field: &Field,
    array: &ArrayRef,
    reading: &Reading,
    evidence: &mut Evidence,
    misfits: &mut Vec<usize>,
) -> ArrayRef {
    let (column, wanted) = (reading.column, reading.column.data_type());
    let has_null_values = reading.spelling.null_values.is_some() && !wanted.is_nested() && column.kind != Type::Bytes;
    if *array.data_type() == wanted && render::is_json(field) == (column.kind == Type::Json) && !has_null_values {
        return array.clone();
    }
    let offsets = match (array.data_type(), column.kind) {
        (DataType::Struct(_), Type::Struct) => None,
        (DataType::List(_), Type::List) => Some(array.as_list::<i32>().offsets()),
        (DataType::Map(..), Type::Map) => Some(array.as_map().offsets()),
        _ => return through_text(field, array, reading, evidence, misfits),
    };
    let parts = children(array);
    let mut inner = Vec::new();
    let convert = |planned: &crate::schema::Column| match parts.iter().find(|(field, _)| *field.name() == planned.name)
    {
        Some((field, part)) => conform(field, part, &reading.child(planned), &mut Evidence::default(), &mut inner),
        None => new_null_array(&planned.data_type(), array.len()),
    };
    let mut arrays: Vec<_> = column.children.iter().map(convert).collect();
    for (_, unplanned) in
        parts.iter().filter(|(field, _)| column.children.iter().all(|planned| planned.name != *field.name()))
    {
        inner.extend((0..unplanned.len()).filter(|row| unplanned.is_valid(*row)));
    }
    misfits.extend(
        inner.into_iter().filter_map(|index| offsets.map_or(Some(index), |offsets| owning_row(offsets, index))),
    );
    let (fields, nulls) = (column.child_fields(), array.nulls().cloned());
    match offsets {
        None => Arc::new(StructArray::new(fields, arrays, nulls)),
        Some(offsets) if column.kind == Type::List => {
            Arc::new(ListArray::new(fields[0].clone(), offsets.clone(), arrays.remove(0), nulls))
        }
        // A key that did not fit is null, which no map may have.
        Some(_) => with_entries(array.as_map(), fields, arrays).unwrap_or_else(|_| {
            misfits.extend(0..array.len());
            new_null_array(&wanted, array.len())
        }),
    }
}

fn through_text(
    field: &Field,
    array: &ArrayRef,
    reading: &Reading,
    evidence: &mut Evidence,
    misfits: &mut Vec<usize>,
) -> ArrayRef {
    let origin = match array.data_type() {
        nested if nested.is_nested() || render::is_json(field) => Origin::Nested,
        DataType::Utf8 | DataType::Binary if reading.declared => Origin::String,
        DataType::Utf8 | DataType::Binary => Origin::Verbatim,
        _ => Origin::Typed,
    };
    let (render, nulls) = (render::text(field, array.as_ref()), array.logical_nulls());
    // Bytes that are wanted as something else are read as the text that they spell.
    let binary = array.as_binary_opt::<i32>().filter(|_| reading.column.kind != Type::Json);
    let mut text = Vec::new();
    let cell = |row| match binary {
        _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Cell::ABSENT,
        Some(binary) if std::str::from_utf8(binary.value(row)).is_err() => {
            misfits.push(row);
            Cell::ABSENT
        }
        Some(binary) => Cell::append(&mut text, 0, origin, |text| text.extend_from_slice(binary.value(row))),
        None => Cell::append(&mut text, 0, origin, |text| render(row, text)),
    };
    let cells: Vec<_> = (0..array.len()).map(cell).collect();
    let mut findings = Findings::default();
    let array = from_cells(Cells::new(&text, &cells), reading, &mut findings, misfits);
    // Otherwise the array's own type is the evidence.
    if origin == Origin::String {
        evidence.merge(&findings.full);
    }
    array
}
