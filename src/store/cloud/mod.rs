//! Google Cloud Storage and Azure Blob Storage, both through `object_store`.

mod clients;
mod delete;
mod federation;
mod http;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use object_store::list::{PaginatedListOptions, PaginatedListResult, PaginatedListStore};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{Error, GetOptions, GetRange, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

pub use clients::{google_credentials, open_azure, open_gcs, subject_token_file};
pub use federation::is_federation_file;

use super::location::{Bucket, Service};
use super::payload::part_size;
use super::retry::retry;
use super::{
    ByteStream, Connection, Entry, Pages, Payload, ReadStore, Result, Scope, Store, StoreError, paged, unreadable,
};
use crate::connect::kept::Kept;
use crate::connect::{Deadline, if_found, with_causes};
use delete::AzureAccount;
use http::{AsStored, CopyStatus};

const COPY_POLL: Duration = Duration::from_millis(500);
const ODD_KEY: &str = "its name has `//` or a control character, which this store's client cannot ask for";

pub struct CloudStore<C> {
    client: Kept<C>,
    bucket: Bucket,
    deadline: Deadline,
    parallel: usize,
    azure_account: Option<AzureAccount>,
}

impl<C: ObjectStore + PaginatedListStore + MultipartStore> CloudStore<C> {
    fn new(client: Kept<C>, bucket: &Bucket, connection: &Connection) -> Self {
        Self {
            client,
            bucket: bucket.clone(),
            deadline: Deadline(connection.timeout()),
            parallel: connection.connections(),
            azure_account: None,
        }
    }

    fn key(&self, path: &str) -> Result<Path> {
        Path::parse(self.bucket.key(path))
            .map_err(|_| StoreError::refused(format!("{}: {ODD_KEY}", self.bucket.url(path))).advise("rename it"))
    }

    async fn call<T>(
        &self,
        path: &str,
        deadline: Deadline,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        let name = self.bucket.url(path);
        deadline.wait(&name, request).await?.map_err(|error| classify(&error, &name))
    }

    async fn page(&self, scope: &Scope, page_token: Option<String>) -> Result<PaginatedListResult> {
        let prefix = self.bucket.key_prefix(&scope.folder) + scope.prefix.as_str();
        let delimiter = (!scope.recursive).then_some("/".into());
        let options = PaginatedListOptions { delimiter, page_token, ..PaginatedListOptions::default() };
        let request = self.client.list_paginated(Some(prefix.as_str()).filter(|it| !it.is_empty()), options);
        self.call(&scope.folder, self.deadline, request).await
    }

    async fn get(&self, path: &str, mut options: GetOptions) -> Result<GetResult> {
        if self.bucket.service == Service::Gcs {
            options.extensions.insert(AsStored);
        }
        self.call(path, self.deadline, self.client.get_opts(&self.key(path)?, options)).await
    }

    async fn head(&self, path: &str) -> Result<GetResult> {
        self.get(path, GetOptions { head: true, ..GetOptions::default() }).await
    }

    async fn put(&self, path: &str, content: Bytes, mode: PutMode) -> Result<()> {
        let deadline = self.deadline.sending(content.len());
        self.call(path, deadline, self.client.put_opts(&self.key(path)?, content.into(), mode.into())).await.map(drop)
    }

    /// Deletes the version that is there now, if that is the `expected` one or none is expected.
    async fn remove(&self, path: &str, expected: Option<&Entry>) -> Result<()> {
        let Some(head) = if_found(self.head(path).await)? else { return Ok(()) };
        if let Some(expected) = expected {
            expected.confirm(Some(&describe(path, &head.meta)), &self.bucket.url(path))?;
        }
        let request = delete::send(head, self.bucket.service, self.azure_account.as_ref());
        if_found(self.call(path, self.deadline, request).await).map(drop)
    }

