//! Seeded mutation fuzzing of the parsers written here: no panic, no hang and no row unaccounted for.
//!
//! `INGESTD_FUZZ_SECONDS` runs each target for that long, and `INGESTD_FUZZ_SEED` starts it elsewhere.

use std::panic::catch_unwind;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use fastrand::Rng;
use ingestd::decode::{Footer, Format, Header, MaxBadRows, ReadOptions};
use ingestd::schema::{Declared, Origin, Spelling};
use ingestd::select::{Params, Template};
use ingestd::values::number::Mark;
use ingestd::values::pattern::Pattern;
use ingestd::values::render;

use super::excel::xlsx;
use super::fixtures::{avro, ods, sample_batch, tar, written_elsewhere};
use super::library::{UNSETTLED, read};

const QUICK_ROUNDS: u64 = 400;
const HANG: Duration = Duration::from_secs(120);
const TOKENS: &str = "\" \"\" ' \\ , ; | \t \n \r \r\n { } [ ] : null true - . e999 0 9999999999999999999999 \
    1,5 1.234,5 NA é 中 \u{feff} \\ud800 2026-03-01 13/01/2026 25:61 P1DT1H sep=; Total ${ yyyy MMM \0";

fn mutate(seed: &[u8], random: &mut Rng) -> Vec<u8> {
    let tokens: Vec<_> = TOKENS.split(' ').chain([" "]).collect();
    let mut bytes = seed.to_vec();
    for _ in 0..random.usize(1..6) {
        let start = random.usize(..=bytes.len());
        let end = (start + random.usize(..12)).min(bytes.len());
        match random.u8(..16) {
            0 => bytes.truncate(start),
            1 => drop(bytes.splice(start..end.min(start + 1), [random.u8(..)])),
            2..5 => drop(bytes.drain(start..end)),
            5..7 => drop(bytes.splice(start..start, bytes[start..end].repeat(random.usize(1..40)))),
            7..10 => drop(bytes.splice(start..end, pick(&tokens, random).bytes())),
            _ => drop(bytes.splice(start..start, pick(&tokens, random).bytes())),
        }
    }
    bytes
}

pub fn pick<T: Clone>(choices: &[T], random: &mut Rng) -> T {
    random.choice(choices).unwrap().clone()
}

