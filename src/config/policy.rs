//! What a job does with changed, repeated and loaded files.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::select::Template;

/// What happens when a loaded file's content changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnChange {
    Hold,
    Replace,
    Append,
    Ignore,
}

/// What happens to loaded bytes under a new name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Duplicates {
    Load,
    Skip,
}

#[derive(Clone, Debug, Default)]
pub enum After {
    #[default]
    Keep,
    Delete,
    Move(Template),
}

#[derive(Clone, Copy, Debug)]
pub enum Keep {
    For(Duration),
    Last(usize),
}

/// How a job treats its files once it has found them.
#[derive(Clone, Debug)]
pub struct Policy {
    pub on_change: OnChange,
    pub duplicates: Option<Duplicates>,
    pub after: After,
    pub keep_versions: Option<Keep>,
    pub keep_deleted: Duration,
    /// Read this kept version in place of the source.
    pub version: Option<u64>,
}
