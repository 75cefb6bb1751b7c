//! A folder on this machine.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tempfile::NamedTempFile;

use super::mounts::Mounts;
use super::retry::retry;
use super::{ByteStream, Entry, Pages, Payload, ReadStore, Result, Scope, Store, StoreError, paged, path, unreadable};
use crate::connect::if_found;

const CHUNK: u64 = 1 << 20;
const PAGE_ENTRIES: usize = 4096;
/// The kernel takes file times from a clock that advances at least every 10 ms.
const FINE_TICK: Duration = Duration::from_millis(20);
/// For file systems that keep whole seconds, or only even ones.
const COARSE_TICK: Duration = Duration::from_secs(2);

pub struct LocalStore {
    root: PathBuf,
}

impl LocalStore {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    /// Runs `work` off the async threads, on the full path of `path`.
    async fn at<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = if path.is_empty() { self.root.clone() } else { self.root.join(path) };
        blocking(move || work(&file).map_err(|error| StoreError::from_disk(&file, &error))).await
    }
}

#[async_trait]
impl ReadStore for LocalStore {
    /// A walk cannot go back, so only its first page is retried.
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        let start = move || {
            let wanted = scope.clone();
            self.at(&scope.folder, move |folder| Walk::start(folder, wanted)?.next_page())
        };
        paged(None::<Walk>, move |walk| async move {
            let (page, rest) = match walk {
                Some(walk) => self.at(&scope.folder, |_| walk.next_page()).await?,
                None => retry(start).await?,
            };
            Ok((page, rest.map(Some)))
        })
    }

    async fn subfolders(&self) -> Result<Vec<String>> {
        self.at("", |folder| {
            let is_folder = |item: &fs::DirEntry| {
                item.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && item.path().is_dir())
            };
            Ok(fs::read_dir(folder)?
                .flatten()
                .filter(is_folder)
                .filter_map(|item| item.file_name().into_string().ok())
                .collect())
        })
        .await
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        let name = path.to_owned();
        self.at(path, move |file| {
            let now = Timestamp::now();
            match fs::metadata(file) {
                Ok(metadata) => Ok(metadata.is_file().then(|| observe(name, &metadata, &Mounts::read(), now))),
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
                Err(error) => Err(error),
            }
        })
        .await
    }

    async fn read(&self, entry: &Entry, offset: u64) -> Result<ByteStream> {
        let (path, entry) = (self.root.join(&entry.path), entry.clone());
        // The first chunk comes with the open, so a small file costs one trip to the blocking pool.
        let (first, rest) = blocking(move || Reader::open(path, entry, offset)?.next(CHUNK)).await?;
        let rest = stream::try_unfold(rest, |reader| async move {
            match reader {
                Some(reader) => blocking(|| reader.next(CHUNK)).await.map(Some),
                None => Ok(None),
            }
        });
        Ok(stream::iter([Ok(first)]).chain(rest).boxed())
    }

    fn read_blocking(&self, entry: &Entry) -> Option<Result<Bytes>> {
        Some(
            Reader::open(self.root.join(&entry.path), entry.clone(), 0)
                .and_then(|reader| Ok(reader.next(entry.size)?.0)),
        )
    }

    fn local_path(&self, path: &str) -> Option<PathBuf> {
        Some(self.root.join(path))
    }
}

#[async_trait]
impl Store for LocalStore {
    async fn write(&self, path: &str, payload: Payload) -> Result<()> {
        self.at(path, move |target| {
            let mut content: Box<dyn FnMut(&mut File) -> io::Result<()>> = match payload {
                Payload::Bytes(bytes) => Box::new(move |file| file.write_all(&bytes)),
                Payload::File(source) => {
                    let unreadable = |error| io::Error::other(format!("cannot read {}: {error}", source.display()));
                    let mut source = File::open(&source).map_err(unreadable)?;
                    Box::new(move |file| io::copy(&mut source, file).map(drop))
                }
            };
            create_folders(parent(target))?;
            let mut file = File::create(target)?;
            content(&mut file)?;
            file.sync_all()?;
            sync_folder(parent(target))
        })
        .await
    }

