//! The config that is in force: the last good version of `ingestd.toml` and of each job. These calls block.

mod stamps;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tracing::{error, info};
use xxhash_rust::xxh3::xxh3_64;

use crate::config::{
    self, BrokenJob, ConfigError, Job, Layers, Overrides, Problem, Roster, SETTINGS_FILE, Settings, job_files,
    jobs_folder,
};
use crate::diagnostic::Diagnostic;
use stamps::{Inputs, stamp};

/// A file is read once it has been left alone for this long: half of a job can be a valid job, and some editors move
/// a file away before they write it.
const QUIET: Duration = Duration::from_millis(250);

/// Where the config is, and what the command line changes about it.
pub struct Origin {
    pub folder: PathBuf,
    pub state: Option<PathBuf>,
    pub overrides: Overrides,
}

pub(super) struct Config {
    origin: Origin,
    pub settings: Arc<Settings>,
    first_settings: Arc<Settings>,
    settings_inputs: Inputs,
    files: BTreeMap<PathBuf, JobFile>,
    /// By the file that is broken.
    problems: BTreeMap<PathBuf, Vec<Problem>>,
}

#[derive(Default)]
struct JobFile {
    /// The branches of its last good version.
    good: Vec<Arc<Job>>,
    /// Tells an edit from the same text in a new file.
    digest: u64,
    /// What is known of it while it has no good version.
    broken: Option<BrokenJob>,
    inputs: Inputs,
}

/// What one look at the config found.
#[derive(Default)]
pub(super) struct Changes {
    /// The jobs that were read anew, each with whether it was edited.
    pub read: Vec<(Arc<Job>, bool)>,
    /// Files that broke, and with no problems those that were mended.
    pub problems: Vec<(PathBuf, Vec<Diagnostic>)>,
    /// The settings changed, or a job went.
    pub other: bool,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.read.is_empty() && self.problems.is_empty() && !self.other
    }
}

impl Config {
    /// Fails if the settings are broken, or every job is.
    pub fn open(mut origin: Origin) -> config::Result<(Self, Changes)> {
        // Links stay in the path, so that each look follows them afresh.
        origin.folder = std::path::absolute(&origin.folder).unwrap_or(origin.folder);
        let began = Timestamp::now();
        let settings = Arc::new(Settings::find(&jobs_folder(&origin.folder), origin.state.as_deref())?);
        let settings_inputs = Inputs::read_since(began, settings_files(&origin.folder, &settings));
        let files = list(&origin.folder)?;
        let mut config = Self {
            origin,
            first_settings: settings.clone(),
            settings,
            settings_inputs,
            files: BTreeMap::new(),
            problems: BTreeMap::new(),
        };
        let mut changes = Changes { other: true, ..Changes::default() };
        let problems = config.read_jobs(files, &mut changes);
        if changes.read.is_empty() && !problems.is_empty() {
            return Err(ConfigError { problems: problems.into_values().flatten().collect() });
        }
        problems.into_iter().for_each(|(file, problems)| config.set_problems(&file, problems, &mut changes));
        Ok((config, changes))
    }

    pub fn jobs(&self) -> Arc<[Arc<Job>]> {
        self.files.values().flat_map(|file| file.good.clone()).collect()
    }

    pub fn broken_jobs(&self) -> Arc<[BrokenJob]> {
        self.files.values().filter_map(|file| file.broken.clone()).collect()
    }

    pub fn broken_files(&self) -> usize {
        self.problems.len()
    }

    pub fn inputs(&self) -> BTreeSet<PathBuf> {
        let inputs = self.files.values().map(|file| &file.inputs).chain([&self.settings_inputs]);
        inputs.flat_map(|inputs| inputs.files.iter().cloned()).collect()
    }

