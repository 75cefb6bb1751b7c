//! `backfill`, alone and beside other runs.

use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ingestd::config::{Job, Overrides, Settings};
use ingestd::context::{Context, Request, Turn};
use ingestd::run;
use ingestd::select::Window;

use super::rig::{Background, Rig, csv, days_ago, eventually, sorted};
use super::served::Served;
use crate::project::{Project, Run, binary};
use crate::servers::Server::{Local, Mlsd, Sqlite};

const DAILY: &str = r"match = '${date:yyyy-MM-dd}\.csv'";
const MARCH: [&str; 5] = ["backfill", "--from", "2020-03-01", "--to", "2020-03-31"];

fn backfill(project: &Project, from: &str, to: &str) -> Run {
    project.ingestd(&["backfill", "job.toml", "--json", "--from", from, "--to", to])
}

/// With a dated sink, so that each of its days is a load of its own.
fn daily_loads(days: &[String], more: &str) -> Project {
    let sink = "[sink]\nurl = 'out/${date:yyyy-MM-dd}'\nformat = 'jsonl'";
    let project = Project::with_job(&format!("{sink}\n[source]\nurl = 'in'\nsettle = '0s'\n{DAILY}\n{more}"));
    for day in days {
        project.deliver(&format!("{day}.csv"), csv(&[day]));
    }
    project
}

fn march(days: usize) -> Vec<String> {
    (1..=days).map(|day| format!("2020-03-{day:02}")).collect()
}

#[track_caller]
fn has_each_once(project: &Project, days: &[String]) {
    days.iter().for_each(|day| assert_eq!(project.json_lines(&format!("out/{day}")).len(), 1, "{day}"));
}

#[test]
fn loads_both_ends_and_nothing_beyond_and_only_once() {
    let rig = Rig::local(r"match = '${date:yyyy-MM-dd_HH}\.csv'");
    for hour in ["2020-02-29_23", "2020-03-01_00", "2020-03-31_23", "2020-04-01_00"] {
        rig.put(&format!("{hour}.csv"), &[hour]);
    }
    let march = ["2020-03-01_00", "2020-03-31_23"];
    assert_eq!(rig.does(&MARCH, 0, &march).json()["files_loaded"], 2);
    assert_eq!(rig.does(&MARCH, 0, &march).json()["files_loaded"], 0);
    rig.loads(0, &march);
}

#[test]
fn pick_takes_the_latest_of_each_date() {
    let rig = Rig::local("match = '${date:yyyyMMdd}_v\\d+\\.csv'\npick = 'latest'");
    rig.put("20200301_v1.csv", &["old"]).put("20200301_v2.csv", &["a"]).put("20200302_v1.csv", &["b"]);
    rig.does(&MARCH, 0, &["a", "b"]);
}

#[test]
fn refuses_what_it_cannot_do() {
    backfill(&Project::new(""), "2020-03-01", "2020-03-02").exits(2).says("has no ${date");
    let snapshot = Rig::new(Local, Local, DAILY, "mode = 'snapshot'");
    backfill(&snapshot, "2020-03-01", "2020-03-02").exits(2).says("is a snapshot");
    let daily = Project::new(DAILY);
    backfill(&daily, "2020-03-02", "2020-03-01").exits(2).says("swap them");
    backfill(&daily, "March", "2020-03-01").exits(2).says("--from: `March` is not a time");
    backfill(&daily, "1020-03-01", "2020-03-01").exits(2).says("take them in parts");
}

#[test]
fn resumes_after_a_kill_at_any_step() {
    let days = march(3);
    for point in 1.. {
        let project = daily_loads(&days, "");
        let mut command = project.command(&[&MARCH[..], &["job.toml"]].concat());
        let killed = Run::from(command.env("INGESTD_CRASH_AT", point.to_string()).output().unwrap());
        backfill(&project, "2020-03-01", "2020-03-31").exits(0);
        has_each_once(&project, &days);
        if killed.code.is_some() {
            return assert!(point > 3);
        }
    }
}

