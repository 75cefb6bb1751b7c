//! Raises and clears alerts after each run.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use foldhash::HashSet;
use jiff::Timestamp;

use super::{Cause, file_key, home, job_key};
use crate::alerts::{AlertOptions, Book, Findings, Kind, Phase};
use crate::config::{Job, Settings};
use crate::ledger::{FileState, JobState, Ledger, Period, PeriodState};
use crate::pipeline::{self, Report, Result};
use crate::sync::lock;

/// Who made a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// It tries again soon, so one failure is no news.
    Daemon,
    /// Nothing may follow for a day.
    Once,
    /// A person, who sees for themselves if it fails.
    Command,
}

/// What the ledger says of a job.
#[derive(Clone, Debug, Default)]
pub struct Outlook {
    pub state: JobState,
    pub held: Findings,
    /// The last few, newest first.
    pub periods: Vec<Period>,
    /// Newest first.
    pub missing: Vec<Period>,
    pub next_deadline: Option<Timestamp>,
    /// When to poll besides the schedule: for a deadline, or to send an alert that is being held back.
    pub next_look: Option<Timestamp>,
}

impl Outlook {
    /// The last period whose deadline has passed.
    fn last_period(&self, now: Timestamp) -> Option<&Period> {
        self.periods.iter().find(|period| period.deadline <= now)
    }
}

/// The calls block. Its ledger stays open, which also spares each poll the sync that closing the last connection costs.
pub struct Watch {
    settings: RwLock<Arc<Settings>>,
    ledger: Mutex<Option<Ledger>>,
}

