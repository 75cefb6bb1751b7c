//! The monitor inside the daemon. It takes in each poll and config change, and runs the HTTP server and the sender.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, mpsc};

use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::presence::Presence;
use super::raise::Trigger;
use super::records::Monitor;
use super::shared::{Shared, State};
use super::{http, sender};
use crate::config::{Job, Settings};
use crate::context::Report;
use crate::diagnostic::Diagnostic;
use crate::sync::lock;

#[derive(Clone)]
pub struct Service(Arc<Shared>);

impl Service {
    /// Serves `routes` beside its own. `listen` overrides the key of the settings.
    /// The error names the address and the remedy.
    pub fn start(
        settings: Arc<Settings>,
        folder: &Path,
        listen: Option<SocketAddr>,
        routes: axum::Router,
        runtime: &Handle,
    ) -> std::io::Result<Self> {
        let (wake_sender, woken) = mpsc::sync_channel(1);
        let listener = http::bind(listen.unwrap_or(settings.listen))?;
        let presence = Presence::announce(&settings.state, folder, listener.local_addr()?).into();
        let monitor = Monitor::new(settings);
        let state = Mutex::new(State { routes: monitor.routes([]), ..State::default() });
        let shared = Arc::new(Shared {
            monitor,
            metrics: Arc::default(),
            is_ready: false.into(),
            is_stopped: false.into(),
            couriers: Mutex::default(),
            presence,
            nudged: Notify::new(),
            state,
            wake_sender,
        });
        http::start(listener, shared.clone(), routes, runtime)?;
        sender::start(Arc::downgrade(&shared), woken, runtime.clone())?;
        Ok(Self(shared))
    }

    /// Set it once the config has been read and its problems reported, since this closes the other config alerts.
    pub fn set_ready(&self, is_ready: bool) {
        if is_ready {
            self.0.close_obsolete_alerts(Vec::new());
        }
        self.0.is_ready.store(is_ready, Ordering::Relaxed);
    }

    /// Blocks until an alert or event that is on its way has been recorded as sent, or the next start would repeat it.
    pub fn stop(&self) {
        lock(&self.0.presence).leave();
        lock(&self.0.couriers).stop();
        *lock(&self.0.is_stopped) = true;
    }

    pub async fn nudged(&self) {
        self.0.nudged.notified().await;
    }

    pub fn set_settings(&self, settings: Arc<Settings>) {
        self.0.monitor.set_settings(settings);
        self.0.state().routes.extend(self.0.monitor.routes([]));
        self.0.wake();
    }

    pub fn set_jobs(&self, jobs: &[Arc<Job>]) {
        let (shared, before) = (&self.0, self.0.state().jobs.clone());
        let is_new = |job: &&Arc<Job>| before.get(&job.name).is_none_or(|(old, _)| !Arc::ptr_eq(old, job));
        // A ledger whose server is silent would cost each job a timeout, and delay the start by their sum.
        let mut answers = true;
        for job in jobs.iter().filter(is_new) {
            let read = || {
                shared.monitor.refresh_pause(job).and_then(|()| shared.monitor.job_record(job, Timestamp::now())).ok()
            };
            let record = answers.then(read).flatten();
            answers = record.is_some();
            let record = record.unwrap_or_default();
            lock(&shared.metrics).jobs.entry(job.name.clone()).or_default().recall(&record);
            let routes = shared.monitor.routes([&**job]);
            let mut state = shared.state();
            state.jobs.insert(job.name.clone(), (job.clone(), record.next_extra_poll));
            state.routes.extend(routes);
        }
        let names: foldhash::HashSet<_> = jobs.iter().map(|job| &job.name).collect();
        lock(&shared.metrics).jobs.retain(|name, _| names.contains(name));
        shared.state().unrecorded.retain(|name, _| names.contains(name));
        let removed = shared.state().jobs.extract_if(.., |name, _| !names.contains(name)).collect::<Vec<_>>();
        if shared.is_ready.load(Ordering::Relaxed) && !removed.is_empty() {
            shared.close_obsolete_alerts(removed.into_iter().map(|(_, (job, _))| job).collect());
        }
    }

    /// Records the problems of a job file or of `ingestd.toml`, which may be none.
    pub fn config_problems(&self, file: &Path, problems: &[Diagnostic]) {
        let mut state = self.0.state();
        if state.broken.get(file).map_or(&[][..], |(known, _)| known) == problems {
            return;
        }
        match problems {
            [] => state.broken.remove(file),
            _ => state.broken.insert(file.to_owned(), (problems.to_vec(), None)),
        };
        lock(&self.0.metrics).config_problems = state.broken.len();
        drop(state);
        self.0.record_problems(file, problems);
    }

    /// Blocks. Call it after each poll.
    pub fn polled(&self, job: &Job, report: &Report) {
        let shared = &self.0;
        // The job was removed while it ran, and its alerts have been closed.
        if !shared.state().jobs.contains_key(&job.name) {
            return;
        }
        let record = match report.is_elsewhere {
            true => shared.monitor.job_record(job, Timestamp::now()),
            false => shared.monitor.polled(job, report, Trigger::Daemon, Timestamp::now()),
        };
        let has_changed_sink = report.files_loaded > 0 || report.rows_removed > 0;
        if let Some(metrics) = lock(&shared.metrics).jobs.get_mut(&job.name) {
            record.iter().for_each(|record| metrics.recall(record));
            if !report.is_elsewhere || has_changed_sink || report.has_failed() {
                metrics.count(report);
            }
        }
        let mut state = shared.state();
        if let Some((_, next_extra_poll)) = state.jobs.get_mut(&job.name) {
            *next_extra_poll = record.as_ref().ok().and_then(|record| record.next_extra_poll);
        }
        match record {
            Ok(_) => state.unrecorded.remove(&job.name),
            Err(error) => state.unrecorded.insert(job.name.clone(), error.diagnostic()),
        };
        shared.wake();
    }

    /// Blocks. If the ledger cannot tell, the run goes ahead and reports that.
    pub fn is_paused(&self, job: &Job) -> bool {
        self.0.monitor.is_paused(job).unwrap_or(false)
    }

    /// When the job should poll besides its schedule: around a deadline, for an outstanding delivery, or for an alert.
    pub fn next_extra_poll(&self, job: &Job) -> Option<Timestamp> {
        self.0.state().jobs.get(&job.name)?.1
    }
}
