//! `[checks]`: rules for the values of columns, tested on whole arrays after the recipe.
//!
//! A job's [`Checks`] become a [`Plan`] once the types of its output are known, and a [`Run`] applies that to the rows
//! of one delivery.

mod allowed;
mod keys;
mod limit;
mod pattern;
mod plan;
mod run;

use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;

pub use allowed::Allowed;
pub use limit::Limit;
pub use pattern::Pattern;
pub use plan::{Plan, Provenance};
pub use run::{Run, Tally};

use crate::schema::{Schema, match_key, name_key};

pub struct Checks {
    pub all: Vec<Check>,
    /// Of the limits that name no zone.
    pub timezone: TimeZone,
    /// Those that `references` has read.
    pub files: Vec<PathBuf>,
    /// Changes with the checks and with the content of their files.
    pub fingerprint: String,
}

#[derive(Clone)]
pub struct Check {
    pub column: String,
    pub rule: Rule,
}

#[derive(Clone)]
pub enum Rule {
    Required,
    Unique,
    Min(Limit),
    Max(Limit),
    Pattern(Arc<Pattern>),
    /// With the values in words.
    OneOf(Arc<Allowed>, String),
    /// With the name of the file.
    References(Arc<Allowed>, String),
}

impl Rule {
    /// Its key in `[checks]`.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Required => "required",
            Self::Unique => "unique",
            Self::Min(_) => "min",
            Self::Max(_) => "max",
            Self::Pattern(_) => "pattern",
            Self::OneOf(..) => "one_of",
            Self::References(..) => "references",
        }
    }
}

impl Check {
    /// Of its column. Names match as they do between files.
    pub fn position(&self, schema: &Schema) -> Option<usize> {
        let find = |key: fn(&str) -> String| {
            let wanted = key(&self.column);
            schema.columns.iter().position(|column| key(&column.name) == wanted)
        };
        find(name_key).or_else(|| find(match_key))
    }
}

impl std::fmt::Debug for Checks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.fingerprint)
    }
}
