//! Copies ranges of rows from workbooks into a new one.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use calamine::{DataRef, Reader, Xlsx, XlsxCellReader};

use super::xlsx::{Cell, Sheet, Style};
use super::{Encoder, Splice, invalid, position};

type Book = Xlsx<BufReader<File>>;

pub(super) fn count_rows(path: &Path) -> io::Result<u64> {
    check_untouched(path)?;
    let mut book = open(path)?;
    let mut rows = Rows::new(&mut book)?;
    while rows.read()?.is_some() {}
    Ok(rows.next)
}

pub(super) fn splice(splice: &Splice, out: File) -> io::Result<()> {
    let paths = [splice.old, splice.new.unwrap_or(splice.old)];
    let names = splice.names(&Rows::new(&mut open(splice.old)?)?.names);
    let known: Vec<_> = splice.schema.fields().iter().map(|field| field.name().clone()).collect();
    let wide = DataType::Timestamp(TimeUnit::Microsecond, None);
    let kind = |name| position(&known, name).map_or(&wide, |at| splice.schema.field(at).data_type()).clone();
    let schema = Schema::new(names.iter().map(|name| Field::new(name, kind(name), true)).collect::<Vec<_>>());

    let mut sheet = Box::new(Sheet::new(out, &schema, splice.scratch)?);
    let mut segments = splice.segments.iter().peekable();
    // A workbook is read forwards, so a segment that lies behind opens it again.
    while segments.peek().is_some() {
        let (mut old_book, mut new_book) = (open(paths[0])?, open(paths[1])?);
        let mut readers = [Rows::new(&mut old_book)?, Rows::new(&mut new_book)?];
        while let Some(segment) = segments.next_if(|next| readers[usize::from(next.is_new)].next <= next.rows.start) {
            let rows = &mut readers[usize::from(segment.is_new)];
            let positions: Vec<_> = names.iter().map(|name| position(&rows.names, name)).collect();
            while rows.next < segment.rows.end {
                let row = rows.read()?.ok_or_else(|| invalid("it ends early"))?;
                if rows.next > segment.rows.start {
                    let values = positions.iter().map(|at| at.and_then(|at| row.get(at)).unwrap_or(&DataRef::Empty));
                    sheet.add_row(values.zip(schema.fields()).map(|(value, field)| cell(value, field)))?;
                }
            }
        }
    }
    sheet.finish()
}

/// Someone who saved the workbook may have sorted its rows or added to it. Excel then keeps its text in a table of
/// shared strings, and other programs date the archive's members. We do neither.
fn check_untouched(path: &Path) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(File::open(path)?).map_err(invalid)?;
    let is_dated = archive.by_index_raw(0).map_err(invalid)?.last_modified().is_some_and(|time| time.year() > 1980);
    if is_dated || archive.index_for_name("xl/sharedStrings.xml").is_some() {
        return Err(invalid("another program has saved it since it was written"));
    }
    Ok(())
}

fn open(path: &Path) -> io::Result<Book> {
    Xlsx::new(BufReader::new(File::open(path)?)).map_err(invalid)
}

fn cell(value: &DataRef, field: &Field) -> Cell {
    let style = Style::of(field.data_type());
    match value {
        DataRef::String(text) => Cell::Text(text.clone()),
        DataRef::Bool(value) => Cell::Bool(*value),
        DataRef::Float(value) if style == Style::Whole && value.fract() == 0.0 => Cell::Number(*value, style),
        DataRef::Float(value) => Cell::Number(*value, Style::General),
        DataRef::DateTime(moment) => {
            let days = moment.as_f64();
            let style = match style {
                _ if moment.is_duration() => Style::Duration,
                _ if days < 1.0 => Style::Time,
                Style::Date if days.fract() == 0.0 => style,
                _ => Style::Timestamp,
            };
            Cell::Number(days, style)
        }
        _ => Cell::Empty,
    }
}

/// A sheet's rows below its header, read forwards. Each has at least one cell.
struct Rows<'a> {
    cells: XlsxCellReader<'a, BufReader<File>>,
    ahead: Option<calamine::Cell<DataRef<'a>>>,
    names: Vec<String>,
    next: u64,
}

impl<'a> Rows<'a> {
    fn new(book: &'a mut Book) -> io::Result<Self> {
        let name = book.sheet_names().into_iter().next().unwrap_or_default();
        let mut cells = book.worksheet_cells_reader(&name).map_err(invalid)?;
        let mut rows = Self { ahead: cells.next_cell().map_err(invalid)?, cells, names: Vec::new(), next: 0 };
        let name = |value| if let DataRef::String(name) = value { name } else { String::new() };
        rows.names = rows.read()?.unwrap_or_default().into_iter().map(name).collect();
        rows.next = 0;
        Ok(rows)
    }

    fn read(&mut self) -> io::Result<Option<Vec<DataRef<'a>>>> {
        let Some(number) = self.ahead.as_ref().map(|cell| cell.get_position().0) else { return Ok(None) };
        let mut row = Vec::new();
        while let Some(cell) = self.ahead.take_if(|cell| cell.get_position().0 == number) {
            row.resize(cell.get_position().1.min(u16::MAX.into()) as usize, DataRef::Empty);
            row.push(cell.get_value().clone());
            self.ahead = self.cells.next_cell().map_err(invalid)?;
        }
        self.next += 1;
        Ok(Some(row))
    }
}
