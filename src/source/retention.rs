//! Whether a file that has loaded must stay in the source for now.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::Source;
use super::dates::reach;
use crate::config::{Duplicates, Job};
use crate::context::{Result, open_sink};
use crate::history::{History, current};
use crate::ledger::{Delivered, Fate, FileState, SinkState};
use crate::select::{Candidate, Window};
use crate::sink::{Delivery, Mode};
use crate::store::join;

/// An upload that has stood still for this long is over.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// So many earlier files tell how the sender ends its last line.
const ENDINGS_COMPARED: u64 = 3;

pub struct Retention<'a> {
    source: Source<'a>,
    /// By id, whether another job's sink still has its last load.
    intact_sinks: HashMap<i64, bool>,
}

/// The deliveries that the file may be, if it may go.
pub(super) fn loaded_as(history: &History, file: &Candidate) -> Result<Vec<Delivered>> {
    Ok(current(&history.latest_of(&file.url)?).filter(|last| last.fate != Fate::Unloaded).cloned().collect())
}

fn loads_each_copy(job: &Job) -> bool {
    job.policy.duplicates == Some(Duplicates::Load)
}

/// The path in `job`'s source of a file that has `path` in the `other`'s.
fn path_for(job: &Job, other: &Job, path: &str) -> Option<String> {
    let place = join(&other.source.identity, path);
    Some(place.strip_prefix(job.source.identity.trim_end_matches('/'))?.strip_prefix('/')?.to_owned())
}

impl<'a> Retention<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self { source, intact_sinks: HashMap::default() }
    }

    /// Why a file that has loaded must stay in the source for now, in words that follow "it stays".
    pub fn reason_to_stay(&mut self, history: &History, file: &Candidate) -> Result<Option<String>> {
        let loaded = loaded_as(history, file)?.into_iter().next();
        if loaded.as_ref().map_or(Ok(false), |loaded| self.may_be_paused(history, file, loaded))? {
            return Ok(Some("until it has not changed for an hour, as its last line may be unfinished".into()));
        }
        let noted = history.known.note(file).and_then(|note| note.hash.clone());
        let Some(hash) = noted.or(loaded.map(|loaded| loaded.delivery.hash)) else { return Ok(None) };
        Ok(self.awaited_job(history, &file.path, Some(&hash))?.map(|job| format!("until job {job} has loaded it")))
    }

    /// An upload that has paused leaves a last line without its line break. So do some senders, always.
    fn may_be_paused(&self, history: &History, file: &Candidate, loaded: &Delivered) -> Result<bool> {
        let is_vouched_for = file.marker_entry().is_some_and(|marker| marker.modified >= file.entry.modified);
        if !loaded.delivery.ends_mid_line
            || loaded.removed_copy.is_some()
            || is_vouched_for
            || self.source.is_download(&file.path)
        {
            return Ok(false);
        }
        // Without a note, it has the stamp that it loaded under.
        let since_load = history
            .listed_at
            .duration_since(loaded.loaded_at)
            .try_into()
            .ok()
            .filter(|_| history.known.note(file).is_none());
        if history.known.quiet_for(file, history.listed_at).max(since_load.unwrap_or_default()) >= LONGEST_PAUSE {
            return Ok(false);
        }
        let earlier = history.ledger.earlier_endings(history.sink.id, loaded, ENDINGS_COMPARED)?;
        Ok(earlier.is_empty() || earlier.contains(&false))
    }

    /// The job that still needs the file at this path, if one does. One that never changes needs no `hash`.
    pub(super) fn awaited_job(&mut self, history: &History, path: &str, hash: Option<&str>) -> Result<Option<&'a str>> {
        let envelope = self.source.store().envelope(path);
        for sibling in self.siblings() {
            let may_want = envelope.as_ref().is_none_or(|envelope| sibling.takes_message(envelope, history.job));
            if may_want && self.is_needed_by(history, sibling, path, hash)? {
                return Ok(Some(&sibling.name));
            }
        }
        let place = join(&history.job.source.identity, path);
        Ok(self.source.context.broken_siblings.iter().find(|job| job.may_need(&place)).map(|job| &*job.file_name))
    }

    fn siblings(&self) -> impl Iterator<Item = &'a Arc<Job>> + use<'a> {
        let own = self.source.job;
        self.source.context.siblings.iter().filter(move |job| job.path != own.path || job.is_fellow_of(own))
    }

    /// The deliveries of this file in the jobs that load each copy of it, with their sinks. Once this copy has gone, they
    /// must take the same bytes for another.
    pub(super) fn counted_elsewhere(&self, history: &History, path: &str, hash: &str) -> Result<Vec<(i64, Delivery)>> {
        let mut found = Vec::new();
        for job in self.siblings().filter(|job| loads_each_copy(job)) {
            let Some(path) = path_for(job, history.job, path) else { continue };
            let sink = history.ledger.sink(&job.sink_identity())?.id;
            let latest = history.ledger.latest_of(sink, &job.select.url(&path))?;
            found.extend(
                current(&latest).find(|last| last.delivery.hash == hash).map(|last| (sink, last.delivery.clone())),
            );
        }
        Ok(found)
    }

    fn is_needed_by(&mut self, history: &History, job: &Job, own_path: &str, hash: Option<&str>) -> Result<bool> {
        let Some(path) = &path_for(job, history.job, own_path) else { return Ok(false) };
        let (ledger, sink) = (history.ledger, history.ledger.sink(&job.sink_identity())?);
        let state = ledger.job(&job.name, &job.source_identity(), sink.id)?;
        let windows = [Window::until(history.listed_at, &job.select, &state), reach(job, &state, history.listed_at)];
        // A backfill or `run --at` may have brought this branch a date that no window has.
        let takes_it = job.is_fellow_of(history.job) && job.select.may_take(&job.select.url(path))
            || windows.into_iter().any(|window| job.select.takes(path, window));
        if job.policy.version.is_some() || !takes_it {
            return Ok(false);
        }
        let url = job.select.url(path);
        // That job is refused until it has a history of its own for the file.
        if sink.id == history.sink.id && url == history.job.select.url(own_path) {
            return Ok(true);
        }
        let is_settled = |state| matches!(state, FileState::Skipped | FileState::Duplicate | FileState::Ignored);
        let is_earlier_copy = |last: &Delivered| {
            loads_each_copy(job) && last.fate != Fate::Unloaded && last.removed_copy.as_deref() == Some("")
        };
        let has_it = current(&ledger.latest_of(sink.id, &url)?)
            .any(|last| hash.is_none_or(|hash| last.delivery.hash == hash) && !is_earlier_copy(last))
            || ledger
                .note(state.id, &url)?
                .is_some_and(|note| is_settled(note.state) && (hash.is_none() || note.hash.as_deref() == hash));
        Ok(!has_it || job.sink_options.mode == Mode::Snapshot || !self.is_intact(job, &sink))
    }

    /// A job whose sink has lost loads needs its files to fill it again. So may one whose sink does not answer.
    fn is_intact(&mut self, job: &Job, known: &SinkState) -> bool {
        let last_load =
            || open_sink(job, self.source.context, &self.source.fetcher.scratch).ok()?.load(known.last_load).ok()?;
        let ask = || known.last_load == 0 || last_load().is_some_and(|last| last.token == known.last_token);
        *self.intact_sinks.entry(known.id).or_insert_with(ask)
    }
}
