//! Gathers a report for a file's sender: the bad rows of held files, and the rejects of loaded ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;

use super::records::RejectFiles;
use super::report_rows::{RejectReport, ReportRow, Status};
use crate::config::Job;
use crate::context::{Context, Error, Result};
use crate::decode::{MaxBadRows, Reject, Rows, StoredReject};
use crate::diagnostic::{Code, Diagnostic};
use crate::history::History;
use crate::ledger::{Delivered, Fate, FileState, KeptFor, Version};
use crate::load::{Failure, Findings, Item, Lineage, Output, Reader, Unit};
use crate::run::{Access, Session, logging_in, with_session};
use crate::select::Candidate;
use crate::sink::{DryRun, Mode, SinkError, Which};
use crate::source::{Fetcher, Source};
use crate::store::{Entry, Store};
use crate::values::counted;

/// Of the files with these `names`, or else of all. Held files come first, and then the loads from the newest back.
pub fn reject_report(job: &Job, context: &Context, names: &[String]) -> Result<RejectReport> {
    let url = |name: &String| if job.select.path(name).is_some() { name.clone() } else { job.select.url(name) };
    let urls: Vec<_> = names.iter().map(url).collect();
    with_session(job, context, Access::Read, |session| {
        logging_in(session, |session| {
            session.catch_up()?;
            let mut gatherer = Gatherer { session, urls: &urls, known: HashSet::default(), report: new_report()? };
            gatherer.add_held()?;
            gatherer.add_loaded()?;
            gatherer.check_names()?;
            Ok(gatherer.report)
        })
    })
}

fn new_report() -> Result<RejectReport> {
    RejectReport::new().map_err(no_room)
}

fn no_room(error: std::io::Error) -> Error {
    Error::refused(
        format!("the report cannot be kept in a temporary file: {error}"),
        "set TMPDIR to a folder with room",
    )
}

struct Gatherer<'s, 'a> {
    session: &'s Session<'a>,
    /// Empty for all files.
    urls: &'s [String],
    /// The URLs that have held copies or rejects.
    known: HashSet<String>,
    report: RejectReport,
}

impl Gatherer<'_, '_> {
    /// One job file may serve several senders through `--param`, and none may see another's rows.
    fn wants(&self, url: &str) -> bool {
        (self.urls.is_empty() || self.urls.iter().any(|own| own == url)) && !self.session.job.is_for_other_params(url)
    }

    /// A slip in a name must not look like a file without faults.
    fn check_names(&self) -> Result<()> {
        let Session { job, history, .. } = self.session;
        for url in self.urls {
            if !self.known.contains(url) && !history.known.notes.contains_key(url) && history.latest_of(url)?.is_empty()
            {
                let cause = format!("{} has neither loaded nor been held", job.select.name(url));
                return Err(Error::refused(cause, "`ingestd files` lists the files and their states"));
            }
        }
        Ok(())
    }

    fn add_held(&mut self) -> Result<()> {
        let Session { history, source, .. } = self.session;
        let mut copies = source.spool.versions(None)?;
        copies.retain(|copy| copy.kept_for == KeptFor::Held && self.wants(&copy.url));
        // Of each name's copies, the one that is held now counts, and otherwise the last that came.
        let is_noted = |copy: &Version| {
            let note = history.known.notes.get(&copy.url);
            note.is_some_and(|note| note.state == FileState::Held && note.hash.as_ref() == Some(&copy.hash))
        };
        copies.sort_by_key(|copy| (is_noted(copy), copy.kept_at));
        for (url, copy) in BTreeMap::from_iter(copies.iter().map(|copy| (&copy.url, copy))) {
            self.known.insert(url.clone());
            let is_superseded = history.latest_of(url)?.iter().any(|later| later.loaded_at >= copy.kept_at);
            if is_noted(copy) || !(is_superseded || history.has_loaded(copy)?) {
                let note = history.known.notes.get(url).filter(|_| is_noted(copy));
                let note = note.filter(|note| note.settings.as_ref() == Some(&self.session.job.settings));
                self.add_copy(copy, note.and_then(|note| note.reason.as_ref()))?;
            }
        }
        Ok(())
    }

