//! Tables that somebody else has made.

use super::{large_ids, table_rig};
use crate::delivery::rig::{Rig, csv};
use crate::servers::Server::{self, Postgres, Sqlite};

on_databases!(
    what_does_not_fit_is_a_bad_row,
    a_recipe_keeps_the_line,
    text_keeps_its_spelling_and_no_column_is_lost,
    a_constraint_holds_only_its_file,
    replacing_needs_the_delivery_column,
    random_decimals_arrive_exactly,
);

fn reasons(rig: &Rig) -> Vec<String> {
    let reason = |reject: &serde_json::Value| {
        format!("{}: {}", reject["line"], reject["reason"].as_str().unwrap().rsplit(": ").next().unwrap())
    };
    rig.sink.rejects().iter().map(reason).collect()
}

fn what_does_not_fit_is_a_bad_row(server: Server) {
    let charset = if matches!(server, Postgres | Sqlite) { "" } else { "CHARACTER SET latin1" };
    let table = format!(
        "CREATE TABLE orders (id varchar(3) {charset} NOT NULL, small smallint, price decimal(5,2), day date, at timestamp(0) NULL, \
         own int DEFAULT 7)"
    );
    let rig = table_rig(server, &table, "", "");
    let rows = [
        "éé€,-32768,999.99,2026-01-02,2026-01-02 03:04:05",
        ",1,1,,",
        "a,1.5,1,,",
        "b,x,1,,",
        "c,1,1,2026-01-02 03:00:00,",
        "abc ,1,1,,",
        "d,32768,1,,",
        "e,1,1.005,,",
        "f,1,1000,,",
        "g,1,1,,2026-01-02 03:04:05.5",
        if server == Postgres { "h\0,1,1,," } else { "中,1,1,," },
    ];
    rig.source.write("a.csv", format!("id,small,price,day,at\n{}\n", rows.join("\n")));
    rig.loads(1, &[]).says("line 3").says("it needs a value").says("max_bad_rows");
    rig.configure("[read]\nmax_bad_rows = 10", "");
    let run = rig.run().exits(0);
    let mut expected =
        vec!["3: it needs a value", "4: it would be rounded", "5: it is of another type", "6: it would lose its time"];
    if server != Sqlite {
        expected.extend([
            "7: it is too long",
            "8: it is out of range",
            "9: it would be rounded",
            "10: it is out of range",
            "11: it would be rounded",
        ]);
        expected.push(match server {
            Postgres => "12: it has a NUL character, which PostgreSQL cannot store in text",
            _ => "12: it has a character that the column's character set lacks",
        });
    }
    assert_eq!(reasons(&rig), expected);
    assert_eq!(
        (&run.json()["rows"], &run.json()["rows_rejected"]),
        (&rig.sink.ids().len().into(), &expected.len().into())
    );
    assert_eq!(
        rig.sql().rows("SELECT * FROM orders WHERE small < 0"),
        ["éé€|-32768|999.99|2026-01-02|2026-01-02 03:04:05|7"]
    );
}

fn a_recipe_keeps_the_line(server: Server) {
    let recipe = "[read]\nmax_bad_rows = 1\n[transform]\nrecipe = '''\nfilter-row exp:{ id == 'gone' }\nsplit-to-rows :n ';'\n'''";
    let rig = table_rig(server, "CREATE TABLE orders (id text, n int)", recipe, "");
    rig.source.write("a.csv", "id,n\ngone,1\na,1;2;3\nb,4;x;y\nc,5\n");
    assert_eq!(rig.loads(0, &["a", "a", "a", "c"]).json()["rows"], 4);
    assert_eq!(reasons(&rig), ["4: it is of another type"]);
    assert_eq!(rig.sink.rejects()[0]["record"], "b,4;x;y");
}

fn text_keeps_its_spelling_and_no_column_is_lost(server: Server) {
    let rig = table_rig(server, "CREATE TABLE orders (id text, version varchar(9))", "", "");
    rig.source.write("a.csv", "ID,Version,unused\nTRUE,1.10,\n");
    rig.source.write("b.csv", "ID,Version,unused\nFALSE,2.0,lost\n");
    rig.run().exits(1).says("no column that takes \"unused\"");
    assert_eq!(rig.sql().rows("SELECT * FROM orders"), ["TRUE|1.10"]);
}

fn a_constraint_holds_only_its_file(server: Server) {
    let table = "CREATE TABLE orders (id varchar(600) PRIMARY KEY, amount int CHECK (amount > 0))";
    let rig = table_rig(server, table, "", "");
    rig.put("a.csv", &["a"]).put("b.csv", &["b", "a"]).put("d.csv", &["d"]);
    rig.source.write("c.csv", "id,amount\nc1,1\nc2,0\n");
    assert_eq!(rig.loads(1, &["a", "d"]).says("turns down").json()["files_held"], 2);
    rig.source.write("e.csv", csv(&large_ids("e")) + "a,1\n");
    assert_eq!(rig.loads(1, &["a", "d"]).json()["files_held"], 3);
}

