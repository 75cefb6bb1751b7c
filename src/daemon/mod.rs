//! `serve`: runs each job on its schedule until it is told to stop.

mod alerts;
mod http;
mod job_loop;
mod metrics;
pub mod monitor;
mod watch;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::config::Job;
use crate::pipeline::{Context, Report};
use crate::values::counted;
use job_loop::JobLoop;

/// Each run has bounded memory, so this bounds the daemon's.
const RUNS_AT_ONCE: usize = 8;
const STOP_DEADLINE: Duration = Duration::from_secs(20);

/// `on_report` hears of every run that loaded something or has a new problem.
pub async fn serve(
    jobs: Arc<[Arc<Job>]>,
    context: Context,
    on_report: Arc<dyn Fn(&Report) + Send + Sync>,
) -> std::io::Result<()> {
    let (mut terminate, mut interrupt, mut hangup) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?);
    let (stopping, slots) = (CancellationToken::new(), Arc::new(Semaphore::new(RUNS_AT_ONCE)));
    let wakers: Vec<_> = jobs.iter().map(|job| (job.clone(), Arc::new(Notify::new()))).collect();
    let watcher = Arc::new(watch::Watcher::new(&wakers));
    let mut loops = JoinSet::new();
    for (job, wake) in wakers {
        let context = Context { siblings: jobs.clone(), progress: Arc::default(), ..context.clone() };
        loops.spawn(
            JobLoop {
                job,
                context,
                wake,
                watcher: watcher.clone(),
                slots: slots.clone(),
                stopping: stopping.clone(),
                on_report: on_report.clone(),
            }
            .run(),
        );
    }
    info!("serving {}", counted(jobs.len(), "job"));
    // Without systemd there is nobody to tell.
    let _ = sd_notify::notify(&[NotifyState::Ready]);

    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => warn!("jobs are read at the start; restart to take in changes"),
        }
    }
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    context.stop.store(true, Ordering::Relaxed);
    stopping.cancel();
    if tokio::time::timeout(STOP_DEADLINE, loops.join_all()).await.is_err() {
        warn!("a run is still waiting for its server; the next start picks up its work");
    }
    info!("stopped");
    Ok(())
}
