//! `serve`: runs each job on its schedule, and follows the config as it changes, until it is told to stop.

mod allocator;
mod budget;
mod calls;
mod control;
mod reload;
mod run;
mod scheduler;
mod supervisor;
mod systemd;
mod timing;
mod updates;
mod watch;

use std::sync::Arc;

pub use allocator::restart_with_lean_allocators;
pub use control::{Activity, Control, View};
pub use reload::Origin;
pub use supervisor::serve;

use crate::config::ConfigError;
use crate::context::Report;

/// Hears of every run that loaded something or has a new problem.
pub type OnReport = Arc<dyn Fn(&Report) + Send + Sync>;

pub enum ServeError {
    /// The settings are broken, or every job is.
    Config(ConfigError),
    Failed(String),
}
