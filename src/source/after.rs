//! Carries out `after`: deletes or moves the files that have loaded, and only the bytes that loaded.

use foldhash::{HashMap, HashSet};
use tracing::{debug, info};

use super::Source;
use super::compare::copy_name;
use super::fetched::Fetched;
use super::remove::{Remover, archive_folder};
use super::retention::{Retention, loaded_as};
use super::spool::not_kept;
use crate::config::{After, Job};
use crate::context::{Error, Result};
use crate::crash;
use crate::diagnostic::Problem;
use crate::history::History;
use crate::ledger::{By, Fate, FileNote, FileState, KeptFor};
use crate::select::{Candidate, Listing, PassedOver, Standing};
use crate::sink::{Delivery, Sink};
use crate::store::{Entry, StoreError};

const MOST_FAILURES: usize = 3;

pub struct Cleanup<'s, 'a> {
    job: &'a Job,
    source: Source<'a>,
    history: &'s mut History<'a>,
    sink: &'a dyn Sink,
    remover: Remover<'a>,
    retention: Retention<'a>,
}

/// A file that is about to be removed.
struct Leaving {
    /// Where it is now.
    entry: Entry,
    fetched: Fetched,
    hash: String,
    /// What it has loaded as, in this job and in others, each with its sink.
    deliveries: Vec<(i64, Delivery)>,
}

fn message_of(path: &str) -> &str {
    path.split('/').next().unwrap_or(path)
}

#[derive(Default)]
pub struct Cleared {
    pub failed: Vec<Problem>,
    /// The names that may have another upload, now that the earlier one is out of its way.
    pub uncovered: usize,
}

impl<'s, 'a> Cleanup<'s, 'a> {
    pub fn new(source: Source<'a>, history: &'s mut History<'a>, sink: &'a dyn Sink) -> Self {
        let remover = Remover { source, ledger: history.ledger, job: history.state.id };
        Self { job: source.job, source, history, sink, remover, retention: Retention::new(source) }
    }

    pub fn run(mut self, listing: &Listing) -> Result<Cleared> {
        let mut cleared = Cleared::default();
        if self.source.context.has_branches_to_come {
            return Ok(cleared);
        }
        let removes = !matches!(self.job.policy.after, After::Keep) && self.job.policy.version.is_none();
        if !removes && self.source.fetcher.mailbox.as_ref().is_none_or(|mailbox| mailbox.is_empty()) {
            return Ok(cleared);
        }
        let files: Vec<_> =
            listing.candidates.iter().filter(|file| removes || self.source.is_download(&file.path)).collect();
        self.history.ledger.read_ahead(self.history.sink.id, By::Url, files.iter().map(|file| &file.url))?;
        let without_output = self.without_output(&files)?;
        let by_message = self.job.source.location.abilities().removes_only_messages;
        let mut others = HashMap::<_, Vec<_>>::default();
        for other in listing.passed_over.iter().filter(|_| by_message) {
            others.entry(message_of(&other.0.path)).or_default().push(other);
        }
        let mut failures = 0;
        for together in files.chunk_by(|first, next| by_message && message_of(&first.path) == message_of(&next.path)) {
            self.source.context.check_stop()?;
            let file = together[0];
            let done = match () {
                () if together.iter().any(|file| without_output.contains(&file.url)) => Ok(false),
                () if by_message => {
                    self.remove_message(together, others.get(message_of(&file.path)).map_or(&[], Vec::as_slice))
                }
                () => self.clear(file, listing),
            };
            let failure = match done {
                Ok(has_uncovered) => {
                    cleared.uncovered += usize::from(has_uncovered);
                    continue;
                }
                Err(Error::Source(StoreError::Changed(_) | StoreError::NotFound(_))) => continue,
                Err(Error::Source(error)) if !matches!(error, StoreError::LoginRefused(_)) => {
                    failures += 1;
                    error.diagnostic()
                }
                Err(Error::Spool(why @ StoreError::Refused(_))) => {
                    not_kept(&why).advise("free space there, or set [source] keep_deleted = \"0s\"")
                }
                Err(error) => return Err(error),
            };
            let reason = failure.within("it has loaded, but [source] after failed and will be tried again");
            cleared.failed.push(Problem { file: file.path.clone(), reason });
            if failures == MOST_FAILURES {
                break;
            }
        }
        Ok(cleared)
    }

