//! Watching and steering jobs.

use serde_json::{Value, json};

use super::{Console, JOB, TOKEN, each, with};

#[test]
fn a_pause_outlasts_a_restart_and_shows_in_status() {
    let console = Console::start(&[("jobs/a.toml", JOB), ("data/in/1.csv", "a\n1\n")]);
    console.awaits("a", "/rows", 1);
    console.awaits("a", "/running", Value::Null);
    console.post("jobs/a/pause", &json!({}));
    console.write("data/in/2.csv", "a\n2\n");
    // Once this job has loaded after the restart, the paused one has had its turn.
    console.write("jobs/b.toml", &JOB.replace("data/out", "data/other"));
    let console = console.restart(TOKEN);
    console.write("data/in/3.csv", "a\n3\n");
    console.awaits("b", "/rows", 3);
    let job = console.get("jobs/a");
    assert_eq!([&job["paused"], &job["rows"], &job["next_run"]], [&json!(true), &json!(1), &Value::Null]);
    assert_eq!(each(&console.get("jobs?health=paused")["jobs"], "job"), json!(["a"]));
    console.project.ingestd(&["status", "config"]).says("paused");

    console.post("jobs/a/run", &json!({}));
    console.awaits("a", "/rows", 3);
    console.write("data/in/4.csv", "a\n4\n");
    console.post("jobs/a/resume", &json!({}));
    console.awaits("a", "/rows", 4);
    crate::delivery::rig::eventually(|| console.get("jobs/a")["next_run"].is_string());
}

#[test]
fn a_pause_outlasts_edits_renames_and_a_new_folder_and_spares_a_job_with_the_same_ends() {
    let job = JOB.replace("../data", "../../data");
    let console = Console::start(&[("jobs/a.toml", &job), ("jobs/twin.toml", &job), ("../data/in/.keep", "")]);
    console.post("jobs/a/pause", &json!({}));
    console.awaits("a", "/paused", true);
    assert_eq!(console.get("jobs/twin")["paused"], false);
    std::fs::remove_file(console.path("jobs/twin.toml")).unwrap();

    let rename = |from: &str, to: &str| {
        let [old, new] = [from, to].map(|name| console.path(&format!("jobs/{name}.toml")));
        std::fs::rename(old, new).unwrap();
        crate::delivery::rig::eventually(|| each(&console.get("jobs")["jobs"], "job") == json!([to]));
        console.get(&format!("jobs/{to}"))["paused"].clone()
    };
    assert_eq!(rename("a", "b"), true);
    let edited = job.replace("data/out", "data/other") + "match = 'x'\n";
    console.write("jobs/b.toml", &edited);
    crate::delivery::rig::eventually(|| console.get("jobs/b").to_string().contains("data/other"));
    assert_eq!(rename("b", "c"), true);

    // As after a `current` link is swapped: the old folder is still there, and the job has been edited.
    console.project.write("next/jobs/c.toml", edited.replace("'x'", "'y'"));
    let status = || console.project.ingestd(&["status", "next", "--json"]).json();
    assert_eq!(status()["paused"], true);
    console.post("jobs/c/resume", &json!({}));
    assert_eq!([rename("c", "a"), status()["paused"].clone()], [false; 2]);
}

