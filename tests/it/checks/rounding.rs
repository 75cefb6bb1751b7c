//! `round` on a column.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Float64Array, RecordBatch};

use super::{lenient, reasons, workbook};
use crate::project::Project;
use crate::reading::fixtures::parquet;

/// The column `n` as the sink has it, digit for digit.
fn loaded(project: &Project) -> String {
    project.edit_job("'jsonl'", "'csv'").run().exits(0);
    let text = std::fs::read_to_string(project.path("out/part-0000000001.csv")).unwrap();
    Vec::from_iter(text.lines().skip(1).map(|line| line.split(',').next().unwrap())).join(" ")
}

fn rounding(kind: &str, mode: &str) -> Project {
    lenient(&format!("[columns]\nn = {{ type = '{kind}', round = '{mode}' }}"))
}

#[test]
fn each_mode_rounds_as_the_manual_says() {
    for (mode, expected) in [
        ("half_up", "3 4 -3 2"),
        ("half_even", "2 4 -2 2"),
        ("half_down", "2 3 -2 2"),
        ("up", "3 4 -3 3"),
        ("down", "2 3 -2 2"),
        ("ceiling", "3 4 -2 3"),
        ("floor", "2 3 -3 2"),
    ] {
        assert_eq!(loaded(rounding("int", mode).deliver("a.csv", "n,id\n2.5,a\n3.5,b\n-2.5,c\n2.1,d\n")), expected);
    }
}

#[test]
fn text_sheets_and_typed_formats_round_by_their_digits() {
    let floats: ArrayRef = Arc::new(Float64Array::from(vec![1.005, 2.674_999_999_999_999_4, 1.0049]));
    let decimals = Decimal128Array::from(vec![10050, 26750, 10049]).with_precision_and_scale(9, 4).unwrap();
    let typed = |array| parquet(&RecordBatch::try_from_iter([("n", array)]).unwrap());
    for (name, content) in [
        ("a.csv", "n,id\n1.005,a\n2.675,b\n1.0049999999999999,c\n".into()),
        ("a.csv", "n;id\n1,005;a\n2,675;b\n1,0049;c\n".into()),
        ("a.jsonl", "{\"n\":1.005}\n{\"n\":\"2.675\"}\n{\"n\":1.0049999999999999}\n".into()),
        ("a.xlsx", workbook("S", &[&["n", "id"], &["1.005", "a"], &["2.6749999999999994", "b"], &["1.0049", "c"]])),
        ("a.parquet", typed(floats)),
        ("a.parquet", typed(Arc::new(decimals))),
    ] {
        assert_eq!(loaded(rounding("decimal(5,2)", "half_up").deliver(name, content)), "1.01 2.68 1.00", "{name}");
    }
}

#[test]
fn rounding_settles_neither_an_overflow_nor_a_doubtful_mark() {
    let project = rounding("decimal(3,2)", "half_up");
    assert_eq!(loaded(project.deliver("a.csv", "n,id\n9.994,a\n9.995,b\n1.5,c\n")), "9.99 1.50");
    let too_large = r#"3: n: "9.995" is not a number with at most 1 digit before the decimal mark and 2 after it"#;
    assert_eq!(reasons(&project), [too_large]);
    let project = rounding("int", "half_up");
    assert_eq!(loaded(project.deliver("a.csv", "n;id\n1.500;a\n2;b\n")), "2");
    assert!(reasons(&project)[0].contains("do not prove which mark"));
}

#[test]
fn round_needs_a_type_with_places() {
    rounding("float", "half_up").run().exits(78).says("`round` needs the places");
    rounding("int", "halfup").run().exits(78).says("did you mean `half_up`");
}
