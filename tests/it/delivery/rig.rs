//! A job between two folders on any store, with files whose every row has an id of its own.

use std::fs::File;
use std::ops::Deref;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use ingestd::store::{self, Payload, Scope, Store, StoreError};
use jiff::{SignedDuration, Timestamp};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::project::{Project, Run, json_lines};
use crate::servers::{Folder, Server};
use crate::sql::Sql;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub const RUN: [&str; 3] = ["run", "job.toml", "--json"];

/// A folder as a partner or a reader sees it. Of a table, the files are its rejects.
pub struct Place {
    pub folder: Folder,
    store: Arc<dyn Store>,
    pub table: Option<(Sql, Folder)>,
}

impl Place {
    pub fn on(server: Server) -> Self {
        if server.is_database() {
            let (sql, Self { folder: rejects, store, .. }) = (Sql::on(server), Self::on(Server::Local));
            return Self {
                folder: sql.sink.clone().with("rejects", rejects.url.clone() + "/_rejects"),
                store,
                table: Some((sql, rejects)),
            };
        }
        let folder = server.folder();
        if server == Server::Local {
            std::fs::create_dir(folder.disk()).unwrap();
        }
        Self { store: RUNTIME.block_on(folder.open()), folder, table: None }
    }

    pub fn at(path: &Path) -> Self {
        Self::in_folder(Folder::at(path.to_str().unwrap()))
    }

    pub fn in_folder(folder: Folder) -> Self {
        Self { store: RUNTIME.block_on(folder.open()), folder, table: None }
    }

    pub fn write(&self, path: &str, content: impl Into<Bytes>) {
        RUNTIME.block_on(self.store.write(path, Payload::Bytes(content.into()))).unwrap();
    }

    pub fn read(&self, path: &str) -> Bytes {
        let entry = RUNTIME.block_on(self.store.stat(path)).unwrap().unwrap_or_else(|| panic!("no {path}"));
        RUNTIME.block_on(store::read_all(&*self.store, &entry)).unwrap()
    }

    /// As an upload does that preserves times, or that comes within one tick of the last.
    pub fn rewrite_under_the_same_time(&self, path: &str, ids: &[&str]) {
        let path = self.folder.disk().join(path);
        let modified = path.metadata().unwrap().modified().unwrap();
        std::fs::write(&path, csv(ids)).unwrap();
        File::open(path).unwrap().set_modified(modified).unwrap();
    }

    pub fn remove(&self, path: &str) {
        RUNTIME.block_on(self.store.delete(path)).unwrap();
    }

    /// Every file's content, by its path.
    pub fn backup(&self) -> Vec<(String, Bytes)> {
        self.paths().into_iter().map(|path| (path.clone(), self.read(&path))).collect()
    }

    /// An empty backup leaves the folder as a mount that is away does.
    pub fn restore(&self, backup: &[(String, Bytes)]) {
        self.paths().iter().for_each(|path| self.remove(path));
        backup.iter().for_each(|(path, content)| self.write(path, content.clone()));
    }

    /// Puts the rows of all data files in one, last row first, as another program might. Without a `name` it takes that
    /// of the first file.
    pub fn compact(&self, name: Option<&str>) {
        let paths: Vec<_> = self.paths().into_iter().filter(|path| path.starts_with("part-")).collect();
        let ids: Vec<_> = self.ids().into_iter().rev().collect();
        let content = match paths[0].rsplit_once('.').unwrap().1 {
            "csv" => csv(&ids).into_bytes(),
            "jsonl" => ids.iter().flat_map(|id| format!("{{\"id\":\"{id}\"}}\n").into_bytes()).collect(),
            _ => {
                let column: ArrayRef = Arc::new(StringArray::from(ids));
                let batch = RecordBatch::try_from_iter([("id", column)]).unwrap();
                let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
                writer.write(&batch).unwrap();
                writer.into_inner().unwrap()
            }
        };
        paths.iter().for_each(|path| self.remove(path));
        self.write(name.unwrap_or(&paths[0]), content);
    }

