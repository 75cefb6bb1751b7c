//! Java's `String.format`, in its English form.

use std::num::NonZeroU64;

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};

use super::call::{Call, Result, room_for, wrong};
use super::table::{Param, prepared};
use super::text::pad;
use crate::recipe::data::Value;
use crate::recipe::expression::number::{MAX_DIGITS, Number};
use crate::recipe::expression::utf16;
use crate::values::quoted;

pub(super) const FORMAT: Param = Param::Prepared(|source, _| prepared(Format::parse(source)));

/// Each field with the text before it, and the text after the last.
pub(super) struct Format(Vec<(String, Field)>, String);

struct Field {
    /// Counted from 1.
    argument: usize,
    flags: String,
    width: i64,
    precision: Option<u16>,
    conversion: char,
}

fn take<'a>(rest: &mut &'a str, wanted: &str) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|letter| !wanted.contains(letter)).unwrap_or(rest.len()));
    taken
}

impl Format {
    fn parse(source: &str) -> std::result::Result<Self, String> {
        const DIGITS: &str = "0123456789";
        let (mut fields, mut text, mut rest) = (Vec::<(String, Field)>::new(), String::new(), source);
        let mut in_order = 0;
        while let Some((before, field)) = rest.split_once('%') {
            let invalid = || {
                let field = quoted(format!("%{}", field.chars().take(8).collect::<String>()).as_bytes());
                format!(
                    "the format has no known field at {field}; it takes %s, %d, %f, %e, %g, %x, %o, %c, %b, %n and %%"
                )
            };
            text.push_str(before);
            rest = field;
            let numbered = take(&mut rest, DIGITS).parse::<usize>().ok().zip(rest.strip_prefix('$'));
            rest = numbered.map_or(field, |(_, after)| after);
            let flags = take(&mut rest, "-#+ 0,(<").to_owned();
            let width = match take(&mut rest, DIGITS) {
                "" => 0,
                digits => digits.parse::<i32>().map_err(|_| invalid())?.into(),
            };
            let precision = match take(&mut rest, ".") {
                "" => None,
                _ => Some(
                    take(&mut rest, DIGITS)
                        .parse()
                        .ok()
                        .filter(|most| u64::from(*most) <= MAX_DIGITS)
                        .ok_or_else(invalid)?,
                ),
            };
            let conversion =
                rest.chars().next().filter(|letter| "sSdfeEgGxXocCbBn%".contains(*letter)).ok_or_else(invalid)?;
            rest = &rest[1..];
            let argument = match (conversion, numbered, fields.last()) {
                ('n' | '%', ..) => {
                    text.push(if conversion == 'n' { '\n' } else { '%' });
                    continue;
                }
                (_, Some((number, _)), _) => number.max(1),
                (.., Some((_, last))) if flags.contains('<') => last.argument,
                _ => {
                    in_order += 1;
                    in_order
                }
            };
            fields.push((std::mem::take(&mut text), Field { argument, flags, width, precision, conversion }));
        }
        Ok(Self(fields, text + rest))
    }

    pub fn write(&self, call: &Call) -> Result<String> {
        let mut out = String::new();
        for (before, field) in &self.0 {
            if field.argument >= call.count() {
                return Err(format!("the format has no value for its field {}", field.argument).into());
            }
            let mut text = field.write(&call.value(field.argument))?;
            if field.conversion.is_ascii_uppercase() {
                text = text.to_uppercase();
            }
            out.push_str(before);
            out.push_str(&pad(&text, field.width, " ", if field.has('-') { |_| 0 } else { |all| all })?);
            room_for(out.len())?;
        }
        Ok(out + self.1.as_str())
    }
}

impl Field {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn write(&self, value: &Value) -> Result<String> {
        let cut = |text: &str| utf16::slice(text, 0, self.precision.map_or(i64::MAX, i64::from)).to_owned();
        match (self.conversion.to_ascii_lowercase(), value) {
            ('b', _) => Ok(cut(&(!matches!(value, Value::Null | Value::Bool(false))).to_string())),
            ('s', _) | (_, Value::Null) | ('c', Value::Text(_)) => Ok(cut(&value.text())),
            ('c', Value::Integer(code, _)) => {
                let letter = u32::try_from(*code).ok().and_then(char::from_u32);
                letter.map(String::from).ok_or_else(|| wrong(value, "a character"))
            }
            ('d', Value::Integer(whole, _)) => self.signed(*whole < 0, &self.grouped(whole.unsigned_abs().to_string())),
            ('d', Value::Decimal(whole)) if whole.fractional_digit_count() <= 0 => {
                self.signed(whole.is_negative(), &self.grouped(whole.abs().to_plain_string()))
            }
            (radix @ ('x' | 'o'), Value::Integer(whole, width)) => {
                let bits = *whole as u64 & [u16::MAX.into(), u32::MAX.into(), u64::MAX][*width as usize];
                let (prefix, digits) =
                    if radix == 'x' { ("0x", format!("{bits:x}")) } else { ("0", format!("{bits:o}")) };
                self.filled(if self.has('#') { prefix } else { "" }, &digits, "")
            }
            ('f' | 'e' | 'g', Value::Float(float, _)) if !float.is_finite() => Ok(value.text().into_owned()),
            (style @ ('f' | 'e' | 'g'), _) => {
                let number = Number::of(value).ok_or_else(|| wrong(value, "a number"))?.decimal()?;
                self.signed(number.is_negative(), &self.fraction(style, &number.abs()))
            }
            _ => Err(wrong(value, "a whole number")),
        }
    }

    /// Java rounds the shortest digits of a double half up, so 2.675 is 2.68.
    fn fraction(&self, style: char, number: &BigDecimal) -> String {
        let precision = i64::from(self.precision.unwrap_or(6));
        let plain =
            |number: &BigDecimal, places| number.with_scale_round(places, RoundingMode::HalfUp).to_plain_string();
        if style == 'f' {
            return self.grouped(plain(number, precision));
        }
        let digits = NonZeroU64::new((precision + i64::from(style == 'e')) as u64).unwrap_or(NonZeroU64::MIN);
        let (rounded, places) = (number.with_precision_round(digits, RoundingMode::HalfUp), digits.get() as i64 - 1);
        let exponent = if rounded.is_zero() { 0 } else { rounded.order_of_magnitude() };
        if style == 'g' && (-4..=places).contains(&exponent) {
            return self.grouped(plain(&rounded, places - exponent));
        }
        let (unscaled, scale) = rounded.into_bigint_and_scale();
        format!("{}e{exponent:+03}", plain(&BigDecimal::new(unscaled, scale + exponent), places))
    }

    fn grouped(&self, mut digits: String) -> String {
        let whole = digits.find('.').unwrap_or(digits.len());
        (1..whole).rev().skip(2).step_by(3).filter(|_| self.has(',')).for_each(|at| digits.insert(at, ','));
        digits
    }

    fn signed(&self, is_negative: bool, digits: &str) -> Result<String> {
        match is_negative {
            true if self.has('(') => self.filled("(", digits, ")"),
            true => self.filled("-", digits, ""),
            false => {
                self.filled(["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or(""), digits, "")
            }
        }
    }

    fn filled(&self, before: &str, digits: &str, after: &str) -> Result<String> {
        let width = if self.has('0') { self.width - (before.len() + after.len()) as i64 } else { 0 };
        Ok([before, &pad(digits, width, "0", |all| all)?, after].concat())
    }
}
