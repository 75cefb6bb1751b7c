//! From arguments to jobs.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::{Table, Value};

use super::args::{Bare, Target, When};
use super::terminal::{print, printable};
use super::{App, Failure, Result};
use crate::config::{
    After, Branch, BrokenJob, ConfigError, Job, Layers, Overrides, Roster, SETTINGS_FILE, Settings, check_stays_put,
    folder_of, is_template, job_files, jobs_folder, parse_time,
};
use crate::context::{Context, Request};
use crate::schema::is_near;
use crate::store::Location;

/// Where a password for a bare URL comes from, before it is asked for.
pub(super) const PASSWORD_VARIABLE: &str = "INGESTD_PASSWORD";

pub(super) struct Loaded {
    pub job: Arc<Job>,
    pub settings: Arc<Settings>,
    /// All branches of its file, itself included.
    pub branches: Arc<[Arc<Job>]>,
}

/// The config folder for a command that names none.
pub(super) fn usual_config() -> Option<PathBuf> {
    let is_config = |folder: &PathBuf| folder.join("jobs").is_dir() || folder.join(SETTINGS_FILE).is_file();
    [".", "/etc/ingestd"].map(PathBuf::from).into_iter().find(is_config)
}

/// A bare name stands for NAME.toml among the usual config's jobs.
pub(super) fn job_file(path: &Path) -> PathBuf {
    let is_name = !path.exists() && path.components().count() == 1;
    let named =
        usual_config().filter(|_| is_name).map(|folder| jobs_folder(&folder).join(path).with_added_extension("toml"));
    named.filter(|file| file.is_file()).unwrap_or_else(|| path.to_owned())
}

/// The file of a job, and the sink that an argument such as `orders@lake` names.
pub(super) fn job_and_sink(argument: &Path) -> (PathBuf, Option<&str>) {
    let whole = job_file(argument);
    match Branch::split(argument).filter(|_| !whole.exists()) {
        Some((file, sink)) => (job_file(&file), Some(sink)),
        None => (whole, None),
    }
}

/// The branch of this sink, or all if none is named.
pub(super) fn choose(branches: &[Arc<Job>], sink: Option<&str>) -> Result<Vec<Arc<Job>>> {
    let is_named = |job: &&Arc<Job>| sink.is_none() || job.branch.as_ref().map(|branch| &*branch.sink) == sink;
    let chosen: Vec<_> = branches.iter().filter(is_named).cloned().collect();
    let unknown =
        || Failure::Usage(format!("the job has no sink {:?}; write {}", sink.unwrap_or_default(), arguments(branches)));
    if chosen.is_empty() { Err(unknown()) } else { Ok(chosen) }
}

pub(super) fn arguments(branches: &[Arc<Job>]) -> String {
    Vec::from_iter(branches.iter().map(|job| job.argument().display().to_string())).join(" or ")
}

/// A pattern such as `jobs/*.toml` names templates too. Those that one of its jobs extends are left out.
pub(super) fn without_templates(paths: &[PathBuf]) -> Vec<PathBuf> {
    let jobs = paths.iter().filter(|path| !is_template(path));
    let used = std::cell::LazyCell::new(|| Vec::from_iter(jobs.flat_map(|job| templates_of(job))));
    paths.iter().filter(|path| !is_template(path) || !used.contains(&full_path(path))).cloned().collect()
}

/// With each template replaced by the jobs beside it that extend it, if there are any.
pub(super) fn with_jobs_of_templates(paths: &[PathBuf]) -> Vec<PathBuf> {
    let jobs_of = |path: &PathBuf| {
        let mut jobs = Vec::new();
        if is_template(path) {
            jobs = job_files(&path.with_file_name(".")).unwrap_or_default();
            jobs.retain(|job| templates_of(job).contains(&full_path(path)));
        }
        if jobs.is_empty() { vec![path.clone()] } else { jobs }
    };
    let mut seen = std::collections::BTreeSet::new();
    paths.iter().flat_map(jobs_of).filter(|path| seen.insert(full_path(path))).collect()
}

fn full_path(path: &Path) -> PathBuf {
    path.file_name().map_or(path.to_owned(), |name| folder_of(path).join(name))
}

fn templates_of(job: &Path) -> Vec<PathBuf> {
    Layers::read(job).unwrap_or_default().templates().to_vec()
}

impl When {
    pub fn request(&self, job: &Job) -> Result<Request> {
        let at = self.at.as_deref().map(|text| parse_time(text, &job.select.timezone)).transpose();
        Ok(Request {
            at: at.map_err(|error| Failure::Usage(format!("--at: {error}")))?,
            wait: true,
            ..Request::default()
        })
    }
}

impl App {
    pub fn overrides(&self) -> Overrides {
        Overrides { params: self.global.params.iter().cloned().collect(), ..Overrides::default() }
    }

