//! A JSON object's members as columns, for the parsers whose results are trees.

use crate::decode::limits::COLUMNS;
use crate::recipe::arguments::Arguments;
use crate::recipe::data::{Found, Frame, Value, Vector};
use crate::recipe::definition::{Kind, Slot};
use crate::recipe::json_path::not_json;
use crate::values::json::{self, Scanner};

/// Each member repeats the keys above it, so long ones would multiply the memory.
const NAME_BYTES: usize = 1024;

pub(super) fn depth_slot() -> Slot {
    Slot::new("depth", Kind::Number).optional()
}

pub(super) fn depth(args: &Arguments) -> Result<usize, String> {
    Ok(args.whole("depth")?.unwrap_or(usize::MAX))
}

#[derive(Default)]
pub(super) struct Spreader {
    pub found: Found,
    depth: usize,
    /// The name of the object under way.
    path: Vec<u8>,
    /// Members wait here until all of the text has proved valid, so that a bad row adds no columns.
    members: Vec<(usize, json::Value)>,
    names: Vec<u8>,
    is_too_large: bool,
}

impl Spreader {
    pub fn new(depth: usize) -> Self {
        Self { depth, ..Self::default() }
    }

    /// Sets `stem_key` and `stem_key_inner` for text that starts an object.
    pub fn spread(&mut self, row: usize, stem: &str, text: &str) -> Result<(), String> {
        self.path.clear();
        self.path.extend_from_slice(stem.as_bytes());
        self.members.clear();
        self.names.clear();
        let mut scanner = Scanner::new(text.as_bytes(), 0);
        let walked = self.walk(&mut scanner, self.depth);
        if std::mem::take(&mut self.is_too_large) {
            return Err(format!(
                "it passes the limit of {COLUMNS} columns, or of {NAME_BYTES} bytes in a column's name"
            ));
        }
        let malformed = |error| not_json(text, error);
        walked
            .and_then(|()| scanner.peek().map_or(Ok(()), |_| Err(json::Error::Unexpected(scanner.at))))
            .map_err(malformed)?;
        let (names, mut start) = (simdutf8::basic::from_utf8(&self.names).map_err(|error| error.to_string())?, 0);
        for (end, member) in &self.members {
            let name = &names[std::mem::replace(&mut start, *end)..*end];
            self.found.set_named(row, name, Value::from_json(text, member).map_err(malformed)?);
        }
        Ok(())
    }

    fn walk(&mut self, scanner: &mut Scanner, depth: usize) -> json::Result<()> {
        if self.path.len() > NAME_BYTES || self.members.len() >= COLUMNS {
            self.is_too_large = true;
            return Err(json::Error::TooDeep);
        }
        if depth == 0 || scanner.peek()? != b'{' {
            self.names.extend_from_slice(&self.path);
            self.members.push((self.names.len(), scanner.value()?));
            return Ok(());
        }
        let length = self.path.len();
        scanner.sequence(b'{', b'}', |scanner| {
            self.path.truncate(length);
            self.path.push(b'_');
            self.path.extend_from_slice(&scanner.key()?.string(scanner.text)?);
            self.walk(scanner, depth - 1)
        })
    }
}

/// Spreads the JSON object that `convert` makes of each text.
pub(super) fn spread_converted(
    frame: &mut Frame,
    values: &Vector,
    stem: &str,
    depth: usize,
    convert: impl Fn(&str) -> Result<String, String>,
) {
    let mut spreader = Spreader::new(depth);
    for (row, value) in values.iter().enumerate().filter(|(_, value)| !value.is_null()) {
        let object = value.as_str().ok_or_else(|| value.is_not("text")).and_then(&convert);
        if let Err(message) = object.and_then(|object| spreader.spread(row, stem, &object)) {
            frame.bad(row, message);
        }
    }
    frame.add_found(spreader.found);
}