    /// A held file's rejects were never written, so its copy is read again as a load would read it.
    fn add_copy(&mut self, copy: &Version, noted: Option<&Diagnostic>) -> Result<()> {
        let Session { job, history, source, writer, .. } = self.session;
        let (store, scratch) = (source.spool.store()?, std::env::temp_dir());
        let fetcher = Fetcher { store, mailbox: None, scratch, ..source.fetcher.clone() };
        let mut reader = Reader::for_load(Source { fetcher: &fetcher, ..*source }, history, writer.sink)?;
        let options = Arc::make_mut(&mut reader.reading.options);
        (options.max_bad_rows, options.hides_values) = (MaxBadRows::Percent(100.0), false);
        let mut units = [Unit::new(vec![Item::new(source.spool.candidate(copy.number)?, None)])];
        let guess = reader.guess(&mut units[0].items)?;
        let plans = reader.settle(&mut units, &Findings::default(), guess, false, &mut |_, plans| {
            let lineage = Lineage::new(plans, job.lineage);
            Ok(HeldRows { job, copy, dry_run: writer.sink.dry_run(&lineage.schema)?, lineage, found: new_report()? })
        })?;
        let [Unit { mut items, output }] = units;
        let for_columns = reader.reasons_for_columns(items.iter(), &plans).pop().flatten();
        let of_file = match items.pop() {
            Some(Item { failure: Some(Failure::Unfetched(error)), .. }) => return Err(Error::Spool(error)),
            Some(Item { failure: Some(Failure::Held(reason)), .. }) => Some(about_file(reason)),
            item => item.and_then(|item| item.tally()?.hold.clone()).or(for_columns.map(about_file)),
        };
        let mut found = output.map_or_else(new_report, |(own, _)| Ok(own.found))?;
        // Only the ledger knows why a file that reads well is held.
        let noted = noted.filter(|reason| !reason.exceeds_max_bad_rows || found.count == 0);
        let of_file = of_file.or(noted.cloned().map(about_file));
        of_file.iter().try_for_each(|reject| self.report.add(&held_row(job, copy, reject))).map_err(no_room)?;
        // Without the column, every row would have the same fault.
        if of_file.is_none_or(|reject| !matches!(reject.reason.code, Code::ColumnMissing | Code::ColumnRenamed)) {
            found.rows().and_then(|mut rows| rows.try_for_each(|row| self.report.add(&row?))).map_err(no_room)?;
        }
        Ok(())
    }

    fn add_loaded(&mut self) -> Result<()> {
        let Session { job, context, history, writer, .. } = self.session;
        let mut fates = BTreeMap::new();
        for page in history.ledger.delivery_pages(history.sink.id) {
            let with_rejects = page?.into_iter().filter(|own| own.delivery.rows_rejected > 0);
            fates.extend(with_rejects.map(|own| (own.delivery.id, own)));
        }
        let (files, mut in_later_snapshot) = (RejectFiles::list(job, context)?, HashSet::default());
        let mut found = HashSet::default();
        for entry in &files.entries {
            let load = files.load_of(writer.sink, entry)?;
            let Some(load) = load.filter(|load| load.source == job.source_identity()) else { continue };
            let mut statuses = HashMap::default();
            for delivery in load.added.iter().filter(|own| own.rows_rejected > 0 && self.wants(&own.url)) {
                // Each snapshot rejects the rows of an unchanged file again.
                if load.mode != Mode::Snapshot
                    || in_later_snapshot.insert((delivery.url.clone(), delivery.hash.clone()))
                {
                    let status = match fates.get(&delivery.id).map(|own| (own.fate, own.load)) {
                        Some((Fate::Live, number)) if number == load.number => Status::Rejected,
                        Some((Fate::Unloaded, _)) => Status::Unloaded,
                        // A rebuild has judged its rows again since.
                        _ if load.mode != Mode::Snapshot && is_rebuilt_after(history, delivery.id, load.number)? => {
                            continue;
                        }
                        // Also if it was in an earlier snapshot, which the ledger forgets.
                        _ => Status::Replaced,
                    };
                    found.insert(delivery.id);
                    statuses.insert(delivery.url.clone(), status);
                }
            }
            if !statuses.is_empty() {
                each_reject(&*files.store, entry, context, |reject| {
                    let Some(&status) = statuses.get(&reject.file) else { return Ok(()) };
                    self.report.add(&ReportRow::new(job, reject, status, load.at)).map_err(no_room)
                })?;
            }
            self.known.extend(statuses.into_keys());
        }
        let is_pruned = |own: &Delivered| {
            job.keep_rejects.is_some_and(|age| history.opened_at.duration_since(own.loaded_at).unsigned_abs() >= age)
        };
        let is_own = |own: &Delivered| own.fate == Fate::Live && own.job == history.state.id;
        fates.retain(|id, _| !found.contains(id) && job.sink_options.mode != Mode::Snapshot);
        let lost = fates.into_values().filter(|own| is_own(own) && self.wants(&own.delivery.url) && !is_pruned(own));
        Vec::from_iter(lost).iter().rev().try_for_each(|own| self.add_lost(own))
    }

