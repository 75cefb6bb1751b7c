//! Servers that remove a file once it has been downloaded.

use super::rig::{Place, Rig, bad_csv, numbered};
use crate::servers::Server::{self, Asyncssh, Local, Mlsd};

/// With the start of the names that each treats so.
const MAILBOXES: [(Server, &str); 3] = [(Asyncssh, "mailbox"), (Asyncssh, "mailbox-early"), (Mlsd, "once")];

fn downloads(rig: &Rig) -> Vec<String> {
    Place::at(&rig.path("state/spool/mailbox")).paths()
}

#[test]
#[ignore = "needs the test servers"]
fn a_download_outlives_a_crash_at_any_step() {
    for (server, name) in MAILBOXES {
        for point in 1.. {
            let rig = Rig::new(server, Local, "", "");
            let crashed = rig.put(&format!("{name}.csv"), &["a"]).crash_at(point).is_some();
            assert_eq!(rig.source.paths().len(), 0);
            rig.loads(0, &["a"]);
            assert_eq!((downloads(&rig).len(), rig.list("versions").len()), (0, 1), "{name} at {point}");
            if !crashed {
                break;
            }
        }
    }
}

#[test]
#[ignore = "needs the test servers"]
fn downloads_outlive_a_sink_that_fails_and_a_lost_ledger() {
    let rig = Rig::new(Asyncssh, Local, "after = 'delete'", "");
    (0..40).for_each(|number| _ = rig.put(&format!("mailbox{number}.csv"), &[number.to_string()]));
    rig.put("mailbox-large.csv", &numbered("large", 700_000));
    rig.sink.write("_staging", "a file where a folder belongs");
    rig.run().exits(1);
    rig.sink.remove("_staging");
    std::fs::remove_file(rig.path("state/ledger.sqlite")).unwrap();
    rig.run().exits(0);
    assert_eq!((rig.sink.ids().len(), downloads(&rig).len(), rig.source.paths().len()), (700_040, 0, 0));
}

#[test]
#[ignore = "needs the test servers"]
fn a_file_that_preview_has_read_still_loads() {
    let rig = Rig::new(Asyncssh, Local, "", "");
    rig.put("mailbox.csv", &["a"]);
    for _ in 0..2 {
        rig.ingestd(&["preview", "job.toml"]).exits(0).says("amount");
    }
    rig.loads(0, &["a"]);
}

#[test]
#[ignore = "needs the test servers"]
fn a_held_download_stays_held_until_the_job_or_the_file_is_mended() {
    let rig = Rig::new(Asyncssh, Local, "", "");
    rig.source.write("mailbox-a.csv", bad_csv(&["a"]));
    rig.source.write("mailbox-b.csv", bad_csv(&["b"]));
    rig.loads(1, &[]);
    assert_eq!(rig.loads(1, &[]).json()["files_held"], 2);
    rig.put("mailbox-a.csv", &["mended"]).loads(1, &["mended"]);
    rig.configure("[read]\nmax_bad_rows = 1", "");
    rig.loads(0, &["mended", "b"]);
    assert_eq!(rig.states(), ["mailbox-a.csv: kept", "mailbox-b.csv: loaded"]);
    assert_eq!(downloads(&rig).len(), 0);
}
