//! A sink that lacks loads which the ledger knows, as when it is not mounted or has been restored from a backup.

use foldhash::{HashMap, HashSet};
use tracing::warn;

use crate::config::{After, OnChange};
use crate::context::Result;
use crate::diagnostic::{Code, Diagnostic, some_of};
use crate::history::History;
use crate::ledger::{Delivered, Fate, FileState, KeptFor, Ledger};
use crate::load::outputs::recorded_deliveries;
use crate::select::{Candidate, Narrowing};
use crate::sink::{Delivery, Mode, Sink, SinkError};
use crate::source::{Detail, Source, has_grown, reach};
use crate::values::{counted, natural_order};

/// What the ledger has and the sink has not.
struct Losses {
    /// The deliveries whose rows are gone.
    rows: Vec<Delivery>,
    /// The files that were unloaded, each with whether its rows are back.
    unloads: Vec<(Delivery, bool)>,
}

impl Losses {
    /// `last` is the last load that the sink has.
    fn find(ledger: &Ledger, id: i64, sink: &dyn Sink, last: u64) -> Result<Self> {
        let mut live_counts = HashMap::<(String, String), usize>::default();
        for (Delivery { url, hash, .. }, is_live) in recorded_deliveries(sink, last)? {
            *live_counts.entry((url, hash)).or_default() += usize::from(is_live);
        }
        let (mut rows, mut unloads) = (Vec::new(), HashMap::default());
        for page in ledger.delivery_pages(id) {
            for Delivered { delivery, fate, .. } in page? {
                unloads.remove(&delivery.url);
                match (fate, live_counts.get_mut(&(delivery.url.clone(), delivery.hash.clone()))) {
                    (Fate::Live, Some(count @ 1..)) => *count -= 1,
                    (Fate::Live, _) => rows.push(delivery),
                    (Fate::Unloaded, Some(0)) | (Fate::Replaced, _) => {}
                    (Fate::Unloaded, count) => _ = unloads.insert(delivery.url.clone(), (delivery, count.is_some())),
                }
            }
        }
        Ok(Self { rows, unloads: unloads.into_values().collect() })
    }
}

/// Decides whether the job may load again what its sink has lost.
pub(super) struct Refill<'s, 'a> {
    pub source: Source<'a>,
    pub sink: &'a dyn Sink,
    pub history: &'s mut History<'a>,
    pub accepts_losses: bool,
}

impl Refill<'_, '_> {
    /// Fails unless loading the source again brings back all that is lost, or the operator has accepted the loss.
    pub fn prepare(&mut self, last: u64) -> Result<()> {
        // A snapshot is made of the files that are there now, whatever it held before.
        let problem = match self.source.job.sink_options.mode {
            Mode::Snapshot => {
                let rows = self.history.ledger.owners(self.history.sink.id)?.iter().map(|owner| owner.rows).max();
                self.history.state.lost_snapshot_rows = rows.filter(|_| !self.accepts_losses).unwrap_or(0);
                None
            }
            Mode::Append | Mode::Merge | Mode::History => self.obstacle_to_refilling(last)?,
        };
        match problem {
            Some(problem) if !self.accepts_losses => {
                let cause = format!("the sink lacks loads that were made into it, and {problem}");
                let remedy = "mount or restore the sink as it was, or go on from what it has now with `ingestd resync`";
                return Err(
                    SinkError::Inconsistent(Diagnostic::new(Code::SinkInconsistent, cause).instruct(remedy)).into()
                );
            }
            Some(problem) => warn!("going on from what the sink has, although {problem}"),
            None => warn!(
                "the sink no longer has the loads that were made into it, so the files that it lacks will load again"
            ),
        }
        // The files may be of any date.
        (self.history.state.last_wide_poll, self.history.state.snapshot_settings, self.history.state.knows_removals) =
            (None, None, false);
        self.history.save_state()
    }

