//! Numbers as people write them, read without passing through a float.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scan::Scan;

/// Any decimal of this many significant digits survives a trip through a float.
pub const FLOAT_DIGITS: u32 = 15;
pub const DECIMAL_DIGITS: u32 = 38;

pub(super) const POWERS: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
    1e21, 1e22,
];

/// The decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mark {
    #[serde(rename = ".")]
    Dot,
    #[serde(rename = ",")]
    Comma,
}

impl Mark {
    pub const BOTH: [Self; 2] = [Self::Dot, Self::Comma];

    pub fn text(self) -> &'static str {
        [".", ","][self as usize]
    }

    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Integer,
    Fraction,
    Scientific,
    /// NaN or an infinity.
    NonFinite(f64),
}

/// What becomes of the digits past a column's last place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rounding {
    HalfUp,
    HalfEven,
    HalfDown,
    Up,
    Down,
    Ceiling,
    Floor,
}

/// `±mantissa × 10^exponent`, and what its spelling says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub negative: bool,
    mantissa: u128,
    exponent: i32,
    pub form: Form,
    /// Has leading zeros, a percent sign or more digits than any type holds: as a number it would lose something.
    pub lossy: bool,
    /// Spelled like a phone number or a part code: `+4930123`, `12E3`.
    pub code_like: bool,
    /// A number among numbers, but no proof that its column has any: `(12)`, `192.168.100.200`.
    pub inconclusive: bool,
    pub currency: Option<Currency>,
}

impl Number {
    /// `thousands` is the only group separator allowed; `None` allows the usual ones.
    pub fn parse(text: &[u8], mark: Mark, thousands: Option<&str>) -> Option<Self> {
        let mut scan = Scan(text);
        let sign = scan.eat_any(&["+", "-", "−"]);
        let mut number = Self {
            negative: sign.is_some_and(|sign| sign > 0),
            mantissa: 0,
            exponent: 0,
            form: Form::Integer,
            lossy: false,
            code_like: false,
            inconclusive: false,
            currency: None,
        };
        if scan.peek()?.is_ascii_alphabetic() {
            let value = [f64::NAN, f64::INFINITY, f64::INFINITY][scan.eat_any(&["nan", "infinity", "inf"])?];
            number.form = Form::NonFinite(if number.negative { -value } else { value });
            return scan.is_done().then_some(number);
        }
        let leading = scan.count_digits();
        let zero_first = scan.peek() == Some(b'0');
        number.lossy = zero_first && leading > 1;
        number.push_digits(scan.take(leading), false);
        if (1..=3).contains(&leading) && !zero_first {
            let usual = [mark.other().text(), "'", "’", "\u{a0}", "\u{202f}", " "];
            number.push_groups(&mut scan, leading, thousands.as_ref().map_or(&usual[..], std::slice::from_ref))?;
        }
        if scan.eat(mark.text()) {
            let count = Some(scan.count_digits()).filter(|count| *count > 0)?;
            number.push_digits(scan.take(count), true);
            number.form = Form::Fraction;
        } else if leading == 0 {
            return None;
        }
        number.code_like |= sign == Some(0);
        let capital = scan.peek() == Some(b'E');
        if scan.eat("e") {
            let sign = scan.eat_any(&["+", "-"]);
            let exponent = scan.number(1, 4)? as i32;
            number.exponent = number.exponent.saturating_add(if sign == Some(1) { -exponent } else { exponent });
            number.code_like |= capital && sign.is_none() && number.form == Form::Integer;
            number.form = Form::Scientific;
            let value = number.to_f64();
            if value.is_infinite() || (value == 0.0 && number.mantissa != 0) {
                return None;
            }
        }
        number.code_like &= number.form != Form::Fraction;
        scan.is_done().then_some(number)
    }

    /// Groups of three, or India's groups of two before a last group of three.
    fn push_groups(&mut self, scan: &mut Scan, leading: usize, separators: &[&str]) -> Option<()> {
        let Some(separator) = separators.iter().find(|separator| !separator.is_empty() && scan.eat(separator)) else {
            return Some(());
        };
        self.code_like = *separator == " " && separators.len() > 1;
        let indian = *separator == "," && leading <= 2 && scan.count_digits() == 2;
        loop {
            let count = scan.count_digits();
            self.push_digits(scan.take(count), false);
            let more = scan.eat(separator);
            if count != if indian && more { 2 } else { 3 } {
                return None;
            }
            if !more {
                return Some(());
            }
        }
    }

