//! A `match` for files like these, and for those that will follow them.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// With more kinds of name than this, only the extensions are matched.
const MOST_SHAPES: usize = 4;

/// Runs of digits, runs of letters, and each other character. The extension is one token.
pub(super) fn tokens(name: &str) -> Vec<&str> {
    let (stem, extension) = name.split_at(extension_start(name));
    let class = |letter: char| {
        if letter.is_ascii_digit() { 1 } else { 2 * u8::from(letter.is_alphabetic() || is_combining_mark(letter)) }
    };
    let mut tokens = Vec::new();
    let mut rest = stem;
    while let Some(first) = rest.chars().next() {
        let length = if class(first) == 0 {
            first.len_utf8()
        } else {
            rest.find(|letter| class(letter) != class(first)).unwrap_or(rest.len())
        };
        tokens.push(&rest[..length]);
        rest = &rest[length..];
    }
    tokens.push(extension);
    tokens
}

/// `.csv.gz` is one extension.
fn extension_start(name: &str) -> usize {
    let last = name.rfind('.').unwrap_or(name.len());
    if crate::decode::without_packing(name) == name {
        last
    } else {
        name[..last].rfind('.').filter(|_| crate::decode::Format::from_name(&name[..last]).is_some()).unwrap_or(last)
    }
}

fn is_digits(token: &str) -> bool {
    token.starts_with(|letter: char| letter.is_ascii_digit())
}

fn is_month(token: &str) -> bool {
    ["%b", "%B"].iter().any(|format| jiff::fmt::strtime::parse(format, token).is_ok())
}

/// Names of one shape have the same first word, and digits and punctuation in the same places.
pub(super) fn shape(name: &str) -> Vec<&str> {
    let tokens = tokens(name);
    let kind = |(index, token): (usize, &'_ str)| -> &'static str {
        if is_digits(token) {
            "0"
        } else if index + 1 == tokens.len() {
            "."
        } else {
            "a"
        }
    };
    let kept = |(index, token): (usize, _)| {
        if kind((index, token)) == "a" && (index == 0 || !str::starts_with(token, char::is_alphabetic)) {
            token
        } else {
            kind((index, token))
        }
    };
    tokens.iter().copied().enumerate().map(kept).collect()
}

/// Of extensions, in any letter case.
fn one_of<'a>(values: impl Iterator<Item = &'a str>) -> String {
    let mut values: Vec<_> = values.map(|value| escape(&value.trim_start_matches('.').to_lowercase())).collect();
    values.sort();
    values.dedup();
    match &values[..] {
        [only] if only.is_empty() => String::new(),
        _ => format!(r"\.(?i:{})", values.join("|")),
    }
}

/// `-` needs no backslash outside brackets, and names are full of it. Brackets keep `$` and `}` apart from a `${date:…}`.
pub(super) fn escape(text: &str) -> String {
    let literal = |text: &str| regex::escape(text).replace(r"\-", "-").replace(r"\$", "[$]").replace(r"\}", "[}]");
    // macOS writes an accent after its letter, and other systems write the two as one.
    let (composed, decomposed) = (String::from_iter(text.nfc()), String::from_iter(text.nfd()));
    match composed != decomposed && (text == composed || text == decomposed) {
        true => format!("(?:{}|{})", literal(&composed), literal(&decomposed)),
        false => literal(text),
    }
}

/// The regex for the token at `index` of each row, unless that is the same text in all.
pub(super) fn piece(rows: &[Vec<&str>], index: usize) -> Option<String> {
    let (mut values, first) = (rows.iter().map(|row| row[index]), rows[0][index]);
    let follows_a_year =
        || rows[0][index.saturating_sub(4)..index].iter().any(|token| is_digits(token) && token.len() == 4);
    Some(match first.len() {
        // A date keeps its length, where a counter outgrows it.
        length @ (4 | 6 | 8 | 12 | 14)
            if is_digits(first)
                && values
                    .all(|value| value.len() == length && (value.starts_with("19") || value.starts_with("20"))) =>
        {
            format!(r"\d{{{length}}}")
        }
        2 if is_digits(first) && follows_a_year() && rows.iter().all(|row| row[index].len() == 2) && first <= "31" => {
            r"\d{2}".into()
        }
        _ if is_digits(first) => r"\d+".into(),
        _ if rows.iter().all(|row| row[index] == first) && !is_month(first) => return None,
        _ => r"[\pL\pM]+".into(),
    })
}

fn pattern_of(names: &[&str]) -> String {
    let rows: Vec<_> = names.iter().map(|name| tokens(name)).collect();
    let last = rows[0].len() - 1;
    let group = |index| piece(&rows, index).map_or_else(|| escape(rows[0][index]), |regex| format!("({regex})"));
    (0..last).map(group).chain([one_of(rows.iter().map(|row| row[last]))]).collect()
}

/// A regex for names, or for their ends. If they have too many shapes, `any` stands for all before the extension.
pub(super) fn endings<'a>(names: impl Iterator<Item = &'a str>, any: &str) -> String {
    let mut shapes = BTreeMap::<_, Vec<&str>>::new();
    names.for_each(|name| shapes.entry(shape(name)).or_default().push(name));
    if shapes.len() > MOST_SHAPES {
        return format!("{any}{}", one_of(shapes.values().flatten().map(|name| &name[extension_start(name)..])));
    }
    shapes.values().map(|names| pattern_of(names)).collect::<Vec<_>>().join("|")
}

pub fn same_shape(first: &str, second: &str) -> bool {
    shape(first) == shape(second)
}

/// With `like`, only for names of that one's shape.
pub fn generalise(names: &[String], like: Option<&str>) -> String {
    endings(names.iter().map(String::as_str).filter(|name| like.is_none_or(|like| same_shape(like, name))), "[^.~].*")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(names: &[&str]) -> String {
        generalise(&names.iter().map(|name| name.to_string()).collect::<Vec<_>>(), None)
    }

    #[test]
    fn dates_and_counters_become_digits() {
        assert_eq!(pattern(&["orders_20260301_7.csv.gz"]), r"orders_(\d{8})_(\d+)\.(?i:csv\.gz)");
        assert_eq!(
            pattern(&["s-2026-03-01_north.csv", "s-2026-03-02_süd.xlsx"]),
            r"s-(\d{4})-(\d{2})-(\d{2})_([\pL\pM]+)\.(?i:csv|xlsx)"
        );
        assert_eq!(pattern(&["sales_Jan.csv"]), r"sales_([\pL\pM]+)\.(?i:csv)");
        assert_eq!(pattern(&["a1.csv", "stock (2).csv"]), r"a(\d+)\.(?i:csv)|stock \((\d+)\)\.(?i:csv)");
    }

    #[test]
    fn the_pattern_matches_every_name_that_it_came_from() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..500 {
            let name = |random: &mut fastrand::Rng| {
                let parts = (0..random.usize(1..5))
                    .map(|_| random.choice(["a", "Öl", "2026", "07", "_", "-", " ", "(", "$", "v.1"]).unwrap())
                    .collect::<String>();
                parts + random.choice([".csv", ".CSV", ".json.gz", ".zip"]).unwrap()
            };
            let names: Vec<_> = (0..random.usize(1..8)).map(|_| name(&mut random)).collect();
            let regex = crate::values::whole_regex(&generalise(&names, None)).unwrap();
            assert!(names.iter().all(|name| regex.is_match(name)), "{regex} for {names:?}");
        }
    }
}
