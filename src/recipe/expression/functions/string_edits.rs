//! The functions of `string:` that take more than a line.

use std::borrow::Cow;

use foldhash::HashMap;

use super::call::{Call, Result, list_of, maybe, or, room_for};

use super::text::{among, is_digit, is_space};
use crate::recipe::data::Value;
use crate::recipe::expression::utf16::{self, slice};

/// For the few functions whose work is a product of two lengths.
const MAX_STEPS: usize = 100_000_000;

pub(super) fn within_steps(first: usize, second: usize) -> Result<()> {
    match first.saturating_mul(second) > MAX_STEPS {
        true => Err(format!("it takes more than {} million steps, which is the limit", MAX_STEPS / 1_000_000).into()),
        false => Ok(()),
    }
}

pub(super) fn distance(text: &str, other: &str) -> Result<i32> {
    within_steps(text.len(), other.len())?;
    Ok(strsim::levenshtein(text, other) as i32)
}

/// Matches may overlap.
pub(super) fn nth_position(text: &str, part: &str, nth: i64, from_end: bool) -> Result<i32> {
    let (mut rest, mut found) = (0..text.len(), None);
    within_steps(part.len(), text.len().min(nth.max(0) as usize))?;
    for _ in 0..if part.is_empty() { nth.min(1) } else { nth } {
        let within = &text[rest.clone()];
        found = if from_end { within.rfind(part) } else { within.find(part) }.map(|at| rest.start + at);
        match found {
            Some(at) if from_end => rest.end = text.floor_char_boundary((at + part.len()).saturating_sub(1)),
            Some(at) => rest.start = text.ceil_char_boundary(at + 1),
            None => break,
        }
    }
    Ok(utf16::position(text, found))
}

pub(super) fn common_start<'a>(text: &'a str, other: &str) -> &'a str {
    let same = text.bytes().zip(other.bytes()).take_while(|(own, other)| own == other).count();
    &text[..text.floor_char_boundary(same)]
}

pub(super) fn recase_first(text: &str, recase: fn(char) -> char) -> String {
    let mut letters = text.chars();
    letters.next().map(recase).into_iter().chain(letters).collect()
}

pub(super) fn between<'a>(mut rest: &'a str, open: &str, close: &str) -> impl Iterator<Item = &'a str> {
    std::iter::from_fn(move || {
        let inner;
        (inner, rest) = rest.split_once(open)?.1.split_once(close)?;
        Some(inner)
    })
}

/// The character at `offset` stays in sight.
pub(super) fn abbreviate(text: &str, offset: i64, width: i64) -> Result<Cow<'_, str>> {
    let length = utf16::len(text);
    let offset = offset.min(length - (width - 3));
    Ok(match () {
        () if width < 4 => return Err("the width must be at least 4".into()),
        () if length <= width => text.into(),
        () if offset <= 4 => format!("{}...", slice(text, 0, width - 3)).into(),
        () if width < 7 => return Err("with an offset, the width must be at least 7".into()),
        () if offset + width - 3 < length => format!("...{}...", slice(text, offset, offset + width - 6)).into(),
        () => format!("...{}", slice(text, offset, length)).into(),
    })
}

pub(super) fn abbreviate_middle<'a>(text: &'a str, middle: &str, width: i64) -> Cow<'a, str> {
    let (length, kept) = (utf16::len(text), width - utf16::len(middle));
    if middle.is_empty() || width >= length || kept < 2 {
        return text.into();
    }
    [slice(text, 0, kept - kept / 2), middle, slice(text, length - kept / 2, length)].concat().into()
}

pub(super) fn join(items: &[Value], separator: &str) -> Result<String> {
    room_for(items.len().saturating_mul(separator.len()))?;
    let texts: Vec<_> = items.iter().map(|item| if item.is_null() { "".into() } else { item.text() }).collect();
    Ok(texts.join(separator))
}

