//! What merges and histories do alike in tables and in Delta Lake.

use super::table_or_delta;
use crate::delivery::rig::{Rig, days_ago, numbered};
use crate::servers::Server::{self, Local, Minio, Postgres, Sqlite};

on_databases_and_delta!(
    an_older_row_does_not_bring_back_a_deleted_key,
    a_dump_that_is_cut_short_or_late_is_held,
    a_history_follows_new_and_wider_columns,
    a_history_takes_a_late_or_corrected_file_at_its_date,
    a_job_leaves_alone_the_columns_that_only_another_fills,
    no_values_of_a_file_stay_in_rows_that_another_job_has_merged_into,
    a_file_needs_the_columns_that_decide_its_rows,
    only_the_last_file_counts_once_files_are_dumps,
    a_file_is_unloaded_just_after_the_recipe_has_changed,
);

const DATED: &str = "match = '${date:yyyy-MM-dd}.csv'\nlookback = '99d'\nstart = ";
const VERSIONS: [&str; 4] = ["id", "note", "_valid_from", "_valid_to"];

fn rig(server: Server, source_keys: &str, sink_keys: &str) -> Rig {
    Rig::new(Local, server, source_keys, &table_or_delta(server, &format!("key = 'id'\n{sink_keys}")))
}

fn dated_rig(server: Server, sink_keys: &str) -> Rig {
    rig(server, &format!("{DATED}{}", days_ago(30)), sink_keys)
}

fn name(days: i64) -> String {
    format!("{}.csv", days_ago(days))
}

fn an_older_row_does_not_bring_back_a_deleted_key(server: Server) {
    let rig = rig(server, "", "mode = 'merge'\norder_by = 'at'\ndelete_when = \"op == 'D'\"");
    for (name, rows, expected) in
        [("1", "a,1,U\nb,1,U", "a|1 b|1"), ("3", "a,5,D\nc,5,D", "b|1"), ("2", "a,4,U\nc,6,U", "b|1 c|6")]
    {
        rig.source.write(&format!("{name}.csv"), format!("id,at,op\n{rows}\n"));
        rig.run().exits(0);
        assert_eq!(rig.sink.rows(&["id", "at"]).join(" "), expected);
        rig.lose_state();
    }

    let rig = self::rig(server, "", "mode = 'merge'\ndelete_when = \"op == 'D'\"");
    rig.source.write("1.csv", "id,op\na,U\nb,U\n");
    rig.source.write("3.csv", "id,op\na,D\n");
    rig.loads(0, &["b"]);
    rig.source.write("2.csv", "id,op\na,U\n");
    rig.loads(1, &["b"]).says("3.csv has written");
}

fn a_dump_that_is_cut_short_or_late_is_held(server: Server) {
    for mode in ["merge", "history"] {
        let (rig, all) = (dated_rig(server, &format!("mode = '{mode}'\nfull_dumps = true")), numbered("", 60));
        let current = || match mode {
            "merge" => rig.sink.ids().len(),
            _ => rig.sink.rows(&["_valid_to"]).iter().filter(|end| *end == "NULL").count(),
        };
        rig.put(&name(9), &all).put(&name(7), &all[..55]).run().exits(0);
        assert_eq!(current(), 55);
        // A history has a place for a late dump, if it is whole.
        let refusal = if mode == "merge" { "would undo the full dump" } else { "the dump beside it 60" };
        rig.put(&name(8), &all[..5]).run().exits(1).says(refusal);
        rig.ingestd(&["skip", "job.toml", &name(8)]).exits(0);
        rig.put(&name(6), &all[..5]).run().exits(1).says("max_shrink");
        assert_eq!(current(), 55);
        rig.ingestd(&["reload", "job.toml", &name(6)]).exits(0);
        assert_eq!(current(), 5);
        rig.put(&name(5), &[""; 0]).run().exits(1).says("max_shrink");
        assert_eq!(current(), 5);
    }
}

