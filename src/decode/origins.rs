//! Where in its file a row was, and how it was written there.

use super::table::Contents;
use super::{Format, Reject};
use crate::diagnostic::Diagnostic;
use crate::values::render;

/// Of the rows of one batch.
#[derive(Clone)]
pub struct Origins {
    body: std::sync::Arc<Contents>,
    /// The body's rows that the batch lacks, in order.
    left_out: Vec<usize>,
    pub(super) part: Option<String>,
    /// After a recipe, the row of the batch as it was read that each row stems from.
    records: Option<Vec<u32>>,
}

impl Origins {
    pub(super) fn new(mut body: Contents, left_out: Vec<usize>) -> Self {
        if let Contents::Grid(grid) = &mut body
            && grid.rows.iter().all(|row| !row.raw.is_empty())
        {
            grid.cells = Vec::new();
        }
        // Each then tells how many of the batch's rows come before it.
        let left_out = left_out.iter().enumerate().map(|(earlier, row)| row - earlier).collect();
        Self { body: body.into(), left_out, part: None, records: None }
    }

    pub fn through(self, records: &[u32]) -> Self {
        Self { records: Some(records.to_vec()), ..self }
    }

    /// The same for the rows that stem from one record of the file.
    pub fn record(&self, row: usize) -> usize {
        self.records.as_ref().map_or(row, |records| records[row] as usize)
    }

    pub fn reject(&self, row: usize, reason: Diagnostic) -> Reject {
        let row = self.record(row);
        let row = row + self.left_out.partition_point(|before| *before <= row);
        Reject { part: self.part.clone(), ..self.body.reject(row, reason) }
    }
}

impl Contents {
    pub(super) fn reject(&self, row: usize, reason: Diagnostic) -> Reject {
        let (line, record) = match self {
            Self::Grid(grid) => (grid.rows[row].line, grid.record(row)),
            Self::Arrow(batch, first_row) => {
                let mut record = Vec::new();
                render::row(batch)(row, &mut record);
                (first_row + row as u64, String::from_utf8_lossy(&record).into_owned())
            }
        };
        Reject { line, record, ..Reject::because(reason) }
    }
}

impl Reject {
    pub fn because(reason: Diagnostic) -> Self {
        Self { reason, ..Self::default() }
    }

    /// Its line in a file of rejects.
    pub fn json_line(&self, file: &str) -> String {
        #[derive(serde::Serialize)]
        struct Line<'a> {
            file: &'a str,
            line: u64,
            reason: String,
            record: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            part: &'a Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            directive: &'a Option<String>,
        }
        let Self { line, reason, record, part, directive } = self;
        let reason = reason.to_string();
        serde_json::to_string(&Line { file, line: *line, reason, record, part, directive }).unwrap_or_default() + "\n"
    }

    /// Where it is in a file of this format, and why it was rejected.
    pub(super) fn describe(&self, format: Format, hides_values: bool) -> Diagnostic {
        let mut reason = self.reason.clone().redacted(hides_values).in_part(self.part.as_deref());
        reason.place.line = (self.line > 0).then(|| (format.position_word().into(), self.line));
        reason.place.step.clone_from(&self.directive);
        reason
    }
}
