//! Finds where a chunk may end without reading all of it.

use super::Dialect;
use super::forgiving::Records;
use super::rows::Fault;
use crate::decode::chunks::last_line_end;
use crate::decode::text::count_lines;

/// Where a chunk may end. A blank or short line stays with the next one, since they are judged together.
pub(super) fn chunk_end(text: &[u8], dialect: &Dialect, width: usize) -> Option<usize> {
    const MOST_STEPS_BACK: usize = 12;
    let line_start = |end: usize| memchr::memrchr2(b'\n', b'\r', text[..end].trim_ascii_end()).map_or(0, |at| at + 1);
    let is_after_full_line = |end: &usize| {
        let line = &text[line_start(*end)..*end];
        count_lines(line) == 1
            && line.iter().any(|byte| byte.is_ascii_alphanumeric() || *byte > 0x7f)
            && memchr::memmem::find_iter(line, &dialect.delimiter).count() + 1 >= width
    };
    let last = last_record_end(text, dialect)?;
    let ends = std::iter::successors(Some(last), |end| {
        last_record_end(&text[..end - 1], dialect).filter(|earlier| earlier < end)
    });
    Some(ends.take(MOST_STEPS_BACK).find(is_after_full_line).unwrap_or(last))
}

/// The end of the last record that is certainly whole, in text that starts at a record.
pub(super) fn last_record_end(text: &[u8], dialect: &Dialect) -> Option<usize> {
    let text = &text[..last_line_end(text)?];
    let Some(special) = dialect.quote.or(dialect.escape) else { return Some(text.len()) };
    let Some(last_special) = memchr::memrchr2(special, dialect.escape.unwrap_or(special), text) else {
        return Some(text.len());
    };
    let mut before = text.len();
    // A record that does not end in this text sends the search twice as far back.
    loop {
        let known = last_unquoted_place(&text[..before], dialect);
        if let Some(end) = scan(text, known, last_special, dialect) {
            return Some(end);
        }
        before = (2 * known?).saturating_sub(text.len() + 1);
    }
}

/// A lone quote straight after an ordinary character either closes a field or is data in an unquoted one.
/// Either way the place after it is outside quotes, whatever came before.
fn last_unquoted_place(text: &[u8], dialect: &Dialect) -> Option<usize> {
    let quote = dialect.quote?;
    let is_ordinary = |byte: u8| {
        ![quote, b'\n', b'\r', b' '].contains(&byte)
            && Some(byte) != dialect.escape
            && !dialect.delimiter.contains(&byte)
    };
    let is_lone =
        |at: &usize| *at > 0 && is_ordinary(text[at - 1]) && text.get(at + 1).is_some_and(|next| *next != quote);
    memchr::memrchr_iter(quote, text).find(is_lone).map(|at| at + 1)
}

/// Reads on from a place outside quotes, or else from the start.
fn scan(text: &[u8], from: Option<usize>, last_special: usize, dialect: &Dialect) -> Option<usize> {
    let (mut cells, mut unescaped) = (Vec::new(), Vec::new());
    let (mut records, mut record) = match from {
        Some(from) => {
            let (records, record) = Records::resume(text, from, dialect);
            (records, Some(record))
        }
        None => {
            let mut records = Records::new(text, 0, dialect);
            let record = records.next(&mut cells, &mut unescaped);
            (records, record)
        }
    };
    let mut end = None;
    while record.is_some_and(|record| record.terminated && record.fault != Some(Fault::Unclosed)) {
        if records.position() > last_special {
            return Some(text.len());
        }
        end = Some(records.position());
        cells.clear();
        unescaped.clear();
        record = records.next(&mut cells, &mut unescaped);
    }
    end
}
