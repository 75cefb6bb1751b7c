//! What an operator does to a job. Retries, skips and backfills outlive their request.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::info;

use super::call::Call;
use super::failure::{Failure, Result};
use crate::config::{Job, parse_end, parse_time};
use crate::context::{Context, Progress, Report, Request};
use crate::diagnostic::{Code, Diagnostic};
use crate::explore;
use crate::monitor::Cause;
use crate::run::{self, Action};
use crate::select::Window;
use crate::sync::lock;
use crate::values::counted;

/// They run beside the scheduler's runs, and outside its limits.
const MOST_RUNNING: usize = 2;
const MOST_PROBLEMS: usize = 20;

/// Each job's last one.
#[derive(Default)]
pub(super) struct Tasks(Mutex<BTreeMap<String, Task>>);

struct Task {
    kind: &'static str,
    started: Timestamp,
    ended: Option<Timestamp>,
    progress: Arc<Progress>,
    report: Option<Report>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Files {
    files: Vec<String>,
    /// By file, the stamp of the version that the operator was shown.
    stamps: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Dates {
    from: String,
    to: String,
}

impl Tasks {
    pub fn describe(&self, job: &str) -> Option<Value> {
        let tasks = lock(&self.0);
        let Task { kind, started, ended, progress, report } = tasks.get(job)?;
        let state = report.as_ref().map_or("running", |report| if report.has_failed() { "failed" } else { "done" });
        let (done, total) = (progress.done.load(Relaxed), progress.total.load(Relaxed));
        Some(json!({
            "kind": kind, "state": state, "started": started, "ended": ended, "done": done, "total": total,
            "result": report, "dates": report.as_ref().and_then(|report| report.dates.as_ref()),
        }))
    }
}

pub(super) fn run(call: &Call) -> Result {
    // A ledger that fails is reported by the run.
    let _ = run::allow_logins(call.job()?, &call.context());
    call.console.control.run_now(call.job()?);
    Ok(json!({}))
}

pub(super) fn resume(call: &Call) -> Result {
    set_paused(call, false).and_then(|_| run(call))
}

pub(super) fn set_paused(call: &Call, is_paused: bool) -> Result {
    let job = call.job()?;
    call.monitor().set_paused(job, is_paused)?;
    lock(&call.console.summaries).remove(&job.argument());
    info!("job {} is {}", job.name, if is_paused { "paused" } else { "resumed" });
    Ok(json!({}))
}

pub(super) fn act(call: &Call, kind: &'static str, action: Action) -> Result {
    let Files { files, stamps } = call.body()?;
    run::allow_logins(call.job()?, &call.context())?;
    // The next run may be a day away, so a file that is still settling is waited for.
    let request = Request { wait: true, is_confined: call.monitor().is_paused(call.job()?)?, ..Request::default() };
    start(call, kind, move |job, context| match check_versions(job, context, &stamps) {
        Ok(()) => run::act(job, context, action, &files, request),
        Err(reason) => Report { error: Some(reason), ..Report::default() },
    })
}

/// What was decided about one version of a file must not befall the correction that has come since.
fn check_versions(
    job: &Job,
    context: &Context,
    shown: &BTreeMap<String, String>,
) -> std::result::Result<(), Diagnostic> {
    if shown.is_empty() {
        return Ok(());
    }
    let (lines, _) = explore::files(job, context, Request::default()).map_err(|error| error.diagnostic())?;
    let changed = shown.iter().find(|(file, stamp)| {
        let mut own = lines.iter().filter(|line| line.file == **file);
        // An action on a name reaches the file in the source, so a kept copy counts only where there is none.
        own.clone().find(|line| line.state != "kept").or(own.next()).is_none_or(|line| line.stamp != **stamp)
    });
    changed.map_or(Ok(()), |(file, _)| {
        let cause = format!("{file} has changed since it was shown, so nothing was done");
        Err(Diagnostic::new(Code::Refused, cause).advise("look at it again"))
    })
}

/// Of each of the job's sinks, since they all have rows of the earlier settings.
pub(super) fn rebuild(call: &Call) -> Result {
    run::allow_logins(call.job()?, &call.context())?;
    start(call, "rebuild", |job, context| {
        let fellows = context.siblings.iter().filter(|other| other.is_fellow_of(job));
        let failures = Vec::from_iter(fellows.filter_map(|fellow| run::rebuild(fellow, context).error));
        let report = run::rebuild(job, context);
        Report { error: report.error.clone().or(failures.into_iter().next()), ..report }
    })
}

pub(super) fn backfill(call: &Call) -> Result {
    let (Dates { from, to }, job) = (call.body()?, call.job()?);
    let from = parse_time(&from, &job.select.timezone).map_err(|error| Failure::bad_input(error).at("from"))?;
    let to = parse_end(&to, &job.select.timezone).map_err(|error| Failure::bad_input(error).at("to"))?;
    let dates = Window::each_date(from, to);
    run::check_backfill(job, dates).map_err(Failure::bad_input)?;
    start(call, "backfill", move |job, context| {
        let refused = |why| Report { error: Some(Diagnostic::new(Code::Refused, why)), ..Report::default() };
        run::backfill(job, context, dates).unwrap_or_else(refused)
    })
}

fn start(call: &Call, kind: &'static str, work: impl FnOnce(&Job, &Context) -> Report + Send + 'static) -> Result {
    let (job, context, console) = (call.job()?.clone(), call.context(), call.console.clone());
    let mut tasks = lock(&call.console.tasks.0);
    let running: Vec<_> = tasks.iter().filter(|(_, task)| task.report.is_none()).collect();
    let in_the_way = running.iter().find(|(name, _)| **name == job.name).or(running.get(MOST_RUNNING - 1));
    if let Some((name, task)) = in_the_way {
        return Err(
            Failure::conflict(format!("a {} of job {name} is under way", task.kind)).advise("wait for it to end")
        );
    }
    let task = Task { kind, started: Timestamp::now(), ended: None, progress: context.progress.clone(), report: None };
    tasks.insert(job.name.clone(), task);
    context.runtime.clone().spawn_blocking(move || {
        let mut report = Report::catch(&job.name, || work(&job, &context));
        info!("the {kind} of job {} ended, having loaded {}", job.name, counted(report.files_loaded, "file"));
        // The person who asked sees a failure, and it is not the job's own.
        if report.error.is_none() {
            console.control.record(job.clone(), report.clone());
        }
        report.error = Cause::of_run(&report, &job.argument(), &context.settings).pop().map(Into::into);
        report.outputs.clear();
        report.held.truncate(MOST_PROBLEMS);
        report.failed.truncate(MOST_PROBLEMS);
        lock(&console.summaries).remove(&job.argument());
        console.listings.clear();
        lock(&console.tasks.0)
            .entry(job.name.clone())
            .and_modify(|task| (task.report, task.ended) = (Some(report), Some(Timestamp::now())));
    });
    Ok(json!({}))
}
