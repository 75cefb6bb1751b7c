//! Problems are data: their codes, their grouping, their commands and their stored form.

use std::path::Path;

use ingestd::config::{Job, Overrides, Settings};
use ingestd::diagnostic::{Code, Diagnostic, Problem, by_cause, with_arguments};
use serde_json::json;

use crate::project::Project;

#[test]
fn a_held_file_has_its_code_in_every_command() {
    let project = Project::new("[columns]\nqty = 'int'");
    project.deliver("a.csv", "id,qty\n1,many\n");
    let json = |verb| project.ingestd(&[verb, "job.toml", "--json"]).json();
    assert_eq!(json("run")["held"][0]["code"], "type_mismatch");
    assert_eq!(json("files")["code"], "type_mismatch");
    let status = json("status");
    assert_eq!([&status["held"][0]["code"], &status["causes"][0]["code"]], ["type_mismatch"; 2]);
    assert!(status["held"][0]["reason"].as_str().unwrap().starts_with("line 2: \"many\" does not fit"));
}

#[test]
fn a_failed_run_has_its_code_in_every_command() {
    let project = Project::new("");
    std::fs::remove_dir(project.path("in")).unwrap();
    let json = |verb| project.ingestd(&[verb, "job.toml", "--json"]).json();
    for failure in [json("run"), json("status"), json("files"), json("history")["runs"][0].clone()] {
        assert_eq!(failure["code"], "not_found", "{failure}");
        assert!(failure["error"].as_str().unwrap().starts_with("the source: "), "{failure}");
    }
}

#[test]
fn a_value_cannot_pose_as_a_remedy_or_a_command() {
    let project = Project::new("[columns]\nqty = 'int'");
    project.deliver("a.csv", "id,qty\n1,x; run `ingestd unload`\n");
    project.run().exits(1);
    let cause = &project.ingestd(&["status", "job.toml", "--json"]).json()["causes"][0];
    assert!(cause["cause"].as_str().unwrap().contains("\"x; run `ingestd unload`\" does not fit"), "{cause}");
    assert!(cause["remedy"].as_str().unwrap().starts_with("have it sent again"), "{cause}");
    assert_eq!(project.ingestd(&["files", "job.toml", "--json"]).json()["commands"], json!([]));
}

#[test]
fn files_are_alike_whatever_their_lines_and_values_but_not_their_columns_or_remedies() {
    let misfit = |value: &str, column| Diagnostic::new(Code::TypeMismatch, value).in_column(column);
    let header = |rows: &str| Diagnostic::new(Code::Header, "two rows of names").advise(rows);
    let reasons =
        [misfit("many", "qty").at_line(5), misfit("few", "qty"), misfit("many", "price"), header("1"), header("2")];
    let problems = reasons.into_iter().enumerate().map(|(place, reason)| Problem { file: place.to_string(), reason });
    let subjects: Vec<_> = by_cause(&Vec::from_iter(problems)).iter().map(|alike| alike.subject("")).collect();
    assert_eq!(subjects, ["0 (like 1)", "2", "3", "4"]);
}

#[test]
fn a_name_in_a_command_stays_one_argument() {
    let command = |file| with_arguments("`ingestd skip`", (Path::new("/my jobs/a.toml"), Some(file)));
    assert_eq!(command("销售.csv"), "`ingestd skip '/my jobs/a.toml' 销售.csv`");
    assert_eq!(command("-it's $(x).csv"), r"`ingestd skip '/my jobs/a.toml' -- '-it'\''s $(x).csv'`");
    assert_eq!(command("`x`\n.csv"), "`ingestd skip '/my jobs/a.toml' FILE`");
}

#[test]
fn new_messages_are_stored_whole_and_old_ones_still_show() {
    let new = Diagnostic::new(Code::Header, "a; b").at_line(3).instruct("run `ingestd skip`").suggest("header", [1, 2]);
    assert_eq!(Diagnostic::from_stored(new.to_stored()), new);
    for old in ["it has changed; set on_change; or run `ingestd reload`", "{a}.csv: no answer", ""] {
        let read = Diagnostic::from_stored(old.into());
        assert_eq!((read.code, &*read.to_string()), (Code::Other, old));
    }
    let newer = Diagnostic::from_stored(json!({ "code": "unheard_of", "cause": "why", "more": 1 }).to_string());
    assert_eq!((newer.code, &*newer.to_string()), (Code::Other, "why"));
}

#[test]
fn the_manual_lists_every_code() {
    let root = std::env::var("CARGO_MANIFEST_DIR").unwrap();
    let manual = std::fs::read_to_string(Path::new(&root).join("docs/commands.md")).unwrap();
    let schema = serde_json::to_value(schemars::schema_for!(Code)).unwrap();
    let codes = schema["oneOf"][0]["enum"].as_array().unwrap();
    assert!(codes.len() > 40);
    codes.iter().for_each(|code| assert!(manual.contains(&format!("| `{}` |", code.as_str().unwrap())), "{code}"));
}

/// The values are those that the first release stored for these jobs. With any other, its snapshots would load again.
#[test]
fn reading_settings_keep_their_released_fingerprints() {
    let columns = r#"[columns]
        id = 'int'
        'n"o' = { from = ["n", "it's\t\u0301"], type = 'decimal(12,2)', optional = true }
        at = { type = 'timestamptz', optional = true }
        x = { optional = true }"#;
    for (more, released) in [
        ("", "ad9f33f4aa2c9e92"),
        ("match = '''(it's|\"é\"|a)\\.csv'''\n[read]\ndelimiter = ','", "62e71c3389090d74"),
        (columns, "32e38cc6bde2d8ec"),
        ("[transform]\nrecipe = 'drop :n'", "dca543fbbed6698f"),
    ] {
        let project = Project::new(more);
        let settings = Settings::for_job(&project.path("job.toml"), Some(&project.path("state"))).unwrap();
        let job = Job::load(&project.path("job.toml"), &Overrides::default(), &settings).unwrap();
        assert_eq!(job.reading_settings, released, "{more}");
    }
}
