//! PostgreSQL's binary forms of values, as the `*_send` functions of its source write them.

use std::fmt::Write;

use arrow::datatypes::IntervalMonthDayNano;
use tokio_postgres::types::{Kind as TypeKind, Type};

use super::column::{Column, Kind};

/// From 1970 to 2000, where PostgreSQL counts from.
const EPOCH_DAYS: i32 = 10_957;
const MICROS_PER_DAY: i64 = 86_400_000_000;
const CUT_OFF: &str = "the server sent a value in an unknown form";

pub(super) enum Wire {
    Bool,
    Int,
    Oid,
    Float,
    Numeric(Kind),
    Date,
    Time,
    Timestamp(Kind),
    Interval,
    Uuid,
    Jsonb,
    /// Text, JSON or bytes, which come as they are.
    Verbatim(Kind),
    Array(Box<Wire>),
}

/// What the server must make of a column of this type first. Its own text is exact for every type that has no other form here.
pub(super) fn cast_for(own: &Type) -> &'static str {
    match own.kind() {
        _ if Wire::known(own, -1).is_some() => "",
        _ if *own == Type::MONEY => "::numeric",
        TypeKind::Array(_) => "::text[]",
        _ => "::text",
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], String> {
    let (first, rest) = bytes.split_first_chunk().ok_or(CUT_OFF)?;
    *bytes = rest;
    Ok(*first)
}

impl Wire {
    /// Of a column that has had its [cast](cast_for).
    pub fn of(own: &Type, modifier: i32) -> Self {
        Self::known(own, modifier).unwrap_or(Self::Verbatim(Kind::Text))
    }

    fn known(own: &Type, modifier: i32) -> Option<Self> {
        Some(match *own {
            Type::BOOL => Self::Bool,
            Type::INT2 | Type::INT4 | Type::INT8 => Self::Int,
            Type::OID => Self::Oid,
            Type::FLOAT4 | Type::FLOAT8 => Self::Float,
            Type::NUMERIC if modifier < 4 => Self::Numeric(Kind::Digits),
            Type::NUMERIC => {
                Self::Numeric(Kind::decimal(((modifier - 4) >> 16).into(), ((modifier - 4) & 0xffff).into()))
            }
            Type::DATE => Self::Date,
            Type::TIME => Self::Time,
            Type::TIMESTAMP => Self::Timestamp(Kind::Timestamp),
            Type::TIMESTAMPTZ => Self::Timestamp(Kind::Instant),
            Type::INTERVAL => Self::Interval,
            Type::UUID => Self::Uuid,
            Type::JSONB => Self::Jsonb,
            Type::JSON => Self::Verbatim(Kind::Json),
            Type::BYTEA => Self::Verbatim(Kind::Bytes),
            Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => Self::Verbatim(Kind::Text),
            _ => match own.kind() {
                TypeKind::Enum(_) => Self::Verbatim(Kind::Text),
                TypeKind::Domain(base) => Self::known(base, modifier)?,
                TypeKind::Array(item) => Self::Array(Box::new(Self::known(item, modifier)?)),
                _ => return None,
            },
        })
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::Int | Self::Oid => Kind::Int,
            Self::Float => Kind::Float,
            Self::Date => Kind::Date,
            Self::Time => Kind::Time,
            Self::Interval => Kind::Interval,
            Self::Uuid => Kind::Text,
            Self::Jsonb => Kind::Json,
            Self::Numeric(kind) | Self::Timestamp(kind) | Self::Verbatim(kind) => kind.clone(),
            Self::Array(item) => Kind::List(Box::new(item.kind())),
        }
    }

    /// Fails with the reason why the value cannot arrive.
    #[inline]
    pub fn push(&self, value: Option<&[u8]>, column: &mut Column) -> Result<(), String> {
        let Some(mut raw) = value else {
            column.push_null();
            return Ok(());
        };
        let bytes = &mut raw;
        match (self, bytes.len()) {
            (Self::Verbatim(_), _) => column.push_bytes(bytes),
            (Self::Bool, _) => column.push(take::<1>(bytes)?[0]),
            (Self::Int, 2) => column.push(i64::from(i16::from_be_bytes(take(bytes)?))),
            (Self::Int, 4) => column.push(i64::from(i32::from_be_bytes(take(bytes)?))),
            (Self::Int, _) => column.push(i64::from_be_bytes(take(bytes)?)),
            (Self::Oid, _) => column.push(i64::from(u32::from_be_bytes(take(bytes)?))),
            (Self::Float, 4) => column.push_short_float(f32::from_be_bytes(take(bytes)?)),
            (Self::Float, _) => column.push(f64::from_be_bytes(take(bytes)?)),
            (Self::Numeric(Kind::Decimal(_, scale)), _) => column.push(Numeric::parse(bytes)?.units(*scale)?),
            (Self::Numeric(_), _) => column.push_digits(&Numeric::parse(bytes)?.text())?,
            (Self::Date, _) => {
                let days = Some(i32::from_be_bytes(take(bytes)?)).filter(|days| *days != i32::MIN);
                column.push(days.and_then(|days| days.checked_add(EPOCH_DAYS)).ok_or("it has an infinite date")?);
            }
            (Self::Time, _) => {
                let micros = Some(i64::from_be_bytes(take(bytes)?)).filter(|micros| *micros < MICROS_PER_DAY);
                column.push(micros.ok_or("it has the time 24:00")?);
            }
            (Self::Timestamp(_), _) => {
                let micros = Some(i64::from_be_bytes(take(bytes)?)).filter(|micros| *micros != i64::MIN);
                let since_1970 = micros.and_then(|micros| micros.checked_add(i64::from(EPOCH_DAYS) * MICROS_PER_DAY));
                column.push(since_1970.ok_or("it has an infinite time")?);
            }
            (Self::Interval, _) => {
                let nanos =
                    i64::from_be_bytes(take(bytes)?).checked_mul(1000).ok_or("it has over 292 years of hours")?;
                let [days, months] = [take(bytes)?, take(bytes)?].map(i32::from_be_bytes);
                column.push(IntervalMonthDayNano::new(months, days, nanos));
            }
            (Self::Uuid, _) => {
                let uuid = uuid::Uuid::from_bytes(take(bytes)?);
                column.push_bytes(uuid.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()).as_bytes());
            }
            (Self::Jsonb, _) => column.push_bytes(bytes.strip_prefix(&[1]).ok_or(CUT_OFF)?),
            (Self::Array(item), _) => item.push_array(bytes, column)?,
        }
        Ok(())
    }

    fn push_array(&self, bytes: &mut &[u8], column: &mut Column) -> Result<(), String> {
        let [dimensions, _has_nulls, _type] = [take(bytes)?, take(bytes)?, take(bytes)?].map(i32::from_be_bytes);
        let [count, first] =
            if dimensions == 0 { [0, 1] } else { [take(bytes)?, take(bytes)?].map(i32::from_be_bytes) };
        if dimensions > 1 || first != 1 {
            return Err("it has an array with several dimensions, or one that does not start at 1".into());
        }
        for _ in 0..count {
            let length = usize::try_from(i32::from_be_bytes(take(bytes)?)).ok();
            let item = length.map(|length| bytes.split_off(..length).ok_or(CUT_OFF)).transpose()?;
            self.push(item, &mut column.children[0])?;
        }
        column.end_value();
        Ok(())
    }
}

