//! Snapshot mode: the sink is the union of the files that match now.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracing::warn;
use xxhash_rust::xxh3::Xxh3;

use super::loader::Loader;
use super::outputs;
use super::reader::Reader;
use super::triage::Step;
use super::unit::{Failure, Findings, Item, Unit};
use crate::context::{Result, spool_folder};
use crate::diagnostic::{Diagnostic, Problem, some_of};
use crate::history::History;
use crate::ledger::{By, FileState};
use crate::select::{Candidate, Listing, Standing};
use crate::sink::{Extent, Which, too_few};
use crate::source::{Cache, Fetcher, Source, hex};
use crate::values::counted;

const EMPTIED: &str = "a file that had rows is empty";

pub fn snapshot(loader: &mut Loader, listing: &Listing, due: Vec<&Candidate>) -> Result<()> {
    let (job, history) = (loader.job, &mut *loader.history);
    let as_listed = fingerprint(history, &listing.candidates);
    // Any change may make it whole again, not only one to the files that were held.
    if history.state.shrunk_snapshot.take_if(|held| *held != as_listed).is_some() {
        history.forget_held();
        loader.setbacks.deferred += 1;
        return Ok(());
    }
    let (last_load, missing) =
        (history.sink.last_load, outputs::missing(loader.writer.sink, history.ledger, &history.sink, None)?);
    if let Some(next) = plan(loader, listing, due, !missing.is_empty())? {
        replace(loader, next, as_listed)?;
    }
    match missing.first() {
        Some(first) if loader.history.sink.last_load > last_load => {
            warn!("{} was missing, and is written again", first.path)
        }
        Some(first) if job.check_output && loader.setbacks.deferred == 0 && !loader.report.unfinished => {
            loader.report.failed.push(Problem { file: first.path.clone(), reason: outputs::explain(job, &missing) });
        }
        _ => {}
    }
    Ok(())
}

fn fingerprint(history: &History, files: &[Candidate]) -> String {
    let mut hasher = Xxh3::new();
    hasher.update(history.job.settings.as_bytes());
    files.iter().for_each(|file| hasher.update(format!("{}\n{}\n", file.path, file.stamp()).as_bytes()));
    hex(hasher.digest128())
}

/// The snapshot that is to be written.
struct Next {
    files: Vec<Candidate>,
    /// The URLs of those that are new or have changed.
    changed: HashSet<String>,
    folder: String,
    /// Stands for all that decides the rows besides the files.
    settings: String,
}

/// `None` if the sink's snapshot is up to date, or must stay as it is for now.
fn plan(loader: &mut Loader, listing: &Listing, due: Vec<&Candidate>, is_missing: bool) -> Result<Option<Next>> {
    let bytes = listing.candidates.iter().map(|file| file.entry.size).sum();
    if !due.is_empty() && !loader.may_load(bytes) {
        return Ok(None);
    }
    let (changed, history) = (find_changed(loader, due)?, &*loader.history);
    let is_left_out = |file: &&Candidate| {
        matches!(history.standing(file), Standing::Done(FileState::Skipped | FileState::Empty | FileState::Duplicate))
            && !changed.contains(&file.url)
    };
    let is_emptied = |file: &Candidate| {
        history.standing(file) == Standing::Done(FileState::Empty) && history.has_delivered(&file.url)
    };
    let files: Vec<_> = listing.candidates.iter().filter(|file| !is_left_out(file)).cloned().collect();
    let lacking = [
        (listing.candidates.iter().any(is_emptied), EMPTIED),
        (hides_loaded_files(history, listing)?, "a folder that had files cannot be listed"),
        (files.is_empty(), "no file matches"),
    ];
    if !may_replace(loader, lacking.into_iter().find_map(|(applies, why)| applies.then_some(why))) {
        return Ok(None);
    }
    let same_files = !is_missing && changed.is_empty() && files.len() as u64 == totals(history).0;
    let folder = files.iter().max_by_key(|file| file.date).map(|file| loader.sink_folder(file)).unwrap_or_default();
    let settings = format!("{} {folder}", loader.job.reading_settings);
    let is_same =
        same_files && *loader.history.state.snapshot_settings.get_or_insert_with(|| settings.clone()) == settings;
    Ok((!is_same && loader.may_load(bytes)).then_some(Next { files, changed, folder, settings }))
}