    /// Of every file at any depth, in order.
    pub fn paths(&self) -> Vec<String> {
        let mut paths: Vec<_> = match RUNTIME.block_on(self.store.list(&Scope { recursive: true, ..Scope::default() }))
        {
            Err(StoreError::NotFound(_)) => Vec::new(),
            listed => listed.unwrap().into_iter().map(|entry| entry.path).collect(),
        };
        paths.sort();
        paths
    }

    pub fn rejects(&self) -> Vec<Value> {
        let paths = self.paths().into_iter().filter(|path| path.starts_with("_rejects") && path.ends_with(".jsonl"));
        paths.flat_map(|path| json_lines(str::from_utf8(&self.read(&path)).unwrap())).collect()
    }

    /// The first column of the data files, in order. A table's is sorted.
    pub fn ids(&self) -> Vec<String> {
        if let Some((sql, _)) = &self.table {
            return sql.ids();
        }
        self.column(0)
    }

    /// One column of the data files, in order.
    pub fn column(&self, index: usize) -> Vec<String> {
        self.data_files().iter().flat_map(|path| self.column_in(path, index)).collect()
    }

    /// These columns of a table or a Delta table, as one sorted line for each row. A time is cut to its date.
    pub fn rows(&self, columns: &[&str]) -> Vec<String> {
        let lines = match &self.table {
            Some((sql, _)) if sql.ids().is_empty() => Vec::new(),
            Some((sql, _)) => sql.rows(&format!("SELECT {} FROM orders", columns.join(", "))),
            None => self.delta_files(&self.paths()).iter().flat_map(|path| self.rows_in(path, columns)).collect(),
        };
        let cut = |cell: &str| if cell.get(13..14) == Some(":") { cell[..10].to_owned() } else { cell.to_owned() };
        sorted(lines.iter().map(|line| Vec::from_iter(line.split('|').map(cut)).join("|")).collect())
    }

    fn rows_in(&self, path: &str, columns: &[&str]) -> Vec<String> {
        let (mut lines, options) = (Vec::new(), FormatOptions::new().with_null("NULL"));
        for batch in ParquetRecordBatchReader::try_new(self.read(path), 8192).unwrap().map(Result::unwrap) {
            let cell = |name: &str, row| match batch.column_by_name(name) {
                Some(column) => ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string(),
                None => {
                    path.split('/').find_map(|part| part.strip_prefix(&format!("{name}="))).unwrap_or("NULL").into()
                }
            };
            let line = |row| Vec::from_iter(columns.iter().map(|name| cell(name, row))).join("|");
            lines.extend((0..batch.num_rows()).map(line));
        }
        lines
    }

    /// The paths of the files that readers take for data.
    pub fn data_files(&self) -> Vec<String> {
        let paths = self.paths();
        // Before its first commit, a Delta table is known by its data files' names.
        if paths.iter().any(|path| path.starts_with("_delta_log/") || path.contains(".ingestd-new-")) {
            return self.delta_files(&paths);
        }
        paths.into_iter().filter(|path| !path.starts_with(['_', '.'])).collect()
    }

    /// The files that a Delta table's commits have added and not removed.
    pub fn delta_files(&self, paths: &[String]) -> Vec<String> {
        let mut files = Vec::new();
        for commit in paths.iter().filter(|path| path.starts_with("_delta_log/0") && path.ends_with(".json")) {
            for action in json_lines(str::from_utf8(&self.read(commit)).unwrap()) {
                files.retain(|file| action["remove"]["path"] != *file);
                files.extend(action["add"]["path"].as_str().map(str::to_owned));
            }
        }
        files
    }

    pub fn ids_in(&self, path: &str) -> Vec<String> {
        self.column_in(path, 0)
    }

