//! Each job's health, from the state folder alone, so that it answers when the servers do not.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::watch::read_outlook;
use super::{Cause, Daemon, Watch, file_key, home, job_key, pause_key};
use crate::alerts::{Book, Kind};
use crate::config::{self, ConfigError, Job, SETTINGS_FILE};
use crate::ledger::{Period, PeriodState, Run};
use crate::pipeline::{Problem, Result};
use crate::values::counted;

/// How long after its time a poll may end.
const SLOWEST_POLL: Duration = Duration::from_secs(15 * 60);
/// Of each kind. The rest are counted.
const MOST_CAUSES: usize = 5;

/// Worst first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    BadConfig,
    Failing,
    Stalled,
    Held,
    Missing,
    #[default]
    NeverRun,
    Ok,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    pub job: String,
    pub health: Health,
    /// The daemon leaves it alone until it is resumed.
    pub paused: bool,
    pub last_run: Option<Timestamp>,
    pub last_success: Option<Timestamp>,
    pub last_load: Option<Timestamp>,
    pub files_loaded: u64,
    pub rows: u64,
    pub files_held: usize,
    pub held: Vec<Problem>,
    pub error: Option<String>,
    pub expect: Option<Expected>,
    pub causes: Vec<Cause>,
    /// The one that serves its folder, or last did.
    pub daemon: Option<Daemon>,
    /// A daemon made its last poll.
    #[serde(skip)]
    pub is_served: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Expected {
    pub next_deadline: Option<Timestamp>,
    /// The last few, newest first, from the next one on.
    pub periods: Vec<Period>,
    /// Those that are still waited for.
    pub missing: Vec<Period>,
}

/// Newest first.
#[derive(Clone, Debug, Serialize)]
pub struct History {
    pub runs: Vec<Run>,
    pub periods: Vec<Period>,
}

fn causes<'a>(kind: Kind, all: impl Iterator<Item = (&'a String, &'a String)>, file: &Path) -> Vec<Cause> {
    // A broken file has a problem on each line.
    let parts = |(subject, detail): (&'a String, &'a String)| detail.split('\n').map(move |line| (subject, line));
    few(all.flat_map(parts).map(|(subject, detail)| Cause::of(kind, subject, detail, file)).collect(), file)
}

fn few(mut causes: Vec<Cause>, file: &Path) -> Vec<Cause> {
    let rest = causes.split_off(MOST_CAUSES.min(causes.len()));
    causes.extend(rest.first().map(|next| {
        let remedy = match next.kind {
            "held" => "`ingestd files --only held` lists them all",
            "missing" => "`ingestd history` lists them all",
            _ => &next.remedy,
        };
        let cause = format!("and {}", counted(rest.len(), "more cause"));
        Cause { kind: next.kind, cause, remedy: remedy.into() }.with_arguments(file, None)
    }));
    causes
}

/// A running daemon's words for the problems also say what it does meanwhile.
fn config_causes(book: &Book, is_running: bool, error: Option<&ConfigError>, file: &Path) -> Vec<Cause> {
    let problems = error.map_or(&[][..], |error| &error.problems);
    let is_known = |problem: &config::Problem| book.open(Kind::Config).any(|(_, text)| text.contains(&problem.cause));
    if is_running && problems.iter().all(is_known) {
        return causes(Kind::Config, book.open(Kind::Config), file);
    }
    problems.iter().map(|problem| Cause::of(Kind::Config, "", &problem.to_string(), file)).collect()
}

/// What all the jobs of a config have in common.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surroundings {
    pub daemon: Option<Daemon>,
    /// With the state folder and with `ingestd.toml`.
    pub troubles: Vec<Cause>,
    /// Other machines may do this one's work.
    is_shared: bool,
}

impl Status {
    pub fn amid(mut self, surroundings: &Surroundings) -> Self {
        self.daemon.clone_from(&surroundings.daemon);
        if self.daemon.as_ref().is_some_and(Daemon::has_died) && self.is_served && !surroundings.is_shared {
            self.health = self.health.min(Health::Stalled);
            let message = "the daemon has died; start it again, and look for the reason in its log";
            self.causes.retain(|cause| cause.kind != "stalled");
            self.causes.insert(0, Cause::new("stalled", "", message, ""));
        }
        if surroundings.troubles.iter().any(|trouble| trouble.kind == "state") {
            self.health = self.health.min(Health::Failing);
        }
        self.causes.retain(|cause| !surroundings.troubles.contains(cause));
        self.causes.splice(..0, surroundings.troubles.iter().cloned());
        self
    }
}

