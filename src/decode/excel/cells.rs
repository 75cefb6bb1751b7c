//! A sheet's values as cells in machine notation.

use calamine::{DataRef, ExcelDateTime};

use crate::decode::grid::Cell;
use crate::schema::Origin;
use crate::values::calendar::{SECONDS_PER_DAY, days_from_date};
use crate::values::moment::{Moment, MomentKind};
use crate::values::render::{push_float, push_integer, push_moment};

const MILLIS_PER_DAY: i64 = SECONDS_PER_DAY * 1000;
/// The day after 31 December 9999.
const END_OF_DATES: f64 = 2_958_466.0;

pub(super) fn is_empty(value: &DataRef) -> bool {
    match value {
        DataRef::Empty | DataRef::Error(_) => true,
        DataRef::String(text) => text.is_empty(),
        DataRef::SharedString(text) => text.is_empty(),
        _ => false,
    }
}

/// Appends the value's text.
pub(super) fn cell(value: &DataRef, text: &mut Vec<u8>) -> Cell {
    let is_string = matches!(value, DataRef::String(_) | DataRef::SharedString(_));
    Cell::append(text, 0, if is_string { Origin::String } else { Origin::Typed }, |out| match value {
        DataRef::String(text) | DataRef::DateTimeIso(text) => out.extend_from_slice(text.as_bytes()),
        DataRef::SharedString(text) => out.extend_from_slice(text.as_bytes()),
        DataRef::Int(value) => push_integer(*value, out),
        DataRef::Float(value) => push_number(*value, out),
        DataRef::Bool(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
        DataRef::DateTime(value) => match moment(value) {
            Some(moment) => push_moment(moment, out),
            None => push_number(value.as_f64(), out),
        },
        // An ods file writes a time of day as a duration too.
        DataRef::DurationIso(text) => match Moment::parse_duration(text.as_bytes()) {
            Some(span) if (0..SECONDS_PER_DAY).contains(&span.seconds) => {
                push_moment(Moment { kind: MomentKind::Time, ..span }, out)
            }
            _ => out.extend_from_slice(text.as_bytes()),
        },
        DataRef::Empty | DataRef::Error(_) => {}
    })
}

/// A sheet holds every number as a float, so a whole one is an integer.
fn push_number(value: f64, out: &mut Vec<u8>) {
    let whole = value as i64;
    if whole as f64 == value && whole.unsigned_abs() <= 1 << 53 {
        push_integer(whole, out)
    } else {
        push_float(value, out)
    }
}

fn moment(value: &ExcelDateTime) -> Option<Moment> {
    let serial = Some(value.as_f64()).filter(|serial| serial.abs() < END_OF_DATES)?;
    // Spreadsheets keep milliseconds; the digits after them are the float's noise.
    let millis = (serial * MILLIS_PER_DAY as f64).round() as i64;
    if value.is_duration() || millis < MILLIS_PER_DAY {
        let kind = if value.is_duration() { MomentKind::Duration } else { MomentKind::Time };
        return (value.is_duration() || millis >= 0).then(|| Moment::from_ticks(kind, millis, 1000));
    }
    let (year, month, day, hour, ..) = value.to_ymd_hms_milli();
    let time = millis % MILLIS_PER_DAY;
    let rounded_to_next_day = time == 0 && hour > 0;
    let days = i64::from(days_from_date(year.into(), month.into(), day.into())?) + i64::from(rounded_to_next_day);
    Some(Moment::from_ticks(
        if time == 0 { MomentKind::Date } else { MomentKind::Timestamp },
        days * MILLIS_PER_DAY + time,
        1000,
    ))
}

/// `B7` for row 6 and column 1.
pub(super) fn reference((row, column): (u32, u32)) -> String {
    let letters = std::iter::successors(Some(column), |rest| (rest / 26).checked_sub(1))
        .map(|rest| char::from(b'A' + (rest % 26) as u8));
    format!("{}{}", letters.collect::<Vec<_>>().into_iter().rev().collect::<String>(), u64::from(row) + 1)
}
