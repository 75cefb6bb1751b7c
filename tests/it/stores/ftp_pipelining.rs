//! Downloads that wait for a connection, whose commands go out without a wait for each reply.

use futures::{StreamExt, TryStreamExt, future};
use ingestd::store::{Result, Store};

use super::ftp_mock::{CONTENT, FtpMock, Quirks};
use super::{assert_fails, everything, noise, put, read};
use crate::servers::Folder;

on_servers!([
    waiting_reads_each_get_their_own_version_or_say_why_not,
    a_pipelined_read_notices_an_overwrite,
]: vsftpd = Vsftpd, ftps = Ftps, ftps_implicit = FtpsImplicit, mlsd = Mlsd, windows = Windows);

async fn waiting_reads_each_get_their_own_version_or_say_why_not(folder: Folder) {
    let store = &*folder.with("connections", 1).open().await;
    for number in 0..12 {
        put(store, &format!("{number:02}"), noise(number * 9000)).await;
    }
    let entries = everything(store).await;
    store.delete("03").await.unwrap();
    put(store, "06", "shorter").await;
    let results = future::join_all(entries.iter().map(|entry| read(store, entry, 0))).await;
    for (number, result) in results.into_iter().enumerate() {
        match number {
            3 => assert_fails!(result, NotFound),
            6 => assert_fails!(result, Changed),
            _ => assert!(result.unwrap() == noise(number * 9000), "{number}"),
        }
    }
}

async fn a_pipelined_read_notices_an_overwrite(folder: Folder) {
    let (writer, content) = (&*folder.open().await, noise(6 << 20));
    let (small, large) = (put(writer, "small", "x").await, put(writer, "large", &content).await);
    let store = &*folder.with("connections", 1).open().await;
    let overwritten = async {
        let mut chunks = store.read(&large, 0).await?;
        chunks.next().await.unwrap()?;
        put(writer, "large", noise(content.len() + 1)).await;
        chunks.try_collect::<Vec<_>>().await
    };
    let (before, overwritten, after) = future::join3(read(store, &small, 0), overwritten, read(store, &small, 0)).await;
    assert_fails!(overwritten, Changed);
    assert_eq!([before.unwrap(), after.unwrap()], [b"x"; 2]);
}

/// Reads the mock's file four times at once over one connection, and gives the verbs that the server got.
async fn four_reads(quirks: Quirks) -> (Vec<Result<Vec<u8>>>, String) {
    let (mock, folder) = FtpMock::start(quirks);
    let store: &dyn Store = &*folder.with("connections", 1).with("timeout", "1s").open().await;
    let entry = everything(store).await.remove(0);
    (future::join_all((0..4).map(|_| read(store, &entry, 0))).await, mock.verbs())
}

#[tokio::test]
async fn every_pipelined_read_is_checked_before_and_after() {
    let (results, verbs) = four_reads(Quirks::default()).await;
    assert!(results.into_iter().all(|result| result.unwrap() == CONTENT));
    // Nothing waits behind the last, so no data connection is opened for nothing.
    let expected = "MDTM RETR PASV SIZE MDTM ".repeat(2) + "MDTM RETR SIZE MDTM";
    assert!(verbs.ends_with(&expected), "{verbs}");
}

#[tokio::test]
async fn a_new_time_within_the_listed_minute_fails_a_pipelined_read() {
    let later = Some((2, "MDTM", "213 20260304070510"));
    let (mut results, _) = four_reads(Quirks { later, ..Quirks::default() }).await;
    assert_fails!(results.remove(1), Changed);
    assert!(results.into_iter().all(|result| result.unwrap() == CONTENT));
}

#[tokio::test]
async fn a_server_that_mishandles_pipelining_gets_one_command_at_a_time() {
    for after in [
        ["PASV", "SIZE", ""],
        ["PASV", "SIZE", "503 One at a time"],
        ["PASV", "SIZE", "421 Goodbye"],
        ["RETR", "PASV", "450 A transfer is in progress"],
        ["MDTM", "RETR", "425 No data connection"],
    ] {
        let (results, verbs) = four_reads(Quirks { after: Some(after), ..Quirks::default() }).await;
        assert!(results.into_iter().all(|result| result.unwrap() == CONTENT), "{after:?}");
        assert_eq!(verbs.matches(&after[..2].join(" ")).count(), 1, "{after:?}: {verbs}");
    }
}
