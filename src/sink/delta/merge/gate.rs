//! Sorts out the rows that cannot be merged.

use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::datatypes::FieldRef;

use crate::decode::Rows;
use crate::diagnostic::Diagnostic;
use crate::schema::{Column, Type, name_key};
use crate::sink::delta::columns::{self, TableColumn};
use crate::sink::merge::{Refused, VALID_FROM, VALID_TO, deletions, screen, sorts_as_text};
use crate::sink::value::column_of;
use crate::sink::{MergeOptions, unfit};

pub(in crate::sink::delta) struct Gate {
    options: Arc<MergeOptions>,
    /// The positions of the key among the job's columns.
    key: Vec<usize>,
    /// Why no row can be merged.
    pub unmet: Option<Diagnostic>,
    /// The job's `order_by` column, if the table has it as text.
    pub ordered_as_text: Option<Column>,
}

pub(in crate::sink::delta) struct Screened {
    pub batch: RecordBatch,
    /// For each row of the batch: whether it is merged at all, and whether it then deletes its key.
    pub passes: BooleanArray,
    pub deletes: BooleanArray,
    pub refused: Refused,
}

impl Gate {
    /// `table` has the columns that it will have with the `job`'s rows in it.
    pub fn new(options: &Arc<MergeOptions>, job: &[FieldRef], table: &[TableColumn]) -> Self {
        let job = Vec::from_iter(job.iter().map(|field| column_of(field)));
        let position = |name: &str| job.iter().position(|column| name_key(&column.name) == name_key(name));
        let order_by =
            options.order_by.as_deref().and_then(|name| Some((&job[position(name)?], columns::find(table, name)?)));
        let as_text = order_by.filter(|(_, stored)| stored.kind == "string");
        let misordered = as_text.filter(|(own, stored)| match own.kind {
            Type::Text | Type::Untyped => false,
            // Another program may have spelled its times otherwise.
            Type::Time | Type::Timestamp | Type::Timestamptz => !stored.is_ours(),
            _ => true,
        });
        let is_unfit = |name: &&str| {
            options.keeps_history
                && columns::find(table, name).is_some_and(|own| own.kind != "timestamp" || own.name != *name)
        };
        let unmet = (options.lacking_column(&job, |name| position(name).is_some()))
            .or_else(|| misordered.map(|(own, stored)| sorts_as_text(own, &stored.name)))
            .or_else(|| {
                let name = [VALID_FROM, VALID_TO].into_iter().find(is_unfit)?;
                Some(unfit(format!("a history needs {name} as a timestamp column"), "use another table"))
            });
        let key = options.key.iter().filter_map(|name| position(name)).collect();
        Self { options: options.clone(), key, unmet, ordered_as_text: as_text.map(|(own, _)| own.clone()) }
    }

    pub fn screen(&self, rows: Rows) -> Screened {
        let batch = rows.batch.clone();
        let condition = self.options.delete_when.as_ref().filter(|_| self.unmet.is_none());
        let deletes = condition.map(|condition| deletions(condition, &batch)).unwrap_or_default();
        let nulls = self.key.iter().filter_map(|at| Some((*at, batch.column(*at).logical_nulls()?)));
        let nulls = Vec::from_iter(nulls.filter(|(_, nulls)| nulls.null_count() > 0));
        let fault = |row: usize| {
            let lacking = nulls.iter().find(|(_, nulls)| nulls.is_null(row)).map(|(at, _)| {
                let name = batch.schema_ref().field(*at).name();
                unfit(format!("the key column {name:?} needs a value"), "").in_column(name)
            });
            self.unmet.clone().or(lacking).or_else(|| deletes.get(row)?.clone().err())
        };
        let mut passes = vec![true; batch.num_rows()];
        let refused = screen(rows, |record| {
            record.clone().find_map(fault).map_or(Ok(()), Err).inspect_err(|_| passes[record].fill(false))
        });
        let deletes = (0..batch.num_rows()).map(|row| matches!(deletes.get(row), Some(Ok(true))));
        Screened { passes: passes.into(), deletes: Vec::from_iter(deletes).into(), refused, batch }
    }
}
