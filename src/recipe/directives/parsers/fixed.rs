//! `parse-as-fixed-length`

use crate::decode::limits::COLUMNS;
use crate::recipe::data::{Builder, Frame, Value};
use crate::recipe::definition::{Action, Definition, Kind, Slot, Use};
use crate::recipe::limits::{BATCH_BYTES, too_large};
use crate::recipe::regex::{JavaRegex, Replacement};
use crate::schema::Type;
use crate::values::counted;

struct Layout {
    /// In UTF-16 units, as Java counts.
    widths: Vec<usize>,
    padding: Option<(JavaRegex, Replacement)>,
}

pub(super) fn definition() -> Definition {
    Definition::new(
        "parse-as-fixed-length",
        [Slot::column("column", Use::Text), Slot::new("width", Kind::Numbers), Slot::text("padding").optional()],
        "Cuts text into `column_1`, `column_2`, … by width, a row for each whole record. `padding` is a regex to remove.",
        "parse-as-fixed-length :body 2,8,5 '_'",
        |args| {
            let widths =
                args.list("width").iter().map(|width| width.parse::<u32>().ok().map(|width| width as usize)).collect();
            let widths = Option::filter(widths, |widths: &Vec<_>| {
                widths.len() <= COLUMNS && widths.iter().any(|width| *width > 0)
            })
            .ok_or("the widths must be whole numbers that add up to more than 0; write them like `2,8,5`")?;
            let regex =
                args.optional("padding").filter(|padding| !padding.is_empty()).map(|padding| JavaRegex::new(&padding));
            let with_nothing = |regex| Replacement::parse("", &regex).map(|nothing| (regex, nothing));
            let layout = Layout { widths, padding: regex.map(|regex| regex.and_then(with_nothing)).transpose()? };
            let column = args.string("column");
            Action::each(move |frame| parse(frame, &column, &layout))
        },
    )
}

fn parse(frame: &mut Frame, column: &str, layout: &Layout) {
    let (values, total) = (frame.get_or_nulls(column), layout.widths.iter().sum::<usize>());
    let mut columns: Vec<_> = layout.widths.iter().map(|_| Builder::default()).collect();
    let (mut rows, mut scratch, mut has_remainder) = (Vec::with_capacity(frame.len()), String::new(), false);
    for (row, value) in values.iter().enumerate() {
        let mut rest = value.as_str().unwrap_or_default();
        let is_ascii = rest.is_ascii();
        let length = if is_ascii { rest.len() } else { rest.encode_utf16().count() };
        let (first, records) = (rows.len(), length / total);
        if 8 * (first + records) * columns.len() > BATCH_BYTES {
            frame.hold(row, too_large());
            break;
        }
        let cut = match &value {
            Value::Null => Ok(()),
            Value::Text(_) if records == 0 => {
                Err(format!("it has {} where the widths add up to {total}", counted(length, "character")))
            }
            Value::Text(_) => (0..records).try_for_each(|_| {
                layout.widths.iter().zip(&mut columns).try_for_each(|(width, column)| {
                    let end = if is_ascii { Some(*width) } else { end_of_units(rest, *width) };
                    let field;
                    (field, rest) = rest.split_at(end.ok_or("a width ends inside a character that counts as two")?);
                    column.push(layout.without_padding(field, &mut scratch)?.into());
                    Ok(())
                })
            }),
            other => Err(other.is_not("text")),
        };
        match cut {
            Ok(()) => has_remainder |= !rest.trim().is_empty(),
            Err(message) => frame.bad(row, message),
        }
        rows.resize(first + records.max(1), row as u32);
        columns.iter_mut().for_each(|column| column.pad_to(rows.len()));
    }
    if has_remainder {
        frame.warn("text after the last whole record was left out".into());
    }
    frame.repeat_rows(rows);
    for (number, values) in (1..).zip(columns) {
        frame.put(&format!("{column}_{number}"), values.finish().or_typed(Type::Text));
    }
}

impl Layout {
    fn without_padding<'a>(&self, field: &'a str, scratch: &'a mut String) -> Result<&'a str, String> {
        let Some((regex, nothing)) = &self.padding else { return Ok(field) };
        scratch.clear();
        regex.replace(field, nothing, 0..usize::MAX, scratch)?;
        Ok(scratch)
    }
}

/// The byte at which so many UTF-16 units end.
fn end_of_units(text: &str, mut units: usize) -> Option<usize> {
    let mut letters = text.chars();
    while units > 0 {
        units = units.checked_sub(letters.next()?.len_utf16())?;
    }
    Some(text.len() - letters.as_str().len())
}