fn a_history_follows_new_and_wider_columns(server: Server) {
    let rig = dated_rig(server, "mode = 'history'");
    let files = [(9, "id,n\n1,1\n2,2\n"), (8, "id,n\n1,1\n2,2.5\n"), (7, "id,n,note\n1,1,\n2,2.5,new\n")];
    for (days, text) in files {
        rig.source.write(&name(days), text);
        rig.run().exits(0);
    }
    let [first, second, third] = [9, 8, 7].map(days_ago);
    let expected = [
        format!("1|NULL|{first}|NULL"),
        format!("2|NULL|{first}|{second}"),
        format!("2|NULL|{second}|{third}"),
        format!("2|new|{third}|NULL"),
    ];
    assert_eq!(rig.sink.rows(&VERSIONS), expected);
    rig.ingestd(&["reload", "job.toml", &name(8)]).exits(0);
    assert_eq!(rig.sink.rows(&VERSIONS), expected);
}

fn a_history_takes_a_late_or_corrected_file_at_its_date(server: Server) {
    for keys in ["", "full_dumps = true", "order_by = 'note'"] {
        let rig = dated_rig(server, &format!("mode = 'history'\n{keys}"));
        let send = |days, note: &str| rig.source.write(&name(days), format!("id,note\n1,{note}\n"));
        let has = |versions: &[(i64, &str)]| {
            let ends = versions[1..].iter().map(|(days, _)| days_ago(*days)).chain(["NULL".to_owned()]);
            let row = |((days, note), end): (&(i64, &str), _)| format!("1|{note}|{}|{end}", days_ago(*days));
            assert_eq!(rig.sink.rows(&VERSIONS), Vec::from_iter(versions.iter().zip(ends).map(row)), "{keys}");
        };
        [(9, "a"), (7, "d"), (5, "f")].into_iter().for_each(|(days, note)| send(days, note));
        rig.run().exits(0);
        send(7, "e");
        rig.run().exits(1);
        rig.ingestd(&["reload", "job.toml", &name(7)]).exits(0);
        has(&[(9, "a"), (7, "e"), (5, "f")]);

        send(8, "b");
        rig.lose_state();
        match keys {
            "full_dumps = true" => rig.run().exits(0),
            _ => rig.ingestd(&["backfill", "job.toml", "--from", &days_ago(8), "--to", &days_ago(8)]).exits(0),
        };
        send(4, "g");
        rig.run().exits(0);
        has(&[(9, "a"), (8, "b"), (7, "e"), (5, "f"), (4, "g")]);
        rig.ingestd(&["unload", "job.toml", &name(7)]).exits(0);
        has(&[(9, "a"), (8, "b"), (5, "f"), (4, "g")]);
    }
}

fn a_job_leaves_alone_the_columns_that_only_another_fills(server: Server) {
    let rig = rig(server, "match = 'a.*'", "mode = 'merge'");
    rig.write("other.toml", std::fs::read_to_string(rig.path("job.toml")).unwrap().replace("a.*", "b.*"));
    for (job, name, text) in [("job", "a1", "id,a\n1,x"), ("other", "b1", "id,b\n1,y"), ("job", "a2", "id,a\n1,z")] {
        rig.source.write(&format!("{name}.csv"), format!("{text}\n"));
        rig.ingestd(&["run", &format!("{job}.toml")]).exits(0);
    }
    assert_eq!(rig.sink.rows(&["id", "a", "b"]), ["1|z|y"]);
}

fn no_values_of_a_file_stay_in_rows_that_another_job_has_merged_into(server: Server) {
    let rig = rig(server, "match = 'c.*'\non_change = 'replace'", "mode = 'merge'");
    rig.write("other.toml", std::fs::read_to_string(rig.path("job.toml")).unwrap().replace("c.*", "b.*"));
    let send = |job: &str, name: &str, text: &str| {
        rig.source.write(name, format!("{text}\n"));
        rig.ingestd(&["run", job])
    };
    let rows = || rig.sink.rows(&["id", "a", "b"]).join(" ");
    send("job.toml", "c1.csv", "id,a\n1,x\n2,x").exits(0);
    send("job.toml", "c2.csv", "id,a\n3,x").exits(0);
    send("other.toml", "b1.csv", "id,b\n1,y").exits(0);
    for job in ["job.toml", "other.toml"] {
        rig.ingestd(&["unload", job, "c1.csv"]).exits(1).says("job other has merged into");
    }
    send("job.toml", "c1.csv", "id,a\n2,z").exits(1).says("job other has merged into");
    assert_eq!(rows(), "1|x|y 2|x|NULL 3|x|NULL");

    // Neither leaves a value behind.
    send("job.toml", "c1.csv", "id,a\n1,z\n2,z").exits(0);
    assert_eq!(rows(), "1|z|y 2|z|NULL 3|x|NULL");
    send("other.toml", "b2.csv", "id,b\n1,w").exits(0);
    rig.ingestd(&["unload", "job.toml", "c2.csv"]).exits(0);
    assert_eq!(rows(), "1|z|w 2|z|NULL");
    if server.is_database() {
        rig.sql().run("UPDATE orders SET a = NULL WHERE b IS NOT NULL");
        // Only the other job can read its overwritten file, so the rows that are still this file's go by hand too.
        rig.sql().run("DELETE FROM orders WHERE b IS NULL");
        rig.ingestd(&["unload", "job.toml", "c1.csv"]).exits(0);
        assert_eq!(rows(), "1|NULL|w");
    }
}

