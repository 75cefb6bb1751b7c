//! What an operator can do about a file.

use foldhash::HashSet;

use super::arrivals::Arrivals;
use super::logins::logging_in;
use super::poll::poll;
use super::reload::{files_by_url, refusal, reload};
use super::session::{Access, Session, run_as};
use crate::config::Job;
use crate::context::{Context, Error, Report, Request, Result};
use crate::ledger::{FileNote, FileState, KeptFor};
use crate::load::rebuild;
use crate::select::{Candidate, Standing};
use crate::sink::{Memory, Mode, Removal, Removed};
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
    run_as(job, context, Access::Write, |session| {
        logging_in(session, |session| {
            session.accepts_losses |= action == Action::Resync;
            session.catch_up()?;
            session.confined_to = request.is_confined.then(|| subjects(session, &urls));
            match action {
                Action::Retry => retry(session, &urls, request),
                Action::Skip => {
                    let files = files_by_url(session, request)?;
                    urls.iter().try_for_each(|url| skip(session, url, files.get(url)))
                }
                Action::Unload => unload(session, &urls),
                Action::Reload => reload(session, urls, request),
                Action::Resync => poll(session, request),
            }
        })
    })
}

/// The files that an action is about: those that it names, or else the held ones.
fn subjects(session: &Session, urls: &[String]) -> HashSet<String> {
    let held = session.history.known.notes.iter().filter(|(_, note)| urls.is_empty() && note.state == FileState::Held);
    urls.iter().chain(held.map(|(url, _)| url)).cloned().collect()
}

/// Makes the job forget its columns, so that its next load decides them afresh.
pub fn reset_schema(job: &Job, context: &Context) -> Report {
    run_as(job, context, Access::Write, |session| {
        session.catch_up()?;
        if session.history.has_no_columns() || job.sink_options.mode == Mode::Snapshot {
            return Ok(());
        }
        let load = session.writer.next_load(&session.history, Memory::default());
        session.loader().committer().commit_without_rows(load, Vec::new())?;
        session.history.forget_held();
        Ok(())
    })
}

fn retry(session: &mut Session, urls: &[String], request: Request) -> Result<()> {
    for url in urls {
        if !session
            .history
            .known
            .notes
            .get(url)
            .is_some_and(|note| matches!(note.state, FileState::Held | FileState::Skipped))
        {
            return Err(refusal(session.job, url, "is neither held nor skipped"));
        }
        session.history.forget_verdict(url);
    }
    if urls.is_empty() {
        session.history.forget_held();
    }
    poll(session, request)
}

fn skip(session: &mut Session, url: &str, file: Option<&Candidate>) -> Result<()> {
    let copies: Vec<_> = session
        .source
        .spool
        .versions(Some(url))?
        .into_iter()
        .filter(|version| version.kept_for == KeptFor::Held)
        .collect();
    let file = file.filter(|file| session.history.standing(file) != Standing::Done(FileState::Delivered));
    if file.is_none() && copies.is_empty() {
        return Err(refusal(
            session.job,
            url,
            if !session.history.latest_of(url)?.is_empty() {
                "has loaded, and `ingestd unload` takes it out"
            } else {
                "is not among the job's files"
            },
        ));
    }
    if let Some(file) = file {
        // A file that cannot be fetched is dismissed until its stamp changes.
        let hash = match session.source.fetcher.fetch(&file.entry)?.and_then(|fetched| fetched.hash()) {
            Err(StoreError::Refused(_)) => None,
            hashed => Some(hashed?),
        };
        session.history.set_note(
            url,
            Some(FileNote { hash, ..FileNote::new(FileState::Skipped, &file.stamp(), session.history.listed_at) }),
        );
    }
    copies.iter().try_for_each(|copy| session.source.spool.release(url, &copy.hash))
}

fn unload(session: &mut Session, urls: &[String]) -> Result<()> {
    if session.job.sink_options.mode == Mode::Snapshot {
        return Err(Error::refused(
            "a snapshot follows its files",
            "remove the file from the source, or leave it out with [source] match",
        ));
    }
    let mut removed = Vec::new();
    for url in urls {
        let before = removed.len();
        removed.extend(session.history.ledger.live_of(session.history.sink.id, url)?);
        if removed.len() == before {
            let why = "has no rows in the sink (`ingestd skip` keeps a file out that has yet to load)";
            return Err(refusal(session.job, url, why));
        }
    }
    removed.sort_by_key(|old| old.id);
    removed.dedup();
    if session.job.sink_options.mode == Mode::History && session.history.files_in_sink() > removed.len() as u64 {
        // The versions that these files have closed must open again.
        let mut others = session.history.live_deliveries()?;
        others.retain(|other| removed.binary_search_by_key(&other.delivery.id, |old| old.id).is_err());
        rebuild(&mut session.loader(), others, removed)?;
        return Arrivals::of(session).unload(urls);
    }
    // A job that has loaded nothing may unload the files of one that is gone. An empty memory would be a reset.
    let memory = match session.history.has_no_columns() {
        true => session
            .writer
            .last_known_load(&session.history)?
            .map(|last| Memory { schema: last.memory.output(), ..Memory::default() })
            .unwrap_or_default(),
        false => session.history.columns.own.clone(),
    };
    let mut load = session.writer.next_load(&session.history, memory);
    load.removed = removed.iter().map(|old| Removed { id: old.id, why: Removal::Unloaded }).collect();
    session.loader().committer().commit_without_rows(load, removed)?;
    Arrivals::of(session).unload(urls)
}
