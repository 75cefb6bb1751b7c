//! The monitor's connection to the ledger, and what it reads there about a job.

use std::sync::{Arc, Mutex, PoisonError, RwLock};

use jiff::Timestamp;

use super::alert_state::{AlertState, Findings};
use super::keys::{home, job_key};
use crate::config::{Job, Settings};
use crate::context::{self, Result};
use crate::diagnostic::{Code, Diagnostic};
use crate::history::state_of;
use crate::ledger::{EventQueue, JobState, Ledger, Period, PeriodState};
use crate::run;
use crate::sync::lock;
use crate::values::counted;

/// What the ledger says of a job.
#[derive(Clone, Debug, Default)]
pub struct JobRecord {
    pub state: JobState,
    pub held: Findings,
    /// The last few, newest first.
    pub periods: Vec<Period>,
    /// Newest first.
    pub missing: Vec<Period>,
    /// What each of those lacks, by the name of its deadline.
    pub lacks: Vec<(String, Diagnostic)>,
    pub next_deadline: Option<Timestamp>,
    /// When to poll besides the schedule: for a deadline, or to send an alert that is being delayed.
    pub next_extra_poll: Option<Timestamp>,
}

impl JobRecord {
    /// The last period whose deadline has passed.
    fn last_period(&self, now: Timestamp) -> Option<&Period> {
        self.periods.iter().find(|period| period.deadline <= now)
    }
}

/// Reads status, and raises and sends alerts. The calls block.
///
/// It keeps its ledger open, which also spares each poll the sync that closing the last connection costs.
pub struct Monitor {
    settings: RwLock<Arc<Settings>>,
    ledger: Mutex<Option<Ledger>>,
}

impl Monitor {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings: RwLock::new(settings), ledger: Mutex::default() }
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_settings(&self, settings: Arc<Settings>) {
        *self.settings.write().unwrap_or_else(PoisonError::into_inner) = settings;
    }

    /// Runs `work` on the ledger. After a failure the connection is dropped, and the next call opens a new one.
    pub(super) fn with_ledger<T>(&self, work: impl FnOnce(&Ledger, &Settings) -> Result<T>) -> Result<T> {
        let (settings, mut slot) = (self.settings(), lock(&self.ledger));
        let ledger = slot.take().map_or_else(|| context::open_ledger(&settings), Ok)?;
        work(&ledger, &settings).inspect(|_| *slot = Some(ledger))
    }

    pub fn job_record(&self, job: &Job, now: Timestamp) -> Result<JobRecord> {
        self.with_ledger(|ledger, settings| {
            let alerts: AlertState = ledger.alerts(&home(settings), &job_key(settings, job))?;
            let record = read_job_record(job, settings, ledger, now)?;
            let last_poll = record.state.last_run.as_ref().map_or(now, |run| run.at);
            Ok(JobRecord { next_extra_poll: next_extra_poll(job, &record, &alerts, last_poll, now), ..record })
        })
    }
}

pub(super) fn read_job_record(job: &Job, settings: &Settings, ledger: &Ledger, now: Timestamp) -> Result<JobRecord> {
    let (state, _) = state_of(job, settings, ledger)?;
    let held = ledger.held_notes(state.id)?.into_iter();
    let held = held.map(|(url, note)| (job.select.path(&url).unwrap_or(&url).into(), note.reason.unwrap_or_default()));
    let (periods, missing) = match &job.expect {
        Some(expect) => (ledger.last_periods(state.id, 8)?, run::outstanding(expect, ledger, state.id, now)?),
        None => Default::default(),
    };
    let name = |period: &Period| job.expect.as_ref().map(|expect| expect.name(period.deadline));
    let lack = |period| Some((name(period)?, Diagnostic::new(Code::DeliveryMissing, period.lacks.clone()?)));
    let lacks = missing.iter().filter_map(lack).collect();
    let next_deadline = job.expect.as_ref().and_then(|expect| expect.deadline_after(now));
    Ok(JobRecord { next_deadline, held: held.collect(), state, periods, missing, lacks, next_extra_poll: None })
}

/// The job file counts too, so that an edit of its name or source leaves no events behind.
pub(super) fn is_queue_of(job: &Job, queue: &EventQueue) -> bool {
    let is_same_job = queue.name == job.name && queue.source == job.source_identity();
    queue.sink == job.sink_identity() && (is_same_job || queue.file.as_ref() == Some(&job.path))
}

pub(super) fn event_queues(job: &Job, ledger: &Ledger) -> Result<Vec<EventQueue>> {
    Ok(ledger.event_queues()?.into_iter().filter(|queue| is_queue_of(job, queue)).collect())
}

pub(super) fn undelivered(queue: &EventQueue, reason: Diagnostic) -> Diagnostic {
    reason.within(format!("{} not delivered since {:.0}", counted(queue.events, "event"), queue.since))
}

/// When a deadline, an outstanding delivery or a delayed alert calls for a poll besides the schedule.
pub(super) fn next_extra_poll(
    job: &Job,
    record: &JobRecord,
    alerts: &AlertState,
    last_poll: Timestamp,
    now: Timestamp,
) -> Option<Timestamp> {
    let undecided = record.last_period(last_poll).filter(|period| period.state == PeriodState::Pending);
    let outstanding = undecided.or(record.missing.first()).map(|period| period.deadline);
    let for_a_delivery = job.expect.as_ref().and_then(|expect| expect.next_extra_poll(last_poll, outstanding));
    for_a_delivery.into_iter().chain(alerts.next_message(&job.alerts, now).map(|time| time.max(now))).min()
}
