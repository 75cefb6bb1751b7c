//! What is too large is refused by name.

use ingestd::decode::limits::{COLUMNS, JSON_DEPTH, RECORD_BYTES};

use super::Expect::Held;
use super::check;
use super::fixtures::{gzip, ods, zip};

fn long_row() -> Vec<u8> {
    let (mut book, text) = (rust_xlsxwriter::Workbook::new(), "x".repeat(32_000));
    let (sheet, width) = (book.add_worksheet(), RECORD_BYTES / text.len() + 1);
    sheet.write_row(0, 0, (0..width).map(|column| format!("c{column}"))).unwrap();
    sheet.write_row(1, 0, vec![&text; width]).unwrap();
    book.save_to_buffer().unwrap()
}

#[test]
fn each_limit_holds_the_file() {
    let rows = "a\n".repeat(600_000).into_bytes();
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(JSON_DEPTH + 1), "]".repeat(JSON_DEPTH + 1));
    let repeated = r#"<table:table-row table:number-rows-repeated="1000000">
        <table:table-cell table:number-columns-repeated="90" office:value-type="float" office:value="1"/></table:table-row>"#;
    for (name, content, read, reason) in [
        ("a.txt", vec![b'x'; RECORD_BYTES + (1 << 20)], "format = 'text'", "longer than 32"),
        ("a.csv", "a,".repeat(COLUMNS + 1).into_bytes(), "", "more than 16384 columns"),
        ("a.csv", format!("{}a", ",".repeat(2 * COLUMNS)).into_bytes(), "", "more than 16384 columns"),
        ("a.ods", ods(repeated), "", "limit for an ods file"),
        ("a.xlsx", long_row(), "header = 1", "row 2 is longer than 32"),
        ("a.json", deep.into_bytes(), "", "more than 128 deep"),
        ("a.csv.gz", gzip(&rows), "max_unpacked = '1MB'", "max_unpacked"),
        ("a.zip", zip(&[("a.csv", &rows)]), "max_unpacked = '1MB'", "max_unpacked"),
        ("a.csv.gz", gzip(&gzip(&gzip(&gzip(&rows)))), "", "packed more than 3 times"),
    ] {
        check(name, content, read, &Held(reason));
    }
}
