//! What is in a folder, and which of its files a `match` takes.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Call, Filter};
use super::draft::{Checked, Draft, Purpose};
use super::failure::Result;
use super::fence::Fence;
use super::recent::Keep;
use super::stored::Stored;
use super::values::{self, Values};
use crate::config::{Destination, Endpoint};
use crate::context::Context;
use crate::explore;
use crate::select::{Listing, Window};
use crate::source::reach;
use crate::store::{self, Entry, Location, Scope, StoreError};
use crate::values::natural_order;

/// Of the files that a `match` takes, and of those that it does not.
const MOST_SHOWN: usize = 200;
const MOST_NAMES_TO_SUGGEST_FROM: usize = 500;
const MOST_EARLIER_DATES: i32 = 4000;

pub(super) enum Item {
    Folder(String),
    File(Entry),
}

impl Item {
    fn name(&self) -> &str {
        match self {
            Self::Folder(name) | Self::File(Entry { path: name, .. }) => name,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Browse {
    job: Option<String>,
    connection: Option<String>,
    url: Option<String>,
    #[serde(flatten)]
    filter: Filter,
}

/// Folders first.
pub(super) fn list(endpoint: &Endpoint, context: &Context) -> store::Result<Vec<Item>> {
    context.runtime.block_on(async {
        let store = store::open(&endpoint.location, &endpoint.connection).await?;
        let (mut files, mut folders) = (store.list(&Scope::default()).await?, store.subfolders().await?);
        files.sort_by(|first, second| natural_order(&first.path, &second.path));
        folders.sort_by(|first, second| natural_order(first, second));
        Ok(folders.into_iter().map(Item::Folder).chain(files.into_iter().map(Item::File)).collect())
    })
}

/// As the `url` of a job, in which `${` would start a parameter.
fn as_url(location: &Location) -> String {
    location.url().replace("${", "$${")
}

pub(super) fn home_url(home: &Destination) -> String {
    match home {
        Destination::Folder(folder) => as_url(&folder.location),
        Destination::Table(_) => home.database_url().map(|url| url.shown()).unwrap_or_default(),
    }
}

fn below(location: &Location, name: &str) -> String {
    location.url_of_subfolder(name).replace("${", "$${")
}

fn above(location: &Location, fence: &Fence) -> Option<String> {
    let url = as_url(location);
    let parent = url.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.ends_with(":/"))?;
    let is_open =
        location.local_folder().is_none_or(|folder| folder.parent().is_some_and(|path| fence.check(path).is_ok()));
    is_open.then(|| if parent.is_empty() { "/" } else { parent }.to_owned())
}

pub(super) fn browse(call: &Call) -> Result {
    let (Browse { job, connection, url, filter }, fence) = (call.body()?, Fence::of(call));
    let home = || Some(home_url(call.settings().connection_homes.get(connection.as_ref()?)?));
    let Some(url) = url.filter(|url| !url.is_empty()).or_else(home) else {
        let folders = fence.folders.iter().filter(|_| connection.is_none()).map(|folder| folder.to_string_lossy());
        let entry =
            |path: std::borrow::Cow<str>| json!({ "name": path, "folder": true, "url": path.replace("${", "$${") });
        let entries: Vec<_> = folders.map(entry).collect();
        return Ok(json!({ "url": null, "parent": null, "total": entries.len(), "entries": entries }));
    };
    let mut wanted =
        job.as_ref().map(|job| Stored::read(call, job)).transpose()?.map(|stored| stored.values).unwrap_or_default();
    wanted.retain(|name, _| name == "params");
    values::set(&mut wanted, "source", "url", url);
    values::set(&mut wanted, "source", "connection", connection);
    let checked = names_only(call, Draft { job, values: wanted, ..Draft::default() })?;
    let source = &checked.job.source;
    let make = || match list(source, &call.context()) {
        // The default folder comes into being with the first upload.
        Err(StoreError::NotFound(_)) if fence.folders.iter().any(|own| source.location.local_folder() == Some(own)) => {
            Ok(Vec::new())
        }
        listed => Ok(listed?),
    };
    let keep = if filter.fresh { Keep::No } else { Keep::Briefly };
    call.console.folders.with(format!("{source:?}"), keep, make, |items| {
        let is_found = filter.finder();
        let found: Vec<_> = items.iter().filter(|item| is_found(item.name())).collect();
        let entry = |item: &&Item| match item {
            Item::Folder(name) => json!({ "name": name, "folder": true, "url": below(&source.location, name) }),
            Item::File(file) => json!({ "name": file.path, "folder": false, "size": file.size, "modified": file.modified }),
        };
        let page = filter.page(&found);
        let entries: Vec<_> = page.iter().filter(|item| checked.check_path(item.name()).is_ok()).map(entry).collect();
        let (url, parent) = (as_url(&source.location), above(&source.location, &fence));
        Ok(json!({ "url": url, "parent": parent, "total": found.len() - page.len() + entries.len(), "entries": entries }))
    })
}

/// A mistake elsewhere in the draft does not keep its files from being listed.
fn names_only(call: &Call, mut draft: Draft) -> Result<Checked> {
    let is_about_names = |(name, _): &(String, Value)| ["params", "timezone", "source"].contains(&name.as_str());
    let mode = values::get(&draft.values, "sink", "mode").cloned();
    draft.values = draft.values.into_iter().filter(is_about_names).collect::<Values>();
    mode.into_iter().for_each(|mode| values::set(&mut draft.values, "sink", "mode", mode));
    draft.edit(call)?.check(call, Purpose::List)
}

pub(super) fn matches(call: &Call) -> Result {
    let empty = json!({ "url": null, "pattern": null, "listed": 0, "matched": 0, "suggested": null, "files": [] });
    Ok(judge(call, call.body()?).unwrap_or_else(|failure| failure.as_answer(empty)))
}

fn judge(call: &Call, draft: Draft) -> Result {
    let (like, keep) = (draft.like.clone(), if draft.fresh { Keep::No } else { Keep::Briefly });
    let checked = names_only(call, draft)?;
    let job = &checked.job;
    let key = format!("{:?}{:?}", job.source, job.select.has_subfolders());
    let mut listing = call.console.names.with(
        key,
        keep,
        || Ok(explore::ListedSource::open(job, &call.context())?),
        |names| Ok(names.judge(job, checked.window())?),
    )?;
    listing.passed_over.sort_unstable_by(|first, second| first.0.path.cmp(&second.0.path));
    let taken = listing.candidates.iter().map(|file| (&file.entry, None));
    let others = listing.passed_over.iter().map(|(entry, why)| (entry, Some(explore::passed_over_because(*why))));
    let shown = taken.clone().take(MOST_SHOWN).chain(others.clone().take(MOST_SHOWN));
    let line = |(file, reason): (&Entry, Option<&str>)| json!({ "file": file.path, "size": file.size, "modified": file.modified, "matched": reason.is_none(), "reason": reason });
    let files: Vec<_> = shown.filter(|(file, _)| checked.check_path(&file.path).is_ok()).map(line).collect();

    let name = |path: &str| if job.select.recursive { path } else { store::file_name(path) }.to_owned();
    let like = like.as_deref().map(name);
    let names = taken.chain(others).map(|(file, _)| name(&file.path)).filter(|name| explore::is_data_file(name));
    let names: Vec<_> = names.take(MOST_NAMES_TO_SUGGEST_FROM).chain(like.clone()).collect();
    let now = Timestamp::now().to_zoned_datetime(job.select.timezone.clone());
    Ok(json!({
        "problems": [],
        "url": store::join(&job.source.location.to_string(), &job.select.folder.render(&now, "")),
        "pattern": job.select.pattern.as_ref().map(|pattern| pattern.filled_in(&now)),
        "listed": listing.listed(),
        "matched": listing.candidates.len(),
        "earlier": earlier(&checked, &listing),
        "suggested": (!names.is_empty()).then(|| explore::generalise(&names, like.as_deref())),
        "files": files,
    }))
}

/// How many files are dated before all that the job would ever reach, and the `start` that takes them.
fn earlier(checked: &Checked, listing: &Listing) -> Option<Value> {
    listing.of_other_dates().next()?;
    let (select, now) = (&checked.job.select, Timestamp::now());
    let first = select.span_of(reach(&checked.job, &checked.past, now).from).start;
    let recognise = select.recogniser(Window::last(MOST_EARLIER_DATES, now, select));
    let dates = listing.of_other_dates().filter_map(|path| recognise(path)?.date).filter(|date| *date < first);
    let dates: Vec<_> = dates.collect();
    Some(json!({ "files": dates.len(), "start": select.label(*dates.iter().min()?) }))
}
