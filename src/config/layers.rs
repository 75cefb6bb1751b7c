//! A job file on top of the templates that it extends.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::Value as Schema;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_edit::{ArrayOfTables, DocumentMut, Item};

use super::keys::{key_of, table_form};
use super::reference::JOB_SCHEMA;
use super::section::{ConfigFile, Document, Section, read_text};
use super::settings::is_template;
use super::{ConfigError, Problem, Result};

const MOST_TEMPLATES: usize = 8;

#[derive(Clone, Default)]
pub struct Layers {
    /// The job's own file, and then each that the one before extends.
    files: Vec<ConfigFile>,
    /// Has the one that cannot be read too.
    templates: Vec<PathBuf>,
    /// Why the chain ends early.
    fault: Option<ConfigError>,
    /// Keys that are not inherited, each as its path from the top.
    left_out: Vec<Vec<String>>,
}

impl Layers {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::of(path, &read_text(path)?))
    }

    /// Reads as far as the chain is whole. [`Self::check`] says whether that is to its end.
    pub fn of(path: &Path, text: &str) -> Self {
        let mut layers = Self { left_out: vec![vec!["name".into()]], ..Self::default() };
        let mut next = Some(ConfigFile::new(path, text));
        while let Some(file) = next {
            let template = layers.template_of(&file);
            next = template.inspect_err(|fault| layers.fault = Some(fault.clone())).ok().flatten();
            layers.files.push(file);
        }
        layers
    }

    fn template_of(&mut self, file: &ConfigFile) -> Result<Option<ConfigFile>> {
        let table = file.parse()?;
        let Some(value) = table.get("extends") else { return Ok(None) };
        let refuse = |message: &str| Problem::new(&file.path, message).at(&file.text, value.span());
        let name = value.get_ref().as_str().filter(|name| is_template(Path::new(name))).ok_or_else(|| {
            refuse("`extends` takes one template; give a file whose name starts with `_` and ends in `.toml`")
        })?;
        let mut template = ConfigFile::new(&file.path.with_file_name(name), "");
        if self.templates.contains(&template.full_path()) {
            return Err(refuse(&format!("{name} extends itself through this line; remove one `extends`")).into());
        } else if self.templates.len() == MOST_TEMPLATES {
            let message = format!("a job can have a chain of up to {MOST_TEMPLATES} templates; join some of them");
            return Err(refuse(&message).into());
        }
        self.templates.push(template.full_path());
        template.text = read_text(&template.path).map_err(|error| {
            let cause: String = error.problems.into_iter().map(|problem| problem.cause).collect();
            refuse(&format!("the template {name} {cause}; a relative path starts at this file's folder"))
        })?;
        Ok(Some(template))
    }

    pub fn check(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)
    }

    /// Their full paths, the nearest first.
    pub fn templates(&self) -> &[PathBuf] {
        &self.templates
    }

    /// The text of the template that a problem names.
    pub fn template_text(&self, path: &Path) -> Option<&str> {
        self.files.iter().skip(1).find(|file| file.path == path).map(|file| &*file.text)
    }

    /// Each file by itself, without those that are not TOML.
    pub fn tables(&self) -> impl Iterator<Item = toml::Table> {
        self.files.iter().filter_map(|file| file.text.parse().ok())
    }

    /// Goes on as if no template had this key.
    pub fn leave_out(&mut self, key: &[impl ToString]) {
        self.left_out.push(key.iter().map(ToString::to_string).collect());
    }

    /// What the job would have if its own file had nothing but `extends`.
    pub fn inherited(&self) -> Self {
        let mut layers = self.clone();
        layers.files.iter_mut().take(1).for_each(|own| own.text.clear());
        layers
    }

    /// Lets `read` go through the merged keys as often as it needs, and fails with every problem that it finds.
    pub(super) fn parse<T>(&self, read: impl for<'a> FnOnce(&dyn Fn() -> Section<'a>) -> Option<T>) -> Result<T> {
        let document = Document::of(self.files.clone());
        let parsed = self.check().and_then(|()| document.finish(read(&|| document.section(self.merge(&document)))));
        parsed.map_err(|mut error| {
            for problem in error.problems.iter_mut().filter(|problem| self.template_text(&problem.file).is_some()) {
                problem.jobs.push(document.own().path.clone());
            }
            error
        })
    }

    /// A look at the merged keys, which reports no problems.
    pub(super) fn look<T>(&self, read: impl FnOnce(Section) -> Option<T>) -> Option<T> {
        let document = Document::of(self.files.clone());
        self.check().ok().and_then(|()| read(document.section(self.merge(&document))))
    }

    /// The file that a key such as `read.schema` names.
    pub fn path_in(&self, table: &str, key: &str) -> Option<PathBuf> {
        self.look(|mut root| root.any_section(table).path(key))
    }

    fn merge<'a>(&self, document: &'a Document) -> DeTable<'a> {
        let mut merged = DeTable::default();
        for (index, table) in document.tables().into_iter().enumerate().rev() {
            if index == 0 {
                self.left_out.iter().for_each(|key| remove(&mut merged, key));
            }
            // `recipe` and `recipe_file` are two ways to write one setting.
            if table.get("transform").and_then(|own| own.get_ref().as_table()).is_some_and(|own| !own.is_empty()) {
                remove(&mut merged, &["transform".into(), "recipe".into()]);
                remove(&mut merged, &["transform".into(), "recipe_file".into()]);
            }
            // Making the schema takes a good part of a short run, and a job without a template needs none.
            if merged.is_empty() { merged = table } else { overlay(&mut merged, table, &JOB_SCHEMA) }
        }
        merged
    }

    /// The job as one file. A comment names the template of each inherited key.
    pub fn merged(&self) -> DocumentMut {
        let document = Document::of(self.files.clone());
        let mut merged = self.merge(&document);
        remove(&mut merged, &["extends".into()]);
        let plain = |value: &Spanned<DeValue>| {
            let text = toml::Value::deserialize(value.clone().into_deserializer()).ok()?.to_string();
            let mut plain: toml_edit::Value = text.parse().ok()?;
            let files: indexmap::IndexSet<_> =
                leaves(value).into_iter().map(|leaf| document.template_at(leaf)).collect();
            let names: Vec<_> = files.iter().flatten().filter_map(|file| file.file_name()?.to_str()).collect();
            if !names.is_empty() {
                let how = if files.contains(&None) { "partly from" } else { "from" };
                plain.decor_mut().set_suffix(format!(" # {how} {}", names.join(", ").escape_debug()));
            }
            Some(Item::Value(plain))
        };
        let section = |value: &Spanned<DeValue>| {
            let entries = value.get_ref().as_table()?.iter();
            Some(toml_edit::Table::from_iter(
                entries.filter_map(|(key, value)| Some((&**key.get_ref(), plain(value)?))),
            ))
        };
        let item = |value: &Spanned<DeValue>| {
            let list = value.get_ref().as_array().filter(|list| !list.is_empty());
            let sections = list.and_then(|list| list.iter().map(section).collect::<Option<ArrayOfTables>>());
            section(value).map(Item::Table).or(sections.map(Item::ArrayOfTables)).or_else(|| plain(value))
        };
        toml_edit::Table::from_iter(merged.iter().filter_map(|(key, value)| Some((&**key.get_ref(), item(value)?))))
            .into()
    }
}

