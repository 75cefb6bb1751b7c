//! Alerts, status, metrics and logs.

use std::io::{Read, Write};
use std::sync::atomic::Ordering;

use regex::Regex;

use super::receiver::Receiver;
use super::rig::{Background, Rig, bad_csv, days_ago, eventually, job};
use crate::project::json_lines;

struct Daemon {
    process: Background,
    address: String,
}

impl Daemon {
    fn start(rig: &Rig) -> Self {
        let process =
            Background::logging_to(&mut rig.command(&["serve", ".", "--listen", "127.0.0.1:0"]), &rig.path("log"));
        let address = || {
            Some(std::fs::read_to_string(rig.path("log")).ok()?.split_once("http://")?.1.split_once('\n')?.0.to_owned())
        };
        eventually(|| address().is_some());
        let daemon = Self { process, address: address().unwrap() };
        eventually(|| daemon.get("/readyz").starts_with("HTTP/1.0 200"));
        daemon
    }

    fn get(&self, path: &str) -> String {
        let (mut stream, mut reply) = (std::net::TcpStream::connect(&self.address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    fn shows(&self, line: &str) -> bool {
        self.get("/metrics").lines().any(|other| other == line)
    }
}

fn schedule(rig: &Rig, schedule: &str, more: &str) {
    rig.write("job.toml", format!("schedule = '{schedule}'\n{}", job(&rig.source.folder, &rig.sink.folder, more, "")));
}

#[test]
fn many_held_files_are_one_alert_that_does_not_repeat_and_clears() {
    let (rig, hook) = (Rig::local(""), Receiver::start());
    rig.write("ingestd.toml", hook.table());
    (0..30).for_each(|number| rig.source.write(&format!("{number}.csv"), bad_csv(&["x"])));
    rig.loads(1, &[]);
    rig.source.write("more.csv", bad_csv(&["x"]));
    rig.loads(1, &[]);
    let body = hook.bodies().remove(0);
    assert!(body["count"] == 30 && body["items"].as_array().unwrap().len() == 10, "{body}");
    rig.source.paths().iter().for_each(|path| rig.source.remove(path));
    rig.loads(0, &[]);
    assert_eq!(hook.heard(), ["held firing", "held resolved"]);
}

#[test]
fn alerts_wait_in_order_while_the_webhook_is_down_and_its_url_stays_secret() {
    let (rig, hook) = (Rig::local(""), Receiver::start());
    rig.write("ingestd.toml", hook.table());
    hook.set_down(true);
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.source.write("b.csv", "id,amount,new\nb,1,1\n");
    let mut said = rig.loads(0, &["a", "b"]).says("answered 503").stderr;
    said += &rig.put("c.csv", &["c"]).loads(0, &["a", "b", "c"]).stderr;
    said += &rig.ingestd(&["status", "job.toml"]).says("2 alerts not sent").stdout;
    said += &String::from_utf8_lossy(&std::fs::read(rig.path("state/ledger.sqlite")).unwrap());
    assert!(!said.contains("s3cr3t"));

    let refused = hook.calls.refused.load(Ordering::SeqCst);
    let _daemon = Daemon::start(&rig);
    eventually(|| hook.calls.refused.load(Ordering::SeqCst) > refused);
    hook.set_down(false);
    eventually(|| hook.heard() == ["drift firing", "drift resolved"]);
}

#[test]
fn a_job_may_have_a_webhook_of_its_own_in_the_shape_of_slack() {
    let (shared, own) = (Receiver::start(), Receiver::start());
    let rig = Rig::local(&format!("{}format = 'slack'", own.table()));
    rig.write("ingestd.toml", shared.table());
    rig.source.write("<!channel>.csv", bad_csv(&["x"]));
    rig.loads(1, &[]);
    assert!(own.bodies()[0]["blocks"][0]["text"]["text"].as_str().unwrap().contains("&lt;!channel&gt;.csv"));
    assert!(shared.bodies().is_empty());
}

#[test]
fn run_tells_of_a_failure_and_a_broken_edit_and_status_gives_the_remedy() {
    let (rig, hook) = (Rig::local(""), Receiver::start());
    rig.write("ingestd.toml", hook.table());
    std::fs::remove_dir(rig.source.folder.disk()).unwrap();
    rig.loads(1, &[]);
    rig.ingestd(&["status", "."]).exits(1).says("does not exist").says("check the folder in `url`");
    rig.configure("matc = 'x'", "");
    rig.run().exits(78);
    rig.run().exits(78);
    let status = rig.ingestd(&["status", ".", "--json"]).exits(78).json();
    assert!(status["health"] == "bad_config" && status["causes"][0]["remedy"] == "did you mean `match`?", "{status}");
    rig.configure("", "");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    assert_eq!(hook.heard(), ["failing firing", "config firing", "config resolved", "failing resolved"]);
}

#[test]
fn a_source_that_flaps_under_the_daemon_is_no_alert_and_a_broken_edit_is() {
    let (rig, hook) = (Rig::local(""), Receiver::start());
    rig.write("ingestd.toml", hook.table());
    schedule(&rig, "100ms", "");
    std::fs::remove_dir(rig.source.folder.disk()).unwrap();
    let daemon = Daemon::start(&rig);
    eventually(|| daemon.shows(r#"ingestd_job_failing{job_name="job"} 1"#));
    assert!(daemon.get("/metrics").contains(r#"ingestd_errors_total{job_name="job",stage="source",kind="not_found"}"#));
    std::fs::create_dir(rig.source.folder.disk()).unwrap();
    eventually(|| daemon.shows(r#"ingestd_job_failing{job_name="job"} 0"#));
    schedule(&rig, "often", "");
    eventually(|| hook.heard() == ["config firing"] && daemon.shows("ingestd_config_problems 1"));
    drop(daemon);
    schedule(&rig, "100ms", "");
    let _daemon = Daemon::start(&rig);
    eventually(|| hook.heard() == ["config firing", "config resolved"]);
}

#[test]
fn a_cron_job_polls_for_its_deadline_and_until_the_delivery_comes() {
    let (rig, hook) = (Rig::local(""), Receiver::start());
    rig.write("ingestd.toml", hook.table());
    schedule(&rig, "0 0 29 2 *", "[expect]\nby = '*/2 * * * * *'");
    let _daemon = Daemon::start(&rig);
    eventually(|| hook.heard() == ["missing firing"]);
    rig.put("a.csv", &["a"]);
    eventually(|| rig.sink.ids() == ["a"]);
}

#[test]
fn metrics_outlast_a_restart_go_with_their_job_and_are_those_of_the_rules_and_docs() {
    let (rig, hook) = (Rig::local(""), Receiver::start());
    rig.write("ingestd.toml", hook.table());
    schedule(&rig, "1h", "[expect]\nby = '0 0 29 2 *'");
    rig.put("a.csv", &["a", "b"]).source.write("bad.csv", bad_csv(&["x"]));
    let daemon = Daemon::start(&rig);
    eventually(|| daemon.shows(r#"ingestd_rows_total{job_name="job",outcome="loaded"} 2"#));
    assert!(daemon.get("/healthz").starts_with("HTTP/1.0 200"));
    let metrics = daemon.get("/metrics");
    let text =
        |path| std::fs::read_to_string(format!("{}/{path}", std::env::var("CARGO_MANIFEST_DIR").unwrap())).unwrap();
    let (rules, docs) = (text("config/prometheus-rules.yml"), text("docs/monitoring.md"));
    for used in Regex::new(r"(ingestd_\w+)(?:\{(.*?)\})?").unwrap().captures_iter(&rules) {
        let labels = used.get(2).map_or("", |labels| labels.as_str());
        let is_it = |line: &str| line.split(['{', ' ']).next() == Some(&used[1]) && line.contains(labels);
        assert!(metrics.lines().any(is_it), "no {}", &used[0]);
    }
    for family in Regex::new(r"# TYPE (\w+)").unwrap().captures_iter(&metrics) {
        assert!(docs.contains(&format!("`{}", &family[1])), "{} is not documented", &family[1]);
    }
    daemon.process.signal("TERM");
    daemon.process.finish().exits(0);

    schedule(&rig, "0 0 29 2 *", "");
    let daemon = Daemon::start(&rig);
    let is_kept = |line: &&str| line.starts_with("ingestd_last_success") || line.starts_with("ingestd_files{");
    metrics
        .lines()
        .filter(is_kept)
        .for_each(|line| assert!(daemon.shows(line) && !line.contains("seconds{job_name=\"job\"} 0"), "{line}"));
    std::fs::remove_file(rig.path("job.toml")).unwrap();
    eventually(|| !daemon.get("/metrics").contains("job_name"));
    eventually(|| hook.heard() == ["held firing", "held resolved"]);
}

#[test]
fn logs_are_json_on_request() {
    let rig = Rig::local("");
    rig.source.write("bad.csv", bad_csv(&["x"]));
    let output = rig.command(&["run", "job.toml"]).env("INGESTD_LOG_FORMAT", "json").output().unwrap();
    let entry = json_lines(str::from_utf8(&output.stderr).unwrap()).remove(0);
    assert!(entry["level"] == "warning" && entry["job"] == "job", "{entry}");
    rig.configure("matc = 'x'", "");
    let problem = json_lines(&rig.ingestd(&["run", "job.toml", "--log-format", "json"]).exits(78).stderr).remove(0);
    assert!(problem["message"].as_str().unwrap().contains("did you mean `match`?"));
}

#[test]
fn a_run_of_another_date_leaves_a_held_file_held() {
    let (rig, hook) = (Rig::local(r"match = '${date:yyyy-MM-dd}\.csv'"), Receiver::start());
    rig.write("ingestd.toml", hook.table());
    rig.source.write(&format!("{}.csv", days_ago(0)), bad_csv(&["x"]));
    rig.loads(1, &[]);
    rig.does(&["run", "--at", &days_ago(30)], 0, &[]);
    assert_eq!(hook.heard(), ["held firing"]);
}
