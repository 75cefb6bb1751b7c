//! Each job's health, from the state folder alone, so that it answers when the servers do not.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::alert_state::AlertState;
use super::causes::Cause;
use super::keys::{file_key, home, job_key};
use super::oversights::oversights;
use super::presence::Daemon;
use super::records::{Monitor, event_queues, read_job_record, undelivered};
use crate::config::{self, AlertKind, ConfigError, Job, SETTINGS_FILE};
use crate::context::Result;
use crate::diagnostic::{Code, Diagnostic, Problem, with_arguments};
use crate::history::state_of;
use crate::ledger::{Period, PeriodState, Run};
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
    Attention,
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
    #[serde(flatten, serialize_with = "crate::diagnostic::json::error")]
    pub error: Option<Diagnostic>,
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

fn causes<'a>(kind: AlertKind, all: impl Iterator<Item = (&'a String, &'a Diagnostic)>, file: &Path) -> Vec<Cause> {
    few(all.map(|(subject, detail)| Cause::of(kind, subject, detail, file)).collect(), file)
}

/// Keeps the first few causes, and counts the rest in one more.
fn few(mut causes: Vec<Cause>, file: &Path) -> Vec<Cause> {
    let rest = causes.split_off(MOST_CAUSES.min(causes.len()));
    causes.extend(rest.first().map(|next| {
        let remedy = match next.kind {
            "held" => with_arguments("`ingestd files --only held` lists them all", (file, None)),
            "attention" => with_arguments("`ingestd files --only changed,kept` lists them all", (file, None)),
            "missing" => with_arguments("`ingestd history` lists them all", (file, None)),
            _ => next.remedy.clone(),
        };
        Cause { cause: format!("and {}", counted(rest.len(), "more cause")), remedy, ..*next }
    }));
    causes
}

/// Prefers a running daemon's own words for the problems, since they also say what it does meanwhile.
fn config_causes(alerts: &AlertState, is_running: bool, error: Option<&ConfigError>, file: &Path) -> Vec<Cause> {
    let found: Vec<_> = error.iter().flat_map(|error| &error.problems).map(config::Problem::diagnostic).collect();
    let cause = |problem| Cause::of(AlertKind::Config, "", problem, file);
    let known = alerts.open_config_problems();
    // The daemon may reach the file by another path, so the places are not compared.
    if is_running && found.iter().all(|problem| known.iter().any(|known| known.cause == problem.cause)) {
        return few(known.iter().map(cause).collect(), file);
    }
    found.iter().map(cause).collect()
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
    /// Adds what is wrong with the daemon, the state folder and `ingestd.toml`.
    pub fn amid(mut self, surroundings: &Surroundings) -> Self {
        self.daemon.clone_from(&surroundings.daemon);
        if self.daemon.as_ref().is_some_and(Daemon::has_died) && self.is_served && !surroundings.is_shared {
            self.health = self.health.min(Health::Stalled);
            let died = Cause::new("stalled", &Diagnostic::new(Code::Stalled, "the daemon has died"), None);
            self.causes.retain(|cause| cause.kind != "stalled");
            self.causes.insert(0, died.or("start it again, and look for the reason in its log"));
        }
        if surroundings.troubles.iter().any(|trouble| trouble.kind == "state") {
            self.health = self.health.min(Health::Failing);
        }
        self.causes.retain(|cause| !surroundings.troubles.contains(cause));
        self.causes.splice(..0, surroundings.troubles.iter().cloned());
        self
    }
}

impl Monitor {
    /// Of the job files in `folder`. `broken` is what is wrong with `ingestd.toml`, if the caller has found that.
    pub fn surroundings(&self, folder: &Path, broken: Option<&ConfigError>) -> Surroundings {
        let settings = self.settings();
        let daemon = Daemon::find(&settings.state, folder);
        let file = settings.folder.as_deref().unwrap_or(folder).join(SETTINGS_FILE);
        let running = daemon.as_ref().filter(|daemon| daemon.running);
        let alerts = running.map(|daemon| self.alerts_of(&daemon.folder.join(SETTINGS_FILE))).unwrap_or_default();
        let problems = config_causes(&alerts, running.is_some(), broken, &file);
        let troubles = Cause::of_state_folder(&settings).into_iter().chain(problems).collect();
        Surroundings { daemon, troubles, is_shared: settings.shared_ledger.is_some() }
    }

