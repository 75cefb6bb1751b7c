//! Broken networks and unwell servers.

use futures::{StreamExt, TryStreamExt, future};
use ingestd::store::Payload;

use super::{assert_fails, everything, noise, paths, put, read, text};
use crate::proxy::Proxy;
use crate::servers::Folder;

const SIZE: usize = 3 << 20;

on_servers!([
    a_cut_download_resumes_where_it_broke,
    a_stalled_download_resumes,
    a_broken_upload_is_sent_again,
    a_download_does_not_resume_into_another_version,
    a_server_that_is_down_is_reported_and_comes_back,
    dropped_idle_connections_are_replaced,
]: vsftpd = Vsftpd, mlsd = Mlsd, openssh = Openssh, minio = Minio, gcs = Gcs, azurite = Azurite);

async fn a_cut_download_resumes_where_it_broke(folder: Folder) {
    let content = noise(SIZE);
    let entry = put(&*folder.open().await, "a", &content).await;
    let (proxy, proxied) = Proxy::before(&folder);
    // More cuts than one call has attempts.
    (0..6).for_each(|_| proxy.cut_after(SIZE / 7));
    assert!(read(&*proxied.open().await, &entry, 0).await.unwrap() == content);
    assert_eq!(proxy.pending(), 0);
    // Starting over at each cut would take more than this. What a cut loses in flight depends on timing.
    assert!(proxy.bytes_passed() < SIZE + 6 * (SIZE / 7), "{} bytes passed", proxy.bytes_passed());
}

async fn a_stalled_download_resumes(folder: Folder) {
    let content = noise(SIZE);
    let entry = put(&*folder.open().await, "a", &content).await;
    let (proxy, proxied) = Proxy::before(&folder.with("timeout", "3s"));
    proxy.stall_after(SIZE / 2);
    assert!(read(&*proxied.open().await, &entry, 0).await.unwrap() == content);
    assert_eq!(proxy.pending(), 0);
}

async fn a_broken_upload_is_sent_again(folder: Folder) {
    let content = noise(30_000);
    let (proxy, proxied) = Proxy::before(&folder.with("timeout", "3s"));
    let store = &*proxied.open().await;
    put(store, "a", "old").await;
    proxy.cut_after(20_000);
    proxy.stall_after(20_000);
    let entry = put(store, "a", &content).await;
    assert_eq!(proxy.pending(), 0);
    assert!(read(store, &entry, 0).await.unwrap() == content);
}

async fn a_download_does_not_resume_into_another_version(folder: Folder) {
    let direct = &*folder.open().await;
    let entry = put(direct, "a", noise(SIZE)).await;
    let (proxy, proxied) = Proxy::before(&folder);
    proxy.cut_after(SIZE / 2);
    let mut chunks = proxied.open().await.read(&entry, 0).await.unwrap();
    chunks.next().await.unwrap().unwrap();
    put(direct, "a", noise(SIZE + 1)).await;
    assert_fails!(chunks.try_collect::<Vec<_>>().await, Changed);
}

async fn a_server_that_is_down_is_reported_and_comes_back(folder: Folder) {
    let (proxy, proxied) = Proxy::before(&folder);
    let store = &*proxied.open().await;
    put(store, "a", "x").await;
    proxy.set_down(true);
    assert_fails!(store.stat("a").await, Unavailable, proxied.url.split('/').nth(2).unwrap());
    proxy.set_down(false);
    assert_eq!(text(store, "a").await.unwrap(), "x");
}

async fn dropped_idle_connections_are_replaced(folder: Folder) {
    let (proxy, proxied) = Proxy::before(&folder.with("connections", 6));
    let store = &*proxied.open().await;
    let entry = put(store, "a", "x").await;
    // More open connections than one call has attempts.
    for chunks in future::try_join_all((0..6).map(|_| store.read(&entry, 0))).await.unwrap() {
        chunks.try_collect::<Vec<_>>().await.unwrap();
    }
    proxy.disconnect();
    assert_eq!(text(store, "a").await.unwrap(), "x");
}

mod http {
    use super::*;

    on_servers!([server_errors_and_throttling_are_ridden_out]: minio = Minio, gcs = Gcs, azurite = Azurite);

    async fn server_errors_and_throttling_are_ridden_out(folder: Folder) {
        let (proxy, proxied) = Proxy::before(&folder);
        let store = &*proxied.open().await;
        for status in [500, 503] {
            proxy.fail_requests(status, 2);
            store.write("a", Payload::Bytes("x".into())).await.unwrap();
            proxy.fail_requests(status, 2);
            let entries = everything(store).await;
            proxy.fail_requests(status, 2);
            assert_eq!((paths(&entries), read(store, &entries[0], 0).await.unwrap()), (vec!["a"], b"x".to_vec()));
            assert_eq!(proxy.pending(), 0);
        }
        proxy.fail_requests(503, 100);
        assert_fails!(store.create("b", "x".into()).await, Unavailable, "503", "SlowDown");
        assert_eq!(proxy.pending(), 96);
    }
}
