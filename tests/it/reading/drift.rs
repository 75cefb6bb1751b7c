//! The schema that a job remembers from run to run, and its bad rows.

use serde_json::json;

use super::Expect::{self, Held, Rows, Warns};
use super::{check_next, job};

#[track_caller]
fn check_runs(read: &str, files: &[(&str, Expect)]) {
    let project = job(read);
    for (number, (content, expect)) in files.iter().enumerate() {
        check_next(&project, &format!("{number}.csv"), content, expect);
    }
}

#[test]
fn columns_may_be_added_moved_left_out_and_widened() {
    check_runs(
        "",
        &[
            ("a,b\n1,\n", Rows(r#"{"a":1,"b":null}"#)),
            ("B, a\nx, 1.5\n", Warns(r#"{"a":1.5,"b":"x"}"#, "changed from int to float")),
            ("c,b\n4,3\n", Warns(r#"{"a":null,"b":"3","c":4}"#, "\"c\" was added")),
            ("a\nsoon\n", Held("does not fit the float column")),
            ("c\n007\n", Held("does not fit the int column")),
            ("p,q\nr,s\n", Held("names none of the job's columns")),
        ],
    );
    check_runs(
        "",
        &[
            ("a\n9007199254740993\n", Rows(r#"{"a":9007199254740993}"#)),
            ("a\n1.5\n", Warns(r#"{"a":1.5}"#, "to decimal(38,1)")),
        ],
    );
}

#[test]
fn date_order_and_decimal_mark_are_remembered() {
    check_runs(
        "",
        &[
            ("d;n\n13/01/2026;1,5\n", Rows(r#"{"d":"2026-01-13","n":1.5}"#)),
            ("d;n\n02/03/2026;1.234\n", Rows(r#"{"d":"2026-03-02","n":1234}"#)),
            ("d;n\n02/13/2026;1\n", Held("in the other order")),
        ],
    );
}

#[test]
fn other_columns_are_dropped_or_held() {
    for (rule, expect) in [("drop", Rows(r#"{"a":2}"#)), ("hold", Held("new column \"b\""))] {
        check_runs(&format!("other_columns = '{rule}'"), &[("a\n1\n", Rows(r#"{"a":1}"#)), ("a,b\n2,3\n", expect)]);
    }
}

#[test]
fn a_reset_lets_the_next_load_decide() {
    let project = job("");
    project.deliver("1.csv", "a\n1\n").run().exits(0);
    project.deliver("2.csv", "a\nx\n").run().exits(1);
    project.ingestd(&["schema", "job.toml", "--reset"]).exits(0);
    project.run().exits(0);
    assert_eq!(project.rows(), [json!({ "a": 1 }), json!({ "a": "x" })]);
}

#[test]
fn every_row_is_written_or_rejected() {
    let file = "a,b\n1,\"x\ny\"\nq,2\n3,4,5\n6,7\n";
    let with_limit = |limit| job(&format!("max_bad_rows = {limit}\n[columns]\na = 'int'"));
    for limit in ["1", "'49%'"] {
        check_next(&with_limit(limit), "a.csv", file, &Held("2 bad rows"));
    }
    for limit in ["2", "'50%'"] {
        let project = with_limit(limit);
        let run = check_next(&project, "a.csv", file, &Warns(r#"{"a":1,"b":"x\ny"} {"a":6,"b":"7"}"#, "2 bad rows"));
        assert_eq!((&run.json()["rows"], &run.json()["rows_rejected"]), (&json!(2), &json!(2)));
        let rejects = project.json_lines("out/_rejects");
        let found: Vec<_> = rejects.iter().map(|reject| json!([reject["line"], reject["record"]])).collect();
        assert_eq!(found, [json!([4, "q,2"]), json!([5, "3,4,5"])]);
        assert!(rejects[0]["file"].as_str().unwrap().ends_with("a.csv"));
        assert!(rejects[1]["reason"].as_str().unwrap().contains("3 fields"));
    }
}

#[test]
fn a_last_file_that_is_held_has_no_say_in_the_types_of_a_first_load() {
    let project = super::job("");
    for number in 10..40 {
        project.deliver(&format!("{number}.csv"), format!("id,n\n{number},1\n"));
    }
    project.deliver("99.csv", "id,n,more\nx,1.5,y\nx,2.5,y\nx,1,y,spare\n");
    assert_eq!(project.run().exits(1).json()["files_loaded"], 30);
    assert_eq!(project.rows()[0], serde_json::json!({ "id": 10, "n": 1 }));
}
