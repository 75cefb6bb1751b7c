//! Offsets and zone names as Java reads and writes them in English.

use std::fmt::Write;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::fields::Fields;
use crate::values::scan::Scan;

/// With minutes east of UTC. `IST` is left out, since it means India, Ireland or Israel.
const NAMES: [(&str, &str, i32); 36] = [
    ("UTC", "Coordinated Universal Time", 0),
    ("GMT", "Greenwich Mean Time", 0),
    ("EST", "Eastern Standard Time", -300),
    ("EDT", "Eastern Daylight Time", -240),
    ("CST", "Central Standard Time", -360),
    ("CDT", "Central Daylight Time", -300),
    ("MST", "Mountain Standard Time", -420),
    ("MDT", "Mountain Daylight Time", -360),
    ("PST", "Pacific Standard Time", -480),
    ("PDT", "Pacific Daylight Time", -420),
    ("AKST", "Alaska Standard Time", -540),
    ("AKDT", "Alaska Daylight Time", -480),
    ("HST", "Hawaii Standard Time", -600),
    ("AST", "Atlantic Standard Time", -240),
    ("ADT", "Atlantic Daylight Time", -180),
    ("NST", "Newfoundland Standard Time", -210),
    ("NDT", "Newfoundland Daylight Time", -150),
    ("BST", "British Summer Time", 60),
    ("WET", "Western European Standard Time", 0),
    ("WEST", "Western European Summer Time", 60),
    ("CET", "Central European Standard Time", 60),
    ("CEST", "Central European Summer Time", 120),
    ("EET", "Eastern European Standard Time", 120),
    ("EEST", "Eastern European Summer Time", 180),
    ("MSK", "Moscow Standard Time", 180),
    ("SAST", "South Africa Standard Time", 120),
    ("SGT", "Singapore Standard Time", 480),
    ("HKT", "Hong Kong Standard Time", 480),
    ("JST", "Japan Standard Time", 540),
    ("KST", "Korean Standard Time", 540),
    ("AWST", "Australian Western Standard Time", 480),
    ("ACST", "Australian Central Standard Time", 570),
    ("AEST", "Australian Eastern Standard Time", 600),
    ("AEDT", "Australian Eastern Daylight Time", 660),
    ("NZST", "New Zealand Standard Time", 720),
    ("NZDT", "New Zealand Daylight Time", 780),
];

pub(super) fn long_name(short: &str, offset: i32) -> Option<&'static str> {
    NAMES.iter().find(|(own, _, minutes)| *own == short && minutes * 60 == offset).map(|(_, long, _)| *long)
}

/// `+01` for one letter, `+0100` for two and `+01:00` for three. With one, minutes that follow count.
pub(super) fn read_offset(scan: &mut Scan, count: usize, takes_z: bool) -> Option<i32> {
    if !(matches!(scan.peek()?, b'+' | b'-') || (takes_z && scan.peek()? == b'Z')) {
        return None;
    }
    let (before, offset) = (scan.0.len(), scan.zone()?);
    matches!((before - scan.0.len(), count), (1, _) | (_, 1) | (5, 2 | 4) | (6, 3 | 5)).then_some(offset)
}

/// A name, `GMT+1:00` or `+0100`. Modern rules also take a zone's id, and so give the fields read so far.
pub(super) fn read_name(scan: &mut Scan, modern: Option<&Fields>) -> Option<i32> {
    if matches!(scan.peek()?, b'+' | b'-' | b'Z') {
        return read_offset(scan, if modern.is_some() { 3 } else { 2 }, modern.is_some());
    }
    if let Some(sign) = scan.eat_any(&["GMT+", "GMT-", "UTC+", "UTC-"]) {
        let hours = scan.number(1, 2).filter(|hours| *hours <= 18)?;
        let minutes = if scan.eat(":") { scan.number(2, 2)? } else { scan.number(2, 2).unwrap_or(0) };
        return (minutes < 60).then_some((hours * 3600 + minutes * 60) as i32 * [1, -1][sign % 2]);
    }
    let id_len = scan.0.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"/_-+".contains(byte)).count();
    if let Some(fields) = modern.filter(|_| scan.0[..id_len].contains(&b'/')) {
        let zone = TimeZone::get(std::str::from_utf8(scan.take(id_len)).ok()?).ok()?;
        let days = fields.exact_days().unwrap_or(0);
        let time = Date::constant(1970, 1, 1).at(0, 0, 0, 0).checked_add(jiff::SignedDuration::from_secs(
            i64::from(days) * 86_400 + i64::from(fields.seconds(fields.hour.unwrap_or(12), None).unwrap_or(0)),
        ));
        return Some(zone.to_offset(zone.to_timestamp(time.ok()?).ok()?).seconds());
    }
    let mut eat = |name: &str| (modern.is_none() || scan.0.starts_with(name.as_bytes())) && scan.eat(name);
    // Long names first, since `Western` starts with `WEST`.
    let named = NAMES.iter().find(|(_, long, _)| eat(long));
    named.or_else(|| NAMES.iter().find(|(short, ..)| eat(short))).map(|(.., minutes)| minutes * 60)
}

pub(super) fn write_offset(offset: i32, count: usize, out: &mut String) {
    let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
    let _ = write!(out, "{sign}{:02}", minutes / 60);
    if count > 1 || minutes % 60 != 0 {
        let _ = write!(out, "{}{:02}", if matches!(count, 3 | 5) { ":" } else { "" }, minutes % 60);
    }
}

/// `GMT+1`, or `GMT+01:00` in full.
pub(super) fn write_from_gmt(offset: i32, in_full: bool, out: &mut String) {
    out.push_str("GMT");
    let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
    let _ = match minutes % 60 {
        _ if offset == 0 => Ok(()),
        _ if in_full => return write_offset(offset, 3, out),
        0 => write!(out, "{sign}{}", minutes / 60),
        rest => write!(out, "{sign}{}:{rest:02}", minutes / 60),
    };
}
