//! Looks at the config when there is reason to, apart from the scheduler, and hands over what has changed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc};
use tracing::warn;

use super::reload::{Changes, Config};
use super::watch::Watcher;
use crate::config::{Job, Schedule};
use crate::context::Context;
use crate::monitor::Service;
use crate::run;

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A large config is polled less often, so that polling takes about this small a part of the time.
const PAUSE_PER_LOOK: u32 = 1000;

/// The config in force.
pub(super) struct Update {
    /// Its `siblings` are all the jobs.
    pub context: Context,
    pub read: Vec<ReadJob>,
    pub broken_files: usize,
    pub answers_signal: bool,
}

pub(super) struct ReadJob {
    pub job: Arc<Job>,
    pub is_edited: bool,
    pub covered_until: Option<Timestamp>,
    pub next_extra_poll: Option<Timestamp>,
}

pub(super) struct Updates {
    pub config: Config,
    pub watcher: Arc<Watcher>,
    pub monitor: Service,
    pub runtime: Handle,
    /// Someone has just written to the config.
    pub written: Arc<Notify>,
}

impl Updates {
    /// Blocks.
    pub fn publish(&self, changes: Changes, answers_signal: bool) -> Update {
        let jobs = self.config.jobs();
        let context = Context {
            siblings: jobs.clone(),
            broken_siblings: self.config.broken_jobs(),
            ..Context::new(self.config.settings.clone(), self.runtime.clone())
        };
        self.watcher.set_routes(&jobs, self.config.inputs());
        self.monitor.set_settings(self.config.settings.clone());
        self.monitor.set_jobs(&jobs);
        changes.problems.iter().for_each(|(file, problems)| self.monitor.config_problems(file, problems));
        let on_cron =
            changes.read.iter().map(|(job, _)| &**job).filter(|job| matches!(job.schedule, Schedule::Cron(_)));
        let covered = run::covered_until(on_cron, &context, Timestamp::now()).unwrap_or_else(|error| {
            warn!("cron jobs run now, since it is not known when they last did: {error}");
            BTreeMap::new()
        });
        let read = |(job, is_edited): (Arc<Job>, _)| ReadJob {
            covered_until: covered.get(&job.name).copied(),
            next_extra_poll: self.monitor.next_extra_poll(&job),
            job,
            is_edited,
        };
        let read = changes.read.into_iter().map(read).collect();
        Update { context, read, broken_files: self.config.broken_files(), answers_signal }
    }

    /// Ends when nobody listens. `signal` asks for everything to be read again.
    pub async fn follow(mut self, signal: Arc<Notify>, updates: mpsc::Sender<Update>) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let (everything, is_poll) = tokio::select! {
                () = signal.notified() => (true, false),
                () = self.written.notified() => (false, false),
                () = self.watcher.config_changed() => (false, false),
                () = tokio::time::sleep(pause) => (false, true),
            };
            let look = tokio::task::spawn_blocking(move || {
                let started = Instant::now();
                let changes = self.config.look(everything);
                let update = (everything || !changes.is_empty()).then(|| self.publish(changes, everything));
                (self, update, started.elapsed())
            });
            let Ok((this, update, took)) = look.await else { return };
            self = this;
            match update {
                Some(update) => drop(updates.send(update).await),
                None if is_poll => pause = (took * PAUSE_PER_LOOK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
                None => {}
            }
            if updates.is_closed() {
                return;
            }
        }
    }
}
