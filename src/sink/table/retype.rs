//! How the columns of a table that ingestd has created follow the job's types.

use super::DELIVERY;
use super::database::{Database, Dialect, TableColumn, has_any};
use super::kind::Kind;
use crate::schema::{Column, Type, name_key};
use crate::sink::{Extent, MergeOptions, Result};

pub const PINNED: &str = "a view, an index or a foreign key keeps it from changing its type";

/// No database here keeps nanoseconds in every type, and text does.
pub fn type_for(dialect: &dyn Dialect, column: &Column, key_columns: usize) -> String {
    let typed = dialect.type_for(column.kind, key_columns);
    let would_round = column.nanos && matches!(dialect.kind_of(&typed), Kind::Moment { digits: ..9, .. });
    if would_round { dialect.type_for(Type::Text, key_columns) } else { typed }
}

/// Whether the column has a type that ingestd gives, but not the one that it would give now.
pub fn has_other_type(dialect: &dyn Dialect, old: &TableColumn, new: &Column, key_columns: usize) -> bool {
    let is_kind = |kind| dialect.kind_of(&dialect.type_for(kind, key_columns)) == old.kind;
    if new.kind == Type::Untyped
        || dialect.kind_of(&type_for(dialect, new, key_columns)) == old.kind
        || is_kind(new.kind)
    {
        return false;
    }
    // A type that ingestd never gives is somebody's own choice.
    let given = [Type::Text, Type::Int, Type::Uint, Type::Float, Type::Bool, Type::Date, Type::Time, Type::Timestamp];
    let rarely_given = [Type::Timestamptz, Type::Duration, Type::Bytes, Type::Json];
    matches!(old.kind, Kind::Decimal(Some(_))) || given.into_iter().chain(rarely_given).any(is_kind)
}

/// The type that such a column changes to, and whether it may have values. It never narrows while it has any.
pub fn retyped(
    database: &mut dyn Database,
    old: &TableColumn,
    new: &Column,
    key_columns: usize,
    extent: Extent,
) -> Result<Option<(String, bool)>> {
    let (name, mut wider) = (database.quoted(&old.name), old.kind.widened_for(new.kind));
    // A float would round these, and a decimal does not.
    if wider == Some(Type::Float) && has_any(database, &format!("{name} NOT BETWEEN -{0} AND {0}", 1u64 << 53))? {
        wider = Kind::Decimal(Some((1, 0))).widened_for(new.kind);
    }
    let wider = wider.map(|kind| database.type_for(kind, key_columns));
    let stays = if extent == Extent::All { format!(" AND {DELIVERY} IS NULL") } else { String::new() };
    let may_change = wider.is_some() || matches!(old.kind, Kind::Text(_)) || extent == Extent::All;
    if may_change && !has_any(database, &format!("{name} IS NOT NULL{stays}"))? {
        return Ok(Some((type_for(database, new, key_columns), false)));
    }
    Ok(wider.filter(|wider| database.kind_of(wider) != old.kind).map(|wider| (wider, true)))
}

/// For a column that is text or is about to be: whether a merge would compare its values with ones in another spelling.
pub fn is_spelled_otherwise(
    database: &mut dyn Database,
    merge: &MergeOptions,
    old: &TableColumn,
    new: &Column,
) -> Result<bool> {
    let is_named = |name: &String| name_key(name) == name_key(&new.name);
    match new.kind {
        Type::Decimal(_, scale) if merge.keeps_history || merge.key.iter().any(is_named) => {
            let (name, table) = (database.quoted(&old.name), database.table());
            let any = database.scan(&format!("SELECT {name} FROM {table} WHERE {name} IS NOT NULL LIMIT 1"))?.concat();
            Ok(any.iter().any(|text| text.split_once('.').map_or(0, |(_, places)| places.len()) != usize::from(scale)))
        }
        Type::Text => Ok(false),
        // The server spells a time in its own way when it turns it into text.
        _ => Ok(matches!(old.kind, Kind::Moment { .. }) && merge.key.iter().chain(&merge.order_by).any(is_named)),
    }
}
