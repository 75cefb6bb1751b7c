//! Buckets that demand a header: Object Lock, encryption and Requester Pays.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use aws_sdk_s3::Client;
use aws_sdk_s3::types::{DefaultRetention, ObjectLockConfiguration, ObjectLockRule};
use ingestd::store::Payload;

use super::buckets::new_bucket;
use super::http_mock::{HttpMock, header, reply};
use super::{everything, noise, put, read, s3};
use crate::project::Project;
use crate::proxy::{Edit, Proxy};

/// More than one part.
const LARGE: usize = (8 << 20) + 1;

async fn with_default_retention(client: &Client, name: &str) {
    client.create_bucket().bucket(name).object_lock_enabled_for_bucket(true).send().await.unwrap();
    let retention = DefaultRetention::builder().mode("GOVERNANCE".into()).days(1).build();
    let rule = ObjectLockRule::builder().default_retention(retention).build();
    let lock = ObjectLockConfiguration::builder().object_lock_enabled("Enabled".into()).rule(rule).build();
    client.put_object_lock_configuration().bucket(name).object_lock_configuration(lock).send().await.unwrap();
}

/// MinIO checks a digest but does not demand one, so the proxy does that in Amazon's words.
#[tokio::test]
#[ignore = "needs the test servers"]
async fn a_locked_bucket_gets_digests_from_its_first_demand_on() {
    const DEMAND: &str =
        "Content-MD5 OR x-amz-checksum- HTTP header is required for Put Object requests with Object Lock parameters";
    let (proxy, folder) = Proxy::before(&new_bucket(with_default_retention).with("connections", 1));
    let demands = Arc::new(AtomicUsize::new(0));
    let counter = demands.clone();
    proxy.edit_requests(move |head| {
        if !head.starts_with("PUT") || header(head, "content-md5").or(header(head, "x-amz-copy-source")).is_some() {
            return Edit::Pass(head.to_owned());
        }
        counter.fetch_add(1, SeqCst);
        Edit::Refuse(400, "InvalidRequest", DEMAND)
    });
    for size in [10, LARGE] {
        let (store, content) = (&*folder.open().await, noise(size));
        assert!(read(store, &put(store, "a", &content).await, 0).await.unwrap() == content);
        store.create(&size.to_string(), "rows".into()).await.unwrap();
        store.rename("a", "b").await.unwrap();
        assert_eq!(demands.swap(0, SeqCst), 1);
    }
}

#[tokio::test]
async fn an_upload_that_is_cut_off_is_repeated_with_a_digest() {
    let mock = HttpMock::start(|request| header(request, "content-md5").map_or(String::new(), |_| reply(200, "", "")));
    s3::folder(&mock).open().await.write("a", Payload::Bytes("abc".into())).await.unwrap();
    let requests = mock.take_requests();
    let digests: Vec<_> = requests.iter().map(|request| header(request, "content-md5")).collect();
    assert_eq!(digests, [None, Some("kAFQmDzST7DWlj99KOF/cg==")]);
}

#[tokio::test]
async fn each_new_object_asks_for_encryption_and_each_request_accepts_the_charges() {
    let mock = HttpMock::start(|request| match request.split(' ').next().unwrap() {
        "GET" if request.contains("list-type=2") => s3::listing(&[("in/a", "")]),
        "GET" => reply(200, "ETag: \"e\"\r\n", "x"),
        "HEAD" if request.contains("/huge") => reply(200, "Content-Length: 6000000000\r\nETag: \"e\"\r\n", ""),
        "HEAD" => reply(200, "Content-Length: 1\r\nETag: \"e\"\r\n", ""),
        "POST" if request.contains("?uploads") => {
            reply(200, "", "<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>")
        }
        "POST" => reply(200, "", "<CompleteMultipartUploadResult></CompleteMultipartUploadResult>"),
        "PUT" if request.contains("UploadPartCopy") => reply(200, "", "<CopyPartResult></CopyPartResult>"),
        "PUT" if request.contains("CopyObject") => reply(200, "", "<CopyObjectResult></CopyObjectResult>"),
        _ => reply(200, "", ""),
    });
    for (sse, key) in [("aws:kms", Some("alias/lake")), ("AES256", None)] {
        let folder = s3::folder(&mock).with("sse", sse).with("sse_kms_key_id", "alias/lake");
        let store = &*folder.with("requester_pays", true).open().await;
        read(store, &everything(store).await[0], 0).await.unwrap();
        store.create("a", "x".into()).await.unwrap();
        put(store, "a", vec![0; LARGE]).await;
        store.rename("a", "b").await.unwrap();
        store.rename("huge", "b").await.unwrap();
        let mut new_objects = 0;
        for request in mock.take_requests() {
            assert_eq!(header(&request, "x-amz-request-payer"), Some("requester"), "{request}");
            assert!(header(&request, "authorization").unwrap().contains("x-amz-request-payer"), "{request}");
            // Amazon refuses these headers on a part or a read.
            let is_new = request.contains("?uploads") || request.starts_with("PUT") && !request.contains("partNumber");
            let sent =
                ["", "-aws-kms-key-id"].map(|end| header(&request, &format!("x-amz-server-side-encryption{end}")));
            assert_eq!(sent, if is_new { [Some(sse), key] } else { [None; 2] }, "{request}");
            new_objects += usize::from(is_new);
        }
        assert_eq!(new_objects, 4);
    }
}

#[test]
fn a_job_takes_the_keys_and_refuses_a_kms_key_by_itself() {
    let mock = HttpMock::start(|_| s3::listing(&[]));
    let project =
        |keys| Project::with_job(&format!("[sink]\nurl = 'out'\n[source]\n{}{keys}", s3::folder(&mock).toml()));
    project("addressing = 'path'\nsse = 'aws:kms'\nsse_kms_key_id = 'k'\nrequester_pays = true").run().exits(0);
    assert_eq!(header(&mock.take_requests()[0], "x-amz-request-payer"), Some("requester"));
    project("sse_kms_key_id = 'k'").run().exits(78).says("add sse = ");
    project("addressing = 'host'").run().exits(78).says("virtual");
}
