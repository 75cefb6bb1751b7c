//! `Content-MD5`, which a bucket with Object Lock demands of each upload. Other buckets are spared its cost.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use md5::{Digest, Md5};

use super::failure::Failure;

pub struct Digests {
    is_supported: bool,
    is_wanted: AtomicBool,
}

impl Digests {
    pub fn new(is_supported: bool) -> Self {
        Self { is_supported, is_wanted: AtomicBool::new(false) }
    }

    /// Runs `send`, which gets the header's value once the server has asked for it.
    pub async fn upload<T, E: ProvideErrorMetadata, F: Future<Output = Result<T, Failure<E>>>>(
        &self,
        content: &Bytes,
        send: impl Fn(Option<String>) -> F,
    ) -> Result<T, Failure<E>> {
        if !self.is_wanted.load(Relaxed) {
            match Box::pin(send(None)).await {
                Err(failure) if self.is_supported && is_demand(&failure) => self.is_wanted.store(true, Relaxed),
                // A server that refuses a large body may hang up before its reason can be read.
                Err(failure @ SdkError::DispatchFailure(_)) if self.is_supported => {
                    self.is_wanted.store(true, Relaxed);
                    return Err(failure);
                }
                sent => return sent,
            }
        }
        let content = content.clone();
        let digest = tokio::task::spawn_blocking(move || BASE64_STANDARD.encode(Md5::digest(content))).await;
        Box::pin(send(Some(digest.map_err(SdkError::construction_failure)?))).await
    }
}

/// Amazon names the header in the message of an `InvalidRequest`. Others have the code `MissingContentMD5`.
fn is_demand<E: ProvideErrorMetadata>(failure: &Failure<E>) -> bool {
    [failure.code(), failure.message()].into_iter().flatten().any(|text| text.to_lowercase().contains("md5"))
}
