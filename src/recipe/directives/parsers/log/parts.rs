//! The columns that a request line, a URI or a time is further cut into.

use std::borrow::Cow;

use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::Offset;
use percent_encoding::percent_decode_str;

use super::fields::Field;
use crate::recipe::data::{Builder, Value, Vector};
use crate::schema::Type;

pub(super) struct Part {
    pub kind: &'static str,
    /// Follows the field's path.
    pub suffix: String,
    pub values: Vector,
}

/// Each part's kind, and the end of its path.
type Names<const N: usize> = [(&'static str, &'static str); N];

const REQUEST: Names<3> = [("http.method", ".method"), ("http.uri", ".uri"), ("http.protocol_version", ".protocol")];
const PROTOCOL: Names<2> = [("http.protocol", ""), ("http.protocol.version", ".version")];
const URI: Names<7> = [
    ("http.protocol", ".protocol"),
    ("http.userinfo", ".userinfo"),
    ("http.host", ".host"),
    ("http.port", ".port"),
    ("http.path", ".path"),
    ("http.querystring", ".query"),
    ("http.ref", ".ref"),
];
/// Each with the code that writes it.
const TIME: [(&str, &str, &str); 14] = [
    ("time.day", "day", "%-d"),
    ("time.monthname", "monthname", "%B"),
    ("time.month", "month", "%-m"),
    ("time.week", "weekofweekyear", "%-V"),
    ("time.year", "weekyear", "%G"),
    ("time.year", "year", "%Y"),
    ("time.hour", "hour", "%-H"),
    ("time.minute", "minute", "%-M"),
    ("time.second", "second", "%-S"),
    ("time.millisecond", "millisecond", "%3f"),
    ("time.microsecond", "microsecond", "%6f"),
    ("time.nanosecond", "nanosecond", "%9f"),
    ("time.date", "date", "%Y-%m-%d"),
    ("time.time", "time", "%H:%M:%S"),
];

/// The field itself, then its parts. Rows with a time that cannot be join `misfits`.
pub(super) fn dissect(field: &Field, values: Vector, misfits: &mut Vec<usize>) -> Vec<Part> {
    let mut parts = Vec::new();
    add(&mut parts, field.kind, String::new(), values.clone());
    if let Some(format) = &field.time_format {
        let read = |(row, value): (usize, Value)| {
            let time =
                strtime::parse(format, value.as_str()?).and_then(|time| Ok((time.to_datetime()?, time.offset())));
            // A format of the user's own need not hold both a date and a time.
            misfits.extend((time.is_err() && field.kind != "time.localizedstring").then_some(row));
            time.ok().map(|(local, offset)| (local, offset.unwrap_or(Offset::UTC)))
        };
        add_times(&mut parts, &values.iter().enumerate().map(read).collect::<Vec<_>>());
    }
    parts
}

fn add(parts: &mut Vec<Part>, kind: &'static str, suffix: String, values: Vector) {
    let inner = match kind {
        "http.firstline" => cut(&values, REQUEST, request),
        "http.protocol_version" => cut(&values, PROTOCOL, protocol),
        "http.uri" => cut(&values, URI, uri),
        _ => Vec::new(),
    };
    parts.push(Part { kind, suffix: suffix.clone(), values: values.or_typed(Type::Text) });
    inner.into_iter().for_each(|part| add(parts, part.kind, format!("{suffix}{}", part.suffix), part.values));
}

fn cut<const N: usize>(values: &Vector, names: Names<N>, split: fn(&str) -> Option<[Value<'_>; N]>) -> Vec<Part> {
    let mut columns = names.map(|_| Builder::with_capacity(values.len()));
    for (row, value) in values.iter().enumerate() {
        match value.as_str().and_then(split) {
            Some(pieces) => columns.iter_mut().zip(pieces).for_each(|(column, piece)| column.push(piece)),
            None => columns.iter_mut().for_each(|column| column.pad_to(row + 1)),
        }
    }
    let part =
        |((kind, suffix), values): ((_, &str), Builder)| Part { kind, suffix: suffix.into(), values: values.finish() };
    names.into_iter().zip(columns).map(part).collect()
}

fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// A line that was too long for the server has lost its protocol.
fn request(line: &str) -> Option<[Value<'_>; 3]> {
    let (method, rest) = line.split_once(' ')?;
    let whole = rest.rsplit_once(' ').filter(|(_, protocol)| protocol.starts_with("HTTP/"));
    Some([method.into(), whole.map_or(rest, |(uri, _)| uri).into(), whole.map(|(_, protocol)| protocol).into()])
}

fn protocol(text: &str) -> Option<[Value<'_>; 2]> {
    text.split_once('/').map(|(name, version)| [name.into(), version.into()])
}

/// Cuts without judging, since clients send anything. As in Wrangler, a query starts with `&`.
fn uri(text: &str) -> Option<[Value<'_>; 7]> {
    let (rest, fragment) = split_off(Some(text).filter(|text| !text.is_empty())?, '#');
    let (rest, query) = split_off(rest, '?');
    let absolute = rest.split_once("://").filter(|(scheme, _)| !scheme.contains('/'));
    let (authority, path) =
        absolute.map_or(("", rest), |(_, rest)| rest.split_at(rest.find('/').unwrap_or(rest.len())));
    let (user, address) = authority.rsplit_once('@').map_or((None, authority), |(user, address)| (Some(user), address));
    let with_port = address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    Some([
        absolute.map(|(scheme, _)| scheme).into(),
        user.into(),
        absolute.map(|_| with_port.map_or(address, |(host, _)| host)).into(),
        with_port.map(|(_, port)| port).into(),
        percent_decode_str(path).decode_utf8().unwrap_or(Cow::Borrowed(path)).into(),
        query.map(|query| format!("&{query}")).unwrap_or_default().into(),
        fragment.into(),
    ])
}

type Time = (DateTime, Offset);

fn add_times(parts: &mut Vec<Part>, times: &[Option<Time>]) {
    let mut add_written = |kind, suffix: String, write: &dyn Fn(Time) -> Option<String>| {
        let mut values = Builder::with_capacity(times.len());
        // The lines of a log come in runs of one second.
        for run in times.chunk_by(PartialEq::eq) {
            let text = run[0].and_then(write);
            run.iter().for_each(|_| values.push(text.as_deref().into()));
        }
        add(parts, kind, suffix, values.finish());
    };
    let instant = |(local, offset): Time| offset.to_timestamp(local).ok();
    let written = |code: &str, time: DateTime| {
        let text = strtime::format(code, time).ok()?;
        if code.ends_with('f') { text.parse::<u32>().ok().map(|count| count.to_string()) } else { Some(text) }
    };
    for (kind, name, code) in TIME {
        add_written(kind, format!(".{name}"), &|(local, _)| written(code, local));
    }
    add_written("time.epoch", ".epoch".into(), &|time| Some(instant(time)?.as_millisecond().to_string()));
    for (kind, name, code) in TIME {
        add_written(kind, format!(".{name}_utc"), &|time| written(code, Offset::UTC.to_datetime(instant(time)?)));
    }
}
