//! The sheets of an XML Spreadsheet 2003 file.

use foldhash::HashSet;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::sheets::{Budget, Content, Position, Sheet, TooLarge};
use crate::decode::limits::{LOADED_CELLS, XML_DEPTH};
use crate::decode::xml::syntax::{self, check_name, invalid, local};

#[derive(Debug, PartialEq)]
pub enum Fault {
    Xml(syntax::Fault),
    TooLarge(TooLarge),
}

impl From<syntax::Fault> for Fault {
    fn from(fault: syntax::Fault) -> Self {
        Self::Xml(fault)
    }
}

/// What an open element is, given those around it. A comment has `Data` too, which is no value.
#[derive(Clone, Copy, PartialEq)]
enum Element {
    Workbook,
    Styles,
    Style,
    Worksheet,
    Table,
    Row,
    Cell,
    /// With the tags of rich text inside it.
    Data,
    Options,
    Visible,
    Other,
}

#[derive(Default)]
struct Book {
    sheets: Vec<Sheet>,
    budget: Budget,
    /// The styles that show elapsed time.
    duration_styles: HashSet<String>,
    date_styles: HashSet<String>,
    style: String,
    row: u32,
    next_row: u32,
    next_column: u32,
    position: Position,
    /// What the cell has, as far as it has been read.
    content: Option<Content>,
    text: Vec<u8>,
}

pub fn read(text: &str) -> Result<Vec<Sheet>, Fault> {
    let (mut book, mut open, mut reader) = (Book::default(), Vec::new(), Reader::from_str(text));
    reader.config_mut().expand_empty_elements = true;
    loop {
        let event = reader.read_event().map_err(|error| match error {
            quick_xml::Error::Syntax(_) => syntax::Fault::CutOff,
            other => invalid(other),
        })?;
        match &event {
            Event::Start(_) if open.len() == XML_DEPTH => return Err(syntax::Fault::TooDeep.into()),
            Event::Start(tag) => open.push(book.start(open.last().copied(), tag)?),
            Event::End(_) => book.end(open.pop()),
            Event::Eof if open.is_empty() && !book.sheets.is_empty() => return Ok(book.sheets),
            Event::Eof => return Err(syntax::Fault::CutOff.into()),
            _ if matches!(open.last(), Some(Element::Data | Element::Visible)) => {
                syntax::push_text(&event, &mut book.text)?
            }
            _ => {}
        }
    }
}

fn attribute(tag: &BytesStart, wanted: &str) -> Result<Option<String>, Fault> {
    for found in syntax::attributes(tag) {
        let (name, value) = found?;
        if local(name) == wanted {
            return Ok(Some(value.into_owned()));
        }
    }
    Ok(None)
}

fn count(tag: &BytesStart, name: &str) -> Result<Option<u32>, Fault> {
    let parse = |text: String| match text.trim().parse::<u64>() {
        Ok(count @ ..=LOADED_CELLS) => Ok(count as u32),
        Ok(_) => Err(Fault::TooLarge(TooLarge::Cells)),
        Err(_) => Err(invalid(format!("{name}={text:?} is not a count")).into()),
    };
    attribute(tag, name)?.map(parse).transpose()
}

/// The place that `Index` gives, which counts from 1 and cannot go back.
fn place(tag: &BytesStart, next: u32) -> Result<u32, Fault> {
    match count(tag, "Index")? {
        None => Ok(next),
        Some(index) if index > next => Ok(index - 1),
        Some(index) => Err(invalid(format!("Index=\"{index}\" goes back to a row or cell that is taken")).into()),
    }
}

