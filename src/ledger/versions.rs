//! The index of the copies in the spool.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Ledger, Result, from_json, params, to_word};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeptFor {
    /// It has not loaded, so this may be the only copy. It is never pruned.
    Held,
    /// It has loaded or was skipped, and stays as long as `keep_versions` says.
    Replay,
    /// It was deleted from the source.
    Deleted,
}

/// Also stored beside its copy in the spool, so this is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub number: u64,
    pub url: String,
    pub size: u64,
    pub hash: String,
    pub kept_at: Timestamp,
    pub kept_for: KeptFor,
    /// The values of the name's groups, and the logical time that selected it.
    pub groups: Vec<(String, Option<String>)>,
    pub date: Option<Timestamp>,
}

/// In `pruned`: the number has been given out, and its copy is on the way. `version` is then the time of that.
const RESERVED: i64 = 2;

impl Ledger {
    /// Counts pruned versions too, so that a number never comes to mean other bytes.
    pub fn last_version(&self, owner: &str) -> Result<u64> {
        let query = "SELECT coalesce(max(number), 0) FROM versions WHERE owner = ?";
        Ok(self.database.number(query, params![owner])?.unsigned_abs())
    }

    /// The number for a new copy. Machines that share a job make copies side by side, so there it is reserved.
    pub fn next_version(&self, owner: &str) -> Result<u64> {
        if !self.is_shared() {
            return Ok(self.last_version(owner)? + 1);
        }
        let transaction = self.database.write(("versions", owner))?;
        let number = self.last_version(owner)? + 1;
        let values = params![owner, number, RESERVED, self.now().to_string()];
        transaction.execute("INSERT INTO versions VALUES (?,?,'','',?,?,'',0)", values)?;
        transaction.commit().map(|()| number)
    }

    /// The numbers whose copies have not been saved, and since when.
    pub fn reserved_versions(&self, owner: &str) -> Result<Vec<(u64, Timestamp)>> {
        let query = "SELECT number, version FROM versions INDEXED BY versions_by_url WHERE owner = ? AND url = '' AND pruned = ?";
        let reserved = |row: &super::Row| Ok((row.get(0)?, row.get::<&str>(1)?.parse().unwrap_or_default()));
        self.database.query(query, params![owner, RESERVED], reserved)
    }

    pub fn give_up_version(&self, owner: &str, number: u64) -> Result<()> {
        let prune = "UPDATE versions SET pruned = 1 WHERE owner = ? AND number = ? AND pruned = ?";
        self.database.execute(prune, params![owner, number, RESERVED]).map(drop)
    }

    /// Oldest first; of one file, or of all.
    pub fn versions(&self, owner: &str, url: Option<&str>) -> Result<Vec<Version>> {
        let of_file = if url.is_some() { "INDEXED BY versions_by_url WHERE url = ?2 AND" } else { "WHERE" };
        let query = format!("SELECT version FROM versions {of_file} owner = ?1 AND pruned = 0 ORDER BY number");
        self.database.query(&query, Vec::from_iter([owner].into_iter().chain(url).map(Into::into)), from_json)
    }

    /// The copy of these bytes of this file.
    pub fn version_with(&self, owner: &str, url: &str, hash: &str) -> Result<Option<Version>> {
        let query = "SELECT version FROM versions INDEXED BY versions_by_url
            WHERE owner = ? AND url = ? AND hash = ? AND pruned = 0 ORDER BY number";
        self.database.find(query, params![owner, url, hash], from_json)
    }

    /// Those kept for this reason at this time or earlier. A copy from the first release may be among them whatever its
    /// reason and age, until it is saved again.
    pub fn versions_kept_for(&self, owner: &str, kept_for: KeptFor, until: Timestamp) -> Result<Vec<Version>> {
        let query = "SELECT version FROM versions INDEXED BY versions_by_age
            WHERE owner = ? AND pruned = 0 AND kept_for = ? AND kept_at <= ? ORDER BY number";
        self.database.query(query, params![owner, to_word(kept_for)?, until], from_json)
    }

    /// The number of the newest copy that is not held and has `newer` such copies after it, or 0.
    pub fn version_behind(&self, owner: &str, newer: u64) -> Result<u64> {
        let query = "SELECT number FROM versions WHERE owner = ? AND pruned + 0 = 0 AND kept_for <> 'held'
            ORDER BY number DESC LIMIT 1 OFFSET ?";
        Ok(self.database.find(query, params![owner, newer], |row| row.get(0))?.unwrap_or(0))
    }

    /// The URL of a file that the job has noted or kept, to tell which files are its own.
    pub fn sample_url(&self, job: i64, owner: &str) -> Result<Option<String>> {
        let query = "SELECT url FROM files WHERE job = ?
            UNION ALL SELECT url FROM versions WHERE owner = ? AND pruned = 0 LIMIT 1";
        self.database.find(query, params![job, owner], |row| row.get(0))
    }

    pub fn forget_versions(&self, owner: &str) -> Result<()> {
        self.database.execute("DELETE FROM versions WHERE owner = ?", params![owner]).map(drop)
    }

    /// The highest number stays, so that it is never given out again.
    pub fn forget_pruned_versions(&self, owner: &str) -> Result<()> {
        let values = params![owner, self.last_version(owner)?];
        self.database
            .execute(
                "DELETE FROM versions INDEXED BY versions_by_age WHERE owner = ? AND pruned = 1 AND number < ?",
                values,
            )
            .map(drop)
    }

    pub fn save_version(&self, owner: &str, version: &Version, pruned: bool) -> Result<()> {
        let save = "INSERT INTO versions VALUES (?,?,?,?,?,?,?,?) ON CONFLICT (owner, number)
            DO UPDATE SET url = ?3, hash = ?4, pruned = ?5, version = ?6, kept_for = ?7, kept_at = ?8";
        let (json, kept_for) = (serde_json::to_string(version)?, to_word(version.kept_for)?);
        let values =
            params![owner, version.number, &version.url, &version.hash, pruned, json, kept_for, version.kept_at];
        self.database.execute(save, values).map(drop)
    }
}
