//! A batch of rows on its way through a recipe.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{Array, BooleanArray, StringBuilder, UInt32Array};
use arrow::compute::FilterBuilder;
use indexmap::IndexMap;
use jiff::Timestamp;

use super::{Builder, Found, Twin, Value, Vector};
use crate::decode::limits::COLUMNS;
use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::definition::Use;
use crate::recipe::limits::{BATCH_BYTES, too_large};
use crate::schema::{Type, UniqueNames, name_key};

#[derive(Clone, Debug)]
pub struct Named {
    pub name: String,
    pub values: Vector,
    /// The file's column whose values it has. Only a rehearsal, which has no rows, sets this.
    pub source: Option<usize>,
    /// Steps have at most passed it on, so its type is the one that the file was read as.
    pub as_read: bool,
    pub twin: Option<Twin>,
    /// It has numbers, which the reader has left as text because their decimal mark is in doubt.
    pub mark_is_doubtful: bool,
    /// Set once its blanks have been filled with a typed value: the values before that, and the filler as written.
    pub unfilled: Option<(Vector, String)>,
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
    pub reason: Diagnostic,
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
    /// The plan's answer to `settled_type` in the step under way.
    pub(in crate::recipe) planned_type: Type,
    /// The values that the step under way has passed to `settled_type`.
    pub(in crate::recipe) asked_about: Option<Vector>,
}

impl Frame {
    pub fn new(rows: usize, now: Timestamp) -> Self {
        let (columns, variables, filtered, counters, warnings, faults, found) = Default::default();
        let records = (0..rows as u32).collect();
        Self {
            columns,
            records,
            record_count: rows,
            variables,
            now,
            filtered,
            counters,
            warnings,
            faults,
            found,
            planned_type: Type::Untyped,
            asked_about: None,
        }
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

    pub fn named_mut(&mut self, name: &str) -> Option<&mut Named> {
        self.columns.get_mut(&name_key(name))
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
        let key = name_key(name);
        let name = self.columns.get(&key).map_or(name, |old| &old.name).to_owned();
        let column =
            Named { name, values, source: None, as_read: false, twin: None, mark_is_doubtful: false, unfilled: None };
        let (index, _) = self.columns.insert_full(key, column);
        &mut self.columns[index]
    }

    /// Changes a column's values without bearing on its type, so that it still counts as the file's own. If it has a
    /// twin, `change` gets both, and its flag tells which is the spelling.
    pub fn pass_on(&mut self, name: &str, mut change: impl FnMut(&mut Self, &Vector, bool) -> Vector) {
        let Some(mut column) = self.named(name).cloned() else { return };
        column.values = change(self, &column.values, column.shows_spelling());
        if let Some(twin) = &mut column.twin {
            twin.values = change(self, &twin.values, twin.is_spelling);
        }
        self.columns.insert(name_key(name), column);
    }

    /// Replaces the values of the rows for which `new` gives one. The other rows keep their spelling.
    pub fn overwrite<'v>(&mut self, name: &str, new: impl Fn(usize) -> Option<Value<'v>>) {
        let Some(column) = self.named_mut(name) else { return };
        let merged = |old: &Vector, as_text: bool| -> Vector {
            let value = |row| match new(row) {
                Some(value) if as_text && !value.is_null() => value.text().into_owned().into(),
                Some(value) => value.into_owned(),
                None => old.get(row),
            };
            (0..old.len()).map(value).collect()
        };
        (column.values, column.as_read) = (merged(&column.values, false), false);
        column.unfilled = None;
        column.twin.iter_mut().for_each(|twin| twin.values = merged(&twin.values, twin.is_spelling));
    }

    /// Before a step: turns the columns that it needs as text into their spellings.
    pub(in crate::recipe) fn prepare_for(&mut self, uses: &[(String, Use)]) {
        for (name, used) in uses {
            let needs_text =
                |column: &&mut Named| column.twin.as_ref().is_some_and(|twin| twin.notation.needs_text(*used));
            self.named_mut(name).filter(needs_text).into_iter().for_each(Named::turn_to_text);
        }
    }

    /// After the last step: a column that any step needed as text is written as the file spells it.
    pub(in crate::recipe) fn prepare_for_output(&mut self) {
        self.columns.values_mut().for_each(Named::turn_to_text);
    }

    /// The type of these values together with those of all other batches, for a step whose result depends on it. If
    /// this batch changes the answer, the recipe is run again. A step may ask about one column.
    pub fn settled_type(&mut self, values: &Vector) -> Type {
        self.asked_about = Some(values.clone());
        self.planned_type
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
            None if is_too_wide => self.hold(
                0,
                Diagnostic::new(Code::Recipe, format!("it makes more than {COLUMNS} columns, which is the limit")),
            ),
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

    pub fn fault(&mut self, row: usize, verdict: Verdict, reason: Diagnostic) {
        let Some(record) = self.records.get(row) else { return };
        if self.faults.get(record).is_none_or(|first| first.verdict < verdict) {
            self.faults.insert(*record, Fault { verdict, reason });
        }
    }

    /// The row's record is a bad row. All its rows go when the step is over.
    #[cold]
    pub fn bad(&mut self, row: usize, message: impl Into<String>) {
        self.fault(row, Verdict::Bad, Diagnostic::unvetted(Code::Recipe, message.into()));
    }

    /// For a fault of the columns, so the message has no value in it.
    pub fn all_bad(&mut self, message: &str) {
        (0..self.len()).for_each(|row| self.fault(row, Verdict::Bad, Diagnostic::new(Code::Recipe, message)));
    }

    pub fn send_to_error(&mut self, row: usize, message: String) {
        self.fault(row, Verdict::SentToError, Diagnostic::unvetted(Code::Recipe, message));
    }

    /// Holds the file, with a message that has no value in it.
    #[cold]
    pub fn hold(&mut self, row: usize, reason: Diagnostic) {
        self.fault(row, Verdict::HoldFile, reason);
    }

    #[cold]
    pub fn hold_for_value(&mut self, row: usize, message: String) {
        self.fault(row, Verdict::HoldFile, Diagnostic::unvetted(Code::Recipe, message));
    }

    /// Logged once for a load, however many batches say it. It must have no value in it.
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

    fn vectors_mut(&mut self) -> impl Iterator<Item = &mut Vector> {
        self.columns.values_mut().flat_map(Named::vectors_mut)
    }

    fn select(&mut self, keep: &BooleanArray) {
        if keep.true_count() < keep.len() {
            let predicate = FilterBuilder::new(keep).optimize().build();
            self.vectors_mut().for_each(|values| *values = values.filter(keep, &predicate));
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
            self.vectors_mut().for_each(|values| *values = Vector::nulls(values.len()));
        }
        self.records = rows.iter().map(|row| self.records[*row as usize]).collect();
        let rows = UInt32Array::from(rows);
        self.vectors_mut().for_each(|values| *values = values.take(&rows));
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
