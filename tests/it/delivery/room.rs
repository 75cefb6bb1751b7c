//! One file or one mistake does not stop the rest.

use super::rig::{Place, Rig, bad_csv, numbered};
use crate::servers::Server::{Local, Openssh};

fn spooled(rig: &Rig) -> Vec<String> {
    Place::at(&rig.path("state/spool")).paths()
}

#[test]
fn a_copy_that_does_not_fit_the_spool_leaves_nothing_there_and_the_other_files_load() {
    let large = numbered("large", 200_000);
    for (keys, content) in [("", bad_csv(&large)), ("keep_versions = 5", super::rig::csv(&large))] {
        let rig = Rig::local(keys);
        rig.source.write("a.csv", content);
        let run = rig.put("b.csv", &["b"]).with_room_for(2000, &["run"]).exits(1);
        assert_eq!(run.says("could be kept in the spool").json()["failed"][0]["file"], "a.csv");
        assert_eq!(rig.sink.ids(), ["b"]);
        assert!(spooled(&rig).iter().all(|path| rig.path("state/spool").join(path).metadata().unwrap().len() < 1000));
        rig.run();
        assert!(rig.list("versions").iter().any(|version| version["file"] == "a.csv"));
    }
}

#[test]
fn after_goes_on_past_a_file_that_does_not_fit_the_spool() {
    let rig = Rig::local("after = 'delete'");
    rig.source.write("a.csv", super::rig::csv(&["same"; 500_000]));
    rig.put("b.csv", &["b"]).with_room_for(2000, &["run"]).exits(1).says("keep_deleted");
    assert_eq!((rig.source.paths().len(), spooled(&rig).len()), (1, 2));
    rig.run().exits(0);
    assert_eq!((rig.source.paths().len(), rig.sink.ids().len()), (0, 500_001));
}

#[test]
#[ignore = "needs the test servers"]
fn a_remote_file_that_is_too_large_fails_alone_and_can_be_skipped() {
    // The first is larger than any disk here, and the second meets the limit only as it is written.
    for size in [1 << 43, 9 << 20] {
        let rig = Rig::new(Openssh, Local, "", "");
        rig.put("b.csv", &["b"]);
        std::fs::File::create(rig.source.folder.disk().join("a.csv")).unwrap().set_len(size).unwrap();
        let run = rig.with_room_for(2000, &["run"]).exits(1).says("a.csv: it cannot be downloaded");
        assert_eq!((run.stderr.contains("no room"), rig.sink.ids()), (size > 1 << 30, vec!["b".into()]));
        rig.with_room_for(2000, &["skip", "a.csv"]).exits(0);
        rig.loads(0, &["b"]);
    }
}

#[test]
fn a_broken_job_file_keeps_only_the_files_that_it_may_need() {
    let rig = Rig::local("after = 'delete'");
    rig.write("broken.toml", "[source]\nurl = 'elsewhere'\n[sink]\nulr = 'out'");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    assert_eq!(rig.source.paths().len(), 0);
    rig.write("broken.toml", format!("[source]\nurl = '{}'\n[sink]\nulr = 'out'", rig.source.folder.url));
    rig.put("b.csv", &["b"]).loads(0, &["a", "b"]).says("b.csv: stays until job broken.toml");
    assert_eq!(rig.source.paths(), ["b.csv"]);
}

#[test]
fn a_broken_job_file_whose_source_cannot_be_told_keeps_every_file() {
    for text in ["[sorce]\nurl = 'in'", "[from]\nurl = 'in'\n[sink]\nurl = 'o2'", "[sour", ""] {
        let rig = Rig::local("after = 'delete'");
        rig.write("broken.toml", text);
        rig.put("a.csv", &["a"]).loads(0, &["a"]).says("a.csv: stays until job broken.toml");
        rig.write("broken.toml", "[package]\nname = 'no job'");
        rig.loads(0, &["a"]);
        assert_eq!(rig.source.paths().len(), 0, "{text}");
    }
}

#[test]
fn a_clock_that_has_been_set_back_prunes_nothing_then_or_later() {
    let rig = Rig::local("after = 'delete'");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.edit_ledger(
        "UPDATE versions SET version = json_set(version, '$.kept_at', '2999-01-01T00:00:00Z');
         UPDATE jobs SET state = json_set(state, '$.last_run.at', '2999-01-01T00:00:00Z')",
    );
    rig.put("b.csv", &["b"]).loads(0, &["a", "b"]);
    let kept_at: Vec<_> = rig.list("versions").iter().map(|version| version["kept_at"].clone()).collect();
    assert_eq!(kept_at, ["2999-01-01T00:00:00Z"; 2]);
}
