//! What a sink's own records tell of a job's past.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryStreamExt;
use jiff::Timestamp;

use crate::config::{Destination, Job};
use crate::context::{Context, Result, existing_ledger, open_rejects, open_sink, open_store};
use crate::history::state_of;
use crate::schema::{Schema, drift};
use crate::sink::{Load, Sink, SinkError, load_number};
use crate::store::{Entry, Scope, Store, file_name, if_found};

/// Up to this many load records are all read. Of more, as many are read at even steps, and each change between two of
/// them is found by halving.
const STEPS: u64 = 64;
const MOST_RECORDS: usize = 300;
const MOST_REJECT_FILES: usize = 100;
const MOST_REJECT_BYTES: usize = 4 << 20;

pub struct SchemaChange {
    pub load: u64,
    pub at: Timestamp,
    pub schema: Schema,
    pub changes: Vec<String>,
}

pub struct SchemaHistory {
    /// Oldest first.
    pub schemas: Vec<SchemaChange>,
    /// Not every record was read, so a change that was soon undone may be missing.
    pub has_gaps: bool,
}

/// The loads at which the sink's columns changed.
pub fn schema_history(job: &Job, context: &Context) -> Result<SchemaHistory> {
    let sink = open_sink(job, context, &std::env::temp_dir())?;
    let last = sink.last_number()?;
    let mut wanted: Vec<_> = (1..last).step_by(last.div_ceil(STEPS).max(1) as usize).chain([last]).collect();
    let mut read = BTreeMap::new();
    while !wanted.is_empty() && read.len() < MOST_RECORDS {
        for number in wanted {
            read.insert(number, sink.load(number)?.map(|load| (load.at, load.memory.output())));
        }
        let outline = |load: &Option<(Timestamp, Schema)>| load.as_ref().map(|(_, schema)| outline(schema));
        let pairs = read.iter().zip(read.iter().skip(1));
        let differ = pairs.filter(|((from, before), (to, after))| *to - *from > 1 && outline(before) != outline(after));
        wanted = differ.map(|((from, _), (to, _))| from.midpoint(*to)).collect();
    }
    let mut history = SchemaHistory { schemas: Vec::new(), has_gaps: (read.len() as u64) < last };
    for (load, (at, schema)) in read.into_iter().filter_map(|(number, load)| Some((number, load?))) {
        let before = history.schemas.last().map(|last| &last.schema);
        if before.is_none_or(|before| outline(before) != outline(&schema)) {
            let changes = before.map(|before| changes(before, &schema)).unwrap_or_default();
            history.schemas.push(SchemaChange { load, at, schema, changes });
        }
    }
    Ok(history)
}

fn outline(schema: &Schema) -> Vec<(String, String)> {
    schema.columns.iter().map(|column| (column.name.clone(), column.type_name())).collect()
}

fn changes(before: &Schema, now: &Schema) -> Vec<String> {
    let gone = before.columns.iter().filter(|old| now.columns.iter().all(|column| column.name != old.name));
    drift(before, now)
        .iter()
        .map(ToString::to_string)
        .chain(gone.map(|column| format!("column {:?} was removed", column.name)))
        .collect()
}

/// The files in the folder that has a job's rejects. Other jobs may share that folder.
pub(super) struct RejectFiles {
    pub store: Arc<dyn Store>,
    /// From the newest load back.
    pub entries: Vec<Entry>,
    /// With its former ones.
    job_names: Vec<String>,
}

impl RejectFiles {
    pub fn list(job: &Job, context: &Context) -> Result<Self> {
        let (store, folder) = match &job.sink {
            Destination::Folder(sink) if job.has_rejects_in_sink() => {
                (open_store(sink, context).map_err(SinkError::Store)?, job.sink_options.rejects_folder())
            }
            _ => open_rejects(job, context)?,
        };
        let listed = if_found(context.runtime.block_on(store.list(&Scope { folder, ..Scope::default() })));
        let mut entries = listed.map_err(SinkError::Store)?.unwrap_or_default();
        entries.sort_by(|first, second| second.path.cmp(&first.path));
        let stored =
            existing_ledger(&context.settings).map(|ledger| state_of(job, &context.settings, &ledger)).transpose()?;
        let job_names =
            stored.map_or_else(|| vec![job.name.clone()], |(state, name)| [state.former_names, vec![name]].concat());
        Ok(Self { store, entries, job_names })
    }

    /// The load whose rejects the file has, if that is one of the job's.
    pub fn load_of(&self, sink: &dyn Sink, entry: &Entry) -> Result<Option<Load>> {
        let name = file_name(&entry.path);
        let Some(number) = load_number(name) else { return Ok(None) };
        Ok(sink.load(number)?.filter(|load| self.job_names.iter().any(|job| load.has_rejects_file(job, name))))
    }
}

/// Up to `most` of the job's rejects as the sink keeps them, from the newest load back, and whether there may be more.
pub fn rejects(job: &Job, context: &Context, most: usize) -> Result<(Vec<serde_json::Value>, bool)> {
    let (files, sink) = (RejectFiles::list(job, context)?, open_sink(job, context, &std::env::temp_dir())?);
    let RejectFiles { store, entries, .. } = &files;
    let (mut rejects, mut room) = (Vec::new(), MOST_REJECT_BYTES);
    for entry in entries.iter().take(MOST_REJECT_FILES) {
        if files.load_of(&*sink, entry)?.is_none() {
            continue;
        }
        let text = context.runtime.block_on(read_start(&**store, entry, room)).map_err(SinkError::Store)?;
        room = room.saturating_sub(text.len());
        // A line that the limit has cut is no JSON.
        let lines = text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        rejects.extend(lines.take(most + 1 - rejects.len()));
        if rejects.len() > most || room == 0 {
            rejects.truncate(most);
            return Ok((rejects, true));
        }
    }
    Ok((rejects, entries.len() > MOST_REJECT_FILES))
}

async fn read_start(store: &dyn Store, entry: &Entry, length: usize) -> crate::store::Result<Vec<u8>> {
    let (mut stream, mut text) = (store.read(entry, 0).await?, Vec::new());
    while text.len() < length
        && let Some(bytes) = stream.try_next().await?
    {
        text.extend_from_slice(&bytes);
    }
    Ok(text)
}
