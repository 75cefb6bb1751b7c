//! The tables of an HTML page, with each cell's text as a browser shows it.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

use super::sheets::{Budget, Content, Position, Sheet, TooLarge};
use crate::decode::limits::XML_DEPTH;

/// Enough of what stands outside the tables to tell what kind of page it is.
const PROSE_BYTES: usize = 4096;
/// The HTML standard cuts larger spans to these.
const MOST_COLUMN_SPAN: u32 = 1000;
const MOST_ROW_SPAN: u32 = 65_534;
/// Keeps a footnote's number from joining the number before it.
const RAISED: char = '^';

#[derive(Debug, PartialEq)]
pub enum Fault {
    CutOff,
    TooDeep,
    TooLarge(TooLarge),
}

#[derive(Default)]
pub struct Page {
    /// In the order in which they end.
    pub tables: Vec<Table>,
    /// Its title, and the start of its text outside the cells.
    pub prose: String,
    pub asks_for_password: bool,
}

#[derive(Default)]
pub struct Table {
    pub sheet: Sheet,
    /// The rows with a value, and those with several.
    pub rows: usize,
    pub full_rows: usize,
    /// The most values that a row has.
    pub width: usize,
    /// It starts with a row of `th` cells, perhaps below titles.
    pub has_heading: bool,
    /// It has a text field or a button, or a table of several rows in a cell.
    pub is_layout: bool,
}

#[derive(Default)]
struct OpenTable {
    table: Table,
    /// The next cell's place, unless a cell from above spans it.
    next: Position,
    in_row: bool,
    /// The values in this row, and how many of them are headings.
    filled: (usize, usize),
    in_head: bool,
    /// By column, the first row that no cell from above spans.
    free_from: Vec<u32>,
    cell: Option<OpenCell>,
    in_foot: bool,
    /// The rows of the `tfoot`, which is shown last wherever it is written.
    foot: std::ops::Range<u32>,
}

struct OpenCell {
    position: Position,
    content: Content,
    is_heading: bool,
    is_spanning: bool,
    /// The name of an element in it that is not displayed, and how many of that name are open.
    hidden: Option<(Vec<u8>, usize)>,
    text: String,
    /// What goes before the next word.
    gap: String,
}

#[derive(Default)]
struct Reader {
    page: Page,
    open: Vec<OpenTable>,
    budget: Budget,
    /// Inside a script or the like, whose text is not shown.
    is_hidden: bool,
}

pub fn read(text: &str) -> Result<Page, Fault> {
    let (mut reader, mut emitter) = (Reader::default(), DefaultEmitter::default());
    emitter.naively_switch_states(true);
    for Ok(token) in Tokenizer::new_with_emitter(text, emitter) {
        match token {
            Token::StartTag(tag) => reader.start(&tag)?,
            Token::EndTag(tag) => reader.end(&tag.name),
            Token::String(text) if !reader.is_hidden => reader.add_text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    if reader.open.is_empty() { Ok(reader.page) } else { Err(Fault::CutOff) }
}

fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value).trim().to_lowercase())
}

fn style(tag: &StartTag<()>) -> String {
    attribute(tag, "style").unwrap_or_default().replace([' ', '"', '\'', '\\'], "")
}