impl Book {
    fn start(&mut self, parent: Option<Element>, tag: &BytesStart) -> Result<Element, Fault> {
        use Element::{Cell, Data, Options, Other, Row, Style, Styles, Table, Visible, Workbook, Worksheet};
        check_name(tag.name().0)?;
        Ok(match (parent, local(tag.name().0)) {
            (None, "Workbook") => Workbook,
            (Some(Workbook), "Styles") => Styles,
            (Some(Styles), "Style") => {
                self.style = attribute(tag, "ID")?.unwrap_or_default();
                Style
            }
            (Some(Style), "NumberFormat") => {
                let code = attribute(tag, "Format")?.unwrap_or_default().to_lowercase();
                if ["[h]", "[hh]", "[m]", "[mm]", "[s]", "[ss]"].iter().any(|elapsed| code.contains(elapsed)) {
                    self.duration_styles.insert(self.style.clone());
                } else if code.contains("yy") || code.ends_with(" date") {
                    self.date_styles.insert(self.style.clone());
                }
                Other
            }
            (Some(Workbook), "Worksheet") => {
                self.budget.spend(Budget::SHEET).map_err(Fault::TooLarge)?;
                let name = attribute(tag, "Name")?.unwrap_or_else(|| format!("Sheet{}", self.sheets.len() + 1));
                self.sheets.push(Sheet::named(name));
                self.next_row = 0;
                Worksheet
            }
            (Some(Worksheet), "Table") => Table,
            (Some(Worksheet), "WorksheetOptions") => Options,
            (Some(Options), "Visible") => {
                self.text.clear();
                Visible
            }
            (Some(Table), "Row") => {
                self.row = place(tag, self.next_row)?;
                let next_row = self.row + 1 + count(tag, "Span")?.unwrap_or(0);
                self.budget.spend((next_row - self.next_row).into()).map_err(Fault::TooLarge)?;
                (self.next_row, self.next_column) = (next_row, 0);
                Row
            }
            (Some(Row), "Cell") => self.start_cell(tag).map(|()| Cell)?,
            (Some(Cell), "Data") => self.start_data(tag).map(|()| Data)?,
            (Some(Data), _) => Data,
            // A value in the wrong place must not be passed over.
            (Some(Worksheet | Table | Row), name @ ("Row" | "Cell" | "Data")) => {
                return Err(invalid(format!("<{name}> is out of place")).into());
            }
            _ => Other,
        })
    }

    fn start_cell(&mut self, tag: &BytesStart) -> Result<(), Fault> {
        let (row, column) = (self.row, place(tag, self.next_column)?);
        let (down, across) = (count(tag, "MergeDown")?.unwrap_or(0), count(tag, "MergeAcross")?.unwrap_or(0));
        self.budget.place(column, across + 1).map_err(Fault::TooLarge)?;
        if let Some(sheet) = self.sheets.last_mut().filter(|_| down > 0 || across > 0) {
            sheet.merged.push(((row, column), (row + down, column + across)));
        }
        (self.position, self.next_column) = ((row, column), column + across + 1);
        self.style = attribute(tag, "StyleID")?.unwrap_or_default();
        // A formula that no program has calculated has no value, which is not the same as an empty cell.
        self.content = attribute(tag, "Formula")?.map(|_| Content::Error);
        self.text.clear();
        Ok(())
    }

    fn start_data(&mut self, tag: &BytesStart) -> Result<(), Fault> {
        self.content = Some(match attribute(tag, "Type")?.as_deref() {
            Some("String") => Content::String,
            Some("Number") if self.date_styles.contains(&self.style) => Content::Days,
            Some("Number") => Content::Number,
            Some("Boolean") => Content::Boolean,
            Some("DateTime") if self.duration_styles.contains(&self.style) => Content::Duration,
            Some("DateTime") => Content::DateTime,
            Some("Error") => Content::Error,
            _ => Content::Plain,
        });
        Ok(())
    }

    fn end(&mut self, element: Option<Element>) {
        let Some(sheet) = self.sheets.last_mut() else { return };
        match (element, self.content) {
            (Some(Element::Cell), Some(content)) => {
                sheet.push(self.position, content, &String::from_utf8_lossy(&self.text));
            }
            (Some(Element::Visible), _) => sheet.is_hidden = self.text.trim_ascii().ends_with(b"Hidden"),
            _ => {}
        }
    }
}
