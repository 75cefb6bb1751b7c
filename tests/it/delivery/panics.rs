//! A fault of ingestd's own fails the run, and is blamed on no file.

use super::rig::{RUN, Rig, numbered};
use crate::project::Run;
use crate::servers::Server::{self, Local, Minio};

fn fails_the_run(source: Server, point: &str, rows: usize) {
    let rig = Rig::new(source, Local, "", "");
    rig.put("a.csv", &numbered("a", rows));
    let run = Run::from(rig.command(&RUN).env("INGESTD_PANIC_AT", point).output().unwrap()).exits(1);
    assert_eq!(run.says("a fault of its own").json()["files_held"], 0);
    rig.ingestd(&["status", "job.toml"]).exits(1).says(point);
    assert_eq!(rig.run().exits(0).json()["rows"], rows);
}

#[test]
fn a_panic_in_the_sink_fails_the_run() {
    fails_the_run(Local, "staging rows", 1);
    fails_the_run(Local, "staging rows", 200_000);
}

#[test]
#[ignore = "needs the test servers"]
fn a_panic_in_a_download_fails_the_run() {
    fails_the_run(Minio, "fetched a file", 1);
}
