//! A snapshot's cost follows what has changed.

use serde_json::Value;

use super::rig::{Rig, sorted};
use crate::servers::Server::{Local, Minio, Sqlite};

const SNAPSHOT: &str = "mode = 'snapshot'";

fn has(rig: &Rig, ids: &str) {
    rig.run().exits(0);
    assert_eq!(sorted(rig.sink.ids()).join(" "), ids);
    assert_eq!(rig.ingestd(&["status", "job.toml", "--json"]).json()["rows"], ids.split(' ').count());
}

#[test]
fn a_record_names_only_the_files_that_have_changed() {
    for (sink, format) in [(Local, ""), (Local, "partition_by = 'amount'"), (Local, "format = 'delta'"), (Sqlite, "")] {
        let rig = Rig::new(Local, sink, "", &format!("{SNAPSHOT}\n{format}"));
        rig.put("a.csv", &["a"]).put("b.csv", &["b"]).put("c.csv", &["c"]);
        has(&rig, "a b c");
        rig.put("b.csv", &["b1", "b2"]);
        has(&rig, "a b1 b2 c");
        if sink == Local {
            let record: Value = serde_json::from_slice(&rig.sink.read("_loads/0000000002.json")).unwrap();
            assert_eq!(record["added"].as_array().unwrap().len(), 1);
        }
        rig.source.remove("a.csv");
        has(&rig, "b1 b2 c");
        rig.lose_state();
        assert_eq!(rig.run().exits(0).json()["files_loaded"], 0);
        assert_eq!(rig.states(), ["b.csv: loaded", "c.csv: loaded"]);
        rig.put("a.csv", &["a"]);
        has(&rig, "a b1 b2 c");
    }
}

#[test]
#[ignore = "needs the test servers"]
fn unchanged_files_are_read_from_their_copies_unless_those_are_damaged() {
    let rig = Rig::new(Minio, Local, "", SNAPSHOT);
    let copies = || {
        let folder = std::fs::read_dir(rig.path("state/snapshots")).unwrap().next().unwrap().unwrap().path();
        let files = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
        Vec::from_iter(files.map(|file| (file.path(), file.metadata().unwrap().modified().unwrap())))
    };
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).put("c.csv", &["c"]);
    has(&rig, "a b c");
    let before = copies();
    rig.put("b.csv", &["b2"]);
    has(&rig, "a b2 c");
    // A download would have written its copy again.
    assert_eq!((copies().len(), copies().iter().filter(|copy| before.contains(copy)).count()), (3, 2));
    copies().iter().for_each(|(path, _)| std::fs::write(path, "id,amount\nx,1\n").unwrap());
    rig.put("d.csv", &["d"]);
    has(&rig, "a b2 c d");
}
