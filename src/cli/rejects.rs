//! `rejects`: the rows that did not load, on the terminal or as a report for their sender.

use std::path::Path;

use serde_json::json;

use super::terminal::{cell, number, print, print_json, print_table};
use super::{App, Failure, Result};
use crate::explore::{self, RejectReport, ReportFormat, ReportRow};
use crate::values::counted;

const MOST_SHOWN: usize = 100;

impl App {
    pub fn rejects(&self, path: &Path, files: &[String], out: Option<&Path>) -> Result {
        let unknown = || Failure::Usage("the name after --out must end in .xlsx or .csv".into());
        let out = out.map(|out| ReportFormat::of(out).map(|format| (out, format)).ok_or_else(unknown)).transpose()?;
        let loaded = self.load_job(path, &self.overrides())?;
        let mut report = explore::reject_report(&loaded.job, &self.context_for(&loaded, &[]), files)?;
        let Some((out, format)) = out else {
            return self.show_report(&mut report).map_err(|error| Failure::Failed(error.to_string()));
        };
        let written = report.write(out, format, &loaded.job.select.timezone);
        written.map_err(|error| Failure::Failed(format!("{} cannot be written: {error}", out.display())))?;
        if self.global.json {
            print_json(&json!({ "job": loaded.job.name, "rows": report.count, "out": out.to_string_lossy() }));
        } else {
            print(format!("Wrote {} to {}", counted(report.count, "row"), out.display()));
        }
        Ok(())
    }

    fn show_report(&self, report: &mut RejectReport) -> std::io::Result<()> {
        if self.global.json {
            return report.rows()?.try_for_each(|row| row.map(|row| print_json(&row)));
        }
        let cells = |row: ReportRow| {
            let file = row.part.map_or(row.file.clone(), |part| format!("{}, {part}", row.file));
            vec![
                cell(file),
                row.line.map_or(cell(""), number),
                cell(row.status.in_words().0),
                cell(row.reasons.join("; ")),
            ]
        };
        let rows = report.rows()?.take(MOST_SHOWN).map(|row| row.map(cells)).collect::<std::io::Result<Vec<_>>>()?;
        let is_cut = report.count > rows.len() as u64;
        if !rows.is_empty() {
            print_table(["File", "Line", "Status", "Reasons"], rows, true);
        }
        let more = if is_cut {
            format!(", of which these are the first {MOST_SHOWN}; --out writes them all")
        } else {
            String::new()
        };
        print(format!("{} did not load{more}", counted(report.count, "row")));
        Ok(())
    }
}
