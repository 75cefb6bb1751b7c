//! CSV for people, who open it in a spreadsheet.

use super::number::{Mark, Number};

/// Without it, Excel reads a CSV file in the machine's own code page.
pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Puts an apostrophe before a cell that a spreadsheet would compute.
pub fn escape(cell: &mut Vec<u8>) {
    if needs_escape(cell) {
        cell.insert(0, b'\'');
    }
}

/// The cell as it was before [`escape`].
pub fn unescape(cell: &[u8]) -> &[u8] {
    cell.strip_prefix(b"'").filter(|rest| needs_escape(rest)).unwrap_or(cell)
}

/// A formula that has apostrophes before it gets one more, so that the escape can be undone.
fn needs_escape(cell: &[u8]) -> bool {
    let cell = &cell[cell.iter().take_while(|byte| **byte == b'\'').count()..];
    let is_number = || Mark::BOTH.into_iter().any(|mark| Number::parse(cell, mark, None).is_some());
    match cell {
        [b'\t' | b'\r' | b'\n', ..] => true,
        [b'-'] => false,
        [b'-', b'0'..=b'9' | b'.' | b',', ..] => !is_number(),
        // The last four are the full-width forms of the first.
        _ => matches!(
            cell.trim_ascii_start(),
            [b'=' | b'+' | b'-' | b'@', ..] | [0xef, 0xbc, 0x9d | 0x8b | 0x8d | 0xa0, ..]
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_are_escaped_and_every_cell_comes_back() {
        let formulas =
            ["=1+1", "+49 30", "-1+1", "-A1", "@SUM(1)", "\t1", "\r=1", " =1", "＝1", "＠a", "'=1", "''-a", "-inf"];
        let others = ["", "-", "-5", "-0.25", "-1.234,5", "-1e-7", "a=1", "'", "'a", "'-5", "2026-03-01", " a"];
        for (cell, prefix) in formulas.map(|cell| (cell, "'")).into_iter().chain(others.map(|cell| (cell, ""))) {
            let mut escaped = cell.as_bytes().to_vec();
            escape(&mut escaped);
            assert_eq!(escaped, format!("{prefix}{cell}").as_bytes());
            assert_eq!(unescape(&escaped), cell.as_bytes());
        }
    }
}
