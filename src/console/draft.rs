//! From what the browser wants a job to be to a [`Job`] that it is allowed to have. Nothing is read before its check.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::json;
use toml_edit::DocumentMut;

use super::call::Call;
use super::failure::{Failure, Problem, Result};
use super::fence::Fence;
use super::inherited::{self, KeyPath};
use super::stored::Stored;
use super::ties::Tie;
use super::values::{self, Values};
use crate::config::{After, ConfigError, Destination, Job, Layers, MASK, Overrides, url_passwords};
use crate::explore;
use crate::ledger::JobState;
use crate::recipe::Gate;
use crate::select::{Candidate, Window};
use crate::store::{Database, Feed};

/// The keys of `[source]` that decide which files a job reads or moves.
const SELECTING_KEYS: [&str; 5] = ["url", "match", "recursive", "ready", "after"];

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Draft {
    /// The job that it edits.
    pub job: Option<String>,
    pub revision: Option<String>,
    pub values: Values,
    /// For a new job.
    pub name: Option<String>,
    /// The one file to sample.
    pub file: Option<String>,
    /// List and fetch again.
    pub fresh: bool,
    /// How many of the recipe's steps to apply.
    pub steps: Option<usize>,
    /// A file that a suggested `match` must take.
    pub like: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Only the names in the source are read.
    List,
    /// The source's files are read too.
    Sample,
    Save,
}

/// A job file with a draft's values in it.
pub(super) struct Edit {
    pub stored: Stored,
    pub document: DocumentMut,
    pub values: Values,
    /// The keys of its templates that the draft lacks. A sample does without them, but no file can.
    removed: Vec<KeyPath>,
    /// As the browser names the job, which tells the branch whose remembered types a sample uses.
    name: Option<String>,
}

pub(super) struct Checked {
    pub job: Job,
    /// The job with each of its other sinks.
    pub fellows: Vec<Job>,
    /// The state that the job would go on from, if it has dates.
    pub past: JobState,
    /// For a local source, unless the job's file on disk has chosen the very same files.
    fence: Option<Fence>,
}

pub(super) fn open(call: &Call) -> Result {
    let stored = Stored::read(call, &call.name)?;
    call.console.samples.clear();
    Ok(json!({
        "job": call.name, "revision": stored.revision, "values": stored.values, "kept": stored.kept,
        "extends": stored.document.get("extends").and_then(|name| name.as_str()), "inherited": inherited::keys(&stored),
    }))
}

impl Draft {
    pub fn edit(&self, call: &Call) -> Result<Edit> {
        let stored = match (&self.job, self.name.as_deref().filter(|name| !name.is_empty())) {
            (Some(job), _) => Stored::read(call, job)?,
            (None, name) => Stored::blank(call, super::disk::check_name(name.unwrap_or("job"))?),
        };
        check_texts(&stored, &self.values)?;
        if stored.has_sink_list() && self.values.contains_key("sink") {
            return Err(Failure::refused("the console cannot change a list of sinks")
                .advise("edit the file")
                .at("sink"));
        }
        let (mut document, mut before) = (stored.document.clone(), stored.own.clone());
        let (mut wanted, removed) = inherited::own_part(&stored, &self.values);
        if stored.recipe_file.is_some() {
            before.remove("transform");
            wanted.remove("transform");
        }
        values::apply(&mut document, &before, &wanted)?;
        Ok(Edit { stored, document, values: self.values.clone(), removed, name: self.job.clone() })
    }
}

/// No password comes in with a URL, and none leaves through a parameter.
fn check_texts(stored: &Stored, wanted: &Values) -> Result<()> {
    let secret_params = stored.secret_params();
    let may_be_secret = |rest: &str| {
        let name = rest.split('}').next().unwrap_or_default();
        secret_params
            .iter()
            .any(|secret| *secret == name || !name.chars().all(|c| c.is_alphanumeric() || "_-:+/. ".contains(c)))
    };
    for (table, key, value) in values::changed(&stored.values, wanted) {
        let (text, key) = (value.to_string(), &format!("{table}.{key}"));
        if ["source", "sink", "params"].contains(&table) && !key.ends_with(".match") && !url_passwords(&text).is_empty()
        {
            return Err(Failure::refused("a URL cannot have a password here")
                .advise("add a connection that has it")
                .at(key));
        }
        if table == "params" && text.contains(MASK) && !secret_params.is_empty() {
            return Err(Failure::refused(format!("`{MASK}` stands for a secret, and is not its value"))
                .advise("type the value, or rename the parameter in the job's file")
                .at(key));
        }
        if text.split("${").skip(1).any(may_be_secret)
            || table == "params" && text.contains('$') && !secret_params.is_empty()
        {
            return Err(Failure::refused("this may use a parameter that is a secret")
                .advise("edit the job's file")
                .at(key));
        }
    }
    Ok(())
}

