//! A sink that is a Delta Lake table, on a store with a create-only write.
//!
//! 1. Output and the load record are staged, and the data files are moved to names that no log entry has yet.
//! 2. Creating the table's next log entry commits the load. Two `txn` actions in it hold the load's number and token.
//!    They pass into every checkpoint, so they outlive other writers' work and a clean-up of the log.
//! 3. The record moves to `_loads/`, where VACUUM does not look. [`Sink::recover`] does that after a crash.

mod actions;
mod checkpoint;
mod columns;
mod commit;
mod compact;
mod files;
mod log;
mod merge;
mod protocol;
mod retention;
mod rewrite;
mod stage;
mod statistics;
mod stored;
mod types;

use std::cell::{Ref, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::SchemaRef;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use self::actions::{Transaction, from_uri, is_inside};
use self::columns::TableColumn;
use self::compact::Joining;
use self::log::Log;
use self::statistics::Statistics;
use super::folder::{FolderSink, STAGING, absent, file_name, side_by_side};
use super::{Compaction, Delivery, DryRun, Extent, Format, Load, MissingOutput, Result, Sink, SinkError, Stage};
use crate::crash;
use crate::schema::name_key;
use crate::store::StoreError;

const NUMBER_APP: &str = "ingestd";
const TOKEN_APP: &str = "ingestd.token";

pub struct DeltaSink {
    folder: FolderSink,
    /// Of times that have none, in a column that needs one.
    timezone: TimeZone,
    log: RefCell<Log>,
}

/// As much of a load's token as a `txn` action holds.
fn tag(load: &Load) -> i64 {
    u64::from_str_radix(&load.token, 16).map_or(0, |token| (token >> 1) as i64)
}

fn transactions(load: &Load) -> [Transaction; 2] {
    let last_updated = Some(load.at.as_millisecond());
    [(NUMBER_APP, load.number as i64), (TOKEN_APP, tag(load))].map(|(app, version)| Transaction {
        app_id: app.into(),
        version,
        last_updated,
    })
}

fn staged_record(number: u64, tag: i64) -> String {
    format!("{STAGING}/{number:010}-{tag:016x}.json")
}

impl Log {
    /// The number and tag of the table's last load.
    fn last_load(&self) -> (u64, i64) {
        let version = |app| self.transactions.get(app).map_or(0, |txn| txn.version);
        (version(NUMBER_APP).unsigned_abs(), version(TOKEN_APP))
    }
}

impl DeltaSink {
    pub fn new(folder: FolderSink, timezone: TimeZone) -> Self {
        Self { folder, timezone, log: RefCell::default() }
    }

    fn fresh_log(&self) -> Result<Ref<'_, Log>> {
        let mut log = self.log.borrow_mut();
        log.refresh(&self.folder)?;
        if log.last_load().0 == 0
            && let Some(first) = self.folder.load(1)?
        {
            log.refresh(&self.folder)?;
            // Records without any table are those of one that was dropped.
            if first.format != Format::Delta {
                let cause = format!("the sink holds {} files", first.format.extension());
                return Err(SinkError::inconsistent(cause, "give the Delta table a folder of its own"));
            } else if log.last_load().0 == 0 && log.next_version > 0 {
                return Err(SinkError::inconsistent(
                    "the Delta table's log knows nothing of the loads in its _loads folder, so files could load twice",
                    "restore the log, or remove _loads if the table is a new one",
                ));
            }
        }
        drop(log);
        Ok(self.log.borrow())
    }

    /// The table's columns, if it is one that this job can write.
    fn columns(&self, log: &Log) -> Result<Vec<TableColumn>> {
        let Some((protocol, metadata)) = log.protocol.as_ref().zip(log.metadata.as_ref()) else {
            return match log.next_version {
                0 => Ok(Vec::new()),
                _ => Err(SinkError::inconsistent("the Delta table's log has no protocol or no schema", "restore it")),
            };
        };
        let keys = |names: &[String]| names.iter().map(|name| name_key(name)).collect::<Vec<_>>();
        if let Some(what) = protocol::obstacle(protocol, metadata) {
            let cause = format!("the Delta table has {what}, which ingestd cannot honour");
            return Err(SinkError::inconsistent(cause, "drop that, or use another table"));
        } else if keys(&metadata.partition_columns) != keys(&self.folder.options.partition_by) {
            let remedy = format!("set [sink] partition_by = {:?}, or use another table", metadata.partition_columns);
            return Err(SinkError::inconsistent("the Delta table is partitioned otherwise", remedy));
        }
        columns::parse(&metadata.schema_string).map_err(|cause| SinkError::inconsistent(cause, ""))
    }

    /// The ids of these deliveries, by their marks.
    fn marks_of(&self, deliveries: &[Delivery]) -> Result<BTreeMap<u64, u64>> {
        let mut marks = BTreeMap::from_iter(deliveries.iter().filter_map(|own| Some((own.mark?, own.id))));
        // A ledger of the first release has no marks, but the records of the loads that brought the deliveries have.
        let unknown = || deliveries.iter().filter(|own| own.mark.is_none());
        let ids = BTreeSet::from_iter(unknown().map(|own| own.id));
        let numbers = unknown().filter_map(|own| own.part.as_deref()?.strip_prefix("part-")?.parse().ok());
        for number in BTreeSet::from_iter(numbers) {
            let added = self.load(number)?.ok_or(SinkError::StaleStage)?.added;
            marks.extend(added.iter().filter(|old| ids.contains(&old.id)).filter_map(|old| Some((old.mark?, old.id))));
        }
        Ok(marks)
    }

    /// A failure loses nothing, so it does not fail the load. It `is_wanted` if an operator has asked.
    fn tidy(&self, load: &Load, is_wanted: bool) {
        let tidied = self.log.borrow_mut().tidy(&self.folder, load.number, load.at, is_wanted);
        tidied.unwrap_or_else(|error| tracing::warn!("cannot checkpoint and clean up the Delta table: {error}"));
    }

    /// Deletes what a load that can no longer be committed has put among the table's files, and then its record.
    fn discard(&self, load: &Load) -> Result<()> {
        let data = load.publish.iter().filter(|publication| !publication.path.starts_with('_'));
        let folder = &self.folder;
        side_by_side(data, |publication| Ok(folder.delete(&publication.path)?))?;
        Ok(folder.delete(&staged_record(load.number, tag(load)))?)
    }
}

