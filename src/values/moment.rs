//! Dates and times in the usual spellings.

use jiff::tz::{AmbiguousOffset, TimeZone};
use serde::{Deserialize, Serialize};

use super::calendar::{MONTHS, SECONDS_PER_DAY, WEEKDAYS, days_from_date};
use super::scan::Scan;

pub const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// The instant at which the zone's clocks show this time, unless they skip or repeat it. Both count seconds from 1970.
pub fn instant_in(zone: &TimeZone, clock_seconds: i64) -> Option<i64> {
    // The library's instants end before the last day of 9999, and its clock times do not.
    let clock = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
    let clock = clock.checked_add(jiff::SignedDuration::from_secs(clock_seconds)).ok()?;
    match zone.to_ambiguous_timestamp(clock).offset() {
        AmbiguousOffset::Unambiguous { offset } => Some(clock_seconds - i64::from(offset.seconds())),
        _ => None,
    }
}

/// What comes first in `03/04/2026`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    pub const BOTH: [Self; 2] = [Self::DayFirst, Self::MonthFirst];

    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MomentKind {
    Date,
    Time,
    Timestamp,
    /// A timestamp with a zone, held in UTC.
    Instant,
    Duration,
}

/// Seconds and nanoseconds since 1970, since midnight, or in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub kind: MomentKind,
    pub seconds: i64,
    pub nanos: u32,
}

impl Moment {
    /// Joins a day since 1970, a time of day and an offset from UTC.
    pub(super) fn join(days: Option<i32>, clock: Option<(u32, u32)>, offset: Option<i32>) -> Option<Self> {
        let kind = match (days, clock, offset) {
            (Some(_), None, None) => MomentKind::Date,
            (None, Some(_), None) => MomentKind::Time,
            (Some(_), Some(_), None) => MomentKind::Timestamp,
            (Some(_), Some(_), Some(_)) => MomentKind::Instant,
            _ => return None,
        };
        let (seconds, nanos) = clock.unwrap_or_default();
        let seconds =
            i64::from(days.unwrap_or(0)) * SECONDS_PER_DAY + i64::from(seconds) - i64::from(offset.unwrap_or(0));
        Some(Self { kind, seconds, nanos })
    }

    /// The moment, and whether reading it took `order`.
    #[inline(always)]
    pub fn parse(text: &[u8], order: DateOrder) -> Option<(Self, bool)> {
        Self::parse_padded(text, order).or_else(|| Self::parse_spelled(text, order))
    }

    /// `2026-03-01`, which most dates are.
    #[inline(always)]
    pub fn iso_date(text: &[u8]) -> Option<Self> {
        Self::join(Some(iso_days(text.try_into().ok()?)?), None, None)
    }

    /// `2026-03-01 14:30:00`, which most timestamps are.
    #[inline(always)]
    pub fn iso_timestamp(text: &[u8]) -> Option<Self> {
        let (date, [b' ' | b'T', time @ ..]) = text.split_first_chunk()? else { return None };
        let [hour, _, _, minute, _, _, second, _] = pairs(time.try_into().ok()?, b"00:00:00")?;
        Self::join(Some(iso_days(date)?), Some((seconds_of_day(hour, minute, second, None)?, 0)), None)
    }

    /// The same in UTC, as `2026-03-01T14:30:00Z`.
    #[inline(always)]
    pub fn iso_instant(text: &[u8]) -> Option<Self> {
        Some(Self { kind: MomentKind::Instant, ..Self::iso_timestamp(text.strip_suffix(b"Z")?)? })
    }