impl Watch {
    /// Of the job files in `folder`. `broken` is what is wrong with `ingestd.toml`, if the caller has found that.
    pub fn surroundings(&self, folder: &Path, broken: Option<&ConfigError>) -> Surroundings {
        let settings = self.settings();
        let daemon = Daemon::find(&settings.state, folder);
        let file = settings.folder.as_deref().unwrap_or(folder).join(SETTINGS_FILE);
        let running = daemon.as_ref().filter(|daemon| daemon.running);
        let book = running.map(|daemon| self.book_of(&daemon.folder.join(SETTINGS_FILE))).unwrap_or_default();
        let problems = config_causes(&book, running.is_some(), broken, &file);
        let troubles = Cause::of_state_folder(&settings).into_iter().chain(problems).collect();
        Surroundings { daemon, troubles, is_shared: settings.shared_ledger.is_some() }
    }

    /// A ledger that cannot be read is a cause like any other.
    pub fn status(&self, job: &Job, now: Timestamp) -> Status {
        self.read_status(job, now).unwrap_or_else(|error| {
            let error = error.to_string();
            let causes = vec![Cause::of_failure(&error, &job.path, &self.settings()).or_check(&job.path)];
            Status { job: job.name.clone(), health: Health::Failing, error: Some(error), causes, ..Status::default() }
        })
    }

    fn read_status(&self, job: &Job, now: Timestamp) -> Result<Status> {
        let (outlook, book, (files_loaded, rows), last) = self.with_ledger(|ledger, settings| {
            let book: Book = ledger.alerts(&home(settings), &job_key(settings, job))?;
            let outlook = read_outlook(job, ledger, now)?;
            let last = ledger.runs(outlook.state.id, 1)?.pop();
            let totals = outlook.state.totals;
            Ok((outlook, book, totals, last))
        })?;
        let (file, paused) = (job.path.as_path(), self.is_paused(job)?);
        let (last_run, error) = outlook.state.last_run.clone().map_or((None, None), |run| (Some(run.at), run.error));
        let failing =
            error.iter().map(|error| Cause::of_failure(error, file, &self.settings()).or_check(file)).collect();
        let held: Vec<_> = outlook.held.into_iter().map(|(file, reason)| Problem { file, reason }).collect();
        let rejects = last.filter(|run| run.rows_rejected > 0).map(|run| Cause {
            kind: "rejects",
            cause: format!("the last load rejected {}", counted(run.rows_rejected, "row")),
            remedy: "the other rows have loaded; the job's rejects have these, each with its reason".into(),
        });
        let next_poll =
            last_run.filter(|_| book.is_served).and_then(|at| job.schedule.next_after(at, &job.select.timezone));
        let unjudged = outlook.periods.iter().filter(|period| period.state == PeriodState::Pending);
        let is_long_past = |time: &Timestamp| time.checked_add(SLOWEST_POLL).is_ok_and(|time| time < now);
        let stalled =
            unjudged.map(|period| period.deadline).chain(next_poll).min().filter(is_long_past).map(|time| Cause {
                kind: "stalled",
                cause: format!("a poll has been due since {time:.0}, and none has ended"),
                remedy: "check that the daemon or timer is running; if it is, a long load is under way".into(),
            });
        let missing = outlook
            .missing
            .iter()
            .filter_map(|period| Some((job.expect.as_ref()?.name(period.deadline), period.lacks.clone()?)));
        let missing: Vec<_> = missing.collect();
        let found = [
            (Health::BadConfig, causes(Kind::Config, book.open(Kind::Config), file)),
            (Health::Failing, failing),
            (Health::Stalled, Vec::from_iter(stalled.filter(|_| !paused))),
            (Health::Held, few(Cause::of_held_files(&held, file), file)),
            (Health::Missing, causes(Kind::Missing, missing.iter().map(|(name, lacks)| (name, lacks)), file)),
            (Health::Ok, causes(Kind::Drift, book.open(Kind::Drift), file)),
            (Health::Ok, Vec::from_iter(rejects)),
            (Health::Ok, Vec::from_iter(self.webhook_trouble(job, now)?)),
        ];
        let worst = found.iter().find(|(_, causes)| !causes.is_empty()).map_or(Health::Ok, |(health, _)| *health);
        Ok(Status {
            job: job.name.clone(),
            health: if last_run.is_none() { worst.min(Health::NeverRun) } else { worst },
            paused,
            last_run,
            last_success: outlook.state.last_good_poll,
            last_load: outlook.state.last_loaded,
            files_loaded,
            rows,
            files_held: held.len(),
            held,
            error,
            expect: job.expect.is_some().then_some(Expected {
                next_deadline: outlook.next_deadline,
                periods: outlook.periods,
                missing: outlook.missing,
            }),
            causes: found.into_iter().flat_map(|(_, causes)| causes).collect(),
            daemon: None,
            is_served: book.is_served,
        })
    }

