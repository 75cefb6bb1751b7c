//! Machines load the new files of one `append` job side by side, each a claimed batch at a time.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tracing::{debug, info};

use super::nodes::OtherNodes;
use crate::config::Job;
use crate::context::{Request, Result};
use crate::ledger::{Claim, LedgerError};
use crate::load::{Append, FIRST_LOAD_FILES, LOAD_BYTES, LOAD_FILES, Loader, Step, next_batch};
use crate::run::logins::logging_in;
use crate::run::overlap::{commit_among_others, take_in_new_loads};
use crate::run::session::Session;
use crate::select::{Candidate, Listing, Narrowing, Standing};
use crate::sink::Mode;
use crate::source::{Dates, Detail, sort_out};
use crate::values::counted;

/// Fewer files than this are shared only if they are too large for one load.
const FEW_FILES: usize = 32;
const FIRST_CLAIM: usize = 16;
const LEAST_CLAIM: usize = 8;
/// Claims start short, while help is on its way, and grow until a commit's cost is small beside them.
const SHORTEST_CLAIM: Duration = Duration::from_secs(1);
const LONGEST_CLAIM: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// Whether the order of the job's new files decides nothing, and another machine can fetch the very same bytes.
pub fn is_possible(job: &Job) -> bool {
    job.sink_options.mode == Mode::Append
        && job.select.identity.is_empty()
        && job.policy.version.is_none()
        && !job.is_query()
}

fn append(loader: &mut Loader, due: Vec<&Candidate>) -> Result<Step> {
    Append::new(loader, false).run(due)
}

/// Loads the new files together with any machine that comes to help, and then the rest alone. Gives the number of files
/// that are left for another look.
pub fn lead(session: &mut Session, listing: &Listing, dates: &Dates, due: Vec<&Candidate>) -> Result<usize> {
    let mut loader = session.loader();
    let had_help = load_round(&mut loader, due)?;
    let deferred = loader.setbacks.deferred;
    if !had_help {
        return Ok(deferred);
    }
    // What the others have held or could not fetch is this poll's to report.
    session.report.start_look();
    session.catch_up()?;
    session.history.look_up(&Vec::from_iter(listing.candidates.iter().map(|file| file.url.as_str())))?;
    let rest = sort_out(&mut session.history, listing, dates, &mut session.report)?;
    let mut loader = session.loader();
    append(&mut loader, rest).map(|_| deferred + loader.setbacks.deferred)
}

/// Says whether other machines have taken part, in which case the files that are not new are still to load.
fn load_round(loader: &mut Loader, mut due: Vec<&Candidate>) -> Result<bool> {
    // The files of a first load decide the types together.
    while loader.history.has_no_columns() && !due.is_empty() {
        let rest = due.split_off(due.len().min(FIRST_LOAD_FILES));
        if append(loader, std::mem::replace(&mut due, rest))? == Step::StartOver || loader.report.unfinished {
            return Ok(false);
        }
    }
    let (known, new): (Vec<_>, Vec<_>) = due.iter().copied().partition(|file| loader.history.has_delivered(&file.url));
    let bytes = new.iter().map(|file| file.entry.size).sum();
    if new.len() < 2
        || (new.len() < FEW_FILES && bytes <= LOAD_BYTES)
        || !loader.writer.sink.allows_several_writers()?
    {
        return append(loader, due).map(|_| false);
    }
    if !loader.may_load(bytes) {
        return Ok(false);
    }
    let ledger = loader.history.ledger;
    let round = ledger.open_round(loader.history.state.id)?;
    let loaded = load_claims(loader, &new, &round, true);
    let closed = ledger.close_round(&round);
    let had_help = loaded.and_then(|had_help| Ok(closed.map(|()| had_help)?))?;
    match (loader.report.unfinished, had_help) {
        (true, _) => Ok(false),
        (false, true) => take_in_new_loads(loader).map(|_| true),
        (false, false) => append(loader, known).map(|_| false),
    }
}

