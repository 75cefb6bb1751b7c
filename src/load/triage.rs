//! Decides which fetched files go on into a load, and notes and reports what has become of each file.

use super::copies::keep;
use super::unit::{Failure, Item};
use crate::config::Duplicates;
use crate::context::{Error, Report, Result};
use crate::diagnostic::{Diagnostic, Problem};
use crate::history::History;
use crate::ledger::{FileNote, FileState, KeptFor};
use crate::select::{Candidate, Rank};
use crate::sink::{Delivery, Mode, Sink, SinkError};
use crate::source::{Comparison, Fetched, Source, Verdict};
use crate::store::StoreError;
use crate::values::counted;
use std::sync::Arc;
use tracing::{debug, info, warn};

/// Whether the files that were planned after a load can go on.
#[must_use]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Continue,
    /// The load was not made, and the next look at the source plans afresh.
    StartOver,
}

/// What has gone wrong in a poll's looks, so that the next one avoids it.
#[derive(Default)]
pub struct Setbacks {
    /// The sink has turned down a load without naming a file, so each gets a load of its own.
    pub loads_singly: bool,
    /// In a merge, the first of the files that have failed.
    pub obstacle: Option<Rank>,
    /// How many files this look leaves for another in the same poll: they changed, or must follow one that is loading.
    pub deferred: usize,
}

pub struct Triage<'s, 'a> {
    pub source: Source<'a>,
    pub sink: &'a dyn Sink,
    pub history: &'s mut History<'a>,
    pub report: &'s mut Report,
    pub setbacks: &'s mut Setbacks,
}

impl<'a> Triage<'_, 'a> {
    pub fn comparison(&self) -> Comparison<'_, 'a> {
        Comparison { source: self.source, history: self.history, sink: self.sink }
    }

    /// The file as an item to load, unless it needs no loading or cannot have it.
    pub fn admit(&mut self, file: Candidate, fetched: crate::store::Result<Fetched>) -> Result<Option<Item>> {
        let judged = fetched.map_err(Error::Source).and_then(|fetched| {
            let verdict = self.comparison().verdict(&file, &fetched)?;
            let is_wanted_now = !matches!(verdict, Verdict::Load(_))
                || self.source.job.policy.duplicates == Some(Duplicates::Skip)
                || self.source.job.policy.keep_versions.is_some();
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
                        if self.source.job.policy.keep_versions.is_some() {
                            keep(self.source, &mut item, KeptFor::Replay)?;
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

    pub fn set_failures_aside(&mut self, items: &mut Vec<Item>) -> Result<()> {
        items.iter_mut().try_for_each(|item| self.deal_with_failure(item))?;
        items.retain(|item| item.failure.is_none());
        Ok(())
    }

    /// Notes, reports and keeps a file that cannot load. It does nothing for one that can.
    pub fn deal_with_failure(&mut self, item: &mut Item) -> Result<()> {
        if matches!(item.failure, Some(Failure::Held(_))) {
            keep(self.source, item, KeptFor::Held)?;
        }
        let (job, file) = (self.source.job, item.file.path.clone());
        if matches!(item.failure, Some(Failure::Held(_) | Failure::Unfetched(_)))
            && job.sink_options.merge.as_ref().is_some_and(|merge| merge.needs_every_file())
        {
            let earlier = self.setbacks.obstacle.take();
            self.setbacks.obstacle = earlier.into_iter().chain([job.file_order().rank(&item.file)]).min();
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
                self.setbacks.deferred += 1;
            }
            Some(Failure::Unfetched(error)) => self.report.failed.push(Problem { file, reason: error.diagnostic() }),
        }
        Ok(())
    }

    /// Holds the files that the sink has turned down.
    pub fn deal_with_refusal(&mut self, refusal: SinkError, items: &mut [Item]) -> Result<Step> {
        let for_each = |reason: Diagnostic, is_at_fault: &dyn Fn(&Item) -> bool| {
            Vec::from_iter(
                items.iter().filter(|item| is_at_fault(item)).map(|item| (item.file.url.clone(), reason.clone())),
            )
        };
        let replaces_any = items.iter().any(|item| !item.replaces.is_empty());
        let held = match refusal {
            // Even a file that was alone in its load may have had its columns decided with others.
            SinkError::Unattributed(_)
                if self.source.job.sink_options.mode != Mode::Snapshot
                    && (!self.setbacks.loads_singly || items.len() > 1) =>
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
        self.setbacks.deferred += items.len().saturating_sub(held.len());
        for item in items {
            let reason = held.iter().find(|(url, _)| *url == item.file.url);
            item.failure = reason.map(|(_, reason)| Failure::Held(reason.clone()));
            self.deal_with_failure(item)?;
        }
        Ok(Step::Continue)
    }

    pub fn start_over(&mut self) -> Step {
        self.setbacks.deferred += 1;
        Step::StartOver
    }

    pub fn record_delivery(&mut self, item: &Item, delivery: &Delivery) {
        let file = &item.file;
        // That a reload replaces its own rows goes without saying.
        for old in item.replaces.iter().filter(|old| old.url != file.url || !self.history.reloading.contains(&file.url))
        {
            info!(
                "{}: replaced the {} of {}",
                file.path,
                counted(old.rows, "earlier row"),
                self.source.job.select.name(&old.url)
            );
        }
        let note = delivery.stamp.is_none().then(|| self.note(item, FileState::Delivered, None));
        self.history.set_note(&file.url, note);
        self.history.reloading.remove(&file.url);
        self.count_delivery(item, delivery);
    }

    pub fn count_delivery(&mut self, item: &Item, delivery: &Delivery) {
        let report = &mut *self.report;
        report.files_loaded += 1;
        report.rows += delivery.rows;
        report.rows_rejected += delivery.rows_rejected;
        if let Some(tally) = item.tally() {
            report.rows_filtered += tally.filtered;
            tally.counters.iter().for_each(|(name, count)| *report.counters.entry(name.clone()).or_default() += count);
        }
        report.bytes += delivery.size;
        report.loaded.push((item.file.path.clone(), delivery.rows));
    }

    fn note(&self, item: &Item, state: FileState, reason: Option<Diagnostic>) -> FileNote {
        let (sure, settings) = (self.history.is_sure(&item.file), Some(self.source.job.settings.clone()));
        FileNote { sure, hash: item.hash.clone(), settings, reason, ..self.history.new_note(&item.file, state) }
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
}
