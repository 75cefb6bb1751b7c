//! The expression language: its examples, its manual, and what must hold for any expression.

use fastrand::Rng;
use ingestd::recipe::data::{Frame, Value, Vector};
use ingestd::recipe::definition::Use;
use ingestd::recipe::expression::{Expression, function_names, method_names};
use ingestd::values::moment::{DateOrder, Moment};
use jiff::tz::{TimeZone, offset};

use crate::reading::fuzz::{fuzz, pick};

const EXAMPLES: &str = include_str!("expressions.txt");

fn examples() -> impl Iterator<Item = (&'static str, &'static str)> {
    EXAMPLES.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(" => "))
}

fn moment(text: &str) -> Moment {
    Moment::parse(text.as_bytes(), DateOrder::DayFirst).unwrap().0
}

fn sample() -> [(&'static str, Value<'static>); 7] {
    [
        ("name", "Ada".into()),
        ("count", 7i64.into()),
        ("price", "2.50".parse::<bigdecimal::BigDecimal>().unwrap().into()),
        ("none", Value::Null),
        ("day", moment("2024-02-29").into()),
        ("Order Date", moment("2024-02-29 00:00:00").into()),
        ("moment", Value::Moment(moment("2024-02-29T23:30:00Z"), Some(TimeZone::fixed(offset(9))))),
    ]
}