/// A character without a partner is removed.
pub(super) fn replace_letters(text: &str, old: &str, new: &str) -> String {
    let (mut partners, mut new) = (HashMap::default(), new.chars());
    for letter in old.chars() {
        partners.entry(letter).or_insert(new.next());
    }
    text.chars().filter_map(|letter| partners.get(&letter).copied().unwrap_or(Some(letter))).collect()
}

/// In one pass. Of two that match at one place, the earlier in the list wins.
pub(super) fn replace_each(text: &str, old: &[Value], new: &[Value]) -> Result<String> {
    if old.len() != new.len() {
        return Err("its two lists differ in length".into());
    }
    within_steps(text.len(), old.iter().filter_map(Value::as_str).map(|old| old.len() + 1).sum())?;
    let pairs =
        old.iter().zip(new).filter_map(|(old, new)| old.as_str().filter(|old| !old.is_empty()).zip(new.as_str()));
    let (pairs, mut out, mut rest) = (pairs.collect::<Vec<_>>(), String::new(), text);
    while !rest.is_empty() {
        let (letter, after) = rest.split_at(rest.ceil_char_boundary(1));
        let found = pairs.iter().find_map(|(old, new)| Some((*new, rest.strip_prefix(old)?)));
        let (piece, after) = found.unwrap_or((letter, after));
        room_for(out.len() + piece.len())?;
        out.push_str(piece);
        rest = after;
    }
    Ok(out)
}

pub(super) fn replace_repeatedly(text: &str, old: &[Value], new: &[Value]) -> Result<String> {
    let mut text = text.to_owned();
    for _ in 0..=old.len() {
        within_steps(text.len(), old.len().saturating_mul(old.len()))?;
        let next = replace_each(&text, old, new)?;
        if next == text {
            return Ok(text);
        }
        text = next;
    }
    Err("its replacements never end".into())
}

/// At any one of the separator's characters, or at the whole of it. With a limit, the last piece takes the rest.
pub(super) fn split(call: &Call, at_whole: bool, keeps_empty: bool) -> Result<Value<'static>> {
    let (mut rest, limit, mut pieces) = (call.text(0)?, or(call.index(2), 0)?, Vec::new());
    let separator = maybe(call.text(1))?.filter(|separator| !(at_whole && separator.is_empty()));
    let is_listed = among(separator.unwrap_or(""));
    let keeps_empty = keeps_empty && !rest.is_empty();
    loop {
        let cut = match separator {
            None => rest.split_once(is_space),
            Some(whole) if at_whole => rest.split_once(whole),
            Some(_) => rest.split_once(&is_listed),
        };
        match cut {
            Some(("", after)) if !keeps_empty => rest = after,
            Some((piece, after)) if pieces.len() as i64 + 1 != limit => {
                pieces.push(piece);
                rest = after;
            }
            _ => return list_of(pieces.into_iter().chain(Some(rest).filter(|last| keeps_empty || !last.is_empty()))),
        }
    }
}

/// Into runs of capitals, small letters, other letters, digits, spaces, each kind of bracket or sign, and the rest.
pub(super) fn split_by_kind(text: &str, is_camel: bool) -> Vec<&str> {
    const SIGNS: [&str; 7] = ["-", "_", "([{", ")]}", "+<=>|~", "$¢£¥€", "^`"];
    let tests = [char::is_uppercase, char::is_lowercase, char::is_alphabetic, is_digit, char::is_control, is_space];
    let kind =
        |letter| (tests.iter().position(|test| test(letter)), SIGNS.iter().position(|signs| signs.contains(letter)));
    let (mut pieces, mut start) = (Vec::new(), 0);
    for ((last_at, last), (at, letter)) in text.char_indices().zip(text.char_indices().skip(1)) {
        let cut = if is_camel && last.is_uppercase() && letter.is_lowercase() { last_at } else { at };
        if kind(last) != kind(letter) && cut > start {
            pieces.push(&text[start..cut]);
            start = cut;
        }
    }
    pieces.extend(Some(&text[start..]).filter(|last| !last.is_empty()));
    pieces
}
