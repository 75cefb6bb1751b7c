//! Files with header, detail and trailer records: `skip_lines`, `preamble` and the sums of `trailer`.

use fastrand::Rng;
use ingestd::decode::{Footer, Format, Header, MaxBadRows, ReadOptions};
use ingestd::schema::{Declared, Type};
use regex::Regex;
use serde_json::{Value, json};

use super::Expect::{Held, Rows, Warns};
use super::library::read;
use super::{check, check_csv, check_next, job};
use crate::project::Project;

const TWO_ROWS: &str = r#"{"id":1,"name":"a"} {"id":2,"name":"b"}"#;
const COMMENTS: &str = "skip_lines = '^#'";
const SUM: &str = "trailer = '^END.(?<sum_amount>.*)'";

/// The fenced blocks of the guide that have this language.
fn blocks(language: &str) -> Vec<&'static str> {
    let all = include_str!("../../../docs/statements.md").split("```");
    all.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// The guide's job and file, with JSON Lines for a sink.
fn from_the_guide(index: usize) -> (Project, &'static str) {
    let jobs = Vec::from_iter(blocks("toml").into_iter().filter(|job| job.contains("[source]")));
    let project = Project::with_job(jobs[index]);
    project.edit_job("[source]", "[source]\nsettle = '0s'").edit_job("\"csv\"", "'jsonl'");
    (project, blocks("text")[index])
}

#[test]
fn a_statement_that_is_off_by_a_cent_is_held_and_a_good_one_has_its_account_on_every_row() {
    let (project, good) = from_the_guide(0);
    project.deliver("march.csv", good).deliver("april.csv", good.replace("-19,99", "-19,98"));
    let run = project.run().exits(1).says("april.csv is held");
    let held = run.stderr.lines().find_map(|line| line.split_once("april.csv is held: ")).unwrap().1;
    let held = held.split(". ").next().unwrap();
    assert!(held.contains("1680.01") && held.contains("1680.02") && blocks("console")[0].contains(held), "{held}");
    let row =
        |booked, text, amount, account| json!({ "booked": booked, "text": text, "amount": amount, "account": account });
    let rows = [
        row("2026-03-02", "Invoice 1041", 2500.0, "0012345678"),
        row("2026-03-03", "Rent", -850.0, "0012345678"),
        row("2026-03-04", "Card fee", -19.99, "0098765432"),
        row("2026-03-13", "Transfer", 50.0, "0098765432"),
    ];
    let found = || Vec::from_iter(project.rows().iter().map(super::by_value));
    assert_eq!(found(), Vec::from_iter(rows.iter().map(super::by_value)));

    // The correction loads, and so does a month without bookings.
    project.deliver("april.csv", good.replace("-19,99", "-19,98").replace("1.680,01", "1.680,02"));
    project.deliver("may.csv", "Account;0012345678\nBooked;Text;Amount\nEnd;0;0,00\n");
    assert_eq!(project.run().exits(0).json()["files_loaded"], 2);
    assert_eq!((found().len(), &project.rows()[6]["amount"]), (8, &json!(-19.98)));
}

#[test]
fn a_fixed_width_file_has_header_detail_and_trailer_records() {
    let (project, good) = from_the_guide(1);
    let rows = r#"{"payee":"Ana Lima","cents":125000,"batch":"000417","paid":"2026-03-01"}
        {"payee":"Bo Berg","cents":-1999,"batch":"000417","paid":"2026-03-01"}"#;
    check_next(&project, "a.dat", good, &Rows(rows));
    check_next(
        &project,
        "b.dat",
        good.replace("1999-", "1998-"),
        &Held("adds up to 123001, but its rows add up to 123002"),
    );
    let lines = Vec::from_iter(good.split_inclusive('\n'));
    check_next(&project, "c.dat", lines[1..].concat(), &Held("line 1: no line above this row matches [read] preamble"));
    check_next(&project, "d.dat", lines[..3].concat(), &Held("does not match [read] trailer"));
    check_next(&project, "e.dat", good.to_owned() + lines[0], &Held("its last line, \"H"));
    // A regex for all but the details leaves the header and the trailer their meaning, and so does `header`.
    project.edit_job("[read]", "[read]\nskip_lines = '^[^D]'\nheader = 1");
    check_next(
        &project,
        "f.dat",
        good.to_owned() + "9999\n",
        &Warns(rows, "left out 1 line for [read] skip_lines, from line 5"),
    );
}

