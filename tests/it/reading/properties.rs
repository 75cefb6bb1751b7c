//! Seeded random tables read back the same in any dialect, wherever the chunks and files are cut.

use encoding_rs::{Encoding, GB18030, UTF_8, UTF_16BE, UTF_16LE};
use fastrand::Rng;
use ingestd::decode::{Footer, Header, MaxBadRows, ReadOptions};
use serde_json::{Map, Value, json};

use super::library::read;

/// More than the end of a file that always stays in one chunk.
const FILE_BYTES: usize = 48 << 10;

fn text(random: &mut Rng) -> String {
    let pieces =
        ["a", "7", " ", ",", ";", "|", "~", "\t", "\"", "'", "\\", "\n", "\r\n", "\r", "é", "中", "😀", "}", "word"];
    (0..random.usize(..8)).map(|_| *random.choice(&pieces).unwrap()).collect()
}

fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    match encoding.name() {
        "UTF-16LE" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "UTF-16BE" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => encoding.encode(text).0.into_owned(),
    }
}

fn field(value: &str, options: &ReadOptions, random: &mut Rng) -> String {
    let (quote, delimiter) = (char::from(options.quote.unwrap()), options.delimiter.as_deref().unwrap());
    let is_special = |letter: char| delimiter.contains(letter) || "\r\n".contains(letter) || letter == quote;
    let quoted =
        random.u8(..4) == 0 || value.starts_with(' ') || (options.escape.is_none() && value.contains(is_special));
    let write = |letter: char| match (options.escape, letter) {
        (Some(_), '\n') => "\\n".into(),
        (Some(_), '\r') => "\\r".into(),
        (Some(_), _) if letter == '\\' || is_special(letter) => format!("\\{letter}"),
        (None, _) if letter == quote => format!("{quote}{quote}"),
        _ => letter.to_string(),
    };
    let written: String = value.chars().map(write).collect();
    if quoted { format!("{quote}{written}{quote}") } else { written }
}

#[test]
fn any_dialect_reads_back_the_same() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let mut options = ReadOptions {
            delimiter: random.choice([",", ";", "\t", "|", "||", "~|~", "中"]).map(Into::into),
            quote: random.choice(*b"\"\"'"),
            escape: (random.u8(..3) == 0).then_some(b'\\'),
            encoding: random.choice([UTF_8, UTF_8, GB18030, UTF_16LE, UTF_16BE]).unwrap(),
            header: Header::Rows(vec![1]),
            chunk_bytes: Some(random.usize(1..2000)),
            ..ReadOptions::default()
        };
        options.rules.infer = false;
        let (delimiter, line_end) = (options.delimiter.clone().unwrap(), random.choice(["\n", "\r\n", "\r"]).unwrap());
        let names: Vec<_> = (0..random.usize(2..6)).map(|column| format!("c{column}")).collect();
        let (mut file, mut rows) = (names.join(&delimiter), Vec::new());
        while file.len() < FILE_BYTES {
            // The row's number keeps it from being blank.
            let values: Vec<_> =
                [rows.len().to_string()].into_iter().chain(names[1..].iter().map(|_| text(random))).collect();
            file += line_end;
            file += &values.iter().map(|value| field(value, &options, random)).collect::<Vec<_>>().join(&delimiter);
            let cells = values.into_iter().map(|value| if value.is_empty() { Value::Null } else { value.into() });
            rows.push(Value::Object(names.iter().cloned().zip(cells).collect()));
        }
        file += if random.bool() { line_end } else { "" };
        let table = read("a.csv", &[encode(&file, options.encoding)], &options)
            .unwrap_or_else(|reason| panic!("seed {seed}: {reason}"));
        assert_same(&table.rows(), &rows, seed);
    }
}

#[test]
fn bad_rows_are_the_same_wherever_the_chunks_are_cut() {
    for seed in 0..24 {
        let random = &mut Rng::with_seed(seed);
        let mut file = "a,b,c\n".to_owned();
        while file.len() < FILE_BYTES {
            file += &if random.u8(..8) == 0 { text(random) } else { "1,x,\"y\nz\"\n".to_owned() };
        }
        let options = ReadOptions {
            delimiter: Some(",".into()),
            escape: random.bool().then_some(b'\\'),
            header: Header::Rows(vec![1]),
            footer: Footer::Rows(0),
            max_bad_rows: MaxBadRows::Percent(100.0),
            ..ReadOptions::default()
        };
        let whole = read("a.csv", &[&file], &options).unwrap();
        let cut = read("a.csv", &[&file], &ReadOptions { chunk_bytes: Some(random.usize(1..500)), ..options }).unwrap();
        assert_same(&cut.lines, &whole.lines, seed);
        assert_same(&cut.rejects, &whole.rejects, seed);
        assert!(!whole.rejects.is_empty(), "seed {seed}");
    }
}

