//! `lookup` and `references` on a table in a database.

use serde_json::json;

use super::loads;
use super::partner::database;
use crate::project::Project;
use crate::servers::Server;
use crate::sql::Sql;

on_sources!([each_run_sees_the_table_as_it_is]: postgres = Postgres, mysql = Mysql, sqlite = Sqlite);

fn each_run_sees_the_table_as_it_is(server: Server) {
    let sql = Sql::on(server);
    sql.run("CREATE TABLE orders (code int, city varchar(9)); INSERT INTO orders VALUES (1, 'Ulm')");
    let (keys, table) = (database(&sql).toml(), sql.sink.key("table").unwrap());
    let project = Project::new(&format!(
        "[transform]\nrecipe = \"lookup :shop 'shops' :code\"\n[tables.shops]\n{keys}table = '{table}'\n\
         [checks.shop.references]\n{keys}query = 'SELECT code FROM {table}'\ncolumn = 'code'"
    ));
    project.ingestd(&["check", "job.toml"]).exits(0);
    project.deliver("a.csv", "id,shop\na,1\n").ingestd(&["preview", "job.toml"]).exits(0).says("Ulm");
    loads(&project, 0, &["a"]);
    loads(project.deliver("b.csv", "id,shop\nb,2\n"), 1, &["a"]).says("not among the known values");
    sql.run("INSERT INTO orders VALUES (2, 'Bonn')");
    loads(&project, 0, &["a", "b"]);
    assert_eq!(project.rows()[1], json!({ "id": "b", "shop": 2, "shop_city": "Bonn" }));
    sql.run("DROP TABLE orders");
    loads(project.deliver("c.csv", "id,shop\nc,1\n"), 1, &["a", "b"]).says("orders");
}
