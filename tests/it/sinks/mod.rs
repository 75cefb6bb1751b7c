//! One contract on every sink, and what only tables do.

/// A module of tests for each of these functions of a `Server`.
macro_rules! on_each {
    ($($module:ident: $server:ident $(#[$needs:meta])?),+; $tests:tt) => {
        $(mod $module {
            on_each!(@tests $server, [$($needs)?], $tests);
        })+
    };
    (@tests $server:ident, $needs:tt, [$($test:ident),+ $(,)?]) => {
        $(on_each!(@test $server, $needs, $test);)+
    };
    (@test $server:ident, [$($needs:meta)?], $test:ident) => {
        #[test]
        $(#[$needs])?
        fn $test() {
            super::$test(crate::servers::Server::$server);
        }
    };
}

macro_rules! on_database_servers {
    ($($test:ident),+ $(,)?) => {
        on_each!(
            postgres: Postgres #[ignore = "needs the test servers"],
            mariadb: Mariadb #[ignore = "needs the test servers"],
            mysql: Mysql #[ignore = "needs the test servers"];
            [$($test),+]
        );
    };
}

macro_rules! on_databases {
    ($($test:ident),+ $(,)?) => {
        on_database_servers!($($test),+);
        on_each!(sqlite: Sqlite; [$($test),+]);
    };
}

/// `Local` stands for a Delta table.
macro_rules! on_databases_and_delta {
    ($($test:ident),+ $(,)?) => {
        on_databases!($($test),+);
        on_each!(delta: Local; [$($test),+]);
    };
}

mod connections;
mod contract;
mod existing;
mod guards;
mod keyed;
mod keyed_model;
mod limits;
mod merge;
mod ordering;
mod settings;
mod tables;

use crate::delivery::rig::{Rig, job};
use crate::servers::{Folder, Server};

/// A job from a local folder into `orders`, which `setup` may create first.
pub fn table_rig(server: Server, setup: &str, source_keys: &str, sink_keys: &str) -> Rig {
    let rig = Rig::new(Server::Local, server, source_keys, sink_keys);
    if !setup.is_empty() {
        rig.sql().run(setup);
    }
    rig
}

/// These keys, and on a store those that make the sink a Delta table.
fn table_or_delta(server: Server, sink_keys: &str) -> String {
    if server.is_database() { sink_keys.to_owned() } else { format!("format = 'delta'\n{sink_keys}") }
}

/// Points the job at `sink`, with no other keys.
pub fn aim(rig: &Rig, sink: &Folder) {
    rig.write("job.toml", job(&rig.source.folder, sink, "", ""));
}

/// Enough rows to be streamed into their table rather than kept for the commit.
fn large_ids(prefix: &str) -> Vec<String> {
    (0..6000).map(|number| format!("{prefix}{number:0>500}")).collect()
}
