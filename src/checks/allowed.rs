//! The values that `one_of` or `references` allows.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use foldhash::HashMap;

use super::keys::{KeySet, Keys};
use crate::decode::conform_or_null;
use crate::recipe::KeyedTable;
use crate::schema::{Column, Type};
use crate::sync::lock;

/// As in `lookup`, text must be spelled as an allowed value is, and any other type is compared by value.
pub struct Allowed {
    spelled: ArrayRef,
    typed: (Column, ArrayRef),
    /// For each type that has been checked. Every load of the job needs the same ones.
    sets: Mutex<HashMap<DataType, Arc<KeySet>>>,
}

impl Allowed {
    pub fn of_list(values: Vec<String>) -> Self {
        let spelled: ArrayRef = Arc::new(StringArray::from(values));
        Self { typed: (Column::new("", Type::Text), spelled.clone()), spelled, sets: Mutex::default() }
    }

    pub fn of_table(table: KeyedTable) -> Self {
        Self { spelled: table.spelled_keys, typed: table.keys, sets: Mutex::default() }
    }

    /// Those that the column can hold. `None` if its values are not ones that a list can name.
    pub(super) fn set_for(&self, column: &Column) -> Option<Arc<KeySet>> {
        if column.kind.is_nested() || matches!(column.kind, Type::Bytes | Type::Json) {
            return None;
        }
        let mut sets = lock(&self.sets);
        if let Some(set) = sets.get(&column.data_type()) {
            return Some(set.clone());
        }
        let values = match column.kind {
            Type::Text => self.spelled.clone(),
            kind => {
                let plain = Column { nanos: column.nanos, ..Column::new("", kind) };
                conform_or_null(&self.typed.0.field(), &self.typed.1, &plain)
            }
        };
        let (keys, mut set) = (Keys::of(&values)?, KeySet::default());
        (0..values.len()).filter_map(|row| keys.get(row)).for_each(|key| _ = set.insert(key));
        Some(sets.entry(column.data_type()).or_insert(Arc::new(set)).clone())
    }
}
