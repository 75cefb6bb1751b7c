//! Amounts as reports dress them: `$1,200.50`, `(3.00)`, `15,00-`, `12 %` and full-width digits.

use std::borrow::Cow;

use super::number::{Currency, Number};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Minus {
    Before,
    After,
    Brackets,
}

/// An amount, parted into its digits and what stands around them.
pub struct Amount {
    pub digits: String,
    currency: Option<Currency>,
    minus: Option<Minus>,
    is_percent: bool,
}

fn is_currency_sign(letter: char) -> bool {
    matches!(letter, '$' | '¢'..='¥' | '฿' | '\u{20a0}'..='\u{20c0}')
}

fn to_half_width(letter: char) -> char {
    match letter {
        '！'..='～' => char::from_u32(u32::from(letter) - 0xfee0).unwrap_or(letter),
        '￥' => '¥',
        '￡' => '£',
        '￦' => '₩',
        '−' => '-',
        _ => letter,
    }
}

pub fn has_digit(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit) || text.windows(3).any(|bytes| matches!(bytes, [0xef, 0xbc, 0x90..=0x99]))
}

/// A dash as accountants write it for nothing, which may have the currency beside it.
pub fn is_dash(text: &[u8]) -> bool {
    let is_beside = |letter: char| is_currency_sign(letter) || letter.is_whitespace();
    let may_be = text.len() <= 16 && text.last().is_some_and(|byte| !byte.is_ascii_alphanumeric());
    may_be && str::from_utf8(text).is_ok_and(|text| matches!(text.trim_matches(is_beside), "-" | "--" | "–" | "—"))
}

impl Amount {
    const LONGEST: usize = 128;

    /// `None` if something else stands around the digits.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let may_be_dressed = || text.iter().any(|byte| matches!(byte, b'$' | b'%' | b'(' | b'-' | 0x80..));
        if text.len() > Self::LONGEST || text.iter().any(u8::is_ascii_lowercase) || !may_be_dressed() {
            return None;
        }
        let text = str::from_utf8(text).ok()?;
        let text: Cow<str> = if text.is_ascii() { text.into() } else { text.chars().map(to_half_width).collect() };
        let first = text.find(|letter: char| letter.is_ascii_digit() || letter == '.')?;
        let end = text.rfind(|letter: char| letter.is_ascii_digit()).filter(|last| *last >= first)? + 1;
        let (mut currency, mut is_percent) = (None, false);
        let mut signs = |side: &str| {
            let mut rest = String::new();
            let mut country = 0;
            for (at, letter) in side.char_indices() {
                match letter {
                    'A'..='Z' => country += 1,
                    _ if is_currency_sign(letter) && currency.is_none() => {
                        let start = at - std::mem::take(&mut country);
                        currency = Some(Currency::new(&side[start..at + letter.len_utf8()])?);
                    }
                    _ if country > 0 => return None,
                    '%' if !is_percent => is_percent = true,
                    _ if letter.is_whitespace() => {}
                    _ => rest.push(letter),
                }
            }
            (country == 0).then_some(rest)
        };
        let minus = match (&*signs(&text[..first])?, &*signs(&text[end..])?) {
            ("" | "+", "") => None,
            ("-", "") => Some(Minus::Before),
            ("", "-") => Some(Minus::After),
            ("(", ")") => Some(Minus::Brackets),
            _ => return None,
        };
        // `+ 49 123` is a telephone number, and `- 1` an item of a list.
        let is_only_spaced = currency.is_none() && !is_percent && text[..first].ends_with(char::is_whitespace);
        let is_amount = !(is_percent && currency.is_some()) && (!is_only_spaced || minus == Some(Minus::Brackets));
        is_amount.then(|| Self { digits: text[first..end].to_owned(), currency, minus, is_percent })
    }

    /// Applies the signs to a reading of the digits.
    pub fn value(&self, mut number: Number) -> Number {
        number.negative = self.minus.is_some();
        number.currency = self.currency;
        number.code_like &= self.currency.is_none();
        // `(1)` may be a footnote, `(1,2)` a point and `12-` a code.
        number.inconclusive = self.currency.is_none()
            && match self.minus {
                Some(Minus::Brackets) => number.scale() == 0 || !self.digits.contains('.'),
                Some(Minus::After) => number.scale() == 0,
                _ => false,
            };
        if self.is_percent { number.percent() } else { number }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::number::Mark;

    fn read(text: &str) -> Option<(f64, String)> {
        let amount = Amount::parse(text.as_bytes())?;
        let number = amount.value(Number::parse(amount.digits.as_bytes(), Mark::Dot, None)?);
        Some((number.to_f64(), number.currency.map_or(String::new(), |currency| currency.as_str().into())))
    }

    #[test]
    fn signs_may_stand_on_either_side() {
        for (text, value, currency) in [
            ("-$1,200.50", -1200.5, "$"),
            ("$-3", -3.0, "$"),
            ("$ (3.00)", -3.0, "$"),
            ("(US$3)", -3.0, "US$"),
            ("3.5\u{a0}€", 3.5, "€"),
            ("3.5- €", -3.5, "€"),
            ("$.75", 0.75, "$"),
            ("￥１，２００", 1200.0, "¥"),
            ("(12.5%)", -0.125, ""),
        ] {
            assert_eq!(read(text), Some((value, currency.into())), "{text}");
        }
        for text in ["$", "$5€", "USD 5", "A-5", "(5", "-5-", "(-5)", "5$%", "$5k", "$1-$2", "+ 49 123", "- 1", "1."]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
