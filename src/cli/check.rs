//! `check`, and how config problems are shown.

use std::path::PathBuf;

use serde_json::json;

use super::jobs::{Loaded, with_jobs_of_templates};
use super::terminal::{has_color, print, print_json, printable};
use super::{App, Failure, Result};
use crate::config::{ConfigError, Destination, Job, Layers, check_shares_no_file, mask, mask_url};
use crate::monitor::{Cause, Daemon};
use crate::values::counted;
use crate::{explore, run};

pub(super) fn show_problems(error: &ConfigError, json: bool) {
    if super::log::is_for_a_machine() {
        error.problems.iter().for_each(|problem| tracing::error!("{problem}"));
    } else {
        for problem in &error.problems {
            eprintln!("{}", problem.render(has_color(&std::io::stderr())));
        }
        eprintln!("{} in the config", counted(error.problems.len(), "problem"));
    }
    if json {
        print_json(&json!({ "ok": false, "problems": error.problems }));
    }
}

impl App {
    fn probe(
        &self,
        Loaded { job, settings, .. }: &Loaded,
    ) -> std::result::Result<(usize, usize, Option<String>), Cause> {
        let context = self.context(settings.clone());
        let counts = explore::probe(job, &context)
            .map_err(|error| Cause::of_failure(&error.diagnostic(), &job.argument(), settings))?;
        // The logins work, so nothing need wait any more. Whoever checks may have no state folder, or no access to it.
        if settings.state.join("work").is_dir() && run::allow_logins(job, &context).is_ok() {
            Daemon::nudge(&settings.state);
        }
        let folder = if let Destination::Folder(sink) = &job.sink { sink.location.local_folder() } else { None };
        folder.and_then(Cause::of_full_sink).map_or(Ok(counts), Err)
    }

    /// Only with `connect` are the sources listed. One that cannot be is reported by its probe.
    fn check_pairs(&self, jobs: &[Loaded], connect: bool) -> Result {
        let refusal = |Loaded { job, settings, .. }: &Loaded| {
            let list = || explore::matching_files(job, &self.context(settings.clone())).ok();
            let files = std::cell::LazyCell::new(|| connect.then(list).flatten().unwrap_or_default());
            let urls = || files.iter().map(|file| file.url.clone()).collect();
            jobs.iter().find_map(|other| check_shares_no_file(job, &other.job, urls).err())
        };
        let problems: Vec<_> = jobs.iter().filter_map(refusal).flat_map(|error| error.problems).collect();
        if problems.is_empty() { Ok(()) } else { Err(ConfigError { problems }.into()) }
    }

    fn show_merged(&self, job: &Job) -> Result {
        let layers = Layers::read(&job.path)?;
        let mut merged = layers.merged();
        for (name, value) in &self.global.params {
            merged.entry("params").or_insert_with(toml_edit::table)[name] = toml_edit::value(value);
        }
        // Nothing is written back from this, so a URL's password is masked wherever it stands, as in a recipe.
        let text: String = mask(&merged, &layers).to_string().split_inclusive('\n').map(mask_url).collect();
        if self.global.json {
            print_json(&json!({ "job": job.name, "ok": true, "templates": job.templates, "toml": text }));
        } else {
            print(format_args!("# {}\n{}", printable(&job.name), text.trim_start()));
        }
        Ok(())
    }

    pub fn check(&self, paths: &[PathBuf], connect: bool, show: bool) -> Result {
        let jobs = self.load_jobs(&with_jobs_of_templates(paths))?;
        self.check_pairs(&jobs, connect)?;
        if show {
            let mut files = jobs.chunk_by(|one, next| one.job.is_fellow_of(&next.job));
            return files.try_for_each(|branches| self.show_merged(&branches[0].job));
        }
        let mut failed = false;
        for loaded in &jobs {
            let obstacles = explore::spark_obstacles(&loaded.job, &loaded.settings);
            obstacles.iter().for_each(|obstacle| tracing::info!("{}: {obstacle}", loaded.job.name));
            let probed = connect.then(|| self.probe(loaded)).transpose();
            failed |= probed.is_err();
            if self.global.json {
                let (error, code) = probed.as_ref().err().map(|cause| (cause.to_string(), cause.code)).unzip();
                let (listed, matched) =
                    probed.clone().ok().flatten().map(|(listed, matched, _)| (listed, matched)).unzip();
                print_json(
                    &json!({ "job": loaded.job.name, "ok": probed.is_ok(), "files_listed": listed, "files_matched": matched, "error": error, "code": code }),
                );
                continue;
            }
            let verdict = match probed {
                Ok(None) => "ok".to_owned(),
                Ok(Some((listed, matched, None))) => format!("ok; {listed} listed, {matched} matched"),
                Ok(Some((listed, matched, Some(dates)))) => format!("ok; {listed} listed, {matched} matched; {dates}"),
                Err(error) => error.to_string(),
            };
            print(printable(&format!("{}: {verdict}", loaded.job.name)));
        }
        if jobs.is_empty() && !self.global.json {
            print("ok, and no jobs");
        }
        if failed { Err(Failure::Reported) } else { Ok(()) }
    }
}
