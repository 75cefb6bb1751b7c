//! The end of a file's way: into a committed load, or into the ledger with the reason why not.

use std::sync::Arc;

use tracing::{debug, info, warn};

use super::notes;
use super::reader::Reader;
use super::restore::Restorer;
use super::staging::Staging;
use super::twins::twins;
use super::unit::{Failure, Item, Plans, Unit};
use super::writer::Writer;
use crate::config::{Duplicates, Job};
use crate::context::{Error, Report, Result};
use crate::diagnostic::{Code, Diagnostic, Problem};
use crate::history::History;
use crate::ledger::{FileNote, FileState, KeptFor};
use crate::select::Candidate;
use crate::sink::{Delivery, Load, Mode, Placement, Removal, Removed, SinkError};
use crate::source::{Comparison, Fetched, Source, Verdict, not_kept};
use crate::store::StoreError;
use crate::values::{counted, natural_order};

pub(super) fn too_few(loss: &str) -> Diagnostic {
    Diagnostic::new(Code::Shrunk, format!("{loss}, which is more loss than [sink] max_shrink allows"))
        .instruct("have the whole file sent again, or if it is right, accept it with `ingestd reload`")
}

/// Whether the files that were planned after a load can go on.
#[must_use]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Continue,
    /// The load was not made, and the next look at the source plans afresh.
    StartOver,
}

/// What has gone wrong in a poll's earlier looks, so that the next one avoids it.
#[derive(Default)]
pub struct Setbacks {
    /// The sink has turned down a load without naming a file, so each gets a load of its own.
    pub loads_singly: bool,
    /// In a merge, the first by name of the files that have failed.
    pub obstacle: Option<String>,
}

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
    /// How many files are left for another look in this poll: they changed, or must follow one that is loading.
    pub deferred: usize,
}

