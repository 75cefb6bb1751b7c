//! The table as one load found it when it began.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::database::Database;
use super::kind::Kind;
use super::layout::Plan;
use super::rows::Encoder;
use super::{DELIVERY, TableSink, checks, merge};
use crate::sink::{Extent, Mode, Result, SinkError};

pub struct TargetTable<'a> {
    pub sink: &'a TableSink,
    /// The job's columns.
    pub schema: SchemaRef,
    pub encoder: Arc<Encoder>,
    pub extent: Extent,
}

impl TargetTable<'_> {
    /// Those of a whole row.
    pub fn columns(&self) -> Vec<(String, Kind)> {
        let layout = &self.encoder.layout;
        let targets = layout.targets.iter().map(|target| (target.name.clone(), target.kind.clone()));
        let delivery = layout.delivery.clone().map(|kind| (DELIVERY.to_owned(), kind));
        let own = self.sink.merge.iter().flat_map(|options| merge::own_columns(options));
        targets.chain(own.map(|(name, kind)| (name.to_owned(), kind))).chain(delivery).collect()
    }

    /// Looks at the table again. If another writer has changed it, the rows must be encoded afresh.
    pub fn plan(&self, database: &mut dyn Database) -> Result<Plan> {
        let plan = Plan::new(database, self.schema.fields(), self.sink.merge.as_deref(), self.extent)?;
        if plan.layout == self.encoder.layout { Ok(plan) } else { Err(SinkError::StaleStage) }
    }

    /// Unlike `TRUNCATE`, this leaves readers the old rows until the commit.
    pub fn clear_snapshot(&self, database: &mut dyn Database) -> Result<()> {
        if self.sink.mode == Mode::Snapshot {
            checks::check_can_clear(database)?;
            database.execute(&format!("DELETE FROM {}", database.table()))
        } else {
            Ok(())
        }
    }
}
