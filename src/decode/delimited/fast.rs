//! Reads regular text 64 bytes at a time: a one-byte delimiter, no escapes, and quotes only around whole fields.

use multiversion::multiversion;
use wide::u8x16;

use super::Dialect;
use super::forgiving::unescape;
use super::rows::{RowBuilder, without_formula};
use crate::decode::grid::Cell;
use crate::schema::Origin;

const BLOCK: usize = 64;

/// One bit for each byte of the block that is `byte`.
#[inline(always)]
fn positions(block: &[u8; BLOCK], byte: u8) -> u64 {
    let lanes = block.as_chunks::<16>().0.iter().enumerate();
    lanes.fold(0, |mask, (index, lane)| {
        mask | u64::from(u8x16::from_array(*lane).simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * index)
    })
}

/// Sets each bit that has an odd number of bits at or below it.
#[inline(always)]
fn running_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

/// Returns `false`, with `rows` in any state, if the text is not regular.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub(super) fn split(text: &[u8], first_line: u64, dialect: &Dialect, rows: &mut RowBuilder) -> bool {
    let &[delimiter] = &dialect.delimiter[..] else { return false };
    if dialect.skip_space || dialect.escape.is_some_and(|escape| memchr::memchr(escape, text).is_some()) {
        return false;
    }
    // UTF-8 never has this byte.
    let quote = dialect.quote.unwrap_or(0xff);
    let mut fields =
        Fields { text, quote, rows, start: 0, record_start: 0, line: first_line, lines_inside: 0, doubled: false };
    // What the last byte of the previous block was.
    let (mut was_inside, mut was_separator, mut was_closing) = (0u64, 1u64, 0u64);

    let (blocks, rest) = text.as_chunks::<BLOCK>();
    let mut last = [0; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let real = if index < blocks.len() { u64::MAX } else { (1 << rest.len()) - 1 };
        let quotes = positions(block, quote) & real;
        let breaks = positions(block, b'\n') | positions(block, b'\r');
        let delimiters = positions(block, delimiter) & real;
        let inside = if quotes == 0 { was_inside } else { running_parity(quotes) ^ was_inside };
        let separators = (delimiters | breaks) & !inside;
        let (opening, closing) = (quotes & inside, quotes & !inside);
        let (after_separator, after_closing) = (separators << 1 | was_separator, closing << 1 | was_closing);
        if opening & !(after_separator | after_closing) != 0 || after_closing & real & !(separators | opening) != 0 {
            return false;
        }
        (was_inside, was_separator, was_closing) = ((inside as i64 >> 63) as u64, separators >> 63, closing >> 63);

        // A field ends at a separator, and was quoted if a closing quote comes just before that.
        let (mut ends, mut events) = (separators, breaks | (opening & after_closing));
        loop {
            let event = events & events.wrapping_neg();
            let up_to_event = event ^ event.wrapping_sub(1);
            fields.end_fields(index * BLOCK, ends & up_to_event, after_closing);
            if event == 0 {
                break;
            }
            fields.rare(index * BLOCK + event.trailing_zeros() as usize, event & inside != 0);
            (ends, events) = (ends & !up_to_event, events ^ event);
        }
    }
    if was_inside == 0 && fields.record_start < text.len() {
        fields.end_fields(text.len(), 1, u64::from(text.ends_with(&[quote])));
        fields.rows.end_row(text, fields.record_start..text.len(), fields.line, false);
    }
    was_inside == 0 && !fields.rows.has_debris
}

struct Fields<'a, 'b> {
    text: &'a [u8],
    quote: u8,
    rows: &'a mut RowBuilder<'b>,
    start: usize,
    record_start: usize,
    line: u64,
    lines_inside: u64,
    /// The field has a doubled quote.
    doubled: bool,
}

impl Fields<'_, '_> {
    /// Ends a field at each bit of `ends`, counted from `offset`.
    #[inline(always)]
    fn end_fields(&mut self, offset: usize, mut ends: u64, quoted: u64) {
        let (cells, mut start) = (&mut self.rows.grid.cells, self.start);
        let first = cells.len();
        cells.extend((0..ends.count_ones()).map(|_| {
            let bit = ends.trailing_zeros();
            let (end, quotes) = (offset + bit as usize, (quoted.wrapping_shr(bit) & 1) as usize);
            ends &= ends - 1;
            Cell::new(std::mem::replace(&mut start, end + 1) + quotes..end - quotes, Origin::Plain)
        }));
        self.start = start;
        if self.doubled && cells.len() > first {
            self.undouble(first);
        }
    }

    #[inline(never)]
    fn undouble(&mut self, index: usize) {
        self.doubled = false;
        let cell = &mut self.rows.grid.cells[index];
        let field = &self.text[cell.span()];
        *cell = Cell::append(&mut self.rows.unescaped, self.text.len(), Origin::Plain, |out| {
            unescape(field, Some(self.quote), None, out)
        });
        *cell = without_formula(*cell, self.text, &self.rows.unescaped);
    }

    /// A line break or a doubled quote.
    #[inline(always)]
    fn rare(&mut self, at: usize, inside: bool) {
        let byte = self.text[at];
        let ends_crlf = byte == b'\n' && at > 0 && self.text[at - 1] == b'\r';
        if byte == self.quote {
            self.doubled = true;
        } else if inside {
            self.lines_inside += u64::from(!ends_crlf);
        } else if ends_crlf {
            // The carriage return has ended the row, and this is no field.
            self.rows.grid.cells.pop();
            self.record_start = at + 1;
        } else {
            self.rows.end_row(self.text, self.record_start..at, self.line, true);
            self.line += 1 + std::mem::take(&mut self.lines_inside);
            self.record_start = at + 1;
        }
    }
}
