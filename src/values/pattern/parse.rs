//! Text to a moment, by each dialect's rules.

use jiff::Timestamp;

use super::fields::Fields;
use super::{Dialect, Item, Pattern, zones};
use crate::values::calendar::{MONTHS, SECONDS_PER_DAY, WEEKDAYS, date_from_days, days_from_date};
use crate::values::moment::{Moment, MomentKind};
use crate::values::scan::Scan;

/// In a job file, two-digit years from here on are in the 1900s, as in POSIX.
const PIVOT_YEAR: u32 = 69;
/// By legacy rules they start so long ago.
const YEARS_BACK: i64 = 80;

impl Pattern {
    /// Legacy rules ignore text after the date.
    #[inline]
    pub fn parse(&self, text: &[u8]) -> Option<Moment> {
        self.parse_fixed(text).or_else(|| self.resolve(self.read(text, matches!(self.dialect, Dialect::Legacy(_)))?))
    }

    pub fn parse_whole(&self, text: &[u8]) -> Option<Moment> {
        self.parse_fixed(text).or_else(|| self.resolve(self.read(text, false)?))
    }

    /// The date and time as written, whatever offset follows them.
    pub fn parse_wall_clock(&self, text: &[u8]) -> Option<Moment> {
        let moment =
            self.parse_fixed(text).or_else(|| self.resolve(Fields { offset: None, ..self.read(text, false)? }));
        moment.filter(|moment| moment.kind == MomentKind::Timestamp)
    }

    #[inline]
    fn parse_fixed(&self, text: &[u8]) -> Option<Moment> {
        let (days, seconds) = self.fixed.as_ref()?.parse(text)?;
        match self.dialect {
            Dialect::Legacy(_) => Moment::join(Some(days), Some((seconds.unwrap_or(0), 0)), Some(0)),
            _ => Moment::join(Some(days), seconds.map(|seconds| (seconds, 0)), None),
        }
    }

    fn read(&self, text: &[u8], may_go_on: bool) -> Option<Fields> {
        let (mut scan, mut fields) = (Scan(text), Fields::default());
        self.read_items(&self.items, &mut scan, &mut fields)?;
        (may_go_on || scan.is_done()).then_some(fields)
    }

    fn read_items(&self, items: &[Item], scan: &mut Scan, fields: &mut Fields) -> Option<()> {
        for (index, item) in items.iter().enumerate() {
            match *item {
                Item::Literal(ref text) if self.dialect == Dialect::Job => scan.eat(text).then_some(())?,
                Item::Literal(ref text) => scan.0 = scan.0.strip_prefix(text.as_bytes())?,
                Item::Optional(ref inner) => {
                    let before = (*scan, *fields);
                    if self.read_items(inner, scan, fields).is_none() {
                        (*scan, *fields) = before;
                    }
                }
                Item::Field(letter, count) => {
                    while matches!(self.dialect, Dialect::Legacy(_)) && scan.eat_any(&[" ", "\t"]).is_some() {}
                    if item.is_number() {
                        let (least, most) = self.digits(letter, count, &items[index + 1..], scan);
                        let (before, number) = (scan.0.len(), scan.number(least, most)?);
                        self.set(letter, count, number, before - scan.0.len(), fields)?;
                    } else {
                        self.read_word(letter, count, scan, fields)?;
                    }
                }
            }
        }
        Some(())
    }

    /// The fewest and the most that a number may have.
    fn digits(&self, letter: char, count: usize, after: &[Item], scan: &Scan) -> (usize, usize) {
        let touching = || after.iter().take_while(|item| item.is_number());
        // Without separators only the full width tells where a field ends.
        let is_packed = || self.items.windows(2).any(|pair| matches!(pair, [Item::Field(..), Item::Field(..)]));
        match (self.dialect, letter, count) {
            (Dialect::Job, 'y' | 'D', _) => (count, count),
            (Dialect::Job, 'S', _) => (1, 9),
            (Dialect::Job, ..) => (if is_packed() { count } else { 1 }, 2),
            (Dialect::Legacy(_), ..) if touching().next().is_some() => (1, count.min(9)),
            (Dialect::Legacy(_), ..) => (scan.count_digits().max(1), 9),
            (_, 'S', _) | (_, 'y' | 'Y', 4..) => (count, count),
            (_, 'D', 3) => (3, 3),
            (_, _, 2) if letter != 'D' => (2, 2),
            _ => {
                let reserved: usize =
                    touching().map(|item| if let Item::Field(_, own) = item { *own } else { 0 }).sum();
                (count, scan.count_digits().saturating_sub(reserved).clamp(count, 9))
            }
        }
    }

