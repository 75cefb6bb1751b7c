//! A job's history, source and sink, opened and brought into agreement.

use std::time::Instant;

use foldhash::HashSet;

use super::lock::{Lock, SinkLocks};
use super::losses::Refill;
use super::{rename, runs};
use crate::config::Job;
use crate::context::{Context, Error, Report, Result, open_ledger, open_sink, open_source, with_tables};
use crate::history::{History, state_of};
use crate::ledger::{Lease, Ledger, SinkState};
use crate::load::{Loader, Setbacks, Writer};
use crate::source::{Fetcher, Seat, Source, Spool};
use crate::sync::lock;

const MOST_IDLE_LEDGERS: usize = 2;

/// Who may change the sink and the job's state.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    Read,
    /// Waits until it has the sink to itself.
    Write,
    /// The same, beside the job's other branches.
    WriteBeside(&'a Seat),
    /// Has the sink's lease already.
    Lead(&'a Lease),
    /// Adds loads, and leaves the job's state to the one that leads.
    Help(&'a Lease),
}

pub struct Session<'a> {
    pub job: &'a Job,
    pub context: &'a Context,
    pub history: History<'a>,
    pub source: Source<'a>,
    pub writer: Writer<'a>,
    pub report: Report,
    /// The operator takes the sink as it is, whatever it has lost.
    pub accepts_losses: bool,
    /// The URLs of the only files that its polls are to load.
    pub confined_to: Option<HashSet<String>>,
    /// It may change the job's state.
    leads: bool,
    is_awaited: &'a dyn Fn() -> bool,
    setbacks: Setbacks,
}

/// Does `work`, and records it as a run.
pub(super) fn run_as(
    job: &Job,
    context: &Context,
    access: Access,
    work: impl FnOnce(&mut Session) -> Result<()>,
) -> Report {
    let started = Instant::now();
    let mut report = Report::default();
    let result = with_session(job, context, access, |session| {
        let before = session.history.state.last_run.clone();
        let result = work(session);
        report = std::mem::take(&mut session.report).ended(result.as_ref().err(), started.elapsed().as_secs_f64());
        result.and(runs::record(
            session.history.ledger,
            session.history.state.id,
            before.as_ref(),
            &report,
            session.history.opened_at,
        ))
    });
    report.held.sort_by(|first, second| first.file.cmp(&second.file));
    let report = report.ended(result.as_ref().err(), started.elapsed().as_secs_f64());
    Report { job: job.name.clone(), files_held: report.held.len(), ..report }
}

/// Opens all that the job needs, without contacting its source or sink yet.
pub fn with_session<T>(
    job: &Job,
    context: &Context,
    access: Access,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    let _span = tracing::error_span!("job", name = %job.name).entered();
    let idle = || lock(&context.idle_ledgers);
    let ledger = idle().pop();
    let mut ledger = ledger.map_or_else(|| open_ledger(&context.settings), Ok)?;
    // After a failure it is opened afresh, since its folder may have been replaced.
    let value = with_ledger(job, context, access, &mut ledger, work)?;
    if !ledger.is_shared() && idle().len() < MOST_IDLE_LEDGERS {
        idle().push(ledger);
    }
    Ok(value)
}

fn with_ledger<T>(
    job: &Job,
    context: &Context,
    access: Access,
    ledger: &mut Ledger,
    work: impl FnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    let sink = ledger.sink(&job.sink_identity())?;
    let mut locks = SinkLocks::new(job, context, sink.id);
    let own_lock =
        matches!(access, Access::Write | Access::WriteBeside(_)).then(|| locks.take(ledger, context)).transpose()?;
    if let (Access::Lead(lease) | Access::Help(lease), _) | (_, Some(Lock::Lease(lease))) = (access, &own_lock) {
        ledger.write_under(lease);
    }
    let (ledger, is_locked, leads) =
        (&*ledger, !matches!(access, Access::Read), !matches!(access, Access::Read | Access::Help(_)));
    let (scratch, _scratch_lock) = if is_locked { locks.claim_scratch(ledger)? } else { (locks.scratch(), None) };
    if leads {
        rename::take_over(job, context, ledger, sink.id)?;
    }
    let (mut state, name) = state_of(job, &context.settings, ledger)?;
    let spool = Spool::new(job, &name, context, ledger).not_before(state.last_run.as_ref().map(|run| run.at));
    // The job's scratch folder belongs to whoever has the lock.
    let results = if is_locked { scratch.clone() } else { std::env::temp_dir() };
    let open = || {
        let store =
            if job.policy.version.is_some() { spool.store()? } else { open_source(job, context, &results, None)? };
        let seat = if let Access::WriteBeside(seat) = access { Some(seat) } else { None };
        Ok((
            with_tables(job, context, &results)?,
            Fetcher { seat, ..Fetcher::new(job, store, context, scratch.clone())? },
            open_sink(job, context, &scratch)?,
        ))
    };
    let (job, fetcher, opened_sink) = open().inspect_err(|error: &Error| {
        if leads {
            let _ = runs::record_failure_to_open(job, ledger, &mut state, error);
        }
    })?;
    let job = &*job;
    let history = History::new(job, ledger, sink, state);
    let mut session = Session {
        job,
        context,
        source: Source { job, context, fetcher: &fetcher, spool: &spool, time: history.opened_at },
        writer: Writer { job, context, sink: &*opened_sink, is_locked },
        history,
        report: Report::default(),
        accepts_losses: job.is_scratch,
        confined_to: None,
        leads,
        is_awaited: &|| locks.is_awaited(ledger).unwrap_or(false),
        setbacks: Setbacks::default(),
    };
    let result = work(&mut session);
    let saved = session.history.save_notes();
    result.and_then(|value| saved.map(|()| value))
}

impl<'a> Session<'a> {
    /// Brings the ledger up to the sink, and the history up to the ledger.
    pub fn catch_up(&mut self) -> Result<()> {
        let (ledger, writer, history) = (self.history.ledger, self.writer, &mut self.history);
        history.save_notes()?;
        history.sink = ledger.sink(&self.job.sink_identity())?;
        let last = writer.last_known_load(history)?;
        // With nothing to go on, a gap among the records must not be taken for their end.
        let known_end = if last.is_none() { writer.sink.last_number()? } else { 0 };
        if let Some(last) = &last {
            writer.attribute(history, last)?;
        } else if history.sink.last_load > 0 {
            Refill { source: self.source, sink: writer.sink, history, accepts_losses: self.accepts_losses }
                .prepare(known_end)?;
            ledger.forget_loads(&history.sink)?;
            history.sink = SinkState { id: history.sink.id, ..SinkState::default() };
        }
        writer.follow(history, last, known_end, |_| ())?;
        // The records may have brought up an earlier name that the ledger did not know.
        if self.leads && rename::take_over(self.job, self.context, ledger, history.sink.id)? {
            history.state = ledger.job(&self.job.name, &self.job.source_identity(), history.sink.id)?;
        }
        history.refresh()?;
        writer.keep_columns(history)
    }

    pub fn loader(&mut self) -> Loader<'_, 'a> {
        let Self { job, source, writer, history, report, setbacks, is_awaited, .. } = self;
        setbacks.deferred = 0;
        Loader { job, source: *source, writer: *writer, history, report, setbacks, is_awaited: *is_awaited }
    }
}
