//! Makes the record of a load, and commits it with its staged rows.

use super::notes;
use super::reader::Reader;
use super::restore::Restorer;
use super::staging::Staging;
use super::triage::Step;
use super::twins::twins;
use super::unit::{Item, Plans};
use super::writer::Writer;
use crate::config::When;
use crate::context::{Error, Report, Result};
use crate::diagnostic::{Code, Diagnostic};
use crate::history::History;
use crate::sink::{Delivery, Drift, Load, Memory, Placement, Removal, Removed, SinkError};
use crate::source::Source;
use crate::values::counted;
use tracing::warn;

pub(super) fn too_few(loss: &str) -> Diagnostic {
    Diagnostic::new(Code::Shrunk, format!("{loss}, which is more loss than [sink] max_shrink allows"))
        .instruct("have the whole file sent again, or if it is right, accept it with `ingestd reload`")
}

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
            load.added.push(self.delivery(item, id));
            load.removed
                .extend(item.replaces.iter().map(|old| Removed { id: old.id, why: Removal::Replaced { by: id } }));
        }
        load
    }

    fn delivery(&self, item: &Item, id: u64) -> Delivery {
        let (file, (rows, rejected)) = (&item.file, item.counts());
        Delivery {
            id,
            url: file.url.clone(),
            size: file.entry.size,
            hash: item.hash.clone().unwrap_or_default(),
            stamp: self.history.is_sure(file).then(|| file.stamp().into_owned()),
            identity: file.identity(&self.source.job.select),
            rows,
            rows_rejected: rejected,
            ends_mid_line: item.outcome().is_some_and(|outcome| outcome.ends_mid_line),
            replayed: self.source.job.policy.version.is_some(),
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
        let has_files = !(load.added.is_empty() && removed.is_empty());
        load.has_event = has_files && self.source.job.on_load.as_ref().is_some_and(|own| own.when == When::Load);
    }

    /// Commits a load that only takes out the rows of `removed`, or changes what the job remembers.
    pub fn commit_without_rows(&mut self, mut load: Load, removed: &[Delivery]) -> Result<()> {
        let staging = Staging::new(self.writer.sink.stage(load.number, load.memory.output().arrow())?);
        self.commit(staging, &mut load, removed, String::new(), &mut [], None).map(drop)
    }

    /// Commits `load`, which takes out the rows of `removed`. If a merge needs the rows of earlier deliveries for that,
    /// it stages those and `items` again.
    pub fn commit(
        &mut self,
        staging: Staging<'a>,
        load: &mut Load,
        removed: &[Delivery],
        folder: String,
        items: &mut [Item],
        plans: Option<&Plans>,
    ) -> Result<Step> {
        let twins = twins(self.source, self.history, load)?;
        self.check_shrinking(items)?;
        let placement = self.writer.placement(self.history, load, removed, folder)?;
        let drift = self.history.columns.drift_to(&load.memory);
        self.describe(load, removed, &drift, items);
        match self.writer.commit(self.history, staging, load, &placement) {
            Err(Error::Sink(SinkError::Overlap(ids))) => {
                let guess = || Reader::for_load(self.source, self.history, self.writer.sink)?.guess(&mut []);
                let plans = plans.cloned().map_or_else(guess, Ok)?;
                let restorer = Restorer { source: self.source, writer: self.writer, history: self.history };
                let Some(mut staging) = restorer.stage(&ids, items, &plans)? else { return Ok(Step::StartOver) };
                let placement =
                    Placement { restoring: std::mem::take(&mut staging.restoring), staying: None, ..placement };
                load.publish.clear();
                self.writer.commit(self.history, staging, load, &placement)?;
            }
            committed => committed?,
        }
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
