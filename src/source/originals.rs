//! Finds the bytes of earlier deliveries: in the spool, in the source, or where `after` has moved them.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Fetcher, Source, reach};
use crate::config::After;
use crate::context::Result;
use crate::ledger::{Delivered, JobState};
use crate::select::{Candidate, Window};
use crate::sink::Delivery;
use crate::store::{self, Abilities, ByteStream, Entry, Pages, ReadStore, Scope, Store, StoreError, file_name, join};

/// Starts the path of a copy in the spool. No path in a source starts so.
const IN_SPOOL: &str = "/";
/// Questions to the source.
const AT_ONCE: usize = 8;

pub struct Originals<'a> {
    /// One for each delivery that was found, in their order.
    pub files: Vec<Candidate>,
    /// The names of the others.
    pub gone: Vec<String>,
    /// Reads the `files`, wherever they are.
    pub fetcher: Fetcher<'a>,
}

impl<'a> Originals<'a> {
    pub fn find(source: Source<'a>, state: &JobState, deliveries: &[Delivered]) -> Result<Self> {
        let (job, fellows, mut kept) = (source.job, source.spool.of_fellows()?, HashMap::default());
        for spool in fellows.iter().chain([source.spool]) {
            kept.extend(
                spool.versions(None)?.into_iter().map(|copy| ((copy.url.clone(), copy.hash.clone()), (spool, copy))),
            );
        }
        let windows = [reach(job, state, source.time), Window::last(10_000, source.time, &job.select)];
        let recognisers = std::cell::LazyCell::new(|| windows.map(|window| job.select.recogniser(window)));
        let recognise = |url: &str| {
            let path = job.select.path(url)?;
            job.select.at_own_date(path).or_else(|| recognisers.iter().find_map(|recognise| recognise(path)))
        };
        let (mut found, mut sought) = (Vec::new(), Vec::new());
        for (index, Delivered { delivery, .. }) in deliveries.iter().enumerate() {
            let copy = kept.get(&(delivery.url.clone(), delivery.hash.clone())).map(|(spool, copy)| spool.open(copy));
            let (copy, file) = (copy.transpose()?.flatten(), recognise(&delivery.url));
            // A pinned job has the spool for its source.
            sought.extend(
                file.clone().filter(|_| copy.is_none() && job.policy.version.is_none()).map(|own| (index, own)),
            );
            found.push(copy.map(|copy| {
                let entry = Entry { path: format!("{IN_SPOOL}{}", copy.entry.path), ..copy.entry.clone() };
                let file = file.unwrap_or_else(|| copy.clone());
                Candidate { entry, date: copy.date.or(file.date), ..file }
            }));
        }
        let (store, mut search) =
            (source.store(), Search { source, archives: HashMap::default(), hashes: HashMap::default() });
        let stats = Vec::from_iter(sought.iter().map(|(_, file)| store.stat(&file.path)));
        let entries: Vec<_> = source.wait(stream::iter(stats).buffered(AT_ONCE).try_collect())?;
        for ((index, file), entry) in sought.into_iter().zip(entries) {
            found[index] =
                search.find(&deliveries[index].delivery, &file, entry)?.map(|entry| Candidate { entry, ..file });
        }

        let (mut files, mut gone) = (Vec::new(), Vec::new());
        for (Delivered { delivery, loaded_at, .. }, file) in deliveries.iter().zip(found) {
            match file {
                // A recipe's date is the one that it had then.
                Some(file) => {
                    files.push(Candidate { earlier: Some(delivery.id), date: file.date.or(Some(*loaded_at)), ..file })
                }
                None => gone.push(job.select.name(&delivery.url).to_owned()),
            }
        }
        let store = Arc::new(WithSpool { source: store.clone(), spool: source.spool.store()? });
        Ok(Self { files, gone, fetcher: Fetcher { store, seat: None, ..source.fetcher.clone() } })
    }
}

/// A folder's files by their size and the start of their names, which is all that `after` leaves as it was.
type Archive = HashMap<(u64, String), Vec<Entry>>;

