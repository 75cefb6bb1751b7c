//! One number for the values of a row.

use std::hash::{BuildHasherDefault, Hasher};

use xxhash_rust::xxh3::xxh3_128;

use crate::recipe::data::{Value, Vector};
use crate::values::chained;

/// The same for rows whose values are equal, whatever their numbers' types. With 128 bits, no other two rows share it.
pub(super) fn row_keys(columns: &[Vector], rows: usize) -> Vec<u128> {
    let mut keys = vec![0; rows];
    for values in columns {
        values.visit(
            keys.iter_mut().enumerate(),
            #[inline(always)]
            |value, key| *key = chained(*key, hash(value)),
        );
    }
    keys
}

#[inline(always)]
fn tagged(tag: u8, content: &[u8]) -> u128 {
    chained(tag.into(), xxh3_128(content))
}

#[inline(always)]
fn hash(value: Value) -> u128 {
    match value {
        Value::Null => tagged(0, &[]),
        Value::Text(text) => tagged(1, text.as_bytes()),
        Value::Integer(value, _) => tagged(2, &value.to_le_bytes()),
        Value::Moment(moment, _) => {
            let nanos = i128::from(moment.seconds) * 1_000_000_000 + i128::from(moment.nanos);
            tagged(5 + moment.kind as u8, &nanos.to_le_bytes())
        }
        other => hash_of_other(other),
    }
}

fn hash_of_other(value: Value) -> u128 {
    match value {
        Value::Float(value, _) if value.fract() == 0.0 && value.abs() < 2f64.powi(63) => hash((value as i64).into()),
        Value::Float(value, _) => tagged(3, zmij::Buffer::new().format(value).as_bytes()),
        Value::Decimal(value) => match value.normalized().to_plain_string() {
            text if let Ok(whole) = text.parse::<i64>() => hash(whole.into()),
            text => tagged(3, text.as_bytes()),
        },
        Value::Bytes(content) => tagged(4, &content),
        other => tagged(u8::MAX, other.json().as_bytes()),
    }
}

/// A key is a hash already, so a table takes its low half as it is.
pub(super) type ByKey = BuildHasherDefault<LowHalf>;

#[derive(Default)]
pub(super) struct LowHalf(u64);

impl Hasher for LowHalf {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |half| u64::from_le_bytes(*half));
    }

    #[inline(always)]
    fn write_u128(&mut self, key: u128) {
        self.0 = key as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
