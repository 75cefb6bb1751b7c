//! Kills the binary at every durable step of loads into partitions, Delta tables and workbooks.

use std::collections::BTreeSet;

use super::rig::{Rig, numbered, sorted, spread_csv};
use crate::servers::Server::{self, Local, Minio};

const PARTITIONS: &str = "partition_by = 'amount'\n";
const DELTA: &str = "format = 'delta'\npartition_by = 'amount'\n";

/// A sink with one load and a second one due, and its ids before and after that.
fn scene(server: Server, sink_keys: &str) -> (Rig, [Vec<String>; 2]) {
    let source_keys = if sink_keys.contains("snapshot") { "" } else { "on_change = 'replace'" };
    let rig = Rig::new(Local, server, source_keys, sink_keys);
    let (kept, old, new) = (numbered("kept", 1), numbered("old", 3), numbered("new", 1));
    rig.source.write("a.csv", spread_csv(&kept));
    rig.source.write("b.csv", spread_csv(&old));
    rig.run().exits(0);
    rig.source.write("b.csv", spread_csv(&new));
    (rig, [old, new].map(|ids| sorted([kept.clone(), ids].concat())))
}

fn crash_at_every_step(server: Server, sink_keys: &str) -> BTreeSet<String> {
    let mut steps = BTreeSet::new();
    for point in 1.. {
        let (rig, states) = scene(server, sink_keys);
        let Some(step) = rig.crash_at(point) else { break };
        let (moment, ids) = (format!("{sink_keys}step {point} ({step})"), sorted(rig.sink.ids()));
        // A folder's partitions change one by one, but never show a row twice or lose one that stays.
        assert!(ids.windows(2).all(|pair| pair[0] != pair[1]) && ids.contains(&states[0][0]), "{moment}: {ids:?}");
        assert!(!sink_keys.contains("delta") || states.contains(&ids), "{moment}: {ids:?}");
        rig.crash_at(1 + point % 3);
        if point % 2 == 0 {
            rig.lose_state();
        }
        rig.run().exits(0);
        assert_eq!(sorted(rig.sink.ids()), states[1], "{moment}");
        let paths = rig.sink.paths();
        assert!(!paths.iter().any(|path| path.starts_with("_staging")), "{moment}: {paths:?}");
        if sink_keys.contains("delta") {
            let live = rig.sink.delta_files(&paths);
            let is_stray = |path: &String| path.contains("part-0000000002") && !live.contains(path);
            assert!(!paths.iter().any(is_stray), "{moment}: {paths:?}");
        }
        steps.insert(step);
    }
    steps
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only debug builds have crash points")]
fn every_durable_step_on_a_local_disk() {
    assert!(crash_at_every_step(Local, PARTITIONS).contains("published a file"));
    assert!(crash_at_every_step(Local, &format!("{PARTITIONS}mode = 'snapshot'")).contains("withdrew a file"));
    assert!(crash_at_every_step(Local, "format = 'xlsx'\n").contains("published a file"));
    assert!(crash_at_every_step(Local, DELTA).contains("staged the load record"));
    assert!(crash_at_every_step(Local, &format!("{DELTA}mode = 'snapshot'")).contains("created the log entry"));
}

#[test]
#[ignore = "needs the test servers"]
fn every_durable_step_on_s3() {
    assert!(crash_at_every_step(Minio, PARTITIONS).contains("published a file"));
    assert!(crash_at_every_step(Minio, DELTA).contains("created the log entry"));
}
