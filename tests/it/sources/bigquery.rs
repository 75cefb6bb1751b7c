//! BigQuery, on its stand-in.

use std::process::Command;

use super::partner::Dataset;
use super::{ids, project, writes_nothing};
use crate::project::{Project, Run};

const QUERY: &str = "query = 'SELECT * FROM orders'";

/// The table has three pages.
fn start(keys: &str) -> (Dataset, Project) {
    let dataset = Dataset::new();
    dataset.call("sql", "CREATE TABLE orders AS SELECT 'x' || n AS id FROM range(1200) AS t(n)");
    let project = project(&dataset.source, keys);
    (dataset, project)
}

#[test]
#[ignore = "needs the test servers"]
fn a_table_is_read_in_pages_and_never_billed() {
    let (dataset, project) = start("table = 'orders'");
    for command in [&["preview"][..], &["check", "--connect"], &["run"]] {
        project.ingestd(&[command, &["job.toml"]].concat()).exits(0);
    }
    writes_nothing(&project);
    assert_eq!((ids(&project).len(), dataset.call("billed", "")), (1200, 0));
    dataset.call("sql", "CREATE VIEW recent AS FROM orders");
    project.edit_job("'orders'", "'recent'").run().exits(1).says("is a view");
}

#[test]
#[ignore = "needs the test servers"]
fn a_query_is_billed_once_whatever_is_tried_again() {
    let (dataset, project) = start(QUERY);
    project.ingestd(&["check", "--connect", "job.toml"]).exits(0);
    dataset.call("fail", "ok backendError rateLimitExceeded ok ok ok backendError");
    project.run().exits(0);
    assert_eq!((ids(&project).len(), dataset.call("billed", "")), (1200, 1));
}

#[test]
#[ignore = "needs the test servers"]
fn a_query_that_would_cost_too_much_or_write_does_not_run() {
    for (keys, words) in
        [(&*format!("{QUERY}\nmax_billed = '1MB'"), "max_billed"), ("query = 'DELETE FROM orders'", "SELECT")]
    {
        let (dataset, project) = start(keys);
        project.run().exits(1).says(words);
        project.ingestd(&["preview", "job.toml"]).exits(1).says(words);
        assert_eq!(dataset.call("billed", ""), 0);
    }
}

#[test]
#[ignore = "needs the test servers"]
fn googles_own_client_accepts_the_stand_in() {
    let (dataset, _) = start("");
    let mut command = Command::new(std::env::var_os("INGESTD_TEST_PYTHON").expect("run `scripts/servers start`"));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bigquery_client.py"));
    command.args([dataset.source.key("endpoint").unwrap(), dataset.source.url.rsplit('/').next().unwrap()]);
    Run::from(command.output().unwrap()).exits(0);
}
