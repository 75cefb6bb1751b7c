//! Raises and clears alerts after each run.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::alert_state::{AlertState, Findings};
use super::causes::Cause;
use super::keys::{file_key, home, job_key, route};
use super::records::{JobRecord, Monitor, event_queues, next_extra_poll, read_job_record};
use crate::config::{AlertKind, AlertOptions, Job, Settings};
use crate::context::{Report, Result};
use crate::diagnostic::Diagnostic;
use crate::ledger::{EventQueue, FileState, Ledger, Period};
use crate::sink::Drift;

/// What started a run, which decides how soon its failure is an alert.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// `serve` tries again soon, so a failure must last for `failing_after`.
    Daemon,
    /// `run` may not be called again for a day, so a failure is sent at once.
    Once,
    /// A command such as `retry`. The person who gave it sees a failure, so none is sent.
    Command,
}

impl Monitor {
    /// Updates the job's alerts after a run that ended at `now`, and queues the messages that are due.
    pub(super) fn polled(&self, job: &Job, report: &Report, trigger: Trigger, now: Timestamp) -> Result<JobRecord> {
        self.with_ledger(|ledger, settings| {
            let record = read_job_record(job, settings, ledger, now)?;
            let name = |period: &Period| job.expect.as_ref().map(|expect| expect.name(period.deadline));
            let missing = Findings::from_iter(record.lacks.clone());
            let missing_ended = |subject: &str| {
                let periods = ledger.last_periods(record.state.id, 1000).unwrap_or_default();
                let period = periods.iter().find(|period| name(period).as_deref() == Some(subject));
                match (period.map(|period| period.completed_at), &job.expect) {
                    (Some(Some(time)), Some(expect)) => format!("complete since {}", expect.name(time)),
                    (Some(None), _) => "it never came in full, and is no longer waited for".into(),
                    _ => "no longer expected".into(),
                }
            };
            let loaded: HashSet<_> = report.loaded.iter().map(|(file, _)| file.as_str()).collect();
            let held_ended = |file: &str| match ledger.note(record.state.id, &job.select.url(file)) {
                _ if loaded.contains(file) => "loaded".into(),
                Ok(Some(note)) if note.state == FileState::Skipped => "skipped".into(),
                _ => "changed or gone".into(),
            };
            let (drift, queues) = (ledger.new_drift(record.state.id)?, event_queues(job, ledger)?);
            let alerts = change(ledger, settings, &job_key(settings, job), &job.alerts, now, |alerts| {
                alerts.ends = Some((job.source_identity(), job.sink_identity()));
                (alerts.job, alerts.file) = (job.name.clone(), job.path.clone());
                alerts.is_served = trigger == Trigger::Daemon || (alerts.is_served && trigger == Trigger::Command);
                alerts.set(AlertKind::Missing, &missing, now, missing_ended);
                alerts.set(AlertKind::Held, &record.held, now, held_ended);
                set_drift(alerts, job, report, &drift, now);
                set_events(alerts, job, &queues, trigger, now);
                set_failing(alerts, (job, settings), report, trigger, &record, now);
                if trigger == Trigger::Once {
                    alerts.set(AlertKind::Config, &Findings::new(), now, |_| String::new());
                }
            })?;
            ledger.clear_drift(record.state.id, drift.iter().map(|(load, _)| *load))?;
            let started = std::time::Duration::try_from_secs_f64(report.seconds).ok();
            let started = started.and_then(|length| now.checked_sub(length).ok()).unwrap_or(now);
            // The poll's own clock says which side of a deadline it was on.
            let polled = record.state.last_run.as_ref().map(|run| run.at).filter(|at| *at < started);
            let last_poll = polled.filter(|at| started.duration_since(*at).as_secs() < 1).unwrap_or(started);
            Ok(JobRecord { next_extra_poll: next_extra_poll(job, &record, &alerts, last_poll, now), ..record })
        })
    }

    /// Raises or clears the alert of events that cannot be delivered.
    pub(super) fn events_tried(&self, job: &Job, trigger: Trigger, now: Timestamp) -> Result<()> {
        self.with_ledger(|ledger, settings| {
            let queues = event_queues(job, ledger)?;
            let update = |alerts: &mut AlertState| {
                (alerts.job, alerts.file) = (job.name.clone(), job.path.clone());
                set_events(alerts, job, &queues, trigger, now);
            };
            change(ledger, settings, &job_key(settings, job), &job.alerts, now, update).map(drop)
        })
    }

    /// Raises the alert of a config file that has `problems`, or clears it. `job` is the file's last good version.
    /// Returns when to call again, if the alert is being delayed.
    pub(super) fn config_problems(
        &self,
        file: &Path,
        job: Option<&Job>,
        problems: &[Diagnostic],
        now: Timestamp,
    ) -> Result<Option<Timestamp>> {
        self.with_ledger(|ledger, settings| {
            let options = job.map_or(&settings.alerts, |job| &job.alerts);
            // One alert has a line for each problem, so that an edit which mends some of them sends nothing.
            let mut detail = problems.first().cloned();
            detail
                .iter_mut()
                .for_each(|first| first.remark.extend(problems[1..].iter().map(|other| format!("\n{other}"))));
            let findings = detail.into_iter().map(|detail| (String::new(), detail)).collect();
            let alerts = change(ledger, settings, &file_key(settings, file), options, now, |alerts| {
                alerts.config_problems = problems.to_vec();
                if !problems.is_empty() && alerts.job.is_empty() {
                    alerts.job = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                    alerts.file = std::path::absolute(file).unwrap_or_default();
                }
                alerts.set(AlertKind::Config, &findings, now, |_| file.display().to_string());
            })?;
            Ok(alerts.next_message(options, now).filter(|_| !problems.is_empty()))
        })
    }

