use std::path::Path;
use std::time::Duration;

use super::*;
use crate::config::{Overrides, Settings};
use crate::context::Turn;

const HUGE: u64 = 1 << 40;

/// A scheduler with a clock of its own, and the shares of the runs that it has started.
struct Bench {
    scheduler: Scheduler,
    settings: Settings,
    now: Timestamp,
    shares: BTreeMap<String, Arc<Share>>,
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn failed() -> Report {
    Report { error: Some(Default::default()), ..Report::default() }
}

fn unfinished(files_loaded: usize) -> Report {
    Report { unfinished: true, files_loaded, ..Report::default() }
}

impl Bench {
    fn new(limits: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let jitter = if limits.contains("jitter") { "" } else { "jitter = '0s'" };
        std::fs::write(folder.path().join("ingestd.toml"), format!("state = 's'\n[limits]\n{jitter}\n{limits}"))
            .unwrap();
        let settings = Settings::find(folder.path(), None).unwrap();
        let scheduler = Scheduler::new(settings.limits, Rng::with_seed(1));
        Self { scheduler, settings, now: time("2026-01-01T00:00Z"), shares: BTreeMap::new() }
    }

    fn job(&self, name: &str, schedule: &str, source: &str, sink: &str) -> Arc<Job> {
        let text = format!(
            "name = '{name}'\nschedule = '{schedule}'\ntimezone = 'Europe/Berlin'\nsource.url = '{source}'\nsink.url = '/{sink}'"
        );
        Arc::new(Job::parse(Path::new("job.toml"), &text, &Overrides::default(), &self.settings).unwrap())
    }

    fn add(&mut self, name: &str, schedule: &str, source: &str) {
        self.scheduler.set_job(self.job(name, schedule, source, name), true, Some(self.now), self.now);
    }

    fn start(&mut self) -> Vec<String> {
        let started = self.scheduler.start_due(self.now).into_iter().map(|(job, share)| (job.name.clone(), share));
        started.map(|(name, share)| (self.shares.insert(name.clone(), share), name).1).collect()
    }

    fn finish(&mut self, name: &str, report: Report) {
        self.shares.remove(name).unwrap();
        self.scheduler.finish(name, &report, self.now);
    }

