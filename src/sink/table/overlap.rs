//! In a merge, keeps the removal of one file from deleting keys that another file still has.

use super::DELIVERY;
use super::database::Database;
use super::records::Records;
use crate::sink::{Removed, Result, SinkError, Staying};

/// The deliveries that a merge takes out.
pub(super) struct Leaving<'a> {
    /// Their values of `_delivery`, as an SQL list.
    pub list: &'a str,
    pub staying: Option<&'a Staying<'a>>,
    /// Only a delivery with a lower id may have rows that have to take the place of theirs.
    pub hides_below: u64,
    /// The values of `_delivery` of the rows that have been staged to do so.
    pub restoring: Vec<i64>,
    /// They may have deleted keys by `delete_when`, so a key that the table lacks is restored too.
    pub may_have_deleted: bool,
}

impl Leaving<'_> {
    /// Fails with `Overlap` if a row is about to go that another delivery may have a version of. `unreplaced` is SQL that
    /// follows `FROM table AS t`, and narrows its rows to those that no new row takes the place of.
    pub fn check(&self, database: &mut dyn Database, unreplaced: &str) -> Result<()> {
        let Some(staying) = self.staying else { return Ok(()) };
        let going =
            format!("SELECT 1 FROM {} AS t {unreplaced} AND t.{DELIVERY} IN ({}) LIMIT 1", database.table(), self.list);
        if database.scan(&going)?.is_empty() {
            return Ok(());
        }
        // A file that has all its rows in the table shares no key with another.
        let mut ids = Records(database).with_fewer_rows_than_loaded()?;
        ids.retain(|id| *id < self.hides_below);
        let ids = staying(&ids)?;
        if ids.is_empty() { Ok(()) } else { Err(SinkError::Overlap(ids)) }
    }

    /// Under `delete_when`: notes whether the `removed` deliveries may have deleted keys. If another may have had such a
    /// key, fails with `Overlap` for all that may have it, since any of them may have deleted it too.
    pub fn check_deletes(&mut self, database: &mut dyn Database, removed: &[Removed]) -> Result<()> {
        // A row that deletes counts as loaded, and is not in the table.
        let ids = Records(database).with_fewer_rows_than_loaded()?;
        self.may_have_deleted = removed.iter().any(|removed| ids.binary_search(&removed.id).is_ok());
        let Some(staying) = self.staying.filter(|_| self.may_have_deleted) else { return Ok(()) };
        let ids = staying(&ids)?;
        if ids.iter().any(|id| *id < self.hides_below) { Err(SinkError::Overlap(ids)) } else { Ok(()) }
    }
}
