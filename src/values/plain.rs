//! The quick reading of numbers in their usual spellings. Tests hold it to the general one, in `number`.

use super::number::{FLOAT_DIGITS, POWERS};

/// With room for the zeros that start a small fraction.
const LONGEST: usize = 22;

static TENS: [i64; 9] = powers(10);
static FIVES: [i64; LONGEST - 1] = powers(5);

const fn powers<const COUNT: usize>(base: i64) -> [i64; COUNT] {
    let (mut powers, mut exponent) = ([1; COUNT], 1);
    while exponent < COUNT {
        powers[exponent] = base * powers[exponent - 1];
        exponent += 1;
    }
    powers
}

/// The common spelling, `-12` or `12.5`, in at most 18 digits and without leading zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plain {
    pub mantissa: i64,
    pub negative: bool,
    pub whole_digits: u32,
    pub scale: u32,
}

impl Plain {
    /// Reads the first `length` bytes, as a whole number if there is no `mark`. It is quicker if more follow, whatever they are.
    #[inline(always)]
    pub fn parse(text: &[u8], length: usize, mark: Option<u8>) -> Option<Self> {
        if let Some(word) = text.first_chunk().filter(|_| (1..=8).contains(&length)) {
            return Self::parse_word(*word, length, mark);
        }
        let negative = (length > 1) & (text.first() == Some(&b'-'));
        let (digits, length) = (&text[usize::from(negative)..], length - usize::from(negative));
        Self::new(Self::long(digits, length, mark)?, digits[0], length, negative)
    }

    /// The same for one to eight bytes.
    #[inline(always)]
    pub fn parse_word(word: [u8; 8], length: usize, mark: Option<u8>) -> Option<Self> {
        let negative = word[0] == b'-';
        let (digits, length) = (u64::from_le_bytes(word) >> (8 * u32::from(negative)), length - usize::from(negative));
        Self::new(Self::short(digits, length, mark)?, digits as u8, length, negative)
    }

    /// `first` and `length` are those of the text after its sign.
    #[inline(always)]
    fn new((mantissa, whole): (i64, usize), first: u8, length: usize, negative: bool) -> Option<Self> {
        let zero_first = first == b'0';
        ((whole == 1) | ((whole > 1) & !zero_first) && whole + 1 != length).then(|| Self {
            mantissa: std::hint::select_unpredictable(negative, -mantissa, mantissa),
            negative,
            whole_digits: whole as u32 - u32::from(zero_first),
            scale: length.saturating_sub(whole + 1) as u32,
        })
    }

    /// The digits as an integer, and how many are before the mark. No branch depends on the length, which varies.
    #[inline(always)]
    fn short(word: u64, length: usize, mark: Option<u8>) -> Option<(i64, usize)> {
        const ONES: u64 = 0x0101_0101_0101_0101;
        // The number ends the word, and zeros fill its start.
        let digits = (word ^ (ONES * u64::from(b'0'))).unbounded_shl(64 - 8 * length as u32);
        let marks = mark.map_or(0, |mark| {
            let others = digits ^ (ONES * u64::from(mark ^ b'0'));
            others.wrapping_sub(ONES) & !others & (ONES << 7)
        });
        // What is before the mark moves up into its place.
        let up_to_mark = if marks == 0 { 0 } else { marks ^ (marks - 1) };
        let digits = (digits & !up_to_mark) | (digits << 8 & up_to_mark);
        if (digits.wrapping_add(ONES * 0x76) | digits) & (ONES << 7) != 0 {
            return None;
        }
        let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        let whole = if mark.is_some() { marks.trailing_zeros() as usize / 8 + length - 8 } else { length };
        Some(((fours as u32 * 10_000 + (fours >> 32) as u32).into(), whole))
    }

