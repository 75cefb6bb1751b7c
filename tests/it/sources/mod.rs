//! The sources that are no folders: databases, BigQuery, the web and mail.

/// Runs each named test of the calling module on each named kind of source.
macro_rules! on_sources {
    ($tests:tt: $($module:ident = $kind:expr),+) => {
        $(on_sources!(@one $module, $kind, $tests);)+
    };
    (@one $module:ident, $kind:expr, [$($test:ident),+ $(,)?]) => {
        mod $module {
            use crate::servers::Server::*;
            $(
                #[test]
                #[ignore = "needs the test servers"]
                fn $test() {
                    super::$test($kind);
                }
            )+
        }
    };
}

mod bigquery;
mod contract;
mod faults;
mod lookups;
mod mail;
mod partner;
mod queries;
mod reach;
mod secret_commands;
mod types;
mod web;

use crate::delivery::rig::Place;
use crate::project::{Project, Run};
use crate::servers::Folder;

/// A job from this source to JSON Lines in `out`. `keys` may start other tables.
fn job(source: &Folder, keys: &str) -> String {
    format!("[sink]\nurl = 'out'\nformat = 'jsonl'\n[source]\n{}{keys}\n", source.toml())
}

fn project(source: &Folder, keys: &str) -> Project {
    Project::with_job(&job(source, keys))
}

/// In order.
fn ids(project: &Project) -> Vec<String> {
    let mut ids = Vec::from_iter(project.rows().iter().map(|row| row["id"].as_str().unwrap().to_owned()));
    ids.sort();
    ids
}

/// Runs the job, and checks its exit code and all that the sink has then.
#[track_caller]
fn loads(project: &Project, code: i32, expected: &[&str]) -> Run {
    let run = project.run().exits(code);
    assert_eq!(ids(project), expected, "{}{}", run.stdout, run.stderr);
    run
}

#[track_caller]
fn writes_nothing(project: &Project) {
    let sink = Place::at(&project.path("out"));
    let before = sink.backup();
    project.run().exits(0);
    assert_eq!(sink.backup(), before);
}
