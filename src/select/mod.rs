//! From a listing and the ledger to the files that are due.

mod due;
mod listing;
mod names;
mod order;
mod own_date;
mod template;
mod window;

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

pub use due::{Known, Standing};
pub use listing::{CLAIM_SUFFIX, Candidate, Listing, Narrowing, PassedOver, Search, list};
pub use names::{NamePattern, in_other_formats};
pub use order::{FileOrder, Rank};
pub use template::{Params, Template};
pub use window::Window;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Pick {
    #[default]
    All,
    Latest,
}

#[derive(Clone, Debug)]
pub struct SelectOptions {
    /// Starts the URL of every file: the source's identity, or its `id`.
    pub base_url: String,
    /// The dated end of the source's URL, below the store's folder.
    pub folder: Template,
    pub pattern: Option<NamePattern>,
    pub recursive: bool,
    pub pick: Pick,
    pub identity: Vec<String>,
    pub settle: Duration,
    pub ready: Option<Template>,
    pub start: Option<Timestamp>,
    pub lookback: Duration,
    pub timezone: TimeZone,
    /// The job's own folders below the store's folder: its archive, its sink and its state.
    pub own_folders: Option<regex::Regex>,
    /// Tells the sink's files, where the sink is the source folder itself.
    pub is_sink_file: Option<fn(&str) -> bool>,
}

impl SelectOptions {
    pub fn is_dated(&self) -> bool {
        self.folder.is_dated() || self.pattern.as_ref().is_some_and(NamePattern::is_dated)
    }

    /// Whether the job has one name at each logical time, which its source is asked for.
    pub fn has_exact_names(&self) -> bool {
        self.pattern.as_ref().is_some_and(NamePattern::is_exact)
    }

    /// Whether the job looks below the store's folder.
    pub fn has_subfolders(&self) -> bool {
        self.recursive || self.folder.is_dated()
    }

    pub fn url(&self, path: &str) -> String {
        [self.base_url.trim_end_matches('/'), "/", path].concat()
    }

    /// What people call the file with this URL.
    pub fn name<'a>(&self, url: &'a str) -> &'a str {
        self.path(url).unwrap_or(url)
    }

    /// The path below the store's folder, for a URL that is inside it.
    pub fn path<'a>(&self, url: &'a str) -> Option<&'a str> {
        url.strip_prefix(self.base_url.trim_end_matches('/'))?.strip_prefix('/')
    }
}
