//! One run of one job: the only place that knows the order of the stages.
//!
//! These calls block. They run on a thread of their own, and hand network calls to the runtime.

mod actions;
mod arrivals;
mod backfill;
mod cluster;
mod coverage;
mod lock;
mod logins;
mod losses;
pub(crate) mod next_poll;
mod periods;
mod poll;
mod rename;
mod runs;
mod session;

pub use actions::{Action, act, reset_schema};
pub use backfill::{backfill, check_backfill, reload_dates};
pub use cluster::calls;
pub use coverage::covered_until;
pub use logins::allow_logins;
pub(crate) use logins::logging_in;
pub use periods::outstanding;
pub(crate) use session::{Access, Session, with_session};

use crate::config::Job;
use crate::context::{Context, Report, Request};

/// Polls once. Whatever goes wrong is in the report.
pub fn run(job: &Job, context: &Context, request: Request) -> Report {
    if context.settings.shared_ledger.is_some() && request.other_window().is_none() {
        return cluster::run(job, context, request);
    }
    session::run_as(job, context, Access::Write, |session| poll::poll(session, request))
}
