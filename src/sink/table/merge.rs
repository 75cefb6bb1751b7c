//! Upserts a load through two temporary tables, in SQL that needs no unique index on the key.

use super::DELIVERY;
use super::database::{Database, Pieces};
use super::kind::Kind;
use super::late::LateRows;
use super::layout::Layout;
use super::overlap::Leaving;
use crate::sink::Result;

const DELETES: &str = "_ingestd_deletes";
const POSITION: &str = "_ingestd_position";
const FILE: &str = "_ingestd_file";
/// They follow the job's columns in each row.
pub const OWN_COLUMNS: [&str; 3] = [DELETES, POSITION, FILE];
const LEAVES: &str = "_ingestd_leaves";
const ALL: &str = "_ingestd_rows";
const LATEST: &str = "_ingestd_latest";

/// The rows of the deliveries that are `leaving` give way whatever their order.
pub fn merge(
    database: &mut dyn Database,
    layout: &Layout,
    columns: &[(String, Kind)],
    pieces: Pieces,
    leaving: Option<&Leaving>,
    late: Option<LateRows>,
) -> Result<()> {
    let (table, removed) = (database.table(), leaving.map(|leaving| leaving.list));
    let stored: Vec<_> =
        columns.iter().map(|(name, _)| name.as_str()).filter(|name| !OWN_COLUMNS.contains(name)).collect();
    let key: Vec<_> = layout.targets.iter().filter(|target| target.is_key).map(|target| target.name.as_str()).collect();
    let each = |names: &[&str], form: &dyn Fn(String) -> String, between: &str| {
        names.iter().map(|name| form(database.quoted(name))).collect::<Vec<_>>().join(between)
    };
    let (stored_list, key_list) = (each(&stored, &|name| name, ", "), each(&key, &|name| name, ", "));
    let same_key = each(&key, &|name| format!("t.{name} = s.{name}"), " AND ");
    let order_by = layout.order_by.as_ref().map(|name| database.quoted(name));
    // The letter would sort above the digits of a longer fraction.
    let rank = |value: String| if layout.orders_by_zoned_text { format!("REPLACE({value}, 'Z', '')") } else { value };
    let order =
        order_by.as_ref().map(|name| format!("{name} IS NULL, {} DESC, ", rank(name.clone()))).unwrap_or_default();
    let replaced = removed.map(|list| format!(" OR t.{DELIVERY} IN ({list})")).unwrap_or_default();
    let wins = |otherwise: &str| {
        order_by.as_ref().map_or_else(String::new, |name| {
            let (new, old) = (rank(format!("s.{name}")), rank(format!("t.{name}")));
            format!(" AND (t.{name} IS NULL OR {new} >= {old}{otherwise})")
        })
    };
    let is_newer = wins(&replaced);
    // Of the files that are restored from, only the keys count whose rows are leaving or may have been deleted.
    let counts = leaving.filter(|leaving| !leaving.restoring.is_empty()).map_or_else(String::new, |leaving| {
        let restoring = leaving.restoring.iter().map(i64::to_string).collect::<Vec<_>>().join(", ");
        let leaves = format!("{DELIVERY} IN ({})", leaving.list);
        let (rows, counts) = match leaving.may_have_deleted {
            true => (
                format!("{DELIVERY} AS {LEAVES} FROM {table}"),
                format!("{LEAVES} IN ({}) OR {LEAVES}0 IS NULL", leaving.list),
            ),
            false => (format!("1 AS {LEAVES} FROM {table} WHERE {leaves}"), format!("{LEAVES} = 1")),
        };
        let aliased = |operator| {
            Vec::from_iter(
                key.iter().zip(0..).map(|(name, at)| format!("{} {operator} {LEAVES}{at}", database.quoted(name))),
            )
        };
        let (selected, same) = (aliased("AS").join(", "), aliased("=").join(" AND "));
        format!(" LEFT JOIN (SELECT {selected}, {rows}) AS t ON {same} WHERE {FILE} NOT IN ({restoring}) OR {counts}")
    });
    let own_key = database.required_key().map(|key| format!(" ({key})")).unwrap_or_default();
    let drops = [ALL, LATEST].map(|name| database.drop_temporary(name));

    // The outer join gives the table's own types and collations, without NOT NULL.
    let create = format!(
        "CREATE TEMPORARY TABLE {ALL}{own_key} AS SELECT {}, wide.n AS {DELETES}, wide.n AS {POSITION}, wide.n AS {FILE} \
         FROM (SELECT 9000000000000000000 AS n) AS wide LEFT JOIN {table} AS t ON 1 = 0 WHERE 1 = 0",
        each(&stored, &|name| format!("t.{name}"), ", ")
    );
    let mut statements = vec![format!(
        "CREATE TEMPORARY TABLE {LATEST}{own_key} AS SELECT {stored_list}, {DELETES} FROM {ALL} WHERE 1 = 0"
    )];
    statements.push(format!(
        "INSERT INTO {LATEST} SELECT {stored_list}, {DELETES} FROM (SELECT {stored_list}, {DELETES}, \
         ROW_NUMBER() OVER (PARTITION BY {key_list} ORDER BY {order}{POSITION} DESC) AS _ingestd_rank FROM {ALL}{counts}) AS ranked \
         WHERE _ingestd_rank = 1"
    ));
    statements.extend(database.analyze(LATEST));
    statements.push(database.delete_matching(LATEST, &key, &format!("{same_key} AND s.{DELETES} = 1{is_newer}")));
    let values: Vec<_> = stored.iter().copied().filter(|name| !key.contains(name)).collect();
    if !values.is_empty() {
        statements.push(database.update_from(LATEST, &values, &format!("{same_key} AND s.{DELETES} = 0{is_newer}")));
    }
    statements.push(format!(
        "INSERT INTO {table} ({stored_list}){} SELECT {} FROM {LATEST} AS s LEFT JOIN {table} AS t ON {same_key} \
         WHERE s.{DELETES} = 0 AND {}",
        database.insert_options(),
        each(&stored, &|name| format!("s.{name}"), ", "),
        each(&key, &|name| format!("t.{name} IS NULL"), " AND ")
    ));

    drops.iter().chain([&create]).try_for_each(|sql| database.execute(sql))?;
    database.copy(ALL, columns, layout.wire, pieces)?;
    if let Some(late) = late {
        database.analyze(ALL).iter().try_for_each(|sql| database.execute(sql))?;
        let join = format!("{ALL} AS s JOIN {table} AS t ON {same_key}");
        late.check(database, &join, FILE, layout.delivery.is_some(), removed)?;
    }
    if let Some(leaving) = leaving {
        leaving.check(database, &format!("LEFT JOIN {ALL} AS s ON {same_key}{} WHERE {FILE} IS NULL", wins("")))?;
    }
    statements.iter().chain(&drops).try_for_each(|sql| database.execute(sql))
}
