//! A file that a database cannot take is held, and the others load.

use super::table_rig;
use crate::servers::Server::{self, Mariadb, Mysql, Postgres, Sqlite};

on_databases!(a_file_that_is_too_wide_holds_no_other_and_leaves_the_table_as_it_was);

fn a_file_that_is_too_wide_holds_no_other_and_leaves_the_table_as_it_was(server: Server) {
    let rig = table_rig(server, "", "", "");
    let count = if matches!(server, Mariadb | Mysql) { 450 } else { 2001 };
    let names: String = (0..count).map(|number| format!(",c{number}")).collect();
    rig.source.write("b.csv", format!("id,amount{names}\nb,1{}\n", ",x".repeat(count)));
    let run = rig.put("a.csv", &["a"]).loads(1, &["a"]).says("columns");
    assert_eq!(run.json()["files_held"], 1);
    rig.source.write("c.csv", "id,amount,note\nc,1,new\n");
    rig.loads(1, &["a", "c"]);
    assert_eq!(rig.sql().rows("SELECT * FROM orders WHERE id = 'a'"), ["a|1|1|NULL"]);
}

#[test]
#[ignore = "needs the test servers"]
fn a_deferred_constraint_holds_only_its_file() {
    for server in [Postgres, Sqlite] {
        let tables = "CREATE TABLE known (id text PRIMARY KEY); INSERT INTO known VALUES ('a'), ('c'); \
                      CREATE TABLE orders (id text REFERENCES known DEFERRABLE INITIALLY DEFERRED, amount int)";
        let rig = table_rig(server, tables, "", "");
        rig.put("a.csv", &["a"]).put("b.csv", &["b"]).put("c.csv", &["c"]);
        assert_eq!(rig.loads(1, &["a", "c"]).says("turns down").json()["files_held"], 1);

        let rig = table_rig(server, tables, "", "mode = 'merge'\nkey = 'id'");
        rig.put("a.csv", &["a"]).put("b.csv", &["b"]).put("c.csv", &["c"]).loads(1, &["a"]).says("b.csv");
    }
}

#[test]
#[ignore = "needs the test servers"]
fn a_row_that_is_larger_than_a_packet_holds_only_its_file() {
    let rig = table_rig(Mariadb, "", "", "");
    let packet: usize = rig.sql().rows("SELECT @@max_allowed_packet")[0].parse().unwrap();
    let file = |id: &str, bytes| format!("id,note\n{id},{}\n", "x".repeat(bytes));
    rig.source.write("a.csv", file("a", packet));
    rig.source.write("b.csv", file("b", packet - (1 << 20)));
    rig.loads(1, &["b"]).says("max_allowed_packet");
}
