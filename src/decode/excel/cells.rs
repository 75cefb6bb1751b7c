//! A sheet's values as cells in machine notation.

use calamine::{DataRef, Dimensions, ExcelDateTime};

use crate::decode::grid::Cell;
use crate::decode::limits::COLUMNS;
use crate::schema::Origin;
use crate::values::calendar::{SECONDS_PER_DAY, days_from_date};
use crate::values::moment::{Moment, MomentKind};
use crate::values::render::{push_float, push_integer, push_moment};

const MILLIS_PER_DAY: i64 = SECONDS_PER_DAY * 1000;
/// The day after 31 December 9999.
const END_OF_DATES: f64 = 2_958_466.0;
const SHEET_ROWS: u32 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Empty,
    Error,
    /// Text that may be anything, as in an HTML table.
    Plain,
    String,
    Typed,
}

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
}

impl Value<'_> {
    pub fn is_empty(self) -> bool {
        self.text.is_empty() && self.kind != Kind::Typed
    }

    /// Appends the value's text.
    pub fn cell(self, text: &mut Vec<u8>) -> Cell {
        let origin = match self.kind {
            Kind::Plain => Origin::Plain,
            Kind::String => Origin::SheetString,
            _ => Origin::Typed,
        };
        Cell::append(text, 0, origin, |out| out.extend_from_slice(self.text))
    }
}

#[inline]
pub(super) fn push_value(value: &DataRef, out: &mut Vec<u8>) -> Kind {
    match value {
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
        DataRef::Empty => return Kind::Empty,
        DataRef::Error(_) => return Kind::Error,
    }
    if matches!(value, DataRef::String(_) | DataRef::SharedString(_)) { Kind::String } else { Kind::Typed }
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
    format!("{}{}", column_letters(column), u64::from(row) + 1)
}

pub fn column_letters(column: u32) -> String {
    let letters = std::iter::successors(Some(column), |rest| (rest / 26).checked_sub(1))
        .map(|rest| char::from(b'A' + (rest % 26) as u8));
    letters.collect::<Vec<_>>().into_iter().rev().collect()
}

/// The inverse of `reference`.
#[inline]
pub(super) fn parse_position(text: &str) -> Option<(u32, u32)> {
    let (row, column) = count_from_one(text)?;
    Some((row.checked_sub(1)?, column.checked_sub(1)?))
}

pub(super) fn parse_row(text: &str) -> Option<u32> {
    count_from_one(text)?.0.checked_sub(1)
}

/// `B7:C9`, `$B$7:$C$9`, or one cell.
pub(super) fn parse_range(text: &str) -> Option<Dimensions> {
    let text = text.replace('$', "");
    let (start, end) = text.split_once(':').unwrap_or((&text, &text));
    Some(Dimensions::new(parse_position(start)?, parse_position(end)?))
}

/// The row and column of a reference, with 0 for what it leaves out.
#[inline]
fn count_from_one(text: &str) -> Option<(u32, u32)> {
    let (letters, digits) = text.as_bytes().split_at(text.bytes().take_while(u8::is_ascii_alphabetic).count());
    let column = letters.iter().try_fold(0, |column, letter| {
        Some(column * 26 + u32::from(letter.to_ascii_uppercase() - b'A') + 1).filter(|column| *column <= COLUMNS as u32)
    })?;
    let row = digits
        .iter()
        .try_fold(0, |row, digit| Some(row * 10 + char::from(*digit).to_digit(10)?).filter(|row| *row <= SHEET_ROWS))?;
    Some((row, column))
}
