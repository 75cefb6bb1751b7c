//! What an operator can do about a file.

use foldhash::{HashMap, HashSet};

use super::commit::Staging;
use super::poll::run_with;
use super::session::Session;
use super::{Context, Error, Report, Request, Result};
use crate::config::Job;
use crate::ledger::{By, Fate, FileNote, FileState, KeptFor};
use crate::select::{Candidate, Narrowing};
use crate::sink::{Delivery, Load, Memory, Mode, Removal, Removed};
use crate::store::StoreError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Try held or skipped files again; all held ones if none is named.
    Retry,
    /// Dismiss files until their bytes change.
    Skip,
    /// Take files' rows out of the sink.
    Unload,
    /// Load files afresh, in place of their rows.
    Reload,
    /// Go on from what the sink has, although it has lost loads.
    Resync,
}

/// Files are named as `files` shows them, or by their URL.
pub fn act(job: &Job, context: &Context, action: Action, names: &[String], request: Request) -> Report {
    let url = |name: &String| if job.select.path(name).is_some() { name.clone() } else { job.select.url(name) };
    let urls: Vec<_> = names.iter().map(url).collect();
    run_with(job, context, |session| {
        session.logging_in(|session| {
            session.accepts_losses |= action == Action::Resync;
            session.catch_up()?;
            match action {
                Action::Retry => session.retry(&urls, request),
                Action::Skip => {
                    let files = session.files_by_url(request)?;
                    urls.iter().try_for_each(|url| session.skip(url, files.get(url)))
                }
                Action::Unload => session.unload(&urls),
                Action::Reload => session.reload(urls, request),
                Action::Resync => session.poll(request),
            }
        })
    })
}

/// Makes the job forget its columns, so that its next load decides them afresh.
pub fn reset_schema(job: &Job, context: &Context) -> Report {
    run_with(job, context, |session| {
        session.catch_up()?;
        if session.memory.schema.columns.is_empty() || job.sink_options.mode == Mode::Snapshot {
            return Ok(());
        }
        session.commit_without_rows(session.next_load(Memory::default()), &[])?;
        session.forget_held();
        Ok(())
    })
}

impl Session<'_> {
    fn commit_without_rows(&mut self, mut load: Load, removed: &[Delivery]) -> Result<()> {
        let staging = Staging::new(self.sink.stage(load.number, load.memory.output().arrow())?);
        self.commit_load(staging, &mut load, removed, String::new(), |session, ids| {
            session.stage_with_overlapping(ids, &mut [], &session.reader()?.guess(&mut [])?)
        })
    }

    fn refusal(&self, url: &str, why: &str) -> Error {
        Error::refused(format!("{} {why}", self.short_name(url)), "`ingestd files` lists the files and their states")
    }

    /// The job's files in the source, by URL.
    fn files_by_url(&mut self, request: Request) -> Result<HashMap<String, Candidate>> {
        let listing = self.list_with(self.window(request), Narrowing::Dates)?;
        Ok(listing.candidates.into_iter().map(|file| (file.url.clone(), file)).collect())
    }

    /// The files in the source that have rows in the sink: not those that were unloaded, or replaced by others.
    pub fn files_with_rows(&mut self, request: Request) -> Result<HashSet<String>> {
        self.catch_up()?;
        let (sink, files, mut urls) = (self.sink_state.id, self.files_by_url(request)?, HashSet::default());
        self.ledger.read_ahead(sink, By::Url, files.keys())?;
        for url in files.into_keys() {
            let has_rows = self.ledger.deliveries_of(sink, &url)?.iter().any(|old| old.fate == Fate::Live);
            urls.extend(has_rows.then_some(url));
        }
        Ok(urls)
    }

    /// Keeps the clock that settling goes by.
    fn forget_verdict(&mut self, url: &str) {
        let seen = self.known.notes.get(url).map(|note| FileNote::new(FileState::Seen, &note.stamp, note.since));
        self.set_note(url, seen);
    }

    pub fn forget_held(&mut self) {
        let held: Vec<_> = self
            .known
            .notes
            .iter()
            .filter(|(_, note)| note.state == FileState::Held)
            .map(|(url, _)| url.clone())
            .collect();
        held.iter().for_each(|url| self.forget_verdict(url));
    }

    fn retry(&mut self, urls: &[String], request: Request) -> Result<()> {
        for url in urls {
            if !self.known.notes.get(url).is_some_and(|note| matches!(note.state, FileState::Held | FileState::Skipped))
            {
                return Err(self.refusal(url, "is neither held nor skipped"));
            }
            self.forget_verdict(url);
        }
        if urls.is_empty() {
            self.forget_held();
        }
        self.poll(request)
    }

    fn skip(&mut self, url: &str, file: Option<&Candidate>) -> Result<()> {
        let copies: Vec<_> =
            self.spool.versions(Some(url))?.into_iter().filter(|version| version.kept_for == KeptFor::Held).collect();
        let file = file.filter(|file| self.standing(file) != crate::select::Standing::Done(FileState::Delivered));
        if file.is_none() && copies.is_empty() {
            return Err(self.refusal(
                url,
                if self.known.deliveries.contains_key(url) {
                    "has loaded, and `ingestd unload` takes it out"
                } else {
                    "is not among the job's files"
                },
            ));
        }
        if let Some(file) = file {
            // A file that cannot be fetched is dismissed until its stamp changes.
            let hash = match self.source.fetch(&file.entry)?.and_then(|fetched| fetched.hash()) {
                Err(StoreError::Refused(_) | StoreError::Diagnosed(_)) => None,
                hashed => Some(hashed?),
            };
            self.set_note(
                url,
                Some(FileNote { hash, ..FileNote::new(FileState::Skipped, &file.stamp(), self.listed_at) }),
            );
        }
        copies.iter().try_for_each(|copy| self.spool.release(url, &copy.hash))
    }

    fn unload(&mut self, urls: &[String]) -> Result<()> {
        if self.job.sink_options.mode == Mode::Snapshot {
            return Err(Error::refused(
                "a snapshot follows its files",
                "remove the file from the source, or leave it out with [source] match",
            ));
        }
        let mut removed = Vec::new();
        for url in urls {
            let before = removed.len();
            removed.extend(
                self.ledger
                    .deliveries_of(self.sink_state.id, url)?
                    .into_iter()
                    .filter(|old| old.fate == Fate::Live)
                    .map(|old| old.delivery),
            );
            if removed.len() == before {
                return Err(self.refusal(url, "has no rows in the sink"));
            }
        }
        removed.sort_by_key(|old| old.id);
        removed.dedup();
        let mut load = self.next_load(self.memory.clone());
        load.removed = removed.iter().map(|old| Removed { id: old.id, why: Removal::Unloaded }).collect();
        self.commit_without_rows(load, &removed)?;
        self.unload_arrivals(urls)
    }

    fn reload(&mut self, urls: Vec<String>, request: Request) -> Result<()> {
        let files = self.files_by_url(request)?;
        for url in &urls {
            if !files.contains_key(url) {
                return Err(self.refusal(url, "is not among the job's files in the source (`--at` reaches other dates, and `ingestd replay` a kept copy)"));
            }
            self.forget_verdict(url);
        }
        // The files of a snapshot that has shrunk are held together.
        if self.state.shrunk_snapshot.is_some() {
            self.forget_held();
        }
        self.reloading = urls.into_iter().collect();
        self.poll(request)
    }
}
