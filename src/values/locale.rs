//! The names of months and weekdays in other languages, put into English so that one parser reads all dates.

use std::str::FromStr;
use std::sync::LazyLock;

use pure_rust_locales::locale_match;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::calendar::{MONTHS, WEEKDAYS};
use super::moment::{DateOrder, Moment};

/// The languages whose main country has another code than they have.
const MAIN_LOCALES: &str = "en_US ca_ES cs_CZ da_DK el_GR et_EE he_IL hi_IN nb_NO nn_NO sl_SI sr_RS sv_SE uk_UA";
/// Those that advice may name.
const COMMON: &str = "de fr es it pt nl pl sv da nb fi cs ro tr ru uk el de_AT";
/// Words that stand between a date's parts or after them, as in `1er mars` and `3 de marzo de 2026`.
const FILLERS: [&str; 6] = ["de", "del", "er", "r", "г", "года"];

#[derive(Clone, Debug)]
pub struct Locale {
    pub name: String,
    /// Each spelling, folded, with its English name.
    months: Vec<(String, &'static str)>,
    weekdays: Vec<(String, &'static str)>,
}

/// In lower case and without accents, which exports often lose.
fn fold(word: &str) -> String {
    word.trim_matches(['.', ' '])
        .nfd()
        .filter(|letter| !is_combining_mark(*letter))
        .flat_map(char::to_lowercase)
        .collect()
}

impl FromStr for Locale {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let full = match name.split_once(['_', '-']) {
            Some((language, country)) => format!("{language}_{}", country.to_uppercase()),
            None => MAIN_LOCALES
                .split(' ')
                .find(|main| main.get(..2) == Some(name))
                .map_or_else(|| format!("{name}_{}", name.to_uppercase()), str::to_owned),
        };
        let locale = pure_rust_locales::Locale::from_str(&full)
            .map_err(|_| format!("unknown locale `{name}`; write one such as \"de\", \"fr\" or \"pt_BR\""))?;
        let months = [
            locale_match!(locale => LC_TIME::MON),
            locale_match!(locale => LC_TIME::ABMON),
            locale_match!(locale => LC_TIME::ALT_MON).unwrap_or_default(),
        ];
        let months = months.into_iter().flat_map(|names| names.iter().zip(MONTHS));
        // Excel has an abbreviation of its own for the German March.
        let months = months.chain(full.starts_with("de_").then_some((&"Mrz", MONTHS[2])));
        let weekdays = [locale_match!(locale => LC_TIME::DAY), locale_match!(locale => LC_TIME::ABDAY)];
        let from_sunday = || WEEKDAYS.into_iter().cycle().skip(6);
        let weekdays = weekdays.into_iter().flat_map(|names| names.iter().zip(from_sunday()));
        let folded = |(own, english): (&&str, &'static str)| (fold(own), english);
        Ok(Self { name: name.into(), months: months.map(folded).collect(), weekdays: weekdays.map(folded).collect() })
    }
}

/// The name that is `word`, or else the only one that starts with it.
fn find(names: &[(String, &'static str)], word: &str) -> Option<&'static str> {
    let mut starting = names.iter().filter(|(name, _)| word.chars().count() >= 3 && name.starts_with(word));
    let only = || starting.next().filter(|first| starting.all(|other| other.1 == first.1));
    names.iter().find(|(name, _)| name == word).or_else(only).map(|found| found.1)
}

impl Locale {
    /// The first common locale under which all these values are dates.
    pub fn that_reads(values: &[&[u8]]) -> Option<&'static Self> {
        static LOCALES: LazyLock<Vec<Locale>> =
            LazyLock::new(|| COMMON.split(' ').filter_map(|name| name.parse().ok()).collect());
        let has_year =
            |value: &&[u8]| value.len() < 64 && value.windows(4).any(|run| run.iter().all(u8::is_ascii_digit));
        let reads = |locale: &Self, value| Moment::parse(locale.bare_english(value).as_bytes(), DateOrder::DayFirst);
        if values.is_empty() || !values.iter().all(has_year) {
            return None;
        }
        LOCALES.iter().find(|locale| values.iter().all(|value| reads(locale, value).is_some()))
    }

    /// The text with English names, and all else as it is.
    pub fn english(&self, text: &[u8]) -> String {
        self.translate(&String::from_utf8_lossy(text)).concat()
    }

    /// The same without the weekday and the small words, for the parser that has no pattern to tell it of them.
    pub fn bare_english(&self, text: &[u8]) -> String {
        let text = String::from_utf8_lossy(text);
        let mut parts = self.translate(&text);
        parts.retain(|part| !WEEKDAYS.contains(part) && !FILLERS.contains(part));
        Vec::from_iter(parts.concat().trim_matches([' ', '.', ',']).split_whitespace()).join(" ")
    }

    fn translate<'a>(&self, mut text: &'a str) -> Vec<&'a str> {
        let is_letter = |letter: char| letter.is_alphabetic() || is_combining_mark(letter);
        let mut parts = Vec::new();
        while let Some(first) = text.chars().next() {
            let length = text.find(|letter| is_letter(letter) != is_letter(first)).unwrap_or(text.len());
            parts.push(&text[..length]);
            text = &text[length..];
        }
        // From the end, since the Spanish `mar` is March, and Tuesday where a month follows.
        let mut has_month = false;
        for part in parts.iter_mut().rev().filter(|part| part.starts_with(is_letter)) {
            let word = fold(part);
            let month = find(&self.months, &word).filter(|_| !has_month);
            has_month |= month.is_some();
            *part = month.or_else(|| find(&self.weekdays, &word)).unwrap_or(part);
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_third_of_march_in_many_languages() {
        let day = Moment::parse(b"2026-03-03", DateOrder::DayFirst);
        for (name, text) in [
            ("de", "3. März 2026"),
            ("de", "Di., 03. Mrz 2026"),
            ("fr", "mardi 3 mars 2026"),
            ("es", "mar, 3 de mar de 2026"),
            ("pt-BR", "03/mar/2026"),
            ("pl", "3 marca 2026 r."),
            ("ru", "3 марта 2026 г."),
            ("sv", "3 MARS 2026"),
        ] {
            let english = name.parse::<Locale>().unwrap().bare_english(text.as_bytes());
            assert_eq!(Moment::parse(english.as_bytes(), DateOrder::DayFirst), day, "{text} as {english}");
        }
        assert!(COMMON.split(' ').chain(MAIN_LOCALES.split(' ')).all(|name| name.parse::<Locale>().is_ok()));
        assert!("german".parse::<Locale>().is_err());
    }
}
