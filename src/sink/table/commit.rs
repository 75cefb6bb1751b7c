//! The transaction that adds a load's rows and its record.
//!
//! MySQL commits DDL by itself, so that comes first. A crash after it leaves a wider table, or an empty new one.

use foldhash::HashMap;

use super::database::{Database, has_any};
use super::layout::Plan;
use super::merge::{LateRows, Leaving, Merger, Round, Tombstones};
use super::records::{Records, list};
use super::rows::Finisher;
use super::spill::{Span, SpilledFile};
use super::target::TargetTable;
use super::{DELIVERY, checks, spill};
use crate::crash;
use crate::diagnostic::{Code, Diagnostic};
use crate::sink::merge::{Fallback, check_dump, hold_all};
use crate::sink::scratch::Scratch;
use crate::sink::{Extent, FileKey, Load, MergedOver, Placement, Result, SinkError};

/// A file whose rows are to be added.
#[derive(Clone)]
struct Waiting<'a> {
    key: FileKey,
    spans: &'a [Span],
    /// Its value of `_delivery`.
    delivery: i64,
    valid_from: Option<jiff::Timestamp>,
}

pub struct Transaction<'a> {
    pub table: &'a TargetTable<'a>,
    pub files: &'a [SpilledFile],
    pub rows: &'a Scratch,
    pub load: &'a Load,
    pub placement: &'a Placement<'a>,
}

impl<'a> Transaction<'a> {
    /// `streamed` is the open transaction that has the first file's rows already, with their value of `_delivery`.
    pub fn commit(&self, streamed: Option<(Box<dyn Database>, i64)>) -> Result<()> {
        let ((open, streamed), load, merge) = (streamed.unzip(), self.load, self.table.sink.merge.as_deref());
        let mut connection = open.map_or_else(|| self.table.sink.connect(), Ok)?;
        let database = &mut *connection;
        if streamed.is_none() {
            Records(database).prepare(merge.is_some_and(|merge| merge.keeps_tombstones()))?;
            database.begin()?;
        }
        Records(database).lock()?;
        if Records(database).last_number()? + 1 != load.number {
            return Err(SinkError::LostRace);
        }
        let plan = self.table.plan(database)?;
        let leaving = self.make_room(database, &plan, streamed.is_some())?;
        let (restoring, added) = self.number_files(database, streamed)?;
        let deliveries = Vec::from_iter(added.iter().map(|file| file.delivery));
        let mut leaving = leaving.as_deref().zip(merge).map(|(list, merge)| Leaving {
            list,
            fallback: Fallback::of(merge, load, self.placement),
            restoring: restoring.iter().map(|file| file.delivery).collect(),
            may_have_deleted: false,
        });
        if let Some(leaving) = leaving.as_mut().filter(|_| merge.is_some_and(|merge| merge.delete_when.is_some())) {
            leaving.check_deletes(database, &load.removed)?;
        }
        // A dump without rows says that all keys have gone.
        let are_dumps = merge.is_some_and(|merge| merge.full_dumps);
        if let Some(reason) = plan.layout.unmet.as_ref().filter(|_| are_dumps && !added.is_empty()) {
            return Err(hold_all(load, reason));
        }
        let waiting =
            Vec::from_iter(restoring.into_iter().chain(added).filter(|file| are_dumps || !file.spans.is_empty()));
        if waiting.is_empty() {
            leaving.iter().try_for_each(|leaving| leaving.check(database, "WHERE 1 = 1"))?;
        }
        let mut merged_over = Vec::from_iter(&self.placement.merged_over);
        if !merged_over.is_empty() {
            let overwritten = Records(database).with_fewer_rows_than_loaded()?;
            merged_over.retain(|own| own.leaving.iter().any(|old| overwritten.binary_search(&old.id).is_ok()));
        }
        self.add_or_blame(database, &waiting, leaving.as_ref())?;
        merged_over.into_iter().try_for_each(|own| self.check_leaves_no_values(database, own))?;
        leaving.iter().try_for_each(|leaving| delete(database, leaving.list))?;
        Records(database).add(load, &deliveries, plan.layout.delivery.is_some())?;
        crash::point("wrote the rows");
        database.commit()?;
        self.table.sink.release(connection);
        Ok(())
    }

