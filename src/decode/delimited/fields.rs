//! Delimited text that is a value rather than a file.

use super::Dialect;
use super::forgiving::Records;
use super::rows::Fault;
use crate::decode::grid::Cell;

/// Splits with RFC 4180 quoting, and keeps its buffers from text to text.
pub struct Splitter {
    dialect: Dialect,
    cells: Vec<Cell>,
    unescaped: Vec<u8>,
}

/// One record's.
pub struct Fields<'a> {
    text: &'a str,
    unescaped: &'a str,
    cells: &'a [Cell],
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a str> + Clone {
        let Self { text, unescaped, cells } = *self;
        cells.iter().map(move |cell| {
            let span = cell.span();
            text.get(span.clone()).unwrap_or_else(|| &unescaped[span.start - text.len()..span.end - text.len()])
        })
    }
}

impl Splitter {
    pub fn new(delimiter: char) -> Self {
        let delimiter = delimiter.to_string().into_bytes();
        let dialect = Dialect { delimiter, quote: Some(b'"'), escape: None, skip_space: false };
        Self { dialect, cells: Vec::new(), unescaped: Vec::new() }
    }

    /// Visits each record that is not an empty line.
    #[inline]
    pub fn split(&mut self, text: &str, mut visit: impl FnMut(Fields) -> Result<(), String>) -> Result<(), String> {
        let mut records = Records::new(text.as_bytes(), 1, &self.dialect);
        loop {
            self.cells.clear();
            self.unescaped.clear();
            let Some(record) = records.next(&mut self.cells, &mut self.unescaped) else { return Ok(()) };
            match record.fault {
                Some(Fault::TextAfterQuote) => return Err("text follows a closing quote".into()),
                Some(_) => return Err("a quote opens and never closes".into()),
                None if record.raw.is_empty() => {}
                None => {
                    let unescaped = str::from_utf8(&self.unescaped).map_err(|error| error.to_string())?;
                    visit(Fields { text, unescaped, cells: &self.cells })?
                }
            }
        }
    }
}
