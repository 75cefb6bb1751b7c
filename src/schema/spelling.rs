use std::sync::Arc;

use crate::values::amount::{Amount, is_dash};
use crate::values::locale::Locale;
use crate::values::moment::{DateOrder, Moment};
use crate::values::number::{Mark, Number};
use crate::values::pattern::Pattern;

/// How a file held a value, which decides what its text may be read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Origin {
    /// A null, or no value at all.
    Absent,
    /// Text from a format without types, in its writer's locale.
    Plain,
    /// The same, in a row with too few fields: it must fit the types of the full rows.
    Short,
    /// A number, boolean or time that the format typed, in machine notation.
    Typed,
    /// A string in a format that has numbers too: it may be a date, but alone makes no column numeric.
    String,
    /// Text that is only ever inferred to be text.
    Verbatim,
    /// A JSON object or array.
    Nested,
    /// The same as `String`, in a sheet, where amounts are often stored as text by mistake.
    SheetString,
}

impl Origin {
    pub fn is_string(self) -> bool {
        matches!(self, Self::String | Self::SheetString)
    }
}

/// What a job says about the way values are written.
#[derive(Clone, Debug, Default)]
pub struct Spelling {
    pub decimal: Option<Mark>,
    pub thousands: Option<String>,
    pub date_format: Option<Pattern>,
    pub locale: Option<Arc<Locale>>,
    /// Null in every column. Without them, the usual words are null where the column is not text.
    pub null_values: Option<Vec<String>>,
}

impl Spelling {
    pub fn mark(&self) -> Option<Mark> {
        let thousands = Mark::BOTH.into_iter().find(|mark| Some(mark.text()) == self.thousands.as_deref());
        self.decimal.or(thousands.map(Mark::other))
    }

    pub fn order(&self) -> Option<DateOrder> {
        self.date_format.as_ref()?.order()
    }

    /// Whether the value is null even in a text column.
    #[inline(always)]
    pub fn is_null(&self, text: &[u8], origin: Origin) -> bool {
        match origin {
            Origin::Absent => true,
            Origin::Plain | Origin::Short if text.is_empty() => true,
            _ => self.null_values.as_ref().is_some_and(|words| words.iter().any(|word| word.as_bytes() == text)),
        }
    }

    /// Whether trimmed text is null in a column that is not text.
    pub fn is_null_word(&self, text: &[u8]) -> bool {
        match &self.null_values {
            _ if text.is_empty() => true,
            Some(words) => words.iter().any(|word| word.as_bytes() == text),
            None => {
                text == b"\\N"
                    || ["NA", "N/A", "NULL", "#N/A"].iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
            }
        }
    }

    /// Whether trimmed text stands where a number or date is missing: a dash, `NaN` or a spreadsheet's error. It is
    /// null in a column that is not text, and worth a warning.
    pub fn is_placeholder(&self, text: &[u8], origin: Origin) -> bool {
        let is_error = || match text {
            [b'#', name @ .., b'!' | b'?'] => {
                name.len() > 2 && !name.iter().any(|byte| matches!(byte, b'a'..=b'z' | b' '))
            }
            _ => matches!(text, b"#NV" | b"#N/D" | b"#N/B" | b"NaN" | b"nan" | b"NaT"),
        };
        self.null_values.is_none()
            && !matches!(origin, Origin::Typed | Origin::Verbatim)
            && (is_error() || is_dash(text))
    }

    /// Whether trimmed text is a null word or a placeholder.
    pub fn is_missing(&self, text: &[u8], origin: Origin) -> bool {
        self.is_null_word(text) || self.is_placeholder(text, origin)
    }

    /// The value under each decimal mark, in the order of [`Mark::BOTH`].
    pub fn numbers(&self, text: &[u8], origin: Origin) -> [Option<Number>; 2] {
        let is_address = || {
            let parts = || text.split(|byte| *byte == b'.');
            text.len() > 12 && parts().count() == 4 && parts().all(|part| part.len() < 3 || part <= &b"255"[..])
        };
        match self.bare_numbers(text, origin) {
            [None, None] if origin != Origin::Typed => Amount::parse(text).map_or([None; 2], |amount| {
                self.bare_numbers(amount.digits.as_bytes(), origin).map(|number| Some(amount.value(number?)))
            }),
            [None, Some(mut number)] if is_address() => {
                number.inconclusive = true;
                [None, Some(number)]
            }
            readings => readings,
        }
    }

    /// The same for digits with nothing but a sign before them.
    pub fn bare_numbers(&self, text: &[u8], origin: Origin) -> [Option<Number>; 2] {
        let parse = |mark| Number::parse(text, mark, self.thousands.as_deref());
        match self.mark() {
            _ if origin == Origin::Typed => {
                [Number::parse(text, Mark::Dot, Some("")).map(|mut number| {
                    number.code_like = false;
                    number
                }); 2]
            }
            Some(mark) => [parse(mark); 2],
            None if text.iter().any(|byte| matches!(byte, b'.' | b',')) => Mark::BOTH.map(parse),
            None => [parse(Mark::Dot); 2],
        }
    }

    /// The value under each date order, in the order of [`DateOrder::BOTH`].
    pub fn moments(&self, text: &[u8], origin: Origin) -> [Option<Moment>; 2] {
        let first = self.moment(text, origin, DateOrder::DayFirst);
        match first {
            Some((moment, false)) => [Some(moment); 2],
            _ => [first, self.moment(text, origin, DateOrder::MonthFirst)].map(|found| found.map(|(moment, _)| moment)),
        }
    }

    /// The moment, and whether reading it took `order`.
    #[inline(always)]
    pub fn moment(&self, text: &[u8], origin: Origin, order: DateOrder) -> Option<(Moment, bool)> {
        match &self.locale {
            Some(locale) if !text.iter().all(|byte| *byte < b'A') => self.local_moment(locale, text, origin, order),
            _ => self.english_moment(text, origin, order),
        }
    }

    #[inline(never)]
    fn local_moment(&self, locale: &Locale, text: &[u8], origin: Origin, order: DateOrder) -> Option<(Moment, bool)> {
        let read = |text: String| self.english_moment(text.as_bytes(), origin, order);
        read(locale.english(text)).or_else(|| read(locale.bare_english(text)))
    }

    #[inline(always)]
    fn english_moment(&self, text: &[u8], origin: Origin, order: DateOrder) -> Option<(Moment, bool)> {
        let by_format = |pattern: &Pattern| Some((pattern.parse(text)?, false));
        let found = match &self.date_format {
            None => Moment::parse(text, order),
            // A cell that the format typed is in ISO order, whatever the job says about text.
            Some(pattern) if origin == Origin::Typed => Moment::parse(text, order).or_else(|| by_format(pattern)),
            Some(pattern) => by_format(pattern).or_else(|| match pattern.order() {
                Some(order) => Some((Moment::parse(text, order)?.0, false)),
                None => Moment::parse(text, order),
            }),
        };
        found.or_else(|| Some((Moment::parse_duration(text).filter(|_| text.contains(&b'T'))?, false)))
    }
}
