//! A folder sink on a store that says "not found" of things that exist.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use async_trait::async_trait;
use bytes::Bytes;
use ingestd::decode::Rows;
use ingestd::sink::{self, FolderSink, Format, Load, Memory, Mode, Placement, Sink, SinkError, SinkOptions};
use ingestd::store::{ByteStream, Entry, Pages, Payload, ReadStore, Result, Scope, Store, StoreError, one_page};
use tokio::runtime::Runtime;

use crate::servers::{Folder, Server};

struct Liar {
    store: Arc<dyn Store>,
    /// Each is told once, in this order.
    lies: Mutex<Vec<&'static str>>,
}

impl Liar {
    fn tells(&self, lie: &str) -> bool {
        self.lies.lock().unwrap().pop_if(|next| *next == lie).is_some()
    }
}

#[async_trait]
impl ReadStore for Liar {
    fn pages<'a>(&'a self, scope: &'a Scope) -> Pages<'a> {
        one_page(async move {
            if self.tells("no folder") {
                return Err(StoreError::NotFound(scope.folder.clone()));
            }
            if self.tells("empty folder") { Ok(Vec::new()) } else { self.store.list(scope).await }
        })
    }

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        if self.tells("no file") { Ok(None) } else { self.store.stat(path).await }
    }

    async fn read(&self, entry: &Entry, offset: u64) -> Result<ByteStream> {
        self.store.read(entry, offset).await
    }

    fn local_path(&self, path: &str) -> Option<PathBuf> {
        self.store.local_path(path)
    }
}

#[async_trait]
impl Store for Liar {
    async fn write(&self, path: &str, payload: Payload) -> Result<()> {
        self.store.write(path, payload).await
    }

    async fn create(&self, path: &str, content: Bytes) -> Result<()> {
        self.store.create(path, content).await?;
        if self.tells("taken") { Err(StoreError::AlreadyExists(path.into())) } else { Ok(()) }
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        if self.tells("nothing to rename") {
            Err(StoreError::NotFound(from.into()))
        } else {
            self.store.rename(from, to).await
        }
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.store.delete(path).await
    }
}

struct Case {
    sink: FolderSink,
    liar: Arc<Liar>,
    folder: Folder,
    _runtime: Runtime,
}

fn options() -> SinkOptions {
    SinkOptions {
        format: Format::Csv,
        for_spreadsheets: false,
        mode: Mode::Append,
        merge: None,
        partition_by: Vec::new(),
        namespace: String::new(),
    }
}

impl Case {
    fn new(lies: &[&'static str]) -> Self {
        let (runtime, folder) = (Runtime::new().unwrap(), Server::Local.folder());
        let lies = Mutex::new(lies.iter().rev().copied().collect());
        let liar = Arc::new(Liar { store: runtime.block_on(folder.open()), lies });
        let sink = FolderSink::new(liar.clone(), None, options(), std::env::temp_dir(), runtime.handle().clone());
        Self { sink, liar, folder, _runtime: runtime }
    }

    fn commit(&self, number: u64) -> sink::Result<()> {
        let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1])) as ArrayRef)]).unwrap();
        let mut stage = self.sink.stage(number, batch.schema(), sink::Extent::Some)?;
        stage.write(&sink::FileKey::new("a.csv"), Rows { batch, rejects: Vec::new(), origins: None })?;
        let mut load = Load::new(number, "job", "in", jiff::Timestamp::now(), &options(), Memory::default());
        let committed = stage.commit(&mut load, &Placement::default());
        assert_eq!(*self.liar.lies.lock().unwrap(), [""; 0]);
        committed
    }

    fn has_first_part(&self) -> bool {
        self.folder.disk().join("part-0000000001.csv").exists()
    }
}

#[test]
fn a_load_is_published_though_its_staging_folder_seems_missing() {
    let case = Case::new(&["no folder"]);
    case.commit(1).unwrap();
    assert!(case.has_first_part());
}

#[test]
fn a_commit_in_doubt_fails_and_is_finished_by_the_next_run() {
    for lies in [&["nothing to rename"][..], &["taken", "no file"]] {
        let case = Case::new(lies);
        assert!(matches!(case.commit(1), Err(SinkError::Store(StoreError::Unavailable(_)))), "{lies:?}");
        case.sink.recover(&case.sink.load(1).unwrap().unwrap()).unwrap();
        assert!(case.has_first_part(), "{lies:?}");
    }
}

#[test]
fn the_sweep_spares_a_file_that_a_record_names() {
    let case = Case::new(&["empty folder"]);
    case.commit(1).unwrap();
    let dead = case.folder.disk().join("_staging/0000000001-dead.tmp");
    std::fs::write(&dead, "").unwrap();
    case.commit(2).unwrap();
    let committed = &case.sink.load(1).unwrap().unwrap().publish[0].staged;
    assert!(case.folder.disk().join(committed).exists() && !dead.exists());
}
