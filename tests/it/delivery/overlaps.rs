//! Statements that overlap, merged into one table.

use super::rig::Rig;
use crate::servers::Server::{self, Local, Mariadb, Mysql, Postgres, Sqlite};

const MERGE: &str = "mode = 'merge'\nkey = 'id'";

fn deliver(rig: &Rig, name: &str, rows: &str) {
    rig.source.write(name, format!("id,amount\n{}\n", rows.replace(' ', "\n").replace('=', ",")));
}

#[track_caller]
fn gives(rig: &Rig, command: &[&str], code: i32, rows: &str) -> crate::project::Run {
    let run = rig.ingestd(&[&[command[0], "job.toml", "--json"], &command[1..]].concat()).exits(code);
    let found = rig.sql().rows("SELECT id, amount FROM orders ORDER BY id").join(" ").replace('|', "=");
    assert_eq!(found, rows, "{:?}: {}", rig.sql().server, run.stderr);
    run
}

fn keys_fall_back_to_the_other_files(sink: Server) {
    for after in ["'keep'", "'delete'", "{ move = 'done' }"] {
        let rig = Rig::new(Local, sink, &format!("on_change = 'replace'\nafter = {after}"), MERGE);
        deliver(&rig, "1.csv", "a=1 b=1 c=1 x=1");
        deliver(&rig, "2.csv", "b=2 c=2 d=2");
        gives(&rig, &["run"], 0, "a=1 b=2 c=2 d=2 x=1");
        deliver(&rig, "3.csv", "c=3 d=3 e=3");
        gives(&rig, &["run"], 0, "a=1 b=2 c=3 d=3 e=3 x=1");
        rig.sql().run("DELETE FROM orders WHERE id = 'x'");
        deliver(&rig, "3.csv", "c=4 f=4");
        gives(&rig, &["run"], 0, "a=1 b=2 c=4 d=2 f=4");
        gives(&rig, &["unload", "2.csv"], 0, "a=1 b=1 c=4 f=4");
        gives(&rig, &["unload", "3.csv"], 0, "a=1 b=1 c=1");
        gives(&rig, &["unload", "1.csv"], 0, "");
    }
    let rig = Rig::new(Local, sink, "on_change = 'replace'", &format!("{MERGE}\norder_by = 'amount'"));
    deliver(&rig, "1.csv", "a=9 b=9");
    gives(&rig, &["run"], 0, "a=9 b=9");
    deliver(&rig, "2.csv", "a=5 b=5");
    gives(&rig, &["run"], 0, "a=9 b=9");
    deliver(&rig, "1.csv", "a=3 b=7");
    gives(&rig, &["run"], 0, "a=5 b=7");
}

#[test]
fn a_key_that_another_file_has_survives_in_sqlite() {
    keys_fall_back_to_the_other_files(Sqlite);
}

#[test]
#[ignore = "needs the test servers"]
fn a_key_that_another_file_has_survives_on_a_server() {
    [Postgres, Mariadb, Mysql].into_iter().for_each(keys_fall_back_to_the_other_files);
}

#[test]
fn it_is_refused_while_the_other_files_bytes_are_gone() {
    let rig = Rig::new(Local, Sqlite, "on_change = 'replace'", MERGE);
    deliver(&rig, "1.csv", "a=1 b=1");
    deliver(&rig, "2.csv", "b=2 c=2");
    gives(&rig, &["run"], 0, "a=1 b=2 c=2");
    rig.source.remove("1.csv");
    gives(&rig, &["unload", "2.csv"], 1, "a=1 b=2 c=2").says("may also be in 1.csv");
    deliver(&rig, "2.csv", "b=3 c=3 d=3");
    gives(&rig, &["run"], 0, "a=1 b=3 c=3 d=3");
    deliver(&rig, "2.csv", "c=4");
    gives(&rig, &["run"], 1, "a=1 b=3 c=3 d=3").says("may also be in 1.csv");
    deliver(&rig, "1.csv", "a=1 b=1");
    gives(&rig, &["retry"], 0, "a=1 b=1 c=4");
}

#[test]
fn files_with_keys_of_their_own_are_not_needed() {
    let rig = Rig::new(Local, Sqlite, "after = 'delete'\nkeep_deleted = '0s'", MERGE);
    deliver(&rig, "1.csv", "a=1");
    deliver(&rig, "2.csv", "b=2");
    gives(&rig, &["run"], 0, "a=1 b=2");
    gives(&rig, &["unload", "2.csv"], 0, "a=1");
}

fn deleted_keys_come_back(sink: Server) {
    let rig = Rig::new(Local, sink, "on_change = 'replace'", &format!("{MERGE}\ndelete_when = 'amount == 0'"));
    deliver(&rig, "1.csv", "a=1 b=1 c=1 d=1");
    gives(&rig, &["run"], 0, "a=1 b=1 c=1 d=1");
    deliver(&rig, "2.csv", "a=0 b=0 c=0 e=2");
    gives(&rig, &["run"], 0, "d=1 e=2");
    deliver(&rig, "3.csv", "c=0 d=3");
    gives(&rig, &["run"], 0, "d=3 e=2");
    deliver(&rig, "2.csv", "b=0 e=4");
    gives(&rig, &["run"], 0, "a=1 d=3 e=4");
    gives(&rig, &["unload", "2.csv"], 0, "a=1 b=1 d=3");
    rig.source.remove("1.csv");
    gives(&rig, &["unload", "3.csv"], 1, "a=1 b=1 d=3").says("may also be in 1.csv");
    deliver(&rig, "1.csv", "a=1 b=1 c=1 d=1");
    gives(&rig, &["unload", "3.csv"], 0, "a=1 b=1 c=1 d=1");
}

#[test]
fn a_key_that_only_the_removed_file_deleted_comes_back_in_sqlite() {
    deleted_keys_come_back(Sqlite);
}

#[test]
#[ignore = "needs the test servers"]
fn a_key_that_only_the_removed_file_deleted_comes_back_on_a_server() {
    [Postgres, Mariadb, Mysql].into_iter().for_each(deleted_keys_come_back);
}
