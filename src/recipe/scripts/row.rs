//! The `row` of a script. Only the values that it reads are converted, and only those that it changes go back.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::array::BooleanArray;
use indexmap::IndexMap;
use rhai::{Array, Dynamic, Engine, EvalAltResult, Map};

use crate::decode::limits::COLUMNS;
use crate::recipe::data::{Found, Frame, Precision, Value};
use crate::recipe::limits::{BATCH_BYTES, VALUE_BYTES};
use crate::schema::name_key;
use crate::sync::lock;
use crate::values::json::MAX_DEPTH;

type Outcome<T> = Result<T, Box<EvalAltResult>>;

/// A clone is the same row, so that a function can change the one that it is given.
#[derive(Clone)]
pub(super) struct Row {
    frame: Arc<Frame>,
    index: usize,
    edits: Arc<Mutex<Edits>>,
}

#[derive(Default)]
struct Edits {
    /// By the name's key.
    values: IndexMap<String, (String, Value<'static>)>,
    bytes: usize,
    is_dropped: bool,
}

impl Row {
    pub fn new(frame: Arc<Frame>, index: usize) -> Self {
        Self { frame, index, edits: Arc::default() }
    }

    /// Rhai turns to the indexer for `row.name` too.
    pub fn register(engine: &mut Engine) {
        engine
            .register_type_with_name::<Self>("row")
            .register_indexer_get(|row: &mut Self, name: &str| -> Outcome<Dynamic> { Ok(row.get(name)?) })
            .register_indexer_set(|row: &mut Self, name: &str, value: Dynamic| -> Outcome<()> {
                Ok(row.set(name, &value)?)
            })
            .register_fn("columns", |row: &mut Self| row.names())
            .register_fn("drop", |row: &mut Self| lock(&row.edits).is_dropped = true);
    }

    fn names(&self) -> Array {
        let edits = lock(&self.edits);
        let added = edits.values.values().map(|(name, _)| name).filter(|name| self.frame.named(name).is_none());
        self.frame.columns().map(|column| &column.name).chain(added).map(|name| name.into()).collect()
    }

    fn get(&self, name: &str) -> Result<Dynamic, String> {
        match (lock(&self.edits).values.get(&name_key(name)), self.frame.named(name)) {
            (Some((_, value)), _) => to_script(value),
            (None, Some(column)) => to_script(&column.values.get(self.index)),
            (None, None) => Ok(Dynamic::UNIT),
        }
    }

    fn set(&self, name: &str, value: &Dynamic) -> Result<(), String> {
        let value = from_script(value, MAX_DEPTH)?;
        // Rhai writes a value back after any method call on it, which must not turn a date into text.
        if self.frame.named(name).is_some()
            && self.get(name).and_then(|old| from_script(&old, MAX_DEPTH)).as_ref() == Ok(&value)
        {
            return Ok(());
        }
        if name.trim().is_empty() {
            return Err("a column needs a name".into());
        }
        let (mut edits, size) = (lock(&self.edits), |(name, value): &(String, Value)| name.len() + value.bytes());
        let edit = (name.to_owned(), value);
        edits.bytes += size(&edit);
        edits.bytes -= edits.values.insert(name_key(name), edit).as_ref().map_or(0, size);
        if edits.bytes > VALUE_BYTES || edits.values.len() > COLUMNS {
            return Err(format!(
                "it sets more than {} MiB or {COLUMNS} columns, which is the limit",
                VALUE_BYTES >> 20
            ));
        }
        Ok(())
    }
}

/// Dates, times and JSON become text, and a decimal a float unless that would lose digits.
pub(super) fn to_script(value: &Value) -> Result<Dynamic, String> {
    Ok(match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(flag) => (*flag).into(),
        Value::Integer(number, _) => (*number).into(),
        Value::Float(number, Precision::Double) => (*number).into(),
        Value::Float(number, _) => value.text().parse().unwrap_or(*number).into(),
        Value::Decimal(_) => match Value::from_number(&value.text()) {
            Some(number @ (Value::Integer(..) | Value::Float(..))) => to_script(&number)?,
            _ => return Err(format!("{} has too many digits for a script; make it a string first", value.described())),
        },
        Value::Text(_) | Value::Json(_) | Value::Moment(..) => value.text().as_ref().into(),
        Value::Bytes(bytes) => Dynamic::from_blob(bytes.to_vec()),
        Value::List(items) => Dynamic::from_array(items.iter().map(to_script).collect::<Result<_, _>>()?),
        Value::Record(fields) => {
            let field = |(name, value): &(String, Value)| Ok((name.into(), to_script(value)?));
            Dynamic::from_map(fields.iter().map(field).collect::<Result<Map, String>>()?)
        }
    })
}

fn from_script(value: &Dynamic, depth: usize) -> Result<Value<'static>, String> {
    let inner = |value| from_script(value, depth.checked_sub(1).ok_or("the value nests too deeply")?);
    Ok(if value.is_unit() {
        Value::Null
    } else if value.is_string() || value.is_char() {
        value.to_string().into()
    } else if let Ok(number) = value.as_int() {
        number.into()
    } else if let Ok(number) = value.as_float() {
        number.into()
    } else if let Ok(flag) = value.as_bool() {
        flag.into()
    } else if let Ok(bytes) = value.as_blob_ref() {
        bytes.to_vec().into()
    } else if let Ok(items) = value.as_array_ref() {
        Value::List(items.iter().map(inner).collect::<Result<_, _>>()?)
    } else if let Ok(fields) = value.as_map_ref() {
        Value::Record(
            fields.iter().map(|(name, value)| Ok((name.to_string(), inner(value)?))).collect::<Result<_, String>>()?,
        )
    } else {
        return Err("a column takes text, a number, a boolean, a blob, an array, a map or ()".into());
    })
}

/// What a script did to the rows of a batch.
#[derive(Default)]
pub(super) struct Changes {
    /// For the columns that exist, by key and row. Unlike a found value, these can be null.
    overwritten: BTreeMap<String, BTreeMap<usize, Value<'static>>>,
    /// By the numbers that the rows have once the dropped ones are gone.
    added: Vec<(usize, String, Value<'static>)>,
    dropped: Vec<usize>,
    bytes: usize,
}

impl Changes {
    pub fn add(&mut self, row: &Row) {
        let edits = std::mem::take(&mut *lock(&row.edits));
        if edits.is_dropped {
            return self.dropped.push(row.index);
        }
        self.bytes += edits.bytes + 64 * edits.values.len();
        for (key, (name, value)) in edits.values {
            match row.frame.named(&key) {
                Some(_) => drop(self.overwritten.entry(key).or_default().insert(row.index, value)),
                None => self.added.push((row.index - self.dropped.len(), name, value)),
            }
        }
    }

    pub fn is_too_large(&self) -> bool {
        self.bytes > BATCH_BYTES
    }

    pub fn apply(self, frame: &mut Frame) {
        for (name, changed) in self.overwritten {
            frame.overwrite(&name, |row| changed.get(&row).map(Value::borrowed));
        }
        let mut kept = vec![true; frame.len()];
        self.dropped.iter().for_each(|row| kept[*row] = false);
        frame.retain_rows(&BooleanArray::from(kept));
        let mut found = Found::default();
        self.added.into_iter().for_each(|(row, name, value)| found.set_named(row, &name, value));
        frame.add_found(found);
    }
}
