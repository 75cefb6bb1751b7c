//! The least and the greatest value of a column chunk, by which readers pass it over.

use multiversion::multiversion;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::plain::Kind;

/// Longer text is cut to this.
const TEXT_BYTES: usize = 64;

#[derive(Default)]
pub(super) enum Bounds {
    #[default]
    NoValues,
    Integers(i64, i64),
    Floats(f64, f64),
    Text(Vec<u8>, Vec<u8>),
    /// Readers differ on where NaN sorts, so a chunk that has one states no bounds.
    Unordered,
}

impl Bounds {
    /// Of values in the plain encoding.
    pub fn of(kind: Kind, plain: &[u8]) -> Self {
        match kind {
            _ if plain.is_empty() => Self::NoValues,
            Kind::Text => of_text(plain),
            _ => of_numbers(kind, plain),
        }
    }

    pub fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::NoValues, only) | (only, Self::NoValues) => only,
            (Self::Integers(a, b), Self::Integers(c, d)) => Self::Integers(a.min(c), b.max(d)),
            (Self::Floats(a, b), Self::Floats(c, d)) => Self::Floats(a.min(c), b.max(d)),
            (Self::Text(a, b), Self::Text(c, d)) => Self::Text(a.min(c), b.max(d)),
            _ => Self::Unordered,
        }
    }

    pub fn into_statistics(self, kind: Kind, nulls: u64) -> Statistics {
        fn stated<T>(bounds: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
            let (least, most) = bounds.unzip();
            ValueStatistics::new(least, most, None, Some(nulls), false)
        }
        let integers = if let Self::Integers(least, most) = self { Some((least, most)) } else { None };
        match (kind, self) {
            (Kind::Int32, _) => {
                let bounds = integers.map(|(least, most)| (least as i32, most as i32));
                Statistics::Int32(stated(bounds, nulls).with_backwards_compatible_min_max(true))
            }
            (Kind::Int64, _) => Statistics::Int64(stated(integers, nulls).with_backwards_compatible_min_max(true)),
            // The format asks for the outer zero on each side.
            (_, Self::Floats(least, most)) => {
                let bounds = stated(Some((if least == 0.0 { -0.0 } else { least }, most + 0.0)), nulls);
                Statistics::Double(bounds.with_nan_count(Some(0)).with_backwards_compatible_min_max(true))
            }
            (Kind::Float, Self::NoValues) => Statistics::Double(stated(None, nulls).with_nan_count(Some(0))),
            (Kind::Float, _) => Statistics::Double(stated(None, nulls)),
            (_, Self::Text(least, most)) => {
                let [is_least, is_most] = [&least, &most].map(|text| text.len() <= TEXT_BYTES);
                let bounds = upper_bound(most).map(|most| (ByteArray::from(cut(least)), most.into()));
                Statistics::ByteArray(stated(bounds, nulls).with_min_is_exact(is_least).with_max_is_exact(is_most))
            }
            (Kind::Text, _) => Statistics::ByteArray(stated(None, nulls)),
        }
    }
}

/// At the start of a character.
fn cut(mut text: Vec<u8>) -> Vec<u8> {
    let is_start = |at: &usize| text.get(*at).is_none_or(|byte| !(0x80..0xc0).contains(byte));
    let end = (0..=TEXT_BYTES).rev().find(is_start).unwrap_or(0);
    text.truncate(end);
    text
}

/// Short text that does not sort before this one.
fn upper_bound(text: Vec<u8>) -> Option<Vec<u8>> {
    if text.len() <= TEXT_BYTES {
        return Some(text);
    }
    let mut start = String::from_utf8(cut(text)).ok()?;
    let next = std::iter::from_fn(|| start.pop()).find_map(|last| char::from_u32(u32::from(last) + 1))?;
    start.push(next);
    Some(start.into())
}

#[multiversion(targets("x86_64+avx2"))]
fn of_numbers(kind: Kind, plain: &[u8]) -> Bounds {
    #[inline(always)]
    fn extremes(values: impl Iterator<Item = i64>) -> (i64, i64) {
        values.fold((i64::MAX, i64::MIN), |(least, most), value| (least.min(value), most.max(value)))
    }
    // Turns the bits of floats into integers in the same order, with NaN outside the infinities, and back again.
    let ordered = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
    let words = plain.as_chunks().0.iter().map(|word| i64::from_le_bytes(*word));
    let (least, most) = match kind {
        Kind::Int32 => extremes(plain.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word).into())),
        Kind::Float => extremes(words.map(ordered)),
        _ => extremes(words),
    };
    match [least, most].map(|bits| f64::from_bits(ordered(bits) as u64)) {
        _ if kind != Kind::Float => Bounds::Integers(least, most),
        [least, most] if least.is_nan() || most.is_nan() => Bounds::Unordered,
        [least, most] => Bounds::Floats(least, most),
    }
}

fn of_text(mut plain: &[u8]) -> Bounds {
    // Each value comes with its first bytes as a number, which settles most comparisons.
    let mut values = std::iter::from_fn(|| {
        let (length, rest) = plain.split_first_chunk()?;
        let value;
        (value, plain) = rest.split_at(u32::from_le_bytes(*length) as usize);
        let padded = || std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
        let start = u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded));
        Some((start & !u64::MAX.unbounded_shr(8 * value.len().min(8) as u32), value))
    });
    let Some(first) = values.next() else { return Bounds::NoValues };
    let (least, most) = values.fold((first, first), |(least, most), value| {
        if least.0 < value.0 && value.0 < most.0 { (least, most) } else { (least.min(value), most.max(value)) }
    });
    // One byte more than is stated shows that it was cut.
    let [least, most] = [least.1, most.1].map(|text| text[..text.len().min(TEXT_BYTES + 1)].to_vec());
    Bounds::Text(least, most)
}
