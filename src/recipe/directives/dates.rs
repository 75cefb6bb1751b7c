//! Directives for dates. Wrangler's timestamp is an instant with a zone, and its datetime has none.
//!
//! A file's own dates count as whichever kind a directive needs, at UTC, since Wrangler would have had to parse them.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::cells::{Missing, in_place, written};
use crate::recipe::arguments::{Arguments, unknown};
use crate::recipe::data::{Frame, Value, Vector, Width};
use crate::recipe::definition::Use::{Reads, TextOrDate, Writes};
use crate::recipe::definition::{Action, Definition, Kind, Slot, Use};
use crate::schema::Type;
use crate::values::calendar::{SECONDS_PER_DAY, days_from_date};
use crate::values::moment::Moment;
use crate::values::moment::MomentKind::{self, Date, Instant};
use crate::values::pattern::Pattern;

const DATETIME: MomentKind = MomentKind::Timestamp;
const UNITS: [&str; 3] = ["seconds", "milliseconds", "microseconds"];

pub(super) fn definitions() -> Vec<Definition> {
    let with_pattern = |used: Use| [Slot::column("column", used), Slot::text("pattern")];
    let with_zone = |used: Use| [Slot::column("column", used), Slot::text("zone").optional()];
    vec![
        Definition::new(
            "parse-as-simple-date",
            with_pattern(TextOrDate),
            "Parses text to a timestamp in UTC, by a lenient pattern. Absent fields come from 1970-01-01 00:00 UTC.",
            "parse-as-simple-date :placed 'dd.MM.yyyy HH:mm'",
            |args| parse(args, Pattern::legacy, Pattern::parse, Instant),
        ),
        Definition::new(
            "parse-as-datetime",
            with_pattern(TextOrDate),
            "Parses text to a datetime, which has no zone, by a strict pattern with a date and a time.",
            "parse-as-datetime :placed 'yyyy-MM-dd HH:mm[:ss]'",
            |args| parse(args, Pattern::modern, Pattern::parse_wall_clock, DATETIME),
        ),
        Definition::new(
            "parse-timestamp",
            [Slot::column("column", Reads), Slot::new("unit", Kind::Text(&UNITS)).optional()],
            "Turns a count since 1970, by default of milliseconds, into a timestamp in UTC.",
            "parse-timestamp :created 'seconds'",
            parse_count,
        ),
        Definition::new(
            "format-date",
            with_pattern(Reads),
            "Writes a timestamp, in its own zone, or a date as text.",
            "format-date :placed 'yyyy-MM-dd'",
            |args| format(args, Instant),
        ),
        Definition::new(
            "format-datetime",
            with_pattern(Reads),
            "Writes a datetime as text.",
            "format-datetime :placed 'd MMM yyyy HH:mm'",
            |args| format(args, DATETIME),
        ),
        Definition::new(
            "diff-date",
            [Slot::column("later", Reads), Slot::column("earlier", Reads), Slot::column("target", Writes)],
            "Adds the first timestamp less the second, in milliseconds. `:now` is the time of the load.",
            "diff-date :shipped :placed :wait_ms",
            |args| {
                let names = ["later", "earlier", "target"].map(|slot| args.string(slot));
                args.uses.retain(|(name, _)| !is_now(name));
                Action::each(move |frame| difference(frame, &names))
            },
        ),
        Definition::new(
            "datetime-to-timestamp",
            with_zone(Reads),
            "Takes a datetime as the time on the clocks of a zone, by default UTC.",
            "datetime-to-timestamp :placed 'Europe/Berlin'",
            |args| {
                let zone = zone(args)?;
                in_place(args.string("column"), Missing::Skip, Type::Timestamptz, move |frame, values, as_read| {
                    frame.map(values, |value| match &value {
                        Value::Null => Ok(value),
                        Value::Moment(moment, _) if moment.kind == Instant && as_read => {
                            Ok(Value::Moment(*moment, zone.clone()))
                        }
                        _ => {
                            let local =
                                as_kind(&value, DATETIME, as_read).ok_or_else(|| wrong_kind(&value, DATETIME))?;
                            Ok(Value::Moment(instant_at(local, zone.as_ref()), zone.clone()))
                        }
                    })
                })
            },
        ),
        Definition::new(
            "timestamp-to-datetime",
            [Slot::column("column", Reads)],
            "Turns a timestamp into the datetime that the clocks of its zone show.",
            "timestamp-to-datetime :placed",
            |args| {
                in_place(args.string("column"), Missing::Skip, Type::Timestamp, |frame, values, as_read| {
                    frame.map(values, |value| match &value {
                        Value::Null => Ok(value),
                        Value::Moment(moment, zone) if moment.kind == Instant => {
                            Ok(wall_clock(*moment, zone.as_ref()).into())
                        }
                        _ => as_kind(&value, DATETIME, as_read)
                            .map(Value::from)
                            .ok_or_else(|| value.is_not("a timestamp")),
                    })
                })
            },
        ),
        Definition::new(
            "current-datetime",
            with_zone(Writes),
            "Puts the time of the load as a datetime in the zone, by default UTC.",
            "current-datetime :loaded 'America/Chicago'",
            |args| {
                let (name, zone) = (args.string("column"), zone(args)?);
                Action::each(move |frame| {
                    let now = wall_clock(now(frame), zone.as_ref());
                    frame.put(&name, Vector::Constant(now.into(), frame.len()));
                })
            },
        ),
    ]
}

