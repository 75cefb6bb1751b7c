//! `fill-null-or-empty`, which keeps a column's type where its text is a value of that type.

use bigdecimal::BigDecimal;

use crate::recipe::cast::{to_decimal, to_float};
use crate::recipe::data::{Frame, Precision, Value, Vector, to_array};
use crate::schema::{Origin, Spelling, Type};
use crate::values::moment::{Moment, MomentKind};
use crate::values::number::{Mark, Number};
use crate::values::parse_yes_no;

/// The text to fill in, and what else it can be read as.
pub(super) struct Filler {
    text: String,
    number: Option<BigDecimal>,
    flag: Option<bool>,
    moment: Option<Moment>,
}

impl Filler {
    pub fn new(text: String) -> Self {
        let bytes = text.as_bytes();
        let is_number = Number::parse(bytes, Mark::Dot, Some("")).is_some_and(|own| !own.lossy && !own.code_like);
        let number = match to_decimal(&text.as_str().into()) {
            Ok(Value::Decimal(exact)) if is_number => Some(BigDecimal::clone(&exact)),
            _ => None,
        };
        let moment = match Spelling::default().moments(bytes, Origin::Plain) {
            [Some(day_first), Some(month_first)] => (day_first == month_first).then_some(day_first),
            [day_first, month_first] => day_first.or(month_first),
        };
        Self { number, flag: parse_yes_no(bytes), moment, text }
    }

    pub fn fill(&self, frame: &mut Frame, name: &str) {
        let column = frame.named(name).cloned().unwrap_or_else(|| {
            let nulls = Vector::nulls(frame.len());
            frame.put(name, nulls).clone()
        });
        // A batch may have only nulls, so it cannot tell the type by itself.
        let may_be_typed = self.number.is_some() || self.flag.is_some() || self.moment.is_some();
        let kind = if may_be_typed { frame.settled_type(column.typed()) } else { Type::Text };
        let typed = self.as_type(kind);
        frame.pass_on(name, |frame, values, is_spelling| {
            let filler = typed.as_ref().filter(|_| !is_spelling).map_or(self.text.as_str().into(), Value::borrowed);
            let is_empty = |value: &Value| value.is_null() || value.as_str() == Some("");
            let filled = frame.map(values, |value| Ok(if is_empty(&value) { filler.borrowed() } else { value }));
            match values {
                // Single values do not know the precision that the file's column has.
                Vector::Read(own, _) if column.as_read && fits_decimal(&filler, own.kind) => {
                    to_array(&filled, own).map_or(filled, |array| Vector::Read(own.clone(), array))
                }
                _ => filled,
            }
        });
        // A twin has the filler's spelling already.
        if let Some(filled) = frame.named_mut(name).filter(|filled| typed.is_some() && filled.twin.is_none()) {
            filled.unfilled.get_or_insert_with(|| (column.values, self.text.clone()));
        }
    }

    fn as_type(&self, kind: Type) -> Option<Value<'static>> {
        let number = self.number.clone();
        match kind {
            Type::Int | Type::Uint => {
                let whole = number.filter(BigDecimal::is_integer).map(|whole| whole.with_scale(0).to_plain_string());
                Value::from_number(whole.as_ref().unwrap_or(self.number.as_ref().and(Some(&self.text))?))
            }
            Type::Float => to_float(&number?.into(), Precision::Double).ok(),
            Type::Decimal(..) => number.map(Value::from),
            Type::Bool => self.flag.map(Value::from),
            _ => {
                use MomentKind::{Date, Duration, Instant, Time, Timestamp};
                let (moment, kind) = (self.moment?, kind.moment_kind()?);
                let widens =
                    matches!((moment.kind, kind), (Date, Timestamp) | (Date | Timestamp, Instant) | (Time, Duration));
                (moment.kind == kind || widens).then(|| Moment { kind, ..moment }.into())
            }
        }
    }
}

fn fits_decimal(value: &Value, kind: Type) -> bool {
    let (Value::Decimal(exact), Type::Decimal(precision, scale)) = (value, kind) else { return false };
    let scaled = exact.with_scale(scale.into());
    scaled == **exact && scaled.digits() <= precision.into()
}
