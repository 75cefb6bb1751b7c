//! How each database takes a row.

use rusqlite::types::ValueRef;

use crate::sink::table::kind::Kind;
use crate::sink::value::Value;
use crate::values::calendar::SECONDS_PER_DAY;
use crate::values::moment::{Moment, MomentKind};
use crate::values::render::push_moment;

/// The start of 2000, from which PostgreSQL counts.
const EPOCH_SECONDS: i64 = 946_684_800;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    PostgresBinary,
    /// For a table with a type whose binary form is not written here.
    PostgresText,
    MysqlFile,
    /// The rows of an `INSERT`, each with a comma after it.
    MysqlValues,
    /// Our own: a tag before each value.
    Sqlite,
}

impl Wire {
    pub(super) fn start_row(self, columns: usize, out: &mut Vec<u8>) {
        match self {
            Self::PostgresBinary => out.extend_from_slice(&(columns as u16).to_be_bytes()),
            Self::MysqlValues => out.push(b'('),
            _ => {}
        }
    }

    /// Takes what `Kind::fit` gives.
    #[inline(always)]
    pub(super) fn put(self, kind: &Kind, value: Value, out: &mut Vec<u8>) {
        match self {
            Self::PostgresBinary => put_binary(kind, value, out),
            Self::Sqlite => put_tagged(kind, value, out),
            _ => {
                self.put_text(kind, value, out);
                out.push(if self == Self::MysqlValues { b',' } else { b'\t' });
            }
        }
    }

    /// In text, this takes the place of the last value's separator.
    pub(super) fn end_row(self, out: &mut Vec<u8>) {
        if !matches!(self, Self::PostgresBinary | Self::Sqlite) {
            out.pop();
            out.extend_from_slice(if self == Self::MysqlValues { b")," } else { b"\n" });
        }
    }

    fn put_text(self, kind: &Kind, value: Value, out: &mut Vec<u8>) {
        let quote: &[u8] = if self == Self::MysqlValues { b"'" } else { b"" };
        match value {
            Value::Null => return out.extend_from_slice(if self == Self::MysqlValues { b"NULL" } else { b"\\N" }),
            Value::Bool(flag) => return out.push(b'0' + u8::from(flag)),
            Value::Int(_) | Value::Float(_) | Value::Decimal(..) => return value.push_text(out),
            Value::Bytes(_) if *kind != Kind::Uuid => out.extend_from_slice(match self {
                Self::PostgresText => b"\\\\x",
                Self::MysqlValues => b"X",
                _ => b"",
            }),
            _ => {}
        }
        out.extend_from_slice(quote);
        match value {
            Value::Text(text) => push_escaped(text, self == Self::MysqlValues, out),
            Value::Bytes(bytes) if *kind == Kind::Uuid => out.extend_from_slice(uuid_text(bytes).as_bytes()),
            Value::Bytes(bytes) => out.extend_from_slice(data_encoding::HEXLOWER.encode(bytes).as_bytes()),
            Value::Moment(moment) if moment.kind == MomentKind::Duration => {
                out.extend_from_slice(format!("{} microseconds", micros(moment)).as_bytes())
            }
            Value::Moment(moment) => push_sql_moment(moment, out),
            _ => {}
        }
        out.extend_from_slice(quote);
    }
}

fn push_escaped(text: &[u8], is_quoted: bool, out: &mut Vec<u8>) {
    let is_special = |byte: u8| (byte <= b'\r') | (byte == b'\\') | (byte == b'\'');
    if !text.iter().fold(false, |found, byte| found | is_special(*byte)) {
        return out.extend_from_slice(text);
    }
    for &byte in text {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\0' => out.extend_from_slice(b"\\0"),
            b'\'' if is_quoted => out.extend_from_slice(b"''"),
            _ => out.push(byte),
        }
    }
}

/// With a space before the time, and in UTC without saying so: our sessions are in UTC, and so are SQLite's functions.
fn push_sql_moment(moment: Moment, out: &mut Vec<u8>) {
    let start = out.len();
    let kind = if moment.kind == MomentKind::Instant { MomentKind::Timestamp } else { moment.kind };
    push_moment(Moment { kind, ..moment }, out);
    if let Some(letter @ b'T') = out.get_mut(start + "2000-01-01".len()).filter(|_| kind == MomentKind::Timestamp) {
        *letter = b' ';
    }
}

fn uuid_text(bytes: &[u8]) -> String {
    uuid::Uuid::from_slice(bytes).unwrap_or_default().to_string()
}

fn micros(moment: Moment) -> i64 {
    moment.seconds * 1_000_000 + i64::from(moment.nanos / 1000)
}

