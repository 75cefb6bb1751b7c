//! What each check lets through, and the files that are held because one cannot be made.

use std::collections::HashSet;

use serde_json::json;

use super::{column, lenient, reasons, workbook};
use crate::project::Project;
use crate::reading::fixtures::{gzip, zip};

/// The values of the column `v` that pass, of these. `more` may start other tables.
fn passing(rules: &str, more: &str, values: &[&str]) -> Vec<String> {
    let project = lenient(&format!("v = {{ {rules} }}\n{more}"));
    project.edit_job("[sink]", "timezone = 'Europe/Berlin'\n[sink]");
    let rows: String = values.iter().enumerate().map(|(id, value)| format!("r{id},{value}\n")).collect();
    project.deliver("a.csv", format!("id,v\n{rows}")).run().exits(0);
    let place = |row: &serde_json::Value| row["id"].as_str().unwrap()[1..].parse::<usize>().unwrap();
    project.rows().iter().map(|row| values[place(row)].to_owned()).collect()
}

#[test]
fn a_row_gets_all_its_reasons() {
    let project = lenient(
        r#"sku = { required = true, unique = true, pattern = '[A-Z]\d' }
        qty = { required = true, min = 1 }
        cur = { one_of = ["EUR", "USD"] }
        [columns]
        qty = "int"
        day = "date""#,
    );
    let rows = "A1,1,EUR,2026-01-01\nA1,many,eur,soon\n,0,USD,\nB22,,,2026-01-02\nB2,7,,\n";
    let run = project.deliver("a.csv", format!("sku,qty,cur,day\n{rows}")).run().exits(0);
    assert_eq!([&run.json()["rows"], &run.json()["rows_rejected"]], [2, 3]);
    assert_eq!(column(&project, "sku"), json!(["A1", "B2"]));
    let expected = [
        r#"3: qty: "many" is not a whole number | day: "soon" is not a date in the expected form | cur: "eur" is not one of "EUR", "USD" | sku: "A1" is not unique, as an earlier row has it"#,
        r#"4: sku: a value is required | qty: "0" is below the minimum of 1"#,
        r#"5: sku: "B22" does not match the pattern [A-Z]\d | qty: a value is required"#,
    ];
    assert_eq!(reasons(&project), expected);
    run.says("\"soon\" does not fit").says("is not unique");
}

#[test]
fn limits_are_exact() {
    let (decimal, long) = ("[columns]\nv = 'decimal(30,2)'", "12345678901234567890.12");
    let values = ["0.00", "0.01", "", long, "12345678901234567890.13"];
    assert_eq!(passing(&format!("min = 0.001, max = {long}"), decimal, &values), values[1..4]);
    assert_eq!(passing("min = 0.1, max = 0.3", "", &["0.1", "0.3", "0.30000000000000004", "0.09"]), ["0.1", "0.3"]);
    let values = ["-2", "-1", "9007199254740992", "9007199254740993"];
    assert_eq!(passing("min = -1.5, max = 9007199254740992", "", &values), values[1..3]);
    assert_eq!(passing("min = -1e60, max = 1e60", "", &values), values);
    assert_eq!(passing("max = 5", "[columns]\nv = 'float'", &["5", "inf"]), ["5"]);
}

#[test]
fn a_date_as_a_limit_includes_its_whole_day_in_the_jobs_zone() {
    for values in [
        ["2026-02-28", "2026-03-01", "2026-03-31", "2026-04-01"],
        ["2026-02-28 23:59:59", "2026-03-01 00:00:00", "2026-03-31 23:59:59.999", "2026-04-01 00:00:00"],
        ["2026-02-28T22:59:59Z", "2026-02-28T23:00:00Z", "2026-03-31T21:59:59Z", "2026-03-31T22:00:00Z"],
    ] {
        assert_eq!(passing("min = 2026-03-01, max = '2026-03-31'", "", &values), values[1..3]);
    }
    assert_eq!(passing("min = 08:00:00", "", &["07:59:59", "08:00:00"]), ["08:00:00"]);
}

#[test]
fn text_is_compared_by_spelling_and_numbers_by_value() {
    assert_eq!(passing("one_of = ['007', 8]", "", &["007", "7", "8", "08"]), ["007", "8"]);
    assert_eq!(passing("one_of = ['007', 8]", "", &["7", "8"]), ["8"]);
    assert_eq!(passing("one_of = [1.125, 2]", "", &["1.1250", "2.0000", "2.5000"]), ["1.1250", "2.0000"]);
    assert_eq!(passing("one_of = [2026-03-01]", "", &["2026-03-01", "2026-03-02"]), ["2026-03-01"]);
    assert_eq!(passing("one_of = [true]", "", &["true", "false"]), ["true"]);
    assert_eq!(passing(r"pattern = '\d{3}'", "", &["123", "1234"]), ["123"]);
    assert_eq!(passing("unique = true", "[columns]\nv = 'decimal(30,2)'", &["1.5", "1.50", "", ""]), ["1.5", "", ""]);
    assert_eq!(passing("required = true", "", &["a", " ", ""]), ["a"]);
    assert_eq!(passing("min = 1, pattern = 'a', unique = true", "", &["", ""]), ["", ""]);
}

