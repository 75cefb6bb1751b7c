//! Groups files by the cause of their problem, so that 200 files with one cause make one message.

use indexmap::IndexMap;
use serde::Serialize;

use super::code::Code;
use super::problem::Diagnostic;

const NAMED_FILES: usize = 3;

/// What is wrong with one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub file: String,
    #[serde(flatten, serialize_with = "super::json::reason")]
    pub reason: Diagnostic,
}

pub struct SameCause<'a> {
    /// Never empty.
    pub files: Vec<&'a str>,
    /// That of the first file.
    pub reason: &'a Diagnostic,
}

impl SameCause<'_> {
    /// Such as "a.csv is held (like b.csv, c.csv and 197 more)".
    pub fn subject(&self, predicate: &str) -> String {
        let Some((first, others)) = self.files.split_first() else { return String::new() };
        let like = if others.is_empty() { String::new() } else { format!(" (like {})", some_of(others)) };
        format!("{first}{predicate}{like}")
    }

    pub fn line(&self, predicate: &str) -> String {
        format!("{}: {}", self.subject(predicate), self.reason)
    }
}

/// Names the first few, and counts the rest.
pub fn some_of(files: &[&str]) -> String {
    match files.split_at_checked(NAMED_FILES) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => files.join(", "),
    }
}

/// Files have the same cause if code, column, step and remedy agree, whatever their lines and values are. The groups
/// are in the order of their first files.
pub fn by_cause<'a>(problems: impl IntoIterator<Item = &'a Problem>) -> Vec<SameCause<'a>> {
    let mut groups = IndexMap::new();
    for Problem { file, reason } in problems {
        // Each of these codes stands for many causes.
        let cause = matches!(
            reason.code,
            Code::Other | Code::Limit | Code::WrongFormat | Code::Refused | Code::SinkRejected | Code::CannotReplace
        )
        .then_some(&reason.cause);
        let key = (reason.code, &reason.place.column, &reason.place.step, &reason.remedy, cause);
        groups.entry(key).or_insert_with(|| SameCause { files: Vec::new(), reason }).files.push(file);
    }
    groups.into_values().collect()
}
