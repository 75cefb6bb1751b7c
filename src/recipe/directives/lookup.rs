//! `lookup`: columns from a table that is read once, when the recipe is.

use std::borrow::Cow;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_empty_array};
use arrow::compute::{concat, take};
use bigdecimal::BigDecimal;
use foldhash::HashMap;

use crate::decode::{FileBlob, Header, ReadOptions, Whole, read_whole};
use crate::recipe::arguments::unknown;
use crate::recipe::data::{Frame, Precision, Value, from_array};
use crate::recipe::definition::{Action, Definition, Slot, Use};
use crate::recipe::limits::{MEMORY_BYTES, too_large};
use crate::schema::{Column, Declared, Rules, Type, name_key};
use crate::values::quoted;

/// The key column is read a second time under this name, as the file spells it.
const SPELLED_KEY: &str = "the key as text";
/// About what a key takes in an index, beside its text.
const ENTRY_BYTES: usize = 56;

pub(super) fn definitions() -> Vec<Definition> {
    vec![Definition::new(
        "lookup",
        [Slot::column("column", Use::Reads), Slot::text("table"), Slot::column("key", Use::Writes)],
        "Finds the value in a table file's key column, and adds the table's other columns as `column_field`.",
        "lookup :store 'stores.csv' :code",
        |args| {
            let (column, file) = (args.string("column"), args.string("table"));
            let path = args.file("table")?;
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
    fn read(path: &Path, key: &str) -> Result<Self, String> {
        let file = read_file(path, key)?;
        if file.survey.get(SPELLED_KEY).is_none() {
            let names: Vec<_> = file.survey.columns().iter().map(|column| column.0.as_str()).take(50).collect();
            return Err(if names.is_empty() {
                "it is empty; give it a header".into()
            } else {
                unknown("key column", key, &names)
            });
        }
        let join = |(index, column): (usize, &Column)| {
            let empty = new_empty_array(&column.data_type());
            let pieces: Vec<&dyn Array> =
                file.rows.iter().map(|rows| &**rows.batch.column(index)).chain([&*empty]).collect();
            concat(&pieces).map(|array| (column.clone(), array)).map_err(|error| error.to_string())
        };
        let mut columns = file.schema.columns.iter().enumerate().map(join).collect::<Result<Vec<_>, _>>()?;
        let mut bytes: usize = columns.iter().map(|(_, array)| array.get_array_memory_size()).sum();
        let mut remove = |name: &str| {
            let position = columns.iter().position(|(column, _)| name_key(&column.name) == name_key(name));
            position.map(|position| columns.remove(position)).ok_or_else(|| format!("it has no column {key:?}"))
        };
        let ((_, texts), (key_column, keys)) = (remove(SPELLED_KEY)?, remove(key)?);
        let keys = from_array(&key_column, &keys);
        let others: Vec<_> = columns.iter().map(|(column, array)| from_array(column, array)).collect();
        let agree = |first: u32, second| {
            others.iter().all(|values| values.get(first as usize).json() == values.get(second).json())
        };

        let mut table = Self { columns, spelled: HashMap::default(), typed: HashMap::default() };
        for (row, text) in texts.as_string::<i32>().iter().enumerate().filter_map(|(row, text)| Some((row, text?))) {
            let first = *table.spelled.entry(text.into()).or_insert(row as u32);
            if first as usize != row && !agree(first, row) {
                let (first, second) = (place(&file, first as usize), place(&file, row));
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

fn read_file(path: &Path, key: &str) -> Result<Whole, String> {
    let unopened =
        |error| format!("cannot read {} ({error}); a relative path starts at the job file's folder", path.display());
    let size = std::fs::metadata(path).and_then(|about| match about.is_file() {
        true => Ok(about.len()),
        false => Err(std::io::Error::other("it is not a file")),
    });
    let blob = FileBlob { size: size.map_err(unopened)?, file: File::open(path).map_err(unopened)? };
    let declare = |name: &str, kind| Declared {
        name: name.into(),
        from: vec![key.into()],
        kind,
        optional: true,
        ..Declared::default()
    };
    let rules =
        Rules { declared: vec![declare(key, None), declare(SPELLED_KEY, Some(Type::Text))], ..Rules::default() };
    let options = ReadOptions { header: Header::First, with_origins: true, rules, ..ReadOptions::default() };
    let read =
        read_whole(&path.file_name().unwrap_or_default().to_string_lossy(), Arc::new(blob), options, MEMORY_BYTES);
    // A job's remedies are keys of [read].
    read.map_err(|reason| {
        format!("{}; correct the file, since [read] does not apply to it", reason.cause_and_remedy(None).0)
    })
}

/// The row's number in the file.
fn place(file: &Whole, mut row: usize) -> u64 {
    for rows in &file.rows {
        match row.checked_sub(rows.batch.num_rows()) {
            Some(later) => row = later,
            None => return rows.origins.as_ref().map_or(0, |origins| origins.reject(row, Default::default()).line),
        }
    }
    0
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