    fn push_digits(&mut self, digits: &[u8], fraction: bool) {
        // The same in 64 bits, which is several times as quick.
        if digits.len() <= 19 && self.mantissa < 10u128.pow(DECIMAL_DIGITS - 19) {
            let added = digits.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
            self.mantissa = self.mantissa * u128::from(10u64.pow(digits.len() as u32)) + u128::from(added);
            self.exponent = self.exponent.saturating_sub(if fraction { digits.len() as i32 } else { 0 });
            return;
        }
        for digit in digits {
            let fits = self.mantissa < 10u128.pow(DECIMAL_DIGITS - 1);
            if fits {
                self.mantissa = self.mantissa * 10 + u128::from(digit - b'0');
            } else {
                self.lossy |= *digit != b'0';
            }
            self.exponent = self.exponent.saturating_add(i32::from(!fits) - i32::from(fraction));
        }
    }

    pub(super) fn percent(self) -> Self {
        Self { exponent: self.exponent.saturating_sub(2), lossy: true, ..self }
    }

    pub fn is_zero(&self) -> bool {
        self.mantissa == 0
    }

    /// Like `to_scaled`, for a float that was printed in full after some arithmetic, as `3089.530000000001` was. Its
    /// error must be past the 15th digit, and well past the last one that is wanted.
    pub fn to_scaled_without_noise(&self, scale: u32) -> Option<i128> {
        self.without_noise(scale)?.to_scaled(scale)
    }

    /// The same number at 15 digits, if that has no more than `scale` of them after the mark.
    pub fn without_noise(&self, scale: u32) -> Option<Self> {
        const CLEAR_DIGITS: u32 = 3;
        let noise =
            (self.mantissa.checked_ilog10()? + 1).checked_sub(FLOAT_DIGITS).filter(|noise| (1..=2).contains(noise))?;
        let unit = 10u128.pow(noise);
        let rounded = Self { mantissa: (self.mantissa + unit / 2) / unit * unit, ..*self };
        (rounded.to_scaled(scale).is_some() && self.scale() >= scale + CLEAR_DIGITS + noise).then_some(rounded)
    }

    /// The value times `10^scale`, rounded to a whole number, if that fits.
    pub fn to_rounded(&self, scale: u32, rounding: Rounding) -> Option<i128> {
        let Some(spare) = self.scale().checked_sub(scale).filter(|spare| *spare > 0) else {
            return self.to_scaled(scale);
        };
        // A unit that 128 bits cannot hold is more than twice any mantissa, and so is this one.
        let unit = 10u128.checked_pow(spare).unwrap_or(u128::MAX);
        let (kept, rest) = (self.mantissa / unit, self.mantissa % unit);
        // Digits past the 38th are gone, and they would decide these two cases.
        if self.lacks_digits() && (rest == 0 || 2 * rest == unit) {
            return None;
        }
        let is_away_from_zero = match rounding {
            Rounding::HalfUp => 2 * rest >= unit,
            Rounding::HalfEven => 2 * rest > unit || (2 * rest == unit && kept % 2 == 1),
            Rounding::HalfDown => 2 * rest > unit,
            Rounding::Up => rest > 0,
            Rounding::Down => false,
            Rounding::Ceiling => rest > 0 && !self.negative,
            Rounding::Floor => rest > 0 && self.negative,
        };
        let size = i128::try_from(kept + u128::from(is_away_from_zero)).ok()?;
        Some(if self.negative { -size } else { size })
    }

    fn lacks_digits(&self) -> bool {
        self.lossy && self.mantissa >= 10u128.pow(DECIMAL_DIGITS - 1)
    }

    /// Digits before the decimal mark.
    pub fn whole_digits(&self) -> u32 {
        self.mantissa.checked_ilog10().map_or(0, |log| (log + 1).saturating_add_signed(self.exponent))
    }

    /// Digits after the decimal mark.
    pub fn scale(&self) -> u32 {
        self.exponent.min(0).unsigned_abs()
    }

    pub fn to_f64(&self) -> f64 {
        if let Form::NonFinite(value) = self.form {
            return value;
        }
        let size = match POWERS.get(self.scale() as usize) {
            // Both operands are exact, so the division rounds once.
            Some(power) if self.exponent <= 0 && self.mantissa < 1 << 53 => self.mantissa as u64 as f64 / power,
            _ => {
                let (mut digits, mut exponent) = (itoa::Buffer::new(), itoa::Buffer::new());
                let (mut text, mut length) = ([0; 64], 0);
                for part in [digits.format(self.mantissa), "e", exponent.format(self.exponent)] {
                    text[length..length + part.len()].copy_from_slice(part.as_bytes());
                    length += part.len();
                }
                fast_float2::parse(&text[..length]).unwrap_or(f64::NAN)
            }
        };
        if self.negative { -size } else { size }
    }

