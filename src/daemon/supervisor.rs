//! The daemon's one loop. It never blocks: runs and looks at the config happen on other threads.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{info, warn};

use super::allocator::{give_memory_back, then_give_memory_back};
use super::calls;
use super::control::{Activity, Control, Order, View};
use super::reload::{Config, Origin};
use super::run::{Logged, Ran, Run};
use super::scheduler::Scheduler;
use super::systemd::Systemd;
use super::timing::later;
use super::updates::{ReadJob, Update, Updates};
use super::watch::Watcher;
use super::{OnReport, ServeError};
use crate::config::Settings;
use crate::connect::kept::keep_clients;
use crate::context::Context;
use crate::monitor::Service;
use crate::source::Seat;
use crate::values::counted;

/// The clock can be set and the machine can sleep, so it is read again at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
/// An extra poll that the monitor keeps asking for must not make a job spin.
const LEAST_POLL_PAUSE: Duration = Duration::from_secs(1);
/// From a load or a reload until its memory is given back. The runtime keeps a run's thread for ten seconds.
const TIDY_AFTER: Duration = Duration::from_secs(12);
/// How long runs have to notice that they must stop.
const LAST_WAIT: Duration = Duration::from_secs(2);

struct Supervisor {
    scheduler: Scheduler,
    /// What each new run starts from. A run keeps its copy, whatever is reloaded meanwhile.
    context: Context,
    broken_files: usize,
    runs: JoinSet<Ran>,
    logged: BTreeMap<String, Logged>,
    activity: BTreeMap<String, Activity>,
    /// When memory is next given back, and when all the work so far will have let go of its own.
    tidy_at: Option<(Instant, Instant)>,
    /// When each job was given a reason to poll besides its schedule. Another machine's earlier poll does not meet it.
    asked: BTreeMap<String, Timestamp>,
    stop: Arc<AtomicBool>,
    watcher: Arc<Watcher>,
    monitor: Service,
    systemd: Systemd,
    on_report: OnReport,
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    async fn stop(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Blocks until a signal has stopped the daemon. `routes` makes what is served beside `/metrics`.
pub fn serve(
    origin: Origin,
    address: Option<SocketAddr>,
    runtime: &Handle,
    on_report: OnReport,
    routes: impl FnOnce(Control, Arc<Settings>) -> axum::Router,
) -> Result<(), ServeError> {
    let _inside = runtime.enter();
    let listen = |kind| signal(kind).map_err(|error| ServeError::Failed(format!("cannot handle signals: {error}")));
    let mut signals =
        Signals { terminate: listen(SignalKind::terminate())?, interrupt: listen(SignalKind::interrupt())? };
    let hangup = listen(SignalKind::hangup())?;
    let (orders, heard) = mpsc::unbounded_channel();
    let control = Control { orders, folder: origin.folder.clone(), overrides: origin.overrides.clone() };
    let (config, changes) = Config::open(origin).map_err(ServeError::Config)?;
    let folder = control.folder.clone();
    let routes = routes(control, config.settings.clone());
    let monitor = Service::start(config.settings.clone(), &folder, address, routes, runtime)
        .map_err(|error| ServeError::Failed(error.to_string()))?;
    let updates = Updates {
        config,
        monitor: monitor.clone(),
        watcher: Arc::new(Watcher::new()),
        runtime: runtime.clone(),
        written: Arc::default(),
    };
    let first = updates.publish(changes, false);
    let mut supervisor = Supervisor {
        scheduler: Scheduler::new(first.context.settings.limits, fastrand::Rng::new()),
        context: first.context.clone(),
        broken_files: 0,
        runs: JoinSet::new(),
        logged: BTreeMap::new(),
        activity: BTreeMap::new(),
        tidy_at: None,
        asked: BTreeMap::new(),
        stop: Arc::default(),
        watcher: updates.watcher.clone(),
        monitor,
        systemd: Systemd::new(),
        on_report,
    };
    supervisor.apply(first);
    supervisor.monitor.set_ready(true);
    info!("{}", supervisor.status());
    supervisor.systemd.ready(supervisor.status());
    runtime.block_on(async {
        let served = supervisor.serve(updates, heard, hangup, &mut signals).await;
        supervisor.drain(&mut signals).await;
        served
    })
}

impl Supervisor {
    async fn serve(
        &mut self,
        updates: Updates,
        mut orders: mpsc::UnboundedReceiver<Order>,
        mut hangup: Signal,
        signals: &mut Signals,
    ) -> Result<(), ServeError> {
        let (reload, (sender, mut receiver)) = (Arc::new(Notify::new()), mpsc::channel(1));
        let (mut follower, written) = (JoinSet::new(), updates.written.clone());
        follower.spawn(updates.follow(reload.clone(), sender));
        let (caller, mut called) = mpsc::channel(1);
        follower.spawn(calls::follow(self.context.settings.clone(), caller));
        loop {
            let now = Timestamp::now();
            keep_clients(self.context.settings.limits.max_runs_per_host);
            self.start_due(now);
            self.systemd.set_status(self.status());
            let rest =
                self.scheduler.next_time(now).map_or(LONGEST_SLEEP, |next| next.duration_since(now).unsigned_abs());
            let next = Instant::now() + rest.min(LONGEST_SLEEP);
            let next = self.systemd.feed_watchdog().map_or(next, |feed| feed.min(next));
            tokio::select! {
                () = signals.stop() => return Ok(()),
                _ = hangup.recv() => {
                    self.systemd.reloading();
                    reload.notify_one();
                }
                update = receiver.recv() => {
                    self.apply(update.ok_or_else(|| ServeError::Failed("reading the config crashed".into()))?);
                }
                Some(ran) = self.runs.join_next() => {
                    self.finish(ran.map_err(|error| ServeError::Failed(format!("a run crashed: {error}")))?);
                }
                Some(order) = orders.recv() => self.obey(order, &written),
                () = sleep_until(self.tidy_at.map_or(next, |(soonest, _)| soonest)), if self.tidy_at.is_some() => {
                    self.tidy_at = self.tidy_at.filter(|(soonest, last)| last > soonest).map(|(_, last)| (last, last));
                    give_memory_back();
                }
                names = self.watcher.woken() => for name in names {
                    self.scheduler.wake(&name, Timestamp::now());
                    self.asked.insert(name, Timestamp::now());
                },
                () = self.monitor.nudged() => for name in Vec::from_iter(self.scheduler.failing().cloned()) {
                    self.poll_by(&name, Timestamp::now());
                },
                Some(calls) = called.recv() => for job in self.context.siblings.iter() {
                    if calls::is_called(job, &calls) {
                        self.scheduler.wake(&job.name, Timestamp::now());
                    }
                },
                () = sleep_until(next) => {}
            }
        }
    }

    fn obey(&mut self, order: Order, written: &Notify) {
        match order {
            Order::View(reply) => {
                let with_next = |(name, next_run): (&String, _)| {
                    (name.clone(), Activity { next_run, ..self.activity.get(name).cloned().unwrap_or_default() })
                };
                let context = Context { stop: self.stop.clone(), ..self.context.clone() };
                let _ = reply.send(View { context, activity: self.scheduler.next_runs().map(with_next).collect() });
            }
            Order::Run(name) => {
                self.scheduler.poll_by(&name, Timestamp::now());
                self.asked.insert(name.clone(), Timestamp::now());
                self.activity.entry(name).or_default().is_asked_for = true;
            }
            Order::LookAtConfig => written.notify_one(),
            Order::Record(job, report) => {
                let monitor = self.monitor.clone();
                tokio::task::spawn_blocking(move || monitor.polled(&job, &report));
            }
        }
    }

    fn apply(&mut self, Update { context, read, broken_files, answers_signal }: Update) {
        let (now, names) = (Timestamp::now(), BTreeSet::from_iter(context.siblings.iter().map(|job| &*job.name)));
        self.scheduler.set_limits(context.settings.limits);
        self.scheduler.keep_only(|name| names.contains(name));
        self.logged.retain(|name, _| names.contains(&**name));
        self.activity.retain(|name, _| names.contains(&**name));
        for ReadJob { job, is_edited, covered_until, next_extra_poll } in read {
            self.scheduler.set_job(job.clone(), is_edited, covered_until, now);
            self.asked.extend(covered_until.is_none().then(|| (job.name.clone(), now)));
            next_extra_poll.into_iter().for_each(|time| self.poll_by(&job.name, time));
        }
        (self.context, self.broken_files) = (context, broken_files);
        self.tidy_later();
        if answers_signal {
            info!("read the config again; {}", self.status());
            self.systemd.ready(self.status());
        }
    }

    fn poll_by(&mut self, name: &str, time: Timestamp) {
        self.scheduler.poll_by(name, time);
        self.asked.entry(name.to_owned()).or_insert(time);
    }

    fn start_due(&mut self, now: Timestamp) {
        let mut due = self.scheduler.start_due(now);
        due.sort_by(|(one, _), (other, _)| one.path.cmp(&other.path));
        let fellows = due.chunk_by(|(one, _), (next, _)| one.is_fellow_of(next));
        let seats: Vec<_> = fellows.flat_map(|fellows| Seat::for_branches(fellows.len())).collect();
        for ((job, share), seat) in due.into_iter().zip(seats) {
            let context = Context {
                progress: Arc::default(),
                stop: self.stop.clone(),
                turn: Some(share),
                ..self.context.clone()
            };
            let activity = self.activity.entry(job.name.clone()).or_default();
            activity.progress = Some(context.progress.clone());
            let (ignores_pause, logged) = (std::mem::take(&mut activity.is_asked_for), self.logged.remove(&job.name));
            let (watcher, monitor) = (self.watcher.clone(), self.monitor.clone());
            let asked_at = self.asked.remove(&job.name).filter(|time| *time <= now);
            let run = Run {
                job,
                context,
                ignores_pause,
                asked_at,
                logged,
                watcher,
                monitor,
                on_report: self.on_report.clone(),
            };
            self.runs.spawn_blocking(move || then_give_memory_back(|| run.run(seat)));
        }
    }

    /// More work does not put off what is planned, or a daemon that never rests would never give memory back.
    fn tidy_later(&mut self) {
        let last = Instant::now() + TIDY_AFTER;
        self.tidy_at = Some((self.tidy_at.map_or(last, |(soonest, _)| soonest), last));
    }

    fn finish(&mut self, Ran { report, next_extra_poll, logged }: Ran) {
        let now = Timestamp::now();
        self.scheduler.finish(&report.job, &report, now);
        if let Some(activity) = self.activity.get_mut(&report.job) {
            (activity.progress, activity.runs) = (None, activity.runs + 1);
        }
        next_extra_poll.into_iter().for_each(|time| self.poll_by(&report.job, time.max(later(now, LEAST_POLL_PAUSE))));
        if report.files_loaded > 0 || report.newly_held > 0 {
            self.tidy_later();
        }
        self.logged.extend(logged.map(|logged| (report.job, logged)));
    }

    fn status(&self) -> String {
        let failing =
            Some(self.scheduler.failing().count()).filter(|count| *count > 0).map(|count| format!(", {count} failing"));
        let broken = (self.broken_files > 0).then(|| format!(", {}", counted(self.broken_files, "broken config file")));
        let jobs = counted(self.context.siblings.len(), "job");
        format!("serving {jobs}{}{}", failing.unwrap_or_default(), broken.unwrap_or_default())
    }

    /// Lets the loads that are under way commit, until the deadline or a second signal. Nothing else is worth a wait.
    async fn drain(&mut self, signals: &mut Signals) {
        let drain = self.context.settings.limits.drain;
        self.systemd.stopping(drain + LAST_WAIT * 3);
        self.monitor.set_ready(false);
        self.scheduler.close();
        if let loading @ 1.. = self.scheduler.loading() {
            info!("stopping; waiting up to {drain:?} for {}", counted(loading, "load"));
        }
        let deadline = Instant::now() + drain;
        while self.scheduler.loading() > 0 && Instant::now() < deadline {
            let next = self.systemd.feed_watchdog().map_or(deadline, |feed| feed.min(deadline));
            tokio::select! {
                () = signals.stop() => break,
                Some(ran) = self.runs.join_next() => ran.into_iter().for_each(|ran| self.finish(ran)),
                () = sleep_until(next) => {}
            }
        }
        if let loading @ 1.. = self.scheduler.loading() {
            warn!("giving up {}; the next start loads what is not committed", counted(loading, "load"));
        }
        self.stop.store(true, Ordering::Relaxed);
        let _ = timeout(LAST_WAIT, async { while self.runs.join_next().await.is_some() {} }).await;
        let monitor = self.monitor.clone();
        let _ = timeout(LAST_WAIT, tokio::task::spawn_blocking(move || monitor.stop())).await;
        info!("stopped");
    }
}
