//! `ingestd test`.

use std::fs;

use serde_json::{Value, json};

use crate::project::{Project, Run, json_lines};

fn test(project: &Project, expect: &str, more: &[&str]) -> Run {
    project.ingestd(&[&["test", "job.toml", "--input", "in", "--expect", expect], more].concat())
}

fn written(project: &Project, more: &[&str]) -> Vec<Value> {
    test(project, "rows.jsonl", &[more, &["--update"]].concat()).exits(0);
    json_lines(&fs::read_to_string(project.path("rows.jsonl")).unwrap())
}

#[test]
fn it_needs_no_server_secret_or_state() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let project = Project::with_job(&format!(
        "source = {{ url = 'ftp://me@{address}/in', password = {{ env = 'UNSET_A' }}, after = 'delete' }}\n\
         read = {{ password = {{ env = 'UNSET_B' }}, decrypt.key = {{ file = 'gone.asc' }} }}\n\
         sink = {{ url = 'postgres://me@{address}/db', table = 't' }}"
    ));
    test(project.deliver("a.csv", "id\n1\n").write("rows.csv", "id\n1\n"), "rows.csv", &[]).exits(0).says("job: ok");
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err() && !project.path("state").exists() && project.path("in/a.csv").exists());
}

#[test]
fn it_gives_the_rows_of_a_load_and_reads_back_what_it_writes() {
    let project = Project::new(
        "match = '(?<shop>.)\\.(csv|jsonl)'\n[read]\nmax_bad_rows = 1\n[columns]\nid = 'int'\n\
         [transform]\nrecipe = 'filter-rows-on condition-true id == 7'",
    );
    let mut random = fastrand::Rng::with_seed(18);
    let mut row = |id: u32| {
        let text: String = (0..random.usize(..6))
            .map(|_| random.choice(['a', ' ', 'é', ',', '"', '\n', '\r', '\\', '=', '1']).unwrap())
            .collect();
        format!(
            "{}\n",
            json!({ "id": id, "text": text, "tags": [{ "n": random.f64() }], "gap": random.bool().then_some(1) })
        )
    };
    project.deliver("a.jsonl", String::from_iter((0..3000).map(&mut row))).deliver("b.csv", "id\n1\nx\n2\n");
    let rows = written(project.deliver("notes.txt", "no data"), &[]);
    test(&project, "rows.csv", &["--update"]).exits(0).says("b.csv, line 3 is rejected");
    for file in ["rows.jsonl", "rows.csv"] {
        test(&project, file, &[])
            .exits(0)
            .says("3,001 rows from 2 files, 1 rejected, 1 filtered; passed over notes.txt");
    }
    project.run().exits(0);
    assert_eq!(rows, project.rows());
}

#[test]
fn it_shows_each_kind_of_difference() {
    let project = Project::new("");
    project.deliver("a.csv", "id,name,price,new\n1,tea,2.5,x\n2,jam,3.5,x\n9,oil,9.5,x\n");
    project.write("rows.csv", "id,name,price,old\r\n2,jam,3.75,\r\n1,tea,2.50,\r\n1,tea,2.50,\r\n");
    let lines = [
        "job: FAILED, with 5 differences from rows.csv; 3 rows from 1 file",
        r#"  - column "old" is missing"#,
        r#"  + column "new" is not expected"#,
        r#"  ~ line 2, from a.csv: price is "3.5", not "3.75""#,
        r#"  - line 4 is missing: {"id":"1","name":"tea","price":"2.50","old":""}"#,
        r#"  + a row from a.csv is not expected: {"id":"9","name":"oil","price":"9.5","new":"x"}"#,
    ];
    assert_eq!(Vec::from_iter(test(&project, "rows.csv", &[]).exits(1).stdout.lines()), lines);
    let report = test(&project, "rows.csv", &["--json", "--ignore", "old,new"]).exits(1).json();
    let cells = json!([{ "column": "price", "expected": "3.75", "found": "3.5" }]);
    assert_eq!(report["differences"][0], json!({ "kind": "changed_row", "line": 2, "file": "a.csv", "cells": cells }));
    assert_eq!([&report["ok"], &report["difference_count"]], [&json!(false), &json!(3)]);
}

