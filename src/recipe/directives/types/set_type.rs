//! `set-type`, and its rounding of decimals.

use std::num::NonZeroU64;

use bigdecimal::{BigDecimal, RoundingMode, Zero};

use crate::recipe::arguments::{Argument, Arguments, unknown};
use crate::recipe::cast::{MOST_DIGITS, to_bool, to_bytes, to_decimal, to_float, to_integer};
use crate::recipe::data::{Notation, Precision, Value, Vector, Width};
use crate::recipe::definition::{Action, Definition, Kind, Slot, Use};
use crate::recipe::directives::cells::{Missing, in_place, written};
use crate::schema::{Origin, Spelling, Type};

const TYPES: [&str; 9] = ["int", "long", "short", "float", "double", "decimal", "boolean", "string", "bytes"];
const ROUNDINGS: [&str; 8] = ["HALF_EVEN", "HALF_UP", "HALF_DOWN", "UP", "DOWN", "CEILING", "FLOOR", "UNNECESSARY"];
const MODES: [RoundingMode; 7] = {
    use RoundingMode::{Ceiling, Down, Floor, HalfDown, HalfEven, HalfUp, Up};
    [HalfEven, HalfUp, HalfDown, Up, Down, Ceiling, Floor]
};

pub(super) fn definition() -> Definition {
    Definition::new(
        "set-type",
        [
            Slot::column("column", Use::Text),
            Slot::new("type", Kind::Word(&TYPES)),
            Slot::new("scale", Kind::Number).optional(),
            Slot::new("rounding", Kind::Text(&ROUNDINGS)).optional(),
            Slot::new("precision", Kind::Properties).optional(),
        ],
        "Converts to int, long, short, float, double, decimal, boolean, string or bytes. A decimal can be rounded.",
        "set-type :price decimal 2 'HALF_UP'",
        build,
    )
}

fn build(args: &mut Arguments) -> Result<Action, String> {
    let (name, wanted, rounding) = (args.string("column"), args.string("type").to_lowercase(), Rounding::of(args)?);
    match wanted.as_str() {
        "short" => to_integers(args, Width::Short),
        "int" | "integer" | "i32" => to_integers(args, Width::Int),
        "long" | "i64" => to_integers(args, Width::Long),
        "float" => convert(args, Type::Float, |value| to_float(value, Precision::Single)),
        "double" => convert(args, Type::Float, |value| to_float(value, Precision::Double)),
        "bool" | "boolean" => convert(args, Type::Bool, to_bool),
        "decimal" => {
            let most = crate::values::number::DECIMAL_DIGITS as u8;
            let kind = Type::Decimal(most, rounding.scale.unwrap_or(0).clamp(0, most.into()) as u8);
            convert(args, kind, move |value| match to_decimal(value)? {
                Value::Decimal(exact) => rounding.apply(&exact).map(Value::from),
                null => Ok(null),
            })
        }
        "bytes" => {
            in_place(name, Missing::Skip, Type::Bytes, |frame, values, _| frame.map(values, |value| to_bytes(&value)))
        }
        "string" => in_place(name, Missing::Skip, Type::Text, |frame, values, _| match values {
            Vector::Text(_) => values.clone(),
            _ => written(frame, values, |value, out| {
                out.push_str(&value.text());
                Ok(())
            }),
        }),
        "date" | "time" | "datetime" | "timestamp" => {
            Err("`set-type` has no types for dates; use `parse-as-simple-date` or `parse-as-datetime`".into())
        }
        _ => Err(unknown("type", &wanted, &TYPES)),
    }
}

/// The file's own numbers stay numbers, so that a workbook's `3.0` will do. Wrangler refuses `2.7` as text, and so
/// does this: only a number that the recipe made is truncated.
fn to_integers(args: &mut Arguments, width: Width) -> Result<Action, String> {
    args.uses.iter_mut().for_each(|(_, used)| *used = Use::Reads);
    in_place(args.string("column"), Missing::Skip, Type::Int, move |frame, values, as_read| {
        frame.map(values, |value| {
            let has_fraction = match &value {
                Value::Float(float, _) => float.fract() != 0.0,
                Value::Decimal(decimal) => !decimal.is_integer(),
                _ if is_blank(&value) => return Ok(Value::Null),
                _ => false,
            };
            if as_read && has_fraction {
                return Err(value.is_not("a whole number; to cut off fractions, set the type to double first"));
            }
            to_integer(&value, width)
        })
    })
}

fn is_blank(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.bytes().all(|byte| byte <= b' '))
}

/// Takes what the reader made of a file's values, so that `1,200.50` and `N/A` will do. Blank text becomes null, as it
/// does on Wrangler's output.
fn convert(
    args: &mut Arguments,
    kind: Type,
    cast: impl Fn(&Value) -> Result<Value<'static>, String> + Send + Sync + 'static,
) -> Result<Action, String> {
    args.uses.iter_mut().for_each(|(_, used)| *used = Use::Converts);
    let name = args.string("column");
    Action::each(move |frame| {
        let Some(column) = frame.named(&name).cloned() else { return };
        let (typed, spelled) = (column.typed(), column.spelled());
        let converted = frame.build(|row| {
            let value = match &column.twin {
                Some(twin) => value_to_cast(typed.get(row), || spelled.get(row), kind, &twin.notation)?,
                None => typed.get(row),
            };
            if is_blank(&value) { Ok(Value::Null) } else { cast(&value) }
        });
        frame.put(&name, converted.or_typed(kind));
    })
}

