//! XML.

use fastrand::Rng;
use ingestd::decode::{MaxBadRows, ReadOptions};
use serde_json::{Map, Value};

use super::Expect::{Held, Rows, Warns};
use super::fixtures::gzip;
use super::library::read;
use super::suggestions::check_suggestion;
use super::{check, check_next, job};

const TWO: &str = r#"{"a":1} {"a":2}"#;
const ITEMS: &str = "<item><a>1</a></item><item><a>2</a></item>";

#[test]
fn the_record_is_the_element_that_repeats() {
    for (content, expect) in [
        (format!("<c>{ITEMS}</c>"), Rows(TWO)),
        (format!("<c><items count='2'>{ITEMS}</items></c>"), Rows(TWO)),
        (format!("<s:Envelope xmlns:s='u'><s:Header/><s:Body><r>{ITEMS}</r></s:Body></s:Envelope>"), Rows(TWO)),
        (format!("<c><head><day>1</day></head>{ITEMS}</c>"), Warns(TWO, "left out /c/head")),
        (format!("<c><status>ok</status><items>{ITEMS}</items></c>"), Warns(TWO, "left out /c/status")),
        (format!("<?xml version='1.0'?><!-- <c> --><!DOCTYPE c [<!ELEMENT c ANY>]><c>{ITEMS}</c>\n\n\0"), Rows(TWO)),
        (format!("<c><xs:schema><s><e n='a'/><e n='b'/><e n='c'/></s></xs:schema>{ITEMS}</c>"), Warns(TWO, "left out")),
        ("<table><row a='1'/><row a='2'/></table>".into(), Rows(TWO)),
        ("<c><a>1</a><a>2</a></c>".into(), Rows(TWO)),
        ("<c><item><a>1</a></item></c>".into(), Rows(r#"{"a":1}"#)),
        ("<c><list><item><a>1</a></item></list></c>".into(), Rows(r#"{"a":1}"#)),
        ("<c><item a='1'><t>x</t><t>y</t></item></c>".into(), Rows(r#"{"a":1,"t":["x","y"]}"#)),
        ("<orders><order><l a='1'/><l a='2'/></order></orders>".into(), Rows(r#"{"l":[{"@a":"1"},{"@a":"2"}]}"#)),
        ("<errors><error a='1'/><error a='2'/></errors>".into(), Rows(TWO)),
        (format!("<rss><channel><link/><link/>{ITEMS}</channel></rss>"), Rows(TWO)),
        ("<rss><channel><link>x</link><link href='y'/></channel></rss>".into(), Rows("")),
        ("<feed><link href='x'/><link href='y'/><entry><a>1</a></entry></feed>".into(), Rows(r#"{"a":1}"#)),
        (
            "<Set><xs:schema><xs:element n='a'/><xs:element n='b'/></xs:schema><T><a>1</a></T></Set>".into(),
            Rows(r#"{"a":1}"#),
        ),
        ("<c/>".into(), Rows("")),
        ("<c a='1'/>".into(), Warns("", "records = \"/c\"")),
        ("<c day='1'><items/></c>".into(), Rows("")),
    ] {
        check("a.xml", content, "", &expect);
    }
    check("a.xml.gz", gzip(format!("<c>{ITEMS}</c>").as_bytes()), "", &Rows(TWO));
}

#[test]
fn doubt_about_the_record_holds_the_file_with_a_path_that_loads_it() {
    let far = format!("<c>{ITEMS}<!--{}--><b x='1'/><b x='2'/></c>", " ".repeat(300_000));
    for (content, words, rows) in [
        (format!("<c><b x='1'/><b x='2'/>{ITEMS}</c>"), "/c/item or /c/b", TWO),
        (far, "/c/item or /c/b", TWO),
        (format!("<c>{ITEMS}<special><a>3</a></special></c>"), "/c/special", TWO),
        (format!("<c><shelf><title>t</title>{ITEMS}</shelf></c>"), "/c/shelf/item", TWO),
        ("<order><a>1</a><b>x</b></order>".into(), "records = \"/order\"", r#"{"a":1,"b":"x"}"#),
        (ITEMS.into(), "records = \"/item\"", TWO),
    ] {
        check_suggestion("a.xml", content, words, rows);
    }
    check_suggestion("a.csv", format!("<c>{ITEMS}</c>"), "it is XML", TWO);
    check("a.csv", "<title>,<date>\nx,1\n", "", &Rows(r#"{"<title>":"x","<date>":1}"#));
}

#[test]
fn records_names_the_record() {
    let groups = "<p:c xmlns:p='u'><g><p:item a='1'/></g><g><q:item xmlns:q='u' a='2'/></g></p:c>";
    check("a.xml", groups, "records = '/c/g/item'", &Rows(TWO));
    check("a.xml", format!("<c>{ITEMS}</c>"), "records = '/c/itme'", &Held("records = \"/c/item\""));
    check("a.xml", format!("<c>{ITEMS}</c>"), "records = '/d/item'", &Held("records = \"/c/item\""));
    check("a.xml", "<c></c>", "records = '/c/item'", &Rows(""));
    check("a.xml", "<c><error>Denied</error></c>", "records = '/c/item'", &Held("error message"));
}

#[test]
fn a_job_reads_its_later_files_as_it_read_the_first() {
    let project = job("");
    let first = "<c><o n='1'><l a='1'/><l a='2'/></o><o n='2'/></c>";
    check_next(&project, "1.xml", first, &Rows(r#"{"n":1,"l":[{"@a":"1"},{"@a":"2"}]} {"n":2,"l":null}"#));
    check_next(&project, "2.xml", "<c><o n='3'><l a='3'/></o></c>", &Rows(r#"{"n":3,"l":[{"@a":"3"}]}"#));
    check_next(&project, "3.xml", "<c><o n='4'><l a='4'/><l/></o></c>", &Rows(r#"{"n":4,"l":[{"@a":"4"},{}]}"#));
    check_next(&project, "4.xml", "<c><head><day>1</day></head></c>", &Held("none of the job's columns"));
}

#[test]
fn a_list_stays_one_under_another_name() {
    let project = job("[columns]\ntags = { from = 't' }");
    check_next(&project, "1.xml", "<c><r n='1'><t>x</t><t>y</t></r></c>", &Rows(r#"{"n":1,"tags":["x","y"]}"#));
    check_next(&project, "2.xml", "<c><r n='2'><t>z</t></r></c>", &Rows(r#"{"n":2,"tags":["z"]}"#));
}

#[test]
fn a_child_that_first_repeats_late_is_a_list_in_all_rows() {
    let early = "<r><n>1</n><l><a>x</a></l></r>".repeat(10_000);
    let file = format!("<c>{early}<r><n>2</n><l><a>y</a></l><l><a>z</a></l></r></c>");
    let project = job("");
    project.deliver("a.xml", file).run().exits(0);
    assert_eq!(project.rows()[0].to_string(), r#"{"n":1,"l":[{"a":"x"}]}"#);
}

#[test]
fn no_value_of_a_record_is_lost() {
    for (record, row) in [
        ("<r><p cur='EUR'>1.50</p><at><city>Ulm</city></at></r>", r#"{"p":1.5,"p_cur":"EUR","at_city":"Ulm"}"#),
        ("<r a='&#233;&lt;'><b>x&amp;<![CDATA[</r><r>]]>&#x1F600;</b></r>", r#"{"a":"é<","b":"x&</r><r>😀"}"#),
        ("<r a='>/>'><b> x\r\ny </b><!-- </r> --><c/></r>", r#"{"a":">/>","b":" x\ny ","c":null}"#),
        ("<r id='1'><id>2</id></r>", r#"{"@id":1,"id":2}"#),
        ("<r><a_b>1</a_b><a><b>2</b></a></r>", r#"{"a_b":1,"a/b":2}"#),
        ("<r><g:id>1</g:id><id>2</id><g:b>3</g:b></r>", r#"{"g:id":1,"id":2,"b":3}"#),
        ("<r><a xsi:nil='true'/><b>2026-03-01</b></r>", r#"{"a":null,"b":"2026-03-01"}"#),
        ("<r><p>a <b>b</b> c</p></r>", r#"{"p":"a <b>b</b> c"}"#),
        ("<r a='1'>x</r>", r#"{"r":"x","a":1}"#),
        ("<r><a>1</a><r>2</r></r>", r#"{"a":1,"r":2}"#),
        ("<r><l n='1'>x</l><b>1</b><l><t>007</t></l></r>", r##"{"l":[{"#text":"x","@n":"1"},{"t":"007"}],"b":1}"##),
    ] {
        check("a.xml", format!("<c>{record}\n{record}</c>"), "", &Rows(&format!("{row} {row}")));
    }
}

#[test]
fn the_declared_encoding_is_read_strictly() {
    let file = |label: &str, value: &[u8]| {
        [format!("<?xml version='1.0' encoding='{label}'?>\n<c><r a='").as_bytes(), value, b"'/></c>"].concat()
    };
    let utf16 = "\u{feff}<c><r a='ä'/></c>".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (content, read, expect) in [
        (file("ISO-8859-1", b"\xe4"), "", Rows(r#"{"a":"ä"}"#)),
        (file("utf-16", "ä".as_bytes()), "", Rows(r#"{"a":"ä"}"#)),
        (utf16, "", Rows(r#"{"a":"ä"}"#)),
        (file("UTF-8", b"\xe4"), "", Held("line 2: the text is not valid UTF-8")),
        (file("UTF-8", b"\xe4"), "encoding = 'windows-1252'", Rows(r#"{"a":"ä"}"#)),
        (file("Shift_JIS", b"\x81"), "", Held("not valid Shift_JIS")),
        (file("martian", b"x"), "", Held("[read] encoding")),
    ] {
        check("a.xml", content, read, &expect);
    }
}

#[test]
fn no_entity_of_a_dtd_is_expanded() {
    let project = job("");
    let secret = project.write("secret", "hush").path("secret");
    let file = format!("<!DOCTYPE c [<!ENTITY e SYSTEM 'file://{}'>]><c><r><a>&e;</a></r><r/></c>", secret.display());
    assert!(!check_next(&project, "a.xml", file, &Held("no DTD is read")).stderr.contains("hush"));
}

#[test]
fn what_a_failed_download_leaves_is_held() {
    for (content, words) in [
        ("<?xml version='1.0'?><Error><Code>NoSuchKey</Code><Key>a.xml</Key></Error>", "error message"),
        ("<ErrorResponse><Error><Code>X</Code></Error><RequestId>1</RequestId></ErrorResponse>", "error message"),
        ("<Response><Errors><Error><Code>X</Code></Error></Errors></Response>", "error message"),
        ("<s:Envelope><s:Body><s:Fault><faultcode>X</faultcode></s:Fault></s:Body></s:Envelope>", "error message"),
        ("<r><result><status>failed</status></result></r>", "error message"),
        ("<response status='error'/>", "error message"),
        ("<!DOCTYPE html><html><body><p>a</p><p>b</p></body></html>", "HTML page"),
        ("Service unavailable", "not XML"),
        (&format!("<c>{ITEMS}</c>Fatal error"), "outside its root"),
    ] {
        check("a.xml", content, "", &Held(words));
    }
    check("a.csv", "<Error><Code>AccessDenied</Code></Error>", "", &Held("error message"));
}

#[test]
fn a_file_that_is_cut_off_anywhere_is_held() {
    let file = "<?xml version='1.0'?><c><r a='1'><b>x&amp;</b></r><!-- c --><r a='2'><b><![CDATA[é]]></b></r></c>";
    let options = ReadOptions { max_bad_rows: MaxBadRows::Percent(100.0), ..ReadOptions::default() };
    for end in 1..file.len() {
        assert!(read("a.xml", &[&file.as_bytes()[..end]], &options).is_err(), "{end}");
    }
    check("a.xml", &file[..file.len() - 4], "", &Held("cut off"));
}

const BAD_RECORDS: [&str; 8] = [
    "<r><a>B&Q</a></r>",
    "<r><a>1 < 2</a></r>",
    "<r><a>1</b></r>",
    "<r><a>1</r>",
    "<r><a>1</a>",
    "<r><a>1</a></rr>",
    "<r a='1/>",
    "<r a='1' a='2'/>",
];

#[test]
fn random_records_come_back_and_a_bad_one_is_rejected_alone() {
    let texts =
        [("x", "x"), ("é&amp;", "é&"), ("<![CDATA[</r><r>]]>", "</r><r>"), ("a<!-- <r> -->b", "ab"), ("&#x3c;", "<")];
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let (mut file, mut rows, mut bad_lines) = ("<c xmlns:p='u'>\n".to_owned(), Vec::new(), Vec::new());
        for line in 2..random.u64(6..60) {
            if line > 3 && random.u8(..6) == 0 {
                file += random.choice(BAD_RECORDS).unwrap();
                bad_lines.push(line);
            } else {
                let mut row = Map::from_iter([("n".into(), line.into())]);
                file += &format!("<r n=\"{line}\">");
                for name in ["a", "rr", "c"].into_iter().filter(|_| random.u8(..4) > 0).collect::<Vec<_>>() {
                    let ((written, text), prefix) = (random.choice(texts).unwrap(), random.choice(["", "p:"]).unwrap());
                    file += &format!("<{prefix}{name}>{written}</{prefix}{name} >");
                    row.insert(name.into(), text.into());
                }
                file += "</r>";
                rows.push(Value::Object(row));
            }
            file.push('\n');
        }
        file += "</c>";
        for bytes in [1, random.usize(2..300), 1 << 20] {
            let options = ReadOptions {
                max_bad_rows: MaxBadRows::Percent(100.0),
                chunk_bytes: Some(bytes),
                ..ReadOptions::default()
            };
            let table =
                read("a.xml", &[&file], &options).unwrap_or_else(|reason| panic!("seed {seed}: {reason}\n{file}"));
            let mut found = table.rows();
            found.iter_mut().for_each(|row| row.as_object_mut().unwrap().retain(|_, value| !value.is_null()));
            assert_eq!(found, rows, "seed {seed}, {bytes} bytes");
            assert_eq!(Vec::from_iter(table.rejects.iter().map(|reject| reject.line)), bad_lines, "seed {seed}");
        }
    }
    for bad in BAD_RECORDS {
        check(
            "a.xml",
            format!("<c>{bad}\n<r><a>1</a></r><r><a>2</a></r></c>"),
            "max_bad_rows = 1",
            &Warns(TWO, "line 1"),
        );
    }
}

#[test]
fn an_element_that_starts_to_repeat_is_a_bad_row_and_changes_no_other() {
    let project = job("max_bad_rows = 1");
    check_next(&project, "1.xml", "<c><r><s>a</s><p><m>x</m></p></r></c>", &Rows(r#"{"s":"a","p_m":"x"}"#));
    for (name, repeating) in [("2.xml", "<s>c</s><s>d</s>"), ("3.xml", "<p><m>c</m></p><p><m>d</m></p>")] {
        let file = format!("<c><r><s>b</s><p><m>y</m></p></r><r>{repeating}</r></c>");
        check_next(&project, name, file, &Warns(r#"{"s":"b","p_m":"y"}"#, "repeats"));
    }
}