fn a_file_needs_the_columns_that_decide_its_rows(server: Server) {
    let rig = rig(server, "", "mode = 'merge'\norder_by = 'at'\ndelete_when = \"op == 'D'\"");
    rig.source.write("1.csv", "id,at,op\na,1,U\n");
    rig.run().exits(0);
    for (text, setting) in [("id,op\na,D\n", "[sink] order_by"), ("id,at\na,2\n", "[sink] delete_when")] {
        rig.source.write("2.csv", text);
        rig.run().exits(1).says(setting);
        assert_eq!(rig.sink.rows(&["id", "at"]), ["a|1"]);
    }
}

fn only_the_last_file_counts_once_files_are_dumps(server: Server) {
    let rig = rig(server, "", "mode = 'merge'");
    rig.put("1.csv", &["a", "b"]).put("2.csv", &["c"]).loads(0, &["a", "b", "c"]);
    rig.edit_job("mode =", "full_dumps = true\nmode =");
    rig.does(&["rebuild"], 0, &["c"]);
    rig.put("3.csv", &["c", "d"]).loads(0, &["c", "d"]);
}

fn a_file_is_unloaded_just_after_the_recipe_has_changed(server: Server) {
    let rig = rig(server, "", "mode = 'merge'");
    for (name, note) in [("1.csv", "old"), ("2.csv", "new")] {
        rig.source.write(name, format!("id,note\na,{note}\n"));
        rig.run().exits(0);
    }
    rig.edit_job("[source]", "[transform]\nrecipe = 'uppercase :note'\n[source]");
    rig.ingestd(&["unload", "job.toml", "2.csv"]).exits(0);
    assert_eq!(rig.sink.rows(&["id", "note"]), ["a|OLD"]);
}

#[test]
fn a_late_dump_is_held_if_the_history_cannot_be_replayed() {
    let rig = dated_rig(Sqlite, "mode = 'history'\nfull_dumps = true");
    rig.put(&name(9), &["a"]).put(&name(7), &["a", "b"]).loads(0, &["a", "b"]);
    rig.source.remove(&name(9));
    rig.put(&name(8), &["c"]).put(&name(6), &["a", "d"]).loads(1, &["a", "b"]).says("cannot be read again");
    rig.ingestd(&["skip", "job.toml", &name(8)]).exits(0);
    rig.loads(0, &["a", "b", "d"]);
}

#[test]
fn a_replay_holds_only_the_files_that_any_load_would() {
    let rig = rig(Sqlite, &format!("on_change = 'replace'\n{DATED}{}", days_ago(30)), "mode = 'history'");
    rig.put(&name(9), &["a"]).put(&name(8), &["b"]).put(&name(7), &["c"]).loads(0, &["a", "b", "c"]);
    rig.put(&name(9), &[""; 0]).loads(1, &["a", "b", "c"]).says("would replace 1");
    rig.source.write(&name(9), "id,amount\na,word\n");
    rig.loads(1, &["a", "b", "c"]).says("does not fit");

    let rig = dated_rig(Sqlite, "mode = 'history'\nfull_dumps = true");
    rig.put(&name(9), &["a"]).put(&name(6), &["a"]).loads(0, &["a"]);
    rig.source.write(&name(7), "id,amount\n,1\n");
    rig.put(&name(8), &["a", "b"]).loads(1, &["a", "b"]);
}

