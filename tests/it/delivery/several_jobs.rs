//! Jobs that share a sink keep their own histories, and a job keeps its history through a new name.

use serde_json::{Value, json};

use super::rig::{Rig, bad_csv, csv, sorted};
use crate::project::{Project, Run, json_lines};
use crate::servers::Server::{self, Local, Postgres, Sqlite};

/// Each job reads the folder of its name. `more` follows the keys of `[source]`.
fn suppliers(jobs: &[(&str, &str)]) -> Project {
    let project = Project::new("");
    std::fs::remove_file(project.path("job.toml")).unwrap();
    for (name, more) in jobs {
        let url = if more.contains("url =") { String::new() } else { format!("url = '{name}'") };
        project.write(
            &format!("{name}.toml"),
            format!("[sink]\nurl = 'out'\nformat = 'jsonl'\n[source]\n{url}\nsettle = '0s'\n{more}"),
        );
    }
    project
}

fn run(project: &Project, job: &str) -> Run {
    project.ingestd(&["run", &format!("{job}.toml"), "--json"])
}

fn column(project: &Project, name: &str) -> Vec<Value> {
    project.rows().iter().map(|row| row[name].clone()).collect()
}

fn totals(project: &Project, job: &str) -> (Value, Value) {
    let status = json_lines(&project.ingestd(&["status", &format!("{job}.toml"), "--json"]).stdout).remove(0);
    (status["files_loaded"].clone(), status["rows"].clone())
}

#[test]
fn one_jobs_date_order_and_decimal_mark_say_nothing_of_anothers() {
    for loses_state in [false, true] {
        let project = suppliers(&[("de", ""), ("us", "")]);
        run(project.write("de/1.csv", "day;price\n25/01/2027;1.234,50\n"), "de").exits(0);
        run(project.write("us/1.csv", "day,price\n03/01/2027,\"1,250\"\n"), "us").exits(1);
        assert_eq!(project.rows().len(), 1);
        run(project.write("us/1.csv", "day,price\n03/01/2027,\"1,250\"\n03/25/2027,2.5\n"), "us").exits(0);
        if loses_state {
            std::fs::remove_dir_all(project.path("state")).unwrap();
        }
        run(project.write("de/2.csv", "day;price\n03/01/2027;1,250\n"), "de").exits(0);
        run(project.write("us/2.csv", "day,price\n04/01/2027,\"2,250\"\n"), "us").exits(0);
        assert_eq!(column(&project, "day"), ["2027-01-25", "2027-03-01", "2027-03-25", "2027-01-03", "2027-04-01"]);
        assert_eq!(column(&project, "price"), [1234.5, 1250.0, 2.5, 1.25, 2250.0]);
    }
}

#[test]
fn identity_and_duplicates_look_only_at_the_jobs_own_files() {
    let keys = "match = 'd(?<day>\\d)(_v\\d)?\\.csv'\nidentity = ['day']\nduplicates = 'skip'";
    let project = suppliers(&[("a", keys), ("b", keys)]);
    run(project.write("a/d1.csv", csv(&["a1"])).write("a/d2.csv", csv(&["same"])), "a").exits(0);
    run(project.write("b/d1.csv", csv(&["b1", "b2"])).write("b/d3.csv", csv(&["same"])), "b").exits(0);
    run(project.write("a/d1_v2.csv", csv(&["a2"])), "a").exits(0);
    let ids = column(&project, "id").iter().map(|id| id.as_str().unwrap().to_owned()).collect();
    assert_eq!(sorted(ids), ["a2", "b1", "b2", "same", "same"]);
    assert_eq!([totals(&project, "a"), totals(&project, "b")], [(json!(2), json!(2)), (json!(2), json!(3))]);
}

#[test]
fn a_second_job_on_the_same_files_is_refused_until_it_has_an_id() {
    let second = "url = 'in'\n[transform]\nrecipe = \"set-column :amount exp:{ 2 }\"";
    let project = suppliers(&[("a", "url = 'in'\nafter = 'delete'"), ("b", second)]);
    run(project.deliver("x.csv", csv(&["x"])), "a").exits(0);
    run(&project, "b").exits(1).says("job a takes x.csv into the same sink").says("[source] id");
    project.write(
        "b.toml",
        std::fs::read_to_string(project.path("b.toml")).unwrap().replace("url = 'in'", "url = 'in'\nid = 'b'"),
    );
    run(&project, "b").exits(0);
    run(&project, "a").exits(0);
    assert_eq!((column(&project, "amount"), project.path("in/x.csv").exists()), (vec![json!(1), json!(2)], false));
}

