//! Whether a row is a note, closing prose or a control record.

use super::suspect::{Suspect, Verdict};
use crate::decode::body::Body;
use crate::decode::head::Class;
use crate::decode::labels;
use crate::values::amount::has_digit;

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

fn count_words(text: &[u8]) -> usize {
    words(text).count()
}

/// Whether it is in title case, as the names of firms and films are.
fn is_name(text: &[u8]) -> bool {
    let initials = || words(text).filter_map(|word| Some((word.iter().find(|byte| byte.is_ascii_alphabetic())?, word)));
    let small = initials().filter(|(initial, word)| initial.is_ascii_lowercase() && word.len() > 3).count();
    2 * small < initials().filter(|(initial, _)| initial.is_ascii_uppercase()).count()
}

fn is_sentence(text: &[u8]) -> bool {
    let may_be_abbreviation = || is_name(text) && words(text).last().is_some_and(|last| last.len() < 6);
    count_words(text) > 2 && text.ends_with(b".") && !may_be_abbreviation() || text.ends_with("。".as_bytes())
}

/// Whether text reads as a sentence or a caption, where the column's other values do not.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Prose {
    No,
    Perhaps,
    Surely,
}

impl Prose {
    fn of(body: &Body, column: usize, text: &[u8]) -> Self {
        let others = || body.values(column).filter(|other| *other != text);
        let only_it = |has: fn(&[u8]) -> bool| has(text) && !others().any(has);
        let (count, most_words) = (count_words(text), others().map(count_words).max().unwrap_or(0));
        let is_long = count > 2 && count > 2 * most_words || others().all(|other| text.len() > 2 * other.len() + 24);
        let is_plain =
            |word: &[u8]| !has_digit(word) && word.iter().any(|byte| byte.is_ascii_alphabetic() || *byte > 0x7f);
        let is_among_codes = body.is_typed(column) || body.has_codes(column);
        let is_footnote = |text: &[u8]| matches!(text, [b'#' | b'*' | b'(', ..]) && !is_name(text);
        match () {
            () if only_it(labels::is_note) || only_it(is_footnote) => Self::Surely,
            () if only_it(is_sentence) && (is_long || most_words < 4) => Self::Surely,
            () if is_among_codes && count > 1 && words(text).any(is_plain) && !body.has_like(column, text) => {
                Self::Surely
            }
            () if is_long && (count > 2 || text.len() > 24) || only_it(labels::has_caption) => Self::Perhaps,
            () => Self::No,
        }
    }
}

/// `counts` are the numbers of rows that a trailer in this place could state.
pub(super) fn judge<'a>(
    body: &Body,
    own: &Suspect,
    next: &dyn Fn() -> Option<Suspect<'a>>,
    counts: [u64; 2],
) -> Verdict {
    if own.is_in_tail && is_trailer(body, own, counts) {
        return Verdict::Trailer;
    }
    let has_small_print = |row: &Suspect| {
        let mut texts = row.filled().filter(|(_, value)| value.class == Class::Text);
        row.is_irregular() && texts.any(|(column, value)| Prose::of(body, column, value.text) == Prose::Surely)
    };
    let Some((column, first)) = own.filled().next().filter(|(_, first)| first.class == Class::Text) else {
        // As a numbered footnote is, below its heading.
        let is_note = own.is_in_tail && own.follows_stray && own.fit.naming + own.fit.odd > 0 && has_small_print(own);
        return if is_note { Verdict::Note } else { Verdict::Record };
    };
    let (text, is_lone) = (first.text, own.fit.filled == 1);
    let is_set_off = own.is_apart || body.is_typed(0) || text.starts_with(b"(");
    if is_lone && labels::is_closing_line(text) && (own.values.len() > 1 || own.is_in_tail && is_set_off) {
        return Verdict::Note;
    }
    if own.values.len() == 1 || !own.is_irregular() && !body.rows.is_empty() {
        return Verdict::Record;
    }
    let prose = Prose::of(body, column, text);
    if body.rows.is_empty() {
        // With no record to compare it with, a full row of a sheet may be one that lacks some values.
        let is_message = column == 0 && (prose == Prose::Surely || prose == Prose::Perhaps && !is_name(text));
        let is_note = is_lone && is_message && (own.short_fields.is_some() || own.values.len() > 2);
        return if is_note { Verdict::Note } else { Verdict::Record };
    }
    match () {
        // The name of a report above its small print.
        () if is_lone && own.is_in_tail && own.is_apart && next().is_some_and(|next| has_small_print(&next)) => {
            Verdict::Note
        }
        // The heading of a section, in a column of its own.
        () if is_lone
            && column == 0
            && body.rows.len() > 1
            && body.values(0).all(|other| labels::total(other).is_some()) =>
        {
            Verdict::Note
        }
        () if is_lone && own.fit.gaps > 0 => lone_text(body, own, (column, text), prose),
        () if own.is_in_tail => closing_row(body, own, (column, text), prose),
        () => Verdict::Record,
    }
}

