//! What must not pass for a healthy job, and actions that keep to what was asked.

use serde_json::{Value, json};

use super::{Console, JOB};

fn act(console: &Console, verb: &str, body: &Value) -> Value {
    console.post(&format!("jobs/a/{verb}"), body);
    console.awaits("a", "/task/state", "done");
    console.get("jobs/a")
}

#[test]
fn a_match_that_fits_nothing_needs_attention() {
    let job = format!("{JOB}match = 'sales.*'\nafter = 'delete'");
    let console = Console::start(&[("jobs/a.toml", &job), ("data/in/.keep", "")]);
    console.awaits("a", "/health", "ok");
    console.write("data/in/other.csv", "a\n1\n");
    console.post("jobs/a/run", &json!({}));
    console.awaits("a", "/health", "attention");
    assert_eq!(console.get("jobs/a")["causes"][0]["code"], "nothing_matches");
    console.project.ingestd(&["status", "config"]).exits(1).says("fits none");

    console.write("data/in/sales.csv", "a\n1\n");
    crate::delivery::rig::eventually(|| !std::fs::exists(console.path("data/in/sales.csv")).unwrap());
    console.project.ingestd(&["run", "config"]).exits(0);
    assert_eq!(console.get("jobs/a")["health"], "ok");
}

#[test]
fn a_held_file_that_has_left_needs_attention_until_its_printed_command_is_run() {
    let job = format!("{JOB}[columns]\na = 'int'\n");
    let console = Console::start(&[("jobs/a.toml", &job), ("data/in/1.csv", "a\nx\n"), ("data/in/2.csv", "a\nx\n\n")]);
    console.awaits("a", "/files_held", 2);
    console.write("data/in/2.csv", "a\n2\n");
    console.awaits("a", "/rows", 1);
    std::fs::remove_file(console.path("data/in/1.csv")).unwrap();
    console.post("jobs/a/run", &json!({}));
    console.awaits("a", "/health", "attention");
    let causes = console.get("jobs/a")["causes"].take();
    assert_eq!(super::each(&causes, "code"), json!(["copy_not_loaded"]));

    let arguments = causes[0]["remedy"].as_str().unwrap().split_once("`ingestd skip ").unwrap().1;
    let arguments = arguments.split_once('`').unwrap().0;
    assert!(arguments.contains(" --state /"), "{arguments}");
    let mut shell = std::process::Command::new("sh");
    shell.current_dir(console.project.path("")).args(["-c", &format!("\"$0\" skip {arguments}")]);
    assert!(shell.arg(env!("CARGO_BIN_EXE_ingestd")).status().unwrap().success());
    console.awaits("a", "/health", "ok");
}

#[test]
fn a_backfill_names_its_empty_dates_and_a_later_change_of_its_file_needs_attention() {
    let job = format!("{JOB}match = '${{date:yyyyMMdd}}.csv'");
    let console = Console::start(&[("jobs/a.toml", &job), ("data/in/20200301.csv", "a\n1\n")]);
    console.awaits("a", "/health", "ok");
    let dates = json!({ "from": "2020-03-01", "to": "2020-03-02" });
    let job = act(&console, "backfill", &dates);
    assert_eq!(job["task"]["result"]["empty_dates"], "1 of 2 dates had no files: 2020-03-02");
    assert_eq!(job["health"], "ok");

    // Only touched: the backfill finds the same bytes, and that is remembered.
    console.write("data/in/20200301.csv", "a\n1\n");
    console.awaits("a", "/health", "attention");
    act(&console, "backfill", &dates);
    console.project.ingestd(&["run", "config"]).exits(0);
    assert_eq!(console.get("jobs/a")["health"], "ok");

    console.write("data/in/20200301.csv", "a\n3\n4\n");
    console.awaits("a", "/causes/0/code", "change_not_loaded");
    assert!(
        console.get("jobs/a")["causes"][0]["remedy"].as_str().unwrap().contains("--from 2020-03-01 --to 2020-03-01")
    );
    assert_eq!(console.get("jobs/a/files?fresh=true")["files"][0]["state"], "changed");
    assert_eq!(act(&console, "backfill", &dates)["health"], "held");
    let job = act(&console, "reload", &json!({ "files": ["20200301.csv"] }));
    assert_eq!([&job["health"], &job["rows"], &job["rows_per_day"][29]], [&json!("ok"), &json!(2), &json!(2)]);
}

#[test]
fn a_retry_on_a_paused_job_loads_only_its_file() {
    let job = format!("{JOB}[columns]\na = 'int'\n");
    let console = Console::start(&[("jobs/a.toml", &job), ("data/in/2.csv", "a\nx\n")]);
    console.awaits("a", "/health", "held");
    console.post("jobs/a/pause", &json!({}));
    console.awaits("a", "/running", Value::Null);
    let last_success = console.get("jobs/a")["last_success"].take();
    for name in ["1", "2", "3"] {
        console.write(&format!("data/in/{name}.csv"), &format!("a\n{name}0\n"));
    }
    let job = act(&console, "retry", &json!({ "files": ["2.csv"] }));
    assert_eq!([&job["rows"], &job["last_success"]], [&json!(1), &last_success]);
    assert_eq!(super::each(&console.get("jobs/a/files")["files"], "state"), json!(["kept", "due", "loaded", "due"]));
    console.post("jobs/a/resume", &json!({}));
    console.awaits("a", "/rows", 3);
}
