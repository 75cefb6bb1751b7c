//! Runs the tests in `tests/readers`, which are in Python because the programs that read a sink are.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::project::{Run, binary};
use crate::servers::Server::Minio;

/// Exits without Python's shutdown, in which pyarrow's threads can abort after reading through `deltalake`.
const RUN_TESTS: &str = "import os, unittest; os._exit(not unittest.main(None, exit=False).result.wasSuccessful())";

fn python() -> PathBuf {
    std::env::var_os("INGESTD_TEST_PYTHON").expect("run `scripts/servers start`").into()
}

fn run(tests: &[&str]) {
    run_with(&mut Command::new(python()), tests);
}

fn run_with(python: &mut Command, tests: &[&str]) {
    python.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/readers"));
    python.env("INGESTD", binary()).env("INGESTD_TEST_BUCKET", Minio.folder().toml());
    Run::from(python.args(["-B", "-X", "utf8", "-c", RUN_TESTS]).args(tests).output().unwrap()).exits(0).says("OK");
}

#[test]
#[ignore = "needs the test servers, DuckDB, pyarrow and Polars"]
fn partitions() {
    run(&["test_partitions"]);
}

#[test]
#[ignore = "needs the test servers and openpyxl"]
fn workbooks() {
    run(&["test_xlsx"]);
}

#[test]
#[ignore = "needs the test servers and deltalake"]
fn delta_tables() {
    run(&["test_delta"]);
}

#[test]
#[ignore = "needs the test servers, DuckDB, pyarrow and Polars"]
fn engines_of_today() {
    run_with(Command::new(python()).env("INGESTD_TEST_ENGINES", "duckdb polars pyarrow"), &["test_engines"]);
}

#[test]
#[ignore = "needs the test servers and the readers in scripts/requirements-old.txt"]
fn engines_of_three_years_ago() {
    let mut old = Command::new(python().ancestors().nth(3).unwrap().join("old/bin/python"));
    old.env("INGESTD_TEST_ENGINES", "duckdb polars pyarrow fastparquet");
    run_with(&mut old, &["test_engines", "test_old_deltalake"]);
}