#[test]
fn jobs_share_the_sinks_columns_and_not_their_inputs() {
    let project = suppliers(&[
        ("a", "[transform]\nrecipe = 'drop :secret'"),
        ("b", ""),
        ("c", "[transform]\nrecipe = 'trim :id'"),
    ]);
    let files =
        [("a", "id,price,secret\na,1.5,x\n"), ("b", "id,price,colour\nb,2,red\n"), ("c", "id,price,secret2\nc,3,y\n")];
    for round in ["1", "2"] {
        for (job, text) in files {
            let report = run(project.write(&format!("{job}/{round}.csv"), text), job).exits(0).json();
            assert_eq!(report["drift"], json!([]), "{job}");
        }
    }
    assert!(
        project.rows().iter().all(|row| row.get("secret").is_none() && row["price"].is_f64()),
        "{:?}",
        project.rows()
    );
}

fn renames(sink: Server, loses_ledger: bool) {
    let keys = "match = 'd(?<day>\\d)(_v\\d)?\\.csv'\nidentity = ['day']\n[read]\nmax_bad_rows = 1";
    let rig = Rig::new(Local, sink, keys, "");
    rig.source.write("d1.csv", bad_csv(&["a"]));
    rig.source.write("d2.csv", bad_csv(&["held"]) + "bad,2,extra\n");
    rig.loads(1, &["a"]);
    rig.source.remove("d2.csv");
    if loses_ledger {
        std::fs::remove_file(rig.path("state/ledger.sqlite")).unwrap();
    }
    rig.write("job.toml", format!("name = 'renamed'\n{}", std::fs::read_to_string(rig.path("job.toml")).unwrap()));
    if !loses_ledger {
        assert_eq!((rig.list("versions").len(), totals(&rig, "job")), (1, (json!(1), json!(1))));
    }
    rig.put("d1_v2.csv", &["b"]).loads(0, &["b"]);
    assert_eq!(rig.states(), ["d1.csv: replaced", "d1_v2.csv: loaded", "d2.csv: kept"]);
    rig.edit_job("max_bad_rows = 1", "max_bad_rows = 2");
    rig.does(&["replay", "--version", "1"], 0, &["b", "held"]);
    assert_eq!(totals(&rig, "job"), (json!(2), json!(2)));
}

#[test]
fn a_renamed_job_keeps_its_deliveries_and_its_spool() {
    for (sink, loses_ledger) in [(Local, false), (Local, true), (Sqlite, false)] {
        renames(sink, loses_ledger);
    }
}

#[test]
#[ignore = "needs the test servers"]
fn a_renamed_job_keeps_its_spool_in_a_shared_ledger() {
    let (project, database) = (Project::new(""), Postgres.database());
    let state = format!("[state]\n{}schema = 't{:016x}'", database.toml(), fastrand::u64(..));
    project.write("ingestd.toml", state).deliver("a.csv", csv(&["a"])).deliver("b.csv", bad_csv(&["b"]));
    let ask = |verb| {
        let mut command = std::process::Command::new(crate::project::binary());
        command.current_dir(project.path("")).env("XDG_STATE_HOME", project.path("node"));
        Run::from(command.args([verb, "job.toml", "--json"]).output().unwrap())
    };
    ask("run").exits(1);
    project.edit_job("[sink]", "name = 'renamed'\n[sink]").deliver("b.csv", csv(&["c"]));
    ask("run").exits(0).says("going on from job job");
    assert_eq!((column(&project, "id"), json_lines(&ask("versions").stdout).len()), (vec![json!("a"), json!("c")], 1));
}

#[test]
fn a_rename_that_crashes_loses_no_copy() {
    for point in 1.. {
        let rig = Rig::local("");
        ["a", "b"].iter().for_each(|id| rig.source.write(&format!("{id}.csv"), bad_csv(&[id])));
        rig.loads(1, &[]);
        ["a.csv", "b.csv"].iter().for_each(|name| rig.source.remove(name));
        rig.edit_job("[sink]", "name = 'renamed'\n[sink]");
        let has_crashed = rig.crash_at(point).is_some();
        rig.loads(0, &[]);
        rig.edit_job("settle = '0s'", "settle = '0s'\n[read]\nmax_bad_rows = 1");
        rig.does(&["replay", "--version", "2"], 0, &["b"]);
        rig.does(&["replay", "--version", "1"], 0, &["b", "a"]);
        if !has_crashed {
            return assert!(point > 4);
        }
    }
}

#[test]
fn a_job_that_takes_other_files_of_the_folder_is_no_rename() {
    let project = suppliers(&[("a", "url = 'in'\nmatch = 'a.*'")]);
    run(project.deliver("a1.csv", "day\n25/01/2027\n"), "a").exits(0);
    std::fs::rename(project.path("a.toml"), project.path("b.toml")).unwrap();
    project.write("b.toml", std::fs::read_to_string(project.path("b.toml")).unwrap().replace("'a.*'", "'b.*'"));
    run(project.deliver("b1.csv", "day\n03/01/2027\n"), "b").exits(1);
    assert_eq!(column(&project, "day"), ["2027-01-25"]);
}

