//! A CSV sink that people open in a spreadsheet.

use crate::project::Project;

fn project(keys: &str) -> Project {
    Project::with_job(&format!("[source]\nurl = 'in'\nsettle = '0s'\n[sink]\nurl = 'out'\n{keys}"))
}

fn output(project: &Project, name: &str) -> String {
    std::fs::read_to_string(project.path("out").join(name)).unwrap()
}

#[test]
fn text_is_no_formula_and_rows_are_replaced_under_either_setting() {
    let project = project("format = 'csv'\nfor_spreadsheets = true");
    let part = || output(&project, "part-0000000001.csv");
    project.edit_job("[sink]", "on_change = 'replace'\n[sink]");
    project.deliver("a.csv", "=name,n\n\"=SUM(1,2)\",-5\n'@home,-1\n").deliver("b.csv", "=name,n\n+49 30,1\n");
    project.deliver("c.csv", "=name,n\n-7,2\n").run().exits(0);
    let escaped = "\u{feff}'=name,n\n\"'=SUM(1,2)\",-5\n''@home,-1\n";
    assert_eq!(part(), format!("{escaped}'+49 30,1\n-7,2\n"));

    project.deliver("b.csv", "=name,n\n-A1,3\n").run().exits(0);
    assert_eq!(part(), format!("{escaped}'-A1,3\n-7,2\n"));

    project.edit_job("= true", "= false").deliver("b.csv", "=name,n\n@b,44\n").run().exits(0);
    assert_eq!(part(), "=name,n\n\"=SUM(1,2)\",-5\n'@home,-1\n@b,44\n-7,2\n");

    project.edit_job("= false", "= true").ingestd(&["unload", "job.toml", "c.csv"]).exits(0);
    assert_eq!(part(), format!("{escaped}'@b,44\n"));
}

#[test]
fn a_snapshot_is_written_again_when_the_setting_changes() {
    let project = project("format = 'csv'\nmode = 'snapshot'");
    project.deliver("a.csv", "name,n\n=1,-2\n").run().exits(0);
    assert_eq!(output(&project, "snapshot.csv"), "name,n\n=1,-2\n");
    project.edit_job("mode", "for_spreadsheets = true\nmode").run().exits(0);
    assert_eq!(output(&project, "snapshot.csv"), "\u{feff}name,n\n'=1,-2\n");
}

#[test]
fn each_partition_is_escaped() {
    let project = project("format = 'csv'\nfor_spreadsheets = true\npartition_by = 'n'");
    project.deliver("a.csv", "name,n\n=a,1\n=b,2\n").run().exits(0);
    assert_eq!(output(&project, "n=2/part-0000000001.csv"), "\u{feff}name\n'=b\n");
}

#[test]
fn other_formats_refuse_the_setting() {
    for format in ["", "format = 'xlsx'", "format = 'jsonl'"] {
        let project = project(&format!("for_spreadsheets = true\n{format}"));
        project.ingestd(&["check", "job.toml"]).exits(78).says("this is for CSV files");
    }
}