    /// Closes the alerts of job files that are gone, and of config problems other than the `broken` files'.
    /// `known` are the jobs that run, and those that did until now.
    pub(super) fn close_obsolete_alerts(&self, known: &[Arc<Job>], broken: &[&Path], now: Timestamp) -> Result<()> {
        self.with_ledger(|ledger, settings| {
            let broken: HashSet<_> = broken.iter().map(|file| file_key(settings, file)).collect();
            for (key, alerts) in ledger.all_alerts::<AlertState>(&home(settings))? {
                let is_gone = !alerts.file.exists() && !settings.folder.iter().any(|home| home.join(&key).exists());
                if broken.contains(&key) || !(is_gone || alerts.open(AlertKind::Config).next().is_some()) {
                    continue;
                }
                let job = known.iter().find(|job| job_key(settings, job) == key);
                let options = job.map_or(&settings.alerts, |job| &job.alerts);
                if is_gone {
                    ledger.change_alerts(
                        (&home(settings), &key, route(settings, &key, options)),
                        now,
                        |alerts: &mut AlertState| {
                            for kind in AlertKind::ALL {
                                alerts.set(kind, &Findings::new(), now, |_| "the job was removed".into());
                            }
                            std::mem::take(alerts).take_messages(options, now)
                        },
                    )?;
                } else if job.is_some() || key == crate::config::SETTINGS_FILE {
                    change(ledger, settings, &key, options, now, |alerts| {
                        alerts.set(AlertKind::Config, &Findings::new(), now, |_| key.clone());
                    })?;
                }
            }
            Ok(())
        })
    }
}

/// Applies `update` to the stored alerts of a job, and queues the resulting messages in the same transaction.
fn change(
    ledger: &Ledger,
    settings: &Settings,
    key: &str,
    options: &AlertOptions,
    now: Timestamp,
    update: impl Fn(&mut AlertState),
) -> Result<AlertState> {
    Ok(ledger.change_alerts(
        (&home(settings), key, route(settings, key, options)),
        now,
        |alerts: &mut AlertState| {
            update(alerts);
            alerts.take_messages(options, now)
        },
    )?)
}

/// Drift lasts until a load leaves the columns as they are, and at least until its alert has been queued.
fn set_drift(alerts: &mut AlertState, job: &Job, report: &Report, new: &[(u64, Vec<Drift>)], now: Timestamp) {
    let mut drift = match (new.is_empty(), report.files_loaded) {
        (true, 0) => return,
        // Another process has raised the alert for this run's drift.
        (true, _) if !report.drift.is_empty() => return,
        (false, _) if job.alerts.sends(AlertKind::Drift) => {
            alerts.open(AlertKind::Drift).map(|(change, origin)| (change.clone(), origin.clone())).collect()
        }
        (true, _) if job.alerts.sends(AlertKind::Drift) => alerts.unsent(AlertKind::Drift),
        _ => Findings::new(),
    };
    for Drift { code, change, origin } in new.iter().flat_map(|(_, changes)| changes) {
        drift.insert(change.clone(), Diagnostic::new(*code, origin));
    }
    alerts.set(AlertKind::Drift, &drift, now, |_| String::new());
}

fn set_events(alerts: &mut AlertState, job: &Job, queues: &[EventQueue], trigger: Trigger, now: Timestamp) {
    let error = queues.iter().find_map(|queue| queue.error.clone()).filter(|_| job.on_load.is_some());
    let findings = error.map(|error| (String::new(), error)).into_iter().collect();
    let ending = if job.on_load.is_some() { "the last attempt went well" } else { "[on_load] was removed" };
    alerts.set(AlertKind::Events, &findings, failure_due(job, trigger == Trigger::Daemon, now), |_| ending.into());
}

/// When to send the alert of a failure, if it lasts.
fn failure_due(job: &Job, can_wait: bool, now: Timestamp) -> Timestamp {
    if can_wait { now.checked_add(job.alerts.failing_after).unwrap_or(Timestamp::MAX) } else { now }
}

fn set_failing(
    alerts: &mut AlertState,
    (job, settings): (&Job, &Settings),
    report: &Report,
    trigger: Trigger,
    record: &JobRecord,
    now: Timestamp,
) {
    let last_poll_failed = record.state.last_run.as_ref().is_some_and(|run| run.error.is_some());
    if report.was_stopped() || (trigger == Trigger::Command && (last_poll_failed || report.has_failed())) {
        return;
    }
    let can_wait = trigger == Trigger::Daemon && report.fault.is_none_or(|fault| fault.kind != "login");
    let send_at = failure_due(job, can_wait, now);
    let failure = report
        .failure()
        .map(|error| Cause::of_failure(&error, &job.argument(), settings).or_check(&job.argument()).into());
    alerts.set(AlertKind::Failing, &failure.map(|text| (String::new(), text)).into_iter().collect(), send_at, |_| {
        "the last poll went well".into()
    });
}
