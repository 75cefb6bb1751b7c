//! A job with several sinks is one job for each of them, called a branch. Each has a name and a history of its own.

use std::path::{Path, PathBuf};

use super::job_keys::SinkKeys;
use super::section::Section;
use crate::connect::database::Engine;

/// Stands between a job's name, or its file, and the name of a sink.
const MARK: char = '@';
const MOST_SINKS: usize = 16;

#[derive(Clone, Debug)]
pub struct Branch {
    /// The name of its sink.
    pub sink: String,
    pub is_first: bool,
}

impl Branch {
    /// `orders@lake`, for the job `orders`.
    pub fn after(&self, job: &str) -> String {
        format!("{job}{MARK}{}", self.sink)
    }

    /// Whether `name` may be that of this job, or of one of its branches.
    pub fn may_belong_to(name: &str, job: &str) -> bool {
        name.strip_prefix(job).is_some_and(|rest| rest.is_empty() || rest.starts_with(MARK))
    }

    /// Parts an argument such as `orders.toml@lake` into the file and the sink.
    pub fn split(argument: &Path) -> Option<(PathBuf, &str)> {
        let (file, sink) = argument.to_str()?.rsplit_once(MARK)?;
        is_name(sink).then(|| (file.into(), sink))
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || matches!(letter, '-' | '_'))
}

/// The kind of database, or the format of a folder.
fn kind(sink: &Section) -> String {
    let url = sink.text("url").unwrap_or_default();
    match Engine::of_url(url) {
        Some(Engine::Postgres) => "postgres",
        Some(_) => "mysql",
        None if url.starts_with("sqlite:") => "sqlite",
        None => sink.text("format").unwrap_or("parquet"),
    }
    .to_owned()
}

/// The branch of each sink, or none if there is only one.
pub(super) fn read(sinks: &mut [Section]) -> Vec<Branch> {
    let check = |name: String| match is_name(&name) {
        true => Ok(name),
        false => Err("a sink's name has only letters, digits, `-` and `_`; choose another".to_owned()),
    };
    let name = |sink: &mut Section| sink.parse(SinkKeys::NAME, check).unwrap_or_else(|| kind(sink));
    let names: Vec<_> = sinks.iter_mut().map(name).collect();
    for (index, (sink, name)) in sinks.iter().zip(&names).enumerate() {
        if index == MOST_SINKS {
            sink.complain("", &format!("a job has at most {MOST_SINKS} sinks; give the others a job of their own"));
        } else if names[..index].contains(name) {
            sink.complain("name", &format!("another sink of this job is called {name:?}; give this one a `name`"));
        }
    }
    let branch = |(index, sink)| Branch { sink, is_first: index == 0 };
    names.into_iter().enumerate().filter(|_| sinks.len() > 1).take(MOST_SINKS).map(branch).collect()
}
