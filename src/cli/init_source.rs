//! Which of a folder's files the job of `init` takes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use toml::{Table, Value};

use super::args::{Bare, Init};
use super::jobs::{bare_tables, split_target};
use super::{App, Failure, Result};
use crate::context::Context;
use crate::decode::{Format, without_packing};
use crate::explore::{self, Files, is_data_file, same_shape, selection_of};
use crate::schema::name_key;
use crate::select::{Candidate, Window};
use crate::store::{Location, file_name, join};
use crate::values::counted;

/// With more first words than this, the words are taken for values, such as the names of shops.
const MOST_FAMILIES: usize = 8;
/// How far back the dates that the user has written are looked for, within the limit of a window.
const MOST_TIMES: i32 = 99_000;

/// `[source]` and `[read]`.
pub(super) type Tables = (Table, Table);

pub(super) struct Source {
    pub tables: Tables,
    pub bytes: u64,
    /// What the job leaves out, or may get wrong.
    pub comments: Vec<String>,
}

/// The part of the path that `match` sees.
fn name(file: &Candidate) -> &str {
    &file.path[file.folder_length..]
}

impl App {
    pub(super) fn find_source(&self, Init { url, bare, like, .. }: &Init) -> Result<Source> {
        if let Some(source) = self.source_without_folders(url, bare)? {
            return Ok(source);
        }
        let dated_at = url.find("${date").map(|at| url[..at].rfind('/').map_or(0, |slash| slash + 1));
        let (fixed, dated) = url.split_at(dated_at.unwrap_or(url.len()));
        let fixed = if fixed.is_empty() { "." } else { fixed };
        let (mut tables, like) = (bare_tables(fixed, bare, false)?, split_target(fixed)?.1.or(like.clone()));
        let undated = tables.clone();
        extend_url(&mut tables.0, dated);
        let loaded = self.bare_job(&tables)?;
        let (select, context) = (&loaded.job.select, self.context(loaded.settings.clone()));
        let is_data = |file: &Candidate| undated.1.contains_key("format") || is_data_file(&file.path);

        let mut comments = Vec::new();
        let mut files = self.files_in(undated.clone(), select.has_subfolders(), &context)?;
        if !select.has_subfolders() && !tables.0.contains_key("recursive") && split_target(fixed)?.1.is_none() {
            if !files.iter().any(is_data) {
                files = self.files_in(undated.clone(), true, &context)?;
                comments.push("The folder has its data files only in subfolders.".to_owned());
            } else if let Some(first) = explore::subfolders(&loaded.job, &context)?.iter().min() {
                comments.push(format!("Subfolders such as {first} are left out; --source recursive=true takes them."));
            }
        }
        let (listed, now) = (files.len(), Timestamp::now());
        if select.is_dated() || select.pattern.is_some() {
            let mut select = select.clone();
            select.recursive |= dated.is_empty();
            let last = Window::last(MOST_TIMES, now, &select);
            let recognise = select.recogniser(Window { from: last.from.max(select.start.unwrap_or_default()), ..last });
            let dated = |file: Candidate| Some(Candidate { entry: file.entry, ..recognise(&file.path)? });
            files = files.into_iter().filter_map(dated).collect();
        }
        files.retain(|file| is_data(file) && like.as_ref().is_none_or(|like| same_shape(like, name(file))));
        if files.is_empty() || like.as_ref().is_some_and(|like| files.iter().all(|file| name(file) != like)) {
            let (listed, like) = (counted(listed, "file"), like.map(|like| format!(" {like}")).unwrap_or_default());
            let advice = "for other extensions pass --read format=csv";
            return Err(Failure::Failed(format!("found no data file{like} among the {listed} at {url}; {advice}")));
        }

        if !tables.0.contains_key("match") {
            files = self.largest_family(files, &undated, &context, &mut comments);
        }
        let mut start = files.iter().filter_map(|file| file.date).min().map(|time| select.label(time)[..10].to_owned());
        let mut recursive = files.iter().any(|file| name(file).contains('/'));
        if !tables.0.contains_key("match") {
            let today = (!select.is_dated()).then(|| now.to_zoned_datetime(select.timezone.clone()).date());
            let found = selection_of(&files.iter().map(name).collect::<Vec<_>>(), today);
            extend_url(&mut tables.0, &found.folder);
            tables.0.insert("match".into(), found.pattern.into());
            (start, recursive) = (start.or(found.start.map(|date| date.to_string())), found.recursive);
            let identity = "The names end in several ways, and all load. If some are corrections, set `identity`.";
            comments.extend(found.has_suffixes.then(|| identity.to_owned()));
        }
        if recursive {
            tables.0.insert("recursive".into(), true.into());
        }
        if let Some(start) = start.and_then(|start| start.parse::<Value>().ok()) {
            tables.0.entry("start").or_insert(start);
        }
        Ok(Source { tables, bytes: files.iter().map(|file| file.entry.size).sum(), comments })
    }

