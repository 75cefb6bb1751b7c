//! A workbook of one sheet, for people. What Excel would round or cannot show is written as text.

use std::fs::File;
use std::io;
use std::path::Path;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema, TimeUnit};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::{Encoder, invalid};
use crate::diagnostic::Diagnostic;
use crate::sink::unfit;
use crate::values::render;

/// Below the header.
pub(super) const MOST_ROWS: u64 = 1_048_575;
const MOST_COLUMNS: usize = 16_384;
/// In UTF-16 units.
const MOST_CHARACTERS: usize = 32_767;
const EXCEL_DIGITS: usize = 15;
const MILLIS_PER_DAY: i64 = 86_400_000;
/// Excel's number for 1 January 1970, and the numbers that it shows as the right day: March 1900 to the year 9999.
const EPOCH_DAY: i64 = 25_569;
const DAYS: std::ops::Range<i64> = 61..2_958_466;

/// How a number is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    General,
    /// In full, where `General` would show `1.23E+11`.
    Whole,
    Date,
    Time,
    Timestamp,
    Duration,
}

const NUMBER_FORMATS: [&str; 6] = ["General", "0", "yyyy-mm-dd", "hh:mm:ss", "yyyy-mm-dd hh:mm:ss", "[h]:mm:ss"];

impl Style {
    pub fn of(kind: &DataType) -> Self {
        match kind {
            DataType::Int64 | DataType::UInt64 | DataType::Decimal128(_, 0) => Self::Whole,
            DataType::Date32 => Self::Date,
            DataType::Time64(_) => Self::Time,
            DataType::Timestamp(..) => Self::Timestamp,
            DataType::Duration(_) => Self::Duration,
            _ => Self::General,
        }
    }
}

#[derive(Clone)]
pub(super) enum Cell {
    Empty,
    Text(String),
    Bool(bool),
    Number(f64, Style),
}

/// Why a sheet cannot hold these rows.
pub(super) fn check(batch: &RecordBatch) -> Result<(), Diagnostic> {
    if batch.num_columns() > MOST_COLUMNS {
        return Err(unfit(
            format!("it has {} columns, and a sheet holds {MOST_COLUMNS}", batch.num_columns()),
            "drop some, or choose another [sink] format",
        ));
    }
    let is_long = |text: &[u8]| {
        text.len() > MOST_CHARACTERS && String::from_utf8_lossy(text).encode_utf16().count() > MOST_CHARACTERS
    };
    let mut text = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let render = render::text(field, array);
        let has_long_value = |row| {
            text.clear();
            render(row, &mut text);
            is_long(&text)
        };
        if is_long(field.name().as_bytes())
            || (!field.data_type().is_primitive() && (0..array.len()).any(has_long_value))
        {
            return Err(unfit(
                format!(
                    "column {:?} has a text of more than {MOST_CHARACTERS} characters, which no cell holds",
                    field.name().chars().take(80).collect::<String>()
                ),
                "shorten it in a recipe, or choose another [sink] format",
            ));
        }
    }
    Ok(())
}

pub(super) struct Sheet {
    workbook: Workbook,
    sheet: Worksheet,
    formats: [Format; 6],
    text: Format,
    file: File,
    rows: u32,
}

fn to_io(error: XlsxError) -> io::Error {
    match error {
        XlsxError::IoError(error) => error,
        XlsxError::RowColumnLimitError => invalid("the sheet would have more rows or columns than Excel allows"),
        other => io::Error::other(other.to_string()),
    }
}

impl Sheet {
    /// The rows wait in `scratch` until the workbook is packed.
    pub fn new(file: File, schema: &Schema, scratch: &Path) -> io::Result<Self> {
        let mut workbook = Workbook::new();
        let mut sheet =
            workbook.set_tempdir(scratch).and_then(Workbook::new_worksheet_with_constant_memory).map_err(to_io)?;
        let bold = Format::new().set_bold().set_num_format("@");
        sheet.set_freeze_panes(1, 0).map_err(to_io)?;
        for (column, field) in (0..=u16::MAX).zip(schema.fields()) {
            // A number that is wider than its column shows as ####.
            let least = if matches!(Style::of(field.data_type()), Style::Timestamp | Style::Whole) { 19 } else { 12 };
            let width = (field.name().chars().count() + 2).clamp(least, 50) as f64;
            sheet.set_column_width(column, width).map_err(to_io)?;
            sheet.write_string_with_format(0, column, field.name(), &bold).map_err(to_io)?;
        }
        let formats = NUMBER_FORMATS.map(|format| Format::new().set_num_format(format));
        Ok(Self { workbook, sheet, formats, text: Format::new().set_num_format("@"), file, rows: 0 })
    }

