//! What GCS and Azure do and their stand-ins do not, against a mock.

use super::http_mock::{HttpMock, header, reply};
use super::{assert_fails, everything, paths};
use crate::servers::Folder;

fn folder(url: &str, mock: &HttpMock) -> Folder {
    Folder::at(url).with("endpoint", mock.endpoint.as_str()).with("user", "account").with("anonymous", true)
}

#[tokio::test]
async fn odd_keys_and_folder_markers_do_not_spoil_a_listing() {
    let mock = HttpMock::start(|_| {
        let rest = "<Size>0</Size><LastModified>2026-03-04T05:06:07Z</LastModified><ETag>e</ETag>";
        let keys = ["in/", "in/d/", "in/a//b", "in/c&#x9;", "in/../x", "in/fine &amp; well "];
        let contents = keys.map(|key| format!("<Contents><Key>{key}</Key>{rest}</Contents>")).concat();
        reply(200, "", &format!("<ListBucketResult>{contents}</ListBucketResult>"))
    });
    let entries = everything(&*folder("gs://lake/in", &mock).open().await).await;
    assert_eq!(paths(&entries), ["../x", "a//b", "c\t", "fine & well "]);
    assert_eq!(entries.iter().map(|entry| entry.unreadable.is_some()).collect::<Vec<_>>(), [true, true, true, false]);
    assert_eq!(header(&mock.take_requests()[0], "authorization"), None);
}

#[tokio::test]
async fn azure_keeps_the_source_of_a_copy_that_fails_late() {
    let mut statuses = ["pending", "failed"].into_iter().cycle();
    let mock = HttpMock::start(move |request| {
        let status = if request.starts_with("HEAD /lake/b") { statuses.next().unwrap() } else { "pending" };
        let version = "ETag: e\r\nLast-Modified: Wed, 04 Mar 2026 05:06:07 GMT";
        reply(200, &format!("{version}\r\nx-ms-copy-status: {status}\r\n"), "")
    });
    assert_fails!(folder("az://lake", &mock).open().await.rename("a", "b").await, Unavailable, "the copy failed");
    assert!(mock.take_requests().iter().all(|request| request.starts_with("HEAD") || request.starts_with("PUT")));
}

#[tokio::test]
async fn a_service_account_that_is_not_json_is_not_repeated() {
    let folder = Folder::at("gs://lake").with("endpoint", "http://127.0.0.1:1").with("service_account", "\"hunter2\"");
    let opened = folder.try_open().await.map(drop);
    assert!(!format!("{opened:?}").contains("hunter2"));
    assert_fails!(opened, Refused, "file = ");
}
