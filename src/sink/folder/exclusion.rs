//! Keeps writers apart on a store that has no create-only write, such as FTP.
//!
//! A writer puts a marker in `_staging/` and then lists the markers. Of two that do so at once, at least one sees the
//! other's, takes its own away and tries again later.

use std::time::Duration;

use bytes::Bytes;
use jiff::SignedDuration;

use super::{FolderSink, STAGING};
use crate::sink::load::random_token;
use crate::store::{self, Entry, Scope, StoreError};

const PREFIX: &str = "writer-";
/// A marker stands for a few requests. One that is older than this was left by a writer that died.
const LONGEST_COMMIT: SignedDuration = SignedDuration::from_mins(10);
const MOST_TRIES: u32 = 12;
const PAUSE: Duration = Duration::from_millis(150);

/// While it exists, no other writer commits.
pub(super) struct Marker<'a> {
    sink: &'a FolderSink,
    path: String,
}

impl<'a> Marker<'a> {
    pub fn take(sink: &'a FolderSink) -> store::Result<Self> {
        let path = format!("{}/{PREFIX}{}", sink.folder(STAGING), writer_name(sink)?);
        let mut rival = String::new();
        for tries in 0..MOST_TRIES {
            std::thread::sleep((PAUSE * tries).mul_f64(fastrand::f64()));
            let marker = Self { sink, path: path.clone() };
            sink.write(&path, Bytes::from_static(b"\n"))?;
            match marker.rival()? {
                Some(other) => rival = other,
                None => return Ok(marker),
            }
        }
        Err(StoreError::unavailable(format!("another writer is committing, or has died and left {rival}"))
            .advise(format!("if it has died, wait {} minutes or delete that file", LONGEST_COMMIT.as_mins())))
    }

    /// The marker of another writer that may be alive. Ages go by the store's own clock.
    fn rival(&self) -> store::Result<Option<String>> {
        let scope = Scope { folder: self.sink.folder(STAGING), prefix: PREFIX.into(), recursive: false };
        let listed = store::if_found(self.sink.runtime.block_on(self.sink.store.list(&scope)))?.unwrap_or_default();
        let (own, others): (Vec<_>, Vec<_>) = listed.into_iter().partition(|entry| entry.path == self.path);
        let now = own.first().and_then(|own| own.modified);
        let is_dead = |other: &Entry| {
            now.zip(other.modified).is_some_and(|(now, then)| now.duration_since(then) > LONGEST_COMMIT)
        };
        for other in others.into_iter().filter(|other| !other.is_gap) {
            if !is_dead(&other) {
                return Ok(Some(other.path));
            }
            self.sink.delete(&other.path)?;
        }
        Ok(None)
    }
}

impl Drop for Marker<'_> {
    fn drop(&mut self) {
        // If this fails, the writer's next commit or the marker's age clears it.
        let _ = self.sink.delete(&self.path);
    }
}

/// Stays the same for a scratch folder, which one run has at a time. So a run never waits for the one that it follows.
fn writer_name(sink: &FolderSink) -> store::Result<String> {
    let file = sink.scratch.with_extension("writer");
    if let Some(name) = std::fs::read_to_string(&file).ok().filter(|name| !name.is_empty()) {
        return Ok(name);
    }
    let name = random_token();
    std::fs::write(&file, &name).map_err(|error| StoreError::refused(format!("{}: {error}", file.display())))?;
    Ok(name)
}
