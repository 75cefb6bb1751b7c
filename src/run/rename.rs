//! Carries a job's history, spool and rejects over to its new name.

use jiff::Timestamp;
use tracing::{info, warn};

use crate::config::Job;
use crate::context::{Context, Result, spool_folder};
use crate::history::{History, Neighbours};
use crate::ledger::{KeptFor, Ledger, Owner};
use crate::source::Spool;

/// The caller must have the sink to itself. Says whether the job had another name.
pub(super) fn take_over(job: &Job, context: &Context, ledger: &Ledger, sink: i64) -> Result<bool> {
    let (owners, source) = (ledger.owners(sink)?, job.source_identity());
    let predecessors = Neighbours::of(job, context).predecessors(ledger, &owners)?;
    for earlier in predecessors.iter().rev() {
        info!("going on from job {}, which had the same files and sink", earlier.name);
        Spool::new(job, &job.name, context, ledger).take_over(&earlier.name)?;
        let id = ledger.job(&job.name, &source, sink)?.id;
        let own = ledger.owners(sink)?.into_iter().find(|owner| owner.id == id).unwrap_or_default();
        // A run under the new name may have been refused while both files were there.
        let (kept, other) = if earlier.has_run() && own.last_load == 0 { (*earlier, &own) } else { (&own, *earlier) };
        let mut state = ledger.job(&kept.name, &source, sink)?;
        state.former_names.extend(ledger.job(&other.name, &source, sink)?.former_names);
        state.former_names.push(earlier.name.clone());
        ledger.save_job(&state)?;
        ledger.merge_owners(sink, kept, other, &job.name)?;
    }
    Ok(!predecessors.is_empty())
}

/// At a job's first run, names the held copies of jobs on its source that are gone, since no command shows them.
pub(super) fn warn_of_orphans(history: &History, context: &Context) -> Result<()> {
    let source = history.job.source_identity();
    let is_alike =
        |owner: &&Owner| owner.id != history.state.id && owner.source == source && history.state.last_run.is_none();
    for owner in history.owners.iter().filter(is_alike).filter(|owner| history.is_gone(owner, context)) {
        let folder = spool_folder(&owner.name, &source);
        if let Some(held) = history.ledger.versions_kept_for(&folder, KeptFor::Held, Timestamp::MAX)?.first() {
            warn!(
                "job {} is gone, and has a held copy of {} in the spool; if this job takes its place, run it once with \
                 a [source] match that also takes that job's files",
                owner.name,
                history.job.select.name(&held.url)
            );
        }
    }
    Ok(())
}
