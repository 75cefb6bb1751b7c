//! Carries a job's history, spool and rejects over to its new name.

use tracing::info;

use crate::config::Job;
use crate::context::{Context, Result};
use crate::history::Neighbours;
use crate::ledger::Ledger;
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
        let (kept, other) = if earlier.has_run && own.last_load == 0 { (*earlier, &own) } else { (&own, *earlier) };
        let mut state = ledger.job(&kept.name, &source, sink)?;
        state.former_names.extend(ledger.job(&other.name, &source, sink)?.former_names);
        state.former_names.push(earlier.name.clone());
        ledger.save_job(&state)?;
        ledger.merge_owners(sink, kept, other, &job.name)?;
    }
    Ok(!predecessors.is_empty())
}