impl<'a> Loader<'_, 'a> {
    pub fn reader(&self) -> Result<Reader<'a>> {
        Reader::for_load(self.source, self.history, self.writer.sink)
    }

    pub fn stage(&self, position: usize, plans: &Plans) -> Result<Staging<'a>> {
        self.writer.stage(self.history, position, plans)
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

    pub fn comparison(&self) -> Comparison<'_, 'a> {
        Comparison { source: self.source, history: self.history, sink: self.writer.sink }
    }

    /// The file as an item to load, unless it needs no loading or cannot have it.
    pub fn admit(&mut self, file: Candidate, fetched: crate::store::Result<Fetched>) -> Result<Option<Item>> {
        let judged = fetched.map_err(Error::Source).and_then(|fetched| {
            let verdict = self.comparison().verdict(&file, &fetched)?;
            let is_wanted_now = !matches!(verdict, Verdict::Load(_))
                || self.job.policy.duplicates == Some(Duplicates::Skip)
                || self.job.policy.keep_versions.is_some();
            let hash = is_wanted_now
                .then(|| fetched.hash().and_then(|hash| self.source.fetcher.confirm(&fetched).map(|()| hash)))
                .transpose()?;
            Ok((Arc::new(fetched), verdict, hash))
        });
        let mut item = Item::new(file, None);
        match judged {
            Ok((fetched, verdict, hash)) => {
                (item.fetched, item.hash) = (Some(fetched), hash);
                match verdict {
                    Verdict::Load(replaces) => {
                        item.replaces = replaces;
                        if self.job.policy.keep_versions.is_some() {
                            self.keep(&mut item, KeptFor::Replay)?;
                        }
                        if item.failure.is_none() {
                            return Ok(Some(item));
                        }
                    }
                    Verdict::Hold(reason) => item.failure = Some(Failure::Held(reason)),
                    Verdict::Note(state, reason) => self.pass_over(&item, state, reason),
                }
            }
            Err(Error::Source(error)) => item.failure = Some(Failure::Unfetched(error)),
            Err(error) => return Err(error),
        }
        self.deal_with_failure(&mut item)?;
        Ok(None)
    }

    /// Sets aside the files that have failed, and keeps the versions of the others. Says whether any rows are left.
    pub fn prepare(&mut self, unit: &mut Unit<Staging<'a>>) -> Result<bool> {
        notes::of_recipe(&unit.items).for_each(|note| notes::log(&note));
        self.set_failures_aside(&mut unit.items)?;
        let is_left = unit.output.is_some() && !unit.items.is_empty();
        if is_left {
            self.keep_versions(&mut unit.items)?;
        }
        Ok(is_left)
    }

    /// Commits the unit, where no other writer has rows staged.
    pub fn commit(&mut self, mut unit: Unit<Staging<'a>>, plans: &Plans) -> Result<Step> {
        if self.prepare(&mut unit)? { self.commit_unit(&mut unit, plans, false) } else { Ok(Step::Continue) }
    }

    pub fn set_failures_aside(&mut self, items: &mut Vec<Item>) -> Result<()> {
        items.iter_mut().try_for_each(|item| self.deal_with_failure(item))?;
        items.retain(|item| item.failure.is_none());
        Ok(())
    }

    /// Uses up the unit's output, and leaves its items for another try. A load that `is_shared` leaves alone what other
    /// writers have staged.
    pub fn commit_unit(&mut self, unit: &mut Unit<Staging<'a>>, plans: &Plans, is_shared: bool) -> Result<Step> {
        let items = &mut unit.items;
        let (Some((staging, _)), Some(latest)) = (unit.output.take(), items.iter().max_by_key(|item| item.file.date))
        else {
            return Ok(Step::Continue);
        };
        let passes = |obstacle: &String| items.iter().any(|item| natural_order(&item.file.path, obstacle).is_gt());
        if self.setbacks.obstacle.as_ref().is_some_and(passes) {
            return Ok(self.start_over());
        }
        let folder = self.sink_folder(&latest.file);
        let mut load = self.writer.next_load(self.history, self.reader()?.memory_after(plans, items));
        load.shared = is_shared;
        for (item, id) in items.iter().zip(self.history.sink.last_delivery + 1..) {
            load.added.push(self.delivery(item, id));
            load.removed
                .extend(item.replaces.iter().map(|old| Removed { id: old.id, why: Removal::Replaced { by: id } }));
        }
        let (twins, earlier_changes) = (twins(self.source, self.history, &load)?, self.report.drift.len());
        let replaced: Vec<_> = items.iter().flat_map(|item| &item.replaces).cloned().collect();
        let committed = self
            .check_shrinking(items)
            .and_then(|()| self.commit_load(staging, &mut load, &replaced, folder, items, Some(plans)));
        match committed {
            Ok(Step::Continue) => {}
            Err(Error::Sink(refusal)) => return self.deal_with_refusal(refusal, items),
            other => return other,
        }
        notes::of_files(items).iter().chain(&notes::of_rejects(items)).for_each(notes::log);
        for change in self.report.drift.iter().skip(earlier_changes) {
            self.report.drift_origins.insert(change.to_string(), notes::origin_of(change, items));
        }
        for (item, delivery) in items.iter().zip(&load.added) {
            self.record_delivery(item, delivery);
        }
        twins.iter().for_each(|twin| warn!("{twin}"));
        self.history.save_notes().map(|()| Step::Continue)
    }

    fn start_over(&mut self) -> Step {
        self.deferred += 1;
        Step::StartOver
    }

    /// Holds the files that the sink has turned down.
    fn deal_with_refusal(&mut self, refusal: SinkError, items: &mut [Item]) -> Result<Step> {
        let for_each = |reason: Diagnostic, is_at_fault: &dyn Fn(&Item) -> bool| {
            Vec::from_iter(
                items.iter().filter(|item| is_at_fault(item)).map(|item| (item.file.url.clone(), reason.clone())),
            )
        };
        let replaces_any = items.iter().any(|item| !item.replaces.is_empty());
        let held = match refusal {
            // Even a file that was alone in its load may have had its columns decided with others.
            SinkError::Unattributed(_)
                if self.job.sink_options.mode != Mode::Snapshot && (!self.setbacks.loads_singly || items.len() > 1) =>
            {
                self.setbacks.loads_singly = true;
                return Ok(self.start_over());
            }
            // Files that replace nothing have no part in it.
            SinkError::CannotReplace(reason) if replaces_any => for_each(reason, &|item| !item.replaces.is_empty()),
            SinkError::CannotReplace(reason) | SinkError::Unattributed(reason) => for_each(reason, &|_| true),
            SinkError::Hold(held) => held,
            other => return Err(other.into()),
        };
        self.deferred += items.len().saturating_sub(held.len());
        for item in items {
            let reason = held.iter().find(|(url, _)| *url == item.file.url);
            item.failure = reason.map(|(_, reason)| Failure::Held(reason.clone()));
            self.deal_with_failure(item)?;
        }
        Ok(Step::Continue)
    }

    /// Holds each file that has far fewer rows than those that it replaces, unless an operator has asked for it.
    fn check_shrinking(&self, items: &[Item]) -> Result<()> {
        let reason = |item: &Item| {
            let (before, after) = (item.replaces.iter().map(|old| old.rows).sum(), item.counts().0);
            let is_accepted = self.job.max_shrink.allows(before, after) || self.history.is_asked_for(&item.file.url);
            let reason = || too_few(&format!("it has {} and would replace {before}", counted(after, "row")));
            (!is_accepted).then(|| (item.file.url.clone(), reason()))
        };
        let held: Vec<_> = items.iter().filter_map(reason).collect();
        if held.is_empty() { Ok(()) } else { Err(SinkError::Hold(held).into()) }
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

    /// Commits a load that only takes out the rows of `removed`, or changes what the job remembers.
    pub fn commit_without_rows(&mut self, mut load: Load, removed: &[Delivery]) -> Result<()> {
        let staging = Staging::new(self.writer.sink.stage(load.number, load.memory.output().arrow())?);
        self.commit_load(staging, &mut load, removed, String::new(), &mut [], None).map(drop)
    }

    /// Commits `load`, which takes out the rows of `removed`. If a merge needs the rows of earlier deliveries for that,
    /// it stages those and `items` again.
    fn commit_load(
        &mut self,
        staging: Staging<'a>,
        load: &mut Load,
        removed: &[Delivery],
        folder: String,
        items: &mut [Item],
        plans: Option<&Plans>,
    ) -> Result<Step> {
        let (placement, drift) =
            (self.writer.placement(self.history, load, removed, folder)?, self.history.columns.drift_to(&load.memory));
        match self.writer.commit(self.history, staging, load, &placement) {
            Err(Error::Sink(SinkError::Overlap(ids))) => {
                let plans = plans.cloned().map_or_else(|| self.reader()?.guess(&mut []), Ok)?;
                let restorer = Restorer { source: self.source, writer: self.writer, history: self.history };
                let Some(mut staging) = restorer.stage(&ids, items, &plans)? else { return Ok(self.start_over()) };
                let restoring = std::mem::take(&mut staging.restoring);
                load.publish.clear();
                self.writer.commit(
                    self.history,
                    staging,
                    load,
                    &Placement { restoring, staying: Default::default(), ..placement },
                )?;
            }
            committed => committed?,
        }
        drift.iter().for_each(|change| warn!("drift: {change}"));
        notes::of_doubts(&load.memory.schema).for_each(|note| notes::log(&note));
        self.report.drift.extend(drift);
        self.report.rows_removed += removed.iter().map(|old| old.rows).sum::<u64>();
        self.report.outputs.extend(load.publish.iter().map(|publication| self.writer.place_of(&publication.path)));
        Ok(Step::Continue)
    }

    fn record_delivery(&mut self, item: &Item, delivery: &Delivery) {
        let file = &item.file;
        // That a reload replaces its own rows goes without saying.
        for old in item.replaces.iter().filter(|old| old.url != file.url || !self.history.reloading.contains(&file.url))
        {
            info!(
                "{}: replaced the {} of {}",
                file.path,
                counted(old.rows, "earlier row"),
                self.job.select.name(&old.url)
            );
        }
        let note = delivery.stamp.is_none().then(|| self.note(item, FileState::Delivered, None));
        self.history.set_note(&file.url, note);
        self.history.reloading.remove(&file.url);
        let report = &mut *self.report;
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
        self.history.known.quiet_for(file, self.history.listed_at) >= file.entry.tick
    }

    fn note(&self, item: &Item, state: FileState, reason: Option<Diagnostic>) -> FileNote {
        let since = self.history.known.note(&item.file).map_or(self.history.listed_at, |note| note.since);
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
    fn pass_over(&mut self, item: &Item, state: FileState, reason: Option<Diagnostic>) {
        let (path, url) = (&item.file.path, &item.file.url);
        if self.history.known.notes.get(url).is_none_or(|note| note.state != state || note.hash != item.hash) {
            self.report.newly_held += u64::from(state == FileState::Held);
            self.report.files_duplicate += usize::from(state == FileState::Duplicate);
            match state {
                FileState::Empty => warn!("{path}: the file is empty; it will be looked at again when it changes"),
                FileState::Ignored => {
                    info!("{path}: changed since it was loaded, which [source] on_change says to ignore")
                }
                FileState::Duplicate => info!("{path}: skipped, because {}", reason.clone().unwrap_or_default()),
                _ => debug!("{path}: nothing new"),
            }
        }
        self.history.set_note(url, Some(self.note(item, state, reason)));
    }

    /// Notes, reports and keeps a file that cannot load. It does nothing for one that can.
    pub fn deal_with_failure(&mut self, item: &mut Item) -> Result<()> {
        if matches!(item.failure, Some(Failure::Held(_))) {
            self.keep(item, KeptFor::Held)?;
        }
        let file = item.file.path.clone();
        if matches!(item.failure, Some(Failure::Held(_) | Failure::Unfetched(_)))
            && self.job.sink_options.mode == Mode::Merge
            && self.setbacks.obstacle.as_ref().is_none_or(|old| natural_order(&file, old).is_lt())
        {
            self.setbacks.obstacle = Some(file.clone());
        }
        match &item.failure {
            None => {}
            Some(Failure::Empty) => self.pass_over(item, FileState::Empty, None),
            Some(Failure::Held(reason)) => {
                self.history.reloading.remove(&item.file.url);
                self.pass_over(item, FileState::Held, Some(reason.clone()));
                self.report.held.push(Problem { file, reason: reason.clone() });
            }
            Some(Failure::Unfetched(StoreError::Changed(_) | StoreError::NotFound(_))) => {
                info!("{file}: changed while it was being read, and will be read again");
                self.deferred += 1;
            }
            Some(Failure::Unfetched(error)) => self.report.failed.push(Problem { file, reason: error.diagnostic() }),
        }
        Ok(())
    }

    /// Before the commit, so that no loaded version is ever without its copy.
    fn keep_versions(&self, items: &mut [Item]) -> Result<()> {
        for item in items.iter_mut().filter(|item| self.job.policy.keep_versions.is_some() && item.failure.is_none()) {
            self.keep(item, KeptFor::Replay)?;
            if let Some(Failure::Unfetched(error)) = item.failure.take() {
                return Err(Error::Refused(error.diagnostic().within(&item.file.path)));
            }
        }
        Ok(())
    }

    /// Copies the file to the spool, or marks it unfetched if that cannot be done.
    fn keep(&self, item: &mut Item, kept_for: KeptFor) -> Result<()> {
        let hash = item.hash.clone().unwrap_or_default();
        if self.job.policy.version.is_some() || self.source.spool.keep_again(&item.file.url, &hash, kept_for)? {
            return Ok(());
        }
        let fetched = match item.fetched.clone() {
            Some(fetched) => Ok(fetched),
            None => self.source.fetcher.fetch(&item.file.entry)?.map(Arc::new),
        };
        match fetched
            .map_err(Error::Source)
            .and_then(|fetched| self.source.spool.keep(&item.file, &fetched, &hash, kept_for, self.source.fetcher))
        {
            Err(Error::Source(error)) => item.failure = Some(Failure::Unfetched(error)),
            // Smaller files may still fit. This one is not noted as held, so that the next run tries to copy it again.
            Err(Error::Spool(why @ (StoreError::Refused(_) | StoreError::Diagnosed(_)))) => {
                let mut reason = not_kept(&why).instruct("free space there, or run `ingestd skip`");
                if let Some(Failure::Held(held)) = &item.failure {
                    reason.remark = format!(". It cannot load, because {held}");
                }
                item.failure = Some(Failure::Unfetched(StoreError::Diagnosed(reason)));
            }
            kept => kept?,
        }
        Ok(())
    }
}
