//! What every sink promises. A new sink is one more line in the list at the end.

use crate::delivery::rig::{Background, RUN, Rig, bad_csv, numbered, sorted};
use crate::servers::Server::{self, Local};

/// Where it is, and its own keys.
type Sink = (Server, &'static str);

fn rig((server, keys): Sink, source_keys: &str, sink_keys: &str) -> Rig {
    Rig::new(Local, server, source_keys, &format!("{keys}\n{sink_keys}"))
}

#[track_caller]
fn has(rig: &Rig, command: &[&str], code: i32, ids: &[&str]) {
    let run = rig.ingestd(&[&[command[0], "job.toml"], &command[1..]].concat()).exits(code);
    assert_eq!(sorted(rig.sink.ids()), ids, "{}", run.stderr);
}

fn loads_once_and_whole(sink: Sink) {
    let rig = rig(sink, "[read]\nmax_bad_rows = 1", "");
    has(&rig, &["check", "--connect"], 0, &[]);
    rig.put("a.csv", &["a1", "a2"]).put("none.csv", &[""; 0]);
    rig.source.write("b.csv", bad_csv(&["b"]));
    rig.source.write("held.csv", bad_csv(&["held"]) + "worse,1,extra\n");
    has(&rig, &["preview"], 1, &[]);
    has(&rig, &["run"], 1, &["a1", "a2", "b"]);
    assert_eq!(rig.sink.rejects().iter().map(|reject| &reject["line"]).collect::<Vec<_>>(), [3]);

    rig.lose_state();
    rig.source.write("held.csv", "id,amount,note\nc,1.5,new\n");
    has(&rig, &["run"], 0, &["a1", "a2", "b", "c"]);
    has(&rig, &["status"], 0, &["a1", "a2", "b", "c"]);
    assert_eq!(rig.sink.rejects().len(), 1);
}

fn replaces_unloads_and_reloads(sink: Sink) {
    let rig = rig(sink, "on_change = 'replace'", "");
    rig.put("a.csv", &["a"]).put("b.csv", &["b1", "b2"]).put("c.csv", &["c"]).run().exits(0);
    rig.put("b.csv", &["b3"]).put("d.csv", &["d"]);
    has(&rig, &["run"], 0, &["a", "b3", "c", "d"]);
    rig.lose_state();
    has(&rig, &["unload", "a.csv"], 0, &["b3", "c", "d"]);
    has(&rig, &["run"], 0, &["b3", "c", "d"]);
    has(&rig, &["reload", "a.csv", "c.csv"], 0, &["a", "b3", "c", "d"]);
}

fn snapshots_follow_the_source(sink: Sink) {
    let rig = rig(sink, "", "mode = 'snapshot'");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).run().exits(0);
    rig.source.remove("a.csv");
    rig.source.write("c.csv", bad_csv(&["c"]));
    has(&rig, &["run"], 1, &["a", "b"]);
    rig.put("c.csv", &["c"]);
    has(&rig, &["run"], 0, &["b", "c"]);
}

fn racing_writers_load_once(sink: Sink) {
    let (rig, mut all) = (rig(sink, "", ""), Vec::new());
    for round in ["a", "b"] {
        all.extend(numbered(round, 300));
        rig.put(&format!("{round}.csv"), &numbered(round, 300));
        let start = |state: &str| {
            let mut command = std::process::Command::new(rig.command(&[]).get_program());
            Background::start(command.current_dir(rig.path("")).args(RUN).args(["--state", state]))
        };
        for writer in ["one", "two", "three"].map(start) {
            writer.finish().exits(0);
        }
        assert!(sorted(rig.sink.ids()) == sorted(all.clone()));
    }
}

macro_rules! contract {
    ($($(#[$needs:meta])? $name:ident: $server:ident $keys:literal,)+) => {
        $(mod $name {
            const SINK: super::Sink = (super::Server::$server, $keys);
            contract!(@tests [$($needs)?] loads_once_and_whole replaces_unloads_and_reloads snapshots_follow_the_source racing_writers_load_once);
        })+
    };
    (@tests $needs:tt $($test:ident)+) => {
        $(contract!(@test $needs $test);)+
    };
    (@test [$($needs:meta)?] $test:ident) => {
        #[test]
        $(#[$needs])?
        fn $test() {
            super::$test(SINK);
        }
    };
}

contract! {
    parquet: Local "",
    csv: Local "format = 'csv'",
    jsonl: Local "format = 'jsonl'",
    partitions: Local "partition_by = 'amount'",
    delta: Local "format = 'delta'",
    xlsx: Local "format = 'xlsx'",
    sqlite: Sqlite "",
    #[ignore = "needs the test servers"] s3: Minio "",
    #[ignore = "needs the test servers"] postgres: Postgres "",
    #[ignore = "needs the test servers"] mariadb: Mariadb "",
    #[ignore = "needs the test servers"] mysql: Mysql "",
}
