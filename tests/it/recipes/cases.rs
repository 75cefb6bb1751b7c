//! The cases in `tests/recipe-cases/`: rows, a recipe, and the rows or the error that it must give.

use serde_json::{Map, Value};

use crate::project::{Project, json_lines};

fn records(case: &Value, columns: &str, rows: &str) -> Vec<Value> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let names = || list(&case[columns]).into_iter().map(|name| name.as_str().unwrap().to_owned());
    list(&case[rows]).iter().map(|row| Value::Object(names().zip(list(row)).collect::<Map<_, _>>())).collect()
}

/// 2 equals 2.0, and the order of a row's columns counts.
fn is_same(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Number(found), Value::Number(expected)) if found.is_f64() || expected.is_f64() => {
            found.as_f64() == expected.as_f64()
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(one, other)| is_same(one, other))
        }
        (Value::Object(found), Value::Object(expected)) => {
            found.keys().eq(expected.keys()) && found.iter().all(|(key, value)| is_same(value, &expected[key]))
        }
        _ => found == expected,
    }
}

fn check(case: &Value) -> Result<(), String> {
    let recipe = toml::Value::from(case["recipe"].as_str().unwrap());
    let project = Project::new(&format!("[read]\ninfer = false\nmax_bad_rows = 1000\n[transform]\nrecipe = {recipe}"));
    project.deliver(
        "rows.jsonl",
        records(case, "columns", "rows").iter().map(|row| format!("{row}\n")).collect::<String>(),
    );
    let run = project.run();
    let said = format!("{}{}", run.stdout, run.stderr);
    if let Some(words) = case["expect_error"].as_str() {
        let is_said = said.contains(words) || said.contains(Value::from(words).to_string().trim_matches('"'));
        return if run.code != Some(0) && is_said { Ok(()) } else { Err(format!("no error with {words:?}: {said}")) };
    }
    let (rows, expected) = (Value::from(project.rows()), Value::from(records(case, "expect_columns", "expect_rows")));
    match run.code {
        Some(0) if !is_same(&rows, &expected) => Err(format!("gave {rows}, not {expected}: {}", run.stderr)),
        Some(0) if run.json()["rows_rejected"] == case["expect_rejected"] => Ok(()),
        _ => Err(said),
    }
}

#[test]
fn every_case_gives_its_rows() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recipe-cases")).unwrap();
    let cases: Vec<_> =
        folder.flat_map(|file| json_lines(&std::fs::read_to_string(file.unwrap().path()).unwrap())).collect();
    assert!(cases.len() >= 90);
    let failed = |case: &Value| check(case).err().map(|why| format!("{}: {why}", case["name"]));
    let failures: Vec<_> = cases.iter().filter_map(failed).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