    async fn upload_in_parts(&self, path: &str, size: u64, parts: ByteStream) -> Result<()> {
        let key = &self.key(path)?;
        let id = &self.call(path, self.deadline, self.client.create_multipart(key)).await?;
        let completed = async {
            let parts = parts.enumerate().map(|(index, part)| async move {
                let part = part?;
                let deadline = self.deadline.sending(part.len());
                retry(|| self.call(path, deadline, self.client.put_part(key, id, index, part.clone().into()))).await
            });
            let parts = parts.buffered(self.parallel).boxed().try_collect().await?;
            self.call(path, self.deadline.copying(size), self.client.complete_multipart(key, id, parts)).await
        };
        let completed = completed.await;
        if completed.is_err()
            && let Err(error) = self.call(path, self.deadline, self.client.abort_multipart(key, id)).await
        {
            tracing::debug!("parts of an upload may be left behind: {error}");
        }
        completed.map(drop)
    }

    /// Azure may answer a copy before it is done, and deleting the source then would lose the file.
    async fn wait_for_copy(&self, to: &str) -> Result<()> {
        loop {
            match self.head(to).await?.extensions.get::<CopyStatus>().map(|status| status.0.clone()).as_deref() {
                None | Some("success") => return Ok(()),
                Some("pending") => tokio::time::sleep(COPY_POLL).await,
                Some(status) => {
                    return Err(StoreError::unavailable(format!("{}: the copy {status}", self.bucket.url(to))));
                }
            }
        }
    }
}

#[async_trait]
impl<C: ObjectStore + PaginatedListStore + MultipartStore> ReadStore for CloudStore<C> {
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        paged(None::<String>, move |token| async move {
            let page = if_found(retry(|| self.page(scope, token.clone())).await)?
                .ok_or_else(|| StoreError::refused(format!("{}: the bucket does not exist", self.bucket.url(""))))?;
            let (folder, mut entries) = (self.bucket.key_prefix(&scope.folder), Vec::new());
            for object in &page.result.objects {
                let key = http::listed_key(&object.location).unwrap_or_default();
                let wanted = key.strip_prefix(&folder).is_some_and(|below| scope.wants(below));
                if let Some(path) = self.bucket.path_of(&key).filter(|_| wanted) {
                    let unreadable = Path::parse(&key).err().and_then(|_| unreadable(ODD_KEY, "rename it"));
                    entries.push(Entry { unreadable, ..describe(path, object) });
                }
            }
            Ok((entries, page.page_token.filter(|token| !token.is_empty()).map(Some)))
        })
    }

    async fn subfolders(&self) -> Result<Vec<String>> {
        let (mut names, mut page_token) = (Vec::new(), None);
        loop {
            let page = self.page(&Scope::default(), page_token).await?;
            let keys = page.result.common_prefixes.iter().filter_map(http::listed_key);
            names.extend(keys.filter_map(|key| self.bucket.path_of(key.trim_end_matches('/')).map(str::to_owned)));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                return Ok(names);
            }
        }
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        Ok(if_found(self.head(path).await)?.map(|head| describe(path, &head.meta)))
    }

    async fn read(&self, entry: &Entry, offset: u64) -> Result<ByteStream> {
        let (name, deadline) = (self.bucket.url(&entry.path), self.deadline);
        // An empty range cannot be asked for.
        let head = offset == entry.size;
        let range = (offset > 0 && !head).then_some(GetRange::Offset(offset));
        let object = match self.get(&entry.path, GetOptions { head, range, ..GetOptions::default() }).await {
            // The range may be past the end of a newer, shorter version.
            Err(refusal @ StoreError::Refused(_)) => {
                return entry.confirm(self.stat(&entry.path).await?.as_ref(), &name).and(Err(refusal));
            }
            other => other?,
        };
        // One reply is always of one version, and its ETag says which.
        entry.confirm(Some(&describe(&entry.path, &object.meta)), &name)?;
        let chunks = stream::try_unfold((object.into_stream(), name), move |(mut body, name)| async move {
            let chunk = deadline.wait(&name, body.try_next()).await?.map_err(|error| classify(&error, &name))?;
            Ok(chunk.map(|chunk| (chunk, (body, name))))
        });
        Ok(chunks.boxed())
    }
}

#[async_trait]
impl<C: ObjectStore + PaginatedListStore + MultipartStore> Store for CloudStore<C> {
    async fn write(&self, path: &str, payload: Payload) -> Result<()> {
        match payload.pieces(part_size).await? {
            (size, parts) if size > part_size(size) as u64 => self.upload_in_parts(path, size, parts).await,
            (_, mut parts) => self.put(path, parts.try_next().await?.unwrap_or_default(), PutMode::Overwrite).await,
        }
    }