/// The file is large enough to be read in several pieces.
#[test]
fn the_first_row_that_passes_everything_keeps_its_keys() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut text, mut expected) = ("line,code,number,qty,note\n".to_owned(), Vec::new());
    let (mut codes, mut numbers) = (HashSet::new(), HashSet::new());
    for line in 2..12_000 {
        let (code, number) = (random.u32(0..40_000), random.i64(-20_000..20_000));
        let qty = [["0", "x"].get(random.usize(0..40)).copied(), Some("1")].into_iter().flatten().next().unwrap();
        text += &format!("{line},C{code},{number},{qty},{}\n", "n".repeat(120));
        if qty == "1" && !codes.contains(&code) && numbers.insert(number) {
            codes.insert(code);
            expected.push(line);
        }
    }
    let project = lenient("code.unique = true\nnumber.unique = true\nqty.min = 1\n[columns]\nqty = 'int'");
    project.deliver("a.csv", text).run().exits(0);
    assert_eq!(column(&project, "line"), json!(expected));
    let rejects = project.json_lines("out/_rejects");
    assert_eq!(rejects.len() + expected.len(), 11_998);
    for reject in rejects {
        assert_eq!(reject["cells"]["line"], reject["line"].to_string());
        assert_eq!(reject["reason"].as_str().unwrap().contains("minimum"), reject["cells"]["qty"] == "0");
    }
}

#[test]
fn unique_spans_one_delivery() {
    let (project, rows) = (lenient("id.unique = true"), "id,n\na,1\n");
    let archive = zip(&[("x.csv", rows.as_bytes()), ("y.csv", b"id,n\na,2\nb,3\n")]);
    project.deliver("a.csv", rows).deliver("b.zip", archive).run().exits(0);
    assert_eq!(column(&project, "n"), json!([1, 1, 3]));
}

#[test]
fn checks_follow_the_recipe_and_a_records_rows_fail_together() {
    let recipe = "uppercase :tags\nsplit-to-rows :tags ' '\nrename :tags :tag";
    let project =
        lenient(&format!("tag = {{ unique = true, pattern = '[A-Z]' }}\n[transform]\nrecipe = '''{recipe}'''"));
    let run = project.deliver("a.csv", "id,tags\n1,a bb\n2,a b\n3,c b\n4,c\n").run().exits(0);
    assert_eq!((column(&project, "id"), column(&project, "tag")), (json!([2, 2, 4]), json!(["A", "B", "C"])));
    assert_eq!([&run.json()["rows"], &run.json()["rows_rejected"]], [3, 2]);
    assert_eq!(project.json_lines("out/_rejects")[1]["cells"], json!({ "id": "3", "tags": "c b" }));
}

#[test]
fn rows_that_a_snapshot_gathers_are_checked_and_an_edit_makes_it_afresh() {
    let project = lenient("total.max = 5\n[transform]\nrecipe = 'group-by :shop sum(:n) as :total'");
    project.edit_job("[sink]", "[sink]\nmode = 'snapshot'");
    project.deliver("a.csv", "shop,n\nx,3\ny,1\n").deliver("b.csv", "shop,n\nx,3\ny,2\n").run().exits(0);
    assert_eq!(column(&project, "shop"), json!(["y"]));
    assert_eq!(reasons(&project), ["null: what the recipient works out from this row fails a check"]);
    project.edit_job("max = 5", "max = 6").run().exits(0);
    assert_eq!(column(&project, "shop"), json!(["x", "y"]));
}

#[test]
fn editing_the_checks_or_their_file_frees_a_held_file() {
    let project = Project::new("[checks]\nn.max = 5\nsku.references = { url = 'known.csv', column = 'code' }");
    project
        .write("known.csv", "code,name\nA,x\n")
        .deliver("a.csv", "sku,n\nA,1\nB,1\n")
        .deliver("b.csv", "sku,n\nA,9\n");
    project.ingestd(&["preview", "job.toml"]).exits(1).says("line 3: \"B\" in the column \"sku\" is not among");
    assert_eq!(project.run().exits(1).says("known values in known.csv").json()["held"][1]["code"], "check");
    project.write("known.csv", "code,name\nA,x\nB,y\n").run().exits(1);
    assert_eq!(column(&project, "n"), json!([1, 1]));
    project.edit_job("max = 5", "max = 9").run().exits(0);
    assert_eq!(column(&project, "n"), json!([1, 1, 9]));
}

