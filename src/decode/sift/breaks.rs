//! Whether a row shows that the file is not one table of whole records, which holds the file.

use foldhash::HashSet;

use super::suspect::Suspect;
use crate::decode::body::Body;
use crate::decode::head::{Class, Value};
use crate::schema::{Origin, Spelling};

/// Gives the fields of a line, in its file's dialect.
pub(in crate::decode) type Split = Box<dyn Fn(&[u8]) -> Vec<Vec<u8>> + Send + Sync>;

/// Whether the row has the names of another table. `next` is the row below it, and `header` has the table's own names.
pub(super) fn starts_second_table(body: &Body, own: &Suspect, next: Option<&Suspect>, header: &[Vec<u8>]) -> bool {
    let is_name = |text: &[u8]| {
        text.len() < 48
            && !text.ends_with(b".")
            && !text.ends_with(b":")
            && text.split(|byte| *byte == b' ').count() < 6
    };
    let names = || own.filled().map(|(_, value)| value.text);
    if own.fit.typed > 0
        || own.fit.filled < 2
        || !names().all(is_name)
        || HashSet::from_iter(names()).len() < own.fit.filled
    {
        return false;
    }
    if body.has_like_code(&own.values) {
        return false;
    }
    let shares_a_name = names().any(|name| header.iter().any(|known| known.eq_ignore_ascii_case(name)));
    let next = next.filter(|next| next.fit.filled > 1);
    let has_other_records =
        next.is_some_and(|next| next.fit.typed > 0 && (next.fit.odd + next.fit.naming > 0 || next.is_malformed));
    if own.fit.naming > 0 && (shares_a_name || has_other_records && (own.is_apart || own.fit.naming > 1)) {
        return true;
    }
    let Some(next) = next.filter(|_| own.is_apart) else {
        return own.is_apart && own.fit.naming > 1 && !body.has_like_text(&own.values);
    };
    let is_capital = |text: &[u8]| text.first().is_some_and(u8::is_ascii_uppercase);
    let has_other_width =
        own.is_malformed && next.is_malformed || own.fit.sure_gaps > 0 && next.fit.sure_gaps > 0 && own.is_in_tail;
    match own.fit.naming {
        0 => has_other_records || shares_a_name || has_other_width && !body.has_like_text(&own.values),
        1 => !body.has_like_text(&own.values) || names().all(is_capital) && next.fit.typed > 0,
        _ => true,
    }
}

/// Whether these short rows make one whole record, and fit better so than each alone.
pub(super) fn are_one_record(body: &Body, parts: &[Suspect]) -> bool {
    let mut joined: Vec<Value> = Vec::new();
    for part in parts {
        // A line break can only be in text.
        if !joined.is_empty() && body.is_typed(joined.len() - 1) {
            return false;
        }
        joined.extend(&part.values[usize::from(!joined.is_empty())..part.short_fields.unwrap_or(0)]);
    }
    let fit = body.fit(&joined);
    let is_misplaced = |part: &Suspect| {
        let is_unlike = || body.class(0) == Some(Class::Text) && !body.has_like(0, part.values[0].text);
        part.fit.naming + part.fit.odd > 0 || part.fit.sure_gaps > 0 && is_unlike()
    };
    fit.naming + fit.sure_gaps == 0 && parts[1..].iter().any(is_misplaced)
}

/// Whether a row's only value is a whole line, as a spreadsheet saves one that it did not split.
pub(super) fn is_quoted_line(body: &Body, own: &Suspect, split: &Split, spelling: &Spelling) -> bool {
    if own.fit.filled != 1 || own.values.len() < 2 {
        return false;
    }
    let fields = split(own.values[0].text);
    let fit = body.fit(&Vec::from_iter(fields.iter().map(|field| Value::of((field, Origin::Plain), spelling))));
    let is_spaced = fields.iter().skip(1).all(|field| field.starts_with(b" "));
    fields.len() == own.values.len() && fit.naming == 0 && (fit.fitting > 0 || !is_spaced)
}
