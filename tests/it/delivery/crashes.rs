//! Kills the binary at every durable step, and at random moments.
//!
//! `INGESTD_TEST_KILLS` sets how many random kills must strike in each test, and `INGESTD_TEST_SEED` their seed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::rig::{Background, RUN, Rig, bad_csv, job, number_from_env, numbered, sorted};
use crate::servers::Server::{self, Local, Mariadb, Minio, Mysql, Postgres, Sqlite};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Story {
    /// A first poll of several loads, with rejects.
    Plain,
    /// One file shares its output file with others, one has its own, and one is new.
    Replace,
    Snapshot,
    Delete,
    Move,
    /// Into a table, a first file that is large enough to be streamed.
    Large,
    Merge,
}

fn stories(server: Server) -> [Story; 5] {
    let [fourth, fifth] =
        if server.is_database() { [Story::Large, Story::Merge] } else { [Story::Delete, Story::Move] };
    [Story::Plain, Story::Replace, Story::Snapshot, fourth, fifth]
}

/// A job with work to do.
struct Scene {
    story: Story,
    rig: Rig,
    /// The ids of each file now, and when the job last ran to its end.
    files: BTreeMap<String, Vec<String>>,
    before: BTreeMap<String, Vec<String>>,
}

impl Scene {
    fn new(story: Story, server: Server) -> Self {
        let (source_keys, sink_keys) = match story {
            Story::Plain | Story::Large => ("[read]\nmax_bad_rows = 1", ""),
            Story::Merge => ("on_change = 'replace'", "mode = 'merge'\nkey = 'id'"),
            Story::Replace => ("on_change = 'replace'\nkeep_versions = 1", ""),
            Story::Snapshot => ("", "mode = 'snapshot'"),
            Story::Delete => ("after = 'delete'", "format = 'csv'"),
            Story::Move => ("after = { move = 'done' }", "format = 'jsonl'"),
        };
        let source = if matches!(story, Story::Delete | Story::Move) { server } else { Local };
        let rig = Rig::new(source, server, source_keys, sink_keys);
        let mut scene = Self { story, rig, files: BTreeMap::new(), before: BTreeMap::new() };
        match story {
            Story::Plain if server.is_database() => scene.deliver_with_a_bad_row(),
            Story::Plain => scene.deliver_two_years(),
            Story::Large => {
                let ids: Vec<_> = (0..300).map(|row| format!("fa.csv{row:0>9000}")).collect();
                scene.rig.put("a.csv", &ids);
                scene.files.insert("a.csv".to_owned(), ids);
            }
            Story::Replace | Story::Snapshot | Story::Merge => scene.load_and_change(),
            Story::Delete | Story::Move => ["a.csv", "b.csv"].into_iter().for_each(|name| scene.put(name, 1, 200)),
        }
        scene
    }

    fn put(&mut self, name: &str, version: usize, rows: usize) {
        // Sorted, as a table's ids come.
        let ids = sorted(numbered(&format!("f{name}v{version}"), rows));
        self.rig.put(name, &ids);
        self.files.insert(name.to_owned(), ids);
    }

    fn deliver_two_years(&mut self) {
        let mut sink = self.rig.sink.folder.clone();
        sink.url += "/${date:yyyy}";
        let keys = "match = '${date:yyyy}.*'\nstart = '2025-12-31'\nlookback = '9999d'\n[read]\nmax_bad_rows = 1";
        self.rig.write("job.toml", job(&self.rig.source.folder, &sink, keys, ""));
        self.deliver_with_a_bad_row();
    }

    fn deliver_with_a_bad_row(&mut self) {
        ["2025a.csv", "2025b.csv", "2026a.csv"].into_iter().for_each(|name| self.put(name, 1, 200));
        self.rig.source.write("2025b.csv", bad_csv(&self.files["2025b.csv"]));
    }

    fn load_and_change(&mut self) {
        for names in [&["a.csv", "b.csv", "c.csv"][..], &["d.csv"]] {
            names.iter().for_each(|name| self.put(name, 1, 200));
            self.rig.run().exits(0);
        }
        self.before = self.files.clone();
        [("b.csv", 150), ("d.csv", 250), ("e.csv", 200)].into_iter().for_each(|(name, rows)| self.put(name, 2, rows));
        if self.story == Story::Snapshot {
            self.rig.source.remove("a.csv");
            self.files.remove("a.csv");
        }
    }

    /// Whenever a reader looks, each file is there as one whole version, or is still to be had from the source.
    fn check_meanwhile(&self, moment: &str) {
        let (ids, source) = (self.rig.sink.ids(), self.rig.source.paths());
        if self.story == Story::Snapshot {
            let is_whole = |files: &BTreeMap<_, Vec<String>>| files.values().flatten().eq(&ids);
            return assert!(is_whole(&self.files) || is_whole(&self.before), "{moment}: a mixed snapshot");
        }
        for (name, new) in &self.files {
            let found: Vec<_> = ids.iter().filter(|id| id[1..].starts_with(name)).cloned().collect();
            let is_to_come = found == self.before.get(name).cloned().unwrap_or_default() && source.contains(name);
            assert!(found == *new || is_to_come, "{moment}: {name} has {} rows, with {source:?}", found.len());
        }
    }

