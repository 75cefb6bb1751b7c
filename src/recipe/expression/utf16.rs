//! Positions in text as Java counts them, in UTF-16 units.

use std::cmp::Ordering;

pub(super) fn len(text: &str) -> i64 {
    (if text.is_ascii() { text.len() } else { text.chars().map(char::len_utf16).sum() }) as i64
}

/// The byte offsets at or before a position, and at or after it. They differ inside a character of two units.
fn offsets(text: &str, position: i64) -> (usize, usize) {
    let position = usize::try_from(position).unwrap_or(0).min(text.len());
    if text.as_bytes()[..position].is_ascii() {
        return (position, position);
    }
    let mut units = 0;
    for (at, letter) in text.char_indices() {
        if units + letter.len_utf16() > position {
            return (at, if units == position { at } else { at + letter.len_utf8() });
        }
        units += letter.len_utf16();
    }
    (text.len(), text.len())
}

/// Positions are clamped, and a character that would be cut in two is left out.
pub(super) fn slice(text: &str, start: i64, end: i64) -> &str {
    text.get(offsets(text, start).1..offsets(text, end).0).unwrap_or_default()
}

/// The position of a byte offset, and -1 for none.
pub(super) fn position(text: &str, offset: Option<usize>) -> i32 {
    offset.map_or(-1, |offset| len(&text[..offset]) as i32)
}

/// The first match that starts at `from` or later.
pub(super) fn find(text: &str, part: &str, from: i64) -> i32 {
    let start = offsets(text, from).1;
    position(text, text[start..].find(part).map(|at| start + at))
}

/// The last match that starts at `from` or earlier.
pub(super) fn find_last(text: &str, part: &str, from: i64) -> i32 {
    let end = text.floor_char_boundary(offsets(text, from).0 + part.len());
    position(text, text[..end].rfind(part).filter(|_| from >= 0))
}

#[inline]
pub(super) fn order(left: &str, right: &str) -> Ordering {
    match left.bytes().zip(right.bytes()).find(|(left, right)| left != right) {
        // Only here does the order of UTF-8 differ.
        Some((0xEE.., 0xEE..)) => left.encode_utf16().cmp(right.encode_utf16()),
        Some((left, right)) => left.cmp(&right),
        None => left.len().cmp(&right.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_text_held_as_utf16() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |most| -> String {
            (0..random.usize(..most)).map(|_| ['a', 'b', 'é', '\u{ff21}', '😀'][random.usize(..5)]).collect()
        };
        for round in 0..5000 {
            let (whole, part, from) = (text(8), text(2) + "a", round % 12);
            let [units, sought] = [&whole, &part].map(|text| text.encode_utf16().collect::<Vec<_>>());
            let starts = || (0..units.len() as i32).filter(|at| units[*at as usize..].starts_with(&sought));
            assert_eq!(order(&whole, &part), units.cmp(&sought));
            assert_eq!(find(&whole, &part, from.into()), starts().find(|at| *at >= from).unwrap_or(-1));
            assert_eq!(find_last(&whole, &part, from.into()), starts().rfind(|at| *at <= from).unwrap_or(-1));
            let cut: Vec<_> = units.iter().copied().skip(from as usize).take(3).collect();
            let whole_letters: String = char::decode_utf16(cut).flatten().collect();
            assert_eq!(slice(&whole, from.into(), (from + 3).into()), whole_letters);
        }
    }
}
