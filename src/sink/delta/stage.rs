//! One load into a Delta table, from its first row to its commit.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use foldhash::{HashMap, HashSet};
use serde_json::json;
use tracing::{info, warn};

use super::actions::{self, Action, Add, FileFormat, Metadata, from_uri, to_uri};
use super::columns::{self, Shape, TableColumn};
use super::files::{self, DataFile, Rewrite};
use super::log::{self, Log};
use super::{DeltaSink, loads_of, protocol, staged_record, tag, transactions};
use crate::crash;
use crate::decode::Rows;
use crate::diagnostic::Diagnostic;
use crate::schema::name_key;
use crate::sink::folder::{Output, Rejects, StagedFile, side_by_side};
use crate::sink::load::{Publication, random_token};
use crate::sink::{Load, MissingOutput, Mode, Placement, Result, Sink, SinkError, Stage, race, unfit};
use crate::store::{StoreError, join};

/// So often a commit may find its version taken by other programs before the load starts over.
const MOST_TRIES: usize = 100;

pub(super) struct DeltaStage<'a> {
    sink: &'a DeltaSink,
    /// The job's columns and `_delivery`.
    rows: SchemaRef,
    shape: Shape,
    output: Output<'a>,
    files: Vec<DataFile<'a>>,
    rejects: Rejects<'a>,
    /// Each file's value in `_delivery`. They count up from a random number, so that statistics can find them.
    marks: HashMap<String, u64>,
    first_mark: u64,
    /// The marks of the deliveries that the load takes out.
    removed: HashSet<u64>,
    /// The data files that are gone. Each leaves the log with the last of its deliveries.
    missing: Vec<MissingOutput>,
}

/// What a load's files were made for. Another writer's commit that leaves this as it is does not conflict with it.
struct Premises {
    before: Vec<TableColumn>,
    after: Vec<TableColumn>,
    /// The table's files that may have to go.
    touched: Vec<Add>,
}

impl Premises {
    fn hold_in(&self, other: &Self) -> bool {
        self.after == other.after
            && self.touched.iter().map(|file| &file.path).eq(other.touched.iter().map(|file| &file.path))
    }
}

impl DeltaSink {
    /// The table's columns as they are, and as they will be with these rows in it.
    fn columns_for(&self, log: &Log, rows: &SchemaRef) -> Result<(Vec<TableColumn>, Vec<TableColumn>, Shape)> {
        let mut before = self.columns(log)?;
        if self.folder.options.mode == Mode::Snapshot {
            before.retain(|column| !column.is_ours());
        }
        let after = columns::following(&before, rows);
        let shape = Shape::new(&after, &self.folder.options.partition_by, rows)
            .map_err(|cause| SinkError::inconsistent(cause, ""))?;
        Ok((before, after, shape))
    }

    fn rewrite<'b>(
        &self,
        load: &Load,
        removed: &'b HashSet<u64>,
        before: &'b [TableColumn],
        after: &'b [TableColumn],
    ) -> Rewrite<'_, 'b> {
        let retyped = columns::retyped(before, after);
        Rewrite { folder: &self.folder, timezone: &self.timezone, number: load.number, before, after, retyped, removed }
    }

    /// Of the deliveries that `load` takes out, from the records of the loads that brought them.
    fn marks_removed(&self, load: &Load, placement: &Placement) -> Result<HashSet<u64>> {
        let (ids, mut marks): (HashSet<_>, HashSet<_>) =
            (load.removed.iter().map(|old| old.id).collect(), HashSet::default());
        for number in loads_of(&placement.neighbours) {
            let added = self.load(number)?.ok_or(SinkError::StaleStage)?.added;
            marks.extend(added.iter().filter(|old| ids.contains(&old.id)).filter_map(|old| old.mark));
        }
        Ok(marks)
    }

    /// Whether the load has been committed. It fails if another one has in its place.
    fn has_committed(&self, load: &Load) -> Result<bool> {
        race::has_committed(load, self.load(load.number)?)
    }
}

