//! Makes the record of a load, and commits it with its staged rows.

use super::notes;
use super::restore::{Restored, Restorer};
use super::staging::Staging;
use super::triage::Step;
use super::twins::twins;
use super::unit::{Item, Plans};
use super::writer::Writer;
use crate::config::When;
use crate::context::{Error, Report, Result};
use crate::diagnostic::Diagnostic;
use crate::history::History;
use crate::sink::{
    Delivery, Drift, Load, Memory, Mode, Placement, Removal, Removed, SinkError, spark_obstacle, too_few,
};
use crate::source::Source;
use crate::values::counted;
use jiff::Timestamp;
use tracing::{info, warn};

pub struct Committer<'s, 'a> {
    pub source: Source<'a>,
    pub writer: Writer<'a>,
    pub history: &'s mut History<'a>,
    pub report: &'s mut Report,
}

impl<'a> Committer<'_, 'a> {
    /// The sink's next load, which adds these files in place of those that they replace.
    pub fn record_of(&self, items: &[Item], memory: Memory) -> Load {
        let mut load = self.writer.next_load(self.history, memory);
        for (item, id) in items.iter().zip(self.history.sink.last_delivery + 1..) {
            let (new, (rows, rows_rejected)) =
                (self.delivery(item, item.file.earlier.unwrap_or(id), load.at), item.counts());
            load.rebuilds |= item.file.earlier.is_some();
            let why = Removal::Replaced { by: new.id };
            load.removed.extend(item.replaces.iter().map(|old| Removed { id: old.id, why }));
            load.added.push(Delivery { rows, rows_rejected, ..new });
        }
        load
    }

    /// All but where its rows are, and how many. One that is read again stays the delivery that it was.
    fn delivery(&self, item: &Item, id: u64, now: Timestamp) -> Delivery {
        let (job, file) = (self.source.job, &item.file);
        if let Some(old) = item.replaces.iter().find(|old| Some(old.id) == file.earlier) {
            let (identity, partitions) = (file.identity(&job.select), Default::default());
            return Delivery { identity, part: None, first_row: 0, mark: None, partitions, ..old.clone() };
        }
        // The ledger keeps whole milliseconds.
        let now = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
        let valid_from = || file.date.map_or(now, |date| job.select.span_of(date).start);
        Delivery {
            id,
            url: file.url.clone(),
            size: file.entry.size,
            hash: item.hash.clone().unwrap_or_default(),
            stamp: self.history.is_sure(file).then(|| file.stamp().into_owned()),
            identity: file.identity(&job.select),
            ends_mid_line: item.outcome().is_some_and(|outcome| outcome.ends_mid_line),
            replayed: job.policy.version.is_some(),
            valid_from: (job.sink_options.mode == Mode::History).then(valid_from),
            ..Delivery::default()
        }
    }

    /// Holds each file that has far fewer rows than those that it replaces, unless an operator has asked for it.
    fn check_shrinking(&self, items: &[Item]) -> Result<()> {
        let reason = |item: &Item| {
            let (before, after) = (item.replaces.iter().map(|old| old.rows).sum(), item.counts().0);
            let is_accepted =
                self.source.job.max_shrink.allows(before, after) || self.history.is_asked_for(&item.file.url);
            let reason = || too_few(&format!("it has {} and would replace {before}", counted(after, "row")));
            (!is_accepted).then(|| (item.file.url.clone(), reason()))
        };
        let held: Vec<_> = items.iter().filter_map(reason).collect();
        if held.is_empty() { Ok(()) } else { Err(SinkError::Hold(held).into()) }
    }

    /// Puts into the record what is to be told of it, where a crash cannot lose that.
    fn describe(&self, load: &mut Load, removed: &[Delivery], drift: &[Diagnostic], items: &[Item]) {
        let in_words = |change: &Diagnostic| {
            let origin = if items.is_empty() { String::new() } else { notes::origin_of(change, items) };
            Drift { code: change.code, change: change.to_string(), origin }
        };
        load.drift = drift.iter().map(in_words).collect();
        load.rows_removed = removed.iter().map(|old| old.rows).sum();
        let has_files = !(load.added.is_empty() && removed.is_empty() && load.carried.is_none());
        load.has_event = has_files && self.source.job.on_load.as_ref().is_some_and(|own| own.when == When::Load);
    }

    /// What keeps Spark from reading the sink from this load on, and has not before.
    fn new_obstacles(&self, load: &Load) -> Vec<String> {
        if !self.source.job.sink_abilities().holds_files {
            return Vec::new();
        }
        let of = |memory: &Memory| {
            Vec::from_iter(memory.output().columns.iter().filter_map(|column| spark_obstacle(load.format, column)))
        };
        let known = std::cell::LazyCell::new(|| of(&self.history.columns.own));
        of(&load.memory).into_iter().filter(|obstacle| !known.contains(obstacle)).collect()
    }

    /// Commits a load that only takes out the rows of `removed`, or changes what the job remembers.
    pub fn commit_without_rows(&mut self, mut load: Load, removed: Vec<Delivery>) -> Result<()> {
        let staging = Staging::without_rows(self.writer.sink, &load)?;
        self.commit(staging, &mut load, Placement { removed, ..Placement::default() }, &mut [], None).map(drop)
    }

    /// Commits `load`, which takes out the rows of `placement.removed`. If a merge needs the rows of earlier deliveries
    /// for that, it stages those and `items` again.
    pub fn commit(
        &mut self,
        staging: Staging<'a>,
        load: &mut Load,
        mut placement: Placement<'a>,
        items: &mut [Item],
        plans: Option<&Plans>,
    ) -> Result<Step> {
        let twins = twins(self.source, self.history, load)?;
        self.check_shrinking(items)?;
        self.writer.complete(&mut placement, self.history, load, staging.extent)?;
        let (drift, obstacles) = (self.history.columns.drift_to(&load.memory), self.new_obstacles(load));
        self.describe(load, &placement.removed, &drift, items);
        match self.writer.commit(self.history, staging, load, &placement) {
            Err(Error::Sink(SinkError::Overlap(ids))) => {
                let restorer = Restorer { source: self.source, writer: self.writer, history: self.history };
                let Some(Restored { staging, earlier }) = restorer.stage(&ids, items, plans)? else {
                    return Ok(Step::StartOver);
                };
                load.publish.clear();
                let placement = Placement { restoring: earlier, may_overlap: false, ..placement };
                self.writer.commit(self.history, staging, load, &placement)?;
            }
            committed => committed?,
        }
        obstacles.iter().for_each(|obstacle| info!("{obstacle}"));
        for change in drift {
            warn!("drift: {change}");
            self.report.drift.push(change);
        }
        notes::of_doubts(&load.memory.schema)
            .chain(notes::of_files(items))
            .chain(notes::of_rejects(items))
            .for_each(|note| notes::log(&note));
        twins.iter().for_each(|twin| warn!("{twin}"));
        self.report.rows_removed += load.rows_removed;
        self.report.loads.push(load.number);
        self.report.outputs.extend(load.publish.iter().map(|publication| self.writer.place_of(&publication.path)));
        Ok(Step::Continue)
    }
}
