//! Changes to a job's files that keep their layout and comments.

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;

use foldhash::HashMap;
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

/// `text` with what a parser drops from `old`: its byte order mark and each line's own ending. A new line gets the
/// usual one.
pub fn with_line_ends_of(old: &str, text: &str) -> String {
    let (mark, old) = old.strip_prefix('\u{feff}').map_or(("", old), |rest| ("\u{feff}", rest));
    let usual = if old.matches("\r\n").count() * 2 > old.matches('\n').count() { "\r\n" } else { "\n" };
    let mut ends = HashMap::<_, VecDeque<_>>::default();
    for (line, whole) in old.lines().zip(old.split_inclusive('\n')) {
        ends.entry(line).or_default().push_back(&whole[line.len()..]);
    }
    let (mut new, mut lines) = (mark.to_owned(), text.lines().peekable());
    while let Some(line) = lines.next() {
        let own = ends.get_mut(line).and_then(VecDeque::pop_front);
        new.extend([line, own.filter(|end| !end.is_empty() || lines.peek().is_none()).unwrap_or(usual)]);
    }
    new
}

/// At once, so that a daemon never reads half of it. The file keeps its line endings.
pub fn replace_file(path: &Path, text: &str) -> std::io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    let path = path.canonicalize()?;
    let old = path.metadata()?;
    let folder = path.parent().unwrap_or(&path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(with_line_ends_of(&std::fs::read_to_string(&path)?, text).as_bytes())?;
    // The daemon may read it through its group. Only root can keep another's ownership, and need not fail over it.
    let _ = std::os::unix::fs::fchown(&file, None, Some(old.gid()));
    let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), None);
    file.as_file().set_permissions(old.permissions())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    std::fs::File::open(folder)?.sync_all()
}
