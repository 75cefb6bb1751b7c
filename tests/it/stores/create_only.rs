//! The probe for create-only writes.

use super::buckets::CreateOnly;
use super::http_mock::{HttpMock, header, reply};
use super::{assert_fails, s3, text};
use crate::servers::Folder;

const PROBE: &str = "_loads/.create-only";

on_servers!([only_buckets_are_probed]:
    local = Local, vsftpd = Vsftpd, openssh = Openssh, minio = Minio, gcs = Gcs, azurite = Azurite);

async fn only_buckets_are_probed(folder: Folder) {
    for _ in 0..2 {
        let store = folder.open().await;
        assert_eq!(store.creates_atomically(PROBE).await.unwrap(), !folder.url.contains("ftp://"));
        assert_eq!(store.stat(PROBE).await.unwrap().is_some(), folder.key("endpoint").is_some());
    }
}

#[tokio::test]
#[ignore = "needs the test servers"]
async fn a_server_without_create_only_writes_is_checked_first() {
    for kind in [CreateOnly::Ignored, CreateOnly::Refused] {
        let (_proxy, folder) = kind.folder();
        for path in ["1", "2"] {
            let store = &*folder.open().await;
            assert!(!store.creates_atomically(PROBE).await.unwrap(), "{kind:?}");
            store.create(path, "first".into()).await.unwrap();
            assert_fails!(store.create(path, "second".into()).await, AlreadyExists);
            assert_eq!(text(store, path).await.unwrap(), "first");
        }
    }
}

#[tokio::test]
async fn a_sound_server_is_asked_once() {
    let mock = HttpMock::start(|_| reply(412, "", ""));
    let store = s3::folder(&mock).open().await;
    for _ in 0..2 {
        assert!(store.creates_atomically(PROBE).await.unwrap());
    }
    let requests = mock.take_requests();
    assert!(requests.len() == 1 && header(&requests[0], "if-none-match") == Some("*"), "{requests:?}");
}

#[tokio::test]
async fn a_failed_probe_is_no_verdict() {
    // Denied altogether, down, denied the second time, and then denied only for a moment.
    let mut statuses = [403, 403, 503, 503, 503, 503, 200, 403, 403, 200, 412].into_iter();
    let mock = HttpMock::start(move |_| reply(statuses.next().unwrap(), "", ""));
    let store = s3::folder(&mock).open().await;
    assert_fails!(store.creates_atomically(PROBE).await, Refused, "403");
    assert_fails!(store.creates_atomically(PROBE).await, Unavailable, "503");
    assert_fails!(store.creates_atomically(PROBE).await, Refused, "403");
    assert!(store.creates_atomically(PROBE).await.unwrap());
}