    /// `2026-03-01`, `01.03.2026` and either with a time, at fixed positions.
    #[inline(always)]
    fn parse_padded(text: &[u8], order: DateOrder) -> Option<(Self, bool)> {
        let pair = |high: u8, low: u8| {
            let (high, low) = (high.wrapping_sub(b'0'), low.wrapping_sub(b'0'));
            (high < 10 && low < 10).then_some(u32::from(high) * 10 + u32::from(low))
        };
        let (date, rest) = text.split_first_chunk::<10>()?;
        let (days, ordered) = match *date {
            [a1, a2, mark @ (b'/' | b'.' | b'-'), b1, b2, same, c1, c2, y1, y2] if mark == same => {
                let (first, second) = (pair(a1, a2)?, pair(b1, b2)?);
                let (day, month) = if order == DateOrder::DayFirst { (first, second) } else { (second, first) };
                (days_from_date(pair(c1, c2)? * 100 + pair(y1, y2)?, month, day)?, true)
            }
            _ => (iso_days(date)?, false),
        };
        let [b' ' | b'T', h1, h2, b':', m1, m2, ref rest @ ..] = *rest else {
            return Some((Self::join(Some(days), None, None).filter(|_| rest.is_empty())?, ordered));
        };
        let (second, nanos, rest) = match *rest {
            [b':', s1, s2, b'.', ref fraction @ ..] => {
                let mut scan = Scan(fraction);
                (pair(s1, s2)?, scan.nanos()?, scan.0)
            }
            [b':', s1, s2, ref rest @ ..] => (pair(s1, s2)?, 0, rest),
            _ => (0, 0, rest),
        };
        let (afternoon, offset) = match *rest {
            [] => (None, None),
            [b'Z'] => (None, Some(0)),
            [b' ', half @ (b'A' | b'P'), b'M'] => (Some(half == b'P'), None),
            [b'+' | b'-', ..] => {
                let mut scan = Scan(rest);
                (None, Some(scan.zone().filter(|_| scan.is_done())?))
            }
            _ => return None,
        };
        let seconds = seconds_of_day(pair(h1, h2)?, pair(m1, m2)?, second, afternoon)?;
        Some((Self::join(Some(days), Some((seconds, nanos)), offset)?, ordered))
    }

    fn parse_spelled(text: &[u8], order: DateOrder) -> Option<(Self, bool)> {
        let mut scan = Scan(text);
        if text.get(scan.count_digits()) == Some(&b':') {
            let clock = clock(&mut scan)?;
            return Some((Self::join(None, Some(clock), None).filter(|_| scan.is_done())?, false));
        }
        let (days, ordered) = date(&mut scan, order)?;
        if scan.is_done() {
            return Some((Self::join(Some(days), None, None)?, ordered));
        }
        scan.eat_any(&["T", ", ", "  ", " "])?;
        let clock = clock(&mut scan)?;
        scan.eat(" ");
        let offset = scan.zone();
        Some((Self::join(Some(days), Some(clock), offset).filter(|_| scan.is_done())?, ordered))
    }

    /// An ISO 8601 duration in days and smaller units, such as `P1DT12H30M`.
    pub fn parse_duration(text: &[u8]) -> Option<Self> {
        let text = std::str::from_utf8(text).ok().filter(|text| text.trim_start_matches('-').starts_with('P'))?;
        let span: jiff::Span = text.parse().ok()?;
        let nanos = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.as_nanos();
        let per_second = i128::from(NANOS_PER_SECOND);
        let seconds = nanos.div_euclid(per_second).try_into().ok()?;
        Some(Self { kind: MomentKind::Duration, seconds, nanos: nanos.rem_euclid(per_second) as u32 })
    }

    /// In nanoseconds or microseconds; `None` if it does not fit or would lose digits.
    #[inline(always)]
    pub fn ticks(self, nanos: bool) -> Option<i64> {
        if nanos {
            self.seconds.checked_mul(NANOS_PER_SECOND)?.checked_add(self.nanos.into())
        } else {
            self.seconds.checked_mul(1_000_000)?.checked_add((self.nanos / 1000).into()).filter(|_| !self.needs_nanos())
        }
    }

    /// Whether it is outside the years 1678 to 2261, which are all that 64 bits of nanoseconds span.
    #[inline(always)]
    pub fn is_far(self) -> bool {
        self.seconds.unsigned_abs() >= (i64::MAX / NANOS_PER_SECOND) as u64
    }

    #[inline(always)]
    pub fn needs_nanos(self) -> bool {
        !self.nanos.is_multiple_of(1000)
    }
}