#[test]
fn after_leaves_a_file_that_another_jobs_sink_has_lost() {
    let rig = Rig::local("after = 'delete'");
    rig.write(
        "other.toml",
        format!("sink.url = 'out'\nsink.format = 'jsonl'\n[source]\nurl = '{}'\nsettle = '0s'", rig.source.folder.url),
    );
    run(rig.put("x.csv", &["a"]), "other").exits(0);
    std::fs::remove_dir_all(rig.path("out")).unwrap();
    rig.loads(0, &["a"]);
    run(&rig, "other").exits(0);
    assert_eq!(rig.rows().len(), 1);
    rig.loads(0, &["a"]);
    assert!(rig.source.paths().is_empty());
}

#[test]
fn a_job_that_was_copied_before_it_was_removed_still_knows_what_was_skipped() {
    let rig = Rig::local("");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.put("b.csv", &["b"]).does(&["skip", "b.csv"], 0, &["a"]);
    std::fs::copy(rig.path("job.toml"), rig.path("new.toml")).unwrap();
    run(&rig, "new").exits(1).says("job job takes a.csv");
    std::fs::remove_file(rig.path("job.toml")).unwrap();
    run(&rig, "new").exits(0);
    assert_eq!(rig.sink.ids(), ["a"]);
}

#[test]
fn a_ledger_that_did_not_tell_jobs_apart_learns_their_deliveries_from_the_records() {
    let keys = "match = 'd(?<day>\\d)(_v\\d)?\\.csv'\nidentity = ['day']";
    let project = suppliers(&[("a", keys), ("b", keys)]);
    for (job, name, ids) in [("a", "d1", &["a1"][..]), ("b", "d1", &["b1", "b2"]), ("a", "d2", &["a2"])] {
        run(project.write(&format!("{job}/{name}.csv"), csv(ids)), job).exits(0);
    }
    // As the migration leaves it.
    let forget = "UPDATE deliveries SET job = 0;
        UPDATE jobs SET last_load = 0, memory = NULL, greatest_url = NULL, files = 3, rows = 4";
    rusqlite::Connection::open(project.path("state/ledger.sqlite")).unwrap().execute_batch(forget).unwrap();
    run(project.write("b/d1_v2.csv", csv(&["b3"])), "b").exits(0);
    assert_eq!(column(&project, "id"), ["a1", "b3", "a2"]);
    assert_eq!([totals(&project, "a"), totals(&project, "b")], [(json!(2), json!(2)), (json!(1), json!(1))]);
}

#[test]
fn a_recipes_output_takes_the_wider_types_of_the_sink() {
    let project = suppliers(&[("a", ""), ("b", "[transform]\nrecipe = 'rename :Betrag :amount'")]);
    run(project.write("a/1.csv", "sku,amount,at\nA7,1.5,2027-01-01 10:00:00\n"), "a").exits(0);
    let report = run(project.write("b/1.csv", "sku,Betrag,at\n7,7,2027-01-02\n"), "b").exits(0).json();
    assert_eq!(project.rows()[1], json!({"sku": "7", "amount": 7.0, "at": "2027-01-02T00:00:00"}));
    assert_eq!(report["drift"], json!([]));

    let project = suppliers(&[("a", ""), ("b", "[transform]\nrecipe = 'rename :Betrag :amount'")]);
    run(project.write("a/1.csv", "amount\n7\n"), "a").exits(0);
    run(project.write("b/1.csv", "Betrag\n1.5\n"), "b").exits(0).says("\"amount\" changed from int to float");
}

#[test]
fn a_job_that_takes_over_another_suppliers_files_trusts_neither_spelling() {
    let project = suppliers(&[("us", "url = 'in'\nmatch = 'us.*'"), ("de", "url = 'in'\nmatch = 'de.*'")]);
    run(project.deliver("us1.csv", "day\n01/25/2027\n"), "us").exits(0);
    run(project.deliver("de1.csv", "day\n25/01/2027\n"), "de").exits(0);
    std::fs::remove_file(project.path("de.toml")).unwrap();
    project.write("us.toml", std::fs::read_to_string(project.path("us.toml")).unwrap().replace("'us.*'", "'.*'"));
    run(project.deliver("us2.csv", "day\n03/01/2027\n"), "us").exits(1).says("date_format");
    assert_eq!(project.rows().len(), 2);
}

