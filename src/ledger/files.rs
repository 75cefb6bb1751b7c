//! What a job has noted about files, beyond what the load records say.

use foldhash::HashMap;
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Ledger, Result, from_word, timestamp, to_word};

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
    pub reason: Option<String>,
}

impl FileNote {
    pub fn new(state: FileState, stamp: &str, since: Timestamp) -> Self {
        Self { state, stamp: stamp.to_owned(), since, sure: true, hash: None, settings: None, reason: None }
    }
}

const SELECT: &str = "SELECT url, state, stamp, since, sure, hash, settings, reason FROM files";

fn url_and_note(row: &rusqlite::Row) -> Result<(String, FileNote)> {
    let (state, since) = (from_word(row.get(1)?)?, timestamp(row.get(3)?));
    Ok((
        row.get(0)?,
        FileNote {
            state,
            stamp: row.get(2)?,
            since,
            sure: row.get(4)?,
            hash: row.get(5)?,
            settings: row.get(6)?,
            reason: row.get(7)?,
        },
    ))
}

impl Ledger {
    pub fn notes(&self, job: i64) -> Result<HashMap<String, FileNote>> {
        self.connection.prepare(&format!("{SELECT} WHERE job = ?"))?.query_and_then([job], url_and_note)?.collect()
    }

    pub fn held_notes(&self, job: i64) -> Result<Vec<(String, FileNote)>> {
        let mut query = self.connection.prepare_cached(&format!("{SELECT} WHERE job = ? AND state = 'held'"))?;
        query.query_and_then([job], url_and_note)?.collect()
    }

    pub fn note(&self, job: i64, url: &str) -> Result<Option<FileNote>> {
        let mut query = self.connection.prepare_cached(&format!("{SELECT} WHERE job = ? AND url = ?"))?;
        Ok(query.query_and_then(params![job, url], url_and_note)?.next().transpose()?.map(|(_, note)| note))
    }

    /// `None` removes a file's note.
    pub fn save_notes(&self, job: i64, notes: &[(String, Option<FileNote>)]) -> Result<()> {
        if notes.is_empty() {
            return Ok(());
        }
        let transaction = self.write()?;
        for (url, note) in notes {
            match note {
                None => transaction
                    .prepare_cached("DELETE FROM files WHERE job = ? AND url = ?")?
                    .execute(params![job, url])?,
                Some(FileNote { state, stamp, since, sure, hash, settings, reason }) => {
                    transaction.prepare_cached("INSERT OR REPLACE INTO files VALUES (?,?,?,?,?,?,?,?,?)")?.execute(
                        params![job, url, to_word(state)?, stamp, since.as_millisecond(), sure, hash, settings, reason],
                    )?
                }
            };
        }
        transaction.commit()?;
        crate::crash::point("saved notes about files");
        Ok(())
    }
}