#[inline(always)]
fn put_binary(kind: &Kind, value: Value, out: &mut Vec<u8>) {
    #[inline(always)]
    fn field(bytes: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
        out.extend_from_slice(bytes);
    }
    match (value, kind) {
        (Value::Null, _) => out.extend_from_slice(&(-1i32).to_be_bytes()),
        (Value::Bool(flag), _) => field(&[flag.into()], out),
        (Value::Int(number), Kind::Int { bytes: 2, .. }) => field(&(number as i16).to_be_bytes(), out),
        (Value::Int(number), Kind::Int { bytes: 4, .. }) => field(&(number as i32).to_be_bytes(), out),
        (Value::Int(number), _) => field(&(number as i64).to_be_bytes(), out),
        (Value::Float(number), Kind::Float { is_single: true, .. }) => field(&(number as f32).to_be_bytes(), out),
        (Value::Float(number), _) => field(&number.to_be_bytes(), out),
        (Value::Decimal(units, scale), _) => put_numeric(units, scale, out),
        // `jsonb` starts with the version of its format.
        (Value::Text(text), Kind::Json { is_parsed: true, .. }) => field(&[&[1], text].concat(), out),
        (Value::Text(bytes) | Value::Bytes(bytes), _) => field(bytes, out),
        (Value::Moment(moment), _) => match moment.kind {
            MomentKind::Date => {
                field(&(((moment.seconds - EPOCH_SECONDS) / SECONDS_PER_DAY) as i32).to_be_bytes(), out)
            }
            MomentKind::Time => field(&micros(moment).to_be_bytes(), out),
            // No days and no months follow.
            MomentKind::Duration => field(&(i128::from(micros(moment)) << 64).to_be_bytes(), out),
            _ => field(&(micros(moment) - EPOCH_SECONDS * 1_000_000).to_be_bytes(), out),
        },
    }
}

/// A count of digits in base 10,000, the weight of the first, the sign, the scale, and the digits.
fn put_numeric(units: i128, scale: u32, out: &mut Vec<u8>) {
    let (mut digits, mut count, mut rest) = ([0u16; 12], 0, units.unsigned_abs());
    // The last digit is filled up with zeros, so that the point falls between two.
    let mut places = if scale.is_multiple_of(4) { 4 } else { scale % 4 };
    while rest > 0 {
        let power = 10u64.pow(places);
        let (higher, digit) = match u64::try_from(rest) {
            Ok(small) => (u128::from(small / power), small % power),
            Err(_) => (rest / u128::from(power), (rest % u128::from(power)) as u64),
        };
        digits[count] = (digit * 10u64.pow(4 - places)) as u16;
        (rest, count, places) = (higher, count + 1, 4);
    }
    let weight = count as i16 - 1 - scale.div_ceil(4) as i16;
    out.extend_from_slice(&(8 + 2 * count as u32).to_be_bytes());
    let head = [count as u16, weight as u16, if units < 0 { 0x4000 } else { 0 }, scale as u16];
    head.iter().chain(digits[..count].iter().rev()).for_each(|word| out.extend_from_slice(&word.to_be_bytes()));
}

fn put_tagged(kind: &Kind, value: Value, out: &mut Vec<u8>) {
    let word = |tag: u8, word: u64, out: &mut Vec<u8>| {
        out.push(tag);
        out.extend_from_slice(&word.to_le_bytes());
    };
    match value {
        Value::Null => word(b'n', 0, out),
        Value::Bool(flag) => word(b'i', flag.into(), out),
        Value::Int(number) => word(b'i', number as u64, out),
        Value::Float(number) => word(b'f', number.to_bits(), out),
        Value::Bytes(bytes) if *kind == Kind::Uuid => put_tagged(kind, Value::Text(uuid_text(bytes).as_bytes()), out),
        Value::Bytes(bytes) | Value::Text(bytes) => {
            word(if matches!(value, Value::Text(_)) { b't' } else { b'b' }, bytes.len() as u64, out);
            out.extend_from_slice(bytes);
        }
        Value::Moment(_) | Value::Decimal(..) => {
            let mut text = Vec::with_capacity(32);
            if let Value::Moment(moment) = value {
                push_sql_moment(moment, &mut text)
            } else {
                value.push_text(&mut text)
            }
            put_tagged(kind, Value::Text(&text), out);
        }
    }
}

pub fn take_sqlite_value<'a>(rest: &mut &'a [u8]) -> Option<ValueRef<'a>> {
    let (tag, word) = (*rest.split_off_first()?, u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?));
    Some(match tag {
        b'i' => ValueRef::Integer(word as i64),
        b'f' => ValueRef::Real(f64::from_bits(word)),
        b't' => ValueRef::Text(rest.split_off(..word as usize)?),
        b'b' => ValueRef::Blob(rest.split_off(..word as usize)?),
        _ => ValueRef::Null,
    })
}
