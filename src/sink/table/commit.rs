//! The transaction that adds a load's rows and its record.
//!
//! MySQL commits DDL by itself, so that comes first. A crash after it leaves a wider table, or an empty new one.

use foldhash::HashMap;

use super::database::Database;
use super::late::LateFiles;
use super::overlap::Leaving;
use super::records::Records;
use super::rows::Finisher;
use super::spill::SpilledFile;
use super::target::TargetTable;
use super::{DELIVERY, checks, merge, spill};
use crate::crash;
use crate::diagnostic::{Code, Diagnostic};
use crate::sink::scratch::Scratch;
use crate::sink::{Load, Placement, Result, SinkError};

/// A file's waiting rows, and its value of `_delivery`.
type Waiting<'a> = (&'a SpilledFile, i64);

pub struct Transaction<'a> {
    pub table: &'a TargetTable<'a>,
    pub files: &'a [SpilledFile],
    pub rows: &'a Scratch,
}

impl Transaction<'_> {
    /// `streamed` is the open transaction that has the first file's rows already, with their value of `_delivery`.
    pub fn commit(&self, load: &Load, streamed: Option<(Box<dyn Database>, i64)>, placement: &Placement) -> Result<()> {
        let (open, streamed) = streamed.unzip();
        let mut connection = open.map_or_else(|| self.table.sink.connect(), Ok)?;
        let database = &mut *connection;
        if streamed.is_none() {
            Records(database).prepare()?;
            database.begin()?;
        }
        Records(database).lock()?;
        if Records(database).last_number()? + 1 != load.number {
            return Err(SinkError::LostRace);
        }
        if !self.table.encoder.is_merge {
            checks::check_can_replace(database, load)?;
        }
        let plan = self.table.plan(database)?;
        if streamed.is_none() {
            plan.apply(database)?;
            crash::point("prepared the table");
            self.table.clear_snapshot(database)?;
        } else if !plan.changes.is_empty() {
            return Err(SinkError::StaleStage);
        }

        let streamed = streamed.map(|delivery| (self.files[0].url.as_str(), delivery));
        let mut next = Records(database).reserve(load.added.len() - usize::from(streamed.is_some()))?..;
        let delivery_of = |url: &str| streamed.filter(|(first, _)| *first == url).map(|(_, delivery)| delivery);
        let deliveries: Vec<_> =
            load.added.iter().filter_map(|added| delivery_of(&added.url).or_else(|| next.next())).collect();
        let mut by_url: HashMap<_, _> =
            load.added.iter().map(|added| added.url.as_str()).zip(deliveries.iter().copied()).collect();
        let mut restoring = Vec::new();
        for (name, id) in &placement.restoring {
            let delivery = Records(database).delivery_of(*id)?.ok_or(SinkError::StaleStage)?;
            by_url.insert(name, delivery);
            restoring.push(delivery);
        }
        let has_rows = |file: &&SpilledFile| !file.spans.is_empty();
        let waiting: Vec<_> =
            self.files.iter().filter(has_rows).filter_map(|file| Some((file, *by_url.get(&*file.url)?))).collect();

        let removed = Records(database).removed_by(load)?;
        let remove =
            removed.as_ref().map(|list| format!("DELETE FROM {} WHERE {DELIVERY} IN ({list})", database.table()));
        // A merge first updates the rows that stay, so that they keep the columns which the job does not fill.
        let (before, after) = if self.table.encoder.is_merge { (None, remove) } else { (remove, None) };
        before.iter().try_for_each(|sql| database.execute(sql))?;
        // Without `order_by` the later file wins, so it has no row hidden behind an earlier file's.
        let last_removed = load.removed.iter().map(|removed| removed.id).max();
        let hides_below = last_removed.filter(|_| self.table.encoder.layout.order_by.is_none()).unwrap_or(u64::MAX);
        let staying = placement.staying.as_deref();
        let mut leaving =
            removed.as_deref().map(|list| Leaving { list, staying, hides_below, restoring, may_have_deleted: false });
        if let Some(leaving) = leaving.as_mut().filter(|_| self.table.encoder.delete_when.is_some()) {
            leaving.check_deletes(database, &load.removed)?;
        }
        if waiting.is_empty() {
            leaving.iter().try_for_each(|leaving| leaving.check(database, "WHERE 1 = 1"))?;
        }
        self.add_or_blame(database, &waiting, leaving.as_ref(), placement)?;
        after.iter().try_for_each(|sql| database.execute(sql))?;
        Records(database).add(load, &deliveries, self.table.encoder.layout.delivery.is_some())?;
        crash::point("wrote the rows");
        database.commit()?;
        self.table.sink.release(connection);
        Ok(())
    }

    /// If the table turns down some rows, tries each file by itself to find out whose they are.
    fn add_or_blame(
        &self,
        database: &mut dyn Database,
        files: &[Waiting],
        leaving: Option<&Leaving>,
        placement: &Placement,
    ) -> Result<()> {
        let mut attempt = |files: &[Waiting]| {
            database.execute("SAVEPOINT attempt")?;
            let refusal = match self.add(database, files, leaving, placement.late.as_ref()) {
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
            let refusal = if files.len() == 1 { Some(reason.clone()) } else { attempt(&[*file])? };
            held.extend(refusal.map(|reason| (file.0.url.clone(), explain(&reason, placement))));
        }
        Err(if held.is_empty() { SinkError::Unfit(reason) } else { SinkError::Hold(held) })
    }

    fn add(
        &self,
        database: &mut dyn Database,
        files: &[Waiting],
        leaving: Option<&Leaving>,
        late: Option<&LateFiles>,
    ) -> Result<()> {
        let (layout, is_merge) = (&self.table.encoder.layout, self.table.encoder.is_merge);
        let columns = self.table.columns(if is_merge { &merge::OWN_COLUMNS } else { &[] });
        let spans = files.iter().flat_map(|(file, delivery)| file.spans.iter().map(|span| (*span, *delivery)));
        let pieces = &mut spill::pieces(self.rows, spans, Finisher::new(layout, columns.len(), is_merge))?;
        let urls = files.iter().map(|(file, delivery)| (*delivery, file.url.as_str()));
        match is_merge {
            true => merge::merge(database, layout, &columns, pieces, leaving, late.and_then(|late| late.among(urls))),
            false => database.copy(&database.table(), &columns, layout.wire, pieces),
        }
    }
}

pub fn explain(reason: &Diagnostic, placement: &Placement) -> Diagnostic {
    let reason: &dyn std::fmt::Display =
        if placement.hides_values { &"the job hides values, so the reason is left out" } else { reason };
    Diagnostic::new(Code::SinkRejected, format!("the table turns down its rows: {reason}"))
        .instruct("correct the file, or change the table and run `ingestd retry`")
}
