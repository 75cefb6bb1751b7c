//! Folders of files, local or remote, and what can be read as one. Sources and folder sinks share these traits.

mod abilities;
mod cloud;
mod create_only;
mod ftp;
mod guard;
mod local;
mod location;
mod mail;
mod mounts;
mod path;
mod payload;
mod query;
mod request;
mod retry;
mod s3;
mod saved;
mod server;
mod sftp;
mod web;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;

pub use abilities::Abilities;
pub(crate) use cloud::{is_federation_file, subject_token_file};
pub use location::{DATABASE_KEYS, Database, Feed, Location, sqlite_file};
use location::{Kind, Service};

use crate::diagnostic::{Code, Diagnostic};
pub use path::{fault, file_name, join};
pub(crate) use query::SETTLED_TYPE;
pub use request::{Bound, ByPath, Envelope, MailFilter, Request, Statement, Wanted};

pub(crate) use crate::connect::if_found;
pub use crate::connect::{Addressing, Connection, JumpHost, Oauth, Result, Secret, Sse, StoreError};

pub type ByteStream = BoxStream<'static, Result<Bytes>>;
/// A listing in parts. A page may be empty, and an error ends the stream.
pub type Pages<'a> = BoxStream<'a, Result<Vec<Entry>>>;

/// One version of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Relative to the store's folder, with `/` between the parts.
    pub path: String,
    pub size: u64,
    /// By the store's own clock and zone: for display, never to compare with our clock.
    pub modified: Option<Timestamp>,
    /// Opaque, and different whenever the content may be. `list` and `stat` give the same one.
    pub stamp: String,
    /// A second write of the same size within this time of the first can leave `stamp` as it was.
    pub tick: Duration,
    /// How long the file has provably been unchanged. Only a local disk can tell.
    pub quiet_for: Option<Duration>,
    /// Why the file cannot be read as it is, such as an archived storage class.
    pub unreadable: Option<Diagnostic>,
    /// It is no file, but stands for those that the listing of its folder lacks. `unreadable` says why.
    pub is_gap: bool,
}

impl Entry {
    /// A readable file that changes only as a whole. `version` is whatever the store has to tell versions apart.
    pub(crate) fn new(path: String, size: u64, modified: Option<Timestamp>, version: &str) -> Self {
        let stamp = format!("{size} {version}");
        Self { path, size, modified, stamp, tick: Duration::ZERO, quiet_for: None, unreadable: None, is_gap: false }
    }

    /// In the listing of a store that [lists only names](Abilities::lists_only_names).
    fn named(path: String) -> Self {
        Self::new(path, 0, None, "")
    }

    /// Stands for the files of a subfolder that cannot be listed, so that they neither go unmentioned nor stop the rest.
    fn closed_folder(path: String, reason: impl Display) -> Self {
        tracing::warn!("cannot list a subfolder: {reason}");
        Self {
            unreadable: unreadable(format!("this folder cannot be listed: {reason}"), ""),
            ..Self::new(path, 0, None, "")
        }
    }

    fn gap(folder: &str, cause: &str, remedy: &str) -> Self {
        let unreadable = unreadable(format!("the listing is not whole: {cause}"), remedy);
        Self { unreadable, is_gap: true, ..Self::new(join(folder, "*"), 0, None, "") }
    }

    fn closed_link(path: String, reason: impl Display) -> Self {
        Self {
            unreadable: unreadable(format!("this link cannot be followed: {reason}"), ""),
            ..Self::new(path, 0, None, "")
        }
    }

    /// Succeeds if `current`, a fresh look at the file called `name` in messages, is still this version.
    fn confirm(&self, current: Option<&Entry>, name: &str) -> Result<()> {
        match current {
            Some(current) if current.stamp == self.stamp => Ok(()),
            Some(_) => Err(StoreError::Changed(name.to_owned())),
            None => Err(StoreError::NotFound(name.to_owned())),
        }
    }
}

/// A value for [`Entry::unreadable`]. The remedy may be empty.
fn unreadable(cause: impl Into<String>, remedy: &str) -> Option<Diagnostic> {
    Some(Diagnostic::new(Code::Refused, cause).advise(remedy))
}

/// What to list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// Relative to the store's folder, without outer slashes. Empty for the folder itself.
    pub folder: String,
    /// Only files whose path below `folder` starts with this.
    pub prefix: String,
    pub recursive: bool,
}

/// The content of a file to write.
#[derive(Clone, Debug)]
pub enum Payload {
    Bytes(Bytes),
    /// A local file of any size, which is streamed and left in place.
    File(PathBuf),
}

/// A folder of files that can be listed and read. Paths are relative to it and can never leave it.
///
/// Every call has a deadline, and has already been retried when it fails.
#[async_trait]
pub trait ReadStore: Send + Sync {
    /// What callers may rely on beyond these methods. The default promises nothing.
    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// Lists the files in `scope`, each once and in any order, a few thousand or one server folder at a time. The
    /// listing is whole only if the stream ends without an error and has no [gap](Entry::is_gap).
    /// A missing folder is `NotFound` before any page, or empty where the store cannot tell the two apart.
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a>;

    /// Collects all [pages](Self::pages). Use it for folders that are known to be small.
    async fn list(&self, scope: &Scope) -> Result<Vec<Entry>> {
        self.pages(scope).try_concat().await
    }

