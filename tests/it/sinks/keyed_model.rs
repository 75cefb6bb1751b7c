//! Random files, crashes and commands on merges and histories, compared with a plain model of the table.
//!
//! `INGESTD_TEST_HISTORIES` sets how many histories each mode gets, and `INGESTD_TEST_SEED` the first seed.

use std::collections::BTreeMap;

use super::table_or_delta;
use crate::delivery::rig::{Rig, days_ago, number_from_env, sorted};
use crate::servers::Server::{self, Local};

on_databases_and_delta!(merges_and_histories_follow_the_model);

const STEPS: usize = 9;
const DAYS: i64 = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Order {
    Files,
    Versions,
    Dumps,
}

#[derive(Clone, Debug)]
struct Row {
    key: String,
    version: u32,
    deletes: bool,
    note: u32,
}

impl Row {
    fn line(&self) -> String {
        format!("{}|{}|{}|n{}", self.key, self.version, if self.deletes { "D" } else { "U" }, self.note)
    }
}

struct Model {
    keeps_history: bool,
    order: Order,
    /// With their dates, in the order in which they have loaded.
    files: Vec<(String, Vec<Row>)>,
}

impl Model {
    fn beats(&self, new: &Row, old: Option<&Row>) -> bool {
        self.order != Order::Versions || old.is_none_or(|old| new.version >= old.version)
    }

    /// What the table has after all the files.
    fn rows(&self) -> Vec<String> {
        // Each key's last row, which may delete it, and the date from which that holds.
        let (mut standing, mut closed) = (BTreeMap::<&str, (&Row, &str)>::new(), Vec::new());
        for (date, rows) in &self.files {
            let (mut winners, mut ended) = (BTreeMap::<&str, &Row>::new(), Vec::new());
            for row in rows {
                if self.beats(row, winners.get(&*row.key).copied()) {
                    winners.insert(&row.key, row);
                }
            }
            if self.order == Order::Dumps {
                ended.extend(standing.extract_if(.., |key, _| !winners.contains_key(key)).map(|(_, old)| old));
            }
            for (key, row) in winners {
                let old = standing.get(key).map(|(old, _)| *old);
                if self.beats(row, old) && old.is_none_or(|old| old.line() != row.line()) {
                    ended.extend(standing.insert(key, (row, date)));
                }
            }
            closed.extend(ended.into_iter().map(|(row, from)| (row, from, &**date)));
        }
        let current = standing.into_values().map(|(row, from)| (row, from, "NULL"));
        let all = current.chain(closed.into_iter().filter(|_| self.keeps_history)).filter(|(row, ..)| !row.deletes);
        let line = |(row, from, to): (&Row, _, _)| match self.keeps_history {
            true => format!("{}|{from}|{to}", row.line()),
            false => row.line(),
        };
        sorted(all.map(line).collect())
    }
}

struct History {
    rig: Rig,
    model: Model,
    random: fastrand::Rng,
    /// The days before today that no file has yet, the oldest last.
    free_days: Vec<i64>,
    log: Vec<String>,
}

impl History {
    fn new(server: Server, keeps_history: bool, order: Order, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut keys = vec![
            if keeps_history { "mode = 'history'" } else { "mode = 'merge'" },
            "key = ['id', 'part']\nmax_shrink = '100%'",
            match order {
                Order::Files => "delete_when = \"op == 'D'\"",
                Order::Versions => "delete_when = \"op == 'D'\"\norder_by = 'version'",
                Order::Dumps => "full_dumps = true",
            },
        ];
        if !server.is_database() {
            keys.extend(random.choice(["", "partition_by = 'part'", "partition_by = 'note'"]));
        }
        let source = format!(
            "match = '${{date:yyyy-MM-dd}}.csv'\nstart = {}\nlookback = '99d'\non_change = 'replace'",
            days_ago(DAYS)
        );
        let rig = Rig::new(Local, server, &source, &table_or_delta(server, &keys.join("\n")));
        let (model, log) = (Model { keeps_history, order, files: Vec::new() }, vec![format!("seed {seed}: {keys:?}")]);
        Self { rig, model, random, free_days: (1..DAYS).collect(), log }
    }

    fn deliver(&mut self, date: String) {
        let (random, may_delete) = (&mut self.random, self.model.order != Order::Dumps);
        let count = random.usize(1..7);
        let row = |_| Row {
            key: format!("{}|{}", random.choice(["a", "A", "á", "a "]).unwrap(), random.u8(..2)),
            version: random.u32(..4),
            deletes: may_delete && random.u8(..4) == 0,
            note: random.u32(..2),
        };
        let rows = Vec::from_iter((0..count).map(row));
        let text = String::from_iter(rows.iter().map(|row| row.line().replace('|', ",") + "\n"));
        self.log.push(format!("{date}: {text:?}"));
        self.rig.source.write(&format!("{date}.csv"), format!("id,part,version,op,note\n{text}"));
        self.model.files.retain(|(old, _)| *old != date);
        self.model.files.push((date, rows));
    }

    /// Perhaps after a crash, which must leave the table as some number of the files make it.
    fn ask(&mut self, command: &[&str], may_crash: bool) {
        if may_crash && self.random.u8(..3) == 0 {
            let step = self.rig.crash_in(command, self.random.usize(1..8));
            self.log.push(format!("{command:?} crashes at {step:?}"));
        }
        if self.random.u8(..6) == 0 {
            self.log.push("lose the state".into());
            self.rig.lose_state();
        }
        let run = self.rig.ingestd(&[&[command[0], "job.toml"], &command[1..]].concat());
        self.log.push(format!("{command:?}: {}", run.stderr));
        let columns = ["id", "part", "version", "op", "note", "_valid_from", "_valid_to"];
        let rows = self.rig.sink.rows(&columns[..if self.model.keeps_history { 7 } else { 5 }]);
        assert_eq!((rows, run.code), (self.model.rows(), Some(0)), "{:#?}", self.log);
    }

    fn step(&mut self) {
        let Model { keeps_history, order, ref files } = self.model;
        let goes_by_rows = !keeps_history && order == Order::Versions;
        match (self.random.u8(..10), self.random.choice(files).map(|(date, _)| date.clone())) {
            (0, Some(_)) => self.ask(&["rebuild"], true),
            (1, Some(_)) if !self.rig.sink.paths().is_empty() => self.ask(&["compact"], true),
            (2 | 3, Some(date)) if keeps_history || order != Order::Dumps => {
                self.model.files.retain(|(old, _)| *old != date);
                self.ask(&["unload", &format!("{date}.csv")], false);
            }
            (4, Some(date)) if goes_by_rows => {
                self.deliver(date);
                self.ask(&["run"], true);
            }
            _ => {
                let count = self.random.usize(1..4);
                let end =
                    if goes_by_rows { self.random.usize(count..=self.free_days.len()) } else { self.free_days.len() };
                let days = Vec::from_iter(self.free_days.drain(end - count..end).rev());
                days.into_iter().for_each(|days| self.deliver(days_ago(days)));
                self.ask(&["run"], true);
            }
        }
    }
}

fn merges_and_histories_follow_the_model(server: Server) {
    let mut seeds = number_from_env("INGESTD_TEST_SEED").unwrap_or(1)..;
    for _ in 0..number_from_env("INGESTD_TEST_HISTORIES").unwrap_or(1) {
        for (order, keeps_history) in
            [Order::Files, Order::Versions, Order::Dumps].into_iter().flat_map(|order| [(order, false), (order, true)])
        {
            let mut history = History::new(server, keeps_history, order, seeds.next().unwrap());
            (0..STEPS).for_each(|_| history.step());
        }
    }
}
