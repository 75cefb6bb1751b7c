//! The load record. This is a stored format: every later release must read what this one writes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Checksum, Format, Memory, Mode, Result, SinkError, SinkOptions};
use crate::diagnostic::Code;
use crate::store::{file_name, join};

const FORMAT_VERSION: u32 = 2;

/// Tells the deliveries in a stage apart. A rebuild may have several with one URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileKey {
    pub url: String,
    /// The id of the delivery, if it has loaded before and is read again.
    pub earlier: Option<u64>,
}

impl FileKey {
    pub fn new(url: &str) -> Self {
        Self { url: url.to_owned(), earlier: None }
    }
}

/// One version of one file, and where its rows are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    /// Counts up through the sink's life.
    pub id: u64,
    pub url: String,
    pub size: u64,
    /// XXH3-128 of the bytes, in hex.
    pub hash: String,
    /// The store's stamp for these bytes, if it was certain to change with them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    /// The values of the job's `identity` groups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// The output file, unless there are no rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    pub first_row: u64,
    pub rows: u64,
    pub rows_rejected: u64,
    /// In a Delta table, what its rows have in `_delivery`. They are written before `id` is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<u64>,
    /// Its rows in each partition's folder. Each has a file named as `part` is, whose deliveries go by `first_row`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub partitions: BTreeMap<String, u64>,
    /// It is text whose last line has no line break.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ends_mid_line: bool,
    /// It was loaded from a copy in the spool, so it says nothing of what the source has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    /// In a history, the time from which its rows hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_from: Option<Timestamp>,
}

impl Delivery {
    /// The partitions that it has rows in. A sink without `partition_by` is one partition, with no name.
    pub(super) fn folders(&self) -> impl Iterator<Item = &str> {
        self.partitions.keys().map(String::as_str).chain(self.partitions.is_empty().then_some(""))
    }

    /// The path of each output file that it has rows in, with their count.
    pub fn outputs(&self) -> impl Iterator<Item = (String, u64)> {
        self.part.iter().flat_map(|part| self.folders().map(|folder| (path_in(part, folder), self.rows_in(folder))))
    }

    pub(super) fn rows_in(&self, folder: &str) -> u64 {
        if folder.is_empty() { self.rows } else { self.partitions.get(folder).copied().unwrap_or(0) }
    }
}

/// Where the file called `part` is in a partition's folder.
pub(super) fn path_in(part: &str, partition: &str) -> String {
    let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
    join(&join(folder, partition), name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", tag = "why")]
pub enum Removal {
    Replaced { by: u64 },
    Unloaded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Removed {
    pub id: u64,
    #[serde(flatten)]
    pub why: Removal,
}

/// An earlier delivery whose rows now start elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    pub id: u64,
    pub first_row: u64,
    /// Set if they are in another output file too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
}

/// What a snapshot takes over from the one before: all its deliveries but the `dropped` ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Carried {
    pub dropped: Vec<u64>,
    /// The totals of those that stay.
    pub files: u64,
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Publication {
    pub staged: String,
    pub path: String,
    /// Of a data file that a later load may have to rewrite. The first release recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Checksum>,
}

impl Publication {
    pub(super) fn new(staged: String, path: String) -> Self {
        Self { staged, path, checksum: None }
    }
}

/// One change of the columns, in words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub code: Code,
    pub change: String,
    /// The files that can have made it.
    pub origin: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    version: u32,
    pub number: u64,
    /// Tells this load from another of the same number, in a sink that was emptied or a race that was lost.
    pub token: String,
    pub job: String,
    pub source: String,
    pub at: Timestamp,
    pub format: Format,
    /// A snapshot removes all deliveries before it that it has not `carried` over.
    pub mode: Mode,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partition_by: Vec<String>,
    /// In the first load of a partitioned sink whose folders' names have all letters unescaped. The first release escaped
    /// those beyond ASCII.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_letters: bool,
    /// What the job remembers from now on.
    pub memory: Memory,
    /// Other writers had loads staged, which may follow this one. So it sweeps nothing away.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
    /// It reads earlier deliveries again. Each keeps its id, and is in `removed` as replaced by itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rebuilds: bool,
    /// It only joins data files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compacts: bool,
    pub added: Vec<Delivery>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried: Option<Carried>,
    pub removed: Vec<Removed>,
    pub moved: Vec<Moved>,
    pub publish: Vec<Publication>,
    /// Data files to delete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withdraw: Vec<String>,
    /// The files with the deleted keys of a Delta table, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tombstones: Vec<String>,
    /// The rows of `removed`. This and the next two let any reader of the record report what its writer would have.
    #[serde(default)]
    pub rows_removed: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Drift>,
    /// Its job's `[on_load]` is to hear of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_event: bool,
}

/// The load that a staged file or a file of rejects is named after.
pub fn load_number(path: &str) -> Option<u64> {
    file_name(path).split_once('-')?.0.parse().ok()
}

impl Load {
    /// What the rows of one of `added` were staged under.
    pub fn key_of(&self, added: &Delivery) -> FileKey {
        FileKey { url: added.url.clone(), earlier: self.rebuilds.then_some(added.id) }
    }

    /// The files, rows and bytes that it has loaded, with those that a snapshot has carried over.
    pub fn totals(&self) -> (u64, u64, u64) {
        let Carried { files, rows, bytes, .. } = self.carried.clone().unwrap_or_default();
        let add = |(files, rows, bytes), new: &Delivery| (files + 1, rows + new.rows, bytes + new.size);
        self.added.iter().fold((files, rows, bytes), add)
    }

    /// Whether the next snapshot may carry over its deliveries. Version 1 gave them new marks each time.
    pub fn can_be_carried(&self) -> bool {
        self.version > 1
    }

    /// Goes by the file's name, which has the load's token in it, since rejects may lie in a folder of their own.
    pub fn has_rejects_file(&self, job: &str, path: &str) -> bool {
        self.job == job && self.publish.iter().any(|publication| file_name(&publication.path) == file_name(path))
    }

    pub fn new(number: u64, job: &str, source: &str, at: Timestamp, options: &SinkOptions, memory: Memory) -> Self {
        let (job, source, SinkOptions { format, mode, partition_by, .. }) =
            (job.into(), source.into(), options.clone());
        let blank = Self { version: FORMAT_VERSION, token: random_token(), ..Self::default() };
        let keeps_letters = number == 1 && !partition_by.is_empty() && format != Format::Delta;
        Self { number, job, source, at, format, mode, partition_by, keeps_letters, memory, ..blank }
    }

    pub(super) fn from_json(json: &[u8], name: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |error| {
            SinkError::inconsistent(format!("the load record {name} is damaged ({error})"), "restore it from a backup")
        };
        let parsed = serde_json::from_slice::<Self>(json);
        let version = parsed
            .as_ref()
            .map(|load| load.version)
            .or_else(|_| serde_json::from_slice(json).map(|load: Versioned| load.version));
        if version.is_ok_and(|version| version > FORMAT_VERSION) {
            return Err(SinkError::inconsistent(
                format!("the load record {name} is from a newer ingestd"),
                "upgrade this one",
            ));
        }
        parsed.map_err(damaged)
    }
}

/// Differs between processes and machines, which a seeded generator's numbers need not.
pub(super) fn random_token() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{:016x}", RandomState::new().hash_one(0))
}
