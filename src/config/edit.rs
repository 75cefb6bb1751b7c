//! Changes to a job's files that keep their layout and comments.

use std::io::Write;
use std::path::Path;

use toml_edit::{DocumentMut, Item, Table, Value};

use super::section::read_text;
use super::{Job, Problem, Result};

/// Puts `recipe` in place of the one that `job` was read with, unless that has changed since.
pub fn save_recipe(job: &Job, recipe: &str) -> Result<()> {
    if let Some(template) = job.transform.as_ref().and_then(|own| own.template.as_ref()) {
        let message = "the recipe comes from this template, which other jobs may share; copy your steps in by hand";
        return Err(Problem::new(template, message).into());
    }
    let (before, file) = job.transform.as_ref().map_or(("", None), |own| (own.text.as_str(), own.file.as_deref()));
    let path = file.unwrap_or(&job.path);
    let problem = |message: &str| Problem::new(path, message);
    let text = read_text(path)?;
    let (found, edited) = match file {
        Some(_) => (text, recipe.to_owned()),
        None => with_recipe(&text, recipe).map_err(|error| problem(&format!("is no longer valid TOML: {error}")))?,
    };
    if found != before {
        return Err(problem("its recipe has been changed meanwhile; copy your steps in by hand").into());
    }
    replace_file(path, &edited).map_err(|error| problem(&format!("cannot be written: {error}")).into())
}

/// The recipe that the job had, and the job with the new one.
fn with_recipe(job: &str, recipe: &str) -> std::result::Result<(String, String), String> {
    let mut document: DocumentMut = job.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned())?;
    let table = document.entry("transform").or_insert(Item::Table(Table::new()));
    let table = table.as_table_like_mut().ok_or("`transform` is no table")?;
    let mut value = recipe_value(recipe);
    let old = table.entry("recipe").or_insert(Item::None);
    old.as_value().into_iter().for_each(|old| *value.decor_mut() = old.decor().clone());
    let old = std::mem::replace(old, value.into()).as_str().unwrap_or_default().to_owned();
    Ok((old, document.to_string()))
}

/// Between these quotes a backslash is itself, as a regex needs.
pub fn recipe_value(recipe: &str) -> Value {
    let literal = format!("'''\n{recipe}'''").parse::<Value>().ok().filter(|value| value.as_str() == Some(recipe));
    literal.unwrap_or_else(|| recipe.into())
}

/// At once, so that a daemon never reads half of it.
pub fn replace_file(path: &Path, text: &str) -> std::io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    let path = path.canonicalize()?;
    let old = path.metadata()?;
    let folder = path.parent().unwrap_or(&path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    // The daemon may read it through its group. Only root can keep another's ownership, and need not fail over it.
    let _ = std::os::unix::fs::fchown(&file, None, Some(old.gid()));
    let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), None);
    file.as_file().set_permissions(old.permissions())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    std::fs::File::open(folder)?.sync_all()
}
