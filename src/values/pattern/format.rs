//! A moment to text, by modern rules, which include those of a job file.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::fields::week_start;
use super::{Item, Pattern, zones};
use crate::values::calendar::{MONTHS, SECONDS_PER_DAY, WEEKDAYS, date_from_days, days_from_date, weekday_from_days};
use crate::values::moment::{Moment, MomentKind};

const ZONE_LETTERS: &str = "XxOzV";
const QUARTERS: [&str; 4] = ["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"];

/// What a wall clock and a calendar show.
struct Local<'a> {
    days: i64,
    date: (i64, u32, u32),
    seconds: u32,
    nanos: u32,
    zone: Option<(&'a TimeZone, Timestamp, i32)>,
}

impl Pattern {
    pub fn format(&self, time: &ZonedDateTime) -> String {
        let (seconds, nanos) = (time.timestamp().as_second(), time.subsec_nanosecond() as u32);
        let mut out = String::new();
        self.write(Moment { kind: MomentKind::Instant, seconds, nanos }, Some(time.time_zone()), &mut out);
        out
    }

    /// Appends an instant as it is in `zone`, or without one a datetime. `None` if a field cannot be had.
    pub fn write(&self, moment: Moment, zone: Option<&TimeZone>, out: &mut String) -> Option<()> {
        let zone = zone.map(|zone| {
            let time = Timestamp::from_second(moment.seconds).unwrap_or(Timestamp::MAX);
            (zone, time, zone.to_offset(time).seconds())
        });
        let local = moment.seconds.checked_add(zone.map_or(0, |(.., offset)| offset.into()))?;
        let (days, seconds) = (local.div_euclid(SECONDS_PER_DAY), local.rem_euclid(SECONDS_PER_DAY) as u32);
        Local { days, date: date_from_days(days), seconds, nanos: moment.nanos, zone }.write(&self.items, out)
    }

    /// Whether it can only write a moment that has a zone.
    pub fn needs_zone(&self) -> bool {
        self.items.iter().any(|item| matches!(item, Item::Field(..)) && item.has(ZONE_LETTERS))
    }
}

impl Local<'_> {
    fn write(&self, items: &[Item], out: &mut String) -> Option<()> {
        for item in items {
            match *item {
                Item::Literal(ref text) => out.push_str(text),
                Item::Optional(ref inner) => {
                    let before = out.len();
                    self.write(inner, out).unwrap_or_else(|| out.truncate(before));
                }
                Item::Field(letter, count) if item.is_number() => {
                    let mut buffer = itoa::Buffer::new();
                    let digits = buffer.format(self.number(letter, count)?);
                    out.extend(std::iter::repeat_n('0', count.saturating_sub(digits.len())));
                    out.push_str(digits);
                }
                Item::Field(letter, count) if ZONE_LETTERS.contains(letter) => self.write_zone(letter, count, out)?,
                Item::Field(letter, count) => out.push_str(self.word(letter, count)),
            }
        }
        Some(())
    }

    fn number(&self, letter: char, count: usize) -> Option<u32> {
        let ((year, month, day), hour) = (self.date, self.seconds / 3600);
        let since_new_year = |days: i64| {
            let new_year = days_from_date(date_from_days(days).0.try_into().ok()?, 1, 1)?;
            Some((days - i64::from(new_year)) as u32)
        };
        let saturday = week_start(self.days) + 6;
        Some(match letter {
            'y' | 'Y' => {
                let year = u32::try_from(if letter == 'y' { year } else { date_from_days(saturday).0 }).ok()?;
                if count == 2 { year % 100 } else { year }
            }
            'M' => month,
            'Q' => month.div_ceil(3),
            'd' => day,
            'D' => since_new_year(self.days)? + 1,
            'w' => since_new_year(saturday)? / 7 + 1,
            'W' => (day + 5 - weekday_from_days(self.days)) / 7 + 1,
            'F' => day.div_ceil(7),
            'e' => weekday_from_days(self.days) + 1,
            'H' => hour,
            'k' => (hour + 23) % 24 + 1,
            'K' => hour % 12,
            'h' => (hour + 11) % 12 + 1,
            'm' => self.seconds / 60 % 60,
            's' => self.seconds % 60,
            'S' => self.nanos / 10u32.pow(9u32.checked_sub(count as u32)?),
            'n' => self.nanos,
            'A' => self.seconds * 1000 + self.nanos / 1_000_000,
            _ => return None,
        })
    }

    fn word(&self, letter: char, count: usize) -> &'static str {
        let month = self.date.1 as usize - 1;
        let (full, short) = match letter {
            'M' => (MONTHS[month], None),
            'E' => (WEEKDAYS[(weekday_from_days(self.days) as usize + 6) % 7], None),
            'Q' => (QUARTERS[month / 3], Some(["Q1", "Q2", "Q3", "Q4"][month / 3])),
            'G' => ("Anno Domini", Some("AD")),
            _ => return if self.seconds < 43_200 { "AM" } else { "PM" },
        };
        match count {
            4 => full,
            5 => &full[..1],
            _ => short.unwrap_or(&full[..3]),
        }
    }

    fn write_zone(&self, letter: char, count: usize, out: &mut String) -> Option<()> {
        let (zone, time, offset) = self.zone?;
        match (letter, zone.iana_name()) {
            ('X', _) if offset == 0 => out.push('Z'),
            ('X' | 'x', _) => zones::write_offset(offset, count, out),
            ('O', _) => zones::write_from_gmt(offset, count == 4, out),
            (_, None) => zones::write_offset(offset, 3, out),
            ('V', Some(id)) => out.push_str(id),
            (_, Some(id)) => match zone.to_offset_info(time).abbreviation() {
                short if count == 4 => out.push_str(zones::long_name(short, offset).unwrap_or(id)),
                short if short.starts_with(['+', '-']) => zones::write_from_gmt(offset, true, out),
                short => out.push_str(short),
            },
        }
        Some(())
    }
}
