//! Date patterns in Java's letters, for parsing values and for date parameters.

use std::str::FromStr;

use jiff::{Unit, ZonedDateTime};

use super::calendar::{MONTHS, WEEKDAYS, days_from_date};
use super::moment::{DateOrder, Moment, seconds_of_day};
use super::scan::Scan;

/// Two-digit years from here on are in the 1900s, as in POSIX.
const PIVOT_YEAR: u32 = 69;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Item {
    Literal(String),
    Field(char, usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    text: String,
    items: Vec<Item>,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('%') {
            return Err("date patterns use Java's letters, not % codes: write `yyyy-MM-dd` for `%Y-%m-%d`".into());
        }
        let mut items = Vec::new();
        let mut letters = text.chars().peekable();
        let mut in_quotes = false;
        while let Some(letter) = letters.next() {
            if letter == '\'' && letters.next_if_eq(&'\'').is_none() {
                in_quotes = !in_quotes;
            } else if in_quotes || !letter.is_ascii_alphabetic() {
                items.push(Item::Literal(letter.into()));
            } else {
                let count = 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count();
                items.push(field(letter, count)?);
            }
        }
        let pattern = Self { text: text.into(), items };
        if in_quotes {
            Err("a quote in the date pattern never closes".into())
        } else if pattern.has("m") && !pattern.has("Hhs") {
            Err("`mm` is minutes; the month is `MM`".into())
        } else if pattern.has("h") && !pattern.has("a") {
            Err("`hh` is the 12-hour clock and needs `a` for AM or PM; the 24-hour clock is `HH`".into())
        } else if !pattern.has("yMdDEHhms") {
            Err("the date pattern has no date or time in it; write one such as `yyyy-MM-dd`".into())
        } else {
            Ok(pattern)
        }
    }
}

fn field(letter: char, count: usize) -> Result<Item, String> {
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
        ('X' | 'x' | 'Z', 1..=3) => Ok(Item::Field('X', count)),
        _ => Err(format!(
            "`{}` is not a date field; use yyyy, MM, MMM, dd, DDD, EEE, HH, hh, a, mm, ss, SSS or XXX, \
             and put other letters in single quotes",
            letter.to_string().repeat(count)
        )),
    }
}

impl Pattern {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn position(&self, letters: &str) -> Option<usize> {
        self.items.iter().position(|item| matches!(item, Item::Field(letter, _) if letters.contains(*letter)))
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
        [("sS", Unit::Second), ("m", Unit::Minute), ("HhaX", Unit::Hour)]
            .into_iter()
            .find_map(|(letters, unit)| self.has(letters).then_some(unit))
            .unwrap_or(Unit::Day)
    }

    pub fn parse(&self, text: &[u8]) -> Option<Moment> {
        let mut scan = Scan(text);
        let (mut year, mut month, mut day, mut day_of_year) = (None, 1, 1, 1);
        let (mut hour, mut minute, mut second, mut nanos, mut afternoon, mut offset) = (None, 0, 0, 0, None, None);
        // Without separators only the full width tells where a field ends.
        let packed = self.items.windows(2).any(|pair| matches!(pair, [Item::Field(..), Item::Field(..)]));
        for item in &self.items {
            let short = |scan: &mut Scan, count: usize| scan.number(if packed { count } else { 1 }, 2);
            match *item {
                Item::Literal(ref literal) => scan.eat(literal).then_some(())?,
                Item::Field('y', 2) => {
                    year = scan.number(2, 2).map(|year| year + if year < PIVOT_YEAR { 2000 } else { 1900 })
                }
                Item::Field('y', _) => year = Some(scan.number(4, 4)?),
                Item::Field('M', 3..) => month = scan.name(&MONTHS)?,
                Item::Field('M', count) => month = short(&mut scan, count)?,
                Item::Field('d', count) => day = short(&mut scan, count)?,
                Item::Field('D', _) => day_of_year = scan.number(3, 3)?,
                Item::Field('E', _) => scan.name(&WEEKDAYS).map(drop)?,
                Item::Field('H' | 'h', count) => hour = Some(short(&mut scan, count)?),
                Item::Field('m', count) => minute = short(&mut scan, count)?,
                Item::Field('s', count) => second = short(&mut scan, count)?,
                Item::Field('S', _) => nanos = scan.nanos()?,
                Item::Field('a', _) => afternoon = Some(scan.eat_any(&["am", "pm"])? == 1),
                Item::Field(..) => offset = Some(scan.zone()?),
            }
        }
        let days = match year {
            Some(year) => {
                let days = days_from_date(year, month, day)? + day_of_year.checked_sub(1)? as i32;
                Some((days <= days_from_date(year, 12, 31)?).then_some(days)?)
            }
            None if self.has("yMdD") => return None,
            None => None,
        };
        let clock = match hour {
            Some(hour) => Some((seconds_of_day(hour, minute, second, afternoon)?, nanos)),
            None => None,
        };
        Moment::join(days, clock, offset).filter(|_| scan.is_done())
    }

