//! Run history and pruning.

use super::rig::{Rig, bad_csv, csv};
use crate::servers::Server::Local;

#[test]
fn only_runs_that_did_something_are_recorded_and_a_failure_once() {
    let rig = Rig::local("");
    rig.put("a.csv", &["a", "b"]).loads(0, &["a", "b"]);
    rig.loads(0, &["a", "b"]);
    std::fs::remove_dir_all(rig.source.folder.disk()).unwrap();
    rig.loads(1, &["a", "b"]);
    rig.loads(1, &["a", "b"]);
    let runs = rig.list("history")[0]["runs"].as_array().unwrap().clone();
    assert_eq!(runs.len(), 2);
    assert!(runs[0]["times"] == 2 && runs[0]["error"].as_str().unwrap().contains("does not exist"));
    assert!(runs[1]["rows"] == 2 && runs[1]["files_loaded"] == 1 && runs[1]["bytes"] == csv(&["a", "b"]).len());
}

#[test]
fn pruning_everything_loads_nothing_again_and_keeps_what_exists_nowhere_else() {
    let keys = "keep_versions = '0s'\n[read]\nmax_bad_rows = 1";
    let rig = Rig::local(keys);
    rig.write("ingestd.toml", "keep_history = '0s'");
    rig.source.write("a.csv", bad_csv(&["a"]));
    rig.source.write("held.csv", bad_csv(&["x"]) + "bad,2,extra\n");
    let rejects = || rig.sink.paths().iter().filter(|path| path.starts_with("_rejects/")).count();
    rig.loads(1, &["a"]);
    rig.loads(1, &["a"]);
    assert_eq!((rejects(), &rig.list("history")[0]["runs"]), (1, &serde_json::json!([])));
    rig.configure(keys, "keep_rejects = '1h'");
    rig.loads(1, &["a"]);
    assert_eq!(rejects(), 1);
    rig.configure(keys, "keep_rejects = '0s'");
    rig.loads(1, &["a"]);
    assert_eq!((rejects(), rig.list("versions").len()), (0, 1));
    rig.lose_state();
    rig.loads(1, &["a"]);
}

#[test]
fn a_job_leaves_alone_the_rejects_of_others_in_a_shared_folder() {
    let rig = Rig::new(Local, Local, "[read]\nmax_bad_rows = 1", "rejects = 'bad'\nkeep_rejects = '0s'");
    rig.write("bad/0000000001-others.jsonl", "{}\n").write("bad/notes.txt", "");
    rig.source.write("a.csv", bad_csv(&["a"]));
    rig.loads(0, &["a"]);
    rig.loads(0, &["a"]);
    assert_eq!(rig.json_lines("bad"), [serde_json::json!({})]);
    assert!(rig.path("bad/notes.txt").exists());
}