    fn finish(&self, moment: &str) {
        let rig = &self.rig;
        let run = rig.run();
        assert_eq!(run.code, Some(0), "{moment}: {}", run.stderr);
        assert!(sorted(rig.sink.ids()) == sorted(self.files.values().flatten().cloned().collect()), "{moment}");
        let paths = rig.sink.paths();
        assert!(!paths.iter().any(|path| path.ends_with(".tmp")), "{moment}: {paths:?}");
        let rejects = paths.iter().filter(|path| path.starts_with("_rejects")).count();
        assert_eq!(rejects, usize::from(self.story == Story::Plain), "{moment}: {paths:?}");
        match self.story {
            Story::Delete => assert_eq!(rig.source.paths(), [""; 0], "{moment}"),
            Story::Move => {
                assert_eq!(rig.source.paths(), ["done/a.csv", "done/b.csv"], "{moment}");
                assert_eq!(rig.source.ids(), rig.sink.ids(), "{moment}");
            }
            _ => {}
        }
    }
}

fn crash_at_every_step(server: Server, last_step: &str) {
    let mut steps = BTreeSet::new();
    for story in stories(server) {
        for point in 1.. {
            let scene = Scene::new(story, server);
            let Some(step) = scene.rig.crash_at(point) else { break };
            let moment = format!("{story:?}, step {point} ({step})");
            scene.check_meanwhile(&moment);
            // Recovery has steps of its own, and must do without the ledger too.
            scene.rig.crash_at(1 + point % 3);
            scene.check_meanwhile(&moment);
            if point % 2 == 0 {
                scene.rig.lose_state();
            }
            scene.finish(&moment);
            println!("survived {moment}");
            steps.insert(step);
        }
    }
    for step in
        ["staged a file", "created the load record", "published a file", "copied a file to the spool", last_step]
    {
        assert!(steps.contains(step), "{step} is not among {steps:?}");
    }
}

fn kill_at_random(server: Server) {
    let seed = number_from_env("INGESTD_TEST_SEED").unwrap_or(1);
    let (wanted, mut random) = (number_from_env("INGESTD_TEST_KILLS").unwrap_or(15), fastrand::Rng::with_seed(seed));
    let (mut struck, mut sent) = (0, 0);
    // How long a run takes, which follows the machine's load as kills strike or come too late.
    let mut lengths = stories(server).map(|story| {
        let (scene, start) = (Scene::new(story, server), Instant::now());
        scene.rig.run().exits(0);
        start.elapsed()
    });
    for (index, story) in stories(server).into_iter().enumerate().cycle() {
        let (scene, moment) = (Scene::new(story, server), format!("{story:?}, seed {seed}, after kill {sent}"));
        for _ in 0..4.min(wanted - struck) {
            let (process, pause) =
                (Background::start(&mut scene.rig.command(&RUN)), lengths[index].mul_f64(random.f64()));
            std::thread::sleep(pause);
            sent += 1;
            let run = process.kill();
            if run.code.is_some() {
                run.exits(0);
                lengths[index] = lengths[index].mul_f64(0.9);
                break;
            }
            struck += 1;
            lengths[index] = lengths[index].mul_f64(1.03);
            scene.check_meanwhile(&moment);
        }
        scene.finish(&moment);
        if struck == wanted {
            return println!("seed {seed}: {struck} of {sent} kills struck a running process");
        }
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only debug builds have crash points")]
fn every_durable_step_on_a_local_disk() {
    crash_at_every_step(Local, "claimed a loaded file");
}

#[test]
#[ignore = "needs the test servers"]
fn every_durable_step_on_s3() {
    crash_at_every_step(Minio, "copied a loaded file to the archive");
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only debug builds have crash points")]
fn every_durable_step_and_random_kills_on_sqlite() {
    crash_at_every_step(Sqlite, "wrote the rows");
    kill_at_random(Sqlite);
}

#[test]
#[ignore = "needs the test servers"]
fn every_durable_step_and_random_kills_on_postgres() {
    crash_at_every_step(Postgres, "wrote the rows");
    kill_at_random(Postgres);
}

#[test]
#[ignore = "needs the test servers"]
fn every_durable_step_and_random_kills_on_mariadb() {
    crash_at_every_step(Mariadb, "wrote the rows");
    kill_at_random(Mariadb);
}

#[test]
#[ignore = "needs the test servers"]
fn every_durable_step_and_random_kills_on_mysql() {
    crash_at_every_step(Mysql, "wrote the rows");
    kill_at_random(Mysql);
}

#[test]
fn random_kills_on_a_local_disk() {
    kill_at_random(Local);
}

#[test]
#[ignore = "needs the test servers"]
fn random_kills_on_s3() {
    kill_at_random(Minio);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only debug builds have crash points")]
fn the_steps_of_holding_sweeping_and_rejects_elsewhere() {
    let rig = Rig::new(Local, Local, "[read]\nmax_bad_rows = 1", "rejects = 'rejects'");
    rig.source.write("held.csv", bad_csv(&["held"]) + "worse,1,extra\n");
    for step in ["copied a file to the spool", "described a copy in the spool", "saved notes about files"] {
        rig.crash_when(step);
    }
    rig.source.write("a.csv", bad_csv(&["a"]));
    for step in ["staged a file", "created the load record", "published a file", "swept a file away"] {
        rig.crash_when(step);
    }
    rig.loads(1, &["a"]);
    assert_eq!(rig.sink.paths(), ["_loads/0000000001.json", "part-0000000001.parquet"]);
    assert_eq!((rig.json_lines("rejects").len(), rig.list("versions").len()), (1, 1));
}

#[test]
fn rejects_that_were_staged_in_the_sink_go_where_the_job_wants_them_now() {
    let rig = Rig::local("[read]\nmax_bad_rows = 1");
    rig.source.write("a.csv", bad_csv(&["a"]));
    rig.crash_when("created the load record");
    rig.configure("[read]\nmax_bad_rows = 1", "rejects = 'rejects'");
    rig.crash_when("copied the rejects");
    rig.loads(0, &["a"]);
    assert_eq!((rig.sink.paths().len(), rig.json_lines("rejects").len()), (2, 1));
}