/// Where the values in a table start.
fn leaves(value: &Spanned<DeValue>) -> Vec<usize> {
    value.get_ref().as_table().map_or(vec![value.span().start], |table| table.values().flat_map(leaves).collect())
}

fn remove(table: &mut DeTable, key: &[String]) {
    match key {
        [last] => *table = std::mem::take(table).into_iter().filter(|(own, _)| own.get_ref() != last).collect(),
        [first, rest @ ..] => {
            if let Some(DeValue::Table(inner)) = table.get_mut(first.as_str()).map(Spanned::get_mut) {
                remove(inner, rest);
            }
        }
        [] => {}
    }
}

/// Only the tables of `schema` merge. One that spells a single value, as `{ env = "NAME" }` does, is replaced.
/// A key keeps the place that it has `below`.
fn overlay<'a>(below: &mut DeTable<'a>, above: DeTable<'a>, schema: &Schema) {
    for (key, mut value) in above {
        let form = key_of(schema, key.get_ref()).and_then(table_form);
        if let (Some(form), Some(old), DeValue::Table(own)) = (form, below.get(&**key.get_ref()), value.get_mut()) {
            let mut merged = old.get_ref().as_table().cloned().unwrap_or_default();
            // A column's `"date"` is short for `{ type = "date" }`.
            if old.get_ref().is_str() && form["properties"].get("type").is_some() {
                merged.insert(Spanned::new(old.span(), "type".into()), old.clone());
            }
            overlay(&mut merged, std::mem::take(own), form);
            *own = merged;
        }
        below.insert(key, value);
    }
}
