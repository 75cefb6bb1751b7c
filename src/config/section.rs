//! Takes keys out of a TOML table one at a time, so that one bad key does not hide the next.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{IsTable, Key};
use super::{ConfigError, Problem, Result};
use crate::values::closest;

/// What other tools call our keys and values.
const SYNONYMS: [(&str, &str); 20] = [
    ("path", "url"),
    ("pattern", "match"),
    ("regex", "match"),
    ("glob", "match"),
    ("sep", "delimiter"),
    ("separator", "delimiter"),
    ("charset", "encoding"),
    ("enclosure", "quote"),
    ("skip_rows", "header"),
    ("username", "user"),
    ("cron", "schedule"),
    ("interval", "schedule"),
    ("string", "text"),
    ("varchar", "text"),
    ("long", "int"),
    ("double", "float"),
    ("datetime", "timestamp"),
    ("xlsx", "excel"),
    ("ndjson", "jsonl"),
    ("overwrite", "snapshot"),
];

fn suggest<'a>(word: &str, options: &[&'a str]) -> Option<&'a str> {
    let synonym = SYNONYMS
        .iter()
        .find(|(other, _)| *other == word)
        .and_then(|(_, ours)| options.iter().find(|option| *option == ours));
    synonym.copied().or_else(|| closest(word, options.iter().copied()))
}

/// Puts a suggestion into "unknown variant `x`, expected one of `a`, `b`".
fn with_suggestion(message: &str) -> String {
    let Some((cause, expected)) = message.split_once(", expected ") else { return message.to_owned() };
    let options: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    let similar = cause
        .split('`')
        .nth(1)
        .and_then(|word| suggest(word, &options))
        .map(|similar| format!("did you mean `{similar}`? It takes "));
    let expected = match expected {
        "u64" | "usize" | "a nonzero usize" | "a nonzero u64" => "a whole number, without quotes",
        other => other,
    };
    format!("{}; {}{expected}", cause.replace("variant", "value"), similar.as_deref().unwrap_or("it takes "))
}

/// Without its outer spaces.
fn line_span(text: &str, line: usize) -> Option<Range<usize>> {
    let mut lines = text.split_inclusive('\n');
    let start: usize = lines.by_ref().take(line - 1).map(str::len).sum();
    let own = lines.next()?.trim_end();
    Some(start + own.len() - own.trim_start().len()..start + own.len())
}

#[derive(Clone)]
pub(super) struct ConfigFile {
    pub path: PathBuf,
    pub text: String,
    /// Where its relative paths start.
    pub folder: PathBuf,
}

impl ConfigFile {
    pub fn new(path: &Path, text: &str) -> Self {
        Self { path: path.to_owned(), text: text.to_owned(), folder: folder_of(path) }
    }

    /// The same however the file is reached.
    pub fn full_path(&self) -> PathBuf {
        self.folder.join(self.path.file_name().unwrap_or_default())
    }

    pub fn parse(&self) -> Result<DeTable<'_>> {
        let table = DeTable::parse(&self.text).map_err(|error| {
            let hint = if error.message().contains("escape") {
                "put a regex or a Windows path in 'single quotes'"
            } else {
                "check the line's quotes, brackets and `=`"
            };
            Problem::new(&self.path, &format!("this is not valid TOML: {}; {hint}", error.message()))
                .at(&self.text, error.span().unwrap_or_default())
        })?;
        Ok(table.into_inner())
    }
}

/// A file being checked, with its templates. Spans count on from one file into the next, so each tells its file.
pub(super) struct Document {
    files: Vec<ConfigFile>,
    problems: RefCell<Vec<Problem>>,
    /// Every key that was asked for, and every one that was not, each with its table.
    known: RefCell<Vec<(String, String)>>,
    unknown: RefCell<Vec<(String, Spanned<String>)>>,
}

/// The table of `[key]`, or those of `[[key]]`.
pub fn tables_of(value: &toml::Value) -> impl Iterator<Item = &toml::Table> {
    value.as_array().into_iter().flatten().chain([value]).filter_map(toml::Value::as_table)
}

pub fn read_text(path: &Path) -> Result<String> {
    let text =
        std::fs::read_to_string(path).map_err(|error| Problem::new(path, &format!("cannot be read: {error}")))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(&text).to_owned())
}

