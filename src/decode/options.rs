//! How a job wants its files read.

use std::fmt;
use std::ops::RangeInclusive;

use encoding_rs::Encoding;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::Rules;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    Tsv,
    Delimited,
    Excel,
    Json,
    Jsonl,
    Xml,
    Parquet,
    Avro,
    Text,
    Blob,
    Fixed,
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Arrow,
}

impl Format {
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "txt" | "dat" | "psv" => Self::Delimited,
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Self::Excel,
            "json" => Self::Json,
            "jsonl" | "ndjson" => Self::Jsonl,
            "xml" => Self::Xml,
            "parquet" | "parq" => Self::Parquet,
            "avro" => Self::Avro,
            _ => return None,
        })
    }

    /// Whether its dates are stored as dates, rather than spelled out.
    pub fn has_typed_dates(self) -> bool {
        matches!(self, Self::Excel | Self::Parquet | Self::Avro | Self::Arrow)
    }

    /// Whether its records are lines of text, among which other lines may stand.
    pub fn is_line_based(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv | Self::Delimited | Self::Text | Self::Fixed)
    }

    /// What the positions in its messages count.
    pub(super) fn position_word(self) -> &'static str {
        if matches!(self, Self::Excel | Self::Parquet | Self::Avro | Self::Arrow) { "row" } else { "line" }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Header {
    /// The first row below any title rows, unless it looks like data.
    #[default]
    Detect,
    /// That row, whatever it looks like.
    First,
    /// These rows, counted from 1 and in rising order.
    Rows(Vec<u64>),
    /// This many rows, right above the data.
    AboveData(usize),
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Footer {
    /// Totals and notes are bad rows.
    #[default]
    Detect,
    /// They are dropped, in the files that have them.
    Totals,
    /// This many rows are dropped from every file. With 0, whatever is last is data.
    Rows(usize),
}

impl Footer {
    pub fn rows(self) -> usize {
        if let Self::Rows(count) = self { count } else { 0 }
    }
}

#[derive(Clone, Debug, Default)]
pub enum Sheet {
    #[default]
    First,
    Named(String),
    /// Counted from 1.
    Position(usize),
    Matching(Regex),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxBadRows {
    Count(u64),
    Percent(f64),
}

impl MaxBadRows {
    pub fn allows(self, bad_rows: u64, rows_read: u64) -> bool {
        match self {
            Self::Count(most) => bad_rows <= most,
            Self::Percent(most) => bad_rows as f64 * 100.0 <= most * rows_read as f64,
        }
    }
}

impl Default for MaxBadRows {
    fn default() -> Self {
        Self::Count(0)
    }
}

impl fmt::Display for MaxBadRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// A job's `[read]` and `[columns]`.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub format: Option<Format>,
    pub member: Option<Regex>,
    pub skip_members: Option<Regex>,
    pub decrypt: Option<std::sync::Arc<super::Decryption>>,
    pub password: Option<super::Password>,
    pub max_unpacked: Option<u64>,
    pub encoding: &'static Encoding,
    pub delimiter: Option<String>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub header: Header,
    pub footer: Footer,
    pub skip_lines: Option<Regex>,
    pub preamble: Vec<Regex>,
    pub trailer: Option<Regex>,
    pub sheet: Sheet,
    /// Sheet columns, counted from 0.
    pub range: Option<RangeInclusive<usize>>,
    /// The steps of a JSON pointer, or the names from the root of an XML document to its records.
    pub records: Option<Vec<String>>,
    pub max_bad_rows: MaxBadRows,
    pub rules: Rules,
    /// Batches say where their rows came from, so that a recipe can reject them.
    pub with_origins: bool,
    /// The job leaves out or disguises some values, so its rejects stay out of the sink and no message shows a cell.
    pub hides_values: bool,
    /// Lets tests put chunk boundaries anywhere.
    pub chunk_bytes: Option<usize>,
}

impl ReadOptions {
    pub fn leaves_out_lines(&self) -> bool {
        self.skip_lines.is_some() || !self.preamble.is_empty()
    }

    /// A key that is set so that only a line-based format can be read.
    pub fn key_for_lines(&self) -> Option<&'static str> {
        let has_sums = self.trailer.iter().flat_map(super::summed_columns).next().is_some();
        let keys =
            [("skip_lines", self.skip_lines.is_some()), ("preamble", !self.preamble.is_empty()), ("trailer", has_sums)];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }

    /// The names of the preamble's groups, each once.
    pub(super) fn preamble_columns(&self) -> Vec<&str> {
        let names = self.preamble.iter().flat_map(|regex| regex.capture_names().flatten());
        indexmap::IndexSet::<_>::from_iter(names).into_iter().collect()
    }
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            format: None,
            member: None,
            skip_members: None,
            decrypt: None,
            password: None,
            max_unpacked: None,
            encoding: encoding_rs::UTF_8,
            delimiter: None,
            quote: Some(b'"'),
            escape: None,
            header: Header::Detect,
            footer: Footer::Detect,
            skip_lines: None,
            preamble: Vec::new(),
            trailer: None,
            sheet: Sheet::First,
            range: None,
            records: None,
            max_bad_rows: MaxBadRows::default(),
            rules: Rules::default(),
            with_origins: false,
            hides_values: false,
            chunk_bytes: None,
        }
    }
}
