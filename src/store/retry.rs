//! Repeats a call that has failed for a passing reason.

use std::time::{Duration, Instant};

use super::{Result, StoreError};

/// Short, because a job that fails is tried again later anyway.
const PAUSES: [Duration; 3] = [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1600)];

pub struct Backoff {
    failures: usize,
    started: Instant,
}

impl Backoff {
    pub fn start() -> Self {
        Self { failures: 0, started: Instant::now() }
    }

    /// Pauses if `error` is worth another try, and otherwise hands it back.
    pub async fn after(&mut self, error: StoreError) -> Result<()> {
        let (StoreError::Unavailable(_), Some(pause)) = (&error, PAUSES.get(self.failures)) else {
            return Err(error);
        };
        self.failures += 1;
        // With its repeats, a server that hangs takes minutes to fail the run.
        if self.failures == 1 && self.started.elapsed().as_secs() >= 1 {
            tracing::warn!("trying again: {error}");
        } else {
            tracing::debug!("trying again: {error}");
        }
        // The jitter keeps throttled requests from coming back together.
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        Ok(())
    }
}

pub async fn retry<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> Result<T> {
    let mut backoff = Backoff::start();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => backoff.after(error).await?,
        }
    }
}
