//! What the workbook library does not tell about an ods file: its merged ranges, and its size before it is built.

use std::io::{self, BufRead};

use calamine::Dimensions;

#[derive(Default)]
pub(super) struct Outline {
    /// The rows and columns up to the last value. A few bytes can repeat a value over millions of them.
    rows: u32,
    columns: u32,
    pub merged: Vec<Dimensions>,
}

impl Outline {
    pub fn cells(&self) -> u64 {
        u64::from(self.rows) * u64::from(self.columns)
    }
}

/// One outline for each sheet of `content.xml`.
pub(super) fn outlines(mut content: impl BufRead) -> io::Result<Vec<Outline>> {
    let (mut sheets, mut piece) = (Vec::<Outline>::new(), Vec::new());
    let (mut rows, mut column) = (0..0u32, 0u32);
    // XML has no `<` inside a tag or in text, so each piece starts with a tag.
    while content.read_until(b'<', &mut piece)? > 0 {
        let tag = String::from_utf8_lossy(&piece[..memchr::memchr(b'>', &piece).unwrap_or(0)]);
        match (tag.split([' ', '\t', '\r', '\n', '/']).next(), sheets.last_mut()) {
            (Some("table:table"), _) => {
                sheets.push(Outline::default());
                rows = 0..0;
            }
            (Some("table:table-row"), _) => {
                (rows, column) = (rows.end..rows.end.saturating_add(count(&tag, "number-rows-repeated")), 0);
            }
            (Some("table:table-cell" | "table:covered-table-cell"), Some(sheet)) => {
                let start = (rows.start, column);
                column = column.saturating_add(count(&tag, "number-columns-repeated"));
                if tag.contains("value") || tag.contains("formula") {
                    (sheet.rows, sheet.columns) = (rows.end, sheet.columns.max(column));
                }
                let last = |first: u32, span| first.saturating_add(count(&tag, span) - 1);
                let end = (last(start.0, "number-rows-spanned"), last(start.1, "number-columns-spanned"));
                sheet.merged.extend((end != start).then_some(Dimensions { start, end }));
            }
            _ => {}
        }
        piece.clear();
    }
    Ok(sheets)
}

/// An attribute that counts rows or columns, and is 1 when it is missing.
fn count(tag: &str, attribute: &str) -> u32 {
    let value = tag.split_once(attribute).and_then(|(_, rest)| rest.split(['"', '\'']).nth(1));
    value.map_or(1, |digits| digits.trim().parse().unwrap_or(u32::MAX)).max(1)
}