#[test]
fn json_lines_are_compared_exactly_but_not_by_their_layout() {
    let project = Project::new("[columns]\nn = 'decimal(30,2)'\ns = 'text'");
    project.deliver("a.csv", "n,s,t\n12345678901234567890.10,17,\n");
    for (row, code) in [
        (r#"{ "s": "\u00317", "t": null, "n": 12345678901234567890.1 }"#, 0),
        (r#"{"n":12345678901234567890.11,"s":"17","t":null}"#, 1),
        (r#"{"n":12345678901234567890.10,"s":17,"t":null}"#, 1),
        (r#"{"n":12345678901234567890.10,"s":"17","t":""}"#, 1),
        (r#"{"n":1e-9223372036854775807,"s":"17","t":null}"#, 1),
        ("", 1),
        ("[1]", 1),
    ] {
        test(project.write("rows.jsonl", row), "rows.jsonl", &[]).exits(code);
    }
}

#[test]
fn a_held_file_or_a_test_of_nothing_fails_and_writes_nothing() {
    let project = Project::new("match = '.*\\.csv'\n[columns]\nid = 'int'");
    test(project.deliver("a.tsv", "id\n1\n"), "rows.csv", &["--update"])
        .exits(1)
        .says("takes no file in in, which has a.tsv");
    test(project.deliver("a.csv", "id\n1\n"), "rows.csv", &[]).exits(1).says("--update writes it");
    test(&project, "rows.txt", &["--update"]).exits(1).says("neither CSV nor JSON Lines");
    project.write("in/rows.csv", "id\n1\n");
    test(&project, "in/rows.csv", &[]).exits(0).says("1 row from 1 file");
    project.deliver("b.csv", format!("id\n{}x\n", "1\n".repeat(5000)));
    test(&project, "rows.csv", &["--update"]).exits(1).says("b.csv is held: line 5002");
    assert!(!project.path("rows.csv").exists());
}

#[test]
fn a_dated_sample_is_taken_at_its_own_date() {
    for (folder, name, path, date) in [
        ("", "a_${date:yyyyMMdd}", "a_19990301", "1999-03-01 00:00"),
        ("", "${date-1d:dd.MM.yy}", "28.02.19", "2019-03-01 00:00"),
        ("", "${date:yyyyMM}", "201903", "2019-03-01 00:00"),
        ("/${date:yyyy}/${date:MM}", "${date:dd}_${date:HHmm}", "2019/03/02_0630", "2019-03-02 06:30"),
        ("/day=${date:yyyy-MM-dd}", "a", "day=2019-03-02/a", "2019-03-02 00:00"),
        ("/${date:yyyy/MM}", "${date-1d:yyyyMMdd}", "2019/03/20190228", "2019-03-01 00:00"),
    ] {
        let project = Project::with_job(&format!(
            "timezone = 'Asia/Tokyo'\nsink.url = 'out'\nsource = {{ url = '/nowhere{folder}', match = '{name}\\.csv' }}\n\
             transform.recipe = \"set-column :at 'at ${{date:yyyy-MM-dd HH:mm}}'\""
        ));
        project.deliver(&format!("{path}.csv"), "id\n1\n");
        assert_eq!(written(&project, &[]), [json!({ "id": 1, "at": format!("at {date}") })], "{path}");
        test(&project, "rows.jsonl", &["--at", &date.replace(' ', "T")]).exits(0);
        test(&project, "rows.jsonl", &["--at", "2020-06-01"]).exits(1).says("takes no file");
    }
}

#[test]
fn a_folder_of_jobs_finds_its_samples() {
    let project = Project::new("");
    project.write("jobs/_t.toml", "source.url = '/in/${s}'\nsink.url = '/out'\ncolumns.s.value = '${s}'");
    for job in ["a", "b", "c"] {
        project.write(&format!("jobs/{job}.toml"), format!("extends = '_t.toml'\nparams.s = '{job}'"));
    }
    project.ingestd(&["test", "."]).exits(1).says("no job was tested");
    project.write("tests/a/input/1.csv", "id\n1\n").write("tests/b/input/1.csv", "id\n2\n");
    project.write("tests/b/expected.csv", "").ingestd(&["test", ".", "--update"]).exits(0);
    assert_eq!(fs::read_to_string(project.path("tests/b/expected.csv")).unwrap(), "id,s\n2,b\n");
    project.ingestd(&["test", "jobs/_t.toml"]).exits(0).says("2 passed, 0 failed, 1 without samples: c");
    project.write("tests/a/input/1.csv", "id\n3\n");
    let reports = json_lines(&project.ingestd(&["test", ".", "--json"]).exits(1).stdout);
    assert_eq!(Value::from_iter(reports.iter().map(|report| report["ok"].clone())), json!([false, true, null]));
    project.ingestd(&["test", "c"]).exits(1).says("there is no folder tests/c/input");
}
