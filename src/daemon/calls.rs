//! Hears from a shared ledger of jobs whose machine has died, or could use help.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use crate::config::{Job, Settings};
use crate::ledger::Call;
use crate::run;

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Ends when nobody listens, and at once if the ledger is not shared.
pub(super) async fn follow(settings: Arc<Settings>, calls: mpsc::Sender<Vec<Call>>) {
    while settings.shared_ledger.is_some() && !calls.is_closed() {
        let settings = settings.clone();
        // A ledger that fails is reported by the polls.
        if let Ok(Ok(found)) = tokio::task::spawn_blocking(move || run::calls(&settings)).await
            && !found.is_empty()
        {
            let _ = calls.send(found).await;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

pub(super) fn is_called(job: &Job, calls: &[Call]) -> bool {
    calls
        .iter()
        .any(|call| call.name == job.name && call.source == job.source_identity() && call.sink == job.sink_identity())
}
