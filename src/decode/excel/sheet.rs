//! One sheet: its header, then its rows in batches.

use std::ops::ControlFlow;
use std::sync::Arc;

use calamine::Dimensions;

use super::cells::{Kind, Value, reference};
use super::workbook::Workbook;
use crate::decode::feed::Feed;
use crate::decode::footer::{self, Place};
use crate::decode::grid::{Cell, Grid, Row};
use crate::decode::header::{self, Head, HeadRow, Layout};
use crate::decode::totals::TOTAL_ROWS;
use crate::decode::{Result, limits, unreadable};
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
    let head = read_head(workbook, sheet, columns, feed)?;
    if head.rows.is_empty() {
        return Ok(false);
    }
    let layout = head.layout(true, feed)?;
    let has_gap = layout.header.iter().any(|row| head.filled(*row) < head.widest(*row));
    let merged = if has_gap { workbook.merged_ranges(sheet)? } else { Vec::new() };
    let header = MergedHeader::new(&head, &layout, merged, columns);
    if range.is_none() {
        columns.count = if layout.header.is_empty() { widest_row(workbook, sheet)? } else { header.width() };
    }
    let names = Arc::new(head.names(&layout, columns.count, feed, |row, column| header.cell(row, column))?);
    let header_end = layout.header.last().map_or(0, |row| head.rows[*row].number);

    let mut rows = Rows::new(feed, names, columns.count);
    let (mut errors, mut outside) = (Tally::default(), Tally::default());
    workbook.each_cell(sheet, |position, value| {
        match columns.index(position.1) {
            _ if u64::from(position.0) < header_end => {}
            Some(_) if value.kind == Kind::Error => errors.add(position),
            _ if value.is_empty() => {}
            Some(index) => rows.set(u64::from(position.0) + 1, index, value)?,
            None if range.is_none() => outside.add(position),
            None => {}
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
    let mut head = Head { text: Vec::new(), rows: Vec::new() };
    workbook.each_cell(sheet, |(row, column), value| {
        let Some(index) = columns.index(column).filter(|_| !value.is_empty()) else {
            return Ok(ControlFlow::Continue(()));
        };
        let cell = value.cell(&mut head.text);
        if head.text[cell.span()].trim_ascii().is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        let number = u64::from(row) + 1;
        if head.rows.last().is_none_or(|last| last.number != number) {
            if header::has_enough(&feed.options().header, &head.rows) || head.text.len() > limits::RECORD_BYTES {
                return Ok(ControlFlow::Break(()));
            }
            head.rows.push(HeadRow { number, cells: Vec::new() });
        }
        if let Some(last) = head.rows.last_mut() {
            last.cells.resize(last.cells.len().max(index + 1), Cell::ABSENT);
            last.cells[index] = cell;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(head)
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
    names: Arc<Vec<String>>,
    grid: Grid,
    batch_rows: usize,
    footer_rows: usize,
    first: bool,
    /// Where the last row starts in the grid's text.
    row_start: usize,
}

impl<'a, 'b> Rows<'a, 'b> {
    fn new(feed: &'a mut Feed<'b>, names: Arc<Vec<String>>, width: usize) -> Self {
        let (batch_rows, footer_rows) = (feed.batch_rows(width), feed.options().footer.rows() + 1 + TOTAL_ROWS);
        Self {
            feed,
            names,
            grid: Grid { width, ..Grid::default() },
            batch_rows,
            footer_rows,
            first: true,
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

    fn push_all_but_the_footer(&mut self) -> Result<()> {
        let (full, kept) = (&mut self.grid, self.footer_rows);
        let mut rest = Grid { width: full.width, rows: full.rows.split_off(full.rows.len() - kept), ..Grid::default() };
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
        let (names, options, place) =
            (self.names.clone(), self.feed.options().clone(), Place { first: self.first, last });
        self.first = false;
        self.feed.push(grid.text.len() + 8 * grid.cells.len(), move || [footer::table(grid, names, place, &options)])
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