#[test]
fn a_referenced_file_may_be_in_any_format() {
    for (name, content) in [
        ("t.xlsx", workbook("S", &[&["V", "name"], &["7", "x"], &["9", "y"]])),
        ("t.csv.gz", gzip(b"v;name\n7;x\n7;twice\n")),
        ("t.jsonl", br#"{"v":"7"}"#.into()),
        ("t.xml", b"<all><one><v>7</v></one><one><v>9</v></one></all>".into()),
    ] {
        for other in ["8", "x"] {
            let project = lenient(&format!("v.references.url = '{name}'"));
            project.write(name, &content).deliver("a.csv", format!("id,v\na,7\nb,{other}\n")).run().exits(0);
            assert_eq!(column(&project, "id"), json!(["a"]), "{name}");
        }
    }
}

#[test]
fn a_file_that_lacks_the_column_is_held_unless_that_is_optional() {
    for (checked, recipe) in [("unit_price", ""), ("cost", "[transform]\nrecipe = 'rename :unit-price :cost'")] {
        let project = lenient(&format!("{checked}.min = 1\n{recipe}"));
        project.deliver("a.csv", "id,n,unit-price\na,1,5\n").run().exits(0);
        let run = project.deliver("b.csv", "id,n\nb,1\n").deliver("c.csv", "id,n\n").run().exits(1);
        assert_eq!((column(&project, "id"), &run.json()["files_held"]), (json!(["a"]), &json!(1)));
        assert_eq!(reasons(&project), ["null: unit-price: the file lacks this column"]);
        project.follow_advice(&run, "optional").run().exits(0);
        assert_eq!(column(&project, "id"), json!(["a", "b"]));
    }
    lenient("prise.min = 1").deliver("a.csv", "id,price\na,5\n").run().exits(1).says("did you mean \"price\"");
}

#[test]
fn a_column_that_became_text_holds_only_the_file_that_made_it_so() {
    for recipe in ["", "[transform]\nrecipe = 'trim :id'"] {
        let project = lenient(&format!("price.min = 1\n{recipe}"));
        project.deliver("a.csv", "id,price\na,0\nb,free\nc,2\n").deliver("b.csv", "id,price\nd,0\ne,3\n");
        project.ingestd(&["preview", "job.toml"]).says("cannot apply");
        project.run().exits(1).says("`min` in [checks] cannot apply to the text column \"price\"");
        assert_eq!(column(&project, "price"), json!([3]));
        project.edit_job("[sink]", "[columns]\nprice = 'int'\n[sink]").run().exits(0);
        assert_eq!(column(&project, "price"), json!([3, 2]));
    }
    // Neither file has text, but together they do.
    let project = lenient("v.min = 1");
    project.deliver("a.csv", "id,v\na,0\n").deliver("b.csv", "id,v\nb,true\n").run().exits(1);
    assert_eq!(column(&project, "id"), json!([]));
}

#[test]
fn a_job_that_hides_values_logs_none() {
    let checks = "[checks]\nmail.pattern = '.+@.+'\npay.max = 5\n[transform]\nrecipe = 'drop :name'";
    let project = Project::new(checks);
    let run = project.deliver("a.csv", "name,mail,pay\nAda,hush,987654\n").run().exits(1).says("above the maximum");
    let said = [run.stdout, run.stderr, project.ingestd(&["status", "job.toml"]).stdout].concat();
    let ledger = String::from_utf8_lossy(&std::fs::read(project.path("state/ledger.sqlite")).unwrap()).into_owned();
    assert!(["hush", "987654"].iter().all(|value| !said.contains(value) && !ledger.contains(value)), "{said}");
}

#[test]
fn a_faulty_check_is_a_config_error() {
    for (entry, words) in [
        ("v.min = 'low'", "not a number, date or time"),
        ("v.min = '03/04/2026'", "not a number, date or time"),
        ("v.max = nan", "not a number, date or time"),
        ("v = { min = 2, max = 1 }", "no value can be within both"),
        ("v.one_of = []", "the list is empty"),
        ("v.pattern = '('", "the regex is not valid"),
        ("v.requierd = true", "did you mean `required`"),
        ("v = true", "must be a table"),
        ("v.references = 't.csv'", "must be a table"),
        ("v.references.column = 'code'", "has no `url`"),
        ("v.references.url = 'none.csv'", "cannot read"),
        ("v.references = { url = 't.csv', column = 'codes' }", "did you mean `code`"),
        ("v.references.url = 'ftp://127.0.0.1:1/t.csv'", "must be a database, or a local file"),
    ] {
        lenient(entry).write("t.csv", "code\n1\n").ingestd(&["check", "job.toml"]).exits(78).says(words);
    }
}