    /// The value times `10^scale`, when that is a whole number which fits.
    pub fn to_scaled(&self, scale: u32) -> Option<i128> {
        if matches!(self.form, Form::NonFinite(_)) || self.lacks_digits() {
            return None;
        }
        let shift = self.exponent.checked_add_unsigned(scale)?;
        let size = match (self.mantissa, 10u128.checked_pow(shift.unsigned_abs())) {
            (0, _) => 0,
            (mantissa, power) if shift >= 0 => mantissa.checked_mul(power?)?,
            (mantissa, power) => mantissa.is_multiple_of(power?).then_some(mantissa / power?)?,
        };
        i128::try_from(size).ok().map(|size| if self.negative { -size } else { size })
    }

    /// Whether the nearest float prints as this same number.
    pub fn survives_float(&self) -> bool {
        if self.mantissa < 10u128.pow(FLOAT_DIGITS) && self.exponent > -300 {
            return true;
        }
        match self.form {
            Form::NonFinite(_) | Form::Scientific => true,
            Form::Integer => self.to_scaled(0).is_some_and(|value| value.unsigned_abs() <= 1 << 53),
            Form::Fraction => Self::parse(zmij::Buffer::new().format(self.to_f64()).as_bytes(), Mark::Dot, None)
                .is_some_and(|printed| printed.same_value(self)),
        }
    }

    fn same_value(&self, other: &Self) -> bool {
        let reduced = |number: &Self| {
            let (mut mantissa, mut exponent) = (number.mantissa, number.exponent);
            while mantissa > 0 && mantissa.is_multiple_of(10) {
                (mantissa, exponent) = (mantissa / 10, exponent.saturating_add(1));
            }
            (mantissa, if mantissa == 0 { 0 } else { exponent })
        };
        reduced(self) == reduced(other)
    }
}

/// A currency sign with the letters of its country, as in `R$`, padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Currency([u8; 6]);

impl Currency {
    pub(super) fn new(sign: &str) -> Option<Self> {
        let mut bytes = [0; 6];
        bytes.get_mut(..sign.len())?.copy_from_slice(sign.as_bytes());
        Some(Self(bytes))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str, mark: Mark) -> Option<f64> {
        Number::parse(text.as_bytes(), mark, None).map(|number| number.to_f64())
    }

    #[test]
    fn reads_local_spellings() {
        for text in ["1234567.5", "1,234,567.50", "12,34,567.5", "1'234'567.5", "+1 234 567.5", "1.2345675E+6"] {
            assert_eq!(value(text, Mark::Dot), Some(1_234_567.5), "{text}");
        }
        for text in ["-1234,5", "-1.234,50", "−1\u{202f}234,5"] {
            assert_eq!(value(text, Mark::Comma), Some(-1234.5), "{text}");
        }
        for text in ["", "-", ".", "1.", "1,23", "1,2345", "0,123", "1,234 567", "1.2.3", "1e", "1e999", "12a", "info"]
        {
            assert_eq!(value(text, Mark::Dot), None, "{text}");
        }
    }

    #[test]
    fn rounds_as_a_library_of_long_decimals_does() {
        use bigdecimal::{BigDecimal, RoundingMode as Mode, ToPrimitive};
        let modes = [
            (Rounding::HalfUp, Mode::HalfUp),
            (Rounding::HalfEven, Mode::HalfEven),
            (Rounding::HalfDown, Mode::HalfDown),
            (Rounding::Up, Mode::Up),
            (Rounding::Down, Mode::Down),
            (Rounding::Ceiling, Mode::Ceiling),
            (Rounding::Floor, Mode::Floor),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let [whole, fraction]: [String; 2] = [random.usize(1..15), random.usize(1..20)]
                .map(|count| (0..count).map(|_| random.choice(['0', '0', '5', '9', '4', '1']).unwrap()).collect());
            let (sign, exponent) = (random.choice(["", "-"]).unwrap(), random.choice(["", "", "e2", "e-60"]).unwrap());
            let text = format!("{sign}{whole}.{fraction}{exponent}");
            let (scale, (ours, theirs)) = (random.u32(0..5), random.choice(modes).unwrap());
            let expected = text.parse::<BigDecimal>().unwrap().with_scale_round(scale.into(), theirs);
            let rounded = Number::parse(text.as_bytes(), Mark::Dot, None).unwrap().to_rounded(scale, ours);
            assert_eq!(rounded, expected.as_bigint_and_exponent().0.to_i128(), "{text} {scale} {ours:?}");
        }
    }

    #[test]
    fn tests_the_round_trip_past_fifteen_digits() {
        let survives = |text: &str| Number::parse(text.as_bytes(), Mark::Dot, None).unwrap().survives_float();
        assert!(survives("0.30000000000000004") && survives("12.500000000000000000") && survives("9007199254740992"));
        assert!(!survives("0.12345678901234567891") && !survives("9007199254740993"));
    }
}