/// The same folder however it is reached, since its path is part of each local file's URL.
pub fn folder_of(path: &Path) -> PathBuf {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    // Kubernetes keeps each version of a volume in a new folder `..TIME`, behind the link `..data`, and links to
    // its entries from the top. Only the path from the top lasts.
    let is_version = |folder: &&Path| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".."))
            && folder.with_file_name("..data").is_symlink()
    };
    let from_top = |version: &Path| Some(version.parent()?.iter().chain(real.strip_prefix(version).ok()?).collect());
    real.ancestors().find(is_version).and_then(from_top).unwrap_or_else(|| real.clone())
}

fn shifted(table: DeTable, by: usize) -> DeTable {
    fn shift<T>(spanned: Spanned<T>, by: usize) -> Spanned<T> {
        Spanned::new(spanned.span().start + by..spanned.span().end + by, spanned.into_inner())
    }
    fn shift_value(mut value: Spanned<DeValue>, by: usize) -> Spanned<DeValue> {
        match value.get_mut() {
            DeValue::Table(table) => *table = shifted(std::mem::take(table), by),
            DeValue::Array(list) => *list = list.iter().map(|item| shift_value(item.clone(), by)).collect(),
            _ => {}
        }
        shift(value, by)
    }
    table.into_iter().map(|(key, value)| (shift(key, by), shift_value(value, by))).collect()
}

impl Document {
    pub fn new(path: &Path, text: &str) -> Self {
        Self::of(vec![ConfigFile::new(path, text)])
    }

    pub fn of(files: Vec<ConfigFile>) -> Self {
        Self { files, problems: RefCell::default(), known: RefCell::default(), unknown: RefCell::default() }
    }

    /// The file that is being checked. A key's relative path starts at [`Section::folder`], which may be another.
    pub fn own(&self) -> &ConfigFile {
        &self.files[0]
    }

    /// Of a file without templates.
    pub fn root(&self) -> Result<Section<'_>> {
        Ok(self.section(self.own().parse()?))
    }

    pub fn section<'a>(&'a self, table: DeTable<'a>) -> Section<'a> {
        Section { document: self, name: String::new(), span: None, table, asked: Vec::new() }
    }

    /// Each file, and where its spans start.
    fn starts(&self) -> impl Iterator<Item = (&ConfigFile, usize)> {
        self.files.iter().scan(0, |next, file| Some((file, std::mem::replace(next, *next + file.text.len() + 1))))
    }

    /// One for each file. That of a file that is not TOML is empty.
    pub fn tables(&self) -> Vec<DeTable<'_>> {
        self.starts().map(|(file, start)| shifted(file.parse().unwrap_or_default(), start)).collect()
    }

    /// The file that a span is in, and its place there.
    fn locate(&self, span: Range<usize>) -> (&ConfigFile, Range<usize>) {
        let (file, start) = self.starts().filter(|(_, start)| *start <= span.start).last().unwrap_or((self.own(), 0));
        (file, span.start - start..span.end - start)
    }

    /// `None` for a place in the job's own file.
    pub fn template_at(&self, place: usize) -> Option<&Path> {
        (place > self.own().text.len()).then(|| &*self.locate(place..place).0.path)
    }

    fn complain(&self, span: Option<Range<usize>>, message: &str) {
        let located = span.map(|span| self.locate(span));
        let problem = located.map(|(file, span)| Problem::new(&file.path, message).at(&file.text, span));
        self.problems.borrow_mut().push(problem.unwrap_or_else(|| Problem::new(&self.own().path, message)));
    }

    pub fn has_problems(&self) -> bool {
        !self.problems.borrow().is_empty()
    }

    /// Call this once every section has been dropped.
    pub fn finish<T>(&self, value: Option<T>) -> Result<T> {
        let known = self.known.borrow();
        for (table, key) in self.unknown.take() {
            let word = key.get_ref().as_str();
            let here: Vec<_> = known.iter().filter(|(other, _)| *other == table).map(|(_, key)| key.as_str()).collect();
            let fix = match (known.iter().find(|(_, known)| *known == word), suggest(word, &here)) {
                (Some((home, _)), _) if home.is_empty() => {
                    "it belongs at the top of the file, above the first table".to_owned()
                }
                (Some((home, _)), _) if !table.starts_with("columns.") => format!("it belongs in [{home}]"),
                (_, Some(similar)) => format!("did you mean `{similar}`?"),
                _ => format!("the keys here are {}", here.join(", ")),
            };
            let place = if table.is_empty() { String::new() } else { format!(" in [{table}]") };
            let (file, span) = self.locate(key.span());
            let problem = Problem::new(&file.path, &format!("unknown key `{word}`{place}; {fix}"));
            self.problems.borrow_mut().push(problem.at_unknown_key(&file.text, span));
        }
        let mut problems = self.problems.take();
        let layer = |problem: &Problem| self.files.iter().position(|file| file.path == problem.file).unwrap_or(0);
        problems.sort_by_key(|problem| (layer(problem), problem.line.unwrap_or(usize::MAX)));
        // A job is read once for each of its sinks.
        let mut seen = foldhash::HashSet::default();
        problems.retain(|problem| seen.insert(problem.to_string()));
        value.filter(|_| problems.is_empty()).ok_or(ConfigError { problems })
    }
}