impl Watch {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings: RwLock::new(settings), ledger: Mutex::default() }
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_settings(&self, settings: Arc<Settings>) {
        *self.settings.write().unwrap_or_else(PoisonError::into_inner) = settings;
    }

    /// Opens the ledger afresh after a failure.
    pub(super) fn with_ledger<T>(&self, work: impl FnOnce(&Ledger, &Settings) -> Result<T>) -> Result<T> {
        let (settings, mut slot) = (self.settings(), lock(&self.ledger));
        let ledger = slot.take().map_or_else(|| pipeline::ledger_of(&settings), Ok)?;
        work(&ledger, &settings).inspect(|_| *slot = Some(ledger))
    }

    pub fn outlook(&self, job: &Job, now: Timestamp) -> Result<Outlook> {
        self.with_ledger(|ledger, settings| {
            let book: Book = ledger.alerts(&home(settings), &job_key(settings, job))?;
            let outlook = read_outlook(job, ledger, now)?;
            let last_look = outlook.state.last_run.as_ref().map_or(now, |run| run.at);
            Ok(Outlook { next_look: next_look(job, &outlook, &book, last_look, now), ..outlook })
        })
    }

    /// The files whose rows are in the job's sink.
    pub fn files_loaded(&self, job: &Job) -> Result<u64> {
        self.with_ledger(|ledger, _| {
            Ok(ledger.job(&job.name, &job.source_identity(), ledger.sink(&job.sink_identity())?.id)?.totals.0)
        })
    }

    /// Queues what has to be told after a run that ended at `now`.
    pub fn polled(&self, job: &Job, report: &Report, occasion: Occasion, now: Timestamp) -> Result<Outlook> {
        self.with_ledger(|ledger, settings| {
            let outlook = read_outlook(job, ledger, now)?;
            let name = |period: &Period| job.expect.as_ref().map(|expect| expect.name(period.deadline));
            let finding = |period: &Period| Some((name(period)?, period.lacks.clone()?));
            let missing: Findings = outlook.missing.iter().filter_map(finding).collect();
            let missing_ended = |subject: &str| {
                let periods = ledger.last_periods(outlook.state.id, 1000).unwrap_or_default();
                let period = periods.iter().find(|period| name(period).as_deref() == Some(subject));
                match (period.map(|period| period.completed_at), &job.expect) {
                    (Some(Some(time)), Some(expect)) => format!("complete since {}", expect.name(time)),
                    (Some(None), _) => "it never came in full, and is no longer waited for".into(),
                    _ => "no longer expected".into(),
                }
            };
            let loaded: HashSet<_> = report.loaded.iter().map(|(file, _)| file.as_str()).collect();
            let held_ended = |file: &str| match ledger.note(outlook.state.id, &job.select.url(file)) {
                _ if loaded.contains(file) => "loaded".into(),
                Ok(Some(note)) if note.state == FileState::Skipped => "skipped".into(),
                _ => "changed or gone".into(),
            };
            let book = change(ledger, settings, &job_key(settings, job), &job.alerts, now, |book| {
                book.ends = Some((job.source_identity(), job.sink_identity()));
                (book.job, book.file) = (job.name.clone(), job.path.clone());
                book.is_served = occasion == Occasion::Daemon || (book.is_served && occasion == Occasion::Command);
                book.set(Kind::Missing, &missing, now, missing_ended);
                book.set(Kind::Held, &outlook.held, now, held_ended);
                set_drift(book, job, report, now);
                set_failing(book, (job, settings), report, occasion, &outlook, now);
                if occasion == Occasion::Once {
                    book.set(Kind::Config, &Findings::new(), now, |_| String::new());
                }
            })?;
            let started = std::time::Duration::try_from_secs_f64(report.seconds).ok();
            let started = started.and_then(|length| now.checked_sub(length).ok()).unwrap_or(now);
            // The poll's own clock says which side of a deadline it was on.
            let polled = outlook.state.last_run.as_ref().map(|run| run.at).filter(|at| *at < started);
            let last_look = polled.filter(|at| started.duration_since(*at).as_secs() < 1).unwrap_or(started);
            Ok(Outlook { next_look: next_look(job, &outlook, &book, last_look, now), ..outlook })
        })
    }

    /// A file cannot be taken in, or can again. `job` is its last good version. Says when to call again, if an alert
    /// is being held back.
    pub fn config_problem(
        &self,
        file: &Path,
        job: Option<&Job>,
        problem: Option<&str>,
        now: Timestamp,
    ) -> Result<Option<Timestamp>> {
        self.with_ledger(|ledger, settings| {
            let options = job.map_or(&settings.alerts, |job| &job.alerts);
            let findings = problem.iter().map(|problem| (String::new(), (*problem).to_owned())).collect();
            let book = change(ledger, settings, &file_key(settings, file), options, now, |book| {
                if problem.is_some() && book.job.is_empty() {
                    book.job = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                    book.file = std::path::absolute(file).unwrap_or_default();
                }
                book.set(Kind::Config, &findings, now, |_| file.display().to_string());
            })?;
            Ok(book.next_message(options, now).filter(|_| problem.is_some()))
        })
    }

    /// Closes the alerts of job files that are gone, and of config problems other than the `broken` files'.
    /// `known` are the jobs that run, and those that did until now.
    pub fn tidy(&self, known: &[Arc<Job>], broken: &[&Path], now: Timestamp) -> Result<()> {
        self.with_ledger(|ledger, settings| {
            let broken: HashSet<_> = broken.iter().map(|file| file_key(settings, file)).collect();
            for (key, book) in ledger.all_alerts::<Book>(&home(settings))? {
                let is_gone = !book.file.exists() && !settings.folder.iter().any(|home| home.join(&key).exists());
                if broken.contains(&key) || !(is_gone || book.open(Kind::Config).next().is_some()) {
                    continue;
                }
                let job = known.iter().find(|job| job_key(settings, job) == key);
                let options = job.map_or(&settings.alerts, |job| &job.alerts);
                if is_gone {
                    ledger.change_alerts(
                        (&home(settings), &key, route(settings, &key, options)),
                        now,
                        |book: &mut Book| {
                            for kind in Kind::ALL {
                                book.set(kind, &Findings::new(), now, |_| "the job was removed".into());
                            }
                            std::mem::take(book).take_messages(options, now)
                        },
                    )?;
                } else if job.is_some() || key == crate::config::SETTINGS_FILE {
                    change(ledger, settings, &key, options, now, |book| {
                        book.set(Kind::Config, &Findings::new(), now, |_| key.clone());
                    })?;
                }
            }
            Ok(())
        })
    }
}

