//! Works out the delimiter from the first rows.

use super::Dialect;
use super::forgiving::Records;
use super::rows::Fault;
use crate::decode::head::{HeadRow, LOOK_AHEAD};
use crate::decode::text::line_break;
use crate::decode::{Format, ReadOptions};

/// On a tie the earlier one wins: it is the less likely to be part of a value.
const CANDIDATES: [u8; 4] = *b"\t;|,";

/// The delimiter that Excel's `sep=` line states, and that line's length.
pub(super) fn sep_line(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    let end = memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len());
    let line = text[..end].strip_prefix(b"\"").and_then(|line| line.strip_suffix(b"\"")).unwrap_or(&text[..end]);
    let (prefix, rest) = line.split_at_checked(4)?;
    let is_hint =
        prefix.eq_ignore_ascii_case(b"sep=") && rest.first()?.is_ascii() && rest.iter().all(|byte| *byte == rest[0]);
    is_hint.then(|| (vec![rest[0]], end + line_break(&text[end..])))
}

pub(super) fn dialect(
    text: &[u8],
    whole: bool,
    delimiter: Option<Vec<u8>>,
    format: Format,
    options: &ReadOptions,
) -> Dialect {
    let with = |delimiter: Vec<u8>| {
        let mut dialect = Dialect { delimiter, quote: options.quote, escape: options.escape, skip_space: false };
        dialect.skip_space = has_space_after_every_delimiter(text, &dialect);
        dialect
    };
    if let Some(delimiter) = delimiter {
        return with(delimiter);
    }
    let usual = if format == Format::Tsv { b'\t' } else { b',' };
    let present: Vec<_> =
        CANDIDATES.into_iter().filter(|candidate| memchr::memchr(*candidate, text).is_some()).collect();
    if present.iter().all(|candidate| *candidate == usual) || (format == Format::Tsv && present.contains(&usual)) {
        return with(vec![usual]);
    }
    let scored = present
        .into_iter()
        .rev()
        .map(|candidate| with(vec![candidate]))
        .filter_map(|dialect| Some((score(text, whole, &dialect)?, dialect)));
    scored.max_by_key(|(score, _)| *score).map_or_else(|| with(vec![usual]), |(_, dialect)| dialect)
}

/// The rows that have the usual number of fields, then whether those are more than commas in values would give.
fn score(text: &[u8], whole: bool, dialect: &Dialect) -> Option<(usize, usize)> {
    let mut records = Records::new(text, 1, dialect);
    let (mut counts, mut cells, mut unescaped) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(record) = records.next(&mut cells, &mut unescaped) {
        if counts.len() == LOOK_AHEAD || (!whole && record.fault == Some(Fault::Unclosed)) {
            break;
        }
        if !record.raw.is_empty() {
            counts.push(if record.fault.is_some() { 1 } else { cells.len() });
        }
        cells.clear();
    }
    let (fields, _) = most_common(counts.iter().copied().filter(|count| *count > 1))?;
    // A trailing delimiter on only the header or only the data is still agreement.
    let agreeing = counts.iter().map(|count| if *count == fields { 2 } else { usize::from(*count > 1) }).sum::<usize>();
    let is_punctuation = dialect.delimiter == b"," && commas_could_be_in_values(text);
    (counts[0] > 1 || agreeing > counts.len() || fields > 2)
        .then_some((agreeing, if is_punctuation { 0 } else { fields }))
}

/// Whether each comma of the first line is as in `Smith, John` or `1,5`.
pub(super) fn commas_could_be_in_values(text: &[u8]) -> bool {
    let line = &text[..memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len())];
    line.windows(3)
        .all(|around| matches!(around, [_, b',', b' '] | [b'0'..=b'9', b',', b'0'..=b'9']) || around[1] != b',')
}

fn most_common(values: impl Iterator<Item = usize> + Clone) -> Option<(usize, usize)> {
    values
        .clone()
        .map(|value| (value, values.clone().filter(|other| *other == value).count()))
        .max_by_key(|(value, count)| (*count, *value))
}

pub(super) fn usual_field_count(rows: &[HeadRow]) -> usize {
    most_common(rows.iter().map(|row| row.cells.len())).map_or(0, |(count, _)| count)
}

fn has_space_after_every_delimiter(text: &[u8], dialect: &Dialect) -> bool {
    let mut in_quotes = false;
    let mut spaced = 0;
    for (at, byte) in text.iter().enumerate() {
        in_quotes ^= Some(*byte) == dialect.quote;
        if !in_quotes && text[at..].starts_with(&dialect.delimiter) {
            let after = &text[at + dialect.delimiter.len()..];
            match after.first() {
                Some(b' ') => spaced += 1,
                None | Some(b'\r' | b'\n') => {}
                // Some writers leave the space out where it would hide a quote.
                Some(next) if spaced > 0 && Some(*next) == dialect.quote => {}
                Some(_) => return false,
            }
        }
    }
    spaced > 0 && !dialect.delimiter.ends_with(b" ")
}
