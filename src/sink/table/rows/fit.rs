//! Makes a value into a column's kind without losing any of it, or says why that cannot be.

use std::ops::RangeInclusive;

use jiff::tz::TimeZone;

use crate::sink::table::kind::{Charset, Kind, Text};
use crate::sink::value::Value;
use crate::values::calendar::SECONDS_PER_DAY;
use crate::values::moment::{DateOrder, Moment, MomentKind, instant_in};
use crate::values::number::{DECIMAL_DIGITS, FLOAT_DIGITS, Form, Mark, Number};
use crate::values::{json, parse_yes_no};

type Fit<T> = Result<T, &'static str>;

const TOO_LONG: &str = "it is too long";
const OUT_OF_RANGE: &str = "it is out of range";
const ROUNDED: &str = "it would be rounded";
const OTHER_TYPE: &str = "it is of another type";
const HAS_NUL: &str = "it has a NUL character, which PostgreSQL cannot store in text";

impl Kind {
    /// Gives the one variant that the wire takes for this kind. `value` is not null.
    #[inline(always)]
    pub(super) fn fit<'a>(&self, value: Value<'a>, zone: &TimeZone, scratch: &'a mut Vec<u8>) -> Fit<Value<'a>> {
        match (self, value) {
            (Self::Text(limits), Value::Text(text)) => limits.check(text).map(|()| value),
            (Self::Int { range, .. }, Value::Int(number)) if range.contains(&number) => Ok(value),
            (Self::Float { is_single: false, .. }, Value::Float(number)) if number.is_finite() => Ok(value),
            (Self::Bool, Value::Bool(_)) => Ok(value),
            (Self::Moment { kind, seconds, .. }, Value::Moment(moment))
                if moment.kind == *kind && moment.nanos == 0 && seconds.contains(&moment.seconds) =>
            {
                Ok(value)
            }
            _ => self.convert(value, zone, scratch),
        }
    }

    fn convert<'a>(&self, value: Value<'a>, zone: &TimeZone, scratch: &'a mut Vec<u8>) -> Fit<Value<'a>> {
        match self {
            Self::Text(limits) => {
                let text = as_text(value, scratch);
                limits.check(text).map(|()| Value::Text(text))
            }
            Self::Enum(labels) => Some(as_text(value, scratch))
                .filter(|text| labels.iter().any(|label| label.as_bytes() == *text))
                .map(Value::Text)
                .ok_or("it is not among the column's labels"),
            Self::Json { is_parsed, rounds } => match as_text(value, scratch) {
                text if !json::is_valid(text) => Err("it is not JSON"),
                text if *is_parsed && has_escaped_nul(text) => Err(HAS_NUL),
                text if *rounds && has_long_number(text) => Err("a number in it would be rounded"),
                text => Ok(Value::Text(text)),
            },
            Self::Uuid => {
                let uuid = uuid::Uuid::try_parse_ascii(as_text(value, scratch)).map_err(|_| "it is not a UUID")?;
                scratch.clear();
                scratch.extend_from_slice(uuid.as_bytes());
                Ok(Value::Bytes(scratch))
            }
            Self::Bytes(most) => {
                let bytes = if let Value::Bytes(bytes) = value { bytes } else { as_text(value, scratch) };
                if bytes.len() > *most { Err(TOO_LONG) } else { Ok(Value::Bytes(bytes)) }
            }
            Self::Bool => parse_yes_no(as_text(value, scratch)).map(Value::Bool).ok_or(OTHER_TYPE),
            Self::Int { range, .. } => as_integer(value, range),
            Self::Bits(most) => as_integer(value, &(0..=*most)),
            &Self::Float { is_single, takes_nan, takes_infinity } => match as_float(value)? {
                number if number.is_nan() && !takes_nan || number.is_infinite() && !takes_infinity => Err(OUT_OF_RANGE),
                number if is_single && number.is_finite() && !survives_single(number) => Err(ROUNDED),
                number => Ok(Value::Float(number)),
            },
            &Self::ScaledFloat { is_single, limits: (precision, scale) } => {
                let (number, places) = (as_float(value)?, scale as usize);
                let exact = as_decimal(value, Some((precision, scale)))?;
                if is_single && format!("{:.places$}", number as f32).parse() != Ok(number) {
                    Err(ROUNDED)
                } else {
                    Ok(exact)
                }
            }
            Self::Lossy(why) => Err(why),
            Self::Money => as_decimal(value, Some((18, 2))),
            Self::Decimal(limits) => as_decimal(value, *limits),
            Self::Moment { kind, digits, seconds } => match as_moment(value, *kind, zone)? {
                moment if !seconds.contains(&moment.seconds) => Err(OUT_OF_RANGE),
                moment if !moment.nanos.is_multiple_of(10u32.pow(9u32.saturating_sub(*digits))) => Err(ROUNDED),
                moment => Ok(Value::Moment(moment)),
            },
            // SQLite keeps what is no number as it is.
            Self::Number | Self::Any => match value {
                Value::Float(number) if number.is_nan() => Err(OUT_OF_RANGE),
                Value::Float(_) | Value::Bool(_) | Value::Bytes(_) | Value::Moment(_) => Ok(value),
                Value::Int(number) if i64::try_from(number).is_ok() => Ok(value),
                _ if *self == Self::Any => Ok(Value::Text(as_text(value, scratch))),
                Value::Text(text) if Number::parse(text.trim_ascii(), Mark::Dot, None).is_none() => Ok(value),
                _ => as_integer(value, &(i64::MIN.into()..=i64::MAX.into()))
                    .or_else(|_| as_float(value).map(Value::Float)),
            },
            Self::Other => Ok(Value::Text(as_text(value, scratch))),
        }
    }
}

