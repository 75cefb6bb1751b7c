//! A sink's stage, fed with rows that have their lineage added.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{FieldRef, Fields, SchemaRef};
use jiff::Timestamp;

use super::unit::{Output, Plans, Unit};
use crate::context::{Error, Result};
use crate::crash;
use crate::decode::{Rows, conform};
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Column, Type, UniqueNames};
use crate::select::Candidate;
use crate::sink::{BadRows, Extent, Load, Sink, SinkError, Stage};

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
    pub(super) extent: Extent,
    lineage: Option<Lineage>,
    /// Set if the sink has some columns in a wider type than the job makes: all its fields, and those columns.
    widened: Option<(SchemaRef, Arc<[Column]>)>,
    /// Earlier deliveries are only restored from, and their rejects were written when they loaded.
    pub(super) restores: bool,
}

impl<'a> Staging<'a> {
    pub fn without_rows(sink: &'a dyn Sink, load: &Load) -> Result<Self> {
        let stage = sink.stage(load.number, load.memory.output().arrow(), Extent::Some)?;
        Ok(Self { stage, extent: Extent::Some, lineage: None, widened: None, restores: false })
    }

    pub fn open(sink: &'a dyn Sink, number: u64, plans: &Plans, has_lineage: bool, extent: Extent) -> Result<Self> {
        let lineage = Lineage::new(plans, has_lineage);
        let widened = (!plans.widened.is_empty()).then(|| {
            let own = plans.schema().clone().with_types_of(&plans.widened).arrow();
            let fields = own.fields().iter().chain(&lineage.schema.fields()[own.fields().len()..]);
            Arc::new(arrow::datatypes::Schema::new(Fields::from_iter(fields.cloned())))
        });
        let stage = sink.stage(number, widened.as_ref().unwrap_or(&lineage.schema).clone(), extent)?;
        let widened = widened.map(|schema| (schema, plans.widened.clone()));
        Ok(Self { stage, extent, lineage: Some(lineage), widened, restores: false })
    }

    pub fn seal(&mut self) -> Result<()> {
        Ok(self.stage.seal()?)
    }
}

impl Unit<Staging<'_>> {
    /// Frees its memory, for a commit that comes much later.
    pub(super) fn set_aside(&mut self) -> Result<()> {
        self.items.iter_mut().for_each(|item| item.fetched = None);
        self.output.iter_mut().try_for_each(|(staging, _)| staging.seal())
    }
}

fn widen(batch: &RecordBatch, (schema, wider): &(SchemaRef, Arc<[Column]>)) -> Result<RecordBatch> {
    let widen = |(field, array): (&FieldRef, &ArrayRef)| {
        let Some(column) = wider.iter().find(|column| column.name == *field.name()) else { return Ok(array.clone()) };
        conform(field, array, column).map_err(|_| {
            let cause =
                format!("the sink has {:?} as {}, which cannot hold its values", column.name, column.type_name());
            let remedy = "declare a type in [columns] that holds the values of all the sink's jobs, in each of them";
            SinkError::Unfit(Diagnostic::new(Code::SinkRejected, cause).in_column(&column.name).advise(remedy))
        })
    };
    let arrays = batch.schema_ref().fields().iter().zip(batch.columns()).map(widen);
    RecordBatch::try_new(schema.clone(), arrays.collect::<std::result::Result<_, _>>()?)
        .map_err(|error| Error::Bug(error.to_string()))
}

impl Output for Staging<'_> {
    fn write(&mut self, file: &Candidate, mut rows: Rows) -> Result<()> {
        self.lineage.iter().try_for_each(|lineage| lineage.add_to(&mut rows, file))?;
        if let Some(widened) = &self.widened {
            rows.batch = widen(&rows.batch, widened)?;
        }
        if self.restores && file.earlier.is_some() {
            rows.rejects.clear();
        }
        crash::panic_point("staging rows");
        Ok(self.stage.write(&file.key(), rows)?)
    }

    fn take_bad_rows(&mut self) -> Result<Vec<BadRows>> {
        Ok(self.stage.take_bad_rows()?)
    }
}