    fn obstacle_to_refilling(&mut self, last: u64) -> Result<Option<String>> {
        let Losses { rows, unloads } = Losses::find(self.history.ledger, self.history.sink.id, self.sink, last)?;
        if self.accepts_losses && !self.source.job.is_scratch {
            // Their copies are kept for good from now on.
            rows.iter()
                .try_for_each(|lost| self.source.spool.keep_again(&lost.url, &lost.hash, KeptFor::Held).map(drop))?;
        }
        let select = &self.source.job.select;
        let names = |deliveries: &[&Delivery]| {
            let names: Vec<_> = deliveries.iter().map(|own| select.name(&own.url)).collect();
            format!("{} ({})", counted(names.len(), "file"), some_of(&names))
        };
        if !rows.is_empty() && !matches!(self.source.job.policy.after, After::Keep) {
            return Ok(Some(format!("[source] after may have removed the {}", names(&Vec::from_iter(&rows)))));
        }
        let window = reach(self.source.job, &self.history.state, self.source.time);
        let listing = self.source.list(self.history, window, Narrowing::Dates, Detail::AllFiles)?;
        let listed: HashMap<_, _> = listing.candidates.iter().map(|file| (&*file.url, file)).collect();
        let (mut gone, mut seen) = (Vec::new(), HashSet::default());
        for lost in rows.iter().rev() {
            let file = listed.get(&*lost.url).filter(|_| seen.insert(&lost.url));
            if !file.map_or(Ok(false), |file| self.has_rows_of(file, lost))? {
                gone.push(lost);
            }
        }
        let back = unloads.iter().filter(|(own, is_back)| *is_back || listed.contains_key(&*own.url));
        let back: Vec<_> = back.map(|(own, _)| own).collect();
        Ok(match (&gone[..], &back[..]) {
            ([], []) => self
                .out_of_order(&rows, &listed)
                .map(|name| format!("its files would load again in the order of their names, and {name} did not")),
            ([], _) => Some(format!("the unloading of {} would be undone", names(&back))),
            _ => Some(format!("the source no longer has {}", names(&gone))),
        })
    }

    /// A lost file whose rows would lose to another's, although they had won.
    fn out_of_order<'l>(&self, lost: &'l [Delivery], listed: &HashMap<&str, &Candidate>) -> Option<&'l str> {
        let (job, mut last_by_name) = (self.source.job, HashMap::<_, &str>::default());
        for (url, file) in listed {
            if let Some(last) = file.identity(&job.select).map(|identity| last_by_name.entry(identity).or_insert(url)) {
                *last = std::cmp::max_by(*last, url, |first, second| natural_order(first, second));
            }
        }
        let is_overtaken = |own: &&Delivery| {
            own.identity
                .as_ref()
                .and_then(|identity| last_by_name.get(identity))
                .is_some_and(|last| *last != own.url && self.history.has_delivered(last))
        };
        let (merged, order) = (lost.windows(2).filter(|_| job.sink_options.mode.is_keyed()), job.file_order());
        let late = merged.filter(|pair| order.precedes(&pair[1].url, &pair[0].url)).map(|pair| &pair[1]).next();
        lost.iter().find(is_overtaken).or(late).map(|own| job.select.name(&own.url))
    }

    /// Whether loading the file gives the rows of the lost delivery, or those that would have replaced them.
    fn has_rows_of(&self, file: &Candidate, lost: &Delivery) -> Result<bool> {
        let is_left_out = self
            .history
            .ledger
            .note(self.history.state.id, &file.url)?
            .is_some_and(|note| note.state != FileState::Delivered && note.hash.is_some());
        if lost.stamp.as_deref() == Some(&file.stamp())
            || self.source.job.policy.on_change == OnChange::Replace && !is_left_out && lost.valid_from.is_none()
        {
            return Ok(true);
        }
        let fetched = self.source.fetcher.fetch(&file.entry)??;
        Ok(fetched.hash()? == lost.hash
            || self.source.job.policy.on_change != OnChange::Ignore && has_grown(lost, &fetched)?)
    }
}
