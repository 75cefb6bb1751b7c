//! The other machines that load the same job's files, as the shared ledger shows them.

use std::time::{Duration, Instant};

use crate::context::Result;
use crate::ledger::{Claim, Lease};
use crate::load::Loader;
use crate::run::overlap::Others;

/// A machine that dies in a commit keeps the others waiting for no longer than this.
const TURN: Duration = Duration::from_secs(3);
/// The one whose turn it is may itself be waiting, to alter a table that our staged rows have a lock on.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_millis(5);

pub(super) struct OtherNodes;

impl Others for OtherNodes {
    /// Taking turns spares the losers of a race from staging their rows again.
    fn wait_for_turn(loader: &Loader) -> Result<Option<Lease>> {
        let (name, started) = (format!("commit {}", loader.history.sink.id), Instant::now());
        loop {
            let turn = loader.history.ledger.take_lease(&name, 0, TURN)?;
            if turn.is_some() || started.elapsed() > LONGEST_WAIT {
                return Ok(turn);
            }
            loader.source.context.check_stop()?;
            std::thread::sleep((started.elapsed() / 8).clamp(LOOK_AGAIN, LOOK_AGAIN * 20));
        }
    }

    fn are_staging(loader: &Loader) -> Result<bool> {
        let (ledger, job) = (loader.history.ledger, loader.history.state.id);
        let is_staging = |claim: &Claim| !claim.is_own && !claim.is_done;
        Ok(ledger.round(job)?.is_some() || ledger.claims(job)?.iter().any(is_staging))
    }
}
