//! The end of a file's way: into a committed load, or into the ledger with the reason why not.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::SchemaRef;
use jiff::Timestamp;
use tracing::{debug, info, warn};

use super::reader::Reader;
use super::session::Session;
use super::spool::rejects_folder;
use super::unit::{Failure, Item, Output, Plans, Unit};
use super::{Error, Problem, Result, notes, outputs};
use crate::crash;
use crate::decode::Rows;
use crate::ledger::{Fate, FileNote, FileState, KeptFor, LastDelivery};
use crate::schema::{Column, Type, UniqueNames};
use crate::select::Candidate;
use crate::sink::{BadRows, Delivery, Load, Memory, Mode, Placement, Removal, Removed, SinkError, Stage};
use crate::store::{StoreError, file_name};
use crate::values::counted;

pub(super) const TOO_FEW: &str = "which is more loss than [sink] max_shrink allows; have the whole file sent again, or if \
                                  it is right, accept it with `ingestd reload`";

/// A sink's stage, fed with rows that have their lineage added.
pub(super) struct Staging<'a> {
    stage: Box<dyn Stage + 'a>,
    /// The schema with `_source_file` and `_loaded_at`, and that time.
    lineage: Option<(SchemaRef, Timestamp)>,
    /// As in [`Placement`].
    restoring: Vec<(String, u64)>,
    /// The rows that come now are those of the last of these.
    is_restoring: bool,
}

impl<'a> Staging<'a> {
    pub fn new(stage: Box<dyn Stage + 'a>) -> Self {
        Self { stage, lineage: None, restoring: Vec::new(), is_restoring: false }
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
        if let Some((schema, at)) = &self.lineage {
            let count = rows.batch.num_rows();
            let lineage: [ArrayRef; 2] = [
                Arc::new(StringArray::new_repeated(&file.url, count)),
                Arc::new(TimestampMicrosecondArray::from_value(at.as_microsecond(), count).with_timezone_utc()),
            ];
            rows.batch = RecordBatch::try_new(schema.clone(), [rows.batch.columns(), &lineage].concat())
                .map_err(|error| Error::Refused(error.to_string()))?;
        }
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

impl<'a> Session<'a> {
    pub fn reader(&self) -> Result<Reader<'a>> {
        let reader = Reader::new(self.job, self.source, &self.memory, self.time, self.opened_at)?;
        reader.recalling(self.state.columns.as_ref()).for_sink(self.sink)
    }

    /// A stage for the load that comes `position` loads after the next.
    pub fn staging(&self, position: usize, plan: &Plans) -> Result<Staging<'a>> {
        let lineage = self.job.lineage.then(|| {
            let (mut schema, mut names) = (plan.schema().clone(), UniqueNames::default());
            schema.columns.iter().for_each(|column| drop(names.next(&column.name)));
            schema.columns.extend(
                [("_source_file", Type::Text), ("_loaded_at", Type::Timestamptz)]
                    .map(|(name, kind)| Column::new(&names.next(name), kind)),
            );
            (schema.arrow(), Timestamp::now())
        });
        let schema = lineage.as_ref().map_or(plan.arrow(), |(schema, _)| schema).clone();
        Ok(Staging {
            lineage,
            ..Staging::new(self.sink.stage(self.sink_state.last_load + 1 + position as u64, schema)?)
        })
    }

    pub fn sink_folder(&self, file: &Candidate) -> String {
        self.job
            .sink_folder
            .render(&file.date.unwrap_or(self.time).to_zoned_datetime(self.job.select.timezone.clone()), "")
    }

    pub fn commit(&mut self, mut unit: Unit<Staging<'a>>, plans: &Plans) -> Result<()> {
        notes::of_recipe(&unit.items).for_each(|note| notes::log(&note));
        self.set_failures_aside(&mut unit.items)?;
        if unit.output.is_none() || unit.items.is_empty() {
            return Ok(());
        }
        self.keep_versions(&mut unit.items)?;
        if self.is_sharing { self.commit_among_others(unit, plans.clone()) } else { self.commit_unit(&mut unit, plans) }
    }

    pub fn set_failures_aside(&mut self, items: &mut Vec<Item>) -> Result<()> {
        items.iter_mut().try_for_each(|item| self.deal_with_failure(item))?;
        items.retain(|item| item.failure.is_none());
        Ok(())
    }

