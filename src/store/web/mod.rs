//! Files on a web server: the one that a URL names, or those that an index page links to.

mod client;
mod encoding;
mod index;

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, DATE, ETAG, IF_RANGE, LAST_MODIFIED, RANGE};
use reqwest::{Method, Response, StatusCode};
use url::Url;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::request::{ByPath, Request, Wanted};
use super::retry::retry;
use super::saved::Saved;
use super::{ByteStream, Connection, Entry, Pages, ReadStore, Result, Scope, Store, StoreError, join, one_page};
use crate::connect::http::{broken, name_of};
use crate::connect::if_found;
use crate::diagnostic::{Code, Diagnostic};
use client::{Client, failure, text_of, time_of};
use encoding::Encoding;

const MOST_INDEX_BYTES: usize = 64 << 20;
const MOST_INDEX_PAGES: usize = 10_000;
/// Apache and nginx make an ETag from the size and the time, which nginx has in whole seconds.
const TICK: Duration = Duration::from_secs(1);

pub struct WebStore {
    client: Client,
    folder: Url,
    /// Unless the folder has an index page.
    download: Option<ByPath<(String, Option<String>)>>,
    saved: Saved,
}

impl WebStore {
    pub fn new(folder: &Url, user: Option<&str>, connection: &Connection, request: &Request) -> Result<Self> {
        Ok(Self {
            client: Client::new(folder, user, connection)?,
            folder: folder.clone(),
            download: if let Wanted::Download(download) = &request.wanted { Some(download.clone()) } else { None },
            saved: Saved::new(&request.scratch),
        })
    }

    fn below(&self, path: &str) -> Url {
        let mut url = self.folder.clone();
        url.path_segments_mut().iter_mut().for_each(|parts| _ = parts.pop_if_empty().extend(path.split('/')));
        url
    }

    fn url_of(&self, path: &str) -> Option<Url> {
        let (path, query) = self.download.as_ref().map_or_else(|| Some((path.to_owned(), None)), |own| own(path))?;
        let mut url = self.below(&path);
        url.set_query(query.as_deref());
        Some(url)
    }

    async fn get(&self, url: &Url) -> Result<Response> {
        let response = self.client.send(Method::GET, url, &[]).await?;
        if response.status() == StatusCode::OK { Ok(response) } else { Err(failure(&name_of(url), response.status())) }
    }

    /// The links of the index page of this folder.
    async fn links(&self, folder: &str) -> Result<BTreeSet<String>> {
        let url = self.below(&if folder.is_empty() { String::new() } else { format!("{folder}/") });
        let (name, mut response, mut html) = (name_of(&url), self.get(&url).await?, Vec::new());
        // Either would otherwise look like an empty folder.
        if index::path_below(response.url(), &url).is_none() {
            let cause = format!("{name} redirects to {}", name_of(response.url()));
            return Err(StoreError::refused(cause).advise("if that is no login page, make it the job's `url`"));
        } else if text_of(&response, CONTENT_TYPE).is_some_and(|kind| !kind.to_ascii_lowercase().contains("html")) {
            let remedy = "if it is the file itself, write the URL with a `?` after its last slash";
            return Err(StoreError::refused(format!("{name} is no HTML page")).advise(remedy));
        }
        let add = |html: &mut Vec<u8>, bytes: &[u8]| {
            html.extend_from_slice(bytes);
            let cause = || format!("the index page {name} has more than 64 MiB, which is the limit");
            if html.len() > MOST_INDEX_BYTES { Err(StoreError::refused(cause())) } else { Ok(()) }
        };
        while let Some(bytes) = response.chunk().await.map_err(|error| broken(&name, error))? {
            add(&mut html, &bytes)?;
        }
        if let Some(encoding) = Encoding::of(&response, "")? {
            let body = std::mem::take(&mut html);
            encoding.undo(&name, (&body[..], body.len() as u64), |bytes| add(&mut html, bytes))?;
        }
        Ok(index::links(&html, response.url(), &url))
    }

    async fn linked_files(&self, scope: &Scope) -> Result<Vec<Entry>> {
        let (mut files, mut folders) = (BTreeSet::new(), indexmap::IndexSet::from([String::new()]));
        for next in 0.. {
            let Some(below) = folders.get_index(next).cloned() else { break };
            if next == MOST_INDEX_PAGES {
                let cause =
                    format!("{} leads to more than {MOST_INDEX_PAGES} index pages, which is the limit", self.folder);
                return Err(StoreError::refused(cause));
            }
            let folder = join(&scope.folder, &below);
            let links = match retry(|| self.links(&folder)).await {
                Err(StoreError::NotFound(_)) if next > 0 => continue,
                links => links?,
            };
            for path in links.iter().map(|link| join(&below, link)) {
                match path.strip_suffix('/') {
                    Some(folder) => {
                        folders.extend((scope.enters(folder) && super::fault(folder).is_none()).then(|| folder.into()))
                    }
                    None => files.extend(scope.wants(&path).then(|| join(&scope.folder, &path))),
                }
            }
        }
        Ok(files.into_iter().map(Entry::named).collect())
    }

