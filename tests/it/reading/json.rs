//! JSON that is not a list of valid objects: Python's numbers, and arrays as rows.

use fastrand::Rng;
use ingestd::decode::{Footer, Header, ReadOptions};
use serde_json::{Value, json};

use super::Expect::{Held, Rows, Warns};
use super::check;
use super::library::read;

#[test]
fn nan_is_null_and_infinity_is_a_number() {
    let nulls = r#"{"a":null,"b":"NaN"} {"a":1.5,"b":null}"#;
    for (name, content, read, expect) in [
        ("a.jsonl", "{\"a\":NaN,\"b\":\"NaN\"}\n{\"a\":1.5,\"b\":NaN}\n", "", Warns(nulls, "line 1: 2 values of NaN")),
        ("a.json", r#"[{"a": NaN, "b": "NaN"}, {"a": 1.5}]"#, "", Warns(nulls, "1 value of NaN")),
        ("a.json", r#"{"n": NaN, "d": [{"a": [1, NaN]}]}"#, "records = '/d'", Warns(r#"{"a":[1,null]}"#, "NaN")),
        ("a.json", r#"{"a":NaN,"b":"NaN"} {"a":1.5}"#, "", Warns(nulls, "1 value of NaN")),
        ("a.jsonl", "{\"a\":NaNa}\n", "", Held("not valid")),
        ("a.json", r#"[{"a": Na"#, "", Held("cut off")),
    ] {
        check(name, content, read, &expect);
    }
    let table = read("a.json", &[r#"[{"a":Infinity},{"a":-Infinity},{"a":1}]"#], &ReadOptions::default()).unwrap();
    assert_eq!(table.columns, ["a: float"]);
    let mut nested = ReadOptions::default();
    nested.rules.nest = true;
    assert_eq!(read("a.json", &[r#"[{"a":[1.5,-Infinity]}]"#], &nested).unwrap().columns, ["a: list<float>"]);
}

#[test]
fn arrays_are_rows_below_a_header() {
    let rows = r#"{"a":"007","b":1} {"a":"x","b":null}"#;
    for (name, content, read, expect) in [
        ("a.json", r#"[["a","b"],["007",1],["x",null]]"#, "", Rows(rows)),
        ("a.json", "[\n [\n  \"a\",\n  \"b\"\n ],\n [\"007\",1],[],[\"x\"]\n]", "", Rows(rows)),
        ("a.json", r#"{"values":[["a","b"],["007",1],["x",NaN]]}"#, "records = '/values'", Warns(rows, "NaN")),
        ("a.jsonl", "[\"a\",\"b\"]\n[\"007\",1]\n[\"x\",null]\n", "", Rows(rows)),
        ("a.json", "[\"a\",\"b\"]\n[\"007\",1]\n[\"x\",null]\n", "", Rows(rows)),
        ("a.jsonl", "[\"a\",\"b\"]\n[\"007\",1]\n[\"y\",\n[\"x\"]\n", "max_bad_rows = 1", Warns(rows, "line 3")),
        ("a.json", r#"[["a","b"],["x",1],["y",2,3],["z",3]]"#, "", Held("3 values for 2 columns")),
        ("a.json", r#"[["x",1],["y",2]]"#, "", Held("header = false")),
        ("a.json", r#"[["x",1]]"#, "header = false", Rows(r#"{"col1":"x","col2":1}"#)),
        ("a.json", r#"[["a","b"]]"#, "", Rows("")),
        ("a.jsonl", "[{\"a\":1}]\n[{\"a\":2}]\n", "", Rows(r#"{"a":1} {"a":2}"#)),
        ("a.json", "[1,2]", "", Held("not a JSON object")),
    ] {
        check(name, content, read, &expect);
    }
}

#[test]
fn arrays_are_the_same_wherever_they_are_cut() {
    let values = [("1.5", json!(1.5)), ("NaN", Value::Null), ("null", Value::Null), ("-2.25", json!(-2.25))];
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let (mut records, mut expected) = (vec![r#"["a","b"]"#.to_owned()], Vec::new());
        for row in 0..random.usize(1..3000) {
            let (written, value) = random.choice(&values).unwrap();
            records.push(format!(r#"["NaN\"]{row}", {written}]"#));
            expected.push(json!({"a": format!("NaN\"]{row}"), "b": value}));
        }
        records.push(r#"["the end"]"#.into());
        let chunk_bytes = Some(random.usize(100..5000));
        let options =
            ReadOptions { header: Header::First, footer: Footer::Rows(1), chunk_bytes, ..ReadOptions::default() };
        for (name, file) in [("a.json", format!("[{}]", records.join(","))), ("a.jsonl", records.join("\n"))] {
            assert_eq!(read(name, &[file], &options).unwrap().rows(), expected, "seed {seed}, {name}");
        }
    }
}
