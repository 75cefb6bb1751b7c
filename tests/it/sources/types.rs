//! Each type of each database arrives exactly, or its column is named.

use serde_json::Value;

use super::partner::{Dataset, database};
use super::project;
use crate::project::Project;
use crate::servers::Server;
use crate::sql::Sql;

/// A column's type, a value as SQL, and the JSON that it must arrive as. `None` holds the delivery.
type Case<'a> = (&'a str, &'a str, Option<&'a str>);

/// The table has a row of the values, and one of nulls. `load` makes it and gives a job that reads it.
fn check(cases: &[Case], load: impl Fn(&str) -> Project) {
    let table = |cases: &[&Case]| {
        let columns = Vec::from_iter(cases.iter().enumerate().map(|(at, case)| format!("c{at} {}", case.0))).join(", ");
        let (values, nulls) = (Vec::from_iter(cases.iter().map(|case| case.1)), vec!["NULL"; cases.len()]);
        let rows = format!("({}), ({})", values.join(", "), nulls.join(", "));
        load(&format!("CREATE TABLE orders ({columns}); INSERT INTO orders VALUES {rows}"))
    };
    let (exact, held): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.2.is_some());
    let project = table(&exact);
    project.run().exits(0);
    let text = std::fs::read_to_string(project.path("out/part-0000000001.jsonl")).unwrap();
    let (row, nulls) = text.trim_end().split_once('\n').unwrap();
    let row = format!("{},", &row[..row.len() - 1]);
    let is_wrong = |(at, case): &(usize, &&Case)| !row.contains(&format!("\"c{at}\":{},", case.2.unwrap()));
    let wrong = Vec::from_iter(exact.iter().enumerate().filter(is_wrong));
    assert!(wrong.is_empty(), "{wrong:?}\n{row}");
    assert!(serde_json::from_str::<Value>(nulls).unwrap().as_object().unwrap().values().all(Value::is_null), "{nulls}");
    for case in held {
        let project = table(&[case]);
        project.ingestd(&["run", "job.toml"]).exits(1).says("c0").says("cannot arrive exactly");
        assert_eq!(project.rows().len(), 0);
    }
}

fn check_on(server: Server, setup: &str, cases: &[Case]) {
    let databases = std::cell::RefCell::new(Vec::new());
    check(cases, |statements| {
        let sql = Sql::on(server);
        sql.run(&format!("{setup}{statements}"));
        let project = project(&database(&sql), &format!("table = '{}'", sql.sink.key("table").unwrap()));
        databases.borrow_mut().push(sql);
        project
    });
}

const WIDE: &str = "1234567890123456789012345678.0123456789";
const TOO_WIDE: &str = "1234567890123456789012345678901234567890.5";

