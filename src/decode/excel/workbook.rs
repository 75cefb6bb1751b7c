//! One way to walk the cells of every kind of workbook.

use std::io::{BufReader, Read};
use std::ops::ControlFlow;
use std::sync::Arc;

use calamine::{
    CellErrorType, Data, DataRef, Dimensions, Ods, Range, Reader, SheetType, SheetVisible, Sheets, Xls, XlsError,
    XlsOptions, Xlsb, Xlsx,
};
use indicatif::HumanBytes;
use zip::ZipArchive;

use super::ods::{self, Outline};
use crate::decode::unpack::{read_up_to, too_large, unpacked_limit};
use crate::decode::{Blob, BlobReader, ReadOptions, Result, Stop, limits, unreadable};
use crate::values::counted;

type Source = BufReader<BlobReader>;

pub(super) struct Workbook {
    sheets: Sheets<Source>,
    /// The last sheet of a kind that does not stream.
    loaded: Option<(String, Range<Data>)>,
    /// For each sheet of an ods file.
    outlines: Vec<Outline>,
}

fn damaged(error: impl std::fmt::Display) -> Stop {
    match error.to_string() {
        text if text.contains("password") => {
            unreadable("the workbook is protected by a password; ask the sender for an open copy")
        }
        text => unreadable(format!("the workbook is cut off or damaged: {text}")),
    }
}

fn check_fits_memory(name: &str, size: u64) -> Result<()> {
    if size > limits::IN_MEMORY_BYTES {
        return Err(unreadable(format!(
            "{name} is larger than {}, which is the limit",
            HumanBytes(limits::IN_MEMORY_BYTES)
        )));
    }
    Ok(())
}

impl Workbook {
    /// Goes by the content, since senders rename workbooks freely.
    pub fn open(blob: Arc<dyn Blob>, options: &ReadOptions) -> Result<Self> {
        let source = || BufReader::with_capacity(64 << 10, BlobReader::new(blob.clone(), 0));
        let mut outlines = Vec::new();
        let sheets = match &read_up_to(&mut BlobReader::new(blob.clone(), 0), 4)?[..] {
            b"\xd0\xcf\x11\xe0" => {
                check_fits_memory("the workbook", blob.size())?;
                // An encrypted xlsx is wrapped in the container of an xls.
                let encrypted =
                    || Xlsx::new(source()).err().filter(|error| matches!(error, calamine::XlsxError::Password));
                let mut options = XlsOptions::default();
                options.max_cells = limits::LOADED_CELLS as usize;
                Sheets::Xls(Xls::new_with_options(source(), options).map_err(|error| match error {
                    XlsError::CellLimitExceeded { .. } => unreadable(format!(
                        "its sheets span more than {} cells, which is the limit; a stray value may be far from the table",
                        limits::LOADED_CELLS
                    )),
                    other => encrypted().map_or_else(|| damaged(other), damaged),
                })?)
            }
            [b'P', b'K', ..] => {
                let parts = zip_parts(source(), unpacked_limit(options, blob.size()))?;
                if parts.iter().any(|part| part == "content.xml") {
                    outlines = ods_outlines(source())?;
                    Sheets::Ods(Ods::new(source()).map_err(damaged)?)
                } else if parts.iter().any(|part| part.ends_with("workbook.bin")) {
                    Sheets::Xlsb(Xlsb::new(source()).map_err(damaged)?)
                } else {
                    Sheets::Xlsx(Xlsx::new(source()).map_err(damaged)?)
                }
            }
            _ => {
                return Err(unreadable(
                    "it is not a workbook, whatever its name says; if it is delimited text, set [read] format = \"csv\"",
                ));
            }
        };
        Ok(Self { sheets, loaded: None, outlines })
    }

    pub fn sheet_names(&self, only_visible: bool) -> Vec<String> {
        let wanted = |sheet: &&calamine::Sheet| {
            sheet.typ == SheetType::WorkSheet && (!only_visible || sheet.visible == SheetVisible::Visible)
        };
        self.sheets.sheets_metadata().iter().filter(wanted).map(|sheet| sheet.name.clone()).collect()
    }