#[test]
fn a_correction_is_held_if_a_new_name_and_match_hide_whose_it_is() {
    let keys = |prefix| format!("match = '{prefix}(?<day>\\d).*'\nidentity = ['day']");
    let rig = Rig::local(&keys(""));
    rig.source.write("2.csv", bad_csv(&["held"]));
    rig.put("1.csv", &["old"]).loads(1, &["old"]);
    rig.configure(&keys("s"), "");
    rig.edit_job("[sink]", "name = 'renamed'\n[sink]");
    rig.put("s1.csv", &["new"]).loads(1, &["old"]).says("job job, which is gone").says("held copy of 2.csv");
    rig.does(&["unload", "1.csv"], 0, &[]);
    rig.does(&["reload", "s1.csv"], 0, &["new"]);
}

#[test]
fn a_job_whose_file_is_broken_or_in_another_folder_has_not_been_renamed() {
    let rig = Rig::local("");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    let text = std::fs::read_to_string(rig.path("job.toml")).unwrap();
    run(rig.write("elsewhere/new.toml", &text), "elsewhere/new").exits(1).says("job job takes a.csv");
    rig.write("job.toml", format!("{text}junk"));
    run(rig.write("new.toml", &text), "new").exits(1).says("job.toml is broken");
}

#[test]
fn another_jobs_rename_holds_no_file_of_the_same_identity() {
    let keys = |side| format!("url = 'in'\nmatch = '{side}(?<day>\\d).csv'\nidentity = ['day']");
    let project = suppliers(&[("a", &keys("a")), ("b", &keys("b"))]);
    run(project.deliver("a1.csv", csv(&["a"])), "a").exits(0);
    std::fs::rename(project.path("a.toml"), project.path("c.toml")).unwrap();
    run(project.deliver("b1.csv", csv(&["b"])), "b").exits(0);
    assert_eq!(column(&project, "id"), ["a", "b"]);
}

fn run_for(project: &Project, supplier: &str) -> Run {
    project.ingestd(&["run", "job.toml", "--param", &format!("supplier={supplier}")])
}

#[test]
fn a_file_replaces_none_that_other_parameters_have_selected() {
    let project = Project::new("match = '${supplier}_d(?<day>\\d)(_v\\d)?\\.csv'\nidentity = ['day']");
    let ids = || sorted(column(&project, "id").iter().map(|id| id.as_str().unwrap().to_owned()).collect());
    run_for(project.deliver("a_d1.csv", csv(&["a1"])), "a").exits(0);
    run_for(project.deliver("b_d1.csv", csv(&["b1"])), "b").exits(0);
    assert_eq!(ids(), ["a1", "b1"]);
    run_for(project.deliver("a_d1_v2.csv", csv(&["a2"])), "a").exits(0);
    assert_eq!(ids(), ["a2", "b1"]);
}

#[test]
fn a_date_order_is_not_taken_from_files_of_other_parameters() {
    let project = Project::new("match = '${supplier}_\\d\\.csv'");
    run_for(project.deliver("de_1.csv", "day,n\n25/01/2027,1\n"), "de").exits(0);
    run_for(project.deliver("de_2.csv", "day,n\n02/01/2027,1\n"), "de").exits(0);
    run_for(project.deliver("us_1.csv", "day,n\n03/01/2027,1\n"), "us").exits(1).says("date_format");
    run_for(project.deliver("us_1.csv", "day,n\n03/01/2027,1\n03/25/2027,1\n"), "us").exits(0);
    assert_eq!(column(&project, "day"), ["2027-01-25", "2027-01-02", "2027-03-01", "2027-03-25"]);
}

#[test]
fn check_finds_jobs_that_share_a_file_and_passes_those_that_do_not() {
    for (first, second, offline, connected) in [
        ("", "", 78, 78),
        ("", "match = 'x.*'", 78, 78),
        ("match = 'x.*'", "match = 'x.*'", 78, 78),
        ("match = 'x.*'", "match = '.*csv'", 0, 78),
        ("match = 'x.*'", "match = 'y.*'", 0, 0),
        ("", "id = 'b'", 0, 0),
        ("", "recursive = true\nmatch = 'sub/.*'", 0, 0),
    ] {
        let project = suppliers(&[("a", &format!("url = 'in'\n{first}")), ("b", &format!("url = 'in'\n{second}"))]);
        project.deliver("x.csv", csv(&["x"]));
        project.ingestd(&["check", "."]).exits(offline);
        let checked = project.ingestd(&["check", ".", "--connect"]).exits(connected);
        assert_eq!(checked.stderr.contains("into the same sink"), connected == 78, "{second}");
        run(&project, "a").exits(0);
        run(&project, "b").exits(i32::from(connected == 78));
    }
}
