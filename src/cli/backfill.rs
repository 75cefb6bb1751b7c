//! `backfill`.

use super::args::Backfill;
use super::jobs::Loaded;
use super::{App, Failure, Result, terminal};
use crate::config::{Job, parse_end, parse_time};
use crate::monitor::Trigger;
use crate::run;
use crate::select::Window;

/// The logical times of `--from` and `--to`.
pub(super) fn dates(job: &Job, from: &str, to: &str) -> Result<Window> {
    let from = parse_time(from, &job.select.timezone).map_err(|error| Failure::Usage(format!("--from: {error}")))?;
    let to = parse_end(to, &job.select.timezone).map_err(|error| Failure::Usage(format!("--to: {error}")))?;
    if from > to {
        return Err(Failure::Usage("--from is after --to; swap them".into()));
    }
    Ok(Window::each_date(from, to))
}

impl App {
    pub fn backfill(&self, backfill: &Backfill) -> Result {
        self.for_branches(&backfill.job, |loaded| self.backfill_branch(loaded, backfill))
    }

    fn backfill_branch(&self, loaded: &Loaded, Backfill { from, to, reload, shard, .. }: &Backfill) -> Result {
        let (job, context) = (&loaded.job, self.context_for(loaded, &[]));
        let dates = dates(job, from, to)?;
        let report = terminal::with_progress(&job.name, &context.progress, || match shard {
            Some(shard) => run::backfill_shard(job, &context, dates, *shard),
            None if *reload => run::reload_dates(job, &context, dates),
            None => run::backfill(job, &context, dates),
        });
        let report = report.map_err(Failure::Usage)?;
        self.alert(job, &context, &report, Trigger::Command);
        let hint = if report.files_matched > report.files_held && !reload {
            " (loaded rows keep the recipe that they had, and --reload loads them afresh)"
        } else {
            ""
        };
        let shown = self.show(job, &context, &report, &format!("nothing new for these dates{hint}"));
        shown.and(self.deliver_events(std::slice::from_ref(loaded)))
    }
}
