//! A job in a temporary folder, run through the real binary.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// Has `job.toml`, its source `in`, its sink `out` and its `state`.
pub struct Project {
    folder: TempDir,
}

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// A job from `in` to JSON Lines in `out`. `more` follows the keys of `[source]`, and may start other tables.
    pub fn new(more: &str) -> Self {
        Self::with_job(&format!("[sink]\nurl = 'out'\nformat = 'jsonl'\n\n[source]\nurl = 'in'\nsettle = '0s'\n{more}"))
    }

    pub fn with_job(job: &str) -> Self {
        let project = Self { folder: tempfile::tempdir().unwrap() };
        fs::create_dir(project.path("in")).unwrap();
        project.write("job.toml", job);
        project
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        self
    }

    /// Puts a file in the source.
    pub fn deliver(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        self.write(&format!("in/{name}"), content)
    }

    pub fn edit_job(&self, old: &str, new: &str) -> &Self {
        self.write("job.toml", fs::read_to_string(self.path("job.toml")).unwrap().replacen(old, new, 1))
    }

    /// Adds a `[columns]` with the entries that the run's message proposes and that have this key.
    pub fn follow_advice(&self, run: &Run, key: &str) -> &Self {
        let message = run.stderr.lines().find(|line| line.contains("in [columns]")).unwrap();
        let entries: Vec<_> = message.split('`').filter(|part| part.contains(&format!("= {{ {key} ="))).collect();
        self.edit_job("[sink]", &format!("[columns]\n{}\n[sink]", entries.join("\n")))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.current_dir(self.folder.path()).args(arguments).args(["--state", "state"]);
        command
    }

    pub fn ingestd(&self, arguments: &[&str]) -> Run {
        self.command(arguments).output().unwrap().into()
    }

    pub fn run(&self) -> Run {
        self.ingestd(&["run", "job.toml", "--json"])
    }

    /// The rows of a JSON Lines sink in `out`, in order.
    pub fn rows(&self) -> Vec<Value> {
        self.json_lines("out")
    }

    /// Every line of the folder's `.jsonl` files, in name order.
    pub fn json_lines(&self, folder: &str) -> Vec<Value> {
        let mut files: Vec<_> =
            fs::read_dir(self.path(folder)).into_iter().flatten().map(|file| file.unwrap().path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
        files.sort();
        files.iter().flat_map(|file| json_lines(&fs::read_to_string(file).unwrap())).collect()
    }
}

/// `INGESTD_TEST_BINARY` names a copy, which a rebuild during a long run leaves alone.
pub fn binary() -> PathBuf {
    std::env::var_os("INGESTD_TEST_BINARY").map_or_else(|| env!("CARGO_BIN_EXE_ingestd").into(), PathBuf::from)
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// The first object that `--json` printed.
    pub fn json(&self) -> Value {
        json_lines(&self.stdout).remove(0)
    }
}
