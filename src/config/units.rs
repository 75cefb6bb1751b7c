//! Durations, times, sizes and encodings as a job writes them.

use std::time::Duration;

use encoding_rs::Encoding;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};

pub(super) fn duration(text: String) -> Result<Duration, String> {
    let length = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())).ok();
    length
        .and_then(|length| length.try_into().ok())
        .ok_or_else(|| format!("`{text}` is not a duration; write one such as \"30s\", \"5m\", \"12h\" or \"7d\""))
}

/// An instant with its offset, or a date or time on the clock of `zone`.
pub fn parse_time(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    let local = || {
        text.parse::<civil::DateTime>()
            .and_then(|time| time.to_zoned_datetime(zone.clone()))
            .map(|time| time.timestamp())
    };
    text.parse()
        .or_else(|_| local())
        .map_err(|_| format!("`{text}` is not a time; write one such as 2026-03-01 or 2026-03-01T06:00"))
}

/// Like [`parse_time`], but a date alone stands for the last instant of its day.
pub fn parse_end(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    let time = parse_time(text, zone)?;
    let end = || time.to_zoned_datetime(zone.clone()).end_of_day().map_or(time, |end| end.timestamp());
    Ok(if text.contains(['T', 't', ' ']) { time } else { end() })
}

pub(super) fn percent(text: String) -> Result<f64, String> {
    let share = text.strip_suffix('%').and_then(|number| number.trim().parse().ok());
    share
        .filter(|share| (0.0..=100.0).contains(share))
        .ok_or_else(|| format!("`{text}` is not a share; write one from \"0%\" to \"100%\""))
}

pub(super) fn size(text: String) -> Result<u64, String> {
    let (count, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let units = [
        ("MB", 1_000_000),
        ("GB", 1_000_000_000),
        ("TB", 1_000_000_000_000),
        ("MiB", 1 << 20),
        ("GiB", 1 << 30),
        ("TiB", 1 << 40),
    ];
    let factor = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim())).map(|(_, factor)| *factor);
    count
        .parse::<u64>()
        .ok()
        .zip(factor)
        .and_then(|(count, factor)| count.checked_mul(factor))
        .ok_or_else(|| format!("`{text}` is not a size; write one such as \"500MB\" or \"20GiB\""))
}

pub(super) fn encoding(label: String) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| format!("`{label}` is not an encoding; use a WHATWG label such as \"utf-8\", \"windows-1252\", \"latin1\", \"gb18030\", \"shift_jis\" or \"utf-16le\""))
}

/// A string, or a list of them.
pub(super) fn strings(value: toml::Value) -> Result<Vec<String>, String> {
    let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
    values
        .iter()
        .map(|value| value.as_str().map(str::to_owned))
        .collect::<Option<_>>()
        .ok_or_else(|| "it must be text; write a list such as [\"a\", \"b\"]".into())
}
