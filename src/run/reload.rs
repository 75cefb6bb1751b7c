//! Loads files afresh: those in the source as they are now, and the others from the bytes that loaded.

use foldhash::{HashMap, HashSet};
use regex::Regex;
use tracing::warn;

use super::logins::logging_in;
use super::poll::poll;
use super::session::{Access, Session, run_as};
use crate::config::{Job, OnChange};
use crate::context::{Context, Error, Report, Request, Result};
use crate::diagnostic::{Code, Diagnostic};
use crate::history::History;
use crate::ledger::{By, Delivered, Fate, FileState, Owner};
use crate::load;
use crate::select::{Candidate, Narrowing, Standing};
use crate::sink::Mode;
use crate::source::{Dates, Detail};
use crate::values::counted;

/// Makes all of the job's rows afresh.
pub fn rebuild(job: &Job, context: &Context) -> Report {
    in_session(job, context, |session| {
        let all = session.history.live_deliveries()?;
        check_leaves_none_out(&session.history, all.len() as u64)?;
        rebuild_some(session, all, Request { wait: true, ..Request::default() })?;
        // They were judged beside the earlier rows and types.
        session.history.forget_held();
        // Earlier rejects have in the clear what the job hides now.
        let are_in_spool = job.hides_values() && job.rejects.is_none();
        for name in session.history.state.former_names.iter().chain([&job.name]).filter(|_| are_in_spool) {
            session.writer.sink.withdraw_rejects(name)?;
        }
        Ok(())
    })
}

/// Rows that stay as they are must not pass for rebuilt.
fn check_leaves_none_out(history: &History, chosen: u64) -> Result<()> {
    let own = history.own().map_or(0, |own| own.files);
    if own > chosen {
        warn!(
            "{} that other values of a parameter select will not be rebuilt",
            counted((own - chosen) as usize, "file")
        );
    }
    let is_elsewhere = |other: &&Owner| other.files > 0 && other.name == history.job.name;
    match history.others().find(is_elsewhere).filter(|_| chosen == 0) {
        Some(other) => Err(Error::refused(
            format!("the job's rows in the sink came from another source, {}", other.source),
            "if the source has moved, set [source] id to its earlier URL",
        )),
        None => Ok(()),
    }
}

/// Rebuilds the deliveries whose names match, and loads the held files that do.
pub fn reload_matching(job: &Job, context: &Context, names: &Regex, request: Request) -> Report {
    in_session(job, context, |session| {
        let mut held = files_by_url(session, request)?;
        // One that an edit of the job has made due again counts too.
        let is_held =
            |file: &Candidate| session.history.known.note(file).is_some_and(|note| note.state == FileState::Held);
        held.retain(|_, file| names.is_match(&file.path) && is_held(file));
        // Where deliveries pile up under one name, a held file is the next of them, and corrects none.
        let are_corrections = job.policy.on_change != OnChange::Append || job.sink_options.mode == Mode::Snapshot;
        let mut loaded = session.history.live_deliveries()?;
        loaded.retain(|Delivered { delivery, .. }| {
            names.is_match(job.select.name(&delivery.url)) && !(are_corrections && held.contains_key(&delivery.url))
        });
        if held.is_empty() && loaded.is_empty() {
            let cause = "the regex matches the whole name of no file that has rows in the sink or is held";
            return Err(Error::refused(cause, "`ingestd files` lists the files and their states"));
        }
        reload_some(session, loaded, request)?;
        held.keys().for_each(|url| session.history.forget_verdict(url));
        match are_corrections {
            _ if held.is_empty() => Ok(()),
            true => reload_listed(session, held.into_keys().collect(), request),
            false => poll(session, request),
        }
    })
}

fn in_session(job: &Job, context: &Context, work: impl Fn(&mut Session) -> Result<()>) -> Report {
    run_as(job, context, Access::Write, |session| {
        logging_in(session, |session| session.catch_up().and_then(|()| work(session)))
    })
}

pub(super) fn refusal(job: &Job, url: &str, why: &str) -> Error {
    Error::refused(format!("{} {why}", job.select.name(url)), "`ingestd files` lists the files and their states")
}

/// The job's files in the source, by URL.
pub(super) fn files_by_url(session: &mut Session, request: Request) -> Result<HashMap<String, Candidate>> {
    let window = Dates::new(&session.history, session.source.time, request).window;
    let listing = session.source.list(&mut session.history, window, Narrowing::Dates, Detail::AllFiles)?;
    Ok(listing.candidates.into_iter().map(|file| (file.url.clone(), file)).collect())
}

