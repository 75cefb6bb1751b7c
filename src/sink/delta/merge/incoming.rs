//! The rows of a merge, which wait on the local disk until the commit has compared them with the table's.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tempfile::{NamedTempFile, TempPath};

use super::bounds::KeyValues;
use super::gate::{Gate, Screened};
use super::versions::{Kind, Probe, Version, Versions};
use crate::decode::{Reject, Rows};
use crate::diagnostic::Diagnostic;
use crate::sink::delta::actions::Add;
use crate::sink::delta::columns::{DELIVERY, Shape, TableColumn};
use crate::sink::delta::statistics::Statistics;
use crate::sink::merge::VALID_TO;
use crate::sink::{BadRows, FileKey, Load, MergeOptions, Result, SinkError, unfit};

pub(in crate::sink::delta) struct Incoming {
    pub(super) options: Arc<MergeOptions>,
    pub(super) gate: Gate,
    pub(super) probe: Probe,
    /// Turns the job's rows into the probe's columns.
    probed: Shape,
    pub(super) job: Vec<FieldRef>,
    /// For each column of the key that statistics are exact for.
    key_values: Vec<Option<KeyValues>>,
    pub(super) versions: Versions,
    /// The deliveries in the order in which they were staged.
    pub(super) sources: Vec<FileKey>,
    bad_rows: Vec<Option<BadRows>>,
    /// Of the rows that wait. Those that delete their key are not among them.
    pub(super) schema: SchemaRef,
    pub(super) rows: usize,
    writer: Option<StreamWriter<BufWriter<File>>>,
    path: TempPath,
    /// For each batch in the file, its place in `sources`.
    batches: Vec<usize>,
}

impl Incoming {
    /// `table` has the columns that it will have with the `job`'s rows in it, which `shape` turns into the table's.
    pub fn new(
        options: &Arc<MergeOptions>,
        job: &[FieldRef],
        table: &[TableColumn],
        shape: &Shape,
        scratch: &Path,
    ) -> Result<Self> {
        let probe = Probe::new(options, &Vec::from_iter(job.iter().map(|field| field.name())), table);
        let probed = Shape::whole(&probe.columns, &Schema::new(job.to_vec()));
        let (file, path) = NamedTempFile::new_in(scratch)?.into_parts();
        Ok(Self {
            options: options.clone(),
            gate: Gate::new(options, job, table),
            probed: probed.map_err(|cause| SinkError::inconsistent(cause, ""))?,
            job: job.to_vec(),
            key_values: probe.key().iter().map(KeyValues::new).collect(),
            probe,
            versions: Versions::new(scratch),
            sources: Vec::new(),
            bad_rows: Vec::new(),
            schema: shape.schema.clone(),
            rows: 0,
            writer: Some(StreamWriter::try_new_buffered(file, &shape.schema).map_err(io::Error::other)?),
            path,
            batches: Vec::new(),
        })
    }

    /// Gives the rejects. `shaped` turns the job's rows into the table's.
    pub fn write(
        &mut self,
        file: &FileKey,
        rows: Rows,
        timezone: &TimeZone,
        shaped: impl Fn(&RecordBatch) -> std::result::Result<RecordBatch, Diagnostic>,
    ) -> Result<Vec<Reject>> {
        if self.sources.last() != Some(file) {
            self.sources.push(file.clone());
            self.bad_rows.push(None);
        }
        let (source, Screened { batch, passes, deletes, mut refused }) =
            (self.sources.len() - 1, self.gate.screen(rows));
        let rejects = std::mem::take(&mut refused.rejects);
        refused.add_to(&mut self.bad_rows[source], file);
        if passes.true_count() == 0 {
            return Ok(rejects);
        }
        let only = |chosen: &BooleanArray| filter_record_batch(&batch, chosen).map_err(io::Error::other);
        let written = shaped(&only(&(passes.values() & &!deletes.values()).into())?).map_err(SinkError::Unfit)?;
        let probed = self.probed.apply(&only(&passes)?, |_| timezone.clone());
        let probed = probed
            .map_err(|why| SinkError::Unfit(unfit(why, "change the value in a recipe, or the column in the table")))?;
        let mut deletes = passes.values().set_indices().map(|row| deletes.value(row));
        self.probe.versions(
            &self.options,
            &probed,
            |_, _| true,
            |_, version| {
                let kind = if deletes.next() == Some(true) { Kind::Deletion } else { Kind::New };
                self.versions.push(&Version { kind, source, row: self.rows, ..version });
                self.rows += usize::from(kind == Kind::New);
            },
        );
        self.versions.relieve()?;
        for (at, values) in self.key_values.iter_mut().enumerate().filter(|_| !self.options.full_dumps) {
            values.iter_mut().for_each(|values| values.add(probed.schema_ref().field(at), probed.column(at)));
        }
        self.writer.iter_mut().try_for_each(|writer| writer.write(&written)).map_err(io::Error::other)?;
        self.batches.push(source);
        Ok(rejects)
    }

    pub fn take_bad_rows(&mut self) -> Vec<BadRows> {
        self.bad_rows.iter_mut().filter_map(Option::take).collect()
    }

    /// Ends the writing, and frees its memory.
    pub fn seal(&mut self) -> Result<()> {
        self.end_writing()?;
        Ok(self.versions.spill()?)
    }

    fn end_writing(&mut self) -> io::Result<()> {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        writer.into_inner().map_err(io::Error::other)?.into_inner()?;
        Ok(())
    }

    /// Gives `each` the rows that wait, with their place in `sources` and the number of the first.
    pub(super) fn read(&mut self, mut each: impl FnMut(usize, usize, RecordBatch) -> Result<()>) -> Result<()> {
        self.end_writing()?;
        let reader = StreamReader::try_new_buffered(File::open(&self.path)?, None).map_err(io::Error::other)?;
        let mut first = 0;
        for (batch, source) in reader.zip(&self.batches) {
            let batch = batch.map_err(io::Error::other)?;
            let end = first + batch.num_rows();
            each(*source, std::mem::replace(&mut first, end), batch)?;
        }
        Ok(())
    }

    /// Whether this file of the table may have rows that the load's must be compared with.
    pub fn may_meet(&self, file: &Add, load: &Load) -> bool {
        let statistics = Statistics::of(file);
        // A rebuild takes out all the rows that deliveries have written.
        if load.rebuilds && !statistics.may_have_nulls(DELIVERY) {
            return false;
        }
        let last_end = statistics.bounds(VALID_TO)[1].as_str().and_then(|text| text.parse::<Timestamp>().ok());
        let start = load.added.first().and_then(|first| first.valid_from);
        let is_past = !statistics.may_have_nulls(VALID_TO) && last_end.is_some() && last_end <= start;
        let may_have_keys = || self.key_values.iter().flatten().all(|values| values.may_be_in(file, &statistics));
        !(self.options.keeps_history && is_past)
            && if self.options.full_dumps {
                !load.added.is_empty()
            } else {
                !self.batches.is_empty() && may_have_keys()
            }
    }
}
