//! Deletes or moves files that have loaded, and only the bytes that loaded.
//!
//! Where a rename is atomic the file is first claimed under another name, so that a new upload cannot slip in between
//! the check and the removal. A claimed file that turns out to be new is loaded from there by the next poll.

use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;
use tracing::{debug, info};

use super::fetch::Fetched;
use super::session::Session;
use super::spool::not_kept;
use super::triage::{copy_name, latest};
use super::{Error, Problem, Result};
use crate::config::{After, Job};
use crate::crash;
use crate::ledger::{By, Delivered, Fate, FileNote, FileState, KeptFor};
use crate::select::{CLAIM_SUFFIX, Candidate, Listing, PassedOver, Standing, Window};
use crate::sink::Mode;
use crate::store::{self, Entry, StoreError, join};

const MOST_FAILURES: usize = 3;
/// An upload that has stood still for this long is over.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// So many earlier files tell how the sender ends its last line.
const ENDINGS_COMPARED: u64 = 3;

impl Session<'_> {
    pub fn after(&mut self, listing: &Listing) -> Result<()> {
        let removes = !matches!(self.job.policy.after, After::Keep) && self.job.policy.version.is_none();
        if !removes && self.source.mailbox.as_ref().is_none_or(|mailbox| mailbox.is_empty()) {
            return Ok(());
        }
        let files: Vec<_> = listing.candidates.iter().filter(|file| removes || self.is_download(file)).collect();
        self.ledger.read_ahead(self.sink_state.id, By::Url, files.iter().map(|file| &file.url))?;
        let without_output = self.without_output(&files)?;
        let mut failures = 0;
        for file in files.into_iter().filter(|file| !without_output.contains(&file.url)) {
            self.context.check_stop()?;
            let is_in_the_way = || {
                let is_behind =
                    |(entry, why): &(Entry, PassedOver)| *why == PassedOver::BehindClaim && entry.path == file.path;
                file.is_claimed() && listing.passed_over.iter().any(is_behind)
                    || self.source.mailbox.as_ref().is_some_and(|mailbox| mailbox.hides_another(&file.path))
            };
            let done = match self.standing(file) {
                Standing::Done(FileState::Delivered | FileState::Duplicate) => self.remove(file),
                Standing::Done(FileState::Skipped | FileState::Empty) if self.is_download(file) => {
                    self.set_aside(file, KeptFor::Deleted)
                }
                Standing::Done(_) if is_in_the_way() => self.set_aside(file, KeptFor::Held),
                _ => Ok(()),
            };
            let failure = match done {
                Err(Error::Source(StoreError::Changed(_) | StoreError::NotFound(_))) | Ok(()) => continue,
                Err(Error::Source(error)) if !matches!(error, StoreError::LoginRefused(_)) => {
                    failures += 1;
                    error.diagnostic()
                }
                Err(Error::Spool(why @ (StoreError::Refused(_) | StoreError::Diagnosed(_)))) => {
                    not_kept(&why).advise("free space there, or set [source] keep_deleted = \"0s\"")
                }
                Err(error) => return Err(error),
            };
            let reason = failure.within("it has loaded, but [source] after failed and will be tried again");
            self.report.failed.push(Problem { file: file.path.clone(), reason });
            if failures == MOST_FAILURES {
                break;
            }
        }
        Ok(())
    }

    /// Whether the server has removed the file, and a copy in the spool stands in for it.
    fn is_download(&self, file: &Candidate) -> bool {
        self.source.mailbox.as_ref().is_some_and(|mailbox| mailbox.has(&file.path))
    }

    /// The URLs of the files that loaded before this run, and whose rows have since gone from the sink.
    fn without_output(&mut self, files: &[&Candidate]) -> Result<HashSet<String>> {
        let mut earlier = Vec::new();
        for file in files.iter().filter(|file| self.job.check_output && self.known.deliveries.contains_key(&file.url)) {
            let last = self.ledger.deliveries_of(self.sink_state.id, &file.url)?.pop();
            earlier.extend(
                last.filter(|last| last.fate == Fate::Live && last.loaded_at < self.opened_at)
                    .map(|last| last.delivery),
            );
        }
        if earlier.is_empty() {
            return Ok(HashSet::default());
        }
        let missing = self.sink.missing_outputs(&earlier, self.sink_state.last_load)?;
        let ids: HashSet<_> = missing.into_iter().flat_map(|missing| missing.deliveries).collect();
        // The check that follows reports them.
        self.state.last_output_check.take_if(|_| !ids.is_empty());
        Ok(earlier.into_iter().filter(|delivery| ids.contains(&delivery.id)).map(|delivery| delivery.url).collect())
    }

    fn call<T>(&self, call: impl Future<Output = store::Result<T>>) -> Result<T> {
        Ok(self.context.runtime.block_on(call)?)
    }

    /// The deliveries that the file may be, if it may go.
    fn loaded_as(&self, file: &Candidate) -> Result<Vec<Delivered>> {
        let deliveries = self.ledger.deliveries_of(self.sink_state.id, &file.url)?;
        Ok(latest(&deliveries).filter(|last| last.fate != Fate::Unloaded).cloned().collect())
    }

    /// Why a file that has loaded must stay in the source for now, in words that follow "it stays".
    pub fn reason_to_stay(&self, file: &Candidate) -> Result<Option<String>> {
        let loaded = self.loaded_as(file)?.into_iter().next();
        if loaded.as_ref().map_or(Ok(false), |loaded| self.may_be_paused(file, loaded))? {
            return Ok(Some("until it has not changed for an hour, as its last line may be unfinished".into()));
        }
        let noted = self.known.note(file).and_then(|note| note.hash.clone());
        let Some(hash) = noted.or(loaded.map(|loaded| loaded.delivery.hash)) else { return Ok(None) };
        Ok(self.awaited_job(file, &hash)?.map(|job| format!("until job {job} has loaded it")))
    }

    /// An upload that has paused leaves a last line without its line break. So do some senders, always.
    fn may_be_paused(&self, file: &Candidate, loaded: &Delivered) -> Result<bool> {
        let is_vouched_for = file.marker_entry().is_some_and(|marker| marker.modified >= file.entry.modified);
        if !loaded.delivery.ends_mid_line || loaded.removed_copy.is_some() || is_vouched_for || self.is_download(file) {
            return Ok(false);
        }
        // Without a note, it has the stamp that it loaded under.
        let since_load =
            self.listed_at.duration_since(loaded.loaded_at).try_into().ok().filter(|_| self.known.note(file).is_none());
        if self.known.quiet_for(file, self.listed_at).max(since_load.unwrap_or_default()) >= LONGEST_PAUSE {
            return Ok(false);
        }
        let earlier =
            self.ledger.earlier_endings(self.sink_state.id, loaded, &self.job.select.url(""), ENDINGS_COMPARED)?;
        Ok(earlier.is_empty() || earlier.contains(&false))
    }

    /// The job that still needs the file, if one does.
    fn awaited_job(&self, file: &Candidate, hash: &str) -> Result<Option<&str>> {
        for sibling in self.context.siblings.iter().filter(|sibling| sibling.path != self.job.path) {
            if self.is_needed_by(sibling, file, hash)? {
                return Ok(Some(&sibling.name));
            }
        }
        let place = join(&self.job.source.identity, &file.path);
        Ok(self.context.broken_siblings.iter().find(|job| job.may_need(&place)).map(|job| &*job.file_name))
    }

    fn is_needed_by(&self, job: &Job, file: &Candidate, hash: &str) -> Result<bool> {
        let place = join(&self.job.source.identity, &file.path);
        let Some(path) =
            place.strip_prefix(job.source.identity.trim_end_matches('/')).and_then(|rest| rest.strip_prefix('/'))
        else {
            return Ok(false);
        };
        let sink = self.ledger.sink(&job.sink_identity())?.id;
        let state = self.ledger.job(&job.name, &job.source_identity(), sink)?;
        let windows =
            [Window::until(self.listed_at, &job.select, &state), super::dates::reach(job, &state, self.listed_at)];
        if job.policy.version.is_some() || !windows.into_iter().any(|window| job.select.takes(path, window)) {
            return Ok(false);
        }
        let url = job.select.url(path);
        let is_settled = |state| matches!(state, FileState::Skipped | FileState::Duplicate | FileState::Ignored);
        let has_it = latest(&self.ledger.deliveries_of(sink, &url)?).any(|last| last.delivery.hash == hash)
            || self
                .ledger
                .note(state.id, &url)?
                .is_some_and(|note| is_settled(note.state) && note.hash.as_deref() == Some(hash));
        Ok(!has_it || job.sink_options.mode == Mode::Snapshot)
    }

    fn remove(&mut self, file: &Candidate) -> Result<()> {
        let loaded = self.loaded_as(file)?;
        let duplicate =
            self.known.note(file).filter(|note| note.state == FileState::Duplicate).and_then(|note| note.hash.clone());
        if loaded.is_empty() && duplicate.is_none() {
            return Ok(());
        }
        if let Some(reason) = self.reason_to_stay(file)? {
            match loaded.iter().any(|loaded| loaded.loaded_at >= self.opened_at) {
                true => info!("{}: stays {reason}", file.path),
                false => debug!("{}: stays {reason}", file.path),
            }
            return Ok(());
        }
        self.ledger.check_lease()?;
        let entry = self.claim(file)?;
        let fetched = self.source.fetch(&entry)??;
        let hash = fetched.hash()?;
        self.source.confirm(&fetched)?;
        let delivery = loaded.into_iter().map(|loaded| loaded.delivery).find(|delivery| delivery.hash == hash);
        if delivery.is_none() && duplicate.as_ref() != Some(&hash) {
            info!("{}: changed after it was loaded, so it stays to be looked at again", file.path);
            // An upload that keeps its size and time has the stamp of the one before, and would never come due.
            let since = self.known.note(file).map_or(self.listed_at, |note| note.since);
            let doubted = FileNote { sure: false, ..FileNote::new(FileState::Delivered, &file.stamp(), since) };
            self.set_note(&file.url, Some(doubted));
            return Ok(());
        }
        let (ledger, sink) = (self.ledger, self.sink_state.id);
        let note_removal = |copy: &str| delivery.iter().try_for_each(|own| ledger.set_removed_copy(sink, own, copy));
        note_removal(&copy_name(&entry))?;
        // The next upload of its name may have been waiting behind it.
        let hides_another = self.source.mailbox.as_ref().is_some_and(|mailbox| mailbox.hides_another(&file.path));
        let archive = self.archive(file, self.time).filter(|_| !self.is_download(file));
        match &archive {
            Some(folder) => self.move_to(&file.path_below(folder), &fetched, &hash)?,
            None => {
                if !self.job.policy.keep_deleted.is_zero() {
                    self.spool.keep(file, &fetched, &hash, KeptFor::Deleted, self.source)?;
                }
                self.delete_version(&entry)?;
            }
        }
        crash::point("removed a loaded file");
        note_removal("")?;
        self.set_note(&file.url, None);
        self.look_again |= file.is_claimed() || hides_another;
        if matches!(self.job.policy.after, After::Keep) { Ok(()) } else { self.remove_marker(file, archive.as_deref()) }
    }

    /// The folder that `after` moves the file to in a run at this `time`.
    pub fn archive(&self, file: &Candidate, time: Timestamp) -> Option<String> {
        let After::Move(folder) = &self.job.policy.after else { return None };
        let time = file.date.unwrap_or(time).to_zoned_datetime(self.job.select.timezone.clone());
        Some(join(&file.path[..file.folder_length], folder.render(&time, "").trim_end_matches('/')))
    }

    fn claim(&self, file: &Candidate) -> Result<Entry> {
        let store = &self.source.store;
        if file.is_claimed() || self.is_download(file) || self.job.source.location.writes_whole_files() {
            return Ok(file.entry.clone());
        }
        let (claim, changed) = (format!("{}{CLAIM_SUFFIX}", file.path), || StoreError::Changed(file.path.clone()));
        // An upload that has begun since the listing must find its file where it left it.
        self.call(store.stat(&file.path))?.filter(|now| now.stamp == file.entry.stamp).ok_or_else(changed)?;
        if self.call(store.stat(&claim))?.is_some() {
            return Err(changed().into());
        }
        self.call(store.rename(&file.path, &claim))?;
        crash::point("claimed a loaded file");
        Ok(self.call(store.stat(&claim))?.ok_or_else(changed)?)
    }

    fn delete_version(&self, entry: &Entry) -> Result<()> {
        let store = &self.source.store;
        if let Some(deleted) = self.context.runtime.block_on(store.delete_version(entry)) {
            return Ok(deleted?);
        }
        self.call(store.stat(&entry.path))?
            .filter(|now| now.stamp == entry.stamp)
            .ok_or_else(|| StoreError::Changed(entry.path.clone()))?;
        self.call(store.delete(&entry.path))
    }

    /// Never overwrites: a name that is taken gets `.1`, `.2` before its extension.
    fn move_to(&self, wanted: &str, fetched: &Fetched, hash: &str) -> Result<()> {
        let (store, copies) = (&self.source.store, self.job.source.location.writes_whole_files());
        let name_start = wanted.rfind('/').map_or(0, |slash| slash + 1);
        let (stem, extension) =
            wanted.split_at(wanted[name_start..].rfind('.').map_or(wanted.len(), |dot| name_start + dot));
        for number in 0.. {
            let target = if number == 0 { wanted.to_owned() } else { format!("{stem}.{number}{extension}") };
            match self.call(store.stat(&target))? {
                None if !copies => return self.call(store.rename(&fetched.entry.path, &target)),
                None => self.call(store.write(&target, fetched.payload()))?,
                // The copy that a run made before it was killed.
                Some(taken)
                    if copies && taken.size == fetched.entry.size && self.source.fetch(&taken)??.hash()? == hash => {}
                Some(_) => continue,
            }
            break;
        }
        crash::point("copied a loaded file to the archive");
        self.delete_version(&fetched.entry)
    }

    /// A file's own marker goes with it, or it would vouch for the next upload.
    fn remove_marker(&self, file: &Candidate, archive: Option<&str>) -> Result<()> {
        let Some(marker) =
            file.marker_entry().filter(|_| self.job.select.ready.as_ref().is_some_and(|ready| ready.names_one_file()))
        else {
            return Ok(());
        };
        // The marker may be that of an upload which has come since the claim.
        if self.call(self.source.store.stat(&file.path))?.is_some() {
            return Ok(());
        }
        let Some(archive) = archive else { return self.delete_version(marker) };
        let fetched = self.source.fetch(marker)??;
        self.move_to(&join(archive, &marker.path[file.folder_length..]), &fetched, &fetched.hash()?)
    }

    /// A claimed or downloaded file that will not load makes way for the next upload of its name, once it is safe in the spool.
    fn set_aside(&mut self, file: &Candidate, kept_for: KeptFor) -> Result<()> {
        let fetched = self.source.fetch(&file.entry)??;
        self.spool.keep(file, &fetched, &fetched.hash()?, kept_for, self.source)?;
        self.look_again = true;
        self.delete_version(&file.entry)
    }
}