impl Edit {
    pub fn recipe(&self) -> Option<&str> {
        values::get(&self.values, "transform", "recipe").and_then(|recipe| recipe.as_str())
    }

    fn keeps(&self, table: &str, key: &str) -> bool {
        values::get(&self.values, table, key) == values::get(&self.stored.values, table, key)
    }

    pub fn check(&self, call: &Call, purpose: Purpose) -> Result<Checked> {
        if let Some(key) = self.removed.first().filter(|_| purpose == Purpose::Save) {
            let cause = format!("`{}` comes from a template, and a job cannot remove it", key.join("."));
            let failure = Failure::new(StatusCode::UNPROCESSABLE_ENTITY, cause);
            return Err(failure
                .advise("give it another value, or edit the template")
                .at(&key[..key.len().min(2)].join(".")));
        }
        let (mut fence, stored) = (Fence::of(call), self.stored.places(call).unwrap_or_default());
        let (mut fellows, places) = (self.parse(call, &fence, purpose)?, stored.first());
        Tie::from(&fellows[0].source).check(call, places).map_err(|failure| failure.at("source.url"))?;
        for (index, branch) in fellows.iter_mut().enumerate() {
            // A sample asks the sink for the types that the job remembers, and only a stored sink is cleared for that.
            branch.is_bare = check_new_places(call, branch, stored.get(index), &fence, purpose)?;
        }
        let named = fellows.iter().position(|branch| self.name.as_ref() == Some(&branch.name));
        let job = fellows.remove(named.unwrap_or(0));
        let is_same = |own: &&Arc<Job>| {
            (&own.path, own.source_identity()) == (&job.path, job.source_identity())
                && (self.lacks_sink(purpose) || own.sink_identity() == job.sink_identity())
        };
        let running = call.jobs().iter().find(is_same).filter(|_| job.select.is_dated());
        let past = running.map(|own| explore::known_state(own, call.settings())).unwrap_or_default();

        let stored_source = places.filter(|places| places.source.location == job.source.location);
        if let (Some(Feed::Database(Database::Sqlite(file))), None) = (job.source.location.feed(), stored_source) {
            fence.check(file).map_err(|failure| failure.at("source.url"))?;
        }
        let selects_as_stored = stored_source.is_some()
            && SELECTING_KEYS.iter().all(|key| self.keeps("source", key))
            && self.values.get("params").filter(|params| **params != json!({}))
                == self.stored.values.get("params").filter(|params| **params != json!({}));
        let Some(folder) = job.source.location.local_folder().filter(|_| !selects_as_stored) else {
            return Ok(Checked { job, fellows, past, fence: None });
        };
        if stored_source.is_some_and(|places| {
            places.select.recursive
                || !job.select.recursive && places.select.folder.outline() == job.select.folder.outline()
        }) {
            fence.admit(folder);
        }
        check_source(&job, folder, &fence, purpose).map_err(|failure| failure.at("source.url"))?;
        Ok(Checked { job, fellows, past, fence: Some(fence) })
    }

    fn lacks_sink(&self, purpose: Purpose) -> bool {
        purpose != Purpose::Save
            && !self.stored.has_sink_list()
            && values::get(&self.values, "sink", "url").is_none_or(|url| url == "")
    }

    fn parse(&self, call: &Call, fence: &Fence, purpose: Purpose) -> Result<Vec<Job>> {
        let path = &self.stored.path;
        if let Some(schema) = values::get(&self.values, "read", "schema").filter(|_| !self.keeps("read", "schema")) {
            let file = path.with_file_name("").join(schema.as_str().unwrap_or_default());
            fence.check(&file).map_err(|failure| failure.at("read.schema"))?;
        }
        let running = call.jobs().iter().find(|job| job.path == *path);
        // A file that the job only compares keys with stays closed to `lookup`, which would show its other columns.
        let gate = gate_of(fence, running.and_then(|job| Some(job.transform.as_ref()?.recipe.files.clone())));
        let references_gate = gate_of(fence, running.and_then(|job| Some(job.checks.as_ref()?.files.clone())));
        let recipe = self.recipe().or(self.stored.recipe_file.as_ref().map(|_| "")).map(str::to_owned);
        let overrides = Overrides { recipe, gate, references_gate, ..call.console.control.overrides.clone() };
        let mut document = self.document.clone();
        let lacks_sink = self.lacks_sink(purpose);
        if lacks_sink {
            // These bear on the types, and on which files count.
            let own = |key| Some((key, values::get(&self.values, "sink", key)?.as_str()?));
            let mode = own("mode").filter(|(_, mode)| *mode == "snapshot");
            let keys = [("url", "/nowhere")].into_iter().chain(own("format")).chain(mode);
            document.insert("sink", toml_edit::Table::from_iter(keys).into());
        }
        let text = document.to_string();
        let mut layers = Layers::of(path, &text);
        self.removed.iter().for_each(|key| layers.leave_out(key));
        if lacks_sink {
            layers.leave_out(&["sink"]);
        }
        Job::branches_of(path, &layers, &overrides, call.settings())
            .map_err(|error| locate(error, path, &text, &layers))
    }
}

