//! What a sink's own records tell of a job's past.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::session::open_sink;
use super::{Context, Result};
use crate::config::Job;
use crate::schema::{Schema, drift};
use crate::sink::Sink;

/// Up to this many load records are all read. Of more, as many are read at even steps, and each change between two of
/// them is found by halving.
const STEPS: u64 = 64;
const MOST_RECORDS: usize = 300;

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
    drift(before, now).into_iter().chain(gone.map(|column| format!("column {:?} was removed", column.name))).collect()
}

/// Up to `most` of the job's rejects as the sink keeps them, from the newest load back, and whether there may be more.
pub fn rejects(job: &Job, context: &Context, most: usize) -> Result<(Vec<serde_json::Value>, bool)> {
    Ok(open_sink(job, context, &std::env::temp_dir())?.read_rejects(&job.name, most)?)
}