    /// Reads what has changed, or `everything`.
    pub fn look(&mut self, everything: bool) -> Changes {
        let mut changes = Changes::default();
        let before = self.stale();
        let is_at_rest = before.is_empty() || everything;
        let stale = if is_at_rest {
            before.clone()
        } else {
            std::thread::sleep(QUIET);
            self.stale()
        };
        let is_quiet = |path: &Path| everything || before.get(path) == stale.get(path);

        let settings_file = self.origin.folder.join(SETTINGS_FILE);
        if everything || stale.contains_key(&settings_file) && is_quiet(&settings_file) {
            self.read_settings(&mut changes);
        }
        let (folder, listed) = (self.origin.folder.clone(), list(&self.origin.folder));
        self.set_problems(&folder, listed.clone().err().unwrap_or_default().problems, &mut changes);
        let Ok(listed) = listed else { return changes };
        let is_gone = |path: &PathBuf| !listed.contains(path) && stale.contains_key(path) && is_quiet(path);
        for (path, file) in self.files.extract_if(.., |path, _| is_gone(path)).collect::<Vec<_>>() {
            file.good.iter().for_each(|job| info!("job {} is removed", job.name));
            changes.problems.extend(self.problems.remove(&path).map(|_| (path, Vec::new())));
            changes.other = true;
        }
        // What mends a broken job can be a file that it has never read, or the removal of another job.
        let is_wanted = |path: &PathBuf| {
            let is_forgotten = self.files.get(path).is_some_and(|file| file.inputs.is_forgotten());
            everything || is_forgotten || stale.contains_key(path) || self.problems.contains_key(path)
        };
        let wanted: BTreeSet<_> = listed.into_iter().filter(|path| is_wanted(path) && is_quiet(path)).collect();
        let known: BTreeSet<_> = self.files.values().flat_map(|file| &file.good).map(|job| job.name.clone()).collect();
        let mut problems = self.read_jobs(wanted.clone(), &mut changes);
        for path in wanted {
            self.set_problems(&path, problems.remove(&path).unwrap_or_default(), &mut changes);
        }
        for (job, _) in changes.read.iter().filter(|(_, is_edited)| *is_edited) {
            info!("job {} is {}", job.name, if known.contains(&job.name) { "reloaded" } else { "added" });
        }
        changes
    }

    /// The job files and settings that are new, gone or changed, with the stamps that they and their inputs have now.
    fn stale(&self) -> BTreeMap<PathBuf, Vec<Option<stamps::Stamp>>> {
        let listed = list(&self.origin.folder).unwrap_or_default();
        let new = listed.iter().filter(|path| !self.files.contains_key(*path));
        let changed = self.files.iter().filter_map(|(path, file)| {
            let gone = || (!listed.contains(path)).then(Vec::new);
            Some((path.clone(), file.inputs.changed().or_else(gone)?))
        });
        let settings = self.settings_inputs.changed().map(|now| (self.origin.folder.join(SETTINGS_FILE), now));
        new.map(|path| (path.clone(), vec![stamp(path)])).chain(changed).chain(settings).collect()
    }

    fn read_settings(&mut self, changes: &mut Changes) {
        let (began, folder) = (Timestamp::now(), jobs_folder(&self.origin.folder));
        let written = Settings::find(&folder, self.origin.state.as_deref());
        let file = written.as_ref().unwrap_or(&self.settings).folder.as_ref().unwrap_or(&folder).join(SETTINGS_FILE);
        let read = written.and_then(|written| {
            let restart = written.needs_restart(&self.first_settings);
            Ok((self.settings.read_again(&folder)?, restart))
        });
        let problems = match read {
            Ok((settings, restart)) => {
                self.settings = Arc::new(settings);
                self.files.values_mut().for_each(|file| file.inputs.forget());
                changes.other = true;
                let message = |key| format!("`{key}` keeps its old value; restart the daemon to change it");
                restart.into_iter().map(|key| Problem::new(&file, &message(key))).collect()
            }
            Err(error) => error.problems,
        };
        self.settings_inputs = Inputs::read_since(began, settings_files(&self.origin.folder, &self.settings));
        self.set_problems(&self.origin.folder.join(SETTINGS_FILE), problems, changes);
    }

