//! The commands that change a sink.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tracing::{error, warn};

use super::args::{Reload, Replay, Target, When};
use super::jobs::{Loaded, arguments};
use super::terminal::{self, cell, number, print, print_json, printable};
use super::{App, Failure, Result};
use crate::config::{Job, Overrides, Settings, job_files};
use crate::context::{Context, Report};
use crate::monitor::{Cause, Daemon, Monitor, Trigger};
use crate::run::{self, Action};
use crate::sink::Mode;
use crate::values::counted;

/// Past this many, files are counted rather than named.
const NAMED_FILES: usize = 12;

impl App {
    pub fn run(&self, paths: &[PathBuf], when: &When) -> Result {
        let jobs = self.load_jobs(paths).inspect_err(|_| self.alert_of_broken(paths))?;
        let mut results = Vec::new();
        for branches in jobs.chunk_by(|one, next| one.job.is_fellow_of(&next.job)) {
            let (context, request) = (self.context_for(&branches[0], &jobs), when.request(&branches[0].job)?);
            let reports = terminal::with_progress(&branches[0].job.name, &context.progress, || {
                run::run_together(&Vec::from_iter(branches.iter().map(|loaded| &*loaded.job)), &context, request)
            });
            for (Loaded { job, .. }, report) in branches.iter().zip(reports) {
                results.push(self.show(job, &context, &report, "nothing new"));
                self.alert(job, &context, &report, Trigger::Once);
            }
        }
        results.push(self.deliver_events(&jobs));
        results.into_iter().collect()
    }

    pub fn act(&self, action: Action, path: &Path, files: &[String], when: &When) -> Result {
        let otherwise = match action {
            Action::Skip => format!("skipped {}", counted(files.len(), "file")),
            Action::Unload => format!("unloaded {}", counted(files.len(), "file")),
            Action::Retry | Action::Reload | Action::Resync => "nothing loaded".into(),
        };
        if action != Action::Retry || !files.is_empty() {
            check_is_one_job(path)?;
        }
        self.change_sinks(path, &otherwise, |job, context| {
            Ok(run::act(job, context, action, files, when.request(job)?))
        })
    }

    pub fn reload(&self, Reload { job, files, names, when }: &Reload) -> Result {
        let Some(names) = names else { return self.act(Action::Reload, job, files, when) };
        check_is_one_job(job)?;
        self.change_sinks(job, "nothing loaded", |job, context| {
            Ok(run::reload_matching(job, context, names, when.request(job)?))
        })
    }

    pub fn rebuild(&self, path: &Path) -> Result {
        check_is_one_job(path)?;
        self.change_sinks(path, "nothing loaded", |job, context| Ok(run::rebuild(job, context)))
    }

    pub fn compact(&self, path: &Path) -> Result {
        self.change_sinks(path, "no files to join", |job, context| Ok(run::compact(job, context)))
    }

    /// Does an operator's `work` for each job and sink at `path`.
    fn change_sinks(
        &self,
        path: &Path,
        otherwise: &str,
        work: impl Fn(&Job, &Context) -> Result<Report> + Sync,
    ) -> Result {
        let jobs = self.load_jobs(&[path.to_owned()])?;
        // Once for all, so that jobs with one login do not each try it.
        for loaded in &jobs {
            // A ledger that fails is reported by the run.
            let _ = run::allow_logins(&loaded.job, &self.context(loaded.settings.clone()));
        }
        let change = |(index, loaded): (usize, &Loaded)| {
            let has_branches_to_come = jobs[index + 1..].iter().any(|later| later.job.is_fellow_of(&loaded.job));
            let (job, context) = (&loaded.job, Context { has_branches_to_come, ..self.context_for(loaded, &[]) });
            let report = terminal::with_progress(&job.name, &context.progress, || work(job, &context))?;
            self.alert(job, &context, &report, Trigger::Command);
            self.show(job, &context, &report, otherwise)
        };
        let results: Vec<_> = jobs.iter().enumerate().map(change).collect();
        jobs.first().inspect(|loaded| Daemon::nudge(&loaded.settings.state));
        results.into_iter().chain([self.deliver_events(&jobs)]).collect()
    }