    pub fn settings(&self, folder: &Path) -> Result<Arc<Settings>> {
        Ok(Arc::new(Settings::find(folder, self.global.state.as_deref())?))
    }

    pub fn context(&self, settings: Arc<Settings>) -> Context {
        Context::new(settings, self.runtime.clone())
    }

    /// The job with each of its sinks, or with the one that the argument names.
    pub fn load_branches(&self, argument: &Path, overrides: &Overrides) -> Result<Vec<Loaded>> {
        let (path, sink) = job_and_sink(argument);
        let settings = Arc::new(Settings::for_job(&path, self.global.state.as_deref())?);
        let branches: Arc<[_]> = Job::load_branches(&path, overrides, &settings)?.into_iter().map(Arc::new).collect();
        let loaded = |job| Loaded { job, settings: settings.clone(), branches: branches.clone() };
        Ok(choose(&branches, sink)?.into_iter().map(loaded).collect())
    }

    /// For a command that only looks, to which the first sink is as good as any.
    pub fn load_job(&self, argument: &Path, overrides: &Overrides) -> Result<Loaded> {
        Ok(self.load_branches(argument, overrides)?.swap_remove(0))
    }

    /// Does `work` for each branch, even if one fails. People get a heading for each of several.
    pub fn for_branches(&self, argument: &Path, work: impl Fn(&Loaded) -> Result) -> Result {
        let work = |loaded: &Loaded| {
            if loaded.job.branch.is_some() && !self.global.json {
                print(printable(&format!("{} → {}", loaded.job.name, loaded.job.sink)));
            }
            work(loaded)
        };
        Vec::from_iter(self.load_branches(argument, &self.overrides())?.iter().map(work)).into_iter().collect()
    }

    /// Job files, and the jobs of config folders. Fails with the problems of all of them.
    pub fn load_jobs(&self, paths: &[PathBuf]) -> Result<Vec<Loaded>> {
        let (mut jobs, mut all) = (Vec::<Loaded>::new(), ConfigError::default());
        for path in &without_templates(paths) {
            let is_settings = path.file_name().is_some_and(|name| name == SETTINGS_FILE);
            if path.is_dir() || is_settings {
                Settings::for_job(
                    &if is_settings { path.clone() } else { path.join("job") },
                    self.global.state.as_deref(),
                )?;
            }
            let mut roster = Roster::default();
            let files =
                if path.is_dir() { job_files(path)? } else { Vec::from_iter((!is_settings).then(|| path.clone())) };
            for file in files {
                match self.load_branches(&file, &self.overrides()) {
                    Ok(new) => {
                        let stays_put = if path.is_dir() { check_stays_put(&new[0].job, path, None) } else { Ok(()) };
                        let admitted = stays_put.and_then(|()| new.iter().try_for_each(|new| roster.admit(&new.job)));
                        all.add(admitted.err().unwrap_or_default());
                        jobs.extend(new);
                    }
                    Err(Failure::Config(error)) => all.add(error),
                    Err(other) => return Err(other),
                }
            }
        }
        if all.problems.is_empty() { Ok(jobs) } else { Err(all.into()) }
    }

    /// The context of one job. If it removes files, it must know of the jobs beside it, and of `others`.
    pub fn context_for(&self, loaded: &Loaded, others: &[Loaded]) -> Context {
        let mut broken = Vec::new();
        let mut siblings: Vec<_> = others.iter().map(|other| &other.job).chain(&*loaded.branches).cloned().collect();
        if !matches!(loaded.job.policy.after, After::Keep) {
            let folders = [loaded.job.path.parent(), loaded.settings.folder.as_deref()];
            let mut files: Vec<_> =
                folders.into_iter().flatten().flat_map(|folder| job_files(folder).unwrap_or_default()).collect();
            files.sort();
            files.dedup();
            let is_job = |file: &&PathBuf| **file != loaded.job.path && may_be_job(file);
            for file in files.iter().filter(is_job) {
                let load = |overrides: &Overrides| Job::load_branches(file, overrides, &loaded.settings);
                match load(&Overrides::default()).or_else(|_| load(&self.overrides())) {
                    Ok(jobs) => siblings.extend(jobs.into_iter().map(Arc::new)),
                    Err(_) => broken.push(BrokenJob::read(file, &self.overrides(), &loaded.settings)),
                }
            }
        }
        Context { siblings: siblings.into(), broken_siblings: broken.into(), ..self.context(loaded.settings.clone()) }
    }

    pub fn load_target(&self, target: &Target) -> Result<Loaded> {
        let is_job = |path: &Path| path.extension().is_some_and(|extension| extension == "toml");
        let path = Path::new(&target.target);
        if !is_job(path) && !Branch::split(path).is_some_and(|(file, _)| is_job(&file)) {
            return self.bare_job(&bare_tables(&target.target, &target.bare, true)?);
        }
        if target.bare.connection.is_some() || !target.bare.source.is_empty() || !target.bare.read.is_empty() {
            return Err(Failure::Usage(
                "--connection, --source and --read are for files without a job; put those keys in the job file".into(),
            ));
        }
        self.load_job(path, &self.overrides())
    }

