//! `parse-as-csv`

use foldhash::HashSet;

use crate::decode::limits::{COLUMNS, RECORD_BYTES};
use crate::decode::{Fields, Splitter};
use crate::recipe::cast::unescape;
use crate::recipe::data::{Found, Frame, Value};
use crate::recipe::definition::{Action, Definition, Header, Kind, Slot, Use};
use crate::schema::UniqueNames;
use crate::values::moment::{DateOrder, Moment};
use crate::values::number::{Form, Mark, Number};
use crate::values::{counted, parse_bool};

pub(super) fn definition() -> Definition {
    Definition::new(
        "parse-as-csv",
        [
            Slot::column("column", Use::Text),
            Slot::text("delimiter").optional(),
            Slot::new("header", Kind::Boolean).optional(),
        ],
        "Splits a line of CSV into `column_1`, `column_2`, …, or with `true` into the names that the first line gives.",
        "parse-as-csv :body ';' true",
        |args| {
            let column = args.string("column");
            let delimiter = match args.optional("delimiter") {
                Some(text) if text == "\\" => Some('\\'),
                Some(text) => unescape(&text).chars().next(),
                None => Some(','),
            };
            let delimiter = delimiter
                .filter(|delimiter| !"\"\r\n".contains(*delimiter))
                .ok_or(r"the delimiter cannot be empty, a quote or a line break; write one such as ',' or '\t'")?;
            if args.flag("header") == Some(true) {
                return Ok(Action::WithHeader(Box::new(move |frame, header| parse(frame, &column, delimiter, header))));
            }
            let none = Header::from(None);
            Action::each(move |frame| parse(frame, &column, delimiter, &none))
        },
    )
}

/// A value of several lines gives a row for each.
fn parse(frame: &mut Frame, column: &str, delimiter: char, header: &Header) {
    let Some(values) = frame.get(column) else { return };
    let (mut splitter, mut found, mut rows) =
        (Splitter::new(delimiter), Found::default(), Vec::with_capacity(frame.len()));
    let add_named =
        |found: &mut Found| header.get().into_iter().flatten().flatten().for_each(|name| _ = found.column(name));
    add_named(&mut found);
    let awaited_header = header.get().is_none();
    for (row, value) in values.iter().enumerate() {
        let mut is_used = false;
        let take = |fields: Fields| {
            is_used = true;
            if header.get().is_none() && header.get_or_init(|| names_in(&fields)).is_some() {
                add_named(&mut found);
                return Ok(());
            }
            let (fields, names) = (fields.iter(), header.get().and_then(Option::as_ref));
            if let Some(names) = names.filter(|names| fields.len() > names.len()) {
                return Err(format!("it has {} where the header has {}", counted(fields.len(), "field"), names.len()));
            }
            for (index, field) in fields.enumerate() {
                found.set_numbered(rows.len(), column, index, field.into());
            }
            rows.push(row as u32);
            Ok(())
        };
        let result = match &value {
            Value::Text(text) if text.len() > RECORD_BYTES => {
                Err(format!("it is longer than {} MiB, which is the limit; read the file as CSV", RECORD_BYTES >> 20))
            }
            Value::Text(text) => splitter.split(text, take),
            Value::Null => Ok(()),
            other => Err(other.is_not("text")),
        };
        match result {
            Err(message) => frame.bad(row, message),
            Ok(()) if !is_used => rows.push(row as u32),
            Ok(()) => {}
        }
    }
    if awaited_header && header.get() == Some(&None) {
        frame.warn("the first line looks like data, so it is kept and the columns are numbered".into());
    }
    frame.repeat_rows(rows);
    frame.add_found(found);
}

/// `None` if the record looks like data.
fn names_in(fields: &Fields) -> Option<Vec<String>> {
    let mut seen = HashSet::default();
    let is_name = |field: &str| !field.trim().is_empty() && !looks_typed(field.trim().as_bytes());
    if !fields.iter().all(|field| is_name(field) && seen.insert(field)) {
        return None;
    }
    let joined = |field: &str| field.split_whitespace().collect::<Vec<_>>().join("_");
    let names: Vec<_> = fields.iter().take(COLUMNS + 1).map(joined).collect();
    Some(UniqueNames::for_header(names.iter().map(String::as_str)))
}

fn looks_typed(text: &[u8]) -> bool {
    let is_number =
        |mark| Number::parse(text, mark, None).is_some_and(|number| !matches!(number.form, Form::NonFinite(_)));
    let is_moment = |order| Moment::parse(text, order).is_some();
    [Mark::Dot, Mark::Dot.other()].into_iter().any(is_number)
        || DateOrder::BOTH.into_iter().any(is_moment)
        || parse_bool(text).is_some()
}
