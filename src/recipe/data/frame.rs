//! A batch of rows on its way through a recipe.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{Array, BooleanArray, StringBuilder, UInt32Array};
use arrow::compute::FilterBuilder;
use indexmap::IndexMap;
use jiff::Timestamp;

use super::{Builder, Found, Value, Vector};
use crate::decode::limits::COLUMNS;
use crate::recipe::limits::{BATCH_BYTES, too_large};
use crate::schema::{UniqueNames, name_key};

#[derive(Clone, Debug)]
pub struct Named {
    pub name: String,
    pub values: Vector,
    /// The file's column that it stems from.
    pub source: Option<usize>,
    /// No step has changed it, so its type is the one that the file was read as.
    pub as_read: bool,
}

/// From the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The recipe's own decision: the record goes to the rejects, and the file still loads.
    SentToError,
    /// Counts against `max_bad_rows`.
    Bad,
    HoldFile,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub verdict: Verdict,
    pub message: String,
}

/// What a directive for text does with a value that is not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnOther {
    Skip,
    Fail,
}

/// Rows that stem from one record of the file stay together, and fail together.
#[derive(Clone)]
pub struct Frame {
    /// By the name's key.
    columns: IndexMap<String, Named, foldhash::fast::RandomState>,
    /// Each row's record.
    records: Vec<u32>,
    record_count: usize,
    /// Each variable, with a value for every record.
    pub variables: BTreeMap<String, Vector>,
    /// The same for a whole run.
    pub now: Timestamp,
    pub filtered: u64,
    /// What the `metric` of a `send-to-error` has counted.
    pub counters: BTreeMap<String, u64>,
    warnings: BTreeSet<String>,
    /// By record, in the step under way.
    faults: BTreeMap<u32, Fault>,
    found: Vec<(String, Vector)>,
}

impl Frame {
    pub fn new(rows: usize, now: Timestamp) -> Self {
        let (columns, variables, filtered, counters, warnings, faults, found) = Default::default();
        let records = (0..rows as u32).collect();
        Self { columns, records, record_count: rows, variables, now, filtered, counters, warnings, faults, found }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn records(&self) -> &[u32] {
        &self.records
    }

    pub fn record_count(&self) -> usize {
        self.record_count
    }

    pub fn columns(&self) -> impl ExactSizeIterator<Item = &Named> + Clone {
        self.columns.values()
    }

    pub fn named(&self, name: &str) -> Option<&Named> {
        self.columns.get(&name_key(name))
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.get_index_of(&name_key(name))
    }

    pub fn get(&self, name: &str) -> Option<Vector> {
        self.named(name).map(|column| column.values.clone())
    }

    /// For a directive that passes rows with nulls when the column is missing.
    pub fn get_or_nulls(&self, name: &str) -> Vector {
        self.get(name).unwrap_or_else(|| Vector::nulls(self.len()))
    }

    /// A missing column makes every row bad.
    pub fn require(&mut self, name: &str) -> Vector {
        if self.named(name).is_none() {
            self.all_bad(&format!("there is no column {name:?}"));
        }
        self.get_or_nulls(name)
    }

    /// Overwrites the column in its place, or adds it last.
    pub fn put(&mut self, name: &str, values: Vector) -> &mut Named {
        debug_assert_eq!(values.len(), self.len(), "{name}");
        let new = || Named { name: name.to_owned(), values: Vector::nulls(0), source: None, as_read: false };
        let column = self.columns.entry(name_key(name)).or_insert_with(new);
        (column.values, column.as_read) = (values, false);
        column
    }

    pub fn remove(&mut self, name: &str) -> Option<Vector> {
        self.columns.shift_remove(&name_key(name)).map(|column| column.values)
    }

    pub fn retain_columns(&mut self, keep: impl Fn(&str) -> bool) {
        self.columns.retain(|_, column| keep(&column.name));
    }

    /// Names that come out the same get `_1`, `_2`, as in a header.
    pub fn rename_all(&mut self, mut rename: impl FnMut(usize, &str) -> String) {
        let wanted: Vec<_> = self.columns().enumerate().map(|(index, column)| rename(index, &column.name)).collect();
        let names = UniqueNames::for_header(wanted.iter().map(String::as_str));
        let columns = std::mem::take(&mut self.columns).into_values().zip(names);
        self.columns = columns.map(|(column, name)| (name_key(&name), Named { name, ..column })).collect();
    }

    /// The columns come last, once the step is over. One that exists keeps its value in rows where none was found.
    pub fn add_found(&mut self, found: Found) {
        let is_too_wide = found.width() > COLUMNS;
        match found.finish(self.len()) {
            Some(columns) => self.found.extend(columns),
            None if is_too_wide => self.hold(0, format!("it makes more than {COLUMNS} columns, which is the limit")),
            None => self.hold(0, too_large()),
        }
    }

    /// Puts each value through `convert`. An error makes its row bad.
    #[inline]
    pub fn map<'v>(
        &mut self,
        values: &'v Vector,
        mut convert: impl FnMut(Value<'v>) -> Result<Value<'v>, String>,
    ) -> Vector {
        self.build(|row| convert(values.get(row)))
    }

    /// Makes a value for each row. An error makes its row bad.
    #[inline]
    pub fn build<'v>(&mut self, mut make: impl FnMut(usize) -> Result<Value<'v>, String>) -> Vector {
        let mut out = Builder::with_capacity(self.len());
        for row in 0..self.len() {
            match make(row) {
                Ok(_) if out.bytes() > BATCH_BYTES => {
                    self.hold(row, too_large());
                    break;
                }
                Ok(value) => out.push(value),
                Err(message) => {
                    self.bad(row, message);
                    out.push(Value::Null);
                }
            }
        }
        out.pad_to(self.len());
        out.finish()
    }

