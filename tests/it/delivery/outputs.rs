//! Output files that another program has changed, compacted or deleted.

use super::rig::{Rig, sorted, spread_csv};
use crate::servers::Server::{self, Local, Minio, Openssh};

const A_DAY_LATER: &str = "UPDATE jobs SET state = json_set(state, '$.last_output_check', '2020-01-01T00:00:00Z')";

fn with_two_loads(sink: Server, sink_keys: &str) -> Rig {
    let rig = Rig::new(Local, sink, "on_change = 'replace'", sink_keys);
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.put("b.csv", &["b"]).loads(0, &["a", "b"]);
    rig
}

#[test]
fn nothing_is_taken_out_of_a_sink_that_has_been_compacted() {
    for format in ["parquet", "csv", "jsonl"] {
        for name in [None, Some(format!("all.{format}"))] {
            let rig = with_two_loads(Local, &format!("format = '{format}'"));
            rig.sink.compact(name.as_deref());
            rig.put("a.csv", &["a2"]).put("b.csv", &["b2"]);
            assert_eq!(rig.loads(1, &["b", "a"]).json()["files_held"], 2);
            for command in [["reload", "a.csv"], ["reload", "b.csv"], ["unload", "a.csv"], ["unload", "b.csv"]] {
                rig.does(&command, 1, &["b", "a"]);
            }
        }
    }
}

#[test]
fn a_file_whose_rows_have_been_sorted_is_not_spliced_even_after_the_state_is_lost() {
    let rig = Rig::local("on_change = 'replace'");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
    let backup = rig.sink.backup();
    rig.sink.compact(None);
    rig.lose_state();
    rig.put("a.csv", &["a2"]).loads(1, &["b", "a"]).says("another program has changed it");
    rig.sink.restore(&backup);
    rig.does(&["retry"], 0, &["a2", "b"]);
}

fn a_deleted_file_is_reported_and_mended(sink: Server, sink_keys: &str) {
    let rig = Rig::new(Local, sink, "", sink_keys);
    for name in ["a", "b"] {
        rig.source.write(&format!("{name}.csv"), spread_csv(&[1, 2, 3].map(|row| format!("{name}{row}"))));
    }
    rig.run().exits(0);
    rig.put("c.csv", &["c"]).run().exits(0);
    let all = sorted(rig.sink.ids());
    let lost = rig.sink.paths().into_iter().find(|path| path.contains("part-0000000001")).unwrap();
    rig.sink.remove(&lost);

    rig.ingestd(&["check", "--connect", "job.toml"]).exits(1).says(&lost).says("with rows of a.csv, b.csv");
    assert_eq!(rig.states(), ["a.csv: missing", "b.csv: missing", "c.csv: loaded"], "{sink_keys}");
    rig.edit_ledger(A_DAY_LATER);
    rig.run().exits(1).says("missing from the sink");
    rig.ingestd(&["status", "job.toml"]).exits(1).says(&lost);
    rig.ingestd(&["reload", "job.toml", "a.csv"]).exits(1).says("with rows of b.csv");
    rig.ingestd(&["reload", "job.toml", "b.csv"]).exits(0);
    assert_eq!(sorted(rig.sink.ids()), all, "{sink_keys}");
    rig.ingestd(&["check", "--connect", "job.toml"]).exits(0);
}

#[test]
fn a_deleted_output_file_is_reported_and_reload_mends_it() {
    for keys in ["", "format = 'xlsx'", "format = 'csv'\npartition_by = 'amount'", "format = 'delta'"] {
        a_deleted_file_is_reported_and_mended(Local, keys);
    }
}

#[test]
#[ignore = "needs the test servers"]
fn a_deleted_output_file_is_mended_on_a_server() {
    a_deleted_file_is_reported_and_mended(Minio, "partition_by = 'amount'");
    a_deleted_file_is_reported_and_mended(Openssh, "");
}

#[test]
fn check_finds_a_missing_file_without_any_state_and_can_be_told_not_to() {
    let rig = with_two_loads(Local, "");
    rig.sink.remove("part-0000000001.parquet");
    rig.lose_state();
    rig.ingestd(&["check", "--connect", "job.toml"]).exits(1).says("with rows of a.csv");
    rig.loads(1, &["b"]);
    rig.configure("", "check_output = false");
    rig.ingestd(&["check", "--connect", "job.toml"]).exits(0);
    rig.loads(0, &["b"]);
}

#[test]
fn after_leaves_a_file_whose_output_has_gone_and_replay_mends_one_that_it_has_removed() {
    let rig = Rig::local("after = 'delete'");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.put("b.csv", &["b"]).crash_when("told the ledger");
    rig.sink.remove("part-0000000001.parquet");
    rig.sink.remove("part-0000000002.parquet");
    rig.loads(1, &[]).says("with rows of a.csv, b.csv");
    assert_eq!(rig.states(), ["a.csv: missing", "b.csv: missing"]);
    rig.does(&["replay", "--version", "1"], 0, &["a"]);
    rig.does(&["reload", "b.csv"], 0, &["a", "b"]);
}

#[test]
fn a_missing_snapshot_is_written_again() {
    for keys in ["", "partition_by = 'amount'", "format = 'delta'"] {
        let rig = Rig::new(Local, Local, "", &format!("mode = 'snapshot'\n{keys}"));
        rig.put("a.csv", &["a"]).loads(0, &["a"]);
        let remove =
            || rig.sink.paths().iter().filter(|path| path.ends_with(".parquet")).for_each(|path| rig.sink.remove(path));
        remove();
        rig.ingestd(&["check", "--connect", "job.toml"]).exits(1).says("of the snapshot is missing");
        rig.loads(0, &["a"]).says("is written again");
        assert_eq!(rig.loads(0, &["a"]).json()["files_loaded"], 0);
        remove();
        rig.source.remove("a.csv");
        rig.run().exits(1).says("of the snapshot is missing");
    }
}

#[test]
fn rejects_that_show_hidden_values_never_pass_through_the_sink() {
    for format in ["parquet", "delta"] {
        for point in 1.. {
            let keys = "[read]\nmax_bad_rows = 1\nother_columns = 'drop'\n[columns]\nid = 'text'";
            let rig = Rig::new(Local, Local, keys, &format!("format = '{format}'"));
            rig.source.write("a.csv", "id,card\na,1\nb,4111,extra\n");
            let crashed = rig.crash_at(point).is_some();
            let shows_card =
                |(_, content): &(String, bytes::Bytes)| String::from_utf8_lossy(content).contains("4111,extra");
            assert!(!rig.sink.backup().iter().any(shows_card), "{format} at {point}");
            rig.loads(0, &["a"]);
            let spool = super::rig::Place::at(&rig.path("state/spool")).backup();
            let rejects: Vec<_> = spool.iter().filter(|file| shows_card(file)).map(|(path, _)| path).collect();
            assert!(matches!(rejects[..], [only] if only.ends_with(".jsonl")), "{format} at {point}: {rejects:?}");
            if !crashed {
                break;
            }
        }
    }
}

#[test]
#[ignore = "needs the test servers"]
fn a_databases_refusal_shows_no_value_of_a_job_that_hides_some() {
    let rig = Rig::new(Local, Server::Postgres, "[transform]\nrecipe = 'drop :amount'", "");
    rig.sql().run("CREATE TABLE orders (id text UNIQUE)");
    let run = rig.put("a.csv", &["marker", "marker"]).loads(1, &[]).says("the table turns down its rows");
    assert!(!run.stdout.contains("marker") && !run.stderr.contains("marker"));
}
