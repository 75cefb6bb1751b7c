//! A record that does not load, and its line in a file of rejects.

use serde::{Deserialize, Serialize};

use super::Format;
use crate::diagnostic::{Code, Diagnostic};
use crate::values::counted;

/// Of one row, in a message for the log. The rejects have them all.
const MOST_LOGGED_REASONS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reject {
    /// The archive member or sheet, where the file has them.
    pub part: Option<String>,
    /// The one sheet that was read of a workbook, which `part` does not name.
    pub sheet: Option<String>,
    pub line: u64,
    pub reason: Diagnostic,
    pub other_reasons: Vec<Diagnostic>,
    pub record: String,
    /// Each of the file's column names with the record's cell, unless the record could not be split.
    pub cells: Vec<(String, String)>,
    /// The recipe's statement that rejected it.
    pub directive: Option<String>,
}

/// This is a stored format. The first release wrote no `sheet`, `cells` or `reasons`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredReject {
    pub file: String,
    pub line: u64,
    /// For the operator, with the remedy.
    pub reason: String,
    pub record: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directive: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub cells: serde_json::Map<String, serde_json::Value>,
    pub reasons: Vec<SenderReason>,
}

#[derive(Serialize, Deserialize)]
pub struct SenderReason {
    pub code: Code,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    pub text: String,
}

impl Reject {
    pub fn because(reason: Diagnostic) -> Self {
        Self { reason, ..Self::default() }
    }

    /// `reject` makes it from the first of the reasons.
    pub fn for_all(reasons: Vec<Diagnostic>, reject: impl FnOnce(Diagnostic) -> Self) -> Self {
        let mut reasons = reasons.into_iter();
        let first = reject(reasons.next().unwrap_or_default());
        Self { other_reasons: reasons.collect(), ..first }
    }

    pub fn reasons(&self) -> impl Iterator<Item = &Diagnostic> {
        [&self.reason].into_iter().chain(&self.other_reasons)
    }

    /// The first reason, with the causes of the others added to its own.
    pub fn all_reasons(&self, hides_values: bool) -> Diagnostic {
        self.first_reasons(usize::MAX, hides_values)
    }

    fn first_reasons(&self, most: usize, hides_values: bool) -> Diagnostic {
        let mut all = self.reason.clone().redacted(hides_values);
        let (named, counted_only) = self.other_reasons.split_at(self.other_reasons.len().min(most - 1));
        let named = named.iter().map(|other| other.clone().redacted(hides_values).cause.clone());
        let rest = (!counted_only.is_empty()).then(|| format!("it has {}", counted(counted_only.len(), "more fault")));
        named.chain(rest).for_each(|cause| all.cause += &format!(". Also, {cause}"));
        all
    }

    pub fn to_stored(&self, file: &str) -> StoredReject {
        let for_sender = |reason: &Diagnostic| SenderReason {
            code: reason.code,
            column: reason.place.column.clone(),
            text: reason.words_for_sender().to_owned(),
        };
        StoredReject {
            file: file.to_owned(),
            line: self.line,
            reason: self.all_reasons(false).to_string(),
            record: self.record.clone(),
            part: self.part.clone(),
            directive: self.directive.clone(),
            sheet: self.sheet.clone(),
            cells: self.cells.iter().map(|(name, cell)| (name.clone(), cell.as_str().into())).collect(),
            reasons: self.reasons().map(for_sender).collect(),
        }
    }

    /// Its line in a file of rejects.
    pub fn json_line(&self, file: &str) -> String {
        serde_json::to_string(&self.to_stored(file)).unwrap_or_default() + "\n"
    }

    /// Where it is in a file of this format, and why it was rejected.
    pub(super) fn describe(&self, format: Format, hides_values: bool) -> Diagnostic {
        let mut reason = self.first_reasons(MOST_LOGGED_REASONS, hides_values).in_part(self.part.as_deref());
        reason.place.line = (self.line > 0).then(|| (format.position_word().into(), self.line));
        reason.place.step.clone_from(&self.directive);
        reason
    }
}
