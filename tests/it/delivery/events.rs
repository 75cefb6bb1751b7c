//! `[on_load]`, through the binary.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use super::receiver::Receiver;
use super::rig::{Background, RUN, Rig, bad_csv, eventually, job, sorted};
use super::served::Served;
use crate::project::{Run, json_lines};
use crate::servers::Server::{self, Local, Postgres, Sqlite};

/// Appends each event to `events`, and fails while there is a file `down`.
pub const RECORD: &str = "[on_load]\ncommand = ['sh', '-c', 'test ! -e down && cat >> events']\n";
/// Notes its process id in `started`, and records the event once there is a file `go`.
const WAIT: &str = "[on_load]\n\
    command = ['sh', '-c', 'echo $$ >> started; until [ -e go ]; do [ -e started ] || exit 1; sleep 0.05; done; cat >> events']\n";

fn text(rig: &Rig, file: &str) -> String {
    std::fs::read_to_string(rig.path(file)).unwrap_or_default()
}

pub fn events(rig: &Rig) -> Vec<Value> {
    json_lines(&text(rig, "events"))
}

pub fn each(events: &[Value], key: &str) -> Value {
    events.iter().map(|event| event[key].clone()).collect()
}

fn bring_up(rig: &Rig) {
    std::fs::remove_file(rig.path("down")).unwrap();
}

/// A process that nobody has reaped is not running.
fn is_running(id: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", id.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn an_event_describes_its_load_and_comes_once() {
    let rig = Rig::local(&format!("[read]\nmax_bad_rows = 1\n{RECORD}"));
    rig.source.write("b $(x).csv", bad_csv(&["b"]));
    rig.put("a.csv", &["a1", "a2"]).loads(0, &["a1", "a2", "b"]);
    rig.loads(0, &["a1", "a2", "b"]);
    let [mut event] = events(&rig).try_into().unwrap();
    assert!(event["id"].take().as_str().unwrap().starts_with("load-1-") && event["at"].take().is_string());
    let (sink, part) = (&rig.sink.folder.url, rig.sink.paths().pop().unwrap());
    let expected = json!({
        "id": null, "job": "job", "sink": sink, "load": 1, "at": null, "deadline": null,
        "files": ["a.csv", "b $(x).csv"], "rows": 3, "rows_rejected": 1, "rows_removed": 0,
        "outputs": [format!("{sink}/{part}")],
    });
    assert_eq!(event, expected);
    assert_eq!(rig.list("history")[0]["runs"].as_array().unwrap().len(), 1);
}

#[test]
fn each_command_that_changes_rows_delivers_its_event() {
    let rig = Rig::local(&format!("match = '${{date:yyyy-MM-dd}}.csv'\nkeep_versions = 2\n{RECORD}"));
    let (name, at) = ("2020-03-01.csv", "--at=2020-03-01");
    rig.put(name, &["a", "b"]).does(&["backfill", "--from", "2020-03-01", "--to", "2020-03-02"], 0, &["a", "b"]);
    rig.does(&["reload", name, at], 0, &["a", "b"]);
    rig.does(&["replay", "--version", "1", "--sink", "elsewhere"], 0, &["a", "b"]);
    rig.does(&["unload", name, at], 0, &[]);
    assert_eq!(events(&rig).len(), 3);
    rig.does(&["replay", "--version", "1"], 0, &["a", "b"]);
    assert_eq!(events(&rig).len(), 4);
    rig.does(&["schema", "--reset"], 0, &["a", "b"]);
    rig.loads(0, &["a", "b"]);
    let events = events(&rig);
    assert_eq!([each(&events, "rows"), each(&events, "rows_removed")], [json!([2, 2, 0, 2]), json!([0, 2, 2, 0])]);
}

#[test]
fn events_wait_in_order_however_old_and_fail_the_run_the_status_and_an_alert() {
    let alerts = Receiver::start();
    let rig = Rig::local(&(alerts.table() + RECORD));
    rig.write("down", "");
    rig.put("a.csv", &["a"]).loads(1, &["a"]).says("1 event not delivered").says("exit status: 1");
    rig.edit_ledger("UPDATE events SET queued_at = 0");
    rig.put("b.csv", &["b"]).loads(1, &["a", "b"]).says("2 events not delivered since 1970");
    let status = rig.does(&["status"], 1, &["a", "b"]).json();
    assert_eq!([&status["health"], &status["causes"][0]["code"]], ["failing", "command"]);

    rig.configure(&alerts.table(), "");
    rig.put("c.csv", &["c"]).loads(0, &["a", "b", "c"]);
    rig.does(&["status"], 0, &["a", "b", "c"]).says("2 events not delivered").says("has no [on_load]");
    bring_up(&rig);
    rig.configure(&(alerts.table() + RECORD), "");
    rig.loads(0, &["a", "b", "c"]);
    assert_eq!(each(&events(&rig), "files"), json!([["a.csv"], ["b.csv"]]));
    assert_eq!(rig.list("status")[0]["causes"], json!([]));
    assert_eq!(alerts.heard()[..2], ["events firing", "events resolved"]);
}

