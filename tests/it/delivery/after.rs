//! Deleting and moving what has loaded.

use super::rig::{Rig, bad_csv, csv, eventually};
use crate::servers::Server::{self, Azurite, Gcs, Local, Minio, Mlsd, Openssh, Vsftpd, Windows};

fn only_loaded_bytes_go(server: Server) {
    let rig = Rig::new(server, Local, "after = 'delete'", "");
    rig.put("a.csv", &["a"]).source.write("bad.csv", bad_csv(&["b"]));
    rig.loads(1, &["a"]);
    assert_eq!(rig.source.paths(), ["bad.csv"], "{server:?}");
    let kept: Vec<_> = rig.list("versions").iter().map(|version| version["kept_for"].clone()).collect();
    assert_eq!(kept, ["held", "deleted"], "{server:?}");
    rig.source.remove("bad.csv");

    rig.configure("after = { move = 'done' }\nrecursive = true", "");
    rig.put("sub/c.csv", &["c"]).crash_when("told the ledger");
    rig.put("sub/c.csv", &["overwritten"]).loads(0, &["a", "c", "overwritten"]);
    rig.put("sub/c.csv", &["third"]).loads(0, &["a", "c", "overwritten", "third"]);
    assert_eq!(rig.source.paths(), ["done/sub/c.1.csv", "done/sub/c.csv"], "{server:?}");
    assert_eq!(rig.source.ids(), ["third", "overwritten"], "{server:?}");
}

#[test]
fn only_loaded_bytes_leave_a_local_folder() {
    only_loaded_bytes_go(Local);
}

#[test]
#[ignore = "needs the test servers"]
fn only_loaded_bytes_leave_a_server() {
    [Vsftpd, Mlsd, Windows, Openssh, Minio, Gcs, Azurite].into_iter().for_each(only_loaded_bytes_go);
}

#[test]
fn an_upload_behind_a_claimed_file_keeps_its_marker_and_loads() {
    let rig = Rig::local("after = 'delete'\nready = '${file}.done'");
    rig.put("a.csv", &["first"]).source.write("a.csv.done", "");
    rig.crash_when("claimed a loaded file");
    rig.put("a.csv", &["second"]).source.write("a.csv.done", "");
    rig.loads(0, &["first", "second"]);
    assert_eq!(rig.source.paths(), [""; 0]);
}

#[test]
#[ignore = "needs the test servers"]
fn new_bytes_under_the_size_and_time_of_the_old_are_loaded_before_they_go() {
    let rig = Rig::new(Openssh, Local, "after = 'delete'\nsettle = '1s'", "");
    rig.put("a.csv", &["old"]).crash_when("told the ledger");
    rig.source.rewrite_under_the_same_time("a.csv", &["new"]);
    eventually(|| rig.run().code == Some(0) && rig.source.paths().is_empty());
    assert_eq!(rig.sink.ids(), ["old", "new"]);
}

#[test]
fn a_file_stays_until_its_sibling_job_has_it() {
    let rig = Rig::local("after = 'delete'");
    rig.write(
        "other.toml",
        format!("source = {{ url = '{}', match = 'a.*', settle = '0s' }}\nsink.url = 'out'", rig.source.folder.url),
    );
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
    assert_eq!(rig.source.paths(), ["a.csv"]);
    rig.ingestd(&["files", "job.toml", "--json"]).says("it stays until job other has loaded it");
    assert_eq!(rig.ingestd(&["run", "other.toml", "--json"]).exits(0).json()["rows"], 1);
    rig.loads(0, &["a", "b"]);
    assert_eq!(rig.source.paths(), [""; 0]);
}

#[test]
fn ignored_changes_stay_and_copies_last_as_long_as_asked() {
    let rig = Rig::local("after = 'delete'\non_change = 'ignore'\nkeep_deleted = '0s'");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.put("a.csv", &["changed"]).loads(0, &["a"]);
    assert_eq!(rig.source.read("a.csv"), csv(&["changed"]));
    assert_eq!(rig.list("versions").len(), 0);
}