    /// Uses up the unit's output, and leaves its items for another try.
    pub fn commit_unit(&mut self, Unit { items, output }: &mut Unit<Staging<'a>>, plans: &Plans) -> Result<()> {
        let (Some((staging, _)), Some(latest)) = (output.take(), items.iter().max_by_key(|item| item.file.date)) else {
            return Ok(());
        };
        self.check_order(items)?;
        let folder = self.sink_folder(&latest.file);
        let mut load = self.next_load(self.reader()?.memory_after(plans, items));
        for (item, id) in items.iter().zip(self.sink_state.last_delivery + 1..) {
            load.added.push(self.delivery(item, id));
            load.removed
                .extend(item.replaces.iter().map(|old| Removed { id: old.id, why: Removal::Replaced { by: id } }));
        }
        let (twins, earlier_changes) = (self.twins(&load)?, self.report.drift.len());
        let replaced: Vec<_> = items.iter().flat_map(|item| &item.replaces).cloned().collect();
        let committed = self.check_shrinking(items).and_then(|()| {
            self.commit_load(staging, &mut load, &replaced, folder, |session, ids| {
                session.stage_with_overlapping(ids, items, plans)
            })
        });
        let committed = match committed {
            // Files that replace nothing have no part in it.
            Err(Error::Sink(SinkError::CannotReplace(reason))) if !replaced.is_empty() => {
                let replacing = items.iter().filter(|item| !item.replaces.is_empty());
                Err(SinkError::Hold(replacing.map(|item| (item.file.url.clone(), reason.clone())).collect()).into())
            }
            other => other,
        };
        match committed {
            // Even a file that was alone in its load may have had its columns decided with others.
            Err(Error::Sink(SinkError::Unattributed(_)))
                if load.mode != Mode::Snapshot && (!self.loads_singly || items.len() > 1) =>
            {
                self.loads_singly = true;
                return Err(SinkError::LostRace.into());
            }
            Err(Error::Sink(SinkError::CannotReplace(reason) | SinkError::Unattributed(reason))) => {
                return items.iter_mut().try_for_each(|item| {
                    item.failure = Some(Failure::Held(reason.clone()));
                    self.deal_with_failure(item)
                });
            }
            Err(Error::Sink(SinkError::Hold(held))) => {
                self.look_again |= held.len() < items.len();
                return items.iter_mut().try_for_each(|item| {
                    let reason = held.iter().find(|(url, _)| *url == item.file.url);
                    item.failure = reason.map(|(_, reason)| Failure::Held(reason.clone()));
                    self.deal_with_failure(item)
                });
            }
            committed => committed?,
        }
        notes::of_files(items).iter().chain(&notes::of_rejects(items)).for_each(notes::log);
        for change in self.report.drift.iter().skip(earlier_changes) {
            self.report.drift_origins.insert(change.clone(), notes::origin_of(change, &load.memory.schema, items));
        }
        for (item, delivery) in items.iter().zip(&load.added) {
            self.record_delivery(item, delivery);
        }
        twins.iter().for_each(|twin| warn!("{twin}"));
        self.save_notes()
    }

    /// Holds each file that has far fewer rows than those that it replaces, unless an operator has asked for it.
    fn check_shrinking(&self, items: &[Item]) -> Result<()> {
        let reason = |item: &Item| {
            let (before, after) = (item.replaces.iter().map(|old| old.rows).sum(), item.counts().0);
            let is_accepted = self.job.max_shrink.allows(before, after) || self.is_asked_for(&item.file.url);
            let reason = || format!("it has {} and would replace {before}, {TOO_FEW}", counted(after, "row"));
            (!is_accepted).then(|| (item.file.url.clone(), reason()))
        };
        let held: Vec<_> = items.iter().filter_map(reason).collect();
        if held.is_empty() { Ok(()) } else { Err(SinkError::Hold(held).into()) }
    }

    /// Whether an operator has named this file, by `reload`, `replay` or [source] version.
    fn is_asked_for(&self, url: &str) -> bool {
        self.reloading.contains(url) || self.job.policy.version.is_some()
    }

    fn delivery(&self, item: &Item, id: u64) -> Delivery {
        let (file, (rows, rejected)) = (&item.file, item.counts());
        Delivery {
            id,
            url: file.url.clone(),
            size: file.entry.size,
            hash: item.hash.clone().unwrap_or_default(),
            stamp: self.is_sure(file).then(|| file.stamp().into_owned()),
            identity: file.identity(&self.job.select),
            rows,
            rows_rejected: rejected,
            ends_mid_line: item.outcome().is_some_and(|outcome| outcome.ends_mid_line),
            replayed: self.job.policy.version.is_some(),
            ..Delivery::default()
        }
    }