    fn column_in(&self, path: &str, index: usize) -> Vec<String> {
        let bytes = self.read(path);
        if path.ends_with(".parquet") {
            let batches = ParquetRecordBatchReader::try_new(bytes, 8192).unwrap();
            let columns = batches
                .map(|batch| arrow::compute::cast(batch.unwrap().column(index), &arrow::datatypes::DataType::Utf8));
            return columns
                .flat_map(|ids| {
                    ids.unwrap().as_string::<i32>().iter().map(|id| id.unwrap().to_owned()).collect::<Vec<_>>()
                })
                .collect();
        }
        if path.ends_with(".xlsx") {
            use calamine::Reader;
            let sheet = calamine::Xlsx::new(std::io::Cursor::new(bytes)).unwrap().worksheet_range_at(0);
            return sheet.unwrap().unwrap().rows().skip(1).map(|row| row[index].to_string()).collect();
        }
        let text = str::from_utf8(&bytes).unwrap();
        if path.ends_with(".jsonl") {
            let cell = |row: &Value| row.as_object().unwrap().values().nth(index).unwrap().as_str().unwrap().to_owned();
            return json_lines(text).iter().map(cell).collect();
        }
        text.lines().skip(1).map(|line| line.split(',').nth(index).unwrap().to_owned()).collect()
    }
}

pub struct Rig {
    project: Project,
    pub source: Place,
    pub sink: Place,
}

impl Deref for Rig {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Rig {
    pub fn local(source_keys: &str) -> Self {
        Self::new(Server::Local, Server::Local, source_keys, "")
    }

    /// `source_keys` may start other tables.
    pub fn new(source: Server, sink: Server, source_keys: &str, sink_keys: &str) -> Self {
        let rig = Self { project: Project::with_job(""), source: Place::on(source), sink: Place::on(sink) };
        rig.configure(source_keys, sink_keys);
        rig
    }

    pub fn sql(&self) -> &Sql {
        &self.sink.table.as_ref().unwrap().0
    }

    pub fn configure(&self, source_keys: &str, sink_keys: &str) {
        self.write("job.toml", job(&self.source.folder, &self.sink.folder, source_keys, sink_keys));
    }

    /// Puts a file with these ids in the source.
    pub fn put(&self, name: &str, ids: &[impl AsRef<str>]) -> &Self {
        self.source.write(name, csv(ids));
        self
    }

    /// Runs the job, and checks its exit code and all that the sink has then.
    #[track_caller]
    pub fn loads(&self, code: i32, ids: &[&str]) -> Run {
        self.does(&["run"], code, ids)
    }

    /// Like `loads`, for any command on the job.
    #[track_caller]
    pub fn does(&self, command: &[&str], code: i32, ids: &[&str]) -> Run {
        let run = self.ingestd(&[&[command[0], "job.toml", "--json"], &command[1..]].concat()).exits(code);
        assert_eq!(self.sink.ids(), ids, "{}{}", run.stdout, run.stderr);
        run
    }

    pub fn list(&self, command: &str) -> Vec<Value> {
        json_lines(&self.ingestd(&[command, "job.toml", "--json"]).exits(0).stdout)
    }

    /// Each file as `name: state`.
    pub fn states(&self) -> Vec<String> {
        let state = |line: &Value| format!("{}: {}", line["file"].as_str().unwrap(), line["state"].as_str().unwrap());
        self.list("files").iter().map(state).collect()
    }

    /// Runs the job until its `point`th durable step, and gives that step's name if it has so many.
    pub fn crash_at(&self, point: usize) -> Option<String> {
        self.crash_in(&["run"], point)
    }

    /// Like `crash_at`, for any command on the job.
    pub fn crash_in(&self, command: &[&str], point: usize) -> Option<String> {
        let mut command = self.command(&[&[command[0], "job.toml", "--json"], &command[1..]].concat());
        let run = Run::from(command.env("INGESTD_CRASH_AT", point.to_string()).output().unwrap());
        let name = run.stderr.lines().find_map(|line| line.strip_prefix("crash point: "));
        assert_eq!(name.is_some(), run.code.is_none(), "{}", run.stderr);
        name.map(str::to_owned)
    }

