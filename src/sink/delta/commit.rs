//! Commits a change of the table's files as its next log entry, beside other programs that write to it.

use serde_json::json;

use super::actions::{self, Action, Add, FileFormat, Metadata, to_uri};
use super::columns::{self, TableColumn};
use super::files::{COPY, DataFile};
use super::log::{self, Log};
use super::{DeltaSink, protocol, staged_record, tag, transactions};
use crate::crash;
use crate::sink::folder::{StagedFile, side_by_side};
use crate::sink::load::Publication;
use crate::sink::{Load, Mode, Result, Sink, SinkError, race};
use crate::store::{StoreError, join};

/// So often a commit may find its version taken by other programs before the load starts over.
const MOST_TRIES: usize = 100;

/// What a load's files were made for. Another writer's commit that leaves this as it is does not conflict with it.
pub(super) struct Premises {
    pub before: Vec<TableColumn>,
    pub after: Vec<TableColumn>,
    /// The table's files that may have to go, or that decide what the load does.
    pub touched: Vec<Add>,
}

impl Premises {
    fn hold_in(&self, other: &Self) -> bool {
        self.after == other.after
            && self.touched.iter().map(|file| &file.path).eq(other.touched.iter().map(|file| &file.path))
    }
}

#[derive(Default)]
pub(super) struct Files<'a> {
    pub added: Vec<DataFile<'a>>,
    pub removed: Vec<Add>,
    /// Those that the log does not name. They are in `load.publish`, and are published after the commit.
    pub others: Vec<StagedFile<'a>>,
}

pub(super) trait Change<'a> {
    /// What the change depends on in the table as it is now.
    fn premises(&self, log: &Log, load: &Load) -> Result<Premises>;

    /// Makes the files, and fills in where the load's rows are. It is called once.
    fn files(&mut self, load: &mut Load, premises: &Premises) -> Result<Files<'a>>;
}

/// What the loads that bring rows are called, in `Delivery::part` and at the start of their files' names.
pub(super) fn part_name(number: u64) -> String {
    format!("part-{number:010}")
}

pub(super) fn commit<'a>(sink: &'a DeltaSink, load: &mut Load, change: &mut dyn Change<'a>) -> Result<()> {
    let committed = match write_entry(sink, load, change) {
        Err(error) if race::may_be_from_rival(&error) => race::settle(load, sink.load(load.number)?, error),
        committed => committed,
    };
    if committed.as_ref().is_err_and(SinkError::is_conflict) && !load.publish.is_empty() {
        sink.discard(load)?;
    }
    committed?;
    sink.recover(load)?;
    sink.tidy(load, false);
    Ok(())
}

fn premises_in(log: &Log, load: &Load, change: &dyn Change) -> Result<Premises> {
    if log.last_load().0 + 1 == load.number { change.premises(log, load) } else { Err(SinkError::LostRace) }
}

fn write_entry<'a>(sink: &'a DeltaSink, load: &mut Load, change: &mut dyn Change<'a>) -> Result<()> {
    let (folder, log) = (&sink.folder, sink.fresh_log()?);
    let (premises, mut version, table) = (premises_in(&log, load, change)?, log.next_version, log.metadata.clone());
    drop(log);
    if load.mode.is_keyed() {
        load.tombstones = sink.load(load.number - 1)?.map(|last| last.tombstones).unwrap_or_default();
    }
    let mut files = change.files(load, &premises)?;
    let in_part = files.added.iter().any(|file| file.origin == COPY);
    let forbidden = table.as_ref().and_then(|table| protocol::forbids_removal(table, in_part));
    if let Some(why) = forbidden.filter(|_| !files.removed.is_empty() && !load.compacts) {
        return Err(SinkError::cannot_replace(format!("earlier rows cannot be changed, because {why}"), ""));
    }
    let on_files = put_in_place(sink, load, &mut files)?;
    let settings = |table: &Option<Metadata>| table.as_ref().map(|table| table.configuration.clone());
    for _ in 0..MOST_TRIES {
        // This also reads the log afresh.
        if race::has_committed(load, sink.load(load.number)?)? {
            return Ok(());
        }
        let log = sink.log.borrow();
        if version != log.next_version
            && (settings(&table) != settings(&log.metadata) || !premises.hold_in(&premises_in(&log, load, change)?))
        {
            return Err(SinkError::StaleStage);
        }
        // A VACUUM takes files that the log does not name yet, and a winner sweeps ours.
        let is_there = |file: &Publication| folder.stat(&file.path)?.map(drop).ok_or(SinkError::StaleStage);
        side_by_side(load.publish[..files.added.len()].iter(), is_there)?;
        version = log.next_version;
        let is_blind = premises.touched.is_empty() && !load.mode.is_keyed();
        let mut entry = heading(sink, load, &premises.after, &log, is_blind)?;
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

/// Stages the record, moves every new data file to its place, and gives the actions on files.
fn put_in_place(sink: &DeltaSink, load: &mut Load, files: &mut Files) -> Result<Vec<Action>> {
    let (folder, at, data_change) = (&sink.folder, load.at.as_millisecond(), !load.compacts);
    let removal = |old: &Add| Action { remove: Some(old.removal(at, data_change)), ..Action::default() };
    let mut actions = Vec::from_iter(files.removed.iter().map(removal));
    let others = std::mem::take(&mut load.publish);
    for (index, file) in files.added.iter().enumerate() {
        let path =
            join(&file.folder, &format!("{}{}{}-{index}.parquet", part_name(load.number), file.origin, load.token));
        let add = Add {
            path: to_uri(&path),
            partition_values: file.partition_values.clone(),
            size: file.size as i64,
            modification_time: at,
            data_change,
            stats: Some(file.statistics.clone()),
            tags: None,
        };
        actions.push(Action { add: Some(add), ..Action::default() });
        load.publish.push(Publication::new(file.staged.name.clone(), path));
    }
    load.publish.extend(others);
    let mut staged = Vec::from_iter(files.added.iter_mut().map(|file| &mut file.staged).chain(&mut files.others));
    StagedFile::make_durable(staged.iter_mut().map(|file| &mut **file))?;
    let record = serde_json::to_vec(load).map_err(std::io::Error::other)?;
    folder.write(&staged_record(load.number, tag(load)), record.into())?;
    crash::point("staged the load record");
    // From here on the record says what to sweep away.
    staged.into_iter().for_each(|file| file.keep = true);
    side_by_side(load.publish[..files.added.len()].iter(), |file| folder.publish(file))?;
    Ok(actions)
}

/// The actions of the log entry that are not on files.
fn heading(sink: &DeltaSink, load: &Load, columns: &[TableColumn], log: &Log, is_blind: bool) -> Result<Vec<Action>> {
    let at = load.at.as_millisecond();
    let spelled = |name: &String| {
        let column = columns::find(columns, name);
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
    let (operation, parameters) = match load.mode {
        _ if load.compacts => ("OPTIMIZE", json!({})),
        Mode::Append => ("WRITE", json!({ "mode": "Append" })),
        Mode::Snapshot => ("WRITE", json!({ "mode": "Overwrite" })),
        Mode::Merge | Mode::History => ("MERGE", json!({})),
    };
    let info = json!({
        "timestamp": at,
        "operation": operation,
        "operationParameters": parameters,
        "isBlindAppend": is_blind,
        "engineInfo": concat!("ingestd/", env!("CARGO_PKG_VERSION")),
        "userMetadata": sink.folder.record_path(load.number),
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
