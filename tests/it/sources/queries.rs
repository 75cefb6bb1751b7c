//! Tables and queries of databases.

use serde_json::json;

use super::partner::{Partner, database};
use super::{ids, job, loads, project, writes_nothing};
use crate::delivery::rig::{days_ago, numbered};
use crate::project::Project;
use crate::servers::Server;
use crate::sql::Sql;

on_sources!(
    [
        other_rows_replace_and_another_order_does_not,
        a_table_that_is_emptied_or_gone_costs_no_rows,
        a_source_cannot_write,
        a_parameter_stays_a_value,
        a_new_column_and_an_edited_query_load,
        tables_and_queries_go_by_month,
        rows_that_join_a_day_replace_its_delivery,
    ]:
    postgres = Postgres, mariadb = Mariadb, mysql = Mysql, sqlite = Sqlite
);

/// `keys` call the table `orders`.
fn keys_for(sql: &Sql, keys: &str) -> String {
    keys.replace("orders", sql.sink.key("table").unwrap())
}

fn start(server: Server, keys: &str) -> (Sql, Project) {
    let sql = Sql::on(server);
    sql.run("CREATE TABLE orders (id varchar(40), n int); INSERT INTO orders VALUES ('a', 1), ('b', 2), ('b', 2)");
    let project = project(&database(&sql), &keys_for(&sql, keys));
    (sql, project)
}

fn other_rows_replace_and_another_order_does_not(server: Server) {
    let (sql, project) = start(server, "table = 'orders'");
    loads(&project, 0, &["a", "b", "b"]);
    sql.run("DELETE FROM orders; INSERT INTO orders VALUES ('b', 2), ('a', 1), ('b', 2)");
    writes_nothing(&project);
    sql.run("UPDATE orders SET id = 'c' WHERE id = 'a'");
    loads(&project, 0, &["b", "b", "c"]);
    sql.run("UPDATE orders SET id = 'a' WHERE id = 'c'");
    loads(&project, 0, &["a", "b", "b"]);
}

fn a_table_that_is_emptied_or_gone_costs_no_rows(server: Server) {
    let (sql, project) = start(server, "table = 'orders'");
    let rows = Vec::from_iter(numbered("x", 200).iter().map(|id| format!("('{id}', 1)"))).join(",");
    sql.run(&format!("INSERT INTO orders VALUES {rows}"));
    project.run().exits(0);
    for (change, words) in [("DELETE FROM orders", "max_shrink"), ("DROP TABLE orders", "orders")] {
        sql.run(change);
        project.run().exits(1).says(words);
        assert_eq!(ids(&project).len(), 203);
    }
}

fn a_source_cannot_write(server: Server) {
    let (sql, project) = start(server, "");
    for query in ["DELETE FROM orders", "DELETE FROM orders RETURNING id", "SELECT 1; DELETE FROM orders"] {
        project.write("job.toml", job(&database(&sql), &keys_for(&sql, &format!("query = '{query}'"))));
        assert_ne!(project.run().code, Some(0), "{query}");
        assert_ne!(project.ingestd(&["preview", "job.toml"]).code, Some(0), "{query}");
        assert_eq!(sql.ids(), ["a", "b", "b"]);
    }
}

fn a_parameter_stays_a_value(server: Server) {
    let query = "query = \"SELECT id FROM orders WHERE id = '${id}' AND n >= ${least}\"\n[params]\nid = 'a'\nleast = 1";
    let (sql, project) = start(server, query);
    sql.run("INSERT INTO orders VALUES ('x'' OR ''1''=''1', 5)");
    loads(&project, 0, &["a"]);
    project.ingestd(&["run", "job.toml", "--param", "id=x' OR '1'='1"]).exits(0);
    loads(&project, 0, &["a", "x' OR '1'='1"]);
}

fn a_new_column_and_an_edited_query_load(server: Server) {
    let (sql, project) = start(server, "query = 'SELECT * FROM orders WHERE n < 9'");
    loads(&project, 0, &["a", "b", "b"]);
    sql.run("ALTER TABLE orders ADD note varchar(9); UPDATE orders SET note = '007'");
    project.edit_job("n < 9", "n > 1");
    loads(&project, 0, &["b", "b"]);
    assert_eq!(project.rows()[0], json!({ "id": "b", "n": 2, "note": "007" }));
}

fn tables_and_queries_go_by_month(server: Server) {
    for keys in ["table = 'orders_${date:yyyyMM}'", "query = \"SELECT id FROM orders WHERE n = ${date:yyyyMM}\""] {
        let (sql, project) = start(server, keys);
        sql.run("INSERT INTO orders VALUES ('jan', 202601), ('mar', 202603), ('apr', 202604)");
        for month in [202601, 202603, 202604] {
            sql.run(&format!("CREATE TABLE orders_{month} AS SELECT id FROM orders WHERE n = {month}"));
        }
        project.ingestd(&["backfill", "job.toml", "--from", "2026-01-01", "--to", "2026-03-31"]).exits(0);
        assert_eq!(ids(&project), ["jan", "mar"]);
    }
}

fn rows_that_join_a_day_replace_its_delivery(server: Server) {
    let partner = Partner::on(server);
    let project = project(&partner.source, &partner.keys());
    partner.send(1, &["a"]);
    partner.send(2, &["b"]);
    loads(&project, 0, &["a", "b"]);
    partner.send(1, &["c"]);
    loads(&project, 0, &["a", "b", "c"]);
    project.ingestd(&["files", "job.toml"]).exits(0).says(&format!("query_{}", days_ago(1)));
}

