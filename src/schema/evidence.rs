//! What a column's values have shown. Evidence only grows, so it merges across chunks and files in any order.

use bitflags::bitflags;

use super::spelling::{Origin, Spelling};
use crate::values::amount::is_dash;
use crate::values::moment::{DateOrder, Moment, MomentKind, has_two_digit_year};
use crate::values::number::{Currency, Form, Mark, Number};
use crate::values::parse_bool;
use crate::values::plain::Plain;

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Seen: u64 {
        /// A value that is not nested.
        const VALUE = 1;
        /// A value that was not stored as a string.
        const BARE = 1 << 1;
        /// `NA` or spaces: null beside other values, but text when there are none.
        const TEXT_IF_ALONE = 1 << 2;
        const NOT_BOOL = 1 << 3;
        const NOT_NUMBER = 1 << 4;
        const NOT_MOMENT = 1 << 5;
        const TEXT = Self::VALUE.bits() | Self::NOT_BOOL.bits() | Self::NOT_NUMBER.bits() | Self::NOT_MOMENT.bits();

        /// A value is a number only under this mark, or is another number under each.
        const ONLY_DOT = 1 << 6;
        const ONLY_COMMA = 1 << 7;
        const AMBIGUOUS_DOT = 1 << 8;
        const AMBIGUOUS_COMMA = 1 << 9;
        const AMBIGUOUS_MARK = Self::AMBIGUOUS_DOT.bits() | Self::AMBIGUOUS_COMMA.bits();
        /// A whole file proved its mark.
        const FILE_DOT = 1 << 10;
        const FILE_COMMA = 1 << 11;
        /// A file has ambiguous numbers and no reason to lean towards the dot.
        const DOUBTFUL_MARK = 1 << 12;

        const ONLY_DAY_FIRST = 1 << 13;
        const ONLY_MONTH_FIRST = 1 << 14;
        const AMBIGUOUS_ORDER = 1 << 15;
        const TWO_DIGIT_YEAR = 1 << 16;
        const DATE = 1 << 17;
        const TIME = 1 << 18;
        const TIMESTAMP = 1 << 19;
        const INSTANT = 1 << 20;
        const DURATION = 1 << 21;
        const NANOS = 1 << 22;
        /// A moment that cannot be a score or a ratio, as `3:10` can.
        const CLEAR_MOMENT = 1 << 23;

        /// A date with its year last leaves the order open, as `01.01.2026` does too. With slashes, the month is often first.
        const OPEN_ORDER = 1 << 29;
        const SLASHED = 1 << 30;

        /// A moment that nanoseconds cannot span.
        const FAR = 1 << 31;
        /// A dash, `NaN` or a spreadsheet's error.
        const PLACEHOLDER = 1 << 32;
        /// A number other than zero has no currency sign.
        const WITHOUT_CURRENCY = 1 << 33;
        /// The signs differ, or one file has numbers with a sign and without.
        const MIXED_CURRENCIES = 1 << 34;

        const BYTES = 1 << 24;
        const JSON = 1 << 25;
        const LIST = 1 << 26;
        const STRUCT = 1 << 27;
        const MAP = 1 << 28;
        const NESTED = Self::JSON.bits() | Self::LIST.bits() | Self::STRUCT.bits() | Self::MAP.bits();
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub(super) struct Traits: u16 {
        /// Some value can only be meant as a number, where `inf` and `(12)` need not be.
        const CERTAIN = 1;
        const FRACTION = 1 << 1;
        const NEGATIVE = 1 << 2;
        const CODE_LIKE = 1 << 3;
        /// A float would change it.
        const EXACT = 1 << 4;
        /// Only a float can hold it.
        const BINARY = 1 << 5;
        const PAST_INT = 1 << 6;
        const PAST_UINT = 1 << 7;
        /// Its digits were counted rather than stated by the file, so later values may have more.
        const COUNTED = 1 << 8;
        /// Its minus or brackets may be no sign, as in the grade `2-` and the years `1990-` and `(1990)`.
        const GRADE_LIKE = 1 << 9;
        const YEAR_LIKE = 1 << 10;
        const SURELY_NEGATIVE = 1 << 11;
    }
}

