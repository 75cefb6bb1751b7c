//! A sink's stage, fed with rows that have their lineage added.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::SchemaRef;
use jiff::Timestamp;

use super::unit::{Output, Plans};
use crate::context::{Error, Result};
use crate::crash;
use crate::decode::Rows;
use crate::schema::{Column, Type, UniqueNames};
use crate::select::Candidate;
use crate::sink::{BadRows, Sink, Stage};

/// The columns `_source_file` and `_loaded_at`, if the job asks for them.
pub struct Lineage {
    /// Of the rows as the sink gets them.
    pub schema: SchemaRef,
    loaded_at: Option<Timestamp>,
}

impl Lineage {
    pub fn new(plan: &Plans, is_wanted: bool) -> Self {
        if !is_wanted {
            return Self { schema: plan.arrow().clone(), loaded_at: None };
        }
        let (mut schema, mut names) = (plan.schema().clone(), UniqueNames::default());
        schema.columns.iter().for_each(|column| drop(names.next(&column.name)));
        schema.columns.extend(
            [("_source_file", Type::Text), ("_loaded_at", Type::Timestamptz)]
                .map(|(name, kind)| Column::new(&names.next(name), kind)),
        );
        Self { schema: schema.arrow(), loaded_at: Some(Timestamp::now()) }
    }

    pub fn add_to(&self, rows: &mut Rows, file: &Candidate) -> Result<()> {
        let Some(at) = self.loaded_at else { return Ok(()) };
        let count = rows.batch.num_rows();
        let lineage: [ArrayRef; 2] = [
            Arc::new(StringArray::new_repeated(&file.url, count)),
            Arc::new(TimestampMicrosecondArray::from_value(at.as_microsecond(), count).with_timezone_utc()),
        ];
        rows.batch = RecordBatch::try_new(self.schema.clone(), [rows.batch.columns(), &lineage].concat())
            .map_err(|error| Error::refused(error.to_string(), ""))?;
        Ok(())
    }
}

pub struct Staging<'a> {
    pub(super) stage: Box<dyn Stage + 'a>,
    lineage: Option<Lineage>,
    /// The earlier deliveries whose rows are staged again, each with the name that they are staged under.
    pub(super) restoring: Vec<(String, u64)>,
    /// The rows that come now are those of the last of these.
    is_restoring: bool,
}

impl<'a> Staging<'a> {
    pub fn new(stage: Box<dyn Stage + 'a>) -> Self {
        Self { stage, lineage: None, restoring: Vec::new(), is_restoring: false }
    }

    pub fn open(sink: &'a dyn Sink, number: u64, plan: &Plans, has_lineage: bool) -> Result<Self> {
        let lineage = Lineage::new(plan, has_lineage);
        let stage = sink.stage(number, lineage.schema.clone())?;
        Ok(Self { lineage: Some(lineage), ..Self::new(stage) })
    }

    /// Says that the next rows are those of this earlier delivery, or of none.
    pub fn restore(&mut self, id: Option<u64>) {
        self.restoring.extend(id.map(|id| (format!("delivery {id}"), id)));
        self.is_restoring = id.is_some();
    }

    pub fn seal(&mut self) -> Result<()> {
        Ok(self.stage.seal()?)
    }
}

impl Output for Staging<'_> {
    fn write(&mut self, file: &Candidate, mut rows: Rows) -> Result<()> {
        self.lineage.iter().try_for_each(|lineage| lineage.add_to(&mut rows, file))?;
        crash::panic_point("staging rows");
        match self.restoring.last().filter(|_| self.is_restoring) {
            // Its rejects were written when it loaded.
            Some((name, _)) => Ok(self.stage.write(name, Rows { rejects: Vec::new(), ..rows })?),
            None => Ok(self.stage.write(&file.url, rows)?),
        }
    }

    fn take_bad_rows(&mut self) -> Result<Vec<BadRows>> {
        Ok(self.stage.take_bad_rows()?)
    }
}
