//! A table's columns: how they follow the job's, and rows in their shape.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, TimestampMicrosecondArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use foldhash::HashMap;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::types;
use crate::schema::{UniqueNames, name_key};
use crate::sink::Mode;
use crate::sink::merge::{VALID_FROM, VALID_TO};

/// Ties each row to its delivery, wherever other writers move it.
pub(super) const DELIVERY: &str = "_delivery";
/// In the metadata of the columns that we added, which alone may change their type. It says whether they have one.
const MARK: &str = "ingestd.typed";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct TableColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Value,
    nullable: bool,
    #[serde(default)]
    metadata: Map<String, Value>,
}

impl TableColumn {
    pub fn delivery() -> Self {
        Self { name: DELIVERY.into(), kind: "long".into(), nullable: true, metadata: Map::new() }
    }

    pub fn field(&self) -> Result<Field, String> {
        let kind = types::to_arrow(&self.kind).ok_or_else(|| {
            format!("column {:?} of the Delta table has the type {}, which ingestd cannot write", self.name, self.kind)
        })?;
        Ok(Field::new(&self.name, kind, true))
    }

    pub fn is_ours(&self) -> bool {
        self.metadata.contains_key(MARK)
    }

    /// It is text for now, and no file of ours has it.
    pub fn is_untyped(&self) -> bool {
        self.metadata.get(MARK) == Some(&false.into())
    }
}

pub(super) fn parse(schema: &str) -> Result<Vec<TableColumn>, String> {
    let fields = serde_json::from_str::<Value>(schema).map(|schema| schema.get("fields").cloned().unwrap_or_default());
    fields.and_then(serde_json::from_value).map_err(|error| format!("the Delta table's schema cannot be read: {error}"))
}

pub(super) fn to_text(columns: &[TableColumn]) -> String {
    json!({ "type": "struct", "fields": columns }).to_string()
}

pub(super) fn find<'c>(columns: &'c [TableColumn], name: &str) -> Option<&'c TableColumn> {
    columns.iter().find(|column| name_key(&column.name) == name_key(name))
}

/// Microseconds as a column of a history.
pub(super) fn times(micros: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter(micros).with_timezone("+00:00"))
}

/// The rows with other values in one of our own columns.
pub(super) fn with_column(rows: &RecordBatch, name: &str, values: ArrayRef) -> Result<RecordBatch, ArrowError> {
    let mut columns = rows.columns().to_vec();
    columns[rows.schema_ref().index_of(name)?] = values;
    RecordBatch::try_new(rows.schema(), columns)
}

/// The job's columns and then ours, whose names a column of the job gives way to.
pub(super) fn with_own(job: &Schema, mode: Mode) -> SchemaRef {
    let time = times(std::iter::empty()).data_type().clone();
    let ours = [(VALID_FROM, time.clone()), (VALID_TO, time), (DELIVERY, DataType::Int64)];
    let ours = &ours[if mode == Mode::History { 0 } else { 2 }..];
    let mut names = UniqueNames::default();
    job.fields().iter().for_each(|field| drop(names.next(field.name())));
    let own = |field: &Arc<Field>| match ours.iter().any(|(name, _)| name_key(field.name()) == *name) {
        true => Field::clone(field).with_name(names.next(field.name())),
        false => Field::clone(field),
    };
    let fields =
        job.fields().iter().map(own).chain(ours.iter().map(|(name, kind)| Field::new(*name, kind.clone(), true)));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The table's columns once it has taken rows of this schema.
pub(super) fn following(table: &[TableColumn], rows: &Schema) -> Vec<TableColumn> {
    let mut columns = table.to_vec();
    let known: HashMap<_, _> = table.iter().enumerate().map(|(at, column)| (name_key(&column.name), at)).collect();
    for field in rows.fields() {
        let (kind, is_typed) = (types::to_delta(field.data_type()), *field.data_type() != DataType::Null);
        let mark = (MARK.to_owned(), is_typed.into());
        match known.get(&name_key(field.name())).map(|at| &mut columns[*at]) {
            Some(column) if is_typed && column.is_ours() => {
                if column.field().ok().map(|field| field.data_type().clone()) != types::to_arrow(&kind) {
                    column.kind = kind;
                }
                column.metadata.extend([mark]);
            }
            Some(_) => {}
            None => {
                let metadata = Map::from_iter([mark]);
                columns.push(TableColumn { name: field.name().clone(), kind, nullable: true, metadata })
            }
        }
    }
    columns
}

/// The columns of `before` that files must be written again for.
pub(super) fn retyped<'a>(before: &'a [TableColumn], after: &[TableColumn]) -> Vec<&'a TableColumn> {
    let reads_right = |old: &TableColumn, new: &TableColumn| {
        let types = types::to_arrow(&old.kind).zip(types::to_arrow(&new.kind));
        old.kind == new.kind || types.is_some_and(|(old, new)| types::only_adds_fields(&old, &new))
    };
    before.iter().zip(after).filter(|(old, new)| !reads_right(old, new)).map(|(old, _)| old).collect()
}