/// Loads files for another machine's poll, and leaves all else to that one.
pub fn help(session: &mut Session, round: &str) -> Result<()> {
    logging_in(session, Session::catch_up)?;
    let Session { job, source, history, .. } = session;
    if !is_possible(job) || history.has_no_columns() {
        return Ok(());
    }
    let window = Dates::new(history, source.time, Request::default()).window;
    let listing = source.list(history, window, Narrowing::Dates, Detail::OpenFiles)?;
    let is_due = |file: &&Candidate| {
        !history.has_delivered(&file.url)
            && file.entry.unreadable.is_none()
            && history.standing(file) == Standing::Due
            && history.ledger.can_hold(&file.url)
    };
    let new: Vec<_> = listing.candidates.iter().filter(is_due).collect();
    debug!("helping with {}", counted(new.len(), "file"));
    load_claims(&mut session.loader(), &new, round, false).map(drop)
}

/// The one that `leads` waits for all claims, and takes over those of dead machines. Says whether others had any.
fn load_claims(loader: &mut Loader, files: &[&Candidate], round: &str, leads: bool) -> Result<bool> {
    let (job, mut most, mut had_help, mut has_waited) = (loader.history.state.id, FIRST_CLAIM, false, false);
    while !loader.gives_way() && (leads || loader.history.ledger.round(job)?.is_some_and(|open| open == round)) {
        loader.source.context.check_stop()?;
        let (mut batch, mut is_last, mut others) = (&files[..0], true, 0);
        loader.history.ledger.claim(job, |claims| {
            had_help |= claims.iter().any(|claim| !claim.is_own);
            others = claims.iter().filter(|claim| !claim.is_done).count();
            let free = unclaimed(files, claims);
            let count: usize = free.iter().map(Range::len).sum();
            let fair = if others == 0 { count } else { (count / (others + 1)).max(LEAST_CLAIM) };
            let first = &files[free.first()?.clone()];
            batch =
                &first[..next_batch(loader, &mut first.iter().copied().take(most.min(fair)).cloned().peekable()).len()];
            is_last = batch.len() == count;
            Some((&*batch.first()?.path, &*batch.last()?.path))
        })?;
        if is_last && (leads || !batch.is_empty()) {
            loader.history.ledger.close_round(round)?;
        }
        if !batch.is_empty() {
            let started = Instant::now();
            let step = load_claim(loader, batch, leads)?;
            if step == Step::StartOver {
                return Ok(had_help);
            }
            let took = started.elapsed();
            let in_time = batch.len() as f64 * (took * 3).clamp(SHORTEST_CLAIM, LONGEST_CLAIM).div_duration_f64(took);
            most = (in_time as usize).clamp(LEAST_CLAIM, LOAD_FILES);
        } else if leads && others > 0 {
            if !std::mem::replace(&mut has_waited, true) {
                info!("waiting for {} to finish", counted(others, "other node"));
            }
            std::thread::sleep(LOOK_AGAIN);
        } else {
            break;
        }
        if loader.report.unfinished {
            break;
        }
    }
    Ok(had_help)
}

fn load_claim(loader: &mut Loader, batch: &[&Candidate], leads: bool) -> Result<Step> {
    let (ledger, job) = (loader.history.ledger, loader.history.state.id);
    if !leads {
        loader
            .source
            .context
            .progress
            .total
            .fetch_add(batch.iter().map(|file| file.entry.size).sum(), Ordering::Relaxed);
    }
    // A dead machine may have committed these files before it could say so.
    let loaded = take_in_new_loads(loader).and_then(|_| {
        let new = batch.iter().copied().filter(|file| !loader.history.has_delivered(&file.url)).collect();
        let step = Append::new(loader, false).committing_with(commit_among_others::<OtherNodes>).run(new)?;
        loader.history.save_notes().map(|()| step)
    });
    let is_done = matches!(loaded, Ok(Step::Continue)) && !loader.report.unfinished;
    let ended = if is_done { ledger.finish_claim(job) } else { ledger.give_up_claim(job) };
    // Whoever has taken over may have swept away what we had staged, and that is not the cause to report.
    if loaded.is_err()
        && let Err(lost @ LedgerError::LeaseLost) = ledger.check_lease()
    {
        return Err(lost.into());
    }
    loaded.and_then(|step| Ok(ended.map(|()| step)?))
}

/// The stretches of `files` that lie between the claims. Both are in the order of their paths.
fn unclaimed(files: &[&Candidate], claims: &[Claim]) -> Vec<Range<usize>> {
    let (mut free, mut start) = (Vec::new(), 0);
    for claim in claims {
        free.push(start..files.partition_point(|file| file.path < claim.first));
        start = start.max(files.partition_point(|file| file.path <= claim.last));
    }
    free.push(start..files.len());
    free.retain(|range| !range.is_empty());
    free
}
