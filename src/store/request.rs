//! What a job asks of a source that is no plain folder.

use std::path::PathBuf;
use std::sync::Arc;

use regex::Regex;

/// What to ask for to get the delivery with this path. `None` for a path that the job does not have.
pub type ByPath<T> = Arc<dyn Fn(&str) -> Option<T> + Send + Sync>;

#[derive(Clone, Default)]
pub enum Wanted {
    /// The files in a folder, or the links of an index page.
    #[default]
    Files,
    /// The file that a URL names: its path, and the text after `?`.
    Download(ByPath<(String, Option<String>)>),
    Rows(ByPath<Statement>),
    Attachments(MailFilter),
}

#[derive(Clone, Default)]
pub struct Request {
    pub wanted: Wanted,
    /// For what must be fetched whole before it can be listed.
    pub scratch: PathBuf,
    /// A sample needs no more rows of a query than these.
    pub most_rows: Option<u64>,
    /// What BigQuery may bill for one query.
    pub most_billed_bytes: u64,
}

#[derive(Clone, Debug)]
pub enum Statement {
    /// One that goes by date may not be there yet.
    Table { name: String, is_dated: bool },
    /// Each value is bound between two of the `texts`. Times without a zone are in `timezone`.
    Query { texts: Vec<String>, values: Vec<Bound>, timezone: String },
}

#[derive(Clone, Debug)]
pub struct Bound {
    pub text: String,
    /// The query has it in quotes, so it is text even if it looks like a number.
    pub is_quoted: bool,
}

impl Bound {
    /// Only a plain one: `007` is a code.
    pub fn integer(&self) -> Option<i64> {
        self.text.parse().ok().filter(|number: &i64| !self.is_quoted && number.to_string() == self.text)
    }

    pub fn has_fraction(&self) -> bool {
        let parts = self.text.strip_prefix('-').unwrap_or(&self.text).split_once('.');
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        !self.is_quoted && parts.is_some_and(|(whole, fraction)| is_digits(whole) && is_digits(fraction))
    }
}

#[derive(Clone, Debug)]
pub struct MailFilter {
    pub sender: Regex,
    pub subject: Option<Regex>,
}

/// What a job chooses a message by.
#[derive(Clone, Debug)]
pub struct Envelope {
    pub sender: String,
    pub subject: String,
}

impl MailFilter {
    pub fn takes(&self, envelope: &Envelope) -> bool {
        self.sender.is_match(&envelope.sender) && self.subject.iter().all(|own| own.is_match(&envelope.subject))
    }
}
