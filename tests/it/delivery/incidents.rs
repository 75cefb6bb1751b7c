//! When something breaks, its cause and its remedy are plain, and the remedy works.

use std::process::Command;

use super::receiver::Receiver;
use super::rig::{Background, Rig, bad_csv, eventually, job};
use super::served::Served;
use crate::project::{Run, binary, json_lines};
use crate::proxy::Proxy;
use crate::servers::Server::{Asyncssh, Local, Postgres};

/// Runs the first command of this kind that `text` prints, as a shell would.
fn paste(rig: &Rig, text: &str, verb: &str) -> Run {
    let arguments = text.split_once(&format!("`ingestd {verb} ")).unwrap().1.split_once('`').unwrap().0;
    let line = format!("\"$0\" --state state {verb} {arguments}");
    Command::new("sh").current_dir(rig.path("")).args(["-c", &line]).arg(binary()).output().unwrap().into()
}

#[test]
fn held_files_are_told_once_for_each_cause() {
    let rig = Rig::local("");
    rig.write("ingestd.toml", "");
    for number in 1..=20 {
        rig.source.write(&format!("bad{number:02}.csv"), bad_csv(&vec!["x"; number]));
    }
    rig.put("good.csv", &["a"]).source.write("z.csv", b"id,amount\nM\xfcller,1\n".to_vec());
    let many = "(like bad02.csv, bad03.csv, bad04.csv and 16 more): line 3";
    for command in [&["preview", "job.toml"][..], &["init", &rig.source.folder.url], &["run", "job.toml"]] {
        let run = rig.ingestd(command).exits(1).says(many).says("z.csv");
        assert_eq!(run.stderr.matches(" held").count(), 2, "{}", run.stderr);
    }
    rig.ingestd(&["status", "job"]).exits(1).says(many).says("z.csv is held").says("raise [read] max_bad_rows");
    assert_eq!(json_lines(&rig.ingestd(&["files", "job", "--only", "held", "--json"]).stdout).len(), 21);
    let daemon = Served::start(&rig, ".");
    daemon.logs("z.csv is held", 1);
    rig.source.write("late.csv", bad_csv(&["x"]));
    eventually(|| rig.ingestd(&["status", "job", "--json"]).json()["files_held"] == 22);
    assert_eq!(daemon.stop().matches("is held").count(), 2);
}

#[test]
fn notes_and_rejects_are_a_line_for_each_cause_and_drift_names_its_file() {
    let (rig, hook) = (Rig::local("[read]\nmax_bad_rows = 1"), Receiver::start());
    rig.write("ingestd.toml", hook.table());
    (0..9).for_each(|number| rig.source.write(&format!("{number}.csv"), format!("Sales\n{}", bad_csv(&["a", "b"]))));
    let log = rig.run().exits(0).stderr;
    assert_eq!([log.matches("1 title row").count(), log.matches("rejected").count()], [1, 1], "{log}");
    rig.ingestd(&["status", "."]).exits(0).says("the last load rejected 9 rows");
    rig.put("same.csv", &["c"]).source.write("wider.csv", "id,amount,new\nd,1,1\n");
    rig.run().exits(0);
    assert_eq!(hook.bodies()[0]["items"][0]["detail"], "in wider.csv");
}

#[test]
fn printed_commands_can_be_pasted() {
    let (rig, hook) = (Rig::local(""), Receiver::start());
    rig.write("ingestd.toml", format!("{}pause = '0s'", hook.table()));
    rig.put("it's.csv", &["a"]).loads(0, &["a"]);
    rig.put("it's.csv", &["b"]).loads(1, &["a"]);
    paste(&rig, &rig.ingestd(&["status", "."]).stdout, "reload").exits(0);
    rig.source.write("-x y.csv", bad_csv(&["x"]));
    rig.loads(1, &["b"]);
    let detail = |place: usize| hook.bodies()[place]["items"][0]["detail"].as_str().unwrap().to_owned();
    paste(&rig, &detail(2), "skip").exits(0);
    assert_eq!([detail(1), detail(3)], ["loaded", "skipped"]);

    rig.source.write("c.csv", bad_csv(&["x"]));
    rig.ingestd(&["retry", "."]).exits(1).says("c.csv is held");
    rig.put("c.csv", &["c"]).loads(0, &["b", "c"]);
    paste(&rig, &rig.ingestd(&["files", "job.toml", "--only", "kept"]).says("superseded").stdout, "skip").exits(0);
    assert!(!rig.states().contains(&"c.csv: kept".to_owned()));
}

#[test]
fn status_tells_whether_the_daemon_runs_has_stopped_or_has_died() {
    let rig = Rig::local("");
    let status = || rig.ingestd(&["status", "."]);
    assert!(!status().exits(0).stdout.contains("daemon"));
    let daemon = Served::start(rig.put("a.csv", &["a"]), ".");
    eventually(|| rig.list("status")[0]["health"] == "ok");
    status().exits(0).says("daemon: running since").says("console at http://127.0.0.1:");
    rig.write("other/job.toml", std::fs::read(rig.path("job.toml")).unwrap());
    assert!(!rig.ingestd(&["status", "other"]).stdout.contains("daemon"));
    daemon.stop();
    status().exits(0).says("daemon: not running; stopped at");
    Served::start(&rig, ".").signal("KILL");
    eventually(|| status().code == Some(1));
    status().says("the daemon has died");
    rig.loads(0, &["a"]);
    status().exits(0);
}

