//! One job with several sinks, each of which gets every row once.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::rig::{Place, Rig, bad_csv, csv, eventually, numbered, sorted};
use super::served::Served;
use crate::project::{Run, json_lines};
use crate::proxy::{Edit, Proxy};
use crate::servers::Folder;
use crate::servers::Server::{self, Local, Minio, Postgres, Sqlite};

/// The rig's own sink is called `lake`, and the second `other`.
struct Pair {
    rig: Rig,
    other: Place,
}

impl Deref for Pair {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Pair {
    fn new(source: Server, other: Server, source_keys: &str) -> Self {
        let pair = Self { rig: Rig::new(source, Local, source_keys, ""), other: Place::on(other) };
        pair.connect(&pair.source.folder, &pair.other.folder, source_keys);
        pair
    }

    fn connect(&self, source: &Folder, other: &Folder, source_keys: &str) {
        let sinks =
            format!("[[sink]]\nname = 'lake'\n{}[[sink]]\nname = 'other'\n{}", self.sink.folder.toml(), other.toml());
        self.write(
            "job.toml",
            format!("schedule = '1s'\n{sinks}[source]\n{}settle = '0s'\n{source_keys}\n", source.toml()),
        );
    }

    #[track_caller]
    fn both(&self, command: &[&str], code: i32, ids: [&[&str]; 2]) -> Run {
        let run = self.ingestd(&[command, &["--json"]].concat()).exits(code);
        assert_eq!([self.sink.ids(), self.other.ids()], ids, "{}{}", run.stdout, run.stderr);
        run
    }

