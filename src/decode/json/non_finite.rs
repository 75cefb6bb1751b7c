//! `NaN`, `Infinity` and `-Infinity`, which JSON lacks and Python writes. Records that have them are made valid JSON
//! first, so that the scanner stays strict and quick.

use std::ops::Range;
use std::sync::Mutex;

use memchr::memmem;

use crate::diagnostic::{Code, Diagnostic};
use crate::sync::lock;
use crate::values::counted;
use crate::values::json::{Error, Result, Scanner};

/// Each word, and the JSON that takes its place. The needless escape tells an infinity from the text "Infinity".
const WORDS: [(&str, &str); 3] =
    [("NaN", "null"), ("Infinity", r#""\u0049nfinity""#), ("-Infinity", r#""-\u0049nfinity""#)];

/// Whether a string, with its quotes, stands for a number.
pub(super) fn is_infinity(written: &[u8]) -> bool {
    WORDS[1..].iter().any(|(_, valid)| valid.as_bytes() == written)
}

/// How many `NaN` a file has had, and the line of the first record with one.
#[derive(Default)]
pub(super) struct Nans(Mutex<Option<(u64, u64)>>);

/// Passes over a value that may have these words in it, and gives its place.
pub(super) fn value(scanner: &mut Scanner) -> Result<Range<usize>> {
    scanner.peek()?;
    let start = scanner.at;
    // A scanner that has failed has lost count of its depth.
    let mut strict = Scanner::new(scanner.text, start);
    match strict.value() {
        Err(Error::Unexpected(_)) => walk(scanner, &mut |_, _| {})?,
        other => scanner.at = other.map(|_| strict.at)?,
    }
    Ok(start..scanner.at)
}

/// Calls `found` with the place of each word, and what takes its place.
fn walk(scanner: &mut Scanner, found: &mut dyn FnMut(Range<usize>, &'static str)) -> Result<()> {
    let (first, rest) = (scanner.peek()?, &scanner.text[scanner.at..]);
    match (first, WORDS.iter().find(|(word, _)| rest.starts_with(word.as_bytes()))) {
        (b'{', _) => scanner.sequence(b'{', b'}', |scanner| scanner.key().and_then(|_| walk(scanner, found))),
        (b'[', _) => scanner.sequence(b'[', b']', |scanner| walk(scanner, found)),
        (_, Some((word, valid))) => {
            found(scanner.at..scanner.at + word.len(), valid);
            scanner.at += word.len();
            Ok(())
        }
        _ if WORDS.iter().any(|(word, _)| word.as_bytes().starts_with(rest)) => Err(Error::Incomplete),
        _ => scanner.value().map(drop),
    }
}

impl Nans {
    /// Appends a valid copy of each record that has the words to `text`, and points the record at it.
    pub fn replace(&self, text: &mut Vec<u8>, records: &mut [(u64, Range<usize>)]) {
        let finders = [memmem::Finder::new("NaN"), memmem::Finder::new("Infinity")];
        let has_words = |text: &[u8]| finders.iter().any(|finder| finder.find(text).is_some());
        if !has_words(text) {
            return;
        }
        let mut words = Vec::new();
        for (line, record) in records {
            words.clear();
            let mut scanner = Scanner::new(&text[..record.end], record.start);
            if !has_words(&text[record.clone()])
                || walk(&mut scanner, &mut |at, valid| words.push((at, valid))).is_err()
            {
                continue;
            }
            let (start, mut copied) = (text.len(), record.start);
            for (word, valid) in &words {
                text.extend_from_within(std::mem::replace(&mut copied, word.end)..word.start);
                text.extend_from_slice(valid.as_bytes());
            }
            text.extend_from_within(copied..record.end);
            *record = start..text.len();
            if let count @ 1.. = words.iter().filter(|(_, valid)| *valid == "null").count() as u64 {
                let mut seen = lock(&self.0);
                *seen = Some(seen.map_or((count, *line), |(earlier, first)| (earlier + count, first.min(*line))));
            }
        }
    }

    pub fn warning(&self) -> Option<Diagnostic> {
        let (count, line) = (*lock(&self.0))?;
        Some(
            Diagnostic::new(Code::InvalidJson, format!("{} of NaN became null", counted(count, "value"))).at_line(line),
        )
    }
}
