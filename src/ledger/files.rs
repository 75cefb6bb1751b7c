//! What a job has noted about files, beyond what the load records say.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Ledger, Result, Row, from_word, params, to_word};
use crate::diagnostic::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileState {
    /// Seen, and not read yet.
    Seen,
    /// Its bytes are those of a delivery, under a stamp that the load record lacks.
    Delivered,
    Held,
    Skipped,
    Empty,
    /// Changed, under `on_change = "ignore"`.
    Ignored,
    /// Another name's bytes, under `duplicates = "skip"`.
    Duplicate,
    /// Dated outside the window, and reported as such.
    Outside,
}

/// True of the file for as long as it has this stamp.
#[derive(Clone, Debug, PartialEq)]
pub struct FileNote {
    pub state: FileState,
    pub stamp: String,
    /// When the stamp was first seen, by our clock.
    pub since: Timestamp,
    /// The file was read after its stamp's tick had passed, so it cannot have changed under the same stamp.
    pub sure: bool,
    pub hash: Option<String>,
    /// The job's settings when it was judged.
    pub settings: Option<String>,
    pub reason: Option<Diagnostic>,
}

impl FileNote {
    pub fn new(state: FileState, stamp: &str, since: Timestamp) -> Self {
        Self { state, stamp: stamp.to_owned(), since, sure: true, hash: None, settings: None, reason: None }
    }
}

const SELECT: &str = "SELECT url, state, stamp, since, sure, hash, settings, reason FROM files";

fn url_and_note(row: &Row) -> Result<(String, FileNote)> {
    let note = FileNote::new(from_word(row.get(1)?)?, row.get(2)?, row.get(3)?);
    Ok((
        row.get(0)?,
        FileNote { sure: row.get(4)?, hash: row.get(5)?, settings: row.get(6)?, reason: row.get(7)?, ..note },
    ))
}

const SAVE: &str = "INSERT INTO files VALUES (?,?,?,?,?,?,?,?,?) ON CONFLICT (job, url) DO UPDATE SET
    state = ?3, stamp = ?4, since = ?5, sure = ?6, hash = ?7, settings = ?8, reason = ?9";

impl Ledger {
    pub fn notes(&self, job: i64) -> Result<HashMap<String, FileNote>> {
        Ok(self.database.query(&format!("{SELECT} WHERE job = ?"), params![job], url_and_note)?.into_iter().collect())
    }

    pub fn held_notes(&self, job: i64) -> Result<Vec<(String, FileNote)>> {
        self.database.query(&format!("{SELECT} WHERE job = ? AND state = 'held'"), params![job], url_and_note)
    }

    pub fn note(&self, job: i64, url: &str) -> Result<Option<FileNote>> {
        let query = format!("{SELECT} WHERE job = ? AND url = ?");
        Ok(self.database.find(&query, params![job, url], url_and_note)?.map(|(_, note)| note))
    }

    /// `None` removes a file's note. Of several for one file, the last counts.
    pub fn save_notes(&self, job: i64, notes: &[(String, Option<FileNote>)]) -> Result<()> {
        if notes.is_empty() {
            return Ok(());
        }
        let (mut removed, mut saved) = (Vec::new(), Vec::new());
        for (url, note) in BTreeMap::from_iter(notes.iter().map(|(url, note)| (url, note))) {
            match note {
                None => removed.push(params![job, url]),
                Some(FileNote { state, stamp, since, sure, hash, settings, reason }) => {
                    saved.push(params![job, url, to_word(state)?, stamp, *since, *sure, hash, settings, reason])
                }
            }
        }
        let transaction = self.write_job(job)?;
        transaction.execute_each("DELETE FROM files WHERE job = ? AND url = ?", removed)?;
        transaction.execute_each(SAVE, saved)?;
        transaction.commit()?;
        crate::crash::point("saved notes about files");
        Ok(())
    }
}
