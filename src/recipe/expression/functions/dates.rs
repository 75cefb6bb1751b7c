//! `date:` and `datetime:`. A date, a datetime and a timestamp each serve for the others.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Span, Timestamp};

use super::call::{Call, Result, maybe, or, wrong};
use super::quality::{is_date, is_time};
use super::table::Param::{Any, Text};
use super::table::{Function, table};
use crate::recipe::data::Value;
use crate::recipe::expression::compare::moment_of;
use crate::recipe::expression::number::Number;
use crate::values::calendar::{MONTHS, SECONDS_PER_DAY, WEEKDAYS};
use crate::values::moment::{Moment, MomentKind};

const EPOCH: DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;

pub(super) const DATE: &[Function] = table! { |call|
    Int, Error {
        YEAR(Any) => i32::from(date(call, 0)?.year());
        MONTH(Any) => i32::from(date(call, 0)?.month());
        DAY_OF_YEAR(Any) => i32::from(date(call, 0)?.day_of_year());
        DAY_OF_WEEK(Any) => weekday(date(call, 0)?) as i32 + 1;
        ERA(Any) => i32::from(date(call, 0)?.year() > 0);
        UNIXTIMESTAMP_SECONDS(Any) => moment(call, 0)?.0.seconds;
        UNIXTIMESTAMP_MILLIS(Any) => {
            let (moment, _) = moment(call, 0)?;
            moment.seconds * 1000 + i64::from(moment.nanos / 1_000_000)
        };
        DAYS_BETWEEN(Any, Any) => days_until(call, moment(call, 1)?.0)?;
        DAYS_BETWEEN_NOW(Any) => days_until(call, now(call))?;
        SECONDS_TO_MINUTES(Any) => whole_units(call, 60)?;
        SECONDS_TO_HOURS(Any) => whole_units(call, 3600)?;
        SECONDS_TO_DAYS(Any) => whole_units(call, SECONDS_PER_DAY)?;
        SECONDS_TO_WEEKS(Any) => whole_units(call, 7 * SECONDS_PER_DAY)?;
    }
    Text, Error {
        MONTH_SHORT(Any) => &MONTHS[date(call, 0)?.month() as usize - 1][..3];
        MONTH_LONG(Any) => MONTHS[date(call, 0)?.month() as usize - 1];
        DAY_OF_WEEK_SHORT(Any) => &WEEKDAYS[weekday(date(call, 0)?) as usize][..3];
        DAY_OF_WEEK_LONG(Any) => WEEKDAYS[weekday(date(call, 0)?) as usize];
        ERA_SHORT(Any) => if date(call, 0)?.year() > 0 { "AD" } else { "BC" };
        ERA_LONG(Any) => if date(call, 0)?.year() > 0 { "AD" } else { "BC" };
    }
    Bool, False {
        isDate(Text) => is_date(call)?;
        isTime(Text) => is_time(call)?;
    }
};

