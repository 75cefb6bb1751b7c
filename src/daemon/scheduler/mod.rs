//! Decides which jobs start now. It does no I/O and reads no clock, and an idle job is only an entry in its map.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

use super::budget::{Budget, Share};
use super::timing::{self, EVENT_PAUSE, later};
use crate::config::{Job, Limits, Schedule};
use crate::context::Report;

/// A run that lasts this long counts as slow, and so does the job's next.
const SLOW: SignedDuration = SignedDuration::from_secs(10);

pub(super) struct Scheduler {
    /// By name, which a job keeps through an edit or a rename of its file.
    entries: BTreeMap<String, Entry>,
    running: BTreeMap<String, Running>,
    limits: Limits,
    budget: Arc<Budget>,
    dice: Rng,
    last_look: Timestamp,
}

struct Entry {
    job: Arc<Job>,
    needs: Arc<Needs>,
    /// Also its place in the queue: the job that has been due longest goes first.
    next: Timestamp,
    /// Its folder has changed since its run began.
    is_woken: bool,
    failures: u32,
    is_slow: bool,
    /// The memory that its last run was refused.
    memory: u64,
}

struct Needs {
    sink: String,
    hosts: Vec<String>,
}

struct Running {
    needs: Arc<Needs>,
    share: Arc<Share>,
    due: Timestamp,
    started: Timestamp,
    was_slow: bool,
}

impl Scheduler {
    pub fn new(limits: Limits, dice: Rng) -> Self {
        let (entries, running, budget) = Default::default();
        let mut scheduler = Self { entries, running, limits, budget, dice, last_look: Timestamp::MIN };
        scheduler.set_limits(limits);
        scheduler
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
        self.budget.accounts().limit = limits.max_memory;
    }

    /// Adds a job, or a new version of one. A cron job runs for the first of its times after `covered_until`, so it
    /// catches up once on all that it has missed. A version that `is_edited`, or may end a failure, runs sooner.
    pub fn set_job(&mut self, job: Arc<Job>, is_edited: bool, covered_until: Option<Timestamp>, now: Timestamp) {
        let mut hosts: Vec<_> =
            [job.source.location.server(&job.source.connection), job.sink.server()].into_iter().flatten().collect();
        hosts.dedup();
        let needs = Arc::new(Needs { sink: job.sink_identity(), hosts });
        let old = self.entries.remove(&job.name);
        let first = match (&job.schedule, covered_until) {
            (Schedule::Cron(_), Some(covered)) => {
                // Nothing was missed of a schedule that has only just been written.
                let covered = if old.is_some() { now } else { covered.min(now) };
                timing::scheduled(&job, covered, &self.limits, &mut self.dice).max(now)
            }
            _ => now,
        };
        let next = match &old {
            Some(old) if old.failures > 0 => old.next.min(now),
            Some(old) if !is_edited => old.next,
            Some(old) if old.next <= now => old.next,
            _ => first,
        };
        let (is_woken, failures, is_slow, memory) =
            old.map(|old| (old.is_woken, old.failures.min(1), old.is_slow, old.memory)).unwrap_or_default();
        self.entries.insert(job.name.clone(), Entry { job, needs, next, is_woken, failures, is_slow, memory });
    }

    /// A run of a job that goes is left to finish.
    pub fn keep_only(&mut self, stays: impl Fn(&str) -> bool) {
        self.entries.retain(|name, _| stays(name));
    }

    /// Its folder has changed. A failing job keeps its pause, or its own attempts could keep waking it.
    pub fn wake(&mut self, name: &str, now: Timestamp) {
        match self.entries.get_mut(name) {
            Some(entry) if self.running.contains_key(name) => entry.is_woken = true,
            Some(entry) if entry.failures == 0 => entry.next = entry.next.min(later(now, EVENT_PAUSE)),
            _ => {}
        }
    }

    /// Asks for a run beyond the schedule.
    pub fn poll_by(&mut self, name: &str, time: Timestamp) {
        if let Some(entry) = self.entries.get_mut(name) {
            entry.next = entry.next.min(time);
        }
    }

    /// The runs to start. Each must be reported to [`Self::finish`], once its share has been dropped.
    pub fn start_due(&mut self, now: Timestamp) -> Vec<(Arc<Job>, Arc<Share>)> {
        self.follow_clock(now);
        self.align_branches(now);
        self.running.values().for_each(|run| run.share.is_wanted.store(false, Relaxed));
        let is_due = |entry: &&mut Entry| entry.next <= now && !self.running.contains_key(&entry.job.name);
        let mut due: Vec<_> = self.entries.values_mut().filter(is_due).collect();
        due.sort_by_key(|entry| entry.next);
        let (mut started, mut large_waits) = (Vec::new(), false);
        for entry in due {
            if is_kept_waiting(entry, &self.running, &self.limits, now) {
                if self.running.len() >= self.limits.max_runs {
                    break;
                }
                continue;
            }
            let is_large = self.budget.accounts().is_large(entry.memory);
            let share = if is_large && large_waits { None } else { Share::take(&self.budget, entry.memory) };
            let Some(share) = share.map(Arc::new) else {
                large_waits |= is_large;
                let holders = self.running.values().filter(|run| run.share.held() > 0);
                holders.for_each(|run| run.share.is_wanted.store(true, Relaxed));
                continue;
            };
            let (needs, due) = (entry.needs.clone(), std::mem::replace(&mut entry.next, Timestamp::MAX));
            let run = Running { needs, share: share.clone(), due, started: now, was_slow: entry.is_slow };
            self.running.insert(entry.job.name.clone(), run);
            entry.is_woken = false;
            started.push((entry.job.clone(), share));
        }
        self.budget.accounts().is_awaited = large_waits;
        started
    }