/// A row with one text, which may as well be a record that has only its name or its comment.
fn lone_text(body: &Body, own: &Suspect, (column, text): (usize, &[u8]), prose: Prose) -> Verdict {
    let is_leftmost = !(0..column).any(|left| body.is_mostly_filled(left));
    let is_among_codes = body.is_typed(column) || body.has_codes(column);
    let is_bare = own.short_fields.is_some() || own.is_malformed;
    let is_closing = own.is_in_tail && own.is_apart;
    let is_unlike = own.fit.sure_gaps > 0 && !body.has_like(column, text);
    let is_note = match prose {
        Prose::Surely => own.is_apart || is_leftmost && (is_bare || own.is_in_tail || is_among_codes),
        Prose::Perhaps => is_closing || is_leftmost && (own.is_apart || is_bare) && (is_among_codes || !is_name(text)),
        Prose::No => own.is_in_tail && own.follows_stray && is_leftmost && !has_digit(text),
    };
    let is_odd = match prose {
        Prose::Surely => is_leftmost || is_among_codes,
        Prose::Perhaps => {
            let is_caption = labels::has_caption(text) && count_words(text) < 5;
            is_leftmost && own.is_in_tail && (is_bare || is_caption || !is_name(text))
        }
        Prose::No => {
            is_closing && is_unlike && !(is_name(text) && body.values(column).all(is_name) && count_words(text) > 1)
        }
    };
    let is_word_among_codes = is_leftmost && is_among_codes && is_unlike && !has_digit(text) && text.len() > 2;
    // It may be the end of the text in the row above.
    let last = own.values.len() - 1;
    let ends_in_text = body.class(last) == Some(Class::Text) && body.values(last).any(|value| count_words(value) > 1);
    let may_continue = own.short_fields.is_some()
        && !own.is_apart
        && (text[0].is_ascii_lowercase() || ends_in_text && prose != Prose::No && !labels::is_note(text));
    match () {
        () if may_continue && (is_note || is_unlike) => Verdict::Doubtful,
        () if is_note || is_word_among_codes && (own.is_apart || body.is_typed(column)) => Verdict::Note,
        () if is_odd || is_word_among_codes && !own.is_malformed => Verdict::Doubtful,
        () => Verdict::Record,
    }
}

/// A row of several values that no plain record follows.
fn closing_row(body: &Body, own: &Suspect, (column, text): (usize, &[u8]), prose: Prose) -> Verdict {
    let is_prose = prose != Prose::No;
    let is_caption = text.ends_with(b":") || prose == Prose::Surely || !is_name(text) || own.is_apart;
    let has_caption = labels::has_caption(text) && is_prose && is_caption;
    let is_sentence = own.fit.typed == 0 && own.filled().map(|(_, value)| count_words(value.text)).sum::<usize>() > 7;
    let is_misplaced = own.fit.naming + own.fit.odd > 0;
    let has_only_its_value = text.ends_with(b":") && own.fit.gaps > 0;
    match () {
        () if has_caption && (own.fit.fitting == 0 || own.is_apart || is_misplaced || has_only_its_value) => {
            Verdict::Note
        }
        // As in `Closing balance,,12.50` below dates.
        () if is_prose && body.is_typed(column) && own.fit.gaps > 0 && own.fit.naming == 1 => Verdict::Note,
        () if body.is_typed(column) && column == 0 && (own.fit.sure_gaps > 1 || own.short_fields.is_some()) => {
            Verdict::Doubtful
        }
        () if !own.is_apart || body.has_like(column, text) => Verdict::Record,
        () if is_sentence && (is_misplaced || is_prose) || is_misplaced && own.fit.gaps > 0 => Verdict::Note,
        () if own.fit.sure_gaps >= own.fit.filled || own.follows_stray && own.fit.gaps > 0 => Verdict::Doubtful,
        () => Verdict::Record,
    }
}

/// Whether a last row is a control record such as `TRAILER|2`.
fn is_trailer(body: &Body, own: &Suspect, counts: [u64; 2]) -> bool {
    let Some((column, tag)) = own.filled().next() else { return false };
    let number = |text: &[u8]| str::from_utf8(text).ok()?.parse::<u64>().ok();
    // Some senders count the header and the trailer too.
    let is_count = |stated: u64| counts.iter().any(|count| (*count..=count + 2).contains(&stated));
    let has_count = own.filled().skip(1).filter_map(|(_, value)| number(value.text)).any(is_count);
    let fits_badly = own.fit.sure_gaps + own.fit.naming + own.fit.odd > 0 || own.is_malformed;
    let is_unlike = !body.has_like(column, tag.text);
    if labels::is_trailer_tag(tag.text) {
        let is_shouted = !tag.text.iter().any(u8::is_ascii_lowercase);
        return fits_badly && (has_count || is_unlike) || has_count && is_unlike && is_shouted;
    }
    let is_tag =
        tag.text.len() == 1 && body.values(column).filter(|other| *other != tag.text).all(|other| other.len() == 1);
    has_count && is_unlike && (is_tag && fits_badly || tag.text.iter().all(u8::is_ascii_uppercase) && own.fit.gaps > 0)
}