/// The rounds run on a thread of their own, so that one which never ends can be named.
pub fn fuzz(name: &str, seeds: Vec<Vec<u8>>, target: fn(&[u8], &mut Rng)) {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let (seconds, first) = (setting("INGESTD_FUZZ_SECONDS"), setting("INGESTD_FUZZ_SEED").unwrap_or(0));
    let (started, (begin, begun)) = (Instant::now(), channel());
    let worker = std::thread::spawn(move || {
        let goes_on =
            |round: &u64| seconds.map_or(round - first < QUICK_ROUNDS, |most| started.elapsed().as_secs() < most);
        let mut failed = Vec::new();
        for round in (first..).take_while(goes_on) {
            begin.send(round).unwrap();
            let mut random = Rng::with_seed(round);
            let input = mutate(&pick(&seeds, &mut random), &mut random);
            if catch_unwind(|| target(&input, &mut random.clone())).is_err() {
                failed.push(format!("seed {round}: {}", input[..input.len().min(400)].escape_ascii()));
            }
        }
        failed
    });
    let mut round = first;
    loop {
        match begun.recv_timeout(HANG) {
            Ok(next) => round = next,
            Err(RecvTimeoutError::Timeout) => panic!("{name} hangs on seed {round}"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    let failed = worker.join().unwrap();
    println!("{name}: {} executions, {} failed", round + 1 - first, failed.len());
    assert!(failed.is_empty(), "{}", failed[..failed.len().min(10)].join("\n"));
}

fn texts(seeds: &[&str]) -> Vec<Vec<u8>> {
    seeds.iter().map(|seed| seed.as_bytes().to_vec()).collect()
}

fn options(format: Format, random: &mut Rng) -> ReadOptions {
    let headers = [Header::Detect, Header::Detect, Header::First, Header::None, Header::Rows(vec![1, 2])];
    let mut options = ReadOptions {
        format: Some(format),
        header: pick(&headers, random),
        footer: pick(&[Footer::Detect, Footer::Detect, Footer::Totals, Footer::Rows(0), Footer::Rows(2)], random),
        trailer: (random.u8(..12) == 0).then(|| regex::Regex::new(r"(?<rows>\d+)").unwrap()),
        skip_lines: (random.u8(..8) == 0).then(|| regex::Regex::new("^[#1]").unwrap()),
        preamble: Vec::from_iter((random.u8(..12) == 0).then(|| regex::Regex::new("^(?<lead>[a-i2])").unwrap())),
        max_bad_rows: MaxBadRows::Percent(100.0),
        chunk_bytes: Some(random.usize(500..5000)),
        ..ReadOptions::default()
    };
    if random.u8(..10) == 0 {
        options.encoding = pick(&[encoding_rs::GB18030, encoding_rs::WINDOWS_1252, encoding_rs::UTF_16LE], random);
    }
    options.rules.infer = random.u8(..8) > 0;
    options.rules.nest = random.u8(..4) > 0;
    if random.u8(..3) == 0 {
        let kinds = ["int", "float", "decimal(9,2)", "bool", "date", "time", "timestamptz", "json", "bytes"];
        let (name, kind) = (pick(&["a", "b"], random).into(), pick(&kinds, random).parse().ok());
        options.rules.declared.push(Declared { name, kind, optional: true, ..Declared::default() });
    }
    options
}

/// Now and then the input is repeated until it is cut into chunks.
fn check_decode(input: &[u8], options: &ReadOptions, random: &mut Rng) {
    let copies = if random.u8(..100) == 0 { 40_000 / input.len().max(20) } else { 1 };
    match read("fuzzed", &[input.repeat(copies)], options) {
        Ok(table) => assert_eq!(table.rows_read, (table.lines.len() + table.rejects.len()) as u64),
        Err(reason) => assert!(!reason.contains("damaged in a way") && reason != UNSETTLED, "{reason}"),
    }
}

#[test]
fn delimited() {
    let seeds = texts(&[
        "a,b,c\n1,\"x \"\"y\"\"\n z\",2026-03-01\n2.5,it's,2026-03-02 10:00\n-3,,\n",
        "sep=;\r\nReport;;\r\n\r\na;b;c\r\n1,5;13.01.2026;x\r\n1.234,5;01.02.2026;y\r\nTotal;2;\r\n",
        "a\tb\n007\t'q\\'\\n'\n18446744073709551615\ttrue\nEND 2",
        "a||b||c\r1||2||3\r4||5\r",
    ]);
    fuzz("delimited", seeds, |input, random| {
        let options = ReadOptions {
            delimiter: pick(&[None, None, None, Some(","), Some("||"), Some("é"), Some(" ")], random).map(Into::into),
            quote: pick(&[Some(b'"'), Some(b'"'), Some(b'\''), None], random),
            escape: pick(&[None, None, Some(b'\\')], random),
            ..options(pick(&[Format::Csv, Format::Tsv], random), random)
        };
        check_decode(input, &options, random);
    });
}

#[test]
fn json() {
    let seeds = texts(&[
        "{\"a\":1,\"b\":{\"c\":[1,2.5,null],\"d\":\"\\u00e9\\n\"}}\n{\"b\":{\"c\":[]},\"A\":\"2026-03-01\",\"e\":true}\n",
        "[{\"a\": -1e3, \"b\": [{\"x\": 1}, {\"y\": [[]]}]},\n {\"a\": 12345678901234567890.5, \"b\": null}]",
        "[[\"a\", \"b\"], [1, NaN], [\"\\n\", [-Infinity]], [2]]",
        "[\"a\",\"b\"]\n[1,{\"c\":NaN}]\n[Infinity,null]\n",
        "{\"meta\": {\"n\": [1, {}]}, \"data\": [{\"a\": \"\\ud83d\\ude00\"}, {\"b\": 2, \"b\": 3}]}",
    ]);
    fuzz("json", seeds, |input, random| {
        let records = (random.u8(..4) == 0).then(|| vec!["data".to_owned()]);
        let options = ReadOptions { records, ..options(pick(&[Format::Json, Format::Jsonl], random), random) };
        check_decode(input, &options, random);
    });
}

/// Markup has tokens of its own, which it gets from other places of the same input.
fn check_markup(input: &[u8], options: &ReadOptions, random: &mut Rng) {
    let (mut input, from) = (input.to_vec(), random.usize(..=input.len()));
    let (piece, to) = (input[from..input.len().min(from + random.usize(..30))].to_vec(), random.usize(..=input.len()));
    input.splice(to..to, piece);
    check_decode(&input, options, random);
}

#[test]
fn xml() {
    let seeds =
        texts(&[include_str!("../../fuzz/seeds/xml/orders.xml"), include_str!("../../fuzz/seeds/xml/wrapped.xml")]);
    fuzz("XML", seeds, |input, random| {
        let records = random.bool().then(|| vec!["orders".to_owned(), "order".to_owned()]);
        let options = ReadOptions { records, chunk_bytes: Some(random.usize(1..200)), ..options(Format::Xml, random) };
        check_markup(input, &options, random);
    });
}

#[test]
fn html_and_xml_spreadsheets() {
    let page = include_str!("../../fuzz/seeds/html/report.html").replace("<input", "<img");
    let seeds = texts(&[&page, include_str!("../../fuzz/seeds/spreadsheet/book.xml")]);
    fuzz("HTML and XML spreadsheets", seeds, |input, random| {
        check_markup(input, &options(Format::Excel, random), random)
    });
}

#[test]
fn tar_and_7z() {
    let seeds = vec![tar(&[("a.csv", b"a\n1\n"), ("b.csv", b"a\n2\n")]), written_elsewhere("plain.7z")];
    fuzz("tar and 7z", seeds, |input, random| check_decode(input, &options(Format::Csv, random), random));
}

#[test]
fn fixed_width_and_text() {
    let seeds = texts(&["0001Müller   2026-03-01\r\n0002中文     2026-03-02\r\n\r\nTRL2\r\n", " 1.5 x\n-2   y"]);
    fuzz("fixed width and text", seeds, |input, random| {
        let mut options = options(pick(&[Format::Fixed, Format::Fixed, Format::Text], random), random);
        if options.format == Some(Format::Fixed) {
            for name in ["x", "y", "z"] {
                let start = random.usize(..16);
                let at = Some(start..start + random.usize(1..12));
                options.rules.declared.push(Declared { name: name.into(), at, ..Declared::default() });
            }
        }
        check_decode(input, &options, random);
    });
}

#[test]
fn avro_blocks() {
    use arrow_avro::compression::CompressionCodec::{Deflate, Snappy, ZStandard};
    let files = [None, Some(Deflate), Some(Snappy), Some(ZStandard)].map(|codec| avro(&sample_batch(), codec));
    fuzz("Avro blocks", files.to_vec(), |input, random| check_decode(input, &options(Format::Avro, random), random));
}

#[test]
fn xlsx_sheet() {
    let seeds = texts(&[concat!(
        r#"<row r="1"><c r="A1" t="s"><v>0</v></c><c t="inlineStr"><is><t>b_x000A_&amp;</t></is></c></row><!-- c -->"#,
        r#"<row><c s="0"><f>1</f><v>46082.5</v></c><c r="B2" t="str"><v><![CDATA[é]]></v></c></row><row/>"#,
    )]);
    fuzz("xlsx sheet", seeds, |input, random| {
        let sheet = format!("<sheetData>{}</sheetData>", String::from_utf8_lossy(input));
        let file = xlsx(&sheet, "<sst><si><t>a</t></si></sst>", r#"<cellXfs><xf numFmtId="22"/></cellXfs>"#);
        let options = ReadOptions { chunk_bytes: Some(random.usize(1..200)), ..options(Format::Excel, random) };
        check_decode(&file, &options, random);
    });
}

#[test]
fn ods_outline() {
    let seeds = texts(&[concat!(
        r#"<table:table-row table:number-rows-repeated="2"><table:table-cell table:number-columns-spanned="2" "#,
        r#"office:value-type="float" office:value="1"/><table:covered-table-cell table:number-columns-repeated="3"/>"#,
        r#"<table:table-cell office:value-type="string"><text:p>a</text:p></table:table-cell></table:table-row>"#,
    )]);
    fuzz("ods outline", seeds, |input, random| {
        check_decode(&ods(&String::from_utf8_lossy(input)), &options(Format::Excel, random), random);
    });
}

#[test]
fn values() {
    let seeds = texts(&[
        "-1,234,567.890e-12",
        "12345678901234567890123456789012345.678",
        "2026-03-01T14:30:00.123456789+05:30",
        "Sun, 1st March 2026 2:30 PM",
        "31.12.9999 23:59:59",
        "-P1DT12H30M1.5S",
        "EEE, dd MMM yyyy'T'hh:mm:ss.SSS a XXX",
        "in/${date-1mo+2d:yyyy/MM/DDD}/${region}_$${x}${file}",
    ]);
    fuzz("values", seeds, |input, random| {
        let (text, now) =
            (String::from_utf8_lossy(input), jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC));
        let spelling = Spelling {
            locale: None,
            decimal: pick(&[None, Some(Mark::Dot), Some(Mark::Comma)], random),
            thousands: pick(&[None, Some(" "), Some("")], random).map(Into::into),
            date_format: pick(&["", "dd.MM.yyyy HH:mm:ss", "yyDDD", "EEE, d MMMM yyyy"], random).parse().ok(),
            null_values: None,
        };
        for number in spelling.numbers(input, Origin::Plain).into_iter().flatten() {
            let (float, whole) = (number.to_f64(), number.to_scaled(0).filter(|_| !number.lossy));
            assert!(whole.is_none_or(|whole| whole as f64 == float), "{whole:?} is not {float}");
        }
        for moment in spelling.moments(input, Origin::Plain).into_iter().flatten() {
            render::push_moment(moment, &mut Vec::new());
        }
        if let Ok(pattern) = text.parse::<Pattern>() {
            pattern.parse(&mutate(pattern.format(&now).as_bytes(), random));
        }
        if let Ok(template) = Template::parse(&text, &Params::from([("region".into(), "e.u".into())]), true) {
            template.render(&now, "a.csv");
        }
        check_decode(&[b"a\n", input].concat(), &options(Format::Tsv, random), random);
    });
}