    /// Branches that only jitter keeps apart start together, so that they can share their files.
    fn align_branches(&mut self, now: Timestamp) {
        let is_ready = |entry: &Entry| entry.job.branch.is_some() && entry.failures == 0;
        let due = self.entries.values().filter(|entry| is_ready(entry) && entry.next <= now);
        let files: BTreeSet<_> = due.map(|entry| entry.job.path.clone()).collect();
        for entry in self.entries.values_mut().filter(|entry| is_ready(entry) && files.contains(&entry.job.path)) {
            let (earliest, latest) = entry.job.schedule.span_after(now, &entry.job.select.timezone, self.limits.jitter);
            let jitter = latest.duration_since(earliest).unsigned_abs().max(EVENT_PAUSE);
            if entry.next <= later(now, jitter) {
                entry.next = entry.next.min(now);
            }
        }
    }

    /// A clock that is set back would leave every job waiting for as long.
    fn follow_clock(&mut self, now: Timestamp) {
        let set_back = std::mem::replace(&mut self.last_look, now).duration_since(now);
        if set_back > SignedDuration::from_secs(1) {
            for entry in self.entries.values_mut().filter(|entry| entry.next < Timestamp::MAX) {
                let as_far_off = entry.next.checked_sub(set_back).unwrap_or(now);
                entry.next = match entry.job.schedule {
                    Schedule::Cron(_) if entry.failures == 0 && as_far_off > now => {
                        timing::scheduled(&entry.job, now, &self.limits, &mut self.dice)
                    }
                    _ => as_far_off,
                };
            }
        }
    }

    pub fn finish(&mut self, name: &str, report: &Report, now: Timestamp) {
        let (Some(run), Some(entry)) = (self.running.remove(name), self.entries.get_mut(name)) else { return };
        entry.memory = run.share.refused.load(Relaxed);
        if entry.memory > 0 && !report.has_failed() && report.files_loaded == 0 {
            entry.next = run.due;
            return;
        }
        entry.failures = if report.has_failed() { entry.failures + 1 } else { 0 };
        entry.is_slow = report.error.is_some() || report.unfinished || now.duration_since(run.started) >= SLOW;
        let times = (run.started.min(now), now);
        let next = timing::after_run(&entry.job, report, times, entry.failures, &self.limits, &mut self.dice);
        // It joins the back of the queue, however long it has been due again.
        entry.next = entry.next.min(next).max(now);
        if entry.is_woken {
            self.wake(name, now);
        }
    }

    /// When another job comes due. Those that are due already start when a run ends.
    pub fn next_time(&self, now: Timestamp) -> Option<Timestamp> {
        self.entries.values().map(|entry| entry.next).filter(|next| *next > now).min()
    }

    /// Each job's next run, which one that is running may not have yet.
    pub fn next_runs(&self) -> impl Iterator<Item = (&String, Option<Timestamp>)> {
        self.entries.iter().map(|(name, entry)| (name, Some(entry.next).filter(|next| *next < Timestamp::MAX)))
    }

    pub fn failing(&self) -> impl Iterator<Item = &String> {
        self.entries.iter().filter(|(_, entry)| entry.failures > 0).map(|(name, _)| name)
    }

    /// From now on no run begins to load, and those that are loading end after their next commit.
    pub fn close(&self) {
        self.budget.accounts().is_closed = true;
    }

    pub fn loading(&self) -> usize {
        self.running.values().filter(|run| run.share.held() > 0).count()
    }
}

/// Whether a limit keeps the job from starting. If so, the runs in its way are asked to end their turn.
fn is_kept_waiting(entry: &Entry, running: &BTreeMap<String, Running>, limits: &Limits, now: Timestamp) -> bool {
    let is_full = |limit: usize, counts: &dyn Fn(&Running) -> bool| {
        let rivals = || running.values().filter(|run| counts(run));
        let is_full = rivals().count() >= limit;
        rivals().filter(|_| is_full).for_each(|run| run.share.is_wanted.store(true, Relaxed));
        is_full
    };
    // Huge and dead sources get half of each limit between them, which keeps the rest for quick jobs.
    let is_slow = |run: &Running| run.was_slow || now.duration_since(run.started) >= SLOW;
    let is_full_for_it = |limit: usize, counts: &dyn Fn(&Running) -> bool| {
        is_full(limit, counts) || entry.is_slow && is_full(limit.div_ceil(2), &|run| counts(run) && is_slow(run))
    };
    let Needs { sink, hosts } = &*entry.needs;
    is_full_for_it(limits.max_runs, &|_| true)
        || is_full(1, &|run| run.needs.sink == *sink)
        || hosts.iter().any(|host| is_full_for_it(limits.max_runs_per_host, &|run| run.needs.hosts.contains(host)))
}
