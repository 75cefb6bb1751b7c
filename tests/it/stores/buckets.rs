//! Buckets of their own on MinIO, and proxies that make it act as other S3 servers do. Blocking tests can use them too.

use aws_sdk_s3::Client;
use aws_sdk_s3::config::{Config, Credentials, Region};
use serde_json::json;

use super::http_mock::header;
use crate::proxy::{Edit, Proxy};
use crate::servers::{Folder, Server};

/// What a server does with the `If-None-Match` of a write.
#[derive(Clone, Copy, Debug)]
pub enum CreateOnly {
    Ignored,
    /// It answers 501.
    Refused,
}

impl CreateOnly {
    /// A fresh folder on such a server, which lasts as long as the proxy.
    pub fn folder(self) -> (Proxy, Folder) {
        let (proxy, folder) = Proxy::before(&new_bucket(open_to_all));
        proxy.edit_requests(move |head| match (header(head, "if-none-match"), self) {
            (None, _) => Edit::Pass(head.to_owned()),
            (Some(_), Self::Refused) => Edit::Refuse(501, "NotImplemented", "A header is not implemented."),
            // The signature covers the header, so it goes too.
            (Some(_), Self::Ignored) => {
                let is_kept = |line: &&str| !line.starts_with("if-none-match:") && !line.starts_with("authorization:");
                Edit::Pass(head.split_inclusive('\n').filter(is_kept).collect())
            }
        });
        (proxy, folder)
    }
}

async fn open_to_all(client: &Client, name: &str) {
    client.create_bucket().bucket(name).send().await.unwrap();
    let objects = format!("arn:aws:s3:::{name}/*");
    let rule = json!({ "Effect": "Allow", "Principal": "*", "Action": "s3:PutObject", "Resource": objects });
    let policy = json!({ "Version": "2012-10-17", "Statement": [rule] });
    client.put_bucket_policy().bucket(name).policy(policy.to_string()).send().await.unwrap();
}

/// A folder in the bucket that `create` makes under the name that it is given.
pub fn new_bucket(create: impl AsyncFnOnce(&Client, &str) + Send) -> Folder {
    let (mut folder, name) = (Server::Minio.folder(), format!("b{:016x}", fastrand::u64(..)));
    let key = |key| folder.key(key).unwrap();
    let config = (Config::builder().endpoint_url(key("endpoint")).force_path_style(true))
        .credentials_provider(Credentials::new(key("access_key_id"), key("secret_access_key"), None, None, "test"))
        .region(Region::from_static("us-east-1"));
    // On a thread of its own, since the caller may be in a runtime.
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async { Box::pin(create(&Client::from_conf(config.build()), &name)).await });
        });
    });
    folder.url = format!("s3://{name}/out");
    folder
}
