//! Trying logins, without changing anything.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::config::{Job, Settings};
use crate::context::{Context, Error, Result, existing_ledger, open_sink, open_source, open_spool, with_tables};
use crate::diagnostic::{Code, Diagnostic};
use crate::history::{remembered, state_of};
use crate::ledger::Ledger;
use crate::load::outputs;
use crate::schema::{Column, Type};
use crate::select::{self, Narrowing, Window};
use crate::sink::{Mode, RejectsFolder, Sink, TableOptions, TableSink, spark_obstacle};
use crate::source::describe_dates;

/// Logs in to the source, the sink and a shared ledger, and gives the number of files listed and matched, and for
/// which dates. Fails if the sink has lost loads or output files.
pub fn probe(job: &Job, context: &Context) -> Result<(usize, usize, Option<String>)> {
    job.read_options()?;
    with_tables(job, context, &std::env::temp_dir())?;
    context.settings.shared_ledger.iter().try_for_each(Ledger::probe)?;
    let (now, select) = (Timestamp::now(), &job.select);
    let window = if select.has_exact_names() {
        Window::last(2, now, select)
    } else {
        Window::until(now, select, &Default::default())
    };
    let listing = context.runtime.block_on(select::list(
        &*open_source(job, context, &std::env::temp_dir(), Some(0))?,
        &job.select,
        window,
        Narrowing::None,
    ))?;
    check_sink(job, context)?;
    let dates = describe_dates(job, window, &listing, listing.of_other_dates().next().is_some());
    Ok((listing.listed(), listing.candidates.len(), dates))
}

/// Goes by the ledger if it can be opened and knows the sink, and otherwise by the sink's own records.
fn check_sink(job: &Job, context: &Context) -> Result<()> {
    let (sink, ledger) = (open_sink(job, context, &std::env::temp_dir())?, existing_ledger(&context.settings));
    let last = sink.last_number()?;
    let known = ledger.as_ref().map(|ledger| ledger.sink(&job.sink_identity())).transpose()?.unwrap_or_default();
    if known.last_load > 0 && sink.load(known.last_load)?.is_none_or(|load| load.token != known.last_token) {
        let remedy = "check that it is mounted, and see with `ingestd files` whether it can be filled again";
        return Err(Error::Refused(
            Diagnostic::new(Code::SinkInconsistent, "the sink lacks loads that were made into it").instruct(remedy),
        ));
    }
    let missing = match ledger {
        _ if !job.check_output => return Ok(()),
        Some(ledger) if known.last_load == last => outputs::missing(&*sink, &ledger, &known, None)?,
        _ => outputs::missing_by_records(&*sink, last)?,
    };
    missing.first().map_or(Ok(()), |first| Err(Error::Refused(outputs::explain(job, &missing).within(&first.path))))
}

/// Of the columns that the job declares, and those that it has loaded if its ledger is on this machine.
pub fn spark_obstacles(job: &Job, settings: &Settings) -> Vec<String> {
    let declared = job.declared_columns().iter().map(|own| Column::new(&own.name, own.kind.unwrap_or(Type::Untyped)));
    let loaded = || {
        let ledger = settings.shared_ledger.is_none().then(|| existing_ledger(settings))??;
        let (sink, (state, _)) = (ledger.sink(&job.sink_identity()).ok()?, state_of(job, settings, &ledger).ok()?);
        remembered(&ledger, sink.id, state.id).ok().map(|columns| columns.own.output().columns)
    };
    if !job.sink_abilities().holds_files {
        return Vec::new();
    }
    // A recipe may rename or change what is declared.
    let declared = declared.filter(|_| job.transform.is_none());
    let columns = loaded().into_iter().flatten().chain(declared);
    let obstacles = columns.filter_map(|column| spark_obstacle(job.sink_options.format, &column));
    BTreeSet::from_iter(obstacles).into_iter().collect()
}

pub fn probe_database(table: &Arc<TableOptions>, context: &Context) -> crate::sink::Result<()> {
    let rejects = RejectsFolder::new(open_spool(context)?, String::new(), "", context.runtime.clone());
    TableSink::new(table.clone(), Mode::Append, None, rejects, std::env::temp_dir(), context.runtime.clone())
        .last_number()?;
    Ok(())
}