fn find_changed(loader: &mut Loader, due: Vec<&Candidate>) -> Result<HashSet<String>> {
    let history = &*loader.history;
    // A file of a new name needs no fetch to tell that it is news.
    let (new, known): (Vec<_>, Vec<_>) = due.into_iter().partition(|file| {
        file.entry.size > 0
            && !file.has_checksum()
            && !history.has_delivered(&file.url)
            && history.known.notes.get(&file.url).is_none_or(|note| note.hash.is_none())
    });
    let mut changed: HashSet<_> = new.iter().map(|file| file.url.clone()).collect();
    let mut fetches = loader.source.fetcher.fetch_all(known.iter().map(|file| file.entry.clone()));
    history.ledger.read_ahead(history.sink.id, By::Url, known.iter().map(|file| &file.url))?;
    for &file in &known {
        changed.extend(loader.triage().admit(file.clone(), fetches.next()?)?.map(|item| item.file.url));
    }
    Ok(changed)
}

fn replace(loader: &mut Loader, Next { files, mut changed, folder, settings }: Next, as_listed: String) -> Result<()> {
    let fetcher = fetcher_for(loader, &files, &changed)?;
    let Loader { source, writer, history, .. } = &*loader;
    let reader = Reader::for_load(Source { fetcher: &fetcher, ..*source }, history, writer.sink)?;
    let is_asked_for = !history.reloading.is_empty()
        || history.state.snapshot_settings.as_ref().is_some_and(|old| !old.starts_with(&loader.job.reading_settings));
    let extent = if is_asked_for { Extent::All } else { Extent::Some };
    let mut units = [Unit::new(files.into_iter().map(|file| Item::new(file, None)).collect())];
    let guess = reader.guess(&mut units[0].items)?;
    let open = &mut |position, plans: &_| writer.stage(history, position, plans, extent);
    let plans = reader.settle(&mut units, &Findings::default(), guess, true, open)?;
    let [mut unit] = units;
    Cache::prune(&cache_folder(loader), &unit.items.iter().filter_map(|item| item.hash.as_deref()).collect());
    let blocks = |item: &Item| match item.failure {
        Some(Failure::Empty) => loader.history.has_delivered(&item.file.url),
        _ => item.failure.is_some(),
    };
    if unit.items.iter().any(blocks) {
        unit.items.iter_mut().try_for_each(|item| loader.triage().deal_with_failure(item))?;
        may_replace(loader, Some(EMPTIED));
    } else if let Some(reason) = shrinking(loader.history, &unit.items, &folder)? {
        // If files have only gone, the first of those that are left stands for the snapshot.
        if changed.is_empty() {
            changed.extend(unit.items.first().map(|item| item.file.url.clone()));
        }
        for item in unit.items.iter_mut().filter(|item| changed.contains(&item.file.url)) {
            item.failure = Some(Failure::Held(reason.clone()));
            loader.triage().deal_with_failure(item)?;
        }
        may_replace(loader, None);
        loader.history.state.shrunk_snapshot = Some(as_listed);
        loader.history.save_state()?;
    } else if loader.commit(unit, &plans)? == Step::Continue && loader.report.held.is_empty() {
        let state = &mut loader.history.state;
        (state.snapshot_settings, state.shrunk_snapshot, state.lost_snapshot_rows) = (Some(settings), None, 0);
    }
    Ok(())
}

fn cache_folder(Loader { job, source, .. }: &Loader) -> std::path::PathBuf {
    source.context.settings.state.join("snapshots").join(spool_folder(&job.name, &job.source_identity()))
}