#[test]
fn leaves_the_held_files_of_other_dates_held() {
    let rig = Rig::local(DAILY);
    rig.source.write(&format!("{}.csv", days_ago(0)), super::rig::bad_csv(&["x"]));
    rig.put("2020-03-01.csv", &["a"]).loads(1, &[]);
    rig.does(&MARCH, 0, &["a"]);
    assert_eq!(rig.ingestd(&["status", "job.toml", "--json"]).exits(1).json()["files_held"], 1);
}

#[test]
#[ignore = "needs the test servers"]
fn waits_for_remote_files_to_settle_while_a_daemon_polls() {
    let rig = Rig::new(Mlsd, Local, &format!("{DAILY}\nsettle = '1s'"), "");
    rig.write("job.toml", format!("schedule = '100ms'\n{}", std::fs::read_to_string(rig.path("job.toml")).unwrap()));
    rig.put("2020-03-01.csv", &["a"]);
    let _daemon = Served::start(&rig, ".");
    rig.does(&MARCH, 0, &["a"]);
}

#[test]
fn is_safe_beside_a_daemon() {
    let rig = Rig::local(DAILY);
    let days = [march(31), vec![days_ago(0)]].concat();
    let _daemon = Served::start(&rig, ".");
    for day in &days {
        rig.put(&format!("{day}.csv"), &[day]);
    }
    backfill(&rig, "2020-03-01", &days_ago(0)).exits(0);
    eventually(|| sorted(rig.sink.ids()) == days);
}

fn library(project: &Project, runtime: &tokio::runtime::Runtime, turn: impl Turn + 'static) -> (Job, Context) {
    let settings = Settings::find(&project.path(""), Some(&project.path("state"))).unwrap();
    let job = Job::load(&project.path("job.toml"), &Overrides::default(), &settings).unwrap();
    (job, Context { turn: Some(Arc::new(turn)), ..Context::new(Arc::new(settings), runtime.handle().clone()) })
}

/// Turns of one load each. In each of them it calls its function, which says whether others wait.
struct ShortTurns<F>(F);

impl<F: Fn() -> bool + Send + Sync> Turn for ShortTurns<F> {
    fn is_wanted(&self) -> bool {
        self.0()
    }

    fn length(&self, _: Duration) -> Duration {
        Duration::ZERO
    }
}

#[test]
fn gives_the_sink_to_a_run_that_waits_for_it() {
    let (days, runtime) = ([march(5), vec![days_ago(0)]].concat(), tokio::runtime::Runtime::new().unwrap());
    let project = Arc::new(daily_loads(&days, ""));
    backfill(&project, &days[0], &days[0]).exits(0);
    let (other, run) = (project.clone(), Arc::new(Mutex::new(None)));
    let started = run.clone();
    let start_a_run = move || {
        started.lock().unwrap().get_or_insert_with(|| {
            let (mut command, log) = (other.command(&["run", "job.toml"]), other.path("log"));
            let run = command.stdout(std::process::Stdio::null()).stderr(File::create(&log).unwrap()).spawn().unwrap();
            eventually(|| std::fs::read_to_string(&log).unwrap().contains("waiting for another run"));
            run
        });
        false
    };
    let (job, context) = library(&project, &runtime, ShortTurns(start_a_run));
    let dates = Window::each_date("2020-03-01T00:00Z".parse().unwrap(), "2020-03-31T00:00Z".parse().unwrap());
    assert_eq!(run::backfill(&job, &context, dates).unwrap().files_loaded, 4);
    assert!(run.lock().unwrap().take().unwrap().wait().unwrap().success());
    has_each_once(&project, &days);
    assert!(project.path(format!("out/{}/part-0000000003.jsonl", days[5])).exists());
}

#[test]
fn a_run_that_gives_way_keeps_its_window_open() {
    let (days, runtime) = (march(5), tokio::runtime::Runtime::new().unwrap());
    let project = daily_loads(&days, "start = '2020-03-01'");
    backfill(&project, &days[0], &days[0]).exits(0);
    let (job, context) = library(&project, &runtime, ShortTurns(|| true));
    let turns = [(); 4].map(|()| run::run(&job, &context, Request::default()));
    assert_eq!(turns.map(|turn| (turn.files_loaded, turn.unfinished)), [(1, true), (1, true), (1, true), (1, false)]);
    has_each_once(&project, &days);
}

