//! Opens a job's stores, sink and ledger. Nothing here contacts a source or a sink.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::{Context, Error, Result};
use crate::config::{ConfigError, Destination, Endpoint, Job, RemoteTable, Settings};
use crate::ledger::{Ledger, LedgerSpool};
use crate::recipe::TableFile;
use crate::sink::{DeltaSink, FolderSink, Format, RejectsFolder, Sink, SinkError, TableSink};
use crate::store::{self, Store, StoreError};

pub fn open_store(endpoint: &Endpoint, context: &Context) -> store::Result<Arc<dyn Store>> {
    context.runtime.block_on(store::open(&endpoint.location, &endpoint.connection))
}

/// A sample needs only `most_rows` of a database.
pub fn open_source(
    job: &Job,
    context: &Context,
    scratch: &Path,
    most_rows: Option<u64>,
) -> store::Result<Arc<dyn Store>> {
    let Endpoint { location, connection, .. } = &job.source;
    context.runtime.block_on(store::open_for(location, connection, &job.request(scratch, most_rows)))
}

/// The job with today's rows of the tables that it looks up in databases.
pub fn with_tables<'a>(job: &'a Job, context: &Context, scratch: &Path) -> Result<Cow<'a, Job>> {
    let fetch = async |name: &String, table: &RemoteTable| {
        let Endpoint { location, connection, .. } = &table.endpoint;
        let store = store::open_for(location, connection, &table.request(scratch)).await?;
        let found = store.stat("rows").await?.zip(store.local_path("rows"));
        let (entry, path) = found.ok_or_else(|| StoreError::NotFound(name.clone()))?;
        if let Some(reason) = entry.unreadable {
            return Err(StoreError::Refused(reason.within(format!("the table {name}"))));
        }
        let (format, owner) = (Some(crate::decode::Format::Arrow), Some(Arc::new(store) as _));
        Ok((name.clone(), TableFile { path, format, version: entry.stamp, owner }))
    };
    let tables = job.awaited_tables().map(|(name, table)| context.runtime.block_on(fetch(name, table)));
    given_tables(job, tables.collect::<store::Result<_>>()?, context)
}

pub fn given_tables<'a>(job: &'a Job, tables: BTreeMap<String, TableFile>, context: &Context) -> Result<Cow<'a, Job>> {
    if tables.is_empty() {
        return Ok(Cow::Borrowed(job));
    }
    let first_problem = |error: ConfigError| error.problems.first().map(|own| own.diagnostic()).unwrap_or_default();
    job.with_tables(tables, &context.settings).map(Cow::Owned).map_err(|error| Error::Refused(first_problem(error)))
}

pub fn open_spool(context: &Context) -> store::Result<Arc<dyn Store>> {
    match &context.settings.shared_ledger {
        Some(server) if context.settings.spool_is_in_ledger => Ok(Arc::new(LedgerSpool(server.clone()))),
        _ => open_store(&context.settings.spool, context),
    }
}

/// The folder in the spool of the job with this name and source.
pub fn spool_folder(name: &str, source: &str) -> String {
    let safe_name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    format!("{safe_name}-{:08x}", xxh3_64(format!("{name}\n{source}").as_bytes()) as u32)
}

/// Where in the spool a job's bad rows go, if not into its sink.
pub fn rejects_folder(name: &str, source: &str) -> String {
    format!("rejects/{}", spool_folder(name, source))
}

/// The store and folder for rejects that do not lie in the sink.
pub fn open_rejects(job: &Job, context: &Context) -> Result<(Arc<dyn Store>, String)> {
    let opened = match &job.rejects {
        Some(own) => open_store(own, context).map(|store| (store, String::new())),
        None => open_spool(context).map(|store| (store, rejects_folder(&job.name, &job.source_identity()))),
    };
    Ok(opened.map_err(SinkError::Store)?)
}

pub fn open_sink(job: &Job, context: &Context, scratch: &Path) -> Result<Box<dyn Sink>> {
    let (options, scratch, runtime) = (job.sink_options.clone(), scratch.to_owned(), context.runtime.clone());
    let rejects = || {
        let folder = |(store, folder)| RejectsFolder::new(store, folder, &job.sink_identity(), context.runtime.clone());
        open_rejects(job, context).map(folder)
    };
    Ok(match &job.sink {
        Destination::Folder(folder) => {
            let rejects = (!job.has_rejects_in_sink()).then(rejects).transpose()?;
            let store = open_store(folder, context).map_err(SinkError::Store)?;
            let folder = FolderSink::new(store, rejects, options, scratch, runtime);
            if job.sink_options.format == Format::Delta {
                Box::new(DeltaSink::new(folder, job.select.timezone.clone()))
            } else {
                Box::new(folder)
            }
        }
        Destination::Table(table) => {
            Box::new(TableSink::new(table.clone(), options.mode, options.merge, rejects()?, scratch, runtime))
        }
    })
}

/// Kept files are partners' data, so the state folder is private.
pub fn create_private_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn create_folder(path: &Path) -> Result<()> {
    let named =
        |error: std::io::Error| Error::State(std::io::Error::new(error.kind(), format!("{}: {error}", path.display())));
    create_private_folder(path).map_err(named)
}

pub fn open_ledger(settings: &Settings) -> Result<Ledger> {
    create_folder(&settings.state.join("work"))?;
    Ok(settings.shared_ledger.as_ref().map_or_else(|| Ledger::open(&settings.state), Ledger::connect)?)
}

/// For a command that must not create a state folder, and can do without one.
pub fn existing_ledger(settings: &Settings) -> Option<Ledger> {
    (settings.shared_ledger.is_some() || settings.state.join("work").is_dir()).then(|| open_ledger(settings).ok())?
}