    /// For a file whose headers do not tell its size and version: its content does.
    async fn save(&self, path: &str, mut response: Response) -> Result<Entry> {
        let ((mut file, mut place), mut hasher, mut size) = (self.saved.new_file()?, Xxh3::new(), 0);
        let (name, encoding) = (name_of(response.url()), Encoding::of(&response, path)?);
        while let Some(bytes) = response.chunk().await.map_err(|error| broken(&name, error))? {
            file.write_all(&bytes).map_err(|error| self.saved.failed(&error))?;
            hasher.update(&bytes);
            size += bytes.len() as u64;
        }
        // The same content need not be encoded alike each time.
        if let Some(encoding) = encoding {
            let (mut decoded, failed) = (self.saved.new_file()?, |error| self.saved.failed(&error));
            let body = (&mut file, std::mem::take(&mut size));
            body.0.rewind().map_err(failed)?;
            hasher.reset();
            encoding.undo(&name, body, |bytes| {
                hasher.update(bytes);
                size += bytes.len() as u64;
                decoded.0.write_all(bytes).map_err(failed)
            })?;
            place = decoded.1;
        }
        let mut entry =
            Entry::new(path.into(), size, time_of(&response, LAST_MODIFIED), &format!("{:x}", hasher.digest128()));
        // What a program makes for each request has no age, and cannot be half uploaded.
        entry.quiet_for = if entry.modified.is_some() { age(&response) } else { Some(Duration::MAX) };
        self.saved.add(&entry, place);
        Ok(entry)
    }
}

/// By the server's clock alone.
fn age(response: &Response) -> Option<Duration> {
    let age = time_of(response, DATE)?.duration_since(time_of(response, LAST_MODIFIED)?);
    Some(Duration::try_from(age).unwrap_or_default().saturating_sub(TICK))
}

/// Another query may give other bytes under the same validators. Only its hash is kept, since it may have a token.
fn version(url: &Url, response: &Response) -> String {
    let [etag, modified] = [ETAG, LAST_MODIFIED].map(|name| text_of(response, name).unwrap_or_default());
    format!("{etag}\t{modified}\t{:x}", xxh3_64(url.query().unwrap_or_default().as_bytes()) as u32)
}

/// `None` unless the headers tell the size and the version. A time that is simply the present tells nothing.
fn described(path: &str, url: &Url, response: &Response) -> Option<Entry> {
    let (size, modified) = (text_of(response, CONTENT_LENGTH)?.parse().ok()?, time_of(response, LAST_MODIFIED));
    let has_version = match modified {
        Some(_) => age(response) != Some(Duration::ZERO),
        None => text_of(response, ETAG).is_some(),
    };
    let quiet_for = if modified.is_some() { age(response) } else { Some(Duration::MAX) };
    (has_version && matches!(Encoding::of(response, path), Ok(None))).then(|| Entry {
        tick: TICK,
        quiet_for,
        ..Entry::new(path.into(), size, modified, &version(url, response))
    })
}

/// Whether the response has the entry's version. The servers behind one address may each have their own ETag.
fn has_version(url: &Url, response: &Response, entry: &Entry, is_resumed: bool) -> bool {
    let is_as_old = entry.modified.is_some() && time_of(response, LAST_MODIFIED) == entry.modified;
    entry.stamp.split_once(' ').is_some_and(|(_, own)| own == version(url, response)) || is_as_old && !is_resumed
}