    async fn create(&self, path: &str, content: Bytes) -> Result<()> {
        match self.put(path, content, PutMode::Create).await {
            Err(StoreError::Changed(name)) => Err(StoreError::AlreadyExists(name)),
            other => other,
        }
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let source = describe(from, &self.head(from).await?.meta);
        let deadline = self.deadline.copying(source.size);
        self.call(from, deadline, self.client.copy(&self.key(from)?, &self.key(to)?)).await?;
        if self.bucket.service == Service::Azure {
            deadline.wait(self.bucket.url(to), self.wait_for_copy(to)).await??;
        }
        unless_replaced(retry(|| self.remove(from, Some(&source))).await)
    }

    async fn delete(&self, path: &str) -> Result<()> {
        unless_replaced(self.remove(path, None).await)
    }

    async fn delete_version(&self, entry: &Entry) -> Option<Result<()>> {
        Some(self.remove(&entry.path, Some(entry)).await)
    }
}

/// A new file that has taken the name meanwhile stays, as if it had come just after the delete.
fn unless_replaced(removed: Result<()>) -> Result<()> {
    if matches!(removed, Err(StoreError::Changed(_))) { Ok(()) } else { removed }
}

fn describe(path: &str, object: &ObjectMeta) -> Entry {
    let modified = Timestamp::from_second(object.last_modified.timestamp()).ok();
    // Azure quotes an ETag in a header but not in a listing.
    Entry::new(path.to_owned(), object.size, modified, object.e_tag.as_deref().unwrap_or_default().trim_matches('"'))
}

fn classify(error: &Error, name: &str) -> StoreError {
    // A failure to get a token is classed already, and its status says nothing about the object.
    let mut causes = std::iter::successors(std::error::Error::source(error), |&cause| cause.source());
    if let Some(own) = causes.find_map(|cause| cause.downcast_ref::<StoreError>()) {
        return own.clone();
    }
    let cause = with_causes(error);
    // For many requests the library gives the status only in its message.
    let answer = cause.split_once("status code: ").map(|(_, answer)| answer);
    let status = answer.and_then(|answer| answer.get(..3)?.parse::<u16>().ok());
    let message = match answer {
        Some(answer) => format!("{name}: the server answered {}", summarise(answer)),
        None => format!("{name}: {cause}"),
    };
    let mentions = |codes: &[&str]| codes.iter().any(|code| cause.contains(code));
    match (error, status) {
        _ if mentions(&["<Code>NoSuchBucket", "<Code>ContainerNotFound"]) => {
            StoreError::refused(format!("{name}: the bucket does not exist"))
        }
        (Error::NotFound { .. }, _) | (_, Some(404)) => StoreError::NotFound(name.to_owned()),
        (Error::Precondition { .. }, _) | (_, Some(412)) => StoreError::Changed(name.to_owned()),
        (_, Some(409)) if mentions(&["BlobAlreadyExists"]) => StoreError::AlreadyExists(name.to_owned()),
        _ if status == Some(401) || mentions(&["failed to authenticate", "invalid_grant"]) => {
            StoreError::login_refused(message).advise("check the credentials")
        }
        (_, Some(501)) => StoreError::refused(message),
        (_, Some(408 | 429 | 500..)) => StoreError::unavailable(message),
        (Error::PermissionDenied { .. } | Error::Unauthenticated { .. }, _) | (_, Some(_)) => {
            StoreError::refused(message)
        }
        _ if mentions(&["invalid peer certificate"]) => StoreError::refused(message),
        _ => StoreError::unavailable(message),
    }
}

/// A status and an XML error body, on one line.
fn summarise(answer: &str) -> String {
    let element = |tag: &str| answer.split_once(tag)?.1.split(['<', '\n']).next();
    match (answer.get(..3), element("<Code>")) {
        (Some(status), Some(code)) => format!("{status} {code} {}", element("<Message>").unwrap_or_default()),
        _ => answer.split_whitespace().collect::<Vec<_>>().join(" "),
    }
}
