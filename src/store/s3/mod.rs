//! Amazon S3, and servers that speak its protocol.

mod client;
mod digest;
mod failure;
mod multipart;

use std::error::Error;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::{EncodingType, Object, OptionalObjectAttributes, ServerSideEncryption};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::location::Bucket;
use super::payload::part_size;
use super::retry::retry;
use super::{
    ByteStream, Connection, Entry, Pages, Payload, ReadStore, Result, Scope, Sse, Store, StoreError, paged, unreadable,
};
use crate::connect::kept::Kept;
use crate::connect::{Deadline, if_found, with_causes};
use digest::Digests;
use failure::Failure;

const LARGEST_SINGLE_COPY: u64 = 5_000_000_000;
const ARCHIVE_CLASSES: [&str; 2] = ["GLACIER", "DEEP_ARCHIVE"];
const ESCAPED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

pub struct S3Store {
    client: Kept<Client>,
    bucket: Bucket,
    deadline: Deadline,
    parallel: usize,
    digests: Digests,
    sse: Option<ServerSideEncryption>,
    kms_key: Option<String>,
}

impl S3Store {
    pub async fn open(bucket: &Bucket, connection: &Connection) -> Result<Self> {
        let login = bucket.login(connection, &client::profile_files());
        let client = Kept::get(login, Box::pin(client::build(connection))).await?;
        Ok(Self {
            client,
            bucket: bucket.clone(),
            deadline: Deadline(connection.timeout()),
            parallel: connection.connections(),
            digests: Digests::new(!is_directory_bucket(bucket)),
            sse: connection.sse.map(|sse| match sse {
                Sse::Aes256 => ServerSideEncryption::Aes256,
                Sse::Kms => ServerSideEncryption::AwsKms,
            }),
            // A job may override the `sse` of a named connection that has a key.
            kms_key: connection.sse_kms_key_id.clone().filter(|_| connection.sse == Some(Sse::Kms)),
        })
    }

    /// The request's future is boxed at once: the client's are large enough to overflow a stack when nested.
    fn call<T, E: Error + ProvideErrorMetadata + 'static>(
        &self,
        path: &str,
        deadline: Deadline,
        request: impl Future<Output = std::result::Result<T, Failure<E>>>,
    ) -> impl Future<Output = Result<T>> {
        let (name, request) = (self.bucket.url(path), Box::pin(request));
        async move { deadline.wait(&name, request).await?.map_err(|failure| failure::classify(&failure, &name)) }
    }

    async fn page(&self, scope: &Scope, token: Option<String>) -> Result<ListObjectsV2Output> {
        // A directory bucket takes only a prefix that ends in a slash.
        let prefix = if is_directory_bucket(&self.bucket) { "" } else { &scope.prefix };
        let request = (self.client.list_objects_v2().bucket(&self.bucket.name))
            .prefix(self.bucket.key_prefix(&scope.folder) + prefix)
            .set_delimiter((!scope.recursive).then(|| "/".to_owned()))
            // XML cannot carry every character that a key can.
            .encoding_type(EncodingType::Url)
            .set_continuation_token(token);
        // An unused prefix lists as empty and a missing bucket has its own code, so this 404 is not the store's.
        let stray = || {
            StoreError::unavailable(format!("{}: the server answered 404 to a listing", self.bucket.url(&scope.folder)))
                .advise("check `endpoint`")
        };
        let page =
            if_found(self.call(&scope.folder, self.deadline, request.clone().send()).await)?.ok_or_else(stray)?;
        if !page.contents().iter().any(|object| archive_class(object).is_some()) {
            return Ok(page);
        }
        // Asked for only when it matters, as not every server takes the option.
        let request = request.optional_object_attributes(OptionalObjectAttributes::RestoreStatus);
        if_found(self.call(&scope.folder, self.deadline, request.send()).await)?.ok_or_else(stray)
    }

    async fn put(&self, path: &str, content: Bytes, only_if_new: bool) -> Result<()> {
        let deadline = self.deadline.sending(content.len());
        let sent = self.digests.upload(&content, |digest| {
            (self.client.put_object().bucket(&self.bucket.name).key(self.bucket.key(path)))
                .set_if_none_match(only_if_new.then(|| "*".to_owned()))
                .set_server_side_encryption(self.sse.clone())
                .set_ssekms_key_id(self.kms_key.clone())
                .set_content_md5(digest)
                .body(content.clone().into())
                .send()
        });
        self.call(path, deadline, sent).await.map(drop)
    }

    async fn remove(&self, path: &str, etag: Option<String>) -> Result<()> {
        let request = self.client.delete_object().bucket(&self.bucket.name).key(self.bucket.key(path));
        let sent = async {
            match Box::pin(request.clone().set_if_match(etag).send()).await {
                // This server has no conditional delete.
                Err(failure) if failure::status(&failure) == Some(501) => Box::pin(request.send()).await,
                other => other,
            }
        };
        if_found(self.call(path, self.deadline, sent).await).map(drop)
    }

    /// Looks first, because MinIO and others accept the condition and then ignore it.
    async fn remove_version(&self, entry: &Entry) -> Result<()> {
        let Some(current) = self.stat(&entry.path).await? else { return Ok(()) };
        entry.confirm(Some(&current), &self.bucket.url(&entry.path))?;
        self.remove(&entry.path, Some(etag_of(entry))).await
    }

    fn copy_source(&self, path: &str) -> String {
        format!("{}/{}", self.bucket.name, utf8_percent_encode(&self.bucket.key(path), ESCAPED_IN_KEYS))
    }
}

