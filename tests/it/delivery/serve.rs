//! The daemon's schedules, and its life under a service manager.

use std::net::TcpListener;

use super::rig::{Rig, bad_csv, csv, eventually, job, numbered};
use super::served::Served;
use crate::project::Project;
use crate::servers::Server::{Local, Mlsd};

fn schedule(rig: &Rig, schedule: &str) {
    rig.write("job.toml", format!("schedule = '{schedule}'\n{}", job(&rig.source.folder, &rig.sink.folder, "", "")));
}

/// Loads one file that was there at the start and one that comes later, and stops when told to.
fn serves(rig: &Rig, when: &str) {
    schedule(rig, when);
    rig.put("a.csv", &["a"]).source.write("bad.csv", bad_csv(&["x"]));
    let daemon = Served::start(rig, ".");
    eventually(|| rig.sink.ids() == ["a"]);
    rig.put("b.csv", &["b"]);
    eventually(|| rig.sink.ids() == ["a", "b"]);
    daemon.hears("WATCHDOG=1");
    daemon.hears("WATCHDOG=1");
    let log = daemon.stop();
    assert_eq!(log.matches("bad.csv is held").count(), 1, "{log}");
}

#[test]
fn a_new_local_file_wakes_its_job() {
    serves(&Rig::local(""), "24h");
}

#[test]
fn a_cron_job_runs_when_it_is_due() {
    serves(&Rig::local(""), "* * * * * *");
}

#[test]
#[ignore = "needs the test servers"]
fn a_remote_source_is_polled_on_its_interval() {
    serves(&Rig::new(Mlsd, Local, "", ""), "200ms");
}

#[test]
fn a_config_without_one_good_job_keeps_the_daemon_from_starting() {
    let rig = Rig::local("");
    schedule(&rig, "0 0 31 2 *");
    rig.ingestd(&["serve", "."]).exits(78).says("never comes due");
    schedule(&rig, "1h");
    rig.write("ingestd.toml", "limits.max_runs = 0").ingestd(&["serve", "."]).exits(78).says("max_runs");
}

#[test]
fn a_cron_time_that_passed_while_the_daemon_was_down_is_caught_up() {
    let rig = Rig::local("");
    schedule(&rig, "0 0 29 2 *");
    rig.put("a.csv", &["a"]);
    Served::start(&rig, ".").stop();
    assert!(rig.sink.ids().is_empty());
    let missed = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 1).unwrap();
    eventually(|| jiff::Timestamp::now() > missed);
    schedule(&rig, &missed.strftime("%S %M %H %d %m *").to_string());
    let _daemon = Served::start(&rig, ".");
    eventually(|| rig.sink.ids() == ["a"]);
}

#[test]
fn a_source_folder_that_is_made_anew_is_watched_again() {
    let project = Project::with_job(
        "schedule = '24h'\nsource = { url = 'in', settle = '0s' }\nsink = { url = 'out', format = 'jsonl' }",
    );
    project.deliver("a.csv", csv(&["a"]));
    let _daemon = Served::start(&project, ".");
    eventually(|| project.rows().len() == 1);
    std::fs::rename(project.path("in"), project.path("old")).unwrap();
    project.deliver("b.csv", csv(&["b"]));
    eventually(|| project.rows().len() == 2);
    project.deliver("c.csv", csv(&["c"]));
    eventually(|| project.rows().len() == 3);
}

#[test]
fn a_silent_server_keeps_neither_other_jobs_nor_a_stop_waiting() {
    let (project, silent) = (Project::new(""), TcpListener::bind("127.0.0.1:0").unwrap());
    project.write("ingestd.toml", "[limits]\nmax_runs = 3\nmax_runs_per_host = 2\ndrain = '1h'");
    for number in 0..6 {
        let url = format!("ftp://{}/{number}", silent.local_addr().unwrap());
        project.write(
            &format!("dead{number}.toml"),
            format!("source = {{ url = '{url}', timeout = '1h' }}\nsink.url = 'o{number}'"),
        );
    }
    let daemon = Served::start(project.deliver("a.csv", csv(&["a"])), ".");
    let waiting = [silent.accept().unwrap(), silent.accept().unwrap()];
    eventually(|| project.rows().len() == 1);
    silent.set_nonblocking(true).unwrap();
    assert!(silent.accept().is_err());
    daemon.hears("WATCHDOG=1");
    daemon.stop();
    drop(waiting);
}

/// A daemon in the middle of a load.
fn loading(settings: &str) -> (Project, Served) {
    let project = Project::new("[transform]\nrecipe = 'set-column :version 1'");
    project.write("ingestd.toml", settings).deliver("a.csv", csv(&numbered("a", 1_000_000)));
    let daemon = Served::start(&project, ".");
    eventually(|| std::fs::read_dir(project.path("out")).is_ok_and(|mut entries| entries.next().is_some()));
    (project, daemon)
}

fn output(project: &Project) -> String {
    std::fs::read_to_string(project.path("out/part-0000000001.jsonl")).unwrap()
}

#[test]
fn a_load_in_flight_outlives_an_edit_and_a_stop() {
    let (project, daemon) = loading("limits.drain = '1h'");
    let edited = std::fs::read_to_string(project.path("job.toml")).unwrap().replace(":version 1", ":version 2");
    project.write("job.toml", edited);
    daemon.reload();
    daemon.stop();
    assert_eq!(output(&project).matches("\"version\":1").count(), 1_000_000);
}

#[test]
fn a_load_that_is_given_up_at_the_deadline_loads_once_later() {
    let (project, daemon) = loading("limits.drain = '0s'");
    let log = daemon.stop();
    assert!(!log.contains("error"), "{log}");
    project.run().exits(0);
    assert_eq!(output(&project).lines().count(), 1_000_000);
    assert!(!project.path("out/part-0000000002.jsonl").exists());
}
