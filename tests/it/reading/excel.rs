//! Workbooks.

use std::io::Cursor;

use calamine::{Data, Reader};
use fastrand::Rng;
use ingestd::decode::{Header, ReadOptions};
use rust_xlsxwriter::{Format, Workbook, Worksheet};
use serde_json::{Value, json};

use super::Expect::{Held, Rows, Warns};
use super::fixtures::{ods, zip};
use super::library::{Table, read};
use super::suggestions::check_suggestion;
use super::{check, check_next, job};

/// Each sheet is a list of rows. A pair is a number and its format.
pub fn workbook(sheets: &Value, finish: impl Fn(&mut Worksheet)) -> Vec<u8> {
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
        (json!([[["a", "b"], [1, 2, null, "note"]]]), "", Warns(r#"{"a":1,"b":2}"#, "first at D2")),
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

const STRINGS: &str = "<sst><si><t>a</t></si><si/><!-- <si><t>no</t></si> --><si><t><![CDATA[</si>]]></t></si></sst>";

/// A workbook of one sheet, given what is inside its `worksheet` and its `styleSheet`.
pub fn xlsx(sheet: &str, strings: &str, styles: &str) -> Vec<u8> {
    xlsx_with("", sheet, strings, styles)
}

fn xlsx_with(settings: &str, sheet: &str, strings: &str, styles: &str) -> Vec<u8> {
    let book = format!(r#"<workbook>{settings}<sheets><sheet name="s" r:id="1"/></sheets></workbook>"#);
    let link = |kind, target| {
        format!(
            r#"<Relationships><Relationship Id="1" Type="/relationships/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    zip(&[
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml").as_bytes()),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "/xl/worksheets/s.xml").as_bytes()),
        ("xl/workbook.xml", book.as_bytes()),
        ("xl/SharedStrings.xml", strings.as_bytes()),
        ("xl/styles.xml", format!("<styleSheet>{styles}</styleSheet>").as_bytes()),
        ("xl/worksheets/s.xml", format!("<?xml version='1.0'?><worksheet>{sheet}</worksheet>").as_bytes()),
    ])
}

/// A column `a` with one cell.
fn one_cell(cell: &str) -> String {
    format!(r#"<sheetData><row><c t="s"><v>0</v></c></row><row>{cell}</row></sheetData>"#)
}

fn read_in_pieces(file: &[u8], bytes: usize) -> Result<Table, String> {
    let options = ReadOptions { header: Header::First, chunk_bytes: Some(bytes), ..ReadOptions::default() };
    read("a.xlsx", &[file], &options)
}

/// Each cell's XML, and its text.
const TEXT_CELLS: [(&str, &str); 8] = [
    (r#"<c t="s"><v> 2 </v></c>"#, "</si>"),
    (r#"<x:c t='inlineStr'><x:v>9</x:v><x:is><x:t> a&amp;&#233;! </x:t></x:is></x:c>"#, "a&é!"),
    (r#"<c t="inlineStr"><is><t><![CDATA[</row><row r="1"><!--]]></t></is></c>"#, r#"</row><row r="1"><!--"#),
    (r#"<c t="inlineStr"><is><t>a<!-- </row></sheetData> -->b<?c </row> ?></t></is></c>"#, "ab"),
    (
        r#"<c t="inlineStr"><is><r><rPr><b/></rPr><t xml:space="preserve">a </t></r><r><t>b</t></r><rPh><t>c</t></rPh></is></c>"#,
        "a b",
    ),
    (r#"<c t="str"><f>A1&amp;"?"</f><v>a_x000D__xD83D__xDE00__x005F_x0041_</v></c>"#, "a\r😀_x0041_"),
    ("<c t=\"str\"><v>a\r\nb</v></c>", "a\nb"),
    ("<c><v>no number</v></c>", "no number"),
];

#[test]
fn rows_are_the_same_wherever_the_xml_is_cut() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let mut sheet = r#"<sheetData><row><c t="s"><v>0</v></c><c t="str"><v>n</v></c></row>"#.to_owned();
        let (mut number, mut expected) = (1, Vec::new());
        for _ in 0..random.usize(1..40) {
            let (is_stated, prefix) = (random.u8(..4) == 0, if random.bool() { "x:" } else { "" });
            number += if is_stated { random.u32(1..4) } else { 1 };
            let stated = if is_stated { format!(r#" r="{number}""#) } else { String::new() };
            if random.u8(..6) == 0 {
                sheet += &format!("<{prefix}row{stated}/>\n");
                continue;
            }
            let (cell, text) = random.choice(TEXT_CELLS).unwrap();
            // A cell that states its place lands beside the other only if the row was counted right.
            let place = if random.bool() { format!(r#" r="B{number}""#) } else { String::new() };
            sheet += &format!("<{prefix}row{stated}>{cell}<c{place}><v>{number}</v></c></{prefix}row >");
            expected.push(json!({"a": text, "n": number}));
        }
        let file = xlsx(&(sheet + "</sheetData><extLst><row><c><v>1</v></c></row></extLst>"), STRINGS, "");
        for bytes in [1, random.usize(2..400), 1 << 20] {
            assert_eq!(read_in_pieces(&file, bytes).unwrap().rows(), expected, "seed {seed}, {bytes} bytes");
        }
    }
}

#[test]
fn damaged_xml_holds_the_file() {
    let cells = [
        (r#"<c t="s"><v>3</v></c>"#, "shared string 3"),
        (r#"<c t="s"><v>x</v></c>"#, "not a shared string's number"),
        (r#"<c t="n"><v>1,5</v></c>"#, "not a number"),
        (r#"<c t="b"><v>2</v></c>"#, "not a boolean"),
        (r#"<c t="q"><v>2</v></c>"#, "not a type of cell"),
        (r#"<c r="XFE2"><v>2</v></c>"#, "not a cell"),
        (r#"<c r="A1048577"><v>2</v></c>"#, "not a cell"),
        ("<c><v>&nbsp;</v></c>", "no character"),
        ("<c><v>1</c>", "ends before </v>"),
    ];
    for (cell, words) in cells {
        check("a.xlsx", xlsx(&one_cell(cell), STRINGS, ""), "", &Held(words));
    }
    let sheet = one_cell(&TEXT_CELLS.map(|cell| cell.0).concat());
    let cut_sheets = (0..sheet.len() - 1).map(|end| xlsx(&sheet[..end], STRINGS, ""));
    for (at, file) in cut_sheets.chain((0..STRINGS.len()).map(|end| xlsx(&sheet, &STRINGS[..end], ""))).enumerate() {
        let reason = read_in_pieces(&file, 1 + at % 90).unwrap_err();
        assert!(reason.contains("cut off or damaged:"), "{at}: {reason}");
    }
}

#[test]
fn a_sheet_with_a_wrong_checksum_is_held() {
    let mut file = xlsx(&(one_cell("<c><v>1</v></c>") + "<a/>".repeat(50_000).as_str()), STRINGS, "");
    check("a.xlsx", &file, "", &Rows(r#"{"a":1}"#));
    let checksum = zip::ZipArchive::new(Cursor::new(&file)).unwrap().by_index(5).unwrap().crc32().to_le_bytes();
    while let Some(at) = memchr::memmem::find(&file, &checksum) {
        file[at] ^= 1;
    }
    check("a.xlsx", &file, "", &Held("checksum"));
}

#[test]
fn errors_and_uncalculated_formulas_are_null() {
    for cell in [r#"<c t="e"><v>#DIV/0!</v></c>"#, "<c><f>1+1</f><v/></c>", r#"<c><f t="shared" si="0"/></c>"#] {
        let file = xlsx(&one_cell(&format!("{cell}</row><row><c><v>1</v></c>")), STRINGS, "");
        check("a.xlsx", file, "", &Warns(r#"{"a":1}"#, "first at A2"));
    }
}

/// The library still tells the dates of xls and xlsb files.
#[test]
fn a_number_format_means_the_same_as_to_the_library() {
    let tokens = r#"0 #,## . ; % @ / - : yy M d h ss e E+ g b a aaa AM/PM General [h] [mm] [Red] [$-409] [&gt;1] \d _m *s &quot;days;&quot;"#;
    let (tokens, mut random): (Vec<_>, _) = (tokens.split(' ').collect(), Rng::with_seed(1));
    // The library lacks the Thai formats.
    for id in (0..71).chain(82..400) {
        let code: String = (0..random.usize(1..5)).map(|_| *random.choice(&tokens).unwrap()).collect();
        let custom = if id <= 81 { String::new() } else { format!(r#"<numFmt numFmtId="{id}" formatCode="{code}"/>"#) };
        let styles = format!(r#"<numFmts>{custom}</numFmts><cellXfs><xf/><xf numFmtId="{id}"/></cellXfs>"#);
        let file = xlsx(&one_cell(r#"<c s="1"><v>46082</v></c>"#), STRINGS, &styles);
        let expected = match &calamine::Xlsx::new(Cursor::new(&file)).unwrap().worksheet_range("s").unwrap()[(1, 0)] {
            Data::DateTime(value) if value.is_duration() => "a: duration",
            Data::DateTime(_) => "a: date",
            _ => "a: int",
        };
        assert_eq!(read_in_pieces(&file, 1 << 10).unwrap().columns, [expected], "{id} {code}");
    }
}

#[test]
fn an_xlsb_sheet_loads() {
    let record = |kind: u16, body: &[&[u8]]| {
        let kind = if kind < 128 { vec![kind as u8] } else { vec![kind as u8 | 128, (kind >> 7) as u8] };
        [kind, vec![body.concat().len() as u8], body.concat()].concat()
    };
    let letter = |letter: u8| [1, 0, 0, 0, letter, 0];
    let row = |row: u8| record(0, &[&[row], &[0; 16]]);
    let cell = |kind, column: u8, value: &[u8]| record(kind, &[&[column], &[0; 7], value]);
    let book = [record(156, &[&[0; 8], &letter(b'1'), &letter(b's')]), record(144, &[]), record(132, &[])];
    let sheet = [
        [record(129, &[]), record(148, &[&[0; 16]]), record(145, &[])],
        [row(0), cell(6, 0, &letter(b'a')), cell(6, 1, &letter(b'b'))],
        [row(1), cell(5, 0, &1.5f64.to_le_bytes()), cell(4, 1, &[1])],
    ];
    let links = br#"<Relationships><Relationship Id="1" Target="worksheets/s.bin"/></Relationships>"#;
    let file = zip(&[
        ("xl/workbook.bin", &book.concat()),
        ("xl/_rels/workbook.bin.rels", links),
        ("xl/worksheets/s.bin", &[sheet.concat().concat(), record(146, &[]), record(130, &[])].concat()),
    ]);
    check("a.xlsb", file, "", &Rows(r#"{"a":1.5,"b":true}"#));
}

#[test]
fn the_date_system_of_1904_is_read() {
    let file = xlsx_with(
        r#"<workbookPr date1904="1"/>"#,
        &one_cell(r#"<c s="0"><v>1</v></c>"#),
        STRINGS,
        r#"<cellXfs><xf numFmtId="14"/></cellXfs>"#,
    );
    check("a.xlsx", file, "", &Rows(r#"{"a":"1904-01-02"}"#));
}

#[test]
fn the_thai_formats_are_dates_too() {
    for id in 59..=82 {
        let file = xlsx(
            &one_cell(r#"<c s="0"><v>46082</v></c>"#),
            STRINGS,
            &format!(r#"<cellXfs><xf numFmtId="{id}"/></cellXfs>"#),
        );
        let expected = match id {
            79 => "a: duration",
            71..=81 => "a: date",
            _ => "a: int",
        };
        assert_eq!(read_in_pieces(&file, 1 << 10).unwrap().columns, [expected], "{id}");
    }
}

#[test]
fn parts_are_found_by_their_links_whatever_they_are_called() {
    let links = |links: &[(&str, &str)]| {
        let kinds = "http://purl.oclc.org/ooxml/officeDocument/relationships";
        let link = |(kind, target): &(&str, &str)| {
            format!(r#"<Relationship Id="{kind}" Type="{kinds}/{kind}" Target="{target}"/>"#)
        };
        format!("<Relationships>{}</Relationships>", String::from_iter(links.iter().map(link)))
    };
    let file = |dimension: &str, styles: &str| {
        let own = [("worksheet", "../content.xml"), ("styles", styles), ("sharedStrings", "./my%20words.xml")];
        let cells = one_cell(r#"<c s="1"><v>46082</v></c>"#);
        zip(&[
            ("_rels/.rels", links(&[("officeDocument", "/b/main.xml")]).as_bytes()),
            ("b/_rels/main.xml.rels", links(&own).as_bytes()),
            ("b/main.xml", br#"<x:workbook><x:sheet name="s" rel:id="worksheet"/></x:workbook>"#),
            ("b/my words.xml", STRINGS.as_bytes()),
            ("looks.xml", br#"<styleSheet><cellXfs><xf/><xf numFmtId="14"/></cellXfs></styleSheet>"#),
            ("content.xml", format!(r#"<worksheet><dimension ref="{dimension}"/>{cells}</worksheet>"#).as_bytes()),
        ])
    };
    for dimension in ["$A$1:$A$2", "A1", "C7:A1", "A1:XFE9999999", ""] {
        check("a.xlsx", file(dimension, "/looks.xml"), "", &Rows(r#"{"a":"2026-03-01"}"#));
    }
    check("a.xlsx", file("A1", "/gone.xml"), "", &Held("lacks its styles"));
}

#[test]
fn a_note_on_the_first_sheet_is_not_the_table() {
    let (table, rows) = (json!([["sku", "qty"], ["A1", 4], ["B2", 5]]), r#"{"sku":"A1","qty":4} {"sku":"B2","qty":5}"#);
    let note = json!([["See the next sheet."]]);
    for first in [
        json!([]),
        note.clone(),
        json!([["Confidential"]]),
        json!([["Stock report"], ["Generated 2026-03-01"], ["Confidential"]]),
        json!([["Hinweis"], [], ["Die Daten stehen auf dem nächsten Blatt"]]),
        json!([["Stock"], ["Made by:", "Ann"], ["Rows:", 2]]),
    ] {
        check_suggestion("a.xlsx", workbook(&json!([first, note, table]), |_| ()), "\"Sheet2\", \"Sheet3\"", rows);
    }
    for (first, rows) in [
        (json!([["code"], ["A1"]]), r#"{"code":"A1"}"#),
        (json!([["Order number"], [1], [2]]), r#"{"Order number":1} {"Order number":2}"#),
        (json!([["a", "b"], ["x", "Sent to the wrong door."]]), r#"{"a":"x","b":"Sent to the wrong door."}"#),
        (json!([["a", "b"]]), ""),
    ] {
        check("a.xlsx", workbook(&json!([first, table]), |_| ()), "", &Rows(rows));
    }
    let (project, remarks) = (job(""), json!([["remark"], ["It came a day late."]]));
    let row = r#"{"remark":"It came a day late."}"#;
    check_next(&project, "1.xlsx", workbook(&json!([remarks]), |_| ()), &Rows(row));
    check_next(&project, "2.xlsx", workbook(&json!([remarks, table]), |_| ()), &Rows(row));
}