    fn webhook_trouble(&self, job: &Job, now: Timestamp) -> Result<Option<Cause>> {
        Ok(self.backlog_of(job, now)?.and_then(|backlog| {
            let subject = format!("{} not sent since {:.0}", counted(backlog.messages, "alert"), backlog.since);
            Some(Cause::new("webhook", &subject, &backlog.error?, "they are sent in order once the webhook is back"))
        }))
    }

    fn book_of(&self, file: &Path) -> Book {
        let book = self.with_ledger(|ledger, settings| Ok(ledger.alerts(&home(settings), &file_key(settings, file))?));
        book.unwrap_or_default()
    }

    /// A daemon goes on with a broken file's last good version, so how that stands is shown too.
    pub fn status_of_broken(&self, file: &Path, error: &ConfigError, surroundings: &Surroundings) -> Status {
        let (book, is_running) = (self.book_of(file), surroundings.daemon.as_ref().is_some_and(|own| own.running));
        let held = book.open(Kind::Held).map(|(file, reason)| Problem { file: file.clone(), reason: reason.clone() });
        let held: Vec<_> = held.collect();
        let mut found = config_causes(&book, is_running, Some(error), file);
        found.extend([Kind::Failing, Kind::Missing].iter().flat_map(|kind| causes(*kind, book.open(*kind), file)));
        found.extend(few(Cause::of_held_files(&held, file), file));
        let last_good = book.ends.as_ref().map(|(source, sink)| {
            self.with_ledger(|ledger, _| {
                let sink = ledger.sink(sink)?.id;
                let state = ledger.job(&book.job, source, sink)?;
                let totals = state.totals;
                Ok((state, totals))
            })
        });
        let (state, (files_loaded, rows)) = last_good.and_then(Result::ok).unwrap_or_default();
        let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Status {
            job: if book.job.is_empty() { stem() } else { book.job },
            health: Health::BadConfig,
            last_run: state.last_run.map(|run| run.at),
            last_success: state.last_good_poll,
            last_load: state.last_loaded,
            files_loaded,
            rows,
            files_held: held.len(),
            held,
            causes: found,
            ..Status::default()
        }
    }

    /// Of a file that the daemon has found broken, which it may be only beside the other jobs.
    pub fn status_as_served(&self, file: &Path) -> Status {
        let causes = config_causes(&self.book_of(file), true, None, file);
        Status { health: Health::BadConfig, causes, ..Status::default() }
    }

    pub fn is_paused(&self, job: &Job) -> Result<bool> {
        self.with_ledger(|ledger, settings| Ok(ledger.is_paused(&pause_key(settings, job))?))
    }

    pub fn set_paused(&self, job: &Job, is_paused: bool) -> Result<()> {
        self.with_ledger(|ledger, settings| Ok(ledger.set_paused(&pause_key(settings, job), is_paused)?))
    }

    /// The rows loaded in each of the `days` from `since`, and as many of the last periods.
    pub fn trend(&self, job: &Job, since: Timestamp, days: u32) -> Result<(Vec<u64>, Vec<Period>)> {
        self.with_ledger(|ledger, _| {
            let id = ledger.job(&job.name, &job.source_identity(), ledger.sink(&job.sink_identity())?.id)?.id;
            let loaded = ledger.rows_per_day(id, since)?;
            let rows = |day| loaded.iter().find(|(other, _)| *other == u64::from(day)).map_or(0, |(_, rows)| *rows);
            let periods = if job.expect.is_some() { ledger.last_periods(id, days)? } else { Vec::new() };
            Ok(((0..days).map(rows).collect(), periods))
        })
    }

    pub fn history(&self, job: &Job, most: u32) -> Result<History> {
        self.with_ledger(|ledger, _| {
            let id = ledger.job(&job.name, &job.source_identity(), ledger.sink(&job.sink_identity())?.id)?.id;
            Ok(History { runs: ledger.runs(id, most)?, periods: ledger.last_periods(id, most)? })
        })
    }
}