/// Chooses between the two forms of a file's value.
#[inline]
fn value_to_cast<'v>(
    typed: Value<'v>,
    spelled: impl FnOnce() -> Value<'v>,
    kind: Type,
    notation: &Notation,
) -> Result<Value<'v>, String> {
    let is_null_word = |text: &str| notation.spelling.is_null_word(text.as_bytes().trim_ascii());
    let is_number = matches!(typed, Value::Integer(..) | Value::Float(..) | Value::Decimal(_));
    Ok(match (&typed, kind) {
        (Value::Null, _) => Value::Null,
        (Value::Text(text), _) if is_null_word(text) => Value::Null,
        (Value::Text(text), _) if notation.dot_is_doubtful && depends_on_mark(text) => {
            return Err(format!(
                "the mark in {} may be a decimal mark or separate thousands; set [read] decimal, or declare the \
                 column's type in [columns]",
                typed.described()
            ));
        }
        (Value::Text(_), _) => typed,
        (_, Type::Float) if is_number => typed,
        (_, Type::Decimal(..)) if is_number => with_written_digits(&typed, spelled()).unwrap_or(typed),
        // Only the spelling tells the boolean `1` from the number `2`. A null word has since been filled.
        _ => {
            Some(spelled()).filter(|own| !is_null_word(&own.text())).unwrap_or_else(|| typed.text().into_owned().into())
        }
    })
}

fn depends_on_mark(text: &str) -> bool {
    let readings = Spelling::default().bare_numbers(text.as_bytes().trim_ascii(), Origin::Plain);
    matches!(readings, [Some(dot), Some(comma)] if dot.to_f64() != comma.to_f64())
}

/// The spelling of a number with a decimal dot and without groups, which has the scale that the file gave it.
fn with_written_digits<'v>(number: &Value, spelled: Value<'v>) -> Option<Value<'v>> {
    let wanted = to_float(number, Precision::Double).ok()?;
    let is_same = |text: &str| fast_float2::parse::<f64, _>(text).is_ok_and(|own| Value::from(own) == wanted);
    let text = spelled.as_str()?;
    if is_same(text) {
        return Some(spelled);
    }
    let under = |mark: char| -> String {
        let keep = |letter| match letter {
            '0'..='9' | '-' | 'e' | 'E' => Some(letter),
            '−' => Some('-'),
            _ => (letter == mark).then_some('.'),
        };
        text.chars().filter_map(keep).collect()
    };
    // The mark that comes last is tried first, since a zero is the same under both.
    let marks = if text.rfind(',') > text.rfind('.') { [',', '.'] } else { ['.', ','] };
    marks.into_iter().map(under).find(|digits| is_same(digits)).map(Value::from)
}

struct Rounding {
    scale: Option<i64>,
    precision: Option<NonZeroU64>,
    /// None if it must not be needed.
    mode: Option<RoundingMode>,
}

impl Rounding {
    fn of(args: &Arguments) -> Result<Self, String> {
        let name = args.optional("rounding").unwrap_or(ROUNDINGS[0].into());
        let index = ROUNDINGS.iter().position(|known| known.eq_ignore_ascii_case(&name));
        let mode = MODES.get(index.ok_or_else(|| unknown("rounding", &name, &ROUNDINGS))?).copied();
        let mut precision = None;
        if let Some(Argument::Properties(properties)) = args.get("precision") {
            for (key, digits) in properties {
                if key != "precision" {
                    return Err(unknown("property", key, &["precision"]));
                }
                precision =
                    Some(digits.parse().map_err(|_| format!("`{digits}` cannot be the precision; count from 1"))?);
            }
        }
        let scale = args.whole::<i64>("scale")?;
        if scale.map(i64::unsigned_abs).max(precision.map(NonZeroU64::get)) > Some(MOST_DIGITS as u64) {
            return Err(format!("a decimal has at most {MOST_DIGITS} digits; lower the scale or precision"));
        }
        Ok(Self { scale, precision, mode })
    }

    fn apply(&self, exact: &BigDecimal) -> Result<BigDecimal, String> {
        let mode = self.mode.unwrap_or(RoundingMode::Down);
        let mut rounded = self.scale.map_or_else(|| exact.clone(), |scale| exact.with_scale_round(scale, mode));
        if let Some(precision) = self.precision.map(NonZeroU64::get) {
            // A carry, as from 9.99 to 10.0, leaves one digit too many.
            while self.scale.is_none() && rounded.digits() > precision {
                let spare = (rounded.digits() - precision) as i64;
                rounded = rounded.with_scale_round(rounded.fractional_digit_count() - spare, mode);
            }
            if rounded.digits() > precision && !rounded.is_zero() {
                return Err(format!(
                    "{} needs more than the {precision} digits of the precision",
                    rounded.to_plain_string()
                ));
            }
        }
        if self.mode.is_none() && rounded != *exact {
            return Err(format!("{} would have to be rounded", exact.to_plain_string()));
        }
        Ok(rounded)
    }
}
