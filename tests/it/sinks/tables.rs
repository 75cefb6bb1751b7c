//! Tables that ingestd creates.

use super::{large_ids, table_rig};
use crate::delivery::rig::{Background, RUN, csv};
use crate::project::Project;
use crate::servers::Server::{self, Postgres, Sqlite};

on_databases!(
    values_arrive_as_they_were,
    any_header_is_a_name,
    the_table_follows_drift,
    a_large_file_whose_types_change_late_loads_once,
    a_snapshot_is_never_seen_empty,
    a_dropped_table_is_filled_again,
);

fn values_arrive_as_they_were(server: Server) {
    let rig = table_rig(server, "", "", "");
    let text = "tab\t 'single' \\N \\ \r\n é😀 ";
    rig.source.write(
        "a.csv",
        format!(
            "id,big,exact,fraction,yes,day,at,zoned,fine,note\n\
             -9223372036854775808,18446744073709551615,-12345678901234567890.00501,0.1,true,0001-02-03,\
             1969-12-31 23:59:59.123456,2026-03-01T01:00:00.000001+02:00,2026-03-01 00:00:00.123456789,\"{text}\"\n\
             1,,0.00001,,,,,,,NULL\n"
        ),
    );
    rig.run().exits(0);
    let (yes, zone, t) = match server {
        Postgres => ("t", "+00", "T"),
        Sqlite => ("1", "", " "),
        _ => ("1", "", "T"),
    };
    assert_eq!(
        rig.sql().rows("SELECT * FROM orders ORDER BY id"),
        [
            format!(
                "-9223372036854775808|18446744073709551615|-12345678901234567890.00501|0.1|{yes}|0001-02-03|\
                 1969-12-31 23:59:59.123456|2026-02-28 23:00:00.000001{zone}|2026-03-01{t}00:00:00.123456789|{text}|1"
            ),
            "1|NULL|0.00001|NULL|NULL|NULL|NULL|NULL|NULL|NULL|1".to_owned()
        ]
    );
    let joined = rig.sql().rows("SELECT DISTINCT url FROM orders JOIN _ingestd_deliveries USING (_delivery)");
    assert!(matches!(&joined[..], [url] if url.ends_with("/a.csv")), "{joined:?}");
}