#[test]
fn a_file_stays_held_outside_the_window_and_loads_once_mended() {
    let project = daily_loads(&[], "");
    project.deliver("2020-03-01.csv", "id,amount\n1,2,3\n2,3\n3,4\n");
    backfill(&project, "2020-03-01", "2020-03-02").exits(1);
    project.ingestd(&["run", "job.toml"]).exits(1);
    project.ingestd(&["status", "job.toml"]).exits(1).says("2020-03-01.csv");
    let listed = project.ingestd(&["files", "job.toml", "--json"]).exits(0);
    let states: Vec<_> = crate::project::json_lines(&listed.stdout).iter().map(|line| line["state"].clone()).collect();
    assert_eq!(states, ["held"]);
    project.deliver("2020-03-01.csv", "id,amount\n1,2\n").deliver("2020-03-02.csv", "id,amount\n2,3\n");
    assert_eq!(project.ingestd(&["run", "job.toml", "--json"]).exits(0).json()["files_loaded"], 1);
}

#[test]
fn a_held_file_in_a_dated_folder_outlasts_the_lookback() {
    let job = |read: &str| {
        let source = "url = 'in/${date:yyyyMMdd}'\nsettle = '0s'\nlookback = '1d'";
        format!("[source]\n{source}\nstart = {}\n[read]\n{read}\n[sink]\nurl = 'out'\n", days_ago(9))
    };
    let project = Project::new("");
    project.write("job.toml", job(""));
    project.deliver(&format!("{}/a.csv", days_ago(8).replace('-', "")), "id,amount\n1,2,3\n2,3\n3,4\n");
    for _ in 0..2 {
        project.ingestd(&["run", "job.toml"]).exits(1);
    }
    project.write("job.toml", job("max_bad_rows = 1"));
    assert_eq!(project.ingestd(&["run", "job.toml", "--json"]).exits(0).json()["rows"], 2);
}

#[test]
fn four_shards_load_each_date_once_though_one_is_killed() {
    let days = march(31);
    for (sink, sink_keys) in [(Local, ""), (Local, "format = 'delta'"), (Sqlite, "")] {
        let rig = Rig::new(Local, sink, DAILY, sink_keys);
        // The last shard's amounts widen the column, whenever it commits.
        let row = |(day, at): (&String, usize)| format!("id,amount\n{day},{}\n", if at == 30 { "1.5" } else { "1" });
        days.iter().zip(0..).for_each(|own| rig.source.write(&format!("{}.csv", own.0), row(own)));
        let shard = |index: usize| {
            let mut command = std::process::Command::new(binary());
            command.current_dir(rig.path("")).args([MARCH[0], "job.toml"]).args(&MARCH[1..]);
            command.args([format!("--shard={index}/4"), format!("--state=state-{}", fastrand::u32(..))]);
            command
        };
        let killed = Background::start(shard(1).env("INGESTD_CRASH_AT", "staged a file"));
        let others = [0, 2, 3].map(|index| Background::start(&mut shard(index)));
        others.into_iter().for_each(|shard| drop(shard.finish().exits(0)));
        drop(killed.kill());
        Run::from(shard(1).output().unwrap()).exits(0);
        assert_eq!(sorted(rig.sink.ids()), days, "{sink_keys}");
        assert_eq!(rig.does(&MARCH, 0, &Vec::from_iter(rig.sink.ids().iter().map(String::as_str))).json()["rows"], 0);
    }
}

#[test]
fn shards_are_refused_where_the_order_matters() {
    let with_shard = |rig: Rig, shard| rig.ingestd(&[&[MARCH[0], "job.toml", "--shard", shard], &MARCH[1..]].concat());
    with_shard(Rig::local(DAILY), "4/4").exits(2).says("0/4");
    with_shard(Rig::local(&format!("{DAILY}\nidentity = ['date']")), "0/4").exits(2).says("order of the files");
    with_shard(Rig::local(DAILY), "0/40").exits(0);
}