#[test]
fn the_order_of_the_keys_names_says_nothing() {
    let sink = |key| format!("key = {key}\nmode = 'merge'\norder_by = 'at'\ndelete_when = 'at == 5'");
    let rig = Rig::new(Local, Sqlite, "", &sink("['id', 'shop']"));
    rig.source.write("1.csv", "id,shop,at\na,x,5\nb,x,1\n");
    rig.loads(0, &["b"]);
    rig.configure("", &sink("['shop', 'id']"));
    rig.source.write("2.csv", "id,shop,at\na,x,4\n");
    rig.loads(0, &["b"]);
}

#[test]
fn values_are_not_compared_across_a_change_of_their_spelling() {
    for (server, sink_keys, old, new, row) in [
        (Sqlite, "", "id = 'decimal(9,1)'", "id = 'decimal(9,2)'", "1.5,2026-01-01 11:00:00"),
        (Sqlite, "order_by = 'at'", "at = 'timestamp'", "at = 'timestamptz'", "1.5,2026-01-01T05:00:00Z"),
        (
            Local,
            "order_by = 'at'\ndelete_when = 'id > 2'",
            "at = 'timestamp'",
            "at = 'timestamptz'",
            "1.5,2026-01-01T05:00:00Z",
        ),
    ] {
        let rig = rig(server, &format!("[columns]\n{old}"), &format!("mode = 'merge'\n{sink_keys}"));
        rig.source.write("1.csv", "id,at\n1.5,2026-01-01 10:00:00\n2.5,2026-01-01 10:00:00\n");
        rig.run().exits(0);
        let count = rig.sink.rows(&["id"]).len();
        rig.edit_job(old, new);
        rig.source.write("2.csv", format!("id,at\n{row}\n"));
        rig.run().exits(1).says("cannot be compared");
        // Times without a zone would need a recipe.
        let code = i32::from(new.contains("timestamptz"));
        rig.ingestd(&["rebuild", "job.toml"]).exits(code);
        rig.run().exits(code);
        assert_eq!(rig.sink.rows(&["id"]).len(), count);
    }
}

#[test]
fn a_key_in_sqlite_changes_its_type_under_views_and_indexes() {
    let rig = rig(Sqlite, "", "mode = 'merge'");
    rig.put("1.csv", &["7"]).loads(0, &["7"]);
    rig.sql().run("CREATE VIEW seen AS SELECT id FROM orders; CREATE INDEX own ON orders (amount, id)");
    rig.edit_job("[source]", "[columns]\nid = 'text'\namount = 'float'\n[source]");
    rig.put("2.csv", &["007"]).run().exits(0);
    assert_eq!(rig.sql().rows("SELECT id FROM seen ORDER BY 1"), ["007", "7"]);
    assert_eq!(rig.sql().rows("SELECT name FROM pragma_index_info('own')"), ["amount", "id"]);
}

#[test]
#[ignore = "needs the test servers"]
fn text_does_not_lose_its_zeros_in_a_column_that_cannot_change() {
    let pins = [
        (Postgres, "CREATE VIEW seen AS SELECT id FROM orders"),
        (Server::Mariadb, "CREATE INDEX own ON orders (id)"),
        (Sqlite, "CREATE TABLE child (id REFERENCES orders (id))"),
    ];
    for (server, pin) in pins {
        let rig = rig(server, "", "mode = 'merge'");
        rig.put("1.csv", &["7"]).loads(0, &["7"]);
        rig.sql().run(pin);
        rig.edit_job("[source]", "[columns]\nid = 'text'\n[source]");
        rig.put("2.csv", &["8"]).loads(0, &["7", "8"]);
        rig.put("3.csv", &["007"]).loads(1, &["7", "8"]).says("a view, an index or a foreign key");
    }
}

#[test]
fn each_version_of_a_dump_with_one_name_enters_the_history() {
    for server in [Sqlite, Local] {
        let rig = rig(server, "keep_versions = 9", "mode = 'history'\nfull_dumps = true");
        let versions =
            || Vec::from_iter(rig.sink.rows(&VERSIONS).iter().map(|row| (row[..3].to_owned(), row.ends_with("NULL"))));
        for rows in ["a,1\nb,1", "a,2\nb,1", "a,1"] {
            rig.source.write("dump.csv", format!("id,note\n{rows}\n"));
            rig.run().exits(0);
        }
        let expected =
            [("a|1", false), ("a|1", true), ("a|2", false), ("b|1", false)].map(|(row, is)| (row.to_owned(), is));
        assert_eq!(versions(), expected);
        rig.ingestd(&["rebuild", "job.toml"]).exits(0);
        assert_eq!(versions(), expected);
    }
}