impl Seen {
    pub(super) fn only_mark(mark: Mark) -> Self {
        [Self::ONLY_DOT, Self::ONLY_COMMA][mark as usize]
    }

    pub(super) fn file_mark(mark: Mark) -> Self {
        [Self::FILE_DOT, Self::FILE_COMMA][mark as usize]
    }

    pub(super) fn only_order(order: DateOrder) -> Self {
        [Self::ONLY_DAY_FIRST, Self::ONLY_MONTH_FIRST][order as usize]
    }

    /// What a moment that can be nothing else shows.
    #[inline(always)]
    pub fn moment(kind: MomentKind, nanos: bool) -> Self {
        let kind = [Self::DATE, Self::TIME, Self::TIMESTAMP, Self::INSTANT, Self::DURATION][kind as usize];
        kind | Self::VALUE | Self::NOT_BOOL | if nanos { Self::NANOS } else { Self::empty() }
    }

    #[inline(always)]
    fn of_moment(moment: Moment) -> Self {
        Self::moment(moment.kind, moment.needs_nanos()) | if moment.is_far() { Self::FAR } else { Self::empty() }
    }
}

/// The numbers of a column, read under one decimal mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Numbers {
    pub traits: Traits,
    pub digits: u32,
    pub scale: u32,
}

impl Numbers {
    fn of(number: &Number) -> Self {
        let mut traits = Traits::COUNTED;
        let integer = number.form == Form::Integer;
        let value = if integer { number.to_scaled(0).unwrap_or(i128::MAX) } else { 0 };
        traits.set(Traits::BINARY, matches!(number.form, Form::NonFinite(_)));
        traits.set(Traits::CERTAIN, !traits.contains(Traits::BINARY) && !number.inconclusive);
        traits.set(Traits::FRACTION, !integer && !number.code_like);
        traits.set(Traits::NEGATIVE, number.negative);
        traits |= match value {
            -6..0 if number.inconclusive => Traits::GRADE_LIKE,
            -2100..-1800 if number.inconclusive => Traits::YEAR_LIKE,
            ..0 => Traits::SURELY_NEGATIVE,
            _ => Traits::empty(),
        };
        traits.set(Traits::CODE_LIKE, number.code_like);
        traits.set(Traits::EXACT, !number.survives_float());
        traits.set(Traits::PAST_INT, i64::try_from(value).is_err());
        traits.set(Traits::PAST_UINT, i64::try_from(value).is_err() && u64::try_from(value).is_err());
        Self { traits, digits: number.whole_digits(), scale: number.scale() }
    }

    /// Whether they may all be grades or years, so that nothing shows their signs to be signs.
    pub fn has_doubtful_signs(&self) -> bool {
        let doubt = match self.digits {
            1 => Traits::GRADE_LIKE,
            4 => Traits::YEAR_LIKE,
            _ => return false,
        };
        self.traits & (doubt | Traits::FRACTION | Traits::SURELY_NEGATIVE) == doubt
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            traits: self.traits | other.traits,
            digits: self.digits.max(other.digits),
            scale: self.scale.max(other.scale),
        }
    }
}

/// A running summary of [`Plain`] numbers, which is small enough to stay in registers in the innermost loop.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlainNumbers {
    /// A bit for each count of whole digits, one for each scale above those, and the flags.
    shapes: u64,
    /// The greatest size of a whole number, or 1 if only a fraction has been other than zero.
    greatest: u64,
}

impl PlainNumbers {
    const SCALES: u32 = 24;
    const NEGATIVE: u32 = 61;
    const AMBIGUOUS: u32 = 62;
    const PROVES_MARK: u32 = 63;

    #[inline(always)]
    pub fn add(&mut self, number: Plain) {
        let (size, is_fraction) = (number.mantissa.unsigned_abs(), number.scale > 0);
        self.shapes |= 1 << number.whole_digits
            | 1 << (Self::SCALES + number.scale)
            | u64::from(number.negative) << Self::NEGATIVE
            | u64::from(is_fraction) << (Self::PROVES_MARK - u32::from(number.is_ambiguous()));
        // A long fraction only comes here once it is known to survive a float.
        self.greatest = self.greatest.max(if is_fraction { size.min(1) } else { size });
    }

    fn has(self, flag: u32) -> bool {
        self.shapes >> flag & 1 == 1
    }

