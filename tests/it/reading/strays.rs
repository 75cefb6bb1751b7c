//! Rows that do not belong to a table, and the records that look like them.

use serde_json::json;

use super::Expect::{Held, Rows, Warns};
use super::excel::workbook;
use super::library::read;
use super::{check, check_csv};

const TABLE: &str = "sku,name,qty\nA1,Bolt,4\nB2,Nut,5\n";
const RECORDS: &str = r#"{"sku":"A1","name":"Bolt","qty":4} {"sku":"B2","name":"Nut","qty":5}"#;

#[test]
fn closing_rows_are_bad_rows_until_the_job_drops_them() {
    for footer in [
        "TRAILER,2",
        "TRL,20260301,000002",
        "EOF",
        "Confidential,,",
        "\nThis report is private, and so are its figures, all of them, always.",
        "Prices are given without tax.",
        "* estimated,,",
        "Total,,9\nAverage,,4.5",
        "Printed:,2026-03-01,",
        ",,-----\n,,9",
        "sku,name,qty",
    ] {
        let file = format!("{TABLE}{footer}\n");
        check_csv(&[
            (&file, "", Held("skip_footer = \"totals\"")),
            (&file, "skip_footer = 'totals'", Warns(RECORDS, "dropped")),
        ]);
    }
}

#[test]
fn records_that_look_like_them_load() {
    for (records, count) in [
        ("C3,,", 3),
        ("C3", 3),
        ("C3,Pin\nD4,Cap", 4),
        ("\nC3,,7", 3),
        ("C3,,9", 3),
        ("C3,Total Care,7", 3),
        ("C3,Total,7\nD4,Cap,1", 4),
        ("C3,Trailer,2", 3),
        ("C3,2", 3),
        ("C3,-,-", 3),
        ("\nC3,Pin,none\nD4,Cap,1", 4),
        ("C3,Note: handle with care,", 3),
    ] {
        let table = read("a.csv", &[format!("{TABLE}{records}\n")], &Default::default()).unwrap();
        assert_eq!((table.lines.len(), table.rejects), (count, Vec::new()), "{records}");
    }
    let ledger = "day,payee,kind,amount\n2026-03-01,Shop,card,12.34\n2026-03-02,Bar,card,5.10\n2026-03-03,Total,,60.00\n2026-03-04,Bar,card,1\n";
    let table = read("a.csv", &[ledger], &Default::default()).unwrap();
    assert_eq!(table.lines.len(), 4);
}

#[test]
fn what_is_no_data_is_dropped_without_a_word() {
    for file in [
        "sku,name,qty\n---,----,---\nA1,Bolt,4\n=====\nB2,Nut,5\n",
        "sku,name,qty\nA1,Bolt,4\n\x1a\u{feff}\"B2\",Nut,5\n\0\0\0\0",
        ",,sku,name,qty\n,,A1,Bolt,4\n,,B2,Nut,5\n",
    ] {
        check("a.csv", file, "", &Rows(RECORDS));
    }
    check_csv(&[
        (",n\n,1\nx,2\n", "", Rows(r#"{"col1":null,"n":1} {"col1":"x","n":2}"#)),
        ("a,n\nx,1\ny,2\0\0\0\0", "", Held("cut off")),
    ]);
}

#[test]
fn a_file_that_is_not_one_table_of_whole_records_is_held_however_many_rows_may_be_bad() {
    for (rest, words) in [
        ("\nsite,staff,area\nNorth,12,800", "line 5: a second table"),
        ("\nSites\nsite,staff\nNorth,12", "second table"),
        ("sku,day,sold\nA1,2026-03-01,3", "line 4: a second table"),
        ("C3,Pin\nlarge,7\nD4,Cap,1", "line 4: this line and the next"),
        ("\"C3,\"\"Pin, large\"\",7\"", "line 4: the whole line is quoted"),
    ] {
        let file = format!("{TABLE}{rest}\n");
        check("a.csv", &file, "max_bad_rows = 9\nskip_footer = 'totals'\nheader = 1", &Held(words));
        check("a.csv", &file, "", &Held(""));
    }
    check("a.csv", "\"Last, First\"\n\"Lee, Ann\"\n", "", &Rows(r#"{"Last, First":"Lee, Ann"}"#));
}

#[test]
fn a_field_more_than_the_header_is_a_row_name_only_where_nothing_else_explains_it() {
    check_csv(&[
        ("s1\ts2\ng1\t1\t2\ng2\t3\t4\n", "", Rows(r#"{"col1":"g1","s1":1,"s2":2} {"col1":"g2","s1":3,"s2":4}"#)),
        ("sku,price\nA,1,5\nB,2,5\n", "", Held("3 fields")),
        ("id,name\n1,Lee, Ann\n2,Ray, Bob\n", "", Held("3 fields")),
    ]);
}

#[test]
fn a_total_is_found_by_its_label_outside_the_range() {
    let sheet = workbook(&json!([[["site", "in", "out"], ["North", 4, 1], ["South", 5, 1], ["Total", 9, 2]]]), |_| ());
    check("a.xlsx", &sheet, "range = 'B:C'", &Held("row 4: this row is a total"));
    check("a.xlsx", &sheet, "range = 'B:C'\nskip_footer = 'totals'", &Rows(r#"{"in":4,"out":1} {"in":5,"out":1}"#));
}

#[test]
fn a_sheet_may_have_its_amounts_as_text() {
    let sheet = workbook(&json!([[["k", "amount", "code", "section"], ["x", "1,234.50", "123", "1.2"]]]), |_| ());
    check("a.xlsx", sheet, "", &Rows(r#"{"k":"x","amount":1234.5,"code":"123","section":"1.2"}"#));
}
