//! One load into a Delta table, from its first row to its commit.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use foldhash::{HashMap, HashSet};
use tracing::info;
use xxhash_rust::xxh3::xxh3_64;

use super::DeltaSink;
use super::actions::from_uri;
use super::columns::{self, Shape, TableColumn};
use super::commit::{self, Change, Files, Premises, part_name};
use super::files::{FRESH, FileWriter, partition_fault};
use super::log::Log;
use super::merge::{Incoming, Merge};
use super::rewrite::Rewrite;
use crate::decode::Rows;
use crate::diagnostic::Diagnostic;
use crate::sink::folder::{Rejects, StagedFile};
use crate::sink::load::random_token;
use crate::sink::{BadRows, FileKey, Load, Mode, Placement, Result, SinkError, Stage, unfit};

/// A mark has the load's number above so many random bits, so that statistics find a delivery even in joined files.
const RANDOM_BITS: u32 = 40;
const GREATEST_MARK: u64 = u64::MAX >> 2;

/// Where a load's rows go until its commit.
enum Destination<'a> {
    Files(Box<FileWriter<'a>>),
    Merge(Box<Incoming>),
}

/// Gives each delivery its value in `_delivery`.
struct Marks {
    given: HashMap<FileKey, u64>,
    /// They count up from here. In a snapshot they go by the URL, so that a delivery keeps its mark in the next one.
    first: Option<u64>,
}

impl Marks {
    fn new(number: u64, mode: Mode) -> Self {
        let random = u64::from_str_radix(&random_token(), 16).unwrap_or_default() >> (u64::BITS - RANDOM_BITS);
        let first = (mode != Mode::Snapshot).then_some((number << RANDOM_BITS | random) & GREATEST_MARK);
        Self { given: HashMap::default(), first }
    }

    fn of(&mut self, file: &FileKey) -> u64 {
        let by_url = || xxh3_64(file.url.as_bytes()) & GREATEST_MARK;
        let next = self.first.map_or_else(by_url, |first| first + self.given.len() as u64);
        *self.given.entry(file.clone()).or_insert(next)
    }
}

pub(super) struct DeltaStage<'a> {
    sink: &'a DeltaSink,
    /// The job's columns and ours.
    rows: SchemaRef,
    shape: Shape,
    destination: Destination<'a>,
    rejects: Rejects<'a>,
    marks: Marks,
}

/// The table's columns as they are, and as they will be with these rows in it.
fn columns_for(sink: &DeltaSink, log: &Log, rows: &SchemaRef) -> Result<(Vec<TableColumn>, Vec<TableColumn>, Shape)> {
    let (mut before, options) = (sink.columns(log)?, &sink.folder.options);
    if options.mode == Mode::Snapshot {
        before.retain(|column| !column.is_ours());
    }
    let after = columns::following(&before, rows);
    let shape = Shape::new(&after, &options.partition_by, rows).map_err(|cause| SinkError::inconsistent(cause, ""))?;
    Ok((before, after, shape))
}

impl<'a> DeltaStage<'a> {
    pub fn new(sink: &'a DeltaSink, number: u64, schema: &SchemaRef) -> Result<Self> {
        let (folder, options) = (&sink.folder, &sink.folder.options);
        let rows = columns::with_own(schema, options.mode);
        let (_, after, shape) = columns_for(sink, &*sink.fresh_log()?, &rows)?;
        let destination = match &options.merge {
            Some(merge) => {
                let job = &rows.fields()[..schema.fields().len()];
                Destination::Merge(Box::new(Incoming::new(merge, job, &after, &shape, &folder.scratch)?))
            }
            None => Destination::Files(Box::new(FileWriter::new(folder, number, &shape.schema, FRESH)?)),
        };
        let (rejects, marks) = (Rejects::new(folder, number), Marks::new(number, options.mode));
        Ok(Self { sink, rows, shape, destination, rejects, marks })
    }
}

/// The rows in the table's types, with our own columns.
fn shaped(
    (sink, rows, shape): (&DeltaSink, &SchemaRef, &Shape),
    mark: u64,
    batch: &RecordBatch,
) -> std::result::Result<RecordBatch, Diagnostic> {
    let (count, own) = (batch.num_rows(), &rows.fields()[batch.num_columns()..]);
    let times = own[..own.len() - 1].iter().map(|field| new_null_array(field.data_type(), count));
    let marks: ArrayRef = Arc::new(Int64Array::from_value(mark as i64, count));
    let rows =
        RecordBatch::try_new(rows.clone(), batch.columns().iter().cloned().chain(times).chain([marks]).collect());
    let rows = shape.apply(&rows.map_err(|error| unfit(error.to_string(), ""))?, |_| sink.timezone.clone());
    let rows = rows.map_err(|why| unfit(why, "change the value in a recipe, or the column in the table"))?;
    partition_fault(&rows, &sink.folder.options.partition_by).map_or(Ok(rows), Err)
}

