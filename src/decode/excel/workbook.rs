//! One way to walk the cells of every kind of workbook.

use std::io::{BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use calamine::{
    Data, DataRef, Dimensions, Ods, Range, Reader, SheetType, SheetVisible, Sheets, Xls, XlsError, XlsOptions, Xlsb,
};
use indicatif::HumanBytes;
use zip::ZipArchive;

use super::cells::{Value, push_value};
use super::damage::locked_or_damaged;
use super::encrypted;
use super::markup::MarkupBook;
use super::ods::{self, Outline};
use super::xlsx::Xlsx;
use crate::decode::blob::read_up_to;
use crate::decode::impostor::{Markup, markup};
use crate::decode::unpack::{HEAD_BYTES, too_large, unpacked_limit};
use crate::decode::{Blob, BlobReader, ReadOptions, Result, limits, unreadable};
use crate::diagnostic::{Code, Diagnostic};
use crate::values::counted;

type Source = BufReader<BlobReader>;

pub(super) enum Workbook {
    Xlsx(Box<Xlsx>),
    Markup(MarkupBook),
    Other(Box<LibraryBook>),
}

/// An xlsb, xls or ods file.
pub(super) struct LibraryBook {
    sheets: Sheets<Source>,
    /// The last sheet of a kind that does not stream.
    loaded: Option<(String, Range<Data>)>,
    /// For each sheet of an ods file.
    outlines: Vec<Outline>,
}

fn check_fits_memory(name: &str, size: u64) -> Result<()> {
    if size > limits::IN_MEMORY_BYTES {
        return Err(unreadable(
            Code::Limit,
            format!("{name} is larger than {}, which is the limit", HumanBytes(limits::IN_MEMORY_BYTES)),
            "",
        ));
    }
    Ok(())
}

impl Workbook {
    /// Goes by the content, since senders rename workbooks freely. `knows` says whether the job has a column of some name.
    pub fn open(
        blob: Arc<dyn Blob>,
        options: &ReadOptions,
        scratch: &Path,
        knows: &dyn Fn(&str) -> bool,
    ) -> Result<Self> {
        let blob = encrypted::open(blob.clone(), options.password.as_ref(), scratch)?.unwrap_or(blob);
        let head = read_up_to(&mut BlobReader::new(blob.clone(), 0), HEAD_BYTES)?;
        let source = || BufReader::with_capacity(64 << 10, BlobReader::new(blob.clone(), 0));
        let mut outlines = Vec::new();
        let sheets = match head[..] {
            [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                check_fits_memory("the workbook", blob.size())?;
                let mut options = XlsOptions::default();
                options.max_cells = limits::LOADED_CELLS as usize;
                Sheets::Xls(Xls::new_with_options(source(), options).map_err(|error| match error {
                    XlsError::CellLimitExceeded { .. } => unreadable(
                        Code::Limit,
                        format!("its sheets span more than {} cells, which is the limit", limits::LOADED_CELLS),
                        "a stray value may be far from the table",
                    ),
                    other => locked_or_damaged(other),
                })?)
            }
            [b'P', b'K', ..] => {
                let parts = zip_parts(source(), unpacked_limit(options, blob.size()))?;
                let has = |wanted: &str| parts.iter().any(|(name, _)| name == wanted);
                // The sheets of xlsx and xlsb files stream, and so do an xlsx file's other parts.
                let check_sizes = || {
                    let mut whole = parts.iter().filter(|(name, _)| !name.contains("worksheets"));
                    whole.try_for_each(|(name, size)| check_fits_memory(&format!("its part {name}"), *size))
                };
                if has("content.xml") && !has("_rels/.rels") {
                    check_sizes()?;
                    outlines = ods_outlines(source())?;
                    Sheets::Ods(Ods::new(source()).map_err(locked_or_damaged)?)
                } else if parts.iter().any(|(name, _)| name.ends_with("workbook.bin")) {
                    check_sizes()?;
                    Sheets::Xlsb(Xlsb::new(source()).map_err(locked_or_damaged)?)
                } else {
                    return Ok(Self::Xlsx(Box::new(Xlsx::open(source, options.chunk_bytes)?)));
                }
            }
            _ => {
                if let Some(kind @ (Markup::Html | Markup::Spreadsheet)) = markup(&head, options.encoding) {
                    return MarkupBook::open(blob, &head, kind, options, knows).map(Self::Markup);
                }
                let problem = Diagnostic::new(Code::WrongFormat, "it is not a workbook, whatever its name says");
                let remedy = "if it is delimited text, set [read] format = \"csv\"";
                return Err(problem.advise(remedy).suggest("format", "csv").into());
            }
        };
        Ok(Self::Other(Box::new(LibraryBook { sheets, loaded: None, outlines })))
    }

    /// Why no sheet can be read unless the job names it.
    pub fn doubt(&self) -> Option<Diagnostic> {
        if let Self::Markup(book) = self { book.doubt.clone() } else { None }
    }

    pub fn sheet_names(&self, only_visible: bool) -> Vec<String> {
        match self {
            Self::Markup(book) => book.sheet_names(only_visible),
            Self::Xlsx(book) => book
                .sheets
                .iter()
                .filter(|sheet| sheet.is_visible || !only_visible)
                .map(|sheet| sheet.name.clone())
                .collect(),
            Self::Other(book) => book.sheet_names(only_visible),
        }
    }

    /// An xlsx has these after its cells, so this inflates the whole sheet.
    pub fn merged_ranges(&mut self, sheet: &str) -> Result<Vec<Dimensions>> {
        match self {
            Self::Xlsx(book) => book.merged_ranges(sheet),
            Self::Markup(book) => Ok(book.merged_ranges(sheet)),
            Self::Other(book) => book.merged_ranges(sheet),
        }
    }

    /// Visits the cells row by row, with rows and columns counted from 0. Empty ones may be left out.
    pub fn each_cell(
        &mut self,
        sheet: &str,
        mut visit: impl FnMut((u32, u32), Value) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut text = Vec::new();
        match self {
            Self::Xlsx(book) => book.each_cell(sheet, visit),
            Self::Markup(book) => book.each_cell(sheet, visit),
            Self::Other(book) => book.each_cell(sheet, |position, data| {
                text.clear();
                let kind = push_value(data, &mut text);
                visit(position, Value { kind, text: &text })
            }),
        }
    }
}

impl LibraryBook {
    fn sheet_names(&self, only_visible: bool) -> Vec<String> {
        let wanted = |sheet: &&calamine::Sheet| {
            sheet.typ == SheetType::WorkSheet && (!only_visible || sheet.visible == SheetVisible::Visible)
        };
        self.sheets.sheets_metadata().iter().filter(wanted).map(|sheet| sheet.name.clone()).collect()
    }

    fn merged_ranges(&mut self, sheet: &str) -> Result<Vec<Dimensions>> {
        match &mut self.sheets {
            Sheets::Xls(book) => book.merge_cells_by_sheet_name(sheet).map_err(locked_or_damaged),
            Sheets::Xlsb(book) => book.merge_cells_by_sheet_name(sheet).map_err(locked_or_damaged),
            book => {
                let own = book.sheets_metadata().iter().zip(&self.outlines).find(|(known, _)| known.name == sheet);
                Ok(own.map(|(_, outline)| outline.merged.clone()).unwrap_or_default())
            }
        }
    }

    fn each_cell(
        &mut self,
        sheet: &str,
        mut visit: impl FnMut((u32, u32), &DataRef) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        match &mut self.sheets {
            Sheets::Xlsb(book) => {
                let mut cells = book.worksheet_cells_reader(sheet).map_err(locked_or_damaged)?;
                while let Some(cell) = cells.next_cell().map_err(locked_or_damaged)?
                    && visit(cell.get_position(), cell.get_value())?.is_continue()
                {}
            }
            sheets => {
                let range = match self.loaded.take() {
                    Some((name, range)) if name == sheet => range,
                    _ => sheets.worksheet_range(sheet).map_err(locked_or_damaged)?,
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

/// The name and size of each part, if together they are within the limit.
fn zip_parts(source: Source, limit: u64) -> Result<Vec<(String, u64)>> {
    let mut archive = ZipArchive::new(source).map_err(locked_or_damaged)?;
    let (mut names, mut size) = (Vec::new(), 0u64);
    for index in 0..archive.len() {
        let part = archive.by_index_raw(index).map_err(locked_or_damaged)?;
        let name = part.name().map_err(locked_or_damaged)?.to_lowercase();
        size = size.saturating_add(part.size());
        names.push((name, part.size()));
    }
    if size > limit { Err(too_large(limit).into()) } else { Ok(names) }
}

fn ods_outlines(source: Source) -> Result<Vec<Outline>> {
    let mut archive = ZipArchive::new(source).map_err(locked_or_damaged)?;
    let content = archive.by_name("content.xml").map_err(locked_or_damaged)?.take(limits::IN_MEMORY_BYTES);
    let outlines = ods::outlines(BufReader::new(content)).map_err(locked_or_damaged)?;
    if outlines.iter().map(Outline::cells).fold(0, u64::saturating_add) > limits::LOADED_CELLS {
        return Err(unreadable(
            Code::Limit,
            format!("it has more than {}, which is the limit for an ods file", counted(limits::LOADED_CELLS, "cell")),
            "ask the sender for xlsx or CSV",
        ));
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