    /// After the new rows, which take back those with their keys.
    fn check_leaves_no_values(&self, database: &mut dyn Database, merged: &MergedOver) -> Result<()> {
        // The table may have a shorter name for a column, and the files may be those of another job.
        let own = self.table.encoder.layout.targets.iter();
        let own = own.filter(|target| merged.has_column(self.table.schema.field(target.source).name()));
        let others = database.describe()?.into_iter().flat_map(|table| table.columns).map(|column| column.name);
        let names = own.map(|target| target.name.clone()).chain(others.filter(|name| merged.has_column(name)));
        let has_value =
            Vec::from_iter(names.map(|name| format!("{} IS NOT NULL", database.quoted(&name)))).join(" OR ");
        let later = list(Records(database).deliveries_of(merged.later.iter().map(|own| own.id))?.into_values());
        let stays = !has_value.is_empty()
            && !later.is_empty()
            && has_any(database, &format!("{DELIVERY} IN ({later}) AND ({has_value})"))?;
        if stays { Err(merged.refusal()) } else { Ok(()) }
    }

    /// Alters the table and takes out what the load removes. A merge first updates the rows that stay, so that they keep
    /// the columns which the job does not fill. It is given the deliveries that are still to go, as an SQL list.
    fn make_room(&self, database: &mut dyn Database, plan: &Plan, is_streamed: bool) -> Result<Option<String>> {
        let (load, merge) = (self.load, self.table.sink.merge.as_deref());
        let goes_first = merge.is_none_or(|merge| merge.keeps_history || load.rebuilds && plan.is_ours);
        let goes_by_key = merge.is_some_and(|merge| merge.full_dumps) && !load.added.is_empty() && !load.rebuilds;
        let mut removed = None;
        if !goes_by_key {
            checks::check_can_remove(&plan.layout, load)?;
            removed = Records(database).removed_by(load)?;
        }
        if goes_first {
            checks::check_can_replace(database, load)?;
        }
        if merge.is_some() && (load.number == 1 || removed.is_some()) {
            Tombstones::forget(database, removed.as_deref())?;
        }
        if is_streamed && !plan.changes.is_empty() {
            return Err(SinkError::StaleStage);
        }
        let first = removed.take_if(|_| goes_first);
        let clear = |database: &mut dyn Database| {
            first.iter().try_for_each(|list| delete(database, list))?;
            if is_streamed { Ok(()) } else { self.table.clear_snapshot(database) }
        };
        let clears_first = self.table.extent == Extent::All && !plan.is_new;
        if clears_first {
            clear(database)?;
        }
        if !is_streamed {
            plan.apply(database)?;
            crash::point("prepared the table");
        }
        if !clears_first {
            clear(database)?;
        }
        Ok(removed)
    }

    /// The earlier deliveries that are staged again, and those of `load.added`.
    fn number_files(
        &self,
        database: &mut dyn Database,
        streamed: Option<i64>,
    ) -> Result<(Vec<Waiting<'a>>, Vec<Waiting<'a>>)> {
        let (load, spans) = (self.load, HashMap::from_iter(self.files.iter().map(|file| (&file.key, &file.spans[..]))));
        let streamed = |key: &FileKey| streamed.filter(|_| self.files[0].key == *key);
        let waiting = |key: FileKey, delivery, valid_from| {
            let spans = spans.get(&key).copied().unwrap_or_default();
            Waiting { key, spans, delivery, valid_from }
        };
        let known = Records(database).deliveries_of(self.placement.restoring.iter().map(|(_, id)| *id))?;
        let mut restoring = Vec::new();
        for (key, id) in &self.placement.restoring {
            let delivery = match (streamed(key), known.get(id)) {
                (Some(delivery), _) => Records(database).set_delivery(*id, delivery).map(|()| delivery)?,
                (None, Some(delivery)) => *delivery,
                // A snapshot in a table that had no `_delivery`.
                (None, None) if load.carried.is_some() => 0,
                (None, None) => return Err(SinkError::StaleStage),
            };
            restoring.push(waiting(key.clone(), delivery, None));
        }
        let keys = Vec::from_iter(load.added.iter().map(|added| load.key_of(added)));
        let mut next = Records(database).reserve(keys.iter().filter(|key| streamed(key).is_none()).count())?..;
        let added = keys.into_iter().zip(&load.added).filter_map(|(key, added)| {
            streamed(&key).or_else(|| next.next()).map(|delivery| waiting(key, delivery, added.valid_from))
        });
        Ok((restoring, added.collect()))
    }

