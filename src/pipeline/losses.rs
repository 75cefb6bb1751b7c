//! A sink that lacks loads which the ledger knows, as when it is not mounted or has been restored from a backup.

use foldhash::{HashMap, HashSet};
use tracing::warn;

use super::dates::reach;
use super::session::Session;
use super::triage::has_grown;
use super::{Result, records};
use crate::config::{After, OnChange};
use crate::diagnostic::{Code, Diagnostic, some_of};
use crate::ledger::{Delivered, Fate, FileState, Ledger};
use crate::select::{Candidate, Narrowing};
use crate::sink::{Delivery, Mode, Sink, SinkError};
use crate::values::counted;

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
        for (Delivery { url, hash, .. }, is_live) in records::deliveries(sink, last)? {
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

impl Session<'_> {
    /// Fails unless loading the source again brings back all that is lost, or the operator has accepted the loss.
    pub fn deal_with_lost_loads(&mut self, last: u64) -> Result<()> {
        // A snapshot is made of the files that are there now, whatever it held before.
        let problem = match self.job.sink_options.mode {
            Mode::Snapshot => None,
            Mode::Append | Mode::Merge => self.obstacle_to_refilling(last)?,
        };
        match problem {
            Some(problem) if !self.accepts_losses => {
                let cause = format!("the sink lacks loads that were made into it, and {problem}");
                let remedy = "mount or restore the sink as it was, or go on from what it has now with `ingestd resync`";
                return Err(
                    SinkError::LostLoads(Diagnostic::new(Code::SinkInconsistent, cause).instruct(remedy)).into()
                );
            }
            Some(problem) => warn!("going on from what the sink has, although {problem}"),
            None => warn!(
                "the sink no longer has the loads that were made into it, so the files that it lacks will load again"
            ),
        }
        // The files may be of any date.
        (self.state.last_wide_poll, self.state.snapshot_settings) = (None, None);
        Ok(self.ledger.save_job(&self.state)?)
    }

    fn obstacle_to_refilling(&mut self, last: u64) -> Result<Option<String>> {
        let Losses { rows, unloads } = Losses::find(self.ledger, self.sink_state.id, self.sink, last)?;
        if self.accepts_losses && !self.job.is_scratch {
            rows.iter().try_for_each(|lost| self.spool.hold(&lost.url, &lost.hash))?;
        }
        let select = &self.job.select;
        let names = |deliveries: &[&Delivery]| {
            let names: Vec<_> = deliveries.iter().map(|own| select.path(&own.url).unwrap_or(&own.url)).collect();
            format!("{} ({})", counted(names.len(), "file"), some_of(&names))
        };
        if !rows.is_empty() && !matches!(self.job.policy.after, After::Keep) {
            return Ok(Some(format!("[source] after may have removed the {}", names(&Vec::from_iter(&rows)))));
        }
        let listing = self.list_with(reach(self.job, &self.state, self.time), Narrowing::Dates)?;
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
            ([], []) => None,
            ([], _) => Some(format!("the unloading of {} would be undone", names(&back))),
            _ => Some(format!("the source no longer has {}", names(&gone))),
        })
    }

    /// Whether loading the file gives the rows of the lost delivery, or those that would have replaced them.
    fn has_rows_of(&self, file: &Candidate, lost: &Delivery) -> Result<bool> {
        let is_left_out = self
            .ledger
            .note(self.state.id, &file.url)?
            .is_some_and(|note| note.state != FileState::Delivered && note.hash.is_some());
        if lost.stamp.as_deref() == Some(&file.stamp())
            || self.job.policy.on_change == OnChange::Replace && !is_left_out
        {
            return Ok(true);
        }
        let fetched = self.source.fetch(&file.entry)??;
        Ok(fetched.hash()? == lost.hash || self.job.policy.on_change != OnChange::Ignore && has_grown(lost, &fetched)?)
    }
}
