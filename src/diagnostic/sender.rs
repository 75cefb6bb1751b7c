//! A problem in words for whoever sent the file, who knows nothing of the job's settings, commands or paths.

use std::sync::LazyLock;

use regex::Regex;

use super::code::Code;
use super::problem::Diagnostic;

const OUR_TERMS: [&str; 7] = ["[read", "[columns]", "[checks]", "[source]", "[sink]", "[transform]", "`ingestd "];
const NOT_LOADED: &str = "it could not be loaded; ask the recipient why";

fn has_our_terms(text: &str) -> bool {
    OUR_TERMS.iter().any(|term| text.contains(term))
}

impl Diagnostic {
    /// Without the place or the remedy.
    pub fn words_for_sender(&self) -> &str {
        // These causes speak of the file alone, apart from a few that name the setting which it fails.
        let cause_or = |otherwise| if has_our_terms(&self.cause) { otherwise } else { self.cause.as_str() };
        match self.code {
            _ if let Some(words) = &self.for_sender => words,
            Code::Damaged | Code::InvalidJson | Code::InvalidXml | Code::Quote => cause_or("it is not well formed"),
            Code::WrongFormat | Code::Delimiter => cause_or("the file is not in the expected format"),
            Code::Encoding => cause_or("the file is not in the expected character encoding"),
            Code::Header => cause_or("the column names are not in the expected row"),
            Code::Sheet => cause_or("the workbook lacks the expected sheet"),
            Code::Trailer => cause_or("the last line is not the expected trailer, or does not agree with the rows"),
            Code::Limit => cause_or("it is too large"),
            Code::FieldCount | Code::TotalRow | Code::StrayRow => cause_or("this row is unlike the others"),
            Code::TypeMismatch | Code::Recipe | Code::Check | Code::SinkRejected => cause_or("a value is not accepted"),
            Code::Encrypted => "the file cannot be opened with the agreed password or key",
            Code::ColumnMissing => "the file lacks this column",
            Code::ColumnRenamed | Code::ColumnExposed => "this column is missing, repeated or under another name",
            Code::ColumnChanged => "this column is new, or has values of another kind than before",
            Code::Changed => "the file differs from the one that was loaded under this name",
            Code::Duplicate => "the same file was sent before",
            Code::Superseded => "a later file has already been loaded",
            Code::Checksum => "the file does not match its checksum",
            Code::Shrunk => "the file has far fewer rows than the one that it replaces",
            _ => NOT_LOADED,
        }
    }
}

/// The first release stored a reject's cause and remedy as one sentence, so only its text tells where the remedy starts.
pub fn released_reason_for_sender(reason: &str) -> &str {
    static UP_TO_REMEDY: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"^(?:"(?:[^"\\]|\\.)*"|[^";])*; "#).ok());
    let found = UP_TO_REMEDY.as_ref().and_then(|regex| regex.find(reason));
    let cause = found.map_or(reason, |found| found.as_str().trim_end_matches("; "));
    let cause = cause.rsplit_once(": correct the value").map_or(cause, |(cause, _)| cause);
    if has_our_terms(cause) { NOT_LOADED } else { cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_reason_loses_its_remedy_and_keeps_its_value() {
        let misfit = r#""a\"; b" does not fit the int column "n""#;
        let old = format!("{misfit}: correct the value, or set the column's type in [columns]");
        assert_eq!(released_reason_for_sender(&old), misfit);
        assert_eq!(released_reason_for_sender("it is a total; set [read] skip_footer; or not"), "it is a total");
        assert_eq!(released_reason_for_sender("[sink] delete_when: no answer"), NOT_LOADED);
    }
}
