//! Random histories of a source and of what happens to its sink, compared with a plain model of the sink.
//!
//! `INGESTD_TEST_HISTORIES` sets how many each policy and format gets, and `INGESTD_TEST_SEED` the first seed.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::rig::{Rig, job, number_from_env, numbered, sorted, spread_csv};
use crate::servers::Server::Local;

const NAMES: [&str; 4] = ["a.csv", "b.csv", "c.csv", "d.csv"];
const FORMATS: [&str; 5] = [
    "format = 'parquet'",
    "format = 'csv'",
    "format = 'jsonl'",
    "partition_by = 'amount'",
    "format = 'delta'\npartition_by = 'amount'",
];
const POLLS: usize = 10;

type Ids = Vec<String>;

struct Delivery {
    ids: Ids,
    /// Another program has compacted its rows, so they cannot be taken out.
    is_compacted: bool,
}

#[derive(Default)]
struct Model {
    source: BTreeMap<&'static str, Ids>,
    /// The live deliveries of each name, oldest first.
    sink: BTreeMap<&'static str, Vec<Delivery>>,
}

fn shrinks(before: usize, after: usize) -> bool {
    (after == 0 && before > 0) || (before > after + 20 && before > 2 * after)
}

impl Model {
    fn rows(&self) -> Ids {
        sorted(self.sink.values().flatten().flat_map(|delivery| delivery.ids.clone()).collect())
    }

    /// Gives the names that are held.
    fn poll(&mut self, policy: &str) -> Vec<&'static str> {
        if policy == "snapshot" && !self.source.is_empty() {
            if shrinks(self.rows().len(), self.source.values().flatten().count()) {
                return vec!["the snapshot"];
            }
            self.sink.clear();
        }
        let mut held = Vec::new();
        for (name, ids) in &self.source {
            let (live, new) = (self.sink.entry(name).or_default(), Delivery { ids: ids.clone(), is_compacted: false });
            match live.last_mut() {
                None => live.push(new),
                Some(last) if last.ids == *ids || policy == "ignore" => {}
                Some(last) if policy == "replace" || ids.starts_with(&last.ids) => {
                    if last.is_compacted || shrinks(last.ids.len(), ids.len()) { held.push(*name) } else { *last = new }
                }
                Some(_) if policy == "hold" => held.push(name),
                Some(_) => live.push(new),
            }
        }
        if policy == "delete" {
            self.source.retain(|name, _| held.contains(name));
        }
        held
    }
}

/// Runs the job on what a backup has of the sink. It must stop, or else make the sink whole.
fn run_on_backup(rig: &Rig, model: &Model, backup: &[(String, Bytes)], history: &mut Vec<String>) {
    let (whole, files) = (rig.sink.backup(), rig.source.paths());
    rig.sink.restore(backup);
    let run = rig.run();
    history.push(format!("run on a backup of {} files: {}", backup.len(), run.stderr));
    assert_eq!(rig.source.paths(), files, "{history:#?}");
    if run.code == Some(0) {
        assert_eq!(sorted(rig.sink.ids()), model.rows(), "{history:#?}");
    }
    rig.sink.restore(&whole);
}

