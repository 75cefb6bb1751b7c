//! Which names are one column.

use super::Expect::{Held, Rows, Warns};
use super::{check, check_next, job};
use crate::project::Project;

#[test]
fn a_name_may_change_its_case_form_and_separators() {
    let project = job("");
    check_next(&project, "1.csv", "Order ID,Gr\u{f6}\u{df}e\n1,2\n", &Rows(r#"{"Order ID":1,"Größe":2}"#));
    check_next(&project, "2.csv", "GRO\u{308}\u{df}E,order_id\n4,3\n", &Rows(r#"{"Order ID":3,"Größe":4}"#));
    check_next(&project, "3.jsonl", r#"{"orderId":5,"größe":6}"#, &Rows(r#"{"Order ID":5,"Größe":6}"#));
    check_next(&project, "4.csv", "Größe\n7\n", &Warns(r#"{"Order ID":null,"Größe":7}"#, "\"Order ID\" is missing"));
    check("a.csv", "order-id\n1\n", "[columns]\nid = { from = 'Order ID' }", &Rows(r#"{"id":1}"#));
}

#[test]
fn two_such_names_in_one_file_each_keep_their_own_column() {
    let project = job("");
    check_next(&project, "1.csv", "t,T,a b,a_b\n1,2,3,4\n", &Rows(r#"{"t":1,"T_1":2,"a b":3,"a_b":4}"#));
    check_next(&project, "2.csv", "a_b,T,a b,t\n4,2,3,1\n", &Rows(r#"{"t":1,"T_1":2,"a b":3,"a_b":4}"#));
    check_next(
        &project,
        "3.jsonl",
        r#"{"T":2,"a_b":4}"#,
        &Warns(r#"{"t":null,"T_1":2,"a b":null,"a_b":4}"#, "missing"),
    );

    let project = job("");
    check_next(&project, "1.csv", "t\n1\n", &Rows(r#"{"t":1}"#));
    check_next(&project, "2.csv", "T,t\n2,1\n", &Warns(r#"{"t":1,"T_1":2}"#, "was added"));
    let both = "[columns]\nend = { from = 'T' }\nstart = { from = 't' }";
    check("a.csv", "t,T\n1,2\n", both, &Rows(r#"{"start":1,"end":2}"#));
}

#[test]
fn the_files_of_a_first_load_may_order_such_names_differently() {
    let project = job("");
    project.deliver("1.csv", "t,T\n1,x\n").deliver("2.csv", "T,t\ny,2\n").run().exits(0);
    assert_eq!(project.rows(), [serde_json::json!({"t": 1, "T_1": "x"}), serde_json::json!({"t": 2, "T_1": "y"})]);
}

#[test]
fn keys_that_differ_by_case_are_one_column_only_if_the_job_says_so() {
    let (records, as_one) = ("{\"a\":1}\n{\"A\":2}\n", "[columns]\na = { from = ['a', 'A'] }");
    check("a.jsonl", records, "", &Warns(r#"{"a":1,"A_1":null} {"a":null,"A_1":2}"#, "two columns"));
    check("a.jsonl", records, as_one, &Rows(r#"{"a":1} {"a":2}"#));
    // No piece of this file has both keys.
    let long = |key| format!("{{\"{key}\":\"{}\"}}\n", "x".repeat(400_000));
    check("a.jsonl", [long("a"), long("a"), long("A"), long("A")].concat(), "", &Held("from = [\"a\", \"A\"]"));
}

#[test]
fn a_snapshot_keeps_the_spelling_of_its_columns() {
    let project = Project::with_job(
        "source = { url = 'in', settle = '0s' }\nsink = { url = 'out', format = 'jsonl', mode = 'snapshot' }",
    );
    project.deliver("a.csv", "Order ID,n\n1,2\n").run().exits(0);
    project.deliver("a.csv", "order_id,n\n3,44\n").run().exits(0);
    assert_eq!(project.rows(), [serde_json::json!({"Order ID": 3, "n": 44})]);
}
