//! Keys as hashes, and values of `order_by` as bytes that sort. Tombstones store both, so they are a stored format, and
//! neither changes when a column widens.

use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::MergeOptions;
use crate::schema::name_key;
use crate::sink::value::{Reader, Value};
use crate::values::moment::{Moment, MomentKind};

const FRACTION_DIGITS: u32 = 38;
/// A rank's first byte. Ranks of different kinds say nothing about each other.
const NUMBER: u8 = 1;
const TIME: u8 = 2;
const TEXT: u8 = 3;

/// Hashes the values that a row has in some columns.
#[derive(Default)]
pub(in crate::sink) struct RowHasher {
    seed: u64,
    bytes: Vec<u8>,
    scratch: Vec<u8>,
}

impl RowHasher {
    /// Tombstones that were left under another `key` or `order_by` match no key.
    pub fn for_keys(options: &MergeOptions) -> Self {
        let names = |names: &[String]| names.iter().map(|name| name_key(name)).collect::<Vec<_>>().join("\n");
        let seed = xxh3_64(format!("{}\0{}", names(&options.key), names(options.order_by.as_slice())).as_bytes());
        Self { seed, ..Self::default() }
    }

    #[inline]
    pub fn hash<'r>(&mut self, columns: impl IntoIterator<Item = &'r Reader<'r>>, row: usize) -> u128 {
        self.bytes.clear();
        for column in columns {
            let (start, value) = (self.bytes.len(), column.get(row, &mut self.scratch));
            let length = if value == Value::Null {
                u32::MAX
            } else {
                narrowest(value).push_text(&mut self.bytes);
                (self.bytes.len() - start) as u32
            };
            self.bytes.extend_from_slice(&length.to_le_bytes());
        }
        xxh3_128_with_seed(&self.bytes, self.seed)
    }
}

/// The value in the narrowest type that holds it.
#[inline]
fn narrowest(value: Value) -> Value {
    match value {
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e19 => Value::Int(number as i128),
        Value::Decimal(mut units, mut scale) => {
            while scale > 0 && units % 10 == 0 {
                (units, scale) = (units / 10, scale - 1);
            }
            if scale == 0 { Value::Int(units) } else { Value::Decimal(units, scale) }
        }
        Value::Moment(moment @ Moment { kind: MomentKind::Timestamp, nanos: 0, .. })
            if moment.seconds % 86_400 == 0 =>
        {
            Value::Moment(Moment { kind: MomentKind::Date, ..moment })
        }
        other => other,
    }
}

/// Appends bytes that sort as the values do. A null has none, and is below all.
pub(in crate::sink) fn push_rank(value: Value, out: &mut Vec<u8>) {
    let mut number = |whole: i128, fraction: Option<u128>| {
        out.push(NUMBER);
        out.extend((whole ^ i128::MIN).to_be_bytes());
        out.extend(fraction.into_iter().flat_map(u128::to_be_bytes));
    };
    match narrowest(value) {
        Value::Null => {}
        Value::Bool(flag) => number(flag.into(), None),
        Value::Int(whole) => number(whole, None),
        Value::Decimal(units, scale) => {
            let one = 10i128.pow(scale);
            let fraction = units.rem_euclid(one) as u128 * 10u128.pow(FRACTION_DIGITS - scale);
            number(units.div_euclid(one), Some(fraction));
        }
        Value::Float(float) => {
            let float = if float.is_nan() { f64::INFINITY } else { float };
            number(float.floor() as i128, Some(((float - float.floor()) * 1e38) as u128));
            // These tell apart the floats that are too large or too small for the digits before.
            out.extend(if float < 0.0 { !float.to_bits() } else { float.to_bits() | 1 << 63 }.to_be_bytes());
        }
        Value::Moment(moment) => {
            out.push(TIME);
            out.extend((moment.seconds ^ i64::MIN).to_be_bytes());
            out.extend(moment.nanos.to_be_bytes());
        }
        Value::Text(bytes) | Value::Bytes(bytes) => {
            // In a time, the letter would sort above the digits of a longer fraction.
            let is_time = bytes.get(10) == Some(&b'T') && bytes.get(13) == Some(&b':');
            out.push(TEXT);
            out.extend(bytes.strip_suffix(b"Z").filter(|_| is_time).unwrap_or(bytes));
        }
    }
}

/// Whether an `earlier` version keeps a later one out. Of two with the same rank, the later wins.
pub(in crate::sink) fn outranks(earlier: &[u8], later: &[u8]) -> bool {
    earlier > later && later.first().is_none_or(|kind| earlier.first() == Some(kind))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Decimal128Array, Float64Array, Int64Array, StringArray};
    use arrow::datatypes::Field;

    use super::*;

    fn rank(value: Value) -> Vec<u8> {
        let mut rank = Vec::new();
        push_rank(value, &mut rank);
        rank
    }

    #[test]
    fn ranks_sort_as_their_numbers_whatever_the_type() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut any = || {
            let quarters = random.i64(-40..40) * random.choice([1, 4, 1 << 40]).unwrap();
            let value = match random.u8(..3) {
                0 if quarters % 4 == 0 => Value::Int((quarters / 4).into()),
                1 => Value::Float(quarters as f64 / 4.0),
                _ => Value::Decimal(i128::from(quarters) * 250, 3),
            };
            (quarters, rank(value))
        };
        for _ in 0..5000 {
            let (one, other) = (any(), any());
            assert!(one.0 == other.0 || one.0.cmp(&other.0) == one.1.cmp(&other.1), "{one:?} {other:?}");
        }
        let floats = [f64::NEG_INFINITY, -1e300, -1e200, -2e-300, -1e-300, 0.0, 1e-300, 2e-300, 1e200, 1e300, f64::NAN];
        assert!(floats.map(|float| rank(Value::Float(float))).is_sorted_by(|one, next| one < next));
    }

    #[test]
    fn a_null_loses_to_all_and_other_kinds_to_none() {
        let (number, text) = (rank(Value::Int(5)), rank(Value::Text(b"a")));
        assert!(outranks(&number, &[]) && !outranks(&[], &number) && !outranks(&number, &number));
        assert!(!outranks(&text, &number) && !outranks(&number, &text));
    }

    #[test]
    fn a_key_keeps_its_stored_hash_as_its_column_widens() {
        let arrays: [ArrayRef; 4] = [
            Arc::new(Int64Array::from(vec![12])),
            Arc::new(Float64Array::from(vec![12.0])),
            Arc::new(Decimal128Array::from(vec![1200]).with_precision_and_scale(9, 2).unwrap()),
            Arc::new(StringArray::from(vec!["12"])),
        ];
        for array in &arrays {
            let reader = Reader::new(&Field::new("id", array.data_type().clone(), true), array);
            assert_eq!(RowHasher::default().hash([&reader], 0), xxh3_128_with_seed(b"12\x02\0\0\0", 0));
        }
    }
}
