//! Commands on a shared ledger, and the move to one.

use super::{Cluster, query};
use crate::delivery::rig::{Rig, bad_csv, csv, job};
use crate::project::{Run, json_lines};
use crate::servers::Server;

#[test]
#[ignore = "needs the test servers"]
fn each_command_sees_what_another_node_did() {
    let keys = "match = '(?<shop>[a-z]+)[0-9]?\\.csv'\nidentity = ['shop']\nkeep_versions = 5\nduplicates = 'skip'";
    let cluster = Cluster::new(Rig::local(&format!("{keys}\n[expect]\nby = '0 7 * * *'")));
    let large = format!("id,amount\n{}x\0,1,extra\n", "held,1\n".repeat(200_000));
    cluster.put("a1.csv", &["a1"]).put("b.csv", &["b"]).put("twin.csv", &["b"]).source.write("bad.csv", large.clone());
    assert_eq!(cluster.ask("one", &["run"]).exits(1).json()["files_held"], 1);
    cluster.put("a2.csv", &["a2"]).source.write("bad.csv", bad_csv(&["x"]));
    cluster.ask("two", &["run"]).exits(1);
    cluster.ask("three", &["unload", "b.csv"]).exits(0);
    assert_eq!(cluster.ids(), ["a2"]);
    let status = cluster.ask("one", &["status"]).json();
    assert!(status["files_loaded"] == 1 && status["files_held"] == 1, "{status}");

    // The overwritten copy was made by a node whose disk is gone.
    std::fs::remove_dir_all(cluster.path("one")).unwrap();
    let versions = json_lines(&cluster.ask("two", &["versions"]).stdout);
    let kept = versions.iter().find(|version| version["size"] == large.len()).unwrap()["version"].to_string();
    cluster.source.remove("bad.csv");
    cluster.configure(&format!("{keys}\n[read]\nmax_bad_rows = 1"), "");
    assert_eq!(cluster.ask("three", &["replay", "--version", &kept]).exits(0).json()["rows"], 200_000);
}

#[test]
#[ignore = "needs the test servers"]
fn nodes_that_start_together_make_the_tables_once_and_load_once() {
    let cluster = Cluster::new(Rig::local(""));
    let ids = cluster.put_many(0..40);
    let nodes: Vec<_> = (0..6).map(|node| cluster.start(&format!("n{node}"), &["run", "job.toml"], "")).collect();
    nodes.into_iter().for_each(|node| drop(node.finish().exits(0)));
    assert_eq!(cluster.sink.ids(), ids);
    assert_eq!(cluster.sql("SELECT last_load FROM sinks"), ["1"]);
    cluster.sql("UPDATE ingestd_format SET format = 99");
    cluster.ask("late", &["run"]).exits(1).says("newer ingestd");
}

#[test]
#[ignore = "needs the test servers"]
fn a_lost_ledger_is_restored_from_the_sink() {
    let cluster = Cluster::new(Rig::local(""));
    let ids = cluster.with_backlog(40);
    cluster.ask("one", &["run"]).exits(0);
    cluster.sql(&format!("DROP SCHEMA {} CASCADE", cluster.schema));
    assert_eq!(cluster.ask("two", &["run"]).exits(0).json()["files_loaded"], 0);
    assert_eq!(cluster.sink.ids(), ids);
}