/// Each row's type and value, or its error.
fn results(expression: &Expression, rows: &[Vec<Value<'static>>]) -> Vec<String> {
    let mut frame = Frame::new(rows.len(), "2024-03-10T12:00:00.25Z".parse().unwrap());
    for (index, (name, _)) in sample().iter().enumerate() {
        frame.put(name, rows.iter().map(|row| row[index].clone()).collect::<Vector>());
    }
    let outcome = expression.evaluate(&frame, None);
    assert_eq!(outcome.values.len(), rows.len());
    let result = |(row, value): (usize, Value)| match outcome.errors.get(&row) {
        Some(error) => format!("bad {error}"),
        None => format!("{} {}", value.type_name(), value.text()),
    };
    outcome.values.iter().enumerate().map(result).collect()
}

fn result(source: &str) -> String {
    match Expression::parse(source) {
        Ok(expression) => results(&expression, &[sample().map(|(_, value)| value).to_vec()]).remove(0),
        Err(error) => format!("refused {error}"),
    }
}

#[test]
fn the_examples_give_their_values() {
    let wrong = examples().filter_map(|(source, expected)| {
        let found = result(source);
        let is_right = match expected.split_once(' ') {
            Some((kind @ ("bad" | "refused"), words)) => found.starts_with(kind) && found.contains(words),
            _ => found == expected,
        };
        (!is_right).then(|| format!("{source}\n  gives {found}\n  not   {expected}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_function_has_an_example_and_is_in_the_manual() {
    let manual = include_str!("../../../docs/expressions.md");
    let section = |title: &str| manual.split("\n## ").find(|section| section.lines().next().unwrap().contains(title));
    let methods = method_names().into_iter().map(|name| format!(".{name}"));
    for written in function_names().into_iter().chain(methods) {
        let (title, name) = match written.split_once([':', '.']) {
            Some(("", name)) => ("Methods".to_owned(), name),
            Some((namespace, name)) => (format!("`{namespace}:`"), name),
            None => ("without a namespace".to_owned(), written.as_str()),
        };
        let is_named = |end: &str| section(&title).unwrap().contains(&format!("`{name}{end}"));
        assert!(is_named("`") || is_named("("), "the manual lacks {written}");
        assert!(EXAMPLES.contains(&format!("{written}(")), "no example has {written}");
    }
}

#[test]
fn a_column_is_kept_as_text_only_where_text_is_needed() {
    let source =
        "var v = a.trim() + string:left(b, c); d =^ 'x' && e =~ '.' && f =~ [1] && g == '' && h > '2024-01-01' && v";
    let uses = Expression::parse(source).unwrap().uses();
    let named = |wanted| uses.iter().filter(|(_, used)| *used == wanted).map(|(name, _)| &**name).collect::<String>();
    assert_eq!([named(Use::Text), named(Use::Reads)], ["abdeg", "cfh"]);
}

#[test]
fn depth_has_a_limit_and_a_chain_of_tests_has_none() {
    let shapes =
        [("(", ")"), ("[", "]"), ("-", ""), ("1 + ", ""), ("", ".toString()"), ("0 ? 0 : ", ""), ("if (1) {", "}")];
    for (open, close) in shapes.into_iter().chain([("coalesce(", ")"), ("{1:", "}")]) {
        let nested = |depth| result(&format!("{}1{}", open.repeat(depth), close.repeat(depth)));
        assert!(!nested(120).contains("limit"), "{open}");
        assert!(nested(20_000).contains("levels deep"), "{open}");
    }
    assert!(result(&"1||1&&1|1^1&1==1<1+1*(".repeat(5000)).contains("levels deep"));
    assert_eq!(result(&format!("{}count == 7", "count == 0 || ".repeat(5000))), "boolean true");
    assert!(result(&format!("var x = 1; {}", "x = [x];".repeat(200))).contains("levels deep"));
    assert!(result(&format!("var x = name; {}", "x = x + x;".repeat(40))).contains("MiB"));
}

fn odd_value(random: &mut Rng) -> Value<'static> {
    let texts =
        ["", " ", "7", "-2.5", "a", "Ada", "a😀é,b", "(", "%5s", "$.a", "true", "2024-02-29", "{\"a\":[1]}", "mon"];
    match random.u8(..12) {
        0 => Value::Null,
        1..5 => pick(&texts, random).into(),
        5 => pick(&[0, 1, -1, 3, i32::MAX, i32::MIN], random).into(),
        6 => pick(&[0, 2, 40, i64::MAX, i64::MIN], random).into(),
        7 => pick(&[0.0, -2.5, 1e300, f64::NAN, f64::INFINITY], random).into(),
        8 => random.bool().into(),
        9 => moment(pick(&["0001-01-01", "9999-12-31 23:59:59", "10:00"], random)).into(),
        10 => Value::List((0..random.u8(..3)).map(|_| odd_value(random)).collect()),
        _ => pick(&sample(), random).1,
    }
}

/// Some columns keep one type, so that the typed loops have their turn.
fn odd_rows(random: &mut Rng) -> Vec<Vec<Value<'static>>> {
    let kinds = sample().map(|_| random.bool().then(|| odd_value(random).type_name()));
    let mut cell = |kind: &Option<&str>| {
        let fits = |value: &Value| kind.is_none_or(|kind| kind == value.type_name() || value.is_null());
        std::iter::repeat_with(|| odd_value(random)).find(fits).unwrap()
    };
    (0..6).map(|_| kinds.iter().map(&mut cell).collect()).collect()
}

fn assert_batches_do_not_matter(source: &str, random: &mut Rng) {
    let Ok(expression) = Expression::parse(source) else { return };
    let rows = odd_rows(random);
    let (whole, size) = (results(&expression, &rows), random.usize(1..4));
    let in_pieces: Vec<_> = rows.chunks(size).flat_map(|rows| results(&expression, rows)).collect();
    assert!(whole == in_pieces || source.contains("random"), "{source}\n{rows:?}\n{whole:?}\n{in_pieces:?}");
}

fn generated(depth: u32, random: &mut Rng) -> String {
    let forms =
        "_ + _;_ - _;_ * _;_ / _;_ % _;_ < _;_ >= _;_ == _;_ != _;_ && _ && _;_ || _;!_;-_;_ ? _ : _;_ ?: _;_ =~ _";
    if depth == 0 || random.u8(..5) == 0 {
        return pick(&["name", "count", "price", "none", "day", "x", "2", "1.5", "'a'", "null", "true"], random).into();
    }
    let form = pick(&forms.split(';').collect::<Vec<_>>(), random);
    let filled = |letter| if letter == '_' { generated(depth - 1, random) } else { String::from(letter) };
    format!("({})", form.chars().map(filled).collect::<String>())
}

#[test]
fn no_result_depends_on_where_a_batch_ends() {
    for seed in 0..1500 {
        let random = &mut Rng::with_seed(seed);
        let [first, test, second, last] = [1, 1, 1, 2].map(|depth| generated(depth, random));
        let script = format!("var x = {first}; if ({test}) {{ x = {second} }} {last}");
        assert!(Expression::parse(&script).is_ok(), "{script}");
        assert_batches_do_not_matter(if seed % 2 == 0 { &script } else { &last }, random);
    }
}

#[test]
fn every_function_takes_any_values_without_a_panic() {
    let (random, columns) = (&mut Rng::with_seed(1), sample().map(|(name, _)| format!("`{name}`")));
    for name in function_names().into_iter().chain(method_names().iter().map(|name| format!("moment.{name}"))) {
        for count in (0..=columns.len()).cycle().take(8 * 12) {
            assert_batches_do_not_matter(&format!("{name}({})", columns[..count].join(", ")), random);
        }
    }
}

#[test]
fn fuzz_expressions() {
    let seeds = examples().map(|(source, _)| source.as_bytes().to_vec()).collect();
    fuzz("expressions", seeds, |input, random| assert_batches_do_not_matter(&String::from_utf8_lossy(input), random));
}
