//! The statements by which a history closes the versions that have changed.

use super::terms::{DELETES, LATEST, SINCE, Terms};
use crate::sink::MergeOptions;
use crate::sink::merge::{VALID_FROM, VALID_TO};
use crate::sink::table::DELIVERY;
use crate::sink::table::database::Dialect;
use crate::sink::table::layout::Layout;

/// When the version in `s` begins: at `time`, unless its key has versions from after that.
pub fn since(terms: &Terms, time: &str) -> String {
    let (Terms { table, same_key, .. }, end) = (terms, format!("coalesce(t.{VALID_TO}, t.{VALID_FROM})"));
    format!("coalesce((SELECT max({end}) FROM {table} AS t WHERE {same_key} AND {end} > {time}), {time})")
}

/// Closes the current versions for which `is_lacking` holds.
pub fn close_lacking(terms: &Terms, is_lacking: &str, time: &str) -> String {
    let end = format!("CASE WHEN {VALID_FROM} > {time} THEN {VALID_FROM} ELSE {time} END");
    format!("UPDATE {} SET {VALID_TO} = {end} WHERE {is_lacking}", terms.table)
}

/// The job's rows have so many `columns`.
pub fn close_changed(
    dialect: &dyn Dialect,
    terms: &Terms,
    layout: &Layout,
    options: &MergeOptions,
    columns: usize,
) -> Vec<String> {
    let compared = layout.targets.iter().filter(|target| !target.is_key && target.source < options.compared(columns));
    let values = |alias| {
        let value = |name: &str, kind| dialect.exact(format!("{alias}.{}", dialect.quoted(name)), kind);
        compared.clone().map(|target| value(&target.name, &target.kind)).collect::<Vec<_>>().join(", ")
    };
    let (old, new) = (values("t"), values("s"));
    let differs = if old.is_empty() { String::new() } else { format!(" OR {}", dialect.differs(&old, &new)) };
    let ends = format!("{}{} AND (s.{DELETES} = 1{differs})", terms.is_current, terms.and_wins(None));
    let mut statements = vec![dialect.update_from(LATEST, &[(VALID_TO.into(), SINCE.into())], &ends)];
    // A late file must be able to tell that a later one has had the row.
    if options.goes_by_file_order() && layout.delivery.is_some() {
        statements.push(dialect.update_from(LATEST, &[(DELIVERY.into(), DELIVERY.into())], &terms.is_current));
    }
    statements
}
