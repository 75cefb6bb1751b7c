//! Machines load the new files of one `append` job side by side, each a claimed batch at a time.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tracing::{debug, info};

use super::append::{FIRST_LOAD_FILES, LOAD_BYTES, LOAD_FILES};
use super::cluster::LOOK_AGAIN;
use super::session::Session;
use super::{Request, Result};
use crate::ledger::{Claim, LedgerError};
use crate::select::{Candidate, Listing, Narrowing, Standing};
use crate::sink::Mode;
use crate::values::counted;

/// Fewer files than this are shared only if they are too large for one load.
const FEW_FILES: usize = 32;
const FIRST_CLAIM: usize = 16;
const LEAST_CLAIM: usize = 8;
/// Claims start short, while help is on its way, and grow until a commit's cost is small beside them.
const SHORTEST_CLAIM: Duration = Duration::from_secs(1);
const LONGEST_CLAIM: Duration = Duration::from_secs(10);

impl Session<'_> {
    /// Whether the order of its new files decides nothing.
    fn may_share(&self, request: Request) -> bool {
        self.ledger.is_shared()
            && request.other_window().is_none()
            && self.job.sink_options.mode == Mode::Append
            && self.job.select.identity.is_empty()
            && self.job.policy.version.is_none()
    }

    fn is_new(&self, file: &Candidate) -> bool {
        !self.known.deliveries.contains_key(&file.url)
    }

    /// Loads the new files together with any machine that comes to help, and then the rest alone.
    pub fn append_with_help(&mut self, listing: &Listing, mut due: Vec<&Candidate>, request: Request) -> Result<()> {
        if !self.may_share(request) {
            return self.append(due, request);
        }
        // The files of a first load decide the types together.
        while self.memory.schema.columns.is_empty() && !due.is_empty() && !self.report.unfinished {
            let rest = due.split_off(due.len().min(FIRST_LOAD_FILES));
            self.append(std::mem::replace(&mut due, rest), request)?;
        }
        if self.report.unfinished {
            return Ok(());
        }
        let (new, known): (Vec<_>, Vec<_>) = due.iter().copied().partition(|file| self.is_new(file));
        let bytes = new.iter().map(|file| file.entry.size).sum();
        if new.len() < 2 || (new.len() < FEW_FILES && bytes <= LOAD_BYTES) || !self.sink.allows_several_writers()? {
            return self.append(due, request);
        }
        if !self.may_load(bytes) {
            return Ok(());
        }
        let round = self.ledger.open_round(self.state.id)?;
        let loaded = self.load_claims(&new, &round, true);
        let closed = self.ledger.close_round(&round);
        let had_help = loaded.and_then(|had_help| Ok(closed.map(|()| had_help)?))?;
        if self.report.unfinished || !had_help {
            return if self.report.unfinished { Ok(()) } else { self.append(known, request) };
        }
        // What the others have held or could not fetch is this poll's to report.
        self.take_in_new_loads()?;
        self.start_look()?;
        let rest = self.sort_out(listing, request)?;
        self.append(rest, request)
    }

    /// Loads files for another machine's poll, and leaves all else to that one.
    pub fn help(&mut self, round: &str) -> Result<()> {
        let request = Request::default();
        self.logging_in(Self::catch_up)?;
        if !self.may_share(request) || self.memory.schema.columns.is_empty() {
            return Ok(());
        }
        let listing = self.list_with(self.window(request), Narrowing::Dates)?;
        let is_due = |file: &&Candidate| {
            self.is_new(file)
                && file.entry.unreadable.is_none()
                && self.standing(file) == Standing::Due
                && self.ledger.can_hold(&file.url)
        };
        let new: Vec<_> = listing.candidates.iter().filter(is_due).collect();
        debug!("helping with {}", counted(new.len(), "file"));
        self.load_claims(&new, round, false).map(drop)
    }

    /// The one that `leads` waits for all claims, and takes over those of dead machines. Says whether others had any.
    fn load_claims(&mut self, files: &[&Candidate], round: &str, leads: bool) -> Result<bool> {
        let (job, mut most, mut had_help, mut has_waited) = (self.state.id, FIRST_CLAIM, false, false);
        while !self.gives_way() && (leads || self.ledger.round(job)?.is_some_and(|open| open == round)) {
            self.context.check_stop()?;
            let (mut batch, mut is_last, mut others) = (&files[..0], true, 0);
            self.ledger.claim(job, |claims| {
                had_help |= claims.iter().any(|claim| !claim.is_own);
                others = claims.iter().filter(|claim| !claim.is_done).count();
                let free = unclaimed(files, claims);
                let count: usize = free.iter().map(Range::len).sum();
                let fair = if others == 0 { count } else { (count / (others + 1)).max(LEAST_CLAIM) };
                let first = &files[free.first()?.clone()];
                batch = &first
                    [..self.next_batch(&mut first.iter().copied().take(most.min(fair)).cloned().peekable()).len()];
                is_last = batch.len() == count;
                Some((&*batch.first()?.path, &*batch.last()?.path))
            })?;
            if is_last && (leads || !batch.is_empty()) {
                self.ledger.close_round(round)?;
            }
            if !batch.is_empty() {
                let started = Instant::now();
                self.load_claim(batch, leads)?;
                let took = started.elapsed();
                let in_time =
                    batch.len() as f64 * (took * 3).clamp(SHORTEST_CLAIM, LONGEST_CLAIM).div_duration_f64(took);
                most = (in_time as usize).clamp(LEAST_CLAIM, LOAD_FILES);
            } else if leads && others > 0 {
                if !std::mem::replace(&mut has_waited, true) {
                    info!("waiting for {} to finish", counted(others, "other node"));
                }
                std::thread::sleep(LOOK_AGAIN * 2);
            } else {
                break;
            }
            if self.report.unfinished {
                break;
            }
        }
        Ok(had_help)
    }

    fn load_claim(&mut self, batch: &[&Candidate], leads: bool) -> Result<()> {
        if !leads {
            self.context.progress.total.fetch_add(batch.iter().map(|file| file.entry.size).sum(), Ordering::Relaxed);
        }
        self.is_sharing = true;
        // A dead machine may have committed these files before it could say so.
        let loaded = self.take_in_new_loads().and_then(|_| {
            self.append(batch.iter().copied().filter(|file| self.is_new(file)).collect(), Request::default())?;
            self.save_notes()
        });
        self.is_sharing = false;
        let ended = match loaded.is_ok() && !self.report.unfinished {
            true => self.ledger.finish_claim(self.state.id),
            false => self.ledger.give_up_claim(self.state.id),
        };
        // Whoever has taken over may have swept away what we had staged, and that is not the cause to report.
        if loaded.is_err()
            && let Err(lost @ LedgerError::LeaseLost) = self.ledger.check_lease()
        {
            return Err(lost.into());
        }
        loaded.and(ended.map_err(Into::into))
    }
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
