//! How the jobs stand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::call::{Call, no_such_job};
use super::failure::Result;
use crate::config::Job;
use crate::ledger::Period;
use crate::monitor::{Cause, Status};
use crate::run::check_backfill;
use crate::select::Window;
use crate::sync::lock;

const DAYS: u32 = 30;
const DAY: SignedDuration = SignedDuration::from_hours(24);
const MOST_HELD: usize = 20;
/// For what changes behind the daemon's back, by a command or on another machine.
const LONGEST_AGE: Duration = Duration::from_secs(15);

/// By the job's file. Only the jobs that have run since the last look are read from the ledger again.
pub(super) type Summaries = Mutex<BTreeMap<PathBuf, Arc<Summary>>>;

pub(super) struct Summary {
    /// `None` for a file that has never been good.
    job: Option<Arc<Job>>,
    file: PathBuf,
    pub status: Status,
    rows_per_day: Vec<u64>,
    periods: Vec<Period>,
    troubles: Vec<Cause>,
    runs: u64,
    first_day: Timestamp,
    made: Instant,
}

/// The start of the first day of the charts, in UTC.
fn first_day() -> Timestamp {
    let today = Timestamp::now().as_second() / DAY.as_secs();
    Timestamp::from_second((today - i64::from(DAYS) + 1) * DAY.as_secs()).unwrap_or_default()
}

fn days() -> Vec<String> {
    let first = first_day();
    (0..DAYS as i32).map(|day| (first + DAY * day).strftime("%F").to_string()).collect()
}

fn runs_of(call: &Call, job: &Job) -> u64 {
    call.view.activity.get(&job.name).map_or(0, |activity| activity.runs)
}

impl Summary {
    pub fn read(call: &Call, job: &Arc<Job>) -> Arc<Self> {
        let (made, first_day, troubles) = (Instant::now(), first_day(), call.surroundings().troubles.clone());
        let mut status = call.monitor().status(job, Timestamp::now()).amid(call.surroundings());
        status.held.truncate(MOST_HELD);
        // The status already says so if the ledger cannot be read.
        let (rows_per_day, periods) = call.monitor().trend(job, first_day, DAYS).unwrap_or_default();
        let (file, runs) = (job.path.clone(), runs_of(call, job));
        let summary = Arc::new(Self {
            job: Some(job.clone()),
            file,
            status,
            rows_per_day,
            periods,
            troubles,
            runs,
            first_day,
            made,
        });
        lock(&call.console.summaries).insert(job.argument(), summary.clone());
        summary
    }

    fn recall(call: &Call, job: &Arc<Job>, first_day: Timestamp) -> Arc<Self> {
        let is_current = |known: &Arc<Self>| {
            known.job.as_ref().is_some_and(|own| Arc::ptr_eq(own, job))
                && (known.runs, known.first_day) == (runs_of(call, job), first_day)
                && known.troubles == call.surroundings().troubles
                && known.made.elapsed() < LONGEST_AGE
        };
        let known = lock(&call.console.summaries).get(&job.argument()).cloned();
        known.filter(is_current).unwrap_or_else(|| Self::read(call, job))
    }

    fn of_broken(call: &Call, file: &Path) -> Arc<Self> {
        let status = Status { job: call.name_of_broken(file), ..call.monitor().status_as_served(file) };
        let (rows_per_day, periods, made) = (vec![0; DAYS as usize], Vec::new(), Instant::now());
        Arc::new(Self {
            job: None,
            file: file.into(),
            status,
            rows_per_day,
            periods,
            troubles: Vec::new(),
            runs: 0,
            first_day: first_day(),
            made,
        })
    }

    fn describe(&self, call: &Call) -> Value {
        let (job, activity) = (self.job.as_ref(), call.view.activity.get(&self.status.job));
        let progress = activity.and_then(|activity| activity.progress.as_ref());
        let text = |text: fn(&Job) -> String| job.map(|job| text(job)).unwrap_or_default();
        let more = json!({
            "file": self.file.file_name().map(|name| name.to_string_lossy()),
            "schedule": text(|job| job.schedule.to_string()),
            "source": text(|job| crate::store::join(&job.source.location.to_string(), &job.select.folder.outline())),
            "sink": text(Job::sink_identity),
            "next_run": activity.and_then(|activity| activity.next_run).filter(|_| !self.status.paused),
            "running": progress.map(|own| json!({ "done": own.done.load(Relaxed), "total": own.total.load(Relaxed) })),
            "can_backfill": job.is_some_and(|job| check_backfill(job, Window::at(Timestamp::now())).is_ok()),
            "rows_per_day": self.rows_per_day,
            "periods": self.periods,
            "task": call.console.tasks.describe(&self.status.job),
        });
        let mut all = json!(self.status);
        all.as_object_mut().into_iter().zip(more.as_object()).for_each(|(all, more)| all.extend(more.clone()));
        all
    }
}

pub(super) fn list(call: &Call) -> Result {
    let first_day = first_day();
    let mut all: Vec<_> = call.jobs().iter().map(|job| Summary::recall(call, job, first_day)).collect();
    lock(&call.console.summaries).retain(|_, known| known.made.elapsed() < LONGEST_AGE);
    all.extend(call.broken_files().iter().map(|file| Summary::of_broken(call, file)));
    let word = |summary: &Summary| json!(summary.status.health).as_str().unwrap_or_default().to_owned();
    let mut health = BTreeMap::<_, usize>::new();
    all.iter().for_each(|summary| *health.entry(word(summary)).or_default() += 1);
    let totals = json!({
        "jobs": all.len(),
        "health": health,
        "paused": all.iter().filter(|summary| summary.status.paused).count(),
        "running": call.view.activity.values().filter(|activity| activity.progress.is_some()).count(),
        "files_held": all.iter().map(|summary| summary.status.files_held).sum::<usize>(),
        "rows": all.iter().map(|summary| summary.status.rows).sum::<u64>(),
    });
    let rows_on = |day| all.iter().filter_map(|summary| summary.rows_per_day.get(day)).sum::<u64>();
    let rows_per_day: Vec<_> = (0..DAYS as usize).map(rows_on).collect();

    let (is_found, wanted) = (call.query.finder(), call.query.health.as_str());
    let is_wanted = |own: &Summary| wanted.is_empty() || wanted == word(own) || wanted == "paused" && own.status.paused;
    all.retain(|summary| is_found(&summary.status.job) && is_wanted(summary));
    all.sort_by(|first, second| {
        (first.status.health, &first.status.job).cmp(&(second.status.health, &second.status.job))
    });
    let jobs: Vec<_> = call.query.page(&all).iter().map(|summary| summary.describe(call)).collect();
    Ok(json!({
        "total": all.len(), "totals": totals, "days": days(), "rows_per_day": rows_per_day, "jobs": jobs,
        "troubles": call.surroundings().troubles,
    }))
}

pub(super) fn one(call: &Call) -> Result {
    let broken = || call.broken_files().into_iter().find(|file| call.name_of_broken(file) == call.name);
    let summary = call.find(&call.name).map(|job| Summary::read(call, job));
    let summary =
        summary.or_else(|| Some(Summary::of_broken(call, &broken()?))).ok_or_else(|| no_such_job(&call.name))?;
    let mut job = summary.describe(call);
    job["days"] = days().into();
    Ok(job)
}
