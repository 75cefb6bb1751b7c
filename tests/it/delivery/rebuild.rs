//! `rebuild`, and reloading files that have left the source.

use super::rig::{Rig, days_ago, job, sorted};
use crate::servers::Server::{self, Local, Minio, Postgres, Sqlite};

const MOVE: &str = "after = { move = 'done/${date:yyyy}' }";
const UPPER: &str = "[transform]\nrecipe = 'uppercase :id'";

/// Two loads, of `a` and `b` and of `c`. The job has a recipe since then.
fn loaded(source: Server, sink: Server, source_keys: &str, sink_keys: &str) -> Rig {
    let rig = Rig::new(source, sink, source_keys, sink_keys);
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).run().exits(0);
    rig.put("c.csv", &["c"]).run().exits(0);
    rig.configure(&format!("{source_keys}\n{UPPER}"), sink_keys);
    rig
}

#[track_caller]
fn does(rig: &Rig, command: &[&str], ids: &str) {
    let run = rig.ingestd(&[&[command[0], "job.toml"], &command[1..]].concat()).exits(0);
    assert_eq!(sorted(rig.sink.ids()).join(" "), ids, "{}", run.stderr);
}

fn rebuilds(source: Server, sink: Server, source_keys: &str, sink_keys: &str) {
    let rig = loaded(source, sink, source_keys, sink_keys);
    let files = rig.source.paths();
    does(&rig, &["rebuild"], "A B C");
    assert_eq!(rig.source.paths(), files);
    rig.lose_state();
    rig.put("d.csv", &["d"]);
    does(&rig, &["run"], "A B C D");
    if !sink_keys.contains("snapshot") {
        does(&rig, &["unload", "b.csv"], "A C D");
    }
    rig.ingestd(&["check", "job.toml", "--connect"]).exits(0);
}

#[test]
fn the_bytes_come_from_the_source_its_archive_or_the_spool() {
    for source_keys in ["", MOVE, "after = 'delete'"] {
        rebuilds(Local, Local, source_keys, "");
    }
}

#[test]
fn every_kind_of_sink_is_rebuilt() {
    for sink_keys in ["format = 'csv'", "format = 'xlsx'", "partition_by = 'amount'", "format = 'delta'"] {
        rebuilds(Local, Local, MOVE, sink_keys);
    }
    rebuilds(Local, Local, "", "mode = 'snapshot'");
    rebuilds(Local, Sqlite, MOVE, "");
}

#[test]
#[ignore = "needs the test servers"]
fn from_a_bucket_into_a_server() {
    rebuilds(Minio, Postgres, MOVE, "");
}

#[test]
fn nothing_changes_while_a_file_is_gone_or_no_longer_loads() {
    let rig = loaded(Local, Local, "", "");
    rig.source.remove("a.csv");
    rig.put("b.csv", &["other"]);
    rig.does(&["rebuild"], 1, &["a", "b", "c"]).says("2 files (a.csv").says("b.csv");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]);
    rig.configure("[transform]\nrecipe = \"fail exp:{ id == 'c' }\"", "");
    rig.does(&["rebuild"], 1, &["a", "b", "c"]).says("c.csv cannot load");
    rig.loads(0, &["a", "b", "c"]);
}

#[test]
fn the_rows_of_another_job_stay() {
    let rig = loaded(Local, Local, "match = '[abc].csv'", "");
    rig.write("other.toml", job(&rig.source.folder, &rig.sink.folder, "match = 'x.csv'", ""));
    rig.put("x.csv", &["x"]).ingestd(&["run", "other.toml"]).exits(0);
    rig.ingestd(&["compact", "job.toml"]).exits(0);
    does(&rig, &["rebuild"], "A B C x");
    rig.ingestd(&["unload", "other.toml", "x.csv"]).exits(0);
    does(&rig, &["run"], "A B C");
}