    async fn create(&self, path: &str, content: Bytes) -> Result<()> {
        let created = self.at(path, move |target| {
            create_folders(parent(target))?;
            let created = match stage_beside(target, &content[..])?.persist_noclobber(target) {
                Ok(_) => true,
                Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => false,
                Err(failure) => return Err(failure.error),
            };
            // Also after a lost race: the caller will rely on the winner's file, and the winner may have crashed.
            sync_folder(parent(target))?;
            Ok(created)
        });
        match created.await? {
            true => Ok(()),
            false => Err(StoreError::AlreadyExists(self.root.join(path).display().to_string())),
        }
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let to = self.root.join(to);
        self.at(from, move |from| {
            fs::symlink_metadata(from)?;
            move_file(from, &to)
                .map_err(|error| io::Error::new(error.kind(), format!("cannot move to {}: {error}", to.display())))
        })
        .await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        let deleted = self.at(path, |file| fs::remove_file(file).and_then(|()| sync_folder(parent(file))));
        if_found(deleted.await).map(drop)
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let stopped = |error| StoreError::unavailable(format!("a file operation was stopped: {error}"));
    tokio::task::spawn_blocking(work).await.map_err(stopped)?
}

/// A writer can set the modification time back, but not the change time.
fn describe(path: String, metadata: &Metadata) -> Entry {
    let (mtime, mtime_nanos) = (metadata.mtime(), metadata.mtime_nsec());
    let version = format!("{mtime}.{mtime_nanos} {}.{} {}", metadata.ctime(), metadata.ctime_nsec(), metadata.ino());
    let tick = if metadata.ctime_nsec() == 0 { COARSE_TICK } else { FINE_TICK };
    Entry { tick, ..Entry::new(path, metadata.len(), Timestamp::new(mtime, mtime_nanos as i32).ok(), &version) }
}

/// `now` must be from before `metadata` was read, so that the quiet time is never overstated.
fn observe(path: String, metadata: &Metadata, mounts: &Mounts, now: Timestamp) -> Entry {
    let changed = Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32).ok();
    let quiet_for = changed
        .filter(|_| mounts.is_local(metadata.dev()))
        .map(|changed| now.duration_since(changed).try_into().unwrap_or_default());
    Entry { quiet_for, ..describe(path, metadata) }
}

/// A listing under way.
struct Walk {
    scope: Scope,
    mounts: Mounts,
    now: Timestamp,
    /// The folders being read, innermost last, each with its path below the scope's.
    open: Vec<(fs::ReadDir, String)>,
    entries: Vec<Entry>,
}

impl Walk {
    fn start(folder: &Path, scope: Scope) -> io::Result<Self> {
        let open = vec![(fs::read_dir(folder)?, String::new())];
        Ok(Self { scope, mounts: Mounts::read(), now: Timestamp::now(), open, entries: Vec::new() })
    }

    /// The next entries, and the walk if it has more.
    fn next_page(mut self) -> io::Result<(Vec<Entry>, Option<Self>)> {
        while self.entries.len() < PAGE_ENTRIES {
            let Some((items, below)) = self.open.last_mut() else { return Ok((self.entries, None)) };
            let Some(item) = items.next() else {
                self.open.pop();
                continue;
            };
            let found = item.map(|item| (path::join(below, &item.file_name().to_string_lossy()), item));
            match found.and_then(|(below, item)| self.take(&item, &below)) {
                // Removed since the folder was read, or a link to nothing.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                // A subfolder whose names can be read, but not its files.
                Err(error) if error.kind() == ErrorKind::PermissionDenied && self.open.len() > 1 => {
                    let below = self.open.pop().map(|(_, below)| below).unwrap_or_default();
                    let path = path::join(&self.scope.folder, &below);
                    self.entries.push(Entry::closed_folder(path.clone(), format!("{path}: {error}")));
                }
                other => other?,
            }
        }
        Ok((std::mem::take(&mut self.entries), Some(self)))
    }