/// Jobs that share the webhook of `ingestd.toml` share its queue, and so keep their order among each other.
pub(super) fn route<'a>(settings: &Settings, key: &'a str, options: &AlertOptions) -> &'a str {
    if options.has_webhook_of(&settings.alerts) { "" } else { key }
}

fn change(
    ledger: &Ledger,
    settings: &Settings,
    key: &str,
    options: &AlertOptions,
    now: Timestamp,
    update: impl Fn(&mut Book),
) -> Result<Book> {
    Ok(ledger.change_alerts((&home(settings), key, route(settings, key, options)), now, |book: &mut Book| {
        update(book);
        let mut messages = book.take_messages(options, now);
        let held = messages.iter_mut().filter(|message| (message.kind, message.state) == (Kind::Held, Phase::Firing));
        for item in held.flat_map(|message| &mut message.items) {
            item.detail = Cause::of(Kind::Held, &item.subject, &item.detail, &book.file).to_string();
        }
        messages
    })?)
}

pub(super) fn read_outlook(job: &Job, ledger: &Ledger, now: Timestamp) -> Result<Outlook> {
    let state = ledger.job(&job.name, &job.source_identity(), ledger.sink(&job.sink_identity())?.id)?;
    let held = ledger.held_notes(state.id)?.into_iter();
    let held = held.map(|(url, note)| (job.select.path(&url).unwrap_or(&url).into(), note.reason.unwrap_or_default()));
    let (periods, missing) = match &job.expect {
        Some(expect) => (ledger.last_periods(state.id, 8)?, pipeline::outstanding(expect, ledger, state.id, now)?),
        None => Default::default(),
    };
    let next_deadline = job.expect.as_ref().and_then(|expect| expect.deadline_after(now));
    Ok(Outlook { next_deadline, held: held.collect(), state, periods, missing, next_look: None })
}

fn next_look(job: &Job, outlook: &Outlook, book: &Book, last_look: Timestamp, now: Timestamp) -> Option<Timestamp> {
    let undecided = outlook.last_period(last_look).filter(|period| period.state == PeriodState::Pending);
    let outstanding = undecided.or(outlook.missing.first()).map(|period| period.deadline);
    let for_a_delivery = job.expect.as_ref().and_then(|expect| expect.next_look(last_look, outstanding));
    for_a_delivery.into_iter().chain(book.next_message(&job.alerts, now).map(|time| time.max(now))).min()
}

/// Drift lasts until a load leaves the columns as they are, and at least until it has been told.
fn set_drift(book: &mut Book, job: &Job, report: &Report, now: Timestamp) {
    let mut drift = match (report.drift.is_empty(), report.files_loaded) {
        (true, 0) => return,
        (false, _) if job.alerts.tells(Kind::Drift) => {
            book.open(Kind::Drift).map(|(change, origin)| (change.clone(), origin.clone())).collect()
        }
        (true, _) if job.alerts.tells(Kind::Drift) => book.untold(Kind::Drift),
        _ => Findings::new(),
    };
    let origin = |change| report.drift_origins.get(change).cloned().unwrap_or_default();
    drift.extend(report.drift.iter().map(|change| (change.clone(), origin(change))));
    book.set(Kind::Drift, &drift, now, |_| String::new());
}

fn set_failing(
    book: &mut Book,
    (job, settings): (&Job, &Settings),
    report: &Report,
    occasion: Occasion,
    outlook: &Outlook,
    now: Timestamp,
) {
    let last_poll_failed = outlook.state.last_run.as_ref().is_some_and(|run| run.error.is_some());
    if report.was_stopped() || (occasion == Occasion::Command && (last_poll_failed || report.has_failed())) {
        return;
    }
    let can_wait = occasion == Occasion::Daemon && report.fault.is_none_or(|fault| fault.kind != "login");
    let tell_at = if can_wait { now.checked_add(job.alerts.failing_after).unwrap_or(Timestamp::MAX) } else { now };
    let failure =
        report.failure().map(|error| Cause::of_failure(&error, &job.path, settings).or_check(&job.path).to_string());
    book.set(Kind::Failing, &failure.map(|text| (String::new(), text)).into_iter().collect(), tell_at, |_| {
        "the last poll went well".into()
    });
}
