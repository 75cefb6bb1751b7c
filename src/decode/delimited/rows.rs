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
}

pub(super) struct RowBuilder<'a> {
    shape: &'a Shape,
    pub grid: Grid,
    /// The text of the cells that had to be rewritten, which will follow the chunk's.
    pub unescaped: Vec<u8>,
    row_start: usize,
    /// Some line starts with bytes that only the forgiving reader passes over.
    pub has_debris: bool,
}

/// The length of the byte order marks, Ctrl-Zs and zero bytes that joined files leave at the start of a line.
pub(super) fn debris(line: &[u8]) -> usize {
    let mut rest = line;
    while let [0 | 0x1a, after @ ..] | [0xef, 0xbb, 0xbf, after @ ..] = rest {
        rest = after;
    }
    line.len() - rest.len()
}

/// `="007"` is how exporters make a spreadsheet keep `007` as text.
pub(super) fn without_formula(cell: Cell, text: &[u8], unescaped: &[u8]) -> Cell {
    match cell_text(cell, text, unescaped) {
        b"=\"\"" => Cell::ABSENT,
        [b'=', b'"', inner @ .., b'"'] if !inner.contains(&b'"') => {
            Cell::new(cell.span().start + 2..cell.span().end - 1, Origin::Verbatim)
        }
        _ => cell,
    }
}

pub(super) fn cell_text<'a>(cell: Cell, text: &'a [u8], unescaped: &'a [u8]) -> &'a [u8] {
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
        Self { shape, grid, unescaped: Vec::new(), row_start: 0, has_debris: false }
    }

    /// Ends the record whose cells have been pushed. It is `terminated` if a line break follows it.
    #[inline(always)]
    pub fn end_row(&mut self, text: &[u8], raw: Range<usize>, line: u64, terminated: bool) {
        let cells = &self.grid.cells[self.row_start..];
        let is_ordinary = cells.len() == self.shape.width
            && cells
                .first()
                .is_some_and(|first| first.len() > 0 && matches!(text.get(first.span().start), Some(b'!'..0xef)));
        if is_ordinary || self.fit(text, raw.start, terminated) {
            self.grid.rows.push(Row { line, raw: raw.start as u32..raw.end as u32 });
            self.row_start = self.grid.cells.len();
        } else {
            self.grid.cells.truncate(self.row_start);
        }
    }

    /// Brings the record to the header's width, or says that it is blank.
    #[inline(never)]
    fn fit(&mut self, text: &[u8], start: usize, terminated: bool) -> bool {
        let (width, cells) = (self.shape.width, &mut self.grid.cells[self.row_start..]);
        self.has_debris |= debris(&text[start..]) > 0;
        if is_blank(cells, text, &self.unescaped) {
            return false;
        }
        let count = cells.len();
        if count > width && !is_blank(&cells[width..], text, &self.unescaped) {
            let reason =
                Diagnostic::new(Code::FieldCount, format!("the row has {count} fields where {width} are expected"))
                    .advise("a value may hold an unquoted delimiter, or check [read] delimiter, quote and header");
            self.grid.malformed.push((self.grid.rows.len(), reason));
        } else if count < width && !terminated {
            let cause =
                format!("the last row has {count} of {width} fields and no line break, so the file may be cut off");
            let reason = Diagnostic::new(Code::FieldCount, cause).advise("if it is a footer, set [read] skip_footer");
            self.grid.malformed.push((self.grid.rows.len(), reason));
        }
        for cell in cells.iter_mut().filter(|cell| count < width && cell.origin() == Origin::Plain) {
            *cell = Cell::new(cell.span(), Origin::Short);
        }
        self.grid.cells.resize(self.row_start + width, Cell::ABSENT);
        true
    }

    /// Of the record whose cells have been pushed.
    pub fn unwrap_formulas(&mut self, text: &[u8]) {
        for cell in self.grid.cells[self.row_start..].iter_mut().filter(|cell| cell.len() > 2) {
            *cell = without_formula(*cell, text, &self.unescaped);
        }
    }

    pub fn reject(&mut self, text: &[u8], raw: Range<usize>, line: u64, fault: Fault) {
        self.grid.cells.truncate(self.row_start);
        let (record, dialect, mut reason) = (&text[raw], &self.shape.dialect, fault.diagnostic());
        let count = |bytes: &[u8]| memchr::memmem::find_iter(record, bytes).count();
        if dialect.escape.is_none() && dialect.quote.is_some_and(|quote| count(&[b'\\', quote]) > 0) {
            reason = reason.suggest("escape", "\\");
        } else if dialect.delimiter == b"\t" && count(b"\t") + 1 == self.shape.width {
            reason = reason.suggest("quote", "");
        }
        self.grid.reject(line, reason, record);
    }

    pub fn finish(mut self, mut text: Vec<u8>) -> Grid {
        text.append(&mut self.unescaped);
        Grid { text, ..self.grid }
    }
}
