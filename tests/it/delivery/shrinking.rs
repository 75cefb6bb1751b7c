//! Dumps and corrections that have been cut short.

use super::rig::{Rig, numbered};
use crate::servers::Server::{Local, Sqlite};

#[track_caller]
fn has(rig: &Rig, command: &[&str], code: i32, rows: usize) -> crate::project::Run {
    let run = rig.ingestd(&[&[command[0], "job.toml", "--json"], &command[1..]].concat()).exits(code);
    assert_eq!(rig.sink.ids().len(), rows, "{}", run.stderr);
    run
}

#[test]
fn a_cut_dump_is_held_until_a_fuller_one_comes_or_it_is_accepted() {
    for (sink, source_keys, sink_keys) in [
        (Local, "", "mode = 'snapshot'"),
        (Local, "", "mode = 'snapshot'\nformat = 'delta'"),
        (Sqlite, "", "mode = 'snapshot'"),
        (Local, "on_change = 'replace'", ""),
        (Sqlite, "on_change = 'replace'", "mode = 'merge'\nkey = 'id'"),
    ] {
        let rig = Rig::new(Local, sink, source_keys, sink_keys);
        has(rig.put("a.csv", &numbered("a", 200)), &["run"], 0, 200);
        has(rig.put("a.csv", &numbered("b", 0)), &["run"], 1, 200).says("max_shrink");
        has(rig.put("a.csv", &numbered("c", 99)), &["run"], 1, 200);
        has(&rig, &["run"], 1, 200);
        has(&rig, &["retry"], 1, 200);
        assert_eq!(rig.states(), ["a.csv: held", "a.csv: kept"]);
        has(rig.put("a.csv", &numbered("d", 100)), &["run"], 0, 100);
        has(rig.put("a.csv", &numbered("e", 10)), &["run"], 1, 100);
        has(&rig, &["reload", "a.csv"], 0, 10);
        has(rig.put("a.csv", &numbered("f", 1)), &["run"], 0, 1);
        has(rig.put("a.csv", &numbered("g", 0)), &["run"], 1, 1);
        rig.configure(source_keys, &format!("{sink_keys}\nmax_shrink = '100%'"));
        has(&rig, &["run"], 0, 0);
    }
}

#[test]
fn a_subfolder_that_is_empty_for_a_while_takes_nothing_from_a_snapshot() {
    let rig = Rig::new(Local, Local, "recursive = true", "mode = 'snapshot'");
    has(rig.put("a.csv", &["a"]).put("b.csv", &["b"]).put("sub/c.csv", &numbered("c", 50)), &["run"], 0, 52);
    rig.source.remove("sub/c.csv");
    has(&rig, &["run"], 1, 52).says("from 52 rows to 2 without sub/c.csv");
    rig.ingestd(&["status", "job.toml"]).exits(1);
    has(rig.put("sub/c.csv", &numbered("c", 50)), &["run"], 0, 52);
    assert_eq!(rig.states(), ["a.csv: loaded", "b.csv: loaded", "sub/c.csv: loaded"]);
    rig.source.remove("sub/c.csv");
    has(&rig, &["run"], 1, 52);
    has(&rig, &["reload", "b.csv"], 0, 2);
    has(&rig, &["run"], 0, 2);
}

#[test]
fn a_correction_whose_only_record_is_rejected_wipes_nothing_and_holds_up_no_other() {
    let rig = Rig::local("on_change = 'replace'\n[read]\nmax_bad_rows = 5");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
    rig.source.write("a.csv", "id,amount\na2,many\n");
    rig.put("b.csv", &["b2"]).loads(1, &["a", "b2"]).says("has 0 rows and would replace 1");
}

#[test]
fn a_later_version_under_another_name_is_judged_too() {
    let rig = Rig::local("match = '(?<day>\\d+)(_v\\d+)?.csv'\nidentity = ['day']");
    rig.put("1.csv", &["one"]).loads(0, &["one"]);
    rig.put("1_v2.csv", &[""; 0]).loads(1, &["one"]).says("max_shrink");
}

#[test]
fn a_rebuild_that_would_lose_most_of_a_file_changes_nothing() {
    let filter = "[transform]\nrecipe = \"filter-row exp:{ id != 'ar0' && id != 'b' } true\"";
    for (sink, sink_keys) in
        [(Local, ""), (Sqlite, "mode = 'merge'\nkey = 'id'"), (Sqlite, "mode = 'history'\nkey = 'id'")]
    {
        let rig = Rig::new(Local, sink, "", sink_keys);
        has(rig.put("a.csv", &numbered("a", 50)).put("b.csv", &["b"]), &["run"], 0, 51);
        rig.configure(filter, sink_keys);
        has(&rig, &["rebuild"], 1, 51).says("a.csv would go from 50 rows to 1").says("max_shrink");
        if sink == Local {
            has(&rig, &["reload", "--match", "a.*"], 0, 2);
        } else {
            rig.configure(filter, &format!("{sink_keys}\nmax_shrink = '100%'"));
            has(&rig, &["rebuild"], 0, 2);
        }
    }
}
