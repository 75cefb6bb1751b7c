//! Date patterns in Java's letters, for parsing values, for date parameters and for recipes.

mod fields;
mod fixed;
mod format;
mod parse;
#[cfg(test)]
mod tests;
mod zones;

use std::str::FromStr;

use jiff::{Timestamp, Unit};

use super::moment::DateOrder;
use fixed::Fixed;

/// Of optional sections.
const DEEPEST: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    /// A job file's: few letters, and the classic slips are refused.
    Job,
    /// Java's `SimpleDateFormat`. Two-digit years lie around this time.
    Legacy(Timestamp),
    /// Java's `DateTimeFormatter`.
    Modern,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Item {
    Literal(String),
    Field(char, usize),
    Optional(Vec<Item>),
}

impl Item {
    fn has(&self, letters: &str) -> bool {
        match self {
            Self::Literal(_) => false,
            Self::Field(letter, _) => letters.contains(*letter),
            Self::Optional(items) => items.iter().any(|item| item.has(letters)),
        }
    }

    fn is_number(&self) -> bool {
        match *self {
            Self::Field('M' | 'Q' | 'e', count) => count < 3,
            Self::Field(letter, _) => !matches!(letter, 'E' | 'a' | 'G' | 'X' | 'x' | 'Z' | 'z' | 'V' | 'O'),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    text: String,
    items: Vec<Item>,
    dialect: Dialect,
    fixed: Option<Fixed>,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('%') {
            return Err("date patterns use Java's letters, not % codes: write `yyyy-MM-dd` for `%Y-%m-%d`".into());
        }
        let pattern = Self::new(text, Dialect::Job)?;
        match pattern.slip() {
            Some(slip) => Err(slip.into()),
            None if pattern.has("yMdDEHhms") => Ok(pattern),
            None => Err("the date pattern has no date or time in it; write one such as `yyyy-MM-dd`".into()),
        }
    }
}

fn items(letters: &mut Letters, dialect: Dialect, depth: usize) -> Result<Vec<Item>, String> {
    let (mut found, mut in_quotes) = (Vec::new(), false);
    while let Some(letter) = letters.next() {
        let is_markup = !in_quotes && dialect == Dialect::Modern;
        match letter {
            '\'' if letters.next_if_eq(&'\'').is_none() => in_quotes = !in_quotes,
            '[' if is_markup && depth < DEEPEST => found.push(Item::Optional(items(letters, dialect, depth + 1)?)),
            ']' if is_markup && depth > 0 => break,
            '[' | ']' | '{' | '}' | '#' if is_markup => {
                return Err(format!("`{letter}` cannot stand there in a date pattern; put it in single quotes"));
            }
            _ if in_quotes || !letter.is_ascii_alphabetic() => found.push(Item::Literal(letter.into())),
            _ => {
                let count = 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count();
                found.push(match dialect {
                    Dialect::Job => job_field(letter, count)?,
                    Dialect::Legacy(_) => legacy_field(letter, count)?,
                    Dialect::Modern => modern_field(letter, count)?,
                });
            }
        }
    }
    if in_quotes { Err("a quote in the date pattern never closes".into()) } else { Ok(found) }
}

type Letters<'a> = std::iter::Peekable<std::str::Chars<'a>>;

fn job_field(letter: char, count: usize) -> Result<Item, String> {
    match (letter, count) {
        ('Y', _) => Err("`YYYY` is the week-based year, which is wrong around New Year; write `yyyy`".into()),
        ('D', 1 | 2) => Err("`DD` is the day of the year; write `dd` for the day of the month, or `DDD`".into()),
        ('u', 2 | 4) => Ok(Item::Field('y', count)),
        ('y', 2 | 4)
        | ('M' | 'E', 1..=4)
        | ('d' | 'H' | 'h' | 'm' | 's', 1 | 2)
        | ('D', 3)
        | ('S', 1..=9)
        | ('a', 1) => Ok(Item::Field(letter, count)),
        ('X' | 'x' | 'Z', 1..=3) => Ok(Item::Field('x', count.max(2))),
        _ => Err(unknown_field(letter, count)),
    }
}

fn legacy_field(letter: char, count: usize) -> Result<Item, String> {
    match (letter, count) {
        ('L', _) => Ok(Item::Field('M', count)),
        ('X', ..=3) => Ok(Item::Field(letter, count)),
        _ if "GyYMwWDdFEuaHkKhmsSzZ".contains(letter) => Ok(Item::Field(letter, count)),
        _ => Err(unknown_field(letter, count)),
    }
}

fn modern_field(letter: char, count: usize) -> Result<Item, String> {
    let (letter, count) = match (letter, count) {
        ('u', ..=9) => ('y', count),
        ('L', ..=5) => ('M', count),
        ('q', ..=4) => ('Q', count),
        ('e' | 'c', 3..=5) => ('E', count),
        ('c', 1) => ('e', 1),
        ('Z', ..=3) => ('x', 2),
        ('Z', 4) => ('O', 4),
        ('Z', 5) => ('X', 3),
        ('y' | 'Y' | 'S' | 'n' | 'A', ..=9)
        | ('M' | 'E' | 'G' | 'X' | 'x', ..=5)
        | ('Q' | 'z', ..=4)
        | ('D', ..=3)
        | ('d' | 'H' | 'k' | 'K' | 'h' | 'm' | 's' | 'w' | 'e', ..=2)
        | ('a' | 'W' | 'F', 1)
        | ('O', 1 | 4)
        | ('V', 2) => (letter, count),
        _ => return Err(unknown_field(letter, count)),
    };
    Ok(Item::Field(letter, count))
}

fn unknown_field(letter: char, count: usize) -> String {
    format!(
        "`{}` is not a date field; use yyyy, MM, MMM, dd, DDD, EEE, HH, hh, a, mm, ss, SSS or XXX, \
         and put other letters in single quotes",
        letter.to_string().repeat(count)
    )
}

impl Pattern {
    fn new(text: &str, dialect: Dialect) -> Result<Self, String> {
        let items = items(&mut text.chars().peekable(), dialect, 0)?;
        Ok(Self { text: text.into(), fixed: Fixed::of(&items), items, dialect })
    }