    /// If the table turns down some rows, tries each file by itself to find out whose they are.
    fn add_or_blame(&self, database: &mut dyn Database, files: &[Waiting], leaving: Option<&Leaving>) -> Result<()> {
        let mut attempt = |files: &[Waiting]| {
            database.execute("SAVEPOINT attempt")?;
            let refusal = match self.add(database, files, leaving) {
                Err(SinkError::Unfit(reason)) => {
                    database.execute("ROLLBACK TO SAVEPOINT attempt").map(|()| Some(reason))?
                }
                added => added.map(|()| None)?,
            };
            database.execute("RELEASE SAVEPOINT attempt").map(|()| refusal)
        };
        let Some(reason) = (if files.is_empty() { None } else { attempt(files)? }) else { return Ok(()) };
        let mut held = Vec::new();
        for file in files {
            let refusal = if files.len() == 1 { Some(reason.clone()) } else { attempt(std::slice::from_ref(file))? };
            // No file of this load stands for one that is restored from.
            let is_own = self.load.rebuilds || file.key.earlier.is_none();
            held.extend(
                refusal.filter(|_| is_own).map(|reason| (file.key.url.clone(), explain(&reason, self.placement))),
            );
        }
        Err(if held.is_empty() { SinkError::Unfit(reason) } else { SinkError::Hold(held) })
    }

    fn add(&self, database: &mut dyn Database, files: &[Waiting], leaving: Option<&Leaving>) -> Result<()> {
        let (layout, merge, columns) =
            (&self.table.encoder.layout, self.table.sink.merge.as_deref(), self.table.columns());
        let pieces = |files: &[Waiting]| {
            let spans = files.iter().flat_map(|file| file.spans.iter().map(|span| (*span, file.delivery)));
            spill::pieces(
                self.rows,
                Vec::from_iter(spans).into_iter(),
                Finisher::new(layout, columns.len(), merge.is_some()),
            )
        };
        let Some(options) = merge else {
            return database.copy(&database.table(), &columns, layout.wire, &mut pieces(files)?);
        };
        let mut merger = Merger::open(database, layout, options, &columns, self.table.schema.fields().len())?;
        for files in files.chunks(if options.goes_file_by_file() { 1 } else { files.len() }) {
            let new =
                files.iter().filter(|file| file.key.earlier.is_none()).map(|file| (file.delivery, &*file.key.url));
            let round = Round {
                pieces: &mut pieces(files)?,
                leaving,
                late: self.placement.late.as_ref().and_then(|late| LateRows::among(late, new)),
                time: files[0].valid_from.unwrap_or(self.load.at),
                check_dump: &|keys, lacking| check_dump(keys, lacking, self.load, self.placement),
            };
            merger.merge(database, round)?;
        }
        merger.close(database)
    }
}

/// `list` has values of `_delivery`.
fn delete(database: &mut dyn Database, list: &str) -> Result<()> {
    database.execute(&format!("DELETE FROM {} WHERE {DELIVERY} IN ({list})", database.table()))
}

pub fn explain(reason: &Diagnostic, placement: &Placement) -> Diagnostic {
    let reason: &dyn std::fmt::Display =
        if placement.hides_values { &"the job hides values, so the reason is left out" } else { reason };
    Diagnostic::new(Code::SinkRejected, format!("the table turns down its rows: {reason}"))
        .instruct("correct the file, or change the table and run `ingestd retry`")
}
