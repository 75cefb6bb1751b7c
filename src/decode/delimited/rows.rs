//! Turns the fields that either reader finds into rows of the header's width.

use std::ops::Range;

use super::Dialect;
use crate::decode::chunks::Chunk;
use crate::decode::grid::{Cell, Grid, Row};
use crate::decode::text;
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::Origin;

/// What is wrong with a record's quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Unclosed,
    TextAfterQuote,
    /// The next quote is on a later line and closes nothing. A chunk may end before it, so it reads as `Unclosed`.
    Stray,
}

impl Fault {
    pub fn diagnostic(self) -> Diagnostic {
        match self {
            Self::Unclosed | Self::Stray => Diagnostic::new(Code::Quote, "a quote opens and never closes")
                .advise("set [read] quote = \"\" if quotes are data in this file, or escape if it escapes them"),
            Self::TextAfterQuote => Diagnostic::new(Code::Quote, "text follows a closing quote").advise(
                "set [read] escape = \"\\\\\" if the file escapes quotes with a backslash, or quote = \"\" if its \
                 quotes are data",
            ),
        }
    }
}

pub(super) struct Shape {
    pub dialect: Dialect,
    pub width: usize,
    /// The header's cells, to know it when it comes again. Empty if there is none.
    pub header: Vec<Vec<u8>>,
}

pub(super) struct RowBuilder<'a> {
    shape: &'a Shape,
    pub grid: Grid,
    /// The text of the cells that had to be rewritten, which will follow the chunk's.
    pub unescaped: Vec<u8>,
    row_start: usize,
}

fn cell_text<'a>(cell: Cell, text: &'a [u8], unescaped: &'a [u8]) -> &'a [u8] {
    let span = cell.span();
    text.get(span.clone()).unwrap_or_else(|| &unescaped[span.start - text.len()..span.end - text.len()])
}

pub(super) fn is_blank(cells: &[Cell], text: &[u8], unescaped: &[u8]) -> bool {
    cells.iter().all(|cell| text::is_blank(cell_text(*cell, text, unescaped)))
}

impl<'a> RowBuilder<'a> {
    pub fn new(chunk: &Chunk, shape: &'a Shape) -> Self {
        let cells = Vec::with_capacity((chunk.lines * shape.width).min(chunk.text.len()) + 64);
        let grid = Grid { cells, width: shape.width, rows: Vec::with_capacity(chunk.lines), ..Grid::default() };
        Self { shape, grid, unescaped: Vec::new(), row_start: 0 }
    }

    /// Ends the record whose cells have been pushed. It is `terminated` if a line break follows it.
    #[inline(always)]
    pub fn end_row(&mut self, text: &[u8], raw: Range<usize>, line: u64, terminated: bool) {
        let cells = &self.grid.cells[self.row_start..];
        let starts_with =
            |cell: &Cell| text.get(cell.span().start).copied().filter(|byte| *byte > b' ' && cell.len() > 0);
        let like_header = |cell: &Cell| {
            self.shape
                .header
                .first()
                .is_some_and(|name| name.len() == cell.len() && name.first().copied() == starts_with(cell))
        };
        let is_ordinary = cells.len() == self.shape.width
            && cells.first().is_some_and(|first| starts_with(first).is_some() && !like_header(first));
        if is_ordinary || self.fit(text, raw.clone(), line, terminated) {
            self.grid.rows.push(Row { line, raw: raw.start as u32..raw.end as u32 });
            self.row_start = self.grid.cells.len();
        } else {
            self.grid.cells.truncate(self.row_start);
        }
    }

    /// Brings the record to the header's width, or says that it is no row.
    #[inline(never)]
    fn fit(&mut self, text: &[u8], raw: Range<usize>, line: u64, terminated: bool) -> bool {
        let (width, cells) = (self.shape.width, &mut self.grid.cells[self.row_start..]);
        if is_blank(cells, text, &self.unescaped) {
            return false;
        }
        let (count, header) = (cells.len(), &self.shape.header);
        let reason = if count > width && !is_blank(&cells[width..], text, &self.unescaped) {
            Diagnostic::new(Code::FieldCount, format!("the row has {count} fields where {width} are expected"))
                .advise("a value may hold an unquoted delimiter, or check [read] delimiter, quote and header")
        } else if count < width && !terminated {
            let cause =
                format!("the last row has {count} of {width} fields and no line break, so the file may be cut off");
            Diagnostic::new(Code::FieldCount, cause).advise("if it is a footer, set [read] skip_footer")
        } else if count >= width
            && !header.is_empty()
            && header
                .iter()
                .zip(&*cells)
                .all(|(name, cell)| cell_text(*cell, text, &self.unescaped).trim_ascii() == name)
        {
            Diagnostic::new(Code::Header, "the row repeats the header, as when files are joined")
        } else {
            for cell in cells.iter_mut().filter(|cell| count < width && cell.origin() == Origin::Plain) {
                *cell = Cell::new(cell.span(), Origin::Short);
            }
            self.grid.cells.resize(self.row_start + width, Cell::ABSENT);
            return true;
        };
        self.grid.reject(line, reason, &text[raw]);
        false
    }

    pub fn reject(&mut self, text: &[u8], raw: Range<usize>, line: u64, fault: Fault) {
        self.grid.cells.truncate(self.row_start);
        self.grid.reject(line, fault.diagnostic(), &text[raw]);
    }

    pub fn finish(mut self, mut text: Vec<u8>) -> Grid {
        text.append(&mut self.unescaped);
        Grid { text, ..self.grid }
    }
}
