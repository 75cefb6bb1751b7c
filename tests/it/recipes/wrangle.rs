//! `wrangle`, fed from a pipe.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::project::{Project, Run, json_lines};

fn wrangle(project: &Project, typed: &str) -> Run {
    let mut command = project.command(&["wrangle", "job.toml", "--json"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
    child.wait_with_output().unwrap().into()
}

fn job(project: &Project) -> String {
    std::fs::read_to_string(project.path("job.toml")).unwrap()
}

#[test]
fn shows_each_step_undoes_and_saves_among_the_comments() {
    let project =
        Project::new("# ours\n[transform] # tidy\nrecipe = '''\n// first\ntrim :name\n''' # end\n\n[read] # last\n");
    let before = job(project.deliver("a.csv", "id,name\n1,ada 7\n"));
    let run = wrangle(&project, "uppercase :name\ndrop :id\nundo\nfind-and-replace :name 's/ \\d//'\nsave\n").exits(0);
    let (tables, _) = run.stdout.split_once("saved 3 steps").unwrap();
    let rows: Vec<_> = json_lines(tables).iter().map(|table| table["rows"][0].clone()).collect();
    let with_id = |name| json!({ "id": 1, "name": name });
    assert_eq!(
        rows,
        [with_id("ada 7"), with_id("ADA 7"), json!({ "name": "ADA 7" }), with_id("ADA 7"), with_id("ADA")]
    );
    assert_eq!(job(&project), before.replace(":name\n", ":name\nuppercase :name\nfind-and-replace :name 's/ \\d//'\n"));
    project.run().exits(0);
    assert_eq!(project.rows(), [with_id("ADA")]);
}

#[test]
fn saves_into_a_job_without_a_recipe_and_into_a_recipe_file() {
    let project = Project::new("");
    project.deliver("a.csv", "id,name\n1,\n");
    wrangle(&project, "set-column :q exp:{ \"'''\" }\nsave\nkeep :q\nsave\n").exits(0);
    project.run().exits(0);
    assert_eq!(project.rows(), [json!({ "q": "'''" })]);

    let project = Project::new("[transform]\nrecipe_file = 'r.txt'");
    project.write("r.txt", "trim :name").deliver("a.csv", "id,name\n1,x\n");
    wrangle(&project, "drop :id\nsave\n").exits(0);
    assert_eq!(std::fs::read_to_string(project.path("r.txt")).unwrap(), "trim :name\ndrop :id\n");
}

#[test]
fn a_script_stops_at_a_wrong_step_and_saves_nothing() {
    let project = Project::new("");
    let before = job(project.deliver("a.csv", "id,name\n1,x\n"));
    wrangle(&project, "help hash\ndrp :id\nsave\n").exits(78).says("Example: hash").says("did you mean `drop`?");
    assert_eq!(job(&project), before);
}

#[test]
fn does_not_save_over_a_recipe_that_a_template_shares() {
    let project = Project::new("");
    project.edit_job("[sink]", "extends = '_t.toml'\n[sink]").deliver("a.csv", "name\nada\n");
    project.write("_t.toml", "transform.recipe_file = 'steps'").write("steps", "trim :name\n");
    wrangle(&project, "uppercase :name\nsave\n").says("comes from this template");
    assert_eq!(std::fs::read_to_string(project.path("steps")).unwrap(), "trim :name\n");
}