fn any_header_is_a_name(server: Server) {
    let rig = table_rig(server, "", "", "");
    let long = "long é ".repeat(12);
    let mut names = [
        "id",
        "ID",
        "select",
        "a\"b",
        "a`b",
        "it's",
        "x); DROP TABLE orders; --",
        "back\\",
        "50%?",
        ":name",
        "resume",
        "résumé",
        "İ",
        "ı",
        "i",
        "😀",
        "😎",
        "xmin",
        "DB_ROW_ID",
        "_delivery",
        "_ingestd_new",
        "a.b",
    ]
    .map(String::from)
    .to_vec();
    names.extend([format!("{long}1"), format!("{long}2")]);
    let file = |order: &[usize]| {
        let header: Vec<_> = order.iter().map(|at| format!("\"{}\"", names[*at].replace('"', "\"\""))).collect();
        format!("{}\n{}\n", header.join(","), order.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
    };
    let mut order: Vec<_> = (0..names.len()).collect();
    rig.source.write("a.csv", file(&order));
    rig.run().exits(0);
    let values = order.iter().map(usize::to_string).collect::<Vec<_>>().join("|");
    order[2..].reverse();
    rig.source.write("b.csv", file(&order));
    rig.run().exits(0);
    assert_eq!(
        rig.sql().rows("SELECT * FROM orders ORDER BY _delivery"),
        [format!("{values}|1"), format!("{values}|2")]
    );
    assert_eq!(rig.sql().rows("SELECT \"select\", \"a\"\"b\", \"x); DROP TABLE orders; --\" FROM orders")[0], "2|3|6");
}

fn the_table_follows_drift(server: Server) {
    let rig = table_rig(server, "", "", "");
    rig.source.write("a.csv", "id,amount,later,code\n1,2,,7\n");
    rig.run().exits(0);
    rig.source.write("b.csv", "id,amount,later,code,note\n2,2.5,10,8,new\n3,1,9,9,\n");
    rig.run().exits(0);
    rig.configure("[columns]\ncode = 'text'", "");
    rig.source.write("c.csv", "id,code\n4,007\n");
    rig.run().exits(0);
    let rows = rig.sql().rows("SELECT id, amount, later, code, note FROM orders ORDER BY id");
    assert_eq!(rows, ["1|2|NULL|7|NULL", "2|2.5|10|8|new", "3|1|9|9|NULL", "4|NULL|NULL|007|NULL"]);
    assert_eq!(rig.sql().rows("SELECT max(later) FROM orders"), ["10"]);
}

fn a_large_file_whose_types_change_late_loads_once(server: Server) {
    let rig = table_rig(server, "", "on_change = 'replace'", "");
    rig.source.write("a.csv", csv(&large_ids("a")) + "last,word\n");
    rig.run().exits(0);
    rig.put("b.csv", &large_ids("b")).run().exits(0);
    rig.put("b.csv", &large_ids("c")[1..]).run().exits(0);
    let counts = "SELECT substr(id, 1, 1), amount, count(*) FROM orders GROUP BY 1, 2 ORDER BY 1";
    assert_eq!(rig.sql().rows(counts), ["a|1|6000", "c|1|5999", "l|word|1"]);
}

fn a_snapshot_is_never_seen_empty(server: Server) {
    let rig = table_rig(server, "", "", "mode = 'snapshot'");
    rig.put("a.csv", &large_ids("a")).run().exits(0);
    rig.sql().run("CREATE VIEW seen AS SELECT id, amount FROM orders");
    rig.put("a.csv", &large_ids("b")[1..]).put("b.csv", &["b1", "b2"]);
    let writer = Background::start(&mut rig.command(&RUN));
    crate::delivery::rig::eventually(|| {
        let count = rig.sql().rows("SELECT count(*) FROM seen").concat();
        assert!(count == "6000" || count == "6001", "{count}");
        count == "6001"
    });
    writer.finish().exits(0);
}

fn a_dropped_table_is_filled_again(server: Server) {
    let rig = table_rig(server, "", "", "");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.sql().run("DELETE FROM orders");
    rig.put("b.csv", &["b"]).loads(0, &["b"]);
    rig.sql().run("DROP TABLE orders");
    rig.loads(0, &["a", "b"]).says("will load again");
}

#[test]
fn rejects_go_to_the_spool_and_a_version_replays_into_another_table() {
    let project = Project::with_job(
        "[source]\nurl = 'in'\nsettle = '0s'\nkeep_versions = 1\n[read]\nmax_bad_rows = 1\n[sink]\nurl = 'sqlite:in/all.db'\ntable = 't'",
    );
    project.deliver("a.csv", "id,n\na,1\nb,1,extra\n").ingestd(&["check", "job.toml", "--connect"]).exits(0);
    assert!(!project.path("in/all.db").exists());
    let rejects = project.run().exits(0).json()["outputs"][0].as_str().unwrap().to_owned();
    assert!(rejects.contains("state/spool/rejects/job-"), "{rejects}");
    assert!(std::fs::read_to_string(project.path(rejects)).unwrap().contains("b,1,extra"));
    assert_eq!(project.run().exits(0).json()["files_matched"], 1);

    let replay =
        |more: &[&str]| project.ingestd(&[&["replay", "job.toml", "--version", "1", "--sink"], more].concat()).exits(0);
    replay(&["sqlite:other.db", "--table", "again"]);
    replay(&["out", "--format", "jsonl"]);
    let other = rusqlite::Connection::open(project.path("other.db")).unwrap();
    assert_eq!(other.query_one("SELECT id FROM again", [], |row| row.get(0)), Ok("a".to_owned()));
    assert_eq!(project.rows().len(), 1);
}

#[test]
fn keys_that_do_not_go_together_are_refused() {
    for (keys, words) in [
        ("url = 'sqlite:a.db'", "needs the table's name"),
        ("url = 'sqlite:a.db'\ntable = 't'\nformat = 'csv'", "is for a folder"),
        ("url = 'sqlite:a.db'\ntable = 't_${date:yyyy}'", "cannot go by date"),
        ("url = 'sqlite:a.db'\ntable = 't'\nmode = 'merge'", "tell rows apart"),
        ("url = 'sqlite:a.db'\ntable = 't'\nkey = 'id'", "is for merging"),
        ("url = 'out'\nmode = 'merge'\nkey = 'id'", "is for a database"),
        ("url = 'postgres://me:hun/ter2@127.0.0.1/a'\ntable = 't'", "not valid"),
        ("url = 'postgres://me@127.0.0.1/a?password=ter2&sslmode=prefer'\ntable = 't'", "verified or off"),
    ] {
        let run = Project::with_job(&format!("[source]\nurl = 'in'\n[sink]\n{keys}")).ingestd(&["check", "job.toml"]);
        assert!(!run.exits(78).says(words).stderr.contains("ter2"));
    }
}
