//! The race for a load's number. Each number gets one record, and the token in it says whose load that is.

use super::{Load, Result, SinkError};
use crate::store::StoreError;

/// Whether `load` is committed, given the record that is `stored` under its number. A rival's record is `LostRace`.
pub fn has_committed(load: &Load, stored: Option<Load>) -> Result<bool> {
    match stored {
        Some(winner) if winner.token != load.token => Err(SinkError::LostRace),
        winner => Ok(winner.is_some()),
    }
}

/// The outcome of a commit that ended in `error`. It took place if only its reply was lost. The error stands only if
/// no load has the number, since a rival's commit may have caused it.
pub fn settle(load: &Load, stored: Option<Load>, error: SinkError) -> Result<()> {
    if has_committed(load, stored)? { Ok(()) } else { Err(error) }
}

/// Whether a rival may have caused this error. The winner deletes the loser's staged files and rewrites those that it
/// reads, which the loser notices before it comes to its own commit.
pub fn may_be_from_rival(error: &SinkError) -> bool {
    use {SinkError::*, StoreError::*};
    matches!(error, Write(_) | CannotReplace(_) | Store(Changed(_) | NotFound(_)))
}
