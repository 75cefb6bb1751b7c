//! The index of the copies in the spool.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Ledger, Result};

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

impl Ledger {
    /// Counts pruned versions too, so that a number never comes to mean other bytes.
    pub fn last_version(&self, owner: &str) -> Result<u64> {
        let query = "SELECT coalesce(max(number), 0) FROM versions WHERE owner = ?";
        Ok(self.connection.query_row(query, [owner], |row| row.get::<_, i64>(0))?.unsigned_abs())
    }

    /// Oldest first; of one file, or of all.
    pub fn versions(&self, owner: &str, url: Option<&str>) -> Result<Vec<Version>> {
        let of_file = if url.is_some() { "INDEXED BY versions_by_url WHERE url = ?2" } else { "WHERE ?2 IS NULL" };
        let mut query = self.connection.prepare_cached(&format!(
            "SELECT version FROM versions {of_file} AND owner = ?1 AND NOT pruned ORDER BY number"
        ))?;
        query.query_and_then(params![owner, url], |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?.collect()
    }

    /// The highest number stays, so that it is never given out again.
    pub fn forget_pruned_versions(&self, owner: &str) -> Result<()> {
        let values = params![owner, true, self.last_version(owner)? as i64];
        self.connection.execute("DELETE FROM versions WHERE owner = ? AND pruned = ? AND number < ?", values)?;
        Ok(())
    }

    pub fn save_version(&self, owner: &str, version: &Version, pruned: bool) -> Result<()> {
        let values =
            params![owner, version.number as i64, version.url, version.hash, pruned, serde_json::to_string(version)?];
        self.connection.prepare_cached("INSERT OR REPLACE INTO versions VALUES (?,?,?,?,?,?)")?.execute(values)?;
        Ok(())
    }
}