fn is_directory_bucket(bucket: &Bucket) -> bool {
    bucket.name.ends_with("--x-s3")
}

fn listed_key(page: &ListObjectsV2Output, key: &str) -> String {
    match page.encoding_type() {
        Some(EncodingType::Url) => percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned(),
        _ => key.to_owned(),
    }
}

#[async_trait]
impl ReadStore for S3Store {
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        let folder_length = self.bucket.key_prefix(&scope.folder).len();
        paged(None::<String>, move |token| async move {
            let (page, mut entries) = (retry(|| self.page(scope, token.clone())).await?, Vec::new());
            for object in page.contents() {
                let key = listed_key(&page, object.key().unwrap_or_default());
                let wanted = key.get(folder_length..).is_some_and(|below| scope.wants(below));
                let Some(path) = self.bucket.path_of(&key).filter(|_| wanted) else { continue };
                let restored = object.restore_status().is_some_and(|status| status.restore_expiry_date().is_some());
                let archived = archive_class(object).filter(|_| !restored);
                entries.push(describe(path, object.size(), object.last_modified(), object.e_tag(), archived));
            }
            let token = page.next_continuation_token.filter(|token| !token.is_empty());
            if token.is_none() && page.is_truncated == Some(true) {
                entries.push(Entry::gap(
                    &scope.folder,
                    "the server gave no next page",
                    "it must support ListObjectsV2",
                ));
            }
            Ok((entries, token.map(Some)))
        })
    }

    async fn subfolders(&self) -> Result<Vec<String>> {
        let (mut names, mut token) = (Vec::new(), None);
        loop {
            let page = self.page(&Scope::default(), token).await?;
            let keys = page.common_prefixes().iter().filter_map(|folder| Some(listed_key(&page, folder.prefix()?)));
            names.extend(keys.filter_map(|key| self.bucket.path_of(key.trim_end_matches('/')).map(str::to_owned)));
            token = page.next_continuation_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(names);
            }
        }
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        let request = self.client.head_object().bucket(&self.bucket.name).key(self.bucket.key(path));
        Ok(if_found(self.call(path, self.deadline, request.send()).await)?.map(|head| {
            let restored = head.restore().is_some_and(|restore| restore.contains("expiry-date"));
            let class = head.storage_class().map(|class| class.as_str());
            let archived = class.filter(|class| ARCHIVE_CLASSES.contains(class) && !restored);
            describe(path, head.content_length(), head.last_modified(), head.e_tag(), archived)
        }))
    }

    async fn read(&self, entry: &Entry, offset: u64) -> Result<ByteStream> {
        let (name, deadline) = (self.bucket.url(&entry.path), self.deadline);
        if offset == entry.size {
            // An empty range cannot be asked for.
            entry.confirm(self.stat(&entry.path).await?.as_ref(), &name)?;
            return Ok(stream::empty().boxed());
        }
        let request = self.client.get_object().bucket(&self.bucket.name).key(self.bucket.key(&entry.path));
        let request = request.if_match(etag_of(entry)).set_range((offset > 0).then(|| format!("bytes={offset}-")));
        let object = self.call(&entry.path, deadline, request.send()).await?;
        // In case the server ignored the condition.
        if object.e_tag().is_some_and(|etag| etag.trim_matches('"') != etag_of(entry).trim_matches('"')) {
            return Err(StoreError::Changed(name));
        }
        let chunks = stream::try_unfold((object.body, name), move |(mut body, name)| async move {
            match deadline.wait(&name, body.try_next()).await? {
                Ok(chunk) => Ok(chunk.map(|chunk| (chunk, (body, name)))),
                Err(error) => Err(StoreError::unavailable(format!("{name}: {}", with_causes(&error)))),
            }
        });
        Ok(chunks.boxed())
    }
}

