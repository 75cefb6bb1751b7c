//! What a job knows of its past. It is a view of the ledger, taken at the start of each look at the source.

mod neighbours;

use std::cell::RefCell;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

pub use neighbours::{Neighbour, Neighbours, state_of};

use crate::config::Job;
use crate::context::{Context, Result};
use crate::ledger::{Delivered, Fate, FileNote, FileState, JobState, Ledger, Owner, SinkState, Version};
use crate::select::{Candidate, Known, Standing};
use crate::sink::{Load, Remembered, Which};

pub struct History<'a> {
    pub job: &'a Job,
    pub ledger: &'a Ledger,
    /// The last load that this run has read itself. The ledger may be further on, but a run that went by that could
    /// commit past a load which it has not taken into account.
    pub sink: SinkState,
    pub state: JobState,
    pub known: Known,
    pub columns: Remembered,
    /// All jobs of the sink, this one too.
    pub owners: Vec<Owner>,
    /// Files to load afresh even though they have loaded.
    pub reloading: HashSet<String>,
    pub opened_at: Timestamp,
    pub listed_at: Timestamp,
    /// By id, the answers that [`Self::is_gone`] has given.
    gone_owners: RefCell<HashMap<i64, bool>>,
    unsaved_notes: Vec<(String, Option<FileNote>)>,
}

impl<'a> History<'a> {
    /// It knows no files until it is [refreshed](Self::refresh).
    pub fn new(job: &'a Job, ledger: &'a Ledger, sink: SinkState, state: JobState) -> Self {
        let (known, columns, owners, reloading, gone_owners, unsaved_notes) = Default::default();
        let now = ledger.now();
        Self {
            job,
            ledger,
            sink,
            state,
            known,
            columns,
            owners,
            reloading,
            opened_at: now,
            listed_at: now,
            gone_owners,
            unsaved_notes,
        }
    }

    /// Reads the notes again, and forgets the deliveries that were looked up.
    pub fn refresh(&mut self) -> Result<()> {
        self.save_notes()?;
        self.known = Known { notes: self.ledger.notes(self.state.id)?, ..Known::default() };
        self.refresh_owners()?;
        self.ledger.check_has_load(self.sink.id, self.sink.last_load)?;
        let Some(own) = self.own().cloned() else { return Ok(()) };
        // A job that has lost its state covers the dates since its last load, rather than starting from today.
        if self.state.first_run.is_none() && own.last_loaded.is_some_and(|last| last < self.opened_at) {
            (self.state.first_run, self.state.last_good_poll) = (own.first_loaded, own.last_loaded);
        }
        Ok(())
    }

    pub fn refresh_owners(&mut self) -> Result<()> {
        self.owners = self.ledger.owners(self.sink.id)?;
        self.state.last_loaded = self.own().and_then(|own| own.last_loaded).or(self.state.last_loaded);
        self.columns = remembered(self.ledger, self.sink.id, self.state.id)?;
        // The remembered spellings are those of the last load, which may have been another supplier's.
        let last =
            self.job.selects_by_params().then(|| self.ledger.last_url(self.sink.id, self.state.id)).transpose()?;
        if last.flatten().is_some_and(|url| self.job.is_for_other_params(&url)) {
            self.columns.own.forget_spellings();
        }
        Ok(())
    }

    /// Copies the history of the job's columns to its state, where it outlasts a lost, reset or new sink. Says whether
    /// that has changed.
    pub fn keep_columns(&mut self) -> Result<bool> {
        let (job, memory) = (self.job, &self.columns.own);
        let Some(transform) = &job.transform else { return Ok(false) };
        let kept = match self.state.columns.clone() {
            None => self.ledger.columns_under_any_sink(&job.name, &job.source_identity())?,
            own => own,
        };
        let mut history = memory.history.clone().unwrap_or_default();
        if job.hides_values() {
            history.recall_nested(&memory.schema);
        }
        kept.iter().for_each(|kept| history.recall(kept));
        history.found.retain(|step, _| transform.recipe.statements().any(|(_, text)| text == step));
        let columns = Some(history.into_kept()).filter(|kept| !kept.former.is_empty());
        Ok(std::mem::replace(&mut self.state.columns, columns) != self.state.columns)
    }

