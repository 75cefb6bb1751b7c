//! The [`Diagnostic`] itself: how it is built, rendered and stored.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::code::Code;
use super::remedy::{Piece, Target, pieces};
use crate::values::quoted;

/// Reads as "place: cause; remedy". It is boxed, so that a `Result` with one is as small as a pointer.
///
/// Serde gives the form that the ledger stores. [`json`](super::json) gives the keys of `--json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Diagnostic(Box<Fields>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fields {
    pub code: Code,
    pub place: Place,
    pub cause: String,
    /// What a job that hides values shows instead of the cause. `None` if the cause has no cell's value in it.
    #[serde(skip)]
    without_values: Option<String>,
    /// What the file's sender is told, where the cause would not do for that.
    #[serde(skip)]
    pub(super) for_sender: Option<String>,
    pub remedy: Vec<Piece>,
    pub setting: Option<Setting>,
    /// Ends the message. It may differ between files that have the same cause, as a count does.
    pub remark: String,
    /// The file is held for its bad rows, of which this is the first.
    pub exceeds_max_bad_rows: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// What the problem is part of, outermost first: "the source", or a file's name.
    pub context: Vec<String>,
    /// The archive member or sheet.
    pub part: Option<String>,
    /// With what the format calls it: "line", "row" or "record".
    pub line: Option<(String, u64)>,
    /// The recipe's statement.
    pub step: Option<String>,
    /// It is not rendered, since the cause names it.
    pub column: Option<String>,
}

/// A key of the job's `[read]` table, with the value that would probably mend the problem.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Setting {
    pub key: String,
    pub value: serde_json::Value,
}

impl Diagnostic {
    /// For a cause that has no cell's value in it.
    pub fn new(code: Code, cause: impl Into<String>) -> Self {
        Self(Box::new(Fields { code, cause: cause.into(), ..Fields::default() }))
    }

    pub fn with_values(code: Code, cause: String, without_values: impl Into<String>) -> Self {
        Self(Box::new(Fields { code, cause, without_values: Some(without_values.into()), ..Fields::default() }))
    }

    /// For a cause that may have a cell's value anywhere in it.
    pub fn unvetted(code: Code, cause: String) -> Self {
        Self::with_values(code, cause, "it cannot take one of the row's values")
    }

    /// `word` makes the cause from the quoted value, and again from "a value".
    pub fn about(code: Code, value: &[u8], word: impl Fn(&str) -> String) -> Self {
        Self::with_values(code, word(&quoted(value)), word("a value"))
    }

    /// For a detail that may quote the file, as the error of a library does.
    pub fn with_detail(code: Code, cause: &str, detail: impl Display) -> Self {
        Self::with_values(code, format!("{cause}: {detail}"), cause)
    }

    /// Adds words to the remedy. They are shown as they are.
    pub fn advise(mut self, words: impl Into<String>) -> Self {
        self.remedy.extend(Some(words.into()).filter(|words| !words.is_empty()).map(Piece::Words));
        self
    }

    /// Adds a literal to the remedy, in which each `` `ingestd VERB` `` is a command to complete.
    pub fn instruct(mut self, literal: &'static str) -> Self {
        self.remedy.extend(pieces(literal));
        self
    }

    pub fn suggest(mut self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        self.setting = Some(Setting { key: key.into(), value: value.into() });
        self
    }

    /// The words leave out the column, since the sender may know it by another name.
    pub fn tell_sender(mut self, words: impl Into<String>) -> Self {
        self.for_sender = Some(words.into());
        self
    }

    pub fn within(mut self, context: impl Into<String>) -> Self {
        self.place.context.insert(0, context.into());
        self
    }

    pub fn in_part(mut self, part: Option<&str>) -> Self {
        self.place.part = part.map(str::to_owned).or(self.place.part.take());
        self
    }

    pub fn at_line(mut self, line: u64) -> Self {
        self.place.line = Some(("line".into(), line));
        self
    }

    pub fn in_column(mut self, column: &str) -> Self {
        self.place.column = Some(column.to_owned());
        self
    }

    /// Takes the cells' values out, if the job hides them from logs, the ledger and alerts.
    pub fn redacted(mut self, hides_values: bool) -> Self {
        if let Some(cause) = self.without_values.take().filter(|_| hides_values) {
            self.cause = cause;
            self.remark += " (the job hides values, so only `ingestd profile` and the rejects show the details)";
        }
        self
    }

    /// The verbs of the commands that the remedy names.
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.remedy
            .iter()
            .filter_map(|piece| if let Piece::Command(all) = piece { all.split(' ').next() } else { None })
    }

    /// The cause with its place in front, and the remedy, which may be empty.
    pub fn cause_and_remedy(&self, target: Option<Target>) -> (String, String) {
        let Place { context, part, line, step, .. } = &self.place;
        let line = line.as_ref().map(|(unit, number)| format!("{unit} {number}"));
        let step = step.as_ref().map(|step| format!("`{step}`"));
        let place = context.iter().chain(part).chain(&line).chain(&step);
        let mut cause = place.map(|place| format!("{place}: ")).collect::<String>() + self.cause.as_str();
        let mut remedy: String = self.remedy.iter().map(|piece| piece.render(target)).collect();
        if remedy.is_empty() { &mut cause } else { &mut remedy }.push_str(&self.remark);
        (cause, remedy)
    }

    pub fn render(&self, target: Option<Target>) -> String {
        let (cause, remedy) = self.cause_and_remedy(target);
        if remedy.is_empty() { cause } else { format!("{cause}; {remedy}") }
    }

    /// The JSON for a text column of the ledger.
    pub fn to_stored(&self) -> String {
        serde_json::to_string(&self.0).unwrap_or_default()
    }

    /// Anything but our JSON is a message of the first release, which stored plain text. All of it is the cause.
    pub fn from_stored(text: String) -> Self {
        let fields = text.starts_with('{').then(|| serde_json::from_str(&text).ok()).flatten();
        fields.map_or_else(|| Self::new(Code::Other, text), Self)
    }
}

#[derive(Serialize, Deserialize)]
struct Stored(String);

impl From<Stored> for Diagnostic {
    fn from(stored: Stored) -> Self {
        Self::from_stored(stored.0)
    }
}

impl From<Diagnostic> for Stored {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(diagnostic.to_stored())
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(None))
    }
}

impl std::error::Error for Diagnostic {}

impl std::ops::Deref for Diagnostic {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.0
    }
}

impl std::ops::DerefMut for Diagnostic {
    fn deref_mut(&mut self) -> &mut Fields {
        &mut self.0
    }
}
