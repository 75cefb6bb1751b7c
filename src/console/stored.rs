//! A job's file as it is on disk, which a draft starts from.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use axum::http::StatusCode;
use toml_edit::DocumentMut;
use xxhash_rust::xxh3::xxh3_64;

use super::call::{Call, no_such_job};
use super::failure::{Failure, Result};
use super::mask::mask;
use super::values::{self, Values};
use crate::config::{Job, read_text};

#[derive(Default)]
pub(super) struct Stored {
    pub path: PathBuf,
    pub document: DocumentMut,
    /// As the browser sees them, with the text of a recipe file as `transform.recipe`.
    pub values: Values,
    /// The keys that the browser does not see.
    pub kept: Vec<String>,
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
        let document: DocumentMut = read_text(&path)?.parse().map_err(|error: toml_edit::TomlError| {
            let message = format!("{} is not valid TOML: {}", path.display(), error.message());
            Failure::new(StatusCode::UNPROCESSABLE_ENTITY, message).advise("mend it in an editor")
        })?;
        if document.get("sink").is_some_and(|sink| sink.is_array_of_tables() || sink.is_array())
            || call.find(name).is_some_and(|job| job.branch.is_some())
        {
            return Err(Failure::refused("the forms have room for one sink, and this job has a list of them")
                .advise(format!("edit {} itself", path.display())));
        }
        let masked = mask(&document);
        let (mut values, kept) = values::read(&masked);
        let recipe_file = document.get("transform").and_then(|table| table.get("recipe_file")?.as_str());
        let recipe_file = recipe_file.map(|file| path.with_file_name("").join(file));
        if let Some(file) = &recipe_file {
            stamps += &stamp(file);
            values::set(&mut values, "transform", "recipe", read_text(file)?);
        }
        // A hash of the secrets would let them be guessed. An edit of one still changes the stamp.
        let revision = format!("{:016x}", xxh3_64(format!("{stamps}{masked}{values:?}").as_bytes()));
        Ok(Self { path, document, values, kept, recipe_file, revision: Some(revision) })
    }

    /// Where the file says that its source and sink are, even if the rest of it is broken.
    pub fn places(&self, call: &Call) -> Option<Job> {
        let mut document = self.document.clone();
        document.retain(|name, _| ["params", "source", "sink"].contains(&name));
        let source = document.get_mut("source")?.as_table_like_mut()?;
        let selection = self.values.get("source")?.as_object()?.keys();
        for key in selection.filter(|key| !["url", "connection", "recursive"].contains(&key.as_str())) {
            source.remove(key);
        }
        Job::parse(&self.path, &document.to_string(), &call.console.control.overrides, call.settings()).ok()
    }

    /// The parameters whose values the browser does not see in full.
    pub fn secret_params(&self) -> Vec<&str> {
        let params = self.values.get("params").and_then(|params| params.as_object()).into_iter().flatten();
        let is_masked = |value: &serde_json::Value| value.as_str().is_some_and(|text| text.contains(super::mask::MASK));
        params.filter(|(_, value)| is_masked(value)).map(|(name, _)| name.as_str()).collect()
    }
}

fn stamp(path: &Path) -> String {
    path.metadata().map(|about| format!("{} {}.{}", about.ino(), about.mtime(), about.mtime_nsec())).unwrap_or_default()
}
