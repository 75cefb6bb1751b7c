//! Wakes local jobs when their folder changes. Polling stays the source of truth, so a lost event costs only time.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::Notify;
use tracing::{debug, warn};

use crate::config::{Job, Schedule};
use crate::sink::is_sink_file;

pub(super) struct Watcher {
    /// With the folders that it watches, and whether it does so recursively.
    inner: Option<Mutex<(RecommendedWatcher, BTreeMap<PathBuf, bool>)>>,
}

/// A cron job says when it wants to run, so only jobs on an interval are woken.
fn watched_folder(job: &Job) -> Option<&Path> {
    job.source.location.local_folder().filter(|_| matches!(job.schedule, Schedule::Every(_)))
}

fn is_recursive(job: &Job) -> bool {
    job.select.recursive || job.select.folder.is_dated()
}

/// Our own reads and writes make events too.
fn concerns(job: &Job, path: &Path) -> bool {
    let Some(below) = watched_folder(job).and_then(|folder| path.strip_prefix(folder).ok()).map(Path::to_string_lossy)
    else {
        return false;
    };
    let is_own =
        job.select.own_folders.as_ref().is_some_and(|own| own.is_match(&below) || own.is_match(&format!("{below}/")));
    let is_output = job.select.shares_sink && is_sink_file(&below);
    !is_own && !is_output && (is_recursive(job) || !below.contains('/'))
}

impl Watcher {
    pub fn new(wakers: &[(Arc<Job>, Arc<Notify>)]) -> Self {
        let local: Vec<_> = wakers.iter().filter(|(job, _)| watched_folder(job).is_some()).cloned().collect();
        if local.is_empty() {
            return Self { inner: None };
        }
        let on_event = move |event: notify::Result<Event>| {
            let Ok(event) = event else { return };
            let written = EventKind::Access(AccessKind::Close(AccessMode::Write));
            let matters = event.kind == written
                || matches!(
                    event.kind,
                    EventKind::Create(_) | EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))
                );
            let woken = local.iter().filter(|(job, _)| {
                event.need_rescan() || (matters && event.paths.iter().any(|path| concerns(job, path)))
            });
            woken.for_each(|(_, wake)| wake.notify_one());
        };
        let watcher = notify::recommended_watcher(on_event)
            .inspect_err(|error| warn!("local folders are only polled, since they cannot be watched: {error}"));
        Self { inner: watcher.ok().map(|watcher| Mutex::new((watcher, BTreeMap::new()))) }
    }

    /// Called before each run, since a folder may come into being late.
    pub fn watch(&self, job: &Job) {
        let (Some(folder), Some(Ok(mut inner))) = (watched_folder(job), self.inner.as_ref().map(Mutex::lock)) else {
            return;
        };
        let ((watcher, watched), recursive) = (&mut *inner, is_recursive(job));
        if watched.get(folder).is_some_and(|deep| *deep || !recursive) {
            return;
        }
        match watcher.watch(folder, if recursive { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive }) {
            Ok(()) => drop(watched.insert(folder.to_owned(), recursive)),
            Err(error) => debug!("{} is only polled for now: {error}", folder.display()),
        }
    }
}