/// An operator has named these, and so accepts it if they shrink.
fn reload_some(session: &mut Session, chosen: Vec<Delivered>, request: Request) -> Result<()> {
    // A snapshot is made from the files as they are now, and those may not be the ones that were meant.
    let named = chosen.iter().filter(|_| session.job.sink_options.mode != Mode::Snapshot);
    session.history.reloading = named.map(|own| own.delivery.url.clone()).collect();
    let rebuilt = rebuild_some(session, chosen, request);
    session.history.reloading.clear();
    rebuilt
}

fn rebuild_some(session: &mut Session, chosen: Vec<Delivered>, request: Request) -> Result<()> {
    let Session { job, history, .. } = session;
    let is_all = history.own().is_some_and(|own| own.files == chosen.len() as u64);
    if chosen.is_empty() {
        Ok(())
    } else if job.policy.version.is_some() {
        Err(Error::refused("the job is pinned to a kept copy", "remove [source] version"))
    } else if job.sink_options.mode == Mode::Snapshot {
        // It is written again whenever its settings differ from the last one's.
        let last_load = history.sink.last_load;
        history.state.snapshot_settings = Some(String::new());
        poll(session, request)?;
        match session.history.sink.last_load > last_load || !session.report.held.is_empty() {
            true => Ok(()),
            false => Err(Error::refused("the snapshot has not been written again", "put its files back in the source")),
        }
    } else if job.sink_options.mode.is_keyed() && !is_all {
        Err(only_as_a_whole())
    } else {
        load::rebuild(&mut session.loader(), chosen, Vec::new())
    }
}

fn only_as_a_whole() -> Error {
    let cause = "the rows of these files depend on those of the files before and after them";
    Error::Refused(Diagnostic::new(Code::Refused, cause).instruct("load all of them afresh with `ingestd rebuild`"))
}

pub(super) fn reload(session: &mut Session, urls: Vec<String>, request: Request) -> Result<()> {
    let (files, mode) = (files_by_url(session, request)?, session.job.sink_options.mode);
    let (listed, others): (HashSet<_>, HashSet<_>) = urls.into_iter().partition(|url| files.contains_key(url));
    let mut moved =
        if others.is_empty() || mode == Mode::Snapshot { Vec::new() } else { session.history.live_deliveries()? };
    moved.retain(|own| others.contains(&own.delivery.url));
    let found = HashSet::from_iter(moved.iter().map(|own| &own.delivery.url));
    if let Some(url) = others.iter().find(|url| !found.contains(url)) {
        let why =
            "is not among the job's files in the source (`--at` reaches other dates, and `ingestd replay` a kept copy)";
        return Err(refusal(session.job, url, why));
    }
    for url in listed.iter().filter(|_| mode == Mode::History && !session.job.has_dated_history()) {
        // It would become the newest version of its rows.
        if session.history.standing(&files[url]) == Standing::Done(FileState::Delivered) && has_rows(session, url)? {
            return Err(only_as_a_whole());
        }
    }
    reload_some(session, moved, request)?;
    if listed.is_empty() { Ok(()) } else { reload_listed(session, listed, request) }
}

fn reload_listed(session: &mut Session, urls: HashSet<String>, request: Request) -> Result<()> {
    urls.iter().for_each(|url| session.history.forget_verdict(url));
    // The files of a snapshot that has shrunk are held together.
    if session.history.state.shrunk_snapshot.is_some() {
        session.history.forget_held();
    }
    session.history.reloading = urls;
    poll(session, request)
}

/// Not if it was unloaded, or replaced by another.
fn has_rows(session: &Session, url: &str) -> Result<bool> {
    Ok(session.history.latest_of(url)?.iter().any(|old| old.fate == Fate::Live))
}

/// Rebuilds the deliveries of these dates that have left the source, and gives the URLs of those that are still there.
pub(super) fn start_reloading_dates(session: &mut Session, request: Request) -> Result<HashSet<String>> {
    session.catch_up()?;
    let (job, files, mut urls) = (session.job, files_by_url(session, request)?, HashSet::default());
    let recognise = job.select.recogniser(Dates::new(&session.history, session.source.time, request).window);
    let mut loaded = session.history.live_deliveries()?;
    loaded.retain(|own| job.select.path(&own.delivery.url).and_then(&recognise).is_some());
    // Each file of a history is a step in time, so none can be loaded in its own place.
    if job.sink_options.mode == Mode::History {
        return reload_some(session, loaded, request).map(|()| urls);
    }
    loaded.retain(|own| !files.contains_key(&own.delivery.url));
    session.history.ledger.read_ahead(session.history.sink.id, By::Url, files.keys())?;
    for url in files.into_keys() {
        urls.extend(has_rows(session, &url)?.then_some(url));
    }
    reload_some(session, loaded, request).map(|()| urls)
}
