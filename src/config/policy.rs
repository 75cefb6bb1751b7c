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

/// The share of its rows, in percent, that a snapshot or a replaced file may lose.
#[derive(Clone, Copy, Debug)]
pub struct MaxShrink(pub f64);

impl MaxShrink {
    /// In a small file, losing so few rows is no sign of a cut.
    const FEW_ROWS: u64 = 20;

    pub fn allows(self, before: u64, after: u64) -> bool {
        let lost = before.saturating_sub(after);
        let is_many = lost > Self::FEW_ROWS && lost as f64 * 100.0 > self.0 * before as f64;
        self.0 >= 100.0 || lost == 0 || (after > 0 && !is_many)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_counts_past_both_the_share_and_twenty_rows_or_when_nothing_is_left() {
        for (before, after, is_allowed) in [
            (100, 50, true),
            (100, 49, false),
            (21, 1, true),
            (22, 1, false),
            (1, 0, false),
            (0, 0, true),
            (5, 500, true),
        ] {
            assert_eq!(MaxShrink(50.0).allows(before, after), is_allowed, "{before} to {after}");
            assert!(MaxShrink(100.0).allows(before, after));
        }
    }
}
