//! The sink is the source of truth: lost state, changed sinks and writers that race.

use super::rig::{Background, Place, RUN, Rig, days_ago, sorted};
use crate::servers::Server::{self, Azurite, Gcs, Local, Minio, Mlsd, Openssh};
use crate::stores::buckets::CreateOnly;

#[test]
fn a_lost_state_folder_or_a_new_name_loads_nothing_twice() {
    let rig = Rig::local("");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.lose_state();
    rig.put("b.csv", &["b"]).loads(0, &["a", "b"]);
    std::fs::rename(rig.path("job.toml"), rig.path("renamed.toml")).unwrap();
    assert_eq!(rig.ingestd(&["run", "renamed.toml", "--json"]).exits(0).json()["files_loaded"], 0);
}

#[test]
fn a_damaged_ledger_is_removed_and_restored() {
    let rig = Rig::local("");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    let before = rig.list("status").remove(0);
    rig.write("state/ledger.sqlite", "not a database".repeat(100));
    rig.loads(1, &["a"]).says("remove ledger.sqlite");
    std::fs::remove_file(rig.path("state/ledger.sqlite")).unwrap();
    rig.loads(0, &["a"]);
    let after = rig.list("status").remove(0);
    assert_eq!((&after["last_load"], &after["rows"]), (&before["last_load"], &before["rows"]));
}

#[test]
fn a_lost_state_folder_still_covers_the_days_since_the_last_load() {
    let rig = Rig::local("match = '${date:yyyy-MM-dd}.csv'");
    let today = days_ago(0);
    rig.put(&format!("{today}.csv"), &["a"]).loads(0, &["a"]);
    let record = "_loads/0000000001.json";
    let text = String::from_utf8(rig.sink.read(record).into()).unwrap();
    rig.sink.write(record, text.replace(&format!("\"at\":\"{today}"), &format!("\"at\":\"{}", days_ago(30))));
    rig.lose_state();
    rig.put(&format!("{}.csv", days_ago(20)), &["outage"]).loads(0, &["a", "outage"]);
}

#[test]
fn a_source_with_an_id_keeps_its_history_when_it_moves() {
    let mut rig = Rig::local("id = 'partner'");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.source = Place::on(Local);
    rig.configure("id = 'partner'", "");
    rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(0, &["a", "b"]);
}

#[test]
fn a_source_that_moves_without_an_id_is_refused_with_the_id_to_set() {
    let mut rig = Rig::local("");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.source = Place::on(Local);
    rig.configure("", "");
    let refusal = rig.put("a.csv", &["a"]).put("b.csv", &["b"]).loads(1, &["a"]).stderr;
    let id = refusal.split("id = ").nth(1).unwrap().split(" to keep").next().unwrap();
    rig.configure(&format!("id = {id}"), "");
    rig.loads(0, &["a", "b"]);
    rig.configure("duplicates = 'load'", "");
    rig.loads(0, &["a", "b", "a", "b"]);
}

#[test]
fn a_sink_that_has_lost_records_is_refused_and_an_emptied_one_is_filled_again() {
    let rig = Rig::local("");
    rig.put("a.csv", &["a"]).loads(0, &["a"]);
    rig.put("b.csv", &["b"]).loads(0, &["a", "b"]);
    rig.configure("", "format = 'csv'");
    rig.loads(1, &["a", "b"]).says("holds parquet files");
    rig.configure("", "");
    rig.sink.remove("_loads/0000000001.json");
    rig.lose_state();
    rig.loads(1, &["a", "b"]).says("lacks the record of load 1");
    rig.sink.remove("_loads/0000000002.json");
    rig.loads(1, &["a", "b"]).says("no record of its load");
    for _ in 0..2 {
        rig.sink.paths().iter().for_each(|path| rig.sink.remove(path));
        rig.loads(0, &["a", "b"]);
    }
}

#[test]
fn a_half_written_record_is_swept_away_with_its_files() {
    let rig = Rig::local("");
    rig.put("a.csv", &["a"]).crash_when("staged a file");
    rig.sink.write("_loads/.ingestd-0.tmp", "{");
    rig.loads(0, &["a"]);
    assert_eq!(rig.sink.paths(), ["_loads/0000000001.json", "part-0000000001.parquet"]);
}

fn race(sink: Server, rounds: usize) {
    race_into(|| Place::on(sink), rounds);
}

fn race_into(sink: impl Fn() -> Place, rounds: usize) {
    for (keys, own_state) in
        [("on_change = 'replace'", false), ("on_change = 'replace'", true), ("after = 'delete'", true)]
    {
        let (mut rig, mut all) = (Rig::local(""), Vec::new());
        rig.sink = sink();
        rig.configure(keys, "");
        for round in 0..rounds {
            let (new, changed) = (format!("new{round}"), format!("changed{round}"));
            rig.put(&format!("{new}.csv"), &[&new]).put("changed.csv", &[&changed]);
            all.retain(|id: &String| keys.contains("after") || !id.starts_with("changed"));
            all.extend([new, changed]);
            let racers = [0, 1, 2].map(|racer| {
                let mut command = std::process::Command::new(rig.command(&[]).get_program());
                let state = format!("state{}", if own_state { racer } else { 0 });
                Background::start(command.current_dir(rig.path("")).args(RUN).args(["--state", &state]))
            });
            let loaded: u64 =
                racers.map(|racer| racer.finish().exits(0).json()["files_loaded"].as_u64().unwrap()).iter().sum();
            assert_eq!((sorted(rig.sink.ids()), loaded), (sorted(all.clone()), 2), "{}, {keys}", rig.sink.folder.url);
        }
    }
}

#[test]
fn racing_processes_load_each_file_once() {
    race(Local, 8);
}

#[test]
#[ignore = "needs the test servers"]
fn racing_processes_load_each_file_once_into_an_object_store() {
    [Minio, Gcs, Azurite].into_iter().for_each(|server| race(server, 2));
}

#[test]
#[ignore = "needs the test servers"]
fn racing_processes_take_turns_where_there_is_no_create_only_write() {
    [Mlsd, Openssh].into_iter().for_each(|server| race(server, 2));
    for server in [CreateOnly::Ignored, CreateOnly::Refused] {
        let proxies = std::cell::RefCell::new(Vec::new());
        let sink = || {
            let (proxy, folder) = server.folder();
            proxies.borrow_mut().push(proxy);
            Place::in_folder(folder)
        };
        race_into(sink, 3);
    }
}

#[test]
#[ignore = "needs the test servers"]
fn a_dead_writers_marker_stops_others_only_while_it_is_fresh() {
    let rig = Rig::new(Local, Openssh, "", "");
    rig.sink.write("_staging/writer-dead", "");
    rig.put("a.csv", &["a"]).loads(1, &[]).says("has died and left _staging/writer-dead");
    let marker = std::fs::File::open(rig.sink.folder.disk().join("_staging/writer-dead")).unwrap();
    marker.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(700)).unwrap();
    rig.loads(0, &["a"]);
    assert_eq!(rig.sink.paths(), ["_loads/0000000001.json", "part-0000000001.parquet"]);
}
