//! What is too large is refused by name.

use ingestd::decode::limits::{COLUMNS, JSON_DEPTH, RECORD_BYTES};

use super::Expect::Held;
use super::check;
use super::fixtures::{gzip, zip};

#[test]
fn each_limit_holds_the_file() {
    let rows = "a\n".repeat(600_000).into_bytes();
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(JSON_DEPTH + 1), "]".repeat(JSON_DEPTH + 1));
    for (name, content, read, reason) in [
        ("a.txt", vec![b'x'; RECORD_BYTES + (1 << 20)], "format = 'text'", "longer than 32"),
        ("a.csv", "a,".repeat(COLUMNS + 1).into_bytes(), "", "more than 16384 columns"),
        ("a.json", deep.into_bytes(), "", "more than 128 deep"),
        ("a.csv.gz", gzip(&rows), "max_unpacked = '1MB'", "max_unpacked"),
        ("a.zip", zip(&[("a.csv", &rows)]), "max_unpacked = '1MB'", "max_unpacked"),
        ("a.csv.gz", gzip(&gzip(&gzip(&gzip(&rows)))), "", "packed more than 3 times"),
    ] {
        check(name, content, read, &Held(reason));
    }
}
