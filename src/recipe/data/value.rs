//! One cell, with the types and the notation that Wrangler has from Java.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use bigdecimal::BigDecimal;
use jiff::tz::TimeZone;

use crate::values::json::{self, Kind};
use crate::values::moment::{Moment, MomentKind};
use crate::values::{quoted, render};

/// Java's integer types. All are written to a sink as 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    Short,
    Int,
    Long,
}

/// A `Single` holds exactly an `f32`, and is written with no more digits than that has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    Single,
    Double,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Integer(i64, Width),
    Float(f64, Precision),
    Decimal(Arc<BigDecimal>),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Wrangler's datetime is our `Timestamp`, and its timestamp our `Instant`, whose zone is UTC unless one is given.
    Moment(Moment, Option<TimeZone>),
    /// Valid JSON without white space. It stays text so that no number loses a digit.
    Json(Cow<'a, str>),
    List(Arc<[Value<'static>]>),
    Record(Arc<[(String, Value<'static>)]>),
}

impl<'a> Value<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The same value without a copy of its text.
    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            Self::Json(text) => Value::Json(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Integer(value, width) => Value::Integer(value, width),
            Self::Float(value, precision) => Value::Float(value, precision),
            Self::Decimal(value) => Value::Decimal(value),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Moment(moment, zone) => Value::Moment(moment, zone),
            Self::Json(text) => Value::Json(text.into_owned().into()),
            Self::List(items) => Value::List(items),
            Self::Record(fields) => Value::Record(fields),
        }
    }

    /// A value that the scanner found in `text`. Integers are longs and other numbers doubles, unless that would
    /// lose digits. Objects and arrays stay JSON.
    pub fn from_json(text: &'a str, found: &json::Value) -> json::Result<Self> {
        let raw = &text[found.span.clone()];
        Ok(match found.kind {
            Kind::Null => Self::Null,
            Kind::String { escaped: false } => Self::Text(raw[1..raw.len() - 1].into()),
            Kind::String { .. } => String::from_utf8_lossy(&found.string(text.as_bytes())?).into_owned().into(),
            Kind::Nested => Self::compact_json(raw),
            Kind::Scalar if raw.starts_with(['t', 'f']) => Self::Bool(raw == "true"),
            Kind::Scalar => Self::from_number(raw).unwrap_or(Self::Text(raw.into())),
        })
    }

    /// Those of a list or of a JSON array.
    pub fn items(&self) -> Option<Arc<[Value<'static>]>> {
        match self {
            Self::List(items) => Some(items.clone()),
            Self::Json(text) => {
                let mut items = Vec::new();
                let add = |item| Value::from_json(text, &item).map(|item| items.push(item.into_owned()));
                json::Scanner::new(text.as_bytes(), 0).array(add).ok().map(|()| items.into())
            }
            _ => None,
        }
    }

    /// Takes valid JSON.
    pub fn compact_json(text: &'a str) -> Self {
        if !text.bytes().any(|byte| byte.is_ascii_whitespace()) {
            return Self::Json(text.into());
        }
        Self::Json(written(|out| json::push_compact(text.as_bytes(), out)).into())
    }

    /// A number in a machine's spelling as a long or a double, or as a decimal where those would change it.
    pub fn from_number(text: &str) -> Option<Value<'static>> {
        use crate::values::number::{Form, Mark, Number};
        if let Ok(integer) = text.parse::<i64>() {
            return Some(integer.into());
        }
        let number = Number::parse(text.as_bytes(), Mark::Dot, Some(""))?;
        if number.form != Form::Integer && !number.lossy && number.survives_float() {
            return Some(number.to_f64().into());
        }
        let exact = text.parse::<BigDecimal>().ok().filter(|exact| exact.fractional_digit_count().abs() < 1000)?;
        Some(exact.into())
    }

    /// As Java's `toString` writes it, but with dates and times in ISO 8601 and bytes read as UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        let joined = |parts: &mut dyn Iterator<Item = Cow<str>>| parts.collect::<Vec<_>>().join(", ");
        match self {
            Self::Null => "null".into(),
            Self::Bool(value) => if *value { "true" } else { "false" }.into(),
            Self::Integer(value, _) => value.to_string().into(),
            Self::Float(value, precision) => java_float(*value, *precision).into(),
            Self::Decimal(value) => value.to_plain_string().into(),
            Self::Text(text) | Self::Json(text) => Cow::Borrowed(text),
            Self::Bytes(bytes) => String::from_utf8_lossy(bytes),
            Self::Moment(moment, _) => written(|out| render::push_moment(*moment, out)).into(),
            Self::List(items) => format!("[{}]", joined(&mut items.iter().map(Value::text))).into(),
            Self::Record(_) => self.json().into(),
        }
    }

    pub fn json(&self) -> String {
        written(|out| self.push_json(out))
    }

    pub fn push_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null | Self::Bool(_) | Self::Integer(..) | Self::Decimal(_) | Self::Json(_) => {
                out.extend_from_slice(self.text().as_bytes())
            }
            Self::Float(value, _) if value.is_finite() => out.extend_from_slice(self.text().as_bytes()),
            Self::Float(..) | Self::Text(_) | Self::Moment(..) => json::push_string(self.text().as_bytes(), out),
            Self::Bytes(bytes) => {
                json::push_string(base64::engine::general_purpose::STANDARD.encode(bytes).as_bytes(), out)
            }
            Self::List(items) => push_joined(*b"[]", items, out, Value::push_json),
            Self::Record(fields) => push_joined(*b"{}", fields, out, |(name, value), out| {
                json::push_string(name.as_bytes(), out);
                out.push(b':');
                value.push_json(out);
            }),
        }
    }

    /// In the words of the recipe language.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Integer(_, width) => ["short", "int", "long"][*width as usize],
            Self::Float(_, precision) => ["float", "double"][*precision as usize],
            Self::Decimal(_) => "decimal",
            Self::Text(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Moment(moment, _) => match moment.kind {
                MomentKind::Date => "date",
                MomentKind::Time => "time",
                MomentKind::Timestamp => "datetime",
                MomentKind::Instant => "timestamp",
                MomentKind::Duration => "duration",
            },
            Self::Json(_) => "JSON",
            Self::List(_) => "list",
            Self::Record(_) => "record",
        }
    }

    /// For a message: `the long "12"`.
    pub fn described(&self) -> String {
        match self {
            Self::Null => "null".into(),
            _ => format!("the {} {}", self.type_name(), quoted(self.text().as_bytes())),
        }
    }

    /// The message for a value of the wrong type.
    pub fn is_not(&self, wanted: &str) -> String {
        format!("{} is not {wanted}", self.described())
    }

    /// About the memory that it takes in a column.
    pub fn bytes(&self) -> usize {
        8 + match self {
            Self::Text(text) | Self::Json(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(items) => items.iter().map(|item| 24 + item.bytes()).sum(),
            Self::Record(fields) => fields.iter().map(|(name, value)| 48 + name.len() + value.bytes()).sum(),
            _ => 0,
        }
    }
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8(out).unwrap_or_default()
}

