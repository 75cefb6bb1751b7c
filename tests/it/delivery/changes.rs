//! A loaded name or content that comes again, and snapshots.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::rig::{Rig, bad_csv, days_ago, eventually};
use crate::servers::Server::{Local, Mlsd, Vsftpd};

#[test]
fn growth_and_each_policy_keep_the_neighbours_in_place() {
    for (policy, grown, code, changed) in [
        ("hold", &["a", "b", "more", "c"][..], 1, &["a", "b", "more", "c"][..]),
        ("replace", &["a", "b", "more", "c"], 0, &["a", "new", "c"]),
        ("append", &["a", "b", "more", "c"], 0, &["a", "b", "more", "c", "new"]),
        ("ignore", &["a", "b", "c"], 0, &["a", "b", "c"]),
    ] {
        let rig = Rig::local(&format!("on_change = '{policy}'"));
        rig.put("a.csv", &["a"]).put("b.csv", &["b"]).put("c.csv", &["c"]).loads(0, &["a", "b", "c"]);
        rig.put("b.csv", &["b", "more"]).loads(0, grown);
        let run = rig.put("b.csv", &["new"]).loads(code, changed);
        assert_eq!(run.stderr.contains("on_change to"), policy == "hold");
    }
}

#[test]
fn a_replacement_may_add_and_widen_columns() {
    for format in ["parquet", "csv", "jsonl"] {
        let rig = Rig::new(Local, Local, "on_change = 'replace'", &format!("format = '{format}'"));
        rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
        rig.source.write("a.csv", "id,amount,note\nnew,1.5,x\n");
        rig.loads(0, &["new", "b"]).says("drift");
        rig.put("b.csv", &["newer"]).loads(0, &["new", "newer"]);
    }
}

#[test]
fn rows_that_have_left_the_sink_cannot_be_replaced() {
    let rig = Rig::local("on_change = 'replace'");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
    rig.sink.remove("part-0000000001.parquet");
    rig.put("a.csv", &["new"]).put("c.csv", &["c"]).loads(1, &["c"]).says("no longer in the sink");
}

#[test]
fn a_later_file_of_the_same_identity_replaces_the_earlier() {
    let rig = Rig::local("match = '(?<day>\\d+)(_v\\d+)?.csv'\nidentity = ['day']");
    rig.put("1.csv", &["one"]).put("2.csv", &["two"]).loads(0, &["one", "two"]);
    rig.put("1_v9.csv", &["v9"]).put("1_v10.csv", &["v10"]).loads(0, &["v10", "two"]);
    rig.lose_state();
    rig.loads(0, &["v10", "two"]);
    assert_eq!(rig.states(), ["1.csv: replaced", "1_v10.csv: loaded", "1_v9.csv: replaced", "2.csv: loaded"]);
}

#[test]
fn a_dated_job_reaches_the_last_version_in_its_first_run() {
    let rig = Rig::local("match = '(?<year>${date:yyyy})_v\\d.csv'\nidentity = 'year'");
    let year = &days_ago(0)[..4];
    rig.put(&format!("{year}_v1.csv"), &["v1"]).put(&format!("{year}_v2.csv"), &["v2"]).loads(0, &["v2"]);
}

#[test]
fn a_held_file_that_is_freed_does_not_replace_its_correction() {
    let keys = "match = '(?<day>\\d+)(_v\\d+)?.csv'\nidentity = ['day']";
    let rig = Rig::local(keys);
    rig.source.write("1.csv", bad_csv(&["stale"]));
    rig.put("1_v2.csv", &["v2"]).loads(1, &["v2"]);
    rig.configure(&format!("{keys}\n[read]\nmax_bad_rows = 1"), "");
    rig.loads(1, &["v2"]).says("1_v2.csv");
    rig.does(&["reload", "1.csv"], 0, &["stale"]);
}

#[test]
fn the_same_bytes_under_a_new_name_are_warned_of_or_skipped() {
    Rig::local("").put("a.csv", &["a"]).put("b.csv", &["a"]).loads(0, &["a", "a"]).says("same bytes as a.csv");
    let rig = Rig::local("duplicates = 'skip'");
    rig.put("a.csv", &["a"]).put("b.csv", &["a"]).loads(0, &["a"]);
    rig.put("c.csv", &["a"]).loads(0, &["a"]);
    assert_eq!(rig.states(), ["a.csv: loaded", "b.csv: duplicate", "c.csv: duplicate"]);
}

#[test]
#[ignore = "needs the test servers"]
fn a_change_within_a_tick_of_a_coarse_clock_is_found_by_a_second_hash() {
    let rig = Rig::new(Mlsd, Local, "on_change = 'replace'", "");
    rig.put("a.csv", &["old"]).loads(0, &["old"]);
    rig.source.rewrite_under_the_same_time("a.csv", &["new"]);
    eventually(|| rig.run().exits(0).json()["files_loaded"] == 1);
    assert_eq!(rig.sink.ids(), ["new"]);
}

#[test]
#[ignore = "needs the test servers"]
fn a_replacement_reaches_an_ftp_sink() {
    let rig = Rig::new(Local, Vsftpd, "on_change = 'replace'", "");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
    rig.put("a.csv", &["new"]).loads(0, &["new", "b"]);
}

#[test]
fn a_snapshot_keeps_its_rows_while_its_files_are_in_doubt() {
    let rig = Rig::new(Local, Local, "", "mode = 'snapshot'");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
    rig.put("a.csv", &["new"]).source.write("b.csv", bad_csv(&["b"]));
    rig.loads(1, &["a", "b"]).says("keeps its previous rows: 1 file held");
    rig.source.write("b.csv", "");
    rig.loads(0, &["a", "b"]).says("is empty");
    rig.source.remove("b.csv");
    rig.loads(0, &["new"]);
    assert_eq!(rig.loads(0, &["new"]).json()["files_loaded"], 0);
    rig.source.remove("a.csv");
    rig.loads(0, &["new"]).says("no file matches");
    rig.configure("ready = '${file}.done'", "mode = 'snapshot'");
    rig.put("c.csv", &["c"]).loads(0, &["new"]).says("not complete yet");
}

#[test]
fn a_snapshot_keeps_the_rows_of_a_folder_that_it_cannot_list() {
    let rig = Rig::new(Local, Local, "recursive = true\nmatch = '.*csv'", "mode = 'snapshot'");
    rig.put("a.csv", &["a"]).put("sub/b.csv", &["b"]).loads(0, &["a", "b"]);
    let allow = |mode| fs::set_permissions(rig.source.folder.disk().join("sub"), Permissions::from_mode(mode)).unwrap();
    allow(0);
    let run = rig.run_unprivileged();
    allow(0o755);
    run.says("keeps its previous rows");
    assert_eq!(rig.sink.ids(), ["a", "b"]);
}
