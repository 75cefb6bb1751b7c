//! One run of one job: the only place that knows the order of the stages.
//!
//! These calls block. They run on a thread of their own, and hand network calls to the runtime.

mod actions;
mod arrivals;
mod backfill;
mod cluster;
mod compaction;
mod coverage;
mod lock;
mod logins;
mod losses;
pub(crate) mod next_poll;
mod overlap;
mod periods;
mod poll;
mod reload;
mod rename;
mod runs;
mod session;

pub use actions::{Action, act, reset_schema};
pub use backfill::{Shard, backfill, backfill_shard, check_backfill, reload_dates};
pub use cluster::calls;
pub use compaction::compact;
pub use coverage::covered_until;
pub(crate) use lock::Lock;
pub use logins::allow_logins;
pub(crate) use logins::logging_in;
pub use periods::outstanding;
pub use reload::{rebuild, reload_matching};
pub(crate) use session::{Access, Session, with_session};

use crate::config::Job;
use crate::context::{Context, Report, Request};
use crate::source::Seat;

/// Polls once. Whatever goes wrong is in the report.
pub fn run(job: &Job, context: &Context, request: Request) -> Report {
    run_beside(job, context, request, None)
}

/// Polls once for each of a job's branches, side by side.
pub fn run_together(branches: &[&Job], context: &Context, request: Request) -> Vec<Report> {
    let mut runs = branches.iter().zip(Seat::for_branches(branches.len()));
    let Some((first, seat)) = runs.next() else { return Vec::new() };
    std::thread::scope(|scope| {
        let others: Vec<_> =
            runs.map(|(job, seat)| scope.spawn(move || run_beside(job, context, request, seat))).collect();
        let first = run_beside(first, context, request, seat);
        let others = others.into_iter().map(|run| run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        [first].into_iter().chain(others).collect()
    })
}

/// Polls once for a branch whose fellows run at this time too. With a shared ledger they may do so on other machines.
pub fn run_beside(job: &Job, context: &Context, request: Request, seat: Option<Seat>) -> Report {
    if context.settings.shared_ledger.is_some() && request.other_window().is_none() {
        return cluster::run(job, context, request);
    }
    let access = seat.as_ref().map_or(Access::Write, Access::WriteBeside);
    session::run_as(job, context, access, |session| poll::poll(session, request))
}