/// A table. Keys that nobody has asked for when it is dropped are unknown.
pub(super) struct Section<'a> {
    pub document: &'a Document,
    pub name: String,
    span: Option<Range<usize>>,
    table: DeTable<'a>,
    asked: Vec<String>,
}

impl<'a> Section<'a> {
    pub fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    /// Whether the file has this table, even if it is empty.
    pub fn is_present(&self) -> bool {
        self.span.is_some()
    }

    /// A look at a key's text, which does not count as reading it.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.table.get(key)?.get_ref().as_str()
    }

    /// Where a relative path in the key starts: at the file that has it.
    pub fn folder(&self, key: &str) -> &'a Path {
        &self.document.locate(self.table.get(key).map(Spanned::span).unwrap_or_default()).0.folder
    }

    /// A look at the path in a key.
    pub fn path(&self, key: &str) -> Option<PathBuf> {
        Some(self.folder(key).join(self.text(key)?))
    }

    /// The template that the key comes from, if it is inherited.
    pub fn template_of(&self, key: &str) -> Option<&'a Path> {
        self.document.template_at(self.table.get(key)?.span().start)
    }

    /// A look at the digits of a number with a fraction, of which a float would keep only some.
    pub fn digits(&self, key: &str) -> Option<&str> {
        Some(self.table.get(key)?.get_ref().as_float()?.as_str())
    }

    pub fn keys(&self) -> Vec<String> {
        self.table.keys().map(|key| key.get_ref().to_string()).collect()
    }

    pub fn is_table(&self, key: &str) -> bool {
        self.table.get(key).is_some_and(|value| value.get_ref().is_table())
    }

    /// The table without its layout and comments, and without these keys.
    pub fn content(&self, without: &[String]) -> String {
        let value =
            |value: &Spanned<DeValue<'a>>| serde::Deserialize::deserialize(value.clone().into_deserializer()).ok();
        let entries = self.table.iter().filter(|(key, _)| !without.iter().any(|other| other == key.get_ref()));
        entries
            .map(|(key, found)| {
                format!(
                    "{}={};",
                    key.get_ref(),
                    value(found).map_or(String::new(), |value: toml::Value| value.to_string())
                )
            })
            .collect()
    }

    /// Points at the key's value, or at the table if it lacks the key.
    pub fn complain(&self, key: &str, message: &str) {
        self.document.complain(self.table.get(key).map(Spanned::span).or(self.span.clone()), message);
    }

    /// Points at a line of a long string, counted from 1.
    pub fn complain_in_text(&self, key: &str, line: usize, message: &str) {
        let span = self.table.get(key).map(Spanned::span).unwrap_or_default();
        let (file, place) = self.document.locate(span.clone());
        let raw = &file.text[place];
        // TOML drops a line break that follows the opening quotes.
        let skipped = usize::from(raw.get(3..).is_some_and(|text| text.starts_with(['\r', '\n'])));
        match line_span(raw, line + skipped).filter(|_| raw.contains('\n')) {
            Some(inner) => self.document.complain(Some(span.start + inner.start..span.start + inner.end), message),
            None => self.complain(key, &format!("line {line} of `{key}`: {message}")),
        }
    }

    /// Points at a line of another file that the table names.
    pub fn complain_in_file(&self, path: &Path, text: &str, line: usize, message: &str) {
        let problem = Problem::new(path, message).at(text, line_span(text, line).unwrap_or_default());
        self.document.problems.borrow_mut().push(problem);
    }

    pub fn get<T: DeserializeOwned>(&mut self, key: Key<T>) -> Option<T> {
        self.parse(key, Ok)
    }

    /// `check` fails with the cause and, after `; `, a fix. An absent key gives its declared default, if it has one.
    pub fn parse<Shape, Raw: DeserializeOwned, T>(
        &mut self,
        key: Key<Shape>,
        check: impl FnOnce(Raw) -> std::result::Result<T, String>,
    ) -> Option<T> {
        self.document.known.borrow_mut().push((self.name.clone(), key.name()));
        match key.default().filter(|_| !self.has(&key.name())) {
            Some(default) => {
                let value = default.parse::<toml::Value>().ok().and_then(|value| check(value.try_into().ok()?).ok());
                debug_assert!(value.is_some(), "`{}` refuses its own default", key.name());
                value
            }
            None => self.parse_any(&key.name(), check),
        }
    }

    /// For a key that may have a relative path: `check` also gets the folder at which that starts.
    pub fn parse_path<Shape, Raw: DeserializeOwned, T>(
        &mut self,
        key: Key<Shape>,
        check: impl FnOnce(Raw, &Path) -> std::result::Result<T, String>,
    ) -> Option<T> {
        let folder = self.folder(&key.name());
        self.parse(key, |raw| check(raw, folder))
    }

    /// For a key whose name the user chooses.
    pub fn parse_any<Raw: DeserializeOwned, T>(
        &mut self,
        key: &str,
        check: impl FnOnce(Raw) -> std::result::Result<T, String>,
    ) -> Option<T> {
        self.asked.push(key.to_owned());
        let raw = Raw::deserialize(self.table.get(key)?.clone().into_deserializer())
            .map_err(|error| error.message().to_owned());
        raw.and_then(check)
            .inspect_err(|message| self.complain(key, &format!("`{key}`: {}", with_suggestion(message))))
            .ok()
    }

    /// Empty if the file has no such table.
    pub fn section(&mut self, key: Key<impl IsTable>) -> Section<'a> {
        self.document.known.borrow_mut().push((self.name.clone(), key.name()));
        self.any_section(&key.name())
    }

    /// Those of `[[key]]`, or the one of `[key]`.
    pub fn sections(&mut self, key: Key<impl IsTable>) -> Vec<Section<'a>> {
        let name = key.name();
        let items = self.table.get(&*name).and_then(|value| value.get_ref().as_array());
        let Some(items) = items.filter(|items| items.first().is_some_and(|first| first.get_ref().is_table())) else {
            return vec![self.section(key)];
        };
        let section = |item: &Spanned<DeValue<'a>>| {
            let mut section = self.absent_section(&name);
            (section.span, section.table) = (Some(item.span()), item.get_ref().as_table().cloned().unwrap_or_default());
            section
        };
        let sections = items.iter().map(section).collect();
        self.asked.push(name);
        sections
    }

    /// Leaves its keys to another reading of the file.
    pub fn pass_over(mut self) {
        self.asked = self.keys();
    }

    /// One in which every key has its default.
    pub fn absent_section(&self, name: &str) -> Section<'a> {
        Section { document: self.document, name: name.into(), span: None, table: DeTable::default(), asked: Vec::new() }
    }

    pub fn any_section(&mut self, key: &str) -> Section<'a> {
        self.asked.push(key.to_owned());
        let name = if self.name.is_empty() { key.to_owned() } else { format!("{}.{key}", self.name) };
        let found = self.table.get(key);
        let table = found.and_then(|value| value.get_ref().as_table()).cloned();
        if found.is_some() && table.is_none() {
            self.complain(
                key,
                &format!("`{key}` must be a table; write [{name}] on a line of its own, with its keys below"),
            );
        }
        Section {
            document: self.document,
            name,
            span: found.map(Spanned::span),
            table: table.unwrap_or_default(),
            asked: Vec::new(),
        }
    }
}

impl Drop for Section<'_> {
    fn drop(&mut self) {
        let unknown = self.table.keys().filter(|key| !self.asked.iter().any(|asked| asked == key.get_ref()));
        self.document
            .unknown
            .borrow_mut()
            .extend(unknown.map(|key| (self.name.clone(), Spanned::new(key.span(), key.get_ref().to_string()))));
    }
}
