//! When column names are the same, and how to keep them apart.

use std::collections::VecDeque;

use foldhash::HashMap;
use unicode_normalization::UnicodeNormalization;

/// What identifies a column once it has been read. No two columns differ only by case, as many sinks cannot tell.
pub fn name_key(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The same for names that differ only in case, Unicode form, spaces, hyphens or underscores. A separator between
/// digits counts, since `1-10` is not `110`.
pub fn match_key(name: &str) -> String {
    if name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return name.to_ascii_lowercase();
    }
    let lower =
        if name.is_ascii() { name_key(name) } else { name_key(&String::from_iter(name.nfc())).replace('ß', "ss") };
    let mut key = String::with_capacity(lower.len());
    for part in lower.split(|letter: char| letter.is_whitespace() || matches!(letter, '-' | '_')) {
        key.extend((key.ends_with(char::is_numeric) && part.starts_with(char::is_numeric)).then_some('_'));
        key.push_str(part);
    }
    if key.is_empty() { lower } else { key }
}

/// How a file wrote each of these unique names: beside `t`, the name `T_1` stands for `T`.
pub fn spellings<'a>(names: &[&'a str]) -> Vec<&'a str> {
    let by_key: HashMap<_, _> = names.iter().map(|name| (name_key(name), *name)).collect();
    let spelling = |name: &&'a str| {
        let base = name.rsplit_once('_').map(|(base, _)| base).filter(|base| is_repeat_of(base, name));
        base.filter(|base| by_key.get(&name_key(base)).is_some_and(|first| first != base)).unwrap_or(name)
    };
    names.iter().map(spelling).collect()
}

/// For each of a table's unique names, which of the `known` ones it is. The closest matches are taken first, and
/// each known name only once, so that `t` and `T` keep their own columns in any order.
pub fn align(known: &[&str], names: &[&str]) -> Vec<Option<usize>> {
    let (known_spellings, own_spellings) = (spellings(known), spellings(names));
    let rounds = [
        (known, names, str::to_owned as fn(&str) -> String),
        (&known_spellings[..], &own_spellings[..], str::to_owned),
        (known, names, name_key),
        (known, names, match_key),
    ];
    let (mut found, mut is_taken) = (vec![None; names.len()], vec![false; known.len()]);
    for (known, names, key) in rounds {
        let mut free = HashMap::<_, VecDeque<_>>::default();
        for at in (0..known.len()).filter(|at| !is_taken[*at]) {
            free.entry(key(known[at])).or_default().push_back(at);
        }
        for (name, found) in names.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            *found = free.get_mut(&key(name)).and_then(VecDeque::pop_front);
            found.iter().for_each(|at| is_taken[*at] = true);
        }
    }
    found
}

/// Whether one name may be a slip for the other, or a new spelling of it: they differ by one edit, by separators, or
/// by words at one end, as `email` and `email_address` do. Names that differ only in digits are columns of a series.
pub fn is_near(one: &str, other: &str) -> bool {
    let mut both = [words(one), words(other)];
    both.sort_by_key(|words| words.concat().len());
    let [short, long] = both.each_ref().map(|words| words.concat());
    let letters = |name: &str| name.replace(char::is_numeric, "");
    if short == long || letters(&short) == letters(&long) || short.is_empty() {
        return short == long && !short.is_empty();
    }
    // A few letters at one end are chance, unless they are a word of their own.
    let is_long_part = short.chars().count() >= 5 && (long.starts_with(&short) || long.ends_with(&short));
    is_long_part
        || both[1].starts_with(&both[0])
        || both[1].ends_with(&both[0])
        || (long.chars().count() >= 3 && long.len() - short.len() <= 4 && strsim::osa_distance(&short, &long) == 1)
}

/// Whether `name` is one that [`UniqueNames`] gives to a second column called `first`.
pub fn is_repeat_of(first: &str, name: &str) -> bool {
    let is_count = |suffix: &str| matches!(suffix.as_bytes(), [b'1'..=b'9'] | [b'1'..=b'9', b'0'..=b'9']);
    name.rsplit_once('_').is_some_and(|(base, suffix)| is_count(suffix) && name_key(base) == name_key(first))
}

/// In lower case. A word ends at a separator, and before the capital in `orderId`.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower) = (String::new(), false);
    for letter in name.chars() {
        spaced.extend((follows_lower && letter.is_uppercase()).then_some(' '));
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
        follows_lower = letter.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Hands out names that differ from all before: a repeat gets `_1`, `_2`, and an empty one is `colN`.
#[derive(Default)]
pub struct UniqueNames {
    /// Each key in use, with the last suffix that its repeats were given.
    taken: HashMap<String, usize>,
    count: usize,
}

impl UniqueNames {
    /// Names written in the header keep their place even when an earlier repeat would take them.
    pub fn for_header<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
        let mut names = Self::default();
        let firsts: Vec<bool> = cells
            .clone()
            .map(|cell| !cell.trim().is_empty() && names.taken.insert(name_key(cell), 0).is_none())
            .collect();
        let name = |(cell, first): (&str, bool)| {
            names.count += usize::from(first);
            if first { cell.trim().to_owned() } else { names.next(cell) }
        };
        cells.zip(firsts).map(name).collect()
    }

    pub fn reserve(&mut self, name: &str) {
        self.taken.entry(name_key(name)).or_default();
    }

    pub fn next(&mut self, wanted: &str) -> String {
        self.count += 1;
        let base = if wanted.trim().is_empty() { format!("col{}", self.count) } else { wanted.trim().to_owned() };
        let key = name_key(&base);
        let mut suffix = self.taken.get(&key).copied().unwrap_or(0);
        let mut name = base.clone();
        while self.taken.contains_key(&name_key(&name)) {
            suffix += 1;
            name = format!("{base}_{suffix}");
        }
        self.taken.insert(name_key(&name), 0);
        self.taken.insert(key, suffix);
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_names_differ_by_a_slip_a_separator_or_a_word() {
        let near =
            [("email", "emial"), ("email", "E-Mail"), ("email", "email_address"), ("id", "orderId"), ("ssn", "ssm")];
        let far = [("col1", "col2"), ("body", "body_5"), ("a", "b"), ("bin", "cabin"), ("email", "phone"), ("#", "%")];
        for (pairs, expected) in [(&near[..], true), (&far, false)] {
            for (one, other) in pairs {
                assert_eq!([is_near(one, other), is_near(other, one)], [expected; 2], "{one} and {other}");
            }
        }
    }

    #[test]
    fn exact_matches_come_first() {
        let known = ["t", "T_1", "Order ID", "1-10"];
        assert_eq!(align(&known, &["T", "t_1", "order_id", "110"]), [Some(1), Some(0), Some(2), None]);
        assert_eq!(align(&known, &["T", "order-id", "Order ID"]), [Some(1), None, Some(2)]);
    }

    #[test]
    fn repeats_and_gaps_get_names_of_their_own() {
        let names = UniqueNames::for_header(["id", " ID ", "", "id_1", "id", "col3"].into_iter());
        assert_eq!(names, ["id", "ID_2", "col3_1", "id_1", "id_3", "col3"]);
    }
}