    /// Of whole digits, and after the mark. `None` without numbers.
    fn most_digits(self) -> Option<(u32, u32)> {
        let highest = |first: u32| (self.shapes >> first & ((1 << Self::SCALES) - 1)).checked_ilog2();
        highest(0).zip(highest(Self::SCALES))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Evidence {
    pub seen: Seen,
    pub(super) numbers: [Numbers; 2],
    /// The first sign.
    pub(super) currency: Option<Currency>,
    pub children: Vec<(String, Evidence)>,
}

impl Evidence {
    /// Nothing that comes later can make the column anything but text or JSON.
    #[inline(always)]
    pub fn is_text(&self) -> bool {
        self.seen.contains(Seen::TEXT)
    }

    /// Takes in a value that is neither nested nor null in every column.
    pub fn observe(&mut self, text: &[u8], origin: Origin, spelling: &Spelling) {
        let text = text.trim_ascii();
        if origin == Origin::Verbatim {
            self.seen |= Seen::TEXT;
            return;
        }
        if spelling.is_null_word(text) {
            if text.is_empty() || text.eq_ignore_ascii_case(b"NA") || origin.is_string() {
                self.seen |= Seen::TEXT_IF_ALONE;
            }
            return;
        }
        if spelling.is_placeholder(text, origin) {
            let may_be_text = is_dash(text) || origin == Origin::String;
            self.seen |= if may_be_text { Seen::PLACEHOLDER | Seen::TEXT_IF_ALONE } else { Seen::PLACEHOLDER };
            return;
        }
        self.seen |= if origin.is_string() { Seen::VALUE } else { Seen::VALUE | Seen::BARE };
        if parse_bool(text).is_some() {
            self.seen |= Seen::TEXT - Seen::NOT_BOOL;
            return;
        }
        self.seen |= Seen::NOT_BOOL;
        let readings = spelling.numbers(text, origin);
        // Whole numbers and those like `1.2` are stored as text on purpose, as codes.
        let is_amount = |number: &Number| number.currency.is_some() || number.scale() == 2;
        if origin == Origin::SheetString && readings.iter().flatten().any(is_amount) {
            self.seen |= Seen::BARE;
        }
        let is_number = self.observe_number(text, readings);
        if is_number && spelling.date_format.is_none() {
            self.seen |= Seen::NOT_MOMENT;
        } else {
            self.observe_moment(text, origin, spelling.moments(text, origin));
        }
    }

    fn observe_number(&mut self, text: &[u8], readings: [Option<Number>; 2]) -> bool {
        self.seen |= match readings {
            [None, None] => Seen::NOT_NUMBER,
            [Some(_), None] => Seen::ONLY_DOT,
            [None, Some(_)] => Seen::ONLY_COMMA,
            [Some(dot), Some(comma)] if dot.form == comma.form || matches!(dot.form, Form::NonFinite(_)) => {
                Seen::empty()
            }
            _ if text.contains(&b'.') => Seen::AMBIGUOUS_DOT,
            _ => Seen::AMBIGUOUS_COMMA,
        };
        for (numbers, reading) in self.numbers.iter_mut().zip(&readings) {
            match reading {
                Some(number) if number.lossy => self.seen |= Seen::NOT_NUMBER,
                Some(number) => *numbers = numbers.merge(Numbers::of(number)),
                None => {}
            }
        }
        let Some(number) = readings[0].or(readings[1]) else { return false };
        self.add_currency(number.currency);
        if number.currency.is_none() && !number.is_zero() {
            self.seen |= Seen::WITHOUT_CURRENCY;
        }
        true
    }

    fn add_currency(&mut self, currency: Option<Currency>) {
        self.currency = self.currency.or(currency);
        if currency.is_some() && currency != self.currency {
            self.seen |= Seen::MIXED_CURRENCIES | Seen::NOT_NUMBER;
        }
    }

    fn observe_moment(&mut self, text: &[u8], origin: Origin, readings: [Option<Moment>; 2]) {
        self.seen |= match readings {
            [None, None] if has_two_digit_year(text) => Seen::NOT_MOMENT | Seen::TWO_DIGIT_YEAR,
            [None, None] => Seen::NOT_MOMENT,
            [Some(_), None] => Seen::ONLY_DAY_FIRST,
            [None, Some(_)] => Seen::ONLY_MONTH_FIRST,
            [day_first, month_first] if day_first == month_first => Seen::empty(),
            _ => Seen::AMBIGUOUS_ORDER,
        };
        if readings.iter().all(Option::is_some)
            && !self.seen.contains(Seen::OPEN_ORDER)
            && Moment::parse(text, DateOrder::DayFirst).is_some_and(|(_, is_ordered)| is_ordered)
        {
            self.seen |= if text.contains(&b'/') { Seen::OPEN_ORDER | Seen::SLASHED } else { Seen::OPEN_ORDER };
        }
        if let Some(moment) = readings[0].or(readings[1]) {
            self.seen |= Seen::of_moment(moment);
            let clear = if moment.kind == MomentKind::Duration { origin == Origin::Typed } else { text.len() > 4 };
            self.seen |= if clear { Seen::CLEAR_MOMENT } else { Seen::empty() };
        }
    }

    /// Whether observing a moment of this kind could change the column's type, its order aside.
    #[inline(always)]
    pub fn knows(&self, moment: Moment) -> bool {
        self.seen.contains(Seen::of_moment(moment) | Seen::CLEAR_MOMENT)
    }

    /// The same for the order in which it was read. `swapped` reads it in the other.
    #[inline(always)]
    pub fn knows_order(&self, moment: Moment, order: DateOrder, swapped: impl Fn() -> Option<Moment>) -> bool {
        self.seen.contains(Seen::only_order(order))
            || swapped().is_some_and(|other| other == moment || self.seen.contains(Seen::AMBIGUOUS_ORDER))
    }

    /// The same for a whole number with its thousands set apart, which `1,234` leaves ambiguous and `1,234,567` does not.
    #[inline(always)]
    pub fn knows_groups(&self, number: Plain, mark: Mark) -> bool {
        let ambiguous = [Seen::AMBIGUOUS_COMMA, Seen::AMBIGUOUS_DOT][mark as usize];
        self.seen.contains(if number.whole_digits > 6 { Seen::only_mark(mark) } else { ambiguous })
    }

    /// Takes in bare numbers. `mark` is the one they were read under, unless the job or the format fixes it.
    pub fn add_plain(&mut self, plain: PlainNumbers, mark: Option<Mark>) {
        let Some((digits, scale)) = plain.most_digits() else { return };
        self.seen |= if plain.greatest > 0 { Seen::WITHOUT_CURRENCY } else { Seen::empty() };
        let mut traits = Traits::CERTAIN | Traits::COUNTED;
        traits.set(Traits::NEGATIVE | Traits::SURELY_NEGATIVE, plain.has(PlainNumbers::NEGATIVE));
        traits.set(Traits::EXACT, plain.greatest > 1 << 53);
        let mut readings = [Numbers { traits, digits, scale }; 2];
        readings.iter_mut().for_each(|numbers| numbers.traits.set(Traits::FRACTION, scale > 0));
        if let Some(mark) = mark {
            readings[mark.other() as usize] = Numbers { traits, digits: digits + scale, scale: 0 };
            self.seen |= if plain.has(PlainNumbers::PROVES_MARK) { Seen::only_mark(mark) } else { Seen::empty() };
            self.seen |= if plain.has(PlainNumbers::AMBIGUOUS) {
                [Seen::AMBIGUOUS_DOT, Seen::AMBIGUOUS_COMMA][mark as usize]
            } else {
                Seen::empty()
            };
        }
        self.add_numbers(readings);
    }

    /// Takes in an integer column of a typed format by its extremes.
    pub fn add_integers(&mut self, least: i128, most: i128) {
        for value in [least, most] {
            let number = Number::parse(itoa::Buffer::new().format(value).as_bytes(), Mark::Dot, None);
            self.add_numbers([number.as_ref().map(Numbers::of).unwrap_or_default(); 2]);
        }
    }

    pub fn add_floats(&mut self) {
        self.add_numbers(
            [Numbers { traits: Traits::CERTAIN | Traits::FRACTION | Traits::BINARY, digits: 0, scale: 0 }; 2],
        );
    }

    pub fn add_decimals(&mut self, precision: u32, scale: u32) {
        let traits = Traits::CERTAIN | Traits::FRACTION | Traits::EXACT;
        self.add_numbers([Numbers { traits, digits: precision.saturating_sub(scale), scale }; 2]);
    }

    fn add_numbers(&mut self, readings: [Numbers; 2]) {
        self.seen |= (Seen::TEXT | Seen::BARE) - Seen::NOT_NUMBER;
        self.numbers = [0, 1].map(|slot| self.numbers[slot].merge(readings[slot]));
    }

    /// The evidence about a nested part, which starts empty.
    pub fn child(&mut self, name: &str) -> &mut Self {
        let index = self.children.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            self.children.push((name.to_owned(), Self::default()));
            self.children.len() - 1
        });
        &mut self.children[index].1
    }

