//! Workbooks.

use rust_xlsxwriter::{Format, Workbook, Worksheet};
use serde_json::{Value, json};

use super::Expect::{Held, Rows, Warns};
use super::check;
use super::fixtures::ods;

/// Each sheet is a list of rows. A pair is a number and its format.
fn workbook(sheets: &Value, finish: impl Fn(&mut Worksheet)) -> Vec<u8> {
    let mut book = Workbook::new();
    for rows in sheets.as_array().unwrap() {
        let sheet = book.add_worksheet();
        for (row, cells) in (0..).zip(rows.as_array().unwrap()) {
            for (column, cell) in (0..).zip(cells.as_array().unwrap()) {
                let written = match cell {
                    Value::String(text) => sheet.write(row, column, text),
                    Value::Bool(value) => sheet.write(row, column, *value),
                    Value::Number(number) => sheet.write(row, column, number.as_f64().unwrap()),
                    Value::Array(pair) => {
                        let format = Format::new().set_num_format(pair[1].as_str().unwrap());
                        sheet.write_with_format(row, column, pair[0].as_f64().unwrap(), &format)
                    }
                    _ => continue,
                };
                written.unwrap();
            }
        }
        finish(sheet);
    }
    book.save_to_buffer().unwrap()
}

#[test]
fn sheets_load_as_they_are_shown() {
    let two_sheets = || json!([[["a"], [1]], [["A", "b"], [2, "x"]]]);
    let moments = json!([[46082, "yyyy-mm-dd"], [46082.5, "d/m/yy h:mm"], [0.25, "hh:mm"], [1.5, "[h]:mm"], true]);
    let cases = [
        (
            json!([[["d", "at", "t", "for", "b"], moments]]),
            "",
            Rows(r#"{"d":"2026-03-01","at":"2026-03-01T12:00:00","t":"06:00:00","for":"PT36H","b":true}"#),
        ),
        (json!([[["Title"], [], ["a", "b"], [1, "N/A"], [2, 3]]]), "", Rows(r#"{"a":1,"b":null} {"a":2,"b":3}"#)),
        (json!([[["a", "b"], [1, 2, "note"]]]), "", Warns(r#"{"a":1,"b":2}"#, "first at C2")),
        (json!([[["a", "b", "c"], [1, 2, 3]]]), "range = 'B:C'", Rows(r#"{"b":2,"c":3}"#)),
        (json!([[[1, "a"], [2, "b"]]]), "", Held("header = false")),
        (json!([[["a", "b"], [1, 2], [], ["Source: the shop"]]]), "", Held("row 4")),
        (json!([[["a", "b"], [1, 2], [], ["Source: the shop"]]]), "skip_footer = 1", Rows(r#"{"a":1,"b":2}"#)),
        (json!([[], [["a"], [1]]]), "", Held("sheet = \"Sheet2\"")),
        (two_sheets(), "sheet = 2", Rows(r#"{"A":2,"b":"x"}"#)),
        (two_sheets(), "sheet = 'Orders'", Held("its sheets are")),
        (
            two_sheets(),
            "sheet = { match = 'Sheet.' }",
            Rows(r#"{"a":1,"_sheet":"Sheet1","b":null} {"a":2,"_sheet":"Sheet2","b":"x"}"#),
        ),
    ];
    for (sheets, read, expect) in cases {
        check("a.xlsx", workbook(&sheets, |_| ()), read, &expect);
    }
    check("a.xlsx", &workbook(&two_sheets(), |_| ())[..900], "", &Held("cut off"));
}

#[test]
fn merged_cells_name_each_column_of_a_two_row_header() {
    let file = workbook(&json!([[[], [null, "in", "out"], [1, 2, 3]]]), |sheet| {
        sheet.merge_range(0, 0, 1, 0, "id", &Format::new()).unwrap();
        sheet.merge_range(0, 1, 0, 2, "Q1", &Format::new()).unwrap();
    });
    check("a.xlsx", file, "header = [1, 2]", &Rows(r#"{"id":1,"Q1 in":2,"Q1 out":3}"#));
}

#[test]
fn an_ods_header_is_merged_too() {
    let rows = r#"<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>
        <table:table-row>
          <table:table-cell office:value-type="string" table:number-columns-spanned="2"><text:p>n</text:p></table:table-cell>
          <table:covered-table-cell/>
        </table:table-row>
        <table:table-row><table:table-cell table:number-columns-repeated="2" office:value-type="float" office:value="1"/></table:table-row>
        <table:table-row table:number-rows-repeated="1048000"><table:table-cell table:number-columns-repeated="1024"/></table:table-row>"#;
    check("a.ods", ods(&rows.replace("\n", "").replace("  ", "")), "header = 3", &Rows(r#"{"n":1,"n_1":1}"#));
}
