//! `check`, and how config problems are shown.

use std::path::PathBuf;

use serde_json::json;

use super::terminal::{has_color, print, print_json, printable};
use super::{App, Failure, Result};
use crate::config::ConfigError;
use crate::pipeline;
use crate::values::counted;

pub(super) fn show_problems(error: &ConfigError, json: bool) {
    if super::log::is_for_a_machine() {
        error.problems.iter().for_each(|problem| tracing::error!("{problem}"));
    } else {
        for problem in &error.problems {
            eprintln!("{}", problem.render(has_color(&std::io::stderr())));
        }
        eprintln!("{} in the config", counted(error.problems.len(), "problem"));
    }
    if json {
        print_json(&json!({ "ok": false, "problems": error.problems }));
    }
}

impl App {
    pub fn check(&self, paths: &[PathBuf], connect: bool) -> Result {
        let jobs = self.load_jobs(paths)?;
        let mut failed = false;
        for loaded in &jobs {
            let probed = connect
                .then(|| {
                    pipeline::probe(&loaded.job, &self.context(loaded.settings.clone()))
                        .map_err(|error| error.to_string())
                })
                .transpose();
            failed |= probed.is_err();
            if self.global.json {
                let (listed, matched) = probed.clone().ok().flatten().unzip();
                print_json(
                    &json!({ "job": loaded.job.name, "ok": probed.is_ok(), "files_listed": listed, "files_matched": matched, "error": probed.err() }),
                );
                continue;
            }
            let verdict = match probed {
                Ok(None) => "ok".to_owned(),
                Ok(Some((listed, matched))) => format!("ok; {listed} listed, {matched} matched"),
                Err(error) => error,
            };
            print(printable(&format!("{}: {verdict}", loaded.job.name)));
        }
        if jobs.is_empty() && !self.global.json {
            print("ok, and no jobs");
        }
        if failed { Err(Failure::Reported) } else { Ok(()) }
    }
}
