//! What a table's columns hold, as far as the steps that hide a column must know it.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use foldhash::HashSet;

use super::{Column, Evidence, Schema, Survey, Type};
use crate::values::json::{self, Scanner};

/// Objects that use their keys as data have no end of paths.
pub(super) const MOST_PATHS: usize = 2000;
const JSON_DEPTH: usize = 8;

/// Columns are named as they are read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// The columns that are blank in every row, if there are rows.
    pub empty: Vec<String>,
    /// The columns that are blank in some rows only.
    pub sparse: Vec<String>,
    /// Each nested field: its column, and its path, such as `user.email`.
    pub nested: Vec<(String, String)>,
}

/// Gathers [`Contents`] from batches, by the position of their columns.
#[derive(Default)]
pub struct Census {
    rows: usize,
    /// The count of nulls and empty texts, and the paths inside a column of JSON.
    columns: Vec<(usize, HashSet<String>)>,
}

impl Census {
    pub fn of(schema: &Schema, batch: &RecordBatch) -> Self {
        let count = |(column, array): (&Column, &ArrayRef)| {
            let (mut blanks, mut paths) = (array.logical_null_count(), HashSet::default());
            let mut path = column.name.clone();
            for text in array.as_string_opt::<i32>().into_iter().flatten().flatten() {
                blanks += usize::from(text.is_empty());
                if column.kind == Type::Json {
                    // The reader has checked the JSON.
                    let _ = add_json_paths(&mut Scanner::new(text.as_bytes(), 0), &mut path, JSON_DEPTH, &mut paths);
                    path.truncate(column.name.len());
                }
            }
            (blanks, paths)
        };
        Self { rows: batch.num_rows(), columns: schema.columns.iter().zip(batch.columns()).map(count).collect() }
    }

    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.columns.resize_with(self.columns.len().max(other.columns.len()), Default::default);
        for ((blanks, paths), (more_blanks, more_paths)) in self.columns.iter_mut().zip(other.columns) {
            *blanks += more_blanks;
            if paths.len() < MOST_PATHS {
                paths.extend(more_paths);
            }
        }
    }

    /// `schema` is that of the batches, and `survey` has the table's own columns.
    pub fn contents(&self, schema: &Schema, survey: &Survey) -> Contents {
        let mut contents = Contents::default();
        for (column, (blanks, json_paths)) in schema.columns.iter().zip(&self.columns) {
            let Some(findings) = survey.get(&column.name) else { continue };
            if *blanks > 0 {
                let list = if *blanks == self.rows { &mut contents.empty } else { &mut contents.sparse };
                list.push(column.name.clone());
            }
            let mut paths = nested_paths(&column.name, column, Some(&findings.full));
            paths.extend(json_paths.iter().cloned());
            paths.sort();
            contents.nested.extend(paths.into_iter().map(|path| (column.name.clone(), path)));
        }
        contents
    }
}

/// Adds the paths below `path` in the scanner's next value, named as those of structs and lists are.
fn add_json_paths(
    scanner: &mut Scanner,
    path: &mut String,
    depth: usize,
    paths: &mut HashSet<String>,
) -> json::Result<()> {
    let (open, length) = (scanner.peek()?, path.len());
    if !matches!(open, b'{' | b'[') || depth == 0 || paths.len() >= MOST_PATHS {
        return scanner.value().map(drop);
    }
    scanner.sequence(open, if open == b'{' { b'}' } else { b']' }, |scanner| {
        path.truncate(length);
        path.push('.');
        match open {
            b'{' => path.push_str(&String::from_utf8_lossy(&scanner.key()?.string(scanner.text)?)),
            _ => path.push_str(Column::ITEM),
        }
        if paths.len() < MOST_PATHS && !paths.contains(path.as_str()) {
            paths.insert(path.clone());
        }
        add_json_paths(scanner, path, depth - 1, paths)
    })
}

/// The paths of the fields below a column. With `evidence`, only of those that it has seen.
pub(super) fn nested_paths(path: &str, column: &Column, evidence: Option<&Evidence>) -> Vec<String> {
    let mut paths = Vec::new();
    for child in &column.children {
        let seen = evidence.and_then(|evidence| evidence.children.iter().find(|(name, _)| *name == child.name));
        if evidence.is_none() || seen.is_some() {
            let path = format!("{path}.{}", child.name);
            paths.extend(nested_paths(&path, child, seen.map(|(_, evidence)| evidence)));
            paths.push(path);
        }
    }
    paths
}