    pub fn merge(&mut self, other: &Self) {
        self.seen |= other.seen;
        self.add_currency(other.currency);
        self.numbers = [0, 1].map(|slot| self.numbers[slot].merge(other.numbers[slot]));
        for (name, child) in &other.children {
            if self.children.len() > super::MAX_STRUCT_FIELDS {
                break;
            }
            self.child(name).merge(child);
        }
    }

    /// The mark that one file's values proved.
    pub fn file_mark(&self) -> Option<Mark> {
        only_one(Mark::BOTH, |mark| self.seen.contains(Seen::file_mark(mark)))
    }

    pub(super) fn proven_mark(&self) -> Option<Mark> {
        only_one(Mark::BOTH, |mark| self.seen.intersects(Seen::only_mark(mark) | Seen::file_mark(mark)))
    }

    /// The mark that stands before a fraction in this column, rather than being proved by its thousands alone.
    pub(super) fn mark_of_fractions(&self) -> Option<Mark> {
        let traits = Traits::CERTAIN | Traits::FRACTION;
        self.proven_mark().filter(|mark| !self.is_text() && self.numbers[*mark as usize].traits.contains(traits))
    }

    /// Whether it may be a column of numbers, and some have several digits after the mark.
    pub fn has_long_fractions(&self) -> bool {
        !self.seen.contains(Seen::NOT_NUMBER) && self.numbers.iter().any(|numbers| numbers.scale > 1)
    }