    fn set(&self, letter: char, count: usize, number: u32, digits: usize, fields: &mut Fields) -> Option<()> {
        let is_legacy = matches!(self.dialect, Dialect::Legacy(_));
        match letter {
            'y' | 'Y' => {
                fields.is_year_short = digits == 2 && (count == 2 || (is_legacy && count == 1));
                let year = Some(if fields.is_year_short { self.full_year(number) } else { number });
                *(if letter == 'y' { &mut fields.year } else { &mut fields.week_year }) = year;
            }
            'M' => fields.month = Some(number),
            'd' => fields.day = Some(number),
            'D' => fields.day_of_year = Some(number),
            'w' => fields.week = Some(number),
            'W' => fields.week_of_month = Some(number),
            'F' => fields.weekday_in_month = Some(number),
            'u' | 'e' => {
                fields.weekday = Some((1..=7).contains(&number).then(|| (number - u32::from(letter == 'e')) % 7)?)
            }
            'H' => fields.hour = Some(number),
            'k' => fields.hour = Some(if number == 24 { 0 } else { number }),
            'h' => fields.half_day_hour = Some(number),
            'K' => fields.half_day_hour = Some((number < 12).then_some(number)?),
            'm' => fields.minute = Some(number),
            's' => fields.second = Some(number),
            'S' if is_legacy => fields.nanos = (number < 1000).then(|| number * 1_000_000)?,
            'S' => fields.nanos = number * 10u32.pow(9 - digits as u32),
            'n' => fields.nanos = number,
            'A' => {
                (fields.hour, fields.minute) = (Some(number / 3_600_000), Some(number / 60_000 % 60));
                (fields.second, fields.nanos) = (Some(number / 1000 % 60), number % 1000 * 1_000_000);
            }
            _ => {}
        }
        Some(())
    }

    fn full_year(&self, year: u32) -> u32 {
        let first = match self.dialect {
            Dialect::Job => 1900 + PIVOT_YEAR,
            Dialect::Legacy(now) => earliest(now).0,
            Dialect::Modern => 2000,
        };
        first + (year + 100 - first % 100) % 100
    }

    fn read_word(&self, letter: char, count: usize, scan: &mut Scan, fields: &mut Fields) -> Option<()> {
        let is_exact = self.dialect == Dialect::Modern;
        let mut name = |names: &[&str]| match is_exact {
            true => {
                let spelled = names.iter().map(|name| if count == 4 { name } else { name.get(..3).unwrap_or(name) });
                let (index, rest) =
                    spelled.enumerate().find_map(|(at, name)| Some((at, scan.0.strip_prefix(name.as_bytes())?)))?;
                scan.0 = rest;
                Some(index as u32 + 1)
            }
            false if names[0].len() < 3 => scan.eat_any(names).map(|index| index as u32 + 1),
            false => scan.name(names),
        };
        match letter {
            'M' => fields.month = Some(name(&MONTHS)?),
            'E' => fields.weekday = Some(name(&WEEKDAYS)? % 7),
            'a' => fields.afternoon = Some(name(&["AM", "PM"])? == 2),
            'G' => name(&[if is_exact && count == 4 { "Anno Domini" } else { "AD" }]).map(drop)?,
            'Q' => name(&["Q1", "Q2", "Q3", "Q4"]).map(drop)?,
            _ if self.dialect == Dialect::Job => fields.offset = Some(scan.zone()?),
            'X' | 'x' => fields.offset = Some(zones::read_offset(scan, count, letter == 'X')?),
            _ => fields.offset = Some(zones::read_name(scan, is_exact.then_some(&*fields))?),
        }
        Some(())
    }

    fn resolve(&self, fields: Fields) -> Option<Moment> {
        let (days, seconds) = match self.dialect {
            Dialect::Legacy(now) => return legacy_instant(&fields, now),
            Dialect::Job => {
                let days = if fields.has_date() { Some(fields.days(fields.year?)?) } else { None };
                let hour = fields.hour.or(fields.half_day_hour);
                (days, if let Some(hour) = hour { Some(fields.seconds(hour, fields.afternoon)?) } else { None })
            }
            Dialect::Modern => {
                let days = if fields.has_date() { Some(fields.exact_days()?) } else { None };
                let seconds = match (fields.hour, fields.half_day_hour.and(fields.afternoon)) {
                    (Some(24), _) if days.is_some() && fields.seconds(0, None)? + fields.nanos == 0 => Some(86_400),
                    (Some(hour), _) if fields.afternoon.is_some_and(|afternoon| afternoon != (hour >= 12)) => {
                        return None;
                    }
                    (Some(hour), _) => Some(fields.seconds(hour, None)?),
                    (None, Some(afternoon)) => Some(fields.half_day_seconds(afternoon)?),
                    (None, None) => None,
                };
                (days, seconds)
            }
        };
        Moment::join(days, seconds.map(|seconds| (seconds, fields.nanos)), fields.offset)
    }
}

/// The first day that a two-digit year can mean by legacy rules.
fn earliest(now: Timestamp) -> (u32, u32, u32) {
    let (year, month, day) = date_from_days(now.as_second().div_euclid(SECONDS_PER_DAY));
    ((year - YEARS_BACK).max(0) as u32, month, day)
}

fn legacy_instant(fields: &Fields, now: Timestamp) -> Option<Moment> {
    // Beside a month and a day, Java lets `YYYY` discard both. Here it is their year.
    let year = fields.year.or(fields.week_year).unwrap_or(1970);
    let mut days = fields.days(year)?;
    if fields.is_year_short {
        let (first_year, month, day) = earliest(now);
        if year == first_year && days < days_from_date(year, month, 1)? + day as i32 - 1 {
            days = fields.days(year + 100)?;
        }
    }
    let seconds = match (fields.hour, fields.half_day_hour, fields.afternoon) {
        (Some(hour), ..) | (None, Some(hour @ 13..), None) => fields.seconds(hour, None)?,
        _ => fields.half_day_seconds(fields.afternoon == Some(true))?,
    };
    Moment::join(Some(days), Some((seconds, fields.nanos)), fields.offset.or(Some(0)))
}
