//! Delivers the events of `[on_load]` at the end of a command that may have committed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tracing::error;

use super::jobs::Loaded;
use super::terminal::print_json;
use super::{App, Failure, Result};
use crate::context::Context;
use crate::monitor::Monitor;

impl App {
    /// Call it last, so that a slow recipient delays no load and no alert.
    pub fn deliver_events(&self, jobs: &[Loaded]) -> Result {
        let (mut result, stop) = (Ok(()), std::cell::LazyCell::new(|| self.stop_on_signal()));
        for Loaded { job, settings, .. } in jobs.iter().filter(|loaded| loaded.job.on_load.is_some()) {
            let _span = tracing::error_span!("job", name = %job.name).entered();
            let context = Context { stop: Arc::clone(&stop), ..self.context(settings.clone()) };
            if let Err(error) = Monitor::new(settings.clone()).deliver_events(job, &context) {
                error!("{error}");
                if self.global.json {
                    print_json(&json!({ "job": job.name, "error": error.to_string(), "code": error.code }));
                }
                result = Err(Failure::Reported);
            }
        }
        result
    }

    /// A command has a process group of its own, which Ctrl-C does not reach, so it is ours to end.
    fn stop_on_signal(&self) -> Arc<AtomicBool> {
        let stop = Arc::new(AtomicBool::new(false));
        for mut signal in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().flat_map(signal) {
            let stop = stop.clone();
            self.runtime.spawn(async move { signal.recv().await.inspect(|()| stop.store(true, Ordering::Relaxed)) });
        }
        stop
    }
}
