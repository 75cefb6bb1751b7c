//! An xlsx sheet's cells with no table made of them, and with dates as their formats show them.

use std::io::Cursor;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use calamine::{DataRef, ExcelDateTime, Reader, Xlsx};
use foldhash::HashSet;
use indicatif::HumanBytes;
use regex::Regex;

use super::{Stop, excel, limits};

pub enum Displayed {
    Text(String),
    Number(f64),
    /// A formula or an error.
    Computed,
}

/// With its row and column, counted from 0.
pub type DisplayedCell = ((u32, u32), Displayed);

/// The cells that have something in them. `sheet` is a name, or an index.
pub fn displayed_cells(workbook: Bytes, sheet: &str) -> Result<Vec<DisplayedCell>, String> {
    if let Err(Stop::Unreadable(reason)) = excel::check_limits(Arc::new(workbook.clone())) {
        return Err(reason.to_string());
    }
    let damaged = |error| format!("it is not a whole xlsx workbook: {error}");
    let mut book = Xlsx::new(Cursor::new(workbook)).map_err(damaged)?;
    let names = book.sheet_names();
    let by_index = sheet.parse().ok().and_then(|index: usize| names.get(index));
    let name = by_index.or_else(|| names.iter().find(|name| name.to_lowercase() == sheet.to_lowercase()));
    let name = name.ok_or_else(|| format!("the workbook has no sheet {sheet:?}; its sheets are {names:?}"))?;

    // The library tells a cell's formula or its style, but not both in one pass.
    let (mut formulas, mut reader) = (HashSet::default(), book.worksheet_cells_reader(name).map_err(damaged)?);
    while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(damaged)? {
        formulas.extend(cell.formula.map(|_| cell.pos));
    }
    drop(reader);
    let (mut cells, mut bytes, mut reader) = (Vec::new(), 0, book.worksheet_cells_reader(name).map_err(damaged)?);
    while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(damaged)? {
        let value = match cell.get_value() {
            _ if formulas.contains(&cell.get_position()) => Displayed::Computed,
            DataRef::Empty => continue,
            DataRef::Error(_) => Displayed::Computed,
            DataRef::Int(number) => Displayed::Number(*number as f64),
            DataRef::Float(number) => Displayed::Number(*number),
            DataRef::Bool(flag) => Displayed::Text(flag.to_string()),
            DataRef::SharedString(text) => Displayed::Text((*text).to_owned()),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                Displayed::Text(text.clone())
            }
            DataRef::DateTime(date) => {
                let format = reader.styles().get(style).and_then(|style| style.number_format.as_ref());
                // Format 14 follows the reader's locale, and Wrangler shows it as the USA does.
                let own = format.filter(|format| format.format_id != Some(14) && format.format_code != "General");
                let text = show_date(date, own.map_or("m/d/yy", |format| &format.format_code));
                text.map_or(Displayed::Number(date.as_f64()), Displayed::Text)
            }
        };
        bytes += 48 + if let Displayed::Text(text) = &value { text.len() as u64 } else { 0 };
        if bytes > limits::BLOB_BYTES {
            return Err(format!("its cells take more than {}, which is the limit", HumanBytes(limits::BLOB_BYTES)));
        }
        cells.push((cell.get_position(), value));
    }
    Ok(cells)
}

