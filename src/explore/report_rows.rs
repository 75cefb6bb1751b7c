//! The rows of a report for a file's sender. They wait in a temporary file, since every row of a large file may be bad.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use indexmap::IndexSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Job;
use crate::decode::{SenderReason, StoredReject};
use crate::diagnostic::{Code, released_reason_for_sender};
use crate::schema::{match_key, name_key};
use crate::store::file_name;

/// What has become of the delivery that a row is from.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Rejected,
    Held,
    Replaced,
    Unloaded,
}

impl Status {
    /// Its name, and what that means for the sender.
    pub fn in_words(self) -> (&'static str, &'static str) {
        match self {
            Self::Rejected => ("rejected", "this row was not loaded"),
            Self::Held => ("held", "this file was not loaded"),
            Self::Replaced => ("replaced", "a later version has taken this file's place"),
            Self::Unloaded => ("unloaded", "this file has since been taken out"),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReportRow {
    pub file: String,
    /// The archive member and the sheet.
    pub part: Option<String>,
    /// When the file was loaded or held.
    pub at: Timestamp,
    pub status: Status,
    /// `None` for a reason that is about the whole file.
    pub line: Option<u64>,
    pub reasons: Vec<String>,
    /// Under the file's own names.
    pub cells: serde_json::Map<String, serde_json::Value>,
    /// The row's text, where `cells` do not have all of it.
    pub record: Option<String>,
}

impl ReportRow {
    pub(super) fn new(job: &Job, reject: StoredReject, status: Status, at: Timestamp) -> Self {
        let StoredReject { file, line, reason, record, part, sheet, cells, reasons, .. } = reject;
        let lacks_cells = cells.is_empty() || reasons.iter().any(|reason| reason.code == Code::FieldCount);
        let word = |reason: &SenderReason| match &reason.column {
            Some(column) => format!("{}: {}", senders_name(job, column, cells.keys()), reason.text),
            None => reason.text.clone(),
        };
        let mut reasons: Vec<_> = reasons.iter().map(word).collect();
        if reasons.is_empty() {
            reasons.push(released_reason_for_sender(&reason).to_owned());
        }
        let parts: Vec<_> = part.into_iter().chain(sheet.map(|sheet| format!("sheet {sheet:?}"))).collect();
        Self {
            file: job.select.path(&file).unwrap_or(file_name(&file)).to_owned(),
            part: (!parts.is_empty()).then(|| parts.join(", ")),
            at,
            status,
            line: (line > 0).then_some(line),
            reasons,
            cells,
            record: (lacks_cells && !record.is_empty()).then_some(record),
        }
    }
}

/// What the file with this `header` calls the job's column, as far as `[columns]` tells.
fn senders_name<'a>(job: &Job, column: &'a str, header: impl Iterator<Item = &'a String> + Clone) -> &'a str {
    let declared = job.declared_columns().iter().find(|declared| name_key(&declared.name) == name_key(column));
    let sources: Vec<_> = declared.map_or(vec![column], |declared| declared.sources().collect());
    let find = |key: fn(&str) -> String| header.clone().find(|name| sources.iter().any(|own| key(own) == key(name)));
    find(name_key).or_else(|| find(match_key)).map_or(column, String::as_str)
}

pub struct RejectReport {
    /// JSON Lines.
    rows: BufWriter<File>,
    pub count: u64,
    /// The column names of all its files, in the order in which they came.
    pub(super) header: IndexSet<String>,
    pub(super) has_parts: bool,
    pub(super) has_records: bool,
}

impl RejectReport {
    pub(super) fn new() -> io::Result<Self> {
        let rows = BufWriter::new(tempfile::tempfile()?);
        Ok(Self { rows, count: 0, header: IndexSet::new(), has_parts: false, has_records: false })
    }

    pub(super) fn add(&mut self, row: &ReportRow) -> io::Result<()> {
        for name in row.cells.keys() {
            if !self.header.contains(name) {
                self.header.insert(name.clone());
            }
        }
        self.has_parts |= row.part.is_some();
        self.has_records |= row.record.is_some();
        self.count += 1;
        serde_json::to_writer(&mut self.rows, row)?;
        self.rows.write_all(b"\n")
    }

    /// From the first one on. None may be added after this.
    pub fn rows(&mut self) -> io::Result<impl Iterator<Item = io::Result<ReportRow>> + use<>> {
        self.rows.rewind()?;
        let lines = BufReader::new(self.rows.get_ref().try_clone()?).lines();
        Ok(lines.map(|line| Ok(serde_json::from_str(&line?)?)))
    }
}