    /// What the sink must know to take out the rows of `removed`.
    fn placement(&self, load: &Load, removed: &[Delivery], folder: String) -> Result<Placement> {
        let (ledger, sink) = (self.ledger, self.sink_state.id);
        let mut placement = Placement {
            folder,
            late: self.late_files(load),
            hides_values: self.job.hides_values(),
            ..Placement::default()
        };
        for part in removed.iter().filter_map(|old| old.part.as_deref()).collect::<BTreeSet<_>>() {
            placement.neighbours.extend(ledger.live_in_part(sink, part)?.into_iter().map(|old| old.delivery));
        }
        for path in removed.iter().flat_map(Delivery::outputs).map(|(path, _)| path).collect::<BTreeSet<_>>() {
            placement.checksums.extend(ledger.checksum(sink, &path)?.map(|checksum| (path, checksum)));
        }
        if !placement.neighbours.is_empty() && load.added.iter().all(|new| self.is_asked_for(&new.url)) {
            placement.missing = outputs::to_do_without(self.sink, ledger, &self.sink_state, removed)?;
        }
        if load.mode == Mode::Merge && !removed.is_empty() {
            for page in ledger.delivery_pages(sink) {
                placement.staying.extend(page?.iter().filter(|own| own.fate == Fate::Live).map(|own| own.delivery.id));
            }
            removed.iter().for_each(|old| _ = placement.staying.remove(&old.id));
        }
        Ok(placement)
    }

    /// Commits `load`, which takes out the rows of `removed`, and tells the ledger. If a merge needs the rows of earlier
    /// deliveries for that, `stage_again` gives a stage that has them too.
    pub fn commit_load(
        &mut self,
        staging: Staging<'a>,
        load: &mut Load,
        removed: &[Delivery],
        folder: String,
        stage_again: impl FnOnce(&Self, &[u64]) -> Result<Staging<'a>>,
    ) -> Result<()> {
        let placement = self.placement(load, removed, folder)?;
        load.shared = self.others_are_staging()?;
        self.ledger.check_has_load(self.sink_state.id, self.sink_state.last_load)?;
        self.ledger.check_lease()?;
        crash::freeze_point("ready to commit");
        match staging.stage.commit(load, &placement) {
            Err(SinkError::Overlap(ids)) => {
                let Staging { stage, restoring, .. } = stage_again(self, &ids)?;
                self.ledger.check_lease()?;
                load.publish.clear();
                stage.commit(load, &Placement { restoring, staying: Default::default(), ..placement })?;
            }
            committed => committed?,
        }
        crash::point("published the load");
        self.ledger.apply(self.sink_state.id, load)?;
        crash::point("told the ledger");
        self.sink_state.advance(load);
        self.state.last_loaded = Some(load.at);
        if load.number == 1 {
            self.state.last_output_check = Some(load.at);
        }

        self.remember(&load.memory).iter().for_each(|change| warn!("drift: {change}"));
        self.keep_columns()?;
        notes::of_doubts(&load.memory.schema).for_each(|note| notes::log(&note));
        self.report.rows_removed += removed.iter().map(|old| old.rows).sum::<u64>();
        let outputs: Vec<_> = load.publish.iter().map(|publication| self.place_of(&publication.path)).collect();
        self.report.outputs.extend(outputs);
        debug!("committed load {} with {}", load.number, counted(load.added.len(), "file"));
        Ok(())
    }

    /// Where a file that a load has published lies, for people.
    fn place_of(&self, path: &str) -> String {
        let (job, settings) = (self.job, &self.context.settings);
        let is_rejects = job.sink.is_table() || path.starts_with(&format!("{}/", job.sink_options.rejects_folder()));
        let in_spool = format!("{}/{}", rejects_folder(job), file_name(path));
        match &job.rejects {
            _ if !is_rejects || job.has_rejects_in_sink() => format!("{}/{path}", job.sink),
            Some(own) => format!("{}/{}", own.location, file_name(path)),
            None if settings.spool_is_in_ledger => format!("{in_spool} in the ledger's spool"),
            None => format!("{}/{in_spool}", settings.spool.location),
        }
    }

    /// Reports how the columns have changed, and gives the changes.
    pub fn remember(&mut self, memory: &Memory) -> Vec<String> {
        let changes = self.memory.drift_to(memory);
        self.report.drift.extend(changes.clone());
        self.memory = memory.clone();
        changes
    }

    fn record_delivery(&mut self, item: &Item, delivery: &Delivery) {
        let file = &item.file;
        // That a reload replaces its own rows goes without saying.
        for old in item.replaces.iter().filter(|old| old.url != file.url || !self.reloading.contains(&file.url)) {
            info!("{}: replaced the {} of {}", file.path, counted(old.rows, "earlier row"), self.short_name(&old.url));
        }
        let note = delivery.stamp.is_none().then(|| self.note(item, FileState::Delivered, None));
        self.set_note(&file.url, note);
        self.known.deliveries.insert(file.url.clone(), LastDelivery::new(delivery.stamp.as_deref()));
        self.reloading.remove(&file.url);
        let report = &mut self.report;
        report.files_loaded += 1;
        report.rows += delivery.rows;
        report.rows_rejected += delivery.rows_rejected;
        if let Some(tally) = item.tally() {
            report.rows_filtered += tally.filtered;
            tally.counters.iter().for_each(|(name, count)| *report.counters.entry(name.clone()).or_default() += count);
        }
        report.bytes += delivery.size;
        report.loaded.push((file.path.clone(), delivery.rows));
    }

