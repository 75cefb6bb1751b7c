//! Whether a row is a note, closing prose or a control record.

use super::suspect::{Suspect, Verdict};
use crate::decode::body::Body;
use crate::decode::head::Class;
use crate::decode::labels;
use crate::values::amount::has_digit;

fn count_words(text: &[u8]) -> usize {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).count()
}

/// Whether text reads as a sentence or a caption, where the column's other values do not.
fn is_prose(body: &Body, column: usize, text: &[u8]) -> bool {
    let others = || body.values(column).filter(|other| *other != text);
    let only_it = |has: fn(&[u8]) -> bool| has(text) && !others().any(has);
    let (words, most_words) = (count_words(text), others().map(count_words).max().unwrap_or(0));
    let longest = others().map(<[u8]>::len).max().unwrap_or(0);
    body.is_typed(column) && words > 1 && text.iter().any(|byte| byte.is_ascii_alphabetic() || *byte > 0x7f)
        || words > 2 && words > 2 * most_words
        || text.len() > 2 * longest + 24
        || only_it(labels::has_caption)
        || only_it(|text| count_words(text) > 2 && text.ends_with(b".") || text.ends_with("。".as_bytes()))
        || only_it(|text| ["#", "*", "©", "("].iter().any(|start| text.starts_with(start.as_bytes())))
}

pub(super) fn judge(body: &Body, own: &Suspect) -> Verdict {
    let Some((column, first)) = own.filled().next().filter(|(_, first)| first.class == Class::Text) else {
        return Verdict::Record;
    };
    let is_lone = own.fit.filled == 1;
    if is_lone
        && labels::is_closing_line(first.text)
        && (own.values.len() > 1 || own.is_in_tail && (own.is_apart || body.is_typed(0)))
    {
        return Verdict::Note;
    }
    if own.values.len() == 1 || !own.is_irregular() && !body.rows.is_empty() {
        return Verdict::Record;
    }
    let is_prose = is_prose(body, column, first.text);
    let is_closing = own.is_in_tail && own.is_apart;
    let is_unlike = || !body.has_like(column, first.text);
    if body.rows.is_empty() {
        // With no record to compare it with, a full row of a sheet may be one that lacks some values.
        let is_message = is_lone && is_prose && (own.short_fields.is_some() || own.values.len() > 2);
        return if is_message { Verdict::Note } else { Verdict::Record };
    }
    if is_lone && own.fit.gaps > 0 {
        let is_among_codes =
            || body.values(column).count() > 1 && body.values(column).all(has_digit) && !has_digit(first.text);
        // It may be the end of the text in the row above.
        let may_continue = own.short_fields.is_some() && !own.is_apart && first.text[0].is_ascii_lowercase();
        return match is_prose || first.text.len() > 2 && !own.is_malformed && own.fit.sure_gaps > 0 && is_among_codes()
        {
            true if may_continue => Verdict::Doubtful,
            true => Verdict::Note,
            false if (is_closing || may_continue) && own.fit.sure_gaps > 0 && is_unlike() => Verdict::Doubtful,
            false => Verdict::Record,
        };
    }
    if !own.is_in_tail {
        return Verdict::Record;
    }
    let has_caption = labels::has_caption(first.text) && is_prose;
    let is_sentence = own.fit.typed == 0 && own.filled().map(|(_, value)| count_words(value.text)).sum::<usize>() > 7;
    let is_misplaced = own.fit.naming + own.fit.odd > 0;
    match () {
        () if has_caption && (own.fit.fitting == 0 || own.is_apart || is_misplaced) => Verdict::Note,
        // As in `Closing balance,,12.50` below dates.
        () if is_prose && body.is_typed(column) && own.fit.gaps > 0 && own.fit.naming == 1 => Verdict::Note,
        () if !is_closing || !is_unlike() => Verdict::Record,
        () if is_sentence && (is_misplaced || is_prose) || is_misplaced && own.fit.gaps > 0 => Verdict::Note,
        () if own.fit.sure_gaps >= own.fit.filled => Verdict::Doubtful,
        () => Verdict::Record,
    }
}

/// Whether a last row is a control record such as `TRAILER|2`. `counts` are the numbers of rows that it could state.
pub(super) fn is_trailer(body: &Body, own: &Suspect, counts: [u64; 2]) -> bool {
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
    has_count && fits_badly && is_unlike && (is_tag || tag.text.iter().all(u8::is_ascii_uppercase) && own.fit.gaps > 0)
}
