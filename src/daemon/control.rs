//! A handle on the supervisor, for whatever is served beside `/metrics`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};

use crate::config::{Job, Overrides};
use crate::context::{Context, Progress, Report};

/// The daemon at one moment.
pub struct View {
    /// Its `siblings` are the jobs in force, and its `stop` is set when the daemon ends.
    pub context: Context,
    /// By the job's name.
    pub activity: BTreeMap<String, Activity>,
}

#[derive(Clone, Default)]
pub struct Activity {
    pub next_run: Option<Timestamp>,
    /// Of the run that is under way.
    pub progress: Option<Arc<Progress>>,
    /// How many runs have ended.
    pub runs: u64,
    /// A person has asked for the next run, so a pause does not stop it.
    pub(super) is_asked_for: bool,
}

pub(super) enum Order {
    View(oneshot::Sender<View>),
    Run(String),
    LookAtConfig,
    Record(Arc<Job>, Box<Report>),
}

/// Orders do nothing once the daemon is stopping.
#[derive(Clone)]
pub struct Control {
    pub(super) orders: mpsc::UnboundedSender<Order>,
    /// The config folder.
    pub folder: PathBuf,
    pub overrides: Overrides,
}

impl Control {
    /// Blocks. `None` once the daemon is stopping.
    pub fn view(&self) -> Option<View> {
        let (sender, view) = oneshot::channel();
        self.send(Order::View(sender));
        view.blocking_recv().ok()
    }

    /// Also if the job is paused.
    pub fn run_now(&self, job: &Job) {
        self.send(Order::Run(job.name.clone()));
    }

    pub fn look_at_config(&self) {
        self.send(Order::LookAtConfig);
    }

    /// Counts a run that the scheduler did not start in the metrics and alerts.
    pub fn record(&self, job: Arc<Job>, report: Report) {
        self.send(Order::Record(job, Box::new(report)));
    }

    fn send(&self, order: Order) {
        let _ = self.orders.send(order);
    }
}
