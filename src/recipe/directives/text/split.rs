//! Directives that cut text apart by a regex.

use crate::recipe::data::{Builder, Found, Frame, Value, Vector};
use crate::recipe::definition::Use::{Text, Writes};
use crate::recipe::definition::{Action, Definition, Kind, Slot};
use crate::recipe::directives::cells::text_of;
use crate::recipe::limits::{BATCH_BYTES, too_large};
use crate::recipe::regex::{Groups, JavaRegex};
use crate::schema::{Type, name_key};

pub(super) fn definitions() -> Vec<Definition> {
    vec![
        by_regex(
            "split-to-columns",
            "Adds the pieces between matches as `column_1`, `column_2` and so on. Empty pieces at the end are left out.",
            r"split-to-columns :path '\|'",
            to_columns,
        ),
        by_regex(
            "split-to-rows",
            "Makes a row of each piece between matches, and repeats the other columns.",
            r"split-to-rows :tags ',\s*'",
            |frame, name, regex| to_rows(frame, name, regex, usize::MAX),
        ),
        by_regex(
            "extract-regex-groups",
            "Adds each group of each match as `column_match_group`, both counted from 1.",
            r"extract-regex-groups :size '(\d+)x(\d+)'",
            extract,
        ),
        Definition::new(
            "set-record-delim",
            [Slot::column("column", Text), Slot::text("regex"), Slot::new("limit", Kind::Number).optional()],
            "Makes a row of each piece between matches, up to the limit, and removes all other columns.",
            r"set-record-delim :body '\n'",
            |args| {
                let (name, regex) = (args.string("column"), JavaRegex::new(&args.string("regex"))?);
                let limit = args.whole::<std::num::NonZeroUsize>("limit")?.map_or(usize::MAX, Into::into);
                Action::each(move |frame| {
                    let texts = match frame.get_or_nulls(&name) {
                        texts @ Vector::Text(_) => texts,
                        other => other
                            .iter()
                            .map(|value| if value.as_str().is_some() { value } else { Value::Null })
                            .collect(),
                    };
                    frame.retain_columns(|own| name_key(own) == name_key(&name));
                    frame.put(&name, texts);
                    to_rows(frame, &name, &regex.clone(), limit);
                })
            },
        ),
        Definition::new(
            "split",
            [
                Slot::column("source", Text),
                Slot::text("regex"),
                Slot::column("before", Writes),
                Slot::column("after", Writes),
            ],
            "Adds the text before and after the first match.",
            "split :code '-' :plant :line",
            |args| {
                let names = ["source", "before", "after"].map(|slot| args.string(slot));
                let regex = JavaRegex::new(&args.string("regex"))?;
                Action::each(move |frame| in_two(frame, &names, &regex.clone()))
            },
        ),
    ]
}

fn by_regex(name: &str, help: &str, example: &str, apply: fn(&mut Frame, &str, &JavaRegex)) -> Definition {
    Definition::new(name, [Slot::column("column", Text), Slot::text("regex")], help, example, move |args| {
        let (name, regex) = (args.string("column"), JavaRegex::new(&args.string("regex"))?);
        Action::each(move |frame| apply(frame, &name, &regex.clone()))
    })
}

/// Leaves no pieces for a null.
#[inline]
fn split_cell<'v>(value: Value<'v>, regex: &JavaRegex, pieces: &mut Vec<&'v str>) -> Result<(), String> {
    pieces.clear();
    match value {
        Value::Text(std::borrow::Cow::Borrowed(text)) => regex.split(text, pieces).inspect_err(|_| pieces.clear()),
        other => text_of(&other).map(drop),
    }
}

fn to_columns(frame: &mut Frame, name: &str, regex: &JavaRegex) {
    let (values, mut found, mut pieces) = (frame.get_or_nulls(name), Found::default(), Vec::new());
    for row in 0..values.len() {
        split_cell(values.get(row), regex, &mut pieces).unwrap_or_else(|message| frame.bad(row, message));
        for (index, piece) in pieces.iter().enumerate() {
            found.set_numbered(row, name, index, Value::from(*piece));
        }
    }
    frame.add_found(found);
}

/// A value without pieces keeps its row, with a null.
fn to_rows(frame: &mut Frame, name: &str, regex: &JavaRegex, limit: usize) {
    let Some(values) = frame.get(name) else { return };
    let (mut rows, mut out, mut pieces) = (Vec::new(), Builder::with_capacity(values.len()), Vec::new());
    for row in 0..values.len() {
        split_cell(values.get(row), regex, &mut pieces).unwrap_or_else(|message| frame.bad(row, message));
        if pieces.len() > limit {
            frame.warn(format!("it leaves out the pieces after the first {limit}"));
            pieces.truncate(limit);
        }
        if 8 * (rows.len() + pieces.len()) > BATCH_BYTES {
            return frame.hold(row, too_large());
        }
        pieces.iter().for_each(|piece| out.push(Value::from(*piece)));
        rows.extend(std::iter::repeat_n(row as u32, pieces.len().max(1)));
        out.pad_to(rows.len());
    }
    frame.put(name, Vector::nulls(values.len()));
    frame.repeat_rows(rows);
    frame.put(name, out.finish().or_typed(Type::Text));
}

fn extract(frame: &mut Frame, name: &str, regex: &JavaRegex) {
    let (values, mut found, mut groups) = (frame.get_or_nulls(name), Found::default(), Groups::default());
    let count = regex.group_count();
    if count == 0 {
        return frame.warn("it adds nothing, as its regex has no group; put the part to extract in brackets".into());
    }
    for (row, value) in values.iter().enumerate() {
        let Some(text) = value.as_str() else { continue };
        let (mut from, mut column) = (0, 0);
        while !found.is_too_large()
            && let Ok(Some(_)) =
                regex.find_next(text, &mut from, Some(&mut groups)).map_err(|cause| frame.bad(row, cause))
        {
            for group in 1..=count {
                if column == found.width() {
                    found.column(&format!("{name}_{}_{group}", column / count + 1));
                }
                found.set(row, column, groups.get(group, text).into());
                column += 1;
            }
        }
    }
    frame.add_found(found);
}

fn in_two(frame: &mut Frame, [source, before, after]: &[String; 3], regex: &JavaRegex) {
    let (values, mut afters) = (frame.require(source), Builder::with_capacity(frame.len()));
    let befores = frame.build(|row| {
        let value = values.get(row);
        let Value::Text(std::borrow::Cow::Borrowed(text)) = value else { return text_of(&value).map(|_| Value::Null) };
        let found =
            regex.find_next(text, &mut 0, None)?.ok_or_else(|| format!("{} has no match", value.described()))?;
        if found.start == 0 {
            return Ok(text[found.end..].into());
        }
        afters.pad_to(row);
        afters.push(text[found.end..].into());
        Ok(text[..found.start].into())
    });
    afters.pad_to(frame.len());
    frame.put(before, befores.or_typed(Type::Text));
    frame.put(after, afters.finish().or_typed(Type::Text));
}
