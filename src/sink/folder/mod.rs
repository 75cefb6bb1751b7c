//! A sink that is a folder of data files, on any store.
//!
//! 1. Output is staged and synced under `_staging/`. A crash here leaves files that a later load sweeps away.
//! 2. Creating `_loads/<number>.json` commits it. A crash after this is rolled forward by [`Sink::recover`].
//! 3. The staged files are renamed into place.

mod audit;
mod compact;
mod exclusion;
mod output;
mod packs;
mod rejects;
mod splice;
mod stage;
mod staged;
mod sweep;
mod widen;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use foldhash::HashSet;
use futures::TryStreamExt;
use tokio::runtime::Handle;

pub(super) use audit::absent;
pub(super) use output::Output;
pub(super) use rejects::Rejects;
pub(super) use staged::StagedFile;

use super::load::{Publication, random_token};
use super::partition::Letters;
use super::{
    Compaction, Delivery, Extent, Format, Load, MissingOutput, RejectsFolder, Result, Sink, SinkError, SinkOptions,
    Stage, Written, race,
};
use crate::crash;
use crate::store::{self, Entry, Payload, Scope, Store, StoreError};

const LOADS: &str = "_loads";
pub(super) const STAGING: &str = "_staging";
pub(super) const REJECTS: &str = "_rejects";
pub(super) const TOMBSTONES: &str = "_deleted";
const SIDE_BY_SIDE: usize = 8;

/// Whether a path below a sink's folder is one that the sink writes.
pub fn is_sink_file(path: &str) -> bool {
    let name = store::file_name(path);
    ["part-", "snapshot-"].iter().any(|start| is_numbered(name, start))
        || name.split('.').next() == Some("snapshot")
        || (path.contains('/')
            && [LOADS, STAGING, REJECTS, TOMBSTONES, "_delta_log"].iter().any(|folder| path.starts_with(folder)))
}

fn is_numbered(name: &str, start: &str) -> bool {
    let number = name.split('.').next().and_then(|stem| stem.strip_prefix(start));
    number.is_some_and(|number| number.len() == 10 && number.bytes().all(|byte| byte.is_ascii_digit()))
}

/// For work that waits on a disk or a server, since a partitioned load has many files.
pub(super) fn side_by_side<T>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let threads = items.size_hint().1.unwrap_or(SIDE_BY_SIDE).min(SIDE_BY_SIDE);
    let items = Mutex::new(Some(items));
    let each = || {
        let done = std::iter::from_fn(|| items.lock().ok()?.as_mut()?.next()).try_for_each(&work);
        done.inspect_err(|_| drop(items.lock().map(|mut items| items.take())))
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads).flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, each)).collect();
        let joined =
            others.into_iter().map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        each().and(joined.collect())
    })
}

/// A file of the sink, on this machine.
pub(super) struct LocalCopy {
    pub path: PathBuf,
    _download: Option<tempfile::TempPath>,
}

pub struct FolderSink {
    store: Arc<dyn Store>,
    /// Where rejects go, if not into the sink.
    rejects: Option<RejectsFolder>,
    pub(super) options: SinkOptions,
    /// A local folder for output on its way to a remote store.
    pub(super) scratch: PathBuf,
    runtime: Handle,
    letters: OnceLock<Letters>,
    packs: packs::Packs,
}

impl FolderSink {
    pub fn new(
        store: Arc<dyn Store>,
        rejects: Option<RejectsFolder>,
        options: SinkOptions,
        scratch: PathBuf,
        runtime: Handle,
    ) -> Self {
        Self { store, rejects, options, scratch, runtime, letters: OnceLock::new(), packs: packs::Packs::default() }
    }

    fn folder(&self, name: &str) -> String {
        format!("{name}{}", self.options.namespace)
    }

    /// The local folder that output is written in, which for a remote sink is not the sink's.
    fn output_folder(&self) -> PathBuf {
        self.store.local_path(&self.folder(STAGING)).unwrap_or_else(|| self.scratch.clone())
    }

    fn write_failed(&self, error: std::io::Error) -> SinkError {
        std::io::Error::new(error.kind(), format!("{}: {error}", self.output_folder().display())).into()
    }