    /// As `short`, a word at a time. The mark is nearly always in the first, and the others are then quicker.
    #[inline(always)]
    fn long(digits: &[u8], length: usize, mark: Option<u8>) -> Option<(i64, usize)> {
        let padded: [u8; 24];
        let words = match digits.first_chunk::<24>() {
            Some(bytes) => bytes,
            None => {
                padded = std::array::from_fn(|index| digits.get(index).copied().unwrap_or(0));
                &padded
            }
        };
        let word = |start: usize| u64::from_le_bytes(words.as_chunks().0[start / 8]);
        let first = Self::short(word(0), (1..=LONGEST).contains(&length).then_some(length.min(8))?, mark)?;
        macro_rules! extend {
            ($so_far:expr, $start:expr, $mark:expr) => {{
                let ((mantissa, whole), count) = ($so_far, length.saturating_sub($start).min(8));
                let (value, before_mark) = Self::short(word($start), count, $mark)?;
                let mantissa =
                    mantissa.checked_mul(TENS[count - usize::from(before_mark < count)])?.checked_add(value)?;
                (mantissa, if whole < $start { whole } else { whole + before_mark })
            }};
        }
        let (mantissa, whole) = if first.1 < 8 || mark.is_none() {
            extend!(extend!(first, 8, None), 16, None)
        } else {
            let second = extend!(first, 8, mark);
            extend!(second, 16, mark.filter(|_| second.1 == 16))
        };
        (mantissa < 10i64.pow(18)).then_some((mantissa, whole))
    }

    /// As in `12,345.67`, with groups of three.
    #[inline(never)]
    pub fn grouped(text: &[u8], separator: u8, mark: u8) -> Option<Self> {
        let first = text.iter().position(|byte| *byte == separator).filter(|_| text.len() <= LONGEST)?;
        let (start, mut rest) = text.split_at(first);
        let leading = start.strip_prefix(b"-").unwrap_or(start);
        if !(1..=3).contains(&leading.len()) || leading.contains(&mark) {
            return None;
        }
        let (mut joined, mut length) = ([0; LONGEST], start.len());
        joined[..length].copy_from_slice(start);
        while let [before, a, b, c, after @ ..] = rest
            && *before == separator
            && ![a, b, c].contains(&&mark)
        {
            joined[length..length + 3].copy_from_slice(&[*a, *b, *c]);
            (length, rest) = (length + 3, after);
        }
        rest.first().is_none_or(|next| *next == mark).then_some(())?;
        joined[length..length + rest.len()].copy_from_slice(rest);
        Self::parse(&joined, length + rest.len(), Some(mark))
    }

    /// Past the digits that are certain to survive, the float whose shortest spelling this is, as most programs write one.
    /// Ties and the ends of a power of two give `None`, and are left to the general parser.
    #[inline(always)]
    pub fn printed_float(self) -> Option<f64> {
        const LEAST: u64 = 1 << 52;
        let (size, scale) = (self.mantissa.abs(), Some(self.scale as usize).filter(|scale| *scale > 0)?);
        // Two roundings leave it at most one float away.
        let guess = (size as f64 / POWERS.get(scale)?).to_bits();
        let shift = 1075u64.checked_sub((guess >> 52) + scale as u64).filter(|shift| *shift < 58)?;
        // Both steps are whole in this unit: that between floats, and that of the last digit.
        let (float_step, digit_step) = (*FIVES.get(scale)?, 1i64 << shift);
        let significand = (guess % LEAST + LEAST) as i64;
        // The products overflow, but their difference is small.
        let error = (size << shift).wrapping_sub(significand.wrapping_mul(float_step));
        let correction = i64::from(2 * error > float_step) - i64::from(2 * error < -float_step);
        let error = error - correction * float_step;
        let below = error - (size as u64 % 10) as i64 * digit_step;
        let is_nearest = 2 * error.abs() < float_step.min(digit_step);
        let is_shortest = (-2 * below > float_step) & (2 * (below + 10 * digit_step) > float_step);
        let is_inside = (LEAST + 2..2 * LEAST - 1).contains(&(significand as u64));
        (is_nearest & is_shortest & is_inside).then_some(self.with_sign(guess.wrapping_add_signed(correction)))
    }

    /// `None` past the digits that are certain to survive.
    #[inline(always)]
    pub fn to_f64(self) -> Option<f64> {
        let power = POWERS.get(self.scale as usize).filter(|_| self.whole_digits + self.scale <= FLOAT_DIGITS)?;
        Some(self.with_sign((self.mantissa.abs() as f64 / power).to_bits()))
    }

