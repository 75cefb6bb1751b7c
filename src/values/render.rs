//! Arrow values as text or JSON, with dates, times and durations in ISO 8601 and bytes in base64.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, GenericListArray, RecordBatch};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, DecimalType, DurationMicrosecondType, DurationNanosecondType, Field,
    FieldRef, Fields, Float64Type, Int64Type, Time64MicrosecondType, Time64NanosecondType, TimeUnit,
    TimestampMicrosecondType, TimestampNanosecondType, UInt64Type,
};
use arrow::util::display::array_value_to_string;
use base64::Engine;

use super::calendar::{SECONDS_PER_DAY, date_from_days};
use super::json::push_string;
use super::moment::{Moment, MomentKind, NANOS_PER_SECOND};

/// The field metadata by which Arrow marks text that is JSON.
pub const JSON_EXTENSION: (&str, &str) = ("ARROW:extension:name", "arrow.json");

pub fn is_json(field: &Field) -> bool {
    field.metadata().get(JSON_EXTENSION.0).is_some_and(|name| name == JSON_EXTENSION.1)
}

/// Appends one row's value.
pub type Renderer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// One row's value by itself.
pub fn at(render: &Renderer, row: usize) -> String {
    let mut text = Vec::new();
    render(row, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// Plain text: nothing for a null, and JSON for a nested value.
pub fn text<'a>(field: &Field, array: &'a dyn Array) -> Renderer<'a> {
    let render = if array.data_type().is_nested() { json(field, array) } else { scalar(array) };
    or_null(array, b"", render)
}

pub fn json<'a>(field: &Field, array: &'a dyn Array) -> Renderer<'a> {
    let render: Renderer = match array.data_type() {
        DataType::Struct(fields) => object(fields, array.as_struct().columns()),
        DataType::List(item) => list(item, array.as_list()),
        DataType::Map(..) => map(array),
        DataType::Utf8 if !is_json(field) => {
            let strings = array.as_string::<i32>();
            Box::new(move |row, out| push_string(strings.value(row).as_bytes(), out))
        }
        DataType::Float64 => {
            let floats = array.as_primitive::<Float64Type>();
            // JSON has no NaN or infinity, and null would lose them.
            Box::new(move |row, out| match floats.value(row) {
                value if value.is_finite() => push_float(value, out),
                value => in_quotes(out, |out| push_float(value, out)),
            })
        }
        DataType::Utf8 | DataType::Boolean | DataType::Int64 | DataType::UInt64 | DataType::Decimal128(..) => {
            scalar(array)
        }
        _ => {
            let render = scalar(array);
            Box::new(move |row, out| in_quotes(out, |out| render(row, out)))
        }
    };
    or_null(array, b"null", render)
}

/// A JSON object with one member per column.
pub fn row(batch: &RecordBatch) -> Renderer<'_> {
    object(batch.schema_ref().fields(), batch.columns())
}

fn object<'a>(fields: &Fields, arrays: &'a [ArrayRef]) -> Renderer<'a> {
    let member = |(index, (field, array)): (usize, (&FieldRef, &'a ArrayRef))| {
        let mut key = if index == 0 { Vec::new() } else { vec![b','] };
        push_string(field.name().as_bytes(), &mut key);
        key.push(b':');
        (key, json(field, array))
    };
    let members: Vec<_> = fields.iter().zip(arrays).enumerate().map(member).collect();
    Box::new(move |row, out| {
        out.push(b'{');
        for (key, value) in &members {
            out.extend_from_slice(key);
            value(row, out);
        }
        out.push(b'}');
    })
}

fn list<'a>(item: &Field, lists: &'a GenericListArray<i32>) -> Renderer<'a> {
    joined(*b"[]", lists.value_offsets(), json(item, lists.values().as_ref()))
}

fn map(array: &dyn Array) -> Renderer<'_> {
    let maps = array.as_map();
    let fields = maps.entries().fields();
    let (key, value) = (text(&fields[0], maps.keys().as_ref()), json(&fields[1], maps.values().as_ref()));
    let entry = move |index, out: &mut Vec<u8>| {
        let mut name = Vec::new();
        key(index, &mut name);
        push_string(&name, out);
        out.push(b':');
        value(index, out);
    };
    joined(*b"{}", maps.value_offsets(), Box::new(entry))
}

fn joined<'a>([open, close]: [u8; 2], offsets: &'a [i32], item: Renderer<'a>) -> Renderer<'a> {
    Box::new(move |row, out| {
        out.push(open);
        for index in offsets[row]..offsets[row + 1] {
            if index > offsets[row] {
                out.push(b',');
            }
            item(index as usize, out);
        }
        out.push(close);
    })
}

fn or_null<'a>(array: &dyn Array, null: &'static [u8], render: Renderer<'a>) -> Renderer<'a> {
    match array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => {
            Box::new(move |row, out| if nulls.is_null(row) { out.extend_from_slice(null) } else { render(row, out) })
        }
        None => render,
    }
}

fn in_quotes(out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    content(out);
    out.push(b'"');
}