    /// For a database, a mailbox or one file on the web, where the arguments say all there is to choose.
    fn source_without_folders(&self, url: &str, bare: &Bare) -> Result<Option<Source>> {
        if !Location::parse_source(url, ".".as_ref()).is_ok_and(|location| location.feed().is_some()) {
            return Ok(None);
        }
        let mut tables = bare_tables(url, bare, false)?;
        let loaded = self.bare_job(&tables)?;
        if loaded.job.select.has_exact_names() {
            // A database's types need no proof from all of its rows.
            let bytes = if loaded.job.is_query() { u64::MAX } else { 0 };
            let past = "It takes the dates from its first run on. For earlier ones, set `start` or use `backfill`.";
            let comments = Vec::from_iter(loaded.job.select.is_dated().then(|| past.to_owned()));
            return Ok(Some(Source { tables, bytes, comments }));
        } else if !loaded.job.source.location.abilities().removes_only_messages {
            return Ok(None);
        }
        let mut files = explore::matching_files(&loaded.job, &self.context(loaded.settings.clone()))?;
        files.retain(|file| tables.1.contains_key("format") || is_data_file(&file.path));
        if files.is_empty() {
            return Err(Failure::Failed(format!("no message from this sender in {url} has a data file")));
        }
        let pattern = || selection_of(&Vec::from_iter(files.iter().map(Candidate::name)), None).pattern.into();
        tables.0.entry("match").or_insert_with(pattern);
        Ok(Some(Source { tables, bytes: files.iter().map(|file| file.entry.size).sum(), comments: Vec::new() }))
    }

    /// Whatever their names are.
    fn files_in(&self, mut tables: Tables, recursive: bool, context: &Context) -> Result<Vec<Candidate>> {
        tables.0.retain(|key, _| !["match", "identity", "pick"].contains(&key));
        tables.0.insert("recursive".into(), recursive.into());
        Ok(explore::matching_files(&self.bare_job(&tables)?.job, context)?)
    }

    /// Files are of another family if they have another first word, and another format or mostly other columns.
    fn largest_family(
        &self,
        files: Vec<Candidate>,
        tables: &Tables,
        context: &Context,
        comments: &mut Vec<String>,
    ) -> Vec<Candidate> {
        let mut by_words = BTreeMap::<_, Vec<_>>::new();
        files.into_iter().for_each(|file| by_words.entry(first_words(name(&file))).or_default().push(file));
        if !(2..=MOST_FAMILIES).contains(&by_words.len()) {
            return by_words.into_values().flatten().collect();
        }
        let mut families = Vec::<(Kind, Vec<Candidate>)>::new();
        for files in by_words.into_values() {
            let format = Format::from_name(without_packing(&files[0].path));
            let kind =
                Kind { format, columns: self.columns_of(&files[0], tables.clone(), context).unwrap_or_default() };
            match families.iter_mut().find(|(other, _)| other.is_like(&kind)) {
                Some((_, family)) => family.extend(files),
                None => families.push((kind, files)),
            }
        }
        families.sort_by_key(|(_, files)| std::cmp::Reverse(files.len()));
        comments.extend(families[1..].iter().map(|(_, files)| {
            let (count, first) = (counted(files.len(), "file"), name(&files[0]));
            format!("Left out for other columns or another format: {count}. For their job, add --like {first:?}.")
        }));
        families.swap_remove(0).1
    }

    fn columns_of(&self, file: &Candidate, mut tables: Tables, context: &Context) -> Option<BTreeSet<String>> {
        tables.0.retain(|key, _| key != "identity");
        tables.0.insert("match".into(), regex::escape(&file.path).into());
        tables.0.insert("recursive".into(), file.path.contains('/').into());
        let job = self.bare_job(&tables).ok()?.job;
        let mut files = Files::open(&job, context, None, Some(10)).ok()?;
        files.ignores_bad_rows = true;
        Some(files.look(&job, |_| 0u64).ok()?.schema.columns.iter().map(|column| name_key(&column.name)).collect())
    }
}

struct Kind {
    format: Option<Format>,
    /// None, if the file cannot be read yet.
    columns: BTreeSet<String>,
}

impl Kind {
    fn is_like(&self, other: &Self) -> bool {
        let (own, others) = (&self.columns, &other.columns);
        let is_unknown = own.is_empty() || others.is_empty();
        self.format == other.format && (is_unknown || 2 * own.intersection(others).count() > own.union(others).count())
    }
}

/// Of each folder, and of the name without its extension.
fn first_words(path: &str) -> Vec<String> {
    let stem = path.len() - file_name(path).find('.').map_or(0, |dot| file_name(path).len() - dot);
    let word = |part: &str| {
        part.split(|letter: char| !letter.is_alphabetic()).find(|word| !word.is_empty()).map(str::to_owned)
    };
    path[..stem].split('/').filter_map(word).collect()
}

fn extend_url(source: &mut Table, folder: &str) {
    if let Some(Value::String(url)) = source.get_mut("url").filter(|_| !folder.is_empty()) {
        // On the web, only the last slash tells an index page from a file.
        let end = if url.starts_with("http") { "/" } else { "" };
        *url = join(url.trim_end_matches('/'), folder.trim_end_matches('/')) + end;
    }
}