#[test]
fn waiting_events_outlast_a_new_name_and_a_new_source() {
    for edit in [("[sink]", "name = 'other'\n[sink]"), ("[source]\nurl", "[source]\nurl = 'in'\n#")] {
        let rig = Rig::local(RECORD);
        rig.write("down", "");
        rig.put("a.csv", &["a"]).loads(1, &["a"]);
        rig.edit_job(edit.0, edit.1);
        bring_up(&rig);
        rig.loads(0, &["a"]);
        assert_eq!(each(&events(&rig), "load"), json!([1]));
    }
}

#[test]
fn the_past_has_no_events_and_a_rebuilt_ledger_repeats_only_the_last() {
    let (rig, ids) = (Rig::local(""), ["a", "b", "c", "d", "e"]);
    let load = |last: usize| rig.put(&format!("{last}.csv"), &[ids[last]]).loads(0, &ids[..=last]);
    (0..2).for_each(|last| drop(load(last)));
    rig.configure(RECORD, "");
    rig.loads(0, &ids[..2]);
    rig.lose_state();
    rig.loads(0, &ids[..2]);
    assert_eq!(text(&rig, "events"), "");
    (2..4).for_each(|last| drop(load(last)));
    rig.lose_state();
    rig.list("files");
    load(4);
    let events = events(&rig);
    assert_eq!(each(&events, "load"), json!([3, 4, 4, 5]));
    assert_eq!(events[1], events[2]);
    assert_eq!(rig.list("history")[0]["runs"].as_array().unwrap().len(), 1);
}

/// Kills a first load and a later one at each durable step in turn.
fn crash_everywhere(sink: Server, sink_keys: &str) {
    let mut reached = BTreeSet::new();
    for is_first in [true, false] {
        for point in 1.. {
            let alerts = Receiver::start();
            let rig = Rig::new(Local, sink, &(alerts.table() + RECORD), sink_keys);
            if !is_first {
                rig.put("a.csv", &["a"]).loads(0, &["a"]);
            }
            rig.source.write("b.csv", "id,amount,note\nb,1,x\n");
            let Some(name) = rig.crash_at(point) else { break };
            rig.loads(0, &["a", "b"][usize::from(is_first)..]);
            let (mut events, loads) = (events(&rig), 2 - usize::from(is_first));
            assert_eq!(events.len(), loads + usize::from(name == "delivered an event"), "{name}");
            events.dedup();
            assert_eq!(each(&events, "load"), Value::from_iter(1..=loads), "{name}");
            let runs = rig.list("history").remove(0);
            assert_eq!(each(runs["runs"].as_array().unwrap(), "rows"), json!(vec![1; loads]), "{name}");
            assert_eq!(alerts.heard(), ["drift firing"][usize::from(is_first)..], "{name}");
            assert!(is_first || alerts.bodies()[0]["items"][0].to_string().contains("in b.csv"), "{name}");
            reached.insert(name);
        }
    }
    for name in ["published the load", "told the ledger", "ready to deliver an event", "delivered an event"] {
        assert!(reached.contains(name), "{name} is not among {reached:?}");
    }
}

#[test]
fn no_crash_loses_the_event_history_or_drift_of_a_folder() {
    crash_everywhere(Local, "");
}

#[test]
fn no_crash_loses_the_event_history_or_drift_of_a_delta_table() {
    crash_everywhere(Local, "format = 'delta'");
}

#[test]
fn no_crash_loses_the_event_history_or_drift_of_sqlite() {
    crash_everywhere(Sqlite, "");
}

#[test]
#[ignore = "needs the test servers"]
fn no_crash_loses_the_event_history_or_drift_of_postgres() {
    crash_everywhere(Postgres, "");
}