#[inline]
fn as_kind(value: &Value, kind: MomentKind, as_read: bool) -> Option<Moment> {
    let Value::Moment(moment, _) = value else { return None };
    let is_own_date = as_read && matches!(moment.kind, Date | DATETIME | Instant);
    (moment.kind == kind || is_own_date).then_some(Moment { kind, ..*moment })
}

fn wrong_kind(value: &Value, kind: MomentKind) -> String {
    value.is_not(match kind {
        Instant => "a timestamp; `parse-as-simple-date` and `datetime-to-timestamp` make one",
        _ => "a datetime; `parse-as-datetime` and `timestamp-to-datetime` make one",
    })
}

fn warn_of_slip(frame: &mut Frame, pattern: &Pattern) {
    if let Some(slip) = pattern.slip() {
        frame.warn(slip.into());
    }
}

fn parse(
    args: &Arguments,
    compile: fn(&str) -> Result<Pattern, String>,
    read: impl Fn(&Pattern, &[u8]) -> Option<Moment> + Send + Sync + 'static,
    kind: MomentKind,
) -> Result<Action, String> {
    let pattern = compile(&args.string("pattern"))?;
    let (made, noun) = if kind == Instant { (Type::Timestamptz, "date") } else { (Type::Timestamp, "date and time") };
    let wanted = format!("a {noun} of the form `{}`", pattern.as_str());
    in_place(args.string("column"), Missing::Skip, made, move |frame, values, as_read| {
        let pattern = pattern.clone().at(frame.now);
        warn_of_slip(frame, &pattern);
        frame.map(values, |value| match &value {
            Value::Text(text) => read(&pattern, text.as_bytes()).map(Value::from).ok_or_else(|| value.is_not(&wanted)),
            Value::Null => Ok(value),
            Value::Moment(moment, _) if moment.kind == kind => Ok(value),
            _ => as_kind(&value, kind, as_read).map(Value::from).ok_or_else(|| value.is_not("text")),
        })
    })
}

fn parse_count(args: &mut Arguments) -> Result<Action, String> {
    let unit = args.optional("unit").unwrap_or(UNITS[1].into()).to_lowercase();
    let index = UNITS.iter().position(|known| *known == unit).ok_or_else(|| unknown("unit", &unit, &UNITS))?;
    let wanted = format!("a count of {unit} within the years 1 to 9999, as a long or text");
    let [first, last] =
        [(1, 1, 1), (9999, 12, 31)].map(|(year, month, day)| days_from_date(year, month, day).map(i64::from));
    let from_count = move |count| {
        let moment = Moment::from_ticks(Instant, count, 1000i64.pow(index as u32));
        (first..=last).contains(&Some(moment.seconds.div_euclid(SECONDS_PER_DAY))).then_some(moment)
    };
    in_place(args.string("column"), Missing::Skip, Type::Timestamptz, move |frame, values, as_read| {
        frame.map(values, |value| {
            let moment = match &value {
                Value::Null | Value::Moment(Moment { kind: Instant, .. }, _) => return Ok(value),
                Value::Integer(count, Width::Long) => from_count(*count),
                Value::Text(text) => text.parse().ok().and_then(from_count),
                _ => as_kind(&value, Instant, as_read),
            };
            moment.map(Value::from).ok_or_else(|| value.is_not(&wanted))
        })
    })
}

