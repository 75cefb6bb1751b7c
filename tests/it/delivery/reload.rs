//! Edits to the config of a running daemon.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::rig::{csv, eventually};
use super::served::Served;
use crate::project::{Project, json_lines};

/// Only a change to its source, or to itself, runs this job.
fn job(source: &str, sink: &str, more: &str) -> String {
    format!(
        "schedule = '24h'\n[sink]\nurl = '{sink}'\nformat = 'jsonl'\n[source]\nurl = '{source}'\nsettle = '0s'\n{more}"
    )
}

fn tagging(tag: &str) -> String {
    job("in", "out", &format!("[transform]\nrecipe = \"set-column :tag '{tag}'\""))
}

/// Delivers a file of one row, and gives that row from the sink.
fn next_row(project: &Project, id: &str) -> Value {
    let find = || project.rows().into_iter().find(|row| row["id"] == id);
    project.deliver(&format!("{id}.csv"), csv(&[id]));
    eventually(|| find().is_some());
    find().unwrap()
}

fn swap_link(project: &Project, link: &str, target: &str) {
    symlink(target, project.path(format!("{link}_tmp"))).unwrap();
    fs::rename(project.path(format!("{link}_tmp")), project.path(link)).unwrap();
}

#[test]
fn an_edit_is_taken_in_and_a_broken_one_leaves_the_last_good_version() {
    let project = Project::with_job(&tagging("one"));
    let daemon = Served::start(&project, ".");
    assert_eq!(next_row(&project, "a")["tag"], "one");
    project.write(".job.toml.swp", tagging("two"));
    fs::rename(project.path(".job.toml.swp"), project.path("job.toml")).unwrap();
    daemon.logs("job job is reloaded", 1);
    daemon.reload();
    assert_eq!(next_row(&project, "b")["tag"], "two");

    project.write("job.toml", tagging("three").replace("settle", "setle"));
    daemon.hears("STATUS=serving 1 job, 1 broken config file");
    assert_eq!(next_row(&project, "c")["tag"], "two");
    project.ingestd(&["status", "."]).says("setle");
    project.write("job.toml", tagging("four"));
    daemon.hears("STATUS=serving 1 job");
    assert_eq!(next_row(&project, "d")["tag"], "four");
    let log = daemon.stop();
    assert_eq!((log.matches("unknown key `setle`").count(), log.matches("is reloaded").count()), (1, 2), "{log}");
}

#[test]
fn recipe_files_tables_and_scripts_are_followed() {
    let project = Project::with_job(&job("in", "out", "[transform]\nrecipe_file = 'more/recipe'"));
    let script = |tag| format!("//! Tags a row.\nrow.tag = \"{tag}\";");
    project.write("more/recipe", "trim :id");
    let daemon = Served::start(&project, ".");
    project.write("more/recipe", "lookup :amount 'tables/names.csv' :code\ntag");
    daemon.hears("STATUS=serving 1 job, 1 broken config file");
    // The daemon has never read these, and watches neither folder.
    project.write("tables/names.csv", "code,name\n1,one\n").write("directives/tag.rhai", script("first"));
    daemon.hears("STATUS=serving 1 job");
    project.write("tables/names.csv", "code,name\n1,uno\n");
    daemon.logs("is reloaded", 2);
    project.write("directives/tag.rhai", script("second"));
    daemon.logs("is reloaded", 3);
    daemon.reload();
    let row = next_row(&project, "a");
    assert_eq!((&row["amount_name"], &row["tag"]), (&json!("uno"), &json!("second")));
}

#[test]
fn jobs_come_and_go_and_a_newcomer_cannot_take_a_name() {
    let project = Project::with_job(&tagging("one"));
    let daemon = Served::start(&project, ".");
    next_row(&project, "a");
    project.write("copy.toml", format!("name = 'job'\n{}", tagging("copy")));
    daemon.logs("another job is named \"job\"", 1);
    assert_eq!(next_row(&project, "b")["tag"], "one");
    fs::remove_file(project.path("job.toml")).unwrap();
    daemon.hears("STATUS=serving 1 job");
    assert_eq!(next_row(&project, "c")["tag"], "copy");
    project.write("other.toml", job("in", "other", ""));
    eventually(|| project.json_lines("other").len() == 3);
    assert_eq!(project.rows().len(), 3);
}

#[test]
fn settings_are_followed_but_for_the_keys_that_need_a_restart() {
    let project = Project::with_job(&tagging("one"));
    let daemon = Served::start(&project, ".");
    project.write("ingestd.toml", "[limits\n");
    daemon.hears("STATUS=serving 1 job, 1 broken config file");
    project.write("ingestd.toml", "spool = 'kept'\nlisten = '127.0.0.1:0'");
    daemon.logs("`listen` keeps its old value; restart", 1);
    daemon.reload();
    project.deliver("bad.csv", "id,amount\na,1\nb,1,extra\n");
    eventually(|| project.path("kept").exists());
    project.write("ingestd.toml", "spool = 'kept'");
    daemon.hears("STATUS=serving 1 job");
}

