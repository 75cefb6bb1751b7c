//! The two sed commands that Wrangler has: `s/regex/replacement/flags` and `y/from/to/`.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::recipe::regex::{Groups, JavaRegex, Replacement};

#[derive(Clone)]
pub(super) enum Script {
    Substitute(Box<JavaRegex>, Replacement, Range<usize>),
    Translate(BTreeMap<char, char>),
}

impl Script {
    pub fn parse(source: &str) -> Result<Self, String> {
        let malformed = || "the script is not valid; write `s/regex/replacement/g` or `y/abc/xyz/`".to_owned();
        let mut letters = source.trim_start().chars();
        let (command, delimiter) = letters.next().zip(letters.next()).ok_or_else(malformed)?;
        let (first, rest) = part(letters.as_str(), delimiter).ok_or_else(malformed)?;
        let (second, flags) = part(rest, delimiter).ok_or_else(malformed)?;
        match (command, flags.trim_end()) {
            ('s', flags) => Self::substitute(&first, &second, flags),
            ('y', "") => {
                let [from, to] = [first, second].map(|letters| unescaped(&letters));
                if from.len() != to.len() {
                    return Err("the two sides of `y` differ in length; give a character for each character".into());
                }
                Ok(Self::Translate(from.into_iter().zip(to).collect()))
            }
            _ => Err(malformed()),
        }
    }

    fn substitute(regex: &str, replacement: &str, flags: &str) -> Result<Self, String> {
        let (number, letters) = flags.split_at(flags.bytes().take_while(u8::is_ascii_digit).count());
        let nth = if number.is_empty() { Some(1) } else { number.parse().ok().filter(|nth: &usize| *nth > 0) };
        let nth = nth.filter(|_| letters.chars().all(|flag| "gI".contains(flag))).ok_or_else(|| {
            format!("`{flags}` are not flags of the script; write a number from 1, `g` for all, or `I` to ignore case")
        })?;
        let regex = JavaRegex::new(&format!("{}{regex}", if letters.contains('I') { "(?i)" } else { "" }))?;
        let replacement = Replacement::parse(replacement, &regex)?;
        Ok(Self::Substitute(regex.into(), replacement, nth - 1..if letters.contains('g') { usize::MAX } else { nth }))
    }

    #[inline]
    pub fn apply(&self, groups: &mut Groups, text: &str, out: &mut String) -> Result<(), String> {
        match self {
            Self::Substitute(regex, with, which) => regex.replace_using(groups, text, with, which.clone(), out)?,
            Self::Translate(map) => out.extend(text.chars().map(|letter| map.get(&letter).copied().unwrap_or(letter))),
        }
        Ok(())
    }
}

/// Up to the next delimiter that has no backslash, and the text after that.
fn part(text: &str, delimiter: char) -> Option<(String, &str)> {
    let (mut part, mut letters) = (String::new(), text.chars());
    loop {
        match letters.next()? {
            letter if letter == delimiter => return Some((part, letters.as_str())),
            '\\' => {
                let letter = letters.next()?;
                part.extend((letter != delimiter || !letter.is_ascii_alphanumeric()).then_some('\\'));
                part.push(letter);
            }
            letter => part.push(letter),
        }
    }
}

fn unescaped(text: &str) -> Vec<char> {
    let mut letters = text.chars();
    std::iter::from_fn(|| letters.next().and_then(|letter| if letter == '\\' { letters.next() } else { Some(letter) }))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str, text: &str) -> Result<String, String> {
        let mut out = String::new();
        Script::parse(script)?.apply(&mut Groups::default(), text, &mut out).map(|()| out)
    }

    #[test]
    fn replaces_the_chosen_matches_whatever_the_delimiter() {
        let mut random = fastrand::Rng::with_seed(5);
        let letters = ['a', 'b', '/', '|', '$', '&', '\\', 'é', '#'];
        for _ in 0..400 {
            let mut word = |len| (0..len).map(|_| random.choice(letters).unwrap()).collect::<String>();
            let (from, to, text, mark) = (word(1), word(2), word(30), word(1).replace('\\', ","));
            let escape = |letter: char| match letter {
                'a' | 'b' if !mark.contains(letter) => letter.to_string(),
                _ => format!("\\{letter}"),
            };
            let [regex, with] = [&from, &to].map(|text| text.chars().map(escape).collect::<String>());
            let (nth, all) = (random.usize(1..4), random.bool());
            let script = format!("s{mark}{regex}{mark}{with}{mark}{nth}{}", if all { "g" } else { "" });
            let joint = |index| if index == nth || (all && index > nth) { &to[..] } else { &from[..] };
            let pieces = text.split(&from).enumerate();
            let expected: String =
                pieces.flat_map(|(at, piece)| [if at > 0 { joint(at) } else { "" }, piece]).collect();
            assert_eq!(run(&script, &text), Ok(expected), "{script} on {text}");
        }
    }

    #[test]
    fn any_script_runs_or_is_refused_with_a_fix() {
        let mut random = fastrand::Rng::with_seed(6);
        let parts = ["/", "/", "/", "\\", "$", "1", "0", "g", "I", "(", ")", "é", "a*", "${", "}"];
        for _ in 0..3000 {
            let tail: String = (0..random.usize(..8)).map(|_| random.choice(parts).unwrap()).collect();
            let script = format!("{}/{tail}", random.choice(["s", "y"]).unwrap());
            assert!(run(&script, "aé1g").err().is_none_or(|message| message.contains("; ")), "{script}");
        }
    }
}