pub(super) const DATETIME: &[Function] = table! { |call|
    Date, Null {
        GetDate(Any) => of_date(wall_clock(dated(&read(call)?)?)?.date());
        CurrentDate() => of_date(clock(call)?.date());
        DateFromComponents(Any, Any, Any) => of_date(Date::new(part(call, 0)?, part(call, 1)?, part(call, 2)?)?);
        DateFromJulianDay(Any) => plus_days(EPOCH.date(), call.index(0)? - JULIAN_DAY_OF_EPOCH)?;
        DateOffsetByDays(Any, Any) => plus_days(date(call, 0)?, offset(call, 1)?)?;
        DateFromDaysSince(Any; Any) => {
            plus_days(if call.count() == 1 { clock(call)?.date() } else { date(call, 1)? }, offset(call, 0)?)?
        };
        DateOffsetByComponents(Any, Any, Any, Any) => of_date(shifted_date(call)?);
        NextWeekdayFromDate(Any, Text) => nth_weekday(call, 1)?;
        PreviousWeekdayFromDate(Any, Text) => nth_weekday(call, -1)?;
        NthWeekdayFromDate(Any, Text, Any) => nth_weekday(call, offset(call, 2)?)?;
    }
    Time, Null {
        GetTime(Any) => of_time(time_of(&read(call)?)?);
        CurrentTime() => of_time(clock(call)?.time());
        TimeFromComponents(Any, Any, Any, Any) => {
            let nanos = part::<i32>(call, 3)?.saturating_mul(1000);
            of_time(Time::new(part(call, 0)?, part(call, 1)?, part(call, 2)?, nanos)?)
        };
        TimeFromMidnightSeconds(Any) => of_time(Time::midnight().wrapping_add(SignedDuration::from_secs(call.int(0)?)));
        TimeOffsetByComponents(Any, Any, Any, Any) => of_time(time(call, 0)?.wrapping_add(clock_offset(call, 1)?));
    }
    Timestamp, Null {
        GetDateTime(Any; Any) => of_datetime(match call.count() {
            1 => wall_clock(dated(&read(call)?)?)?,
            _ => date(call, 0)?.to_datetime(time(call, 1)?),
        });
        CurrentDateTime() => of_datetime(clock(call)?);
        DateTimeFromEpoch(Any) => plus_seconds(EPOCH, call.int(0)?)?;
        DateTimeFromSecondsSince(Any, Any) => plus_seconds(datetime(call, 1)?, or(call.int(0), 0)?)?;
        DateTimeOffsetBySeconds(Any, Any) => plus_seconds(datetime(call, 0)?, or(call.int(1), 0)?)?;
        DateTimeFromTime(Any, Any) => of_datetime(date(call, 1)?.to_datetime(or(time(call, 0), time(call, 1)?)?));
        DateTimeOffsetByComponents(Any, Any, Any, Any, Any, Any, Any) => {
            of_datetime(shifted_date(call)?.to_datetime(time(call, 0)?).checked_add(clock_offset(call, 4)?)?)
        };
    }
    Timestamptz, Null {
        CurrentTimestamp() => now(call);
    }
    Text, Null {
        TimeDate() => clock(call)?.strftime("%H:%M:%S %d %b %Y").to_string();
    }
    Int, Null {
        EpochSeconds() => call.now.as_second();
        CurrentTimestampMS() => call.now.as_millisecond();
        CurrentTimestampNano() => i64::from(call.now.subsec_nanosecond());
        CurrentTimeMS() => i64::from(call.now.subsec_millisecond());
        YearFromDate(Any) => i32::from(date(call, 0)?.year());
        MonthFromDate(Any) => i32::from(date(call, 0)?.month());
        MonthDayFromDate(Any) => i32::from(date(call, 0)?.day());
        YeardayFromDate(Any) => i32::from(date(call, 0)?.day_of_year());
        YearweekFromDate(Any) => {
            // Week 1 starts on the year's first Monday.
            let date = date(call, 0)?;
            i32::from(date.checked_sub(Span::new().days(weekday(date)))?.day_of_year() - 1) / 7 + 1
        };
        WeekdayFromDate(Any; Text) => (weekday(date(call, 0)?) - or(named_weekday(call), 6)?).rem_euclid(7) as i32;
        JulianDayFromDate(Any) => days_between(EPOCH.date(), date(call, 0)?) + JULIAN_DAY_OF_EPOCH;
        DaysInMonth(Any) => i32::from(date(call, 0)?.days_in_month());
        DaysInYear(Any) => i32::from(date(call, 0)?.days_in_year());
        HoursFromTime(Any) => i32::from(time(call, 0)?.hour());
        MinutesFromTime(Any) => i32::from(time(call, 0)?.minute());
        SecondsFromTime(Any) => i32::from(time(call, 0)?.second());
        MilliSecondsFromTime(Any) => time(call, 0)?.subsec_nanosecond() / 1_000_000;
        MicroSecondsFromTime(Any) => time(call, 0)?.subsec_nanosecond() / 1000;
        NanoSecondsFromTime(Any) => time(call, 0)?.subsec_nanosecond();
        MidnightSecondsFromTime(Any) => of_time(time(call, 0)?).seconds as i32;
        EpochFromDateTime(Any) => moment(call, 0)?.0.seconds;
        EpochFromTimestamp(Any) => moment(call, 0)?.0.seconds;
        DaysSinceFromDate(Any, Any) => days_between(date(call, 0)?, date(call, 1)?);
        SecondsSinceFromDateTime(Any, Any) => {
            let (later, earlier) = (moment(call, 0)?.0, moment(call, 1)?.0);
            later.seconds - earlier.seconds - i64::from(later.nanos < earlier.nanos)
        };
    }
};

type Zoned = (Moment, Option<TimeZone>);

fn dated(value: &Value) -> Result<Zoned> {
    let range = Timestamp::MIN.as_second() - 2 * SECONDS_PER_DAY..Timestamp::MAX.as_second() + 2 * SECONDS_PER_DAY;
    match value {
        Value::Moment(moment, _) if !range.contains(&moment.seconds) => Err(wrong(value, "before the year 10000")),
        Value::Moment(moment, zone) if !matches!(moment.kind, MomentKind::Time | MomentKind::Duration) => {
            Ok((*moment, zone.clone()))
        }
        _ => Err(wrong(value, "a date or a timestamp; make one with `parse-as-simple-date` or `datetime:GetDate`")),
    }
}

fn moment(call: &Call, index: usize) -> Result<Zoned> {
    dated(&call.value(index))
}

/// In its own zone. Not by way of a `Timestamp`, which ends before 31 December 9999.
fn wall_clock((moment, zone): Zoned) -> Result<DateTime> {
    let instant = || Timestamp::from_second(moment.seconds).unwrap_or(Timestamp::MAX);
    let offset = zone.map_or(Offset::UTC, |zone| zone.to_offset(instant()));
    Ok(EPOCH.checked_add(SignedDuration::new(moment.seconds + i64::from(offset.seconds()), moment.nanos as i32))?)
}

fn datetime(call: &Call, index: usize) -> Result<DateTime> {
    wall_clock(moment(call, index)?)
}

