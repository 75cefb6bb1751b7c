//! Dialects, titles, headers and footers of delimited files.

use super::Expect::{Held, Rows, Warns};
use super::check_csv;

const TWO_ROWS: &str = r#"{"id":1,"name":"a"} {"id":2,"name":"b"}"#;

#[test]
fn dialects_are_detected_or_named() {
    check_csv(&[
        ("id|name\r1|a\r2|b\r\x1a", "", Rows(TWO_ROWS)),
        ("id;name;\n1;a;\n;;\n2;b;\n", "", Rows(TWO_ROWS)),
        ("id, name\n1, a\n2,\"b\"\n", "", Rows(TWO_ROWS)),
        ("id,name\n1, a\n", "", Rows(r#"{"id":1,"name":" a"}"#)),
        ("Name, first;Sum, EUR\na,b;1,5\n", "", Rows(r#"{"Name, first":"a,b","Sum, EUR":1.5}"#)),
        ("1,a;b,3\n", "header = false", Rows(r#"{"col1":1,"col2":"a;b","col3":3}"#)),
        ("price\n1,5\n2,5\n", "", Held("or set delimiter")),
        ("id^name\n1^a\n", "", Held("set [read] delimiter")),
        ("id,name\n1,a\n2", "", Held("line 3: the last row has 1 of 2 fields")),
        ("id,name\n1,a\nid,name\n2,b\n", "", Held("repeats the header")),
    ]);
}

#[test]
fn titles_are_skipped() {
    let titles = [
        "Sales report\n",
        "Sales,\n,\n",
        "# one\n# two, three\n",
        "\"Sales\" report\n",
        "Report,Sales\nDate,2026-03-01\n\n",
        "Exported:,by the shop\n\n",
    ];
    for title in titles {
        check_csv(&[(&format!("{title}id,name\n1,a\n2,b\n"), "", Rows(TWO_ROWS))]);
    }
    check_csv(&[
        (
            "a,b\nx,1\n\ny,none\nz,3\n",
            "",
            Warns(r#"{"a":"x","b":"1"} {"a":"y","b":"none"} {"a":"z","b":"3"}"#, "line 4"),
        ),
        ("Title\n\"a\"x,b\np,q\nr,s\n", "", Held("line 2: text follows a closing quote")),
        ("a:,b:\n\nx,none\ny,2\n", "", Warns(r#"{"a:":"x","b:":"none"} {"a:":"y","b:":"2"}"#, "null_values")),
        ("x,y\n\nid,name\n1,a\n2,b\n", "header = 3", Rows(TWO_ROWS)),
    ]);
}

#[test]
fn a_first_row_of_data_never_vanishes() {
    check_csv(&[
        ("1,none\n2,5\n3,6\n", "", Held("header = false")),
        ("1,a\n2,b\n", "header = true", Rows(r#"{"1":2,"a":"b"}"#)),
        ("bob,open\nann,open\n", "", Held("header = false")),
        ("SKU-104,Lamp\nSKU-230,Rug\n", "", Held("header = false")),
        ("Ann,https://a.example/1\nBob,https://b.example\n", "", Held("header = false")),
        ("key,kind\nkey,brass\n", "[columns]\nkey = 'text'", Rows(r#"{"key":"key","kind":"brass"}"#)),
        ("a,NA\nb,2\n", "", Held("header = false")),
        (
            "at,2024,2025\nx,1950,2\ny,3,4\n",
            "",
            Rows(r#"{"at":"x","2024":1950,"2025":2} {"at":"y","2024":3,"2025":4}"#),
        ),
        ("a,w\n,kg\nx,2\n", "", Held("header = [1, 2]")),
        (",Q1,Q2,\nid,n,n,x\n1,2,3,4\n", "", Held("header = [1, 2]")),
        ("id,Sales,,Costs\n,net,tax,net\nx,2,3,4\ny,5,6,7\n", "", Held("header = [1, 2]")),
        ("id,name\n", "", Rows("")),
        ("", "", Warns("", "the file is empty")),
        ("Error: access denied\n", "", Held("is a message, not data")),
        ("<div>Sign in</div>\n<p>now</p>\n", "", Held("HTML")),
    ]);
}

#[test]
fn joined_header_rows_are_found_below_any_titles() {
    let rows = r#"{"Item id":"x","Sales net":1,"Sales tax":2} {"Item id":"y","Sales net":3,"Sales tax":4}"#;
    for (titles, numbered) in
        [("", Held("{ rows = 2 }")), ("Report\n", Rows(rows)), ("Report\nShop\n", Held("{ rows = 2 }"))]
    {
        let file = format!("{titles}Item,Sales,Sales\nid,net,tax\nx,1,2\ny,3,4\n");
        check_csv(&[(&file, "header = [2, 3]", numbered), (&file, "header = { rows = 2 }", Rows(rows))]);
    }
}

#[test]
fn footers_and_totals_are_no_data() {
    let footers = [
        "Total,,3",
        "Total,EUR,3",
        "Total for March,,3",
        "x,Grand total,3",
        ",,3",
        "End of report,,",
        "(2 rows affected)",
        "合  计,,3",
        "本日合计,,3",
        "制表人：张三,打印时间：今天,",
        "小计,,3\nSource: the shop,,",
    ];
    for footer in footers {
        let file = format!("name,in,sum\na,EUR,1\nb,EUR,2\n{footer}\n");
        let rows = r#"{"name":"a","in":"EUR","sum":1} {"name":"b","in":"EUR","sum":2}"#;
        check_csv(&[(&file, "", Held("skip_footer")), (&file, "skip_footer = 'totals'", Rows(rows))]);
    }
    let (numbers, with_sum) = ("n,a,b\n".to_owned() + "x,1,2\n".repeat(9).as_str(), "Yhteensä,9,18\n");
    check_csv(&[
        (&format!("{numbers}{with_sum}"), "", Held("line 11: this row is a total")),
        ("id,name\n1,a\n2,b\n", "skip_footer = 'totals'", Rows(TWO_ROWS)),
        ("id,name\n1,a\n2,b\nGenerated: today", "skip_footer = 'totals'", Rows(TWO_ROWS)),
        ("id,name\n1,a\n2,b\n3,c\n", "skip_footer = 1", Rows(TWO_ROWS)),
    ]);
    let rows: String = (0..50_000).map(|row| format!("n{row},EUR,1\n")).collect();
    for footer in ["Total,EUR,50000", ",,50000"] {
        check_csv(&[(&format!("name,in,sum\n{rows}{footer}\n"), "", Held("line 50002: this row is a total"))]);
    }
    let trailer = r"trailer = '^TRL,(?<rows>\d+)'";
    check_csv(&[
        ("n,v\nShell,1\nTotal,7\n", "", Rows(r#"{"n":"Shell","v":1} {"n":"Total","v":7}"#)),
        ("n,v\nShell,1\nTotal,1\n", "skip_footer = 0", Rows(r#"{"n":"Shell","v":1} {"n":"Total","v":1}"#)),
        ("id,name\n1,a\nSource: the shop,\n", "", Held("skip_footer")),
        ("id,name\n1,a\n2,b\nTRL,2,x\n\n", trailer, Rows(TWO_ROWS)),
        ("id,name\n1,a\nTRL,2\n", trailer, Held("its trailer says 2 rows, but it has 1")),
        ("id,name\n1,a\n", trailer, Held("does not match [read] trailer")),
    ]);
}
