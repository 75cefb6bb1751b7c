//! Servers whose settings are not the defaults, and a sink beside a shared ledger.

use std::process::Command;

use ingestd::connect::database::{DatabaseUrl, postgres};

use super::{aim, table_rig};
use crate::delivery::rig::{Rig, job};
use crate::project::{Run, binary};
use crate::servers::Folder;
use crate::servers::Server::{Mariadb, Mysql, Postgres};

/// A login whose sessions start with `setting`. The tests' own has too many rights for that to apply to it.
fn mysql_login(rig: &Rig, setting: &str, right: &str) -> Folder {
    let (user, database) = (format!("u{}", fastrand::u64(..)), rig.sql().rows("SELECT database()").concat());
    rig.sql().run(&format!(
        "CREATE USER {user} IDENTIFIED BY 'secret'; GRANT ALL ON {database}.* TO {user}; GRANT {right} ON *.* TO {user}; \
         SET GLOBAL init_connect = 'SET {setting}'"
    ));
    rig.sink.folder.clone().with("user", user).with("password", "secret")
}

/// A role with these settings, and its name.
fn postgres_login(rig: &Rig, settings: &[&str]) -> (Folder, String) {
    let user = format!("u{}", fastrand::u64(..));
    rig.sql().run(&format!("CREATE ROLE {user} SUPERUSER LOGIN PASSWORD 'secret'"));
    settings.iter().for_each(|setting| rig.sql().run(&format!("ALTER ROLE {user} SET {setting}")));
    (Postgres.database().with("user", user.as_str()).with("password", "secret"), user)
}

fn share_ledger(rig: &Rig, login: &Folder, schema: &str) -> impl Fn(i32) -> Run + use<> {
    rig.write("ingestd.toml", format!("[state]\n{}schema = '{schema}'\nfolder = 'node'\n", login.toml()));
    let home = rig.path("");
    move |code| {
        let mut command = Command::new(binary());
        Run::from(command.current_dir(&home).args(["run", "job.toml"]).output().unwrap()).exits(code)
    }
}

#[test]
#[ignore = "needs the test servers"]
fn warnings_that_the_server_hides_hold_the_file() {
    let rig = table_rig(Mariadb, "CREATE TABLE orders (id varchar(9) PRIMARY KEY, amount int)", "", "");
    aim(&rig, &mysql_login(&rig, "max_error_count = 0", "USAGE"));
    rig.put("a.csv", &["a", "a"]).put("b.csv", &["b"]).loads(1, &["b"]).says("max_error_count");
}

#[test]
#[ignore = "needs the test servers"]
fn a_server_that_requires_primary_keys_gets_them() {
    for (keys, ids) in [("", &["a", "a", "b"][..]), ("mode = 'merge'\nkey = 'id'", &["a", "b"])] {
        let rig = table_rig(Mysql, "", "", "");
        let login = mysql_login(&rig, "sql_require_primary_key = 1", "SESSION_VARIABLES_ADMIN");
        rig.write("job.toml", job(&rig.source.folder, &login, "", keys));
        rig.put("a.csv", &["a"]).loads(0, &["a"]);
        rig.put("b.csv", &["a", "b"]).loads(0, ids);
        assert_eq!(rig.sql().rows("SELECT * FROM orders WHERE id = 'b'"), ["b|1|2"]);
        assert_eq!(rig.sql().rows("SHOW INDEX FROM orders").len(), 1);
    }
}

/// Behind a pooler, they would stay for the next program.
#[test]
#[ignore = "needs the test servers"]
fn a_connection_comes_without_session_settings() {
    let database = Postgres.database();
    let set = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = postgres::connect(&DatabaseUrl::parse(&database.url).unwrap(), &database.connection()).await;
        client.unwrap().query("SELECT name FROM pg_settings WHERE source = 'session'", &[]).await.unwrap()
    });
    assert!(set.is_empty(), "{set:?}");
}

#[test]
#[ignore = "needs the test servers"]
fn a_roles_settings_change_neither_money_nor_what_a_commit_means() {
    let seen = "concat_ws(' ', current_setting('lc_monetary'), current_setting('synchronous_commit'), \
                current_setting('idle_in_transaction_session_timeout'))";
    let rig =
        table_rig(Postgres, &format!("CREATE TABLE orders (id text, amount money, seen text DEFAULT {seen})"), "", "");
    let (login, user) = postgres_login(&rig, &["lc_monetary = 'C.UTF-8'", "synchronous_commit = off"]);
    aim(&rig, &login.clone().with("table", rig.sink.folder.key("table").unwrap()));
    let run = share_ledger(&rig, &login, &user);
    run(0);
    rig.sql().run(&format!("ALTER TABLE {user}.deliveries ADD seen text DEFAULT {seen}"));
    rig.put("a.csv", &["a"]);
    run(0);
    assert_eq!(rig.sql().rows("SELECT seen FROM orders"), ["C local 20s"]);
    assert_eq!(rig.sql().rows(&format!("SELECT seen FROM {user}.deliveries")), ["C.UTF-8 local 20s"]);
}

#[test]
#[ignore = "needs the test servers"]
fn the_ledgers_schema_does_not_capture_a_table() {
    let rig = table_rig(Postgres, "CREATE TABLE deliveries (id text, amount int)", "", "");
    let own = rig.sql().rows("SELECT current_schema()").concat();
    let (login, user) = postgres_login(&rig, &[&format!("search_path = \"$user\", {own}")]);
    let run = share_ledger(&rig, &login, &user);
    rig.put("a.csv", &["a"]);
    for table in ["orders", "deliveries"] {
        aim(&rig, &login.clone().with("table", table));
        run(0);
        assert_eq!(rig.sql().rows(&format!("SELECT id FROM {table}")), ["a"]);
    }
    aim(&rig, &login.with("table", "alerts"));
    run(1).says("in the ledger's schema");
}