    /// The currency sign that is there throughout.
    pub(super) fn only_currency(&self) -> Option<Currency> {
        self.currency.filter(|_| !self.seen.contains(Seen::MIXED_CURRENCIES))
    }

    /// At the end of a file. Another file may well leave the sign out.
    pub(super) fn settle_currency(&mut self) {
        if self.currency.is_some() && self.seen.contains(Seen::WITHOUT_CURRENCY) {
            self.seen |= Seen::MIXED_CURRENCIES | Seen::NOT_NUMBER;
        }
    }

    pub(super) fn proven_order(&self) -> Option<DateOrder> {
        only_one(DateOrder::BOTH, |order| self.seen.contains(Seen::only_order(order)))
    }

    /// Fixes this file's mark, so that its numbers count the same whichever mark other files use.
    pub(super) fn settle_mark(&mut self, mark: Mark) {
        self.numbers = [self.numbers[mark as usize]; 2];
        self.seen = (self.seen - Seen::only_mark(mark) - Seen::AMBIGUOUS_MARK) | Seen::file_mark(mark);
    }

    /// Whether some value's reading depends on more than its column's type.
    pub fn depends_on_column(&self) -> bool {
        self.depends_on_mark() || self.depends_on_order() || self.currency.is_some() || self.seen.contains(Seen::NANOS)
    }

    fn depends_on_mark(&self) -> bool {
        self.seen
            .intersects(Seen::ONLY_DOT | Seen::ONLY_COMMA | Seen::AMBIGUOUS_MARK | Seen::FILE_DOT | Seen::FILE_COMMA)
    }

    pub fn depends_on_order(&self) -> bool {
        self.seen.intersects(Seen::ONLY_DAY_FIRST | Seen::ONLY_MONTH_FIRST | Seen::AMBIGUOUS_ORDER)
    }
}

fn only_one<T: Copy>([first, second]: [T; 2], holds: impl Fn(T) -> bool) -> Option<T> {
    (holds(first) != holds(second)).then(|| if holds(first) { first } else { second })
}
