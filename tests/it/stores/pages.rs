//! Listings that come in parts.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::{put, scope};
use crate::proxy::Proxy;
use crate::servers::{Folder, Server};

on_servers!([a_fault_between_pages_repeats_no_entry]: minio = Minio, openssh = Openssh, vsftpd = Vsftpd);

async fn a_fault_between_pages_repeats_no_entry(folder: Folder) {
    let direct = &*folder.open().await;
    let count = if folder.key("endpoint").is_some() { 1100 } else { 6 };
    let write = |number| async move { drop(put(direct, &format!("{}/{number}", number % 3), "x").await) };
    stream::iter(0..count).for_each_concurrent(4, write).await;
    let (proxy, proxied) = Proxy::before(&folder);
    let (store, all) = (proxied.open().await, scope("", "", true));
    let (mut pages, mut paths) = (store.pages(&all), BTreeSet::new());
    while let Some(page) = pages.try_next().await.unwrap() {
        assert!(page.len() < count);
        page.into_iter().for_each(|entry| assert!(paths.insert(entry.path)));
        proxy.disconnect();
        proxy.fail_requests(503, usize::from(count > 1000));
    }
    assert_eq!(paths.len(), count);
}

#[tokio::test]
async fn a_large_local_folder_comes_in_pages() {
    let folder = Server::Local.folder();
    std::fs::create_dir_all(folder.disk().join("below")).unwrap();
    for number in 0..9000 {
        std::fs::write(folder.disk().join(format!("{}{number}", ["", "below/"][number % 2])), "").unwrap();
    }
    let pages: Vec<_> = folder.open().await.pages(&scope("", "", true)).try_collect().await.unwrap();
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [4096, 4096, 808]);
    assert_eq!(pages.iter().flatten().map(|entry| &entry.path).collect::<BTreeSet<_>>().len(), 9000);
}
