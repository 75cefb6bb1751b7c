//! Several machines on one ledger. Each node has a state folder of its own, and they share only PostgreSQL.

mod commands;
mod daemons;
mod events;
mod fencing;
mod outage;

use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use ingestd::connect::database::DatabaseUrl;
use tokio::runtime::Runtime;
use tokio_postgres::SimpleQueryMessage;

use super::rig::{Background, Rig, csv, eventually, sorted};
use crate::project::{Run, binary};
use crate::servers::{Folder, Server};

struct Cluster {
    rig: Rig,
    database: Folder,
    schema: String,
}

impl Deref for Cluster {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

/// The first column of each row.
fn query(database: &Folder, sql: &str) -> Result<Vec<String>, String> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(async {
        let client =
            ingestd::connect::database::postgres::connect(&DatabaseUrl::parse(&database.url)?, &database.connection())
                .await;
        let messages = client.map_err(|error| error.to_string())?.simple_query(sql).await;
        let first = |message| match message {
            SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
            _ => None,
        };
        Ok(messages.map_err(|error| format!("{error:?}"))?.into_iter().filter_map(first).collect())
    })
}

impl Cluster {
    fn new(rig: Rig) -> Self {
        Self::on(rig, Server::Postgres.database())
    }

    /// `INGESTD_TEST_LEASE=20s` runs the tests at the default.
    fn on(rig: Rig, database: Folder) -> Self {
        let lease = std::env::var("INGESTD_TEST_LEASE").unwrap_or("3s".into());
        let cluster = Self { rig, database, schema: format!("t{:016x}", fastrand::u64(..)) };
        cluster.set(&format!("lease = '{lease}'"));
        cluster
    }

    /// `more` follows the keys of `[state]`, and may start other tables.
    fn set(&self, more: &str) {
        self.write("ingestd.toml", format!("[state]\n{}schema = '{}'\n{more}\n", self.database.toml(), self.schema));
    }

    fn on_node(&self, node: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.current_dir(self.path("")).args(arguments).env("XDG_STATE_HOME", self.path(node));
        command
    }

    /// A command on the job.
    fn ask(&self, node: &str, command: &[&str]) -> Run {
        self.on_node(node, &[&[command[0], "job.toml", "--json"], &command[1..]].concat()).output().unwrap().into()
    }

    fn start(&self, node: &str, arguments: &[&str], freeze_at: &str) -> Node {
        let (mut command, log) = (self.on_node(node, arguments), self.path(format!("{node}.log")));
        Node { process: Background::logging_to(command.arg("-v").env("INGESTD_FREEZE_AT", freeze_at), &log), log }
    }

    fn serve(&self, node: &str) -> Node {
        self.start(node, &["serve", ".", "--listen", "127.0.0.1:0"], "")
    }

    /// A run that has stopped at this point, until it gets SIGCONT.
    fn frozen_run(&self, node: &str, point: &str) -> Node {
        let node = self.start(node, &["run", "job.toml", "--json"], point);
        eventually(|| node.log().contains("frozen"));
        node
    }

    fn sql(&self, sql: &str) -> Vec<String> {
        query(&self.database, &format!("SET search_path = {}; {sql}", self.schema)).unwrap()
    }

    /// Files of one row each, whose ids it gives.
    fn put_many(&self, numbers: Range<usize>) -> Vec<String> {
        let ids: Vec<_> = numbers.map(|number| format!("f{number:05}")).collect();
        ids.iter().for_each(|id| self.source.write(&format!("{id}.csv"), csv(&[id])));
        ids
    }

    /// Makes the first load, and leaves enough new files to share. Gives the ids of all.
    fn with_backlog(&self, files: usize) -> Vec<String> {
        let first = self.put_many(0..1);
        self.ask("first", &["run"]).exits(0);
        [first, self.put_many(1..files + 1)].concat()
    }

    fn ids(&self) -> Vec<String> {
        sorted(self.sink.ids())
    }
}

struct Node {
    process: Background,
    log: PathBuf,
}

impl Node {
    fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    fn thaw(self) -> Run {
        self.process.signal("CONT");
        self.finish()
    }

    fn finish(self) -> Run {
        let run = self.process.finish();
        Run { stderr: std::fs::read_to_string(&self.log).unwrap(), ..run }
    }
}
