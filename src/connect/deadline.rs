//! The limit on each wait for a server.

use std::fmt::Display;
use std::time::Duration;

use super::{Result, StoreError};

/// Bytes per second below which an upload counts as stalled.
const SLOWEST_UPLOAD: u64 = 16 << 10;
/// The same for work that a service does by itself, such as a copy.
const SLOWEST_COPY: u64 = 4 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Deadline(pub Duration);

impl Deadline {
    /// HTTP clients do not show how a request's body is progressing, so the wait for the reply allows for sending it.
    pub fn sending(self, bytes: usize) -> Self {
        Self(self.0 + Duration::from_secs(bytes as u64 / SLOWEST_UPLOAD))
    }

    pub fn copying(self, bytes: u64) -> Self {
        Self(self.0 + Duration::from_secs(bytes / SLOWEST_COPY))
    }

    pub async fn wait<T>(self, name: impl Display, work: impl Future<Output = T>) -> Result<T> {
        tokio::time::timeout(self.0, work).await.map_err(|_| self.missed(name))
    }

    pub fn missed(self, name: impl Display) -> StoreError {
        StoreError::unavailable(format!("{name}: no answer within {:?}", self.0))
            .advise("raise `timeout` if the server is slow")
    }
}