fn run_history(policy: &str, format: &str, seed: u64) {
    let (source_keys, sink_keys) = match policy {
        "snapshot" => (String::new(), "mode = 'snapshot'"),
        "delete" => ("after = 'delete'".to_owned(), ""),
        _ => (format!("on_change = '{policy}'"), ""),
    };
    let rig = Rig::new(Local, Local, &source_keys, &format!("{format}\n{sink_keys}"));
    let (mut model, mut random) = (Model::default(), fastrand::Rng::with_seed(seed));
    let mut history = vec![format!("{policy}, {format}, seed {seed}")];
    let (mut earlier, mut backups) = (BTreeMap::<_, Vec<Ids>>::new(), vec![Vec::new()]);
    let (mut is_tended_by_others, mut has_lost_spool) = (false, false);
    for _ in 0..POLLS {
        for _ in 0..random.usize(1..4) {
            let name = NAMES[random.usize(..NAMES.len())];
            let fresh = numbered(&format!("e{}", history.len()), random.usize(0..4));
            let versions = earlier.entry(name).or_default();
            let ids = match random.usize(..9) {
                0 => None,
                1..=3 => Some([versions.last().cloned().unwrap_or_default(), fresh].concat()),
                4 => random.choice(versions.iter()).cloned(),
                5 => versions.iter().nth_back(1).cloned(),
                _ => Some(fresh),
            };
            history.push(format!("{name} = {ids:?}"));
            if let Some(ids) = ids {
                rig.source.write(name, spread_csv(&ids));
                versions.push(ids.clone());
                model.source.insert(name, ids);
            } else {
                rig.source.remove(name);
                model.source.remove(name);
            }
        }
        while random.usize(..3) == 0 {
            history.push(format!("crash: {:?}", rig.crash_at(random.usize(1..7))));
        }
        if random.usize(..5) == 0 {
            history.push("lose the state".into());
            has_lost_spool = policy == "delete";
            rig.lose_state();
        }
        let (run, held) = (rig.run(), model.poll(policy));
        history.push(format!("run: {}", run.stderr));
        let files_held = run.json()["held"].as_array().unwrap().len();
        let files_held = if policy == "snapshot" { files_held.min(1) } else { files_held };
        assert_eq!(
            (sorted(rig.sink.ids()), files_held, run.code, rig.source.paths().len()),
            (model.rows(), held.len(), Some(i32::from(!held.is_empty())), model.source.len()),
            "{history:#?}"
        );
        let has_plain_files = policy != "snapshot" && !format.contains("partition_by");
        match random.usize(..10) {
            // A file that only the compaction holds would rightly load into a backup from before it.
            0 | 1 if !held.is_empty() && model.sink.values().flatten().any(|delivery| delivery.is_compacted) => {}
            0 | 1 if policy != "snapshot" || held.is_empty() && !model.source.is_empty() => {
                let backup = if random.bool() { &backups[0] } else { random.choice(&backups).unwrap() };
                run_on_backup(&rig, &model, backup, &mut history);
            }
            2 if has_plain_files && model.rows().iter().collect::<BTreeSet<_>>().len() > 1 => {
                history.push("another program compacts".into());
                is_tended_by_others = true;
                rig.sink.compact(
                    random.bool().then_some("part-0.".to_owned() + format.split('\'').nth(1).unwrap()).as_deref(),
                );
                rig.configure(&source_keys, &format!("{format}\ncheck_output = false"));
                model.sink.values_mut().flatten().for_each(|delivery| delivery.is_compacted = !delivery.ids.is_empty());
            }
            3 | 4 if policy != "snapshot" && !is_tended_by_others => {
                let command = if random.bool() { "compact" } else { "rebuild" };
                history.push(format!("{command} crashes at {:?}", rig.crash_in(&[command], random.usize(1..9))));
                let run = rig.ingestd(&[command, "job.toml"]);
                history.push(format!("{command}: {}", run.stderr));
                let is_at_hand = |(name, live): (&&str, &Vec<Delivery>)| {
                    live.iter().all(|delivery| model.source.get(name) == Some(&delivery.ids))
                };
                let may_be_refused = command == "rebuild" && policy != "delete" && !model.sink.iter().all(is_at_hand);
                assert!(run.code == Some(0) || may_be_refused || has_lost_spool, "{history:#?}");
                assert_eq!(sorted(rig.sink.ids()), model.rows(), "{history:#?}");
            }
            _ => backups.push(rig.sink.backup()),
        }
    }
}

/// Two jobs take their own files from one folder into one sink. Names with the same letter have one identity in each.
fn run_history_of_two_jobs(format: &str, seed: u64) {
    let (rig, mut random) = (Rig::new(Local, Local, "", format), fastrand::Rng::with_seed(seed));
    let (mut models, mut names) = ([Model::default(), Model::default()], [0, 1].map(|side| format!("job{side}")));
    let mut history = vec![format!("{format}, seed {seed}")];
    for step in 0..2 * POLLS {
        let side = random.usize(..2);
        if random.usize(..6) == 0 {
            names[side] += "x";
        }
        // The job whose turn it is has the file that the rig runs.
        for (file, side) in [("job.toml", side), ("other.toml", 1 - side)] {
            let keys = format!("match = '{side}(?<letter>.)\\.csv'\nidentity = ['letter']\non_change = 'replace'");
            rig.write(
                file,
                format!("name = '{}'\n{}", names[side], job(&rig.source.folder, &rig.sink.folder, &keys, format)),
            );
        }
        let (name, ids) = (NAMES[random.usize(..2)], numbered(&format!("e{step}"), random.usize(1..4)));
        rig.source.write(&format!("{side}{name}"), spread_csv(&ids));
        history.push(format!("{}: {name} = {ids:?}", names[side]));
        models[side].source.insert(name, ids);
        match random.usize(..6) {
            0 | 1 => history.push(format!("crash: {:?}", rig.crash_at(random.usize(1..7)))),
            2 => rig.lose_state(),
            _ => {}
        }
        let (run, held) = (rig.run(), models[side].poll("replace"));
        history.push(format!("run: {}", run.stderr));
        let status = rig.ingestd(&["status", "job.toml", "--json"]).json();
        assert_eq!(
            (sorted(rig.sink.ids()), run.code, &status["rows"], held.len()),
            (sorted([models[0].rows(), models[1].rows()].concat()), Some(0), &models[side].rows().len().into(), 0),
            "{history:#?}"
        );
    }
}

#[test]
fn a_sink_of_two_jobs_follows_the_model() {
    let first_seed = number_from_env("INGESTD_TEST_SEED").unwrap_or(1);
    let formats = (0..number_from_env("INGESTD_TEST_HISTORIES").unwrap_or(1)).flat_map(|_| FORMATS);
    formats.zip(first_seed..).for_each(|(format, seed)| run_history_of_two_jobs(format, seed));
}

#[test]
fn the_sink_follows_the_model() {
    let mut seed = number_from_env("INGESTD_TEST_SEED").unwrap_or(1);
    for _ in 0..number_from_env("INGESTD_TEST_HISTORIES").unwrap_or(1) {
        for policy in ["hold", "replace", "append", "ignore", "snapshot", "delete"] {
            for format in FORMATS {
                run_history(policy, format, seed);
                seed += 1;
            }
        }
    }
}
