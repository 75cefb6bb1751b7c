//! The folders of `tests/cases`. Each has `in/`, `case.toml` and, unless its file must be held, `expected.jsonl`.
//!
//! In `case.toml`, `[read]` is the job's, and `names` is a regex for the message of a run that goes without it.

use std::fs;
use std::path::Path;

use regex::Regex;
use toml::Table;

use super::by_value;
use crate::project::{Project, Run, json_lines};

fn load(case: &Path, read: Option<&toml::Value>) -> (Run, Vec<String>) {
    let project =
        Project::new(&format!("[read]\n{}", read.and_then(|read| read.as_table()).cloned().unwrap_or_default()));
    for file in fs::read_dir(case.join("in")).unwrap().map(Result::unwrap) {
        project.deliver(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    (project.run(), project.rows().iter().map(by_value).collect())
}

#[test]
fn every_case_loads_or_is_held_as_it_says() {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    let cases: Vec<_> = folders.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(cases.len() > 50);
    for case in cases {
        let text = |name| fs::read_to_string(case.join(name)).unwrap();
        let settings: Table = text("case.toml").parse().unwrap();
        let names = settings.get("names").map(|names| Regex::new(names.as_str().unwrap()).unwrap());
        let is_named =
            |run: &Run| names.as_ref().is_none_or(|names| names.is_match(&(run.stderr.clone() + run.stdout.as_str())));
        let (run, rows) = load(&case, settings.get("read"));
        if settings.contains_key("held") {
            assert!(run.code == Some(1) && run.json()["files_held"] != 0 && rows.is_empty(), "{case:?} is not held");
            assert!(is_named(&run), "{case:?}: {}", run.stderr);
            continue;
        }
        let expected: Vec<_> = json_lines(&text("expected.jsonl")).iter().map(by_value).collect();
        assert_eq!((run.code, &rows), (Some(0), &expected), "{case:?}: {}", run.stderr);
        if names.is_some() {
            let (run, rows) = load(&case, None);
            assert!((run.code == Some(0) && rows == expected) || is_named(&run), "{case:?} unaided: {}", run.stderr);
        }
    }
}