/// The links to a grid's other pages.
fn is_pager(table: &Table) -> bool {
    table.width > 1
        && table.sheet.cells().all(|(.., text)| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'))
}

fn is_block(name: &[u8]) -> bool {
    matches!(name, b"p" | b"div" | b"li" | b"hr" | [b'h', b'1'..=b'6'])
}

impl Reader {
    fn start(&mut self, tag: &StartTag<()>) -> Result<(), Fault> {
        let name = &tag.name[..];
        if name == b"table" {
            // Outside a cell, a new table ends the one before it.
            if self.open.last().is_some_and(|open| open.cell.is_none()) {
                self.end_table();
            }
            self.budget.spend(Budget::SHEET).map_err(Fault::TooLarge)?;
            self.open.push(OpenTable::default());
            return if self.open.len() > XML_DEPTH { Err(Fault::TooDeep) } else { Ok(()) };
        }
        self.is_hidden = matches!(name, b"script" | b"style" | b"iframe" | b"noscript" | b"noembed");
        let kind = (name == b"input").then(|| attribute(tag, "type").unwrap_or("text".into()));
        self.page.asks_for_password |= kind.as_deref() == Some("password");
        let Some(open) = self.open.last_mut() else { return Ok(()) };
        open.table.is_layout |= matches!(kind.as_deref(), Some("text" | "email" | "submit"));
        match (name, &mut open.cell) {
            (b"td" | b"th", _) => open.start_cell(tag, &mut self.budget).map_err(Fault::TooLarge)?,
            (b"tr", _) => {
                open.end_row();
                open.in_row = true;
                self.budget.spend(1).map_err(Fault::TooLarge)?;
            }
            (b"thead" | b"tbody" | b"tfoot", _) => {
                open.end_section();
                (open.in_head, open.in_foot) = (name == b"thead", name == b"tfoot");
                if open.in_foot {
                    open.foot = open.next.0..open.next.0;
                }
            }
            (_, Some(OpenCell { hidden: Some((hidden, count)), .. })) => *count += usize::from(hidden == name),
            (b"span" | b"div" | b"a" | b"font" | b"p", Some(cell)) if style(tag).contains("display:none") => {
                cell.hidden = Some((name.to_vec(), 1));
            }
            (b"sup", Some(cell)) if cell.gap.is_empty() && cell.text.ends_with(|last: char| last.is_ascii_digit()) => {
                cell.gap.push(RAISED);
            }
            (b"br", Some(cell)) => {
                cell.gap.truncate(cell.gap.trim_end_matches(' ').len());
                cell.gap.push('\n');
            }
            (_, Some(cell)) if is_block(name) => cell.gap = "\n".into(),
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, name: &[u8]) {
        self.is_hidden = false;
        let Some(open) = self.open.last_mut() else { return };
        match (name, &mut open.cell) {
            (b"td" | b"th", _) => open.end_cell(),
            (b"tr", _) => open.end_row(),
            (b"thead" | b"tbody" | b"tfoot", _) => open.end_section(),
            (b"table", _) => self.end_table(),
            // Browsers forgive a missing end tag, and the end of the page shows that nothing is cut off.
            (b"body" | b"html", None) => (0..self.open.len()).for_each(|_| self.end_table()),
            (_, Some(cell)) if cell.hidden.is_some() => {
                cell.hidden.iter_mut().for_each(|(hidden, count)| *count -= usize::from(hidden == name));
                cell.hidden.take_if(|(_, count)| *count == 0);
            }
            (_, Some(cell)) if is_block(name) => cell.gap = "\n".into(),
            _ => {}
        }
    }

    fn add_text(&mut self, text: &str) {
        match self.open.last_mut().and_then(|open| open.cell.as_mut()) {
            Some(cell) => cell.add_text(text),
            None if self.page.prose.len() < PROSE_BYTES && !text.trim().is_empty() => {
                self.page.prose.extend(text.trim().chars().take(PROSE_BYTES).chain([' ']));
            }
            None => {}
        }
    }

    fn end_table(&mut self) {
        let Some(table) = self.open.pop().map(OpenTable::finish) else { return };
        match self.open.last_mut() {
            Some(outer) if table.full_rows > 1 || table.has_heading || table.is_layout => outer.table.is_layout = true,
            Some(OpenTable { cell: Some(cell), .. }) if cell.is_spanning && is_pager(&table) => return,
            // A small table inside a cell only arranges that cell's text.
            Some(OpenTable { cell: Some(cell), .. }) => {
                return table
                    .sheet
                    .cells()
                    .flat_map(|(.., text)| [" ", text, " "])
                    .for_each(|part| cell.add_text(part));
            }
            _ => {}
        }
        self.page.tables.push(table);
    }
}

impl OpenTable {
    fn start_cell(&mut self, tag: &StartTag<()>, budget: &mut Budget) -> Result<(), TooLarge> {
        self.end_cell();
        self.in_row = true;
        let (row, first) = self.next;
        let spanned = self.free_from.iter().skip(first as usize).take_while(|free| **free > row).count();
        let column = first + spanned as u32;
        let span =
            |name| attribute(tag, name)?.split(|digit: char| !digit.is_ascii_digit()).next()?.parse::<u32>().ok();
        let width = span("colspan").unwrap_or(1).clamp(1, MOST_COLUMN_SPAN);
        // 0 spans the rest of the section.
        let height = span("rowspan").map_or(1, |rows| if rows == 0 { MOST_ROW_SPAN } else { rows.min(MOST_ROW_SPAN) });
        budget.spend(spanned as u64)?;
        budget.place(column, width)?;
        self.next.1 = column + width;
        if height > 1 {
            self.free_from.resize(self.free_from.len().max(self.next.1 as usize), 0);
            self.free_from[column as usize..self.next.1 as usize].fill(row + height);
        }
        if width > 1 || height > 1 {
            self.table.sheet.merged.push(((row, column), (row + height - 1, self.next.1 - 1)));
        }
        // The two ways in which a page tells Excel that a cell is text.
        let is_text = style(tag).contains("mso-number-format:@") || attribute(tag, "x:str").is_some();
        self.cell = Some(OpenCell {
            position: (row, column),
            content: if is_text { Content::String } else { Content::Plain },
            is_heading: self.in_head || &tag.name[..] == b"th",
            is_spanning: width > 1,
            hidden: None,
            text: String::new(),
            gap: String::new(),
        });
        Ok(())
    }

    fn end_cell(&mut self) {
        if let Some(cell) = self.cell.take().filter(|cell| !cell.text.is_empty()) {
            self.table.sheet.push(cell.position, cell.content, &cell.text);
            self.filled = (self.filled.0 + 1, self.filled.1 + usize::from(cell.is_heading));
        }
    }

    fn end_row(&mut self) {
        self.end_cell();
        if !std::mem::take(&mut self.in_row) {
            return;
        }
        let ((filled, headings), table) = (std::mem::take(&mut self.filled), &mut self.table);
        if table.full_rows == 0 && filled > 0 && (filled > 1 || table.rows == 0) {
            table.has_heading = headings == filled;
        }
        table.rows += usize::from(filled > 0);
        table.full_rows += usize::from(filled > 1);
        table.width = table.width.max(filled);
        self.next = (self.next.0 + 1, 0);
    }

    fn end_section(&mut self) {
        self.end_row();
        self.free_from.clear();
        if self.in_foot {
            self.foot.end = self.next.0;
        }
        (self.in_head, self.in_foot) = (false, false);
    }

    fn finish(mut self) -> Table {
        self.end_section();
        if !self.foot.is_empty() && self.foot.end < self.next.0 {
            self.table.sheet.move_to_end(self.foot, self.next.0);
        }
        self.table
    }
}

impl OpenCell {
    /// White space is one space between words, and nothing at the ends. Reports fill empty cells with `&nbsp;`.
    fn add_text(&mut self, text: &str) {
        for letter in text.chars().filter(|_| self.hidden.is_none()) {
            match letter {
                '\u{a0}' => self.gap.push(' '),
                ' ' | '\t' | '\r' | '\n' | '\x0c' => self.gap.extend(self.gap.is_empty().then_some(' ')),
                _ => {
                    if !self.text.is_empty() && (letter.is_ascii_digit() || !self.gap.starts_with(RAISED)) {
                        self.text.push_str(&self.gap);
                    }
                    self.gap.clear();
                    self.text.push(letter);
                }
            }
        }
    }
}
