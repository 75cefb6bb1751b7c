//! A job that hides values keeps them out of its messages, its ledger and its sink.

use std::path::Path;

use super::project;
use crate::project::Project;

const MARKER: &str = "Zq7secret";

fn has_marker(path: &Path) -> bool {
    match std::fs::read_dir(path) {
        Ok(folder) => {
            folder.map(|entry| entry.unwrap().path()).any(|path| !path.ends_with("spool") && has_marker(&path))
        }
        Err(_) => std::fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(MARKER)),
    }
}

#[track_caller]
fn check_is_silent(project: &Project, words: &str) {
    let run = project.run().says(words);
    let others = ["files", "status", "history"].map(|command| project.ingestd(&[command, "job.toml", "--json"]));
    for run in others.iter().chain([&run]) {
        assert!(!run.stdout.contains(MARKER) && !run.stderr.contains(MARKER), "{}{}", run.stdout, run.stderr);
    }
    assert!(!has_marker(&project.path("state")) && !has_marker(&project.path("out")), "{words}");
}

#[test]
fn no_kind_of_fault_shows_a_value() {
    let csv = "id,n\n1,1\n2,@\n";
    for (more, step, name, file, words) in [
        ("[columns]\nn = 'int'", "", "a.csv", csv, "line 3: a value does not fit the int column"),
        ("trailer = 'END'", "", "a.csv", csv, "does not match [read] trailer"),
        ("", "", "a.csv", "Error: @ not found\n", "is a message, not data"),
        ("", "", "a.csv", "ann,@#example.com\nbob,b#example.com\ncy,c#example.com\n", "header = false"),
        ("", "", "a.jsonl", "{\"id\":1}\n{\"id\":@}\n", "line 2: the JSON is not valid"),
        ("", "", "a.json", "[{\"id\":1},\n{\"id\":@}]", "line 2: the JSON is not valid"),
        ("", "set-type :n int", "a.csv", csv, "line 3: `set-type :n int`"),
        ("", "set-column :m exp:{ n * 2 }", "a.csv", csv, "line 3: `set-column"),
        ("", "parse-as-json :n", "a.csv", csv, "line 3: `parse-as-json :n`"),
        ("", "parse-as-simple-date :n 'y'", "a.csv", csv, "`parse-as-simple-date"),
        (
            "",
            "set-column :n exp:{ id == 1 ? id : n }\ngroup-by :one min(:n)",
            "a.csv",
            "id,one,n\n1,1,x\n2,1,@\n",
            "`group-by",
        ),
        ("", "refuse :n", "a.csv", "id,n\n1,@\n", "refuse.rhai, line 3"),
    ] {
        for limit in [0, 5] {
            let project = project(&format!("[read]\nmax_bad_rows = {limit}\n{more}"), &format!("{step}\ndrop :ghost"));
            project.write("directives/refuse.rhai", "//! Refuses.\n//! argument name: column\nthrow row[name];\n");
            project.deliver(name, file.replace('@', MARKER).replace('#', "@"));
            check_is_silent(&project, words);
            if limit == 0 {
                project.ingestd(&["profile", "job.toml"]).says(MARKER);
            }
        }
    }
}

#[test]
fn every_way_to_hide_a_column_keeps_the_rejects_out_of_the_sink() {
    let file = format!("id,secret\nx,{MARKER}\n2,y\n");
    let read = "[read]\nmax_bad_rows = 1\n[columns]\nid = 'int'";
    let selects = Project::new(&read.replace("[columns]", "other_columns = 'drop'\n[columns]"));
    for project in
        ["drop :secret", "keep :id", "blank :secret"].map(|step| project(read, step)).iter().chain([&selects])
    {
        project.write("directives/blank.rhai", "//! Blanks.\n//! argument name: column\nrow[name] = ();\n");
        check_is_silent(project.deliver("a.csv", &file), "rejected 1 bad row");
        assert!(has_marker(&project.path("state/spool/rejects")));
    }
    let open = project(read, "trim :secret");
    open.deliver("a.csv", &file).run().exits(0).says("\"x\" does not fit");
    assert!(has_marker(&open.path("out/_rejects")));
}

#[test]
fn a_row_that_a_table_cannot_hold_is_named_without_its_value() {
    let job = "[source]\nurl = 'in'\nsettle = '0s'\n[sink]\nurl = 'sqlite:out/db'\ntable = 't'\n[transform]\nrecipe = 'drop :x'";
    let project = Project::with_job(job);
    project.write("out/empty", "");
    rusqlite::Connection::open(project.path("out/db")).unwrap().execute("CREATE TABLE t (n INTEGER)", []).unwrap();
    check_is_silent(project.deliver("a.csv", format!("x,n\na,1\nb,{MARKER}\n")), "cannot hold a value");
}