#[test]
#[ignore = "needs the test servers"]
fn a_state_folder_moves_whole_and_once_and_overwrites_nothing() {
    let rig = Rig::local("[expect]\nby = '0 7 * * *'");
    rig.put("a.csv", &["a"]).put("skipped.csv", &["s"]).source.write("bad.csv", bad_csv(&["x"]));
    rig.does(&["skip", "skipped.csv"], 0, &[]);
    rig.loads(1, &["a"]);
    let before = [rig.list("files"), rig.list("versions")];
    let cluster = Cluster::new(rig);
    let move_state = || Run::from(cluster.on_node("one", &["move-state", "state", "--json"]).output().unwrap());
    cluster.ask("one", &["status"]);
    let moved = move_state().exits(0).json();
    assert!(moved["rows"]["deliveries"] == 1 && moved["rows"]["runs"] == 1 && moved["spool_files"] == 2, "{moved}");
    assert_eq!(["files", "versions"].map(|command| json_lines(&cluster.ask("two", &[command]).stdout)), before);
    assert_eq!(cluster.sql("SELECT encode(bytes, 'escape') FROM spool WHERE path LIKE '%.data'"), [bad_csv(&["x"])]);

    cluster.put("b.csv", &["b"]);
    cluster
        .write("other.toml", "[source]\nurl = 'in'\nsettle = '0s'\n[sink]\nurl = 'other'")
        .deliver("c.csv", csv(&["c"]));
    Run::from(cluster.on_node("two", &["run", "other.toml"]).output().unwrap()).exits(0);
    cluster.ask("two", &["run"]).exits(1);
    assert_eq!(move_state().exits(0).json()["repeated"], true);
    cluster.loads(1, &["a", "b"]);
    move_state().exits(1).says("never overwritten");
}

#[test]
#[ignore = "needs the test servers"]
fn the_server_is_verified_and_no_password_is_shown() {
    let (rig, server, name) = (Rig::local(""), Server::Postgres.database(), format!("t{:x}", fastrand::u64(..)));
    query(&server, &format!("CREATE DATABASE {name}")).unwrap();
    let (password, ca) = (server.key("password").unwrap(), Server::Postgres.home().join("ca.pem"));
    let address = server.url.trim_start_matches("postgres://").replace("postgres", &name);
    let url = |password: &str, options: &str| format!("postgres://ingestd:{password}@{address}?{options}");
    let cluster = Cluster::new(rig);
    cluster.put("a.csv", &["a"]).write("ingestd.toml", "state = { env = 'LEDGER' }");
    let trusted = format!("sslrootcert={}", ca.display());
    for (url, code, words) in [
        (url(password, "sslmode=verify-full"), 1, "no verified TLS"),
        (url("hunter2", &trusted), 1, "password authentication failed"),
        (url("12/hunter2", ""), 1, "the URL is not valid"),
        (url(password, &trusted), 0, "job"),
    ] {
        let by_reference =
            Run::from(cluster.on_node("one", &["run", "job.toml", "-v"]).env("LEDGER", &url).output().unwrap());
        let by_flag = cluster.ask("two", &["run", "-v", "--state", &url]);
        assert_eq!(by_flag.code == Some(0), code == 0);
        for run in [by_reference.exits(code), by_flag] {
            let run = run.says(words);
            assert!(
                ![password, "hunter2"].iter().any(|secret| (run.stdout.clone() + run.stderr.as_str()).contains(secret))
            );
        }
    }
    assert_eq!(cluster.ids(), ["a"]);
}

#[test]
#[ignore = "needs the test servers"]
fn the_rejects_of_a_table_are_kept_in_the_ledger() {
    let cluster = Cluster::new(Rig::local(""));
    let table = cluster.database.clone().with("table", format!("{}_orders", cluster.schema));
    cluster.write("job.toml", job(&cluster.source.folder, &table, "[read]\nmax_bad_rows = 1", ""));
    cluster.source.write("a.csv", bad_csv(&["a"]));
    cluster.ask("one", &["run"]).exits(0).says("in the ledger's spool");
    let kept = cluster.sql("SELECT convert_from(string_agg(bytes, '' ORDER BY start), 'UTF8') FROM spool");
    assert!(kept[0].contains("bad,1,extra"), "{kept:?}");
}

#[test]
fn a_mistyped_url_is_refused_without_its_password() {
    let rig = Rig::local("");
    for url in ["postgres:/me:hunter2@db/a", "mysql://me:hunter2@db/a", "postgres://db/a?password=hunter2&x=1"] {
        let run = rig.write("ingestd.toml", format!("state = '{url}'")).run().exits(78).says("`state`");
        assert!(!run.stdout.contains("hunter2") && !run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}
