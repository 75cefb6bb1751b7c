//! Where rows go. A sink is the source of truth: its numbered load records say what has been loaded.

mod abilities;
mod delta;
mod encode;
mod folder;
mod load;
mod memory;
mod outputs;
mod partition;
mod race;
mod rejects;
mod scratch;
mod table;
mod widening;

use std::collections::BTreeMap;

use arrow::datatypes::SchemaRef;
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use abilities::Abilities;
pub use delta::DeltaSink;
pub use folder::{FolderSink, is_sink_file};
pub use load::{Delivery, Drift, Load, Moved, Removal, Removed, load_number};
pub use memory::{Memory, RecipeMemory, Remembered};
pub use outputs::{Checksum, MissingOutput, Written};
pub use partition::partition_fault;
pub use rejects::RejectsFolder;
pub use table::{Address, LateFiles, MergeOptions, TableOptions, TableSink};

use crate::decode::{Reject, Rows};
use crate::diagnostic::{Code, Diagnostic};
use crate::store::StoreError;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Parquet,
    Csv,
    Jsonl,
    Xlsx,
    Delta,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::Jsonl => "jsonl",
            Self::Xlsx => "xlsx",
            Self::Delta => "delta",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Append,
    Snapshot,
    Merge,
}

#[derive(Clone, Debug)]
pub struct SinkOptions {
    pub format: Format,
    /// Bears only on CSV, and may differ from load to load.
    pub for_spreadsheets: bool,
    pub mode: Mode,
    pub partition_by: Vec<String>,
    /// Ends the names of the sink's own folders, which keeps apart sinks that differ only by a dated name.
    pub namespace: String,
}

