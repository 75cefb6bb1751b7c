//! Records that are arrays. Like the rows of a CSV file, they have their names in a header.

use std::ops::Range;
use std::sync::Arc;

use super::columns::json_cell;
use super::explain::explain;
use crate::decode::body::Body;
use crate::decode::feed::Feed;
use crate::decode::grid::{Cell, Grid, Row};
use crate::decode::head::{self, Head, HeadRow};
use crate::decode::header::Layout;
use crate::decode::sift::{Judge, Sifter};
use crate::decode::{Format, Result, limits};
use crate::diagnostic::{Code, Diagnostic};
use crate::values::counted;
use crate::values::json::{self, Error, Scanner};

/// Appends the cells of an array. They point into `text`, or into `own`, which will follow `text`.
fn split(text: &[u8], record: Range<usize>, own: &mut Vec<u8>, cells: &mut Vec<Cell>) -> json::Result<()> {
    let mut scanner = Scanner::new(&text[..record.end], record.start);
    scanner.array(|value| json_cell(text, &value, own, Some(text.len())).map(|cell| cells.push(cell)))?;
    if scanner.peek().is_ok() { Err(Error::Unexpected(scanner.at)) } else { Ok(()) }
}

/// Whether a record is a row of values, and not a list of records.
pub(super) fn is_row(record: &[u8]) -> bool {
    record.trim_ascii_start().strip_prefix(b"[").is_some_and(|rest| !rest.trim_ascii_start().starts_with(b"{"))
}

/// What makes tables of the records, and how many of the first ones are no data.
pub(super) fn header(text: &[u8], records: &[(u64, Range<usize>)], feed: &mut Feed) -> Result<(Sifter, usize)> {
    let (mut rows, mut own) = (Vec::new(), Vec::new());
    for (number, (line, record)) in (1..).zip(records) {
        let mut cells = Vec::new();
        match split(text, record.clone(), &mut own, &mut cells) {
            Err(error) if rows.is_empty() => return Err(explain(error, &text[..record.end]).at_line(*line).into()),
            Ok(()) if cells.iter().any(|cell| cell.len() > 0) => {
                limits::check_columns(cells.len())?;
                rows.push(HeadRow { number, cells, raw: 0..0 });
            }
            _ => {}
        }
        if head::has_enough(&feed.options().header, &rows) {
            break;
        }
    }
    let options = feed.options().clone();
    let head = Arc::new(Head::new([text, &own].concat(), rows, &options.rules.spelling));
    let sifter = Sifter { names: Arc::default(), margin: 0, judge: None, format: Format::Json, options };
    if head.rows.is_empty() {
        return Ok((sifter, 0));
    }
    let layout = Layout::find(&head, false, feed)?;
    let longest = |rows: &mut dyn Iterator<Item = &HeadRow>| rows.map(|row| row.cells.len()).max();
    let width = longest(&mut layout.header.iter().map(|row| &head.rows[*row])).or(longest(&mut head.rows.iter()));
    let heading = layout.heading(&head, width.unwrap_or(0), feed, |row, column| head.cell(row, column))?;
    let above = layout.header.last().map_or(0, |row| head.rows[*row].number as usize);
    let first_line = records.get(above).map_or(0, |(line, _)| *line);
    let judge = Judge::new(Body::new(&head, layout.data), heading.names.len(), heading.cells, first_line, None);
    Ok((Sifter { names: Arc::new(heading.names), judge: Some(judge), ..sifter }, above))
}

pub(super) fn grid(mut text: Vec<u8>, records: &[(u64, Range<usize>)], width: usize) -> Result<Grid> {
    let (mut grid, mut own) = (Grid { width, ..Grid::default() }, Vec::new());
    for (line, raw) in records {
        let (start, record) = (grid.cells.len(), &text[raw.clone()]);
        let result = split(&text, raw.clone(), &mut own, &mut grid.cells);
        let cells = &grid.cells[start..];
        let fault = match result {
            Err(Error::TooDeep) => return Err(explain(Error::TooDeep, record).at_line(*line).into()),
            Err(error) if record.trim_ascii_start().starts_with(b"[") => explain(error, &text[..raw.end]),
            Err(_) => Diagnostic::new(Code::InvalidJson, "the record is not an array like those before it"),
            Ok(()) if cells.is_empty() => continue,
            Ok(()) if cells.iter().skip(width).any(|cell| cell.len() > 0) => {
                let (found, named) = (counted(cells.len(), "value"), counted(width, "column"));
                Diagnostic::new(Code::FieldCount, format!("the array has {found} for {named}"))
            }
            Ok(()) => {
                grid.cells.resize(start + width, Cell::ABSENT);
                grid.rows.push(Row { line: *line, raw: raw.start as u32..raw.end as u32 });
                continue;
            }
        };
        grid.cells.truncate(start);
        grid.reject(*line, fault, record);
    }
    text.append(&mut own);
    Ok(Grid { text, ..grid })
}