impl<'a> DeltaStage<'a> {
    pub fn new(sink: &'a DeltaSink, number: u64, schema: &SchemaRef) -> Result<Self> {
        let rows = columns::with_delivery(schema);
        let (.., shape) = sink.columns_for(&*sink.fresh_log()?, &rows)?;
        let (output, rejects) = (Output::new(&sink.folder, number, &shape.schema)?, Rejects::new(&sink.folder, number));
        let first_mark = u64::from_str_radix(&random_token(), 16).unwrap_or_default() >> 2;
        let (files, marks, removed, missing) = Default::default();
        Ok(Self { sink, rows, shape, output, files, rejects, marks, first_mark, removed, missing })
    }

    fn shaped(&self, mark: u64, batch: &RecordBatch) -> std::result::Result<RecordBatch, Diagnostic> {
        let ids: ArrayRef = Arc::new(Int64Array::from_value(mark as i64, batch.num_rows()));
        let rows = RecordBatch::try_new(self.rows.clone(), [batch.columns(), &[ids]].concat());
        let rows =
            self.shape.apply(&rows.map_err(|error| unfit(error.to_string(), ""))?, |_| self.sink.timezone.clone());
        let rows = rows.map_err(|why| unfit(why, "change the value in a recipe, or the column in the table"))?;
        for name in &self.output.partitions.names {
            let texts = rows.column_by_name(name).and_then(|column| column.as_string_opt::<i32>());
            if texts.is_some_and(|texts| texts.iter().any(|text| text == Some(""))) {
                return Err(unfit(
                    format!("column {name:?} has an empty text, which Delta reads as null in a partition"),
                    "change it in a recipe",
                ));
            }
        }
        Ok(rows)
    }

    fn end_writing(&mut self) -> Result<()> {
        self.files.extend(files::finish(&mut self.output, &self.shape)?);
        self.rejects.close();
        Ok(())
    }

    fn premises(&self, log: &Log, load: &Load) -> Result<Premises> {
        let (before, after, shape) = self.sink.columns_for(log, &self.rows)?;
        if log.last_load().0 + 1 != load.number {
            return Err(SinkError::LostRace);
        } else if shape.schema != self.shape.schema {
            return Err(SinkError::StaleStage);
        }
        let (rewrite, is_snapshot) =
            (self.sink.rewrite(load, &self.removed, &before, &after), load.mode == Mode::Snapshot);
        let is_blind = !is_snapshot && rewrite.retyped.is_empty() && rewrite.removed.is_empty();
        let mut touched = if is_blind { Vec::new() } else { log.files()? };
        touched.retain(|file| is_snapshot || rewrite.may_touch(file));
        if is_snapshot && load.number == 1 && !touched.is_empty() {
            let cause = "the Delta table has rows from another writer, which a snapshot would remove";
            return Err(SinkError::inconsistent(cause, "use an empty table"));
        }
        Ok(Premises { before, after, touched })
    }