#[test]
fn an_event_waits_until_readers_can_see_its_load_whichever_job_finishes_that() {
    let rig = Rig::local(&format!("match = 'a.*'\n{RECORD}"));
    rig.write("other.toml", job(&rig.source.folder, &rig.sink.folder, "match = 'b.*'", ""));
    rig.put("a.csv", &["a"]).crash_when("created the load record");
    rig.list("files");
    // The run cannot get as far as the sink, and still delivers what it may.
    rig.edit_job("[sink]", "[sink]\nformat = 'csv'").run().exits(1);
    assert_eq!((events(&rig), rig.sink.ids()), (vec![], vec![]));
    rig.put("b.csv", &["b"]).ingestd(&["run", "other.toml"]).exits(0);
    rig.run().exits(1);
    assert_eq!(each(&events(&rig), "files"), json!([["a.csv"]]));
}

#[test]
fn random_outages_and_crashes_leave_each_loads_event_in_order() {
    for seed in 0..4 {
        let (mut random, rig) = (fastrand::Rng::with_seed(seed), Rig::local(RECORD));
        let ids: Vec<_> = (10..22).map(|id| format!("f{id}")).collect();
        for id in &ids {
            rig.put(&format!("{id}.csv"), &[id]).write("down", "");
            if random.bool() {
                bring_up(&rig);
            }
            rig.crash_at(random.usize(1..14));
        }
        rig.write("down", "");
        bring_up(&rig);
        rig.run().exits(0);
        let mut events = events(&rig);
        events.dedup();
        assert_eq!(each(&events, "load"), Value::from_iter(1..=events.len()), "seed {seed}");
        let files = events.iter().flat_map(|event| event["files"].as_array().unwrap());
        assert!(files.map(|file| file.as_str().unwrap().trim_end_matches(".csv")).eq(&ids), "seed {seed}");
        assert_eq!(rig.sink.ids(), ids);
    }
}

#[test]
fn a_complete_period_is_one_event_and_a_correction_another() {
    let keys = "match = '(?<shop>.)\\.csv'\non_change = 'replace'\n\
        [expect]\nby = '0 0 29 2 *'\neach = { shop = ['a', 'b'] }\n";
    let rig = Rig::local(&format!("{keys}{RECORD}when = 'complete'"));
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    assert_eq!(text(&rig, "events"), "");
    rig.put("b.csv", &["b"]).crash_when("published the load");
    rig.loads(0, &["a", "b"]);
    rig.loads(0, &["a", "b"]);
    let [event] = events(&rig).try_into().unwrap();
    assert_eq!([&event["files"], &event["rows"]], [&json!(["a.csv", "b.csv"]), &json!(2)]);
    assert_eq!(event["deadline"], rig.list("status")[0]["expect"]["next_deadline"]);
    let parts = rig.sink.paths().into_iter().filter(|path| path.starts_with("part-"));
    assert_eq!(event["outputs"], Value::from_iter(parts.map(|path| format!("{}/{path}", rig.sink.folder.url))));

    rig.put("b.csv", &["b2"]).loads(0, &["a", "b2"]);
    rig.lose_state();
    rig.loads(0, &["a", "b2"]);
    let ids = each(&events(&rig), "id");
    assert!(ids[0] != ids[1] && ids[1] == ids[2] && ids[3].is_null(), "{ids}");
}

#[test]
fn a_command_gets_its_words_as_they_are_and_its_output_goes_to_the_log() {
    let rig = Rig::local("[params]\nx = 'y'\n[on_load]\ncommand = ['echo', '$HOME; ${x}', '*']");
    let run = rig.put("a.csv", &["a"]).loads(0, &["a"]);
    assert!(run.stderr.contains("echo: $HOME; ${x} *") && json_lines(&run.stdout).len() == 1, "{}", run.stderr);
    rig.edit_job("'echo'", "'./absent', 'hush'");
    let run = rig.put("b.csv", &["b"]).loads(1, &["a", "b"]).says("`./absent` cannot be started");
    assert!(!run.stderr.contains("hush"));
}

#[test]
fn a_timeout_or_a_signal_ends_the_command_with_its_children_and_keeps_the_event() {
    let script = "[on_load]\ncommand = ['sh', '-c', 'sleep 100 & echo $! >> started; wait']\n";
    let rig = Rig::local(script);
    let run = Background::start(&mut rig.put("a.csv", &["a"]).command(&RUN));
    eventually(|| text(&rig, "started").ends_with('\n'));
    run.signal("INT");
    run.finish().exits(1).says("1 event not delivered");
    rig.configure(&format!("{script}timeout = '1s'"), "");
    rig.loads(1, &["a"]).says("did not end within 1s");
    eventually(|| !text(&rig, "started").lines().any(is_running));
    rig.configure(RECORD, "");
    rig.loads(0, &["a"]);
    assert_eq!(events(&rig).len(), 1);
}

