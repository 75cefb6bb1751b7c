//! A sink that is a folder of data files, on any store.
//!
//! 1. Output is staged and synced under `_staging/`. A crash here leaves files that a later load sweeps away.
//! 2. Creating `_loads/<number>.json` commits it. A crash after this is rolled forward by [`Sink::recover`].
//! 3. The staged files are renamed into place.

mod rejects;
mod splice;
mod stage;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use tokio::runtime::Handle;

use super::load::Publication;
use super::{Load, Result, Sink, SinkError, SinkOptions, Stage};
use crate::crash;
use crate::store::{Entry, Scope, Store, StoreError};

const LOADS: &str = "_loads";
const STAGING: &str = "_staging";
const REJECTS: &str = "_rejects";

/// Whether a path below a sink's folder is one that the sink writes.
pub fn is_sink_file(path: &str) -> bool {
    let stem = path.rsplit('/').next().unwrap_or(path).split('.').next().unwrap_or_default();
    let is_part = stem
        .strip_prefix("part-")
        .is_some_and(|number| number.len() == 10 && number.bytes().all(|byte| byte.is_ascii_digit()));
    is_part
        || stem == "snapshot"
        || (path.contains('/') && [LOADS, STAGING, REJECTS].iter().any(|folder| path.starts_with(folder)))
}

pub struct FolderSink {
    store: Arc<dyn Store>,
    /// Where rejects go, if not into the sink.
    rejects: Option<Arc<dyn Store>>,
    options: SinkOptions,
    /// A local folder for output on its way to a remote store.
    scratch: PathBuf,
    runtime: Handle,
}

impl FolderSink {
    pub fn new(
        store: Arc<dyn Store>,
        rejects: Option<Arc<dyn Store>>,
        options: SinkOptions,
        scratch: PathBuf,
        runtime: Handle,
    ) -> Self {
        Self { store, rejects, options, scratch, runtime }
    }

    fn folder(&self, name: &str) -> String {
        format!("{name}{}", self.options.namespace)
    }

    /// Names the disk that output is written on, which for a remote sink is not the sink's.
    fn write_failed(&self, error: std::io::Error) -> SinkError {
        let folder = self.store.local_path(&self.folder(STAGING)).unwrap_or_else(|| self.scratch.clone());
        std::io::Error::new(error.kind(), format!("{}: {error}", folder.display())).into()
    }

    fn record_path(&self, number: u64) -> String {
        format!("{}/{number:010}.json", self.folder(LOADS))
    }

    fn list(&self, name: &str) -> Result<Vec<Entry>> {
        match self.runtime.block_on(self.store.list(&Scope { folder: self.folder(name), ..Scope::default() })) {
            Err(StoreError::NotFound(_)) => Ok(Vec::new()),
            listed => Ok(listed?),
        }
    }

    fn stat(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.runtime.block_on(self.store.stat(path))?)
    }

    /// The commit. An error that leaves it open whether the record exists is settled by the next run.
    fn create_record(&self, load: &Load) -> Result<()> {
        let json = serde_json::to_vec(load).map_err(std::io::Error::other)?;
        match self.runtime.block_on(self.store.create(&self.record_path(load.number), json.into())) {
            // A create whose reply was lost is tried again, and then meets its own record.
            Err(StoreError::AlreadyExists(_))
                if self.load(load.number)?.is_some_and(|stored| stored.token == load.token) =>
            {
                Ok(())
            }
            Err(StoreError::AlreadyExists(_)) => Err(SinkError::LostRace),
            created => Ok(created?),
        }
    }

    fn publish(&self, publication: &Publication) -> Result<()> {
        match (&self.rejects, publication.path.strip_prefix(&format!("{}/", self.folder(REJECTS)))) {
            (Some(rejects), Some(name)) => {
                let Some(copy) = self.download(&publication.staged)? else { return Ok(()) };
                self.runtime.block_on(rejects.write(name, crate::store::Payload::File(copy.path().to_owned())))?;
                crash::point("copied the rejects");
                self.runtime.block_on(self.store.delete(&publication.staged))?;
            }
            _ => match self.runtime.block_on(self.store.rename(&publication.staged, &publication.path)) {
                // Another writer has rolled this load forward.
                Err(StoreError::NotFound(_)) => {}
                renamed => renamed?,
            },
        }
        crash::point("published a file");
        Ok(())
    }

    fn download(&self, path: &str) -> Result<Option<tempfile::NamedTempFile>> {
        let Some(entry) = self.stat(path)? else { return Ok(None) };
        let mut file = tempfile::NamedTempFile::new_in(&self.scratch)?;
        self.runtime.block_on(async {
            let mut stream = self.store.read(&entry, 0).await?;
            while let Some(bytes) = stream.try_next().await? {
                std::io::Write::write_all(&mut file, &bytes)?;
            }
            Ok(Some(file))
        })
    }
}

fn file_name(entry: &Entry) -> &str {
    entry.path.rsplit('/').next().unwrap_or_default()
}

impl Sink for FolderSink {
    fn load(&self, number: u64) -> Result<Option<Load>> {
        let path = self.record_path(number);
        let Some(entry) = self.stat(&path)? else { return Ok(None) };
        let json = self.runtime.block_on(crate::store::read_all(&*self.store, &entry))?;
        Load::from_json(&json, &path).map(Some)
    }

    fn last_number(&self) -> Result<u64> {
        Ok(self
            .list(LOADS)?
            .iter()
            .filter_map(|entry| file_name(entry).strip_suffix(".json")?.parse().ok())
            .max()
            .unwrap_or(0))
    }

    fn recover(&self, last: &Load) -> Result<()> {
        let staged = self.list(STAGING)?;
        for publication in
            last.publish.iter().filter(|publication| staged.iter().any(|entry| entry.path == publication.staged))
        {
            self.publish(publication)?;
        }
        // A staged file's name has the highest number that its load may take, so once that is taken it is dead.
        let is_dead = |entry: &&Entry| {
            let number = file_name(entry).split('-').next().and_then(|number| number.parse::<u64>().ok());
            number.is_some_and(|number| number <= last.number)
                && last.publish.iter().all(|publication| publication.staged != entry.path)
        };
        let dead: Vec<_> = staged.iter().filter(is_dead).collect();
        // Their writer may have died halfway through its record. There are too many records to list them every time.
        let records = if dead.is_empty() { Vec::new() } else { self.list(LOADS)? };
        for entry in records.iter().filter(|entry| file_name(entry).starts_with(".ingestd-")).chain(dead) {
            self.runtime.block_on(self.store.delete(&entry.path))?;
            crash::point("swept a file away");
        }
        Ok(())
    }

    /// Goes by the load records, since a folder of rejects may be shared and its clock is not ours.
    fn prune_rejects(&self, job: &str, before: jiff::Timestamp) -> Result<usize> {
        let (store, mut entries) = self.list_rejects()?;
        entries.sort_by(|first, second| first.path.cmp(&second.path));
        let mut count = 0;
        for entry in &entries {
            match self.load_of_rejects(entry)? {
                Some(load) if load.at >= before => break,
                Some(load) if load.job == job => {
                    self.runtime.block_on(store.delete(&entry.path))?;
                    count += 1;
                }
                _ => {}
            }
        }
        Ok(count)
    }

    fn stage(&self, number: u64, schema: SchemaRef) -> Result<Box<dyn Stage + '_>> {
        Ok(Box::new(stage::FolderStage::new(self, number, schema)))
    }
}
