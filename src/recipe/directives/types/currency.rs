//! Amounts of money as a locale writes them.

use std::fmt::Write;

use pure_rust_locales::{Locale, locale_match};

use crate::recipe::arguments::Arguments;
use crate::recipe::data::Value;
use crate::recipe::definition::{Action, Definition, Slot, Use};
use crate::recipe::directives::cells::written_by_row;
use crate::schema::Type;

const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];

/// How Java 11 writes -1234.5, where the C library's data differ from that.
const JAVA_SAMPLES: [(&str, &str); 16] = [
    ("da_DK", "-1.234,50 kr."),
    ("de_CH", "CHF-1’234.50"),
    ("en_IN", "-₹ 1,234.50"),
    ("en_ZA", "-R1 234,50"),
    ("es_MX", "-$1,234.50"),
    ("fi_FI", "−1 234,50 €"),
    ("fr_BE", "-1 234,50 €"),
    ("fr_CH", "-1 234,50 CHF"),
    ("it_IT", "-1.234,50 €"),
    ("nb_NO", "−kr 1 234,50"),
    ("nl_BE", "-1.234,50 €"),
    ("nl_NL", "€ -1.234,50"),
    ("pt_PT", "-1 234,50 €"),
    ("sv_SE", "−1 234,50 kr"),
    ("tr_TR", "-₺1.234,50"),
    ("zh_TW", "-$1,234.50"),
];

pub(super) fn definitions() -> [Definition; 2] {
    let slots =
        |used| [Slot::column("source", used), Slot::column("target", Use::Writes), Slot::text("locale").optional()];
    [
        Definition::new(
            "parse-as-currency",
            slots(Use::Text),
            "Adds an amount such as `$1,200.50` as a double. It needs the symbol of the locale, by default `en_US`.",
            "parse-as-currency :price :amount 'de_DE'",
            parse_column,
        ),
        Definition::new(
            "format-as-currency",
            slots(Use::Reads),
            "Adds a double as the locale writes money, rounded half to even.",
            "format-as-currency :amount :price 'en_GB'",
            format_column,
        ),
    ]
}

fn parse_column(args: &mut Arguments) -> Result<Action, String> {
    let (source, target, style) = (args.string("source"), args.string("target"), Style::of(args)?);
    let mut wanted = "an amount such as ".to_owned();
    style.write(1234.5, &mut wanted);
    Action::each(move |frame| {
        let Some(values) = frame.get(&source) else { return };
        let (before, mut digits) = (frame.get_or_nulls(&target), String::new());
        let amounts = frame.build(|row| match values.get(row) {
            ref value @ Value::Text(ref text) if !text.trim().is_empty() => {
                style.parse(text, &mut digits).map(Value::from).ok_or_else(|| value.is_not(&wanted))
            }
            _ => {
                Ok(Some(before.get(row)).filter(|kept| kept.as_str().is_none_or(|text| !text.trim().is_empty())).into())
            }
        });
        frame.put(&target, amounts.or_typed(Type::Float));
    })
}

fn format_column(args: &mut Arguments) -> Result<Action, String> {
    let (source, target, style) = (args.string("source"), args.string("target"), Style::of(args)?);
    Action::each(move |frame| {
        let Some(column) = frame.named(&source).cloned() else { return };
        let (before, mut has_skipped) = (frame.get_or_nulls(&target), false);
        let texts = written_by_row(frame, |row, out| {
            let value = column.values.get(row);
            let amount = match value {
                Value::Float(amount, crate::recipe::data::Precision::Double) => Some(amount),
                // Whether the file's amounts happen to be whole must not matter.
                Value::Integer(..) | Value::Decimal(_) if column.as_read => value.text().parse().ok(),
                _ => None,
            };
            has_skipped |= amount.is_none() && !value.is_null();
            match (amount.filter(|amount| amount.is_finite()), before.get(row)) {
                (Some(amount), _) => style.write(amount, out),
                (None, Value::Null) => return Ok(false),
                (None, kept) => out.push_str(&kept.text()),
            }
            Ok(true)
        });
        if has_skipped {
            frame.warn(format!("it skips values that are not doubles; put `set-type :{source} double` before it"));
        }
        frame.put(&target, texts);
    })
}