fn date(call: &Call, index: usize) -> Result<Date> {
    datetime(call, index).map(DateTime::date)
}

fn time_of(value: &Value) -> Result<Time> {
    match value {
        Value::Moment(moment, _) if moment.kind == MomentKind::Time => {
            Ok(Time::midnight().wrapping_add(SignedDuration::new(moment.seconds, moment.nanos as i32)))
        }
        Value::Moment(..) => Ok(wall_clock(dated(value)?)?.time()),
        _ => Err(wrong(value, "a time; make one with `datetime:GetTime`")),
    }
}

fn time(call: &Call, index: usize) -> Result<Time> {
    time_of(&call.value(index))
}

/// The first argument, parsed if it is text.
fn read<'a>(call: &Call<'a>) -> Result<Value<'a>> {
    let value = call.value(0);
    match value.as_str().map(moment_of) {
        Some(None) => Err(wrong(&value, "a date or a time that exists, written as in 2026-03-31 14:30:00")),
        Some(Some(moment)) => Ok(moment.into()),
        None => Ok(value),
    }
}

/// To the microsecond, so that the column's type does not depend on the clock.
fn now(call: &Call) -> Moment {
    Moment::from_ticks(MomentKind::Instant, call.now.as_microsecond(), 1_000_000)
}

fn clock(call: &Call) -> Result<DateTime> {
    wall_clock((now(call), None))
}

fn of_datetime(datetime: DateTime) -> Moment {
    let seconds = days_between(EPOCH.date(), datetime.date()) * SECONDS_PER_DAY + of_time(datetime.time()).seconds;
    Moment { kind: MomentKind::Timestamp, seconds, nanos: datetime.subsec_nanosecond() as u32 }
}

fn of_date(date: Date) -> Moment {
    Moment { kind: MomentKind::Date, ..of_datetime(date.into()) }
}

fn of_time(time: Time) -> Moment {
    let seconds = time.duration_since(Time::midnight()).as_secs();
    Moment { kind: MomentKind::Time, seconds, nanos: time.subsec_nanosecond() as u32 }
}

fn part<T: TryFrom<i64>>(call: &Call, index: usize) -> Result<T> {
    call.int(index)?.try_into().map_err(|_| wrong(&call.value(index), "a part of a date or a time"))
}

/// A null moves nothing.
fn offset(call: &Call, index: usize) -> Result<i64> {
    or(call.index(index), 0)
}

/// Hours, minutes and seconds.
fn clock_offset(call: &Call, first: usize) -> Result<SignedDuration> {
    Ok(SignedDuration::from_secs(
        offset(call, first)? * 3600 + offset(call, first + 1)? * 60 + offset(call, first + 2)?,
    ))
}

/// By years, months and days in turn. A day that the month lacks becomes its last.
fn shifted_date(call: &Call) -> Result<Date> {
    let mut date = date(call, 0)?;
    for (index, span) in [Span::try_years, Span::try_months, Span::try_days].into_iter().enumerate() {
        date = date.checked_add(span(Span::new(), offset(call, index + 1)?)?)?;
    }
    Ok(date)
}

fn plus_days(date: Date, days: i64) -> Result<Moment> {
    Ok(of_date(date.checked_add(Span::new().try_days(days)?)?))
}

fn plus_seconds(datetime: DateTime, seconds: i64) -> Result<Moment> {
    Ok(of_datetime(datetime.checked_add(SignedDuration::from_secs(seconds))?))
}

fn days_between(from: Date, to: Date) -> i64 {
    to.duration_since(from).as_secs() / SECONDS_PER_DAY
}

/// Whole days on the wall clock of the first argument's zone.
fn days_until(call: &Call, end: Moment) -> Result<i32> {
    let (start, zone) = moment(call, 0)?;
    let elapsed = wall_clock((end, zone.clone()))?.duration_since(wall_clock((start, zone))?);
    Ok((elapsed.as_secs() / SECONDS_PER_DAY) as i32)
}

fn whole_units(call: &Call, seconds: i64) -> Result<Value<'static>> {
    Ok(Number::small(call.int(0)? / seconds).into_value())
}

/// Monday is 0.
fn weekday(date: Date) -> i64 {
    date.weekday().to_monday_zero_offset().into()
}

/// The second argument.
fn named_weekday(call: &Call) -> Result<i64> {
    let name = call.text(1)?;
    let day = WEEKDAYS.iter().position(|day| name.eq_ignore_ascii_case(day) || name.eq_ignore_ascii_case(&day[..3]));
    day.map(|day| day as i64).ok_or_else(|| wrong(&name.into(), "a weekday, such as Monday or Mon"))
}

/// The date itself never counts.
fn nth_weekday(call: &Call, nth: i64) -> Result<Moment> {
    let date = date(call, 0)?;
    let Some(wanted) = maybe(named_weekday(call))?.filter(|_| nth != 0) else { return Ok(of_date(date)) };
    let to_nearest = ((wanted - weekday(date)) * nth.signum() - 1).rem_euclid(7) + 1;
    plus_days(date, (to_nearest + 7 * (nth.abs() - 1)) * nth.signum())
}
