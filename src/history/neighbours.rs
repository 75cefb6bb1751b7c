//! Tells another job on the same sink from the same job under an earlier name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::{Branch, Job, Overrides, Settings, job_files};
use crate::context::{Context, Result, spool_folder};
use crate::ledger::{JobState, Ledger, Owner};

/// What has become of a job that the ledger knows.
pub enum Neighbour {
    Job(Arc<Job>),
    /// This file has its name, and cannot be loaded.
    Broken(PathBuf),
    Gone,
}

/// The jobs that are configured beside one job. Their files are read only when a question needs them.
#[derive(Clone, Copy)]
pub struct Neighbours<'a> {
    pub job: &'a Job,
    pub settings: &'a Settings,
    /// Those that are loaded already.
    pub loaded: &'a [Arc<Job>],
}

impl<'a> Neighbours<'a> {
    pub fn of(job: &'a Job, context: &'a Context) -> Self {
        Self { job, settings: &context.settings, loaded: &context.siblings }
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let folders = [self.job.path.parent(), self.settings.folder.as_deref()].into_iter().flatten();
        folders.flat_map(|folder| job_files(folder).unwrap_or_default())
    }

    /// Whether another job takes this URL into the same sink. It loads every job file.
    pub fn any_takes(&self, url: &str) -> bool {
        let mut jobs = self
            .files()
            .flat_map(|file| Job::load_branches(&file, &Overrides::default(), self.settings).unwrap_or_default());
        jobs.any(|job| {
            job.name != self.job.name && job.sink_identity() == self.job.sink_identity() && job.select.may_take(url)
        })
    }

    /// Looks in the config folder, beside the job's own file, and where the owner's file last was.
    pub fn find(&self, owner: &Owner) -> Neighbour {
        let is_it = |job: &Job| {
            job.name == owner.name
                && job.source_identity() == owner.source
                && job.sink_identity() == self.job.sink_identity()
        };
        if let Some(job) = self.loaded.iter().find(|job| is_it(job)) {
            return Neighbour::Job(job.clone());
        }
        let files = self.files().chain(owner.state().file);
        let is_own = |file: &Path| file.canonicalize().ok() == self.job.path.canonicalize().ok();
        let mut named = files
            .filter(|file| name_in(file).is_some_and(|job| Branch::may_belong_to(&owner.name, &job)) && !is_own(file));
        let found = named.find_map(|file| match Job::load_branches(&file, &Overrides::default(), self.settings) {
            Ok(jobs) => jobs.into_iter().find(is_it).map(|job| Neighbour::Job(Arc::new(job))),
            Err(_) => Some(Neighbour::Broken(file)),
        });
        found.unwrap_or(Neighbour::Gone)
    }

    /// Of a sink's owners, this job under its earlier names: they have its source and its files, and no job file.
    pub fn predecessors<'o>(&self, ledger: &Ledger, owners: &'o [Owner]) -> Result<Vec<&'o Owner>> {
        let (source, mut found) = (self.job.source_identity(), Vec::new());
        for owner in owners.iter().filter(|owner| owner.source == source && owner.name != self.job.name) {
            let sample = match &owner.greatest_url {
                None => ledger.sample_url(owner.id, &spool_folder(&owner.name, &source))?,
                url => url.clone(),
            };
            if sample.is_some_and(|url| self.job.select.may_take(&url))
                && self.has_query_of(owner, owners)
                && matches!(self.find(owner), Neighbour::Gone)
            {
                found.push(owner);
            }
        }
        Ok(found)
    }

    /// The results of all queries have the same names, so only the text tells a new job from a renamed one.
    fn has_query_of(&self, earlier: &Owner, owners: &[Owner]) -> bool {
        // A lost state folder takes the text with it, but the records may show that the job has gone on from there.
        let has_gone_on = |own: &Owner| {
            own.name == self.job.name && own.source == earlier.source && own.last_load > earlier.last_load
        };
        self.job.query_hash.is_none()
            || earlier.files == 0
            || earlier.state().query_hash == self.job.query_hash
            || !earlier.has_run() && owners.iter().any(has_gone_on)
    }
}

/// The name of the job in a file, which need not be a valid job.
fn name_in(file: &Path) -> Option<String> {
    let table = std::fs::read_to_string(file).ok()?.parse::<toml::Table>().unwrap_or_default();
    table.get("name").and_then(toml::Value::as_str).or(file.file_stem()?.to_str()).map(str::to_owned)
}

/// The job's state, and the name that it is stored under. That is its earlier name from a rename until its next run.
pub fn state_of(job: &Job, settings: &Settings, ledger: &Ledger) -> Result<(JobState, String)> {
    let (sink, source) = (ledger.sink(&job.sink_identity())?.id, job.source_identity());
    let state = ledger.job(&job.name, &source, sink)?;
    if state.last_run.is_none() {
        let (owners, neighbours) = (ledger.owners(sink)?, Neighbours { job, settings, loaded: &[] });
        if let Some(earlier) = neighbours.predecessors(ledger, &owners)?.into_iter().rfind(|owner| owner.has_run()) {
            return Ok((ledger.job(&earlier.name, &source, sink)?, earlier.name.clone()));
        }
    }
    Ok((state, job.name.clone()))
}