#[test]
fn a_held_file_is_seen_retried_and_fixed() {
    let console = Console::start(&[("jobs/a.toml", JOB), ("data/in/1.csv", "a\n1\n")]);
    console.awaits("a", "/rows", 1);
    console.write("data/in/2.csv", "a,b\n2,y\nx,z\n");
    console.awaits("a", "/health", "held");
    assert_eq!(each(&console.get("jobs/a/files")["files"], "state"), json!(["held", "loaded"]));
    assert_eq!(console.get("jobs/a/files?state=loaded&q=1&limit=1")["total"], 1);
    assert_eq!(console.get("jobs/a/versions")["versions"][0]["file"], "2.csv");
    console.post("jobs/a/retry", &json!({ "files": ["2.csv"] }));
    console.awaits("a", "/task/result/files_held", 1);
    console.post("jobs/a/skip", &json!({ "files": ["missing.csv"] }));
    console.awaits("a", "/task/state", "failed");

    let mut draft = console.get("jobs/a/draft");
    draft["file"] = "2.csv".into();
    assert_eq!(console.post("draft/preview", &draft)["held"][0]["file"], "2.csv");
    let draft = with(&draft, "read", "max_bad_rows", 1);
    assert_eq!(console.post("draft/preview", &draft)["held"], json!([]));
    console.post("draft/save", &draft);
    console.awaits("a", "/rows_per_day/29", 2);
    let reject = &console.get("jobs/a/rejects")["rejects"][0];
    assert_eq!([&reject["file"], &reject["raw"]], ["2.csv", "x,z"]);
    assert_eq!(
        each(&console.get("jobs/a/schemas")["schemas"], "changes"),
        json!([["column \"b\" was added (text)"], []])
    );
    assert_eq!(console.get("jobs/a/runs?limit=1")["runs"][0]["rows_rejected"], 1);
}

#[test]
fn a_tables_rejects_are_read_back_up_to_a_bound() {
    let job = "[source]\nurl = '../data/in'\nsettle = '0s'\n[read]\nmax_bad_rows = '100%'\n[columns]\na = 'int'\n\
               [sink]\nurl = 'sqlite:../data/a.db'\ntable = 't'";
    let console = Console::start(&[("jobs/a.toml", job), ("data/in/1.csv", &format!("a\n1\n{}", "x\n".repeat(1500)))]);
    console.awaits("a", "/rows_per_day/29", 1);
    let page = console.get("jobs/a/rejects?offset=998");
    assert_eq!(
        [&page["total"], &page["more"], &each(&page["rejects"], "line")],
        [&json!(1000), &json!(true), &json!([1001, 1002])]
    );
}

#[test]
fn a_backfill_runs_in_the_background() {
    let job = format!("{JOB}match = '${{date:yyyyMMdd}}.csv'");
    let console = Console::start(&[
        ("jobs/a.toml", &job),
        ("data/in/20200301.csv", "a\n1\n"),
        ("data/in/20200401.csv", "a\n2\n"),
    ]);
    console.send("jobs/a/backfill", &json!({ "from": "2020-03-02", "to": "2020-03-01" })).is(400);
    console.post("jobs/a/backfill", &json!({ "from": "2020-03-01", "to": "2020-03-31" }));
    console.awaits("a", "/task/state", "done");
    let task = &console.get("jobs/a")["task"];
    assert_eq!([&task["result"]["rows"], &task["done"], &task["total"]], [1, 4, 4]);
}

