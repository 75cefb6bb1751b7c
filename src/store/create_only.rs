//! Finds out whether a bucket's server honours create-only writes. Some ignore the condition, and some refuse it.

use bytes::Bytes;

use super::retry::retry;
use super::{Payload, Result, Store, StoreError};
use crate::diagnostic::Code;

const CONTENT: Bytes = Bytes::from_static(b"ingestd uses this file to test create-only writes.\n");

/// Leaves the file at `path`, so that later probes of a sound server take one request.
pub async fn probe(bucket: &dyn Store, url: &str, path: &str) -> Result<bool> {
    let create = || retry(|| bucket.create(path, CONTENT));
    let was_refused = match create().await {
        Err(StoreError::AlreadyExists(_)) => return Ok(true),
        Ok(()) => false,
        // Servers word their refusals differently. A plain write tells one of the condition from a lack of permission.
        Err(StoreError::Refused(reason)) if reason.code == Code::Refused => {
            retry(|| bucket.write(path, Payload::Bytes(CONTENT))).await?;
            true
        }
        Err(error) => return Err(error),
    };
    let fault = match create().await {
        Err(StoreError::AlreadyExists(_)) => return Ok(true),
        Ok(()) => "ignores the condition of a create-only write".to_owned(),
        Err(StoreError::Refused(reason)) if was_refused => format!("refuses create-only writes ({reason})"),
        Err(error) => return Err(error),
    };
    tracing::info!("{url} makes its writers take turns, as its server {fault}");
    Ok(false)
}
