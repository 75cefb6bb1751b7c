//! Lists a source and finds the files that a job takes.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use jiff::{Timestamp, ZonedDateTime};
use regex::Regex;

use super::names::is_temporary;
use super::{Pick, SelectOptions, Window};
use crate::sink::FileKey;
use crate::store::{Entry, ReadStore, Scope, StoreError, file_name, join};
use crate::values::natural_order;

/// Ends the name under which `after` checks a file before it removes it.
pub const CLAIM_SUFFIX: &str = ".ingestd-claimed";
/// Past this many dated prefixes, one wider listing is cheaper.
const MOST_PREFIXES: usize = 40;
/// Questions to a store.
const AT_ONCE: usize = 4;

/// How much of `match` narrows the listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Narrowing {
    None,
    /// Its text before the first date.
    Literal,
    Dates,
}

/// A file that the job takes.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Where its bytes are, which for a claimed file is not its name.
    pub entry: Entry,
    /// Its name below the store's folder.
    pub path: String,
    pub url: String,
    /// How much of `path` is the dated folder, with its slash.
    pub folder_length: usize,
    pub groups: Vec<(String, Option<String>)>,
    /// The logical time that selected it, if the job selects by date.
    pub date: Option<Timestamp>,
    /// The path of its `ready` marker, and the marker if that exists.
    pub marker: Option<Box<(String, Option<Entry>)>>,
    /// The id of its delivery, if it has loaded before and is read again.
    pub earlier: Option<u64>,
}

impl Candidate {
    pub fn name(&self) -> &str {
        file_name(&self.path)
    }

    /// Its path once it has moved to this folder, with the subfolders that it was in.
    pub fn path_below(&self, folder: &str) -> String {
        join(folder, &self.path[self.folder_length..])
    }

    /// What its rows are staged under.
    pub fn key(&self) -> FileKey {
        FileKey { url: self.url.clone(), earlier: self.earlier }
    }

    pub fn is_claimed(&self) -> bool {
        self.entry.path.strip_suffix(CLAIM_SUFFIX) == Some(&self.path)
    }

    pub fn marker_entry(&self) -> Option<&Entry> {
        self.marker.as_ref()?.1.as_ref()
    }

    pub fn identity(&self, options: &SelectOptions) -> Option<String> {
        let value = |wanted: &String| match self.groups.iter().find(|(name, _)| name == wanted) {
            Some((_, value)) => value.clone(),
            // The config allows no other name than `date`.
            None => self.date.map(|date| options.date_texts(date).join(" ")),
        };
        let values: Vec<_> = options.identity.iter().map(value).collect();
        (!values.is_empty()).then(|| serde_json::json!(values).to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassedOver {
    NoMatch,
    /// Its name would match if it were spelled a little differently.
    NearMatch,
    OtherDate,
    Temporary,
    Marker,
    OwnFile,
    NotLatest,
    /// An earlier file of its name is claimed, and goes first.
    BehindClaim,
    /// It stands for files that the listing lacks.
    Gap,
}

#[derive(Debug, Default)]
pub struct Listing {
    /// In name order.
    pub candidates: Vec<Candidate>,
    pub passed_over: Vec<(Entry, PassedOver)>,
    pub omitted: Omitted,
}

/// Counts of the files that need nothing done, which a poll drops as it lists because there can be millions.
#[derive(Debug, Default)]
pub struct Omitted {
    pub matched: usize,
    pub other_dates: usize,
    pub unmatched: usize,
    /// Temporary files, and the job's own.
    pub no_input: usize,
}

/// The times at which the job looks in one folder, by the text of the dates in its `match`.
type Times = IndexMap<Vec<String>, ZonedDateTime, foldhash::fast::RandomState>;

struct Matcher<'a> {
    options: &'a SelectOptions,
    marker_names: Option<Regex>,
    is_dated: bool,
}

/// The folders and prefixes in which a job's files of one window can be.
pub struct Search<'a> {
    matcher: Matcher<'a>,
    folders: BTreeMap<String, Times>,
    scopes: Vec<Scope>,
}

impl<'a> Search<'a> {
    pub fn new(options: &'a SelectOptions, window: Window, narrowing: Narrowing) -> Result<Self, StoreError> {
        let matcher = Matcher::new(options);
        let folders = matcher.folders(window).map_err(StoreError::refused)?;
        // Markers can have any name.
        let narrowing = if options.ready.is_some() { Narrowing::None } else { narrowing };
        let scopes = folders.iter().flat_map(|(folder, times)| {
            let scope = |prefix| Scope { folder: folder.clone(), prefix, recursive: options.recursive };
            prefixes(options, times, narrowing).into_iter().map(scope)
        });
        Ok(Self { matcher, scopes: scopes.collect(), folders })
    }