    pub fn replay(&self, replay: &Replay) -> Result {
        let mut branches = self.load_branches(
            &replay.job,
            &Overrides {
                sink: replay.sink.clone(),
                table: replay.table.clone(),
                format: replay.format,
                ..self.overrides()
            },
        )?;
        let loaded = branches.swap_remove(0);
        if !branches.is_empty() {
            return Err(Failure::Usage(format!(
                "each sink numbers its own versions; write {}",
                arguments(&loaded.branches)
            )));
        }
        let mut job = Job::clone(&loaded.job);
        job.policy.version = Some(replay.version);
        job.policy.on_change = replay.on_change.unwrap_or(job.policy.on_change);
        if replay.sink.is_some() {
            job.rejects = None;
        } else if job.sink_options.mode == Mode::Snapshot {
            return Err(Failure::Usage("a snapshot follows its source; replay into another folder with --sink, or pin the job with [source] version".into()));
        }
        let (context, request) = (self.context(loaded.settings.clone()), When::default().request(&job)?);
        let report = terminal::with_progress(&job.name, &context.progress, || run::run(&job, &context, request));
        let otherwise = if report.needs_attention() { "nothing loaded" } else { "the sink has this version already" };
        self.show(&job, &context, &report, otherwise).and(self.deliver_events(&[loaded]))
    }

    pub fn reset_schema(&self, target: &Target) -> Result {
        if self.load_target(target)?.job.is_bare {
            return Err(Failure::Usage("only a job remembers a schema; give its file".into()));
        }
        self.for_branches(Path::new(&target.target), |Loaded { job, settings, .. }| {
            let context = self.context(settings.clone());
            self.show(job, &context, &run::reset_schema(job, &context), "the next load decides the columns afresh")
        })
    }

    pub fn alert(&self, job: &Job, context: &Context, report: &Report, trigger: Trigger) {
        Monitor::new(context.settings.clone()).alert_after_run(job, report, trigger, &self.runtime);
    }

    fn alert_of_broken(&self, paths: &[PathBuf]) {
        let files =
            |path: &PathBuf| if path.is_dir() { job_files(path).unwrap_or_default() } else { vec![path.clone()] };
        // At a terminal, the person who made the edit sees the problem.
        for file in paths.iter().flat_map(files).filter(|file| file.exists() && !std::io::stderr().is_terminal()) {
            if let Ok(settings) = Settings::for_job(&file, self.global.state.as_deref()) {
                Monitor::new(Arc::new(settings)).alert_if_broken(&file, &self.overrides(), &self.runtime);
            }
        }
    }

    /// `otherwise` is said of a run that went well and loaded nothing.
    pub fn show(&self, job: &Job, context: &Context, report: &Report, otherwise: &str) -> Result {
        let _span = tracing::error_span!("job", name = %report.job).entered();
        Cause::of_held_files(&report.held, &job.argument()).iter().for_each(|cause| warn!("{cause}"));
        Cause::of_run(report, &job.argument(), &context.settings).iter().for_each(|cause| error!("{cause}"));
        if self.global.json {
            report.passed_over.iter().for_each(|passed_over| tracing::info!("{passed_over}"));
            print_json(report);
        } else if report.error.is_none() || report.files_loaded > 0 {
            show_for_people(report, otherwise);
        }
        if report.needs_attention() { Err(Failure::Reported) } else { Ok(()) }
    }
}

fn check_is_one_job(path: &Path) -> Result {
    match path.is_dir() {
        true => Err(Failure::Usage(format!("{} is a folder; give the file of one job", path.display()))),
        false => Ok(()),
    }
}

fn show_for_people(report: &Report, otherwise: &str) {
    if (1..=NAMED_FILES).contains(&report.loaded.len()) {
        terminal::print_table(
            ["Loaded", "Rows"],
            report.loaded.iter().map(|(file, rows)| vec![cell(file), number(*rows)]),
            true,
        );
    }
    let done = match report.files_loaded {
        0 if report.files_joined > 0 => {
            format!("joined {} into {}", counted(report.files_joined, "file"), report.joined_into)
        }
        0 => otherwise.to_owned(),
        files => {
            format!("loaded {} from {} in {:.2} s", counted(report.rows, "row"), counted(files, "file"), report.seconds)
        }
    };
    let counts = [
        (report.rows_rejected, "row", "rejected"),
        (report.rows_filtered, "row", "filtered"),
        (report.rows_removed, "row", "taken out"),
        (report.files_duplicate as u64, "duplicate", "left out"),
        (report.files_held as u64, "file", "held"),
        (report.files_waiting as u64, "file", "not complete yet"),
    ];
    let besides = counts
        .iter()
        .filter(|(count, ..)| *count > 0)
        .map(|(count, noun, what)| format!("{} {what}", counted(*count, noun)));
    let parts: Vec<_> =
        [done].into_iter().chain(besides).chain(report.passed_over.clone()).chain(report.dates.clone()).collect();
    print(printable(&format!("{}: {}", report.job, parts.join("; "))));
    for output in report.outputs.iter().take(NAMED_FILES) {
        print(printable(&format!("  wrote {output}")));
    }
    if report.outputs.len() > NAMED_FILES {
        print(format!("  and {} more", report.outputs.len() - NAMED_FILES));
    }
}