impl SinkOptions {
    /// Below a folder sink, unless the job names another.
    pub fn rejects_folder(&self) -> String {
        format!("{}{}", folder::REJECTS, self.namespace)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SinkError {
    /// Another writer has taken the load's number: catch up, and work out what is due again.
    #[error("another writer committed to the sink first")]
    LostRace,
    /// Nothing was committed, and the number may still be free. The table or its files have changed under the stage,
    /// or the database has rolled it back, so stage the rows again.
    #[error("the table changed while the load was being written")]
    StaleStage,
    /// The earlier rows cannot be taken out, so the file that would replace them is held.
    #[error("{0}")]
    CannotReplace(Diagnostic),
    /// The sink cannot hold the rows that were just written, so their file is held and the stage is made again.
    #[error("{0}")]
    Unfit(Diagnostic),
    /// At the commit, the sink has turned down these files, each with its reason. The others can be staged again.
    #[error("{}", .0.first().map(|(_, reason)| reason.to_string()).unwrap_or_default())]
    Hold(Vec<(String, Diagnostic)>),
    /// At the commit, the sink has turned down the load, and cannot tell for which of its files.
    #[error("{0}")]
    Unattributed(Diagnostic),
    /// A merge would delete keys that these deliveries may have too. Stage their rows again, as `Placement::restoring`.
    #[error("other files may have the keys whose rows would be deleted")]
    Overlap(Vec<u64>),
    #[error("the sink: {0}")]
    Store(#[from] StoreError),
    #[error("cannot write the output: {0}")]
    Write(#[from] std::io::Error),
    /// The sink is not as this job left it, and a person must look.
    #[error("{0}")]
    Inconsistent(Diagnostic),
}

impl SinkError {
    /// Whether another writer was in the way, so that the load is worth staging again after catching up.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::LostRace | Self::StaleStage)
    }

    pub fn diagnostic(&self) -> Diagnostic {
        match self {
            Self::CannotReplace(reason)
            | Self::Unattributed(reason)
            | Self::Inconsistent(reason)
            | Self::Unfit(reason) => reason.clone(),
            Self::Hold(held) => held.first().map(|(_, reason)| reason.clone()).unwrap_or_default(),
            Self::Store(error) => error.diagnostic().within("the sink"),
            Self::Write(error) => Diagnostic::new(Code::of_io(error), self.to_string()),
            _ => Diagnostic::new(Code::Refused, self.to_string()),
        }
    }

    /// The remedy may be empty.
    pub fn inconsistent(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Inconsistent(Diagnostic::new(Code::SinkInconsistent, cause).advise(remedy))
    }

    /// The remedy may be empty.
    pub fn cannot_replace(cause: impl Into<String>, remedy: &'static str) -> Self {
        Self::CannotReplace(Diagnostic::new(Code::CannotReplace, cause).instruct(remedy))
    }

    pub fn lacks_record(number: u64, last: u64) -> Self {
        Self::inconsistent(
            format!("the sink lacks the record of load {number} of {last}, so its files could load twice"),
            "restore it from a backup",
        )
    }
}

/// Why a sink cannot hold some rows. The remedy may be empty.
fn unfit(cause: impl Into<String>, remedy: &str) -> Diagnostic {
    Diagnostic::new(Code::SinkRejected, cause).advise(remedy)
}

pub type Result<T> = std::result::Result<T, SinkError>;

/// A destination for numbered loads. The calls block, and belong on a thread of their own.
pub trait Sink {
    /// The record of the load that was committed under this number, by any writer, or `None` while the number is free.
    fn load(&self, number: u64) -> Result<Option<Load>>;

    /// The highest number that a load has, or 0. Numbers start at 1 and leave no gaps.
    fn last_number(&self) -> Result<u64>;

    /// Makes the last load visible if its writer did not live to, and sweeps away what can no longer be committed.
    /// Call it after catching up and before staging. Calling it twice does no harm.
    fn recover(&self, last: &Load) -> Result<()>;

    /// Deletes the rejects of this job's loads from before this time, and counts their files.
    fn prune_rejects(&self, job: &str, before: jiff::Timestamp) -> Result<usize>;

    /// The data files that are gone, of those that have rows of these `live` deliveries. `last` is the last load's number.
    fn missing_outputs(&self, _live: &[Delivery], _last: u64) -> Result<Vec<MissingOutput>> {
        Ok(Vec::new())
    }

    /// A data file that another program has added or changed, where readers would take it for one of those `written`.
    fn foreign_output(&self, _written: &BTreeMap<String, Written>) -> Result<Option<String>> {
        Ok(None)
    }

    /// The columns that somebody else has made text. Reading them as anything else would change their spelling.
    fn text_columns(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether writers can commit side by side without waiting for each other.
    fn allows_several_writers(&self) -> Result<bool> {
        Ok(true)
    }

    /// Tells, without writing anything, which rejects a load of rows in this schema would have.
    fn dry_run(&self, _schema: &SchemaRef) -> Result<DryRun> {
        Ok(Box::new(|rows| rows.rejects))
    }

    /// Starts a load that no reader sees. It may be committed under `number` or a lower one, and under a higher one
    /// if all loads from `number` on are `shared`.
    fn stage(&self, number: u64, schema: SchemaRef) -> Result<Box<dyn Stage + '_>>;
}

/// Gives the rejects that came with the rows, and those that the sink would add.
pub type DryRun = Box<dyn Fn(Rows) -> Vec<Reject>>;

/// One load in the making, which no reader sees before its commit. Dropping a stage aborts it.
pub trait Stage {
    /// Adds rows and their rejects. `file` is the URL of their delivery, and all rows of one delivery must come together.
    /// After an error the stage can only be dropped.
    fn write(&mut self, file: &str, rows: Rows) -> Result<()>;

    /// After the last write: the rows that the sink cannot hold, and has put among the rejects.
    fn take_bad_rows(&mut self) -> Result<Vec<BadRows>> {
        Ok(Vec::new())
    }

    /// Ends the writing and frees its memory, for a commit that comes much later.
    fn seal(&mut self) -> Result<()>;

    /// Adds the written rows, which are those of `load.added` in order, and takes out those of `load.removed`,
    /// all or nothing. Fills in where the rows are.
    /// After a [conflict](SinkError::is_conflict) nothing is committed. After a failure of the store or the disk the
    /// load may be, which the record under its number tells.
    fn commit(self: Box<Self>, load: &mut Load, placement: &Placement) -> Result<()>;
}

/// Of one file.
pub struct BadRows {
    pub file: String,
    pub count: u64,
    pub first: Reject,
    /// A recipe may have made several rows of each.
    pub rows_lost: u64,
}

/// Of these ids, gives those of the deliveries that stay in the sink, in order.
pub type Staying<'a> = dyn Fn(&[u64]) -> Result<Vec<u64>> + 'a;

/// What a sink needs to know about the rows that it has, to put a load among them.
#[derive(Default)]
pub struct Placement<'a> {
    /// The dated folder for new output.
    pub folder: String,
    /// Every live delivery in the output files that lose rows, in row order.
    pub neighbours: Vec<Delivery>,
    /// A database's own words may quote a value, so they are left out of messages.
    pub hides_values: bool,
    /// Of those output files, by path.
    pub checksums: HashMap<String, Checksum>,
    /// All the output files, if the load widens a column that they may have.
    pub narrow: BTreeMap<String, Written>,
    /// Output files that an operator has asked to do without, since they are gone.
    pub missing: Vec<MissingOutput>,
    /// In a merge without `order_by`.
    pub late: Option<LateFiles>,
    /// In a merge that takes rows out while other deliveries stay, until those have been restored from.
    pub staying: Option<Box<Staying<'a>>>,
    /// The deliveries whose rows have been staged again to fill in deleted keys, by the name that they were written under.
    pub restoring: Vec<(String, u64)>,
}
