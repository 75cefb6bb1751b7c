//! `lookup` and the tables that it reads.

use serde_json::{Value, json};

use crate::project::Project;

fn project(file: &str, table: &str, delivery: &str) -> Project {
    let project = Project::new(&format!("[transform]\nrecipe = \"lookup :store '{file}' :code\""));
    project.write(file, table).deliver("a.csv", delivery);
    project
}

fn towns(table: &str, stores: &[&str]) -> Value {
    let project = project("t.csv", table, &format!("note,store\nx,{}\n", stores.join("\nx,")));
    project.run().exits(0);
    project.rows().iter().map(|row| row["store_town"].clone()).collect()
}

#[test]
fn keys_match_as_text_or_by_value() {
    let table = "Code,town\n007,Bodo\n7,Lund\n7,Lund\n,Nowhere\n";
    assert_eq!(towns(table, &["007", "7", "07", ""]), json!(["Bodo", "Lund", null, null]));
    assert_eq!(towns(table, &["7", "8"]), json!(["Lund", null]));
    assert_eq!(towns("code,town\n1.50,Bodo\n100,Lund\n", &["1.5", "100.0"]), json!(["Bodo", "Lund"]));
    assert_eq!(towns("code,town\n31/03/2026,Bodo\n", &["2026-03-31"]), json!(["Bodo"]));
    assert_eq!(towns("code,town\n", &["7"]), json!([null]));
}

#[test]
fn a_table_of_another_format_keeps_its_types() {
    let project = project("t.jsonl", r#"{"code":7,"staff":12,"open":true}"#, "store\n7\n");
    project.run().exits(0);
    assert_eq!(project.rows(), [json!({"store": 7, "store_staff": 12, "store_open": true})]);
}

#[test]
fn a_number_that_equals_two_keys_is_a_bad_row() {
    project("t.csv", "code,town\n1.1,Bodo\n1.10,Lund\n", "store\n1.1\n").run().exits(1).says("equals several keys");
}

#[test]
fn a_faulty_table_is_a_config_error() {
    for (table, words) in [
        ("code,town\n7,Bodo\n8,Oslo\n7,Lund\n", "rows 2 and 4"),
        ("codes,town\n7,Bodo\n", "did you mean `codes`"),
        ("code,town\n7,Bodo\n8,Oslo\n9,\"Lund\n", "line 4"),
        ("", "empty"),
    ] {
        project("t.csv", table, "store\n7\n").run().exits(78).says("t.csv").says(words);
    }
    Project::new("[transform]\nrecipe = \"lookup :a 'none.csv' :b\"").run().exits(78).says("cannot read");
}