    /// Puts the good ones in force, and gives the problems of the others.
    fn read_jobs(&mut self, paths: BTreeSet<PathBuf>, changes: &mut Changes) -> BTreeMap<PathBuf, Vec<Problem>> {
        let (mut proposed, mut problems) = (BTreeMap::new(), BTreeMap::new());
        for path in paths {
            let (began, file) = (Timestamp::now(), self.files.entry(path.clone()).or_default());
            let loaded = Job::load_branches(&path, &self.origin.overrides, &self.settings).and_then(|jobs| {
                config::check_stays_put(&jobs[0], &self.origin.folder, file.good.first().map(Arc::as_ref))?;
                Ok(jobs)
            });
            let mut inputs = vec![path.clone()];
            match loaded {
                Ok(jobs) => {
                    // A new secret may end a failure.
                    inputs.extend(jobs.iter().flat_map(|job| job.files().into_iter().chain(job.secret_files())));
                    proposed.insert(path, Vec::from_iter(jobs.into_iter().map(Arc::new)));
                }
                Err(error) => {
                    inputs.extend(file.good.iter().flat_map(|job| job.files()));
                    inputs.extend(Layers::read(&path).iter().flat_map(Layers::templates).cloned());
                    inputs.extend(error.problems.iter().map(|problem| problem.file.clone()));
                    problems.insert(path, error.problems);
                }
            }
            file.inputs = Inputs::read_since(began, inputs);
        }
        while let clashes = self.clashes(&proposed)
            && !clashes.is_empty()
        {
            proposed.retain(|path, _| !clashes.contains_key(path));
            problems.extend(clashes);
        }
        for (path, jobs) in proposed {
            let files = jobs.iter().take(1).flat_map(|job| &job.templates).chain([&path]);
            let texts = files.flat_map(|file| std::fs::read(file).unwrap_or_default());
            let digest = xxh3_64(&Vec::from_iter(texts.chain(jobs.iter().flat_map(|job| job.settings.bytes()))));
            let file = self.files.entry(path).or_default();
            let is_edited = std::mem::replace(&mut file.digest, digest) != digest;
            changes.read.extend(jobs.iter().map(|job| (job.clone(), is_edited)));
            (file.good, file.broken) = (jobs, None);
        }
        for (path, file) in
            self.files.iter_mut().filter(|(path, file)| file.good.is_empty() && problems.contains_key(*path))
        {
            let broken = Some(BrokenJob::read(path, &self.origin.overrides, &self.settings));
            changes.other |= std::mem::replace(&mut file.broken, broken) != file.broken;
        }
        problems
    }

    /// The `proposed` versions that cannot run beside the rest. What a job has already, it keeps.
    fn clashes(&self, proposed: &BTreeMap<PathBuf, Vec<Arc<Job>>>) -> BTreeMap<PathBuf, Vec<Problem>> {
        if proposed.is_empty() {
            return BTreeMap::new();
        }
        let mut jobs = Vec::new();
        for (path, file) in &self.files {
            jobs.extend(proposed.get(path).unwrap_or(&file.good).iter().map(|job| (path, job, &file.good)));
        }
        jobs.sort_by_cached_key(|(path, job, good)| {
            let claims = |job: &Job| (job.name.clone(), job.sink_identity(), job.sink_options.mode);
            let is_named_by_file = path.file_stem().is_some_and(|stem| *stem == *job.name);
            (good.iter().all(|good| claims(good) != claims(job)), good.is_empty(), !is_named_by_file)
        });
        let mut roster = Roster::default();
        jobs.into_iter().filter_map(|(path, job, _)| Some((path.clone(), roster.admit(job).err()?.problems))).collect()
    }

    /// Says each problem once.
    fn set_problems(&mut self, path: &Path, problems: Vec<Problem>, changes: &mut Changes) {
        if self.problems.get(path).map_or(&[][..], Vec::as_slice) == problems {
            return;
        }
        if problems.is_empty() {
            info!("{} is good again", path.display());
            self.problems.remove(path);
            return changes.problems.push((path.to_owned(), Vec::new()));
        }
        let outcome = match self.files.get(path).map(|file| file.good.first()) {
            Some(Some(job)) => format!(" (job {} goes on as it was, until the daemon is restarted)", job.name),
            Some(None) => " (this job does not run, and `after` leaves the files that it may need)".into(),
            None => " (the daemon goes on as it was, until it is restarted)".into(),
        };
        let mut found: Vec<_> = problems.iter().map(Problem::diagnostic).collect();
        for problem in &mut found {
            problem.remark.clone_from(&outcome);
            error!("{problem}");
        }
        changes.problems.push((path.to_owned(), found));
        self.problems.insert(path.to_owned(), problems);
    }
}

fn list(folder: &Path) -> config::Result<BTreeSet<PathBuf>> {
    job_files(folder).map(BTreeSet::from_iter)
}

/// Where the settings are, and the nearer places where a new file would take over.
fn settings_files(folder: &Path, settings: &Settings) -> Vec<PathBuf> {
    let folders = [jobs_folder(folder), folder.to_owned()].into_iter().chain(settings.folder.clone());
    folders.map(|folder| folder.join(SETTINGS_FILE)).collect()
}
