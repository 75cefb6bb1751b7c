//! What concerns the jobs of one config together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::job_keys::JobKeys;
use super::layers::Layers;
use super::request;
use super::section::{Section, folder_of};
use super::variant::JobParams;
use super::{Job, Overrides, Problem, Result, Settings, jobs_folder};
use crate::sink::Mode;

/// The names and sinks that are taken.
#[derive(Default)]
pub struct Roster {
    names: BTreeSet<String>,
    /// With whether a snapshot owns it.
    sinks: BTreeMap<String, bool>,
}

impl Roster {
    pub fn admit(&mut self, job: &Job) -> Result<()> {
        let (sink, is_snapshot) = (job.sink_identity(), job.sink_options.mode == Mode::Snapshot);
        let message = if self.names.contains(&job.name) {
            format!("another job is named {:?}; give each a `name` of its own", job.name)
        } else if self.sinks.get(&sink).is_some_and(|is_owned| *is_owned || is_snapshot) {
            "another job has the same sink, which a snapshot must own; give each its own folder".to_owned()
        } else {
            self.names.insert(job.name.clone());
            self.sinks.insert(sink, is_snapshot);
            return Ok(());
        };
        Err(Problem::new(&job.path, &message).into())
    }
}

/// Refuses a job that takes files of `other` into the same sink, as its run would. It can tell if `other` takes every
/// name that the job does, or one of the job's `listed` files, which are URLs.
pub fn check_shares_no_file(job: &Job, other: &Job, listed: impl FnOnce() -> Vec<String>) -> Result<()> {
    let (own, others, is_same_source) = (&job.select, &other.select, job.source_identity() == other.source_identity());
    let may_meet = is_same_source
        || !others.folder.is_dated()
            && [(own, others), (others, own)].iter().any(|(outer, inner)| outer.path(&inner.url("")).is_some());
    if !may_meet
        || job.path == other.path
        || job.sink_identity() != other.sink_identity()
        || job.policy.version.or(other.policy.version).is_some()
    {
        return Ok(());
    }
    let now = jiff::Timestamp::now().to_zoned_datetime(own.timezone.clone());
    let [own_names, other_names] = [own, others].map(|select| select.pattern.as_ref().map(|own| own.filled_in(&now)));
    let shared = if is_same_source
        && (others.recursive || !own.recursive)
        && (other_names.is_none() || other_names == own_names)
    {
        Some("this job's files".to_owned())
    } else {
        listed().iter().find(|url| others.may_take(url)).map(|url| own.name(url).to_owned())
    };
    let Some(shared) = shared else { return Ok(()) };
    let remedy = "narrow one's [source] match. If both should load a file, give the one that has not loaded yet a [source] id of its own";
    Err(Problem::new(&job.path, &format!("job {} takes {shared} into the same sink; {remedy}", other.name)).into())
}

/// A job file that has no good version. Once mended it may need files that `after` would have removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokenJob {
    pub file_name: String,
    /// The identity of its source, if that much can be read.
    source: Option<String>,
}

impl BrokenJob {
    pub fn read(path: &Path, overrides: &Overrides, settings: &Settings) -> Self {
        let source =
            Layers::read(path).ok().and_then(|layers| layers.look(|root| source_in(root, overrides, settings)));
        Self { file_name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(), source }
    }

    /// `place` is a file's path, joined to the identity of its source.
    pub fn may_need(&self, place: &str) -> bool {
        let is_inside = |source: &String| {
            place.strip_prefix(source.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'))
        };
        self.source.as_ref().is_none_or(is_inside)
    }
}

/// `None` also if a connection key is at fault, since those are part of the identity.
fn source_in(mut root: Section, overrides: &Overrides, settings: &Settings) -> Option<String> {
    let params = JobParams::read(root.section(JobKeys::PARAMS), &overrides.params);
    let source = request::read(&mut root.section(JobKeys::SOURCE), &params, settings)?.endpoint;
    (!root.document.has_problems()).then_some(source.identity)
}

/// Refuses a job whose files would get other URLs, and so load again, when a link to the config is swapped: one whose
/// relative source lies inside such a link, or has moved with one since its `running` version was read.
pub fn check_stays_put(job: &Job, config_folder: &Path, running: Option<&Job>) -> Result<()> {
    let Some(source) = job.source.location.local_folder().filter(|_| job.select.base_url == job.source.identity) else {
        return Ok(());
    };
    let has_moved = running.is_some_and(|old| old.path != job.path && old.select.base_url != job.select.base_url);
    let is_inside = |link: &PathBuf| {
        let (target, place) =
            (folder_of(&link.join("job")), folder_of(link).join(link.file_name().unwrap_or_default()));
        link.is_symlink() && target != place && source.starts_with(target)
    };
    let links = [config_folder.components().collect(), jobs_folder(config_folder)];
    let is_relative = || {
        let table = Layers::read(&job.path).ok()?.merged();
        Some(!table.get("source")?.get("url")?.as_str()?.starts_with(['/', '$']))
    };
    if (has_moved || links.iter().any(is_inside)) && is_relative() == Some(true) {
        let message = "the source's path is relative to a link, so its files would load again when the link is swapped; \
                       give an absolute `url`, or a [source] id";
        return Err(Problem::new(&job.path, message).into());
    }
    Ok(())
}