    /// Its rejects were put somewhere else than the job has them now, or have been deleted.
    fn add_lost(&mut self, Delivered { delivery, loaded_at, .. }: &Delivered) -> Result<()> {
        let words =
            format!("{} did not load, and the details are no longer kept", counted(delivery.rows_rejected, "row"));
        let reject = Reject::because(Diagnostic::new(Code::NotFound, &words).tell_sender(words));
        let row = ReportRow::new(self.session.job, reject.to_stored(&delivery.url), Status::Rejected, *loaded_at);
        self.report.add(&row).map_err(no_room)
    }
}

fn is_rebuilt_after(history: &History, id: u64, load: u64) -> Result<bool> {
    Ok(history.ledger.live_among(history.sink.id, Which::Ids(&[id]))?.iter().any(|own| own.load > load))
}

fn about_file(reason: Diagnostic) -> Reject {
    let (part, line) = (reason.place.part.clone(), reason.place.line.as_ref().map_or(0, |(_, line)| *line));
    Reject { part, line, ..Reject::because(reason) }
}

fn held_row(job: &Job, copy: &Version, reject: &Reject) -> ReportRow {
    ReportRow::new(job, reject.to_stored(&copy.url), Status::Held, copy.kept_at)
}

/// Takes the rows of a held copy, and keeps only the bad ones.
struct HeldRows<'a> {
    job: &'a Job,
    copy: &'a Version,
    lineage: Lineage,
    dry_run: DryRun,
    found: RejectReport,
}

impl Output for HeldRows<'_> {
    fn write(&mut self, file: &Candidate, mut rows: Rows) -> Result<()> {
        self.lineage.add_to(&mut rows, file)?;
        let rejects = (self.dry_run)(rows);
        rejects.iter().try_for_each(|reject| self.found.add(&held_row(self.job, self.copy, reject))).map_err(no_room)
    }
}

/// Reads a file of rejects a piece at a time.
fn each_reject(
    store: &dyn Store,
    entry: &Entry,
    context: &Context,
    mut visit: impl FnMut(StoredReject) -> Result<()>,
) -> Result<()> {
    let damaged = |why: &dyn std::fmt::Display| {
        Error::refused(format!("the rejects in {} are damaged: {why}", entry.path), "restore or delete that file")
    };
    let (mut stream, mut text) =
        (context.runtime.block_on(store.read(entry, 0)).map_err(SinkError::Store)?, Vec::new());
    while let Some(bytes) = context.runtime.block_on(stream.try_next()).map_err(SinkError::Store)? {
        text.extend_from_slice(&bytes);
        let end = memchr::memrchr(b'\n', &text).map_or(0, |last| last + 1);
        for reject in serde_json::Deserializer::from_slice(&text[..end]).into_iter() {
            visit(reject.map_err(|error| damaged(&error))?)?;
        }
        text.drain(..end);
    }
    if text.is_empty() { Ok(()) } else { Err(damaged(&"the last line is cut off")) }
}