fn replacing_needs_the_delivery_column(server: Server) {
    let rig = table_rig(server, "CREATE TABLE orders (id text, amount int)", "on_change = 'replace'", "");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.put("a.csv", &["b"]).put("c.csv", &["c"]).loads(1, &["a", "c"]).says("no integer column _delivery");
    rig.does(&["unload", "c.csv"], 1, &["a", "c"]).says("_delivery");

    // Adding the column does not say whose the earlier rows are.
    rig.sql().run("ALTER TABLE orders ADD _delivery int");
    rig.put("d.csv", &["d"]).does(&["retry"], 1, &["a", "c", "d"]);
    rig.put("d.csv", &["e"]).loads(1, &["a", "c", "e"]);
}

fn random_decimals_arrive_exactly(server: Server) {
    let mut random = fastrand::Rng::with_seed(8);
    let mut digits = |most: usize| -> String {
        (0..random.usize(1..=most)).map(|_| if random.bool() { '0' } else { random.digit(10) }).collect()
    };
    let mut number = |index: usize| {
        let (whole, fraction) = (digits(20).parse::<u128>().unwrap(), digits(11));
        let sign = if index.is_multiple_of(2) && whole > 0 { "-" } else { "" };
        format!("{sign}{whole}.{fraction:0<11}")
    };
    let numbers: Vec<_> = (0..500).map(&mut number).collect();
    let rig = table_rig(server, "", "[columns]\nn = 'decimal(31,11)'", "");
    rig.source.write(
        "a.csv",
        numbers.iter().enumerate().fold("id,n\n".to_owned(), |text, (id, n)| format!("{text}{id},{n}\n")),
    );
    rig.run().exits(0);
    assert_eq!(rig.sql().rows("SELECT n FROM orders ORDER BY id"), numbers);
}

#[test]
#[ignore = "needs the test servers"]
fn the_rarer_types_of_postgres() {
    for more in ["", ", address inet, price money"] {
        let setup = format!(
            "CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN short AS varchar(2); CREATE TABLE orders (id uuid, mood mood, \
             code short, r real, doc jsonb, span interval, at timestamptz, body bytea{more})"
        );
        let rig = table_rig(Postgres, &setup, "[read]\nmax_bad_rows = 4", "");
        rig.write(
            "job.toml",
            "timezone = 'Asia/Tokyo'\n".to_owned() + std::fs::read_to_string(rig.path("job.toml")).unwrap().as_str(),
        );
        let id = "123e4567-e89b-12d3-a456-426614174000";
        let good = format!("{id},ok,ab,0.1,[1],-PT1.5S,2026-01-01 09:00:00,a\\b");
        rig.source.write(
            "a.csv",
            format!("id,mood,code,r,doc,span,at,body\n{good}\nx,,,,,,,\n,glad,,,,,,\n,,abc,,,,,\n,,,0.123456789,,,,\n"),
        );
        rig.run().exits(0);
        let row = format!("{id}|ok|ab|0.1|[1]|-00:00:01.5|2026-01-01 00:00:00+00|\\x615c62");
        assert_eq!(rig.sql().rows("SELECT id, mood, code, r, doc, span, at, body FROM orders"), [row]);
        if !more.is_empty() {
            rig.source.write("b.csv", "id,body,address,price\n,,10.0.0.1,1.25\n,,10.0.0.2,1.255\n");
            rig.run().exits(0).says("rounded");
            assert_eq!(rig.sql().rows("SELECT address, price FROM orders WHERE id IS NULL"), ["10.0.0.1|$1.25"]);
        }
    }
}

#[test]
#[ignore = "needs the test servers"]
fn the_rarer_types_of_mysql_and_a_table_without_transactions() {
    for server in [Server::Mariadb, Server::Mysql] {
        let setup = "CREATE TABLE orders (id enum('a', 'it''s'), flag bit(1), body blob, tags set('x', 'y'))";
        let rig = table_rig(server, setup, "", "");
        rig.source.write("a.csv", "id,flag,body,tags\nit's,true,é\\,x\n");
        rig.source.write("b.csv", "id,flag,body,tags\na,false,b,z\n");
        rig.run().exits(1).says("turns down");
        assert_eq!(rig.sql().rows("SELECT id, flag + 0, hex(body), tags FROM orders"), ["it's|1|C3A95C|x"]);
        rig.sql().run("ALTER TABLE orders ENGINE = MyISAM");
        rig.ingestd(&["check", "job.toml", "--connect"]).exits(1).says("InnoDB");
    }
}