struct Style {
    /// What stands before the digits of a positive and of a negative amount.
    before: [String; 2],
    after: String,
    group: String,
    point: String,
    places: usize,
}

impl Style {
    fn of(args: &Arguments) -> Result<Self, String> {
        Self::named(&args.optional("locale").unwrap_or("en_US".into()))
    }

    fn named(name: &str) -> Result<Self, String> {
        let own = name.replace('-', "_");
        let locale = Locale::try_from(own.as_str()).ok().filter(|locale| *locale != Locale::POSIX);
        let locale =
            locale.ok_or_else(|| format!("unknown locale `{name}`; write a language and a country, as in 'de_DE'"))?;
        let sample = JAVA_SAMPLES.iter().find(|(known, _)| *known == own).map(|(_, sample)| sample.to_string());
        let sample = sample.unwrap_or_else(|| sample_of(locale)).replace(SPACES, "\u{a0}");
        let parts = || {
            let (negative, rest) = sample.split_once('1')?;
            let (group, rest) = rest.split_once("234")?;
            let (point, after) = rest.split_once("50")?;
            let positive = negative.replace(['-', '−'], if negative.ends_with("F-") { "\u{a0}" } else { "" });
            let places = locale_match!(locale => LC_MONETARY::FRAC_DIGITS).max(0) as usize;
            Some(Self {
                before: [positive, negative.into()],
                after: after.into(),
                group: group.into(),
                point: point.into(),
                places,
            })
        };
        parts().ok_or_else(|| format!("the locale `{name}` has no usable currency; choose another"))
    }

    fn write(&self, amount: f64, out: &mut String) {
        out.push_str(&self.before[usize::from(amount < 0.0)]);
        let start = out.len();
        let _ = write!(out, "{:.*}", self.places, amount.abs());
        let whole_end = out[start..].find('.').map_or(out.len(), |point| start + point);
        if whole_end < out.len() {
            out.replace_range(whole_end..=whole_end, &self.point);
        }
        (start + 1..whole_end).rev().skip(2).step_by(3).for_each(|at| out.insert_str(at, &self.group));
        out.push_str(&self.after);
    }

    /// Spaces of any kind will do, and a minus sign or brackets on either side of the symbol.
    fn parse(&self, text: &str, digits: &mut String) -> Option<f64> {
        let text = text.trim();
        let bracketed = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
        let (mut minuses, mut rest) = (usize::from(bracketed.is_some()), bracketed.unwrap_or(text));
        let mut unsigned = |text| {
            let after = str::strip_prefix(text, ['-', '−']);
            minuses += usize::from(after.is_some());
            after.unwrap_or(text)
        };
        rest = unsigned(rest).strip_prefix(self.before[0].trim())?.strip_suffix(self.after.trim())?;
        rest = unsigned(rest.trim());
        let (whole, fraction) = rest.split_once(&self.point).unwrap_or((rest, ""));
        let is_gap = |letter: char| match self.group.chars().next() {
            Some('\u{a0}') => SPACES.contains(&letter),
            Some('’') => "’'".contains(letter),
            own => own == Some(letter),
        };
        // `$1,50` is another locale's amount, and not 150.
        if whole.rsplit_once(is_gap).is_some_and(|(_, last)| last.len() != 3) {
            return None;
        }
        digits.clear();
        digits.extend(whole.split(is_gap).chain([".", fraction]));
        let is_plain = minuses < 2 && digits.bytes().filter(|byte| !byte.is_ascii_digit()).count() == 1;
        let amount: f64 = digits.parse().ok().filter(|amount: &f64| is_plain && amount.is_finite())?;
        Some(if minuses == 1 { -amount } else { amount })
    }
}