#[test]
fn a_slow_command_in_the_daemon_delays_no_load_and_no_alert_and_outlasts_a_stop() {
    let alerts = Receiver::start();
    let rig = Rig::local(&(alerts.table() + WAIT));
    let daemon = Served::start(rig.put("a.csv", &["a"]), ".");
    eventually(|| text(&rig, "started").ends_with('\n'));
    rig.put("b.csv", &["b"]).source.write("c.csv", bad_csv(&["c"]));
    eventually(|| alerts.heard() == ["held firing"] && rig.sink.ids() == ["a", "b"]);
    daemon.stop();
    eventually(|| !is_running(&text(&rig, "started")));
    rig.write("go", "");
    let daemon = Served::start(&rig, ".");
    daemon.logs("delivered event", 2);
    assert_eq!(each(&events(&rig), "load"), json!([1, 2]));
}

#[test]
fn jobs_with_one_command_take_turns_and_their_sinks_have_different_ids() {
    let rig = Rig::local(WAIT);
    rig.write("other.toml", text(&rig, "job.toml").replace(&rig.sink.folder.url, "out"));
    let first = Background::start(&mut rig.put("a.csv", &["a"]).command(&RUN));
    eventually(|| !text(&rig, "started").is_empty());
    let second = Background::logging_to(&mut rig.command(&["run", "other.toml"]), &rig.path("log"));
    eventually(|| text(&rig, "log").contains("waiting for another process"));
    assert_eq!(text(&rig, "started").lines().count(), 1);
    rig.write("go", "");
    [first, second].into_iter().for_each(|run| drop(run.finish().exits(0)));
    let events = events(&rig);
    assert_eq!([each(&events, "job"), each(&events, "load")], [json!(["job", "other"]), json!([1, 1])]);
    assert_ne!(events[0]["id"], events[1]["id"]);
}

#[test]
fn the_daemon_tries_a_webhook_again_until_it_takes_the_events() {
    let hook = Receiver::start();
    let rig = Rig::local(&format!("[on_load]\nwebhook = '{}'", hook.url));
    hook.set_down(true);
    let daemon = Served::start(rig.put("a.csv", &["a"]), ".");
    eventually(|| hook.calls.refused.load(Ordering::SeqCst) >= 2);
    rig.put("b.csv", &["b"]);
    eventually(|| rig.sink.ids().len() == 2);
    rig.does(&["status"], 1, &["a", "b"]).says("answered 503");
    hook.set_down(false);
    daemon.logs("delivered event", 2);
    assert_eq!(each(&hook.bodies(), "load"), json!([1, 2]));
    let log = daemon.stop();
    assert!(log.matches("events stay queued").count() == 1 && !log.contains("s3cr3t"), "{log}");
}

mod webhooks {
    use std::sync::{Arc, Mutex};

    use axum::http::{HeaderMap, StatusCode, Uri};
    use axum::{Json, Router, routing::post};
    use tokio::runtime::Runtime;

    use super::*;

    /// Gives a token at Airflow's path. Elsewhere it answers with `status`, and a place to redirect to.
    struct Hook {
        address: String,
        status: Arc<Mutex<u16>>,
        calls: Arc<Mutex<Vec<(String, HeaderMap, Value)>>>,
        _runtime: Runtime,
    }

    impl Hook {
        fn start() -> Self {
            let (runtime, status, calls) = (Runtime::new().unwrap(), Arc::new(Mutex::new(200)), Arc::default());
            let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
            let hook = Self { address: listener.local_addr().unwrap().to_string(), status, calls, _runtime: runtime };
            let (status, calls) = (hook.status.clone(), hook.calls.clone());
            let take = async move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
                let status = match (uri.path(), body["password"].as_str()) {
                    ("/auth/token", Some("hush@word")) => 201,
                    ("/auth/token", _) => 401,
                    _ => *status.lock().unwrap(),
                };
                calls.lock().unwrap().push((uri.path().to_owned(), headers, body));
                (StatusCode::from_u16(status).unwrap(), [("location", "/moved")], r#"{"access_token": "hush-token"}"#)
            };
            hook._runtime.spawn(axum::serve(listener, Router::new().fallback(post(take))).into_future());
            hook
        }

