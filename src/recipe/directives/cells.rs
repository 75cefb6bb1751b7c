//! What the directives that work cell by cell have in common.

use crate::recipe::data::{Builder, Frame, Value, Vector};
use crate::recipe::definition::Action;
use crate::recipe::limits::{BATCH_BYTES, too_large};
use crate::schema::Type;

/// What a directive does when its column is missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Missing {
    Skip,
    Fail,
}

/// Replaces the column by what `change` makes of it. The flag tells that the column is as the file gave it.
pub(super) fn in_place(
    name: String,
    missing: Missing,
    kind: Type,
    change: impl Fn(&mut Frame, &Vector, bool) -> Vector + Send + Sync + 'static,
) -> Result<Action, String> {
    Action::each(move |frame| match frame.named(&name).cloned() {
        Some(column) => {
            let changed = change(frame, &column.values, column.as_read);
            frame.put(&name, changed.or_typed(kind));
        }
        None if missing == Missing::Fail => drop(frame.require(&name)),
        None => {}
    })
}

/// Text for each value that is not null, which `write` appends to an empty string.
#[inline]
pub(super) fn written(
    frame: &mut Frame,
    values: &Vector,
    mut write: impl FnMut(&Value, &mut String) -> Result<(), String>,
) -> Vector {
    written_by_row(frame, |row, out| match values.get(row) {
        Value::Null => Ok(false),
        value => write(&value, out).map(|()| true),
    })
}

/// A row is null unless `write` gives true.
#[inline]
pub(super) fn written_by_row(
    frame: &mut Frame,
    mut write: impl FnMut(usize, &mut String) -> Result<bool, String>,
) -> Vector {
    let (mut out, mut scratch) = (Builder::with_capacity(frame.len()), String::new());
    for row in 0..frame.len() {
        scratch.clear();
        match write(row, &mut scratch) {
            Ok(true) if out.bytes() + scratch.len() > BATCH_BYTES => {
                frame.hold(row, too_large());
                break;
            }
            Ok(true) => out.push(scratch.as_str().into()),
            Ok(false) => out.push(Value::Null),
            Err(message) => {
                frame.bad(row, message);
                out.push(Value::Null);
            }
        }
    }
    out.pad_to(frame.len());
    out.finish().or_typed(Type::Text)
}

/// `None` for null.
#[inline]
pub(super) fn text_of<'v>(value: &'v Value) -> Result<Option<&'v str>, String> {
    match value {
        Value::Null => Ok(None),
        Value::Text(text) => Ok(Some(text)),
        _ => Err(value.is_not("text")),
    }
}

/// Java decodes bytes that are no character without a word.
pub(super) fn warn_if_undecoded(frame: &mut Frame, decoded: Vector) -> Vector {
    if decoded.iter().any(|value| value.as_str().is_some_and(|text| text.contains('\u{fffd}'))) {
        frame.warn("it met bytes that are no text in that charset, and wrote U+FFFD for them".into());
    }
    decoded
}
