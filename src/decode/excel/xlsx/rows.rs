//! The cells in one piece of a sheet's XML.

use calamine::{DataRef, ExcelDateTime, ExcelDateTimeType};
use quick_xml::events::{BytesStart, Event};

use super::pieces::List;
use super::xml::{Xml, attributes, local, name, push_unescaped, unclosed};
use crate::decode::excel::cells::{Kind, parse_position, parse_range, parse_row, push_value};
use crate::decode::excel::damage::damaged;
use crate::decode::{Result, Stop};
use crate::values::quoted;

pub(super) const ROWS: List = List { name: "sheetData", item: "row" };

/// What it takes to tell a date from a number.
pub(super) struct Dates {
    pub styles: Vec<Option<ExcelDateTimeType>>,
    /// The workbook links to a part with styles, which is not there.
    pub lacks_styles: bool,
    pub is_1904: bool,
}

/// A row need not state its number, and a piece does not know how many came before it.
#[derive(Clone, Copy)]
pub(super) enum RowNumber {
    Stated(u32),
    FromPieceStart(u32),
}

impl RowNumber {
    pub fn resolve(self, piece_start: u32) -> u32 {
        match self {
            Self::Stated(row) => row,
            Self::FromPieceStart(rows) => piece_start.saturating_add(rows),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Content {
    /// Its text follows that of the cell before, up to `end`.
    Own {
        kind: Kind,
        end: u32,
    },
    Shared(u32),
}

pub(super) struct PieceCell {
    pub row: RowNumber,
    pub column: u32,
    pub content: Content,
}

pub(super) struct Piece {
    pub text: Vec<u8>,
    pub cells: Vec<PieceCell>,
    pub next_row: RowNumber,
    /// Whether the rows end here, or else what is wrong after the last of the cells.
    pub is_last: Result<bool>,
}

impl Piece {
    pub fn parse(xml: &[u8], is_first: bool, dates: &Dates) -> Self {
        let (text, cells) = (Vec::with_capacity(xml.len() / 4), Vec::with_capacity(xml.len() / 24));
        let mut piece = Self { text, cells, next_row: RowNumber::FromPieceStart(0), is_last: Ok(false) };
        piece.is_last = piece.read_rows(&mut Xml::new(xml), is_first, dates);
        piece
    }

    fn read_rows(&mut self, xml: &mut Xml, is_first: bool, dates: &Dates) -> Result<bool> {
        if is_first && !find_rows(xml)? {
            return Ok(true);
        }
        let mut column = 0u32;
        loop {
            let result = xml.next_in_place();
            let event = result.as_ref().map_err(damaged)?;
            let is_open = matches!(event, Event::Start(_));
            let ends_row = match event {
                Event::Start(tag) | Event::Empty(tag) if name(tag) == "c" => {
                    let [position, style, kind] = attributes(tag, ["r", "s", "t"])?;
                    let mut row = self.next_row;
                    if let Some(position) = position {
                        let stated = parse_position(position).ok_or_else(|| not_a("cell of a sheet", position))?;
                        (row, column) = (RowNumber::Stated(stated.0), stated.1);
                    }
                    if is_open && let Some(content) = self.read_cell(xml, style, kind, dates)? {
                        self.cells.push(PieceCell { row, column, content });
                    }
                    column = column.saturating_add(1);
                    false
                }
                Event::Start(tag) | Event::Empty(tag) if name(tag) == ROWS.item => {
                    if let [Some(row)] = attributes(tag, ["r"])? {
                        self.next_row = RowNumber::Stated(parse_row(row).ok_or_else(|| not_a("row of a sheet", row))?);
                    }
                    !is_open
                }
                Event::End(end) if local(end.name().0) == ROWS.name => return Ok(true),
                Event::End(end) => local(end.name().0) == ROWS.item,
                Event::Eof => return Ok(false),
                _ => false,
            };
            if ends_row {
                let (RowNumber::Stated(row) | RowNumber::FromPieceStart(row)) = &mut self.next_row;
                (*row, column) = (row.saturating_add(1), 0);
            }
        }
    }

    #[inline(always)]
    fn read_cell(
        &mut self,
        xml: &mut Xml,
        style: Option<&str>,
        kind: Option<&str>,
        dates: &Dates,
    ) -> Result<Option<Content>> {
        let (start, mut content, mut has_formula) = (self.text.len(), None, false);
        loop {
            let result = xml.next_in_place();
            let (tag, is_open) = match result.as_ref().map_err(damaged)? {
                Event::Start(tag) => (tag, true),
                Event::Empty(tag) => (tag, false),
                Event::End(end) if local(end.name().0) == "c" => break,
                Event::Eof => return Err(unclosed("c")),
                _ => continue,
            };
            match name(tag) {
                "v" => {
                    self.text.truncate(start);
                    let value = if is_open { xml.text(tag)? } else { "" };
                    content = self.read_value(value, style, kind, dates)?;
                }
                "is" => {
                    self.text.truncate(start);
                    if is_open {
                        xml.push_string(tag, &mut self.text)?;
                    }
                    content = Some(self.own(Kind::String));
                }
                "f" => {
                    check_formula(tag)?;
                    if is_open {
                        xml.text(tag)?;
                    }
                    has_formula = true;
                }
                other => return Err(not_a("part of a cell", other)),
            }
        }
        // A formula that no program has calculated has no value, which is not the same as an empty cell.
        Ok(content.or(has_formula.then(|| self.own(Kind::Error))))
    }

    #[inline(always)]
    fn read_value(
        &mut self,
        value: &str,
        style: Option<&str>,
        kind: Option<&str>,
        dates: &Dates,
    ) -> Result<Option<Content>> {
        let data = match kind {
            None | Some("n" | "s") if value.is_empty() => return Ok(None),
            None | Some("n") => match fast_float2::parse(value.trim_ascii()) {
                Ok(_) if dates.lacks_styles && style.is_some_and(|style| style != "0") => {
                    return Err(damaged("it lacks its styles, which tell dates from numbers"));
                }
                Ok(number) => match style.and_then(|style| *dates.styles.get(style.parse().unwrap_or(0usize))?) {
                    Some(shown_as) => DataRef::DateTime(ExcelDateTime::new(number, shown_as, dates.is_1904)),
                    None => DataRef::Float(number),
                },
                Err(_) if kind.is_none() => DataRef::SharedString(value),
                Err(_) => return Err(not_a("number", value)),
            },
            Some("s") => {
                let index = value.trim_ascii().parse().map_err(|_| not_a("shared string's number", value))?;
                return Ok(Some(Content::Shared(index)));
            }
            Some("b") => match value.trim() {
                "" => return Ok(None),
                word if word == "1" || word.eq_ignore_ascii_case("true") => DataRef::Bool(true),
                word if word == "0" || word.eq_ignore_ascii_case("false") => DataRef::Bool(false),
                _ => return Err(not_a("boolean", value)),
            },
            Some("str") => {
                push_unescaped(value, &mut self.text);
                return Ok(Some(self.own(Kind::String)));
            }
            Some("d") => DataRef::DateTimeIso(value.to_owned()),
            Some("e") => return Ok(Some(self.own(Kind::Error))),
            Some("inlineStr" | "is") => return Ok(None),
            Some(other) => return Err(not_a("type of cell", other)),
        };
        let kind = push_value(&data, &mut self.text);
        Ok(Some(self.own(kind)))
    }

    fn own(&self, kind: Kind) -> Content {
        Content::Own { kind, end: self.text.len() as u32 }
    }
}

/// Skips to the rows, and says whether there may be any. The dimension on the way is often wrong, and is not needed.
fn find_rows(xml: &mut Xml) -> Result<bool> {
    loop {
        match xml.next()? {
            Event::Start(tag) if name(&tag) == ROWS.name => return Ok(true),
            Event::Empty(tag) if name(&tag) == ROWS.name => return Ok(false),
            Event::Eof => return Err(unclosed(ROWS.name)),
            _ => {}
        }
    }
}

fn check_formula(tag: &BytesStart) -> Result<()> {
    if let [Some("shared"), index, cells] = attributes(tag, ["t", "si", "ref"])? {
        let index = index.unwrap_or_default();
        index.parse::<u64>().map_err(|_| not_a("shared formula's number", index))?;
        cells.map(range).transpose()?;
    }
    Ok(())
}

pub(super) fn range(text: &str) -> Result<calamine::Dimensions> {
    parse_range(text).ok_or_else(|| not_a("range of cells", text))
}

#[cold]
pub(super) fn not_a(what: &str, text: &str) -> Stop {
    damaged(format!("{} is not a {what}", quoted(text.as_bytes())))
}
