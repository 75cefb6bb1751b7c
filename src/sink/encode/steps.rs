//! Whether a column of integers or times may be written as the steps from each value to the next.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{ArrowNativeType, DataType};

/// fastparquet gives wrong numbers, without an error, for steps that take more bits than these.
const MOST_BITS: u32 = 28;

/// The least and the greatest step so far.
#[derive(Clone)]
pub(super) struct Steps {
    last: Option<i64>,
    least: i64,
    greatest: i64,
}

impl Steps {
    /// `None` for a type that has no steps.
    pub fn of(kind: &DataType) -> Option<Self> {
        let has_steps = (kind.is_integer() || kind.is_temporal()) && matches!(kind.primitive_width(), Some(4 | 8));
        has_steps.then_some(Self { last: None, least: i64::MAX, greatest: i64::MIN })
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
            Some(nulls) => self.follow(nulls.valid_indices().map(|row| values[row].into())),
            None => self.follow(values.iter().map(|value| (*value).into())),
        }
    }

    fn follow(&mut self, mut values: impl Iterator<Item = i64>) {
        let Some(first) = self.last.or_else(|| values.next()) else { return };
        let (last, least, greatest) =
            values.fold((first, self.least, self.greatest), |(last, least, greatest), value| {
                let step = value.wrapping_sub(last);
                (value, least.min(step), greatest.max(step))
            });
        *self = Self { last: Some(last), least, greatest };
    }
}
