//! `lookup`: columns from a table that is read once, when the recipe is.

use std::borrow::Cow;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use bigdecimal::BigDecimal;
use foldhash::HashMap;

use crate::recipe::data::{Frame, Precision, Value, from_array};
use crate::recipe::definition::{Action, Definition, Slot, Use};
use crate::recipe::limits::{MEMORY_BYTES, too_large};
use crate::recipe::{KeyedTable, TableFile};
use crate::schema::{Column, Type};
use crate::values::quoted;

/// About what a key takes in an index, beside its text.
const ENTRY_BYTES: usize = 56;

pub(super) fn definitions() -> Vec<Definition> {
    vec![Definition::new(
        "lookup",
        [Slot::column("column", Use::Reads), Slot::text("table"), Slot::column("key", Use::Writes)],
        "Finds the value in the key column of a file or of one of the job's `[tables]`, and adds the table's other columns as `column_field`.",
        "lookup :store 'stores.csv' :code",
        |args| {
            let (column, file) = (args.string("column"), args.string("table"));
            // Such a recipe is only being checked: `Reader` takes no job that awaits a table.
            let Some(path) = args.table("table")? else { return Action::each(|_| {}) };
            let table =
                Table::read(&path, &args.string("key")).map_err(|cause| format!("the table {file}: {cause}"))?;
            Action::each(move |frame| table.add_to(frame, &column))
        },
    )]
}

struct Table {
    columns: Vec<(Column, ArrayRef)>,
    /// Rows by their key's text.
    spelled: HashMap<Box<str>, u32>,
    /// Rows by their key's value, where that is not text. `None` where rows that differ share it, as 1.1 and 1.10 do.
    typed: HashMap<Box<str>, Option<u32>>,
}

impl Table {
    fn read(path: &TableFile, key: &str) -> Result<Self, String> {
        let file = KeyedTable::read(path, key)?;
        let (columns, texts, (key_column, keys)) = (file.others.clone(), &file.spelled_keys, &file.keys);
        let arrays = columns.iter().map(|(_, array)| array).chain([texts, keys]);
        let mut bytes: usize = arrays.map(|array| array.get_array_memory_size()).sum();
        let keys = from_array(key_column, keys);
        let others: Vec<_> = columns.iter().map(|(column, array)| from_array(column, array)).collect();
        let agree = |first: u32, second| {
            others.iter().all(|values| values.get(first as usize).json() == values.get(second).json())
        };

        let mut table = Self { columns, spelled: HashMap::default(), typed: HashMap::default() };
        for (row, text) in texts.as_string::<i32>().iter().enumerate().filter_map(|(row, text)| Some((row, text?))) {
            let first = *table.spelled.entry(text.into()).or_insert(row as u32);
            if first as usize != row && !agree(first, row) {
                let (first, second) = (file.line(first as usize), file.line(row));
                let text = quoted(text.as_bytes());
                return Err(format!(
                    "the key {text} has different values in rows {first} and {second}; keep one of them"
                ));
            }
            bytes += ENTRY_BYTES + text.len();
            // Keys such as 1.1 and 1.10 are text, and a number equals both.
            let as_float = || Some(Value::Float(text.parse().ok().filter(|_| text.contains('.'))?, Precision::Double));
            let typed = if key_column.kind == Type::Text { as_float() } else { Some(keys.get(row)) };
            if let Some(value) = typed.as_ref().and_then(canonical) {
                bytes += ENTRY_BYTES + value.len();
                let entry = table.typed.entry(value.into()).or_insert(Some(row as u32));
                entry.take_if(|first| *first as usize != row && !agree(*first, row));
            }
            if bytes > MEMORY_BYTES {
                return Err(format!(
                    "it takes more than {} MiB, which is the limit; join in the sink",
                    MEMORY_BYTES >> 20
                ));
            }
        }
        Ok(table)
    }

    fn find(&self, value: &Value) -> Result<Option<u32>, String> {
        let Some(key) = canonical(value) else { return Ok(None) };
        match value.as_str().is_none().then(|| self.typed.get(&*key)).flatten() {
            Some(None) => Err(format!("{} equals several keys of the table; make the column text", value.described())),
            Some(row) => Ok(*row),
            None => Ok(self.spelled.get(&*key).copied()),
        }
    }

    fn add_to(&self, frame: &mut Frame, column: &str) {
        let values = frame.get_or_nulls(column);
        let find = |(row, value)| self.find(&value).map_err(|message| frame.bad(row, message)).ok().flatten();
        let rows: UInt32Array = values.iter().enumerate().map(find).collect();
        for (field, array) in &self.columns {
            let Ok(taken) = take(array, &rows, None) else { return frame.hold(0, too_large()) };
            frame.put(&format!("{column}_{}", field.name), from_array(field, &taken));
        }
    }
}

/// The same text for equal numbers of any type.
fn canonical<'a>(value: &'a Value) -> Option<Cow<'a, str>> {
    let plain = |number: &BigDecimal| number.normalized().to_plain_string().into();
    Some(match value {
        Value::Null => return None,
        Value::Decimal(number) => plain(number),
        Value::Float(..) => value.text().parse().map_or(value.text(), |number| plain(&number)),
        _ => value.text(),
    })
}