    /// A ledger that cannot be read is a cause like any other.
    pub fn status(&self, job: &Job, now: Timestamp) -> Status {
        self.read_status(job, now).unwrap_or_else(|error| {
            let error = error.diagnostic();
            let causes = vec![Cause::of_failure(&error, &job.argument(), &self.settings()).or_check(&job.argument())];
            Status { job: job.name.clone(), health: Health::Failing, error: Some(error), causes, ..Status::default() }
        })
    }

    fn read_status(&self, job: &Job, now: Timestamp) -> Result<Status> {
        let (record, alerts, last, overlooked) = self.with_ledger(|ledger, settings| {
            let alerts: AlertState = ledger.alerts(&home(settings), &job_key(settings, job))?;
            let record = read_job_record(job, settings, ledger, now)?;
            let last = ledger.runs(record.state.id, 1)?.pop();
            Ok((record, alerts, last, oversights(job, settings, ledger)?))
        })?;
        let (files_loaded, rows) = record.state.totals;
        let (file, paused) = (&*job.argument(), self.is_paused(job)?);
        let (last_run, error) = record.state.last_run.clone().map_or((None, None), |run| (Some(run.at), run.error));
        let failing =
            error.iter().map(|error| Cause::of_failure(error, file, &self.settings()).or_check(file)).collect();
        let held: Vec<_> = record.held.into_iter().map(|(file, reason)| Problem { file, reason }).collect();
        let rejects = last.filter(|run| run.rows_rejected > 0).map(|run| Cause {
            kind: "rejects",
            code: Code::RowsRejected,
            cause: format!("the last load rejected {}", counted(run.rows_rejected, "row")),
            remedy: "the other rows have loaded; the job's rejects have these, each with its reason".into(),
        });
        let next_poll =
            last_run.filter(|_| alerts.is_served).and_then(|at| job.schedule.next_after(at, &job.select.timezone));
        let unjudged = record.periods.iter().filter(|period| period.state == PeriodState::Pending);
        let is_long_past = |time: &Timestamp| time.checked_add(SLOWEST_POLL).is_ok_and(|time| time < now);
        let stalled =
            unjudged.map(|period| period.deadline).chain(next_poll).min().filter(is_long_past).map(|time| Cause {
                kind: "stalled",
                code: Code::Stalled,
                cause: format!("a poll has been due since {time:.0}, and none has ended"),
                remedy: "check that the daemon or timer is running; if it is, a long load is under way".into(),
            });
        let found = [
            (Health::BadConfig, config_causes(&alerts, true, None, file)),
            (Health::Failing, failing),
            (Health::Stalled, Vec::from_iter(stalled.filter(|_| !paused))),
            (Health::Held, few(Cause::of_held_files(&held, file), file)),
            (Health::Missing, causes(AlertKind::Missing, record.lacks.iter().map(|(name, it)| (name, it)), file)),
            (Health::Attention, few(overlooked, file)),
            (Health::Ok, causes(AlertKind::Drift, alerts.open(AlertKind::Drift), file)),
            (Health::Ok, Vec::from_iter(rejects)),
            (Health::Ok, Vec::from_iter(self.webhook_trouble(job, now)?)),
            self.waiting_events(job)?,
        ];
        let worst =
            found.iter().filter(|(_, causes)| !causes.is_empty()).fold(Health::Ok, |worst, own| worst.min(own.0));
        Ok(Status {
            job: job.name.clone(),
            health: if last_run.is_none() { worst.min(Health::NeverRun) } else { worst },
            paused,
            last_run,
            last_success: record.state.last_good_poll,
            last_load: record.state.last_loaded,
            files_loaded,
            rows,
            files_held: held.len(),
            held,
            error,
            expect: job.expect.is_some().then_some(Expected {
                next_deadline: record.next_deadline,
                periods: record.periods,
                missing: record.missing,
            }),
            causes: found.into_iter().flat_map(|(_, causes)| causes).collect(),
            daemon: None,
            is_served: alerts.is_served,
        })
    }