    /// Runs the job until it is at the durable step of this name.
    pub fn crash_when(&self, name: &str) {
        let run = Run::from(self.command(&RUN).env("INGESTD_CRASH_AT", name).output().unwrap());
        assert_eq!(run.says(name).code, None);
    }

    /// Changes what the ledger remembers, to stand in for time that has passed.
    pub fn edit_ledger(&self, sql: &str) {
        rusqlite::Connection::open(self.path("state/ledger.sqlite")).unwrap().execute_batch(sql).unwrap();
    }

    /// Runs a command on the job with a limit on the size of files, which fails a write as a full disk does.
    pub fn with_room_for(&self, kibibytes: u64, command: &[&str]) -> Run {
        let inner = self.command(&[&[command[0], "job.toml", "--json"], &command[1..]].concat());
        let script = format!("trap '' XFSZ; ulimit -f {kibibytes}; exec \"$@\"");
        let mut bash = Command::new("bash");
        bash.current_dir(self.path("")).args(["-c", &script, "bash"]).arg(inner.get_program()).args(inner.get_args());
        bash.output().unwrap().into()
    }

    pub fn lose_state(&self) {
        drop(std::fs::remove_dir_all(self.path("state")));
    }

    /// Runs the job as the last arguments of another program.
    pub fn run_under(&self, wrapper: &[&str]) -> Run {
        let inner = self.command(&RUN);
        let mut command = Command::new(wrapper[0]);
        command.current_dir(self.path("")).args(&wrapper[1..]).arg(inner.get_program()).args(inner.get_args());
        command.output().unwrap().into()
    }

    /// Runs the job without root's power to pass over permissions.
    pub fn run_unprivileged(&self) -> Run {
        let is_root = std::os::unix::fs::MetadataExt::uid(&self.path("").metadata().unwrap()) == 0;
        if is_root { self.run_under(&["setpriv", "--bounding-set=-all", "--inh-caps=-all"]) } else { self.run() }
    }
}

pub fn job(source: &Folder, sink: &Folder, source_keys: &str, sink_keys: &str) -> String {
    let settle = if source_keys.contains("settle") { "" } else { "settle = '0s'" };
    format!("[sink]\n{}{sink_keys}\n[source]\n{}{settle}\n{source_keys}\n", sink.toml(), source.toml())
}

pub fn csv(ids: &[impl AsRef<str>]) -> String {
    ids.iter().fold("id,amount\n".to_owned(), |text, id| text + id.as_ref() + ",1\n")
}

/// With one of three amounts for each id, to partition by.
pub fn spread_csv(ids: &[String]) -> String {
    let amount = |id: &String| id.bytes().map(usize::from).sum::<usize>() % 3;
    ids.iter().fold("id,amount\n".to_owned(), |text, id| format!("{text}{id},{}\n", amount(id)))
}

/// A file that is held for the extra field in its last row.
pub fn bad_csv(ids: &[impl AsRef<str>]) -> String {
    csv(ids) + "bad,1,extra\n"
}

pub fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}r{number}")).collect()
}

pub fn days_ago(days: i64) -> String {
    (Timestamp::now() - SignedDuration::from_hours(24 * days)).to_string()[..10].to_owned()
}

pub fn sorted(mut ids: Vec<String>) -> Vec<String> {
    ids.sort();
    ids
}

pub fn number_from_env(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

/// The deadline only keeps a failing test from hanging.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came about");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A process that ends with its test.
pub struct Background(Option<Child>);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    pub fn logging_to(command: &mut Command, log: &Path) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(File::create(log).unwrap()).spawn().unwrap()))
    }

    pub fn signal(&self, name: &str) {
        let id = self.0.as_ref().unwrap().id();
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {id}")]).status().unwrap().success());
    }

    pub fn kill(mut self) -> Run {
        self.0.as_mut().unwrap().kill().unwrap();
        self.finish()
    }

    pub fn finish(mut self) -> Run {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            drop((child.kill(), child.wait()));
        }
    }
}