fn format(args: &Arguments, kind: MomentKind) -> Result<Action, String> {
    let pattern = Pattern::modern(&args.string("pattern"))?;
    let missing = if kind == Instant { Missing::Fail } else { Missing::Skip };
    in_place(args.string("column"), missing, Type::Text, move |frame, values, as_read| {
        warn_of_slip(frame, &pattern);
        let utc = TimeZone::UTC;
        written(frame, values, |value, out| {
            let is_date = kind == Instant && matches!(value, Value::Moment(Moment { kind: Date, .. }, _));
            let moment = as_kind(value, kind, as_read || is_date).ok_or_else(|| wrong_kind(value, kind))?;
            let zone = if let Value::Moment(_, Some(zone)) = value { zone } else { &utc };
            pattern.write(moment, (kind == Instant).then_some(zone), out).ok_or_else(|| match kind {
                DATETIME if pattern.needs_zone() => "a datetime has no zone for the pattern to write".to_owned(),
                _ => value.is_not("within the years 1 to 9999"),
            })
        })
    })
}

fn is_now(name: &str) -> bool {
    name.eq_ignore_ascii_case("now")
}

fn now(frame: &Frame) -> Moment {
    Moment::from_ticks(Instant, frame.now.as_microsecond(), 1_000_000)
}

fn difference(frame: &mut Frame, [later, earlier, target]: &[String; 3]) {
    let sides = [later, earlier].map(|name| match is_now(name) {
        true => (Vector::Constant(now(frame).into(), frame.len()), false),
        false => (frame.require(name), frame.named(name).is_some_and(|column| column.as_read)),
    });
    let mut has_skipped = false;
    let gaps = frame.build(|row| {
        let [later, earlier] = sides.each_ref().map(|(values, as_read)| {
            let value = values.get(row);
            let moment = as_kind(&value, Instant, *as_read);
            has_skipped |= moment.is_none() && !value.is_null();
            moment.and_then(|moment| moment.seconds.checked_mul(1000)?.checked_add((moment.nanos / 1_000_000).into()))
        });
        Ok(later.zip(earlier).and_then(|(later, earlier)| later.checked_sub(earlier)).into())
    });
    if has_skipped {
        frame.warn("it gives null for values that are not timestamps; use `parse-as-simple-date` before it".into());
    }
    frame.put(target, gaps.or_typed(Type::Int));
}

/// An id such as `Europe/Berlin`, or an offset such as `+05:30` or `GMT-8`. None for UTC.
fn zone(args: &Arguments) -> Result<Option<TimeZone>, String> {
    let Some(name) = args.optional("zone").filter(|name| !["UTC", "Z", "UT"].contains(&name.as_str())) else {
        return Ok(None);
    };
    let fixed = || {
        let offset = ["UTC", "GMT", "UT", ""].iter().find_map(|prefix| name.strip_prefix(prefix))?;
        let epoch = Pattern::legacy("z").ok()?.parse_whole(format!("GMT{offset}").as_bytes())?;
        Offset::from_seconds(-epoch.seconds as i32).ok().filter(|_| !name.is_empty()).map(TimeZone::fixed)
    };
    let zone = fixed().or_else(|| TimeZone::get(&name).ok().filter(|zone| !zone.is_unknown()));
    zone.map(Some).ok_or_else(|| format!("unknown zone `{name}`; write one such as 'Europe/Berlin' or '+05:30'"))
}

/// The nearest time that zones have rules for. Files often mark an open end by 9999-12-31, which lies past them.
fn within_rules(seconds: i64) -> Timestamp {
    let margin = 2 * SECONDS_PER_DAY;
    let seconds = seconds.clamp(Timestamp::MIN.as_second() + margin, Timestamp::MAX.as_second() - margin);
    Timestamp::from_second(seconds).unwrap_or_default()
}

fn wall_clock(instant: Moment, zone: Option<&TimeZone>) -> Moment {
    let offset = zone.map_or(0, |zone| zone.to_offset(within_rules(instant.seconds)).seconds());
    Moment { kind: DATETIME, seconds: instant.seconds + i64::from(offset), ..instant }
}

/// As in Java, a time that the clocks skip moves forward, and one that they repeat is the earlier.
fn instant_at(local: Moment, zone: Option<&TimeZone>) -> Moment {
    let shown = within_rules(local.seconds);
    let instant = zone.and_then(|zone| zone.to_timestamp(Offset::UTC.to_datetime(shown)).ok()).unwrap_or(shown);
    Moment { kind: Instant, seconds: local.seconds + instant.as_second() - shown.as_second(), ..local }
}
