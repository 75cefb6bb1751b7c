//! Carries a job's history, spool and rejects over to its new name.

use jiff::Timestamp;
use tracing::{info, warn};

use crate::config::Job;
use crate::context::{Context, Error, Result, spool_folder};
use crate::diagnostic::{Code, Diagnostic};
use crate::history::{History, Neighbours};
use crate::ledger::{KeptFor, Ledger, Owner};
use crate::select::{Candidate, Listing};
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

/// A job with another query that is gone may be this one before an edit, or not. So its rows may neither be replaced nor
/// have this job's put beside them.
pub(super) fn refuse_results_of_gone(history: &History, listing: &Listing, context: &Context) -> Result<()> {
    let (job, is_new) = (history.job, history.own().is_none_or(|own| own.last_load == 0));
    let is_in_doubt = |other: &&Owner| {
        let is_its =
            |file: &Candidate| history.known.deliveries.get(&file.url).is_some_and(|last| last.job == other.id);
        job.query_hash.is_some()
            && other.files > 0
            && other.source == job.source_identity()
            && (is_new && other.greatest_url.iter().any(|url| job.may_be_query_result(url))
                || listing.candidates.iter().any(is_its))
            && other.state().query_hash != job.query_hash
            && history.is_gone(other, context)
    };
    let Some(Owner { name, .. }) = history.others().filter(is_in_doubt).last() else { return Ok(()) };
    let cause =
        format!("job {name} is gone, and the sink has its rows from what may be another query on this database");
    Err(Error::Refused(Diagnostic::new(Code::Refused, cause).advise(
        "if this job takes its place, run it once under that job's `name`; if not, give it a [source] id of its own",
    )))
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