    /// Without a branch, since signs come at random.
    #[inline(always)]
    fn with_sign(self, size: u64) -> f64 {
        f64::from_bits(size | u64::from(self.negative) << 63)
    }

    /// Whether its mark could also separate thousands, as in `3.480`.
    #[inline(always)]
    pub fn is_ambiguous(self) -> bool {
        (self.scale == 3) & (self.whole_digits.wrapping_sub(1) < 3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::number::{Mark, Number};

    #[test]
    fn long_floats_and_groups_are_read_as_the_general_parser_reads_them() {
        let (mut random, mut quick) = (fastrand::Rng::with_seed(3), [0; 2]);
        for _ in 0..50_000 {
            let mut text = ((random.f64() - 0.5) * 10f64.powi(random.i32(-3..9))).to_string().into_bytes();
            if random.bool() {
                text = format!(
                    "{},{:03},{:03}.{}",
                    random.u32(..1200),
                    random.u32(..1000),
                    random.u32(..1000),
                    random.u8(..)
                )
                .into();
                text.truncate(random.usize(1..=text.len()));
            }
            if random.bool() {
                let at = random.usize(..text.len());
                text[at] = *random.choice(b"0159.,-").unwrap();
            }
            let (general, shown) = (Number::parse(&text, Mark::Dot, None), text.escape_ascii());
            let Some(plain) = Plain::parse(&text, text.len(), Some(b'.')).or(Plain::grouped(&text, b',', b'.')) else {
                continue;
            };
            let number = general.filter(|number| !number.lossy).unwrap_or_else(|| panic!("{shown}"));
            assert_eq!((plain.whole_digits, plain.scale), (number.whole_digits(), number.scale()), "{shown}");
            assert_eq!(Some(plain.mantissa.into()), number.to_scaled(plain.scale), "{shown}");
            quick[0] += usize::from(text.contains(&b','));
            if let Some(value) = plain.printed_float() {
                assert!(number.survives_float() && value == number.to_f64(), "{shown}");
                quick[1] += 1;
            }
        }
        assert!(quick.iter().all(|count| *count > 1000), "{quick:?}");
    }

    #[test]
    fn a_long_fraction_is_a_float_just_when_the_float_prints_so() {
        let (mut random, mut missed) = (fastrand::Rng::with_seed(4), 0);
        for _ in 0..100_000 {
            let near_power = f64::from_bits(2f64.powi(random.i32(-12..50)).to_bits() - 4 + random.u64(..8));
            let value = if random.u8(..50) == 0 { near_power } else { random.f64() * 10f64.powi(random.i32(-4..12)) };
            let text = match random.u8(..3) {
                0 => format!("{value:.0$}", random.usize(1..20)),
                _ => value.to_string(),
            };
            let Some(plain) = Plain::parse(text.as_bytes(), text.len(), Some(b'.')) else { continue };
            let nearest: f64 = text.parse().unwrap();
            match plain.printed_float() {
                Some(found) => assert_eq!((found, found.to_string()), (nearest, text)),
                None => missed += usize::from(nearest.to_string() == text),
            }
        }
        assert!(missed < 2000, "{missed}");
    }

    #[test]
    fn both_parsers_agree_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..50_000 {
            let text: String = (0..random.usize(1..12) * random.usize(1..3))
                .map(|_| char::from(random.choice(*b"00123456789001234567890..-/:").unwrap()))
                .collect();
            let general = Number::parse(text.as_bytes(), Mark::Dot, None);
            if let Some(number) = general {
                assert_eq!(Ok(number.to_f64()), text.parse(), "{text}");
            }
            let [plain, unpadded] = [format!("{text}.9/9.999"), text.clone()]
                .map(|bytes| Plain::parse(bytes.as_bytes(), text.len(), Some(b'.')));
            assert_eq!(plain, unpadded, "{text}");
            if let Some(plain) = plain {
                let number = general.unwrap();
                assert!(!number.lossy, "{text}");
                assert_eq!((plain.whole_digits, plain.scale), (number.whole_digits(), number.scale()), "{text}");
                assert_eq!(Some(plain.mantissa.into()), number.to_scaled(plain.scale), "{text}");
                assert!(plain.to_f64().is_none_or(|value| value == number.to_f64()), "{text}");
            }
        }
    }
}
