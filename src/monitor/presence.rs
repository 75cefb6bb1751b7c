//! Whether a daemon serves a config. Each one keeps a file in the state folder locked for as long as it lives.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::config::{folder_of, jobs_folder};

const PREFIX: &str = "daemon-";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Daemon {
    /// As it was given, since its links may lead elsewhere by now.
    pub folder: PathBuf,
    pub address: SocketAddr,
    pub started: Timestamp,
    /// `None` if it runs, or has died.
    pub stopped: Option<Timestamp>,
    /// Whether its file is locked. The stored value is ignored.
    pub running: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    daemon: Daemon,
    /// An alert of a failing ledger has been sent, and its all-clear has not. The ledger could not record that itself.
    owes_all_clear: bool,
}

impl Daemon {
    pub fn has_died(&self) -> bool {
        !self.running && self.stopped.is_none()
    }

    /// The one that serves the job files in `folder`, or else the last that did.
    pub fn find(state: &Path, folder: &Path) -> Option<Self> {
        let real = |folder: &Path| folder_of(&jobs_folder(folder).join("job"));
        let read = |path: PathBuf| {
            let file = File::open(path).ok()?;
            let running = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
            Some(Self { running, ..read(&file)?.daemon })
        };
        let own = files(state).filter_map(read).filter(|daemon| real(&daemon.folder) == real(folder));
        own.max_by_key(|daemon| (daemon.running, daemon.started))
    }

    /// Has the daemons of this state folder try their failing jobs again now.
    pub fn nudge(state: &Path) {
        for path in files(state) {
            // They would get there by themselves, only later.
            let _ = OpenOptions::new().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
    }
}

fn files(state: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(state).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)).map(|entry| entry.path())
}

fn read(file: &File) -> Option<Record> {
    serde_json::from_reader(io::BufReader::new(file)).ok()
}

/// The file that a running daemon holds. It is reused and overwritten in place, which needs no room on a full disk.
pub struct Presence {
    file: Option<File>,
    record: Record,
    is_saved: bool,
    touched: Option<SystemTime>,
}

impl Presence {
    /// A state folder that cannot be written does not keep the daemon from starting.
    pub fn announce(state: &Path, folder: &Path, address: SocketAddr) -> Self {
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
        let (file, owes_all_clear) = claim(state, &folder).map_or((None, false), |(file, owes)| (Some(file), owes));
        let daemon = Daemon { folder, address, started: Timestamp::now(), stopped: None, running: true };
        let mut presence = Self { file, record: Record { daemon, owes_all_clear }, is_saved: false, touched: None };
        presence.save();
        presence.was_nudged();
        presence
    }

    pub fn owes_all_clear(&self) -> bool {
        self.record.owes_all_clear
    }

    pub fn set_owes_all_clear(&mut self, owes: bool) {
        self.record.owes_all_clear = owes;
        self.save();
    }

    pub fn leave(&mut self) {
        self.record.daemon.stopped = Some(Timestamp::now());
        self.save();
    }

    /// Whether a command has nudged it since the last call. It also writes a record for which there was no room before.
    pub fn was_nudged(&mut self) -> bool {
        if !self.is_saved {
            self.save();
        }
        let touched = self.file.as_ref().and_then(|file| file.metadata().ok()?.modified().ok());
        std::mem::replace(&mut self.touched, touched) != touched && self.is_saved
    }

    fn save(&mut self) {
        let (Some(file), Ok(text)) = (&self.file, serde_json::to_vec(&self.record)) else { return };
        self.is_saved = file.write_all_at(&text, 0).and_then(|()| file.set_len(text.len() as u64)).is_ok();
    }
}

/// The first file of this folder that no daemon holds, and whether its last one owed an all-clear.
fn claim(state: &Path, folder: &Path) -> io::Result<(File, bool)> {
    crate::context::create_private_folder(state)?;
    let mut number = 0;
    loop {
        let path = state.join(format!("{PREFIX}{:016x}-{number}", xxh3_64(folder.as_os_str().as_encoded_bytes())));
        let is_old = path.exists();
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)?;
        match file.try_lock() {
            Ok(()) => {
                // One that could not write its record had a full disk.
                let owes = read(&file).map_or(is_old, |record| record.owes_all_clear);
                return Ok((file, owes));
            }
            Err(TryLockError::WouldBlock) => number += 1,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nudge_is_heard_once() {
        let state = tempfile::tempdir().unwrap();
        let mut presence = Presence::announce(state.path(), state.path(), ([127, 0, 0, 1], 0).into());
        assert!(!presence.was_nudged());
        Daemon::nudge(state.path());
        assert_eq!([presence.was_nudged(), presence.was_nudged()], [true, false]);
    }
}
