//! One column of a result, filled value by value.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, NullBufferBuilder, make_array};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Field, IntervalUnit, TimeUnit, ToByteSlice};
use arrow::error::ArrowError;
use xxhash_rust::xxh3::xxh3_128;

use crate::values::chained;
use crate::values::number::DECIMAL_DIGITS;
use crate::values::render::JSON_EXTENSION;

/// Digits before the mark that a decimal of no fixed size is given, so that its type does not grow with its values.
const USUAL_WHOLE_DIGITS: usize = 18;
/// A float has every integer up to this one.
const LARGEST_EXACT: u64 = 1 << 53;

/// What a column holds, and the Rust type that each value is given as.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// `u8`.
    Bool,
    Int,
    Uint,
    Float,
    /// `i128`, in units of the last place.
    Decimal(u8, i8),
    /// `i32` days since 1970.
    Date,
    /// These four are `i64` microseconds.
    Time,
    Timestamp,
    Instant,
    Duration,
    /// `IntervalMonthDayNano`.
    Interval,
    Text,
    Json,
    Bytes,
    /// Text, or decimals of no fixed size: the values decide.
    Digits,
    /// Text, bytes, integers or floats: the values decide.
    Any,
    List(Box<Kind>),
    Struct(Vec<(String, Kind)>),
}

impl Kind {
    /// A declared size that our decimals cannot have is left to the values.
    pub fn decimal(precision: i64, scale: i64) -> Self {
        match (1..=i64::from(DECIMAL_DIGITS)).contains(&precision) && (0..=precision).contains(&scale) {
            true => Self::Decimal(precision as u8, scale as i8),
            false => Self::Digits,
        }
    }

    pub fn field(&self, name: &str) -> Field {
        let micros = TimeUnit::Microsecond;
        let data_type = match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Uint => DataType::UInt64,
            Self::Float => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(micros),
            Self::Timestamp => DataType::Timestamp(micros, None),
            Self::Instant => DataType::Timestamp(micros, Some("+00:00".into())),
            Self::Duration => DataType::Duration(micros),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Text | Self::Json | Self::Digits => DataType::Utf8,
            Self::Bytes | Self::Any => DataType::Binary,
            Self::List(item) => DataType::List(Arc::new(item.field(Field::LIST_FIELD_DEFAULT_NAME))),
            Self::Struct(members) => DataType::Struct(members.iter().map(|(name, kind)| kind.field(name)).collect()),
        };
        let (field, (key, value)) = (Field::new(name, data_type, true), JSON_EXTENSION);
        if *self == Self::Json { field.with_metadata([(key.to_owned(), value.to_owned())]) } else { field }
    }
}

/// What the values of a column without a fixed type have been.
#[derive(Default)]
struct Seen {
    whole_digits: usize,
    scale: usize,
    integer: bool,
    /// One that no float equals.
    large_integer: bool,
    float: bool,
    text: bool,
    bytes: bool,
}

pub(super) struct Column {
    pub kind: Kind,
    /// Of each value in bytes, or 0 if that varies.
    width: usize,
    values: MutableBuffer,
    ends: Vec<i32>,
    valid: NullBufferBuilder,
    /// A list's items, or a struct's members.
    pub children: Vec<Column>,
    seen: Seen,
}

impl Column {
    pub fn new(kind: &Kind) -> Self {
        let children = match kind {
            Kind::List(item) => vec![Self::new(item)],
            Kind::Struct(members) => members.iter().map(|(_, kind)| Self::new(kind)).collect(),
            _ => Vec::new(),
        };
        let width = kind.field("").data_type().primitive_width().unwrap_or(usize::from(*kind == Kind::Bool));
        let (values, valid) = (MutableBuffer::new(0), NullBufferBuilder::new(0));
        Self { kind: kind.clone(), width, values, ends: vec![0], valid, children, seen: Seen::default() }
    }

    #[inline]
    pub fn push<T: ArrowNativeType + ToByteSlice>(&mut self, value: T) {
        debug_assert_eq!(size_of::<T>(), self.width);
        self.values.push(value);
        self.valid.append_non_null();
    }

    #[inline]
    pub fn push_bytes(&mut self, value: &[u8]) {
        self.values.extend_from_slice(value);
        self.end_value();
    }

    /// A float of 32 bits becomes the number that the database shows for it: 0.1, and not 0.10000000149.
    pub fn push_short_float(&mut self, value: f32) {
        self.push(zmij::Buffer::new().format(value).parse().unwrap_or(f64::from(value)));
    }