    fn webhook_trouble(&self, job: &Job, now: Timestamp) -> Result<Option<Cause>> {
        Ok(self.backlog_of(job, now)?.and_then(|backlog| {
            let subject = format!("{} not sent since {:.0}", counted(backlog.messages, "alert"), backlog.since);
            Some(
                Cause::new("webhook", &backlog.error?.within(subject), None)
                    .or("they are sent in order once the webhook is back"),
            )
        }))
    }

    fn waiting_events(&self, job: &Job) -> Result<(Health, Vec<Cause>)> {
        let (mut health, mut causes) = (Health::Ok, Vec::new());
        let waiting = |cause, remedy| Diagnostic::new(Code::EventsWaiting, cause).advise(remedy);
        for queue in self.with_ledger(|ledger, _| event_queues(job, ledger))? {
            let reason = match (&job.on_load, queue.error.clone()) {
                (None, _) => waiting("the job has no [on_load]", "they wait until it has one again"),
                (_, None) => waiting("no attempt has ended yet", "the daemon or the next run delivers them"),
                (_, Some(error)) => {
                    health = Health::Failing;
                    error
                }
            };
            causes.push(Cause::of(AlertKind::Events, "", &undelivered(&queue, reason), &job.path));
        }
        Ok((health, causes))
    }

    fn alerts_of(&self, file: &Path) -> AlertState {
        let alerts =
            self.with_ledger(|ledger, settings| Ok(ledger.alerts(&home(settings), &file_key(settings, file))?));
        alerts.unwrap_or_default()
    }

    /// A daemon goes on with a broken file's last good version, so how that stands is shown too.
    pub fn status_of_broken(&self, file: &Path, error: &ConfigError, surroundings: &Surroundings) -> Status {
        let (alerts, is_running) = (self.alerts_of(file), surroundings.daemon.as_ref().is_some_and(|own| own.running));
        let held =
            alerts.open(AlertKind::Held).map(|(file, reason)| Problem { file: file.clone(), reason: reason.clone() });
        let held: Vec<_> = held.collect();
        let mut found = config_causes(&alerts, is_running, Some(error), file);
        found.extend(
            [AlertKind::Failing, AlertKind::Missing].iter().flat_map(|kind| causes(*kind, alerts.open(*kind), file)),
        );
        found.extend(few(Cause::of_held_files(&held, file), file));
        let last_good = alerts.ends.as_ref().map(|(source, sink)| {
            self.with_ledger(|ledger, _| {
                let sink = ledger.sink(sink)?.id;
                Ok(ledger.job(&alerts.job, source, sink)?)
            })
        });
        let state = last_good.and_then(Result::ok).unwrap_or_default();
        let (files_loaded, rows) = state.totals;
        let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Status {
            job: if alerts.job.is_empty() { stem() } else { alerts.job },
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
        let causes = config_causes(&self.alerts_of(file), true, None, file);
        Status { health: Health::BadConfig, causes, ..Status::default() }
    }

    /// The rows in the sink that loaded in each of the `days` from `since`, and as many of the last periods.
    pub fn trend(&self, job: &Job, since: Timestamp, days: u32) -> Result<(Vec<u64>, Vec<Period>)> {
        self.with_ledger(|ledger, settings| {
            let id = state_of(job, settings, ledger)?.0.id;
            let loaded = ledger.rows_per_day(ledger.sink(&job.sink_identity())?.id, id, since)?;
            let rows = |day| loaded.iter().find(|(other, _)| *other == u64::from(day)).map_or(0, |(_, rows)| *rows);
            let periods = if job.expect.is_some() { ledger.last_periods(id, days)? } else { Vec::new() };
            Ok(((0..days).map(rows).collect(), periods))
        })
    }

    pub fn history(&self, job: &Job, most: u32) -> Result<History> {
        self.with_ledger(|ledger, settings| {
            let id = state_of(job, settings, ledger)?.0.id;
            Ok(History { runs: ledger.runs(id, most)?, periods: ledger.last_periods(id, most)? })
        })
    }
}
