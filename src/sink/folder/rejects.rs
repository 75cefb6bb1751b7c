//! Reads rejects back, for a person to look at.

use futures::TryStreamExt;

use super::{FolderSink, REJECTS, file_name};
use crate::sink::{Result, Sink};
use crate::store::{Entry, Scope, Store, StoreError};

const MOST_FILES: usize = 100;
const MOST_BYTES: usize = 4 << 20;

impl FolderSink {
    /// Up to `most` of a job's rejects, from the newest load back, and whether there may be more.
    pub fn read_rejects(&self, job: &str, most: usize) -> Result<(Vec<serde_json::Value>, bool)> {
        let (store, mut entries) = self.list_rejects()?;
        entries.sort_by(|first, second| second.path.cmp(&first.path));
        let (mut rejects, mut room) = (Vec::new(), MOST_BYTES);
        for entry in entries.iter().take(MOST_FILES) {
            if self.load_of_rejects(entry)?.is_none_or(|load| load.job != job) {
                continue;
            }
            let text = self.runtime.block_on(read_start(store, entry, room))?;
            room = room.saturating_sub(text.len());
            // A line that the limit has cut is no JSON.
            let lines = text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
            rejects.extend(lines.take(most + 1 - rejects.len()));
            if rejects.len() > most || room == 0 {
                rejects.truncate(most);
                return Ok((rejects, true));
            }
        }
        Ok((rejects, entries.len() > MOST_FILES))
    }

    pub(super) fn list_rejects(&self) -> Result<(&dyn Store, Vec<Entry>)> {
        let Some(store) = &self.rejects else { return Ok((&*self.store, self.list(REJECTS)?)) };
        match self.runtime.block_on(store.list(&Scope::default())) {
            Err(StoreError::NotFound(_)) => Ok((&**store, Vec::new())),
            listed => Ok((&**store, listed?)),
        }
    }

    /// `None` if another sink wrote the file, as it may in a shared folder.
    pub(super) fn load_of_rejects(&self, entry: &Entry) -> Result<Option<crate::sink::Load>> {
        let Some(number) = file_name(entry).split_once('-').and_then(|(number, _)| number.parse().ok()) else {
            return Ok(None);
        };
        let path = format!("{}/{}", self.folder(REJECTS), file_name(entry));
        Ok(self.load(number)?.filter(|load| load.publish.iter().any(|publication| publication.path == path)))
    }
}

async fn read_start(store: &dyn Store, entry: &Entry, length: usize) -> crate::store::Result<Vec<u8>> {
    let (mut stream, mut text) = (store.read(entry, 0).await?, Vec::new());
    while text.len() < length
        && let Some(bytes) = stream.try_next().await?
    {
        text.extend_from_slice(&bytes);
    }
    Ok(text)
}
