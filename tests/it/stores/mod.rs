//! The stores, through the `Store` trait alone.

/// Runs each named test of the calling module on each named server.
macro_rules! on_servers {
    ($tests:tt: $($module:ident = $server:ident),+) => {
        $(on_servers!(@one $module, $server, $tests);)+
    };
    (@one $module:ident, $server:ident, [$($test:ident),+ $(,)?]) => {
        mod $module {
            $(on_servers!(@test $server, $test);)+
        }
    };
    (@test Local, $test:ident) => {
        #[tokio::test]
        async fn $test() {
            super::$test(crate::servers::Server::Local.folder()).await;
        }
    };
    (@test $server:ident, $test:ident) => {
        #[tokio::test]
        #[ignore = "needs the test servers"]
        async fn $test() {
            super::$test(crate::servers::Server::$server.folder()).await;
        }
    };
}

pub mod buckets;
mod cloud;
mod contract;
mod create_only;
mod faults;
pub mod federation;
mod files;
mod ftp;
mod ftp_listings;
pub mod ftp_mock;
mod ftp_pipelining;
pub mod http_mock;
mod logins;
mod mailboxes;
mod pages;
pub mod s3;
mod s3_options;
mod sftp;
mod sink_faults;
mod ssh_algorithms;

use bytes::Bytes;
use futures::TryStreamExt;
use ingestd::store::{Entry, Payload, Result, Scope, Store};

async fn put(store: &dyn Store, path: &str, content: impl AsRef<[u8]>) -> Entry {
    store.write(path, Payload::Bytes(Bytes::copy_from_slice(content.as_ref()))).await.unwrap();
    store.stat(path).await.unwrap().unwrap_or_else(|| panic!("{path:?} is missing after its write"))
}

async fn read(store: &dyn Store, entry: &Entry, offset: u64) -> Result<Vec<u8>> {
    Ok(store.read(entry, offset).await?.try_collect::<Vec<_>>().await?.concat())
}

async fn text(store: &dyn Store, path: &str) -> Option<String> {
    let entry = store.stat(path).await.unwrap()?;
    Some(String::from_utf8(read(store, &entry, 0).await.unwrap()).unwrap())
}

fn scope(folder: &str, prefix: &str, recursive: bool) -> Scope {
    Scope { folder: folder.into(), prefix: prefix.into(), recursive }
}

/// Every file, by path.
async fn everything(store: &dyn Store) -> Vec<Entry> {
    let mut entries = store.list(&scope("", "", true)).await.unwrap();
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    entries
}

fn paths(entries: &[Entry]) -> Vec<&str> {
    let mut paths: Vec<_> = entries.iter().map(|entry| entry.path.as_str()).collect();
    paths.sort_unstable();
    paths
}

/// Bytes in which no two stretches are alike, so that a misplaced one shows.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

/// Checks an error's class, and that its message has the given words.
macro_rules! assert_fails {
    ($result:expr, $class:ident $(, $words:expr)*) => {
        match $result {
            Err(error @ ingestd::store::StoreError::$class(_)) => {
                let _message = error.to_string();
                $(assert!(_message.contains($words), "{_message}");)*
            }
            other => panic!("expected {}, got {:?}", stringify!($class), other.map(drop)),
        }
    };
}
use assert_fails;