    /// The parts of the listing, in any order. [Append](Listing::append) them all, then [finish](Listing::finish).
    pub fn pages(&'a self, store: &'a dyn ReadStore) -> impl Stream<Item = Result<Listing, StoreError>> + Unpin + 'a {
        let of_scope = move |scope: &'a Scope| {
            store.pages(scope).map(move |page| match page {
                // A dated folder comes into being with its first file.
                Err(StoreError::NotFound(_)) if !scope.folder.is_empty() => Ok(Listing::default()),
                page => page.map(|entries| self.judge(entries, &scope.folder)),
            })
        };
        stream::iter(Vec::from_iter(self.scopes.iter().map(of_scope))).flatten_unordered(AT_ONCE)
    }

    fn judge(&self, entries: Vec<Entry>, folder: &str) -> Listing {
        let (mut page, times) = (Listing::default(), &self.folders[folder]);
        for entry in entries {
            match self.matcher.judge(entry, folder, times) {
                Ok(candidate) => page.candidates.push(candidate),
                Err(passed) => page.passed_over.push(*passed),
            }
        }
        page
    }
}

/// The whole listing.
pub async fn list(
    store: &dyn ReadStore,
    options: &SelectOptions,
    window: Window,
    narrowing: Narrowing,
) -> Result<Listing, StoreError> {
    let (search, mut listing) = (Search::new(options, window, narrowing)?, Listing::default());
    let mut pages = search.pages(store);
    while let Some(page) = pages.try_next().await? {
        listing.append(page);
    }
    listing.finish(store, options, window).await?;
    Ok(listing)
}

fn prefixes(options: &SelectOptions, times: &Times, narrowing: Narrowing) -> Vec<String> {
    if let Some(exact) = options.pattern.as_ref().filter(|pattern| pattern.is_exact()) {
        return times.values().map(|time| exact.template.render(time, "")).collect();
    }
    let Some(pattern) = options.pattern.as_ref().filter(|_| narrowing != Narrowing::None) else {
        return vec![String::new()];
    };
    if narrowing == Narrowing::Literal || times.len() > MOST_PREFIXES {
        return vec![pattern.prefix(None)];
    }
    let mut prefixes: Vec<_> =
        times.iter().map(|(_, time)| pattern.prefix(Some(time))).collect::<BTreeSet<_>>().into_iter().collect();
    prefixes.dedup_by(|longer, shorter| longer.starts_with(shorter.as_str()));
    prefixes
}

impl<'a> Matcher<'a> {
    fn new(options: &'a SelectOptions) -> Self {
        let marker_names =
            options.ready.as_ref().and_then(|ready| Regex::new(&format!("(^|/){}$", ready.regex())).ok());
        Self { options, marker_names, is_dated: options.is_dated() }
    }

    fn folders(&self, window: Window) -> Result<BTreeMap<String, Times>, String> {
        let mut folders = BTreeMap::<_, Times>::new();
        for time in window.times(self.options)? {
            let dates = self
                .options
                .pattern
                .iter()
                .flat_map(|pattern| pattern.template.dates())
                .map(|date| date.render(&time))
                .collect();
            folders.entry(self.options.folder.render(&time, "")).or_default().entry(dates).or_insert(time);
        }
        Ok(folders)
    }

    fn judge(&self, entry: Entry, folder: &str, times: &Times) -> Result<Candidate, Box<(Entry, PassedOver)>> {
        let options = self.options;
        let path = entry.path.strip_suffix(CLAIM_SUFFIX).unwrap_or(&entry.path).to_owned();
        let folder_length = if folder.is_empty() { 0 } else { folder.len() + 1 };
        let relative = path.get(folder_length..).unwrap_or_default();
        let pass = |why| Err(Box::new((entry.clone(), why)));
        if options.is_own(&path) {
            return pass(PassedOver::OwnFile);
        }
        if entry.is_gap {
            return pass(PassedOver::Gap);
        }
        if self.marker_names.as_ref().is_some_and(|markers| markers.is_match(relative)) {
            return pass(PassedOver::Marker);
        }
        let (groups, time) = match options.pattern.as_ref().map(|pattern| pattern.find(relative)) {
            None if is_temporary(relative) => return pass(PassedOver::Temporary),
            None => (Vec::new(), times.first().map(|(_, time)| time)),
            Some(None) if options.pattern.as_ref().is_some_and(|pattern| pattern.nearly_matches(relative)) => {
                return pass(PassedOver::NearMatch);
            }
            Some(None) if is_temporary(relative) => return pass(PassedOver::Temporary),
            Some(None) => return pass(PassedOver::NoMatch),
            Some(Some(found)) => {
                // A date in a branch of the regex that did not match fits any time.
                let fits = |dates: &[String]| {
                    dates.iter().zip(&found.dates).all(|(date, found)| found.as_ref().is_none_or(|found| found == date))
                };
                let time = match found.dates.iter().cloned().collect::<Option<Vec<_>>>() {
                    Some(dates) => times.get(&dates),
                    None => times.iter().find(|(dates, _)| fits(dates)).map(|(_, time)| time),
                };
                (found.groups, time)
            }
        };
        let Some(time) = time else { return pass(PassedOver::OtherDate) };
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", &path));
        let marker = options.ready.as_ref().map(|ready| Box::new((join(parent, &ready.render(time, name)), None)));
        Ok(Candidate {
            url: options.url(&path),
            entry,
            path,
            folder_length,
            groups,
            date: self.is_dated.then(|| time.timestamp()),
            marker,
            earlier: None,
        })
    }
}