/// Downloads only the files that have changed. A job that hides values leaves no copies of them.
fn fetcher_for<'a>(loader: &Loader<'_, 'a>, files: &[Candidate], changed: &HashSet<String>) -> Result<Fetcher<'a>> {
    let (Loader { job, history, .. }, plain) = (loader, loader.source.fetcher.clone());
    let is_remote = files.first().is_some_and(|file| plain.store.local_path(&file.entry.path).is_none());
    if files.len() < 2 || !is_remote || job.hides_values() || job.policy.version.is_some() {
        return Ok(plain);
    }
    let loaded = history.ledger.live_among(history.sink.id, Which::All)?;
    let hashes = HashMap::from_iter(loaded.iter().map(|old| (&old.delivery.url, &old.delivery.hash)));
    let is_unchanged = |file: &&Candidate| {
        !changed.contains(&file.url) && history.standing(file) == Standing::Done(FileState::Delivered)
    };
    let with_hash = |file: &Candidate| Some((file.entry.path.clone(), hashes.get(&file.url)?.to_string()));
    let unchanged = files.iter().filter(is_unchanged).filter_map(with_hash).collect();
    Ok(Fetcher { store: Arc::new(Cache::new(plain.store.clone(), cache_folder(loader), unchanged)), ..plain })
}

/// Why the snapshot must be held, if these files would take too many rows from it.
fn shrinking(history: &History, items: &[Item], folder: &str) -> Result<Option<Diagnostic>> {
    let (job, after) = (history.job, items.iter().map(|item| item.counts().0).sum());
    let before = if history.sink.last_load == 0 { history.state.lost_snapshot_rows } else { totals(history).1 };
    if job.max_shrink.allows(before, after) || !history.reloading.is_empty() || job.policy.version.is_some() {
        return Ok(None);
    }
    // In another date's folder it replaces nothing.
    let earlier = history.ledger.delivery_pages(history.sink.id).next().transpose()?.unwrap_or_default();
    let part = earlier.iter().find_map(|earlier| earlier.delivery.part.as_deref()).unwrap_or_default();
    if !earlier.is_empty() && part.rsplit_once('/').map_or("", |(parent, _)| parent) != folder {
        return Ok(None);
    }
    let staying: HashSet<_> = items.iter().map(|item| &item.file.url).collect();
    let gone = earlier.iter().map(|earlier| &earlier.delivery.url).filter(|url| !staying.contains(url));
    let gone: Vec<_> = gone.map(|url| job.select.name(url)).collect();
    let without = if gone.is_empty() { String::new() } else { format!(" without {}", some_of(&gone)) };
    Ok(Some(too_few(&format!("the snapshot would go from {} to {after}{without}", counted(before, "row")))))
}

/// The files and rows of the sink's snapshot.
fn totals(history: &History) -> (u64, u64) {
    history.owners.iter().fold((0, 0), |(files, rows), owner| (files + owner.files, rows + owner.rows))
}

fn hides_loaded_files(history: &History, listing: &Listing) -> Result<bool> {
    for (entry, _) in listing.passed_over.iter().filter(|(entry, _)| entry.unreadable.is_some()) {
        let folder = history.job.select.url(&entry.path) + "/";
        for page in history.ledger.delivery_pages(history.sink.id) {
            if page?.iter().any(|loaded| loaded.delivery.url.starts_with(&folder)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Warns if not. A snapshot without one of its files would look like deleted rows.
fn may_replace(loader: &Loader, lacking: Option<&str>) -> bool {
    let report = &loader.report;
    let why = match (report.held.len(), report.files_waiting, lacking) {
        (held @ 1.., ..) => format!("{} held", counted(held, "file")),
        (_, waiting @ 1.., _) => format!("{} not complete yet", counted(waiting, "file")),
        _ if loader.setbacks.deferred > 0 => return false,
        _ if !report.failed.is_empty() => "a file could not be fetched or listed".to_owned(),
        (.., Some(why)) => why.to_owned(),
        _ => return true,
    };
    warn!("the snapshot keeps its previous rows: {why}");
    false
}
