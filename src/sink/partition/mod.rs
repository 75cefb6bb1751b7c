//! Which partition each row belongs to. A sink without `partition_by` has one, whose folder is the sink's own.

mod names;
mod spill;

use std::collections::BTreeMap;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use foldhash::HashMap;

pub(crate) use names::Letters;
pub use names::fault as partition_fault;
pub(super) use spill::Spill;

use super::{FileKey, unfit};
use crate::diagnostic::Diagnostic;
use crate::schema::name_key;
use crate::values::render;

const MOST_PER_FILE: usize = 10_000;
const MOST_PER_LOAD: usize = 100_000;
const REMEDY: &str = "change the value in a recipe, or choose other columns for [sink] partition_by";

pub(crate) struct Partition {
    pub folder: String,
    /// As text, one for each column.
    pub values: Vec<Option<String>>,
    pub rows: u64,
}

#[derive(Default)]
pub(crate) struct Partitions {
    /// Of the columns, as the schema spells them.
    pub names: Vec<String>,
    positions: Vec<usize>,
    letters: Letters,
    /// Spark reads no file of a dataset that has a folder without a value.
    pub refuses_empty_text: bool,
    numbers: HashMap<Vec<u8>, u32>,
    pub all: Vec<Partition>,
    /// For each source file, its rows in each partition.
    shares: HashMap<FileKey, HashMap<u32, u64>>,
}

impl Partitions {
    pub fn new(wanted: &[String], schema: &Schema, letters: Letters) -> Result<Self, String> {
        let fields = schema.fields();
        let position = |name: &String| {
            let position =
                fields.iter().position(|field| name_key(field.name()) == name_key(name)).ok_or_else(|| {
                    let names: Vec<_> = fields.iter().take(30).map(|field| format!("{:?}", field.name())).collect();
                    format!("[sink] partition_by names {name:?}, which is not among the columns: {}", names.join(", "))
                })?;
            match fields[position].data_type() {
                kind if kind.is_nested() || *kind == DataType::Binary => {
                    Err(format!("[sink] partition_by names {name:?}, but bytes and nested values cannot name folders"))
                }
                _ => Ok(position),
            }
        };
        let positions = wanted.iter().map(position).collect::<Result<Vec<_>, _>>()?;
        if !wanted.is_empty() && positions.len() == fields.len() {
            return Err("[sink] partition_by names every column, which leaves none for the files".into());
        }
        let names = positions.iter().map(|&position| fields[position].name().clone()).collect();
        Ok(Self { names, positions, letters, ..Self::default() })
    }

    /// Whether the column at this position is in the folders' names, and so not in the files.
    pub fn has_column(&self, position: usize) -> bool {
        self.positions.contains(&position)
    }

    /// Counts the rows of `file`, and gives the partition of each: none if all are in the first.
    /// The error says why the file cannot load.
    pub fn assign(&mut self, file: &FileKey, batch: &RecordBatch, most_rows: u64) -> Result<Vec<u32>, Diagnostic> {
        let mut share = self.shares.remove(file).unwrap_or_default();
        let assigned = self.count(batch, &mut share, most_rows);
        self.shares.insert(file.clone(), share);
        assigned
    }

    fn count(
        &mut self,
        batch: &RecordBatch,
        share: &mut HashMap<u32, u64>,
        most_rows: u64,
    ) -> Result<Vec<u32>, Diagnostic> {
        let mut numbers =
            if self.positions.is_empty() { self.null().map(|_| Vec::new()) } else { self.look_up(batch) }?;
        let runs = numbers.chunk_by(u32::eq).map(|run| (run[0], run.len()));
        for (number, rows) in runs.chain(numbers.is_empty().then_some((0, batch.num_rows()))) {
            *share.entry(number).or_default() += rows as u64;
            self.all[number as usize].rows += rows as u64;
            if self.all[number as usize].rows > most_rows {
                return Err(unfit(
                    format!("its rows would take a sheet past Excel's limit of {most_rows} below the header"),
                    "split them with [sink] partition_by, or choose another [sink] format",
                ));
            }
        }
        if share.len() > MOST_PER_FILE {
            return Err(unfit(
                format!("its rows lie in more than {MOST_PER_FILE} partitions, which is the limit"),
                "choose columns with fewer values for [sink] partition_by",
            ));
        }
        if numbers.iter().all(|number| *number == 0) {
            numbers.clear();
        }
        Ok(numbers)
    }