    /// The names of the folders directly in the store's own, for a person who browses.
    async fn subfolders(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The current version of one file, with the stamp that a listing gives it. `None` if it is missing or a folder.
    async fn stat(&self, path: &str) -> Result<Option<Entry>>;

    /// The bytes of exactly this version, from `offset` on, or `Changed`. A stream that ends without an error was whole
    /// and unchanged; one that is dropped early costs no more than what was read.
    async fn read(&self, entry: &Entry, offset: u64) -> Result<ByteStream>;

    /// Reads the whole of this version on the calling thread. `None` means that the caller must use `read`.
    fn read_blocking(&self, _entry: &Entry) -> Option<Result<Bytes>> {
        None
    }

    /// Whether the file went from the server when it was downloaded, so that the caller may hold the only copy.
    /// Ask right after a whole download, because old answers are dropped.
    fn has_consumed(&self, _path: &str) -> bool {
        false
    }

    /// Where the file is or would be on this machine. `None` for a remote store.
    fn local_path(&self, _path: &str) -> Option<PathBuf> {
        None
    }

    /// Of the message that a listed attachment is in. `None` for a store that has no messages.
    fn envelope(&self, _path: &str) -> Option<Envelope> {
        None
    }
}

fn read_only<T>() -> Result<T> {
    Err(StoreError::refused("this source cannot be changed"))
}

/// A folder that may also be changed. What a call reports as done is durable. By default, each change is refused.
#[async_trait]
pub trait Store: ReadStore {
    /// Creates or overwrites a file, and the folders above it. Readers may see it half written.
    async fn write(&self, _path: &str, _payload: Payload) -> Result<()> {
        read_only()
    }

    /// Creates a file whole or not at all, or fails with `AlreadyExists`.
    /// A store that does not [create atomically](Self::creates_atomically) only checks first, so it allows one writer.
    async fn create(&self, _path: &str, _content: Bytes) -> Result<()> {
        read_only()
    }

    /// Whether `create` keeps two writers apart. A bucket is tested once, with a small file at `probe` that stays there.
    /// Ask before the first `create`, which until then trusts a bucket's server to honour its condition.
    async fn creates_atomically(&self, _probe: &str) -> Result<bool> {
        Ok(true)
    }

    /// Replaces `to` in one step, creating the folders above it. After a crash `from` may still exist as well.
    /// A missing `from` is `NotFound` and leaves `to` alone. So is a rename that took place but lost its reply.
    async fn rename(&self, _from: &str, _to: &str) -> Result<()> {
        read_only()
    }

    /// Deletes whichever version of the file is there. Deleting a missing file succeeds.
    async fn delete(&self, _path: &str) -> Result<()> {
        read_only()
    }

    /// Deletes the file only if it is still this version, else fails with `Changed`.
    /// `None` where the store has no conditional delete, and has done nothing.
    async fn delete_version(&self, _entry: &Entry) -> Option<Result<()>> {
        None
    }
}

/// The pages of a store that lists everything in one go.
pub fn one_page<'a>(listing: impl Future<Output = Result<Vec<Entry>>> + Send + 'a) -> Pages<'a> {
    stream::once(listing).boxed()
}

/// The pages of a store whose `next` gives a page, and the cursor for the page after it if there is one.
fn paged<'a, C: Send + 'a, F>(first: C, next: impl Fn(C) -> F + Send + 'a) -> Pages<'a>
where
    F: Future<Output = Result<(Vec<Entry>, Option<C>)>> + Send + 'a,
{
    let step = move |cursor: Option<C>| {
        let page = cursor.map(&next);
        async { futures::future::OptionFuture::from(page).await.transpose() }
    };
    stream::try_unfold(Some(first), step).boxed()
}

/// The whole of a file that is known to be small.
pub async fn read_all(store: &dyn ReadStore, entry: &Entry) -> Result<Bytes> {
    let pieces: Vec<Bytes> = store.read(entry, 0).await?.try_collect().await?;
    // Copied even if there is one, since a piece keeps the whole of its connection's buffer alive.
    Ok(pieces.concat().into())
}

/// Prepares a store. Secrets are read here; the server is first contacted by the first call.
/// In the daemon it takes over the idle client or sessions of an earlier store with the same login.
pub async fn open(location: &Location, connection: &Connection) -> Result<Arc<dyn Store>> {
    open_for(location, connection, &Request { scratch: std::env::temp_dir(), ..Request::default() }).await
}

/// As [`open`], for a job's source.
pub async fn open_for(location: &Location, connection: &Connection, request: &Request) -> Result<Arc<dyn Store>> {
    let backend: Box<dyn Store> = match &location.kind {
        Kind::Feed(feed) => match (feed, &request.wanted, feed.user(connection)) {
            (Feed::Web { folder, .. }, _, user) => Box::new(web::WebStore::new(folder, user, connection, request)?),
            (Feed::Mail(mailbox), Wanted::Attachments(filter), user) => {
                Box::new(mail::MailStore::new(mailbox, user, connection, filter)?)
            }
            (Feed::Database(database), Wanted::Rows(statements), _) => {
                Box::new(query::QueryStore::new(database, connection, statements, request))
            }
            _ => return Err(StoreError::refused(format!("{location} has no files until a job says which it wants"))),
        },
        Kind::Local(folder) => Box::new(local::LocalStore::new(folder)),
        Kind::Server(address) if address.protocol == location::Protocol::Sftp => {
            Box::new(sftp::open(address, connection)?)
        }
        Kind::Server(address) => Box::new(ftp::open(address, connection)?),
        Kind::Bucket(bucket) => match bucket.service {
            Service::S3 => Box::new(s3::S3Store::open(bucket, connection).await?),
            Service::Gcs => Box::new(cloud::open_gcs(bucket, connection).await?),
            Service::Azure => Box::new(cloud::open_azure(bucket, connection).await?),
        },
    };
    Ok(Arc::new(guard::Guard::new(backend, location)))
}