    pub fn bare_job(&self, (source, read): &(Table, Table)) -> Result<Loaded> {
        let sink = Table::from_iter([("url".to_owned(), "/nowhere".into())]);
        let tables = [("source", source), ("read", read), ("sink", &sink)]
            .map(|(name, table)| (name.to_owned(), Value::Table(table.clone())));
        let settings = self.settings(Path::new("."))?;
        let mut job =
            Job::parse(Path::new("arguments"), &Table::from_iter(tables).to_string(), &self.overrides(), &settings)?;
        job.is_bare = true;
        Ok(Loaded { job: Arc::new(job), settings, branches: Arc::default() })
    }
}

/// The folder of a path or URL, and the name of the file if it names one.
pub(super) fn split_target(target: &str) -> Result<(String, Option<String>)> {
    if Location::parse_source(target, Path::new(".")).is_ok_and(|location| location.feed().is_some()) {
        return Ok((target.to_owned(), None));
    }
    if target.contains("://") {
        let (folder, name) = target.rsplit_once('/').unwrap_or((target, ""));
        let is_file = name.contains('.') && !folder.ends_with(":/");
        let is_literal = ["s3:", "gs:", "az:"].iter().any(|scheme| target.starts_with(scheme));
        let name =
            if is_literal { name.into() } else { percent_encoding::percent_decode_str(name).decode_utf8_lossy() };
        return Ok(if is_file { (folder.to_owned(), Some(name.into_owned())) } else { (target.to_owned(), None) });
    }
    let path = std::path::absolute(target)
        .ok()
        .filter(|path| path.exists())
        .ok_or_else(|| Failure::Usage(format!("{target} does not exist")))?;
    let text = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned()).to_string_lossy().into_owned();
    Ok(match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if !path.is_dir() => (text(folder), Some(name.to_string_lossy().into_owned())),
        _ => (text(&path), None),
    })
}

/// `[source]` and `[read]` for a path or URL. If that names a file, `only_it` leaves out the rest of its folder.
pub(super) fn bare_tables(target: &str, bare: &Bare, only_it: bool) -> Result<(Table, Table)> {
    // `header=3` is a number and `delimiter=;` is text, without the quotes that a shell would eat.
    let value = |(key, text): &(String, String)| {
        (
            key.clone(),
            text.parse::<Value>().ok().filter(|value| !value.is_datetime()).unwrap_or_else(|| text.as_str().into()),
        )
    };
    let (folder, name) = split_target(target)?;
    let url = if folder.starts_with("http") { folder.clone() } else { folder.replace("${", "$${") };
    let mut source = Table::from_iter([("url".to_owned(), url.into())]);
    source.extend(name.filter(|_| only_it).map(|name| ("match".to_owned(), regex::escape(&name).into())));
    source.extend(bare.connection.clone().map(|name| ("connection".to_owned(), name.into())));
    source.extend(bare.source.iter().map(value));
    let is_known = std::env::var_os(PASSWORD_VARIABLE).is_some();
    // A database or a web server may well need no password.
    let has_user = (folder.contains("ftp") || folder.starts_with("imaps:") || is_known && !folder.starts_with("az:"))
        && folder.contains("://")
        && (folder.split('/').nth(2).is_some_and(|host| host.contains('@')) || source.contains_key("user"));
    if has_user && !["password", "private_key", "oauth", "connection"].iter().any(|key| source.contains_key(*key)) {
        let password = match std::env::var_os(PASSWORD_VARIABLE) {
            None if std::io::stdin().is_terminal() => rpassword::prompt_password("Password: ")
                .map_err(|error| Failure::Failed(format!("cannot read the password: {error}")))?
                .into(),
            _ => password_reference(),
        };
        source.insert("password".into(), password);
    }
    Ok((source, bare.read.iter().map(value).collect()))
}

pub(super) fn password_reference() -> Value {
    Value::Table(Table::from_iter([("env".to_owned(), PASSWORD_VARIABLE.into())]))
}

/// Only a file that is plainly another program's, such as a `Cargo.toml`, is not. One that is empty or cannot be parsed
/// may be a job amid an edit.
fn may_be_job(file: &std::path::Path) -> bool {
    let is_jobs_table = |key: &String| {
        ["extends", "source", "sink", "read", "columns", "transform"].iter().any(|own| is_near(own, key))
    };
    let table = std::fs::read_to_string(file).ok().and_then(|text| text.parse::<Table>().ok());
    file.is_file() && table.is_none_or(|table| table.is_empty() || table.keys().any(is_jobs_table))
}