    /// Puts every new data file in its place, and gives the actions on files.
    fn prepare(&mut self, load: &mut Load, premises: &Premises, log: &Log) -> Result<Vec<Action>> {
        let (folder, at) = (&self.sink.folder, load.at.as_millisecond());
        let rewrite = self.sink.rewrite(load, &self.removed, &premises.before, &premises.after);
        if let Some(column) = rewrite.retyped.iter().find(|column| !column.is_untyped() && !premises.touched.is_empty())
        {
            info!("rewriting the Delta table's files, because column {:?} changes its type", column.name);
        }
        let (mut actions, fresh) = (Vec::new(), self.files.len());
        for old in &premises.touched {
            let is_removed = |id: &u64| load.removed.iter().any(|removed| removed.id == *id);
            let replaced = match self.missing.iter().find(|missing| missing.path == from_uri(&old.path)) {
                Some(missing) => missing.deliveries.iter().all(is_removed).then(Vec::new),
                None if load.mode == Mode::Snapshot => Some(Vec::new()),
                None => rewrite.replace(old)?,
            };
            let Some(files) = replaced else { continue };
            if let Some(why) =
                log.metadata.as_ref().and_then(|table| protocol::forbids_removal(table, !files.is_empty()))
            {
                return Err(SinkError::cannot_replace(format!("earlier rows cannot be changed, because {why}"), ""));
            }
            actions.push(Action { remove: Some(old.removal(at)), ..Action::default() });
            self.files.extend(files);
        }
        let stem = format!("part-{:010}", load.number);
        for (index, file) in self.files.iter().enumerate() {
            let origin = if index < fresh { files::FRESH } else { ".ingestd-copy-" };
            let path = join(&file.folder, &format!("{stem}{origin}{}-{index}.parquet", load.token));
            let add = Add {
                path: to_uri(&path),
                partition_values: file.partition_values.clone(),
                size: file.size as i64,
                modification_time: at,
                data_change: true,
                stats: Some(file.statistics.clone()),
                tags: None,
            };
            actions.push(Action { add: Some(add), ..Action::default() });
            load.publish.push(Publication::new(file.staged.name.clone(), path));
        }
        let data = load.publish.len();
        for new in load.added.iter_mut().filter(|new| new.rows > 0) {
            (new.part, new.mark) = (Some(stem.clone()), self.marks.get(&new.url).copied());
        }
        load.publish.extend(self.rejects.publication(load)?);
        StagedFile::make_durable(self.staged())?;
        let record = serde_json::to_vec(load).map_err(std::io::Error::other)?;
        folder.write(&staged_record(load.number, tag(load)), record.into())?;
        crash::point("staged the load record");
        // From here on the record says what to sweep away.
        self.staged().for_each(|file| file.keep = true);
        side_by_side(load.publish[..data].iter(), |file| folder.publish(file))?;
        Ok(actions)
    }