impl Sink for DeltaSink {
    fn load(&self, number: u64) -> Result<Option<Load>> {
        let known = self.log.borrow().last_load();
        let (last, last_tag) = if number <= known.0 { known } else { self.fresh_log()?.last_load() };
        if !(1..=last).contains(&number) {
            return Ok(None);
        }
        let staged = staged_record(last, last_tag);
        let load = match (number == last).then(|| self.folder.read(&staged)).transpose()?.flatten() {
            Some(json) => Some(Load::from_json(&json, &staged)?),
            None => self.folder.load(number)?.filter(|load| number < last || tag(load) == last_tag),
        };
        load.map(Some).ok_or_else(|| SinkError::lacks_record(number, last))
    }

    fn last_number(&self) -> Result<u64> {
        Ok(self.fresh_log()?.last_load().0)
    }

    fn recover(&self, last: &Load) -> Result<()> {
        let own = staged_record(last.number, tag(last));
        for entry in self.folder.list_staged([&own])?.iter().filter(|entry| file_name(entry).ends_with(".json")) {
            if entry.path == own {
                match self.folder.rename(&own, &self.folder.record_path(last.number)) {
                    Ok(()) | Err(StoreError::NotFound(_)) => crash::point("published the load record"),
                    Err(error) => return Err(error.into()),
                }
            // A record that is half written has had no files moved for it.
            } else if let Some(other) = self.folder.read(&entry.path)?.and_then(|json| Load::from_json(&json, "").ok())
                && other.number <= last.number
                && self.load(other.number)?.is_some_and(|winner| winner.token != other.token)
            {
                self.discard(&other)?;
            }
        }
        self.folder.recover(last)
    }

    fn prune_rejects(&self, job: &str, before: Timestamp) -> Result<usize> {
        self.folder.prune_rejects(job, before)
    }

    fn withdraw_rejects(&self, job: &str) -> Result<()> {
        self.folder.withdraw_rejects(job)
    }

    fn compact(&self, load: &mut Load, compaction: &mut Compaction) -> Result<bool> {
        let mut joining = Joining::choose(self, &*self.fresh_log()?, compaction.is_thorough)?;
        if joining.bins.is_empty() {
            if compaction.is_thorough {
                self.tidy(load, true);
            }
            return Ok(false);
        }
        commit::commit(self, load, &mut joining)?;
        compaction.files_before += joining.bins.iter().map(|bin| bin.len() as u64).sum::<u64>();
        compaction.files_after += load.publish.len() as u64;
        Ok(true)
    }

    fn checkpoint_records(&self, last: u64) -> Result<bool> {
        self.folder.checkpoint_records(last)
    }

    fn missing_outputs(&self, live: &[Delivery], _: u64) -> Result<Vec<MissingOutput>> {
        let mut files =
            BTreeMap::from_iter(self.fresh_log()?.files()?.into_iter().map(|file| (from_uri(&file.path), file)));
        files.retain(|path, _| is_inside(path));
        let gone = absent(&self.folder, files.keys().map(String::as_str))?;
        if gone.is_empty() {
            return Ok(Vec::new());
        }
        let marks = self.marks_of(live)?;
        let missing = gone.into_iter().map(|path| {
            let range = Statistics::of(&files[path]).marks();
            let deliveries = marks.iter().filter(|(mark, _)| range.contains(mark)).map(|(_, id)| *id).collect();
            MissingOutput { path: path.to_owned(), deliveries }
        });
        Ok(missing.filter(|missing| !missing.deliveries.is_empty()).collect())
    }

    fn allows_several_writers(&self) -> Result<bool> {
        self.folder.allows_several_writers()
    }

    fn text_columns(&self) -> Result<Vec<String>> {
        // Only its real type tells whether the column that orders a merge can be sorted as text.
        let order_by = self.folder.options.merge.as_ref().and_then(|merge| merge.order_by.as_deref()).map(name_key);
        let is_spelled = |column: &TableColumn| {
            column.kind == "string" && !column.is_ours() && order_by != Some(name_key(&column.name))
        };
        Ok(self.columns(&*self.fresh_log()?)?.into_iter().filter(is_spelled).map(|column| column.name).collect())
    }

    fn dry_run(&self, schema: &SchemaRef) -> Result<DryRun> {
        let Some(options) = &self.folder.options.merge else { return self.folder.dry_run(schema) };
        let columns = columns::following(&self.columns(&*self.fresh_log()?)?, schema);
        let gate = merge::Gate::new(options, schema.fields(), &columns);
        Ok(Box::new(move |rows| gate.screen(rows).refused.rejects))
    }

    /// A column of ours always follows the job's type, as far as the rows that stay allow.
    fn stage(&self, number: u64, schema: SchemaRef, _: Extent) -> Result<Box<dyn Stage + '_>> {
        Ok(Box::new(stage::DeltaStage::new(self, number, &schema)?))
    }
}