impl Listing {
    pub fn listed(&self) -> usize {
        let omitted = self.omitted.other_dates + self.omitted.unmatched + self.omitted.no_input;
        self.matched() + self.passed_over.len() + omitted - self.count(PassedOver::Gap)
    }

    pub fn matched(&self) -> usize {
        self.candidates.len() + self.omitted.matched
    }

    pub fn append(&mut self, mut page: Self) {
        self.candidates.append(&mut page.candidates);
        self.passed_over.append(&mut page.passed_over);
        self.omitted.matched += page.omitted.matched;
        self.omitted.other_dates += page.omitted.other_dates;
        self.omitted.unmatched += page.omitted.unmatched;
        self.omitted.no_input += page.omitted.no_input;
    }

    pub fn count(&self, why: PassedOver) -> usize {
        let omitted = match why {
            PassedOver::OtherDate => self.omitted.other_dates,
            PassedOver::NoMatch => self.omitted.unmatched,
            _ => 0,
        };
        self.passed_over.iter().filter(|(_, other)| *other == why).count() + omitted
    }

    /// The paths of the files that the job would take at another time.
    pub fn of_other_dates(&self) -> impl Iterator<Item = &str> {
        self.passed_over.iter().filter(|(_, why)| *why == PassedOver::OtherDate).map(|(entry, _)| entry.path.as_str())
    }

    /// Adds those of these files that exist. They come from [`SelectOptions::recogniser`], for dates outside the window.
    pub async fn add(&mut self, store: &dyn ReadStore, files: Vec<Candidate>) -> Result<(), StoreError> {
        let paths: HashSet<_> = files.iter().map(|file| file.path.clone()).collect();
        let listed = self.passed_over.extract_if(.., |(entry, _)| paths.contains(&entry.path));
        let mut listed: HashMap<_, _> = listed.map(|(entry, _)| (entry.path.clone(), entry)).collect();
        for mut file in files {
            let entry = match listed.remove(&file.path) {
                None => store.stat(&file.path).await?,
                listed => listed,
            };
            if let Some((path, marker)) = file.marker.as_deref_mut() {
                *marker = store.stat(path).await?;
            }
            self.candidates.extend(entry.map(|entry| Candidate { entry, ..file }));
        }
        self.candidates.sort_by(|first, second| first.path.cmp(&second.path));
        Ok(())
    }

    pub fn pass_over(&mut self, why: PassedOver, passed: impl FnMut(&mut Candidate) -> bool) {
        self.passed_over.extend(self.candidates.extract_if(.., passed).map(|candidate| (candidate.entry, why)));
    }

    /// Keeps only the last file, by date and then by name, of those that have the same `key`.
    pub fn keep_latest<K: std::hash::Hash + Eq>(&mut self, key: impl Fn(&Candidate) -> K) {
        let mut latest = HashMap::<K, &Candidate>::default();
        for candidate in &self.candidates {
            let best = latest.entry(key(candidate)).or_insert(candidate);
            if candidate.date.cmp(&best.date).then_with(|| natural_order(&candidate.path, &best.path)).is_gt() {
                *best = candidate;
            }
        }
        let kept: HashSet<_> = latest.values().map(|candidate| candidate.path.clone()).collect();
        self.pass_over(PassedOver::NotLatest, |candidate| !kept.contains(&candidate.path));
    }

    /// Asks the store about each candidate, and drops those that are not there.
    async fn describe(&mut self, store: &dyn ReadStore) -> Result<(), StoreError> {
        let describe = |file: Candidate| async move {
            match file.entry.unreadable {
                Some(_) => Ok::<_, StoreError>(Some(file)),
                None => Ok(store.stat(&file.entry.path).await?.map(|entry| Candidate { entry, ..file })),
            }
        };
        let asked = Vec::from_iter(std::mem::take(&mut self.candidates).into_iter().map(describe));
        let found: Vec<_> = stream::iter(asked).buffered(AT_ONCE).try_collect().await?;
        self.candidates = found.into_iter().flatten().collect();
        Ok(())
    }