fn assert_same<T: PartialEq + std::fmt::Debug>(found: &[T], expected: &[T], seed: u64) {
    found.iter().zip(expected).for_each(|(found, expected)| assert_eq!(found, expected, "seed {seed}"));
    assert_eq!(found.len(), expected.len(), "seed {seed}");
}

#[test]
fn any_json_layout_reads_back_the_same() {
    for seed in 0..16 {
        let random = &mut Rng::with_seed(seed);
        let record = |_| {
            let tags: Vec<_> = (0..random.usize(..3)).map(|_| text(random)).collect();
            json!({ "id": random.i64(..), "text": format!("x{}", text(random)), "inner": { "on": random.bool(), "tags": tags } })
        };
        let rows: Vec<_> = (0..FILE_BYTES / 70).map(record).collect();
        let mut options = ReadOptions { chunk_bytes: Some(random.usize(1..2000)), ..ReadOptions::default() };
        let (name, file) = match seed % 4 {
            0 => ("a.jsonl", rows.iter().map(|row| format!("{row}\r\n")).collect()),
            1 => ("a.json", json!(rows).to_string()),
            2 => ("a.json", rows.iter().map(|row| format!("{row:#}")).collect()),
            _ => {
                options.records = Some(vec!["data".into()]);
                let envelope = Map::from_iter(["before", "data", "after"].map(|key| (key.into(), json!(rows))));
                ("a.json", format!("{:#}", Value::Object(envelope)))
            }
        };
        assert_same(&read(name, &[file], &options).unwrap().rows(), &rows, seed);
    }
}

#[test]
fn one_value_anywhere_decides_the_type() {
    // The usual value, the odd one, and the type that holds both.
    let columns = [
        ("12", "1.5", "float"),
        ("12", "012", "text"),
        ("12", "18446744073709551615", "uint"),
        ("-12", "18446744073709551615", "text"),
        ("0.5", "1234567890123456.789", "decimal(38,3)"),
        ("12", "NULL", "int"),
        ("", "true", "bool"),
        ("03/04/2026", "13/04/2026", "date"),
        ("2026-03-01", "2026-03-01 10:00:00", "timestamp"),
        ("2026-03-01", "soon", "text"),
    ];
    let header = (0..columns.len()).map(|column| format!("c{column}")).collect::<Vec<_>>().join(",") + "\n";
    let expected: Vec<_> = columns.iter().enumerate().map(|(at, (.., kind))| format!("c{at}: {kind}")).collect();
    for seed in 0..8 {
        let (random, count) = (&mut Rng::with_seed(seed), 1500);
        let odd_rows = columns.map(|_| random.usize(..count));
        let line = |row| {
            let cells = columns.iter().zip(odd_rows).map(|((usual, odd, _), at)| if at == row { *odd } else { *usual });
            cells.collect::<Vec<_>>().join(",") + "\n"
        };
        let lines: Vec<_> = (0..count).map(line).collect();
        let files: Vec<_> =
            lines.chunks(random.usize(300..count)).map(|part| header.clone() + part.concat().as_str()).collect();
        let options = ReadOptions { chunk_bytes: Some(random.usize(200..4000)), ..ReadOptions::default() };
        let whole = read("a.csv", &[header.clone() + lines.concat().as_str()], &ReadOptions::default()).unwrap();
        assert_eq!((&whole.columns, whole.lines.len()), (&expected, count), "seed {seed}");
        assert!(read("a.csv", &files, &options).unwrap() == whole, "seed {seed}");
    }
}

/// A space after a value sends it down the careful path.
#[test]
fn the_quick_paths_infer_and_read_what_the_careful_one_does() {
    let families: [&[&str]; 5] = [
        &["1.234", "12.345", "1.234.567", "1.234,5", "7", "0,5", "-1.000", "1,234"],
        &["1,234", "999,999", "1,234,567", "1,234.50", "7", "0.5", "1.234", "12,34"],
        &["0.30000000000000004", "103612.74491728753", "0.012345678901234567", "0.10000000000000001", "2"],
        &["01.01.2026", "01.02.2026", "13.02.2026", "02.13.2026", "2026-03-04"],
        &["01/02/2026 10:30", "01/13/2026 10:30:00 PM", "02/02/2026 10:30:00.123", "2026-03-04 01:02:03.1234567"],
    ];
    for seed in 0..600 {
        let mut random = Rng::with_seed(seed);
        let family = random.choice(families).unwrap();
        let some = [(); 3].map(|()| *random.choice(family).unwrap());
        let values = [(); 6].map(|()| random.choice(some).unwrap());
        let [quick, careful] = ["", " "].map(|pad| {
            let rows: String = values.iter().map(|value| format!("{value}{pad};x\n")).collect();
            let table = read("a.csv", &[format!("a;b\n{rows}")], &ReadOptions::default()).unwrap();
            (table.columns, table.lines.concat().replace(" \"", "\""))
        });
        assert_eq!(quick, careful, "seed {seed}: {values:?}");
    }
}
