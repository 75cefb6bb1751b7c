//! `string:`, which is `StringUtils` of Commons Lang 2.6. Positions are clamped, and a null is seldom an error.

use std::borrow::Cow;

use super::call::{Call, Result, list_of, maybe, or};
use super::string_edits as edits;
use super::table::Param::{Any, Text};
use super::table::{Function, table};
use super::text::{self, among, folded, is_digit, is_space, pad, recased};
use crate::recipe::expression::utf16::{self, find, find_last, position, slice};

const END: i64 = i64::MAX;

pub(super) const TABLE: &[Function] = table! { |call|
    Bool, True {
        isEmpty(Text) => call.text(0)?.is_empty();
        isBlank(Text) => every(call, is_space)?;
        containsNone(Text, Text) => !call.text(0)?.contains(among(call.text(1)?));
    }
    Bool, False {
        isNotEmpty(Text) => !call.text(0)?.is_empty();
        isNotBlank(Text) => !every(call, is_space)?;
        isWhitespace(Text) => every(call, is_space)?;
        isNumeric(Text) => every(call, is_digit)?;
        isNumericSpace(Text) => every(call, |letter| is_digit(letter) || letter == ' ')?;
        isAlpha(Text) => every(call, char::is_alphabetic)?;
        isAlphaSpace(Text) => every(call, |letter| letter.is_alphabetic() || letter == ' ')?;
        isAlphanumeric(Text) => every(call, |letter| letter.is_alphabetic() || is_digit(letter))?;
        isAlphanumericSpace(Text) => every(call, |letter| letter.is_alphabetic() || is_digit(letter) || letter == ' ')?;
        isAsciiPrintable(Text) => every(call, |letter| matches!(letter, ' '..='~'))?;
        isAllLowerCase(Text) => !call.text(0)?.is_empty() && every(call, char::is_lowercase)?;
        isAllUpperCase(Text) => !call.text(0)?.is_empty() && every(call, char::is_uppercase)?;
        contains(Text, Text) => call.text(0)?.contains(call.text(1)?);
        containsIgnoreCase(Text, Text) => folded(call.text(0)?).contains(&folded(call.text(1)?));
        containsAny(Text, Text) => call.text(0)?.contains(among(call.text(1)?));
        containsOnly(Text, Text) => every(call, among(call.text(1)?))?;
        equals(Text, Text) => both(call, |text, other| text == other)?;
        equalsIgnoreCase(Text, Text) => both(call, |text, other| folded(text) == folded(other))?;
        startsWith(Text, Text) => both(call, |text, start| text.starts_with(start))?;
        startsWithIgnoreCase(Text, Text) => both(call, |text, start| folded(text).starts_with(&folded(start)))?;
        startsWithAny(Text, Any) => each(call, |text, start| text.starts_with(start))?.contains(&true);
        endsWith(Text, Text) => both(call, |text, end| text.ends_with(end))?;
        endsWithIgnoreCase(Text, Text) => both(call, |text, end| folded(text).ends_with(&folded(end)))?;
        endsWithAny(Text, Any) => each(call, |text, end| text.ends_with(end))?.contains(&true);
    }
    Int, Zero {
        length(Text) => utf16::len(call.text(0)?) as i32;
        countMatches(Text, Text) => unless_empty(call, |text, part| text.matches(part).count() as i32)?.unwrap_or(0);
    }
    Int, MinusOne {
        indexOf(Text, Text; Any) => find(call.text(0)?, call.text(1)?, or(call.index(2), 0)?);
        indexOfIgnoreCase(Text, Text; Any) => {
            find(&folded(call.text(0)?), &folded(call.text(1)?), or(call.index(2), 0)?)
        };
        lastIndexOf(Text, Text; Any) => find_last(call.text(0)?, call.text(1)?, or(call.index(2), END)?);
        lastIndexOfIgnoreCase(Text, Text; Any) => {
            find_last(&folded(call.text(0)?), &folded(call.text(1)?), or(call.index(2), END)?)
        };
        ordinalIndexOf(Text, Text, Any) => edits::nth_position(call.text(0)?, call.text(1)?, call.index(2)?, false)?;
        lastOrdinalIndexOf(Text, Text, Any) => edits::nth_position(call.text(0)?, call.text(1)?, call.index(2)?, true)?;
        indexOfAny(Text, Text) => position(call.text(0)?, match call.value(1).as_str() {
            Some(letters) => call.text(0)?.find(among(letters)),
            None => each(call, |text, part| text.find(part))?.into_iter().flatten().min(),
        });
        lastIndexOfAny(Text, Any) => {
            position(call.text(0)?, each(call, |text, part| text.rfind(part))?.into_iter().flatten().max())
        };
        indexOfAnyBut(Text, Text) => unless_empty(call, |text, letters| {
            let is_listed = among(letters);
            position(text, text.find(|letter| !is_listed(letter)))
        })?.unwrap_or(-1);
        indexOfDifference(Text, Text) => match (maybe(call.text(0))?, maybe(call.text(1))?) {
            (text, other) if text == other => -1,
            (text, other) => utf16::len(edits::common_start(text.unwrap_or(""), other.unwrap_or(""))) as i32,
        };
    }
    Int, Error {
        getLevenshteinDistance(Text, Text) => edits::distance(call.text(0)?, call.text(1)?)?;
    }
    Text, Null {
        trim(Text) => text::trim(call.text(0)?);
        trimToNull(Text) => Some(text::trim(call.text(0)?)).filter(|text| !text.is_empty());
        trimToEmpty(Text) => text::trim(or(call.text(0), "")?);
        strip(Text; Text) => call.text(0)?.trim_matches(&stripped(call)?);
        stripStart(Text; Text) => call.text(0)?.trim_start_matches(stripped(call)?);
        stripEnd(Text; Text) => call.text(0)?.trim_end_matches(stripped(call)?);
        stripToNull(Text) => Some(call.text(0)?.trim_matches(is_space)).filter(|text| !text.is_empty());
        stripToEmpty(Text) => or(call.text(0), "")?.trim_matches(is_space);
        normalizeSpace(Text) => {
            let words = text::trim(call.text(0)?).split(is_space).filter(|word| !word.is_empty());
            words.collect::<Vec<_>>().join(" ")
        };
        deleteWhitespace(Text) => call.text(0)?.replace(is_space, "");
        chomp(Text; Text) => match call.count() {
            1 => without_end(call.text(0)?, &["\r\n", "\n", "\r"]),
            _ => without_end(call.text(0)?, &[or(call.text(1), "")?]),
        };
        chop(Text) => {
            let text = call.text(0)?;
            text.strip_suffix("\r\n").or_else(|| text.strip_suffix(|_| true)).unwrap_or(text)
        };

        upperCase(Text) => call.text(0)?.to_uppercase();
        lowerCase(Text) => call.text(0)?.to_lowercase();
        capitalize(Text) => edits::recase_first(call.text(0)?, |first| recased(first, char::to_uppercase));
        uncapitalize(Text) => edits::recase_first(call.text(0)?, |first| recased(first, char::to_lowercase));
        swapCase(Text) => call.text(0)?.chars().map(|letter| match letter.is_lowercase() {
            true => recased(letter, char::to_uppercase),
            false => recased(letter, char::to_lowercase),
        }).collect::<String>();
        reverse(Text) => call.text(0)?.chars().rev().collect::<String>();
        reverseDelimited(Text, Text) => {
            let parts = call.text(0)?.split(among(call.text(1)?)).filter(|part| !part.is_empty());
            parts.collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join(slice(call.text(1)?, 0, 1))
        };

        left(Text, Any) => slice(call.text(0)?, 0, call.index(1)?);
        right(Text, Any) => slice(call.text(0)?, utf16::len(call.text(0)?) - call.index(1)?, END);
        mid(Text, Any, Any) => slice(call.text(0)?, call.index(1)?, call.index(1)?.max(0) + call.index(2)?);
        substring(Text, Any; Any) => {
            let text = call.text(0)?;
            let from_start = |at: i64| if at < 0 { at + utf16::len(text) } else { at };
            slice(text, from_start(call.index(1)?), from_start(or(call.index(2), END)?))
        };
        substringBefore(Text, Text) => cut(call, str::split_once)?.map_or(call.text(0)?, |(before, _)| before);
        substringAfter(Text, Text) => cut(call, str::split_once)?.map_or("", |(_, after)| after);
        substringBeforeLast(Text, Text) => cut(call, str::rsplit_once)?.map_or(call.text(0)?, |(before, _)| before);
        substringAfterLast(Text, Text) => cut(call, str::rsplit_once)?.map_or("", |(_, after)| after);
        substringBetween(Text, Text; Text) => {
            edits::between(call.text(0)?, call.text(1)?, call.text(call.count() - 1)?).next()
        };
        abbreviate(Text, Any; Any) => {
            let offset = if call.count() == 3 { call.index(1)? } else { 0 };
            edits::abbreviate(call.text(0)?, offset, call.index(call.count() - 1)?)?
        };
        abbreviateMiddle(Text, Text, Any) => {
            edits::abbreviate_middle(call.text(0)?, or(call.text(1), "")?, call.index(2)?)
        };
        difference(Text, Text) => match (maybe(call.text(0))?, maybe(call.text(1))?) {
            (Some(text), Some(other)) => Some(&other[edits::common_start(text, other).len()..]),
            (text, other) => text.or(other),
        };
        getCommonPrefix(Any) => {
            let texts = call.list(0)?;
            let texts = texts.iter().map(|text| text.as_str().unwrap_or(""));
            texts.reduce(edits::common_start).unwrap_or("").to_owned()
        };

        leftPad(Text, Any; Text) => pad(call.text(0)?, call.index(1)?, or(call.text(2), "")?, |all| all)?;
        rightPad(Text, Any; Text) => pad(call.text(0)?, call.index(1)?, or(call.text(2), "")?, |_| 0)?;
        center(Text, Any; Text) => pad(call.text(0)?, call.index(1)?, or(call.text(2), "")?, |all| all / 2)?;
        repeat(Text, Any; Any) => {
            let between = if call.count() == 3 { or(call.text(1), "")? } else { "" };
            let mut all = text::repeat(&[call.text(0)?, between].concat(), call.int(call.count() - 1)?)?;
            all.truncate(all.len().saturating_sub(between.len()));
            all
        };
        overlay(Text, Text, Any, Any) => {
            let (text, one, other) = (call.text(0)?, call.index(2)?, call.index(3)?);
            [slice(text, 0, one.min(other)), or(call.text(1), "")?, slice(text, one.max(other), END)].concat()
        };
        join(Any; Text) => edits::join(&call.list(0)?, or(call.text(1), "")?)?;

        replace(Text, Text, Text; Any) => {
            replace(call, maybe(call.text(2))?, or(call.int(3), -1)?.try_into().unwrap_or(usize::MAX))?
        };
        replaceOnce(Text, Text, Text) => replace(call, maybe(call.text(2))?, 1)?;
        replaceChars(Text, Text, Text) => {
            edits::replace_letters(call.text(0)?, or(call.text(1), "")?, or(call.text(2), "")?)
        };
        replaceEach(Text, Any, Any) => edits::replace_each(call.text(0)?, &call.list(1)?, &call.list(2)?)?;
        replaceEachRepeatedly(Text, Any, Any) => {
            edits::replace_repeatedly(call.text(0)?, &call.list(1)?, &call.list(2)?)?
        };
        remove(Text, Text) => replace(call, Some(""), usize::MAX)?;
        removeStart(Text, Text) => call.text(0)?.strip_prefix(or(call.text(1), "")?).unwrap_or(call.text(0)?);
        removeEnd(Text, Text) => without_end(call.text(0)?, &[or(call.text(1), "")?]);
        removeStartIgnoreCase(Text, Text) => {
            let (text, start) = (call.text(0)?, or(call.text(1), "")?);
            if folded(text).starts_with(&folded(start)) { slice(text, utf16::len(start), END) } else { text }
        };
        removeEndIgnoreCase(Text, Text) => {
            let (text, end) = (call.text(0)?, or(call.text(1), "")?);
            if folded(text).ends_with(&folded(end)) { slice(text, 0, utf16::len(text) - utf16::len(end)) } else { text }
        };

        defaultString(Text; Text) => or_default(call, |_| false)?;
        defaultIfEmpty(Text, Text) => or_default(call, str::is_empty)?;
        defaultIfBlank(Text, Text) => or_default(call, |text| text.chars().all(is_space))?;
    }
    Json, Null {
        split(Text; Text, Any) => edits::split(call, false, false)?;
        splitPreserveAllTokens(Text; Text, Any) => edits::split(call, false, true)?;
        splitByWholeSeparator(Text, Text; Any) => edits::split(call, true, false)?;
        splitByWholeSeparatorPreserveAllTokens(Text, Text; Any) => edits::split(call, true, true)?;
        splitByCharacterType(Text) => list_of(edits::split_by_kind(call.text(0)?, false))?;
        splitByCharacterTypeCamelCase(Text) => list_of(edits::split_by_kind(call.text(0)?, true))?;
        substringsBetween(Text, Text, Text) => {
            let (text, open, close) = (call.text(0)?, call.text(1)?, call.text(2)?);
            let mut found = edits::between(text, open, close).peekable();
            let is_found = !open.is_empty() && !close.is_empty() && (text.is_empty() || found.peek().is_some());
            is_found.then(|| list_of(found)).transpose()?
        };
        stripAll(Any; Text) => {
            let strips = stripped(call)?;
            list_of(call.list(0)?.iter().map(|item| item.as_str().map(|text| text.trim_matches(&strips))))?
        };
    }
};