#[async_trait]
impl ReadStore for WebStore {
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        one_page(async move {
            match self.download {
                Some(_) => Ok(vec![Entry::named(join(&scope.folder, &scope.prefix))]),
                None => self.linked_files(scope).await,
            }
        })
    }

    async fn subfolders(&self) -> Result<Vec<String>> {
        let links = if self.download.is_some() { BTreeSet::new() } else { self.links("").await? };
        Ok(links
            .iter()
            .filter_map(|link| link.strip_suffix('/'))
            .filter(|name| !name.contains('/'))
            .map(Into::into)
            .collect())
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        let Some(url) = self.url_of(path) else { return Ok(None) };
        let head = self.client.send(Method::HEAD, &url, &[]).await?;
        // Some servers answer a HEAD that they lack with 404 or a length of 0, and a signed URL is good only for GET.
        match head.status() {
            StatusCode::OK if let Some(entry) = described(path, &url, &head).filter(|own| own.size > 0) => {
                return Ok(Some(entry));
            }
            StatusCode::UNAUTHORIZED => return Err(failure(&name_of(&url), head.status())),
            _ => {}
        }
        let response = self.client.send(Method::GET, &url, &[]).await?;
        let unreadable = |why| Ok(Some(Entry { unreadable: Some(why), ..Entry::new(path.into(), 0, None, "") }));
        match response.status() {
            StatusCode::OK if let Err(error) = Encoding::of(&response, path) => return unreadable(error.diagnostic()),
            StatusCode::OK => {}
            // One link must not keep the others from loading.
            status @ StatusCode::FORBIDDEN if self.download.is_none() => {
                return unreadable(failure(&name_of(&url), status).diagnostic());
            }
            StatusCode::NOT_FOUND if path.contains(char::REPLACEMENT_CHARACTER) => {
                return unreadable(
                    Diagnostic::new(Code::Encoding, "its name is not in UTF-8").advise("have it renamed"),
                );
            }
            status => return if_found(Err(failure(&name_of(&url), status))),
        }
        match described(path, &url, &response) {
            Some(entry) => Ok(Some(entry)),
            None => self.save(path, response).await.map(Some),
        }
    }

    async fn read(&self, entry: &Entry, offset: u64) -> Result<ByteStream> {
        if let Some(saved) = self.saved.read(entry, offset).await? {
            return Ok(saved);
        }
        let url = self.url_of(&entry.path).ok_or_else(|| StoreError::NotFound(entry.path.clone()))?;
        let (name, mut headers) = (name_of(&url), Vec::new());
        let version =
            entry.stamp.split_once(' ').and_then(|(_, version)| version.rsplit_once('\t')?.0.split_once('\t'));
        if let Some((etag, modified)) = version.filter(|_| (1..entry.size).contains(&offset)) {
            let validator = if etag.starts_with('"') || modified.is_empty() { etag } else { modified };
            headers = vec![(RANGE, format!("bytes={offset}-")), (IF_RANGE, validator.to_owned())];
        }
        let response = self.client.send(Method::GET, &url, &headers).await?;
        let range = format!("bytes {offset}-{}/{}", entry.size.saturating_sub(1), entry.size);
        let is_plain = matches!(Encoding::of(&response, &entry.path), Ok(None));
        let skipped = match response.status() {
            // Its content tells its version, and another store has seen that.
            StatusCode::OK if version.is_none() => {
                self.save(&entry.path, response).await?;
                return self.saved.read(entry, offset).await?.ok_or(StoreError::Changed(name));
            }
            // The reply to HEAD has told of the plain bytes.
            StatusCode::OK if !is_plain => {
                let saved = self.save(&entry.path, response).await?;
                if saved.size != entry.size || saved.modified != entry.modified {
                    let cause = format!("{name} is another file in its encoded reply to GET than in its reply to HEAD");
                    return Err(StoreError::refused(cause).advise("have the server give both the same headers"));
                }
                return self.saved.read(&saved, offset).await?.ok_or(StoreError::Changed(name));
            }
            StatusCode::OK if response.content_length().is_none_or(|length| length == entry.size) => offset,
            // No later try would go better.
            StatusCode::OK if entry.stamp.ends_with(&self::version(&url, &response)) && offset == 0 => {
                let cause = format!("{name} has another length in reply to GET than it had in reply to HEAD");
                return Err(StoreError::refused(cause).advise("have the server give both the same headers"));
            }
            StatusCode::PARTIAL_CONTENT if is_plain && text_of(&response, CONTENT_RANGE) == Some(&range) => 0,
            StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
                return Err(StoreError::Changed(name));
            }
            // The next look would take it for a file that is yet to come, or find it listed again.
            status @ (StatusCode::NOT_FOUND | StatusCode::GONE) => {
                let cause = format!("{name} was there, but after {offset} of its bytes the server answered {status}");
                return Err(StoreError::coded(Code::NotFound, cause).advise("it loads once the server has it again"));
            }
            status => return Err(failure(&name, status)),
        };
        if !has_version(&url, &response, entry, offset > 0) {
            return Err(StoreError::Changed(name));
        }
        let chunks = stream::try_unfold((response, skipped, name), |(mut response, skipped, name)| async move {
            let Some(bytes) = response.chunk().await.map_err(|error| broken(&name, error))? else { return Ok(None) };
            let known = skipped.min(bytes.len() as u64);
            Ok(Some((bytes.slice(known as usize..), (response, skipped - known, name))))
        });
        Ok(chunks.boxed())
    }
}

impl Store for WebStore {}