#[test]
fn a_typo_leaves_the_table_and_says_that_the_daemon_goes_on() {
    let rig = Rig::local("");
    rig.write("ingestd.toml", "");
    let daemon = Served::start(rig.put("a.csv", &["a", "b"]), ".");
    eventually(|| rig.list("status")[0]["health"] == "ok");
    let status = || rig.ingestd(&["status", ".", "--json"]);
    for broken in ["[alerts]\nwebhok = 'x'", "[alerts\npause = '1s'"] {
        rig.write("ingestd.toml", broken);
        daemon.reload();
        let job = status().exits(78).says("the daemon goes on as it was").json();
        assert!(job["health"] == "ok" && job["rows"] == 2, "{job}");
    }
    rig.write("ingestd.toml", "");
    rig.configure("matc = 'x'", "");
    daemon.reload();
    let job = status().exits(78).says("job job goes on as it was").json();
    assert!(job["health"] == "bad_config" && job["rows"] == 2 && job["last_run"].is_string(), "{job}");
}

#[test]
fn retry_wakes_a_failing_job_of_the_daemon() {
    let rig = Rig::local("");
    std::fs::remove_dir(rig.source.folder.disk()).unwrap();
    let daemon = Served::start(&rig, ".");
    daemon.logs("check the folder in `url`", 1);
    let advice = rig.ingestd(&["status", "."]).exits(1).stdout;
    let touched = || {
        let files = std::fs::read_dir(rig.path("state")).unwrap().flatten();
        let mut own = files.filter(|file| file.file_name().to_string_lossy().starts_with("daemon-"));
        own.next().unwrap().metadata().unwrap().modified().unwrap()
    };
    let before = touched();
    std::fs::create_dir(rig.source.folder.disk()).unwrap();
    paste(&rig, &advice, "retry").exits(0);
    assert!(touched() > before);
    daemon.logs("working again", 1);
}

#[test]
fn a_state_folder_without_room_is_named_and_its_alert_resolves_after_a_restart() {
    let (rig, hook) = (Rig::local(""), Receiver::start());
    rig.write("ingestd.toml", hook.table());
    let mut command = Command::new("sh");
    command.current_dir(rig.path("")).args(["-c", "trap '' XFSZ; ulimit -f 8; exec \"$@\"", "sh"]).arg(binary());
    let daemon = Background::start(command.args(["serve", ".", "--listen", "127.0.0.1:0", "--state", "state"]));
    eventually(|| hook.heard() == ["failing firing"]);
    let words = "/state cannot be written: File too large (os error 27); free space on that disk";
    assert!(hook.bodies()[0]["items"][0]["detail"].as_str().unwrap().contains(words), "{:?}", hook.bodies());
    // The daemon notes the alert only once the webhook has answered.
    let has_noted = |file: std::fs::DirEntry| {
        std::fs::read_to_string(file.path()).is_ok_and(|text| text.contains("\"owes_all_clear\":true"))
    };
    eventually(|| std::fs::read_dir(rig.path("state")).unwrap().flatten().any(has_noted));
    daemon.kill().says(words);
    let _daemon = Served::start(&rig, ".");
    eventually(|| hook.heard() == ["failing firing", "failing resolved"]);
}

#[test]
#[ignore = "needs the test servers"]
fn jobs_with_one_login_share_its_pause_and_a_new_secret_ends_it() {
    let rig = Rig::new(Asyncssh, Local, "", "");
    let (proxy, source) = Proxy::before(&rig.source.folder);
    let password = source.key("password").unwrap();
    let text = job(&source, &rig.sink.folder, "", "").replace(&format!("\"{password}\""), "{ file = 'secret' }");
    rig.write("job.toml", &text).write("twin.toml", format!("{text}match = 'b.csv'")).write("secret", "mistyped");
    let log =
        rig.put("a.csv", &["a"]).ingestd(&["run", "."]).exits(1).says("/secret may be wrong or have expired").stderr;
    let lines: Vec<_> =
        log.lines().map(|line| line.split_once("the source").unwrap().1.replace("twin", "job")).collect();
    assert_eq!((&lines[0], proxy.connections()), (&lines[1], 1));
    rig.run().exits(1);
    assert_eq!(rig.list("history")[0]["runs"][0]["times"], 1);
    rig.ingestd(&["status", "."]).exits(1).says("job and 1 other job: the source");
    rig.ingestd(&["retry", "."]).exits(1);
    assert_eq!(proxy.connections(), 2);

    let daemon = Served::start(&rig, ".");
    daemon.logs("is not tried again until", 2);
    rig.write("secret", password);
    daemon.logs("working again", 2);
    assert_eq!((rig.sink.ids(), daemon.stop().matches("is not tried again").count()), (vec!["a".to_owned()], 2));
}

#[test]
#[ignore = "needs the test servers"]
fn a_good_check_ends_the_pause_after_a_role_has_expired() {
    let rig = Rig::new(Local, Postgres, "", "");
    let role = format!("role{}", fastrand::u32(..));
    rig.sql().run(&format!("CREATE ROLE {role} SUPERUSER LOGIN PASSWORD 'hush' VALID UNTIL '2001-01-01'"));
    let sink = rig.sink.folder.clone().with("user", role.as_str()).with("password", "hush");
    rig.write("job.toml", job(&rig.source.folder, &sink, "", ""));
    rig.put("a.csv", &["a"]).run().exits(1).says("VALID UNTIL");
    rig.ingestd(&["retry", "job.toml"]).exits(1).says("is not tried again");
    rig.sql().run(&format!("ALTER ROLE {role} VALID UNTIL 'infinity'"));
    rig.run().exits(1).says("is not tried again");
    rig.ingestd(&["check", "job.toml", "--connect"]).exits(0);
    rig.loads(0, &["a"]);
    rig.ingestd(&["files", "job.toml"]).says("into postgres://");
}
