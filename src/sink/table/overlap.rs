//! In a merge, keeps the removal of one file from deleting keys that another file still has.

use foldhash::HashSet;

use super::DELIVERY;
use super::database::Database;
use super::records::Records;
use crate::sink::{Removed, Result, SinkError};

/// The deliveries that a merge takes out.
pub(super) struct Leaving<'a> {
    /// Their values of `_delivery`, as an SQL list.
    pub list: &'a str,
    /// The ids of the live deliveries whose rows may have to take the place of theirs.
    pub others: HashSet<u64>,
    /// The values of `_delivery` of the rows that have been staged to do so.
    pub restoring: Vec<i64>,
    /// They may have deleted keys by `delete_when`, so a key that the table lacks is restored too.
    pub may_have_deleted: bool,
}

impl Leaving<'_> {
    /// Fails with `Overlap` if a row is about to go that one of the others may have a version of. `unreplaced` is SQL that
    /// follows `FROM table AS t`, and narrows its rows to those that no new row takes the place of.
    pub fn check(&self, database: &mut dyn Database, unreplaced: &str) -> Result<()> {
        let going =
            format!("SELECT 1 FROM {} AS t {unreplaced} AND t.{DELIVERY} IN ({}) LIMIT 1", database.table(), self.list);
        if self.others.is_empty() || database.scan(&going)?.is_empty() {
            return Ok(());
        }
        // A file that has all its rows in the table shares no key with another.
        let mut ids = Records(database).with_fewer_rows_than_loaded()?;
        ids.retain(|id| self.others.contains(id));
        if ids.is_empty() { Ok(()) } else { Err(SinkError::Overlap(ids)) }
    }
}

/// Under `delete_when`: whether the `removed` deliveries may have deleted keys. If one of `others` may have had such a
/// key, fails with `Overlap` for all of `staying` that may have it, since any of them may have deleted it too.
pub(super) fn check_deletes(
    database: &mut dyn Database,
    removed: &[Removed],
    others: &HashSet<u64>,
    staying: &HashSet<u64>,
) -> Result<bool> {
    // A row that deletes counts as loaded, and is not in the table.
    let mut ids = Records(database).with_fewer_rows_than_loaded()?;
    let may_have_deleted = removed.iter().any(|removed| ids.binary_search(&removed.id).is_ok());
    if may_have_deleted && ids.iter().any(|id| others.contains(id)) {
        ids.retain(|id| staying.contains(id));
        return Err(SinkError::Overlap(ids));
    }
    Ok(may_have_deleted)
}