fn archive_key(size: u64, path: &str) -> (u64, String) {
    (size, file_name(path).split('.').next().unwrap_or_default().to_owned())
}

/// Looks in the source, and lists or hashes nothing twice.
struct Search<'a> {
    source: Source<'a>,
    archives: HashMap<String, Archive>,
    /// By path.
    hashes: HashMap<String, Option<String>>,
}

impl Search<'_> {
    /// `entry` is what the source has under the file's own name.
    fn find(&mut self, delivery: &Delivery, file: &Candidate, entry: Option<Entry>) -> Result<Option<Entry>> {
        if let Some(entry) = entry
            && (delivery.stamp.as_ref() == Some(&entry.stamp) || self.is_copy(delivery, &entry)?)
        {
            return Ok(Some(entry));
        }
        let alike = self.archive(file)?.and_then(|archive| archive.get(&archive_key(delivery.size, &file.path)));
        for entry in alike.cloned().unwrap_or_default() {
            if self.is_copy(delivery, &entry)? {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    fn is_copy(&mut self, delivery: &Delivery, entry: &Entry) -> Result<bool> {
        if entry.size != delivery.size {
            return Ok(false);
        }
        if !self.hashes.contains_key(&entry.path) {
            let hash = match self.source.fetcher.fetch(entry)?.and_then(|fetched| fetched.hash()) {
                Err(StoreError::Changed(_) | StoreError::NotFound(_)) => None,
                hash => Some(hash?),
            };
            self.hashes.insert(entry.path.clone(), hash);
        }
        Ok(self.hashes[&entry.path].as_ref() == Some(&delivery.hash))
    }

    /// All dates of it, since a file may have been moved long after it loaded.
    fn archive(&mut self, file: &Candidate) -> Result<Option<&Archive>> {
        let (store, after) = (self.source.store(), &self.source.job.policy.after);
        let (After::Move(template), false) = (after, store.abilities().removes_only_messages) else { return Ok(None) };
        let folder = join(&file.path[..file.folder_length], &template.fixed_folder());
        if !self.archives.contains_key(&folder) {
            let (scope, mut archive) =
                (Scope { folder: folder.clone(), recursive: true, ..Scope::default() }, Archive::default());
            for entry in self.source.wait(async { store::if_found(store.list(&scope).await) })?.unwrap_or_default() {
                archive.entry(archive_key(entry.size, &entry.path)).or_default().push(entry);
            }
            self.archives.insert(folder.clone(), archive);
        }
        Ok(self.archives.get(&folder))
    }
}

/// The source and the spool as one store, so that one load can read from both.
struct WithSpool {
    source: Arc<dyn Store>,
    spool: Arc<dyn Store>,
}

impl WithSpool {
    fn route<'p>(&self, path: &'p str) -> (&dyn Store, &'p str) {
        path.strip_prefix(IN_SPOOL).map_or((&*self.source, path), |path| (&*self.spool, path))
    }
}

#[async_trait]
impl ReadStore for WithSpool {
    fn abilities(&self) -> Abilities {
        self.source.abilities()
    }

    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        self.source.pages(scope)
    }

    async fn stat(&self, path: &str) -> store::Result<Option<Entry>> {
        let (store, inner) = self.route(path);
        Ok(store.stat(inner).await?.map(|entry| Entry { path: path.to_owned(), ..entry }))
    }

    async fn read(&self, entry: &Entry, offset: u64) -> store::Result<ByteStream> {
        let (store, path) = self.route(&entry.path);
        store.read(&Entry { path: path.to_owned(), ..entry.clone() }, offset).await
    }

    fn read_blocking(&self, entry: &Entry) -> Option<store::Result<bytes::Bytes>> {
        if entry.path.starts_with(IN_SPOOL) { None } else { self.source.read_blocking(entry) }
    }

    fn local_path(&self, path: &str) -> Option<PathBuf> {
        let (store, path) = self.route(path);
        store.local_path(path)
    }
}

impl Store for WithSpool {}
