//! `[on_load]` on a shared ledger.

use serde_json::{Value, json};

use super::Cluster;
use crate::delivery::events::{RECORD, each, events};
use crate::delivery::rig::{RUN, Rig, eventually};

#[test]
#[ignore = "needs the test servers"]
fn another_node_delivers_the_event_of_one_that_died() {
    let cluster = Cluster::new(Rig::local(RECORD));
    for (number, point) in ["published the load", "ready to deliver an event", "delivered an event"].iter().enumerate()
    {
        cluster.put_many(number..number + 1);
        let died = cluster.on_node("first", &RUN).env("INGESTD_CRASH_AT", point).output().unwrap();
        assert_eq!(died.status.code(), None);
        cluster.ask("second", &["run"]).exits(0);
    }
    let events = events(&cluster);
    assert_eq!(each(&events, "load"), json!([1, 2, 3, 3]));
    assert_eq!(events[2], events[3]);
    let history = cluster.ask("second", &["history"]).json();
    assert_eq!(each(history["runs"].as_array().unwrap(), "rows"), json!([1, 1, 1]));
}

#[test]
#[ignore = "needs the test servers"]
fn daemons_that_share_a_backlog_deliver_each_loads_event_in_order() {
    let cluster = Cluster::new(Rig::local(RECORD));
    let ids = cluster.with_backlog(200);
    let _nodes = ["a", "b", "c"].map(|node| cluster.serve(node));
    let is_done = "SELECT sum(rows) = 201 AND NOT EXISTS (SELECT 1 FROM events) FROM deliveries";
    eventually(|| cluster.sql(is_done) == ["t"]);
    let mut events = events(&cluster);
    // A node that stalls for a whole lease may repeat one.
    events.dedup();
    assert_eq!(each(&events, "load"), Value::from_iter(1..=events.len()));
    assert_eq!(events.iter().map(|event| event["rows"].as_u64().unwrap()).sum::<u64>(), 201);
    assert_eq!(cluster.ids(), ids);
}
