//! Daemons that split jobs.

use std::collections::BTreeSet;

use super::{Cluster, Node, query};
use crate::delivery::receiver::Receiver;
use crate::delivery::rig::{Rig, bad_csv, csv, eventually};
use crate::servers::Server;

fn schedule(cluster: &Cluster, schedule: &str) {
    let job = std::fs::read_to_string(cluster.path("job.toml")).unwrap();
    cluster.write("job.toml", format!("schedule = '{schedule}'\n{job}"));
}

#[test]
#[ignore = "needs the test servers"]
fn a_schedule_fires_once_and_an_alert_is_sent_once() {
    let (cluster, hook) = (Cluster::new(Rig::new(Server::Mlsd, Server::Local, "", "")), Receiver::start());
    cluster.source.write("bad.csv", bad_csv(&["x"]));
    cluster.set(&hook.table());
    schedule(&cluster, "* * * * * *");
    cluster.ask("one", &["status"]);
    cluster.sql(
        "CREATE TABLE fired (second bigint);
         CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN INSERT INTO fired VALUES (NEW.began / 1000); RETURN NEW; END';
         CREATE TRIGGER fire AFTER UPDATE ON polls FOR EACH ROW WHEN (OLD.began <> NEW.began) EXECUTE FUNCTION fire()",
    );
    let _nodes = ["one", "two", "three"].map(|node| cluster.serve(node));
    eventually(|| cluster.sql("SELECT second FROM fired").len() >= 6 && !hook.heard().is_empty());
    let fired = cluster.sql("SELECT second FROM fired");
    assert_eq!(BTreeSet::from_iter(&fired).len(), fired.len(), "{fired:?}");
    assert_eq!(hook.heard(), ["held firing"]);
}

#[test]
#[ignore = "needs the test servers"]
fn the_poll_of_a_dead_node_is_finished_by_another_before_its_next_time() {
    let cluster = Cluster::new(Rig::local("after = 'delete'"));
    schedule(&cluster, "0 0 1 1 *");
    let ids = cluster.with_backlog(0);
    let doomed = cluster.start("one", &["serve", ".", "--listen", "127.0.0.1:0"], "ready to commit");
    // An interval would run at the start, and a file's arrival would wake both.
    eventually(|| doomed.log().contains("serving"));
    cluster.put("late.csv", &["late"]);
    cluster
        .sql("INSERT INTO polls (job, due) SELECT id, 0 FROM jobs ON CONFLICT (job) DO UPDATE SET asked = 1, due = 0");
    eventually(|| doomed.log().contains("frozen"));
    drop(doomed);
    let _other = cluster.serve("two");
    eventually(|| cluster.source.paths().is_empty());
    assert_eq!(cluster.ids(), [&*ids[0], "late"]);
}

#[test]
#[ignore = "needs the test servers"]
fn many_jobs_spread_over_the_nodes_on_a_few_connections() {
    let (server, name) = (Server::Postgres.database(), format!("t{:x}", fastrand::u64(..)));
    // Each node has two for work and one for leases, and may open one more to look for a frozen node.
    query(&server, &format!("CREATE ROLE {name} LOGIN PASSWORD 'limited' CONNECTION LIMIT 8")).unwrap();
    query(&server, &format!("CREATE SCHEMA {name} AUTHORIZATION {name}")).unwrap();
    let database = server.with("user", &*name).with("password", "limited");
    let cluster = Cluster { rig: Rig::local(""), database, schema: name };
    cluster.set("connections = 2");
    cluster.deliver("a.csv", csv(&["a"]));
    for job in 0..100 {
        let text = format!("[source]\nurl = '../in'\nsettle = '0s'\n[sink]\nurl = '../out/{job}'\nformat = 'jsonl'");
        cluster.write(&format!("jobs/{job}.toml"), text);
    }
    let nodes = ["one", "two"].map(|node| cluster.serve(node));
    let loads = || nodes.each_ref().map(|node| node.log().matches("loaded 1 row").count());
    eventually(|| loads().iter().sum::<usize>() == 100);
    let logs = nodes.each_ref().map(Node::log).concat();
    assert!(loads().iter().all(|count| *count > 0) && !logs.contains("too many connections"), "{logs}");
    assert!((0..100).all(|job| cluster.json_lines(&format!("out/{job}")).len() == 1));
}
