//! Nodes that are frozen at the worst moments, and races for a load's number.

use super::Cluster;
use crate::delivery::rig::{Rig, bad_csv, eventually};
use crate::servers::Server::{Local, Minio, Mlsd};

#[test]
#[ignore = "needs the test servers"]
fn a_frozen_node_blocks_nobody_and_adds_nothing_when_it_wakes() {
    let check = |point: &str| {
        let cluster = Cluster::new(Rig::new(Local, Minio, "", ""));
        let ids = cluster.with_backlog(40);
        let frozen = cluster.frozen_run("frozen", point);
        cluster.ask("other", &["run"]).exits(0);
        assert_eq!(cluster.ids(), ids, "{point}");
        let paths = cluster.sink.paths();
        assert!(!paths.iter().any(|path| path.starts_with("_staging")), "{point}: {paths:?}");
        frozen.thaw().exits(1);
        assert_eq!(cluster.sink.paths(), paths, "{point}");
        assert_eq!(cluster.ask("other", &["status"]).json()["error"], serde_json::Value::Null, "{point}");
    };
    let points = ["staged a claimed batch", "ready to commit", "created the load record", "in a ledger transaction"];
    std::thread::scope(|scope| points.into_iter().for_each(|point| drop(scope.spawn(move || check(point)))));
}

#[test]
#[ignore = "needs the test servers"]
fn a_frozen_snapshot_does_not_replace_a_newer_one() {
    let cluster = Cluster::new(Rig::new(Local, Mlsd, "", "mode = 'snapshot'"));
    cluster.put("a.csv", &["old"]);
    let frozen = cluster.frozen_run("frozen", "ready to commit");
    cluster.put("a.csv", &["newer"]);
    cluster.ask("other", &["run"]).exits(0);
    frozen.thaw().exits(1);
    assert_eq!(cluster.ids(), ["newer"]);
}

/// The first node has staged its batch, and keeps its lease while `meanwhile` happens.
fn race(cluster: &Cluster, meanwhile: impl FnOnce()) -> String {
    cluster.set("lease = '30s'");
    let slow = cluster.frozen_run("slow", "staged a claimed batch");
    meanwhile();
    slow.thaw().stderr
}

fn help_with_the_rest(cluster: &Cluster) -> super::Node {
    let helper = cluster.start("helper", &["run", "job.toml"], "");
    eventually(|| helper.log().contains("waiting for another run"));
    helper
}

#[test]
#[ignore = "needs the test servers"]
fn a_staged_batch_outlasts_the_loads_of_others_and_is_not_fetched_again() {
    let cluster = Cluster::new(Rig::local(""));
    let (ids, mut helper) = (cluster.with_backlog(40), None);
    cluster.source.write("late.csv", bad_csv(&["x"]));
    let log = race(&cluster, || {
        helper = Some(help_with_the_rest(&cluster));
        assert_eq!(cluster.ids().len(), 25);
        ids[1..17].iter().for_each(|id| cluster.source.remove(&format!("{id}.csv")));
    });
    assert!(!log.contains("staging again") && log.contains("late.csv"), "{log}");
    helper.unwrap().finish().exits(1);
    assert_eq!(cluster.ids(), ids);
}

#[test]
#[ignore = "needs the test servers"]
fn the_loser_of_a_race_drops_only_what_overlaps() {
    let cluster = Cluster::new(Rig::local(""));
    let ids = cluster.with_backlog(40);
    let log = race(&cluster, || {
        // A writer with a ledger of its own knows of no claims, and sweeps.
        cluster.configure("match = 'f0000[1-5].csv'", "");
        cluster.run().exits(0);
        ids[1..17].iter().for_each(|id| cluster.source.remove(&format!("{id}.csv")));
    });
    assert!(log.contains("staging again, without 5 files"), "{log}");
    assert_eq!(cluster.ids(), ids);
}

#[test]
#[ignore = "needs the test servers"]
fn a_staged_batch_follows_the_columns_and_twins_that_another_node_has_loaded() {
    let cluster = Cluster::new(Rig::new(Local, Local, "duplicates = 'skip'\nkeep_versions = 100", "format = 'jsonl'"));
    let (mut ids, mut helper) = (cluster.with_backlog(40), None);
    cluster.put("twin.csv", &["f00001"]).source.write("wide.csv", "id,amount,new\nwide,1.5,x\n");
    race(&cluster, || helper = Some(help_with_the_rest(&cluster)));
    helper.unwrap().finish().exits(0);
    ids.push("wide".into());
    assert_eq!(cluster.ids(), ids);
    let last = cluster.sink.read(cluster.sink.paths().last().unwrap());
    assert!(last.starts_with(br#"{"id":"f00002","amount":1.0,"new":null}"#), "{last:?}");
    assert_eq!(cluster.sql("SELECT count(DISTINCT url) FROM versions"), ["43"]);
}

#[test]
#[ignore = "needs the test servers"]
fn work_whose_order_matters_is_not_shared() {
    let identity = "match = '(?<id>.*)'\nidentity = ['id']";
    let rigs = [Rig::local(identity), Rig::new(Local, Mlsd, "", ""), Rig::new(Local, Local, "", "mode = 'snapshot'")];
    for (rig, is_first_load) in rigs.into_iter().map(|rig| (rig, false)).chain([(Rig::local(""), true)]) {
        let cluster = Cluster::new(rig);
        let ids = if is_first_load { cluster.put_many(0..40) } else { cluster.with_backlog(40) };
        cluster.set("lease = '30s'");
        let node = cluster.frozen_run("one", "ready to commit");
        assert_eq!(cluster.sql("SELECT count(*) FROM rounds"), ["0"]);
        node.thaw().exits(0);
        assert_eq!(cluster.sink.ids(), ids);
    }
}
