//! Text on its way into a CSV file that a person opens in a spreadsheet.

/// Whether a spreadsheet might run this cell, unless it gets a `'` in front. A signed number is only a number.
pub fn may_be_formula(text: &str) -> bool {
    let is_number = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit() || matches!(byte, b'.' | b','));
    match text.trim_start().strip_prefix(['+', '-']) {
        Some(rest) => !is_number(rest),
        None => text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '@', '＝', '＋', '－', '＠']),
    }
}