fn push_joined<T>([open, close]: [u8; 2], items: &[T], out: &mut Vec<u8>, push: impl Fn(&T, &mut Vec<u8>)) {
    out.push(open);
    for (index, item) in items.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        push(item, out);
    }
    out.push(close);
}

/// `3.0`, and `1.0E7` from ten million up and below a thousandth.
fn java_float(value: f64, precision: Precision) -> String {
    if !value.is_finite() {
        return value.to_string().replace("inf", "Infinity");
    }
    let text = match (value == 0.0 || (1e-3..1e7).contains(&value.abs()), precision) {
        (true, Precision::Single) => format!("{}", value as f32),
        (true, Precision::Double) => format!("{value}"),
        (false, Precision::Single) => format!("{:E}", value as f32),
        (false, Precision::Double) => format!("{value:E}"),
    };
    match (text.contains('.'), text.contains('E')) {
        (true, _) => text,
        (false, true) => text.replace('E', ".0E"),
        (false, false) => text + ".0",
    }
}

macro_rules! value_from {
    ($($source:ty => |$value:ident| $made:expr;)*) => {$(
        impl<'a> From<$source> for Value<'a> {
            #[inline]
            fn from($value: $source) -> Self {
                $made
            }
        }
    )*};
}

value_from! {
    bool => |value| Self::Bool(value);
    i32 => |value| Self::Integer(value.into(), Width::Int);
    i64 => |value| Self::Integer(value, Width::Long);
    f32 => |value| Self::Float(value.into(), Precision::Single);
    f64 => |value| Self::Float(value, Precision::Double);
    BigDecimal => |value| Self::Decimal(Arc::new(value));
    &'a str => |text| Self::Text(text.into());
    String => |text| Self::Text(text.into());
    Cow<'a, str> => |text| Self::Text(text);
    Vec<u8> => |bytes| Self::Bytes(bytes.into());
    Moment => |moment| Self::Moment(moment, None);
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_written_as_java_writes_them() {
        for (value, text) in [(3.0, "3.0"), (1e7, "1.0E7"), (-1.25e-4, "-1.25E-4"), (0.001, "0.001"), (0.0, "0.0")] {
            assert_eq!(Value::from(value).text(), text);
        }
        assert_eq!(Value::from(0.1f32).text(), "0.1");
        assert_eq!(Value::from(f64::NEG_INFINITY).text(), "-Infinity");
    }

    #[test]
    fn a_number_keeps_every_digit() {
        for (text, kind) in [
            ("12", "long"),
            ("1.5", "double"),
            ("123456789012345678901", "decimal"),
            ("0.12345678901234567890123", "decimal"),
        ] {
            let value = Value::from_number(text).unwrap();
            assert_eq!((&*value.text(), value.type_name()), (text, kind));
        }
    }
}