#[test]
#[ignore = "needs the test servers"]
fn postgres() {
    let setup =
        "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric(6,2); CREATE TYPE pair AS (a int, b text); ";
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    check_on(
        Server::Postgres,
        setup,
        &[
            ("bool", "true", Some("true")),
            ("smallint", "-32768", Some("-32768")),
            ("bigint", "9223372036854775807", Some("9223372036854775807")),
            ("real", "0.1", Some("0.1")),
            ("float8", "0.30000000000000004", Some("0.30000000000000004")),
            ("float8", "'NaN'", Some("\"NaN\"")),
            ("numeric(38,10)", WIDE, Some(WIDE)),
            ("numeric(7,5)", "-0.00012", Some("-0.00012")),
            ("numeric(12)", "100000000", Some("100000000")),
            ("numeric", "12.50", Some("12.50")),
            ("numeric", TOO_WIDE, Some(&format!("\"{TOO_WIDE}\""))),
            ("numeric", "'NaN'", Some("\"NaN\"")),
            ("numeric(5,-2)", "12300", Some("12300")),
            ("price", "1.5", Some("1.50")),
            ("money", "1234.56", Some("1234.56")),
            ("text", "''", Some("\"\"")),
            ("text", "'007'", Some("\"007\"")),
            ("text", "'12'", Some("\"12\"")),
            ("text", "'NULL'", Some("\"NULL\"")),
            ("char(3)", "'é'", Some("\"é  \"")),
            ("bytea", "'\\x00ff'", Some("\"AP8=\"")),
            ("uuid", &format!("'{uuid}'"), Some(&format!("\"{uuid}\""))),
            ("date", "'0001-01-01'", Some("\"0001-01-01\"")),
            ("time", "'23:59:59.000001'", Some("\"23:59:59.000001\"")),
            ("timetz", "'10:00+02'", Some("\"10:00:00+02\"")),
            ("timestamp", "'1969-12-31 23:59:59.999999'", Some("\"1969-12-31T23:59:59.999999\"")),
            ("timestamptz", "'2026-03-01 01:00+05:30'", Some("\"2026-02-28T19:30:00Z\"")),
            ("interval", "'1 mon 2 days 3.5 sec'", Some("\"P1M2DT3.5S\"")),
            ("json", "'{\"a\":1.10}'", Some("{\"a\":1.10}")),
            ("jsonb", "'[12345678901234567890123]'", Some("[12345678901234567890123]")),
            ("int[]", "'{1,NULL,3}'", Some("[1,null,3]")),
            ("text[]", "'{}'", Some("[]")),
            ("numeric(4,2)[]", "'{1.5}'", Some("[1.50]")),
            ("numeric[]", "'{1.5}'", Some("[\"1.5\"]")),
            ("inet[]", "'{10.0.0.0/8}'", Some("[\"10.0.0.0/8\"]")),
            ("mood", "'ok'", Some("\"ok\"")),
            ("pair", "(1, 'a b')", Some(r#""(1,\"a b\")""#)),
            ("int4range", "'[1,5)'", Some("\"[1,5)\"")),
            ("bit(3)", "B'010'", Some("\"010\"")),
            ("numeric(5,2)", "'NaN'", None),
            ("date", "'infinity'", None),
            ("timestamptz", "'-infinity'", None),
            ("time", "'24:00'", None),
            ("int[]", "'{{1},{2}}'", None),
        ],
    );
}

fn mysql_and_mariadb(server: Server) {
    let json = if server == Server::Mysql { "[1]" } else { "\"[1]\"" };
    check_on(
        server,
        "SET sql_mode = ''; ",
        &[
            ("tinyint(1)", "2", Some("2")),
            ("bigint", "-9223372036854775808", Some("-9223372036854775808")),
            ("bigint unsigned", "18446744073709551615", Some("18446744073709551615")),
            ("int(5) zerofill", "7", Some("7")),
            ("bit(10)", "b'1000000001'", Some("513")),
            ("year", "2026", Some("2026")),
            ("float", "0.1", Some("0.1")),
            ("double", "0.30000000000000004", Some("0.30000000000000004")),
            ("decimal(38,10)", WIDE, Some(WIDE)),
            ("decimal(4,2) unsigned", "99.99", Some("99.99")),
            ("decimal(65,1)", TOO_WIDE, Some(&format!("\"{TOO_WIDE}\""))),
            ("varchar(9)", "'007 😀'", Some("\"007 😀\"")),
            ("text CHARACTER SET latin1", "'é'", Some("\"é\"")),
            ("varchar(9) COLLATE utf8mb4_bin", "''", Some("\"\"")),
            ("blob", "x'00ff'", Some("\"AP8=\"")),
            ("enum('a','b')", "'b'", Some("\"b\"")),
            ("set('a','b')", "'a,b'", Some("\"a,b\"")),
            ("json", "'[1]'", Some(json)),
            ("date", "'1000-01-01'", Some("\"1000-01-01\"")),
            ("datetime(6)", "'2026-03-01 00:00:00.000001'", Some("\"2026-03-01T00:00:00.000001\"")),
            ("timestamp NULL", "'2026-03-01 06:00:00'", Some("\"2026-03-01T06:00:00Z\"")),
            ("time", "'-838:59:59'", Some("\"-PT838H59M59S\"")),
            ("date", "'0000-00-00'", None),
            ("datetime", "'2026-00-10 00:00:00'", None),
        ],
    );
}

on_sources!([mysql_and_mariadb]: mariadb = Mariadb, mysql = Mysql);

#[test]
fn sqlite() {
    check_on(
        Server::Sqlite,
        "",
        &[
            ("integer", "9223372036854775807", Some("9223372036854775807")),
            ("real", "0.30000000000000004", Some("0.30000000000000004")),
            ("text", "'007'", Some("\"007\"")),
            ("integer", "'n/a'", Some("\"n/a\"")),
            ("blob", "x'00ff'", Some("\"AP8=\"")),
            ("", "''", Some("\"\"")),
        ],
    );
}

#[test]
#[ignore = "needs the test servers"]
fn bigquery() {
    let nested = r#"STRUCT(n bigint, tags text[], "at" STRUCT(d date))[]"#;
    let cases = [
        ("bool", "false", Some("false")),
        ("bigint", "9223372036854775807", Some("9223372036854775807")),
        ("double", "'-inf'", Some("\"-Infinity\"")),
        (
            "decimal(38,9)",
            "'-12345678901234567890123456789.000000001'",
            Some("-12345678901234567890123456789.000000001"),
        ),
        ("decimal(38,20)", "'0.00000000000000000001'", Some("0.00000000000000000001")),
        ("text", "'007'", Some("\"007\"")),
        ("blob", "'\\x00\\xFF'", Some("\"AP8=\"")),
        ("date", "'0001-01-01'", Some("\"0001-01-01\"")),
        ("time", "'23:59:59.000001'", Some("\"23:59:59.000001\"")),
        ("timestamp", "'9999-12-31 23:59:59.999999'", Some("\"9999-12-31T23:59:59.999999\"")),
        ("timestamptz", "'2026-03-01 06:00:00.000001+00'", Some("\"2026-03-01T06:00:00.000001Z\"")),
        (
            nested,
            "[{'n': 1, 'tags': ['a', 'b'], 'at': {'d': '2026-03-01'}}, {'n': 2, 'tags': [], 'at': NULL}]",
            Some(r#"[{"n":1,"tags":["a","b"],"at":{"d":"2026-03-01"}},{"n":2,"tags":[],"at":null}]"#),
        ),
    ];
    for keys in ["table = 'orders'", "query = 'SELECT * FROM orders'"] {
        check(&cases, |statements| {
            let dataset = Dataset::new();
            dataset.call("sql", statements);
            project(&dataset.source, keys)
        });
    }
}