/// The number that each byte makes with the next, if there are digits where `form` has zeros, and its other bytes.
#[inline(always)]
fn pairs(text: [u8; 8], form: &[u8; 8]) -> Option<[u32; 8]> {
    let values = u64::from_le_bytes(text) ^ u64::from_le_bytes(*form);
    // Adding this sets the top bit of a byte that is too great.
    let room = u64::from_le_bytes(form.map(|byte| if byte == b'0' { 0x76 } else { 0x7f }));
    let is_valid = (values.wrapping_add(room) | values) & 0x8080_8080_8080_8080 == 0;
    is_valid.then(|| (values * 10 + (values >> 8)).to_le_bytes().map(u32::from))
}

#[inline(always)]
fn iso_days(&[start @ .., tens, ones]: &[u8; 10]) -> Option<i32> {
    let [century, _, year, _, _, month, ..] = pairs(start, b"0000-00-")?;
    let [tens, ones] = [tens, ones].map(|digit| u32::from(digit.wrapping_sub(b'0')));
    days_from_date(century * 100 + year, month, (ones < 10).then_some(tens * 10 + ones)?)
}

/// `afternoon` is given on a 12-hour clock.
#[inline(always)]
pub(super) fn seconds_of_day(hour: u32, minute: u32, second: u32, afternoon: Option<bool>) -> Option<u32> {
    let hour = match afternoon {
        Some(afternoon) => (1..=12).contains(&hour).then_some(hour % 12 + 12 * u32::from(afternoon))?,
        None => hour,
    };
    (hour < 24 && minute < 60 && second < 60).then_some(hour * 3600 + minute * 60 + second)
}

fn clock(scan: &mut Scan) -> Option<(u32, u32)> {
    let hour = scan.number(1, 2)?;
    let minute = scan.eat(":").then(|| scan.number(2, 2))??;
    let (mut second, mut nanos) = (0, 0);
    if scan.eat(":") {
        second = scan.number(2, 2)?;
        if scan.eat_any(&[".", ","]).is_some() {
            nanos = scan.nanos()?;
        }
    }
    let afternoon = scan.eat_any(&[" am", " pm", "am", "pm", "\u{202f}am", "\u{202f}pm"]).map(|index| index % 2 == 1);
    Some((seconds_of_day(hour, minute, second, afternoon)?, nanos))
}

fn date(scan: &mut Scan, order: DateOrder) -> Option<(i32, bool)> {
    if scan.peek()?.is_ascii_alphabetic() && scan.name(&WEEKDAYS).is_some() {
        scan.eat_any(&[", ", " "])?;
    }
    let (year, month, day, ordered) = match scan.count_digits() {
        4 => {
            let year = scan.number(4, 4)?;
            let separator = ["-", "/", ".", "年"][scan.eat_any(&["-", "/", ".", "年"])?];
            // `2026.3.1` is a version and `4711-1-2` a part number, so those need two-digit parts.
            let least = if separator == "." || !(1800..2200).contains(&year) { 2 } else { 1 };
            let month = scan.number(least, 2)?;
            let day = scan.eat(if separator == "年" { "月" } else { separator }).then(|| scan.number(least, 2))??;
            if separator == "年" && !scan.eat("日") {
                return None;
            }
            (year, month, day, false)
        }
        1 | 2 => {
            let first = scan.number(1, 2)?;
            scan.eat_any(&["st", "nd", "rd", "th"]);
            let separators = ["/", ". ", ".", "-", " ", ""];
            let separator = separators[scan.eat_any(&separators)?];
            if let Some(month) = month_name(scan) {
                scan.eat_any(&[", ", " ", "-", "/"]);
                (scan.number(4, 4)?, month, first, false)
            } else {
                let second = scan.number(1, 2).filter(|_| !separator.trim().is_empty())?;
                let year = scan.eat(separator).then(|| scan.number(4, 4))??;
                let (day, month) = if order == DateOrder::DayFirst { (first, second) } else { (second, first) };
                (year, month, day, true)
            }
        }
        0 => {
            let month = month_name(scan)?;
            let day = scan.eat_any(&[" ", "-", "/"]).and_then(|_| scan.number(1, 2))?;
            scan.eat_any(&["st", "nd", "rd", "th"]);
            (scan.eat_any(&[", ", " ", "-", "/", ","]).and_then(|_| scan.number(4, 4))?, month, day, false)
        }
        _ => return None,
    };
    Some((days_from_date(year, month, day)?, ordered))
}

