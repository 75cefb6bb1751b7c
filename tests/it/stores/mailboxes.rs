//! Servers that remove a file when it is downloaded. The test servers do so by the file's name.

use std::io::Write;

use futures::{TryStreamExt, future};

use super::ftp_mock::{CONTENT, FtpMock, Quirks};
use super::{assert_fails, everything, noise, paths, put, read, scope};
use crate::servers::Folder;

on_servers!([a_file_that_goes_counts_and_is_reported]: mlsd = Mlsd, windows = Windows, asyncssh = Asyncssh);
on_servers!([
    a_plain_failure_for_what_is_missing_means_missing,
    a_rewrite_is_noticed_although_the_file_goes_or_will_not_be_described,
]: sftp = Asyncssh);

async fn a_file_that_goes_counts_and_is_reported(folder: Folder) {
    let store = &*folder.clone().with("connections", 1).open().await;
    let names: &[&str] = match folder.url.starts_with("sftp") {
        true => &["kept", "once", "mailbox", "mailbox-early"],
        false => &["kept", "once 1", "once 2", "once 3"],
    };
    for content in [noise(10), noise(200_000)] {
        let entries = future::join_all(names.iter().map(|name| put(store, name, &content))).await;
        let downloads = future::join_all(entries.iter().map(|entry| read(store, entry, 0))).await;
        for (name, download) in names.iter().zip(downloads) {
            assert!(download.unwrap() == content, "{name}");
            assert_eq!(store.has_consumed(name), *name != "kept", "{name}");
        }
        assert_eq!(paths(&everything(store).await), ["kept"]);
    }
}

async fn a_plain_failure_for_what_is_missing_means_missing(folder: Folder) {
    let store = &*folder.open().await;
    let entry = put(store, "mailbox.csv", "rows").await;
    read(store, &entry, 0).await.unwrap();
    assert_eq!(store.stat("mailbox.csv").await.unwrap(), None);
    assert_eq!(store.stat("mailbox/mailbox.csv").await.unwrap(), None);
    assert_fails!(read(store, &entry, 0).await, NotFound);
    assert_fails!(store.rename("mailbox.csv", "done/a.csv").await, NotFound);
    assert_fails!(store.list(&scope("mailbox", "", false)).await, NotFound);
    store.delete("mailbox.csv").await.unwrap();
    // The same answer for a file that is there does not make it missing.
    assert_eq!(put(store, "shy", "rows").await.size, 4);
}

async fn a_rewrite_is_noticed_although_the_file_goes_or_will_not_be_described(folder: Folder) {
    let store = &*folder.open().await;
    for name in ["mailbox", "shy"] {
        let chunks = store.read(&put(store, name, "rows").await, 0).await.unwrap();
        std::fs::File::options().append(true).open(folder.disk().join(name)).unwrap().write_all(b"more").unwrap();
        assert_fails!(chunks.try_collect::<Vec<_>>().await, Changed);
        assert!(!store.has_consumed(name));
    }
}

#[tokio::test]
async fn an_ftp_file_may_go_between_two_questions_or_with_a_vague_answer() {
    let late = Quirks { after: Some(["RETR", "SIZE", "213 10"]), gone_after: Some(1), ..Quirks::default() };
    let vague = Quirks { later: Some((1, "SIZE", "451 Failure")), gone_after: Some(1), ..Quirks::default() };
    for quirks in [late, vague] {
        let store = &*FtpMock::start(quirks).1.open().await;
        assert_eq!(read(store, &everything(store).await[0], 0).await.unwrap(), CONTENT);
        assert!(store.has_consumed("a.csv"));
    }
}