#[test]
fn a_job_that_is_broken_from_the_start_keeps_only_the_files_that_it_may_need() {
    let project = Project::with_job(&job("in", "out", "after = 'delete'"));
    project.write("apart.toml", job("apart", "out2", "after = 'delete'")).write("apart/b.csv", csv(&["b"]));
    project.write("broken.toml", job("in", "copy", "nonsense = 1")).deliver("a.csv", csv(&["a"]));
    let daemon = Served::start(&project, ".");
    daemon.logs("loaded 1 row", 2);
    assert!(project.path("in/a.csv").exists() && !project.path("apart/b.csv").exists());
    project.write("broken.toml", job("in", "copy", ""));
    eventually(|| project.json_lines("copy").len() == 1);
    next_row(&project, "c");
    eventually(|| !project.path("in/a.csv").exists());
}

#[test]
fn a_kubernetes_swap_changes_neither_paths_nor_urls() {
    let project = Project::with_job("");
    let publish = |version: &str| {
        let recipe = format!("[transform]\nrecipe = \"set-column :tag '{version}'\"");
        project.write(&format!("etc/..{version}/jobs/job.toml"), job("../in", "../../out", &recipe));
        project.write(&format!("etc/..{version}/ingestd.toml"), "");
        swap_link(&project, "etc/..data", &format!("..{version}"));
    };
    publish("one");
    for name in ["jobs", "ingestd.toml"] {
        symlink(format!("..data/{name}"), project.path("etc").join(name)).unwrap();
    }
    symlink("../in", project.path("etc/in")).unwrap();
    let daemon = Served::start(&project, "etc");
    assert_eq!(next_row(&project, "a")["tag"], "one");
    publish("two");
    fs::remove_dir_all(project.path("etc/..one")).unwrap();
    daemon.logs("is reloaded", 1);
    daemon.reload();
    assert_eq!(next_row(&project, "b")["tag"], "two");
    daemon.stop();
    publish("three");
    let files = json_lines(&project.ingestd(&["files", "etc/jobs/job.toml", "--json"]).exits(0).stdout);
    assert!(files.len() == 2 && files.iter().all(|file| file["state"] == "loaded"), "{files:?}");
    assert_eq!(project.rows().len(), 2);
}

#[test]
fn a_source_that_would_move_with_a_link_is_refused() {
    let project = Project::with_job("");
    let release = |version: &str, source: &str| {
        project.write(&format!("{version}/etc/job.toml"), job(source, "../../out", ""));
        symlink(project.path("in"), project.path(format!("{version}/in"))).unwrap();
        swap_link(&project, "current", version);
    };
    release("one", "../in");
    swap_link(&project, "linked", "one/etc");
    project.write("one/etc/inside.toml", job("in", "out", ""));
    project.ingestd(&["check", "linked"]).exits(78).says("inside.toml").says("give an absolute `url`");
    fs::remove_file(project.path("one/etc/inside.toml")).unwrap();
    let daemon = Served::start(&project, "current/etc");
    next_row(&project, "a");
    release("two", "../in");
    daemon.logs("its files would load again", 1);
    next_row(&project, "b");
    assert_eq!(project.rows().len(), 2);
}

#[test]
fn a_template_reaches_all_its_jobs_and_a_broken_or_missing_one_leaves_them_running() {
    let template =
        |tag: &str| job("in", "out", &format!("match = '${{own}}.*'\n[columns]\ntag = {{ value = '{tag}' }}"));
    let extending =
        |own: &str| format!("extends = 'shared/_all.toml'\nparams.own = '{own}'\nsource.url = 'in'\nsink.url = 'out'");
    let project = Project::with_job(&extending("a"));
    project.write("other.toml", extending("b")).write("shared/_all.toml", template("one"));
    let daemon = Served::start(&project, ".");
    let tags = |number: u32| ["a", "b"].map(|own| next_row(&project, &format!("{own}{number}"))["tag"].clone());
    assert_eq!(tags(1), ["one", "one"]);
    project.write("shared/_all.toml", template("two"));
    daemon.logs("is reloaded", 2);
    daemon.reload();
    assert_eq!(tags(2), ["two", "two"]);
    // This leaves the settings' fingerprint as it is, and is an edit all the same.
    project.write("shared/_all.toml", template("two").replace("24h", "12h"));
    daemon.logs("is reloaded", 4);

    project.write("shared/_all.toml", template("three").replace("settle", "setle"));
    daemon.hears("STATUS=serving 2 jobs, 2 broken config files");
    daemon.logs("_all.toml:7: unknown key `setle`", 2);
    assert_eq!(tags(3), ["two", "two"]);
    fs::remove_file(project.path("shared/_all.toml")).unwrap();
    daemon.logs("the template shared/_all.toml cannot be read", 2);
    assert_eq!(tags(4), ["two", "two"]);
    project.write("shared/_all.toml", template("four"));
    daemon.hears("STATUS=serving 2 jobs");
    assert_eq!(tags(5), ["four", "four"]);
    daemon.stop();
    assert_eq!(project.rows().len(), 10);
}