    fn take(&mut self, item: &fs::DirEntry, below: &str) -> io::Result<()> {
        let kind = item.file_type()?;
        if !(if kind.is_dir() { self.scope.enters(below) } else { self.scope.wants(below) }) {
            return Ok(());
        }
        let path = path::join(&self.scope.folder, below);
        if kind.is_dir() {
            match fs::read_dir(item.path()) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    self.entries.push(Entry::closed_folder(path, format!("{}: {error}", item.path().display())));
                }
                items => self.open.push((items?, below.to_owned())),
            }
            return Ok(());
        }
        // A link to a folder is never entered, so there are no loops.
        let metadata = match if kind.is_symlink() { fs::metadata(item.path()) } else { item.metadata() } {
            Err(error) if kind.is_symlink() && error.kind() != ErrorKind::NotFound => {
                self.entries.push(Entry::closed_link(path, error));
                return Ok(());
            }
            other => other?,
        };
        if metadata.is_file() {
            let mut entry = observe(path, &metadata, &self.mounts, self.now);
            if below.contains(char::REPLACEMENT_CHARACTER) && item.path().to_str().is_none() {
                entry.unreadable = unreadable("its name is not UTF-8", "rename it");
            }
            self.entries.push(entry);
        }
        Ok(())
    }
}

struct Reader {
    file: File,
    path: PathBuf,
    entry: Entry,
    left: u64,
}

impl Reader {
    fn open(path: PathBuf, entry: Entry, offset: u64) -> Result<Self> {
        let opened = File::open(&path).and_then(|mut file| file.seek(SeekFrom::Start(offset)).map(|_| file));
        let file = opened.map_err(|error| StoreError::from_disk(&path, &error))?;
        Ok(Self { file, path, left: entry.size.saturating_sub(offset), entry })
    }

    /// A chunk that is known to be of the right version, and the reader if there is more.
    fn next(mut self, most: u64) -> Result<(Bytes, Option<Self>)> {
        let length = self.left.min(most);
        let mut chunk = Vec::with_capacity(length as usize);
        let metadata = (&self.file).take(length).read_to_end(&mut chunk).and_then(|_| self.file.metadata());
        let metadata = metadata.map_err(|error| StoreError::from_disk(&self.path, &error))?;
        self.entry.confirm(Some(&describe(String::new(), &metadata)), &self.path.to_string_lossy())?;
        self.left -= length;
        let more = self.left > 0 && chunk.len() as u64 == length;
        Ok((chunk.into(), more.then_some(self)))
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some network file systems have no such call, and write a folder's changes through.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        other => other,
    }
}

/// A new folder is durable only once the one above it is synced.
fn create_folders(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    create_folders(parent(folder))?;
    match fs::create_dir(folder) {
        Err(error) if !folder.is_dir() => {
            Err(io::Error::other(format!("cannot create the folder {}: {error}", folder.display())))
        }
        _ => sync_folder(parent(folder)),
    }
}

/// A synced temporary file, with the permissions that the umask gives any other.
fn stage_beside(target: &Path, mut content: impl Read) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".ingestd-").suffix(".tmp").permissions(Permissions::from_mode(0o666));
    let mut staged = builder.tempfile_in(parent(target))?;
    io::copy(&mut content, staged.as_file_mut())?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    create_folders(parent(to))?;
    match fs::rename(from, to) {
        Ok(()) if parent(from) == parent(to) => {}
        Ok(()) => sync_folder(parent(to))?,
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            stage_beside(to, File::open(from)?)?.persist(to)?;
            sync_folder(parent(to))?;
            fs::remove_file(from)?;
        }
        Err(error) => return Err(error),
    }
    sync_folder(parent(from))
}
