//! HTML tables and XML Spreadsheet 2003, saved as `.xls`.

use fastrand::Rng;
use ingestd::decode::{Footer, Header, ReadOptions};
use serde_json::Value;

use super::Expect::{Held, Rows, Warns};
use super::library::read;
use super::suggestions::check_suggestion;
use super::{check, check_next, job};

const ROWS: &str = r#"{"sku":"A1","qty":4} {"sku":"B2","qty":5}"#;
const TABLE: &str = "<table><tr><th>sku<th>qty<tr><td>A1<td>4<tr><td>B2<td>5</table>";

#[test]
fn a_page_with_a_table_is_a_sheet() {
    let plain = TABLE.replace("th>", "td>");
    for page in [
        TABLE.to_owned(),
        format!("<b>Stock</b><br>{TABLE}"),
        TABLE.replace("<t", "<T").replace("</t", "</T"),
        format!("\u{feff}\n<div>{plain}</div>"),
        format!("<?xml version='1.0'?><!DOCTYPE html><html><script>'<table>'</script><h1>Stock</h1>{TABLE}</html>"),
        format!("<table><tr><td>Stock</table><form><input type=hidden>{TABLE}</form>"),
        format!("<table><tr><td>Logo<td>Menu<tr><td>Left<td>{TABLE}</table>"),
        format!("<body>{}</td></body>", TABLE.replace("</table>", "")),
        TABLE.replace("<table>", "<table><tr><td colspan=2>Stock report<tr><td>&nbsp;"),
        TABLE.replace("A1", "<table><tr><td><b>A</b>1</table>"),
    ] {
        check("a.xls", page, "", &Rows(ROWS));
    }
    let foot = TABLE.replacen("<tr><td>", "<tfoot><tr><td>Total<td>9</tfoot><tr><td>", 1);
    check("a.xls", foot, "skip_footer = 'totals'", &Rows(ROWS));
    check_suggestion("a.csv", TABLE, "HTML", ROWS);
    check("a.xls", &TABLE[..TABLE.len() - 3], "", &Held("cut off"));
}

