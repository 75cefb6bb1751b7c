//! A report for a file's sender as a workbook or a CSV file, in which text stays text.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use futures::executor::block_on;
use futures::io::AllowStdIo;
use jiff::tz::TimeZone;
use rust_xlsxwriter::{Format, FormatAlign, Workbook, XlsxError};

use super::report_rows::{RejectReport, ReportRow};
use crate::values::{counted, spreadsheet};

/// Below the header.
const MOST_SHEET_ROWS: u64 = 1_048_575;
/// A cell holds 32,767 UTF-16 units, and no unit takes less than a byte.
const MOST_CELL_BYTES: usize = 32_000;

#[derive(Clone, Copy)]
pub enum ReportFormat {
    Xlsx,
    Csv,
}

impl ReportFormat {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "xlsx" => Some(Self::Xlsx),
            "csv" => Some(Self::Csv),
            _ => None,
        }
    }
}

enum Column {
    File,
    Part,
    At,
    Status,
    Line,
    Reasons,
    Cell(String),
    Record,
}

impl Column {
    /// With its width in a sheet.
    fn heading(&self) -> (&str, usize) {
        match self {
            Self::File => ("File", 24),
            Self::Part => ("Part", 20),
            Self::At => ("Received", 17),
            Self::Status => ("Status", 34),
            Self::Line => ("Line", 9),
            Self::Reasons => ("Reasons", 70),
            Self::Cell(name) => (name, (name.chars().count() + 4).clamp(14, 50)),
            Self::Record => ("Row as sent", 70),
        }
    }

    fn text(&self, row: &ReportRow, zone: &TimeZone) -> String {
        match self {
            Self::File => row.file.clone(),
            Self::Part => row.part.clone().unwrap_or_default(),
            Self::At => row.at.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M").to_string(),
            Self::Status => <[_; 2]>::from(row.status.in_words()).join(": "),
            Self::Line => row.line.map(|line| line.to_string()).unwrap_or_default(),
            Self::Reasons => row.reasons.join("\n"),
            Self::Cell(name) => row.cells.get(name).and_then(|cell| cell.as_str()).unwrap_or_default().to_owned(),
            Self::Record => row.record.clone().unwrap_or_default(),
        }
    }
}

impl RejectReport {
    /// The file appears whole or not at all, and only its owner may read it. Times are shown in `zone`.
    pub fn write(&mut self, path: &Path, format: ReportFormat, zone: &TimeZone) -> io::Result<()> {
        let mut columns = vec![Column::File];
        columns.extend(self.has_parts.then_some(Column::Part));
        columns.extend([Column::At, Column::Status, Column::Line, Column::Reasons]);
        columns.extend(self.header.iter().cloned().map(Column::Cell).chain(self.has_records.then_some(Column::Record)));
        let rows =
            self.rows()?.map(|row| row.map(|row| columns.iter().map(|column| column.text(&row, zone)).collect()));
        let unfinished = tempfile::NamedTempFile::new_in(crate::config::folder_of(path))?;
        let mut out = BufWriter::new(unfinished.as_file());
        match format {
            ReportFormat::Csv => write_csv(&columns, rows, &mut out)?,
            ReportFormat::Xlsx if self.count > MOST_SHEET_ROWS => {
                let (count, most) = (counted(self.count, "row"), indicatif::HumanCount(MOST_SHEET_ROWS));
                return Err(io::Error::other(format!("it has {count}, and a sheet holds {most}; write a .csv file")));
            }
            ReportFormat::Xlsx => write_xlsx(&columns, rows, &mut out).map_err(io::Error::other)?,
        }
        out.into_inner()?.sync_all()?;
        unfinished.persist(path).map(drop).map_err(|error| error.error)
    }
}

fn write_csv(
    columns: &[Column],
    rows: impl Iterator<Item = io::Result<Vec<String>>>,
    out: &mut BufWriter<&File>,
) -> io::Result<()> {
    out.write_all(spreadsheet::BYTE_ORDER_MARK)?;
    // Where a spreadsheet splits at semicolons, only the quotes keep a formula after one inside its cell.
    let mut writer = csv_async::AsyncWriterBuilder::new()
        .quote_style(csv_async::QuoteStyle::Always)
        .create_writer(AllowStdIo::new(out));
    let header = columns.iter().map(|column| column.heading().0.to_owned()).collect();
    block_on(async {
        for row in [Ok(header)].into_iter().chain(rows) {
            let mut cells = Vec::from_iter(row?.into_iter().map(String::into_bytes));
            cells.iter_mut().for_each(spreadsheet::escape);
            writer.write_record(cells).await?;
        }
        writer.flush().await
    })
}

fn write_xlsx(
    columns: &[Column],
    rows: impl Iterator<Item = io::Result<Vec<String>>>,
    out: &mut BufWriter<&File>,
) -> Result<(), XlsxError> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet_with_constant_memory()?.set_name("Rejects")?.set_freeze_panes(1, 0)?;
    // The text format keeps a cell text even after someone edits it.
    let top = Format::new().set_align(FormatAlign::Top);
    let plain = top.clone().set_num_format("@");
    let (bold, wrapped) = (plain.clone().set_bold(), plain.clone().set_text_wrap());
    for (place, (heading, width)) in (0..=u16::MAX).zip(columns.iter().map(Column::heading)) {
        sheet.set_column_width(place, width as f64)?.write_string_with_format(0, place, fitted(heading), &bold)?;
    }
    for (number, row) in (1..).zip(rows) {
        for ((place, column), text) in (0..=u16::MAX).zip(columns).zip(row?).filter(|(_, text)| !text.is_empty()) {
            match column {
                Column::Line if let Ok(line) = text.parse::<f64>() => {
                    sheet.write_number_with_format(number, place, line, &top)?
                }
                Column::Status | Column::Reasons => {
                    sheet.write_string_with_format(number, place, fitted(&text), &wrapped)?
                }
                _ => sheet.write_string_with_format(number, place, fitted(&text), &plain)?,
            };
        }
    }
    workbook.save_to_writer(out)
}

fn fitted(text: &str) -> String {
    let end = text.floor_char_boundary(MOST_CELL_BYTES);
    [&text[..end], if end < text.len() { "…" } else { "" }].concat()
}
