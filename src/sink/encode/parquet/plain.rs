//! Values in Parquet's plain encoding: numbers as their bytes, and text after its length.

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::datatypes::DataType;
use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Int32,
    Int64,
    Float,
    Text,
}

impl Kind {
    /// `None` for a column that is left to the library.
    pub fn of(data_type: &DataType, leaf: &ColumnDescriptor) -> Option<Self> {
        let is_integer = data_type.is_signed_integer() || data_type.is_temporal();
        match (data_type, data_type.primitive_width(), leaf.physical_type()) {
            _ if leaf.max_def_level() != 1 => None,
            (DataType::Utf8, ..) => Some(Self::Text),
            (DataType::Float64, ..) => Some(Self::Float),
            (_, Some(4), Type::INT32) if is_integer => Some(Self::Int32),
            (_, Some(8), Type::INT64) if is_integer => Some(Self::Int64),
            _ => None,
        }
    }
}

/// The rows of one page.
pub(super) struct PlainRows {
    /// Of the rows that are not null.
    pub values: Vec<u8>,
    pub valid: BooleanBufferBuilder,
}

impl Default for PlainRows {
    fn default() -> Self {
        Self { values: Vec::new(), valid: BooleanBufferBuilder::new(0) }
    }
}

impl PlainRows {
    pub fn add(&mut self, kind: Kind, array: &ArrayRef) {
        match kind {
            Kind::Int32 => self.add_numbers::<4>(array),
            Kind::Int64 | Kind::Float => self.add_numbers::<8>(array),
            Kind::Text => self.add_text(array),
        }
        add_validity(array, &mut self.valid);
    }

    fn add_numbers<const WIDTH: usize>(&mut self, array: &ArrayRef) {
        let data = array.to_data();
        let values = words::<WIDTH>(&data);
        match array.nulls() {
            Some(nulls) => nulls.valid_indices().for_each(|row| self.values.extend_from_slice(&values[row])),
            None => self.values.extend_from_slice(values.as_flattened()),
        }
    }

    fn add_text(&mut self, array: &ArrayRef) {
        const BLOCK: usize = 32;
        let (array, out) = (array.as_string::<i32>(), &mut self.values);
        let (text, offsets) = (array.value_data(), array.value_offsets());
        let mut push = |ends: &[i32]| {
            let (rest, length) = (&text[ends[0] as usize..], (ends[1] - ends[0]) as usize);
            out.extend_from_slice(&(length as u32).to_le_bytes());
            match rest.first_chunk::<BLOCK>() {
                // A move of fixed size is much quicker than one of any size.
                Some(block) if length <= BLOCK => {
                    out.extend_from_slice(block);
                    out.truncate(out.len() - BLOCK + length);
                }
                _ => out.extend_from_slice(&rest[..length]),
            }
        };
        match array.nulls() {
            Some(nulls) => nulls.valid_indices().for_each(|row| push(&offsets[row..row + 2])),
            None => offsets.windows(2).for_each(push),
        }
    }
}

/// The bytes of each number, with any in the place of a null.
pub(super) fn words<const WIDTH: usize>(numbers: &ArrayData) -> &[[u8; WIDTH]] {
    &numbers.buffers()[0].as_chunks().0[numbers.offset()..][..numbers.len()]
}

pub(super) fn add_validity(array: &ArrayRef, valid: &mut BooleanBufferBuilder) {
    match array.nulls() {
        Some(nulls) => valid.append_buffer(nulls.inner()),
        None => valid.append_n(array.len(), true),
    }
}