        /// Runs the job while it answers so, and gives the calls. No secret may show or be stored.
        #[track_caller]
        fn answers(&self, status: u16, rig: &Rig, code: i32) -> (Run, Vec<(String, HeaderMap, Value)>) {
            *self.status.lock().unwrap() = status;
            let run = rig.does(&["run", "-v"], code, &["a"]);
            let status = rig.does(&["status"], code, &["a"]);
            let ledger = String::from_utf8_lossy(&std::fs::read(rig.path("state/ledger.sqlite")).unwrap()).into_owned();
            assert!(![&run.stdout, &run.stderr, &status.stdout, &ledger].iter().any(|text| text.contains("hush")));
            (run, std::mem::take(&mut self.calls.lock().unwrap()))
        }
    }

    #[test]
    fn a_webhook_gets_its_headers_and_login_and_neither_a_redirect_nor_a_conflict_counts() {
        let hook = Hook::start();
        let keys = "user = 'me'\npassword = 'hush'\nheaders = { X-Key = { file = 'key' } }";
        let rig = Rig::local(&format!("[on_load]\nwebhook = 'http://{}/hush'\n{keys}", hook.address));
        rig.put("a.csv", &["a"]).write("key", "hush\nsplit");
        hook.answers(200, &rig, 1).0.says("x-key has a line break");
        rig.write("key", "hush-key\n");
        let mut bodies = Vec::new();
        for (status, code) in [(307, 1), (302, 1), (409, 1), (401, 1), (204, 0)] {
            let [(path, headers, body)] = hook.answers(status, &rig, code).1.try_into().unwrap();
            assert_eq!(path, "/hush");
            assert_eq!([&headers["x-key"], &headers["authorization"]], ["hush-key", "Basic bWU6aHVzaA=="]);
            bodies.push(body);
        }
        assert!(bodies.iter().all(|body| *body == bodies[0] && body["files"] == json!(["a.csv"])));
    }

    #[test]
    fn airflow_gets_a_dag_run_named_by_the_event_and_a_repeat_counts_as_delivered() {
        for (version, login, keys) in [
            ("v1", "Basic bWU6aHVzaEB3b3Jk", &["conf", "dag_run_id"][..]),
            ("v2", "Bearer hush-token", &["conf", "dag_run_id", "logical_date"]),
        ] {
            let (hook, path) = (Hook::start(), format!("/api/{version}/dags/prices/dagRuns"));
            let rig = Rig::local(&format!("[on_load]\nwebhook = 'http://me:hush-old@{}{path}'", hook.address));
            let refused = hook.answers(401, rig.put("a.csv", &["a"]), 1).0.says("check [on_load] user");
            assert_eq!(refused.stderr.contains("Airflow's login"), version == "v2");
            rig.edit_job("hush-old", "hush%40word");
            let (called, headers, body) = hook.answers(409, &rig, 0).1.pop().unwrap();
            assert_eq!((called, headers["authorization"].to_str().unwrap()), (path, login));
            assert_eq!(sorted(body.as_object().unwrap().keys().cloned().collect()), keys);
            assert_eq!([&body["dag_run_id"], &body["conf"]["files"]], [&body["conf"]["id"], &json!(["a.csv"])]);
            assert!(hook.answers(200, &rig, 0).1.is_empty());
        }
    }
}

#[test]
fn mistakes_in_on_load_are_named_without_their_secrets() {
    for (keys, problem) in [
        ("command = 'dbt build'", "without a shell"),
        ("command = []", "list the program"),
        ("command = ['a']\nwebhook = 'http://hush/'", "does not go with `command`"),
        ("timeout = '1m'", "add `webhook` or `command`"),
        ("command = ['a']\ntimeout = '0s'", "in no time"),
        ("command = ['a']\nwhen = 'complete'", "add [expect]"),
        ("webhook = 'hush'", "not a URL"),
        ("webhook = { env = 'A' }\nheaders = 'Bearer hush'", "must be a table"),
        ("webhook = { env = 'A' }\nheaders = { 'a b' = 'hush' }", "cannot be a header's"),
        ("webhook = { env = 'A' }\n[on_load.headers]\nX-A = ['hush']", "not a secret"),
    ] {
        let run = Rig::local(&format!("[on_load]\n{keys}")).ingestd(&["check", "job.toml"]).exits(78).says(problem);
        assert!(!(run.stdout + run.stderr.as_str()).contains("hush"), "{keys}");
    }
}