/// Turns rows of one schema into those of a table.
pub(super) struct Shape {
    pub schema: SchemaRef,
    /// For each column, the table's, and where it is in the rows.
    sources: Vec<(TableColumn, Option<usize>)>,
}

impl Shape {
    /// Without the columns that the rows can have no value in.
    pub fn new(table: &[TableColumn], partition_by: &[String], rows: &Schema) -> Result<Self, String> {
        Self::of(table, rows, |column| {
            let key = name_key(&column.name);
            key == DELIVERY
                || [VALID_FROM, VALID_TO].contains(&&*key) && column.kind == "timestamp"
                || !column.nullable
                || partition_by.iter().any(|name| name_key(name) == key)
        })
    }

    /// With all these columns, each of which may be null.
    pub fn whole(columns: &[TableColumn], rows: &Schema) -> Result<Self, String> {
        let columns = Vec::from_iter(columns.iter().map(|column| TableColumn { nullable: true, ..column.clone() }));
        Self::of(&columns, rows, |_| true)
    }

    fn of(table: &[TableColumn], rows: &Schema, is_needed: impl Fn(&TableColumn) -> bool) -> Result<Self, String> {
        let typed = rows.fields().iter().enumerate().filter(|(_, field)| *field.data_type() != DataType::Null);
        let positions: HashMap<_, _> = typed.map(|(at, field)| (name_key(field.name()), at)).collect();
        let source = |column: &TableColumn| {
            let position = positions.get(&name_key(&column.name)).copied();
            (position.is_some() || is_needed(column)).then(|| (column.clone(), position))
        };
        let sources: Vec<_> = table.iter().filter_map(source).collect();
        let fields = sources.iter().map(|(column, _)| column.field()).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { schema: Arc::new(Schema::new(fields)), sources })
    }

    /// The error names the column that does not take its values. `zone_of` gives the zone of times that have none.
    pub fn apply(&self, rows: &RecordBatch, zone_of: impl Fn(&TableColumn) -> TimeZone) -> Result<RecordBatch, String> {
        let array = |((column, position), field): (&(TableColumn, Option<usize>), &Arc<Field>)| {
            let array = match *position {
                Some(at) => {
                    types::convert(rows.schema_ref().field(at), rows.column(at), field.data_type(), &zone_of(column))
                }
                None => Some(new_null_array(field.data_type(), rows.num_rows())),
            };
            let (name, kind) = (&column.name, column.kind.as_str().unwrap_or("nested"));
            match array {
                Some(array) if column.nullable || array.null_count() == 0 => Ok(array),
                Some(_) => Err(format!("a null does not fit the Delta table's NOT NULL column {name:?}")),
                None if kind == "timestamp" => Err(format!(
                    "a value does not fit the Delta table's timestamp column {name:?} exactly, or is a time that the \
                     job's timezone skips or repeats"
                )),
                None => Err(format!("a value does not fit the Delta table's {kind} column {name:?} exactly")),
            }
        };
        let arrays = self.sources.iter().zip(self.schema.fields()).map(array).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map_err(|error| error.to_string())
    }
}
