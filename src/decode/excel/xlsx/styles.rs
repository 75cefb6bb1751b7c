//! Which styles show a number as a date, a time or a duration.

use std::collections::HashMap;

use calamine::ExcelDateTimeType::{self, DateTime, TimeDelta};

use super::package::Package;
use super::xml::{attribute_text, attributes, name};
use crate::decode::Result;

/// One entry for each cell style.
pub(super) fn read(package: &mut Package, path: &str) -> Result<Vec<Option<ExcelDateTimeType>>> {
    let (mut styles, mut custom, mut section) = (Vec::new(), HashMap::new(), String::new());
    if !package.has(path) {
        return Ok(styles);
    }
    package.each_tag(path, "styleSheet", |depth, tag| {
        match (section.as_str(), name(tag)) {
            (_, opened) if depth == 0 || matches!(opened, "numFmts" | "cellXfs") => opened.clone_into(&mut section),
            ("numFmts", "numFmt") => {
                if let [Some(id), code @ Some(_)] = attributes(tag, ["numFmtId", "formatCode"])? {
                    custom.insert(id.to_owned(), of_code(&attribute_text(code)?));
                }
            }
            ("cellXfs", "xf") => {
                let [id] = attributes(tag, ["numFmtId"])?;
                styles.push(id.and_then(|id| custom.get(id).copied().unwrap_or_else(|| built_in(id))));
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(styles)
}

fn built_in(id: &str) -> Option<ExcelDateTimeType> {
    match id.parse::<u8>().ok()? {
        46 | 79 => Some(TimeDelta),
        // Those from 27 to 36 and from 50 to 58 are East Asian, and those from 71 on are Thai.
        14..=22 | 27..=36 | 45 | 47 | 50..=58 | 71..=81 => Some(DateTime),
        _ => None,
    }
}

/// The first field of a date or time decides, in the code's section for positive numbers.
fn of_code(code: &str) -> Option<ExcelDateTimeType> {
    let code = code.to_ascii_lowercase();
    let (mut letters, mut after_a) = (code.chars(), false);
    while let Some(letter) = letters.next() {
        let rest = letters.as_str();
        match letter {
            ';' => break,
            '"' => letters = rest.split_once('"')?.1.chars(),
            '\\' | '_' | '*' => _ = letters.next(),
            // Elapsed time such as `[hh]`, or else a colour, a condition or a locale.
            '[' => {
                let (inside, rest) = rest.split_once(']')?;
                if !inside.is_empty() && ['h', 'm', 's'].iter().any(|unit| inside.trim_matches(*unit).is_empty()) {
                    return Some(TimeDelta);
                }
                letters = rest.chars();
            }
            'g' if rest.starts_with("eneral") => letters = rest["eneral".len()..].chars(),
            // An era, or the name of a weekday.
            'g' => return Some(DateTime),
            'a' if rest.starts_with("aa") => return Some(DateTime),
            // `AM/PM` or `A/P`. After any other `a`, the letters are those of a word.
            'a' => after_a = true,
            'm' | 'p' | '/' if after_a => return Some(DateTime),
            _ if after_a => {}
            'e' if rest.starts_with(['+', '-']) => {}
            'y' | 'm' | 'd' | 'h' | 's' | 'b' | 'e' => return Some(DateTime),
            _ => {}
        }
    }
    None
}
