//! The words that reports put on totals and closing lines. They are evidence, and a row's fit gives the verdict.

use std::sync::LazyLock;

const TOTAL_WORDS: [&str; 23] = [
    "total",
    "totals",
    "sum",
    "average",
    "summe",
    "gesamt",
    "gesamtsumme",
    "gesamtergebnis",
    "zwischensumme",
    "insgesamt",
    "ergebnis",
    "totale",
    "totaal",
    "totalt",
    "totales",
    "totaux",
    "suma",
    "summa",
    "somme",
    "razem",
    "toplam",
    "итого",
    "всего",
];
/// Chinese and Japanese have no spaces between words, as in 本日合计, and pad a label with them, as in 合  计.
const TOTAL_ENDINGS: [&str; 8] = ["合计", "总计", "小计", "共计", "合計", "總計", "総計", "小計"];
const BESIDE_TOTAL: &str = "grand sub sous overall general général geral rows records count amount of all";

/// How clearly a cell names a total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Label {
    /// As in `Total for March`, but also in `Total Energies`.
    Mention,
    /// As in `North Total`.
    Ending,
    /// As in `Grand total:` and `Total (3 rows)`.
    Whole,
}

fn words(text: &[u8]) -> impl Iterator<Item = &str> + Clone {
    let start = text[..text.len().min(96)].utf8_chunks().next().map_or("", |chunk| chunk.valid());
    start.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty())
}

fn is_one_of<'a>(word: &str, lower: impl IntoIterator<Item = &'a str>) -> bool {
    lower
        .into_iter()
        .any(|lower| word.len() == lower.len() && word.chars().flat_map(char::to_lowercase).eq(lower.chars()))
}

fn is_total_word(word: &str) -> bool {
    let word = word.split_at_checked(3).filter(|(start, _)| is_one_of(start, ["sub"])).map_or(word, |(_, rest)| rest);
    is_one_of(word, TOTAL_WORDS) || TOTAL_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

pub(super) fn total(text: &[u8]) -> Option<Label> {
    // Most cells that are asked about are numbers or dates.
    if text.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_alphabetic()) {
        return None;
    }
    let words = words(text);
    if !words.clone().any(is_total_word) {
        let is_padded =
            !text.is_ascii() && text.len() < 16 && TOTAL_ENDINGS.contains(&&*String::from_iter(words.clone()));
        return match Vec::from_iter(words.take(5))[..] {
            _ if is_padded => Some(Label::Whole),
            // Pivot tables name their margins so.
            [only] if is_one_of(only, ["all", "mean"]) && only.len() == text.len() => Some(Label::Mention),
            [_, .., "Count"] => Some(Label::Ending),
            _ => None,
        };
    }
    // As in `Total: Search campaigns`.
    let is_heading = |start: &[u8]| str::from_utf8(start).is_ok_and(is_total_word);
    Some(match () {
        () if words.clone().all(|word| is_total_word(word) || is_one_of(word, BESIDE_TOTAL.split(' '))) => Label::Whole,
        () if text.split(|byte| *byte == b':').next().is_some_and(is_heading) => Label::Whole,
        () if words.last().is_some_and(is_total_word) => Label::Ending,
        () => Label::Mention,
    })
}

/// Whether a label could also be the name of a firm, a place or a measure, as `Total` and `Total amount` can.
pub(super) fn may_be_name(label: &[u8]) -> bool {
    let names = "total totale sum suma summa somme average amount count rows records of all";
    !label.ends_with(b":") && words(label).all(|word| is_one_of(word, names.split(' ')))
}

/// A filter on the first and last four bytes of a cell, which is quick enough for every row. It passes each cell that
/// starts or ends with a word for a total, and few others.
pub(super) struct TotalFilter([u64; 1024]);

impl TotalFilter {
    pub fn get() -> &'static Self {
        static FILTER: LazyLock<TotalFilter> = LazyLock::new(|| {
            let mut filter = TotalFilter([0; 1024]);
            for word in TOTAL_WORDS.into_iter().chain(TOTAL_ENDINGS).chain(["subtotal"]) {
                let capital: String = word.to_uppercase().chars().take(1).chain(word.chars().skip(1)).collect();
                for word in [word.to_owned(), word.to_uppercase(), capital] {
                    let forms = [format!("{word}:"), format!("{word} "), format!(" {word}"), word];
                    for slot in forms.iter().flat_map(|form| TotalFilter::slots(form.as_bytes())) {
                        filter.0[slot / 64] |= 1 << (slot % 64);
                    }
                }
            }
            filter
        });
        &FILTER
    }

    #[inline(always)]
    fn slots(text: &[u8]) -> [usize; 2] {
        let ends = match (text.first_chunk(), text.last_chunk(), text) {
            (Some(first), Some(last), _) => [*first, *last],
            (.., &[first, second, third]) => [[first, second, third, 0]; 2],
            _ => [[0; 4]; 2],
        };
        ends.map(|end| (u32::from_le_bytes(end).wrapping_mul(0x9e37_79b1) >> 16) as usize)
    }

    #[inline(always)]
    pub fn passes(&self, text: &[u8]) -> bool {
        let [first, last] = Self::slots(text).map(|slot| self.0[slot / 64] >> (slot % 64));
        (first | last) & 1 == 1
    }
}

/// As in `*** End of report ***`, `(12 rows affected)` and `No data found`.
pub(super) fn is_closing_line(text: &[u8]) -> bool {
    let words: Vec<_> = words(text).map(str::to_lowercase).collect();
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["eof" | "以上"] | ["end", "of", "report" | "file" | "data" | "export"] => true,
        ["page", "of"] => true,
        ["no", "data" | "rows" | "records" | "results", ..] | ["keine", "daten", ..] => true,
        ["row" | "rows" | "records"] | ["row" | "rows" | "record", .., "affected" | "selected" | "count"] => {
            text.iter().any(u8::is_ascii_digit)
        }
        _ => false,
    }
}

/// Whether it has the words of a report's small print.
pub(super) fn is_note(text: &[u8]) -> bool {
    let anywhere = "confidential copyright disclaimer generated exported vertraulich";
    let captions = "source sources note notes printed prepared created updated quelle hinweis stand";
    let is_caption = has_caption(text) && words(text).next().is_some_and(|word| is_one_of(word, captions.split(' ')));
    let is_title = words(text).count() > 1 && words(text).all(|word| !word.starts_with(char::is_lowercase));
    is_caption
        || text.starts_with("©".as_bytes())
        || words(text)
            .take(if is_title && !has_caption(text) { 1 } else { 12 })
            .any(|word| is_one_of(word, anywhere.split(' ')))
}

/// Whether it is the tag of a control record that ends a file.
pub(super) fn is_trailer_tag(text: &[u8]) -> bool {
    let tags = ["trailer", "trl", "trlr", "tlr", "footer", "ftr", "eof", "end", "count"];
    words(text).next().is_some_and(|word| is_one_of(word, tags))
}

/// As in `Source: the shop` and `Printed:`, but not in an address or a time.
pub(super) fn has_caption(text: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(text) else { return false };
    text.ends_with(':') || text.contains(": ") || text.contains('：')
}