    pub(super) fn record_path(&self, number: u64) -> String {
        format!("{}/{number:010}.json", self.folder(LOADS))
    }

    /// How partitions are named. That never changes in a sink, so that no value gets two folders.
    fn letters(&self, number: u64) -> Result<Letters> {
        if let Some(letters) = self.letters.get() {
            return Ok(*letters);
        }
        // A Delta table's readers take the values from its log.
        let is_new = self.options.format != Format::Delta && self.load(1)?.is_none_or(|first| first.keeps_letters);
        let letters = match self.folds_case(number)? {
            true => Letters::SmallAscii,
            false if is_new => Letters::All,
            false => Letters::Ascii,
        };
        Ok(*self.letters.get_or_init(|| letters))
    }

    /// Whether the store takes names that differ only by case for the same, as those of Windows and macOS do.
    fn folds_case(&self, number: u64) -> Result<bool> {
        let stem = format!("{}/{number:010}-{}", self.folder(STAGING), random_token());
        self.write(&format!("{stem}.tmp"), Bytes::new())?;
        let folds = self.stat(&format!("{stem}.TMP"))?.is_some();
        self.delete(&format!("{stem}.tmp"))?;
        Ok(folds)
    }

    /// What can be seen of one of the sink's own folders, which may not be all.
    fn list(&self, name: &str) -> Result<Vec<Entry>> {
        Ok(self.list_if_found(&Scope { folder: self.folder(name), ..Scope::default() })?.unwrap_or_default())
    }

    /// All the files in `scope`.
    pub(super) fn list_in(&self, scope: &Scope) -> Result<Vec<Entry>> {
        let entries = self.list_if_found(scope)?.unwrap_or_default();
        match entries.iter().find(|entry| entry.is_gap) {
            Some(Entry { path, unreadable: Some(why), .. }) => {
                Err(StoreError::Refused(why.clone().within(path)).into())
            }
            _ => Ok(entries),
        }
    }

