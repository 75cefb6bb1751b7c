//! The daemon.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use super::rig::{Background, Rig, bad_csv, eventually, job};
use crate::servers::Server::{Local, Mlsd};

fn schedule(rig: &Rig, schedule: &str) {
    rig.write("job.toml", format!("schedule = '{schedule}'\n{}", job(&rig.source.folder, &rig.sink.folder, "", "")));
}

/// Loads one file that was there at the start and one that comes later, and stops when told to.
fn serves(rig: &Rig, when: &str) {
    schedule(rig, when);
    rig.put("a.csv", &["a"]).source.write("bad.csv", bad_csv(&["x"]));
    let systemd = UnixDatagram::bind(rig.path("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let hears = |word: &str| {
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        assert_eq!(String::from_utf8_lossy(&message[..length]).trim(), word);
    };
    let daemon = Background::start(
        rig.command(&["serve", ".", "--listen", "127.0.0.1:0"]).env("NOTIFY_SOCKET", rig.path("notify")),
    );
    hears("READY=1");
    eventually(|| rig.sink.ids() == ["a"]);
    rig.put("b.csv", &["b"]);
    eventually(|| rig.sink.ids() == ["a", "b"]);
    daemon.signal("TERM");
    hears("STOPPING=1");
    let log = daemon.finish().exits(0).stderr;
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
fn a_bad_job_keeps_the_daemon_from_starting() {
    let rig = Rig::local("");
    schedule(&rig, "0 0 31 2 *");
    rig.ingestd(&["serve", "."]).exits(78).says("never comes due");
}
