//! The rules of merges and histories that tables and Delta Lake share. Each applies them to its own rows.

mod keys;
mod late;
mod merged_over;
mod screen;

use std::sync::Arc;

use super::{Load, Placement, Result, SinkError, Staying, Which, too_few};
use crate::diagnostic::{Code, Diagnostic};
use crate::recipe::Condition;
use crate::schema::{Column, Type, name_key};
use crate::values::counted;
pub(super) use keys::{RowHasher, outranks, push_rank};
pub use late::LateFiles;
pub(super) use late::Touch;
pub use merged_over::MergedOver;
pub(super) use screen::{Refused, deletions, screen};

pub(super) const VALID_FROM: &str = "_valid_from";
pub(super) const VALID_TO: &str = "_valid_to";
/// `_source_file` and `_loaded_at`.
const LINEAGE_COLUMNS: usize = 2;

#[derive(Clone, Debug)]
pub struct MergeOptions {
    pub key: Vec<String>,
    pub order_by: Option<String>,
    pub delete_when: Option<Arc<Condition>>,
    /// Each delivery is the whole table.
    pub full_dumps: bool,
    /// A changed row closes its earlier version, and does not overwrite it.
    pub keeps_history: bool,
    /// The rows end with their lineage.
    pub has_lineage: bool,
}

impl MergeOptions {
    /// Whether each delivery must see the table as the one before has left it.
    pub fn goes_file_by_file(&self) -> bool {
        self.full_dumps || self.keeps_history
    }

    /// Whether the files behind one that cannot load must wait for it. Of a merge's dumps only the last counts.
    pub fn needs_every_file(&self) -> bool {
        self.keeps_history || !self.full_dumps
    }

    /// Whether a new row must outrank the table's. A dump always wins.
    pub(super) fn ranks_against_table(&self) -> bool {
        self.order_by.is_some() && !self.full_dumps
    }

    /// Whether the order of the files decides, key by key. Each row must then name the last file that had it.
    pub fn goes_by_file_order(&self) -> bool {
        self.order_by.is_none() && !self.full_dumps
    }

    /// Whether a deleted key leaves a tombstone, which keeps older rows from bringing it back.
    pub(super) fn keeps_tombstones(&self) -> bool {
        self.delete_when.is_some() && !self.full_dumps
    }

    /// The setting that decides by this column what becomes of a row, if any does.
    pub fn setting_that_reads(&self, column: &str) -> Option<&'static str> {
        if self.order_by.as_ref().is_some_and(|name| name_key(name) == name_key(column)) {
            return Some("[sink] order_by");
        }
        self.delete_when.as_ref().filter(|condition| condition.reads(column)).map(|_| "[sink] delete_when")
    }

    /// Of so many `columns`, how many make a new version when they change.
    pub(super) fn compared(&self, columns: usize) -> usize {
        columns.saturating_sub(if self.has_lineage { LINEAGE_COLUMNS } else { 0 })
    }

    /// Why no row with these columns can be merged.
    pub fn lacking_column(&self, columns: &[Column], has: impl Fn(&str) -> bool) -> Option<Diagnostic> {
        if let Some(name) = self.key.iter().chain(&self.order_by).find(|name| !has(name)) {
            let cause = format!("the file or the table has no column {name:?} to merge by");
            return Some(super::unfit(cause, "check [sink] key and order_by"));
        }
        let name = self.delete_when.as_ref()?.missing_from(columns)?;
        Some(super::unfit(
            format!("the file has no column {name:?}"),
            "check [sink] delete_when, or declare it as optional in [columns]",
        ))
    }
}

/// For an `order_by` column that the table has as text.
pub(super) fn sorts_as_text(column: &Column, name_in_table: &str) -> Diagnostic {
    super::unfit(
        format!("[sink] order_by has values of type {}, which would sort as text in {name_in_table:?}", column.kind),
        "give the table's column that type, or declare it in [columns]: as a float for numbers, or as text if its spelling \
         sorts rightly",
    )
}

/// For a column whose earlier values, in rows or tombstones, do not compare rightly with those of its new type.
pub(super) fn no_longer_compares(name: &str) -> Diagnostic {
    let cause = format!("column {name:?} has another type now, so its values cannot be compared with the table's");
    super::unfit(
        cause,
        "declare its earlier type in [columns], or have all files give the new one and run `ingestd rebuild`",
    )
}

pub(super) fn hold_all(load: &Load, reason: &Diagnostic) -> SinkError {
    SinkError::Hold(load.added.iter().map(|added| (added.url.clone(), reason.clone())).collect())
}

/// Dates or numbers that stay text, because their spelling is in doubt, do not sort as what they are.
pub(super) fn check_order_is_sure(order_by: &Column, load: &Load) -> Result<()> {
    let read = load.memory.schema.columns.iter().find(|read| name_key(&read.name) == name_key(&order_by.name));
    match read.and_then(|read| read.doubt) {
        Some(doubt) if order_by.kind == Type::Text && !load.added.is_empty() => {
            let (why, remedy) = doubt.cause_and_remedy();
            let cause = format!("[sink] order_by would sort {:?} as text, because {why}", order_by.name);
            Err(hold_all(load, &Diagnostic::new(Code::SinkRejected, cause).in_column(&order_by.name).advise(remedy)))
        }
        _ => Ok(()),
    }
}

/// Holds a dump that lacks too many of the table's `keys`.
pub(super) fn check_dump(keys: u64, lacking: u64, load: &Load, placement: &Placement) -> Result<()> {
    if placement.max_shrink.is_none_or(|most| most.allows(keys, keys.saturating_sub(lacking))) {
        return Ok(());
    }
    Err(hold_all(load, &too_few(&format!("it lacks {lacking} of the table's {}", counted(keys, "key")))))
}

/// Keeps the removal of one delivery from losing keys that another still has.
#[derive(Clone, Copy)]
pub(super) struct Fallback<'a> {
    pub staying: &'a Staying<'a>,
    /// Only a delivery with a lower id may have rows that have to take the place of the removed ones.
    hides_below: u64,
}

impl<'a> Fallback<'a> {
    /// `None` if there is nothing to fall back on, or if it has been staged already.
    pub fn of(options: &MergeOptions, load: &Load, placement: &'a Placement) -> Option<Self> {
        // Without `order_by` the later file wins, so it has no row hidden behind an earlier file's.
        let last_removed = load.removed.iter().map(|removed| removed.id).max();
        let hides_below = last_removed.filter(|_| options.order_by.is_none()).unwrap_or(u64::MAX);
        placement.staying.as_deref().filter(|_| placement.may_overlap).map(|staying| Self { staying, hides_below })
    }

    /// Fails with `Overlap` if a key that loses its row or its tombstone may be in another delivery. Those that are
    /// `overwritten` have fewer rows in the table than they loaded, and the others share no key with any.
    pub fn check(&self, overwritten: &[u64], undoes_deletes: bool) -> Result<()> {
        let mut ids: Vec<_> = (self.staying)(Which::Ids(overwritten))?.iter().map(|own| own.id).collect();
        if ids.iter().all(|id| *id >= self.hides_below) {
            return Ok(());
        }
        // A later delivery may have deleted the same key.
        ids.retain(|id| undoes_deletes || *id < self.hides_below);
        Err(SinkError::Overlap(ids))
    }
}
