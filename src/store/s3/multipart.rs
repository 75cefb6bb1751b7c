//! Objects too large for one request.

use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::{S3Store, etag_of};
use crate::store::retry::retry;
use crate::store::{ByteStream, Entry, Result};

const COPY_PART: u64 = 1 << 30;

struct Upload<'a> {
    store: &'a S3Store,
    path: &'a str,
    key: String,
    id: Option<String>,
}

impl S3Store {
    pub(super) async fn upload_in_parts(&self, path: &str, size: u64, parts: ByteStream) -> Result<()> {
        let upload = &Upload::begin(self, path).await?;
        let parts = parts.zip(stream::iter(1..)).map(|(part, number)| async move {
            let part = part?;
            let send = |digest| {
                let request = self.client.upload_part().bucket(&self.bucket.name).key(&upload.key);
                let request = request.set_upload_id(upload.id.clone()).part_number(number).set_content_md5(digest);
                request.body(part.clone().into()).send()
            };
            let sent = retry(|| self.call(path, self.deadline.sending(part.len()), self.digests.upload(&part, send)));
            Ok(CompletedPart::builder().part_number(number).set_e_tag(sent.await?.e_tag).build())
        });
        upload.finish(parts.buffered(self.parallel).boxed(), size).await
    }

    pub(super) async fn copy_in_parts(&self, from: &Entry, to: &str) -> Result<()> {
        let upload = &Upload::begin(self, to).await?;
        let parts = stream::iter(0..from.size.div_ceil(COPY_PART)).map(|index| async move {
            let (number, start) = (index as i32 + 1, index * COPY_PART);
            let range = format!("bytes={start}-{}", from.size.min(start + COPY_PART) - 1);
            let copied = retry(|| {
                let request = (self.client.upload_part_copy().bucket(&self.bucket.name).key(&upload.key))
                    .set_upload_id(upload.id.clone())
                    .part_number(number)
                    .copy_source(self.copy_source(&from.path))
                    .copy_source_if_match(etag_of(from))
                    .copy_source_range(&range);
                self.call(&from.path, self.deadline.copying(COPY_PART), request.send())
            });
            let etag = copied.await?.copy_part_result.and_then(|result| result.e_tag);
            Ok(CompletedPart::builder().part_number(number).set_e_tag(etag).build())
        });
        upload.finish(parts.buffered(self.parallel).boxed(), from.size).await
    }
}

impl<'a> Upload<'a> {
    async fn begin(store: &'a S3Store, path: &'a str) -> Result<Self> {
        let key = store.bucket.key(path);
        let request = store.client.create_multipart_upload().bucket(&store.bucket.name).key(&key);
        let request = request.set_server_side_encryption(store.sse.clone()).set_ssekms_key_id(store.kms_key.clone());
        let id = store.call(path, store.deadline, request.send()).await?.upload_id;
        Ok(Self { store, path, key, id })
    }

    /// Sends the parts and joins them. After a failure it removes them, since they are billed though unseen.
    async fn finish(&self, parts: impl Stream<Item = Result<CompletedPart>>, size: u64) -> Result<()> {
        let Self { store, path, key, id } = self;
        let completed = async {
            let parts = CompletedMultipartUpload::builder().set_parts(Some(parts.try_collect().await?)).build();
            let request = store.client.complete_multipart_upload().bucket(&store.bucket.name).key(key);
            let request = request.set_upload_id(id.clone()).multipart_upload(parts);
            store.call(path, store.deadline.copying(size), request.send()).await.map(drop)
        };
        let completed = completed.await;
        if completed.is_err() {
            let request = store.client.abort_multipart_upload().bucket(&store.bucket.name).key(key);
            if let Err(error) = store.call(path, store.deadline, request.set_upload_id(id.clone()).send()).await {
                tracing::debug!("parts of an upload may be left behind: {error}");
            }
        }
        completed
    }
}
