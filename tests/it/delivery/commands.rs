//! What an operator sees of the files and does about them.

use super::rig::{Place, Rig, bad_csv};
use crate::servers::Server::Local;

#[test]
fn a_held_file_lets_others_load_and_is_tried_again_when_it_or_the_job_changes() {
    let rig = Rig::local("");
    ["a", "b"].into_iter().for_each(|id| rig.source.write(&format!("{id}.csv"), bad_csv(&[id])));
    assert_eq!(
        rig.put("c.csv", &["c"]).loads(1, &["c"]).says("a.csv is held (like b.csv): line 3").json()["files_held"],
        2
    );
    let status = rig.ingestd(&["status", "job.toml", "--json"]).exits(1).json();
    assert!(status["health"] == "held" && status["rows"] == 1 && status["held"][1]["file"] == "b.csv", "{status}");
    rig.put("a.csv", &["mended"]).loads(1, &["c", "mended"]);
    rig.configure("[read]\nmax_bad_rows = 1", "");
    assert_eq!(rig.loads(0, &["c", "mended", "b"]).json()["rows_rejected"], 1);
    assert_eq!(rig.states(), ["a.csv: loaded", "a.csv: kept", "b.csv: loaded", "c.csv: loaded"]);
    assert_eq!(rig.list("status")[0]["health"], "ok");
}

#[test]
fn every_file_has_a_state_and_a_dry_run_changes_none() {
    let rig = Rig::local("match = '.*csv'\nafter = 'delete'");
    rig.put("a.csv", &["a"]).put("b.txt", &["b"]).source.write("c.csv", "");
    assert_eq!(rig.does(&["run", "--dry-run"], 0, &[]).json()["due"][0]["file"], "a.csv");
    assert_eq!(rig.states(), ["a.csv: due", "b.txt: passed over", "c.csv: due"]);
    assert_eq!((rig.sink.paths().len(), &rig.list("status")[0]["health"]), (0, &"never_run".into()));
    rig.loads(0, &["a"]).says("c.csv: the file is empty");
    assert_eq!(rig.states(), ["b.txt: passed over", "c.csv: empty", "a.csv: loaded"]);
    rig.ingestd(&["files", "job.toml"]).exits(0).says("does not match");
}

#[test]
fn a_skipped_file_is_left_alone_until_its_bytes_change_or_it_is_retried() {
    let rig = Rig::local("");
    rig.source.write("a.csv", bad_csv(&["a"]));
    rig.loads(1, &[]);
    rig.does(&["skip", "a.csv"], 0, &[]);
    rig.source.write("a.csv", bad_csv(&["a"]));
    rig.loads(0, &[]);
    assert_eq!(rig.states(), ["a.csv: skipped"]);
    rig.does(&["retry", "a.csv"], 1, &[]).says("is held");
    rig.does(&["skip", "a.csv"], 0, &[]);
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    for (command, words) in [
        (["skip", "a.csv"], "has loaded"),
        (["retry", "a.csv"], "neither held nor skipped"),
        (["unload", "b.csv"], "has no rows"),
        (["reload", "b.csv"], "not among"),
    ] {
        rig.does(&command, 1, &["a"]).says(words);
    }
}

#[test]
fn unloaded_rows_stay_out_until_a_reload() {
    let rig = Rig::local("");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
    assert_eq!(rig.does(&["unload", "a.csv"], 0, &["b"]).json()["rows_removed"], 1);
    rig.lose_state();
    rig.loads(0, &["b"]);
    assert_eq!(rig.states(), ["a.csv: unloaded", "b.csv: loaded"]);
    rig.does(&["reload", "a.csv"], 0, &["b", "a"]);
    rig.put("b.csv", &["corrected"]).loads(1, &["b", "a"]);
    rig.does(&["reload", "b.csv"], 0, &["corrected", "a"]);
    rig.loads(0, &["corrected", "a"]);
}

#[test]
fn versions_are_numbered_for_good_and_can_be_replayed_or_pinned() {
    let keys = "on_change = 'replace'\nkeep_versions = 2";
    let rig = Rig::local(keys);
    for id in ["one", "two", "three"] {
        rig.put("a.csv", &[id]).loads(0, &[id]);
    }
    std::fs::remove_file(rig.path("state/ledger.sqlite")).unwrap();
    assert_eq!(rig.list("versions").iter().map(|kept| kept["version"].clone()).collect::<Vec<_>>(), [2, 3]);
    let other = Place::on(Local);
    rig.does(&["replay", "--version", "2", "--sink", &other.folder.url, "--format", "csv"], 0, &["three"]);
    assert_eq!(other.ids_in("part-0000000001.csv"), ["two"]);
    rig.does(&["replay", "--version", "1"], 1, &["three"]).says("version 1 is not kept");

    rig.configure("version = 2", "");
    rig.put("a.csv", &["four"]).loads(0, &["two"]);
    assert_eq!(rig.loads(0, &["two"]).json()["files_loaded"], 0);
    rig.configure(keys, "");
    rig.loads(0, &["four"]);
}

#[test]
fn a_replay_over_other_rows_asks_what_becomes_of_them_and_leaves_the_job_healthy() {
    let rig = Rig::local("keep_versions = 5\nsettle = '50ms'");
    rig.put("a.csv", &["one"]).loads(0, &["one"]);
    rig.put("a.csv", &["two"]).does(&["reload", "a.csv"], 0, &["two"]);
    rig.does(&["replay", "--version", "1"], 1, &["two"]).says("--on-change");
    rig.loads(0, &["two"]);
    assert_eq!(rig.list("status")[0]["health"], "ok");
    rig.does(&["replay", "--version", "1", "--on-change", "append"], 0, &["two", "one"]);
    rig.loads(0, &["two", "one"]);
}

#[test]
fn an_overwritten_held_copy_is_kept_until_it_is_in_the_jobs_own_sink() {
    let rig = Rig::local("");
    for (id, code) in [("monday", 0), ("tuesday", 1), ("wednesday", 1)] {
        rig.put("a.csv", &[id]).loads(code, &["monday"]);
    }
    let other = Place::on(Local);
    rig.does(&["replay", "--version", "1", "--sink", &other.folder.url], 0, &["monday"]);
    assert_eq!(other.ids(), ["tuesday"]);
    rig.loads(1, &["monday"]);
    assert_eq!(rig.states(), ["a.csv: held", "a.csv: kept"]);
    rig.configure("on_change = 'append'", "");
    rig.does(&["replay", "--version", "1"], 0, &["monday", "tuesday"]);
    rig.loads(0, &["monday", "tuesday", "wednesday"]);
    assert_eq!((rig.states(), rig.list("versions").len()), (vec!["a.csv: loaded".to_owned()], 0));
}

#[test]
fn a_table_is_not_wrapped_on_a_terminal_without_a_size() {
    let project = crate::project::Project::new("");
    project.deliver("orders.csv", "id,name\n1,a\n");
    let binary = project.command(&[]).get_program().to_owned();
    let mut script = std::process::Command::new("script");
    script.args(["-qec", "\"$BINARY\" files job.toml --state state", "/dev/null"]).env("BINARY", binary);
    let output = script.env_remove("NO_COLOR").current_dir(project.path("")).output().unwrap();
    crate::project::Run::from(output).exits(0).says("orders.csv");
}