/// Digits to the base 10,000, of which the first is multiplied by that base `weight` times.
struct Numeric<'a> {
    digits: &'a [[u8; 2]],
    weight: i32,
    sign: u16,
    scale: usize,
}

impl<'a> Numeric<'a> {
    const NEGATIVE: u16 = 0x4000;

    #[inline]
    fn parse(bytes: &mut &'a [u8]) -> Result<Self, String> {
        let [_count, weight, sign, scale] =
            [take(bytes)?, take(bytes)?, take(bytes)?, take(bytes)?].map(u16::from_be_bytes);
        Ok(Self { digits: bytes.as_chunks().0, weight: weight.cast_signed().into(), sign, scale: scale.into() })
    }

    /// The digit that counts 10,000 to this power.
    fn digit(&self, power: i32) -> u16 {
        let own = usize::try_from(self.weight - power).ok().and_then(|index| self.digits.get(index));
        own.map_or(0, |digit| u16::from_be_bytes(*digit))
    }

    /// For a column whose type leaves the value at most 38 digits, and `scale` of them after the mark.
    #[inline]
    fn units(&self, scale: i8) -> Result<i128, String> {
        if self.sign > Self::NEGATIVE {
            return Err("it has NaN, which no decimal can be".into());
        }
        let (whole_groups, rest) = (i32::from(scale / 4), (scale % 4) as u32);
        let add = |units: Option<i128>, power| units?.checked_mul(10_000)?.checked_add(self.digit(power).into());
        let units = (-whole_groups..=self.weight).rev().fold(Some(0), add);
        let last = self.digit(-whole_groups - 1) / 10u16.pow(4 - rest);
        let units =
            units.and_then(|units| units.checked_mul(10i128.pow(rest))?.checked_add(last.into())).ok_or(CUT_OFF)?;
        Ok(if self.sign == Self::NEGATIVE { -units } else { units })
    }

    fn text(&self) -> String {
        let mut text = match self.sign {
            0 => String::new(),
            Self::NEGATIVE => "-".into(),
            0xd000 => return "Infinity".into(),
            0xf000 => return "-Infinity".into(),
            _ => return "NaN".into(),
        };
        let _ = write!(text, "{}", self.digit(self.weight.max(0)));
        (0..self.weight).rev().for_each(|power| _ = write!(text, "{:04}", self.digit(power)));
        let end = text.len() + usize::from(self.scale > 0) + self.scale;
        text.push('.');
        (1..=self.scale.div_ceil(4) as i32).for_each(|place| _ = write!(text, "{:04}", self.digit(-place)));
        text.truncate(end);
        text
    }
}
