//! A statement's arguments, each bound to its slot.

use std::path::PathBuf;

use super::Library;
use super::table_file::TableFile;

/// What a directive does with a column that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It must exist, but its values do not matter.
    Names,
    /// It passes the values on, whatever their type.
    Passes,
    /// It computes with the values, in the type that they have by then.
    Reads,
    /// It gives the values a type of its own, and takes both what the reader made of them and their spelling.
    Converts,
    /// It needs text, so from here on a file's column is as the file spells it.
    Text,
    /// As `Text`, but a date or a timestamp will do.
    TextOrDate,
    /// The column need not exist.
    Writes,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Columns(Vec<String>),
    Word(String),
    /// Without its outer quotes. Backslashes stay.
    Text(String),
    /// As they were written.
    Numbers(Vec<String>),
    Boolean(bool),
    Expression(String),
    Properties(Vec<(String, String)>),
    Ranges(Vec<Range>),
    Aggregates(Vec<Aggregate>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    pub label: String,
}

/// `sum(:column) as :name`
#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub function: String,
    pub column: Option<String>,
    pub name: Option<String>,
}

/// Arguments are asked for by their slot's name. The parser has seen to it that the required ones are there.
pub struct Arguments<'a> {
    pub(super) bound: Vec<(String, Argument)>,
    /// The columns that the step uses: those of its slots, and any that the directive adds here.
    pub uses: Vec<(String, Use)>,
    pub(super) library: &'a Library,
    /// The files that the directive has read, so that a change to one counts as a change to the job.
    pub(super) files: Vec<PathBuf>,
}

impl Arguments<'_> {
    pub fn get(&self, slot: &str) -> Option<&Argument> {
        self.bound.iter().find(|(name, _)| name == slot).map(|(_, argument)| argument)
    }

    /// A column's name, a word, a text, a number or an expression, as written.
    pub fn optional(&self, slot: &str) -> Option<String> {
        match self.get(slot)? {
            Argument::Columns(items) | Argument::Numbers(items) => items.first().cloned(),
            Argument::Word(text) | Argument::Text(text) | Argument::Expression(text) => Some(text.clone()),
            _ => None,
        }
    }

    pub fn string(&self, slot: &str) -> String {
        self.optional(slot).unwrap_or_default()
    }

    /// The table that the directive is about to read. `None` for one that is yet to be fetched.
    pub fn table(&mut self, slot: &str) -> Result<Option<TableFile>, String> {
        if let Some(remote) = self.library.tables.get(&self.string(slot)) {
            return Ok(remote.clone());
        }
        let path = self.library.folder.join(self.string(slot));
        self.library.gate.check(&path)?;
        self.files.push(path.clone());
        Ok(Some(TableFile::at(path)))
    }

    /// Columns or numbers.
    pub fn list(&self, slot: &str) -> Vec<String> {
        match self.get(slot) {
            Some(Argument::Columns(items) | Argument::Numbers(items)) => items.clone(),
            _ => Vec::new(),
        }
    }

    pub fn flag(&self, slot: &str) -> Option<bool> {
        if let Some(Argument::Boolean(flag)) = self.get(slot) { Some(*flag) } else { None }
    }

    /// A whole number that fits `T`.
    pub fn whole<T: std::str::FromStr>(&self, slot: &str) -> Result<Option<T>, String> {
        let parse =
            |text: String| text.parse().map_err(|_| format!("`{text}` cannot be the {slot}; write a whole number"));
        self.optional(slot).map(parse).transpose()
    }
}

/// The message for a word that is none of `options`.
pub fn unknown(what: &str, word: &str, options: &[&str]) -> String {
    let lower: Vec<_> = options.iter().map(|option| option.to_lowercase()).collect();
    let similar = crate::values::closest(word, lower.iter().map(String::as_str))
        .and_then(|similar| options.iter().find(|option| option.eq_ignore_ascii_case(similar)));
    match similar {
        Some(similar) => format!("unknown {what} `{word}`; did you mean `{similar}`?"),
        None => format!("unknown {what} `{word}`; it takes {}", options.join(", ")),
    }
}
