//! The keys under which the ledger keeps a config's alerts.

use std::path::{Component, Path};

use crate::config::{AlertOptions, Job, Settings};

/// The config folder, under which the ledger keeps alerts. A shared ledger has one config, wherever each machine keeps it.
pub(super) fn home(settings: &Settings) -> String {
    settings
        .folder
        .as_deref()
        .filter(|_| settings.shared_ledger.is_none())
        .map(Path::to_string_lossy)
        .unwrap_or_default()
        .into_owned()
}

/// Alerts go by a job's file, which outlasts an edit of its name or URLs and is known even when it is broken.
pub(super) fn file_key(settings: &Settings, file: &Path) -> String {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let path = folder.canonicalize().unwrap_or_else(|_| folder.to_owned()).join(file.file_name().unwrap_or_default());
    let below = settings.folder.as_ref().and_then(|home| path.strip_prefix(home).ok()).unwrap_or(&path);
    // Kubernetes puts each version of a config in a folder of its own, whose name starts with two dots.
    let is_lasting = |part: &Component| !part.as_os_str().to_string_lossy().starts_with("..");
    below.components().filter(is_lasting).collect::<std::path::PathBuf>().to_string_lossy().into_owned()
}
pub(super) fn job_key(settings: &Settings, job: &Job) -> String {
    // The first branch has the file's own key, and with it the alert of a broken file.
    let file = file_key(settings, &job.path);
    job.branch.as_ref().filter(|branch| !branch.is_first).map_or(file.clone(), |branch| branch.after(&file))
        + job.variant.as_str()
}

/// Names a job's queue. Jobs that use the webhook of `ingestd.toml` share one, so their messages stay in order.
pub(super) fn route<'a>(settings: &Settings, key: &'a str, options: &AlertOptions) -> &'a str {
    if options.has_webhook_of(&settings.alerts) { "" } else { key }
}
