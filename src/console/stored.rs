//! A job's file as it is on disk, which a draft starts from.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use axum::http::StatusCode;
use toml_edit::DocumentMut;
use xxhash_rust::xxh3::xxh3_64;

use super::call::{Call, no_such_job};
use super::failure::{Failure, Result};
use super::values::{self, Values};
use crate::config::{Job, Layers, MASK, mask, read_text};

#[derive(Default)]
pub(super) struct Stored {
    pub path: PathBuf,
    pub document: DocumentMut,
    pub layers: Layers,
    /// As the browser sees them: merged, and with the text of a recipe file as `transform.recipe`.
    pub values: Values,
    /// Those of the file alone, and of its templates alone.
    pub own: Values,
    pub inherited: Values,
    /// The keys that the browser does not see.
    pub kept: Vec<String>,
    /// Unless a template names it.
    pub recipe_file: Option<PathBuf>,
    /// `None` for a job that has no file yet.
    pub revision: Option<String>,
}

impl Stored {
    pub fn blank(call: &Call, name: &str) -> Self {
        // A new `jobs` folder would hide the job files that lie beside it.
        let is_empty = call.jobs().is_empty() && call.broken_files().is_empty();
        let folder = if is_empty { call.config_folder().join("jobs") } else { call.jobs_folder() };
        Self { path: folder.join(format!("{name}.toml")), ..Self::default() }
    }

    pub fn read(call: &Call, name: &str) -> Result<Self> {
        let broken = || call.broken_files().into_iter().find(|file| call.name_of_broken(file) == name);
        let path = call.find(name).map(|job| job.path.clone()).or_else(broken).ok_or_else(|| no_such_job(name))?;
        // Before the text, so that a write between the two cannot pass for no change.
        let mut stamps = stamp(&path);
        let text = read_text(&path)?;
        let document: DocumentMut = text.parse().map_err(|error: toml_edit::TomlError| {
            let message = format!("{} is not valid TOML: {}", path.display(), error.message());
            Failure::new(StatusCode::UNPROCESSABLE_ENTITY, message).advise("mend it in an editor")
        })?;
        let layers = Layers::of(&path, &text);
        layers.check().map_err(|error| {
            let causes: Vec<_> = error.problems.iter().map(ToString::to_string).collect();
            Failure::new(StatusCode::UNPROCESSABLE_ENTITY, causes.join(". "))
        })?;
        let (masked, templates) = (mask(&document, &layers), layers.inherited());
        let [(mut values, kept), (mut inherited, _)] =
            [&layers, &templates].map(|part| values::read(&mask(&part.merged(), &layers)));
        let [recipe_file, inherited_file] = [&layers, &templates].map(|part| part.path_in("transform", "recipe_file"));
        stamps.extend(layers.templates().iter().chain(&recipe_file).map(|file| stamp(file)));
        if let Some(file) = &recipe_file {
            values::set(&mut values, "transform", "recipe", read_text(file)?);
        }
        if let Some(recipe) = inherited_file.and_then(|file| read_text(&file).ok()) {
            values::set(&mut inherited, "transform", "recipe", recipe);
        }
        let recipe_file =
            recipe_file.filter(|_| document.get("transform").is_some_and(|own| own.get("recipe_file").is_some()));
        // A hash of the secrets would let them be guessed. An edit of one still changes the stamp.
        let revision = Some(format!("{:016x}", xxh3_64(format!("{stamps}{masked}{values:?}").as_bytes())));
        Ok(Self {
            path,
            document,
            layers,
            values,
            own: values::read(&masked).0,
            inherited,
            kept,
            recipe_file,
            revision,
        })
    }

    /// The forms have room for one sink, so a list of them stays as the file has it.
    pub fn has_sink_list(&self) -> bool {
        self.kept.iter().any(|key| key == "sink")
    }

    /// Where the file says that its source and each sink are, even if the rest of it is broken.
    pub fn places(&self, call: &Call) -> Option<Vec<Job>> {
        let is_needed = |name: &str| ["extends", "params", "source", "sink"].contains(&name);
        let selection = self.values.get("source")?.as_object()?.keys();
        let selection: Vec<_> =
            selection.filter(|key| !["url", "connection", "recursive"].contains(&key.as_str())).collect();
        let mut document = self.document.clone();
        document.retain(|name, _| is_needed(name));
        if let Some(source) = document.get_mut("source").and_then(|source| source.as_table_like_mut()) {
            selection.iter().for_each(|key| drop(source.remove(key)));
        }
        let mut layers = Layers::of(&self.path, &document.to_string());
        selection.iter().for_each(|key| layers.leave_out(&["source", key.as_str()]));
        self.layers
            .merged()
            .iter()
            .filter(|(name, _)| !is_needed(name))
            .for_each(|(name, _)| layers.leave_out(&[name]));
        Job::branches_of(&self.path, &layers, &call.console.control.overrides, call.settings()).ok()
    }

    /// The parameters whose values the browser does not see in full.
    pub fn secret_params(&self) -> Vec<&str> {
        let params = self.values.get("params").and_then(|params| params.as_object()).into_iter().flatten();
        let is_masked = |value: &serde_json::Value| value.as_str().is_some_and(|text| text.contains(MASK));
        params.filter(|(_, value)| is_masked(value)).map(|(name, _)| name.as_str()).collect()
    }
}

fn stamp(path: &Path) -> String {
    path.metadata().map(|about| format!("{} {}.{}", about.ino(), about.mtime(), about.mtime_nsec())).unwrap_or_default()
}