fn month_name(scan: &mut Scan) -> Option<u32> {
    scan.peek().filter(u8::is_ascii_alphabetic)?;
    let month = scan.name(&MONTHS)?;
    scan.eat_any(if month == 9 { &["t.", "t", "."] } else { &["."] });
    Some(month)
}

/// Whether the text starts like `25/03/26` or `25-Mar-26`, where nothing tells which part is the year.
pub fn has_two_digit_year(text: &[u8]) -> bool {
    let mut scan = Scan(text);
    let mut parts = || {
        scan.number(1, 2)?;
        let separator = ["/", "-", "."][scan.eat_any(&["/", "-", "."])?];
        scan.number(if separator == "." { 2 } else { 1 }, 2).or_else(|| scan.name(&MONTHS))?;
        scan.eat(separator).then(|| scan.number(2, 2))??;
        Some(matches!(scan.peek(), None | Some(b' ')))
    };
    parts() == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixed_positions_read_what_the_general_parser_reads() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..20_000 {
            let mut text = random
                .choice([
                    "2026-03-01",
                    "2024-02-29 23:59:09",
                    "2000-01-31T00:00:00Z",
                    "13/01/2026 14:30:00",
                    "01.12.1999T23:59:59Z",
                    "02-28-2024",
                    "01.12.1999 23:59",
                    "03/04/2026 12:30:00 PM",
                    "2026-03-01T10:00:00.123456+02:00",
                ])
                .unwrap()
                .as_bytes()
                .to_vec();
            let at = random.usize(..text.len());
            text[at] = *random.choice(b"0123456789./- :").unwrap();
            let order = DateOrder::BOTH[random.usize(..2)];
            assert_eq!(Moment::parse(&text, order), Moment::parse_spelled(&text, order), "{}", text.escape_ascii());
            if let Some(moment) =
                Moment::iso_date(&text).or(Moment::iso_timestamp(&text)).or(Moment::iso_instant(&text))
            {
                assert_eq!(Some((moment, false)), Moment::parse_spelled(&text, order), "{}", text.escape_ascii());
            }
        }
    }

    fn read(text: &str) -> Option<Moment> {
        Moment::parse(text.as_bytes(), DateOrder::DayFirst).map(|(moment, _)| moment)
    }

    #[test]
    fn reads_the_usual_spellings() {
        let day = Some(Moment { kind: MomentKind::Date, seconds: 1_772_323_200, nanos: 0 });
        for text in [
            "2026-03-01",
            "2026/3/1",
            "2026.03.01",
            "2026年3月1日",
            "1/3/2026",
            "01.03.2026",
            "01-Mar-2026",
            "01MAR2026",
            "1st March 2026",
            "March 1, 2026",
            "Mar. 1 2026",
            "Sun, 1 Mar 2026",
        ] {
            assert_eq!(read(text), day, "{text}");
        }
        for text in ["2026-03-01 14:30:00", "2026-03-01T14:30", "1/3/2026 2:30 PM", "1 Mar 2026, 14:30:00.000"] {
            assert_eq!(read(text).map(|moment| moment.seconds), Some(1_772_375_400), "{text}");
        }
        assert_eq!(read("2026-03-01T15:30:00+01:00"), read("2026-03-01 14:30:00Z"));
        assert_eq!(read("12:05:00 am").map(|moment| moment.seconds), Some(300));
    }

    #[test]
    fn refuses_what_is_no_date() {
        for text in
            ["2026-02-30", "2026.3.1", "1.2.3", "25/03/26", "1/3-2026", "24:00", "March", "2026-03-01x", "1 3 2026"]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
