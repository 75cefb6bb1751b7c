//! SFTP servers as they are in the field. `scripts/sftp_server.py` takes its quirks from the names of files.

use std::io::Write;

use futures::TryStreamExt;

use super::{assert_fails, everything, paths, put, read};
use crate::servers::Folder;

on_servers!([attributes_may_be_absent_or_extended, statuses_may_be_short_or_of_a_later_version]: asyncssh = Asyncssh);
on_servers!([a_file_that_is_renamed_away_in_mid_read_is_still_checked]: openssh = Openssh);

async fn attributes_may_be_absent_or_extended(folder: Folder) {
    let store = &*folder.open().await;
    let names = ["bare", "bare folder/a", "extended 1", "extended 2"];
    for name in names {
        put(store, name, name).await;
    }
    let entries = everything(store).await;
    assert_eq!(paths(&entries), names);
    for entry in &entries {
        assert_eq!(read(store, entry, 0).await.unwrap(), entry.path.as_bytes());
    }
}

async fn statuses_may_be_short_or_of_a_later_version(folder: Folder) {
    let store = &*folder.open().await;
    put(store, "mina/a", "rows").await;
    put(store, "mina/new/b", "rows").await;
    for name in ["mina.csv", "terse", "mute"] {
        assert_eq!(store.stat(name).await.unwrap(), None, "{name}");
    }
}

async fn a_file_that_is_renamed_away_in_mid_read_is_still_checked(folder: Folder) {
    let store = &*folder.open().await;
    for is_replaced in [false, true] {
        let chunks = store.read(&put(store, "a", "rows").await, 0).await.unwrap();
        store.rename("a", "b").await.unwrap();
        if is_replaced {
            put(store, "a", "other rows").await;
        } else {
            std::fs::File::options().append(true).open(folder.disk().join("b")).unwrap().write_all(b"more").unwrap();
        }
        assert_fails!(chunks.try_collect::<Vec<_>>().await, Changed);
    }
}