    fn pass(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    /// When the one job's next runs start, if each ends at once with this report.
    fn times(&mut self, count: usize, report: &Report) -> Vec<Timestamp> {
        let mut times = Vec::new();
        while times.len() < count {
            match self.start().pop() {
                Some(name) => (times.push(self.now), self.finish(&name, report.clone())).0,
                None => self.now = self.scheduler.next_time(self.now).unwrap(),
            }
        }
        times
    }
}

fn gaps(times: &[Timestamp]) -> Vec<f64> {
    times.windows(2).map(|pair| pair[1].duration_since(pair[0]).as_secs_f64()).collect()
}

#[test]
fn cron_runs_once_for_a_skipped_or_repeated_time_and_wildcards_follow_real_time() {
    // Berlin skips 02:00 to 03:00 at 01:00 UTC on 29 March, and repeats it from 01:00 UTC on 25 October.
    for (cron, start, expected) in [
        ("30 2 * * *", "03-28T00:00", ["03-28T01:30", "03-29T01:00", "03-30T00:30"]),
        ("30 2,14 * * *", "03-28T12:00", ["03-28T13:30", "03-29T01:00", "03-29T12:30"]),
        ("30 2 * * *", "10-24T00:00", ["10-24T00:30", "10-25T00:30", "10-26T01:30"]),
        ("30 2,14 * * *", "10-25T00:00", ["10-25T00:30", "10-25T13:30", "10-26T01:30"]),
        ("30 * * * *", "03-29T00:00", ["03-29T00:30", "03-29T01:30", "03-29T02:30"]),
        ("30 * * * *", "10-25T00:00", ["10-25T00:30", "10-25T01:30", "10-25T02:30"]),
    ] {
        let (mut bench, utc) = (Bench::new(""), |text| time(&format!("2026-{text}Z")));
        bench.now = utc(start);
        bench.add("a", cron, "/in");
        assert_eq!(bench.times(3, &Report::default()), expected.map(utc), "{cron}");
    }
}

#[test]
fn missed_times_give_one_run_and_runs_never_overlap() {
    let mut bench = Bench::new("");
    let job = bench.job("a", "0 * * * *", "/in", "a");
    bench.scheduler.set_job(job.clone(), true, Some(time("2025-12-01T00:00Z")), bench.now);
    assert_eq!(bench.start(), ["a"]);
    bench.pass(5 * 3600 + 60);
    bench.scheduler.wake("a", bench.now);
    bench.scheduler.keep_only(|_| false);
    bench.scheduler.set_job(job, true, None, bench.now);
    assert!(bench.start().is_empty());
    bench.finish("a", Report::default());
    assert_eq!(bench.times(2, &Report::default()), [time("2026-01-01T05:01Z"), time("2026-01-01T06:00Z")]);
}

#[test]
fn jitter_only_delays_cron_and_only_shortens_an_interval() {
    let mut bench = Bench::new("jitter = '10s'");
    bench.add("a", "0 * * * *", "/in");
    let delays =
        BTreeMap::from_iter(bench.times(50, &Report::default()).iter().map(|time| (time.as_second() % 3600, ())));
    assert!(delays.len() > 5 && delays.keys().all(|delay| *delay < 10), "{delays:?}");
    bench.add("a", "10s", "/in");
    let gaps = gaps(&bench.times(50, &Report::default()));
    assert!(gaps.iter().all(|gap| (9.0..=10.0).contains(gap)) && gaps[0] != gaps[1], "{gaps:?}");
}

#[test]
fn a_failing_job_backs_off_until_it_works_or_is_edited() {
    let mut bench = Bench::new("max_backoff = '20s'");
    bench.add("a", "1s", "/in");
    for (gap, longest) in gaps(&bench.times(7, &failed())).into_iter().zip([2.0, 4.0, 8.0, 16.0, 20.0, 20.0]) {
        assert!((longest * 0.75..=longest).contains(&gap), "{gap} for {longest}");
    }
    bench.scheduler.wake("a", bench.now);
    bench.pass(1);
    assert!(bench.start().is_empty());
    bench.add("a", "1s", "/in");
    let mended = bench.now;
    assert_eq!(bench.times(2, &Report::default()), [mended, later(mended, Duration::from_secs(1))]);
}

#[test]
fn a_clock_that_is_set_back_delays_nobody() {
    let mut bench = Bench::new("");
    bench.add("a", "1m", "/in");
    bench.times(1, &Report::default());
    bench.pass(-86_400);
    assert_eq!(bench.times(1, &Report::default()), [time("2025-12-31T00:01Z")]);
}

#[test]
fn a_full_host_or_sink_keeps_only_its_own_jobs_waiting() {
    let mut bench = Bench::new("max_runs = 5\nmax_runs_per_host = 2");
    ["a", "b", "c"].iter().for_each(|name| bench.add(name, "1h", &format!("ftp://one.invalid/{name}")));
    bench.add("d", "1h", "ftp://two.invalid");
    bench.scheduler.set_job(bench.job("e", "1h", "/in", "d"), true, None, bench.now);
    ["f", "g", "h"].iter().for_each(|name| bench.add(name, "1h", "/in"));
    assert_eq!(bench.start(), ["a", "b", "d", "f", "g"]);
    for (ended, next) in [("f", "h"), ("a", "c"), ("d", "e")] {
        bench.finish(ended, Report::default());
        assert_eq!(bench.start(), [next]);
    }
}

#[test]
fn dead_sources_leave_half_of_the_runs_to_the_living() {
    let mut bench = Bench::new("max_runs = 4");
    ["a", "b", "c", "d"].iter().for_each(|name| bench.add(name, "1s", &format!("ftp://{name}.invalid")));
    bench.start().iter().for_each(|name| bench.finish(name, failed()));
    bench.pass(10);
    assert_eq!(bench.start().len(), 2);
    bench.add("z", "1s", "/in");
    assert_eq!(bench.start(), ["z"]);
}

#[test]
fn large_loads_take_turns_at_the_memory_and_small_ones_pass_them() {
    let mut bench = Bench::new("max_memory = '256MiB'");
    ["a", "b", "c", "small"].iter().for_each(|name| bench.add(name, "1h", "/in"));
    bench.start();
    let granted = ["a", "b", "c"].map(|name| bench.shares[name].may_load(HUGE));
    assert_eq!(granted, [true, false, false]);
    ["b", "c"].iter().for_each(|name| bench.finish(name, unfinished(0)));
    assert!(bench.start().is_empty() && bench.shares["small"].may_load(1000));
    bench.finish("small", Report::default());
    for (holder, next) in [("a", "b"), ("b", "c"), ("c", "a")] {
        bench.pass(3);
        assert!(bench.start().is_empty() && bench.shares[holder].is_wanted());
        bench.finish(holder, unfinished(1));
        // One that has only given way looks first, and is sent to the queue.
        let (granted, refused): (Vec<_>, _) =
            bench.start().into_iter().partition(|name| bench.shares[name].may_load(HUGE));
        assert_eq!(granted, [next]);
        refused.iter().for_each(|name| bench.finish(name, unfinished(0)));
    }
}

#[test]
fn no_history_breaks_a_limit_or_starves_a_job() {
    for seed in 0..20 {
        let (mut bench, mut dice) =
            (Bench::new("max_runs = 4\nmax_runs_per_host = 2\nmax_memory = '300MB'"), Rng::with_seed(seed));
        let names: Vec<_> = (0..12).map(|number| format!("{}-{number}", number % 3)).collect();
        names.iter().for_each(|name| bench.add(name, "5s", &format!("ftp://h{}.invalid", &name[..1])));
        let mut turns: BTreeMap<_, _> = names.iter().map(|name| (name.clone(), 0)).collect();
        for step in 0..1500 {
            for name in bench.start() {
                if name.ends_with(['1', '2', '3', '4']) && !bench.shares[&name].may_load(HUGE) {
                    bench.finish(&name, unfinished(0));
                } else {
                    turns.insert(name, step);
                }
            }
            let on_host = |host| bench.shares.keys().filter(|name| name.starts_with(host)).count();
            assert!(bench.shares.len() <= 4 && ['0', '1', '2'].into_iter().all(|host| on_host(host) <= 2), "{seed}");
            assert!(bench.shares.values().map(|share| share.held()).sum::<u64>() <= 300_000_000, "{seed}");
            assert!(turns.values().all(|last| step - last < 300), "seed {seed}, step {step}: {turns:?}");
            bench.pass(1);
            if let Some(name) = dice.choice(bench.shares.keys()).cloned() {
                let is_huge = bench.shares[&name].held() > 0;
                let report = if name.ends_with(['5', '6']) && dice.bool() { failed() } else { Report::default() };
                bench.finish(&name, if is_huge { unfinished(1) } else { report });
            }
        }
    }
}
