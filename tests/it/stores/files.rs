//! What only a file system has: links, names that are not text, and times.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use super::{assert_fails, everything, paths, put, read};
use crate::servers::{Folder, Server};

on_servers!([links_to_files_are_followed_but_not_links_to_folders, a_name_that_is_not_utf8_is_listed_as_unreadable,
    a_rewrite_of_the_same_size_changes_the_stamp]: local = Local, vsftpd = Vsftpd, openssh = Openssh);

async fn links_to_files_are_followed_but_not_links_to_folders(folder: Folder) {
    let store = &*folder.open().await;
    put(store, "file", "the content").await;
    for (link, target) in [("link", "file"), ("loop", "."), ("dangling", "absent")] {
        symlink(target, folder.disk().join(link)).unwrap();
    }
    let entries = everything(store).await;
    assert_eq!(paths(&entries), ["file", "link"]);
    assert_eq!(read(store, &entries[1], 0).await.unwrap(), b"the content");
    assert_eq!(store.stat("link").await.unwrap().unwrap().stamp, entries[1].stamp);
}

async fn a_name_that_is_not_utf8_is_listed_as_unreadable(folder: Folder) {
    let store = &*folder.open().await;
    put(store, "a", "x").await;
    fs::write(folder.disk().join(OsStr::from_bytes(b"caf\xe9")), "x").unwrap();
    let entries = everything(store).await;
    assert_eq!(paths(&entries), ["a", "caf\u{fffd}"]);
    assert_fails!(read(store, &entries[1], 0).await, Refused, "not UTF-8");
}

async fn a_rewrite_of_the_same_size_changes_the_stamp(folder: Folder) {
    let store = &*folder.open().await;
    put(store, "a", "old").await;
    // The second age is listed by vsftpd with a year in place of the time.
    for age in [3_600, 400 * 86_400] {
        let file = fs::File::options().write(true).open(folder.disk().join("a")).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        let old = everything(store).await.remove(0);
        assert_eq!(read(store, &old, 0).await.unwrap().len(), 3);
        assert!(!old.tick.is_zero() && old.tick <= Duration::from_secs(60));
        assert_ne!(put(store, "a", "new").await.stamp, old.stamp);
        assert_fails!(read(store, &old, 0).await, Changed);
    }
}

#[tokio::test]
async fn an_old_modification_time_does_not_make_a_local_file_look_quiet() {
    let folder = Server::Local.folder();
    let store = &*folder.open().await;
    let started = SystemTime::now();
    put(store, "a", "x").await;
    fs::File::open(store.local_path("a").unwrap()).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let entry = everything(store).await.remove(0);
    assert!(entry.quiet_for.unwrap() <= started.elapsed().unwrap() + Duration::from_secs(2));
}

#[tokio::test]
async fn a_local_name_with_a_line_break_is_listed_as_unreadable() {
    let folder = Server::Local.folder();
    let store = &*folder.open().await;
    put(store, "b", "x").await;
    fs::write(folder.disk().join("a\nb"), "x").unwrap();
    let reasons: Vec<_> = everything(store).await.into_iter().map(|entry| entry.unreadable).collect();
    assert!(matches!(&reasons[..], [Some(reason), None] if reason.cause.contains("line break")), "{reasons:?}");
}

#[tokio::test]
#[ignore = "needs the test servers"]
async fn ftp_names_in_legacy_encodings() {
    for (encoding, name, bytes) in [("gbk", "订单", &b"\xb6\xa9\xb5\xa5"[..]), ("latin1", "café", b"caf\xe9")] {
        let folder = Server::Vsftpd.folder().with("name_encoding", encoding);
        let store = &*folder.open().await;
        put(store, name, "x").await;
        assert!(folder.disk().join(OsStr::from_bytes(bytes)).exists());
        let entries = everything(store).await;
        assert_eq!((paths(&entries), read(store, &entries[0], 0).await.unwrap()), (vec![name], b"x".to_vec()));
        assert_fails!(store.stat("🙂").await, Refused, "`name_encoding`");
    }
}
