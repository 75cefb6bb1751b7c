//! One job's runs, files, rejects, schemas and kept copies, a page at a time.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::call::Call;
use super::failure::Result;
use super::jobs::Summary;
use super::preview::shortened;
use super::recent::Keep;
use crate::context::Request;
use crate::explore::{self, FileLine};

/// As many as the ledger keeps.
const MOST_RUNS: u32 = 10_000;
const MOST_REJECTS: usize = 1000;

pub(super) struct Listing {
    /// Those that need a person come first.
    files: Vec<FileLine>,
    states: BTreeMap<&'static str, usize>,
    at: Timestamp,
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
        let (at, mut files) = (Timestamp::now(), explore::files(job, &call.context(), Request::default())?.0);
        files.sort_by_key(|file| !matches!(file.state, "held" | "kept"));
        let mut states = BTreeMap::new();
        files.iter().for_each(|file| *states.entry(file.state).or_default() += 1);
        Ok(Listing { files, states, at })
    };
    call.console.listings.with(key, if query.fresh { Keep::No } else { Keep::Briefly }, list, |listing| {
        let is_found = query.finder();
        let is_wanted = |file: &&FileLine| (query.state.is_empty() || query.state == file.state) && is_found(&file.file);
        let found: Vec<_> = listing.files.iter().filter(is_wanted).collect();
        Ok(json!({ "total": found.len(), "states": listing.states, "listed_at": listing.at, "files": query.page(&found) }))
    })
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
