//! Where rows go. A sink is the source of truth: its numbered load records say what has been loaded.

mod abilities;
mod delta;
mod encode;
mod engines;
mod folder;
mod load;
mod memory;
mod merge;
mod outputs;
mod partition;
mod race;
mod rejects;
mod scratch;
mod shrink;
mod table;
mod value;
mod widening;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use abilities::Abilities;
pub use delta::DeltaSink;
pub use engines::spark_obstacle;
pub use folder::{FolderSink, is_sink_file};
pub use load::{Carried, Delivery, Drift, FileKey, Load, Moved, Removal, Removed, load_number};
pub use memory::{Memory, RecipeMemory, Remembered};
pub use merge::{LateFiles, MergeOptions, MergedOver};
pub use outputs::{Checksum, MissingOutput, Part, Written};
pub use partition::partition_fault;
pub(crate) use partition::{Letters, Partitions};
pub use rejects::RejectsFolder;
pub use shrink::{MaxShrink, too_few};
pub use table::{Address, TableOptions, TableSink};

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
    History,
}

impl Mode {
    /// Whether rows are told apart by `key`.
    pub fn is_keyed(self) -> bool {
        matches!(self, Self::Merge | Self::History)
    }
}

#[derive(Clone, Debug)]
pub struct SinkOptions {
    pub format: Format,
    /// Bears only on CSV, and may differ from load to load.
    pub for_spreadsheets: bool,
    pub mode: Mode,
    /// Set in the keyed modes.
    pub merge: Option<Arc<MergeOptions>>,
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

    /// The records from this number on, as many as one request gives. It is empty while the number is free.
    fn loads_from(&self, number: u64) -> Result<Vec<Load>> {
        self.load(number).map(Vec::from_iter)
    }

    /// The highest number that a load has, or 0. Numbers start at 1 and leave no gaps.
    fn last_number(&self) -> Result<u64>;

    /// Makes the last load visible if its writer did not live to, and sweeps away what can no longer be committed.
    /// Call it after catching up and before staging. Calling it twice does no harm.
    fn recover(&self, last: &Load) -> Result<()>;

    /// Deletes the rejects of this job's loads from before this time, and counts their files.
    fn prune_rejects(&self, job: &str, before: jiff::Timestamp) -> Result<usize>;

    /// Moves the job's rejects that lie among the data to where its rejects go now, if that is elsewhere.
    fn withdraw_rejects(&self, _job: &str) -> Result<()> {
        Ok(())
    }

    /// Commits `load` as one that joins small data files and changes no row, and says so. It commits nothing if no files
    /// are worth joining. Call it again until then.
    fn compact(&self, _load: &mut Load, _compaction: &mut Compaction) -> Result<bool> {
        Ok(false)
    }

    /// Joins old load records into checkpoints, and says whether more are waiting. `last` is the last load's number.
    fn checkpoint_records(&self, _last: u64) -> Result<bool> {
        Ok(false)
    }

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
    fn stage(&self, number: u64, schema: SchemaRef, extent: Extent) -> Result<Box<dyn Stage + '_>>;
}

/// How many of the sink's deliveries a load will replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Some,
    /// All, at an operator's word. Its columns then need not hold the earlier values.
    All,
}

/// What a compaction is to join.
#[derive(Default)]
pub struct Compaction {
    /// An operator wants all small files joined. Otherwise they wait until there are enough.
    pub is_thorough: bool,
    /// The parts that are still to be looked at, in load order, for a sink that keeps no list of its files.
    pub parts: VecDeque<Part>,
    /// How many files have been joined so far, and into how many.
    pub files_before: u64,
    pub files_after: u64,
}

/// Gives the rejects that came with the rows, and those that the sink would add.
pub type DryRun = Box<dyn Fn(Rows) -> Vec<Reject>>;

/// One load in the making, which no reader sees before its commit. Dropping a stage aborts it.
pub trait Stage {
    /// Adds rows and their rejects. All rows of one delivery must come together.
    /// After an error the stage can only be dropped.
    fn write(&mut self, file: &FileKey, rows: Rows) -> Result<()>;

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
    pub file: FileKey,
    pub count: u64,
    pub first: Reject,
    /// A recipe may have made several rows of each.
    pub rows_lost: u64,
}

/// A choice among the sink's deliveries.
#[derive(Clone, Copy)]
pub enum Which<'a> {
    /// In order.
    Ids(&'a [u64]),
    Marks(&'a [u64]),
    All,
}

/// Gives those of the chosen deliveries that stay in the sink.
pub type Staying<'a> = dyn Fn(Which) -> Result<Vec<Delivery>> + 'a;

/// What a sink needs to know about the rows that it has, to put a load among them.
#[derive(Default)]
pub struct Placement<'a> {
    /// The dated folder for new output.
    pub folder: String,
    /// The deliveries that the load takes out.
    pub removed: Vec<Delivery>,
    /// Output files that go as a whole, because all their deliveries are being rebuilt.
    pub superseded: Vec<String>,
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
    /// In a merge that goes by the order of its files.
    pub late: Option<LateFiles<'a>>,
    /// For a dump, unless an operator has asked for it.
    pub max_shrink: Option<MaxShrink>,
    /// In the keyed modes.
    pub staying: Option<Box<Staying<'a>>>,
    /// A merge takes rows out while other deliveries stay, and has not restored from those yet.
    pub may_overlap: bool,
    /// For each other job that may have merged into the rows that a merge takes out.
    pub merged_over: Vec<MergedOver>,
    /// Earlier deliveries whose rows are staged beside those of `load.added`, with their ids. A merge fills in deleted keys
    /// from them, and a snapshot carries them over.
    pub restoring: Vec<(FileKey, u64)>,
}