#[test]
fn lines_are_skipped_anywhere_but_inside_a_value() {
    let long = "# a; b; c; d\n".repeat(5000) + "id,name\n1,a\n2,b";
    check_csv(&[
        ("# a;b;c;d\n#,\"open\nid,name\n1,a\n# x\n2,b\n#", COMMENTS, Warns(TWO_ROWS, "left out 4 lines")),
        (&long, COMMENTS, Warns(TWO_ROWS, "left out 5,000 lines for [read] skip_lines, from line 1 on")),
        ("id,name\n1,\"a\n# b\"\n#,\"c\n3,d\"\n", COMMENTS, Rows(r#"{"id":1,"name":"a\n# b"}"#)),
        ("a,b\n#\nx,y\n#\n#\nz,w\n", COMMENTS, Rows(r#"{"a":"x","b":"y"} {"a":"z","b":"w"}"#)),
        ("sep=;\n#\nid;name\n#\n1;a\n2;b;c\n", COMMENTS, Held("line 6: the row has 3 fields")),
        ("#\nid,name\r#\n\n1,a\n2,b,c\n", COMMENTS, Held("line 6: the row has 3 fields")),
        ("#\n#\nid,\"name\"x\n1,a\n", COMMENTS, Held("line 3: text follows a closing quote")),
        ("#\n#\nid,name\n1,a\n2,b\n", "skip_lines = '^#'\nheader = 3", Rows(TWO_ROWS)),
        ("#\n#\nid,name\n1,a\n2,b\n", "skip_lines = '^#'\nheader = 1", Held("row 1, which [read] header names")),
        ("# cut off\n", "skip_lines = '^#'\ntrailer = '^END'", Held("does not match [read] trailer")),
    ]);
    check("a.csv", b"id,name\n#\n1,a\n# \xff\n", COMMENTS, &Held("line 4: the text is not valid UTF-8"));
    check("a.log", "a\n#\nb\n", "format = 'text'\nskip_lines = '^#'", &Rows(r#"{"text":"a"} {"text":"b"}"#));
}

#[test]
fn a_preamble_gives_columns_like_any_other() {
    let (file, shop) = ("id\n1\nShop 7\n2\n", r"preamble = '^Shop (?<shop>\d+)'");
    let two = r"preamble = ['^Shop (?<shop>\d+)( (?<floor>\w+))?', '^Day (?<day>.*)']";
    check_csv(&[
        (file, shop, Held("line 2: no line above this row matches [read] preamble, so it has no \"shop\"")),
        (file, &format!("{shop}\nmax_bad_rows = 1"), Warns(r#"{"id":2,"shop":7}"#, "line 2")),
        (
            file,
            &format!("{shop}\n[columns]\nstore = {{ from = 'shop', type = 'text', optional = true }}"),
            Rows(r#"{"id":1,"store":null} {"id":2,"store":"7"}"#),
        ),
        (
            "Day 13.03.2026\nShop 7 top\nid\n1\nShop 8\n2\n",
            two,
            Rows(
                r#"{"id":1,"shop":7,"floor":"top","day":"2026-03-13"} {"id":2,"shop":8,"floor":null,"day":"2026-03-13"}"#,
            ),
        ),
        ("Shop 7\nid\n1\n", two, Held("it has no \"day\"")),
        ("Shop 7\nid,SHOP\n1,2\n", shop, Held("give the group another name")),
        (&format!("Shop {}\nid\n1\n", "7".repeat(1001)), shop, Held("line 1: the preamble's \"shop\" has more than")),
        (
            "Shop 7\nid,n\n1,2\n3,4\n",
            &format!("{shop}\n[transform]\nrecipe = 'set-column :n n + shop'"),
            Rows(r#"{"id":1,"n":9,"shop":7} {"id":3,"n":11,"shop":7}"#),
        ),
    ]);
}

#[test]
fn sums_are_exact_in_the_style_of_the_file() {
    for (values, right, wrong) in [
        ("0.1 0.2", "0.3", "0.30000000000000004"),
        ("9007199254740993.01 0.01", "9007199254740993.02", "9007199254740993.01"),
        ("1.234,50 0,5", "1.235", "1,235"),
        ("1,234.50 $7 NULL", "1241.5", "1241"),
        ("0001250- 0000250+", "00001000-", "00001000"),
        ("(3.00) 1.50", "-1.5", "1.5"),
        ("600 400", "1.000", "1.001"),
    ] {
        let rows: String = values.split(' ').enumerate().map(|(id, value)| format!("k{id};{value}\n")).collect();
        let run = |sum| job(SUM).deliver("a.csv", format!("id;amount\n{rows}END;{sum}\n")).run();
        run(right).exits(0);
        run(wrong).exits(1).says("but its rows add up to");
    }
    let lenient = format!("{SUM}\nmax_bad_rows = 2\n[columns]\namount = 'int'");
    let headless = "header = false\npreamble = '^H,(?<day>.*)'\ntrailer = '^T,(?<rows>.*),(?<sum_n>.*)'\n\
        other_columns = 'drop'\n[columns]\nn = { from = 'col2' }\nday = 'date'";
    check_csv(&[
        ("id,amount\na,1\nb,2.5\nc,x\nEND,3.5\n", &lenient, Warns(r#"{"id":"a","amount":1}"#, "2 bad rows")),
        ("id,amount\na,1\nc,x\nEND,3\n", &lenient, Held("no number was found in 1 row, from line 3 on")),
        ("id,amount\na,1.500\nb,2.500\nEND,4000\n", SUM, Held("adds up to 4000, but its rows add up to 4.000")),
        ("id,amount\na,1\nEND,one\n", SUM, Held("has \"one\" as the sum of \"amount\", which is no number")),
        ("id,price\na,1\nEND,1\n", SUM, Held("`sum_amount` of [read] trailer names none of the columns (id, price)")),
        ("Net Sum\n1\n2\nEND,2,3\n", "trailer = 'END,.,(?<sum_net_sum>.)'", Rows(r#"{"Net Sum":1} {"Net Sum":2}"#)),
        (
            "id,amount\na,100\nb,23\nTotal,123\nEND,123\n",
            &format!("{SUM}\nskip_footer = 'totals'"),
            Rows(r#"{"id":"a","amount":100} {"id":"b","amount":23}"#),
        ),
        ("H,2026-03-01\nD,5\nT,1,5\n", headless, Rows(r#"{"n":5,"day":"2026-03-01"}"#)),
        ("H,2026-03-01\nT,0,0\n", headless, Rows("")),
        ("H,2026-03-01\nT,0,5\n", headless, Held("its trailer has another sum")),
        ("H,2026-03-01\n", headless, Held("does not match [read] trailer")),
    ]);
    let hiding = job(&format!("{SUM}\n[transform]\nrecipe = 'drop :amount'"));
    let run = hiding.deliver("a.csv", "id,amount\na,73519\nEND,73518\n").run().exits(1).says("another sum");
    assert!(!run.stderr.contains("7351"), "{}", run.stderr);
}

#[test]
fn keys_that_cannot_work_are_refused() {
    for (keys, words) in [
        ("skip_lines = '#*'", "matches every line"),
        ("skip_lines = '^(?<a>#)'", "use `preamble`"),
        ("preamble = '^H'", "no named group"),
        ("preamble = '^A(?<a>.)|^B(?<b>.)'", "write a list"),
        ("format = 'excel'\nskip_lines = '^#'", "works only in delimited"),
        ("format = 'jsonl'\ntrailer = '(?<sum_a>.)'", "works only in delimited"),
        ("format = 'fixed'\ntrailer = '(?<sum_b>.)'\n[columns]\na = { at = '1' }", "names none of the columns (a)"),
    ] {
        job(keys).ingestd(&["check", "job.toml"]).exits(78).says(words);
    }
    check("a.jsonl", "{\"a\":1}\n", "preamble = '^H(?<b>.)'", &Held("[read] preamble works only in delimited"));
}

/// A random file, and what reading it must give.
#[derive(Default)]
struct Statement {
    text: String,
    lines: u64,
    rows: Vec<Value>,
    bad_lines: Vec<u64>,
    cents: i64,
}

impl Statement {
    fn push(&mut self, record: &str, line_end: &str) {
        self.lines += record.split('\n').count() as u64;
        self.text += &(record.to_owned() + line_end);
    }

    fn random(is_fixed: bool, random: &mut Rng) -> Self {
        let (mut own, mut account) = (Self::default(), None);
        let (line_end, rarity) = (random.choice(["\n", "\r\n", "\r"]).unwrap(), random.choice([3, 40, 900]).unwrap());
        if !is_fixed {
            own.push("# a,b,c", line_end);
            own.push("id;text;amount", line_end);
        }
        while own.text.len() < 80 << 10 {
            if random.u32(..rarity) == 0 {
                let comments = ["#", "# 5\" nails", "# é;;;;;;", "#;\"a\n1;b;2\""];
                own.push(comments[random.usize(..if is_fixed { 3 } else { 4 })], line_end);
            } else if random.u32(..rarity) == 0 {
                own.push(&format!("H{}", account.insert(random.u32(1..))), line_end);
            } else {
                let texts = ["plain", "é", "a\n# b\nH1\n", "x\"\n#"];
                let (text, cents) = (texts[random.usize(..if is_fixed { 2 } else { 4 })], random.i64(-99_999..99_999));
                let (id, is_bad) = (own.lines + 1, random.u8(..50) == 0);
                let key = if is_bad { "x".into() } else { id.to_string() };
                let record = match is_fixed {
                    true => format!("{key:6}{text:6}{:>9}", amount(cents)),
                    false => format!("{key};\"{}\";{}", text.replace('"', "\"\""), amount(cents)),
                };
                own.push(&record, line_end);
                own.cents += cents;
                match account.filter(|_| !is_bad) {
                    Some(account) => own.rows.push(json!([id, text, cents as f64 / 100.0, account])),
                    None => own.bad_lines.push(id),
                }
            }
        }
        own
    }
}

fn amount(cents: i64) -> String {
    format!("{},{:02}{}", cents.abs() / 100, cents.abs() % 100, if cents < 0 { "-" } else { "" })
}

#[test]
fn records_read_the_same_wherever_the_chunks_are_cut() {
    let [skip_lines, preamble, trailer] =
        ["^[#T]", r"^H(?<account>\d+)", r"^T(?<rows>\d+) (?<sum_amount>.*)"].map(|regex| Regex::new(regex).unwrap());
    for seed in 0..24 {
        let (random, is_fixed) = (&mut Rng::with_seed(seed), seed % 3 == 0);
        let statement = Statement::random(is_fixed, random);
        let mut options = ReadOptions {
            format: is_fixed.then_some(Format::Fixed),
            header: if is_fixed { Header::None } else { Header::Rows(vec![2]) },
            footer: Footer::Rows(0),
            skip_lines: Some(skip_lines.clone()),
            preamble: vec![preamble.clone()],
            trailer: Some(trailer.clone()),
            max_bad_rows: MaxBadRows::Percent(100.0),
            chunk_bytes: Some(1 << random.usize(..17)),
            ..ReadOptions::default()
        };
        let columns = [("id", Some(Type::Int), 0..6), ("text", None, 6..12), ("amount", None, 12..21)];
        let declare =
            |(name, kind, at): (&str, _, _)| Declared { name: name.into(), kind, at: Some(at), ..Declared::default() };
        options.rules.declared = columns.map(declare).into();
        let count = statement.rows.len() + statement.bad_lines.len();
        let file = |cents| {
            format!("{}T{count} {}\n{}", statement.text, amount(cents), "#\n".repeat(seed as usize % 2 * 20_000))
        };

        let table =
            read("a.csv", &[file(statement.cents)], &options).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
        let values = |row: &Value| json!([row["id"], row["text"], row["amount"].as_f64(), row["account"]]);
        assert!(table.rows().iter().map(values).eq(statement.rows), "seed {seed}");
        assert_eq!(Vec::from_iter(table.rejects.iter().map(|reject| reject.line)), statement.bad_lines, "seed {seed}");
        let why = read("a.csv", &[file(statement.cents + 1)], &options).unwrap_err();
        assert!(why.contains("but its rows add up to"), "seed {seed}: {why}");
    }
}
