//! The folders of `tests/cases`. Each has `in/`, `case.toml` and, unless its file must be held, `expected.jsonl`.
//!
//! In `case.toml`, `[read]` is the job's, and `names` is a regex for the message of a run that goes without it.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value;
use toml::Table;

use super::by_value;
use crate::project::{Project, Run, json_lines};

fn load(case: &Path, read: Option<&toml::Value>) -> (Run, Vec<String>) {
    let project =
        Project::new(&format!("[read]\n{}", read.and_then(|read| read.as_table()).cloned().unwrap_or_default()));
    deliver_all(&project, &case.join("in"));
    (project.run(), project.rows().iter().map(by_value).collect())
}

pub fn folders(set: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(set)).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

pub fn deliver_all(project: &Project, folder: &Path) {
    for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        project.deliver(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
}

/// In `tests/init-cases`, the files of `later/` come after the first run. The expected columns must load, unless the
/// run says that something is wrong.
#[test]
fn the_job_that_init_writes_loads_each_case_or_reports_it() {
    let cases = folders("init-cases");
    assert!(cases.len() > 3);
    for case in cases {
        let project = Project::new("");
        deliver_all(&project, &case.join("in"));
        let job = project.ingestd(&["init", "in", "--source", "settle=0s"]).stdout;
        let mut run = project.write("job.toml", job.replace("\"parquet\"", "\"jsonl\"")).run();
        if case.join("later").exists() {
            deliver_all(&project, &case.join("later"));
            run = project.run();
        }
        let expected = json_lines(&fs::read_to_string(case.join("expected.jsonl")).unwrap());
        let key = expected[0].as_object().unwrap().keys().next().unwrap();
        let column = |rows: &[Value]| Vec::from_iter(rows.iter().map(|row| row[key].to_string().replace('"', "")));
        let (found, expected) = (column(&project.rows()), column(&expected));
        assert!(found == expected || run.code == Some(1) && expected.starts_with(&found), "{case:?}: {found:?}");
    }
}

#[test]
fn every_case_loads_or_is_held_as_it_says() {
    let cases = folders("cases");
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