#[test]
#[ignore = "needs the test servers"]
fn a_result_is_of_one_moment() {
    let (sql, project) = start(Server::Postgres, "table = 'orders'");
    sql.run("INSERT INTO orders SELECT 'x' || n, 0 FROM generate_series(1, 20000) AS n");
    let is_over = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(std::sync::atomic::Ordering::Relaxed) {
                sql.run("UPDATE orders SET n = n + 1");
            }
        });
        let runs = [(); 3].map(|()| (project.run().code, project.rows()));
        is_over.store(true, std::sync::atomic::Ordering::Relaxed);
        for (code, mut rows) in runs {
            rows.retain(|row| row["id"].as_str().unwrap().starts_with('x'));
            assert!(code == Some(0) && rows.len() == 20_000 && rows.iter().all(|row| row["n"] == rows[0]["n"]));
        }
    });
}

#[test]
fn a_job_must_say_what_to_read_and_nothing_that_does_not_apply() {
    for (source, words) in [
        ("url = 'sqlite:a.db'", "either `table` or `query`"),
        ("url = 'sqlite:a.db'\ntable = 't'\nquery = 'SELECT 1'", "either `table` or `query`"),
        ("url = 'sqlite:a.db'\ntable = 't'\nafter = 'delete'", "`after` does not apply"),
        ("url = 'in'\ntable = 't'", "`table` does not apply"),
        ("url = 'imaps://me@127.0.0.1/INBOX'\npassword = 'x'", "anyone can send mail"),
        ("url = 'imap://me@127.0.0.1/INBOX'\nsender = 'x'", "only over TLS"),
        ("url = 'https://127.0.0.1/a.csv'\nmatch = 'a'", "`match` does not apply"),
    ] {
        let project = Project::with_job(&format!("[sink]\nurl = 'out'\n[source]\n{source}"));
        project.ingestd(&["check", "job.toml", "--json"]).exits(78).says(words);
    }
}

const BY_ID: &str = "query = \"SELECT id FROM orders WHERE id = '${id}'\"\n[params]\nid = 'a'";

#[test]
fn a_value_loads_once_whether_it_is_the_default_or_given() {
    let (_sql, project) = start(Server::Sqlite, BY_ID);
    let given = |value: &str| drop(project.ingestd(&["run", "job.toml", "--param", value]).exits(0));
    loads(&project, 0, &["a"]);
    given("id=b");
    project.edit_job("id = 'a'", "id = 'b'");
    given("id=a");
    assert_eq!(ids(&project), ["a", "b", "b"]);
    loads(&project, 0, &["a", "b", "b"]);
}

#[test]
fn a_new_default_loads_nothing_beside_the_rows_of_the_earlier_one() {
    let query = "query = \"SELECT id FROM orders WHERE n >= ${least} AND id <> '${not}'\"\n[params]\nleast = 1";
    let (_sql, project) = start(Server::Sqlite, query);
    let run = |more: &[&str]| project.ingestd(&[&["run", "job.toml", "--param", "not=x"], more].concat());
    run(&[]).exits(0);
    project.edit_job("least = 1", "least = 2");
    run(&[]).exits(1).says("first unload query[least=1&not=x]");
    assert_eq!(ids(&project), ["a", "b", "b"]);
    project.ingestd(&["unload", "job.toml", "query[least=1&not=x]", "--param", "not=x"]).exits(0);
    run(&[]).exits(0);
    assert_eq!(ids(&project), ["b", "b"]);

    let (_sql, project) = start(Server::Sqlite, BY_ID);
    loads(&project, 0, &["a"]);
    loads(project.edit_job("id = 'a'", "id = 'b'"), 1, &["a"]).says("--param");
    project.ingestd(&["run", "job.toml", "--param", "id=b"]).exits(0);
    loads(&project, 0, &["a", "b", "b"]);
}

#[test]
fn a_job_goes_on_from_one_that_is_gone_only_if_it_has_the_same_query() {
    let (sql, project) = start(Server::Sqlite, "query = 'SELECT id FROM orders WHERE n = 1'");
    let lose_state = || std::fs::remove_dir_all(project.path("state")).unwrap();
    loads(&project, 0, &["a"]);
    sql.run("UPDATE orders SET id = 'c' WHERE n = 1");
    loads(project.edit_job("[sink]", "name = 'renamed'\n[sink]"), 0, &["c"]);
    lose_state();
    loads(&project, 0, &["c"]);

    project.edit_job("renamed", "other").edit_job("n = 1", "n = 2");
    loads(&project, 1, &["c"]).says("job renamed is gone");
    lose_state();
    loads(&project, 1, &["c"]).says("[source] id");
    loads(project.edit_job("[source]", "[source]\nid = 'second'"), 0, &["b", "b", "c"]);
}

#[test]
fn a_job_that_is_renamed_and_edited_at_once_goes_on_after_a_run_under_its_earlier_name() {
    let (_sql, project) = start(Server::Sqlite, "query = 'SELECT id FROM orders WHERE n = 1'");
    loads(&project, 0, &["a"]);
    loads(project.edit_job("[sink]", "name = 'new'\n[sink]").edit_job("n = 1", "n = 2"), 1, &["a"]).says("`name`");
    loads(project.edit_job("'new'", "'job'"), 0, &["b", "b"]);
    writes_nothing(project.edit_job("'job'", "'new'"));
}