fn sample_of(locale: Locale) -> String {
    let symbol = locale_match!(locale => LC_MONETARY::CURRENCY_SYMBOL);
    let group = locale_match!(locale => LC_MONETARY::MON_THOUSANDS_SEP);
    let point = locale_match!(locale => LC_MONETARY::MON_DECIMAL_POINT);
    let space = if locale_match!(locale => LC_MONETARY::P_SEP_BY_SPACE) == 0 { "" } else { " " };
    match locale_match!(locale => LC_MONETARY::P_CS_PRECEDES) {
        0 => format!("-1{group}234{point}50{space}{symbol}"),
        _ => format!("-{symbol}{space}1{group}234{point}50"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `NumberFormat.getCurrencyInstance` of OpenJDK 11, with `_` for a no-break space.
    const JAVA: &str = "
        en_US|$1,234,567.50|-$1,234.50
        en_GB|£1,234,567.50|-£1,234.50
        en_IE|€1,234,567.50|-€1,234.50
        en_CA|$1,234,567.50|-$1,234.50
        fr_CA|1_234_567,50_$|-1_234,50_$
        en_AU|$1,234,567.50|-$1,234.50
        en_NZ|$1,234,567.50|-$1,234.50
        en_IN|₹_1,234,567.50|-₹_1,234.50
        en_SG|$1,234,567.50|-$1,234.50
        en_ZA|R1_234_567,50|-R1_234,50
        de_DE|1.234.567,50_€|-1.234,50_€
        de_AT|€_1_234_567,50|-€_1_234,50
        de_CH|CHF_1’234’567.50|CHF-1’234.50
        fr_FR|1_234_567,50_€|-1_234,50_€
        fr_BE|1_234_567,50_€|-1_234,50_€
        fr_CH|1_234_567,50_CHF|-1_234,50_CHF
        es_ES|1.234.567,50_€|-1.234,50_€
        es_MX|$1,234,567.50|-$1,234.50
        it_IT|1.234.567,50_€|-1.234,50_€
        nl_NL|€_1.234.567,50|€_-1.234,50
        nl_BE|1.234.567,50_€|-1.234,50_€
        pt_BR|R$_1.234.567,50|-R$_1.234,50
        pt_PT|1_234_567,50_€|-1_234,50_€
        sv_SE|1_234_567,50_kr|−1_234,50_kr
        da_DK|1.234.567,50_kr.|-1.234,50_kr.
        nb_NO|kr_1_234_567,50|−kr_1_234,50
        fi_FI|1_234_567,50_€|−1_234,50_€
        pl_PL|1_234_567,50_zł|-1_234,50_zł
        cs_CZ|1_234_567,50_Kč|-1_234,50_Kč
        ru_RU|1_234_567,50_₽|-1_234,50_₽
        tr_TR|₺1.234.567,50|-₺1.234,50
        ja_JP|￥1,234,568|-￥1,234
        zh_CN|￥1,234,567.50|-￥1,234.50
        zh_TW|$1,234,567.50|-$1,234.50
        ko_KR|₩1,234,568|-₩1,234";

    #[test]
    fn writes_and_reads_amounts_as_java_does() {
        let mut random = fastrand::Rng::with_seed(2);
        for line in JAVA.trim().lines() {
            let (name, expected) = line.trim().split_once('|').unwrap();
            let style = Style::named(name).unwrap();
            let written = |amount| {
                let mut out = String::new();
                style.write(amount, &mut out);
                out
            };
            assert_eq!(
                format!("{}|{}", written(1234567.5), written(-1234.5)).replace('\u{a0}', "_"),
                expected,
                "{name}"
            );
            for _ in 0..50 {
                let amount = random.i64(-99_999_999..99_999_999) as f64 / 10f64.powi(style.places as i32);
                assert_eq!(style.parse(&written(amount), &mut String::new()), Some(amount), "{name}");
            }
        }
    }
}