#[test]
fn files_whose_names_start_with_the_day_merge_by_date() {
    let rig = rig(Sqlite, "match = '${date:ddMMyyyy}.csv'\nstart = '2025-12-01'\nlookback = '9999d'", "mode = 'merge'");
    rig.source.write("31122025.csv", "id,note\na,old\n");
    rig.source.write("01012026.csv", "id,note\na,new\n");
    rig.run().exits(0);
    assert_eq!(rig.sink.rows(&["note"]), ["new"]);
}

#[test]
fn a_dump_does_not_delete_the_rows_of_another_job() {
    let rig = rig(Sqlite, "match = 'a.csv'", "mode = 'merge'");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a"]);
    let job = std::fs::read_to_string(rig.path("job.toml")).unwrap();
    rig.write("other.toml", job.replace("a.csv", "b.csv").replace("mode =", "full_dumps = true\nmode ="));
    rig.ingestd(&["run", "other.toml"]).exits(1).says("would delete the rows of job job");
    assert_eq!(rig.sink.ids(), ["a"]);
}

#[test]
fn a_merge_into_delta_writes_only_the_files_that_have_its_keys() {
    let rig = rig(Local, "", "mode = 'merge'");
    for (name, ids) in [("1.csv", ["10", "19"]), ("2.csv", ["20", "29"]), ("3.csv", ["30", "39"])] {
        rig.put(name, &ids).run().exits(0);
    }
    let before = rig.sink.data_files();
    // A file that the statistics rule out is not even read.
    rig.sink.write(&before[0], "no Parquet");
    rig.put("4.csv", &["29", "35"]).run().exits(0);
    let after = rig.sink.data_files();
    assert_eq!(Vec::from_iter(before.iter().map(|path| after.contains(path))), [true, false, true]);
}

/// Readers see the table as it was or as it will be, whichever step the process dies at.
fn crash_at_every_step(server: Server) {
    for (mode, command) in
        [("merge", &["run"][..]), ("history", &["run"]), ("history", &["unload", "1.csv"]), ("merge", &["rebuild"])]
    {
        let scene = || {
            let rig = rig(server, "", &format!("mode = '{mode}'\ndelete_when = \"note == 'gone'\""));
            rig.source.write("1.csv", "id,note\na,old\nb,old\nc,old\n");
            rig.source.write("2.csv", "id,note\nc,gone\nd,old\n");
            rig.run().exits(0);
            match command[0] {
                "run" => rig.source.write("3.csv", "id,note\na,new\nb,gone\ne,new\n"),
                _ => drop(rig.edit_job("[source]", "[transform]\nrecipe = 'uppercase :id'\n[source]")),
            }
            rig
        };
        let (rig, arguments) = (scene(), [&[command[0], "job.toml"], &command[1..]].concat());
        let columns = &VERSIONS[..if mode == "merge" { 2 } else { 4 }];
        let before = rig.sink.rows(columns);
        rig.ingestd(&arguments).exits(0);
        let after = rig.sink.rows(columns);
        assert_ne!(before, after);
        for point in 1.. {
            let rig = scene();
            let Some(step) = rig.crash_in(command, point) else {
                assert!(point > 3);
                break;
            };
            let (moment, rows) = (format!("{mode} {command:?} at {step}"), rig.sink.rows(columns));
            assert!(rows == before || rows == after, "{moment}: {rows:?}");
            if point % 2 == 0 {
                rig.lose_state();
            }
            rig.ingestd(if rows == before { &arguments[..] } else { &["run", "job.toml"] }).exits(0);
            assert_eq!(rig.sink.rows(columns), after, "{moment}");
            assert!(!rig.sink.paths().iter().any(|path| path.starts_with("_staging")), "{moment}");
        }
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only debug builds have crash points")]
fn every_durable_step_in_delta_and_sqlite() {
    [Local, Sqlite].into_iter().for_each(crash_at_every_step);
}

#[test]
#[ignore = "needs the test servers"]
fn every_durable_step_in_postgres() {
    crash_at_every_step(Postgres);
}

#[test]
#[ignore = "needs the test servers"]
fn deleted_keys_in_a_bucket() {
    an_older_row_does_not_bring_back_a_deleted_key(Minio);
}