/// `None` for a number that is no date.
fn show_date(value: &ExcelDateTime, format: &str) -> Option<String> {
    static TOKEN: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?is)"[^"]*"|[\\_*].|\[[^\]]*\]|am/pm|a/p|\.0+|y+|m+|d+|h+|s+|."#).ok());
    let serial = Some(value.as_f64()).filter(|serial| (0.0..2_958_466.0).contains(serial) && format.len() <= 255)?;
    let (year, month, day, hour, minute, second, milli) = value.to_ymd_hms_milli();
    let date = jiff::civil::Date::new(year as i16, month as i8, day as i8);
    let named = |code: &str| date.as_ref().ok().map(|date| date.strftime(code).to_string());
    let tokens = TOKEN.as_ref()?.find_iter(format).map(|token| token.as_str()).take_while(|token| *token != ";");
    let tokens: Vec<_> = tokens.map(|token| (token, token.to_ascii_lowercase())).collect();
    let has_noon = tokens.iter().any(|(_, code)| code == "am/pm" || code == "a/p");
    let unit =
        |(_, code): &(&str, String)| code.trim_start_matches('[').chars().next().filter(|unit| "ymdhs".contains(*unit));
    let mut out = String::new();
    for (index, (token, code)) in tokens.iter().enumerate() {
        let padded = |number: u64| format!("{number:0width$}", width = code.trim_matches(['[', ']']).len().min(2));
        let elapsed = |seconds: u64| padded((serial * 86_400.0).round() as u64 / seconds);
        let is_minute = || {
            tokens[..index].iter().rev().find_map(unit) == Some('h')
                || tokens[index + 1..].iter().find_map(unit) == Some('s')
        };
        out += &match (code.as_bytes(), code.len()) {
            (b"am/pm" | b"a/p", length) => (if hour < 12 { "AM" } else { "PM" })[..length / 2].to_owned(),
            (b"[h]" | b"[hh]", _) => elapsed(3600),
            (b"[m]" | b"[mm]", _) => elapsed(60),
            (b"[s]" | b"[ss]", _) => elapsed(1),
            ([b'y', ..], ..=2) => format!("{:02}", year % 100),
            ([b'y', ..], _) => year.to_string(),
            ([b'm', ..], ..=2) => padded(if is_minute() { minute } else { month }.into()),
            ([b'm', ..], 3) => named("%b")?,
            ([b'm', ..], _) => named("%B")?,
            ([b'd', ..], ..=2) => padded(day.into()),
            ([b'd', ..], 3) => named("%a")?,
            ([b'd', ..], _) => named("%A")?,
            ([b'h', ..], _) => padded(if has_noon { (hour + 11) % 12 + 1 } else { hour }.into()),
            ([b's', ..], _) => padded(second.into()),
            ([b'.', b'0', ..], length) => format!(".{milli:03}")[..length.min(4)].to_owned(),
            ([b'"', ..], _) => token.trim_matches('"').to_owned(),
            ([b'\\', ..], _) => token[1..].to_owned(),
            ([b'[' | b'_' | b'*', ..], _) => continue,
            _ => (*token).to_owned(),
        };
    }
    Some(out)
}

#[cfg(test)]
mod tests {
    use rust_xlsxwriter::{Format, Workbook};

    use super::*;

    #[test]
    fn dates_read_as_their_formats_show_them() {
        let coded = |code| Format::new().set_num_format(code);
        let formats = [
            (Format::new().set_num_format_index(14), "3/5/24"),
            (coded("yyyy\\-mm\\-dd hh:mm:ss"), "2024-03-05 14:07:30"),
            (coded("[$-409]dddd, d mmm yy;@"), "Tuesday, 5 Mar 24"),
            (coded("h:mm AM/PM"), "2:07 PM"),
            (coded("mm:ss.0 \"min\""), "07:30.0 min"),
            (coded("[h]:mm"), "1088558:07"),
        ];
        let mut book = Workbook::new();
        let sheet = book.add_worksheet();
        for (row, (format, _)) in (0..).zip(&formats) {
            sheet.write_number_with_format(row, 0, 45_356.0 + 50_850.0 / 86_400.0, format).unwrap();
        }
        sheet.write_formula(9, 0, "=1+1").unwrap();
        let cells = displayed_cells(book.save_to_buffer().unwrap().into(), "0").unwrap();
        let texts =
            cells.iter().filter_map(|(_, cell)| if let Displayed::Text(text) = cell { Some(text) } else { None });
        assert_eq!(texts.collect::<Vec<_>>(), formats.map(|(_, shown)| shown));
        assert!(matches!(cells.last(), Some(((9, 0), Displayed::Computed))));
    }
}
