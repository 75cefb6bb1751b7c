//! What is too large is refused by name.

use ingestd::decode::limits::{COLUMNS, JSON_DEPTH, MEMBERS, RECORD_BYTES, XML_DEPTH, XML_NAMES};

use super::Expect::Held;
use super::check;
use super::fixtures::{gzip, ods, tar, written_elsewhere, zip};
use super::markup::spreadsheet;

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

#[test]
fn each_limit_of_markup_and_archives_holds_the_file() {
    let records = |inner: String| format!("<c><r>{inner}</r><r/></c>").into_bytes();
    let names = |count: usize| String::from_iter((0..count).map(|number| format!("<a{number}/>")));
    let sheet = |rows: &str| spreadsheet(&format!("<Worksheet><Table>{rows}</Table></Worksheet>")).into_bytes();
    let many =
        [tar(&[(".a", b"")])[..512].repeat(1000)].map(|headers| gzip(&headers)).concat().repeat(MEMBERS / 1000 + 1);
    let rows = "a\n".repeat(600_000).into_bytes();
    let mut slow = written_elsewhere("agile-sha1.xlsx");
    let rounds = memchr::memmem::find(&slow, b"\"1000\" saltSize=\"16\"").unwrap();
    slow[rounds..rounds + 20].copy_from_slice(b"\"999999999\"         ");
    for (name, content, read, reason) in [
        ("a.xml", records("x".repeat(RECORD_BYTES * 3 / 2)), "records = '/c/r'", "longer than 32"),
        ("a.xml", records("<a>".repeat(XML_DEPTH) + "</a>".repeat(XML_DEPTH).as_str()), "", "more than 60 deep"),
        ("a.xml", records(names(COLUMNS + 1)), "", "more than 16384 columns"),
        ("a.xml", records(names(XML_NAMES)), "records = '/c/r'", "different elements"),
        ("a.xls", "<table><td>".repeat(XML_DEPTH + 1).into_bytes(), "", "more than 60 deep"),
        ("a.xls", format!("<table>{}", "<td colspan=1000>".repeat(17)).into_bytes(), "", "more than 16384 columns"),
        ("a.xls", format!("<table>{}", "<tr><td colspan=1000>".repeat(10_001)).into_bytes(), "", "10000000 cells"),
        ("a.xls", sheet("<Row ss:Index='4000000000'/>"), "", "10000000 cells"),
        ("a.xls", sheet("<Row><Cell ss:Index='20000'/></Row>"), "", "more than 16384 columns"),
        ("a.tgz", many, "max_unpacked = '1GB'", "more than 200000 members"),
        ("a.tgz", gzip(&tar(&[("a.csv", &rows)])), "max_unpacked = '1MB'", "max_unpacked"),
        ("a.7z", written_elsewhere("large.7z"), "max_unpacked = '1MB'", "max_unpacked"),
        ("a.xlsx", slow, "", "is hashed more than"),
    ] {
        check(name, content, read, &Held(reason));
    }
}