fn every(call: &Call, test: impl Fn(char) -> bool) -> Result<bool> {
    Ok(call.text(0)?.chars().all(test))
}

/// The characters of the second argument, or else white space.
fn stripped<'a>(call: &Call<'a>) -> Result<impl Fn(char) -> bool + use<'a>> {
    let listed = maybe(call.text(1))?.map(among);
    Ok(move |letter| listed.as_ref().map_or_else(|| is_space(letter), |listed| listed(letter)))
}

/// Two nulls pass.
fn both(call: &Call, test: fn(&str, &str) -> bool) -> Result<bool> {
    Ok(call.values().all(|value| value.is_null()) || test(call.text(0)?, call.text(1)?))
}

/// The text with each one of a list.
fn each<T>(call: &Call, apply: fn(&str, &str) -> T) -> Result<Vec<T>> {
    let (text, list) = (call.text(0)?, call.list(1)?);
    edits::within_steps(text.len(), list.len())?;
    Ok(list.iter().filter(|item| !item.is_null()).map(|item| apply(text, &item.text())).collect())
}

fn unless_empty<T>(call: &Call, apply: fn(&str, &str) -> T) -> Result<Option<T>> {
    let (text, other) = (call.text(0)?, call.text(1)?);
    Ok((!other.is_empty()).then(|| apply(text, other)))
}

fn cut<'a, T>(call: &Call<'a>, split: fn(&'a str, &'a str) -> Option<T>) -> Result<Option<T>> {
    let text = call.text(0)?;
    Ok(maybe(call.text(1))?.and_then(|separator| split(text, separator)))
}

fn without_end<'a>(text: &'a str, ends: &[&str]) -> &'a str {
    ends.iter().find_map(|end| text.strip_suffix(end)).unwrap_or(text)
}

fn replace<'a>(call: &Call<'a>, new: Option<&str>, most: usize) -> Result<Cow<'a, str>> {
    match (call.text(0)?, or(call.text(1), "")?, new) {
        (text, "", _) | (text, _, None) => Ok(text.into()),
        (text, old, Some(new)) => text::replace(text, old, new, most),
    }
}

fn or_default<'a>(call: &Call<'a>, is_missing: fn(&str) -> bool) -> Result<&'a str> {
    let default = || if call.count() == 1 { Ok("") } else { call.text(1) };
    maybe(call.text(0))?.filter(|text| !is_missing(text)).map_or_else(default, Ok)
}
