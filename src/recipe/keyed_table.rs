//! The table that `lookup` or a `references` check names, read into memory when the job is.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::concat;

use super::arguments::unknown;
use super::limits::MEMORY_BYTES;
use super::table_file::TableFile;
use crate::decode::{FileBlob, Header, ReadOptions, Rows, Whole, read_whole};
use crate::schema::{Column, Declared, Rules, Type, name_key};

/// The key column is read a second time under this name, as the file spells it.
const SPELLED_KEY: &str = "the key as text";

pub struct KeyedTable {
    pub keys: (Column, ArrayRef),
    /// Text, which keeps `007` and `7` apart.
    pub spelled_keys: ArrayRef,
    pub others: Vec<(Column, ArrayRef)>,
    rows: Vec<Rows>,
}

impl KeyedTable {
    /// Fails with the cause and, after `; `, a fix.
    pub fn read(file: &TableFile, key: &str) -> Result<Self, String> {
        let file = read_file(file, key)?;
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
        let mut others = file.schema.columns.iter().enumerate().map(join).collect::<Result<Vec<_>, _>>()?;
        let mut remove = |name: &str| {
            let position = others.iter().position(|(column, _)| name_key(&column.name) == name_key(name));
            position.map(|position| others.remove(position)).ok_or_else(|| format!("it has no column {key:?}"))
        };
        let ((_, spelled_keys), keys) = (remove(SPELLED_KEY)?, remove(key)?);
        Ok(Self { keys, spelled_keys, others, rows: file.rows })
    }

    /// The row's number in the file.
    pub fn line(&self, mut row: usize) -> u64 {
        for rows in &self.rows {
            match row.checked_sub(rows.batch.num_rows()) {
                Some(later) => row = later,
                None => return rows.origins.as_ref().map_or(0, |origins| origins.reject(row, Default::default()).line),
            }
        }
        0
    }
}

fn read_file(TableFile { path, format, .. }: &TableFile, key: &str) -> Result<Whole, String> {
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
    let options =
        ReadOptions { format: *format, header: Header::First, with_origins: true, rules, ..ReadOptions::default() };
    let read =
        read_whole(&path.file_name().unwrap_or_default().to_string_lossy(), Arc::new(blob), options, MEMORY_BYTES);
    // A job's remedies are keys of [read].
    read.map_err(|reason| {
        format!("{}; correct the file, since [read] does not apply to it", reason.cause_and_remedy(None).0)
    })
}
