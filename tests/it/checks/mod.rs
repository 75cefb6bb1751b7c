//! `[checks]`, rounding and the report for a sender, through the binary.

mod report;
mod rounding;
mod rules;

use serde_json::Value;

use crate::project::{Project, json_lines};

/// A job whose bad rows go to the rejects. `more` follows the entries of `[checks]`, and may start other tables.
fn lenient(more: &str) -> Project {
    Project::new(&format!("[read]\nmax_bad_rows = '100%'\n[checks]\n{more}"))
}

fn column(project: &Project, name: &str) -> Value {
    project.rows().iter().map(|row| row[name].clone()).collect()
}

fn report(project: &Project, arguments: &[&str]) -> Vec<Value> {
    json_lines(&project.ingestd(&[&["rejects", "job.toml", "--json"], arguments].concat()).exits(0).stdout)
}

/// Each row of the report as `line: reason | reason`.
fn reasons(project: &Project) -> Vec<String> {
    let line = |row: &Value| {
        let reasons: Vec<_> = row["reasons"].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect();
        format!("{}: {}", row["line"], reasons.join(" | "))
    };
    report(project, &[]).iter().map(line).collect()
}

/// One sheet, in which a cell that spells a number is one, unless it starts with an apostrophe.
pub fn workbook(sheet: &str, rows: &[&[&str]]) -> Vec<u8> {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let own = workbook.add_worksheet().set_name(sheet).unwrap();
    for (row, cells) in (0..).zip(rows) {
        for (column, cell) in (0..).zip(*cells) {
            match cell.parse::<f64>() {
                Ok(number) => own.write_number(row, column, number).unwrap(),
                Err(_) => own.write_string(row, column, cell.strip_prefix('\'').unwrap_or(cell)).unwrap(),
            };
        }
    }
    workbook.save_to_buffer().unwrap()
}