    /// Whether the file had been quiet for its stamp's tick when it was listed, so that a change would show.
    fn is_sure(&self, file: &Candidate) -> bool {
        self.known.quiet_for(file, self.listed_at) >= file.entry.tick
    }

    fn note(&self, item: &Item, state: FileState, reason: Option<String>) -> FileNote {
        let since = self.known.note(&item.file).map_or(self.listed_at, |note| note.since);
        let settings = Some(self.job.settings.clone());
        FileNote {
            sure: self.is_sure(&item.file),
            hash: item.hash.clone(),
            settings,
            reason,
            ..FileNote::new(state, &item.file.stamp(), since)
        }
    }

    /// Notes a file that loads nothing, and says so the first time.
    pub fn pass_over(&mut self, item: &Item, state: FileState, reason: Option<String>) {
        let (path, url) = (&item.file.path, &item.file.url);
        if self.known.notes.get(url).is_none_or(|note| note.state != state || note.hash != item.hash) {
            self.report.newly_held += u64::from(state == FileState::Held);
            self.report.files_duplicate += usize::from(state == FileState::Duplicate);
            match state {
                FileState::Empty => warn!("{path}: the file is empty; it will be looked at again when it changes"),
                FileState::Ignored => {
                    info!("{path}: changed since it was loaded, which [source] on_change says to ignore")
                }
                FileState::Duplicate => info!("{path}: skipped, because {}", reason.as_deref().unwrap_or_default()),
                _ => debug!("{path}: nothing new"),
            }
        }
        self.set_note(url, Some(self.note(item, state, reason)));
    }

    pub fn deal_with_failure(&mut self, item: &mut Item) -> Result<()> {
        if matches!(item.failure, Some(Failure::Held(_))) {
            self.keep(item, KeptFor::Held)?;
        }
        let file = item.file.path.clone();
        if matches!(item.failure, Some(Failure::Held(_) | Failure::Unfetched(_))) {
            self.stop_merge_at(&file);
        }
        match &item.failure {
            None => {}
            Some(Failure::Empty) => self.pass_over(item, FileState::Empty, None),
            Some(Failure::Held(reason)) => {
                self.reloading.remove(&item.file.url);
                self.pass_over(item, FileState::Held, Some(reason.clone()));
                self.report.held.push(Problem { file, reason: reason.clone() });
            }
            Some(Failure::Unfetched(StoreError::Changed(_) | StoreError::NotFound(_))) => {
                info!("{file}: changed while it was being read, and will be read again");
                self.look_again = true;
            }
            Some(Failure::Unfetched(error)) => self.report.failed.push(Problem { file, reason: error.to_string() }),
        }
        Ok(())
    }

    /// Before the commit, so that no loaded version is ever without its copy.
    pub fn keep_versions(&self, items: &mut [Item]) -> Result<()> {
        for item in items.iter_mut().filter(|item| self.job.policy.keep_versions.is_some() && item.failure.is_none()) {
            self.keep(item, KeptFor::Replay)?;
            if let Some(Failure::Unfetched(error)) = item.failure.take() {
                return Err(Error::Refused(format!("{}: {error}", item.file.path)));
            }
        }
        Ok(())
    }

    /// Copies the file to the spool, or marks it unfetched if that cannot be done.
    pub fn keep(&self, item: &mut Item, kept_for: KeptFor) -> Result<()> {
        let hash = item.hash.clone().unwrap_or_default();
        if self.job.policy.version.is_some() || self.spool.keep_again(&item.file.url, &hash, kept_for)? {
            return Ok(());
        }
        let fetched = match item.fetched.clone() {
            Some(fetched) => Ok(fetched),
            None => self.source.fetch(&item.file.entry)?.map(Arc::new),
        };
        match fetched
            .map_err(Error::Source)
            .and_then(|fetched| self.spool.keep(&item.file, &fetched, &hash, kept_for, self.source))
        {
            Err(Error::Source(error)) => item.failure = Some(Failure::Unfetched(error)),
            // Smaller files may still fit. This one is not noted as held, so that the next run tries to copy it again.
            Err(Error::Spool(StoreError::Refused(why))) => {
                let held = if let Some(Failure::Held(reason)) = &item.failure {
                    format!(". It cannot load, because {reason}")
                } else {
                    String::new()
                };
                let reason = format!(
                    "no copy of it could be kept in the spool: {why}; free space there, or run `ingestd skip`{held}"
                );
                item.failure = Some(Failure::Unfetched(StoreError::Refused(reason)));
            }
            kept => kept?,
        }
        Ok(())
    }
}