#[test]
fn moved_files_are_reloaded_by_name_pattern_or_date() {
    let rig = loaded(Local, Local, MOVE, "");
    does(&rig, &["reload", "b.csv"], "B a c");
    does(&rig, &["reload", "--match", r"[c-z]\.csv"], "B C a");
    rig.ingestd(&["reload", "job.toml", "--match", "a"]).exits(1).says("no file");

    let keys = format!("match = '${{date:yyyy-MM-dd}}.csv'\nstart = {}\nlookback = '9d'\n{MOVE}", days_ago(5));
    let rig = Rig::local(&keys);
    rig.put(&format!("{}.csv", days_ago(3)), &["a"]).put(&format!("{}.csv", days_ago(1)), &["b"]).run().exits(0);
    rig.configure(&format!("{keys}\n{UPPER}"), "");
    does(&rig, &["backfill", "--reload", "--from", &days_ago(4), "--to", &days_ago(2)], "A b");
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only debug builds have crash points")]
fn a_crash_at_any_step_is_made_good() {
    for sink_keys in ["", "format = 'delta'"] {
        for point in 1.. {
            let rig = loaded(Local, Local, MOVE, sink_keys);
            let Some(step) = rig.crash_in(&["rebuild"], point) else {
                assert!(point > 4);
                break;
            };
            let ids = sorted(rig.sink.ids()).concat();
            assert!(sink_keys.is_empty() || ids == "abc" || ids == "ABC", "at {step}: {ids}");
            if point % 2 == 0 {
                rig.lose_state();
            }
            rig.run().exits(0);
            let ids = sorted(rig.sink.ids()).concat();
            assert!(ids == "abc" || ids == "ABC", "at {step}: {ids}");
            does(&rig, &["rebuild"], "A B C");
        }
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only debug builds have crash points")]
fn a_rebuild_of_several_loads_that_is_cut_short_fails_the_polls() {
    let rig = Rig::local("");
    let mut sink = rig.sink.folder.clone();
    sink.url += "/${date:yyyy}";
    let keys = "match = '${date:yyyy}.csv'\nstart = '2025-01-01'\nlookback = '9999d'";
    rig.write("job.toml", job(&rig.source.folder, &sink, keys, ""));
    rig.put("2025.csv", &["a"]).put("2026.csv", &["b"]).loads(0, &["a", "b"]);
    rig.write("job.toml", job(&rig.source.folder, &sink, &format!("{keys}\n{UPPER}"), ""));
    rig.command(&["rebuild", "job.toml"]).env("INGESTD_CRASH_AT", "told the ledger").output().unwrap();
    rig.loads(1, &["A", "b"]).says("a rebuild was cut short");
    rig.does(&["rebuild"], 0, &["A", "B"]);
    rig.loads(0, &["A", "B"]);
}

#[test]
#[ignore = "needs the test servers"]
fn a_corrected_type_reaches_the_table() {
    for command in [&["rebuild"][..], &["reload", "a.csv"]] {
        let rig = Rig::new(Local, Postgres, "", "");
        rig.source.write("a.csv", "id,day,price\na,20260301,19.99\n");
        rig.run().exits(0);
        rig.configure("[columns]\nday = { type = 'date', format = 'yyyyMMdd' }\nprice = 'decimal(12,2)'", "");
        does(&rig, command, "a");
        let found = rig.sql().rows("SELECT day, pg_typeof(day), price, pg_typeof(price) FROM orders");
        assert_eq!(found, ["2026-03-01|date|19.99|numeric"], "{command:?}");
    }
}

#[test]
fn a_held_export_is_loaded_beside_the_earlier_ones_of_its_name() {
    let rig = Rig::local("after = { move = 'done' }\n[checks]\nid = { pattern = '[ab]' }");
    rig.put("f.csv", &["a"]).run().exits(0);
    rig.put("f.csv", &["b"]).run().exits(0);
    rig.put("f.csv", &["c"]).run().exits(1);
    rig.configure(&format!("after = {{ move = 'done' }}\n{UPPER}"), "");
    does(&rig, &["reload", "--match", "f.*"], "A B C");
}

#[test]
fn a_rebuild_that_leaves_the_rows_as_they_were_fails() {
    let rig = loaded(Local, Local, "", "mode = 'snapshot'");
    ["a.csv", "b.csv", "c.csv"].into_iter().for_each(|name| rig.source.remove(name));
    rig.does(&["rebuild"], 1, &["a", "b", "c"]).says("has not been written again");

    let (rig, moved) = (loaded(Local, Local, "", ""), Rig::local(""));
    rig.write("job.toml", job(&moved.source.folder, &rig.sink.folder, "", ""));
    rig.does(&["rebuild"], 1, &["a", "b", "c"]).says("[source] id");
}

#[test]
fn a_rebuild_that_hides_values_takes_the_earlier_rejects_out_of_the_sink() {
    let rig = Rig::local("[read]\nmax_bad_rows = 1\n[columns]\namount = 'int'");
    rig.source.write("a.csv", "id,amount\nsecret,1\nsecret,word\n");
    rig.run().exits(0);
    assert_eq!(rig.sink.rejects().len(), 1);
    rig.edit_job("[source]", "[transform]\nrecipe = \"hash :id 'SHA-256' true\"\n[source]");
    rig.ingestd(&["rebuild", "job.toml"]).exits(0);
    assert!(rig.sink.rejects().is_empty());
    rig.ingestd(&["rejects", "job.toml"]).exits(0);
}

#[test]
fn an_identity_that_is_added_later_covers_the_files_that_have_loaded() {
    for is_rebuilt in [false, true] {
        let keys = "match = '(?<shop>[a-z])(_v\\d)?.csv'";
        let rig = Rig::local(keys);
        rig.put("a.csv", &["a"]).put("b.csv", &["b"]).run().exits(0);
        rig.configure(&format!("{keys}\nidentity = ['shop']"), "");
        if is_rebuilt {
            does(&rig, &["rebuild"], "a b");
        }
        rig.put("b_v2.csv", &["c"]);
        does(&rig, &["run"], "a c");
    }

    let keys = "match = '(?<shop>[a-z])_(?<region>[a-z]).csv'\nidentity = ";
    let rig = Rig::local(&format!("{keys}['shop']"));
    rig.put("a_x.csv", &["a"]).run().exits(0);
    rig.configure(&format!("{keys}['region']"), "");
    rig.put("b_a.csv", &["b"]);
    does(&rig, &["run"], "a b");
    rig.lose_state();
    rig.put("c_x.csv", &["c"]);
    does(&rig, &["run"], "b c");
}

#[test]
fn each_sink_finds_the_copies_that_another_has_kept() {
    let rig = Rig::local("after = 'delete'");
    let more = "[[sink]]\nurl = 'sqlite:out.db'\ntable = 'orders'\n[[sink]]";
    rig.edit_job("[sink]", more);
    rig.put("a.csv", &["a"]).run().exits(0);
    rig.edit_job("[source]", &format!("{UPPER}\n[source]"));
    does(&rig, &["rebuild"], "A");
    does(&rig, &["compact"], "A");
}

#[test]
fn a_reload_takes_no_rows_from_an_earlier_export_of_the_same_name() {
    let rig = Rig::local("on_change = 'append'");
    rig.put("f.csv", &["a"]).run().exits(0);
    does(rig.put("f.csv", &["b"]), &["reload", "f.csv"], "a b");
    rig.configure("on_change = 'append'\n[checks]\nid = { pattern = '[ab]' }", "");
    rig.put("f.csv", &["c"]).run().exits(1);
    rig.configure("on_change = 'append'", "");
    does(&rig, &["reload", "f.csv"], "a b c");
    rig.configure(&format!("on_change = 'append'\n{UPPER}"), "");
    does(&rig, &["reload", "f.csv"], "C a b");
    does(rig.put("f.csv", &["c", "d"]), &["reload", "f.csv"], "C D a b");
}