    /// The staged files. Those that a commit `needs` are never taken for gone because their listing failed.
    pub(super) fn list_staged<'p>(&self, needs: impl IntoIterator<Item = &'p String>) -> Result<Vec<Entry>> {
        match self.list_if_found(&Scope { folder: self.folder(STAGING), ..Scope::default() })? {
            Some(entries) if !entries.iter().any(|entry| entry.is_gap) => Ok(entries),
            _ => needs.into_iter().filter_map(|path| self.stat(path).transpose()).collect(),
        }
    }

    fn list_if_found(&self, scope: &Scope) -> Result<Option<Vec<Entry>>> {
        Ok(store::if_found(self.runtime.block_on(self.store.list(scope)))?)
    }

    pub(super) fn stat(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.runtime.block_on(self.store.stat(path))?)
    }

    /// The whole of a small file, if it is there.
    pub(super) fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let Some(entry) = self.stat(path)? else { return Ok(None) };
        match self.runtime.block_on(store::read_all(&*self.store, &entry)) {
            Err(StoreError::NotFound(_)) => Ok(None),
            // It has been moved or replaced since we looked.
            Err(StoreError::Changed(_)) if self.stat(path)?.is_none_or(|now| now.stamp != entry.stamp) => {
                self.read(path)
            }
            read => Ok(Some(read?)),
        }
    }

    pub(super) fn write(&self, path: &str, content: Bytes) -> store::Result<()> {
        self.runtime.block_on(self.store.write(path, Payload::Bytes(content)))
    }

    /// Of all writers that create one path, only the first succeeds.
    pub(super) fn create(&self, path: &str, content: Bytes) -> store::Result<()> {
        let _marker = (!self.creates_atomically()?).then(|| exclusion::Marker::take(self)).transpose()?;
        self.runtime.block_on(self.store.create(path, content))
    }

    fn creates_atomically(&self) -> store::Result<bool> {
        self.runtime.block_on(self.store.creates_atomically(&format!("{}/.create-only", self.folder(LOADS))))
    }

    pub(super) fn rename(&self, from: &str, to: &str) -> store::Result<()> {
        self.runtime.block_on(self.store.rename(from, to))
    }

    pub(super) fn delete(&self, path: &str) -> store::Result<()> {
        self.runtime.block_on(self.store.delete(path))
    }

    /// The commit. An error that leaves it open whether the record exists is settled by the next run.
    fn create_record(&self, load: &Load) -> Result<()> {
        // A mount that has gone since the run began leaves a folder that can be written like any other.
        let previous = self.store.local_path(&self.record_path(load.number - 1)).filter(|_| load.number > 1);
        if let Some(path) = previous.filter(|path| !path.exists()) {
            race::has_committed(load, self.load(load.number)?)?;
            return Err(SinkError::inconsistent(
                format!("{} has gone during the run", path.display()),
                "check that the sink is mounted",
            ));
        }
        let json = serde_json::to_vec(load).map_err(std::io::Error::other)?;
        match self.create(&self.record_path(load.number), json.into()) {
            // A create whose reply was lost is tried again, and then meets its own record.
            Err(StoreError::AlreadyExists(name)) => {
                let unreadable = StoreError::unavailable(format!("{name} exists, but cannot be read now"));
                race::settle(load, self.load(load.number)?, unreadable.into())
            }
            Ok(()) if packs::has(self, load.number)? => {
                self.delete(&self.record_path(load.number))?;
                race::settle(load, self.load(load.number)?, SinkError::LostRace)
            }
            created => Ok(created?),
        }
    }

    /// Commits a load that puts these files in these places. The `rejects` are staged already.
    fn commit<'a>(
        &'a self,
        load: &mut Load,
        files: &mut [(StagedFile<'a>, String)],
        rejects: &mut Rejects<'a>,
    ) -> Result<()> {
        StagedFile::make_durable(files.iter_mut().map(|(file, _)| file).chain(&mut rejects.file))?;
        for (file, path) in files.iter() {
            let (staged, checksum) = (file.name.clone(), file.checksum.clone());
            load.publish.push(Publication { staged, path: path.clone(), checksum });
        }
        load.publish.extend(rejects.publication(load)?);
        let created = self.create_record(load);
        let staged = files.iter_mut().map(|(file, _)| file).chain(&mut rejects.file);
        staged.for_each(|file| file.keep = !matches!(created, Err(SinkError::LostRace)));
        created
    }

    /// Finishes a load whose commit has had this `outcome`.
    fn conclude(&self, load: &Load, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if race::may_be_from_rival(&error) => race::settle(load, self.load(load.number)?, error)?,
            committed => committed?,
        }
        crash::point("created the load record");
        self.recover(load)
    }

    pub(super) fn publish(&self, publication: &Publication) -> Result<()> {
        match (&self.rejects, publication.path.strip_prefix(&format!("{}/", self.folder(REJECTS)))) {
            // They were staged in the sink before the job came to keep them elsewhere.
            (Some(rejects), Some(name)) => {
                let Some(copy) = self.local_copy(&publication.staged)? else { return Ok(()) };
                rejects.copy_in(&copy.path, name)?;
                crash::point("copied the rejects");
                self.delete(&publication.staged)?;
            }
            _ => match self.rename(&publication.staged, &publication.path) {
                Err(StoreError::NotFound(name)) if self.stat(&publication.staged)?.is_some() => {
                    return Err(StoreError::unavailable(format!("{name} exists, but cannot be renamed now")).into());
                }
                // Another writer has rolled this load forward.
                Err(StoreError::NotFound(_)) => {}
                renamed => renamed?,
            },
        }
        crash::point("published a file");
        Ok(())
    }

    fn rejects_among_data(&self) -> RejectsFolder {
        RejectsFolder::new(self.store.clone(), self.folder(REJECTS), "", self.runtime.clone())
    }

    pub(super) fn local_copy(&self, path: &str) -> Result<Option<LocalCopy>> {
        if let Some(local) = self.store.local_path(path) {
            return Ok(local.exists().then_some(LocalCopy { path: local, _download: None }));
        }
        let Some(entry) = self.stat(path)? else { return Ok(None) };
        let mut file = tempfile::NamedTempFile::new_in(&self.scratch)?;
        self.runtime.block_on(async {
            let mut stream = self.store.read(&entry, 0).await?;
            while let Some(bytes) = stream.try_next().await? {
                std::io::Write::write_all(&mut file, &bytes)?;
            }
            Ok(Some(LocalCopy { path: file.path().to_owned(), _download: Some(file.into_temp_path()) }))
        })
    }
}