    /// Decides what takes the whole listing: the order, the latest file, and the markers.
    pub async fn finish(
        &mut self,
        store: &dyn ReadStore,
        options: &SelectOptions,
        window: Window,
    ) -> Result<(), StoreError> {
        self.candidates.sort_unstable_by(|first, second| first.path.cmp(&second.path));
        // Dated folders can lie inside one another.
        self.candidates.dedup_by(|first, second| first.entry.path == second.entry.path);
        let lists_only_names = store.abilities().lists_only_names;
        if lists_only_names {
            self.describe(store).await?;
        }
        let claimed: HashSet<_> = self
            .candidates
            .iter()
            .filter(|candidate| candidate.is_claimed())
            .map(|candidate| candidate.path.clone())
            .collect();
        if !claimed.is_empty() {
            self.pass_over(PassedOver::BehindClaim, |candidate| {
                !candidate.is_claimed() && claimed.contains(&candidate.path)
            });
        }
        if options.pick == Pick::Latest {
            self.keep_latest(|file| file.date.filter(|_| window.is_chosen));
        }
        let is_marker = |(_, why): &&(Entry, PassedOver)| *why == PassedOver::Marker;
        let markers: HashMap<_, _> =
            self.passed_over.iter().filter(is_marker).map(|(entry, _)| (entry.path.as_str(), entry)).collect();
        let in_subfolder =
            !options.recursive && options.ready.as_ref().is_some_and(|ready| ready.outline().contains('/'));
        for (path, marker) in self.candidates.iter_mut().filter_map(|candidate| candidate.marker.as_deref_mut()) {
            *marker = if in_subfolder || lists_only_names {
                store.stat(path).await?
            } else {
                markers.get(path.as_str()).copied().cloned()
            };
        }
        Ok(())
    }
}

impl SelectOptions {
    fn is_own(&self, path: &str) -> bool {
        self.own_folders.as_ref().is_some_and(|own| own.is_match(path))
            || self.is_sink_file.is_some_and(|is_own| is_own(path))
    }

    /// Whether a change at this path, which may be a folder, could give the job work. Its own writes never do.
    pub fn may_concern(&self, path: &str) -> bool {
        let may_match = || match &self.pattern {
            _ if path.is_empty() || self.ready.is_some() => true,
            Some(pattern) => pattern.find(path).is_some(),
            None => !is_temporary(path),
        };
        let is_own = self.is_own(path) || self.is_own(&format!("{path}/")) || path.ends_with(CLAIM_SUFFIX);
        !is_own && (self.has_subfolders() || !path.contains('/') && may_match())
    }

    /// Whether the job would take this file in this window, judging by its name alone.
    pub fn takes(&self, path: &str, window: Window) -> bool {
        // Working out the window's dates is the dear part.
        let may_match = self.folder.is_dated() || self.pattern.as_ref().is_none_or(|own| own.find(path).is_some());
        may_match && self.recogniser(window)(path).is_some()
    }

    /// Whether the job would take this URL at some date, judging by its name alone.
    pub fn may_take(&self, url: &str) -> bool {
        let Some(path) = self.path(url) else { return false };
        let below_dated_folder =
            path.match_indices('/').map(|(at, _)| &path[at + 1..]).filter(|_| self.folder.is_dated());
        [path].into_iter().chain(below_dated_folder).any(|name| {
            (self.recursive || !name.contains('/')) && self.pattern.as_ref().is_none_or(|own| own.find(name).is_some())
        })
    }

    /// Each date that a file of this window can have, earliest first.
    pub fn dates_in(&self, window: Window) -> Vec<Timestamp> {
        let folders = Matcher::new(self).folders(window).unwrap_or_default();
        let mut dates: Vec<_> = folders.values().flat_map(Times::values).map(ZonedDateTime::timestamp).collect();
        dates.sort();
        dates
    }

    /// What the job makes of a name in this window, if it would take it. The file itself is not looked at.
    pub fn recogniser(&self, window: Window) -> impl Fn(&str) -> Option<Candidate> {
        let matcher = Matcher::new(self);
        let folders = matcher.folders(window).unwrap_or_default();
        move |path| {
            let splits = path.match_indices('/').map(|(at, _)| (&path[..at], &path[at + 1..]));
            [("", path)].into_iter().chain(splits).find_map(|(folder, below)| {
                let times = folders.get(folder).filter(|_| self.recursive || !below.contains('/'))?;
                matcher.judge(Entry::new(path.to_owned(), 0, None, ""), folder, times).ok()
            })
        }
    }
}
