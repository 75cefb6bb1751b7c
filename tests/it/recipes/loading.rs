//! Recipes in a job: types, rejects, memory from load to load, and steps that look across rows.

use serde_json::{Value, json};

use super::{column, project};
use crate::project::Project;

#[test]
fn a_reject_has_its_file_line_directive_and_message_and_filtered_rows_are_counted() {
    let recipe = "filter-row exp:{ id == 1 }\nsend-to-error exp:{ n < 0 } negative 'below zero'\nset-type :code int";
    let project = project("[read]\nmax_bad_rows = 2", recipe);
    project.deliver("a.csv", "id,n,code\n1,1,x\n2,1,2,spare\n3,-1,3\n4,1,four\n5,1,5\n");
    let report = project.run().exits(0).says("rejected 2 bad rows").json();
    let counts = ["rows", "rows_rejected", "rows_filtered", "counters"].map(|key| report[key].clone());
    assert_eq!(counts, [json!(1), json!(3), json!(1), json!({ "negative": 1 })]);
    let rejects = project.json_lines("out/_rejects");
    let seen: Vec<_> =
        rejects.iter().map(|reject| json!([reject["line"], reject["directive"], reject["record"]])).collect();
    let sent = "send-to-error exp:{ n < 0 } negative 'below zero'";
    assert_eq!(
        seen,
        [json!([3, null, "2,1,2,spare"]), json!([4, sent, "3,-1,3"]), json!([5, "set-type :code int", "4,1,four"])]
    );
    assert_eq!(rejects[1]["reason"], "below zero");
    assert!(rejects[1]["file"].as_str().unwrap().ends_with("/a.csv"));
}

#[test]
fn what_a_recipe_hashes_does_not_show_in_the_sinks_rejects() {
    let project = project("", "hash :email 'SHA-256' true\nsend-to-error exp:{ n < 0 } 'below zero'");
    project.deliver("a.csv", "email,n\nann@example.com,-1\nbob@example.com,1\n");
    let report = project.run().exits(0).json();
    let rejects = report["outputs"][1].as_str().unwrap();
    assert!(rejects.contains("/spool/rejects/") && !project.path("out/_rejects").exists(), "{rejects}");
    assert!(std::fs::read_to_string(rejects).unwrap().contains("ann@example.com"));
}

