//! Any one value into a type: the careful path, for what the quick ones in `cells` pass over.

use super::Reading;
use crate::diagnostic::{Code, Diagnostic};
use crate::schema::{Doubt, Origin, Type};
use crate::values::calendar::SECONDS_PER_DAY;
use crate::values::moment::{Moment, MomentKind};
use crate::values::number::{Form, Number};
use crate::values::{counted, parse_bool, parse_yes_no, quoted};

/// The chosen reading or, where none is chosen, the only one there is.
fn choose<T>(readings: [Option<T>; 2], choice: Option<usize>, same: impl Fn(&T, &T) -> bool) -> Option<T> {
    match (choice, readings) {
        (Some(0), [first, _]) => first,
        (Some(_), [_, second]) => second,
        (None, [Some(first), Some(second)]) => same(&first, &second).then_some(first),
        (None, [first, second]) => first.or(second),
    }
}

impl Reading<'_> {
    fn number(&self, text: &[u8], origin: Origin) -> Option<Number> {
        let same = |first: &Number, second: &Number| {
            std::mem::discriminant(&first.form) == std::mem::discriminant(&second.form)
        };
        choose(self.spelling.numbers(text, origin), self.mark.map(|mark| mark as usize), same)
            .filter(|number| (self.declared || !number.lossy) && !self.is_foreign(number))
    }

    fn is_foreign(&self, number: &Number) -> bool {
        number.currency.is_some_and(|own| self.column.currency.as_deref() != Some(own.as_str()))
    }

    fn scaled(&self, text: &[u8], origin: Origin, scale: u32) -> Option<i128> {
        let number = self.number(text, origin)?;
        let Some(rounding) = self.round else {
            return number.to_scaled(scale).or_else(|| number.to_scaled_without_noise(scale).filter(|_| self.declared));
        };
        // A sheet shows 2.675 for the float 2.6749999999999994 that a formula gave, and rounds it as that.
        let shown = number.without_noise(scale + 1).filter(|_| origin == Origin::Typed && number.survives_float());
        shown.unwrap_or(number).to_rounded(scale, rounding)
    }

    pub(super) fn integer<T: TryFrom<i128>>(&self, text: &[u8], origin: Origin) -> Option<T> {
        self.scaled(text, origin, 0)?.try_into().ok()
    }

    pub(super) fn float(&self, text: &[u8], origin: Origin) -> Option<f64> {
        let number = self.number(text, origin)?;
        ((self.declared && number.form != Form::Integer) || number.survives_float()).then(|| number.to_f64())
    }

    pub(super) fn decimal(&self, text: &[u8], origin: Origin, precision: u8, scale: u8) -> Option<i128> {
        self.scaled(text, origin, scale.into()).filter(|value| value.unsigned_abs() < 10u128.pow(precision.into()))
    }

    pub(super) fn boolean(&self, text: &[u8]) -> Option<bool> {
        if self.declared { parse_yes_no(text) } else { parse_bool(text) }
    }

    pub(super) fn moment(&self, text: &[u8], origin: Origin) -> Option<Moment> {
        choose(self.spelling.moments(text, origin), self.column.order.map(|order| order as usize), Moment::eq)
    }

    /// Days for a date, and the column's ticks for any other moment.
    #[inline(always)]
    pub(super) fn ticks(&self, mut moment: Moment) -> Option<i64> {
        if self.column.far {
            moment.nanos -= moment.nanos % 1000;
        }
        match (self.column.kind, moment.kind) {
            (Type::Date, MomentKind::Date | MomentKind::Timestamp) => {
                (moment.seconds % SECONDS_PER_DAY == 0 && moment.nanos == 0).then_some(moment.seconds / SECONDS_PER_DAY)
            }
            (Type::Timestamp, MomentKind::Date | MomentKind::Timestamp)
            | (Type::Timestamptz, MomentKind::Instant)
            | (Type::Time | Type::Duration, MomentKind::Time)
            | (Type::Duration, MomentKind::Duration) => moment.ticks(self.column.nanos),
            _ => None,
        }
    }
}

/// Says why a value is a bad one, and names the setting that would accept it.
pub(in crate::decode) fn why_misfit((value, origin): (&[u8], Origin), reading: &Reading) -> Diagnostic {
    let (column, text) = (reading.column, value.trim_ascii());
    let is_number = column.kind.is_number() && reading.spelling.numbers(text, origin).iter().any(Option::is_some);
    let is_moment =
        column.kind.moment_kind().is_some() && reading.spelling.moments(text, origin).iter().any(Option::is_some);
    let lenient = Reading { declared: true, ..*reading };
    let (why, remedy) = match (reading.mark, column.order) {
        _ if is_number
            && reading.spelling.numbers(text, origin).iter().flatten().any(|own| reading.is_foreign(own)) =>
        {
            ("the column's other amounts do not have this currency sign", "set its type to \"text\" in [columns]")
        }
        (None, _) if is_number && lenient.number(text, origin).is_none() => Doubt::DecimalMark.cause_and_remedy(),
        (Some(_), _) if is_number && lenient.number(text, origin).is_none() => {
            ("its decimal mark is not the column's", "check [read] decimal")
        }
        (_, None) if is_moment && reading.moment(text, origin).is_none() => Doubt::DateOrder.cause_and_remedy(),
        (_, Some(_)) if is_moment && reading.moment(text, origin).is_none() => {
            ("its day and month are in the other order", "check [read] date_format")
        }
        _ if is_moment && column.kind == Type::Timestamptz => {
            ("it has no time zone", "correct the value, or set the column's type to \"timestamp\" in [columns]")
        }
        _ if origin == Origin::Short => ("the row has too few fields", "if it is a footer, set [read] skip_footer"),
        _ if column.kind.moment_kind().is_some() && !is_moment => {
            ("correct the value, or set the column's type or format in [columns]", "")
        }
        _ => ("correct the value, or set the column's type in [columns]", ""),
    };
    let word = |value: &str| format!("{value} does not fit the {} column {:?}: {why}", column.type_name(), column.name);
    // Where there is no remedy, `why` is the remedy.
    let detail = if remedy.is_empty() { String::new() } else { format!(": {why}") };
    let for_sender = format!("{} is not {}{detail}", quoted(value), in_plain_words(column.kind, is_number));
    Diagnostic::about(Code::TypeMismatch, value, word).in_column(&column.name).advise(remedy).tell_sender(for_sender)
}

/// What a value of this type is, for someone who does not know the types' names.
fn in_plain_words(kind: Type, is_number: bool) -> String {
    match kind {
        Type::Decimal(precision, scale) if is_number => {
            let whole = counted(precision - scale, "digit");
            return format!("a number with at most {whole} before the decimal mark and {scale} after it");
        }
        Type::Int => "a whole number",
        Type::Uint => "a whole number from 0 up",
        Type::Float | Type::Decimal(..) => "a number",
        Type::Bool => "true or false",
        Type::Date => "a date in the expected form",
        Type::Time => "a time of day",
        Type::Timestamp | Type::Timestamptz => "a date and time in the expected form",
        Type::Duration => "a length of time",
        Type::Json => "valid JSON",
        _ => "of the same kind as the column's other values",
    }
    .into()
}
