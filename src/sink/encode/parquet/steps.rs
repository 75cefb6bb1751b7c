//! Integers and times as the steps from each value to the next, which Parquet calls `DELTA_BINARY_PACKED`.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::ArrowNativeType;
use multiversion::multiversion;

use super::packing::{push_bits, push_signed_varint, push_varint};
use super::plain::Kind;

/// fastparquet gives wrong numbers, without an error, for steps that take more bits than these.
const MOST_BITS: u32 = 28;
/// A block has one least step, and each of its parts one width.
const BLOCK: usize = 128;
const PART: usize = 32;

/// The least and the greatest step so far.
#[derive(Clone)]
pub(super) struct Steps {
    last: Option<i64>,
    least: i64,
    greatest: i64,
}

impl Steps {
    /// `None` for a type that has no steps.
    pub fn of(kind: Kind) -> Option<Self> {
        matches!(kind, Kind::Int32 | Kind::Int64).then_some(Self { last: None, least: i64::MAX, greatest: i64::MIN })
    }

    /// Gives whether all steps up to the array's end are alike enough.
    pub fn add(&mut self, array: &ArrayRef) -> bool {
        match array.data_type().primitive_width() {
            Some(4) => self.add_as::<i32>(array),
            _ => self.add_as::<i64>(array),
        }
        self.greatest < self.least || self.greatest.abs_diff(self.least) >> MOST_BITS == 0
    }

    fn add_as<T: ArrowNativeType + Into<i64>>(&mut self, array: &ArrayRef) {
        let data = array.to_data();
        let values = &data.buffer::<T>(0)[..array.len()];
        match array.nulls() {
            Some(nulls) => self.follow(&Vec::from_iter(nulls.valid_indices().map(|row| values[row]))),
            None => self.follow(values),
        }
    }

    fn follow<T: Copy + Into<i64>>(&mut self, values: &[T]) {
        let (Some(first), Some(last)) = (values.first(), values.last()) else { return };
        let into_first = self.last.replace((*last).into()).map(|before| (*first).into().wrapping_sub(before));
        let (least, greatest) = extreme_steps(values);
        self.least = self.least.min(least).min(into_first.unwrap_or(least));
        self.greatest = self.greatest.max(greatest).max(into_first.unwrap_or(greatest));
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn extreme_steps<T: Copy + Into<i64>>(values: &[T]) -> (i64, i64) {
    let steps = values.iter().zip(&values[1..]).map(|(before, own)| (*own).into().wrapping_sub((*before).into()));
    steps.fold((i64::MAX, i64::MIN), |(least, greatest), step| (least.min(step), greatest.max(step)))
}

/// Appends plain values that [`Steps`] has accepted.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt"))]
pub(super) fn push_steps(kind: Kind, plain: &[u8], out: &mut Vec<u8>) {
    match kind {
        Kind::Int32 => {
            push_as(plain.as_chunks().0, |word| i32::from_le_bytes(word).into(), |step| (step as i32).into(), out)
        }
        _ => push_as(plain.as_chunks().0, i64::from_le_bytes, |step| step, out),
    }
}

/// Readers add the steps up in the column's own type, to which `wrap` brings one.
#[inline(always)]
fn push_as<Word: Copy>(words: &[Word], read: impl Fn(Word) -> i64, wrap: impl Fn(i64) -> i64, out: &mut Vec<u8>) {
    [BLOCK, BLOCK / PART, words.len()].into_iter().for_each(|number| push_varint(number as u64, out));
    push_signed_varint(words.first().map_or(0, |first| read(*first)), out);
    for (before, own) in words.chunks(BLOCK).zip(words.get(1..).unwrap_or_default().chunks(BLOCK)) {
        let steps = || before.iter().zip(own).map(|(before, own)| read(*own).wrapping_sub(read(*before)));
        let (least, mut excess) = (steps().fold(i64::MAX, i64::min), [0; BLOCK]);
        excess.iter_mut().zip(steps()).for_each(|(excess, step)| *excess = step.wrapping_sub(least) as u32);
        let parts = excess.as_chunks::<PART>().0;
        let width = |part: usize| u32::BITS - parts[part].iter().fold(0, |bits, own| bits | own).leading_zeros();
        let widths: [u32; BLOCK / PART] = std::array::from_fn(width);
        push_signed_varint(wrap(least), out);
        out.extend_from_slice(&widths.map(|width| width as u8));
        // The parts past the last value have no width, and so no bytes.
        for (part, width) in parts.iter().zip(widths) {
            push_bits(part, width, out);
        }
    }
}
