//! Finds out whether the removal of one file would delete keys that another file still has.

use super::terms::{FILE, Terms};
use crate::sink::merge::Fallback;
use crate::sink::table::DELIVERY;
use crate::sink::table::database::Database;
use crate::sink::table::records::Records;
use crate::sink::{Removed, Result};

const LEAVES: &str = "_ingestd_leaves";

/// The deliveries that a merge takes out.
pub struct Leaving<'a> {
    /// Their values of `_delivery`, as an SQL list.
    pub list: &'a str,
    pub fallback: Option<Fallback<'a>>,
    /// The values of `_delivery` of the rows that have been staged to take the place of theirs.
    pub restoring: Vec<i64>,
    /// They may have deleted keys by `delete_when`, so a key that the table lacks is restored too.
    pub may_have_deleted: bool,
}

impl Leaving<'_> {
    /// Fails with `Overlap` if a row is about to go that another delivery may have a version of. `unreplaced` is SQL that
    /// follows `FROM table AS t`, and narrows its rows to those that no new row takes the place of.
    pub fn check(&self, database: &mut dyn Database, unreplaced: &str) -> Result<()> {
        let Some(fallback) = self.fallback else { return Ok(()) };
        let going =
            format!("SELECT 1 FROM {} AS t {unreplaced} AND t.{DELIVERY} IN ({}) LIMIT 1", database.table(), self.list);
        if database.scan(&going)?.is_empty() {
            return Ok(());
        }
        fallback.check(&Records(database).with_fewer_rows_than_loaded()?, false)
    }

    /// Under `delete_when`: notes whether the `removed` deliveries may have deleted keys, and fails with `Overlap` if
    /// another may have had such a key. It does not go by tombstones, of which the first release left none.
    pub fn check_deletes(&mut self, database: &mut dyn Database, removed: &[Removed]) -> Result<()> {
        // A row that deletes counts as loaded, and is not in the table.
        let ids = Records(database).with_fewer_rows_than_loaded()?;
        self.may_have_deleted = removed.iter().any(|removed| ids.binary_search(&removed.id).is_ok());
        self.fallback.filter(|_| self.may_have_deleted).map_or(Ok(()), |fallback| fallback.check(&ids, true))
    }

    /// Follows the new rows in a `FROM`. Of the files that are restored from, only the keys count whose rows are leaving
    /// or may have been deleted.
    pub fn rows_that_count(&self, Terms { table, key, .. }: &Terms) -> String {
        if self.restoring.is_empty() {
            return String::new();
        }
        let (list, restoring) = (self.list, self.restoring.iter().map(i64::to_string).collect::<Vec<_>>().join(", "));
        let (rows, counts) = match self.may_have_deleted {
            true => {
                (format!("{DELIVERY} AS {LEAVES} FROM {table}"), format!("{LEAVES} IN ({list}) OR {LEAVES}0 IS NULL"))
            }
            false => (format!("1 AS {LEAVES} FROM {table} WHERE {DELIVERY} IN ({list})"), format!("{LEAVES} = 1")),
        };
        let aliased =
            |operator| Vec::from_iter(key.iter().zip(0..).map(|(name, at)| format!("{name} {operator} {LEAVES}{at}")));
        let (selected, same) = (aliased("AS").join(", "), aliased("=").join(" AND "));
        format!(" LEFT JOIN (SELECT {selected}, {rows}) AS t ON {same} WHERE {FILE} NOT IN ({restoring}) OR {counts}")
    }
}