fn scalar(array: &dyn Array) -> Renderer<'_> {
    macro_rules! each {
        ($values:expr, $push:expr) => {{
            let (values, push) = ($values, $push);
            Box::new(move |row, out: &mut Vec<u8>| push(values.value(row), out))
        }};
    }
    macro_rules! moments {
        ($kind:expr, $unit:expr, $micros:ty, $nanos:ty) => {{
            let (kind, nanos) = ($kind, *$unit == TimeUnit::Nanosecond);
            let ticks =
                if nanos { array.as_primitive::<$nanos>().values() } else { array.as_primitive::<$micros>().values() };
            let per_second = if nanos { NANOS_PER_SECOND } else { 1_000_000 };
            Box::new(move |row, out: &mut Vec<u8>| push_moment(Moment::from_ticks(kind, ticks[row], per_second), out))
        }};
    }
    let push_text = |text: &str, out: &mut Vec<u8>| out.extend_from_slice(text.as_bytes());
    match array.data_type() {
        DataType::Utf8 => each!(array.as_string::<i32>(), push_text),
        DataType::Int64 => each!(array.as_primitive::<Int64Type>(), push_integer::<i64>),
        DataType::UInt64 => each!(array.as_primitive::<UInt64Type>(), push_integer::<u64>),
        DataType::Float64 => each!(array.as_primitive::<Float64Type>(), push_float),
        DataType::Boolean => each!(array.as_boolean(), move |value, out: &mut Vec<u8>| push_text(
            if value { "true" } else { "false" },
            out
        )),
        &DataType::Decimal128(precision, scale) => {
            each!(array.as_primitive::<Decimal128Type>(), move |value, out: &mut Vec<u8>| {
                push_text(&Decimal128Type::format_decimal(value, precision, scale), out)
            })
        }
        DataType::Binary => each!(array.as_binary::<i32>(), move |bytes: &[u8], out: &mut Vec<u8>| {
            push_text(&base64::engine::general_purpose::STANDARD.encode(bytes), out)
        }),
        DataType::Date32 => {
            each!(array.as_primitive::<Date32Type>(), |days: i32, out: &mut Vec<u8>| push_date(days.into(), out))
        }
        DataType::Time64(unit) => moments!(MomentKind::Time, unit, Time64MicrosecondType, Time64NanosecondType),
        DataType::Duration(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond)) => {
            moments!(MomentKind::Duration, unit, DurationMicrosecondType, DurationNanosecondType)
        }
        DataType::Timestamp(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond), zone) => {
            let kind = if zone.is_some() { MomentKind::Instant } else { MomentKind::Timestamp };
            moments!(kind, unit, TimestampMicrosecondType, TimestampNanosecondType)
        }
        _ => Box::new(move |row, out| push_text(&array_value_to_string(array, row).unwrap_or_default(), out)),
    }
}

#[inline]
pub fn push_integer<T: itoa::Integer>(value: T, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

pub fn push_float(value: f64, out: &mut Vec<u8>) {
    match value {
        f64::INFINITY => out.extend_from_slice(b"Infinity"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-Infinity"),
        _ => out.extend_from_slice(zmij::Buffer::new().format(value).as_bytes()),
    }
}

impl Moment {
    #[inline(always)]
    pub fn from_ticks(kind: MomentKind, ticks: i64, per_second: i64) -> Self {
        let nanos = ticks.rem_euclid(per_second) * (NANOS_PER_SECOND / per_second);
        Self { kind, seconds: ticks.div_euclid(per_second), nanos: nanos as u32 }
    }
}

pub fn push_moment(moment: Moment, out: &mut Vec<u8>) {
    if moment.kind == MomentKind::Duration {
        let _ = write!(out, "{}", jiff::SignedDuration::new(moment.seconds, moment.nanos as i32));
        return;
    }
    if moment.kind != MomentKind::Time {
        push_date(moment.seconds.div_euclid(SECONDS_PER_DAY), out);
        if moment.kind == MomentKind::Date {
            return;
        }
        out.push(b'T');
    }
    let seconds = moment.seconds.rem_euclid(SECONDS_PER_DAY) as u32;
    let ([h1, h2], [m1, m2], [s1, s2]) = (pair(seconds / 3600), pair(seconds / 60 % 60), pair(seconds % 60));
    out.extend_from_slice(&[h1, h2, b':', m1, m2, b':', s1, s2]);
    if moment.nanos > 0 {
        let digits = [3, 6].into_iter().find(|digits| moment.nanos.is_multiple_of(10u32.pow(9 - digits))).unwrap_or(9);
        let _ = write!(out, ".{:01$}", moment.nanos / 10u32.pow(9 - digits), digits as usize);
    }
    if moment.kind == MomentKind::Instant {
        out.push(b'Z');
    }
}

fn push_date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = date_from_days(days);
    let ([m1, m2], [d1, d2]) = (pair(month), pair(day));
    if let Ok(year @ ..=9999) = u32::try_from(year) {
        let ([y1, y2], [y3, y4]) = (pair(year / 100), pair(year % 100));
        out.extend_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]);
    } else {
        let _ = write!(out, "{year:+07}-{month:02}-{day:02}");
    }
}

#[inline(always)]
fn pair(value: u32) -> [u8; 2] {
    static PAIRS: [[u8; 2]; 128] = {
        let (mut pairs, mut value) = ([[0; 2]; 128], 0);
        while value < 100 {
            pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
            value += 1;
        }
        pairs
    };
    PAIRS[value as usize % 128]
}