    /// The URLs of the files that loaded before this run, and whose rows have since gone from the sink.
    fn without_output(&mut self, files: &[&Candidate]) -> Result<HashSet<String>> {
        let mut earlier = Vec::new();
        for file in files.iter().filter(|file| self.job.check_output && self.history.has_delivered(&file.url)) {
            let last = self.history.latest_of(&file.url)?.pop();
            earlier.extend(
                last.filter(|last| last.fate == Fate::Live && last.loaded_at < self.history.opened_at)
                    .map(|last| last.delivery),
            );
        }
        if earlier.is_empty() {
            return Ok(HashSet::default());
        }
        let missing = self.sink.missing_outputs(&earlier, self.history.sink.last_load)?;
        let ids: HashSet<_> = missing.into_iter().flat_map(|missing| missing.deliveries).collect();
        // The check that follows reports them.
        self.history.state.last_output_check.take_if(|_| !ids.is_empty());
        Ok(earlier.into_iter().filter(|delivery| ids.contains(&delivery.id)).map(|delivery| delivery.url).collect())
    }

    /// Says whether another upload of its name may have been waiting behind it.
    fn clear(&mut self, file: &Candidate, listing: &Listing) -> Result<bool> {
        let is_in_the_way = || {
            let is_behind =
                |(entry, why): &(Entry, PassedOver)| *why == PassedOver::BehindClaim && entry.path == file.path;
            file.is_claimed() && listing.passed_over.iter().any(is_behind)
                || self.source.fetcher.mailbox.as_ref().is_some_and(|mailbox| mailbox.hides_another(&file.path))
        };
        match self.history.standing(file) {
            Standing::Done(FileState::Delivered | FileState::Duplicate) => self.remove(file),
            Standing::Done(FileState::Skipped | FileState::Empty) if self.source.is_download(&file.path) => {
                self.set_aside(file, KeptFor::Deleted)
            }
            Standing::Done(_) if is_in_the_way() => self.set_aside(file, KeptFor::Held),
            _ => Ok(false),
        }
    }

    fn remove(&mut self, file: &Candidate) -> Result<bool> {
        let Some(leaving) = self.may_go(file)?.then(|| self.prepare(file)).transpose()?.flatten() else {
            return Ok(false);
        };
        let hides_another =
            self.source.fetcher.mailbox.as_ref().is_some_and(|mailbox| mailbox.hides_another(&file.path));
        let archive = archive_folder(self.job, file, self.source.time).filter(|_| !self.source.is_download(&file.path));
        match &archive {
            Some(folder) => self.remover.move_to(&file.path_below(folder), &leaving.fetched, &leaving.hash)?,
            None => {
                self.keep_deleted(file, &leaving)?;
                self.remover.delete_version(&leaving.entry)?;
            }
        }
        crash::point("removed a loaded file");
        self.note_gone(file, &leaving.deliveries)?;
        if !matches!(self.job.policy.after, After::Keep) {
            self.remover.remove_marker(file, archive.as_deref())?;
        }
        Ok(file.is_claimed() || hides_another)
    }

    /// A message goes once all the `files` that the job takes of it may, and none of its `others` is still wanted.
    fn remove_message(&mut self, files: &[&Candidate], others: &[&(Entry, PassedOver)]) -> Result<bool> {
        let mut loaded = Vec::new();
        for file in files {
            match self.history.standing(file) {
                Standing::Done(FileState::Delivered | FileState::Duplicate) if self.may_go(file)? => loaded.push(*file),
                Standing::Done(FileState::Empty) => {}
                _ => return Ok(false),
            }
        }
        for (other, why) in others {
            let is_data = matches!(why, PassedOver::NearMatch | PassedOver::OtherDate | PassedOver::NotLatest);
            if is_data && !self.history.has_delivered(&self.job.select.url(&other.path))
                || self.retention.awaited_job(self.history, &other.path, None)?.is_some()
            {
                debug!("{}: its message stays, as this has not loaded", other.path);
                return Ok(false);
            }
        }
        let Some(first) = loaded.first() else { return Ok(false) };
        let (archive, mut deliveries) = (archive_folder(self.job, first, self.source.time), Vec::new());
        for file in &loaded {
            let Some(leaving) = self.prepare(file)? else { return Ok(false) };
            if archive.is_none() {
                self.keep_deleted(file, &leaving)?;
            }
            deliveries.push(leaving.deliveries);
        }
        let (store, message) = (self.source.store(), message_of(&first.path));
        self.source
            .wait(archive.as_ref().map_or_else(|| store.delete(message), |folder| store.rename(message, folder)))?;
        crash::point("removed a message");
        loaded
            .into_iter()
            .zip(deliveries)
            .try_for_each(|(file, deliveries)| self.note_gone(file, &deliveries))
            .map(|()| false)
    }

