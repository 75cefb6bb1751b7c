//! A job's `[transform]`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use xxhash_rust::xxh3::xxh3_64;

use super::keys::table;
use super::section::{Section, read_text};
use super::tables::RemoteTables;
use super::{Overrides, Settings, shapes};
use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::{Library, Problem, Recipe, scripts};
use crate::select::{Params, Template};
use crate::sync::lock;

table! {
    /// A job has at most one of these keys.
    TransformKeys "`[transform]`" {
        /// Directives, one on each line.
        RECIPE: String = Optional,
        /// A file that holds the recipe.
        RECIPE_FILE: shapes::Path = Optional,
    }
}

#[derive(Clone)]
pub struct Transform {
    /// As it was written.
    pub text: String,
    /// Where it was written, if not in the job file.
    pub file: Option<PathBuf>,
    /// The template that it is inherited from.
    pub template: Option<PathBuf>,
    /// With the date of the day on which the job was read.
    pub recipe: Arc<Recipe>,
    pub library: Library,
    /// A line each, so that a problem keeps its line.
    lines: Vec<Template>,
    timezone: TimeZone,
    /// The last recipe for a date, with its text.
    last: Arc<Mutex<(String, Arc<Recipe>)>>,
}

impl Transform {
    /// The recipe for files of this date.
    pub fn at(&self, time: Timestamp) -> Result<Arc<Recipe>, Diagnostic> {
        if !self.lines.iter().any(Template::is_dated) {
            return Ok(self.recipe.clone());
        }
        let text = render(&self.lines, time, &self.timezone);
        let mut last = lock(&self.last);
        if last.0 != text {
            let explain = |problems: Vec<Problem>| {
                let each = problems.iter().map(|problem| format!("line {}: {}", problem.line, problem.message));
                Diagnostic::new(Code::Config, Vec::from_iter(each).join(", "))
                    .within(format!("the recipe for the date {time:.0}"))
            };
            let recipe = Recipe::compile(&text, &self.library).map_err(explain)?;
            *last = (text, Arc::new(recipe));
        }
        Ok(last.1.clone())
    }

    pub(super) fn files(&self) -> Vec<PathBuf> {
        self.file.iter().chain(&self.recipe.files).cloned().collect()
    }

    /// Changes with the recipe, its parameters, its tables and its scripts.
    pub(super) fn fingerprint(&self) -> String {
        let content = |path| format!("{:x}", xxh3_64(&std::fs::read(path).unwrap_or_default()));
        let versions = self.library.tables.values().flatten().map(|table| table.version.clone());
        self.lines.iter().map(Template::outline).chain(self.recipe.files.iter().map(content)).chain(versions).collect()
    }
}

impl std::fmt::Debug for Transform {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.recipe.fmt(f)
    }
}

fn render(lines: &[Template], time: Timestamp, zone: &TimeZone) -> String {
    let time = time.to_zoned_datetime(zone.clone());
    lines.iter().map(|line| line.render(&time, "")).collect()
}

/// `${a_${b}}` names the parameter whose name ends in the value of `b`.
fn without_nesting(line: &str, params: &Params) -> String {
    let mut line = line.to_owned();
    let is_open = |before: &str| before.rfind("${").is_some_and(|start| !before[start..].contains('}'));
    for start in line.clone().rmatch_indices("${").map(|(start, _)| start) {
        let name = line[start + 2..].split_once('}').map(|(name, _)| name).filter(|_| is_open(&line[..start]));
        if let Some((length, value)) = name.and_then(|name| Some((name.len(), params.get(name)?))) {
            line.replace_range(start..start + length + 3, value);
        }
    }
    line
}

/// `None` if the job has no recipe.
pub(super) fn read(
    section: &mut Section,
    params: &Params,
    timezone: &TimeZone,
    settings: &Settings,
    (overrides, tables): (&Overrides, &RemoteTables),
) -> Option<Transform> {
    let key = if section.has("recipe_file") { "recipe_file" } else { "recipe" };
    let (folder, template) = (section.folder(key).to_owned(), section.template_of(key).map(PathBuf::from));
    let inline: Option<String> = section.get(TransformKeys::RECIPE);
    let from_file = section.parse(TransformKeys::RECIPE_FILE, |path: PathBuf| {
        let text = read_text(&folder.join(&path));
        let cause = |error: super::ConfigError| error.problems.iter().map(ToString::to_string).collect::<String>();
        Ok((folder.join(path), text.map_err(cause)?))
    });
    if inline.is_some() && from_file.is_some() {
        section.complain("recipe_file", "the job has both `recipe` and `recipe_file`; keep one");
    }
    let (file, text) = from_file.map_or((None, inline), |(file, text)| (Some(file), Some(text)));
    let text = overrides.recipe.clone().or(text)?;
    let complain = |Problem { line, message }: Problem| match &file {
        _ if overrides.recipe.is_some() => section.complain_in_file("recipe".as_ref(), &text, line, &message),
        Some(file) => section.complain_in_file(file, &text, line, &message),
        None => section.complain_in_text("recipe", line, &message),
    };

    let parse_line = |(index, line): (usize, &str)| {
        let is_comment =
            ["//", "--", "# "].iter().any(|mark| line.trim_start().starts_with(mark)) && !line.contains("*/");
        let parsed = Template::parse(&without_nesting(if is_comment { "\n" } else { line }, params), params, false);
        let blank = || Template::parse("\n", params, false).unwrap_or_default();
        parsed.map_err(|message| complain(Problem { line: index + 1, message })).unwrap_or_else(|()| blank())
    };
    let lines: Vec<_> = text.split_inclusive('\n').enumerate().map(parse_line).collect();
    let scripts = scripts::load(settings.folder.as_ref().unwrap_or(&section.document.own().folder));
    let tables = tables.keys().map(|name| (name.clone(), overrides.tables.get(name).cloned())).collect();
    let library = Library { scripts, folder, gate: overrides.gate.clone(), tables };
    let rendered = render(&lines, Timestamp::now(), timezone);
    let recipe = Recipe::compile(&rendered, &library).map_err(|problems| problems.into_iter().for_each(complain));
    let recipe = Arc::new(recipe.ok()?);
    let last = Arc::new(Mutex::new((rendered, recipe.clone())));
    Some(Transform { text, file, template, recipe, library, lines, timezone: timezone.clone(), last })
}
