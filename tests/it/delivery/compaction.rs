//! `compact`, and what a sink tidies by itself.

use super::rig::{Rig, numbered, sorted, spread_csv};
use crate::servers::Server::{self, Local, Minio, Sqlite};

const DELTA: &str = "format = 'delta'";
const PARTITIONS: &str = "partition_by = 'amount'";

fn deliver(rig: &Rig, name: &str) -> Vec<String> {
    let ids = numbered(name, 3);
    rig.source.write(&format!("{name}.csv"), spread_csv(&ids));
    ids
}

/// A sink with a load for each of three files.
fn trickle(server: Server, sink_keys: &str) -> Rig {
    let rig = Rig::new(Local, server, "on_change = 'replace'", sink_keys);
    for name in ["a", "b", "c"] {
        deliver(&rig, name);
        rig.run().exits(0);
    }
    rig
}

fn has(rig: &Rig, names: &[&str]) {
    assert_eq!(sorted(rig.sink.ids()), Vec::from_iter(names.iter().flat_map(|name| numbered(name, 3))));
}

fn rows_can_still_be_taken_out(rig: &Rig) {
    rig.source.write("b.csv", spread_csv(&numbered("b2", 3)));
    rig.run().exits(0);
    rig.ingestd(&["unload", "job.toml", "a.csv"]).exits(0);
    has(rig, &["b2", "c"]);
    rig.ingestd(&["check", "job.toml", "--connect"]).exits(0);
}

fn joins(server: Server, sink_keys: &str) {
    let rig = trickle(server, sink_keys);
    let (files, before) = (if sink_keys.contains("partition_by") { 3 } else { 1 }, rig.sink.ids());
    let report = rig.ingestd(&["compact", "job.toml", "--json"]).exits(0).json();
    assert_eq!((&report["files_joined"], &report["joined_into"]), (&(3 * files).into(), &files.into()), "{sink_keys}");
    assert_eq!(rig.sink.data_files().len(), files);
    assert!(files > 1 || rig.sink.ids() == before, "the rows keep their order");
    rig.ingestd(&["compact", "job.toml"]).exits(0).says("no files to join");
    rig.lose_state();
    assert_eq!(rig.run().exits(0).json()["files_loaded"], 0);
    has(&rig, &["a", "b", "c"]);
    rows_can_still_be_taken_out(&rig);
}

#[test]
fn it_joins_each_kind_of_file() {
    for sink_keys in ["", "format = 'csv'", "format = 'jsonl'", PARTITIONS, DELTA, &format!("{DELTA}\n{PARTITIONS}")] {
        joins(Local, sink_keys);
    }
}

#[test]
#[ignore = "needs the test servers"]
fn it_joins_files_in_a_bucket() {
    [PARTITIONS, DELTA].into_iter().for_each(|sink_keys| joins(Minio, sink_keys));
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only debug builds have crash points")]
fn a_crash_at_any_step_is_made_good() {
    for sink_keys in ["format = 'csv'", PARTITIONS, DELTA] {
        for point in 1.. {
            let rig = trickle(Local, sink_keys);
            let Some(step) = rig.crash_in(&["compact"], point) else {
                assert!(point > 4);
                break;
            };
            let ids = sorted(rig.sink.ids());
            assert!(ids.windows(2).all(|pair| pair[0] != pair[1]), "{sink_keys} at {step}: {ids:?}");
            assert!(sink_keys != DELTA || ids.len() == 9, "at {step}: {ids:?}");
            if point % 2 == 0 {
                rig.lose_state();
            }
            rig.run().exits(0);
            has(&rig, &["a", "b", "c"]);
            rows_can_still_be_taken_out(&rig);
        }
    }
}

#[test]
fn files_with_other_columns_stay_apart() {
    let rig = trickle(Local, "format = 'csv'");
    for name in ["d", "e"] {
        rig.source.write(&format!("{name}.csv"), format!("id,amount,note\n{name},1,x\n"));
        rig.run().exits(0);
    }
    rig.ingestd(&["compact", "job.toml"]).exits(0).says("joined 5 files into 2");
    assert_eq!(rig.sink.read("part-0000000004.csv"), "id,amount,note\nd,1,x\ne,1,x\n");
}

#[test]
fn what_cannot_be_joined_is_refused() {
    let compact = |rig: &Rig| rig.ingestd(&["compact", "job.toml"]).exits(1);
    compact(&trickle(Sqlite, "")).says("can be compacted");
    compact(&trickle(Local, "check_output = false")).says("check_output");
    let rig = trickle(Local, "");
    rig.sink.write("part-0000000002.parquet", rig.sink.read("part-0000000001.parquet"));
    compact(&rig).says("part-0000000002.parquet cannot be joined");
    assert_eq!(rig.sink.data_files().len(), 3);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only debug builds have crash points")]
fn a_delta_table_joins_its_files_and_packs_its_records_by_itself() {
    // In a history each file has a load of its own.
    let rig = Rig::new(Local, Local, "", &format!("{DELTA}\nmode = 'history'\nkey = 'id'"));
    let put = |number| _ = rig.put(&format!("{number}.csv"), &[format!("r{number:03}")]);
    (0..205).for_each(put);
    rig.crash_when("packed old records");
    rig.lose_state();
    (205..215).for_each(put);
    assert_eq!(rig.run().exits(0).json()["files_loaded"], 10);
    let records = Vec::from_iter(rig.sink.paths().into_iter().filter(|path| path.starts_with("_loads/0")));
    assert_eq!(records[..2], ["_loads/0000000001-0000000100.jsonl.zst", "_loads/0000000101.json"]);
    assert_eq!(rig.sink.data_files().len(), 1);
    rig.lose_state();
    assert_eq!(rig.run().exits(0).json()["files_loaded"], 0);
    assert_eq!(sorted(rig.sink.ids()), Vec::from_iter((0..215).map(|number| format!("r{number:03}"))));
}
