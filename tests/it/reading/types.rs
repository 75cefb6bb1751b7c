//! Inferred, declared and imported types.

use ingestd::decode::ReadOptions;

use super::Expect::{Held, Rows, Warns};
use super::library::read;
use super::{check_csv, check_next, job};

#[test]
fn values_prove_their_type() {
    // Two values, their type, and the first one as JSON.
    let columns = [
        ("0", "1", "int", "0"),
        ("007", "8", "text", r#""007""#),
        ("9007199254740993", "1.5", "decimal(38,1)", "9007199254740993.0"),
        ("0.30000000000000004", "1", "float", "0.30000000000000004"),
        ("123456789012345678901", "1", "text", r#""123456789012345678901""#),
        ("1.234,5", "2", "float", "1234.5"),
        ("1'234.5", "2", "float", "1234.5"),
        ("3.480", "2", "text", r#""3.480""#),
        ("+4930123", "+4930124", "text", r#""+4930123""#),
        ("12E3", "13E4", "text", r#""12E3""#),
        ("\\N", "2", "int", "null"),
        ("NA", "DE", "text", r#""NA""#),
        ("TRUE", "false", "bool", "true"),
        ("02/03/2026", "02/13/2026", "date", r#""2026-02-03""#),
        ("13/01/2026", "01/13/2026", "text", r#""13/01/2026""#),
        ("1 Mar 2026 2:30 PM", "2026-03-02", "timestamp", r#""2026-03-01T14:30:00""#),
        ("2026-03-01 10:00:00 +0100", "2026-03-01T10:00:00Z", "timestamptz", r#""2026-03-01T09:00:00Z""#),
        ("2026-03-01 10:00:00Z", "2026-03-01 10:00:00", "text", r#""2026-03-01 10:00:00Z""#),
        ("14:30", "9:05:10", "time", r#""14:30:00""#),
    ];
    for (first, second, kind, json) in columns {
        let table = read("a.csv", &[format!("a;n\n{first};1\n{second};2\n")], &ReadOptions::default()).unwrap();
        assert_eq!((&table.columns[0], &table.lines[0]), (&format!("a: {kind}"), &format!(r#"{{"a":{json},"n":1}}"#)));
    }
}

#[test]
fn read_keys_settle_what_values_cannot() {
    check_csv(&[
        ("a;b\n3.480;x\n", "", Warns(r#"{"a":"3.480","b":"x"}"#, "set [read] decimal")),
        ("a\tb\n1.200\tx\n", "", Warns(r#"{"a":"1.200","b":"x"}"#, "set [read] decimal")),
        ("a|b\n1.200|2.5\n", "", Rows(r#"{"a":1.2,"b":2.5}"#)),
        ("a;b\n3.480;x\n", "decimal = ','", Rows(r#"{"a":3480,"b":"x"}"#)),
        ("a;b\n3,480;x\n", "thousands = ','", Rows(r#"{"a":3480,"b":"x"}"#)),
        ("a\n01/02/26\n", "", Warns(r#"{"a":"01/02/26"}"#, "date_format")),
        ("a\n01/02/26\n", "date_format = 'dd/MM/yy'", Rows(r#"{"a":"2026-02-01"}"#)),
        ("a,b\n-,NA\n1,-\n", "null_values = ['-']", Rows(r#"{"a":null,"b":"NA"} {"a":1,"b":null}"#)),
        ("a,b\n1.50,NULL\n", "infer = false", Rows(r#"{"a":"1.50","b":"NULL"}"#)),
    ]);
}

#[test]
fn columns_rename_type_and_select() {
    let day = "[columns]\nday = { from = 'a', type = 'date', format = 'yyyyMMdd' }";
    check_csv(&[
        ("A,b\n007,Y\n", "[columns]\nid = { from = 'a', type = 'int' }\nb = 'bool'", Rows(r#"{"id":7,"b":true}"#)),
        ("a,b\n20260301,2\n", &format!("other_columns = 'drop'\n{day}"), Rows(r#"{"day":"2026-03-01"}"#)),
        ("a\n1.005\n", "[columns]\na = 'decimal(5,2)'", Held("does not fit the decimal(5,2) column")),
        ("a\n1.5\n", "[columns]\na = 'int'", Held("does not fit the int column")),
        ("a\n2026-03-01 10:00\n", "[columns]\na = 'timestamptz'", Held("no time zone")),
        ("a\n1\n", "[columns]\nb = 'int'", Held("optional = true")),
        ("a\n1\n", "[columns]\nb = { type = 'int', optional = true }", Rows(r#"{"a":1,"b":null}"#)),
    ]);
}

#[test]
fn an_avro_schema_sets_names_and_types() {
    let schema = r#"{"type":"record","name":"r","fields":[{"name":"id","type":"string"},{"name":"v","type":["null","double"]}]}"#;
    let row = Rows(r#"{"id":"1","v":2.5}"#);
    for (name, content, read, expect) in [
        ("a.csv", "x,y\n1,2.5\n", "", &row),
        ("a.csv", "1,2.5\n", "header = false", &row),
        ("a.jsonl", r#"{"id":1,"v":"2.5"}"#, "", &row),
        ("a.csv", "v\n1\n", "", &Held("lacks the declared column \"id\"")),
    ] {
        check_next(job(&format!("schema = 'r.avsc'\n{read}")).write("r.avsc", schema), name, content, expect);
    }
}

#[test]
fn dates_that_are_ambiguous_at_the_head_of_a_file_take_the_order_that_its_end_proves() {
    for (last, first) in [("01/13/2026", "2026-01-02"), ("13/01/2026", "2026-02-01"), ("01/03/2026", "01/02/2026")] {
        let project = job("");
        project.deliver("a.csv", format!("day,n\n{}{last},1\n", "01/02/2026,1\n".repeat(60_000)));
        project.run().exits(0);
        assert_eq!(project.rows()[0]["day"], first);
    }
    // A bet that nothing confirms must not be remembered.
    let project = job("");
    project.deliver("a.csv", format!("day,n\n{}", "01/01/2026,1\n".repeat(60_000))).run().exits(0);
    project.deliver("b.csv", "day,n\n13/01/2026,1\n").run().exits(0);
    assert_eq!(project.rows()[60_000]["day"], "2026-01-13");
}

#[test]
fn amounts_are_numbers_and_their_look_alikes_are_text() {
    // A column's values, its type, and the first one as JSON.
    let columns: &[(&[&str], &str, &str)] = &[
        (&["12,50-", "3"], "float", "-12.5"),
        (&["(12.50)", "(3.00)"], "float", "-12.5"),
        (&["(12)", "3"], "int", "-12"),
        (&["(1)", "(2)"], "text", r#""(1)""#),
        (&["(1,2)", "(3,4)"], "text", r#""(1,2)""#),
        (&["12-", "13-"], "text", r#""12-""#),
        (&["-$120.50", "$20.00", "0", "$ -"], "float", "-120.5"),
        (&["1.234,50 €", "2 €"], "float", "1234.5"),
        (&["$5", "€5"], "text", r#""$5""#),
        (&["$5", "A$5"], "text", r#""$5""#),
        (&["€5", "7"], "text", r#""€5""#),
        (&["15%", "20%"], "text", r#""15%""#),
        (&["１２", "３"], "int", "12"),
        (&["-", "2"], "int", "null"),
        (&["#VALUE!", "2026-03-01"], "date", "null"),
        (&["-", "+"], "text", r#""-""#),
        (&["NaN", "Ann"], "text", r#""NaN""#),
        (&["1.10", "1.2", "1.1"], "text", r#""1.10""#),
        (&["1.10", "1.2", "1.25"], "float", "1.1"),
        (&["1.10", "1.05", "1.1"], "float", "1.1"),
        (&["192.168.100.200", "172.016.100.001"], "text", r#""192.168.100.200""#),
        (&["192.168.100.200", "1.999.000"], "int", "192168100200"),
        (&["=\"12\"", "=\"\""], "text", r#""12""#),
        (&["=A1", "=\"a\"&\"b\""], "text", r#""=A1""#),
    ];
    for (values, kind, json) in columns {
        let rows: String = values.iter().map(|value| format!("x;{value}\n")).collect();
        let table = read("a.csv", &[format!("k;a\n{rows}")], &ReadOptions::default()).unwrap();
        assert_eq!(
            (&table.columns[1], &table.lines[0]),
            (&format!("a: {kind}"), &format!(r#"{{"k":"x","a":{json}}}"#))
        );
    }
    check_csv(&[
        ("a;b\n1.234.567;0.5\n", "", Rows(r#"{"a":"1.234.567","b":0.5}"#)),
        ("a;b\n1.234.567;0,5\n", "", Rows(r#"{"a":1234567,"b":0.5}"#)),
        ("a;b\n12,5 %;7%\n", "[columns]\na = 'float'\nb = 'decimal(3,2)'", Rows(r#"{"a":0.125,"b":0.07}"#)),
        (
            "a\n3089.530000000001\n0.28999999999999998\n",
            "[columns]\na = 'decimal(12,2)'",
            Rows(r#"{"a":3089.53} {"a":0.29}"#),
        ),
        ("a\n1234567890123.456\n", "[columns]\na = 'decimal(18,2)'", Held("does not fit")),
    ]);
}

#[test]
fn a_column_remembers_its_currency() {
    let project = job("");
    check_next(&project, "1.csv", "a\n1.50\n", &Rows(r#"{"a":1.5}"#));
    check_next(&project, "2.csv", "a\n2\n€3\n", &Held("currency"));
    check_next(&project, "3.csv", "a\n$2\n", &Rows(r#"{"a":2}"#));
    check_next(&project, "4.csv", "a\n€3\n", &Held("currency"));
    check_next(&project, "5.csv", "a\n$4\n5\n-\n", &Warns(r#"{"a":4} {"a":5} {"a":null}"#, "line 4"));
}

#[test]
fn a_column_that_words_make_text_is_reported() {
    let days = "d\n3. Mai 2026\n4. März 2026\n";
    check_csv(&[
        ("a\n1\n2\nnone\n", "", Warns(r#"{"a":"1"} {"a":"2"} {"a":"none"}"#, "line 4: column \"a\" is text")),
        ("a\n007\n2\nnone\n", "", Rows(r#"{"a":"007"} {"a":"2"} {"a":"none"}"#)),
        ("a\nx\ny\n1\n", "", Rows(r#"{"a":"x"} {"a":"y"} {"a":"1"}"#)),
        ("k,a\nx,-\n", "", Warns(r#"{"k":"x","a":"-"}"#, "declare its type")),
        (days, "", Warns(r#"{"d":"3. Mai 2026"} {"d":"4. März 2026"}"#, "locale = \"de\"")),
        (days, "locale = 'de'", Rows(r#"{"d":"2026-05-03"} {"d":"2026-03-04"}"#)),
        ("d\n03-DÉC-26\n", "locale = 'fr'\ndate_format = 'dd-MMM-yy'", Rows(r#"{"d":"2026-12-03"}"#)),
    ]);
    let project = job("[transform]\nrecipe = 'drop :k'");
    let run = project.deliver("a.csv", "k,a\nx,1\ny,2\nz,secret\n").run().exits(0).says("null_values");
    assert!(!run.stderr.contains("secret"));
}

#[test]
fn times_that_nanoseconds_cannot_span_keep_a_column_in_microseconds() {
    let project = job("");
    let cut = |time| Warns(time, "cut to microseconds");
    check_next(&project, "1.csv", "t\n9999-12-31 23:59:59.9999999\n", &cut(r#"{"t":"9999-12-31T23:59:59.999999"}"#));
    check_next(&project, "2.csv", "t\n2026-03-01 10:00:00.1234567\n", &cut(r#"{"t":"2026-03-01T10:00:00.123456"}"#));
}

#[test]
fn grades_and_years_are_not_negative_and_prices_are_not_versions() {
    check_csv(&[
        ("k,a\nx,1\ny,2-\n", "", Rows(r#"{"k":"x","a":"1"} {"k":"y","a":"2-"}"#)),
        ("k,a\nx,1985\ny,1990-\n", "", Rows(r#"{"k":"x","a":"1985"} {"k":"y","a":"1990-"}"#)),
        ("k,a\nx,120\ny,5-\n", "", Rows(r#"{"k":"x","a":120} {"k":"y","a":-5}"#)),
        ("k,a\nx,$1.200\ny,$987\n", "", Warns(r#"{"k":"x","a":"$1.200"} {"k":"y","a":"$987"}"#, "decimal")),
        ("k,a\nx,2.5\ny,2.50\n", "", Rows(r#"{"k":"x","a":2.5} {"k":"y","a":2.5}"#)),
    ]);
}

#[test]
fn versions_that_a_remembered_number_would_merge_hold_the_file() {
    let project = super::job("");
    super::check_next(&project, "a.csv", "k,a\nx,1.2\n", &Rows(r#"{"k":"x","a":1.2}"#));
    super::check_next(&project, "b.csv", "k,a\ny,1.1\nz,1.10\n", &Held("would merge"));
}