    /// A decimal as text, such as `-12.50`.
    pub fn push_digits(&mut self, text: &str) -> Result<(), String> {
        if let Kind::Decimal(precision, scale) = self.kind {
            let units = arrow::compute::kernels::cast_utils::parse_decimal::<arrow::datatypes::Decimal128Type>;
            self.push(units(text, precision, scale).map_err(|_| "a value does not fit its decimal type")?);
            return Ok(());
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let whole = whole.trim_start_matches('-');
        self.seen.text |= !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        self.seen.whole_digits = self.seen.whole_digits.max(whole.len());
        self.seen.scale = self.seen.scale.max(fraction.len());
        self.push_bytes(text.as_bytes());
        Ok(())
    }

    pub fn push_any(&mut self, value: rusqlite::types::ValueRef) {
        use rusqlite::types::ValueRef::{Blob, Integer, Null, Real, Text};
        let seen = &mut self.seen;
        match value {
            Null => self.push_null(),
            Integer(number) => {
                (seen.integer, seen.large_integer) =
                    (true, seen.large_integer || number.unsigned_abs() > LARGEST_EXACT);
                self.push_bytes(itoa::Buffer::new().format(number).as_bytes());
            }
            Real(number) => {
                seen.float = true;
                self.push_bytes(zmij::Buffer::new().format(number).as_bytes());
            }
            Text(bytes) | Blob(bytes) => {
                let is_text = matches!(value, Text(_)) && simdutf8::basic::from_utf8(bytes).is_ok();
                *(if is_text { &mut seen.text } else { &mut seen.bytes }) = true;
                self.push_bytes(bytes);
            }
        }
    }

    pub fn push_null(&mut self) {
        match self.kind {
            Kind::Struct(_) => self.children.iter_mut().for_each(Self::push_null),
            _ if self.width > 0 => self.values.extend_zeros(self.width),
            _ => self.ends.push(self.end()),
        }
        self.valid.append_null();
    }

    /// Ends a list or a struct whose children have their values.
    #[inline]
    pub fn end_value(&mut self) {
        self.ends.push(self.end());
        self.valid.append_non_null();
    }

    #[inline]
    fn end(&self) -> i32 {
        // A length that does not fit makes `take` fail.
        self.children.first().map_or(self.values.len(), |items| items.valid.len()).try_into().unwrap_or(-1)
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.values.len() + 4 * self.ends.len() + if self.children.is_empty() { 0 } else { self.size_of_children() }
    }

    #[inline(never)]
    fn size_of_children(&self) -> usize {
        self.children.iter().map(Self::size).sum()
    }

    /// Of each value so far. Only equal values have the same hash.
    pub fn hashes(&self) -> Vec<u128> {
        let (values, ends, count) = (self.values.as_slice(), self.ends.windows(2), self.valid.len());
        let range = |ends: &[i32]| ends[0] as usize..ends[1] as usize;
        let of_sequence = |items: &[u128]| items.iter().fold(items.len() as u128, |hash, item| chained(hash, *item));
        let mut hashes: Vec<_> = match &self.kind {
            _ if self.width == 8 => values.as_chunks::<8>().0.iter().map(|value| xxh3_128(value)).collect(),
            _ if self.width > 0 => values.chunks(self.width).map(xxh3_128).collect(),
            Kind::Struct(_) => row_hashes(&self.children, count),
            Kind::List(_) => {
                let items = self.children[0].hashes();
                ends.map(|ends| xxh3_128(&of_sequence(&items[range(ends)]).to_le_bytes())).collect()
            }
            _ => ends.map(|ends| xxh3_128(&values[range(ends)])).collect(),
        };
        if self.valid.as_slice().is_some() {
            (0..count).filter(|row| !self.valid.is_valid(*row)).for_each(|row| hashes[row] = 0);
        }
        hashes
    }

    /// Gives the values so far, and starts afresh. It fails for text that is not UTF-8.
    pub fn take(&mut self) -> Result<ArrayRef, ArrowError> {
        let (length, room, data_type) = (self.valid.len(), self.values.len(), self.kind.field("").data_type().clone());
        let values = Buffer::from(std::mem::replace(&mut self.values, MutableBuffer::new(room)));
        let ends = Buffer::from_vec(std::mem::replace(&mut self.ends, vec![0]));
        let buffers = match self.kind {
            Kind::Bool => vec![values.iter().map(|byte| *byte != 0).collect()],
            Kind::List(_) => vec![ends],
            Kind::Struct(_) => Vec::new(),
            _ if self.width > 0 => vec![values],
            _ => vec![ends, values],
        };
        let children =
            self.children.iter_mut().map(|child| Ok(child.take()?.to_data())).collect::<Result<_, ArrowError>>()?;
        let data =
            ArrayData::builder(data_type).len(length).nulls(self.valid.finish()).buffers(buffers).child_data(children);
        data.build().map(make_array)
    }

    /// The type that holds all values of a `Digits` or `Any` column exactly.
    pub fn settled_type(&self) -> Result<Option<DataType>, String> {
        let Seen { whole_digits, scale, integer, large_integer, float, text, bytes } = self.seen;
        let most = DECIMAL_DIGITS as usize;
        Ok(Some(match self.kind {
            Kind::Digits if text || whole_digits + scale > most => DataType::Utf8,
            Kind::Digits if whole_digits == 0 => DataType::Null,
            Kind::Digits => {
                let precision =
                    if whole_digits > USUAL_WHOLE_DIGITS { most } else { most.min(USUAL_WHOLE_DIGITS + scale) };
                DataType::Decimal128(precision as u8, scale as i8)
            }
            Kind::Any if bytes && (integer || float) => return Err("it has both numbers and bytes".into()),
            Kind::Any if bytes => DataType::Binary,
            Kind::Any if text || float && large_integer => DataType::Utf8,
            Kind::Any if float => DataType::Float64,
            Kind::Any if integer => DataType::Int64,
            Kind::Any => DataType::Null,
            _ => return Ok(None),
        }))
    }
}

/// Of the first `count` rows of these columns.
pub(super) fn row_hashes(columns: &[Column], count: usize) -> Vec<u128> {
    let mut hashes = vec![0; count];
    for column in columns {
        hashes.iter_mut().zip(column.hashes()).for_each(|(hash, own)| *hash = chained(*hash, own));
    }
    // Without this, a sum of rows' hashes would hardly notice two rows swapping a value.
    hashes.iter_mut().for_each(|hash| *hash = xxh3_128(&hash.to_le_bytes()));
    hashes
}

pub(super) fn days_since_1970(date: jiff::civil::Date) -> i32 {
    (date.duration_since(jiff::civil::date(1970, 1, 1)).as_secs() / 86_400) as i32
}
