//! What needs a person though no run fails and no file in the source is held.

use super::causes::Cause;
use crate::config::{Job, Settings};
use crate::context::{Result, spool_folder};
use crate::diagnostic::{Code, Piece, with_arguments};
use crate::history::state_of;
use crate::ledger::{FileState, JobState, KeptFor, Ledger, Version};
use crate::select::Pick;
use crate::sink::Mode;
use crate::values::counted;

pub(super) fn oversights(job: &Job, settings: &Settings, ledger: &Ledger) -> Result<Vec<Cause>> {
    let (state, name) = state_of(job, settings, ledger)?;
    let mut causes = Vec::from_iter((state.unmatched_files > 0).then(|| unmatched(job, state.unmatched_files)));
    causes.extend(state.changed_files.iter().map(|path| changed(job, path)));
    // A copy that the poll under way has kept may have no note yet.
    let until = state.last_run.as_ref().map(|run| run.at).unwrap_or_default();
    let sink = ledger.sink(&job.sink_identity())?.id;
    for copy in ledger.versions_kept_for(&spool_folder(&name, &job.source_identity()), KeptFor::Held, until)? {
        if is_stranded(job, &state, (ledger, sink), &copy)? {
            causes.push(stranded(job, &copy));
        }
    }
    Ok(causes)
}

/// Whether the source no longer has the held file, and nothing has loaded in its place.
fn is_stranded(job: &Job, state: &JobState, (ledger, sink): (&Ledger, i64), copy: &Version) -> Result<bool> {
    let only_latest_counts = job.select.pick != Pick::All || job.sink_options.mode == Mode::Snapshot;
    if copy.kept_for != KeptFor::Held
        || only_latest_counts && state.last_loaded >= Some(copy.kept_at)
        || ledger.note(state.id, &copy.url)?.is_some_and(|note| note.state != FileState::Outside)
    {
        return Ok(false);
    }
    let latest = ledger.latest_of(sink, &copy.url)?;
    Ok(!latest.iter().any(|own| own.loaded_at >= copy.kept_at || own.delivery.hash == copy.hash))
}

fn unmatched(job: &Job, files: usize) -> Cause {
    Cause {
        kind: "attention",
        code: Code::NothingMatches,
        cause: format!("the source has {}, and [source] match fits none", counted(files, "file")),
        remedy: with_arguments("correct `match`; `ingestd files` lists the names", (&job.argument(), None)),
    }
}

fn changed(job: &Job, path: &str) -> Cause {
    let date = job.select.at_own_date(path).and_then(|file| file.date);
    let date = date.map_or("DATE".into(), |date| job.select.label(date));
    let backfill = Piece::Command(format!("backfill --from {date} --to {date}")).render(Some((&job.argument(), None)));
    Cause {
        kind: "attention",
        code: Code::ChangeNotLoaded,
        cause: format!("{path} has changed since it loaded, and no poll covers its date"),
        remedy: format!("{backfill} compares it with what has loaded"),
    }
}

fn stranded(job: &Job, copy: &Version) -> Cause {
    let (argument, name) = (job.argument(), job.select.name(&copy.url));
    let replay = Piece::Command(format!("replay --version {}", copy.number)).render(Some((&argument, None)));
    let skip = with_arguments("`ingestd skip` dismisses it", (&argument, Some(name)));
    Cause {
        kind: "attention",
        code: Code::CopyNotLoaded,
        cause: format!("{name} was held, and has left the source without loading"),
        remedy: format!("{replay} loads the kept copy, and {skip}"),
    }
}
