//! Text to numbers, dates and booleans and back, once for every format.

pub mod amount;
pub mod calendar;
pub mod json;
pub mod locale;
pub mod moment;
pub mod number;
mod order;
pub mod pattern;
pub mod plain;
pub mod render;
mod scan;
pub mod spreadsheet;
mod wording;

pub use order::natural_order;
pub use wording::{closest, counted, quoted};

/// `true` or `false` in any case: the only spellings that prove a column to be boolean.
pub fn parse_bool(text: &[u8]) -> Option<bool> {
    match text.len() {
        4 if text.eq_ignore_ascii_case(b"true") => Some(true),
        5 if text.eq_ignore_ascii_case(b"false") => Some(false),
        _ => None,
    }
}

/// The spellings of a column that is declared boolean.
pub fn parse_yes_no(text: &[u8]) -> Option<bool> {
    let is_any = |words: [&[u8]; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_any([b"true", b"t", b"yes", b"y", b"1"]) {
        Some(true)
    } else {
        is_any([b"false", b"f", b"no", b"n", b"0"]).then_some(false)
    }
}

/// The hash of a sequence, from that of all but its last item and that of the last, which must be a good one.
#[inline(always)]
pub fn chained(before: u128, last: u128) -> u128 {
    before.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).rotate_left(64).wrapping_add(last)
}

/// A user's regex that must match all of a text.
pub fn whole_regex(source: &str) -> Result<regex::Regex, String> {
    let explain = |error: regex::Error| {
        let cause = error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
        let hint = if source.starts_with('*') {
            r"it is a regex, not a glob: write `.*\.csv` for `*.csv`"
        } else {
            "put a backslash before a character that is meant literally"
        };
        format!("the regex is not valid ({cause}); {hint}")
    };
    // Alone first, or a stray bracket could pair with the ones added here.
    regex_syntax::parse(source).map_err(|error| explain(regex::Error::Syntax(error.to_string())))?;
    regex::Regex::new(&format!("^(?:{source})$")).map_err(explain)
}