    fn look_up(&mut self, batch: &RecordBatch) -> Result<Vec<u32>, Diagnostic> {
        let column = |&position: &usize| {
            let array = batch.column(position);
            (array.logical_nulls(), render::text(batch.schema_ref().field(position), array))
        };
        let columns: Vec<_> = self.positions.iter().map(column).collect();
        let (mut numbers, mut key) = (Vec::with_capacity(batch.num_rows()), Vec::new());
        for row in 0..batch.num_rows() {
            key.clear();
            for (nulls, text) in &columns {
                text(row, &mut key);
                key.push(if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { ENDS_NULL } else { ENDS_VALUE });
            }
            numbers.push(match self.numbers.get(&key[..]) {
                Some(number) => *number,
                None => self.add(&key)?,
            });
        }
        Ok(numbers)
    }

    /// The partition in which every column is null.
    pub fn null(&mut self) -> Result<u32, Diagnostic> {
        let key = vec![ENDS_NULL; self.positions.len()];
        self.numbers.get(&key).copied().map_or_else(|| self.add(&key), Ok)
    }

    fn add(&mut self, key: &[u8]) -> Result<u32, Diagnostic> {
        if self.all.len() >= MOST_PER_LOAD {
            return Err(unfit(
                format!(
                    "with the files before it, its rows lie in more than {MOST_PER_LOAD} partitions, which is the limit \
                 of one load"
                ),
                "choose columns with fewer values for [sink] partition_by",
            ));
        }
        let value = |ended: &[u8]| Some(String::from_utf8_lossy(ended.strip_suffix(&[ENDS_VALUE])?).into_owned());
        let values: Vec<_> = key.split_inclusive(|byte| matches!(*byte, ENDS_NULL | ENDS_VALUE)).map(value).collect();
        let empty = values.iter().position(|value| value.as_deref() == Some(""));
        if let Some(name) = empty.filter(|_| self.refuses_empty_text).map(|at| &self.names[at]) {
            let cause = format!("column {name:?} has an empty text, and Spark reads no sink that has a folder for one");
            return Err(unfit(
                cause,
                &format!("give it a value in a recipe, as with `fill-null-or-empty :{name} 'none'`"),
            ));
        }
        let folder = names::folder(&self.names, &values, self.letters).map_err(|why| unfit(why, REMEDY))?;
        let number = self.all.len() as u32;
        self.all.push(Partition { folder, values, rows: 0 });
        self.numbers.insert(key.to_owned(), number);
        Ok(number)
    }

    /// Takes back what a file that cannot load has added, so that it counts against no later file's limits.
    pub fn forget(&mut self, file: &FileKey) {
        for (number, rows) in self.shares.remove(file).unwrap_or_default() {
            self.all[number as usize].rows -= rows;
        }
        let used = self.all.iter().rposition(|partition| partition.rows > 0).map_or(0, |last| last + 1);
        self.all.truncate(used);
        self.numbers.retain(|_, number| (*number as usize) < used);
    }

    /// A file's rows in each folder, if there are folders.
    pub fn share_of(&self, file: &FileKey) -> BTreeMap<String, u64> {
        let share = self.shares.get(file).filter(|_| !self.positions.is_empty()).into_iter().flatten();
        share.map(|(number, rows)| (self.all[*number as usize].folder.clone(), *rows)).collect()
    }
}

/// A partition's key is its values, each ended by one of these bytes, which UTF-8 never has.
const ENDS_NULL: u8 = 0xFE;
const ENDS_VALUE: u8 = 0xFF;
