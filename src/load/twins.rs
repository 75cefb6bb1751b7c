//! Bytes that have loaded before, and come again under another URL.

use foldhash::HashMap;

use crate::context::{Error, Result};
use crate::diagnostic::{Code, Diagnostic};
use crate::history::{History, Neighbour, Neighbours};
use crate::ledger::By;
use crate::sink::{Delivery, Load, Mode};
use crate::source::Source;

/// A warning for each new name whose bytes the job has loaded under another.
pub(super) fn twins(source: Source, history: &History, load: &Load) -> Result<Vec<String>> {
    let (ledger, sink, job, select) = (history.ledger, history.sink.id, history.state.id, &history.job.select);
    if load.mode != Mode::Append || load.rebuilds {
        return Ok(Vec::new());
    }
    check_has_not_moved(source, history, load)?;
    let (mut first_with, mut warnings) = (HashMap::default(), Vec::new());
    ledger.read_ahead(sink, By::Hash(job), load.added.iter().map(|new| &new.hash))?;
    for new in load.added.iter().filter(|new| new.rows > 0) {
        let is_elsewhere =
            |old: &Delivery| old.url != new.url && load.removed.iter().all(|removed| removed.id != old.id);
        let earlier = ledger.live_with_hash(sink, job, &new.hash)?.map(|old| old.delivery).filter(is_elsewhere);
        let first = first_with.entry(&new.hash).or_insert(earlier.map_or_else(|| new.url.clone(), |old| old.url));
        if *first != new.url {
            let may_be_token =
                select.has_exact_names() && !history.job.is_query() && history.job.is_for_other_params(first);
            let (name, first) = (select.name(&new.url), select.name(first));
            if may_be_token && history.job.policy.duplicates.is_none() {
                return Err(Error::refused(
                    format!("{name} has the same bytes as {first}, which other values of the parameters have loaded"),
                    "if a parameter only lets you in, end its name with `token`; if both should load, set [source] \
                     duplicates = \"load\"",
                ));
            }
            warnings.push(format!("{name}: loaded, but it has the same bytes as {first}; [source] duplicates = \"skip\" leaves such files out"));
        }
    }
    Ok(warnings)
}

/// A source that is new to the sink, with a file that the sink has from elsewhere, is most likely the same folder under
/// another URL. All its files would load a second time.
fn check_has_not_moved(source: Source, history: &History, load: &Load) -> Result<()> {
    let (job, ledger, sink) = (history.job, history.ledger, history.sink.id);
    let is_new = history.state.last_good_poll.is_none() || history.own().is_none_or(|own| own.last_load == 0);
    if !is_new || job.policy.duplicates.is_some() {
        return Ok(());
    }
    let neighbours = Neighbours::of(job, source.context);
    for other in history.others() {
        // A job that reads this very folder is not its earlier place.
        if matches!(neighbours.find(other), Neighbour::Job(other) if other.source.identity == job.source.identity) {
            continue;
        }
        // A table's rows, or a page's bytes, are seldom the same twice. So the job's own name has to tell.
        if job.source.location.abilities().lists_only_names && other.name == job.name && other.files > 0 {
            let fixed = other.source.split_once('{').and_then(|(start, _)| start.rsplit_once('/'));
            let folder = fixed.map_or(&*other.source, |(folder, _)| folder);
            return Err(refusal(format!("the sink already has this job's rows from {folder}"), folder));
        }
        ledger.read_ahead(sink, By::Hash(other.id), load.added.iter().map(|new| &new.hash))?;
        for new in load.added.iter().filter(|new| new.rows > 0) {
            let (name, old) = (job.select.name(&new.url), ledger.live_with_hash(sink, other.id, &new.hash)?);
            let elsewhere = old.as_ref().map(|old| &old.delivery.url).filter(|url| job.select.path(url).is_none());
            if let Some(folder) = elsewhere.and_then(|url| url.strip_suffix(name)?.strip_suffix('/')) {
                return Err(refusal(
                    format!("the sink already has {name}, with the same bytes, from {folder}"),
                    folder,
                ));
            }
        }
    }
    Ok(())
}

fn refusal(cause: String, earlier_source: &str) -> Error {
    Error::Refused(Diagnostic::new(Code::Duplicate, cause).advise(format!(
        "if the source has moved, set [source] id = {earlier_source:?} to keep its history, and if it is another source, \
         set duplicates = \"load\""
    )))
}
