//! A sink that is not mounted, or has been restored from a backup.

use super::rig::{Background, RUN, Rig, days_ago, eventually};
use crate::servers::Server::{Local, Sqlite};

#[test]
fn nothing_loads_or_leaves_the_source_while_the_sink_is_away() {
    for keys in ["", "format = 'delta'"] {
        let rig = Rig::new(Local, Local, "after = 'delete'", keys);
        rig.put("a.csv", &["a"]).loads(0, &["a"]);
        let mounted = rig.sink.backup();
        rig.sink.restore(&[]);
        rig.ingestd(&["check", "--connect", "job.toml"]).exits(1).says("lacks loads");
        rig.put("b.csv", &["b"]).loads(1, &[]).says("mount or restore the sink");
        rig.ingestd(&["files", "job.toml"]).exits(1).says("ingestd resync");
        assert_eq!((rig.source.paths(), rig.sink.paths()), (vec!["b.csv".into()], vec![]));
        rig.sink.restore(&mounted);
        rig.loads(0, &["a", "b"]);
    }
}

#[test]
fn a_sink_that_goes_during_a_run_gets_no_load() {
    let rig = Rig::local("after = 'delete'");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    let log = rig.put("b.csv", &["b"]).path("log");
    let run = Background::logging_to(rig.command(&RUN).env("INGESTD_FREEZE_AT", "ready to commit"), &log);
    eventually(|| std::fs::read_to_string(&log).unwrap().contains("frozen"));
    rig.sink.remove("_loads/0000000001.json");
    run.signal("CONT");
    run.finish().exits(1).says("check that the sink is mounted");
    assert_eq!(rig.source.paths(), ["b.csv"]);
}

#[test]
fn resync_goes_on_from_a_backup_and_keeps_the_copies_of_what_it_lacks() {
    let rig = Rig::local("after = 'delete'");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    let backup = rig.sink.backup();
    rig.put("b.csv", &["b"]).loads(0, &["a", "b"]);
    rig.sink.restore(&backup);
    rig.configure("after = 'delete'\nkeep_deleted = '0s'", "");
    rig.put("c.csv", &["c"]).loads(1, &["a"]).says("1 file (b.csv)");
    rig.does(&["resync"], 0, &["a", "c"]).says("b.csv");
    assert_eq!(rig.states(), ["b.csv: kept", "c.csv: loaded", "a.csv: loaded"]);
    rig.does(&["replay", "--version", "2"], 0, &["a", "c", "b"]);
}

#[test]
fn a_sink_is_filled_again_only_from_the_files_that_it_had() {
    let rig = Rig::local("on_change = 'append'");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
    rig.sink.restore(&[]);
    rig.put("a.csv", &["other"]).loads(1, &[]).says("no longer has 1 file (a.csv)");
    rig.put("a.csv", &["a", "more"]).source.remove("b.csv");
    rig.loads(1, &[]).says("no longer has 1 file (b.csv)");
    rig.put("b.csv", &["b"]).loads(0, &["a", "more", "b"]);
}

#[test]
fn a_backup_does_not_bring_back_unloaded_rows_in_silence() {
    let rig = Rig::local("");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
    let backup = rig.sink.backup();
    rig.does(&["unload", "a.csv"], 0, &["b"]);
    for (backup, ids) in [(&backup[..], &["a", "b"][..]), (&[], &[])] {
        rig.sink.restore(backup);
        rig.loads(1, ids).says("the unloading of 1 file (a.csv) would be undone");
    }
}

#[test]
fn a_dated_job_fills_its_sink_again_from_beyond_its_window() {
    let rig = Rig::local(&format!("match = '${{date:yyyy-MM-dd}}.csv'\nstart = {}", days_ago(40)));
    rig.put(&format!("{}.csv", days_ago(30)), &["old"]).loads(0, &["old"]);
    rig.sink.restore(&[]);
    rig.loads(0, &["old"]);
}

#[test]
fn a_dropped_table_stops_a_job_that_has_removed_its_files() {
    let rig = Rig::new(Local, Sqlite, "after = 'delete'", "");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.sql().run("DROP TABLE orders");
    rig.put("b.csv", &["b"]).loads(1, &[]).says("ingestd resync");
    rig.does(&["resync"], 0, &["b"]);
}

#[test]
fn a_gap_among_the_records_is_refused_by_every_run() {
    let rig = Rig::local("");
    for name in ["a", "b", "c"] {
        rig.put(&format!("{name}.csv"), &[name]).run().exits(0);
    }
    rig.sink.remove("_loads/0000000002.json");
    rig.sink.remove("part-0000000002.parquet");
    rig.lose_state();
    for _ in 0..2 {
        rig.loads(1, &["a", "c"]).says("lacks the record of load 2 of 3");
    }
}

#[test]
fn a_sink_is_not_filled_again_in_an_order_that_brings_back_superseded_rows() {
    let rig = Rig::local("match = 's_(?<day>\\d)_.*'\nidentity = ['day']");
    rig.put("s_1_zeta.csv", &["old"]).loads(0, &["old"]);
    rig.put("s_1_alpha.csv", &["new"]).loads(0, &["new"]);
    rig.sink.restore(&[]);
    rig.loads(1, &[]).says("s_1_alpha.csv did not");

    let rig = Rig::new(Local, Sqlite, "", "mode = 'merge'\nkey = 'id'");
    rig.put("a.csv", &["x"]).put("b.csv", &["x", "y"]).loads(0, &["x", "y"]);
    rig.does(&["reload", "a.csv"], 0, &["x", "y"]);
    rig.sql().run("DROP TABLE orders");
    rig.run().exits(1).says("a.csv did not");
}

#[test]
fn a_snapshot_that_is_held_for_shrinking_stays_held_while_its_sink_is_away() {
    let rig = Rig::new(Local, Local, "", "mode = 'snapshot'");
    rig.put("x.csv", &["a"]).loads(0, &["a"]);
    rig.put("x.csv", &[""; 0]).loads(1, &["a"]);
    rig.sink.restore(&[]);
    rig.loads(1, &[]).says("max_shrink");
    rig.put("x.csv", &["b"]).loads(0, &["b"]);
}
