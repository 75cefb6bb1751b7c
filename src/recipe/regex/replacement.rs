//! What a match is replaced by: `$1` and `${name}` are groups, and a backslash escapes the next character.

use std::ops::Range;

use super::{Groups, JavaRegex};

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Group(usize),
}

#[derive(Clone, Debug)]
pub struct Replacement {
    parts: Vec<Part>,
    /// Other than the whole match, which costs nothing to find.
    pub(super) has_groups: bool,
}

impl Replacement {
    pub fn parse(source: &str, regex: &JavaRegex) -> Result<Self, String> {
        let (mut parts, mut letters) = (Vec::new(), source.chars());
        while let Some(mut letter) = letters.next() {
            if letter == '$' {
                let (group, rest) = group(letters.as_str(), regex)
                    .ok_or(r"a `$` in the replacement names no group of the regex; write `\$` for a dollar sign")?;
                parts.push(Part::Group(group));
                letters = rest.chars();
                continue;
            }
            if letter == '\\' {
                letter = letters.next().ok_or(r"the replacement ends in a backslash; write `\\` for one")?;
            }
            match parts.last_mut() {
                Some(Part::Text(text)) => text.push(letter),
                _ => parts.push(Part::Text(letter.into())),
            }
        }
        Ok(Self { has_groups: parts.iter().any(|part| matches!(part, Part::Group(1..))), parts })
    }

    #[inline]
    pub(super) fn pieces<'a>(
        &'a self,
        text: &'a str,
        found: Range<usize>,
        groups: &'a Groups,
    ) -> impl Iterator<Item = &'a str> {
        self.parts.iter().map(move |part| match part {
            Part::Text(literal) => literal,
            Part::Group(0) => &text[found.clone()],
            Part::Group(group) => groups.get(*group, text).unwrap_or_default(),
        })
    }
}

fn group<'a>(text: &'a str, regex: &JavaRegex) -> Option<(usize, &'a str)> {
    match text.strip_prefix('{') {
        Some(named) => {
            let (name, rest) = named.split_once('}')?;
            Some((1 + regex.names.iter().position(|own| own.as_deref() == Some(name))?, rest))
        }
        None => group_number(text, regex.group_count()),
    }
}

/// The longest run of digits that numbers one of `count` groups, and the text after it.
pub(super) fn group_number(text: &str, count: usize) -> Option<(usize, &str)> {
    let digits = text.bytes().take(9).take_while(u8::is_ascii_digit).count();
    (1..=digits).rev().find_map(|end| Some((text[..end].parse().ok().filter(|group| *group <= count)?, &text[end..])))
}