#[test]
fn cells_are_read_as_a_browser_shows_them() {
    let page = "<table><tr><th rowspan=2>id<th colspan='2'>Q1<tr><th>in<th>out\
        <tr><td rowspan=2>007<td> a &amp;\n b&nbsp;<td>x<br>y<tr><td>&eacute;&#8364;&#150;<td>&nbsp;</table>";
    let rows = r#"{"id":"007","Q1 in":"a & b","Q1 out":"x\ny"} {"id":null,"Q1 in":"é€–","Q1 out":null}"#;
    check("a.xls", page, "header = [1, 2]", &Rows(rows));
    let latin = |head: &str| [head.as_bytes(), b"<table><tr><th>a<tr><td>\xe4</table>"].concat();
    check("a.xls", latin("<meta content='text/html; charset=windows-1252'>"), "", &Rows(r#"{"a":"ä"}"#));
    check("a.xls", latin(""), "", &Held("[read] encoding"));
    let utf16: Vec<_> = format!("\u{feff}{TABLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    check("a.xls", utf16, "", &Rows(ROWS));
}

#[test]
fn an_error_or_login_page_is_held_though_it_has_a_table() {
    for page in [
        "<html><title>502</title>Bad gateway</html>",
        "<title>503 Service Unavailable</title><table><tr><th>a<th>b<th>c<tr><td>d<td>e<td>f<tr><td>g<td>h<td>i</table>",
        "<table><tr><td>User<td><input name=u><tr><td>Password<td><input type=PASSWORD></table>",
        "<html><title>Server Error</title><table><tr><th>Module<td>Core<tr><th>Handler<td>Static</table></html>",
        "<table><tr><td>Status<td>Service unavailable<tr><td>Request<td>abc</table>",
        "<table><tr><th>Code<th>Message<tr><td>500<td>Internal error</table>",
        "<table><tr><td>Hoppla<tr><td>Bitte später noch einmal versuchen</table>",
    ] {
        check("a.xls", page, "", &Held("HTML page"));
    }
    let statuses = "<table><tr><td>id<td>errors<tr><td>a<td>failed<tr><td>b<td>no</table>";
    check("a.xls", statuses, "", &Rows(r#"{"id":"a","errors":"failed"} {"id":"b","errors":"no"}"#));
    check("a.xls", "<table><tr><td>id<tr><td>1<tr><td>2</table>", "", &Rows(r#"{"id":1} {"id":2}"#));
    let log =
        "<title>Error log</title><table><tr><th>id<th>what<th>n<tr><td>a<td>denied<td>1<tr><td>b<td>error<td>2</table>";
    check("a.xls", log, "", &Rows(r#"{"id":"a","what":"denied","n":1} {"id":"b","what":"error","n":2}"#));
    let project = job("");
    check_next(&project, "1.xls", TABLE, &Rows(ROWS));
    let quiet_day = "<table><tr><td>sku<td>qty<tr><td>not found<td>1</table>";
    check_next(&project, "2.xls", quiet_day, &Rows(r#"{"sku":"not found","qty":1}"#));
}

#[test]
fn no_table_of_a_page_is_left_out_in_silence() {
    let filters = "<table><tr><td>From<td>May<tr><td>To<td>June</table>";
    check_suggestion("a.xls", format!("{filters}{TABLE}"), "2 tables", ROWS);
    let page = |number| {
        format!(r#"{{"sku":"A1","qty":4,"_sheet":"Table {number}"}} {{"sku":"B2","qty":5,"_sheet":"Table {number}"}}"#)
    };
    check_suggestion("a.xls", TABLE.repeat(2), "unite them", &(page(1) + page(2).as_str()));
    check("a.xls", format!("{TABLE}<table><tr><td>C3<td>6</table>"), "", &Held("2 tables"));
}

pub fn spreadsheet(sheets: &str) -> String {
    let styles = r#"<Styles><Style ss:ID="span"><NumberFormat ss:Format="[h]:mm"/></Style></Styles>"#;
    let space = "urn:schemas-microsoft-com:office:spreadsheet";
    format!(r#"<?xml version="1.0"?><Workbook xmlns="{space}" xmlns:ss="{space}">{styles}{sheets}</Workbook>"#)
}

fn sheet(rows: &str) -> String {
    format!(r#"<Worksheet ss:Name="s"><Table>{rows}</Table></Worksheet>"#)
}

fn cell(attributes: &str, kind: &str, value: &str) -> String {
    format!(r#"<Cell {attributes}><Data ss:Type="{kind}">{value}</Data></Cell>"#)
}

#[test]
fn an_xml_spreadsheet_has_typed_cells() {
    let one = |cell: &str| spreadsheet(&sheet(&format!("<Row><Cell><Data>a</Data></Cell></Row><Row>{cell}</Row>")));
    for (cell, value) in [
        (cell("", "String", "007"), r#""007""#),
        (cell("", "String", "a&#10;<B>b</B>&amp;"), r#""a\nb&""#),
        (cell("", "Number", "1.1000000000000001"), "1.1"),
        (cell("", "Number", "9007199254740993"), "9007199254740993"),
        (cell("", "Boolean", "1"), "true"),
        (cell("", "DateTime", "2026-03-01T00:00:00.000"), r#""2026-03-01""#),
        (cell("", "DateTime", "2026-03-01T14:30:05.250"), r#""2026-03-01T14:30:05.25""#),
        (cell("", "DateTime", "1899-12-31T14:30:00.000"), r#""14:30:00""#),
        (cell("ss:StyleID='span'", "DateTime", "1900-01-01T12:00:00.000"), r#""PT36H""#),
        ("<Cell><Data ss:Type='Number'>1</Data><Comment><Data>no</Data></Comment></Cell>".into(), "1"),
    ] {
        check("a.xls", one(&cell), "", &Rows(&format!(r#"{{"a":{value}}}"#)));
    }
    let file = one(&cell("", "Number", "1"));
    check("a.xml", &file, "", &Rows(r#"{"a":1}"#));
    check("a.xls", &file[..file.len() - 11], "", &Held("cut off"));
    check("a.xls", one(&cell("", "Error", "#DIV/0!")), "", &Warns("", "first at A2"));
    check("a.xls", one("<Cell/><Cell ss:Index='1'/>"), "", &Held("goes back"));
    let hidden =
        "<Worksheet ss:Name='h'><WorksheetOptions><Visible>SheetHidden</Visible></WorksheetOptions></Worksheet>";
    check("a.xls", file.replace("<Worksheet", &format!("{hidden}<Worksheet")), "", &Rows(r#"{"a":1}"#));
}

#[test]
fn spans_and_indexes_put_each_value_in_its_column() {
    const SIZE: usize = 6;
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let names = (0..SIZE).map(|column| format!("c{column}"));
        let mut html = format!("<table><tr>{}", String::from_iter(names.clone().map(|name| format!("<th>{name}"))));
        let mut xml = format!("<Row>{}</Row>", String::from_iter(names.map(|name| cell("", "String", &name))));
        let (mut taken, mut expected) = ([[false; SIZE]; SIZE], Vec::new());
        for row in 0..SIZE {
            let (mut values, mut next) = (serde_json::Map::new(), 0);
            html += random.choice(["<tr>", "</tr>\n<TR>"]).unwrap();
            xml += "<Row>";
            for column in 0..SIZE {
                let is_free = !taken[row][column];
                values.insert(format!("c{column}"), is_free.then(|| format!("v{row}{column}")).into());
                if !is_free {
                    continue;
                }
                let free = taken[row][column..].iter().take_while(|taken| !**taken).count();
                let (width, height) = (random.usize(1..=free.min(2)), random.usize(1..=(SIZE - row).min(2)));
                taken[row..row + height].iter_mut().for_each(|row| row[column..column + width].fill(true));
                html += &format!("<td colspan={width} rowspan='{height}'>v{row}{column}");
                html += random.choice(["", "</td>", " <!-- <td> -->"]).unwrap();
                let index = if column == next { String::new() } else { format!("ss:Index='{}'", column + 1) };
                let merge = format!("{index} ss:MergeAcross='{}' ss:MergeDown='{}'", width - 1, height - 1);
                xml += &cell(&merge, "String", &format!("v{row}{column}"));
                next = column + width;
            }
            xml += "</Row>";
            expected.extend((next > 0).then_some(Value::Object(values)));
        }
        let options = ReadOptions { header: Header::Rows(vec![1]), footer: Footer::Rows(0), ..ReadOptions::default() };
        for file in [html + "</table>", spreadsheet(&sheet(&xml))] {
            assert_eq!(read("a.xls", &[&file], &options).unwrap().rows(), expected, "seed {seed}: {file}");
        }
    }
}

#[test]
fn sort_keys_footnotes_and_pagers_do_not_change_a_pages_numbers() {
    let page = "<table><tr><th>a<th>b\
        <tr><td><span style='display: none'>0<span>1</span>0</span>10.5<td>120<sup>1</sup>\
        <tr><td>2<td>1<sup>st</sup>\
        <tr><td colspan=2><table><tr><td>1<td>2</table></table>";
    check("a.xls", page, "", &Rows(r#"{"a":10.5,"b":"120^1"} {"a":2,"b":"1st"}"#));
}