    /// The hash of a file that is a duplicate.
    fn duplicate(&self, file: &Candidate) -> Option<String> {
        self.history.known.note(file).filter(|note| note.state == FileState::Duplicate)?.hash.clone()
    }

    fn may_go(&mut self, file: &Candidate) -> Result<bool> {
        let loaded = loaded_as(self.history, file)?;
        if loaded.is_empty() && self.duplicate(file).is_none() {
            return Ok(false);
        }
        if let Some(reason) = self.retention.reason_to_stay(self.history, file)? {
            match loaded.iter().any(|loaded| loaded.loaded_at >= self.history.opened_at) {
                true => info!("{}: stays {reason}", file.path),
                false => debug!("{}: stays {reason}", file.path),
            }
            return Ok(false);
        }
        Ok(true)
    }

    /// Proves that the file has the bytes that loaded, and notes that this copy is about to go.
    fn prepare(&mut self, file: &Candidate) -> Result<Option<Leaving>> {
        let (loaded, duplicate) = (loaded_as(self.history, file)?, self.duplicate(file));
        self.history.ledger.check_lease()?;
        let entry = self.remover.claim(file)?;
        let fetched = self.source.fetcher.fetch(&entry)??;
        let hash = fetched.hash()?;
        self.source.fetcher.confirm(&fetched)?;
        let delivery = loaded.into_iter().map(|loaded| loaded.delivery).find(|delivery| delivery.hash == hash);
        if delivery.is_none() && duplicate.as_ref() != Some(&hash) {
            info!("{}: changed after it was loaded, so it stays to be looked at again", file.path);
            // An upload that keeps its size and time has the stamp of the one before, and would never come due.
            let doubted = FileNote { sure: false, ..self.history.new_note(file, FileState::Delivered) };
            self.history.set_note(&file.url, Some(doubted));
            return Ok(None);
        }
        let (ledger, sink) = (self.history.ledger, self.history.sink.id);
        delivery.iter().try_for_each(|own| ledger.set_removed_copy(sink, own, &copy_name(&entry)))?;
        let mut deliveries = self.retention.counted_elsewhere(self.history, &file.path, &hash)?;
        deliveries.extend(delivery.map(|own| (sink, own)));
        Ok(Some(Leaving { entry, fetched, hash, deliveries }))
    }

    fn keep_deleted(&self, file: &Candidate, Leaving { fetched, hash, .. }: &Leaving) -> Result<()> {
        match self.job.policy.keep_deleted.is_zero() {
            true => Ok(()),
            false => self.source.spool.keep(file, fetched, hash, KeptFor::Deleted, self.source.fetcher),
        }
    }

    fn note_gone(&mut self, file: &Candidate, deliveries: &[(i64, Delivery)]) -> Result<()> {
        deliveries.iter().try_for_each(|(sink, own)| self.history.ledger.set_removed_copy(*sink, own, ""))?;
        self.history.set_note(&file.url, None);
        Ok(())
    }

    /// A claimed or downloaded file that will not load makes way for the next upload of its name, once it is safe in the spool.
    fn set_aside(&mut self, file: &Candidate, kept_for: KeptFor) -> Result<bool> {
        let fetched = self.source.fetcher.fetch(&file.entry)??;
        self.source.spool.keep(file, &fetched, &fetched.hash()?, kept_for, self.source.fetcher)?;
        self.remover.delete_version(&file.entry).map(|()| true)
    }
}