/// Says whether the job writes anywhere that its `stored` version does not.
fn check_new_places(call: &Call, job: &Job, stored: Option<&Job>, fence: &Fence, purpose: Purpose) -> Result<bool> {
    let sink_of = |job: &Job| (job.sink_identity(), Tie::from(&job.sink));
    let rejects_of = |job: &Job| job.rejects.as_ref().map(|own| (own.identity.clone(), Tie::from(own)));
    let new_sink = Some(&job.sink).filter(|_| stored.map(sink_of) != Some(sink_of(job)));
    let new_rejects = job.rejects.clone().filter(|_| stored.and_then(rejects_of) != rejects_of(job));
    let new_rejects = new_rejects.map(|own| Destination::Folder(own.into()));
    if purpose == Purpose::Save {
        for (key, sink) in [("sink.url", new_sink), ("sink.rejects", new_rejects.as_ref())] {
            let check = |sink| check_sink(job, sink, fence).and_then(|()| Tie::from(sink).check(call, stored));
            sink.map_or(Ok(()), check).map_err(|failure| failure.at(key))?;
        }
    }
    Ok(new_sink.is_some() || new_rejects.is_some())
}

/// Lets through the files inside the fence, and those that the running job reads already.
fn gate_of(fence: &Fence, own_files: Option<Vec<PathBuf>>) -> Gate {
    let fence = fence.clone();
    Gate::new(move |file| match own_files.iter().flatten().any(|own| own == file) {
        true => Ok(()),
        false => fence.check(file).map(drop).map_err(|failure| failure.message()),
    })
}

fn check_sink(job: &Job, sink: &Destination, fence: &Fence) -> Result<()> {
    let Destination::Folder(folder) = sink else {
        return sink.files().iter().try_for_each(|file| fence.check(file).map(drop));
    };
    let is_deep = job.sink_folder.is_dated() || !job.sink_options.partition_by.is_empty();
    folder.location.local_folder().map_or(Ok(()), |folder| fence.check_folder(folder, is_deep))
}

fn check_source(job: &Job, folder: &Path, fence: &Fence, purpose: Purpose) -> Result<()> {
    if purpose == Purpose::List {
        return fence.check(folder).map(drop);
    }
    if let After::Move(archive) = &job.policy.after {
        fence.check_folder(&folder.join(archive.split_at_first_date().0), true)?;
    }
    let has_markers_below = job.select.ready.as_ref().is_some_and(|ready| ready.outline().contains('/'));
    fence.check_folder(folder, job.select.has_subfolders() || has_markers_below)
}

/// Gives each problem the key or the step that it is about, since the browser has no lines.
fn locate(error: ConfigError, path: &Path, text: &str, layers: &Layers) -> Failure {
    let located = error.problems.iter().map(|problem| {
        let (key_in, shown) = (|text| problem.line.and_then(|line| values::key_at(text, line)), problem.clone().into());
        match layers.template_text(&problem.file) {
            Some(template) => {
                let name = problem.file.file_name().unwrap_or_default().display();
                let message = format!("{name}:{}: {}", problem.line.unwrap_or(1), problem.cause);
                Problem { key: key_in(template), message, ..shown }
            }
            None if problem.file == path => Problem { key: key_in(text), ..shown },
            None => Problem { key: Some("transform.recipe".into()), recipe_line: problem.line, ..shown },
        }
    });
    Failure { problems: located.collect(), ..error.into() }
}

impl Checked {
    pub fn branches(&self) -> impl Iterator<Item = &Job> {
        [&self.job].into_iter().chain(&self.fellows)
    }

    /// The dates that the job's next poll would cover.
    pub fn window(&self) -> Window {
        explore::next_window(&self.job, &self.past)
    }

    /// A file of the source may be a link, and lead anywhere.
    pub fn check_path(&self, path: &str) -> Result<()> {
        let Some((fence, folder)) = self.fence.as_ref().zip(self.job.source.location.local_folder()) else {
            return Ok(());
        };
        fence.check(&folder.join(path)).map(drop)
    }

    pub fn check_files<'a>(&self, files: impl IntoIterator<Item = &'a Candidate>) -> Result<()> {
        files
            .into_iter()
            .try_for_each(|file| self.check_path(&file.entry.path))
            .map_err(|failure| failure.at("source.match"))
    }

    pub fn is_fenced(&self) -> bool {
        self.fence.is_some()
    }
}