#[test]
fn every_file_that_the_pages_import_is_served() {
    let console = Console::start(&[]);
    let link = regex::Regex::new(r#"(?:from |import\(|import )"\./(.+?)"|(?:src|href)="([\w/]+\.\w+)""#).unwrap();
    let (mut found, mut done) = (vec!["index.html".to_owned()], 0);
    while let Some(path) = found.get(done).cloned() {
        let reply = console.request(&format!("GET /{path}"), &[], "");
        assert_eq!(reply.status, 200, "{path}");
        assert!(done > 0 || reply.body.contains("The console has not started"));
        let folder = &path[..path.rfind('/').map_or(0, |end| end + 1)];
        for target in link.captures_iter(&reply.body).map(|link| format!("{folder}{}", link.extract::<1>().1[0])) {
            found.extend((!found.contains(&target)).then_some(target));
        }
        done += 1;
    }
    assert!(found.contains(&"js/ordered.js".to_owned()), "{found:?}");
}

#[test]
fn troubles_of_the_whole_daemon_are_shown_with_the_health_that_status_gives() {
    let console = Console::start(&[("jobs/a.toml", JOB), ("data/in/1.csv", "a\n1\n")]);
    console.awaits("a", "/health", "ok");
    console.write("ingestd.toml", "lisen = 1");
    console.awaits("a", "/causes/0/kind", "config");
    assert_eq!(each(&console.get("jobs")["troubles"], "kind"), json!(["config"]));
    // The open ledger still reads, as it does on a full disk.
    std::fs::rename(console.project.path("state"), console.project.path("moved")).unwrap();
    console.project.write("state", "no folder");
    let list = console.get("jobs");
    assert_eq!((&list["totals"]["health"], &list["troubles"][0]["kind"]), (&json!({ "failing": 1 }), &json!("state")));
}

#[test]
fn a_changed_file_can_replace_its_rows() {
    let console = Console::start(&[("jobs/a.toml", JOB), ("data/in/1.csv", "a\n1\n")]);
    console.awaits("a", "/rows", 1);
    console.write("data/in/1.csv", "a\n2\n3\n");
    console.awaits("a", "/health", "held");
    assert!(console.get("jobs/a/files")["files"][0]["reason"].as_str().unwrap().contains("`ingestd reload "));
    console.post("jobs/a/reload", &json!({ "files": ["1.csv"] }));
    console.awaits("a", "/rows", 2);
}

#[test]
fn a_copy_of_a_paused_job_loads_none_of_its_files() {
    for has_loaded in [true, false] {
        let first = if has_loaded { "data/in/1.csv" } else { "data/in/.keep" };
        let console = Console::start(&[("jobs/a.toml", JOB), (first, "a\n1\n")]);
        console.awaits("a", "/health", "ok");
        console.post("jobs/a/pause", &json!({}));
        console.write("data/in/2.csv", "a\n2\n");
        console.write("jobs/copy.toml", JOB);
        crate::delivery::rig::eventually(|| console.get("jobs")["total"] == 2);
        console.awaits("copy", "/health", "failing");
        assert_eq!([&console.get("jobs/copy")["rows"], &console.get("jobs/a")["paused"]], [&json!(0), &json!(true)]);
    }
}

#[test]
fn an_action_leaves_alone_a_version_that_was_not_shown() {
    let job = format!("{JOB}[columns]\na = 'int'\n");
    let console = Console::start(&[("jobs/a.toml", &job), ("data/in/1.csv", "a\nx\n")]);
    console.awaits("a", "/health", "held");
    console.post("jobs/a/pause", &json!({}));
    let shown = || {
        let files = console.get("jobs/a/files?fresh=true")["files"].take();
        let line = files.as_array().unwrap().iter().find(|line| line["state"] != "kept").unwrap();
        json!({ "files": ["1.csv"], "stamps": { "1.csv": line["stamp"] } })
    };
    let stale = shown();
    console.write("data/in/1.csv", "a\n1\n2\n");
    console.post("jobs/a/skip", &stale);
    console.awaits("a", "/task/state", "failed");
    assert!(console.get("jobs/a")["task"]["result"]["error"].as_str().unwrap().contains("has changed since"));
    console.post("jobs/a/retry", &shown());
    console.awaits("a", "/task/result/rows", 2);
}

#[test]
fn a_retry_waits_for_a_file_that_is_settling() {
    let job = format!("schedule = '0 0 1 1 *'\n{}[columns]\na = 'int'\n", JOB.replace("0s", "2s"));
    let console = Console::start(&[("jobs/a.toml", &job), ("data/in/1.csv", "a\nx\n")]);
    console.post("jobs/a/run", &json!({}));
    console.awaits("a", "/health", "held");
    console.post("jobs/a/pause", &json!({}));
    console.write("data/in/1.csv", "a\n1\n2\n");
    console.post("jobs/a/retry", &json!({ "files": ["1.csv"] }));
    console.awaits("a", "/task/result/rows", 2);
}
