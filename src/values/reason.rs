//! Why a row or a file is refused, worded with the cell values at fault and without them.

use std::fmt::Display;

use super::quoted;

/// A job that hides values may log only the wording without them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reason {
    pub full: String,
    /// `None` if nobody has written one, so that only a general sentence is safe to show.
    pub without_values: Option<String>,
}

impl Reason {
    /// For a message that has no cell's value in it.
    pub fn plain(text: impl Into<String>) -> Self {
        let full = text.into();
        Self { without_values: Some(full.clone()), full }
    }

    /// `word` makes the message from the quoted value, and again from "a value".
    pub fn about(value: &[u8], word: impl Fn(&str) -> String) -> Self {
        Self { full: word(&quoted(value)), without_values: Some(word("a value")) }
    }

    /// Adds a detail that may quote the file, as the error of a library does.
    pub fn with_detail(cause: &str, detail: impl Display) -> Self {
        Self { full: format!("{cause}: {detail}"), without_values: Some(cause.to_owned()) }
    }

    /// Puts the line in front of both wordings.
    pub fn at_line(self, line: u64) -> Self {
        let placed = |text| format!("line {line}: {text}");
        Self { full: placed(self.full), without_values: self.without_values.map(placed) }
    }

    /// The wording for logs, the ledger and alerts.
    pub fn shown(self, hides_values: bool) -> String {
        match self.without_values {
            _ if !hides_values => self.full,
            Some(text) if text == self.full => text,
            text => format!(
                "{} (the job hides values, so only `ingestd profile` and the rejects show the details)",
                text.as_deref().unwrap_or("it cannot take one of the row's values")
            ),
        }
    }
}

/// A message that does not say otherwise may have a value in it.
impl From<String> for Reason {
    fn from(full: String) -> Self {
        Self { full, without_values: None }
    }
}