    pub fn own(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.id == self.state.id)
    }

    /// The other jobs that have loaded into the sink.
    pub fn others(&self) -> impl Iterator<Item = &Owner> {
        self.owners.iter().filter(|owner| owner.id != self.state.id && owner.last_load > 0)
    }

    /// The deliveries of all jobs whose rows are in the sink.
    pub fn files_in_sink(&self) -> u64 {
        self.owners.iter().map(|owner| owner.files).sum()
    }

    /// The job's deliveries whose rows are in the sink, oldest first.
    pub fn live_deliveries(&self) -> Result<Vec<Delivered>> {
        let mut live = self.ledger.live_among(self.sink.id, Which::All)?;
        live.retain(|own| own.job == self.state.id && !self.job.is_for_other_params(&own.delivery.url));
        Ok(live)
    }

    /// The job's deliveries with the file's `identity` whose rows are in the sink, oldest first.
    pub fn live_with_identity_of(&self, file: &Candidate) -> Result<Vec<Delivered>> {
        let Some(identity) = file.identity(&self.job.select) else { return Ok(Vec::new()) };
        Ok(self.ledger.live_with_identity(self.sink.id, self.state.id, &identity)?)
    }

    /// Gives the job's deliveries the identities that their names have now, if the setting has changed.
    pub fn follow_identity(&mut self) -> Result<()> {
        let select = &self.job.select;
        if self.state.identity == select.identity {
            return Ok(());
        }
        for page in self.ledger.delivery_pages(self.sink.id).filter(|_| !select.identity.is_empty()) {
            let changed = |Delivered { delivery, .. }: Delivered| {
                let identity = select.at_own_date(select.path(&delivery.url)?)?.identity(select)?;
                (delivery.identity.as_ref() != Some(&identity)).then_some((delivery.id, identity))
            };
            let own = page?.into_iter().filter(|own| own.job == self.state.id && own.fate == Fate::Live);
            self.ledger.set_identities(self.sink.id, &Vec::from_iter(own.filter_map(changed)))?;
        }
        self.state.identity.clone_from(&select.identity);
        self.save_state()
    }

    /// Whether no job file stands for this owner any more.
    pub fn is_gone(&self, owner: &Owner, context: &Context) -> bool {
        let look = || matches!(Neighbours::of(self.job, context).find(owner), Neighbour::Gone);
        *self.gone_owners.borrow_mut().entry(owner.id).or_insert_with(look)
    }

    /// Whether the job's next load is its first, whose files decide the types together.
    pub fn has_no_columns(&self) -> bool {
        self.columns.own.schema.columns.is_empty()
    }

    /// Moves on to the sink's next load, which the ledger must have already.
    pub fn advance(&mut self, load: &Load) {
        self.sink.advance(load);
        let job = if load.job == self.job.name { self.state.id } else { 0 };
        load.added.iter().for_each(|new| self.known.deliveries.insert(&new.url, new.stamp.as_deref(), job));
    }

    /// Makes [`Self::has_delivered`] and [`Self::standing`] right for these URLs.
    pub fn look_up(&mut self, urls: &[&str]) -> Result<()> {
        Ok(self.ledger.look_up_last(&self.sink, urls, &mut self.known.deliveries)?)
    }

    pub fn has_delivered(&self, url: &str) -> bool {
        self.known.deliveries.contains(url)
    }

    pub fn standing(&self, file: &Candidate) -> Standing {
        match self.known.standing(file, &self.job.select, &self.job.settings, self.listed_at) {
            Standing::Done(_) if self.reloading.contains(&file.url) => Standing::Due,
            Standing::Settling(_) if self.job.policy.version.is_some() => Standing::Due,
            standing => standing,
        }
    }

    /// Whether the file had been quiet for its stamp's tick when it was listed, so that a change would show.
    pub fn is_sure(&self, file: &Candidate) -> bool {
        self.known.quiet_for(file, self.listed_at) >= file.entry.tick
    }

    /// A note about the file as it is listed, which keeps the time when this version was first seen.
    pub fn new_note(&self, file: &Candidate, state: FileState) -> FileNote {
        FileNote::new(state, &file.stamp(), self.known.note(file).map_or(self.listed_at, |note| note.since))
    }

    /// The hash of the bytes that an operator has dismissed under this URL, which outlasts a new stamp.
    pub fn skipped_hash(&self, url: &str) -> Option<&String> {
        self.known
            .notes
            .get(url)
            .filter(|note| matches!(note.state, FileState::Skipped | FileState::Seen))?
            .hash
            .as_ref()
    }

    /// Whether an operator has named this file, by `reload`, `replay` or [source] version.
    pub fn is_asked_for(&self, url: &str) -> bool {
        self.reloading.contains(url) || self.job.policy.version.is_some()
    }

    pub fn latest_of(&self, url: &str) -> Result<Vec<Delivered>> {
        Ok(self.ledger.latest_of(self.sink.id, url)?)
    }

    /// Whether the rows of a kept copy are in the sink.
    pub fn has_loaded(&self, copy: &Version) -> Result<bool> {
        let same = self.ledger.last_with_bytes(self.sink.id, &copy.url, &copy.hash)?;
        let Some(same) = same.filter(|same| same.fate == Fate::Live) else { return Ok(false) };
        // The same bytes before other ones were another delivery.
        Ok(same.loaded_at >= copy.kept_at
            || current(&self.latest_of(&copy.url)?).any(|last| last.delivery.id == same.delivery.id))
    }

    pub fn set_note(&mut self, url: &str, note: Option<FileNote>) {
        let before = match note.clone() {
            Some(note) => self.known.notes.insert(url.to_owned(), note),
            None => self.known.notes.remove(url),
        };
        if before != note {
            self.unsaved_notes.push((url.to_owned(), note));
        }
    }

    pub fn save_notes(&mut self) -> Result<()> {
        Ok(self.ledger.save_notes(self.state.id, &std::mem::take(&mut self.unsaved_notes))?)
    }

    pub fn save_state(&self) -> Result<()> {
        Ok(self.ledger.save_job(&self.state)?)
    }

    /// Makes the file due again, and keeps the clock that settling goes by.
    pub fn forget_verdict(&mut self, url: &str) {
        let seen = self.known.notes.get(url).map(|note| FileNote::new(FileState::Seen, &note.stamp, note.since));
        self.set_note(url, seen);
    }

    pub fn forget_held(&mut self) {
        let held = self.known.notes.iter().filter(|(_, note)| note.state == FileState::Held);
        Vec::from_iter(held.map(|(url, _)| url.clone())).iter().for_each(|url| self.forget_verdict(url));
    }
}

/// What the job with this id remembers of its columns, beside the other jobs of its sink.
pub fn remembered(ledger: &Ledger, sink: i64, job: i64) -> Result<Remembered> {
    let mut others = ledger.memories(sink)?;
    let own = others.extract_if(.., |(id, _)| *id == job).next().map(|(_, own)| own);
    Ok(Remembered::new(own, others.into_iter().map(|(_, memory)| memory).collect()))
}

/// Of a name's latest deliveries, those that a file with the same bytes is no news to: the last, and the last from the
/// source if copies have been replayed beside it.
pub fn current(latest: &[Delivered]) -> impl Iterator<Item = &Delivered> {
    let from_source = latest.iter().rfind(|own| !own.delivery.replayed).filter(|own| own.fate == Fate::Live);
    from_source.into_iter().chain(latest.last())
}