pub(super) fn file_name(entry: &Entry) -> &str {
    store::file_name(&entry.path)
}

impl Sink for FolderSink {
    fn load(&self, number: u64) -> Result<Option<Load>> {
        self.packs.record(self, number)?.map(|json| Load::from_json(&json, &self.record_path(number))).transpose()
    }

    fn last_number(&self) -> Result<u64> {
        let listed = packs::Listed::of(self)?;
        let last = listed.last();
        // A listing can lack a record that is there.
        for number in (1..last).filter(|number| !listed.has(*number)) {
            self.packs.record(self, number)?.ok_or_else(|| SinkError::lacks_record(number, last))?;
        }
        Ok(last)
    }

    fn recover(&self, last: &Load) -> Result<()> {
        let own: HashSet<_> = last.publish.iter().map(|publication| &publication.staged).collect();
        let staged = self.list_staged(own.iter().copied())?;
        let waiting: HashSet<_> = staged.iter().map(|entry| &entry.path).collect();
        // These go first, so a load with nothing left to rename has none left to delete.
        if own.is_empty() || !own.is_disjoint(&waiting) {
            side_by_side(last.withdraw.iter(), |path| {
                self.delete(path)?;
                crash::point("withdrew a file");
                Ok(())
            })?;
        }
        let due: Vec<_> = last.publish.iter().filter(|publication| waiting.contains(&publication.staged)).collect();
        side_by_side(due.into_iter(), |publication| self.publish(publication))?;
        self.rejects.iter().try_for_each(|rejects| rejects.recover(last.number, |number| self.load(number)))?;
        if last.shared {
            return Ok(());
        }
        self.sweep(staged.iter().filter(|entry| !own.contains(&entry.path)), last.number)
    }

    /// Goes by the load records, since a folder of rejects may be shared and its clock is not ours.
    fn prune_rejects(&self, job: &str, before: jiff::Timestamp) -> Result<usize> {
        self.rejects.as_ref().unwrap_or(&self.rejects_among_data()).prune(job, before, |number| self.load(number))
    }

    fn withdraw_rejects(&self, job: &str) -> Result<()> {
        let Some(elsewhere) = &self.rejects else { return Ok(()) };
        let (among_data, load) = (self.rejects_among_data(), |number| self.load(number));
        for path in among_data.files_of(job, jiff::Timestamp::MAX, load)? {
            let (copy, name) = (self.local_copy(&path)?, crate::store::file_name(&path));
            copy.iter().try_for_each(|copy| elsewhere.copy_in(&copy.path, name))?;
            self.runtime.block_on(self.store.delete(&path))?;
        }
        Ok(())
    }

    fn compact(&self, load: &mut Load, compaction: &mut Compaction) -> Result<bool> {
        let committed = match compact::next(self, load, compaction) {
            Ok(None) => return Ok(false),
            Ok(Some(mut files)) => self.commit(load, &mut files, &mut Rejects::new(self, load.number)),
            Err(error) => Err(error),
        };
        self.conclude(load, committed).map(|()| true)
    }

    fn checkpoint_records(&self, last: u64) -> Result<bool> {
        packs::write_due(self, last)
    }

    fn missing_outputs(&self, live: &[Delivery], last: u64) -> Result<Vec<MissingOutput>> {
        audit::missing(self, live, last)
    }

    fn foreign_output(&self, written: &BTreeMap<String, Written>) -> Result<Option<String>> {
        audit::foreign(self, written)
    }

    fn allows_several_writers(&self) -> Result<bool> {
        Ok(self.creates_atomically()?)
    }

    fn stage(&self, number: u64, schema: SchemaRef, _: Extent) -> Result<Box<dyn Stage + '_>> {
        Ok(Box::new(stage::FolderStage::new(self, number, schema)?))
    }
}