    fn each(&self, command: &str, key: &str) -> Value {
        let lines = json_lines(&self.ingestd(&[command, "job.toml", "--json"]).stdout);
        lines.iter().map(|line| json!([line["job"], line[key]])).collect()
    }
}

const RUN: &[&str] = &["run", "job.toml"];

#[test]
fn commands_reach_all_sinks_or_the_one_that_is_named() {
    let pair = Pair::new(Local, Sqlite, "");
    pair.put("a.csv", &["a"]).put("b.csv", &["b"]);
    pair.both(RUN, 0, [&["a", "b"]; 2]);
    pair.both(&["unload", "job.toml@other", "a.csv"], 0, [&["a", "b"], &["b"]]);
    assert_eq!(pair.each("status", "rows"), json!([["job@lake", 2], ["job@other", 1]]));
    let states = [("lake", "loaded"), ("lake", "loaded"), ("other", "unloaded"), ("other", "loaded")];
    assert_eq!(pair.each("files", "state"), json!(states.map(|(sink, state)| [format!("job@{sink}"), state.into()])));
    pair.both(&["reload", "job.toml", "a.csv"], 0, [&["a", "b"]; 2]);
    pair.source.write("c.csv", bad_csv(&["c"]));
    pair.both(RUN, 1, [&["a", "b"]; 2]).says("job.toml@other c.csv");
    pair.both(&["skip", "job.toml", "c.csv"], 0, [&["a", "b"]; 2]);
    pair.lose_state();
    pair.source.remove("c.csv");
    pair.both(RUN, 0, [&["a", "b"]; 2]);
    pair.ingestd(&["run", "job.toml@none"]).exits(2).says("job.toml@lake");
}

#[test]
fn a_sink_that_is_added_later_catches_up_and_the_first_keeps_its_history() {
    let pair = Pair::new(Local, Sqlite, "");
    pair.configure("", "");
    pair.source.write("held.csv", bad_csv(&["h"]));
    pair.put("a.csv", &["a"]).loads(1, &["a"]);
    pair.source.remove("held.csv");
    pair.connect(&pair.source.folder, &pair.other.folder, "");
    pair.put("b.csv", &["b"]);
    pair.both(RUN, 0, [&["a", "b"]; 2]);
    assert_eq!(pair.each("versions", "file"), json!([["job@lake", "held.csv"]]));
    pair.configure("", "");
    pair.put("c.csv", &["c"]).loads(0, &["a", "b", "c"]);
}

#[test]
fn a_sink_that_is_down_holds_back_only_the_removal_of_files() {
    let pair = Pair::new(Local, Local, "after = 'delete'");
    std::fs::remove_dir(pair.other.folder.disk()).unwrap();
    std::fs::write(pair.other.folder.disk(), "no folder").unwrap();
    pair.put("a.csv", &["a"]).loads(1, &["a"]);
    pair.ingestd(&["run", "job.toml@lake"]).exits(0);
    assert_eq!(pair.each("status", "health"), json!([["job@lake", "ok"], ["job@other", "failing"]]));
    assert_eq!(pair.source.paths(), ["a.csv"]);
    std::fs::remove_file(pair.other.folder.disk()).unwrap();
    pair.both(RUN, 0, [&["a"]; 2]);
    assert_eq!(pair.source.paths(), [""; 0]);
}

#[test]
fn a_sink_inside_the_source_is_no_input_to_the_other() {
    let project = crate::project::Project::with_job(
        "source = { url = 'in', settle = '0s', recursive = true }\n\
         sink = [{ url = 'out', format = 'jsonl' }, { url = 'in/copy', format = 'csv' }]",
    );
    project.deliver("a.csv", csv(&["a"]));
    (0..2).for_each(|_| drop(project.run().exits(0)));
    assert_eq!(project.rows().len(), 1);
    project.edit_job("'csv'", "'jsonl'").run().exits(78).says("give this one a `name`");
    project.edit_job("'in/copy',", "'out', name = 'again',").run().exits(78).says("two of its sinks are the same");
}

fn survives_every_crash(other: Server, source_keys: &str) {
    for point in 1.. {
        let pair = Pair::new(Local, other, source_keys);
        pair.put("a.csv", &["a"]).put("b.csv", &["b"]);
        let name = pair.crash_at(point);
        if point % 3 == 0 {
            pair.lose_state();
        }
        pair.put("c.csv", &["c"]);
        pair.both(RUN, 0, [&["a", "b", "c"]; 2]);
        // If both sinks finish at once, each may leave the files to the other.
        pair.both(RUN, 0, [&["a", "b", "c"]; 2]);
        assert_eq!(pair.source.paths().iter().any(|path| !path.contains('/')), source_keys.is_empty(), "{name:?}");
        if name.is_none() {
            return assert!(point > 6);
        }
    }
}

#[test]
fn a_crash_between_the_commits_loses_and_doubles_nothing() {
    survives_every_crash(Local, "after = 'delete'");
    survives_every_crash(Sqlite, "after = { move = 'done' }");
}

#[test]
#[ignore = "needs the test servers"]
fn a_crash_between_a_folder_and_postgres_loses_and_doubles_nothing() {
    survives_every_crash(Postgres, "");
}

#[test]
#[ignore = "needs the test servers"]
fn each_file_is_fetched_once_and_a_large_one_is_decoded_once() {
    let pair = Pair::new(Minio, Sqlite, "");
    let ((proxy, source), fetches) = (Proxy::before(&pair.source.folder), Arc::new(AtomicUsize::new(0)));
    let count = fetches.clone();
    proxy.edit_requests(move |head| {
        let line = head.lines().next().unwrap();
        count.fetch_add(usize::from(line.starts_with("GET") && line.contains(".csv")), Ordering::Relaxed);
        Edit::Pass(head.into())
    });
    pair.connect(&source, &pair.other.folder, "");
    pair.put("first.csv", &["first"]).ingestd(RUN).exits(0);
    let mut ids = vec!["first".to_owned()];
    for (name, rows) in [("a", 1), ("b", 2), ("large", 9000)] {
        let own = numbered(&name.repeat(200), rows);
        pair.put(&format!("{name}.csv"), &own);
        ids.extend(own);
    }
    pair.ingestd(&["run", "job.toml", "--verbose"]).exits(0).says("large.csv: took the rows that were decoded");
    assert_eq!(fetches.load(Ordering::Relaxed), 4);
    assert!([sorted(pair.sink.ids()), pair.other.ids()] == [sorted(ids.clone()), sorted(ids)]);
}

#[test]
fn the_daemon_serves_each_sink_and_takes_in_a_new_one() {
    let pair = Pair::new(Local, Sqlite, "");
    pair.configure("", "");
    pair.put("a.csv", &["a"]);
    let served = Served::start(&pair, ".");
    eventually(|| pair.sink.ids() == ["a"]);
    pair.connect(&pair.source.folder, &pair.other.folder, "after = 'delete'");
    served.logs("job job@other is added", 1);
    pair.put("b.csv", &["b"]);
    eventually(|| pair.source.paths().is_empty());
    served.stop();
    assert_eq!([pair.sink.ids(), pair.other.ids()], [["a", "b"]; 2]);
}

impl Pair {
    #[track_caller]
    fn both_have(&self, command: &[&str], code: i32, ids: &[&str]) -> Run {
        let run = self.does(command, code, ids);
        assert_eq!(self.other.ids(), ids, "{}", run.stderr);
        run
    }
}

#[test]
fn each_copy_of_a_file_reaches_every_sink() {
    let pair = Pair::new(Local, Sqlite, "after = 'delete'\nduplicates = 'load'");
    for count in 1..=4 {
        pair.put("a.csv", &["a"]);
        pair.both_have(&["run"], 0, &vec!["a"; count]);
        assert_eq!(pair.source.paths(), [""; 0]);
    }
}

#[test]
fn a_reload_leaves_the_file_until_every_sink_has_had_its_turn() {
    let pair = Pair::new(Local, Sqlite, "after = 'delete'\non_change = 'hold'");
    pair.put("a.csv", &["a"]);
    pair.both_have(&["run"], 0, &["a"]);
    pair.put("a.csv", &["b"]);
    pair.both_have(&["run"], 1, &["a"]);
    pair.both_have(&["skip", "a.csv"], 0, &["a"]);
    pair.both_have(&["reload", "a.csv"], 0, &["b"]);
    assert_eq!(pair.source.paths(), [""; 0]);
}

#[test]
fn a_file_that_one_sink_has_held_is_not_appended_to_another_when_it_comes_again() {
    let pair = Pair::new(Local, Sqlite, "after = { move = 'done' }");
    let table = &pair.other.table.as_ref().unwrap().0;
    table.run("CREATE TABLE orders (id text, amount integer NOT NULL, _delivery integer)");
    pair.source.write("a.csv", "id,amount\na,1\nb,\n");
    pair.loads(1, &["a", "b"]);
    pair.put("a.csv", &["a", "c"]).loads(1, &["a", "b"]).says("may be a correction");
    pair.both_have(&["reload", "a.csv"], 0, &["a", "c"]);
    pair.put("a.csv", &["d"]);
    pair.both_have(&["run"], 0, &["a", "c", "d"]);
}

#[test]
fn a_backfill_leaves_a_file_until_every_sink_has_it() {
    let pair = Pair::new(Local, Sqlite, "after = 'delete'\nmatch = '${date:yyyyMMdd}.csv'");
    pair.put("20200301.csv", &["a"]);
    pair.both_have(&["backfill", "--from", "2020-03-01", "--to", "2020-03-01"], 0, &["a"]);
    assert_eq!(pair.source.paths(), [""; 0]);
}