    /// Text to text, which `write` appends to an empty string. Nulls stay.
    #[inline]
    pub fn map_text(
        &mut self,
        values: &Vector,
        other: OnOther,
        mut write: impl FnMut(&str, &mut String) -> Result<(), String>,
    ) -> Vector {
        let Vector::Text(texts) = values else {
            if other == OnOther::Skip && !values.iter().any(|value| value.as_str().is_some()) {
                return values.clone();
            }
            return self.map(values, |value| match &value {
                Value::Text(text) => {
                    let mut out = String::new();
                    write(text, &mut out).map(|()| out.into())
                }
                _ if value.is_null() || other == OnOther::Skip => Ok(value),
                _ => Err(value.is_not("text")),
            });
        };
        let (mut out, mut scratch) = (StringBuilder::with_capacity(texts.len(), texts.values().len()), String::new());
        for (row, text) in texts.iter().enumerate() {
            scratch.clear();
            match text.map(|text| write(text, &mut scratch)) {
                Some(Ok(())) if out.values_slice().len() + scratch.len() > BATCH_BYTES => {
                    self.hold(row, too_large());
                    return Vector::nulls(texts.len());
                }
                Some(Ok(())) => out.append_value(&scratch),
                Some(Err(message)) => {
                    self.bad(row, message);
                    out.append_null();
                }
                None => out.append_null(),
            }
        }
        Vector::Text(out.finish())
    }

    fn fault(&mut self, row: usize, verdict: Verdict, message: String) {
        let Some(record) = self.records.get(row) else { return };
        if self.faults.get(record).is_none_or(|first| first.verdict < verdict) {
            self.faults.insert(*record, Fault { verdict, message });
        }
    }

    /// The row's record is a bad row. All its rows go when the step is over.
    #[cold]
    pub fn bad(&mut self, row: usize, message: String) {
        self.fault(row, Verdict::Bad, message);
    }

    pub fn all_bad(&mut self, message: &str) {
        (0..self.len()).for_each(|row| self.bad(row, message.to_owned()));
    }

    pub fn send_to_error(&mut self, row: usize, message: String) {
        self.fault(row, Verdict::SentToError, message);
    }

    #[cold]
    pub fn hold(&mut self, row: usize, message: String) {
        self.fault(row, Verdict::HoldFile, message);
    }

    /// Logged once for a load, however many batches say it.
    pub fn warn(&mut self, message: String) {
        self.warnings.insert(message);
    }

    /// Whether the step has rejected the row's record.
    pub fn is_rejected(&self, row: usize) -> bool {
        self.faults.contains_key(&self.records[row])
    }

    /// Removes the other rows, and counts them as filtered. The mask has no nulls.
    pub fn retain_rows(&mut self, keep: &BooleanArray) {
        let dropped = !keep.values();
        self.filtered += dropped.set_indices().filter(|row| !self.is_rejected(*row)).count() as u64;
        self.select(keep);
    }

    fn select(&mut self, keep: &BooleanArray) {
        if keep.true_count() < keep.len() {
            let predicate = FilterBuilder::new(keep).optimize().build();
            self.columns.values_mut().for_each(|column| column.values = column.values.filter(keep, &predicate));
            self.records = keep.values().set_indices().map(|row| self.records[row]).collect();
        }
    }

    /// Replaces the rows by these, in rising order, of which any may come several times. Remove or blank the column
    /// that is being split first, or each piece copies it. Report bad rows before, by their old numbers.
    pub fn repeat_rows(&mut self, rows: Vec<u32>) {
        if rows.iter().copied().eq(0..self.len() as u32) {
            return;
        }
        let longest = rows.chunk_by(u32::eq).max_by_key(|run| run.len()).unwrap_or_default();
        let size_of = |run: &[u32]| -> usize {
            run.len() * self.columns().map(|column| column.values.get(run[0] as usize).bytes()).sum::<usize>()
        };
        let at_most = longest.len() * self.columns().map(|column| column.values.bytes()).sum::<usize>();
        if at_most > BATCH_BYTES && rows.chunk_by(u32::eq).map(size_of).sum::<usize>() > BATCH_BYTES {
            self.hold(longest[0] as usize, too_large());
            self.columns.values_mut().for_each(|column| column.values = Vector::nulls(column.values.len()));
        }
        self.records = rows.iter().map(|row| self.records[*row as usize]).collect();
        let rows = UInt32Array::from(rows);
        self.columns.values_mut().for_each(|column| column.values = column.values.take(&rows));
    }

    pub(in crate::recipe) fn take_warnings(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.warnings)
    }

    pub(in crate::recipe) fn take_found(&mut self) -> Vec<(String, Vector)> {
        std::mem::take(&mut self.found)
    }

    /// Ends a step: removes the rows of the records that it rejected, and gives those records.
    pub(in crate::recipe) fn take_faults(&mut self) -> BTreeMap<u32, Fault> {
        let faults = std::mem::take(&mut self.faults);
        if !faults.is_empty() {
            self.select(&self.records.iter().map(|record| Some(!faults.contains_key(record))).collect());
        }
        faults
    }

    /// The row as a record, nulls included.
    pub fn row(&self, row: usize) -> Value<'static> {
        Value::Record(self.columns().map(|column| (column.name.clone(), column.values.get(row).into_owned())).collect())
    }
}