#[async_trait]
impl Store for S3Store {
    async fn write(&self, path: &str, payload: Payload) -> Result<()> {
        let (size, mut parts) = payload.pieces(part_size).await?;
        if size > part_size(size) as u64 {
            return self.upload_in_parts(path, size, parts).await;
        }
        self.put(path, parts.try_next().await?.unwrap_or_default(), false).await
    }

    async fn create(&self, path: &str, content: Bytes) -> Result<()> {
        match self.put(path, content, true).await {
            Err(StoreError::Changed(name)) => Err(StoreError::AlreadyExists(name)),
            other => other,
        }
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let source = self.stat(from).await?.ok_or_else(|| StoreError::NotFound(self.bucket.url(from)))?;
        if source.size > LARGEST_SINGLE_COPY {
            self.copy_in_parts(&source, to).await?;
        } else {
            let request = self.client.copy_object().bucket(&self.bucket.name).key(self.bucket.key(to));
            let request = request.copy_source(self.copy_source(from)).copy_source_if_match(etag_of(&source));
            let request = request.set_server_side_encryption(self.sse.clone()).set_ssekms_key_id(self.kms_key.clone());
            self.call(from, self.deadline.copying(source.size), request.send()).await?;
        }
        match retry(|| self.remove_version(&source)).await {
            // A new file has taken the name since the copy, and stays.
            Err(StoreError::Changed(_)) => Ok(()),
            other => other,
        }
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.remove(path, None).await
    }

    async fn delete_version(&self, entry: &Entry) -> Option<Result<()>> {
        Some(self.remove_version(entry).await)
    }
}

fn archive_class(object: &Object) -> Option<&str> {
    object.storage_class().map(|class| class.as_str()).filter(|class| ARCHIVE_CLASSES.contains(class))
}

fn describe(
    path: &str,
    size: Option<i64>,
    modified: Option<&DateTime>,
    etag: Option<&str>,
    archived: Option<&str>,
) -> Entry {
    let modified = modified.and_then(|time| Timestamp::from_second(time.secs()).ok());
    let etag = etag.unwrap_or_default().trim_matches('"');
    let mut entry = Entry::new(path.to_owned(), size.unwrap_or_default().unsigned_abs(), modified, etag);
    if let Some(class) = archived {
        // A restore then changes the stamp, and a held file gets another look.
        entry.stamp += " archived";
        entry.unreadable =
            unreadable(format!("it is archived in the storage class {class}"), "restore it to have it loaded");
    }
    entry
}

fn etag_of(entry: &Entry) -> String {
    format!("\"{}\"", entry.stamp.split(' ').nth(1).unwrap_or_default())
}