    /// An xlsx has these after its cells, so this reads the whole sheet.
    pub fn merged_ranges(&mut self, sheet: &str) -> Result<Vec<Dimensions>> {
        match &mut self.sheets {
            Sheets::Xls(book) => book.merge_cells_by_sheet_name(sheet).map_err(damaged),
            Sheets::Xlsx(book) => book.merge_cells_by_sheet_name(sheet).map_err(damaged),
            Sheets::Xlsb(book) => book.merge_cells_by_sheet_name(sheet).map_err(damaged),
            Sheets::Ods(book) => {
                let own = book.sheets_metadata().iter().zip(&self.outlines).find(|(known, _)| known.name == sheet);
                Ok(own.map(|(_, outline)| outline.merged.clone()).unwrap_or_default())
            }
        }
    }

    /// Visits the cells row by row, with rows and columns counted from 0.
    pub fn each_cell(
        &mut self,
        sheet: &str,
        mut visit: impl FnMut((u32, u32), &DataRef) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        match &mut self.sheets {
            Sheets::Xlsx(book) => {
                let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
                // A formula that no program has calculated has no value, which is not the same as an empty cell.
                let uncalculated = DataRef::Error(CellErrorType::GettingData);
                while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
                    let value = if cell.formula.is_some() && cell.value == DataRef::Empty {
                        &uncalculated
                    } else {
                        &cell.value
                    };
                    if visit(cell.pos, value)?.is_break() {
                        break;
                    }
                }
            }
            Sheets::Xlsb(book) => {
                let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
                while let Some(cell) = cells.next_cell().map_err(damaged)?
                    && visit(cell.get_position(), cell.get_value())?.is_continue()
                {}
            }
            sheets => {
                let range = match self.loaded.take() {
                    Some((name, range)) if name == sheet => range,
                    _ => sheets.worksheet_range(sheet).map_err(damaged)?,
                };
                let (_, range) = self.loaded.insert((sheet.to_owned(), range));
                let (top, left) = range.start().unwrap_or_default();
                for (row, column, value) in range.used_cells() {
                    if visit((top + row as u32, left + column as u32), &borrowed(value))?.is_break() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}

/// The names of the parts, once their sizes are known to be within the limits.
fn zip_parts(source: Source, limit: u64) -> Result<Vec<String>> {
    let mut archive = ZipArchive::new(source).map_err(damaged)?;
    let (mut names, mut size) = (Vec::new(), 0u64);
    for index in 0..archive.len() {
        let part = archive.by_index_raw(index).map_err(damaged)?;
        let name = part.name().map_err(damaged)?.to_lowercase();
        size = size.saturating_add(part.size());
        if !name.contains("worksheets") {
            check_fits_memory(&format!("its part {name}"), part.size())?;
        }
        names.push(name);
    }
    if size > limit { Err(unreadable(too_large(limit))) } else { Ok(names) }
}

fn ods_outlines(source: Source) -> Result<Vec<Outline>> {
    let mut archive = ZipArchive::new(source).map_err(damaged)?;
    let content = archive.by_name("content.xml").map_err(damaged)?.take(limits::IN_MEMORY_BYTES);
    let outlines = ods::outlines(BufReader::new(content)).map_err(damaged)?;
    if outlines.iter().map(Outline::cells).fold(0, u64::saturating_add) > limits::LOADED_CELLS {
        return Err(unreadable(format!(
            "it has more than {}, which is the limit for an ods file; ask the sender for xlsx or CSV",
            counted(limits::LOADED_CELLS, "cell")
        )));
    }
    Ok(outlines)
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Int(value) => DataRef::Int(*value),
        Data::Float(value) => DataRef::Float(*value),
        Data::String(text) => DataRef::SharedString(text),
        Data::Bool(value) => DataRef::Bool(*value),
        Data::DateTime(value) => DataRef::DateTime(*value),
        Data::DateTimeIso(text) => DataRef::DateTimeIso(text.clone()),
        Data::DurationIso(text) => DataRef::DurationIso(text.clone()),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}
