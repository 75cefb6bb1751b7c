//! One sheet: its header, then its rows in batches.

use std::ops::ControlFlow;
use std::sync::Arc;

use calamine::Dimensions;

use super::cells::{Kind, Value, reference};
use super::workbook::Workbook;
use crate::decode::body::Body;
use crate::decode::feed::Feed;
use crate::decode::grid::{Cell, Grid, Place, Row};
use crate::decode::head::{self, Head, HeadRow};
use crate::decode::header::Layout;
use crate::decode::labels::{self, TotalFilter};
use crate::decode::sift::{Judge, Sifter, TAIL_ROWS};
use crate::decode::{Format, Result, limits, unreadable};
use crate::diagnostic::{Code, Diagnostic};
use crate::values::counted;

/// The sheet's columns that are read, from `first` on.
#[derive(Clone, Copy)]
struct Columns {
    first: usize,
    count: usize,
}

impl Columns {
    fn index(self, column: u32) -> Option<usize> {
        (column as usize).checked_sub(self.first).filter(|index| *index < self.count)
    }
}

pub(super) fn has_cells(workbook: &mut Workbook, sheet: &str) -> Result<bool> {
    let mut found = false;
    workbook.each_cell(sheet, |_, value| {
        found = !value.is_empty();
        Ok(if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(found)
}

/// Says whether the sheet has anything in it.
pub(super) fn read(workbook: &mut Workbook, sheet: &str, feed: &mut Feed) -> Result<bool> {
    let range = &feed.options().range;
    let mut columns = range.as_ref().map_or(Columns { first: 0, count: limits::COLUMNS }, |range| Columns {
        first: *range.start(),
        count: range.clone().count(),
    });
    let head = Arc::new(read_head(workbook, sheet, columns, feed)?);
    if head.rows.is_empty() {
        return Ok(false);
    }
    let layout = Layout::find(&head, true, feed)?;
    let has_gap = layout.header.iter().any(|row| head.filled(*row) < head.widest(*row));
    let merged = if has_gap { workbook.merged_ranges(sheet)? } else { Vec::new() };
    let header = MergedHeader::new(&head, &layout, merged, columns);
    let body = Body::new(&head, layout.data);
    if range.is_none() && layout.header.is_empty() {
        columns.count = widest_row(workbook, sheet)?;
    } else if range.is_none() {
        // Columns without a name belong to the table as long as most of its rows fill them.
        let named = header.width();
        columns.count = (named..body.width()).take_while(|column| body.is_mostly_filled(*column)).count() + named;
    }
    let heading = layout.heading(&head, columns.count, feed, |row, column| header.cell(row, column))?;
    let header_end = layout.header.last().map_or(0, |row| head.rows[*row].number);
    let sifter = Sifter {
        names: Arc::new(heading.names),
        margin: if range.is_none() { heading.unnamed } else { 0 },
        judge: Some(Judge::new(body, columns.count, heading.cells, header_end + 1, None)),
        format: Format::Excel,
        options: feed.options().clone(),
    };

    let mut rows = Rows::new(feed, sifter, columns.count, header_end + 1);
    let (mut errors, mut outside) = (Tally::default(), Tally::default());
    workbook.each_cell(sheet, |position, value| {
        match columns.index(position.1) {
            _ if u64::from(position.0) < header_end => {}
            Some(_) if value.kind == Kind::Error => errors.add(position),
            _ if value.is_empty() => {}
            Some(index) => rows.set(u64::from(position.0) + 1, index, value)?,
            None if range.is_none() => outside.add(position),
            None => rows.look_beside(u64::from(position.0) + 1, value),
        }
        Ok(ControlFlow::Continue(()))
    })?;
    rows.finish()?;
    if let Some(cells) = errors.describe() {
        feed.warn(Diagnostic::new(
            Code::Sheet,
            format!("{cells} with an error or an uncalculated formula became null"),
        ));
    }
    if let Some(cells) = outside.describe() {
        feed.warn(
            Diagnostic::new(Code::Sheet, format!("left out {cells} right of the last header"))
                .advise("set [read] range to read more columns"),
        );
    }
    Ok(true)
}

fn read_head(workbook: &mut Workbook, sheet: &str, columns: Columns, feed: &Feed) -> Result<Head> {
    let (mut text, mut rows) = (Vec::new(), Vec::<HeadRow>::new());
    workbook.each_cell(sheet, |(row, column), value| {
        let Some(index) = columns.index(column).filter(|_| !value.text.trim_ascii().is_empty()) else {
            return Ok(ControlFlow::Continue(()));
        };
        let number = u64::from(row) + 1;
        if rows.last().is_none_or(|last| last.number != number) {
            if head::has_enough(&feed.options().header, &rows) || text.len() > limits::RECORD_BYTES {
                return Ok(ControlFlow::Break(()));
            }
            rows.push(HeadRow { number, cells: Vec::new(), raw: 0..0 });
        }
        if let Some(last) = rows.last_mut() {
            last.cells.resize(last.cells.len().max(index + 1), Cell::ABSENT);
            last.cells[index] = value.cell(&mut text);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    // A sheet has no short rows, only blank cells.
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    rows.iter_mut().for_each(|row| row.cells.resize(width, Cell::ABSENT));
    Ok(Head::new(text, rows, &feed.options().rules.spelling))
}

fn widest_row(workbook: &mut Workbook, sheet: &str) -> Result<usize> {
    let mut width = 0;
    workbook.each_cell(sheet, |(_, column), value| {
        width = width.max(if value.is_empty() { 0 } else { column as usize + 1 });
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(width)
}

/// The header's rows, in which each cell of a merged range has the range's text.
struct MergedHeader<'a> {
    head: &'a Head,
    layout: &'a Layout,
    merged: Vec<Dimensions>,
    first_column: usize,
}

impl<'a> MergedHeader<'a> {
    fn new(head: &'a Head, layout: &'a Layout, mut merged: Vec<Dimensions>, columns: Columns) -> Self {
        merged.retain(|range| {
            layout.header.iter().any(|row| range.contains(head.rows[*row].number as u32 - 1, range.start.1))
        });
        Self { head, layout, merged, first_column: columns.first }
    }

    fn cell(&self, row: usize, column: usize) -> &'a [u8] {
        let range = self
            .merged
            .iter()
            .find(|range| range.contains(self.head.rows[row].number as u32 - 1, (self.first_column + column) as u32));
        let corner = range.and_then(|range| {
            let row = self.head.rows.iter().position(|row| row.number == u64::from(range.start.0) + 1)?;
            Some((row, (range.start.1 as usize).checked_sub(self.first_column)?))
        });
        let (row, column) = corner.unwrap_or((row, column));
        self.head.cell(row, column)
    }

    fn width(&self) -> usize {
        let merged_end = self.merged.iter().map(|range| range.end.1 as usize + 1).max().unwrap_or(0);
        let is_named = |column: &usize| self.layout.header.iter().any(|row| !self.cell(*row, *column).is_empty());
        (0..self.head.widest(0).max(merged_end).min(limits::COLUMNS)).rfind(is_named).map_or(0, |column| column + 1)
    }
}

/// Collects cells into grids. Some rows are always kept back, so that the last one has the whole footer.
struct Rows<'a, 'b> {
    feed: &'a mut Feed<'b>,
    sifter: Arc<Sifter>,
    grid: Grid,
    batch_rows: usize,
    footer_rows: usize,
    place: Place,
    /// Where the last row starts in the grid's text.
    row_start: usize,
}

impl<'a, 'b> Rows<'a, 'b> {
    fn new(feed: &'a mut Feed<'b>, sifter: Sifter, width: usize, first_line: u64) -> Self {
        let (batch_rows, footer_rows) = (feed.batch_rows(width), feed.options().footer.rows() + 1 + TAIL_ROWS);
        Self {
            feed,
            sifter: Arc::new(sifter),
            grid: Grid { width, ..Grid::default() },
            batch_rows,
            footer_rows,
            place: Place { first: true, last: false, first_line },
            row_start: 0,
        }
    }

    fn set(&mut self, line: u64, index: usize, value: Value) -> Result<()> {
        if self.grid.rows.last().is_none_or(|row| row.line != line) {
            let is_full = self.grid.rows.len() >= self.batch_rows + self.footer_rows || self.grid.text.len() > 4 << 20;
            if is_full && self.grid.rows.len() > self.footer_rows {
                self.push_all_but_the_footer()?;
            }
            self.row_start = self.grid.text.len();
            self.grid.rows.push(Row { line, raw: 0..0 });
            self.grid.cells.resize(self.grid.cells.len() + self.grid.width, Cell::ABSENT);
        }
        let at = self.grid.cells.len() - self.grid.width + index;
        self.grid.cells[at] = value.cell(&mut self.grid.text);
        let held_back_too_much = self.grid.text.len() > 8 * limits::RECORD_BYTES;
        if self.grid.text.len() - self.row_start > limits::RECORD_BYTES || held_back_too_much {
            return Err(unreadable(Code::Limit, format!("row {line} is longer than 32 MiB, which is the limit"), ""));
        }
        Ok(())
    }

    /// Takes in a cell outside the range, where the label of a total may be.
    fn look_beside(&mut self, line: u64, value: Value) {
        let is_new = self.grid.labels_beside.last().is_none_or(|(last, _)| *last < line);
        if is_new && TotalFilter::get().passes(value.text) {
            self.grid.labels_beside.extend(labels::total(value.text).map(|label| (line, label)));
        }
    }

    fn push_all_but_the_footer(&mut self) -> Result<()> {
        let (full, kept) = (&mut self.grid, self.footer_rows);
        let mut rest = Grid { width: full.width, rows: full.rows.split_off(full.rows.len() - kept), ..Grid::default() };
        let in_full = full.labels_beside.partition_point(|(line, _)| *line < rest.rows[0].line);
        rest.labels_beside = full.labels_beside.split_off(in_full);
        for cell in full.cells.split_off(full.cells.len() - kept * full.width) {
            rest.cells.push(Cell::append(&mut rest.text, 0, cell.origin(), |text| {
                text.extend_from_slice(&full.text[cell.span()])
            }));
        }
        let full = std::mem::replace(full, rest);
        self.push(full, false)
    }

    fn finish(mut self) -> Result<()> {
        let grid = std::mem::take(&mut self.grid);
        self.push(grid, true)
    }

    fn push(&mut self, grid: Grid, last: bool) -> Result<()> {
        let (sifter, place) = (self.sifter.clone(), Place { last, ..self.place });
        self.place = Place { first: false, last, first_line: grid.rows.last().map_or(0, |row| row.line + 1) };
        self.feed.push(grid.text.len() + 8 * grid.cells.len(), move || [sifter.table(grid, place)])
    }
}

#[derive(Default)]
struct Tally {
    count: u64,
    first: Option<(u32, u32)>,
}

impl Tally {
    fn add(&mut self, position: (u32, u32)) {
        self.count += 1;
        self.first.get_or_insert(position);
    }

    fn describe(&self) -> Option<String> {
        self.first.map(|first| format!("{} (first at {})", counted(self.count, "cell"), reference(first)))
    }
}
