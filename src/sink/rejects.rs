//! The bad rows of a load, as JSON Lines, and their folder if it lies outside the sink. Each file is staged before its
//! load commits, and renamed after.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_64;

use super::load::Publication;
use super::scratch::Scratch;
use super::{Load, Result, load_number};
use crate::crash;
use crate::decode::Reject;
use crate::store::{Payload, Scope, Store, StoreError, file_name, if_found, join};

/// Appends the rejects of the delivery at `url`.
pub(super) fn append(lines: &mut Scratch, url: &str, rejects: &[Reject]) -> Result<()> {
    lines.append(rejects.iter().map(|reject| reject.json_line(url)).collect::<String>().as_bytes())?;
    Ok(())
}

/// The name of a load's rejects, without its extension.
pub(super) fn file_stem(load: &Load) -> String {
    format!("{:010}-{}", load.number, &load.token[..6])
}

pub struct RejectsFolder {
    store: Arc<dyn Store>,
    folder: String,
    /// Each sink has its own, as several may share the folder.
    staging: String,
    runtime: Handle,
}

impl RejectsFolder {
    pub fn new(store: Arc<dyn Store>, folder: String, sink_identity: &str, runtime: Handle) -> Self {
        let staging = join(&folder, &format!("_staging-{:08x}", xxh3_64(sink_identity.as_bytes()) as u32));
        Self { store, folder, staging, runtime }
    }

    /// Gives what the load must publish, if it has any rejects.
    pub(super) fn stage(&self, lines: &Scratch, load: &Load) -> Result<Option<Publication>> {
        let Some(file) = lines.path() else { return Ok(None) };
        let name = file_stem(load);
        let staged = format!("{}/{name}.tmp", self.staging);
        self.runtime.block_on(self.store.write(&staged, Payload::File(file.to_owned())))?;
        crash::point("staged a file");
        Ok(Some(Publication::new(staged, join(&self.folder, &format!("{name}.jsonl")))))
    }

    /// Writes a file under its final name.
    pub(super) fn copy_in(&self, file: &Path, name: &str) -> Result<()> {
        Ok(self.runtime.block_on(self.store.write(&join(&self.folder, name), Payload::File(file.to_owned())))?)
    }

    fn publish(&self, publication: &Publication) -> Result<()> {
        let path = join(&self.folder, file_name(&publication.path));
        match self.runtime.block_on(self.store.rename(&publication.staged, &path)) {
            // Another writer has done it.
            Err(StoreError::NotFound(_)) => {}
            renamed => renamed?,
        }
        crash::point("published a file");
        Ok(())
    }

    /// The paths in a folder that start with a load's number, in order.
    fn numbered(&self, folder: &str) -> Result<Vec<(u64, String)>> {
        let scope = Scope { folder: folder.to_owned(), ..Scope::default() };
        let entries = if_found(self.runtime.block_on(self.store.list(&scope)))?.unwrap_or_default();
        let mut paths: Vec<_> =
            entries.into_iter().filter_map(|entry| Some((load_number(&entry.path)?, entry.path))).collect();
        paths.sort();
        Ok(paths)
    }

    /// Publishes what a committed load names, and sweeps away what has lost its number to another.
    pub(super) fn recover(&self, last: u64, load: impl Fn(u64) -> Result<Option<Load>>) -> Result<()> {
        for (number, path) in self.numbered(&self.staging)?.into_iter().filter(|(number, _)| *number <= last) {
            match load(number)?.into_iter().flat_map(|load| load.publish).find(|publication| publication.staged == path)
            {
                Some(publication) => self.publish(&publication)?,
                None => self.runtime.block_on(self.store.delete(&path))?,
            }
        }
        Ok(())
    }

    /// The paths of the job's files from loads `before` this time.
    pub(super) fn files_of(
        &self,
        job: &str,
        before: Timestamp,
        load: impl Fn(u64) -> Result<Option<Load>>,
    ) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for (number, path) in self.numbered(&self.folder)? {
            match load(number)? {
                Some(load) if load.at >= before => break,
                Some(load) if load.has_rejects_file(job, &path) => paths.push(path),
                _ => {}
            }
        }
        Ok(paths)
    }

    pub(super) fn prune(
        &self,
        job: &str,
        before: Timestamp,
        load: impl Fn(u64) -> Result<Option<Load>>,
    ) -> Result<usize> {
        let paths = self.files_of(job, before, load)?;
        paths.iter().try_for_each(|path| self.runtime.block_on(self.store.delete(path)))?;
        Ok(paths.len())
    }
}