    fn staged(&mut self) -> impl Iterator<Item = &mut StagedFile<'a>> {
        self.files.iter_mut().map(|file| &mut file.staged).chain(&mut self.rejects.file)
    }

    /// The actions of the log entry that are not on files.
    fn heading(&self, load: &Load, columns: &[TableColumn], log: &Log, is_blind: bool) -> Result<Vec<Action>> {
        let at = load.at.as_millisecond();
        let spelled = |name: &String| {
            let column = columns.iter().find(|column| name_key(&column.name) == name_key(name));
            let lacking = || format!("[sink] partition_by names {name:?}, which is not among the columns");
            column.map(|column| column.name.clone()).ok_or_else(|| SinkError::inconsistent(lacking(), ""))
        };
        let mut metadata = log.metadata.clone().unwrap_or_else(|| Metadata {
            id: uuid::Uuid::new_v4().to_string(),
            name: None,
            description: None,
            format: FileFormat { provider: "parquet".into(), options: Default::default() },
            schema_string: String::new(),
            partition_columns: Vec::new(),
            created_time: Some(at),
            configuration: Default::default(),
        });
        if columns::parse(&metadata.schema_string).ok().as_deref() != Some(columns) {
            metadata.schema_string = columns::to_text(columns);
            metadata.partition_columns = load.partition_by.iter().map(spelled).collect::<Result<_>>()?;
        }
        let info = json!({
            "timestamp": at,
            "operation": "WRITE",
            "operationParameters": { "mode": if load.mode == Mode::Snapshot { "Overwrite" } else { "Append" } },
            "isBlindAppend": is_blind,
            "engineInfo": concat!("ingestd/", env!("CARGO_PKG_VERSION")),
            "userMetadata": self.sink.folder.record_path(load.number),
        });
        let (protocol, blank) = (protocol::allowing(log.protocol.as_ref(), columns), Action::default);
        let mut actions = vec![Action { commit_info: Some(info), ..blank() }];
        if log.protocol.as_ref() != Some(&protocol) {
            actions.push(Action { protocol: Some(protocol), ..blank() });
        }
        if log.metadata.as_ref() != Some(&metadata) {
            actions.push(Action { meta_data: Some(Box::new(metadata)), ..blank() });
        }
        actions.extend(transactions(load).map(|txn| Action { txn: Some(txn), ..blank() }));
        Ok(actions)
    }

    fn commit_entry(&mut self, load: &mut Load) -> Result<()> {
        self.output.check()?;
        self.end_writing()?;
        let (sink, folder) = (self.sink, &self.sink.folder);
        let log = sink.fresh_log()?;
        let premises = self.premises(&log, load)?;
        let on_files = self.prepare(load, &premises, &log)?;
        let (mut version, settings) =
            (log.next_version, log.metadata.as_ref().map(|table| table.configuration.clone()));
        drop(log);
        for _ in 0..MOST_TRIES {
            // This also reads the log afresh.
            if sink.has_committed(load)? {
                return Ok(());
            }
            let log = sink.log.borrow();
            let is_same = || Ok::<_, SinkError>(premises.hold_in(&self.premises(&log, load)?));
            if version != log.next_version
                && (settings != log.metadata.as_ref().map(|table| table.configuration.clone()) || !is_same()?)
            {
                return Err(SinkError::StaleStage);
            }
            // A VACUUM takes files that the log does not name yet, and a winner sweeps ours.
            let is_there = |file: &Publication| folder.stat(&file.path)?.map(drop).ok_or(SinkError::StaleStage);
            side_by_side(load.publish[..self.files.len()].iter(), is_there)?;
            version = log.next_version;
            let mut entry = self.heading(load, &premises.after, &log, premises.touched.is_empty())?;
            entry.extend(on_files.iter().cloned());
            match folder
                .create(&log::commit_path(version), actions::to_lines(&entry).map_err(std::io::Error::other)?.into())
            {
                // A create whose reply was lost is tried again, and then meets its own entry.
                Ok(()) | Err(StoreError::AlreadyExists(_)) => crash::point("created the log entry"),
                Err(error) => return Err(error.into()),
            }
        }
        race::settle(load, sink.load(load.number)?, SinkError::StaleStage)
    }
}

impl Stage for DeltaStage<'_> {
    fn write(&mut self, file: &str, Rows { batch, rejects, .. }: Rows) -> Result<()> {
        self.rejects.write(file, &rejects)?;
        let next = self.first_mark + self.marks.len() as u64;
        let mark = *self.marks.entry(file.to_owned()).or_insert(next);
        match self.shaped(mark, &batch) {
            Ok(rows) => self.output.write(file, &rows),
            Err(reason) => Err(self.output.refuse(file, reason)),
        }
    }

    fn seal(&mut self) -> Result<()> {
        self.end_writing()?;
        StagedFile::make_durable(self.staged())
    }

    fn commit(mut self: Box<Self>, load: &mut Load, placement: &Placement) -> Result<()> {
        let sink = self.sink;
        (self.removed, self.missing) = (sink.marks_removed(load, placement)?, placement.missing.clone());
        let committed = match self.commit_entry(load) {
            Err(error) if race::may_be_from_rival(&error) => race::settle(load, sink.load(load.number)?, error),
            committed => committed,
        };
        if committed.as_ref().is_err_and(SinkError::is_conflict) && !load.publish.is_empty() {
            sink.discard(load)?;
        }
        committed?;
        sink.recover(load)?;
        let checkpoint = sink.log.borrow_mut().checkpoint_if_due(&sink.folder, load.number, load.at.as_millisecond());
        checkpoint.unwrap_or_else(|error| warn!("cannot write a checkpoint of the Delta table: {error}"));
        Ok(())
    }
}