impl Stage for DeltaStage<'_> {
    fn write(&mut self, file: &FileKey, rows: Rows) -> Result<()> {
        let is_first = !self.marks.given.contains_key(file);
        let (mark, table) = (self.marks.of(file), (self.sink, &self.rows, &self.shape));
        let shaped = |batch: &RecordBatch| shaped(table, mark, batch);
        match &mut self.destination {
            Destination::Merge(incoming) => {
                let rejects = incoming.write(file, rows, &self.sink.timezone, shaped)?;
                self.rejects.write(&file.url, &rejects)
            }
            Destination::Files(writer) => {
                self.rejects.write(&file.url, &rows.rejects)?;
                if is_first {
                    writer.roll()?;
                }
                match shaped(&rows.batch) {
                    Ok(rows) => writer.write(file, &rows),
                    Err(reason) => Err(writer.refuse(file, reason)),
                }
            }
        }
    }

    fn take_bad_rows(&mut self) -> Result<Vec<BadRows>> {
        Ok(if let Destination::Merge(incoming) = &mut self.destination { incoming.take_bad_rows() } else { Vec::new() })
    }

    fn seal(&mut self) -> Result<()> {
        match &mut self.destination {
            Destination::Files(writer) => writer.seal()?,
            Destination::Merge(incoming) => incoming.seal()?,
        }
        self.rejects.close();
        StagedFile::make_durable(&mut self.rejects.file)
    }

    fn commit(self: Box<Self>, load: &mut Load, placement: &Placement) -> Result<()> {
        let (sink, removed) = (self.sink, self.sink.marks_of(&placement.removed)?.into_keys().collect());
        commit::commit(sink, load, &mut Loading { stage: *self, placement, removed })
    }
}

/// A stage at its commit.
struct Loading<'a, 'p> {
    stage: DeltaStage<'a>,
    placement: &'p Placement<'p>,
    /// The marks of the deliveries that the load takes out.
    removed: HashSet<u64>,
}

impl<'a> Change<'a> for Loading<'a, '_> {
    fn premises(&self, log: &Log, load: &Load) -> Result<Premises> {
        let DeltaStage { sink, rows, destination, .. } = &self.stage;
        let (before, after, shape) = columns_for(sink, log, rows)?;
        if shape.schema != self.stage.shape.schema {
            return Err(SinkError::StaleStage);
        }
        let rewrite = Rewrite::new((&sink.folder, &sink.timezone), load.number, (&before, &after), &self.removed);
        let is_blind = load.mode == Mode::Append && rewrite.retyped.is_empty() && self.removed.is_empty();
        let mut touched = if is_blind { Vec::new() } else { log.files()? };
        touched.retain(|file| match destination {
            Destination::Merge(incoming) => {
                rewrite.may_touch(file) || !rewrite.retyped.is_empty() || incoming.may_meet(file, load)
            }
            Destination::Files(_) => load.mode == Mode::Snapshot || rewrite.may_touch(file),
        });
        if load.mode == Mode::Snapshot && load.number == 1 && !touched.is_empty() {
            let cause = "the Delta table has rows from another writer, which a snapshot would remove";
            return Err(SinkError::inconsistent(cause, "use an empty table"));
        }
        Ok(Premises { before, after, touched })
    }

    fn files(&mut self, load: &mut Load, Premises { before, after, touched }: &Premises) -> Result<Files<'a>> {
        let DeltaStage { sink, destination, rejects, marks, .. } = &mut self.stage;
        let rewrite = Rewrite::new((&sink.folder, &sink.timezone), load.number, (before, after), &self.removed);
        if let Some(column) = rewrite.retyped.iter().find(|column| !column.is_untyped() && !touched.is_empty()) {
            info!("rewriting the Delta table's files, because column {:?} changes its type", column.name);
        }
        let keys = Vec::from_iter(load.added.iter().map(|new| load.key_of(new)));
        for (new, key) in load.added.iter_mut().zip(&keys).filter(|(new, _)| new.rows > 0) {
            (new.part, new.mark) = (Some(part_name(load.number)), Some(marks.of(key)));
        }
        let (mut files, mut stored) = (Files::default(), Vec::new());
        let leaving = HashSet::from_iter(load.removed.iter().map(|removed| removed.id));
        for old in touched {
            match self.placement.missing.iter().find(|missing| missing.path == from_uri(&old.path)) {
                // It leaves the log with the last of its deliveries.
                Some(missing) if !missing.deliveries.iter().all(|id| leaving.contains(id)) => {}
                None if load.mode != Mode::Snapshot => stored.push(old),
                _ => files.removed.push(old.clone()),
            }
        }
        match destination {
            Destination::Merge(incoming) => {
                let all_files = &|| sink.log.borrow().files();
                Merge { rewrite: &rewrite, placement: self.placement, all_files }
                    .run(incoming, &stored, load, &mut files)?
            }
            Destination::Files(writer) => {
                files.added = writer.take_files()?;
                for old in stored {
                    if let Some(copies) = rewrite.replace(&rewrite.open(old)?, None)? {
                        files.removed.push(old.clone());
                        files.added.extend(copies);
                    }
                }
            }
        }
        rejects.close();
        load.publish.extend(rejects.publication(load)?);
        files.others.extend(rejects.file.take());
        Ok(files)
    }
}
