//! Which changes of a column's type make its earlier Parquet files too narrow. A reader that takes the type from the first
//! file would round the values of the later ones, or fail.

use arrow::datatypes::{DataType, Fields};
use foldhash::HashMap;

use super::{Memory, Remembered};
use crate::schema::{Schema, name_key};

/// Whether `new` is another type, and one that is meant to hold the values of `old`.
pub(super) fn widens(old: &DataType, new: &DataType) -> bool {
    use DataType::*;
    match (old, new) {
        _ if old == new => false,
        (Null, _) | (_, Utf8) => *old != Binary,
        (Int64 | UInt64, Float64 | Decimal128(..)) | (Decimal128(..), Float64) | (Date32, Timestamp(_, None)) => true,
        (Decimal128(digits, scale), Decimal128(new_digits, new_scale)) => {
            scale <= new_scale && *digits as i8 - scale <= *new_digits as i8 - new_scale
        }
        (Timestamp(unit, zone), Timestamp(new_unit, new_zone)) => {
            unit < new_unit && zone.is_some() == new_zone.is_some()
        }
        (List(item), List(new_item)) | (Map(item, _), Map(new_item, _)) => {
            widens(item.data_type(), new_item.data_type())
        }
        (Struct(members), Struct(new_members)) => any_widens(members, new_members),
        _ => false,
    }
}

fn types_by_name(fields: &Fields) -> HashMap<String, &DataType> {
    fields.iter().map(|field| (name_key(field.name()), field.data_type())).collect()
}

pub(super) fn any_widens(old: &Fields, new: &Fields) -> bool {
    let new = types_by_name(new);
    old.iter().any(|old| new.get(&name_key(old.name())).is_some_and(|new| widens(old.data_type(), new)))
}

impl Remembered {
    /// Whether the job's `later` load is its first with a type that is wider than the sink has had.
    pub fn is_widened_by(&self, later: &Memory) -> bool {
        let (own, others) = (self.own.output().arrow(), Schema { columns: self.others.clone() }.arrow());
        let (known, later) = (types_by_name(own.fields()), later.output().arrow());
        let changed = later.fields().iter().filter(|new| known.get(&name_key(new.name())) != Some(&new.data_type()));
        let changed = changed.cloned().collect();
        any_widens(own.fields(), &changed) || any_widens(others.fields(), &changed)
    }
}
