//! Takes the files of one look through reading, triage and the commit, for as long as the run's turn lasts.

use super::carry::carry;
use super::commit::Committer;
use super::copies::keep_versions;
use super::notes;
use super::reader::Reader;
use super::staging::Staging;
use super::triage::{Setbacks, Step, Triage};
use super::unit::{Plans, Unit};
use super::writer::Writer;
use crate::config::Job;
use crate::context::{Error, Report, Result};
use crate::history::History;
use crate::select::{Candidate, Rank};
use crate::sink::{Extent, Mode, Placement};
use crate::source::Source;

/// Loads the due files of one look at the source.
pub struct Loader<'s, 'a> {
    pub job: &'a Job,
    pub source: Source<'a>,
    pub writer: Writer<'a>,
    pub history: &'s mut History<'a>,
    pub report: &'s mut Report,
    pub setbacks: &'s mut Setbacks,
    /// Whether another run waits for the sink.
    pub is_awaited: &'a dyn Fn() -> bool,
}

impl<'a> Loader<'_, 'a> {
    pub fn triage(&mut self) -> Triage<'_, 'a> {
        let Self { source, writer, history, report, setbacks, .. } = self;
        Triage { source: *source, sink: writer.sink, history, report, setbacks }
    }

    pub fn committer(&mut self) -> Committer<'_, 'a> {
        Committer { source: self.source, writer: self.writer, history: self.history, report: self.report }
    }

    pub fn reader(&self) -> Result<Reader<'a>> {
        Reader::for_load(self.source, self.history, self.writer.sink)
    }

    pub fn stage(&self, position: usize, plans: &Plans) -> Result<Staging<'a>> {
        self.writer.stage(self.history, position, plans, Extent::Some)
    }

    pub fn sink_folder(&self, file: &Candidate) -> String {
        self.job
            .sink_folder
            .render(&file.date.unwrap_or(self.source.time).to_zoned_datetime(self.job.select.timezone.clone()), "")
    }

    /// If not, the run is marked unfinished.
    pub fn may_load(&mut self, bytes: u64) -> bool {
        self.report.unfinished = self.source.context.turn.as_ref().is_some_and(|turn| !turn.may_load(bytes));
        !self.report.unfinished
    }

    /// If so, the run is marked unfinished. A turn always loads something, so the work comes to an end.
    pub fn gives_way(&mut self) -> bool {
        let Some(turn) = self.source.context.turn.as_ref().filter(|_| self.report.files_loaded > 0) else {
            return false;
        };
        let listing = self.history.listed_at.duration_since(self.history.opened_at).unsigned_abs();
        let is_over =
            self.history.ledger.now().duration_since(self.history.listed_at).unsigned_abs() >= turn.length(listing);
        self.report.unfinished = is_over && (turn.is_wanted() || (self.is_awaited)());
        self.report.unfinished
    }

    /// Sets aside the files that have failed, and keeps the versions of the others. Says whether any rows are left.
    pub fn prepare(&mut self, unit: &mut Unit<Staging<'a>>) -> Result<bool> {
        notes::of_recipe(&unit.items).for_each(|note| notes::log(&note));
        self.triage().set_failures_aside(&mut unit.items)?;
        let is_left = unit.output.is_some() && !unit.items.is_empty();
        if is_left {
            keep_versions(self.source, &mut unit.items)?;
        }
        Ok(is_left)
    }

    /// Commits the unit, where no other writer has rows staged.
    pub fn commit(&mut self, mut unit: Unit<Staging<'a>>, plans: &Plans) -> Result<Step> {
        if self.prepare(&mut unit)? { self.commit_unit(&mut unit, plans, false) } else { Ok(Step::Continue) }
    }

    /// Uses up the unit's output, and leaves its items for another try. A load that `is_shared` leaves alone what other
    /// writers have staged.
    pub fn commit_unit(&mut self, unit: &mut Unit<Staging<'a>>, plans: &Plans, is_shared: bool) -> Result<Step> {
        let items = &mut unit.items;
        let (Some((staging, _)), Some(latest)) = (unit.output.take(), items.iter().max_by_key(|item| item.file.date))
        else {
            return Ok(Step::Continue);
        };
        let is_behind = |obstacle: &Rank| {
            let order = self.job.file_order();
            items.iter().any(|item| order.rank(&item.file) > *obstacle)
        };
        let removed = Vec::from_iter(items.iter().flat_map(|item| &item.replaces).cloned());
        // A file that has dropped out keeps its rows, which the stage has not reckoned with.
        let leaves_rows =
            self.job.sink_options.mode != Mode::Snapshot && self.history.files_in_sink() > removed.len() as u64;
        if self.setbacks.obstacle.as_ref().is_some_and(is_behind) || staging.extent == Extent::All && leaves_rows {
            return Ok(self.triage().start_over());
        }
        let (folder, memory) = (self.sink_folder(&latest.file), self.reader()?.memory_after(plans, items.iter()));
        let mut load = self.committer().record_of(items, memory);
        load.shared = is_shared;
        let delivered = load.added.clone();
        let restoring = carry(self.writer, self.history, &mut load, &folder)?;
        let placement = Placement { folder, removed, restoring, ..Placement::default() };
        match self.committer().commit(staging, &mut load, placement, items, Some(plans)) {
            Ok(Step::Continue) => {}
            Ok(Step::StartOver) => return Ok(self.triage().start_over()),
            Err(Error::Sink(refusal)) => return self.triage().deal_with_refusal(refusal, items),
            Err(error) => return Err(error),
        }
        items.iter().zip(&delivered).for_each(|(item, delivery)| self.triage().record_delivery(item, delivery));
        self.history.save_notes().map(|()| Step::Continue)
    }
}
