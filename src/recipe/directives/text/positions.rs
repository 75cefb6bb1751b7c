//! Directives that cut text by position. Positions count UTF-16 units, and half a character is left out.

use std::ops::RangeInclusive;

use crate::recipe::data::OnOther;
use crate::recipe::definition::Use::{Text, Writes};
use crate::recipe::definition::{Action, Definition, Kind, Slot};
use crate::schema::Type;

pub(super) fn definitions() -> Vec<Definition> {
    vec![
        Definition::new(
            "cut-character",
            [Slot::column("source", Text), Slot::column("target", Writes), Slot::text("ranges")],
            "Adds the characters at these positions, counted from 1: `3`, `2-5`, `4-` or `-3`, joined by commas.",
            "cut-character :iban :country '1-2'",
            |args| {
                let ranges = args.string("ranges").split(',').map(range).collect::<Result<Vec<_>, _>>()?;
                cut(args.string("source"), args.string("target"), move |text, out| {
                    push_selected(text, |position| ranges.iter().any(|range| range.contains(&position)), out);
                    Ok(())
                })
            },
        ),
        Definition::new(
            "indexsplit",
            [
                Slot::column("source", Text),
                Slot::new("start", Kind::Number),
                Slot::new("end", Kind::Number),
                Slot::column("target", Writes),
            ],
            "Adds the characters from `start` to before `end`, counted from 1, but never the last. Prefer `cut-character`.",
            "indexsplit :iban 1 3 :country",
            |args| {
                let position = |slot| args.whole::<i32>(slot).map(|number| number.unwrap_or(0).max(0) as usize);
                let (start, end) = (position("start")?.max(1), position("end")?);
                cut(args.string("source"), args.string("target"), move |text, out| {
                    let end = end.min(text.encode_utf16().count());
                    if start > end {
                        return Err(format!("the part would start at {start}, after its end at {end}"));
                    }
                    push_selected(text, |position| (start..end).contains(&position), out);
                    Ok(())
                })
            },
        ),
    ]
}

fn range(text: &str) -> Result<RangeInclusive<usize>, String> {
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    let bound = |text: &str, open| if text.trim().is_empty() { Some(open) } else { text.trim().parse().ok() };
    match (bound(low, 1), bound(high, usize::MAX)) {
        (Some(low @ 1..), Some(high)) if low <= high && text.contains(|letter: char| letter.is_ascii_digit()) => {
            Ok(low..=high)
        }
        _ => Err(format!("`{text}` is not a range; count from 1, and write `3`, `2-5`, `4-` or `-3`")),
    }
}

fn cut(
    source: String,
    target: String,
    write: impl Fn(&str, &mut String) -> Result<(), String> + Send + Sync + 'static,
) -> Result<Action, String> {
    Action::each(move |frame| {
        let values = frame.require(&source);
        let parts = frame.map_text(&values, OnOther::Fail, &write);
        frame.put(&target, parts.or_typed(Type::Text));
    })
}

fn push_selected(text: &str, is_selected: impl Fn(usize) -> bool, out: &mut String) {
    let mut position = 1;
    for letter in text.chars() {
        let next = position + letter.len_utf16();
        out.extend((position..next).all(&is_selected).then_some(letter));
        position = next;
    }
}
