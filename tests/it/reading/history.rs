//! Columns that go missing or change their name between a job's files.

use serde_json::json;

use super::fixtures::zip;
use super::job;
use crate::project::Project;

const BEFORE: &str = "id,amount,town\n1,5,Oslo\n";
const RENAMED: &str = "id,total,town\n2,6,Rome\n";

fn loaded(read: &str) -> Project {
    let project = job(read);
    project.deliver("1.csv", BEFORE).run().exits(0);
    project
}

#[test]
fn a_column_that_goes_missing_is_drift_once() {
    let project = loaded("");
    let drift = |name, file| project.deliver(name, file).run().exits(0).json()["drift"].clone();
    assert_eq!(
        drift("2.csv", "id,town\n2,Rome\n"),
        json!(["column \"amount\" is missing, though the earlier files had it"])
    );
    assert_eq!(
        [drift("3.csv", "id,town\n3,Bern\n"), drift("4.csv", "id,amount,town\n4,1,Graz\n")],
        [json!([]), json!([])]
    );
    // Not all earlier files had it.
    project.deliver("5.csv", RENAMED).run().exits(0);
}

#[test]
fn a_new_name_in_the_place_of_a_missing_one_holds_the_file_until_the_advice_is_followed() {
    for (file, advice, amount) in [
        (RENAMED, "from", json!(6)),
        (RENAMED, "optional", json!(null)),
        ("id,tax,amount_eur,town\n2,1,6,Rome\n", "from", json!(6)),
        ("Amount EUR,id,town\n6,2,Rome\n", "from", json!(6)),
    ] {
        let project = loaded("");
        let run = project.deliver("2.csv", file).run().exits(1).says("in its place");
        let run = project.follow_advice(&run, advice).run().exits(0);
        assert_eq!(project.rows()[1]["amount"], amount);
        assert_eq!(run.stderr.contains("is missing"), advice == "optional");
        project.deliver("3.csv", "id,amount,town\n3,7,Bern\n").run().exits(0);
    }
}

#[test]
fn earlier_files_of_the_same_load_members_and_snapshots_count() {
    let project = job("");
    assert_eq!(project.deliver("1.csv", BEFORE).deliver("2.csv", RENAMED).run().exits(1).json()["files_loaded"], 1);
    let archive = zip(&[("a.csv", BEFORE.as_bytes()), ("b.csv", RENAMED.as_bytes())]);
    job("").deliver("1.zip", archive).run().exits(1).says("b.csv: it lacks the column");

    let snapshot = job("");
    snapshot.edit_job("[sink]", "[sink]\nmode = 'snapshot'").deliver("1.csv", BEFORE).run().exits(0);
    let run = snapshot.deliver("1.csv", RENAMED).run().exits(1);
    snapshot.follow_advice(&run, "from").run().exits(0);
    assert_eq!(snapshot.rows(), [json!({ "id": 2, "amount": 6, "town": "Rome" })]);
}

#[test]
fn other_changes_of_the_columns_hold_nothing() {
    for (read, name, file) in [
        ("", "2.csv", "id,town,note\n2,Rome,x\n"),
        ("", "2.csv", "TOWN,Amount,id,note\nRome,6,2,x\n"),
        ("", "2.jsonl", r#"{"id":2,"total":6,"town":"Rome"}"#),
        ("[columns]\namount = { optional = true }", "2.csv", RENAMED),
        ("[columns]\ntotal = { optional = true }", "2.csv", RENAMED),
        ("other_columns = 'drop'\n[columns]\nid = 'int'", "2.csv", RENAMED),
    ] {
        loaded(read).deliver(name, file).run().exits(0);
    }
    let edited = loaded("[columns]\nsum = { from = 'amount' }");
    edited.edit_job("sum = { from = 'amount' }", "value = { from = 'amount' }");
    assert!(!edited.deliver("2.csv", "id,amount,town\n2,6,Rome\n").run().exits(0).stderr.contains("is missing"));
    edited.edit_job("'amount'", "'total'").deliver("3.csv", RENAMED).run().exits(0);
}

#[test]
fn each_job_of_a_sink_has_its_own_history_and_keeps_it_under_a_new_name() {
    let project = job("");
    let text = std::fs::read_to_string(project.path("job.toml")).unwrap();
    let matching = |pattern| text.replace("[read]", &format!("match = '{pattern}'\n[read]"));
    let run = |name| project.ingestd(&["run", name]);
    project.write("a.toml", matching("a.*")).write("b.toml", matching("b.*"));
    project.deliver("a1.csv", BEFORE).deliver("b1.csv", RENAMED);
    for name in ["a.toml", "b.toml"] {
        assert!(!run(name).exits(0).stderr.contains("is missing"));
    }
    std::fs::rename(project.path("a.toml"), project.path("c.toml")).unwrap();
    project.deliver("a2.csv", "id,total,town\n3,7,Bern\n");
    run("c.toml").exits(1).says("in its place");
}

#[test]
fn a_record_without_a_history_gives_one_by_its_columns() {
    let project = job("");
    project.edit_job("[read]", "match = '(?<day>.).csv'\n[read]").deliver("1.csv", BEFORE).run().exits(0);
    let path = "out/_loads/0000000001.json";
    let mut record: serde_json::Value = serde_json::from_slice(&std::fs::read(project.path(path)).unwrap()).unwrap();
    record["memory"].as_object_mut().unwrap().remove("history").unwrap();
    project.write(path, record.to_string());
    std::fs::remove_dir_all(project.path("state")).unwrap();
    project.deliver("2.csv", RENAMED).deliver("3.csv", "id,amount,town,note\n3,7,Bern,x\n");
    let report = project.run().exits(1).json();
    assert_eq!([&report["files_loaded"], &report["drift"]], [&json!(1), &json!(["column \"note\" was added (text)"])]);
}

#[test]
fn a_trailer_group_that_would_verify_nothing_is_refused() {
    for (group, code) in [("?<count>", 78), ("?<sum_>", 78), ("?<sum_amount>", 0), ("?<rows>", 0), ("", 0)] {
        job(&format!("trailer = 'END ({group}\\d+)'")).ingestd(&["check", "job.toml"]).exits(code);
    }
}
