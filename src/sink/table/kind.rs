//! What a table's column can hold, whatever its database calls it.

use std::ops::RangeInclusive;

use encoding_rs::Encoding;

use crate::schema::Type;
use crate::values::moment::MomentKind;
use crate::values::number::{DECIMAL_DIGITS, FLOAT_DIGITS};

/// The years 1 to 9999, in seconds since 1970.
pub const CALENDAR: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Text(Text),
    Enum(Vec<String>),
    Json {
        is_parsed: bool,
        /// MySQL's keeps a number as an integer of 64 bits or as a float.
        rounds: bool,
    },
    Uuid,
    /// With the most bytes.
    Bytes(usize),
    Bool,
    Int {
        range: RangeInclusive<i128>,
        bytes: usize,
    },
    /// MySQL's `BIT`, with the highest value.
    Bits(i128),
    Float {
        is_single: bool,
        takes_nan: bool,
        takes_infinity: bool,
    },
    /// MySQL's `float(12,2)`, with its precision and scale.
    ScaledFloat {
        is_single: bool,
        limits: (i32, i32),
    },
    /// Precision and scale, if it has any.
    Decimal(Option<(i32, i32)>),
    /// With the digits of a second that it keeps.
    Moment {
        kind: MomentKind,
        digits: u32,
        seconds: RangeInclusive<i64>,
    },
    /// SQLite's `NUMERIC`: an integer or a float.
    Number,
    /// SQLite's column without a type.
    Any,
    /// PostgreSQL's, which goes as text and keeps cents.
    Money,
    /// The database would change values without a word, so it gets none, for this reason.
    Lossy(&'static str),
    /// The database parses it from text.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Text {
    pub chars: usize,
    pub bytes: usize,
    pub charset: Charset,
    pub takes_nul: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Charset {
    /// Or one that is left to the database to check.
    Unicode,
    UpTo(char),
    Legacy(&'static Encoding),
}

impl Text {
    pub const UNLIMITED: Self =
        Self { chars: usize::MAX, bytes: usize::MAX, charset: Charset::Unicode, takes_nul: true };
}

impl Kind {
    pub fn signed(bytes: usize) -> Self {
        let half = 1 << (8 * bytes - 1);
        Self::Int { range: -half..=half - 1, bytes }
    }

    pub fn moment(kind: MomentKind, digits: i32) -> Self {
        let seconds = if kind == MomentKind::Duration { i64::MIN / 1_000_001..=i64::MAX / 1_000_001 } else { CALENDAR };
        Self::Moment { kind, digits: digits.unsigned_abs(), seconds }
    }

    /// The type that a column of this kind must take on to hold `new` values beside its own, unless it will do as it is.
    pub fn widened_for(&self, new: Type) -> Option<Type> {
        const INT_DIGITS: i32 = 20;
        let decimal = |whole: i32, scale: i32| match whole + scale {
            precision if precision <= DECIMAL_DIGITS as i32 => Type::Decimal(precision as u8, scale as u8),
            _ => Type::Text,
        };
        let digits = match new {
            Type::Decimal(precision, scale) => Some((i32::from(precision) - i32::from(scale), i32::from(scale))),
            _ => None,
        };
        match (self, new, digits) {
            (_, Type::Untyped, _) | (Self::Text(_), ..) => None,
            (Self::Int { .. }, Type::Float, _) => Some(Type::Float),
            (Self::Int { .. }, Type::Int | Type::Uint, _) => Some(decimal(INT_DIGITS, 0)),
            (Self::Int { .. }, _, Some((whole, scale))) => Some(decimal(whole.max(INT_DIGITS), scale)),
            (Self::Float { .. }, Type::Int | Type::Uint, _) => None,
            (Self::Float { .. }, _, Some((whole, scale))) if whole + scale <= FLOAT_DIGITS as i32 => None,
            (&Self::Decimal(Some((precision, scale))), Type::Int | Type::Uint | Type::Decimal(..), _) => {
                let (whole, new_scale) = digits.unwrap_or((INT_DIGITS, 0));
                (whole > precision - scale || new_scale > scale)
                    .then(|| decimal(whole.max(precision - scale), scale.max(new_scale)))
            }
            // Floats bring no count of their digits, so they get all the places that there is room for.
            (&Self::Decimal(Some((precision, scale))), Type::Float, _) => {
                let whole = (precision - scale).max(INT_DIGITS).min(DECIMAL_DIGITS as i32 - scale);
                (precision < DECIMAL_DIGITS as i32).then(|| decimal(whole, DECIMAL_DIGITS as i32 - whole))
            }
            (Self::Moment { kind: MomentKind::Date, .. }, Type::Timestamp, _) => Some(Type::Timestamp),
            (Self::Moment { kind: MomentKind::Timestamp, .. }, Type::Date, _) | (Self::Bytes(_), Type::Text, _) => None,
            _ => Some(Type::Text),
        }
    }
}

/// `timestamp(3) with time zone` as `timestamp with time zone` and `[3]`.
pub fn split_type(sql: &str) -> (String, Vec<i32>) {
    let (before, rest) = sql.split_once('(').unwrap_or((sql, ""));
    let (inside, after) = rest.rsplit_once(')').unwrap_or_default();
    (format!("{before}{after}").to_lowercase(), inside.split(',').filter_map(|size| size.trim().parse().ok()).collect())
}
