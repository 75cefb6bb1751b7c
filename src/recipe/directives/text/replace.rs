//! Directives that replace, join and filter text.

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;

use super::sed::Script;
use crate::recipe::arguments::unknown;
use crate::recipe::cast::unescape;
use crate::recipe::data::{Frame, OnOther, Value};
use crate::recipe::definition::Use::{Text, Writes};
use crate::recipe::definition::{Action, Definition, Kind, Slot};
use crate::recipe::directives::cells::written_by_row;
use crate::recipe::limits::VALUE_BYTES;
use crate::recipe::regex::{Groups, JavaRegex};

const CONDITIONS: [&str; 2] = ["if-matched", "if-not-matched"];

pub(super) fn definitions() -> Vec<Definition> {
    vec![
        Definition::new(
            "find-and-replace",
            [Slot::columns("column", Text), Slot::text("script")],
            "Runs `s/regex/replacement/flags` or `y/abc/xyz/`. Flags are a match's number, `g` and `I`; groups are `$1`.",
            "find-and-replace :phone 's/[^0-9]//g'",
            |args| {
                let names = args.list("column");
                match Script::parse(&args.string("script")) {
                    Ok(script) => Action::each(move |frame| replace(frame, &names, &script.clone())),
                    Err(cause) => Action::each(move |frame| frame.warn(format!("it changes nothing, because {cause}"))),
                }
            },
        ),
        Definition::new(
            "columns-replace",
            [Slot::text("script")],
            "Runs a script like that of `find-and-replace` over every column name.",
            "columns-replace 's/^body_//'",
            |args| {
                let script = Script::parse(&args.string("script"));
                Action::each(move |frame| match &script {
                    Ok(script) => replace_in_names(frame, script),
                    Err(why) => frame.all_bad(why),
                })
            },
        ),
        Definition::new(
            "merge",
            [
                Slot::column("first", Text),
                Slot::column("second", Text),
                Slot::column("target", Writes),
                Slot::text("separator"),
            ],
            "Joins two columns with the separator, which may hold `\\n`, `\\t` or `\\uXXXX`. A null is written as `null`.",
            "merge :given :family :name ' '",
            |args| {
                let names = ["first", "second", "target"].map(|slot| args.string(slot));
                let separator = unescape(&args.string("separator"));
                Action::each(move |frame| merge(frame, &names, &separator))
            },
        ),
        Definition::new(
            "filter-by-regex",
            [Slot::new("condition", Kind::Word(&CONDITIONS)), Slot::column("column", Text), Slot::text("regex")],
            "Removes the rows whose whole value matches, or does not. Rows with a null stay.",
            "filter-by-regex if-matched :sku 'TEST-.*'",
            |args| {
                let (condition, name, source) = (args.string("condition"), args.string("column"), args.string("regex"));
                if !CONDITIONS.iter().any(|known| condition.eq_ignore_ascii_case(known)) {
                    return Err(unknown("condition", &condition, &CONDITIONS));
                }
                if source.is_empty() || source.eq_ignore_ascii_case("null") {
                    return Action::each(|frame| {
                        frame.warn("it removes nothing, as its regex is empty or `null`".into())
                    });
                }
                let (regex, removes_matches) =
                    (JavaRegex::whole(&source)?, condition.eq_ignore_ascii_case(CONDITIONS[0]));
                Action::each(move |frame| filter(frame, &name, &regex.clone(), removes_matches))
            },
        ),
    ]
}

fn replace(frame: &mut Frame, names: &[String], script: &Script) {
    let mut groups = Groups::default();
    for name in names {
        if let Some(values) = frame.get(name) {
            let replaced = frame.map_text(&values, OnOther::Skip, |text, out| script.apply(&mut groups, text, out));
            frame.put(name, replaced);
        }
    }
}

fn replace_in_names(frame: &mut Frame, script: &Script) {
    let replaced = |name: &str| {
        let mut out = String::new();
        script.apply(&mut Groups::default(), name, &mut out).map(|()| out)
    };
    match frame.columns().map(|column| replaced(&column.name)).collect::<Result<Vec<_>, _>>() {
        Ok(names) => frame.rename_all(|index, _| names[index].clone()),
        Err(message) => frame.all_bad(&message),
    }
}

fn merge(frame: &mut Frame, [first, second, target]: &[String; 3], separator: &str) {
    let (Some(first), Some(second)) = (frame.get(first), frame.get(second)) else { return };
    let merged = written_by_row(frame, |row, out| {
        out.extend([&first.get(row).text(), separator, &second.get(row).text()]);
        let too_long = || format!("the merged text is longer than {} MiB, which is the limit", VALUE_BYTES >> 20);
        (out.len() <= VALUE_BYTES).then_some(true).ok_or_else(too_long)
    });
    frame.put(target, merged);
}

fn filter(frame: &mut Frame, name: &str, regex: &JavaRegex, removes_matches: bool) {
    let Some(values) = frame.get(name) else { return };
    let keep = BooleanBuffer::collect_bool(values.len(), |row| {
        let value = values.get(row);
        let matches = match value {
            Value::Null => return true,
            Value::Text(_) | Value::Integer(..) | Value::Float(..) | Value::Decimal(_) => regex.is_match(&value.text()),
            _ => Err(value.is_not("text or a number")),
        };
        matches.map_err(|message| frame.bad(row, message)) != Ok(removes_matches)
    });
    frame.retain_rows(&BooleanArray::from(keep));
}