impl Text {
    #[inline(always)]
    fn check(&self, text: &[u8]) -> Fit<()> {
        let is_char_start = |byte: &&u8| **byte & 0xc0 != 0x80;
        if text.len() > self.bytes
            || (text.len() > self.chars && text.iter().filter(is_char_start).count() > self.chars)
        {
            Err(TOO_LONG)
        } else if !self.takes_nul && text.iter().fold(false, |found, byte| found | (*byte == 0)) {
            Err(HAS_NUL)
        } else if self.charset != Charset::Unicode && !self.charset.has(&String::from_utf8_lossy(text)) {
            Err("it has a character that the column's character set lacks")
        } else {
            Ok(())
        }
    }
}

impl Charset {
    pub fn has(self, text: &str) -> bool {
        match self {
            Self::Unicode => true,
            Self::UpTo(last) => text.chars().all(|letter| letter <= last),
            Self::Legacy(encoding) => !encoding.encode(text).2,
        }
    }
}

fn as_text<'a>(value: Value<'a>, scratch: &'a mut Vec<u8>) -> &'a [u8] {
    if let Value::Text(text) = value {
        return text;
    }
    scratch.clear();
    value.push_text(scratch);
    scratch
}

fn has_escaped_nul(json: &[u8]) -> bool {
    let is_escape = |at: usize| json[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0;
    memchr::memmem::find_iter(json, b"\\u0000").any(is_escape)
}

/// Whether valid JSON has a number that is neither an integer of 64 bits nor a float.
fn has_long_number(text: &[u8]) -> bool {
    let mut scanner = json::Scanner::new(text, 0);
    let integers = i128::from(i64::MIN)..=u64::MAX.into();
    let is_kept = |number: Number| match number.form {
        Form::Integer => number.to_scaled(0).is_some_and(|whole| integers.contains(&whole)),
        _ => number.survives_float(),
    };
    while let Ok(first) = scanner.peek() {
        if !matches!(first, b'"' | b'-' | b'0'..=b'9') {
            scanner.at += 1;
        } else if !scanner
            .value()
            .is_ok_and(|value| first == b'"' || Number::parse(&text[value.span], Mark::Dot, None).is_some_and(is_kept))
        {
            return true;
        }
    }
    false
}

/// A float counts as the shortest number that reads back as it, which is how its file had it.
fn as_number(value: Value) -> Fit<Number> {
    let mut scratch = Vec::new();
    let text = match value {
        Value::Null | Value::Bytes(_) | Value::Moment(_) => return Err(OTHER_TYPE),
        Value::Bool(flag) => [b"0", b"1"][usize::from(flag)],
        // Had the file shown which mark this is, the column would be a number by now.
        Value::Text([whole @ .., b'.', _, _, _])
            if matches!(whole, [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..])
                && whole.strip_prefix(b"-").unwrap_or(whole).len() <= 3 =>
        {
            return Err("its point may be a decimal mark or a thousands separator; declare its type in [columns]");
        }
        value => as_text(value, &mut scratch),
    };
    Number::parse(text, Mark::Dot, None).ok_or(OTHER_TYPE)
}

/// Units of `10^-scale`, and the scale.
fn as_exact(value: Value) -> Fit<(i128, u32)> {
    match value {
        Value::Int(number) => Ok((number, 0)),
        Value::Decimal(units, scale) => Ok((units, scale)),
        _ => {
            let number = as_number(value)?;
            let scale = number.scale().min(DECIMAL_DIGITS);
            let why = if scale < number.scale() { ROUNDED } else { OUT_OF_RANGE };
            Ok((number.to_scaled(scale).ok_or(why)?, scale))
        }
    }
}

fn as_integer<'a>(value: Value, range: &RangeInclusive<i128>) -> Fit<Value<'a>> {
    match as_decimal(value, Some((DECIMAL_DIGITS as i32, 0)))? {
        Value::Decimal(number, _) if range.contains(&number) => Ok(Value::Int(number)),
        _ => Err(OUT_OF_RANGE),
    }
}

fn as_decimal<'a>(value: Value, limits: Option<(i32, i32)>) -> Fit<Value<'a>> {
    const EXACT: f64 = 10u64.pow(FLOAT_DIGITS) as f64;
    let (mut units, mut scale) = match (value, limits) {
        // Prices, without printing them: no two numbers of so few digits have the same float.
        (Value::Float(number), Some((_, scale @ 0..=15)))
            if let power = 10u64.pow(scale as u32) as f64
                && let units = (number * power).round()
                && units.abs() < EXACT
                && units / power == number =>
        {
            (i128::from(units as i64), scale as u32)
        }
        _ => as_exact(value)?,
    };
    let Some((precision, kept)) = limits else { return Ok(Value::Decimal(units, scale)) };
    while scale as i32 > kept.max(0) && units % 10 == 0 {
        (units, scale) = (units / 10, scale - 1);
    }
    let step = || 10i128.checked_pow(kept.unsigned_abs());
    if scale as i32 > kept.max(0) || (kept < 0 && step().is_none_or(|step| units % step != 0)) {
        return Err(ROUNDED);
    }
    let digits = units.unsigned_abs().checked_ilog10().map(|log| log as i32 + 1);
    if digits.is_some_and(|digits| digits - scale as i32 > precision - kept) {
        Err(OUT_OF_RANGE)
    } else {
        Ok(Value::Decimal(units, scale))
    }
}

fn as_float(value: Value) -> Fit<f64> {
    match value {
        Value::Float(number) => Ok(number),
        Value::Int(number) if number.unsigned_abs() <= 1 << 53 => Ok(number as f64),
        _ => match as_number(value)? {
            number if !number.survives_float() => Err(ROUNDED),
            number if number.to_f64().is_infinite() && !matches!(number.form, Form::NonFinite(_)) => Err(OUT_OF_RANGE),
            number => Ok(number.to_f64()),
        },
    }
}

/// Whether the nearest float of four bytes is this number, or prints as it.
fn survives_single(number: f64) -> bool {
    let single = number as f32;
    f64::from(single) == number || zmij::Buffer::new().format(single).parse() == Ok(number)
}

fn as_moment(value: Value, kind: MomentKind, zone: &TimeZone) -> Fit<Moment> {
    use MomentKind::{Date, Duration, Instant, Time, Timestamp as Local};
    let moment = match value {
        Value::Moment(moment) => moment,
        Value::Text(text) => match Moment::parse(text, DateOrder::DayFirst)
            .or(Moment::parse(text, DateOrder::MonthFirst))
        {
            Some((_, true)) => return Err("the order of its day and month is not known; set [read] date_format"),
            parsed => parsed.map(|(moment, _)| moment).or_else(|| Moment::parse_duration(text)).ok_or(OTHER_TYPE)?,
        },
        _ => return Err(OTHER_TYPE),
    };
    match (moment.kind, kind) {
        (from, to) if from == to => Ok(moment),
        (Date | Instant, Local) | (Time, Duration) => Ok(Moment { kind, ..moment }),
        (Local, Date) if moment.seconds % SECONDS_PER_DAY == 0 && moment.nanos == 0 => Ok(Moment { kind, ..moment }),
        (Local | Instant, Date) => Err("it would lose its time"),
        (Duration, Time) if (0..SECONDS_PER_DAY).contains(&moment.seconds) => Ok(Moment { kind, ..moment }),
        (Date | Local, Instant) => {
            let seconds = instant_in(zone, moment.seconds).ok_or("the job's timezone skips or repeats that time")?;
            Ok(Moment { kind, seconds, ..moment })
        }
        _ => Err(OTHER_TYPE),
    }
}
