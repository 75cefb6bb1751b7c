//! One job's runs, files, rejects, schemas and kept copies, a page at a time.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::call::Call;
use super::failure::{Failure, Result};
use super::jobs::Summary;
use super::preview::shortened;
use super::recent::Keep;
use crate::context::Request;
use crate::explore::{self, FileLine};

/// As many as the ledger keeps.
const MOST_RUNS: u32 = 10_000;
const MOST_REJECTS: usize = 1000;
/// Of those that fit a search.
const MOST_PAST_FILES: usize = 1000;

pub(super) struct Listing {
    /// Those that need a person come first.
    files: Vec<FileLine>,
    /// The ids of those that `files` stand for.
    deliveries: HashSet<u64>,
    /// By URL, when each of the due files was modified.
    due: HashMap<String, Option<Timestamp>>,
    at: Timestamp,
}

impl Listing {
    fn new(mut files: Vec<FileLine>, at: Timestamp) -> Self {
        files.sort_by_key(|file| !matches!(file.state, "held" | "kept" | "changed"));
        let deliveries = files.iter().filter_map(|file| file.load.delivery).collect();
        let due = files.iter().filter(|file| matches!(file.state, "due" | "settling"));
        let due = due.map(|file| (file.url.clone(), file.modified)).collect();
        Self { files, deliveries, due, at }
    }

    /// Whether one of its lines stands for this delivery. A file that it has as due may have loaded since.
    fn shows(&self, past: &FileLine) -> bool {
        past.load.delivery.is_some_and(|id| self.deliveries.contains(&id))
            || self.due.get(&past.url).is_some_and(|modified| past.load.loaded_at >= modified.or(Some(self.at)))
    }
}

pub(super) fn runs(call: &Call) -> Result {
    let runs = call.monitor().history(call.job()?, MOST_RUNS)?.runs;
    Ok(json!({ "total": runs.len(), "runs": call.query.page(&runs) }))
}

pub(super) fn files(call: &Call) -> Result {
    let (job, query) = (call.job()?, &call.query);
    let status = &Summary::read(call, job).status;
    let key = format!("{:?}", (&job.name, &job.settings, status.last_load, status.files_loaded, status.files_held));
    let list = || {
        let at = Timestamp::now();
        Ok(Listing::new(explore::files(job, &call.context(), Request::default())?.0, at))
    };
    let keep = if query.fresh { Keep::No } else { Keep::Briefly };
    call.console.listings.with(key, keep, list, |listing| search(call, listing))
}

/// Among the listed files, and then among all other deliveries.
fn search(call: &Call, listing: &Listing) -> Result {
    let (query, is_named) = (&call.query, call.query.finder());
    let times = query.since.unwrap_or(Timestamp::MIN)..query.until.unwrap_or(Timestamp::MAX);
    let is_found = |file: &FileLine| {
        is_named(&file.file) && times.contains(&file.load.loaded_at.or(file.modified).unwrap_or(listing.at))
    };
    let has_state = |file: &FileLine| query.state.is_empty() || query.state == file.state;
    let past = |wanted: &dyn Fn(&FileLine) -> bool| {
        let wanted = |file: &FileLine| !listing.shows(file) && is_named(&file.file) && wanted(file);
        Ok::<_, Failure>(explore::past_files(call.job()?, &call.context(), times.clone(), MOST_PAST_FILES, wanted)?)
    };
    let (mut earlier, mut more) = past(&|_| true)?;
    let mut states = BTreeMap::<_, usize>::new();
    let listed: Vec<_> = listing.files.iter().filter(|file| is_found(file)).collect();
    listed.iter().copied().chain(&earlier).for_each(|file| *states.entry(file.state).or_default() += 1);
    // Those of one state may lie beyond the newest of all states.
    if more && !query.state.is_empty() {
        (earlier, more) = past(&has_state)?;
    }
    let found: Vec<_> = listed.into_iter().chain(&earlier).filter(|file| has_state(file)).collect();
    Ok(json!({
        "total": found.len(), "more": more, "states": states, "listed_at": listing.at, "files": query.page(&found),
    }))
}

pub(super) fn rejects(call: &Call) -> Result {
    let job = call.job()?;
    let (rejects, more) = explore::rejects(job, &call.context(), MOST_REJECTS)?;
    let describe = |reject: &Value| {
        let [url, raw] = ["file", "record"].map(|key| reject[key].as_str().unwrap_or_default());
        let file = job.select.path(url).unwrap_or(url);
        json!({ "file": file, "line": reject["line"], "reason": reject["reason"], "raw": shortened(raw) })
    };
    let page: Vec<_> = call.query.page(&rejects).iter().map(describe).collect();
    Ok(json!({ "total": rejects.len(), "more": more, "rejects": page }))
}

pub(super) fn schemas(call: &Call) -> Result {
    let history = explore::schema_history(call.job()?, &call.context())?;
    let schemas = history.schemas.iter().rev().map(|own| {
        let columns =
            own.schema.columns.iter().map(|column| json!({ "name": column.name, "type": column.type_name() }));
        json!({ "load": own.load, "at": own.at, "columns": Vec::from_iter(columns), "changes": own.changes })
    });
    Ok(json!({ "more": history.has_gaps, "schemas": Vec::from_iter(schemas) }))
}

pub(super) fn versions(call: &Call) -> Result {
    let job = call.job()?;
    let mut versions = explore::versions(job, &call.context())?;
    versions.sort_by_key(|version| std::cmp::Reverse(version.number));
    let page = call.query.page(&versions).iter().map(|kept| {
        let file = job.select.path(&kept.url).unwrap_or(&kept.url);
        json!({ "version": kept.number, "file": file, "size": kept.size, "kept_at": kept.kept_at, "kept_for": kept.kept_for })
    });
    Ok(json!({ "total": versions.len(), "versions": Vec::from_iter(page) }))
}