    /// What it parses is an instant, with absent fields from 1970-01-01 00:00 UTC.
    pub fn legacy(text: &str) -> Result<Self, String> {
        Self::new(text, Dialect::Legacy(Timestamp::now()))
    }

    pub fn modern(text: &str) -> Result<Self, String> {
        Self::new(text, Dialect::Modern)
    }

    /// Sets the clock by which legacy rules place a two-digit year.
    pub fn at(mut self, now: Timestamp) -> Self {
        if let Dialect::Legacy(own) = &mut self.dialect {
            *own = now;
        }
        self
    }

    /// A letter that is most likely not the one meant.
    pub fn slip(&self) -> Option<&'static str> {
        if self.has("m") && !self.has("HhkKs") {
            Some("`mm` is minutes; the month is `MM`")
        } else if self.has("h") && !self.has("a") {
            Some("`hh` is the 12-hour clock and needs `a` for AM or PM; the 24-hour clock is `HH`")
        } else if self.dialect == Dialect::Job {
            None
        } else if self.has("H") && self.has("a") {
            Some("`HH` is the 24-hour clock and takes no notice of AM or PM; the 12-hour clock is `hh`")
        } else if self.has("Y") && !self.has("w") {
            Some("`YYYY` is the week-based year, which is wrong around New Year; write `yyyy`")
        } else {
            (self.has("D") && self.has("M")).then_some("`DD` is the day of the year; the day of the month is `dd`")
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn position(&self, letters: &str) -> Option<usize> {
        self.items.iter().position(|item| item.has(letters))
    }

    fn has(&self, letters: &str) -> bool {
        self.position(letters).is_some()
    }

    /// The order that the pattern implies for dates that end in the year.
    pub fn order(&self) -> Option<DateOrder> {
        let (day, month) = (self.position("d")?, self.position("M")?);
        (self.position("y")? > day).then_some(if day < month { DateOrder::DayFirst } else { DateOrder::MonthFirst })
    }

    /// How often the formatted text can change.
    pub fn finest_unit(&self) -> Unit {
        [("sS", Unit::Second), ("m", Unit::Minute), ("Hhax", Unit::Hour)]
            .into_iter()
            .find_map(|(letters, unit)| self.has(letters).then_some(unit))
            .unwrap_or(Unit::Day)
    }

    /// A regex for this pattern's text at any time.
    pub fn regex(&self) -> String {
        let piece = |item: &Item| match *item {
            Item::Literal(ref literal) => regex::escape(literal),
            Item::Field('M', 3..) | Item::Field('E' | 'a', _) => "[A-Za-z]{2,9}".into(),
            Item::Field('x', _) => "[-+][0-9:]{4,5}".into(),
            Item::Optional(_) => ".*".into(),
            Item::Field(_, 1) => "[0-9]{1,2}".into(),
            Item::Field(_, count) => format!("[0-9]{{{count}}}"),
        };
        self.items.iter().map(piece).collect()
    }
}
