//! What methods and functions on text have in common.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::call::{Result, room_for};
use super::table::{Param, prepared};
use crate::recipe::expression::utf16;
use crate::recipe::regex::JavaRegex;

pub(super) const REGEX: Param = Param::Prepared(|source, _| prepared(JavaRegex::new(source)));
pub(super) const WHOLE_REGEX: Param = Param::Prepared(|source, _| prepared(JavaRegex::whole(source)));

/// Java's `trim`, which takes control characters, but no other space than the plain one.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|letter| letter <= ' ')
}

/// Java's `isWhitespace`, to which a no-break space is none.
pub(super) fn is_space(letter: char) -> bool {
    matches!(letter, '\x1c'..='\x1f') || (letter.is_whitespace() && !"\u{85}\u{a0}\u{2007}\u{202f}".contains(letter))
}

/// One character for one, so that positions stay.
pub(super) fn recased<Letters: ExactSizeIterator<Item = char>>(letter: char, recase: fn(char) -> Letters) -> char {
    Some(recase(letter)).filter(|letters| letters.len() == 1).and_then(|mut letters| letters.next()).unwrap_or(letter)
}

/// For comparing without regard to case.
pub(super) fn folded(text: &str) -> String {
    text.chars().map(|letter| recased(recased(letter, char::to_uppercase), char::to_lowercase)).collect()
}

pub(super) fn repeat(text: &str, times: i64) -> Result<String> {
    let times = usize::try_from(times).unwrap_or(0);
    room_for(text.len().saturating_mul(times))?;
    Ok(text.repeat(times))
}

/// Pads to `width`. `share` says how much of the padding goes before the text.
pub(super) fn pad<'a>(text: &'a str, width: i64, filler: &str, share: fn(i64) -> i64) -> Result<Cow<'a, str>> {
    let (missing, filler) = (width - utf16::len(text), if filler.is_empty() { " " } else { filler });
    if missing <= 0 {
        return Ok(text.into());
    }
    let padding = repeat(filler, missing / utf16::len(filler) + 1)?;
    let [before, after] = [share(missing), missing - share(missing)].map(|units| utf16::slice(&padding, 0, units));
    Ok([before, text, after].concat().into())
}

/// At most so many matches, from the left.
pub(super) fn replace<'a>(text: &'a str, old: &str, new: &str, most: usize) -> Result<Cow<'a, str>> {
    let count = text.matches(old).take(most).count();
    room_for(count.saturating_mul(new.len()))?;
    Ok(if count == 0 { text.into() } else { text.replacen(old, new, count).into() })
}

/// Not the fractions, powers and Roman numerals that Rust counts as numeric.
pub(super) fn is_digit(letter: char) -> bool {
    static DIGIT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\d").ok());
    letter.is_ascii_digit()
        || (letter.is_numeric() && DIGIT.as_ref().is_some_and(|digit| digit.is_match(letter.encode_utf8(&mut [0; 4]))))
}

/// A long list is sorted, so that the time does not grow with the product of both lengths.
pub(super) fn among(letters: &str) -> impl Fn(char) -> bool {
    let mut sorted: Vec<_> = if letters.len() > 64 { letters.chars().collect() } else { Vec::new() };
    sorted.sort_unstable();
    move |letter| if sorted.is_empty() { letters.contains(letter) } else { sorted.binary_search(&letter).is_ok() }
}