    pub fn format(&self, time: &ZonedDateTime) -> String {
        let piece = |item: &Item| {
            let code = match *item {
                Item::Literal(ref literal) => return literal.clone(),
                Item::Field('S', count) => return format!("{:09}", time.subsec_nanosecond())[..count].to_owned(),
                Item::Field(letter, count) => strftime_code(letter, count),
            };
            time.strftime(code).to_string()
        };
        self.items.iter().map(piece).collect()
    }

    /// A regex for this pattern's text at any time.
    pub fn regex(&self) -> String {
        let piece = |item: &Item| match *item {
            Item::Literal(ref literal) => regex::escape(literal),
            Item::Field('M', 3..) | Item::Field('E' | 'a', _) => "[A-Za-z]{2,9}".into(),
            Item::Field('X', _) => "[-+][0-9:]{4,5}".into(),
            Item::Field(_, 1) => "[0-9]{1,2}".into(),
            Item::Field(_, count) => format!("[0-9]{{{count}}}"),
        };
        self.items.iter().map(piece).collect()
    }
}

fn strftime_code(letter: char, count: usize) -> &'static str {
    let codes: &[&str] = match letter {
        'y' => &["%y", "%y", "%Y"],
        'M' => &["%-m", "%m", "%b", "%B"],
        'd' => &["%-d", "%d"],
        'D' => &["%j"],
        'E' => &["%a", "%a", "%a", "%A"],
        'H' => &["%-H", "%H"],
        'h' => &["%-I", "%I"],
        'm' => &["%-M", "%M"],
        's' => &["%-S", "%S"],
        'a' => &["%p"],
        _ => &["%z", "%z", "%:z"],
    };
    codes[count.min(codes.len()) - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_and_matches_what_it_formats() {
        let mut random = fastrand::Rng::with_seed(3);
        for text in ["yyyyMMddHHmmss", "d/M/yy h:mm:ss a", "EEE, dd MMMM yyyy'T'HH:mm:ssXXX", "yyyy-DDD HH.mm.ss.SSS"] {
            let pattern: Pattern = text.parse().unwrap();
            let regex = regex::Regex::new(&format!("^{}$", pattern.regex())).unwrap();
            for _ in 0..500 {
                let seconds = random.i64(0..3_000_000_000);
                let written = pattern
                    .format(&jiff::Timestamp::from_second(seconds).unwrap().to_zoned_datetime(jiff::tz::TimeZone::UTC));
                assert_eq!(pattern.parse(written.as_bytes()).map(|moment| moment.seconds), Some(seconds), "{written}");
                assert!(regex.is_match(&written), "{written}");
            }
        }
    }

    #[test]
    fn refuses_the_classic_slips_with_a_hint() {
        for (text, hint) in [("YYYY-MM-dd", "`yyyy`"), ("yyyy-MM-DD", "`dd`"), ("yyyy-mm-dd", "`MM`"), ("%Y", "yyyy")] {
            assert!(text.parse::<Pattern>().unwrap_err().contains(hint), "{text}");
        }
    }
}
