//! The value of a `min` or `max`, and what it is in the units of a column.

use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive};
use jiff::SignedDuration;
use jiff::tz::TimeZone;

use crate::schema::{Column, Type};
use crate::values::calendar::SECONDS_PER_DAY;
use crate::values::moment::{DateOrder, Moment, MomentKind, NANOS_PER_SECOND};
use crate::values::number::{Form, Mark, Number};

const NANOS_PER_DAY: i128 = SECONDS_PER_DAY as i128 * NANOS_PER_SECOND as i128;

#[derive(Clone)]
pub struct Limit {
    /// As the job has it.
    pub text: String,
    value: Value,
}

#[derive(Clone)]
enum Value {
    Number(BigDecimal),
    Moment(Moment),
}

impl Limit {
    /// Fails with the cause and, after `; `, a fix.
    pub fn parse(text: String) -> Result<Self, String> {
        // Our own parser is the stricter one, and refuses an exponent that would take long to work out.
        let number = Number::parse(text.as_bytes(), Mark::Dot, Some(""))
            .filter(|number| !matches!(number.form, Form::NonFinite(_)))
            .and_then(|_| text.parse().ok());
        let moment = Moment::parse(text.as_bytes(), DateOrder::DayFirst).filter(|(_, needs_order)| !needs_order);
        match number.map(Value::Number).or(moment.map(|(moment, _)| Value::Moment(moment))) {
            Some(value) => Ok(Self { text, value }),
            None => Err(format!("`{text}` is not a number, date or time; write one such as 0.01 or 2026-03-31")),
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self.value, Value::Number(_))
    }

    /// Whether no value can be both at least this and at most `max`.
    pub fn contradicts(&self, max: &Self) -> bool {
        match (&self.value, &max.value) {
            (Value::Number(min), Value::Number(max)) => min > max,
            (Value::Moment(min), Value::Moment(max)) => min.kind == max.kind && nanos(*min) > nanos(*max),
            _ => true,
        }
    }

    /// The nearest float, which is also what a file's value with the same digits becomes.
    pub(super) fn as_float(&self) -> Option<f64> {
        self.text.parse().ok().filter(|_| self.is_number())
    }

    /// The last value within the limit, in the whole units that the column counts: cents, days or microseconds.
    /// `None` if the limit cannot be compared with the column's values.
    pub(super) fn in_units_of(&self, column: &Column, is_max: bool, zone: &TimeZone) -> Option<i128> {
        match (&self.value, column.kind) {
            (Value::Number(number), Type::Int | Type::Uint) => Some(scaled(number, 0, is_max)),
            (Value::Number(number), Type::Decimal(_, scale)) => Some(scaled(number, scale, is_max)),
            (Value::Number(_), _) => None,
            (Value::Moment(moment), kind) => {
                let unit = if kind == Type::Date { NANOS_PER_DAY } else { if column.nanos { 1 } else { 1000 } };
                let nanos = nanos_for(*moment, kind.moment_kind()?, is_max, zone)?;
                Some(if is_max { nanos.div_euclid(unit) } else { -(-nanos).div_euclid(unit) })
            }
        }
    }
}

fn scaled(number: &BigDecimal, scale: u8, is_max: bool) -> i128 {
    let inwards = if is_max { RoundingMode::Floor } else { RoundingMode::Ceiling };
    let (units, _) = number.with_scale_round(scale.into(), inwards).into_bigint_and_exponent();
    units.to_i128().unwrap_or(if units.is_negative() { i128::MIN } else { i128::MAX })
}

fn nanos(moment: Moment) -> i128 {
    i128::from(moment.seconds) * i128::from(NANOS_PER_SECOND) + i128::from(moment.nanos)
}

/// On the scale of a column of this `kind`.
fn nanos_for(limit: Moment, kind: MomentKind, is_max: bool, zone: &TimeZone) -> Option<i128> {
    use MomentKind::{Date, Duration, Instant, Time, Timestamp};
    // A date as `max` includes its whole day, so the limit is just before the next midnight.
    let ends_day = is_max && limit.kind == Date;
    let clock = nanos(limit) + if ends_day { NANOS_PER_DAY } else { 0 };
    let nanos = match (limit.kind, kind) {
        (Date | Timestamp, Date | Timestamp) | (Instant, Instant) | (Time | Duration, Time | Duration) => clock,
        (Date | Timestamp, Instant) => {
            let since_1970 = SignedDuration::from_secs(limit.seconds + if ends_day { SECONDS_PER_DAY } else { 0 });
            // Only the midnight that ends 9999 is out of range.
            let local = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0).saturating_add(since_1970);
            let offset = match zone.to_ambiguous_timestamp(local).offset() {
                jiff::tz::AmbiguousOffset::Unambiguous { offset } => offset,
                jiff::tz::AmbiguousOffset::Gap { before, .. } | jiff::tz::AmbiguousOffset::Fold { before, .. } => {
                    before
                }
            };
            clock - i128::from(offset.seconds()) * i128::from(NANOS_PER_SECOND)
        }
        _ => return None,
    };
    Some(nanos - i128::from(ends_day))
}
