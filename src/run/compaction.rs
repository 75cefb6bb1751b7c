//! Keeps a sink's files and records few.

use tracing::warn;

use super::session::{Access, Session, run_as};
use crate::config::Job;
use crate::context::{Context, Error, Report, Result};
use crate::load::outputs;
use crate::sink::{Compaction, Mode};

/// After so many loads, a poll looks whether there is anything to join.
const TIDY_EVERY: u64 = 10;

/// Joins all small output files.
pub fn compact(job: &Job, context: &Context) -> Report {
    run_as(job, context, Access::Write, |session| {
        let abilities = job.sink_abilities();
        if !abilities.joins_files && job.branch.is_some() {
            return Ok(());
        } else if !abilities.joins_files {
            return Err(Error::refused("only Parquet, CSV, JSON Lines and Delta output can be compacted", ""));
        } else if !abilities.compacts_itself && !job.check_output {
            let cause = "under [sink] check_output = false, other programs may be moving the output files";
            return Err(Error::refused(cause, "remove that setting, if none does"));
        }
        session.catch_up()?;
        let mut compaction = Compaction { is_thorough: true, ..Compaction::default() };
        if !abilities.compacts_itself {
            compaction.parts = outputs::parts(session.history.ledger, &session.history.sink)?.into();
        }
        let joined = join(session, &mut compaction);
        (session.report.files_joined, session.report.joined_into) = (compaction.files_before, compaction.files_after);
        joined?;
        while session.writer.sink.checkpoint_records(session.history.sink.last_load)? {
            context.check_stop()?;
        }
        Ok(())
    })
}

/// A snapshot is written whole each time.
fn join(session: &mut Session, compaction: &mut Compaction) -> Result<()> {
    match session.job.sink_options.mode {
        Mode::Snapshot => Ok(()),
        _ => session.writer.compact(&mut session.history, compaction),
    }
}

/// At the end of a poll. A failure loses nothing, so it does not fail the run.
pub(super) fn tidy(session: &mut Session) {
    if !session.report.loads.iter().any(|number| number % TIDY_EVERY == 0) {
        return;
    }
    let mut tidy = || {
        session.writer.sink.checkpoint_records(session.history.sink.last_load)?;
        if session.job.sink_abilities().compacts_itself { join(session, &mut Compaction::default()) } else { Ok(()) }
    };
    match tidy() {
        Ok(()) | Err(Error::Stopped) => {}
        Err(Error::Sink(error)) if error.is_conflict() => {}
        Err(error) => warn!("cannot compact the sink: {error}"),
    }
}
