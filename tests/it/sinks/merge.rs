//! `mode = "merge"`.

use super::table_rig;
use crate::delivery::rig::days_ago;
use crate::servers::Server;

on_databases!(it_waits_at_a_held_file, an_existing_table_keeps_its_own_columns);

fn it_waits_at_a_held_file(server: Server) {
    let rig = table_rig(server, "", "", "mode = 'merge'\nkey = 'id'");
    let amounts = || rig.sql().rows("SELECT amount FROM orders ORDER BY id");
    for (name, rows) in [("1.csv", "a,1"), ("2.csv", "a,2\n,2"), ("3.csv", "a,3")] {
        rig.source.write(name, format!("id,amount\n{rows}\n"));
    }
    for _ in 0..2 {
        rig.run().exits(1).says("waits at 2.csv").says("it needs a value");
        assert_eq!(amounts(), ["1"]);
    }
    rig.source.write("2.csv", "id,amount\na,2\nb,2\n");
    rig.run().exits(0);
    assert_eq!(amounts(), ["3", "2"]);
}

#[test]
fn files_behind_a_held_one_outlast_the_lookback() {
    let source = format!("match = '${{date:yyyy-MM-dd}}.csv'\nstart = {}\nlookback = '1d'", days_ago(9));
    let rig = table_rig(Server::Sqlite, "", &source, "mode = 'merge'\nkey = 'id'");
    for (days, rows) in [(8, "a,1"), (7, "a,2\n,2"), (6, "a,3")] {
        rig.source.write(&format!("{}.csv", days_ago(days)), format!("id,amount\n{rows}\n"));
    }
    for _ in 0..2 {
        rig.run().exits(1).says("the merge waits");
    }
    rig.ingestd(&["skip", "job.toml", &format!("{}.csv", days_ago(7))]).exits(0);
    rig.run().exits(0);
    assert_eq!(rig.sql().rows("SELECT amount FROM orders"), ["3"]);
}

fn an_existing_table_keeps_its_own_columns(server: Server) {
    let table = "CREATE TABLE orders (id int NOT NULL, amount int NOT NULL, own int DEFAULT 7, _delivery bigint); \
                 INSERT INTO orders VALUES (1, 0, 1, NULL), (2, 0, 2, NULL)";
    let rig = table_rig(server, table, "on_change = 'replace'", "mode = 'merge'\nkey = 'id'\ndelete_when = 'gone'");
    let rows = || rig.sql().rows("SELECT id, amount, own FROM orders ORDER BY id");
    rig.source.write("a.csv", "id,amount,gone\n1,10,false\n2,,true\n3,30,false\n");
    rig.run().exits(0);
    assert_eq!(rows(), ["1|10|1", "3|30|7"]);
    rig.source.write("a.csv", "id,amount,gone\n1,11,false\n");
    rig.run().exits(0);
    assert_eq!(rows(), ["1|11|1"]);
}

#[test]
#[ignore = "needs the test servers"]
fn the_key_may_be_an_identity_column() {
    let table = "CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, amount int)";
    let rig = table_rig(Server::Postgres, table, "", "mode = 'merge'\nkey = 'id'");
    rig.put("a.csv", &["7"]).loads(0, &["7"]);
    rig.put("b.csv", &["7", "8"]).loads(0, &["7", "8"]);
}