#[test]
fn fields_of_nested_records_become_columns() {
    let recipe =
        "parse-as-json :user 2\nparse-timestamp :ts 'milliseconds'\nset-column :day exp:{ datetime:GetDate(ts) }";
    let project = project("", recipe);
    project.deliver("a.jsonl", r#"{"ts":1772323200000,"user":{"email":"e","geo":{"city":"Oslo"}}}"#);
    project.run().exits(0);
    let found = ["user", "user_email", "user_geo_city", "day"].map(|name| column(&project, name)[0].clone());
    assert_eq!(found, [json!(null), json!("e"), json!("Oslo"), json!("2026-03-01")]);
}

#[test]
fn bad_rows_and_fail_hold_the_file_until_the_recipe_changes() {
    for (recipe, reason) in
        [("set-type :n int", "line 3: `set-type :n int`"), ("fail exp:{ n == 'x' }", "line 3: `fail")]
    {
        let project = project("", recipe);
        project.deliver("a.csv", "id,n\n1,1\n2,x\n").deliver("b.csv", "id,n\n3,3\n");
        project.run().exits(1).says(reason);
        assert_eq!(column(&project, "id"), json!([3]));
        let job = std::fs::read_to_string(project.path("job.toml")).unwrap();
        project.write("job.toml", job.replace(recipe, "find-and-replace :n 's/x/0/'\nset-type :n int")).run().exits(0);
        assert_eq!(column(&project, "id"), json!([3, 1, 2]));
    }
}

#[test]
fn a_semicolon_in_a_condition_starts_no_remedy() {
    let project = project("", "fail exp:{ n != 'a; b' }");
    project.deliver("a.csv", "id,n\n1,x\n").run().exits(1);
    let status = project.ingestd(&["status", "job.toml", "--json"]).json();
    let cause = &status["causes"][0];
    assert!(cause["cause"].as_str().is_some_and(|cause| cause.contains("`n != 'a; b'` is true")), "{status}");
}

#[test]
fn a_column_that_is_handled_as_text_keeps_its_spelling_and_others_are_inferred() {
    let recipe = "cleanse-column-names\nsplit-to-columns :unit_price '\\.'\nparse-as-simple-date :day 'yyyy-dd-MM'\n\
        set-column :area exp:{ zip.substring(0, 2) }\nset-column :more exp:{ n + 1 }\nfill-null-or-empty :m '0'";
    let project = project("", recipe);
    project
        .deliver("a.csv", "Unit Price,Day,zip,n,m\n1.10,2026-01-02,10115,4,\n2.5,2026-03-04,20095,5,7\n")
        .run()
        .exits(0);
    let expected = json!({ "unit_price": "1.10", "day": "2026-02-01T00:00:00Z", "zip": "10115", "n": 4, "m": 0,
        "unit_price_1": "1", "unit_price_2": "10", "area": "10", "more": 5 });
    assert_eq!(project.rows()[0], expected);
}

#[test]
fn the_last_row_of_a_large_file_can_add_a_column_and_change_a_type() {
    let project =
        project("", "split-to-columns :tags '-'\ncopy :tags_3 :third\nset-column :n exp:{ id < 150000 ? id : 'many' }");
    let rows: String = (1..150_000).map(|id| format!("{id},a-b\n")).collect();
    project.deliver("a.csv", format!("id,tags\n{rows}150000,a-b-c\n")).run().exits(0);
    let rows = project.rows();
    assert_eq!(rows.len(), 150_000);
    assert_eq!(
        rows[0],
        json!({ "id": 1, "tags": "a-b", "tags_1": "a", "tags_2": "b", "tags_3": null, "third": null, "n": "1" })
    );
    assert_eq!(rows[149_999]["third"], "c");

    // The job remembers both, so that a later file gives what it would have given in the same load.
    project.deliver("b.csv", "id,tags\n7,x\n").run().exits(0);
    let expected =
        json!({ "id": 7, "tags": "x", "tags_1": "x", "tags_2": null, "tags_3": null, "third": null, "n": "7" });
    assert_eq!(project.rows()[150_000], expected);
}

#[test]
fn each_file_has_its_own_header_and_its_own_date() {
    let more = "match = 'a_${date:yyyyMMdd}\\.log'\nstart = '2026-03-01'\n[read]\nformat = 'text'\n[params]\nk = 'a'\nv_a = 'yes'";
    let recipe = "parse-as-csv :text ';' true\ndrop :text\nset-column :day exp:{ '${date:d MMM}' + ' ${v_${k}}' }";
    let project = project(more, recipe);
    project.deliver("a_20260301.log", "x;y\np;q\n").deliver("a_20260302.log", "y;x\nr;s\n").run().exits(0);
    let expected =
        [json!({ "x": "p", "y": "q", "day": "1 Mar yes" }), json!({ "x": "s", "y": "r", "day": "2 Mar yes" })];
    assert_eq!(project.rows(), expected);
}

#[test]
fn rows_are_gathered_by_file_and_in_a_snapshot_across_all_files() {
    let recipe = "deduplicate :id\ngroup-by :shop count() as :n sum(:amount) as :total min(:id) max(:id) mean(:amount)\n\
        filter-row exp:{ shop == 'z' }";
    let deliver = |project: &Project| {
        project.deliver("a.csv", "id,shop,amount\n1,x,0.1\n2,y,\n1,x,9\n3,x,0.2\n9,z,1\n");
        project.deliver("b.csv", "id,shop,amount\n3,x,5\n4,x,0.3\n").run().exits(0).json()
    };
    let by_file = project("", recipe);
    assert_eq!(deliver(&by_file)["rows_filtered"], 2);
    assert_eq!((column(&by_file, "shop"), column(&by_file, "n")), (json!(["x", "y", "x"]), json!([2, 1, 2])));

    let snapshot = project("", recipe);
    let job = std::fs::read_to_string(snapshot.path("job.toml")).unwrap();
    snapshot.write("job.toml", job.replace("[sink]", "[sink]\nmode = 'snapshot'"));
    assert_eq!(deliver(&snapshot)["rows"], 2);
    let rows = snapshot.rows();
    assert_eq!(
        ["n", "total", "id_min", "id_max"].map(|name| rows[0][name].clone()),
        [json!(3), json!(0.6), json!(1), json!(4)]
    );
    assert_eq!(rows[1], json!({ "shop": "y", "n": 1, "total": null, "id_min": 2, "id_max": 2, "amount_mean": null }));
}

#[test]
fn a_replaced_file_takes_out_exactly_the_rows_that_its_recipe_made() {
    let project = project("on_change = 'replace'", "split-to-rows :tags ' '\nfilter-row exp:{ tags == 'no' }");
    project
        .deliver("a.csv", "id,tags\n1,p q no\n")
        .deliver("b.csv", "id,tags\n2,r s t\n")
        .deliver("c.csv", "id,tags\n3,u\n");
    project.run().exits(0);
    project.deliver("b.csv", "id,tags\n2,no v\n").run().exits(0);
    assert_eq!(column(&project, "tags"), json!(["p", "q", "v", "u"]));
    project.ingestd(&["unload", "job.toml", "a.csv"]).exits(0);
    assert_eq!(column(&project, "tags"), json!(["v", "u"]));
}

#[test]
fn a_column_that_no_file_has_gets_one_warning() {
    let project = project("", "trim :custmer");
    project.deliver("a.csv", "id,customer\n1,x\n").deliver("b.csv", "id,customer\n2,y\n");
    let run = project.run().exits(0).says("there is no column \"custmer\"; did you mean \"customer\"?");
    assert_eq!(run.stderr.matches("custmer\"").count(), 1);
}

#[test]
fn check_names_each_line_and_suggests_a_fix() {
    let project = project("", "trim :a\nuppercas :a\n\ncopy :a\nparse-as-date :a\ntrim :a :b");
    let run = project.ingestd(&["check", "job.toml", "--json"]).exits(78).says("did you mean `uppercase`?");
    let run = run.says("copy :source :target [force]").says("parse-as-simple-date").says("no place for `:b`");
    let lines: Value =
        run.json()["problems"].as_array().unwrap().iter().map(|problem| problem["line"].clone()).collect();
    assert_eq!(lines, json!([12, 14, 15, 16]));

    let project = Project::new("[transform]\nrecipe_file = 'clean.recipe'");
    project
        .write("clean.recipe", "// tidy\ntrimm :a\n")
        .ingestd(&["check", "job.toml"])
        .exits(78)
        .says("clean.recipe:2");
}

#[test]
fn preview_schema_and_profile_show_the_result() {
    let project = project("", "set-column :half exp:{ n / 2.0 }\ndrop :n");
    project.deliver("a.csv", "id,n\n1,5\n");
    let look = |command| project.ingestd(&[command, "job.toml", "--json"]).exits(0).json();
    assert_eq!(look("preview")["rows"], json!([{ "id": 1, "half": 2.5 }]));
    assert_eq!(look("schema")["columns"][1], json!({ "name": "half", "type": "float" }));
    assert_eq!(look("profile")["columns"][1]["name"], "half");
}

#[test]
fn a_step_that_would_exhaust_memory_holds_the_file() {
    let project = project("[read]\nformat = 'text'", "copy :text :whole\nsplit-to-rows :text ' '");
    project.deliver("a.log", "x ".repeat(200_000)).run().exits(1).says("GiB of one batch of rows");
}

#[test]
fn a_column_that_is_dropped_unread_holds_no_file_and_gets_its_type_when_it_is_kept_again() {
    let project = project("", "trim :name\ndrop :spare");
    project.deliver("a.csv", "name,spare\nx,1\n").run().exits(0);
    project.deliver("b.csv", "name,spare\ny,one\n").run().exits(0);
    let job = std::fs::read_to_string(project.path("job.toml")).unwrap();
    project.write("job.toml", job.replace("drop :spare", "write-as-json-map :all\ndrop :spare"));
    project.deliver("c.csv", "name,spare\nz,3\n").run().exits(0);
    assert_eq!(column(&project, "all"), json!([null, null, r#"{"name":"z","spare":3}"#]));
}

#[test]
fn a_date_parser_takes_a_workbooks_own_dates_in_every_load() {
    let project = project("", "parse-as-simple-date :day 'dd.MM.yyyy'");
    for day in [1, 2] {
        let mut book = rust_xlsxwriter::Workbook::new();
        let (sheet, format) = (book.add_worksheet(), rust_xlsxwriter::Format::new().set_num_format("dd.mm.yyyy"));
        let date = rust_xlsxwriter::ExcelDateTime::from_ymd(2026, 3, day).unwrap();
        sheet.write(0, 0, "day").unwrap().write_with_format(1, 0, &date, &format).unwrap();
        project.deliver(&format!("{day}.xlsx"), book.save_to_buffer().unwrap()).run().exits(0);
    }
    assert_eq!(column(&project, "day"), json!(["2026-03-01T00:00:00Z", "2026-03-02T00:00:00Z"]));
}

#[test]
fn values_that_cannot_be_compared_hold_the_file_at_their_line_however_late_they_come() {
    let project = project("", "set-column :v exp:{ id == 60000 ? 'x' : id }\ngroup-by :k max(:v)");
    let rows = String::from_iter((2..=60_002).map(|line| format!("{line},{},padding for more batches\n", line % 7)));
    project.deliver("a.csv", format!("id,k,more\n{rows}")).run().exits(1).says("line 60000").says("cannot be compared");
    assert_eq!(project.rows().len(), 0);
}
