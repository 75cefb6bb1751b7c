//! JSON objects into columns of cells.

use std::borrow::Cow;

use foldhash::HashMap;

use super::non_finite::is_infinity;
use crate::decode::grid::{Cell, Grid};
use crate::schema::{Origin, UniqueNames};
use crate::values::json::{Kind, Result, Scanner, Value, push_string};

/// A cell for a value of `text`. With `shared`, the length of the text that `own` will follow, it points into that
/// text where it can. Without, every value is copied to `own`.
#[inline(always)]
pub(in crate::decode) fn json_cell(
    text: &[u8],
    value: &Value,
    own: &mut Vec<u8>,
    shared: Option<usize>,
) -> Result<Cell> {
    let (span, origin) = match value.kind {
        Kind::Null => return Ok(Cell::ABSENT),
        Kind::Scalar => (value.span.clone(), Origin::Typed),
        Kind::Nested => (value.span.clone(), Origin::Nested),
        Kind::String { escaped: false } => (value.span.start + 1..value.span.end - 1, Origin::String),
        Kind::String { escaped: true } => {
            let string = value.string(text)?;
            let origin = if is_infinity(&text[value.span.clone()]) { Origin::Typed } else { Origin::String };
            return Ok(Cell::append(own, shared.unwrap_or(0), origin, |own| own.extend_from_slice(&string)));
        }
    };
    Ok(if shared.is_some() {
        Cell::new(span, origin)
    } else {
        Cell::append(own, 0, origin, |own| own.extend_from_slice(&text[span]))
    })
}

struct KeyColumn {
    name: String,
    /// Shorter than the table where its last rows lack the key.
    cells: Vec<Cell>,
    /// The key as it is usually written, with its quotes and colon; and its first 16 bytes, with their mask.
    lead: Vec<u8>,
    short_lead: (u128, u128),
}

impl KeyColumn {
    fn new(name: &str, capacity: usize) -> Self {
        let mut lead = Vec::new();
        push_string(name.as_bytes(), &mut lead);
        lead.push(b':');
        let bytes =
            |byte: fn(&u8) -> u8| u128::from_le_bytes(std::array::from_fn(|index| lead.get(index).map_or(0, byte)));
        Self {
            name: name.to_owned(),
            cells: Vec::with_capacity(capacity),
            short_lead: (bytes(|byte| *byte), bytes(|_| 0xff)),
            lead,
        }
    }

    #[inline(always)]
    fn starts(&self, text: &[u8]) -> bool {
        match text.first_chunk() {
            Some(block) if self.lead.len() <= 16 => {
                u128::from_le_bytes(*block) & self.short_lead.1 == self.short_lead.0
            }
            _ => text.starts_with(&self.lead),
        }
    }
}

#[derive(Default)]
pub(in crate::decode) struct ObjectColumns {
    columns: Vec<KeyColumn>,
    by_key: HashMap<String, usize>,
    /// How often each key has come again in this row.
    repeats: HashMap<String, usize>,
    rows: usize,
    expected_rows: usize,
    own_text: Vec<u8>,
    /// Set for a file's records, whose keys are column names and whose text is kept.
    shared: Option<usize>,
}

impl ObjectColumns {
    pub fn records(text_length: usize, expected_rows: usize) -> Self {
        Self { shared: Some(text_length), expected_rows, ..Self::default() }
    }

    pub fn nested() -> Self {
        Self::default()
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn push_absent(&mut self) {
        self.rows += 1;
    }

    /// Adds the object that is all that the scanner has left, or nothing if it is not valid.
    pub fn push(&mut self, scanner: &mut Scanner) -> Result<()> {
        let (text, width) = (scanner.text, self.columns.len());
        let mut next = 0;
        self.repeats.clear();
        let read = scanner.sequence(b'{', b'}', |scanner| {
            scanner.peek()?;
            // Records mostly repeat the keys of the one before, in the same order.
            match self
                .columns
                .get(next)
                .filter(|column| column.cells.len() == self.rows && column.starts(&text[scanner.at..]))
            {
                Some(column) => scanner.at += column.lead.len(),
                None => next = self.column_for(&scanner.key()?.string(text)?, next),
            }
            let cell = json_cell(text, &scanner.value()?, &mut self.own_text, self.shared)?;
            if let Some(column) = self.columns.get_mut(next) {
                column.cells.push(cell);
            }
            next += 1;
            Ok(())
        });
        let result = read.and_then(|()| scanner.finish());
        if result.is_ok() {
            self.rows += 1;
        } else {
            self.columns.truncate(width);
            self.by_key.retain(|_, index| *index < width);
            self.columns.iter_mut().for_each(|column| column.cells.truncate(self.rows));
        }
        result
    }

    /// The key's column, filled up to this row. A key that comes again in one object gets `_1`, `_2`.
    #[inline(never)]
    fn column_for(&mut self, key: &[u8], position: usize) -> usize {
        if self.columns.len() > crate::decode::limits::COLUMNS {
            return usize::MAX - 1;
        }
        let mut base = String::from_utf8_lossy(key);
        if self.shared.is_some() {
            base = if base.trim().is_empty() { format!("col{}", position + 1) } else { base.trim().to_owned() }.into();
        }
        let mut name = Cow::Borrowed(&*base);
        loop {
            let index = self.by_key.get(&*name).copied().unwrap_or_else(|| {
                self.by_key.insert(name.to_string(), self.columns.len());
                let capacity = if self.columns.len() < 64 { self.expected_rows } else { 0 };
                self.columns.push(KeyColumn::new(&name, capacity));
                self.columns.len() - 1
            });
            if self.columns[index].cells.len() <= self.rows {
                self.columns[index].cells.resize(self.rows, Cell::ABSENT);
                return index;
            }
            let repeats = self.repeats.entry(base.to_string()).or_default();
            *repeats += 1;
            name = format!("{base}_{repeats}").into();
        }
    }

    /// The names, and a grid that lacks only its rows' places.
    pub fn finish(mut self, mut text: Vec<u8>) -> (Vec<String>, Grid) {
        text.append(&mut self.own_text);
        let mut cells = Vec::with_capacity(self.rows * self.columns.len());
        for (index, column) in self.columns.iter().enumerate() {
            cells.extend_from_slice(&column.cells);
            cells.resize((index + 1) * self.rows, Cell::ABSENT);
        }
        let grid = Grid { text, cells, width: self.columns.len(), column_length: Some(self.rows), ..Grid::default() };
        let names = self.columns.iter().map(|column| column.name.as_str());
        (if self.shared.is_some() { UniqueNames::for_header(names) } else { names.map(str::to_owned).collect() }, grid)
    }
}
