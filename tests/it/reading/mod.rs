//! Reading files, through the binary and the library.

mod advice;
mod archives;
mod cases;
mod commands;
mod constants;
mod drift;
mod excel;
pub mod fixtures;
mod formats;
pub mod fuzz;
mod history;
mod json;
mod layout;
mod library;
mod limits;
mod markup;
mod names;
mod properties;
mod reports;
mod statements;
mod strays;
mod suggestions;
mod types;
mod xml;

use ingestd::values::moment::{DateOrder, Moment};
use serde_json::Value;

use crate::project::{Project, Run};

/// What becomes of a file. Rows are JSON objects, one after another.
enum Expect<'a> {
    /// These rows, without a warning.
    Rows(&'a str),
    /// These rows, and these words in the log.
    Warns(&'a str, &'a str),
    /// No rows, and these words in the reason.
    Held(&'a str),
}

/// A job whose `[read]` has the given keys, which other tables may follow.
fn job(read: &str) -> Project {
    Project::new(&format!("[read]\n{read}"))
}

#[track_caller]
fn check(name: &str, content: impl AsRef<[u8]>, read: &str, expect: &Expect) {
    check_next(&job(read), name, content, expect);
}

/// Delivers one more file, and checks the rows that it adds.
#[track_caller]
fn check_next(project: &Project, name: &str, content: impl AsRef<[u8]>, expect: &Expect) -> Run {
    let (content, before) = (content.as_ref(), project.rows().len());
    let run = project.deliver(name, content).run();
    let (code, rows, log_is_right) = match *expect {
        Expect::Rows(rows) => (0, rows, !run.stderr.contains("warning")),
        Expect::Warns(rows, words) => (0, rows, run.stderr.contains(words)),
        Expect::Held(words) => (1, "", run.stderr.contains("is held") && run.stderr.contains(words)),
    };
    let expected: Vec<_> =
        serde_json::Deserializer::from_str(rows).into_iter().map(|row| by_value(&row.unwrap())).collect();
    let found: Vec<_> = project.rows()[before..].iter().map(by_value).collect();
    let context = format!("{name}: {}\n{}", content[..content.len().min(200)].escape_ascii(), run.stderr);
    assert_eq!((run.code, found, log_is_right), (Some(code), expected, true), "{context}");
    if code == 1 {
        std::fs::remove_file(project.path(format!("in/{name}"))).unwrap();
    }
    run
}

/// Checks CSV files, each with its `[read]` keys.
#[track_caller]
fn check_csv(cases: &[(&str, &str, Expect)]) {
    for (content, read, expect) in cases {
        check("a.csv", content, read, expect);
    }
}

/// A row as text in which equal values are equal: 2 and 2.0, 14:30:00 and 14:30:00.000, PT1H and PT3600S.
fn by_value(value: &Value) -> String {
    match value {
        Value::Number(number) => number.to_string().trim_end_matches(".0").to_owned(),
        Value::String(text) => {
            let is_iso = text.contains(':') && !text.contains([' ', '/']) && text.len() >= 8;
            let moment = Moment::parse(text.as_bytes(), DateOrder::DayFirst).filter(|_| is_iso).map(|found| found.0);
            moment.or(Moment::parse_duration(text.as_bytes())).map_or(value.to_string(), |moment| format!("{moment:?}"))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(by_value).collect::<Vec<_>>().join(",")),
        Value::Object(fields) => {
            let fields: Vec<_> = fields.iter().map(|(key, value)| format!("{key}:{}", by_value(value))).collect();
            format!("{{{}}}", fields.join(","))
        }
        _ => value.to_string(),
    }
}
