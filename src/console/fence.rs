//! The local paths that the browser may choose: those inside `[console] folders`, less config, state and secrets.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use toml::{Table, Value};

use super::call::Call;
use super::failure::{Failure, Result};
use crate::config::{Job, Layers, SETTINGS_FILE, tables_of, template_files};
use crate::store::{Connection, subject_token_file};
use crate::sync::lock;

const CLOSED_IN_CONFIG: [&str; 5] = [SETTINGS_FILE, "jobs", "secrets", "credentials", "directives"];
const CLOSED_IN_HOME: [&str; 5] = [".ssh", ".aws", ".azure", ".config/gcloud", ".pgpass"];
const CLOSED_BY_VARIABLE: [&str; 5] = [
    "CREDENTIALS_DIRECTORY",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "PGPASSFILE",
];

/// With the jobs that it was made for. Each reload makes a new list of those.
pub(super) type ClosedCache = Mutex<Option<(Arc<[Arc<Job>]>, Arc<BTreeSet<PathBuf>>)>>;

#[derive(Clone)]
pub(super) struct Fence {
    pub folders: Vec<PathBuf>,
    closed: Arc<BTreeSet<PathBuf>>,
    /// The files directly in these are closed too.
    config_folders: Vec<PathBuf>,
}

impl Fence {
    pub fn of(call: &Call) -> Self {
        let (settings, config) = (call.settings(), call.config_folder());
        let folders = settings.console.folders.clone().unwrap_or_else(|| vec![config.join("data")]);
        let config_folders: Vec<_> = settings.folder.iter().chain([&config]).filter_map(|path| real(path)).collect();
        let (jobs, mut cache) = (&call.view.context.siblings, lock(&call.console.closed));
        cache.take_if(|(made_for, _)| jobs.is_empty() || !Arc::ptr_eq(made_for, jobs));
        let closed = cache.get_or_insert_with(|| (jobs.clone(), Arc::new(closed(call, &config_folders)))).1.clone();
        Self { folders: folders.iter().filter_map(|folder| real(folder)).collect(), closed, config_folders }
    }

    /// For a folder that a job file on disk has already chosen.
    pub fn admit(&mut self, folder: &Path) {
        self.folders.extend(real(folder));
    }

    /// Where uploads go, and new sinks by default.
    pub fn home(&self) -> Result<&PathBuf> {
        self.folders
            .first()
            .ok_or_else(|| Failure::refused("the console has no folder").advise("add one to [console] folders"))
    }

    /// Of one file, or of a folder whose names alone are read. Gives the path without links.
    pub fn check(&self, path: &Path) -> Result<PathBuf> {
        let is_inside = |real: &PathBuf| self.folders.iter().any(|folder| real.starts_with(folder));
        let Some(real) = real(path).filter(is_inside) else {
            let folders: Vec<_> = self.folders.iter().map(|folder| folder.to_string_lossy()).collect();
            return Err(Failure::refused(format!("{} is outside the console's folders", path.display())).advise(
                format!(
                    "choose a path in {}, or add to [console] folders in ingestd.toml",
                    if folders.is_empty() { "one of them".into() } else { folders.join(" or ") }
                ),
            ));
        };
        let is_config = real.is_file() && self.config_folders.iter().any(|folder| real.parent() == Some(folder));
        if is_config || real.ancestors().any(|path| self.closed.contains(path)) {
            return Err(is_closed(path));
        }
        Ok(real)
    }

    /// Of a folder whose files are read or written, with those of its subfolders if `is_deep`.
    pub fn check_folder(&self, path: &Path, is_deep: bool) -> Result<()> {
        let real = self.check(path)?;
        let is_reached = |closed: &PathBuf| is_deep || closed.parent() == Some(&real) && !closed.is_dir();
        let mut below = self.closed.range(real.clone()..).take_while(|closed| closed.starts_with(&real));
        if below.any(is_reached) { Err(is_closed(path)) } else { Ok(()) }
    }
}

fn is_closed(path: &Path) -> Failure {
    Failure::refused(format!("{} reaches the daemon's config, state or secrets", path.display()))
        .advise("choose a folder for data")
}

/// With `..` and links resolved, as far as it exists. `None` if it has a link to nothing, which could come to be anywhere.
fn real(path: &Path) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path).ok()?.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        if real.is_symlink() {
            real = real.canonicalize().ok()?;
        }
    }
    Some(real)
}

fn closed(call: &Call, config_folders: &[PathBuf]) -> BTreeSet<PathBuf> {
    let settings = call.settings();
    let mut paths = vec![settings.state.clone(), "/proc".into()];
    paths.extend(settings.spool.location.local_folder().map(Path::to_owned));
    paths.extend(config_folders.iter().flat_map(|folder| CLOSED_IN_CONFIG.map(|name| folder.join(name))));
    paths.extend(dirs::home_dir().iter().flat_map(|home| CLOSED_IN_HOME.map(|name| home.join(name))));
    paths
        .extend(CLOSED_BY_VARIABLE.iter().filter_map(std::env::var_os).filter(|path| !path.is_empty()).map(Into::into));
    let of_jobs = call.jobs().iter().flat_map(|job| [&job.source.connection, job.sink.connection()]);
    let with_account = of_jobs.chain(settings.connections.values()).filter(|keys| keys.service_account.is_some());
    paths.extend(with_account.chain([&Connection::default()]).filter_map(subject_token_file));
    let settings_file = settings.folder.iter().map(|folder| folder.join(SETTINGS_FILE));
    let jobs = call.jobs().iter().map(|job| job.path.clone()).chain(call.broken_files());
    let mut files: BTreeSet<_> = jobs.chain(template_files(&call.config_folder())).collect();
    // A job whose file is broken goes on with the templates that it had.
    let mut templates: Vec<_> = call.jobs().iter().flat_map(|job| job.templates.clone()).collect();
    templates.extend(files.iter().flat_map(|file| Layers::read(file).unwrap_or_default().templates().to_vec()));
    files.extend(templates);
    for file in files.into_iter().chain(settings_file) {
        let table = crate::config::read_text(&file).ok().and_then(|text| text.parse().ok()).unwrap_or_default();
        add_secret_files(&table, file.parent().unwrap_or(&file), &mut paths);
        paths.push(file);
    }
    paths.iter().filter_map(|path| real(path)).collect()
}

/// Goes by the text, so that it also finds those of a broken job.
fn add_secret_files(table: &Table, base: &Path, paths: &mut Vec<PathBuf>) {
    for (key, value) in table {
        match (key.as_str(), value) {
            ("columns" | "params", _) => {}
            ("file" | "private_key" | "service_account" | "key" | "signed_by", Value::String(path)) => {
                paths.push(base.join(path))
            }
            _ => tables_of(value).for_each(|inner| add_secret_files(inner, base, paths)),
        }
    }
}