    pub fn add_row(&mut self, cells: impl Iterator<Item = Cell>) -> io::Result<()> {
        self.rows += 1;
        let (row, sheet) = (self.rows, &mut self.sheet);
        for (column, cell) in (0..=u16::MAX).zip(cells) {
            match cell {
                // So that a row of nulls is still a row.
                Cell::Empty if column == 0 => sheet.write_blank(row, column, &self.text),
                Cell::Empty => continue,
                // The text format keeps it text even after someone edits the cell.
                Cell::Text(text) => sheet.write_string_with_format(row, column, text, &self.text),
                Cell::Bool(value) => sheet.write_boolean(row, column, value),
                Cell::Number(value, Style::General) => sheet.write_number(row, column, value),
                Cell::Number(value, style) => {
                    sheet.write_number_with_format(row, column, value, &self.formats[style as usize])
                }
            }
            .map_err(to_io)?;
        }
        Ok(())
    }
}

impl Encoder for Sheet {
    fn write(&mut self, batch: RecordBatch) -> io::Result<()> {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns = columns.map(|(field, array)| cells(field, array)).collect::<io::Result<Vec<_>>>()?;
        (0..batch.num_rows()).try_for_each(|row| self.add_row(columns.iter().map(|cell| cell(row))))
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.workbook.push_worksheet(self.sheet);
        let mut file = io::BufWriter::new(self.file);
        self.workbook.save_to_writer(&mut file).map_err(to_io)?;
        io::Write::flush(&mut file)
    }
}

fn cells<'a>(field: &Field, array: &'a dyn Array) -> io::Result<impl Fn(usize) -> Cell + use<'a>> {
    let (kind, nulls, render) = (array.data_type(), array.logical_nulls(), render::text(field, array));
    let style = Style::of(kind);
    let ticks = kind.is_temporal().then(|| cast(array, &DataType::Int64)).transpose().map_err(io::Error::other)?;
    Ok(move |row| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Cell::Empty;
        }
        let text = || {
            let mut text = Vec::new();
            render(row, &mut text);
            String::from_utf8_lossy(&text).into_owned()
        };
        let number = match (kind, &ticks) {
            (DataType::Boolean, _) => return Cell::Bool(array.as_boolean().value(row)),
            (DataType::Float64, _) => Some(array.as_primitive::<Float64Type>().value(row)).filter(|x| x.is_finite()),
            (_, Some(ticks)) => days(kind, ticks.as_primitive::<Int64Type>().value(row)),
            _ if kind.is_numeric() => exact_number(&text()),
            _ => None,
        };
        number.map_or_else(|| Cell::Text(text()), |number| Cell::Number(number, style))
    })
}

fn exact_number(text: &str) -> Option<f64> {
    let needed = if text.contains('.') { text.trim_end_matches('0') } else { text };
    let digits = needed.bytes().filter(u8::is_ascii_digit).skip_while(|digit| *digit == b'0').count();
    text.parse().ok().filter(|_| digits <= EXCEL_DIGITS)
}

/// Excel counts days, and resolves milliseconds.
fn days(kind: &DataType, ticks: i64) -> Option<f64> {
    let millis = match kind {
        DataType::Timestamp(unit, _) | DataType::Time64(unit) | DataType::Duration(unit) => {
            let per_milli = if *unit == TimeUnit::Nanosecond { 1_000_000 } else { 1000 };
            (ticks % per_milli == 0).then_some(ticks / per_milli)?
        }
        _ => ticks * MILLIS_PER_DAY,
    };
    let is_dated = matches!(kind, DataType::Date32 | DataType::Timestamp(..));
    let (millis, first_day) = if is_dated { (millis + EPOCH_DAY * MILLIS_PER_DAY, DAYS.start) } else { (millis, 0) };
    (first_day..DAYS.end).contains(&millis.div_euclid(MILLIS_PER_DAY)).then(|| millis as f64 / MILLIS_PER_DAY as f64)
}
